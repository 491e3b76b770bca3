"""The public Kernel and Module."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from ..compiler.wgsl.dtypes import element_dtype, header_dtype
from ..compiler.wgsl.interface import Handle, Variable
from ..compiler.wgsl.source import Source, open_source
from ..compiler.wgsl.types import TextureType
from ..errors import ArgumentError
from ..resident.texels import FORMATS
from ..resident.view import Resident
from ..runtime.device import Device, engine_of
from ..runtime.event import Event
from ..runtime.pickling import pickle_format
from .binder import Binder
from .compiled import Compiled
from .entry_points import EntryPoints


@dataclass(frozen=True)
class Binding:
    """A buffer, an immediate, a texture or a sampler that a kernel's source declares."""

    name: str
    group: int
    binding: int
    #: "storage", "uniform" or "immediate"; "handle" for a texture or a sampler.
    address_space: str
    #: "read" or "read_write"; for a storage texture also "write".
    access: str
    #: One element, with WGSL's offsets and stride, or a storage texture's texel. Void for others.
    dtype: np.dtype[Any]
    #: The members before a run-time sized array, or None.
    header_dtype: np.dtype[Any] | None
    #: As WGSL writes it.
    type: str = ""


class Kernel:
    """A WGSL compute entry point, compiled for a device.

    `source` is text or a Path. `template` fills `{{name}}` placeholders, and `constants` sets
    `override` values by name or id. `defines` sets macros, and `#include` looks in the file's own
    folder and then in `include_dirs`. `name` labels errors.

    `checks` is "bounds", which keeps every access inside its array; "debug", which raises
    BoundsError for one that was not, and stops endless loops; or "none", at the author's risk.
    """

    def __init__(
        self,
        source: "str | os.PathLike[str]",
        entry_point: str | None = None,
        *,
        template: Mapping[str, object] | None = None,
        constants: Mapping[Any, object] | None = None,
        name: str | None = None,
        device: Device | None = None,
        checks: str = "bounds",
        defines: Mapping[str, object] | None = None,
        include_dirs: "Iterable[str | os.PathLike[str]]" = (),
    ) -> None:
        _check_kinds(str, "text", entry_point=entry_point, name=name)
        _check_kinds(Mapping, "a dict", template=template, constants=constants, defines=defines)
        prepared = open_source(source, name, entry_point, template, defines, _folders(include_dirs))
        compiled = Compiled(engine_of(device), prepared, entry_point, constants, checks)
        self._adopt(prepared, compiled, checks)

    def _adopt(self, source: Source, compiled: Compiled, checks: str) -> Self:
        self._compiled, self._binder = compiled, Binder(compiled)
        interface = compiled.interface
        self._recipe = (source.text, interface.entry.name, interface.overrides, self.name, checks)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return kernel_v2, self._recipe

    def __deepcopy__(self, _memo: object = None) -> Self:
        return self  # It never changes, and a copy through pickling would leave its device.

    __copy__ = __deepcopy__

    @property
    def name(self) -> str:
        return self._compiled.name

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        return self._compiled.interface.workgroup_size

    @property
    def bindings(self) -> Mapping[str, Binding]:
        """The declared buffers, and the textures and samplers in use, by name. They are in
        (group, binding) order, with the immediates last."""
        return MappingProxyType({b.name: _describe(b) for b in self._compiled.interface.bindings})

    def run(
        self, threads: "int | tuple[int, ...] | Resident", /, *args: Any, **named: Any
    ) -> Event:
        """Launch at least `threads` threads: the surplus of the last workgroups runs too.

        An Array of one to three integers is read on the device, when the launch runs.
        """
        call, values = (len(args), *named), (*args, *named.values())
        if isinstance(threads, Resident):
            return self._binder.launch_counted(threads._view, True, call, values)
        return self._binder.launch(self._compiled.grids.for_threads(threads), call, values)

    def dispatch(
        self, workgroups: "int | tuple[int, ...] | Resident", /, *args: Any, **named: Any
    ) -> Event:
        """Launch a grid of workgroups, whose size may be an Array too."""
        call, values = (len(args), *named), (*args, *named.values())
        if isinstance(workgroups, Resident):
            return self._binder.launch_counted(workgroups._view, False, call, values)
        return self._binder.launch(self._compiled.grids.for_workgroups(workgroups), call, values)

    def __repr__(self) -> str:
        names = ", ".join(each.name for each in self._compiled.interface.bindings if each.used)
        return f"<Kernel {self.name}({names})>"


class Module:
    """A WGSL source with many entry points, read and checked once for a device.

    The arguments are those of `Kernel`, and hold for each kernel that `kernel` gives.
    """

    def __init__(
        self,
        source: "str | os.PathLike[str]",
        *,
        template: Mapping[str, object] | None = None,
        constants: Mapping[Any, object] | None = None,
        name: str | None = None,
        device: Device | None = None,
        checks: str = "bounds",
        defines: Mapping[str, object] | None = None,
        include_dirs: "Iterable[str | os.PathLike[str]]" = (),
    ) -> None:
        _check_kinds(str, "text", name=name)
        _check_kinds(Mapping, "a dict", template=template, constants=constants, defines=defines)
        prepared = open_source(source, name, "module", template, defines, _folders(include_dirs))
        self._whole = EntryPoints(engine_of(device), prepared, constants, checks)

    def __reduce__(self) -> tuple[Any, ...]:
        whole = self._whole
        return module_v1, (whole.source.text, whole.constants, self.name, whole.checks)

    def __deepcopy__(self, _memo: object = None) -> Self:
        return self  # For the same reasons as in `Kernel`.

    __copy__ = __deepcopy__

    @property
    def name(self) -> str:
        return self._whole.source.name

    @property
    def entry_points(self) -> tuple[str, ...]:
        """The names of the compute entry points, in the source's order."""
        return tuple(self._whole.source.entry_points)

    def kernel(
        self,
        entry_point: str | None = None,
        *,
        constants: Mapping[Any, object] | None = None,
        name: str | None = None,
    ) -> Kernel:
        """Compile an entry point. `constants` add to the module's, and replace those of the same
        key. `name` labels errors and profiles, and is by default the entry point's."""
        _check_kinds(str, "text", entry_point=entry_point, name=name)
        _check_kinds(Mapping, "a dict", constants=constants)
        source, compiled = self._whole.compile(entry_point, constants, name)
        return Kernel.__new__(Kernel)._adopt(source, compiled, self._whole.checks)

    def __repr__(self) -> str:
        return f"<Module {self.name}: {', '.join(self.entry_points)}>"


def _check_kinds(kind: type, wanted: str, **options: object) -> None:
    for what, value in options.items():
        if value is not None and not isinstance(value, kind):
            raise ArgumentError(f"{what} is {value!r}; give {wanted}")


def _folders(given: Any) -> list[str]:
    folders = [given] if isinstance(given, str | os.PathLike) else given
    try:
        return [os.fsdecode(folder) for folder in folders or ()]
    except TypeError:
        raise ArgumentError(f"include_dirs is {given!r}; give a list of folders") from None


def _describe(each: Variable | Handle) -> Binding:
    dtype: np.dtype[Any] = np.dtype("V")
    header = None
    if isinstance(each, Variable):
        dtype, header = element_dtype(each.type), header_dtype(each.type)
    elif isinstance(each.type, TextureType) and each.type.format is not None:
        format = FORMATS[each.type.format]
        dtype = np.dtype((format.dtype, (format.channels,) * (format.channels > 1)))
    place = (each.name, each.group, each.binding, each.address_space, each.access)
    return Binding(*place, dtype, header, str(each.type))


@pickle_format(Kernel)
def kernel_v1(text: str, entry_point: str, template: Any, constants: Any, name: str) -> Kernel:
    return Kernel(text, entry_point, template=template, constants=constants, name=name)


@pickle_format(Kernel)
def kernel_v2(text: str, entry_point: str, constants: Any, name: str, checks: str) -> Kernel:
    """Rebuild a kernel from text whose placeholders, macros and includes are already expanded."""
    return Kernel(text, entry_point, constants=constants, name=name, checks=checks)


@pickle_format(Module)
def module_v1(text: str, constants: Any, name: str, checks: str) -> Module:
    return Module(text, constants=constants, name=name, checks=checks)
