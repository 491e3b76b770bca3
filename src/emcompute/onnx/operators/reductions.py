"""Reductions, running totals and products."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ... import linalg
from ..values import along, emc, space, widened
from .table import Either, Ints, Single, Tensor, operator


def extreme(dtype: Any, is_largest: bool) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if is_largest else np.iinfo(dtype).min
    return is_largest if dtype.kind == "b" else math.inf if is_largest else -math.inf


def _max(x: Any, **options: Any) -> Any:
    return x.max(**options) if x.size else x.max(initial=extreme(x.dtype, False), **options)


def _min(x: Any, **options: Any) -> Any:
    return x.min(**options) if x.size else x.min(initial=extreme(x.dtype, True), **options)


def _l2(x: Any, **options: Any) -> Any:
    """The squares of integers would wrap long before their root does."""
    x = x.astype(np.float64) if x.dtype.kind in "iu" else x
    return space(x).sqrt((x * x).sum(**options))


def _log_sum_exp(x: Any, axis: Any, keepdims: bool) -> Any:
    xp, top = space(x), _max(x, axis=axis, keepdims=True)
    top = xp.where(xp.isfinite(top), top, 0)
    found = xp.log(xp.exp(x - top).sum(axis, keepdims=True)) + top
    return found if keepdims else found.squeeze(axis)


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "Sum": lambda x, **over: x.sum(**over),
    "Mean": lambda x, **over: x.mean(**over),
    "Prod": lambda x, **over: x.prod(**over),
    "Max": _max,
    "Min": _min,
    "L1": lambda x, **over: abs(x).sum(**over),
    "L2": _l2,
    "SumSquare": lambda x, **over: (x * x).sum(**over),
    "LogSum": lambda x, **over: space(x).log(x.sum(**over)),
    "LogSumExp": _log_sum_exp,
}


def _reduce(
    reduce: Any, x: Either, axes: Ints = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Any:
    every = () if noop_with_empty_axes else range(x.ndim)
    return reduce(x, axis=tuple(axes or every), keepdims=bool(keepdims))


def _position(
    name: str, x: Either, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Any:
    xp = space(x)
    found = getattr(xp, name)(
        xp.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims)
    )
    return x.shape[axis] - 1 - found if select_last_index else found


def _running(name: str, x: Either, axis: Single, exclusive: int = 0, reverse: int = 0) -> Any:
    xp = space(x)
    x = xp.flip(x, axis) if reverse else x
    found = getattr(xp, name)(x, axis=axis, include_initial=bool(exclusive))
    found = along(found, axis, slice(x.shape[axis]))
    return xp.flip(found, axis) if reverse else found


for _name, _function in _REDUCTIONS.items():
    operator(f"Reduce{_name}", widens=True)(functools.partial(_reduce, _function))
for _name in ("Max", "Min"):
    operator(f"Arg{_name}", keeps=False)(functools.partial(_position, f"arg{_name.lower()}"))
for _name in ("Sum", "Prod"):
    operator(f"Cum{_name}")(functools.partial(_running, f"cumulative_{_name.lower()}"))


@operator("MatMul")
def _matmul(a: Tensor, b: Tensor) -> Any:
    return a @ b


@operator("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    a = a if alpha == 1 else widened(a)  # The product may overflow float16 before it is scaled.
    found = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    found = found if alpha == 1 else found * alpha
    return found if c is None or not beta else found + (c if beta == 1 else c * beta)


@operator("Einsum")
def _einsum(*operands: Tensor, equation: str) -> Any:
    return emc.einsum(equation, *operands)


@operator("Det", widens=True)
def _det(x: Tensor) -> Any:
    return linalg.det(x)
