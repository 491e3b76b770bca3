"""`@kernel`, and what it makes of a function."""

import functools
import inspect
import math
import operator
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, Self, overload

from ..arrays.array import Array
from ..arrays.conversion import NUMPY_SCALARS
from ..arrays.texture import Texture
from ..core.caches import Cache
from ..errors import ArgumentError, LimitError
from ..kernels.checks import check_mode, effective_mode
from ..kernels.compiled import Compiled
from ..runtime.capture import tapes
from ..runtime.device import engine_of
from ..runtime.engine import Engine
from ..runtime.event import Event
from ..runtime.pickling import pickle_format
from . import arguments, sources

if TYPE_CHECKING:  # The compiler is imported when a kernel is first run.
    from .translation.translating import Translation, TranslationRequest

#: By the count of axes. The last is the fastest, and a whole subgroup should lie along it.
_WORKGROUPS = {1: (256,), 2: (8, 32), 3: (2, 4, 32)}
#: How many translations and launches a kernel keeps for a device.
_CACHED = 1024
_NUMBERS = {float, bool, complex}
_size_of = operator.attrgetter("size")


class PythonKernel:
    """A function that each thread of a launch runs. Make one with `@kernel`."""

    def __init__(self, function: FunctionType, workgroup_size: Any, checks: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._checks = function, checks
        self._workgroup = (
            None
            if workgroup_size is None
            else _shape(self.name, "workgroup_size", workgroup_size, 1)
        )
        self._signature = inspect.signature(function, follow_wrapped=False)
        self._names = [*self._signature.parameters]
        kinds = {each.kind for each in self._signature.parameters.values()}
        if kinds & {inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD}:
            raise ArgumentError(f"{self.name}: a kernel has no * or ** parameter; pass a tuple")
        self._count = -1 if inspect.Parameter.KEYWORD_ONLY in kinds else len(self._names)
        sources.reached_from(function)

    @property
    def name(self) -> str:
        return self._function.__name__

    def run(self, threads: "int | tuple[int, ...]", /, *args: Any, **named: Any) -> Event:
        """Run the function in exactly so many threads: a number, or a shape of up to three axes."""
        values = args if len(args) == self._count and not named else self._bound(args, named)
        # The usual call has Arrays and numbers like those of an earlier one.
        key: list[Any] = [threads]
        buffers, numbers = [], []
        for value in values:
            if (kind := type(value)) is Array:
                view = value._view
                key += view.layout, view.offset, type(view), (engine := view.allocation.engine)
                buffers.append(view.allocation.buffer)
            elif kind in _NUMBERS or (kind is int and -0x80000000 <= value <= 0x7FFFFFFF):
                key.append(kind)
                numbers.append(value)
            elif kind in NUMPY_SCALARS:
                key.append(kind)
                numbers.append(value.item())
            else:
                return self._run_anew(threads, values, None)
        is_exact = type(threads) is int or (
            type(threads) is tuple and {*map(type, threads)} == {int}
        )
        if tapes or not (buffers and is_exact):
            return self._run_anew(threads, values, None)
        key += map(buffers.index, buffers)
        key += map(_size_of, buffers)
        cache = engine.python_kernels.get(self)
        bound = cache and cache.get(tuple(key))
        numbers.append(0)
        if not (bound and bound.takes(numbers)):
            return self._run_anew(threads, values, tuple(key))
        return Event(engine, bound.launch(values, numbers))

    def wgsl(self, *args: Any, **named: Any) -> str:
        """The source for arguments like these. It takes a shape of threads if `workgroup_size` is
        one, or if the function unpacks its ids."""
        return self._translated(None, self._bound(args, named))[0].text

    def _translated(self, engine: Engine | None, given: Any) -> "tuple[Translation, int]":
        """Translate it without a launch. Also gives the number of axes that its threads have."""
        from .translation.translating import last_pass

        engine, names, values, _ = self._placed(given, engine)
        rank = max(len(self._workgroup or ()), sources.rank_of_ids(self._function))
        request, _, _ = self._request(engine, (1,) * rank if rank > 1 else 1, names, values)
        return last_pass(request, ["is for a Kernel"]).translation(), rank

    def _compiled(self, engine: Engine, given: Any) -> Compiled:
        from .launching import TranslatedKernel

        translation, rank = self._translated(engine, given)
        return TranslatedKernel(engine, self.name, translation, rank, self._checks).kernel

    def _bound(self, args: Any, named: dict[str, Any]) -> tuple[Any, ...]:
        try:
            given = self._signature.bind(*args, **named)
        except TypeError as error:
            takes, unknown = ", ".join(self._names) or "no arguments", named.keys() - self._names
            problem = f"there is no parameter {min(unknown)!r}" if unknown else error
            raise ArgumentError(
                f"{self.name}: {problem}; it takes {takes}, after the count of threads"
            ) from None
        given.apply_defaults()
        return tuple(given.arguments.values())

    def _placed(
        self, given: Any, engine: Engine | None = None
    ) -> tuple[Engine, list[str], list[Any], arguments.UploadedArguments]:
        """The device, and the arguments there, with the items of tuples among them."""
        pairs = arguments.flattened(self._names, given)
        names, values = [name for name, _ in pairs], [value for _, value in pairs]
        homes = {x._view.engine for x in values if isinstance(x, Array)}
        homes |= {x._surface.engine for x in values if isinstance(x, Texture)}
        if len(homes) > 1:
            raise ArgumentError(
                f"{self.name}: the arguments are on different Devices; move one with to_device"
            )
        (engine := homes.pop() if homes else engine or engine_of(None)).check()
        return engine, names, values, arguments.UploadedArguments(engine, self.name, names, values)

    def _request(
        self, engine: Engine, threads: Any, names: list[str], values: list[Any]
    ) -> "tuple[TranslationRequest, tuple[int, ...], tuple[Any, ...]]":
        """What to translate, the shape of the threads, and what tells it from other requests."""
        from .translation.translating import TranslationRequest

        shape = _shape(self.name, "the launch size", threads, 0)
        size = self._workgroup or _WORKGROUPS[len(shape)]
        if len(size) > len(shape):
            raise ArgumentError(
                f"{self.name}: workgroup_size is {size}, so give as many axes of threads"
            )
        while self._workgroup is None and math.prod(size) > engine.target.most_threads:
            size = tuple([n // 2 if n == max(size) else n for n in size])
        size = (1,) * (len(shape) - len(size)) + size
        if max(shape) > (1 << 31) - max(size):
            raise LimitError(
                f"{self.name}: an int32 cannot number {max(shape):,} threads; use two axes"
            )
        kinds = arguments.kinds_of(self.name, names, values)
        traits = (
            size,
            isinstance(threads, tuple | list),
            max(shape) <= arguments.USUAL_LENGTH,
            effective_mode(self._checks),
        )
        shapes = [x.shape if isinstance(x, Array | Texture) else () for x in values]
        request = TranslationRequest(
            self._function, engine.target, *traits, names, [kind for _, kind in kinds], shapes
        )
        return request, shape, ("text", traits, kinds)

    def _run_anew(self, threads: Any, given: Any, key: tuple[Any, ...] | None) -> Event:
        from .launching import KernelCall, PlacedKernel, TranslatedKernel, suited
        from .translation.translating import translate

        engine, names, values, copies = self._placed(given)
        request, shape, identity = self._request(engine, threads, names, values)
        cache = engine.python_kernels.setdefault(self, Cache(_CACHED))
        alike = cache.pop(identity, [])  # Kept anew, so that cached launches do not evict it.
        cache.keep(identity, alike)
        kinds = zip(request.kinds, values, strict=True)
        given = [x for kind, x in kinds if isinstance(kind, arguments.NumberKind)]
        numbers = [x.item() if type(x) in NUMPY_SCALARS else x for x in given]
        call = KernelCall(request, shape, numbers)
        made = suited(
            alike,
            call,
            lambda own: TranslatedKernel(
                engine, self.name, translate(own), len(shape), self._checks
            ),
        )
        copies.check_writable(made.translation.written)
        bound = PlacedKernel(made, call, values)
        if key is not None:
            cache.keep(key, bound)
        if tapes and not any(isinstance(x, Texture) for x in values):
            from .reversing.taping import launch_on_tapes

            def again(flat: list[Any]) -> None:
                self._run_anew(threads, arguments.nested(flat), None)

            ticket = launch_on_tapes(call, bound, values, again)
        else:
            ticket = bound.launch(values, numbers)
        copies.copy_back(made.translation.written)
        return Event(engine, ticket)

    def __call__(self, *_: Any, **__: Any) -> None:
        raise ArgumentError(
            f"{self.name} is a kernel; launch it with {self.name}.run(threads, ...)"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        sources.definition_of(self._function)
        return python_kernel_v1, (sources.stored(self._function), self._workgroup, self._checks)

    def __deepcopy__(self, _memo: object = None) -> Self:
        return self  # It never changes, and a copy through pickling would lose its globals.

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self._names)})>"


def _shape(name: str, what: str, given: Any, least: int) -> tuple[int, ...]:
    try:
        found = tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        found = ()
    if not 1 <= len(found) <= 3 or min(found) < least:
        shown = "an array" if hasattr(given, "shape") and given.shape else repr(given)
        raise ArgumentError(
            f"{name}: {what} is {shown}; give one to three integers, from {least} up"
        )
    return found


@overload
def kernel(function: Callable[..., None], /) -> PythonKernel: ...
@overload
def kernel(
    *, workgroup_size: "int | tuple[int, ...] | None" = None, checks: str = "bounds"
) -> Callable[[Callable[..., None]], PythonKernel]: ...
def kernel(function: Any = None, /, *, workgroup_size: Any = None, checks: str = "bounds") -> Any:
    """Make a kernel of a Python function, which is compiled for each combination of types.

    `.run(threads, *arguments)` launches it, and `.wgsl(*arguments)` gives its source. The function
    can use `emcompute.lang`, `math`, element-wise functions and other plain functions.

    Args:
        workgroup_size: A number or a shape, like that of the threads.
        checks: "bounds" raises for an index out of range and for an integer that overflows,
            "debug" also stops endless loops, and "none" checks nothing, at the author's risk.
    """
    check_mode(checks)
    if function is None:
        return functools.partial(kernel, workgroup_size=workgroup_size, checks=checks)
    if not isinstance(function, FunctionType):
        raise ArgumentError(
            f"kernel takes a Python function, not {type(function).__name__}; for WGSL, use Kernel"
        )
    return PythonKernel(function, workgroup_size, checks)


@pickle_format(PythonKernel)
def python_kernel_v1(
    functions: list[tuple[Any, ...]], workgroup_size: Any, checks: str
) -> PythonKernel:
    return PythonKernel(sources.restored(functions), workgroup_size, checks)
