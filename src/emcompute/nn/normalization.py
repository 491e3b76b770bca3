"""Softmax, and the layers that normalise rows, groups of channels or a batch."""

import math
import numbers
from collections.abc import Callable
from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.calls import parameter, real, whole
from ..compiler.codegen.operations import SQRT
from ..core.geometry import Shape, integers
from ..core.promotion import accumulator, check_cast
from ..errors import ArgumentError
from ..graph import nodes, views
from ..graph.derivatives import stopped
from ..graph.functions import Function
from ..graph.nodes import Given, Node, cast
from ..ops.elementwise.copies import OVERWRITE
from ..ops.reduce import normalizing, reductions
from ..ops.reduce import softmax as planners
from ..ops.reduce.reductions import Axes
from .keywords import takes_input

_SOFTMAX = Function("softmax", planners.softmax)
_RUNNING = ("running_mean", "running_var")


def softmax(x: Any, axis: int = -1) -> Array:
    """`exp(x)` over its sum along an axis, stable for any values.

    Entries of -inf get 0. A row that is all -inf gets NaN, as in PyTorch.

    Example:
        nn.softmax([0.0, 0.0, -np.inf])  # [0.5, 0.5, 0.0]
    """
    return dispatch((_SOFTMAX, False, parameter(axis, "softmax: axis")), (x,))


def log_softmax(x: Any, axis: int = -1) -> Array:
    """The logarithm of `softmax`, which keeps its precision where that would round to 0.

    Example:
        nn.log_softmax([0.0, 200.0])  # [-200.0, 0.0]
    """
    return dispatch((_SOFTMAX, True, parameter(axis, "log_softmax: axis")), (x,))


def _norm(build: Callable[..., Node]) -> Function:
    def ordered(
        extent: int | Shape | None,
        eps: float | None,
        roles: tuple[str, ...],
        x: Node,
        *affine: Node,
    ) -> Node:
        by_role = dict(zip(roles, affine, strict=True))
        return build(extent, eps, nodes.layer_input(x, *affine), by_role)

    return Function(build.__name__, ordered)


_LAYER_NORM, _RMS_NORM = _norm(normalizing.layer_norm), _norm(normalizing.rms_norm)
_GROUP_NORM = _norm(normalizing.group_norm)


def _normalized(function: Function, extent: Any, eps: Any, x: Any, **affine: Any) -> Array:
    if eps is not None or function is not _RMS_NORM:
        eps = real(eps, f"{function.name}: eps")
        if not eps >= 0:
            raise ArgumentError(f"{function.name}: eps is {eps}; give 0 or more")
    given = {role: value for role, value in affine.items() if value is not None}
    return dispatch((function, extent, eps, tuple(given)), (x, *given.values()))


@takes_input
def layer_norm(
    x: Any, normalized_shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Array:
    """Give the last axes a mean of 0 and a variance of 1, then scale and shift, as in PyTorch.

    Args:
        normalized_shape: The lengths of those axes, which is the shape of `weight` and `bias` too.
        eps: What is added to the variance.

    Example:
        nn.layer_norm([[1000.0, 1004.0]], 2)  # [[-1.0, 1.0]]
    """
    lengths = integers(normalized_shape, "layer_norm: normalized_shape")
    return _normalized(_LAYER_NORM, lengths, eps, x, weight=weight, bias=bias)


@takes_input
def rms_norm(x: Any, normalized_shape: Any, weight: Any = None, eps: float | None = None) -> Array:
    """Divide the last axes by their root mean square, then scale, as in PyTorch.

    Args:
        normalized_shape: The lengths of those axes, which is the shape of `weight` too.
        eps: What is added to the mean square. By default float32's epsilon, or float64's.

    Example:
        nn.rms_norm([1.0, 7.0], 2)  # [0.2, 1.4]
    """
    lengths = integers(normalized_shape, "rms_norm: normalized_shape")
    return _normalized(_RMS_NORM, lengths, eps, x, weight=weight)


@takes_input
def group_norm(
    x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Array:
    """`layer_norm` for each group of the channels of (N, C, ...), as in PyTorch.

    Args:
        weight, bias: Of shape (C,), or None.

    Example:
        nn.group_norm([[1.0, 3.0, 9.0, 5.0]], 2)  # [[-1.0, 1.0, 1.0, -1.0]]
    """
    groups = whole(num_groups, "group_norm: num_groups")
    return _normalized(_GROUP_NORM, groups, eps, x, weight=weight, bias=bias)


def _batch_norm(
    names: tuple[str, ...], training: bool, eps: Given, kept: Given, momentum: Given, *values: Any
) -> Node | tuple[Node, ...]:
    """In training, the result is followed by the new running statistics, and then by the batch's
    own, which a gradient needs."""
    target = next(v.target for v in (*values, eps, kept, momentum) if isinstance(v, Node))
    x, *arrays = (nodes.strong(target, "batch_norm", value) for value in values)
    if len(x.shape) < 2 or x.dtype.kind != "f":
        raise ArgumentError(
            f"batch_norm: x is {x.dtype} of shape {x.shape}; give floats (N, C, ...)"
        )
    x, given = nodes.layer_input(x, *arrays), dict(zip(names, arrays, strict=True))
    for name, array in given.items():
        if array.shape != x.shape[1:2]:
            raise ArgumentError(f"batch_norm: {name} has shape {array.shape}, but x has {x.shape}")
    channels = (x.shape[1], *[1] * (len(x.shape) - 2))
    each = {name: views.with_unit_axes(array, channels) for name, array in given.items()}
    wide = cast(x, accumulator(x.dtype))
    if not training:
        variance = cast(each["running_var"], accumulator(each["running_var"].dtype))
        factor = each.get("weight", 1.0) / nodes.apply(SQRT, variance + eps)
        result = (wide - each["running_mean"]) * factor
        return cast(result + each["bias"] if "bias" in each else result, x.dtype)
    count = math.prod(x.shape) // (x.shape[1] or 1)
    if count < 2:
        raise ArgumentError(f"batch_norm: training needs several values a channel, not {x.shape}")

    def for_channels(statistic: Node) -> Node:
        return views.with_unit_axes(views.stored(statistic), channels)

    over = Axes("batch_norm", x.shape, (0, *range(2, len(x.shape))), False)
    mean = reductions.mean(wide, over)
    centred = wide - for_channels(mean)
    variance, updates = reductions.mean(centred * centred, over), []
    for name, value in zip(_RUNNING, (mean, variance), strict=True):
        if name in given:
            unbiased = views.stored(value) * (count / (count - 1) if value is variance else 1)
            new = given[name] * kept + unbiased * momentum
            check_cast(new.dtype, given[name].dtype, f"batch_norm: {name}", "same_kind")
            updates.append(stopped(cast(new, given[name].dtype)))
    affine = [
        each.get(name) or nodes.as_node(target, "batch_norm", neutral, wide.dtype)
        for name, neutral in (("weight", 1.0), ("bias", 0.0))
    ]
    deviation = nodes.apply(SQRT, for_channels(variance) + eps)
    result = normalizing.by_statistics(over.axes, wide, for_channels(mean), deviation, *affine)
    return cast(result, x.dtype), *updates, mean, variance


_BATCH_NORM = Function("batch_norm", _batch_norm, is_elementwise=True)


@takes_input
def batch_norm(
    x: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalise each channel, which is axis 1, as in PyTorch.

    Args:
        x: Floats of shape (N, C, ...). The other arrays have shape (C,).
        training: Whether to use the batch's own statistics. The running ones may then be None, and
            are otherwise updated in place, by `momentum`.

    Example:
        nn.batch_norm([[3.0], [5.0]], [1.0], [4.0])  # [[1.0], [2.0]]
    """
    arrays = running_mean, running_var, weight, bias
    named = zip((*_RUNNING, "weight", "bias"), arrays, strict=True)
    given = {name: value for name, value in named if value is not None}
    needed = eps, momentum if training else 0.0
    if not all(type(n) is float or isinstance(n, numbers.Real) for n in needed):
        raise ArgumentError(f"batch_norm: momentum is {momentum!r} and eps {eps!r}; give numbers")
    if not training and (running_mean is None or running_var is None):
        raise ArgumentError("batch_norm: without training, give running_mean and running_var")
    targets = [given[name] for name in _RUNNING if name in given and training]
    for target in targets:
        if not isinstance(target, Array):
            raise ArgumentError("batch_norm: training updates the running statistics; give Arrays")
        target._view.check_writable("batch_norm: a running statistic")
    share = float(momentum) if training else 0.0
    values = (float(eps), 1 - share, share, x, *given.values())
    result: Any = dispatch((_BATCH_NORM, tuple(given), bool(training)), values)
    if targets:  # They are written last, so that a call that raises leaves them unchanged.
        dispatch((OVERWRITE,), [x for pair in zip(targets, result[1:], strict=False) for x in pair])
    return result[0] if training else result
