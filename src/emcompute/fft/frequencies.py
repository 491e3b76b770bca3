"""The frequencies of a transform's values, and their order."""

from typing import Any

import numpy as np

from ..arrays import calls
from ..arrays.array import Array
from ..arrays.conversion import float_unless
from ..arrays.functions.creation import asarray, constant
from ..arrays.functions.manipulation import roll
from ..core.geometry import checked_axes
from ..core.sizes import check_fits
from ..errors import ArgumentError
from ..runtime.device import Device, engine_of


def _frequencies(name: str, n: Any, d: Any, dtype: Any, device: Device | None) -> Array:
    count, spacing = calls.whole(n, f"{name}: n"), calls.real(d, f"{name}: d")
    wanted = float_unless(dtype)
    if count < 1 or not spacing or wanted.kind != "f":
        raise ArgumentError(
            f"{name}: n is {n}, d is {d} and dtype is {wanted}; give a length, a spacing that is "
            "not 0, and a real float dtype"
        )
    check_fits(count * wanted.itemsize, engine_of(device).pool.largest)
    cycles = np.arange(count // 2 + 1 if name == "rfftfreq" else count)
    if name == "fftfreq":
        cycles[(count + 1) // 2 :] -= count
    with np.errstate(all="ignore"):
        return constant((cycles / (count * spacing)).astype(wanted), device)


def fftfreq(n: int, /, d: float = 1.0, *, dtype: Any = None, device: Device | None = None) -> Array:
    """The frequency of each value of `fft`, for `n` samples `d` apart; float32 by default.

    Example:
        emc.fft.fftfreq(4, 0.5)  # [0.0, 0.5, -1.0, -0.5]
    """
    return _frequencies("fftfreq", n, d, dtype, device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: Any = None, device: Device | None = None
) -> Array:
    """The frequency of each value of `rfft`, for `n` samples `d` apart; float32 by default.

    Example:
        emc.fft.rfftfreq(4, 0.5)  # [0.0, 0.5, 1.0]
    """
    return _frequencies("rfftfreq", n, d, dtype, device)


def _shifted(name: str, sign: int, x: Array, axes: Any) -> Array:
    axes = tuple(range(x.ndim)) if axes is None else checked_axes(axes, x.ndim, name)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes) if axes else x.copy()


def fftshift(x: Any, /, axes: Any = None) -> Array:
    """A transform with the frequency 0 moved to the middle, of all axes or of some.

    Example:
        emc.fft.fftshift([0, 1, 2, -2, -1])  # [-2, -1, 0, 1, 2]
    """
    return _shifted("fftshift", 1, asarray(x), axes)


def ifftshift(x: Any, /, axes: Any = None) -> Array:
    """The inverse of `fftshift`.

    Example:
        emc.fft.ifftshift([-2, -1, 0, 1, 2])  # [0, 1, 2, -2, -1]
    """
    return _shifted("ifftshift", -1, asarray(x), axes)
