"""What a kernel's text depends on, of all that is known of a device."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The EMCompute 6 API comes through here, and loads no NumPy.
    from ...core.layout import DType


class Matrices(NamedTuple):
    """The subgroup matrices of float16, with float32 sums, that kernels use."""

    m: int
    n: int
    k: int
    #: The most lanes of a subgroup, and whether it may have fewer.
    lanes: int
    may_vary: bool


class Dialect(NamedTuple):
    #: What it lacks of these is emulated. Floats are worked on by their bits, so need both.
    has_int64: bool = False
    has_float64: bool = False
    #: Whether its own conversions of float16 are known to round as IEEE 754 says.
    converts_halves: bool = False
    #: Whether its compiler assumes that floats are finite.
    has_fast_math: bool = False
    #: Whether it has subgroup operations, and atomic sums of float32 in buffers.
    has_subgroups: bool = False
    has_float_atomics: bool = False
    matrices: Matrices | None = None

    def emulates(self, dtype: "DType") -> bool:
        if dtype.kind in "fc":
            return self.emulates_floats(dtype)
        return dtype.itemsize == 8 and not self.has_int64

    def emulates_floats(self, dtype: "DType") -> bool:
        return dtype.char in "dD" and not self.has_float64
