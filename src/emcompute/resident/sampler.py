"""The public Sampler."""

from dataclasses import dataclass

from ..errors import ArgumentError

FILTERS = ("linear", "nearest")
ADDRESSES = ("clamp", "repeat", "mirror")


@dataclass(frozen=True)
class Sampler:
    """How a kernel reads a texture between and beyond its texels. It suits any device.

    `filter` is "linear" or "nearest", among texels and among mip levels. `address` says what lies
    outside coordinates of 0 to 1: "clamp" (the edge), "repeat" or "mirror".
    """

    filter: str = "linear"
    address: str = "clamp"

    def __post_init__(self) -> None:
        for name, value, known in (
            ("filter", self.filter, FILTERS),
            ("address", self.address, ADDRESSES),
        ):
            if not isinstance(value, str) or value not in known:
                raise ArgumentError(f"Sampler: {name} is {value!r}; use one of {', '.join(known)}")
