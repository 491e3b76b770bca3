"""Operators that gather, scatter, select and sort."""

from typing import Any, Literal, TypeAlias

import numpy as np

from ...arrays.array import Array
from ..values import along, checked_axis, emc, on_axis, space, stays_on_host, widened
from .table import Either, Single, Tensor, operator

_Combining: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
_UFUNCS = {"add": "add", "mul": "multiply", "max": "maximum", "min": "minimum"}


@operator("Gather")
def _gather(x: Either, indices: Any, axis: int = 0, *, run: Any) -> Any:
    if type(indices) is not Array and not indices.ndim:
        return along(x, axis, int(indices))
    if not (stays_on_host(x) and stays_on_host(indices)):
        x, indices = run.on_device(x), run.on_device(indices)
    return space(x).take(x, indices, axis=axis)


def _key(indices: Any, axis: int) -> tuple[Any, ...]:
    """The key that has `indices` for one axis, and each element's own position for the others."""
    key = [
        on_axis(emc.arange(length, device=indices.device), each, indices.ndim)
        for each, length in enumerate(indices.shape)
    ]
    key[axis] = indices
    return tuple(key)


@operator("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, axis: int = 0) -> Any:
    key = [slice(length) for length in indices.shape]
    key[axis] = slice(None)
    return emc.take_along_axis(x[tuple(key)], indices, axis)


@operator("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Any:
    batches = [
        on_axis(emc.arange(length, device=x.device), axis, indices.ndim - 1)
        for axis, length in enumerate(indices.shape[:batch_dims])
    ]
    if not indices.shape[-1]:
        shape = *x.shape[:batch_dims], *[1] * (indices.ndim - 1 - batch_dims), *x.shape[batch_dims:]
        return emc.broadcast_to(x.reshape(shape), (*indices.shape[:-1], *x.shape[batch_dims:]))
    return x[(*batches, *emc.unstack(indices, axis=-1))]


def _scattered(x: Any, key: tuple[Any, ...], updates: Any, reduction: str) -> Any:
    if reduction == "mean":
        sums = _scattered(widened(x), key, widened(updates), "add")
        counts = _scattered(emc.ones_like(sums), key, 1, "add")
        return sums // counts if x.dtype.kind in "iu" else sums / counts
    found = x.copy()
    if reduction == "none":
        found[key] = updates
    else:
        getattr(emc, _UFUNCS[reduction]).at(found, key, updates)
    return found


@operator("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: _Combining = "none"
) -> Any:
    return _scattered(x, _key(indices, axis), updates, reduction)


@operator("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: _Combining = "none") -> Any:
    key = emc.unstack(indices[None], axis=-1)
    return _scattered(x, tuple(key), updates[None], reduction)


@operator("TensorScatter")
def _tensor_scatter(
    past: Tensor,
    update: Tensor,
    starts: Tensor = None,
    mode: Literal["linear", "circular"] = "linear",
    axis: int = -2,
) -> Any:
    places = emc.arange(update.shape[axis], device=past.device)
    places = places if starts is None else starts[:, None] + places
    places = places % past.shape[axis] if mode == "circular" else places
    found, batches = past.copy(), emc.arange(len(past), device=past.device)[:, None]
    emc.moveaxis(found, axis, 1)[batches, places] = emc.moveaxis(update, axis, 1)
    return found


@operator("TopK")
def _top_k(x: Tensor, k: Single, axis: int = -1, largest: int = 1, sorted: int = 1) -> Any:
    return tuple(emc.topk(x, k, axis, bool(largest)))


@operator("NonZero", keeps=False)
def _non_zero(x: Either, *, run: Any) -> Any:
    run.waits += type(x) is Array
    return space(x).argwhere(x).T


@operator("Compress")
def _compress(x: Tensor, condition: Tensor, axis: int | None = None, *, run: Any) -> Any:
    run.waits += 1
    return emc.take(x, emc.flatnonzero(condition), axis=axis)


@operator("Unique", widens=True)
def _unique(x: Tensor, axis: int | None = None, sorted: int = 1, *, run: Any) -> Any:
    run.waits += 1
    x, axis = (x.ravel(), 0) if axis is None else (x, checked_axis(axis, x.ndim))
    values, first, inverse, counts = emc.unique(x, True, True, True, axis if x.ndim > 1 else None)
    if not sorted:
        order = emc.argsort(first)
        values, first, counts = emc.take(values, order, axis=axis), first[order], counts[order]
        inverse = emc.argsort(order)[inverse]
    return values, first.astype(np.int64), inverse.ravel(), counts
