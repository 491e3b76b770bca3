"""Weights of 4 or 8 bits."""

from dataclasses import dataclass
from typing import Any

from ..arrays.array import Array, dispatch
from ..arrays.calls import whole
from ..arrays.functions.composite import clip, where
from ..arrays.functions.creation import arange, asarray
from ..arrays.functions.elementwise import isfinite, rint
from ..core.geometry import Shape
from ..core.promotion import FLOAT, UINT, computed
from ..errors import ArgumentError
from ..graph.functions import Function
from ..ops.quantized import products
from ..ops.quantized.kernels import Packing

UNPACKED = Function("dequantize", products.unpacked)
#: A group fills whole vectors of words.
_LEAST_GROUP = 32


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedWeight:
    """A matrix that `quantize` has made, for `linear` and `embedding`.

    `QuantizedWeight(codes, ranges, bits)` makes it again from its two arrays, as after `load`.
    """

    #: uint32, with a row for each output.
    codes: Array
    #: A uint32 for each group, or a scale and an offset as float32.
    ranges: Array
    bits: int

    def __post_init__(self) -> None:
        is_valid = all(isinstance(x, Array) and x.ndim == 2 for x in (self.codes, self.ranges))
        is_valid = is_valid and self.codes.dtype == UINT and self.ranges.dtype in (UINT, FLOAT)
        is_valid = is_valid and self.bits in (4, 8) and bool(self.codes.size and self.ranges.size)
        if not is_valid or len(self.codes) != len(self.ranges) or self.group_size % _LEAST_GROUP:
            raise ArgumentError("QuantizedWeight: give the codes, ranges and bits of another")

    @property
    def shape(self) -> Shape:
        return len(self.codes), self.codes.shape[1] * 32 // self.bits

    @property
    def group_size(self) -> int:
        groups, odd = divmod(self.ranges.shape[1], self._packing.range_words)
        return -1 if odd or self.shape[1] % groups else self.shape[1] // groups

    @property
    def _packing(self) -> Packing:
        return Packing(self.bits, 1 + (self.ranges.dtype == FLOAT))

    @property
    def _words(self) -> tuple[Array, Array]:
        return self.codes, self.ranges.view(UINT)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.ranges.nbytes

    def dequantize(self) -> Array:
        """The values that it stands for, as float32."""
        return dispatch((UNPACKED, self._packing), self._words)

    def __repr__(self) -> str:
        return f"<QuantizedWeight {self.shape}, {self.bits} bits in groups of {self.group_size}>"


def _to_bfloat16(x: Array, is_away: Any) -> Array:
    """The word of a float32 that has been rounded away from zero, or towards it."""
    words: Array = x.view(UINT)
    return where(is_away, words + 0xFFFF, words) & 0xFFFF0000


def quantize(weight: Any, bits: int = 4, group_size: int = 32) -> QuantizedWeight:
    """A matrix of (outputs, inputs), rounded to 4 or 8 bits.

    Each group of neighbouring inputs gets evenly spaced levels from its least weight to its
    largest, which take another 32 bits.

    Args:
        group_size: A multiple of 32 that divides the count of inputs.

    Example:
        nn.linear(emc.ones(32), nn.quantize(emc.full((2, 32), 0.5)))  # [16.0, 16.0]
    """
    weight, bits = asarray(weight), whole(bits, "quantize: bits")
    if bits not in (4, 8):
        raise ArgumentError(f"quantize: bits is {bits}; give 4 or 8")
    if weight.ndim != 2 or not weight.size or computed(weight.dtype).kind != "f":
        raise ArgumentError(
            f"quantize: weight is {weight.dtype} of shape {weight.shape}; give a matrix of floats"
        )
    size = whole(group_size, "quantize: group_size")
    if size < 1 or size % _LEAST_GROUP or weight.shape[1] % size:
        raise ArgumentError(
            f"quantize: group_size is {size}; give a multiple of {_LEAST_GROUP} that divides "
            f"{weight.shape[1]}"
        )
    groups, most = weight.reshape(len(weight), -1, 1, size), (1 << bits) - 1
    low, high = (extreme(-1).astype(FLOAT) for extreme in (groups.min, groups.max))
    # The levels are rounded outwards first, so that each weight has one within half a step.
    offset = _to_bfloat16(low, low < 0)
    scale = _to_bfloat16((high - offset.view(FLOAT)) / most, True)
    start, step = (each.view(FLOAT)[..., None] for each in (offset, scale))
    if not isfinite(start + step * most).all():
        raise ArgumentError("quantize: the weights are not all finite, or are too far apart")
    words = groups.reshape(*groups.shape[:2], -1, 32 // bits)
    codes = clip(rint((words.astype(FLOAT) - start) / where(step > 0, step, 1)), 0, most)
    shifts = arange(0, 32, bits, UINT, device=weight.device)
    packed = (codes.astype(UINT) << shifts).sum(-1, dtype=UINT)
    del codes
    return QuantizedWeight(packed.reshape(len(weight), -1), (offset | scale >> 16)[..., 0], bits)
