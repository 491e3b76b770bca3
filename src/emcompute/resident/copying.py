"""Copies and fills of views."""

from collections.abc import Sequence

import numpy as np

from ..core.geometry import Shape
from ..core.layout import DType
from ..plans import copying as planners
from ..plans.plan import Number
from ..plans.planner import Operand, Planner
from ..runtime.engine import Engine
from ..runtime.executor import execute, remember
from ..runtime.queue.transfer import Piece
from .planning import run
from .view import View

_UNITS = (1, 2, 4, 8)


def _copy(plan: Planner, source: Operand, target: Operand) -> None:
    planners.copy(plan, target, source)


def copy(target: View, source: View) -> None:
    """Queue a copy between views of one shape and item size. They may overlap."""
    run(target.engine, (_copy,), [source], out=target)


def copy_all(targets: Sequence[View], sources: Sequence[View]) -> None:
    """Queue several copies from separate memory, or none of them."""
    engine, views, count = targets[0].engine, [*targets, *sources], len(targets)
    key = (copy_all, *[view.layout for view in views])
    plan = engine.plans.get(key)
    if plan is None:
        planner = Planner(engine.target)
        operands = [Operand.given(position, view.layout) for position, view in enumerate(views)]
        for target, source in zip(operands[:count], operands[count:], strict=True):
            planners.copy(planner, target, source)
        plan = remember(engine, key, planner.finish(len(views), written=range(count)))
    execute(engine, plan, views)


def _clone(plan: Planner, source: Operand) -> list[Operand]:
    return [planners.clone(plan, source)]


def clone(source: View) -> View:
    """A contiguous copy."""
    return run(source.allocation.engine, (_clone,), [source])


def contiguous(view: View) -> View:
    return view if view.layout.contiguous else clone(view)


def _fill(is_zero: bool, plan: Planner, target: Operand) -> None:
    bits = b"" if is_zero else Number(0, planners.unsigned(target.dtype.itemsize))
    planners.fill(plan, target, bits)


def fill(target: View, item: bytes) -> None:
    """Queue setting every element to the bytes of one item."""
    engine, is_zero, size = target.allocation.engine, not any(item), len(item)
    if is_zero or (size in _UNITS and target.layout.is_aligned):
        run(engine, (_fill, is_zero), numbers=[int.from_bytes(item, "little")], out=target)
    else:
        copy(target, _uploaded(engine, item, target.dtype).broadcast(target.shape, "fill"))


def _filled(shape: Shape, dtype: DType, is_zero: bool, plan: Planner) -> list[Operand]:
    _fill(is_zero, plan, result := plan.new(shape, dtype))
    return [result]


def filled(engine: Engine, shape: Shape, dtype: DType, item: bytes = b"") -> View:
    """A new array of one item, by default of zeros."""
    is_zero = not any(item)
    if is_zero or len(item) in _UNITS:
        call = (_filled, shape, dtype, is_zero)
        return run(engine, call, (), () if is_zero else (int.from_bytes(item, "little"),))
    return clone(_uploaded(engine, item, dtype).broadcast(shape, "fill"))


def _uploaded(engine: Engine, item: bytes, dtype: np.dtype[np.generic]) -> View:
    one = View.new(engine, (), dtype)
    engine.upload([Piece(one.allocation.buffer, 0, memoryview(item))])
    return one
