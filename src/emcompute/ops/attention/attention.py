"""Scaled dot-product attention, as a node of a graph."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...compiler.codegen import operations as op
from ...compiler.codegen import reducers
from ...core.geometry import Shape, broadcasts_to, check_rank
from ...core.layout import DType
from ...core.promotion import FLOAT, accumulator, promote
from ...errors import ArgumentError
from ...graph import nodes, views
from ...graph.derivatives import stopped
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
        result = cast(with_stored_scores(job), dtype)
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


def masked_scores(
    query: Node, key: Node, wide: DType, scale: float, is_causal: bool, masks: Sequence[Node]
) -> Node:
    scores = products.matmul(cast(query, wide), products.transposed(cast(key, wide))) * scale
    for mask in masks:
        is_bool = mask.dtype.kind == "b"
        scores = where(mask, scores, -math.inf) if is_bool else scores + cast(mask, wide)
    if is_causal:
        scores = where(nodes.position(scores, -1) <= nodes.position(scores, -2), scores, -math.inf)
    return scores


def within_limit(job: Attention) -> Node:
    """A mask of one row, for the keys that `key_length` counts."""
    assert job.limit is not None
    keys = job.key.shape[-2]
    limit = checked_positions(f"{NAME}: key_length", job.limit, keys + 1)
    return nodes.counter(limit.target, (1, keys), (0, 1)) < limit


def with_stored_scores(job: Attention) -> Node:
    """Attention from matmuls and reductions, for float64 and sizes that the kernels cannot hold."""
    wide = accumulator(promote(job.query.dtype, job.key.dtype, job.value.dtype))
    key, value, masks = job.key, cast(job.value, wide), [] if job.mask is None else [job.mask]
    if job.limit is not None:
        masks.append(within_limit(job))
        key, value = (where(products.transposed(masks[-1]), x, 0) for x in (key, value))
    scores = masked_scores(job.query, key, wide, job.scale, job.is_causal, masks)
    over = Axes(NAME, scores.shape, (len(scores.shape) - 1,), True)
    top = apply(op.MAXIMUM, over.reduce(reducers.MAXIMUM, scores), float(np.finfo(wide).min))
    weights = apply(op.EXP, scores - stopped(top))
    total = over.reduce(reducers.SUM, weights)
    return products.matmul(weights / where(apply(op.EQUAL, total, 0), 1, total), value)
