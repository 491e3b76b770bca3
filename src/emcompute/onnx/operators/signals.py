"""Fourier transforms, of tensors whose last axis holds a real part and maybe an imaginary one."""

from typing import Any

from ... import fft
from ..graphs import OnnxNode
from ..values import along, checked_axis, emc
from .table import Single, Tensor, operator


def _complex(x: Any) -> Any:
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _transformed(x: Any, length: int | None, axis: int, inverse: int, onesided: int) -> Any:
    if inverse and onesided:
        return fft.irfft(x, length, axis)[..., None]
    found = (fft.ifft if inverse else fft.fft)(x, length, axis)
    found = along(found, axis, slice(found.shape[axis] // 2 + 1)) if onesided else found
    return emc.stack([found.real, found.imag], axis=-1)


@operator("DFT", widens=True)
def _dft(
    x: Tensor,
    length: Single = None,
    axis: Single = None,
    inverse: int = 0,
    onesided: int = 0,
    *,
    node: OnnxNode,
) -> Any:
    axis = (1 if node.opset < 20 else -2) if axis is None else axis
    return _transformed(_complex(x), length, checked_axis(axis, x.ndim), inverse, onesided)


@operator("STFT", widens=True)
def _stft(
    x: Tensor, step: Single, window: Tensor = None, length: Single = None, onesided: int = 1
) -> Any:
    signal = _complex(x) if x.ndim == 3 else x
    frames = emc.sliding_window_view(signal, length or len(window), 1)[:, ::step]
    return _transformed(frames if window is None else frames * window, None, 2, 0, onesided)
