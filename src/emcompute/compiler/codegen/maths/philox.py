"""Philox4x32-10, from Salmon and others, "Parallel random numbers: as easy as 1, 2, 3" (2011)."""

from collections.abc import Sequence

from ...ir import Value, u32, u64
from ..bits import high_product
from ..builder import KernelBuilder

_MULTIPLIERS, _KEY_STEPS, _ROUNDS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85), 10


def block(k: KernelBuilder, counter: Sequence[Value], key: Sequence[Value]) -> list[Value]:
    """The four random words for a counter of four words and a key of two."""
    a, b, c, d = counter
    for _ in range(_ROUNDS):
        first, second = (_product(k, x, m) for x, m in zip((a, c), _MULTIPLIERS, strict=True))
        a, b, c, d = second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]
        key = [word + step for word, step in zip(key, _KEY_STEPS, strict=True)]
    return [a, b, c, d]


def _product(k: KernelBuilder, x: Value, multiplier: int) -> tuple[Value, Value]:
    """The low word and the high word of the 64-bit product."""
    if not k.dialect.has_int64:
        return x * multiplier, high_product(k, x, k.const(multiplier, u32))
    wide = k.cast(x, u64) * multiplier
    return k.cast(wide, u32), k.cast(wide >> 32, u32)
