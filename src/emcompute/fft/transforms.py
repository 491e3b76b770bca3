"""The transforms: their arguments, and the order of their axes."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from ..arrays import calls
from ..arrays.array import Array, dispatch
from ..arrays.ufuncs.docstrings import documented
from ..core.geometry import Shape, checked_axis, integers
from ..core.promotion import HALF, check_numeric, promote
from ..errors import ArgumentError
from ..graph.functions import Function
from ..graph.nodes import Node, cast
from ..ops.fft.fourier import Along, of_complex, of_hermitian, of_real

_Transformer: TypeAlias = Callable[[Along, Node], Node]

#: The power of the length by which the forward transform is divided. The inverse takes the rest.
_NORMS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}

_DOCSTRING = """{summary}

Args:
    x: An Array or host data. The result is complex64 for float16, float32 and complex64.
    {lengths}
    norm: Which direction is divided by the length: "backward", "forward", or "ortho", which
        divides both by its square root.
    out: An Array of the result's shape to write it to.

Example:
    emc.fft.{name}({arguments})  # {result}
"""
_OF_ONE = "n: The length of the transform, to which `x` is cut or padded with zeros."
_OF_SEVERAL = """s: The lengths, to which `x` is cut or padded with zeros. -1 keeps a length.
    axes: None means all axes, or the last `len(s)` of them."""


class OneAxis(Protocol):
    def __call__(
        self,
        x: Any,
        /,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = "backward",
        out: Array | None = None,
    ) -> Array: ...


class SeveralAxes(Protocol):
    def __call__(
        self,
        x: Any,
        /,
        s: Any = None,
        axes: Any = ...,
        norm: str | None = "backward",
        out: Array | None = None,
    ) -> Array: ...


def _transformed(
    name: str,
    family: _Transformer,
    is_inverse: bool,
    lengths: tuple[int | None, ...] | None,
    axes: Shape | None,
    power: float,
    x: Node,
) -> Node:
    """`family` transforms the last of the axes, and the complex transform does the others."""
    check_numeric(name, x.dtype)
    if axes is None:
        axes = tuple(range(-len(x.shape if lengths is None else lengths), 0))
    axes = tuple([checked_axis(axis, len(x.shape), name) for axis in axes])
    if lengths is not None and len(lengths) != len(axes):
        raise ArgumentError(f"{name}: there are {len(lengths)} lengths for {len(axes)} axes")
    if not axes and family is not of_complex:
        raise ArgumentError(f"{name}: a real transform needs an axis")
    steps = []
    for place, axis in enumerate(axes):
        own = family if place == len(axes) - 1 else of_complex
        length = None if lengths is None else lengths[place]
        if length is None:
            length = 2 * (x.shape[axis] - 1) if own is of_hermitian else x.shape[axis]
        elif length == -1 and name[-1] in "2n":
            length = x.shape[axis]
        if length < 1:
            raise ArgumentError(
                f"{name}: the length along axis {axis} of shape {x.shape} is {length}; "
                "a transform takes 1 or more"
            )
        scale = length ** -(1 - power if is_inverse else power)
        steps.append((own, Along(name, axis, length, is_inverse, scale)))
    for own, along in steps if family is of_hermitian else reversed(steps):
        # NumPy's real result has the dtype of the values that it is given, even float16.
        x = cast(own(along, x), HALF) if own is of_hermitian and x.dtype == HALF else own(along, x)
    return x if steps else cast(x, promote(x.dtype, complex))


def _power(name: str, norm: Any) -> float:
    if norm is not None and not (isinstance(norm, str) and norm in _NORMS):
        raise ArgumentError(f"{name}: norm is {norm!r}; use one of {', '.join(_NORMS)}")
    return _NORMS[norm or "backward"]


def _of_one(name: str, family: _Transformer, summary: str, example: str) -> OneAxis:
    call = Function(name, _transformed), name, family, name.startswith("i")

    def function(
        x: Any,
        /,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = "backward",
        out: Array | None = None,
    ) -> Array:
        length = None if n is None else calls.whole(n, f"{name}: n")
        axes = (calls.whole(axis, f"{name}: axis"),)
        return dispatch((*call, (length,), axes, _power(name, norm)), (x,), out)

    return documented(function, name, _DOCSTRING, example, summary=summary, lengths=_OF_ONE)


def _of_several(name: str, family: _Transformer, summary: str, example: str) -> SeveralAxes:
    call = Function(name, _transformed), name, family, name.startswith("i")
    usual = (-2, -1) if name.endswith("2") else None

    def function(
        x: Any,
        /,
        s: Any = None,
        axes: Any = usual,
        norm: str | None = "backward",
        out: Array | None = None,
    ) -> Array:
        lengths = None if s is None else integers(s, f"{name}: s")
        axes = None if axes is None else integers(axes, f"{name}: axes")
        return dispatch((*call, lengths, axes, _power(name, norm)), (x,), out)

    return documented(function, name, _DOCSTRING, example, summary=summary, lengths=_OF_SEVERAL)


fft = _of_one("fft", of_complex, "The transform along an axis.", "[1, 2] -> [3 + 0j, -1]")
ifft = _of_one("ifft", of_complex, "The inverse of `fft`.", "[3, -1] -> [1 + 0j, 2]")
rfft = _of_one(
    "rfft",
    of_real,
    "The first `n // 2 + 1` values of the transform of real values.",
    "[0, 1, 0, 0] -> [1, -1j, -1]",
)
irfft = _of_one(
    "irfft",
    of_hermitian,
    "The inverse of `rfft`. Without `n`, the length is taken to be even.",
    "[1, -1j, -1] -> [0.0, 1, 0, 0]",
)
hfft = _of_one(
    "hfft",
    of_hermitian,
    "The real transform of a Hermitian signal, from its first half.",
    "[1, 1j, -1] -> [0.0, 4, 0, 0]",
)
ihfft = _of_one("ihfft", of_real, "The inverse of `hfft`.", "[0, 4, 0, 0] -> [1, 1j, -1]")

fftn = _of_several(
    "fftn", of_complex, "The transform along several axes.", "[[1], [2]] -> [[3 + 0j], [-1]]"
)
ifftn = _of_several("ifftn", of_complex, "The inverse of `fftn`.", "[[3], [-1]] -> [[1 + 0j], [2]]")
rfftn = _of_several(
    "rfftn",
    of_real,
    "`rfft` along the last of several axes, and `fft` along the others.",
    "[[1, 2]] -> [[3 + 0j, -1]]",
)
irfftn = _of_several("irfftn", of_hermitian, "The inverse of `rfftn`.", "[[3, -1]] -> [[1.0, 2]]")

fft2 = _of_several(
    "fft2", of_complex, "`fftn` of the last two axes.", "[[1], [2]] -> [[3 + 0j], [-1]]"
)
ifft2 = _of_several("ifft2", of_complex, "The inverse of `fft2`.", "[[3], [-1]] -> [[1 + 0j], [2]]")
rfft2 = _of_several("rfft2", of_real, "`rfftn` of the last two axes.", "[[1, 2]] -> [[3 + 0j, -1]]")
irfft2 = _of_several("irfft2", of_hermitian, "The inverse of `rfft2`.", "[[3, -1]] -> [[1.0, 2]]")
