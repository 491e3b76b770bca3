"""Embeddings of tokens and of their positions."""

import math
from typing import Any

import numpy as np

from ..arrays.array import Array, dispatch
from ..arrays.calls import real, whole
from ..arrays.conversion import host_array
from ..arrays.functions.creation import asarray, together
from ..core.promotion import INT
from ..errors import ArgumentError, BoundsError
from ..graph.functions import Function
from ..ops.attention import rotary
from ..ops.index import indexing
from ..resident import host
from ..runtime.device import engine_of
from .keywords import takes_input
from .quantization import UNPACKED, QuantizedWeight

_EMBEDDING = Function("embedding", indexing.embedding, only_moves=True)
_ROPE = Function("rope", rotary.rope)


def _beside(array: Array, values: Any) -> Any:
    """Upload host values to an array's device. A recording keeps them."""
    return host.frozen(engine_of(array.device), values)


@takes_input
def embedding(x: Any, weight: Any, padding_idx: int | None = None) -> Array:
    """The row of `weight` for each token of `x`, as in PyTorch.

    Args:
        x: Integers of any shape, from 0 up. Host tokens are checked now. One on the device that is
            out of range raises BoundsError at the next wait or read.
        weight: A matrix, which may come from `quantize`. The result is then float32.
        padding_idx: A token whose row gets no gradient.

    Example:
        nn.embedding([1, 1, 0], [[1.0, 2.0], [3.0, 4.0]])  # [[3.0, 4.0], [3.0, 4.0], [1.0, 2.0]]
    """
    if type(weight) is QuantizedWeight:
        parts = [embedding(x, each, padding_idx) for each in weight._words]
        return dispatch((UNPACKED, weight._packing), parts)
    if padding_idx is not None:
        rows = np.shape(weight)[:1]
        padding_idx = whole(padding_idx, "embedding: padding_idx")
        padding_idx += rows[0] if rows and padding_idx < 0 else 0
    if isinstance(x, Array):
        return dispatch((_EMBEDDING, True, padding_idx), together(weight, x))
    weight, tokens = asarray(weight), host_array(x)
    indexing.check_embedding(weight, tokens)
    if (wrong := tokens[(tokens < 0) | (tokens >= len(weight))]).size:
        error = BoundsError(
            f"embedding: token {wrong[0]} is out of range for weight of shape {weight.shape}"
        )
        error.index, error.length = int(wrong[0]), len(weight)
        raise error
    return dispatch((_EMBEDDING, False, padding_idx), (weight, _beside(weight, tokens.astype(INT))))


@takes_input
def rope(x: Any, positions: Any, base: float = 10000.0, interleaved: bool = False) -> Array:
    """Rotary position embedding: pair `i` of a vector of `n` turns by `position / base**(2i / n)`.

    Args:
        x: Floats whose last axis has an even length.
        positions: Integers or floats that broadcast to the other axes of `x`. For (batch, heads,
            tokens, size) that is (tokens,) or (batch, 1, tokens).
        interleaved: Whether a pair is two neighbours, as in GPT-J, or an element from each half of
            the vector, as in Llama and GPT-NeoX.

    Example:
        nn.rope([[1.0, 0.0], [1.0, 0.0]], [0, 1])  # [[1.0, 0.0], [0.54, 0.841]]
    """
    base, interleaved = real(base, "rope: base"), bool(interleaved)
    if not 1 <= base < math.inf:
        raise ArgumentError(f"rope: base is {base}; give a finite number of 1 or more")
    x = together(x, positions)[0] if isinstance(positions, Array) else asarray(x)
    rotary.check(x.shape, x.dtype)
    table = rotary.frequencies(x.shape[-1], base, interleaved, x.dtype == np.float64)
    return dispatch((_ROPE, interleaved), (x, positions, _beside(x, table)))
