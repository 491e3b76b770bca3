"""Takes a call from Python values to its plan, or hands it to a fused function's trace."""

from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..core.promotion import check_cast, keeps_all_digits
from ..errors import ArgumentError
from ..graph import nodes
from ..graph.nodes import LARGEST_HALF, Given, Node
from ..graph.schedule import evaluate, evaluate_into
from ..plans.plan import Plan
from ..plans.planner import Operand, Planner
from ..resident.copying import filled
from ..resident.planning import make_plan, placement
from ..resident.view import Resident, Scalar, View, different_devices
from ..runtime.capture import current, recorder
from ..runtime.device import engine_of
from ..runtime.engine import Engine
from ..runtime.executor import execute, remember
from .conversion import NUMERIC, host_array, operand_dtype, unrounded, uploaded
from .interop import other_arrays


class Function:
    """`build(*parameters, *operands)` gives the node of its result, or a tuple of them."""

    def __init__(
        self,
        name: str,
        build: Callable[..., Any],
        is_elementwise: bool = False,
        on_host: Callable[..., Any] | None = None,
    ) -> None:
        self.name = name
        self._build = build
        #: Whether numbers take the dtype of the arrays beside them, and `out` may be larger.
        self.is_elementwise = is_elementwise
        #: NumPy's form of it, `on_host(*parameters, *operands)`. That answers a call on numbers
        #: alone, and if it is a ufunc, asks another library's array to take a call over.
        self.on_host = on_host

    def __call__(self, parameters: Sequence[Any], operands: Sequence[Any]) -> Any:
        if not self.is_elementwise:
            operands = [strong_among(self.name, each, operands) for each in operands]
        return self._build(*parameters, *operands)


def strong_among(name: str, operand: Node | Given, operands: Sequence[Any]) -> Node:
    """A number as an array of no axes."""
    if isinstance(operand, Node):
        return operand
    arrays = [each for each in operands if isinstance(each, Node)]
    is_wide = keeps_all_digits(*[x.dtype for x in arrays])
    return nodes.strong(arrays[0].target, name, operand, is_wide)


#: A Function, and then its parameters. It is a key, so they are hashable, and are equal only if
#: they mean the same: see `calls.parameter`.
Call: TypeAlias = tuple[Any, ...]


class Deferred:
    """An array that has no values yet, and takes over any call that it is part of."""

    __slots__ = ()

    def _dispatch(self, call: Call, values: Sequence[Any], out: Any = None) -> Any:
        raise NotImplementedError


#: Every integer dtype holds all of the integers between two of these, or none.
_ENDS = [
    *(-(2**bits) for bits in (63, 31, 15, 7)),
    0,
    *(2**b for b in (7, 8, 15, 16, 31, 32, 63, 64)),
]
NUMPY_SCALARS: set[object] = {t for t in np.sctypeDict.values() if np.dtype(t) in NUMERIC}
_new = object.__new__


def number_kind(value: Any) -> object:
    """All that a graph may know of a number, or None if it is none. 2 is a square's power."""
    kind = type(value)
    if kind is float:
        return "two" if value == 2 else float if -LARGEST_HALF <= value <= LARGEST_HALF else "large"
    if kind is int:
        place = bisect(_ENDS, value)
        return "2" if value == 2 else place if 0 < place < len(_ENDS) else (value,)
    if kind in NUMPY_SCALARS:
        return (kind, "negative") if isinstance(value, np.signedinteger) and value < 0 else kind
    return kind if kind in (bool, complex) else None


def run(cls: Any, call: Call, values: Sequence[Any], out: Any = None) -> Any:
    """Queue a call on some values. `cls` is the class of arrays."""
    key: list[object] = [call]
    views: list[View] = []
    numbers = []
    engine: Any = None
    for value in values:
        if type(value) is cls:
            views.append(view := value._view)
            key.append(view.layout)
            if view.allocation.engine is not engine:
                if engine is not None:
                    raise different_devices(call[0].name)
                engine = view.allocation.engine
        elif (kind := number_kind(value)) is not None:
            key.append(kind)
            numbers.append(value.item() if type(value) in NUMPY_SCALARS else value)
        elif isinstance(value, Deferred):
            return value._dispatch(call, values, out)
        else:
            return _run_on_others(cls, call, values, out)
    if engine is None:
        return _run_on_others(cls, call, values, out)
    if out is not None:
        if type(out) is not cls or out._view.allocation.engine is not engine:
            return _run_into_other(call, values, out)
        if current.fusing is not None or type(out._view) is not View:
            out._view.check_writable(f"{call[0].name}: out")
        key += placement(out._view, views)
    plan: Plan | None = engine.plans.get(tuple(key))
    if plan is None:
        plan = remember(engine, tuple(key), _plan(engine, call, values, views, out))
    if out is not None:
        views.append(out._view)
        execute(engine, plan, views, numbers)
        return out
    memory = execute(engine, plan, views, numbers)
    results = []
    for slot, layout in plan.results:
        results.append(array := _new(cls))
        array._view = (View if layout.shape else Scalar)(memory[slot], 0, layout)
    return array if len(results) == 1 else tuple(results)


def _plan(engine: Engine, call: Call, values: Sequence[Any], views: list[View], out: Any) -> Plan:
    function, name = call[0], call[0].name
    engine.check()

    def planner(plan: Planner, *operands: Operand) -> list[Operand] | None:
        arrays, numbers = iter(operands), iter(range(len(values)))
        arguments = [
            nodes.leaf(plan.target, next(arrays))
            if isinstance(value, Resident)
            else Given(next(numbers), value)
            for value in values
        ]
        root = function(call[1:], arguments)
        if out is None:
            return evaluate(plan, root if isinstance(root, tuple) else [root])
        out._view.check_writable(f"{name}: out")
        check_out(function, root, operands[-1])
        evaluate_into(plan, nodes.cast(root, out.dtype), operands[-1])
        return None

    return make_plan(engine, planner, views, None if out is None else out._view)


def check_out(function: Function, result: Node, out: Node | Operand) -> None:
    """A result must cast to `out` as in NumPy. An element-wise one may broadcast to it."""
    name, shape = function.name, result.shape
    if result.dtype != out.dtype:
        check_cast(result.dtype, out.dtype, name, "same_kind")
    if function.is_elementwise and isinstance(out, Operand):
        shape = nodes.broadcast_shape(name, (out.shape, shape))
    if shape != out.shape:
        raise ArgumentError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")


def _run_into_other(call: Call, values: Sequence[Any], out: Any) -> Any:
    if isinstance(out, Deferred):
        return out._dispatch(call, values, out)
    if isinstance(out, Resident) and out._view:
        raise different_devices(call[0].name)
    raise ArgumentError(f"{call[0].name}: out is a {type(out).__name__}; give an Array")


def _run_on_others(cls: Any, call: Call, values: Sequence[Any], out: Any) -> Any:
    for value in (*values, out):
        if isinstance(value, Deferred):
            return value._dispatch(call, values, out)
    homes = [value._view.engine for value in (*values, out) if isinstance(value, Resident)]
    function = call[0]
    if homes and isinstance(function.on_host, np.ufunc) and other_arrays.are_among(values):
        return other_arrays.hand_over(function.on_host, values, out)
    is_of_numbers = all(map(is_number, values))
    if is_of_numbers and out is None and function.on_host is not None:
        return _on_host(call, values)
    engine = homes[0] if homes else engine_of(None)
    found = [on_device(engine, function.name, value, values) for value in values]
    if is_of_numbers:  # One has to become an array, and Python's own give way to NumPy's.
        place = max(range(len(found)), key=lambda index: isinstance(found[index], np.generic))
        first = host_array(unrounded(found[place]))
        found[place] = filled(engine, (), first.dtype, first.tobytes())
    for index, value in enumerate(found):
        if isinstance(value, View):
            found[index] = _new(cls)
            found[index]._view = value
    result = run(cls, call, found, out)
    gives_scalar = is_of_numbers and out is None and type(result) is cls and not result.shape
    return result.numpy()[()] if gives_scalar and recorder() is None else result


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex) or type(value) in NUMPY_SCALARS


def _on_host(call: Call, numbers: Sequence[Any]) -> Any:
    try:
        with np.errstate(all="ignore"):
            found = call[0].on_host(*call[1:], *numbers)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"{call[0].name}: {error}") from None
    return found[()] if isinstance(found, np.ndarray) else found


def on_device(engine: Engine, operation: str, value: Any, others: Sequence[Any]) -> Any:
    """A number that `number_kind` knows, or else a view. Host data goes to the engine's device."""
    if isinstance(value, Resident):
        return value._view
    if isinstance(value, View) or number_kind(value) is not None:
        return value
    for kind in (int, float, complex):
        if isinstance(value, kind) and not isinstance(value, np.generic):
            return kind(value)  # type: ignore[arg-type]
    if value is None or isinstance(value, str):
        raise ArgumentError(f"{operation}: {value!r} is no array or number")
    return uploaded(engine, value, operand_dtype(value, others))
