"""What pickles call to rebuild objects.

Stored pickles name these functions, so each keeps its name, module and arguments for good. A new
format gets a new function.
"""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from .arrays.array import Array
from .arrays.conversion import HostArray
from .arrays.functions.creation import asarray
from .arrays.fusion import fuse
from .arrays.texture import Texture
from .errors import NoDeviceError
from .kernels.kernel import Kernel, Module
from .random.generator import Generator, with_state
from .webgpu.threads import FORK_MESSAGE, has_forked

T = TypeVar("T")


def array_v1(values: HostArray) -> Array:
    """An array on the default device of the process that loads it."""
    return _unusable(Array) if has_forked() else asarray(values)


def kernel_v1(
    text: str, entry_point: str, template: dict[str, str], constants: dict[str, float], name: str
) -> Kernel:
    """A kernel, compiled for the default device of the process that loads it."""
    if has_forked():
        return _unusable(Kernel)
    return Kernel(text, entry_point, template=template, constants=constants, name=name)


def kernel_v2(
    text: str, entry_point: str, constants: dict[str, float], name: str, checks: str
) -> Kernel:
    """The same from a text whose placeholders, macros and includes have been expanded."""
    if has_forked():
        return _unusable(Kernel)
    return Kernel(text, entry_point, constants=constants, name=name, checks=checks)


def module_v1(text: str, constants: dict[str | int, float], name: str, checks: str) -> Module:
    """A module from an expanded text, for the default device of the process that loads it."""
    if has_forked():
        return _unusable(Module)
    return Module(text, constants=constants, name=name, checks=checks)


def texture_v1(
    shape: tuple[int, ...], format: str, dimension: str, levels: list[HostArray]
) -> Texture:
    """A texture on the default device of the process that loads it."""
    if has_forked():
        return _unusable(Texture)
    texture = Texture(shape, format, dimension=dimension, mip_levels=len(levels))
    for number, values in enumerate(levels):
        texture.level(number).write(values)
    return texture


def generator_v1(state: HostArray) -> Generator:
    """A generator on the default device of the process that loads it."""
    return _unusable(Generator) if has_forked() else with_state(asarray(state))


def fused_v1(function: Callable[..., Any]) -> Callable[..., Any]:
    return fuse(function)


def _unusable(kind: type[T]) -> T:
    """An object that raises when it is used. Raising at once would kill a worker of
    multiprocessing while it unpickles its task, and the parent would wait for it for ever."""

    def refuse(*_: object) -> NoReturn:
        raise NoDeviceError(FORK_MESSAGE)

    # A pool that cannot send a result back prints it, and dies if that raises too.
    methods = {"__getattr__": refuse, "__repr__": lambda _: f"<{kind.__name__} in a forked child>"}
    return object.__new__(type(kind.__name__, (kind,), methods))
