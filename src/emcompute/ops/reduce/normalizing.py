"""Layer, group and RMS normalisation, as nodes of a graph."""

import math
from collections.abc import Mapping

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import Shape
from ...core.promotion import FLOAT, accumulator, check_real
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.derivatives import composite
from ...graph.nodes import Argument, Node, apply, cast, leaf
from ...graph.primitives import Routine
from ...graph.schedule import evaluate_into
from ...plans.copying import aligned
from ...plans.planner import Operand, Planner
from ..index.indexing import reshape
from . import reductions
from .passes import reduce_to_states
from .reductions import Axes
from .rows import fits_rows


def layer_norm(lengths: Shape, eps: Argument, x: Node, affine: Mapping[str, Node]) -> Node:
    over = _last_axes("layer_norm", lengths, x, affine)
    return _standardized(over, eps, x, affine)


def rms_norm(lengths: Shape, eps: Argument | None, x: Node, affine: Mapping[str, Node]) -> Node:
    over = _last_axes("rms_norm", lengths, x, affine)
    wide = cast(x, accumulator(x.dtype))
    eps = float(np.finfo(wide.dtype).eps) if eps is None else eps
    return _affine(wide * _inverse_root(reductions.mean(wide * wide, over) + eps), affine, x)


def group_norm(groups: int, eps: Argument, x: Node, affine: Mapping[str, Node]) -> Node:
    if len(x.shape) < 2 or groups < 1 or x.shape[1] % groups:
        raise ArgumentError(
            f"group_norm: x has shape {x.shape}; give (N, C, ...), with channels that divide into "
            f"{groups} groups"
        )
    _check("group_norm", x, affine, x.shape[1:2])
    channels = (groups, x.shape[1] // groups)
    grouped = reshape((x.shape[0], *channels, math.prod(x.shape[2:])), True, x)
    affine = {name: reshape((*channels, 1), True, each) for name, each in affine.items()}
    over = Axes("group_norm", grouped.shape, (2, 3), True)
    return reshape(x.shape, True, views.stored(_standardized(over, eps, grouped, affine)))


def _check(name: str, x: Node, affine: Mapping[str, Node], lengths: Shape) -> None:
    if x.dtype.kind != "f":
        raise ArgumentError(f"{name}: x is {x.dtype}; give floats")
    check_real(name, *[each.dtype for each in affine.values()])
    for role, each in affine.items():
        if each.shape != lengths:
            raise ArgumentError(
                f"{name}: {role} has shape {each.shape}; x of shape {x.shape} needs {lengths}"
            )


def _last_axes(name: str, lengths: Shape, x: Node, affine: Mapping[str, Node]) -> Axes:
    if not lengths or x.shape[-len(lengths) :] != lengths:
        raise ArgumentError(
            f"{name}: x has shape {x.shape}, which does not end in normalized_shape {lengths}"
        )
    _check(name, x, affine, lengths)
    return Axes(name, x.shape, tuple(range(len(x.shape)))[-len(lengths) :], True)


def _affine(result: Node, affine: Mapping[str, Node], like: Node) -> Node:
    if "weight" in affine:
        result = result * cast(affine["weight"], result.dtype)
    if "bias" in affine:
        result = result + cast(affine["bias"], result.dtype)
    return cast(result, like.dtype)


def _inverse_root(x: Node) -> Node:
    return 1.0 / apply(op.SQRT, x)


def _standardized(over: Axes, eps: Argument, x: Node, affine: Mapping[str, Node]) -> Node:
    wide = cast(x, accumulator(x.dtype))
    is_long = wide.dtype == FLOAT and x.size and not fits_rows(x.target, x.shape, over.axes)
    if is_long and not x.target.is_abstract:
        standardize = Standardize(over, eps, tuple(affine))
        return nodes.routine(standardize, x, *affine.values(), shape=x.shape, dtype=x.dtype)
    # The rounding error of a large mean would look like variance, so it is subtracted too.
    near = wide - reductions.mean(wide, over)
    centred = near - reductions.mean(near, over)
    scale = _inverse_root(reductions.mean(centred * centred, over) + eps)
    return _affine(centred * scale, affine, x)


@composite
def by_statistics(
    axes: Shape, x: Node, mean: Node, deviation: Node, weight: Node, bias: Node
) -> Node:
    """`mean` and `deviation` are those of `x` itself over some axes, which its rule relies on."""
    return (x - mean) * (weight / deviation) + bias


class Standardize(Routine):
    """Normalises rows of any length. The first of two passes finds both mean and variance."""

    over: Axes
    eps: Argument
    roles: tuple[str, ...]

    def plan(self, plan: Planner, result: Operand, x: Operand, *affine: Operand) -> None:
        target, name = plan.target, self.over.name
        source = leaf(target, aligned(plan, x))
        one, zero = (nodes.as_node(target, name, value, FLOAT) for value in (1.0, 0.0))
        state = one, cast(source, FLOAT), zero
        _, mean, squares = reduce_to_states(plan, name, reducers.MOMENTS, state, self.over.axes)
        scale = _inverse_root(squares / float(self.over.elements) + self.eps)
        given = {role: leaf(target, each) for role, each in zip(self.roles, affine, strict=True)}
        node = _affine((cast(source, FLOAT) - mean) * scale, given, source)
        evaluate_into(plan, node, result, name)
