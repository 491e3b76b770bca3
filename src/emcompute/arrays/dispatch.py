"""Takes a call from Python values to its plan, or hands it to a fused function's trace."""

from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ..errors import ArgumentError
from ..memory.layout import is_wide
from ..ops import graph
from ..ops.graph import LARGEST_HALF, Given, Node
from ..ops.promotion import check_cast
from ..ops.schedule import evaluate, evaluate_into
from ..plans.plan import Plan
from ..plans.planner import Operand, Planner
from ..resident.copying import filled
from ..resident.planning import make_plan, placement
from ..resident.view import Resident, View, different_devices
from ..runtime.capture import current
from ..runtime.device import engine_of
from ..runtime.engine import Engine
from ..runtime.executor import execute, remember
from .conversion import NUMERIC, host_array, operand_dtype, uploaded


class Function:
    """`build(*parameters, *operands)` gives the node of its result, or a tuple of them."""

    def __init__(self, name: str, build: Callable[..., Any], is_elementwise: bool = False) -> None:
        self.name = name
        self._build = build
        #: Whether numbers take the dtype of the arrays beside them, and `out` may be larger.
        self.is_elementwise = is_elementwise

    def __call__(self, parameters: Sequence[Any], operands: Sequence[Any]) -> Any:
        if not self.is_elementwise:
            operands = [strong_among(self.name, each, operands) for each in operands]
        return self._build(*parameters, *operands)


def strong_among(name: str, operand: Node | Given, operands: Sequence[Any]) -> Node:
    """A number as an array of no axes, which has 64 bits if an array among the operands has."""
    if isinstance(operand, Node):
        return operand
    nodes = [each for each in operands if isinstance(each, Node)]
    return graph.strong(nodes[0].target, name, operand, any(is_wide(x.dtype) for x in nodes))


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
    return kind if kind in (bool, complex) or kind in NUMPY_SCALARS else None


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
            numbers.append(value.item() if kind in NUMPY_SCALARS else value)
        elif isinstance(value, Deferred):
            return value._dispatch(call, values, out)
        else:
            return _run_on_others(cls, call, values, out)
    if engine is None:
        return _run_on_others(cls, call, values, out)
    if out is not None:
        if type(out) is not cls or out._view.allocation.engine is not engine:
            return _run_into_other(call, values, out)
        if current.fusing is not None:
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
        array._view = View(memory[slot], 0, layout)
    return array if len(results) == 1 else tuple(results)


def _plan(engine: Engine, call: Call, values: Sequence[Any], views: list[View], out: Any) -> Plan:
    function, name = call[0], call[0].name
    engine.check()

    def planner(plan: Planner, *operands: Operand) -> list[Operand] | None:
        arrays, numbers = iter(operands), iter(range(len(values)))
        arguments = [
            graph.leaf(plan.target, next(arrays))
            if isinstance(value, Resident)
            else Given(next(numbers), value)
            for value in values
        ]
        root = function(call[1:], arguments)
        if out is None:
            return evaluate(plan, root if isinstance(root, tuple) else [root])
        out._view.check_writable(f"{name}: out")
        check_out(function, root, operands[-1])
        evaluate_into(plan, graph.cast(root, out.dtype), operands[-1])
        return None

    return make_plan(engine, planner, views, None if out is None else out._view)


def check_out(function: Function, result: Node, out: Node | Operand) -> None:
    """A result must cast to `out` as in NumPy. An element-wise one may broadcast to it."""
    name, shape = function.name, result.shape
    if result.dtype != out.dtype:
        check_cast(result.dtype, out.dtype, name, "same_kind")
    if function.is_elementwise and isinstance(out, Operand):
        shape = graph.broadcast_shape(name, (out.shape, shape))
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
    engine = homes[0] if homes else engine_of(None)
    found = [on_device(engine, call[0].name, value, values) for value in values]
    if not any(isinstance(value, View) for value in found):
        first = host_array(found[0])
        found[0] = filled(engine, (), first.dtype, first.tobytes())
    for index, value in enumerate(found):
        if isinstance(value, View):
            found[index] = _new(cls)
            found[index]._view = value
    return run(cls, call, found, out)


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
