"""The reductions. `axis` is one axis, several, or None for all."""

from typing import Any, Protocol

from ..errors import ArgumentError
from ..ops.memo import memoized
from ..ops.reduction import reduce
from ..runtime.geometry import checked_axes
from .array import Array, wrap
from .conversion import storable
from .dispatch import deliver, operands
from .traced import Traced


class Reduction(Protocol):
    def __call__(
        self,
        x: Any,
        /,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Array | None = None,
    ) -> Array: ...


def _reduction(name: str, doc: str) -> Reduction:
    def function(
        x: Any,
        /,
        axis: int | tuple[int, ...] | None = None,
        *,
        keepdims: bool = False,
        dtype: Any = None,
        out: Array | None = None,
    ) -> Array:
        (node,) = operands(name, (x,), out)
        rank = len(node.shape)
        axes = tuple(range(rank)) if axis is None else checked_axes(axis, rank, name)
        if dtype is not None and name not in ("sum", "prod", "mean"):
            raise ArgumentError(f"{name} takes no dtype; cast with astype")
        wanted = None if dtype is None else storable(dtype)
        if isinstance(x, Traced):
            if out is not None:
                raise ArgumentError(f"{name}: a fused function cannot take out=; return the result")
            return Traced(node, lambda: reduce(name, node, axes, keepdims, wanted))  # type: ignore[return-value]
        key = (name, axes, bool(keepdims), wanted)
        result = memoized(key, (node.value,), lambda: reduce(name, node, axes, keepdims, wanted))
        return wrap(result) if out is None else deliver(name, result, out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


sum = _reduction("sum", "The sum, as accurate as a pairwise one. Integers add up in 64 bits.")
prod = _reduction("prod", "The product. Integers multiply in 64 bits.")
mean = _reduction("mean", "The mean; float32 for integers of up to 32 bits.")
max = _reduction("max", "The largest value, or NaN if there is one.")
min = _reduction("min", "The smallest value, or NaN if there is one.")
argmax = _reduction("argmax", "The int32 position of the first largest value, in C order.")
argmin = _reduction("argmin", "The int32 position of the first smallest value, in C order.")
any = _reduction("any", "Whether some value is not zero.")
all = _reduction("all", "Whether no value is zero.")
