"""What a kernel's text depends on, of all that is known of a device."""

from typing import NamedTuple


class Dialect(NamedTuple):
    #: Whether it has 64-bit floats and integers.
    has_wide_types: bool = False
    #: Whether its own conversions of float16 are known to round as IEEE 754 says.
    converts_halves: bool = False
    #: Whether its compiler assumes that floats are finite.
    has_fast_math: bool = False
