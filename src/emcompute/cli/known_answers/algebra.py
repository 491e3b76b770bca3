"""Complex numbers, Fourier transforms and elimination."""

import numpy as np

from ... import fft, linalg
from ...arrays.functions.creation import asarray
from ...runtime.device import Device
from .checking import check, expect, refused


@check("Fourier transforms")
def _(device: Device) -> None:
    for length in (1000, 1 << 15):
        tones = np.array([[1], [7], [length // 3]])
        x = np.sin(2 * np.pi * tones * np.arange(length) / length)
        answer = (np.arange(length // 2 + 1) == tones) / 2
        found = fft.rfft(asarray(x, np.float32, device), norm="forward")
        expect(f"rfft of {length}", found * 1j, answer, atol=1e-6)


@check("linear algebra")
def _(device: Device) -> None:
    for shape in ((100, 4, 4), (90, 90)):
        x = np.random.default_rng(0).normal(size=shape) + 20 * np.eye(shape[-1])[::-1]
        a = asarray(x, np.float32, device)
        expect(f"inv of {shape}", linalg.inv(a), np.linalg.inv(x), atol=1e-6)
        factor = linalg.cholesky(a @ a.mT)
        expect(f"cholesky of {shape}", factor, np.linalg.cholesky(x @ x.mT), atol=1e-4)
    with refused("a singular matrix", linalg.LinAlgError):
        linalg.inv(a * 0)
