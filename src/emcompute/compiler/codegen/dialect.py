"""The properties of a device that the text of a kernel depends on."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The EMCompute 6 API imports this module, and must not load NumPy.
    from ...core.layout import DType


class Matrices(NamedTuple):
    """The subgroup matrices of float16, with float32 sums, that kernels use."""

    m: int
    n: int
    k: int
    #: The largest size of a subgroup, and whether a subgroup may be smaller.
    lanes: int
    may_vary: bool


class Dialect(NamedTuple):
    #: A missing type is emulated. Native float64 needs int64 too, since kernels work on its bits.
    has_int64: bool = False
    has_float64: bool = False
    #: Whether the device's own conversions of float16 are known to round as IEEE 754 says.
    converts_halves: bool = False
    #: Whether its compiler assumes that floats are finite.
    has_fast_math: bool = False
    #: Whether it has subgroup operations, and atomic sums of float32 in buffers.
    has_subgroups: bool = False
    has_float_atomics: bool = False
    matrices: Matrices | None = None
    #: Whether its comparisons and square roots are known to treat NaN as IEEE 754 says.
    keeps_nan: bool = False

    def emulates(self, dtype: "DType") -> bool:
        if dtype.kind in "fc":
            return self.emulates_floats(dtype)
        return dtype.itemsize == 8 and not self.has_int64

    def emulates_floats(self, dtype: "DType") -> bool:
        return dtype.char in "dD" and not self.has_float64
