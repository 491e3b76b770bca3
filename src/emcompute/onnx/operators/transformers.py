"""Attention, and the operators that ONNX Runtime's tools put into language models."""

import math
from typing import Any, Literal

import numpy as np

from ... import nn
from ..graphs import OnnxNode
from ..values import emc, widened
from .layers import is_along_last, is_single, rms_normalization
from .table import Tensor, operator


@operator("attention")
def _attention_of_parts(
    q: Any, k: Any, v: Tensor, mask: Tensor, *factors: Any, axes: Any, run: Any
) -> Any:
    """`k` is transposed. The factors multiply q, k and the scores, and the last divides those."""
    (q, first), (k, second) = (
        (b, a) if b is not None and is_single(a, b.ndim) else (a, b)
        for a, b in zip((q, k), factors, strict=False)
    )
    q, k, factors = run.on_device(q), run.on_device(k), (first, second, *factors[2:])
    given = [each for each in factors if each is not None]
    is_alike = q.ndim == k.ndim == v.ndim >= 2 and q.shape[:-2] == k.shape[:-2] == v.shape[:-2]
    if not (is_alike and is_along_last(q, axes) and all(is_single(x, q.ndim) for x in given)):
        return NotImplemented
    *numbers, divisor = [1.0 if each is None else float(each.item()) for each in factors]
    scores = *q.shape[:-1], k.shape[-1]
    if mask is not None and np.broadcast_shapes(mask.shape, scores) != scores:
        return NotImplemented
    if q.dtype == np.float64 or not (divisor and q.size and k.size):
        return NotImplemented
    return nn.scaled_dot_product_attention(q, k.mT, v, mask, scale=math.prod(numbers) / divisor)


def _heads(x: Any, count: int) -> Any:
    """(batch, tokens, heads * size) as (batch, heads, tokens, size)."""
    return x.reshape(*x.shape[:2], count, x.shape[2] // count).swapaxes(1, 2)


def _joined(x: Any) -> Any:
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], x.shape[1] * x.shape[3])


@operator("Attention")
def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor = None,
    *,
    scale: float | None = None,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    softcap: Literal[0] = 0,
    qk_matmul_output_mode: int = 0,
    node: OnnxNode,
) -> Any:
    """The standard's own definition takes caches, windows and the other outputs."""
    is_flat = q.ndim == 3
    if is_flat:
        q, k, v = _heads(q, q_num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    is_plain = mask is None or (not is_causal and mask.shape[-1] == k.shape[2])
    if node.outputs[1:] or not is_plain or q.dtype == np.float64:
        return NotImplemented
    found = nn.scaled_dot_product_attention(q, k, v, mask, 0.0, bool(is_causal), scale, True)
    return _joined(found) if is_flat else found


def _rotated(x: Any, cos: Any, sin: Any, positions: Any, interleaved: int) -> Any:
    """`x` has heads. `positions` is (batch, tokens), and picks rows of `cos` and `sin`."""
    half = cos.shape[1]
    cos, sin = (nn.embedding(positions, table)[:, None] for table in (cos, sin))
    pairs = widened(x[..., : 2 * half])
    a, b = (pairs[..., ::2], pairs[..., 1::2]) if interleaved else emc.split(pairs, 2, -1)
    turned = emc.stack([a * cos - b * sin, a * sin + b * cos], axis=-1 if interleaved else -2)
    turned = turned.reshape(pairs.shape).astype(x.dtype, copy=False)
    return turned if 2 * half == x.shape[-1] else emc.concat([turned, x[..., 2 * half :]], axis=-1)


@operator("com.microsoft.RotaryEmbedding")
def _rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: Literal[1] = 1,
    is_packed_batching: Literal[0] = 0,
) -> Any:
    if rotary_embedding_dim not in (0, 2 * cos.shape[1]):
        raise ValueError(
            f"rotary_embedding_dim needs tables of {rotary_embedding_dim // 2} columns"
        )
    if positions.ndim < 2:  # It is the position of the first token.
        positions = positions.reshape(1, 1) + emc.arange(x.shape[-2], device=x.device)
    if x.ndim == 4:
        return _rotated(x, cos, sin, positions, interleaved)
    heads = _heads(x, num_heads or x.shape[2] // (2 * cos.shape[1]))
    return _joined(_rotated(heads, cos, sin, positions, interleaved))


@operator("com.microsoft.GroupQueryAttention")
def _group_query_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    past_keys: Tensor,
    past_values: Tensor,
    last: Tensor,
    total: Any,
    cos: Tensor = None,
    sin: Tensor = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    local_window_size: int = -1,
    softcap: Literal[0] = 0,
    smooth_softmax: Literal[0, -1] = 0,
    run: Any,
) -> Any:
    """`last` has the position of each sequence's last token. A cache that is `total` long or longer
    has room for the new tokens; a shorter one grows."""
    if k is None:
        ends = [num_heads, num_heads + kv_num_heads]
        q, k, v = emc.split(_heads(q, num_heads + 2 * kv_num_heads), ends, 1)
    else:
        q, k, v = _heads(q, num_heads), _heads(k, kv_num_heads), _heads(v, kv_num_heads)
    tokens, length = q.shape[2], int(run.on_host(total).item())
    # A first prompt starts at 0, and has any padding at its end.
    first = (last.reshape(-1, 1) + 1 - tokens) * (tokens < length)
    positions = first + emc.arange(tokens, device=q.device)
    if do_rotary:
        q, k = (_rotated(x, cos, sin, positions, rotary_interleaved) for x in (q, k))
    caches, batches = [], emc.arange(len(q), device=q.device)[:, None]
    for past, new in ((past_keys, k), (past_values, v)):
        past = new[:, :, :0] if past is None else past
        caches.append(emc.pad(past, [(0, 0), (0, 0), (0, max(length - past.shape[2], 0)), (0, 0)]))
        caches[-1].swapaxes(1, 2)[batches, positions] = new.swapaxes(1, 2)
    behind = positions[:, None, :, None] - emc.arange(caches[0].shape[2], device=q.device)
    mask = (behind >= 0) & (behind < (local_window_size if local_window_size > 0 else 1 << 31))
    keys, values = caches
    found = nn.scaled_dot_product_attention(q, keys, values, mask, 0.0, False, scale or None, True)
    return _joined(found), *caches


def _with_skip(x: Any, skip: Any, bias: Any) -> Any:
    return x + skip if bias is None else x + skip + bias


@operator("com.microsoft.SkipLayerNormalization")
def _skip_layer_normalization(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor = None,
    bias: Tensor = None,
    epsilon: float = 1e-12,
) -> Any:
    """The two outputs in between are for training."""
    total = _with_skip(x, skip, bias)
    return nn.layer_norm(total, x.shape[-1], gamma, beta, epsilon), None, None, total


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def _skip_rms_normalization(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor = None, epsilon: float = 1e-12
) -> Any:
    total = _with_skip(x, skip, bias)
    return rms_normalization(total, gamma, -1, epsilon), None, None, total


@operator("com.microsoft.BiasGelu")
def _bias_gelu(x: Tensor, bias: Tensor) -> Any:
    return nn.gelu(x + bias)


@operator("com.microsoft.FastGelu")
def _fast_gelu(x: Tensor, bias: Tensor = None) -> Any:
    return nn.gelu(x if bias is None else x + bias, "tanh")


@operator("com.microsoft.QuickGelu", widens=True)
def _quick_gelu(x: Tensor, alpha: float = 1.702) -> Any:
    return x * nn.sigmoid(alpha * x)
