"""The losses, and dropout. Their arguments are PyTorch's."""

from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.calls import real, whole
from ..arrays.functions.composite import where
from ..arrays.functions.creation import together
from ..arrays.functions.elementwise import logaddexp
from ..compiler.codegen import operations as op
from ..core.geometry import broadcasts_to
from ..core.promotion import FLOAT, INT, accumulator, check_real, computed
from ..errors import ArgumentError
from ..graph import nodes, views
from ..graph.derivatives import Cotangents, composite, derivative, stopped
from ..graph.functions import Function
from ..graph.nodes import Node, apply, cast
from ..ops.index import indexing
from ..ops.reduce import reductions
from ..ops.reduce.reductions import Axes
from ..random.functions import shared_generator
from ..random.generator import Generator
from .keywords import takes_input
from .normalization import log_softmax


def _floats(name: str, x: Any, *others: Any) -> list[Any]:
    """`x` and the others as arrays on one device. A None stays."""
    arrays = iter(together(x, *[each for each in others if each is not None]))
    found = [None if each is None else next(arrays) for each in (0, *others)]
    check_real(name, *[computed(each.dtype) for each in found if each is not None])
    if computed(found[0].dtype).kind != "f":  # type: ignore[union-attr]
        raise ArgumentError(f"{name}: x is {found[0].dtype}; give floats")  # type: ignore[union-attr]
    return found


def _like(x: Array, other: Array | None) -> Any:
    """A target or a weight in the dtype that a loss of `x` is computed in."""
    return other if other is None else other.astype(accumulator(computed(x.dtype)), copy=False)


def _checked(name: str, reduction: Any) -> str:
    if not isinstance(reduction, str) or reduction not in ("none", "mean", "sum"):
        raise ArgumentError(f"{name}: reduction is {reduction!r}; use mean, sum or none")
    return reduction


def _reduced(name: str, losses: Array, reduction: Any, like: Array) -> Array:
    if _checked(name, reduction) != "none":
        losses = losses.sum() if reduction == "sum" else losses.mean()
    return losses.astype(like.dtype, copy=False)


def _check_alike(name: str, x: Array, target: Array, *weights: Array | None) -> None:
    """Shapes such as (n, 1) and (n,) would broadcast to a square, which is never what was meant."""
    if target.shape != x.shape:
        raise ArgumentError(f"{name}: x has shape {x.shape}, but target has {target.shape}")
    for each in weights:
        if each is not None and not broadcasts_to(each.shape, x.shape):
            raise ArgumentError(f"{name}: weights of shape {each.shape} do not suit {x.shape}")


@takes_input
def mse_loss(x: Any, target: Any, *, reduction: str = "mean") -> Array:
    """The squared differences. `reduction` is "mean", "sum" or "none", here as in the other losses.

    Example:
        nn.mse_loss([1.0, 5.0], [1.0, 3.0])  # 2.0
    """
    x, target = _floats("mse_loss", x, target)
    _check_alike("mse_loss", x, target)
    return _reduced("mse_loss", (x - _like(x, target)) ** 2, reduction, x)


@takes_input
def binary_cross_entropy_with_logits(
    x: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Array:
    """The cross-entropy between `sigmoid(x)` and chances from 0 to 1, stable for any `x`.

    Args:
        weight, pos_weight: Factors for each loss, and for the part of it that `target` weighs.

    Example:
        nn.binary_cross_entropy_with_logits([0.0], [1.0])  # 0.693
    """
    name = "binary_cross_entropy_with_logits"
    x, *others = _floats(name, x, target, weight, pos_weight)
    _check_alike(name, x, *others)
    wide, target, weight, pos_weight = (_like(x, each) for each in (x, *others))
    positive = target if pos_weight is None else target * pos_weight
    losses = (1 - target) * logaddexp(0, wide) + positive * logaddexp(0, -wide)
    return _reduced(name, losses if weight is None else losses * weight, reduction, x)


def _statistics(axis: int, x: Node) -> tuple[Node, Node]:
    """The largest logit, and the sum of the exponentials of the others less that."""
    over = Axes.of("cross_entropy", x, axis, True)
    top = stopped(cast(reductions.largest(x, over), accumulator(x.dtype)))
    return top, reductions.total(apply(op.EXP, x - views.stored(top)), over)


@composite
def _surprise(axis: int, x: Node, classes: Node, top: Node, total: Node) -> Node:
    """`-log_softmax(x)` at some classes, from the statistics of `x`."""
    checked = indexing.checked_positions("cross_entropy", classes, x.shape[axis])
    return apply(op.LOG, total) - (indexing.take_along_axis(axis, False, x, checked) - top)


@derivative(_surprise)
def _chances(
    g: Node, y: Node, axis: int, x: Node, classes: Node, top: Node, total: Node
) -> Cotangents:
    is_picked = apply(op.EQUAL, nodes.position(x, axis), cast(classes, INT))
    return [apply(op.EXP, x - top) * (g / total) - nodes.where(is_picked, g, 0)]


def _of_classes(
    reduction: str, ignored: int, smoothing: float, x: Node, target: Node, *weight: Node
) -> tuple[Node, ...]:
    """The loss, and then what its gradient needs. The gradient then reads the logits once."""
    axis = int(len(x.shape) > 1)
    top, total = statistics = _statistics(axis, x)
    top, total, given = *map(views.stored, statistics), views.with_unit_axes(target, top.shape)
    counts = apply(op.NOT_EQUAL, given, ignored)
    classes, shares = nodes.where(counts, given, 0), cast(counts, top.dtype)
    losses, factors = _surprise(axis, x, classes, top, total), shares
    for each in weight:
        shares = nodes.where(counts, cast(indexing.take(0, False, each, classes), top.dtype), 0)
        factors = views.with_unit_axes(each, (*each.shape, *[1] * (len(x.shape) - 1 - axis)))
        losses = losses * shares
    if smoothing:
        others = (apply(op.LOG, total) - (x - top)) * cast(factors, top.dtype)
        spread = reductions.mean(others, Axes.of("cross_entropy", x, axis, True))
        losses = losses * (1 - smoothing) + spread * smoothing
    losses = nodes.where(counts, losses, 0)
    whole = Axes.of("cross_entropy", losses, None, False)
    found = views.with_unit_axes(losses, target.shape)
    if reduction != "none":
        found = reductions.total(losses, whole)
        found = found / reductions.total(shares, whole) if reduction == "mean" else found
    return cast(found, x.dtype), *statistics


_OF_CLASSES = Function("cross_entropy", _of_classes)


@takes_input
def cross_entropy(
    x: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Array:
    """The cross-entropy between `softmax(x)` and a class, or chances of each class.

    Args:
        x: Logits of shape (N, C, ...) or (C,).
        target: Classes, in that shape without C; or chances, in that shape. A class that is out of
            range raises BoundsError at the next wait or read.
        weight: A factor for each class. The mean is then a weighted one.
        ignore_index: A class whose losses are 0, and do not count in the mean.
        label_smoothing: The share of each target that is spread evenly over the classes.

    Example:
        nn.cross_entropy([[0.0, 0.0], [9.0, 0.0]], [1, 0])  # 0.347
    """
    name = "cross_entropy"
    x, target, weight = _floats(name, x, target, weight)
    smoothing, axis = real(label_smoothing, f"{name}: label_smoothing"), int(x.ndim > 1)
    if not 0 <= smoothing <= 1:
        raise ArgumentError(f"{name}: label_smoothing is {smoothing}; give a share from 0 to 1")
    has_chances = computed(target.dtype).kind == "f"
    wanted = x.shape if has_chances else x.shape[:axis] + x.shape[axis + 1 :]
    if not x.ndim or target.shape != wanted or target.dtype.kind == "b":
        raise ArgumentError(
            f"{name}: x has shape {x.shape}, and target is {target.dtype} of shape {target.shape}; "
            "give (N, C, ...), and integers (N, ...) or floats like x"
        )
    count = x.shape[axis]
    if weight is not None and weight.shape != (count,):
        raise ArgumentError(f"{name}: weight has shape {weight.shape}, for {count} classes")
    if not has_chances:
        options = _checked(name, reduction), whole(ignore_index, f"{name}: ignore_index"), smoothing
        found: Any = dispatch(
            (_OF_CLASSES, *options), (x, target, *[weight] * (weight is not None))
        )
        return found[0]
    factors = 1 if weight is None else _like(x, weight)[(..., *[None] * (x.ndim - 1 - axis))]
    chances = _like(x, target) * (1 - smoothing) + smoothing / max(count, 1)
    losses = -(log_softmax(_like(x, x), axis) * chances * factors).sum(axis)
    return _reduced(name, losses, reduction, x)


@takes_input
def dropout(
    x: Any, p: float = 0.5, training: bool = True, *, generator: Generator | None = None
) -> Array:
    """Zero each element with the chance `p`, and scale the others so that the mean stays.

    Args:
        training: Without it, `x` is returned as it is.
        generator: By default that of `emcompute.random`'s functions, which `random.seed` seeds.

    Example:
        nn.dropout([1.0, 2.0], 1.0)  # [0.0, 0.0]
    """
    (x,), chance = _floats("dropout", x), real(p, "dropout: p")
    if not 0 <= chance <= 1:
        raise ArgumentError(f"dropout: p is {p}; give a chance from 0 to 1")
    if not (generator is None or isinstance(generator, Generator)):
        raise ArgumentError("dropout: give a generator from emcompute.random.default_rng")
    if not (training and chance):
        return x
    is_kept = (generator or shared_generator(x.device)).random(x.shape, FLOAT) >= chance
    return where(is_kept, x * (1 / (1 - chance) if chance < 1 else 0), 0)
