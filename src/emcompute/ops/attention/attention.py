"""Scaled dot-product attention, as a node of a graph."""

import math
from typing import NamedTuple

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import Shape, broadcasts_to, check_rank
from ...core.promotion import FLOAT, accumulator, promote
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.nodes import Node, apply, cast, where
from ..index.indexing import checked_positions, reshape
from ..matmul import products
from ..reduce.reductions import Axes
from .head import NAME
from .launches import Attention


class AttentionOptions(NamedTuple):
    is_causal: bool
    scale: float | None
    is_grouped: bool
    has_mask: bool
    has_limit: bool


def attention(
    options: AttentionOptions, query: Node, key: Node, value: Node, *others: Node
) -> Node:
    """`others` are the mask and then `key_length`, each only if `options` says that it is given."""
    mask = others[0] if options.has_mask else None
    limit = others[-1] if options.has_limit else None
    batch, group = _checked_batch(options, query, key, value)
    (rows, size), (keys, width) = query.shape[-2:], value.shape[-2:]
    dtype, shape = promote(query.dtype, key.dtype, value.dtype), (*batch, rows, width)
    if mask is not None:
        _check_mask(mask, (*batch, rows, keys))
    if limit is not None:
        limit = _checked_limit(limit, batch)
    if group > 1:
        heads = batch[-1]
        query, key, value = (_grouped(x, heads, group) for x in (query, key, value))
        mask, limit = (x and _grouped(x, heads, group) for x in (mask, limit))
        batch = (*batch[:-1], heads // group, group)
    check_rank((1, *batch, rows, width))  # The first axis is for the parts of the keys.
    scale = 1 / math.sqrt(size or 1) if options.scale is None else options.scale
    job = Attention(batch, options.is_causal, scale, query, key, value, mask, limit)
    if job.fits_kernels():
        job.mask = mask if mask is None or mask.dtype.itemsize <= 4 else cast(mask, FLOAT)
        result = nodes.routine(job, *job.arrays, shape=(*batch, rows, width), dtype=dtype)
    else:
        result = cast(_with_stored_scores(job), dtype)
    return reshape(shape, True, views.stored(result)) if group > 1 else result


def _checked_batch(
    options: AttentionOptions, query: Node, key: Node, value: Node
) -> tuple[Shape, int]:
    """The axes before the last two, and how many heads of queries share one of keys."""

    def refusal(reason: str) -> ArgumentError:
        return ArgumentError(
            f"{NAME}: query has shape {query.shape}, key {key.shape} and value {value.shape}; "
            + reason
        )

    if any(x.dtype.kind != "f" for x in (query, key, value)):
        raise refusal(f"give floats, not {query.dtype}, {key.dtype} and {value.dtype}")
    shapes = [x.shape for x in (query, key, value)]
    has_matrices = min(map(len, shapes)) >= 2
    if not has_matrices or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise refusal("they must be (..., queries, size), (..., keys, size) and (..., keys, any)")
    batches, group = [shape[:-2] for shape in shapes], 1
    if options.is_grouped:
        if not all(batches) or batches[1][-1] != batches[2][-1]:
            raise refusal("with enable_gqa, key and value need equally many heads, along axis -3")
        group, rest = divmod(batches[0][-1], batches[1][-1] or 1)
        if rest:
            raise refusal("the heads of query must be a multiple of those of key")
        batches[1:] = [(*each[:-1], each[-1] * group) for each in batches[1:]]
    try:
        return np.broadcast_shapes(*batches), group
    except ValueError:
        hint = "" if options.is_grouped else ". For grouped heads, pass enable_gqa=True"
        raise refusal(f"their batches and heads do not broadcast{hint}") from None


def _check_mask(mask: Node, scores: Shape) -> None:
    if mask.dtype.kind not in "bf" or not broadcasts_to(mask.shape, scores):
        raise ArgumentError(
            f"{NAME}: attn_mask is {mask.dtype} of shape {mask.shape}; "
            f"give bools or floats that broadcast to {scores}"
        )


def _checked_limit(limit: Node, batch: Shape) -> Node:
    """`key_length` has the first axes of the batch. This adds the others, with length 1."""
    shape = () if limit.size == 1 else limit.shape
    shape += (1,) * (len(batch) - len(shape))
    if limit.dtype.kind not in "iu" or not broadcasts_to(shape, batch):
        raise ArgumentError(
            f"{NAME}: key_length is {limit.dtype} of shape {limit.shape}; "
            f"give one integer, or one for each place along the first axes of {batch}"
        )
    return views.with_unit_axes(limit, (*shape, 1, 1)) if limit.shape else limit


def _grouped(x: Node, heads: int, group: int) -> Node:
    """Split the axis of heads, if there is one, into the key's head and the place in its group."""
    if len(x.shape) < 3:
        return x
    own = (heads // group, group) if x.shape[-3] == heads else (x.shape[-3], 1)
    return reshape((*x.shape[:-3], *own, *x.shape[-2:]), True, x)


def _with_stored_scores(job: Attention) -> Node:
    """Attention from matmuls and reductions, for float64 and sizes that the kernels cannot hold."""
    target, rows, keys = job.key.target, job.query.shape[-2], job.key.shape[-2]
    wide = accumulator(promote(job.query.dtype, job.key.dtype, job.value.dtype))
    query, key, value = (cast(x, wide) for x in (job.query, job.key, job.value))
    scores = products.matmul(query, views.moved(key, -1, -2)) * job.scale
    column = nodes.counter(target, (keys,), (1,))
    if job.mask is not None and job.mask.dtype.kind == "b":
        scores = where(job.mask, scores, -math.inf)
    elif job.mask is not None:
        scores = scores + cast(job.mask, wide)
    if job.is_causal:
        scores = where(column <= nodes.counter(target, (rows, 1), (1, 0)), scores, -math.inf)
    if job.limit is not None:
        limit = checked_positions(f"{NAME}: key_length", job.limit, keys + 1)
        scores = where(column < limit, scores, -math.inf)
        value = where(nodes.counter(target, (keys, 1), (1, 0)) < limit, value, 0)
    over = Axes(NAME, scores.shape, (len(scores.shape) - 1,), True)
    top = apply(op.MAXIMUM, over.reduce(reducers.MAXIMUM, scores), float(np.finfo(wide).min))
    weights = apply(op.EXP, scores - top)
    total = over.reduce(reducers.SUM, weights)
    return products.matmul(where(apply(op.EQUAL, total, 0), 0, weights / total), value)
