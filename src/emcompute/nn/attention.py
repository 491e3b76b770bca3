"""Attention. Its arguments are PyTorch's."""

from typing import Any

import numpy as np

from ..arrays.array import Array, dispatch
from ..arrays.calls import real, whole
from ..errors import ArgumentError
from ..graph.functions import Function
from ..ops.attention.attention import AttentionOptions, attention
from ..ops.attention.head import NAME, out_of_range

_ATTENTION = Function(NAME, attention)


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    key_length: Any = None,
) -> Array:
    """`softmax(query @ key.mT * scale + attn_mask) @ value`, without storing the scores.

    A query that sees no key gets zeros, as in PyTorch.

    Args:
        query, key, value: Of shapes (..., queries, size), (..., keys, size) and (..., keys, any).
        attn_mask: Bools that are true where a query sees a key, or floats to add to the scores.
        dropout_p: It must be 0.
        is_causal: Whether query `i` sees only keys 0 to `i`.
        scale: By default `1 / sqrt(size)`.
        enable_gqa: Whether neighbouring heads of `query`, along axis -3, share one of `key`.
        key_length: How many of the keys and values count: an integer, or an Array with one count
            or a count for each sequence along the first axes. The others may hold anything.

    Example:
        q, v = [[0.0], [0.0]], [[2.0], [4.0]]
        nn.scaled_dot_product_attention(q, q, v, is_causal=True)  # [[2.0], [3.0]]
    """
    if real(dropout_p, f"{NAME}: dropout_p") != 0:
        raise ArgumentError(f"{NAME}: dropout_p is {dropout_p}; only 0 is supported")
    if scale is not None and not abs(scale := real(scale, f"{NAME}: scale")) < 2.0**127:
        raise ArgumentError(f"{NAME}: scale is {scale}; give a number that float32 can hold")
    values = [query, key, value, *[x for x in (attn_mask, key_length) if x is not None]]
    if isinstance(key_length, int | np.integer):
        rows = np.shape(key)[-2:-1]
        values[-1] = whole(key_length, f"{NAME}: key_length")
        if rows and not 0 <= values[-1] <= rows[0]:
            raise out_of_range(values[-1], rows[0])
    given = attn_mask is not None, key_length is not None
    options = AttentionOptions(bool(is_causal), scale, bool(enable_gqa), *given)
    return dispatch((_ATTENTION, options), values)
