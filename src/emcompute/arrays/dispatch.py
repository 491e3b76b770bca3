"""Takes an element-wise call from Python values to a launch, or to a step of a fused function."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..errors import ArgumentError
from ..ops import elementwise, graph
from ..ops.formula import flatten
from ..ops.graph import Node, leaf, scalar_bytes
from ..ops.launching import Plan, remembered
from ..ops.operands import halves, is_aligned
from ..runtime.copying import is_transposed
from ..runtime.device import device_of
from ..runtime.geometry import Shape
from ..runtime.view import DType, View
from .array import Array, wrap
from .conversion import check_cast
from .creation import asarray
from .traced import Traced


class _Shortcut(NamedTuple):
    """What a call on arrays of certain forms, and on Python numbers, came to last time."""

    plan: Plan
    shape: Shape
    dtype: DType
    scalars: list[DType]


def call(name: str, values: Sequence[Any], out: Any = None) -> Array:
    """Apply an operation of the table."""
    key: list[object] = [name]
    views: list[View] = []
    numbers = []
    for value in values:
        if type(value) is Array:
            views.append(value._view)
            key.append(value._view.form)
        elif type(value) in (float, int):
            numbers.append(value)
            key.append(type(value))
        else:
            return _call_slowly(name, values, out, None)
    is_in_place = out is values[0]
    if not views or not (out is None or is_in_place) or views[0].engine is not views[-1].engine:
        return _call_slowly(name, values, out, None)
    if is_in_place:
        views[0].check_writable(f"{name}: out")
        if not elementwise.takes_packs(views[0]) or any(
            v.allocation is views[0].allocation for v in views[1:]
        ):
            return _call_slowly(name, values, out, None)
        key.append("in place")
    engine = views[0].engine
    shortcut = engine.plans.get(tuple(key))
    if shortcut is None:
        return _call_slowly(name, values, out, tuple(key))
    plan, shape, dtype, kinds = shortcut
    scalars = scalar_bytes(name, numbers[0], kinds[0]) if numbers else b""
    if not is_in_place:
        views.insert(0, View.new(engine, shape, dtype))
    plan.run(views, scalars)
    return out if is_in_place else wrap(views[0])


def _call_slowly(name: str, values: Sequence[Any], out: Any, key: object) -> Array:
    node = graph.apply(name, *operands(name, values, out))
    result = finish(name, node, values, out)
    if key is not None:
        _note_shortcut(key, node, values, result._view, out is not None)
    return result


def _note_shortcut(
    key: object, node: Node, values: Sequence[Any], result: View, in_place: bool
) -> None:
    """Remember a call that was a single launch, whatever the values of its numbers."""
    formula, views, scalars = flatten([graph.cast(node, result.dtype)])
    arrays = [value for value in values if isinstance(value, Array)]
    has_number = len(arrays) < len(values)
    # A power's and a comparison's dtypes can depend on the number's value.
    depends = has_number and (node.dtype.kind == "b" or node.name in ("pow", "whole_power"))
    if depends or len(views) != len(arrays) or len(values) > 2 or not result.size:
        return
    if any(is_transposed(view) or not is_aligned(view) for view in views):
        return
    inputs = [view.broadcast(result.shape, node.name) for view in views]
    if not halves([result, *inputs]):
        twins = [0 if in_place and index == 0 else None for index in range(len(inputs))]
        plan = elementwise.plan_for(formula, inputs, [result], twins, len(scalars))
        kinds = [step.dtype for step in formula.steps if step.name == "scalar"]
        remembered(node.engine, key, lambda: _Shortcut(plan, result.shape, result.dtype, kinds))


def operands(name: str, values: Sequence[Any], out: Any = None) -> list[Any]:
    """Nodes and numbers, at least one of them a node. Host data goes to the arrays' device."""
    found: list[Any] = [
        leaf(v._view) if isinstance(v, Array) else v.node(name) if isinstance(v, Traced) else v
        for v in values
    ]
    nodes = [item for item in found if isinstance(item, Node)]
    home = nodes[0].engine if nodes else out._view.engine if isinstance(out, Array) else None
    device = None if home is None else device_of(home)
    for index, value in enumerate(found):
        has_company = nodes or any(map(_is_data, found[index + 1 :]))
        if isinstance(value, Node) or (has_company and not _is_data(value)):
            continue
        if value is None or isinstance(value, str):
            raise ArgumentError(f"{name}: {value!r} is no array or number")
        nodes.append(leaf(asarray(value, device=device)._view))
        found[index] = nodes[-1]
    return found


def _is_data(value: Any) -> bool:
    return not isinstance(value, int | float | np.number | np.bool_)


def finish(name: str, node: Node, values: Sequence[Any], out: Any = None) -> Array:
    """Run a node, into `out` if that is given. Inside `@fuse`, hand it on."""
    if any(isinstance(value, Traced) for value in (*values, out)):
        return _trace(name, node, out)  # type: ignore[return-value]
    if out is None:
        return wrap(elementwise.evaluate([node])[0])
    target = checked_out(name, out, node.shape, node.dtype, node)
    elementwise.evaluate_into([graph.cast(node, target.dtype)], [target])
    return out  # type: ignore[no-any-return]


def deliver(name: str, result: View, out: Any) -> Array:
    """Copy a finished result to `out`, which must have its shape."""
    if checked_out(name, out, (), result.dtype, result).shape != result.shape:
        raise ArgumentError(f"{name}: the result has shape {result.shape}, but out has {out.shape}")
    return finish(name, leaf(result), (), out)


def checked_out(name: str, out: Any, shape: Shape, dtype: DType, beside: Node | View) -> View:
    """The view of an `out=` argument, to which a result must broadcast and cast as in NumPy."""
    if not isinstance(out, Array):
        raise ArgumentError(f"{name}: out is a {type(out).__name__}; give an Array")
    target = out._view
    graph.engine_among(name, (beside, target))
    target.check_writable(f"{name}: out")
    check_cast(dtype, target.dtype, name, "same_kind")
    if graph.broadcast_shape(name, (target.shape, shape)) != target.shape:
        raise ArgumentError(f"{name}: the result has shape {shape}, but out has {target.shape}")
    return target


def _trace(name: str, node: Node, out: Any) -> Traced:
    if out is None:
        return Traced(node)
    if not isinstance(out, Traced) or out.node(name).name == "input":
        raise ArgumentError(
            f"{name}: a fused function cannot write to its arrays; return the result"
        )
    check_cast(node.dtype, out.dtype, name, "same_kind")
    if node.shape != out.shape:
        raise ArgumentError(f"{name}: the result has shape {node.shape}, but out has {out.shape}")
    out._node = graph.cast(node, out.dtype)
    return out
