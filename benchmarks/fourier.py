"""Fourier transforms."""

import numpy as np

import emcompute as emc

from .harness import on_software, queued_time, report, torch


def measure(name, shape, dtype=np.complex64, **options):
    parts = np.random.default_rng(0).standard_normal((*shape, 2), np.float32)
    values = (parts.view(np.complex64) if np.dtype(dtype).kind == "c" else parts)[..., 0]
    values = values.astype(dtype)
    ours, x = getattr(emc.fft, name), emc.asarray(values)
    if torch:
        t, keywords = torch.from_numpy(values).cuda(), {"dim": options["axis"]} if options else {}
        theirs = getattr(torch.fft, name)
    expected = (
        theirs(t, **keywords).cpu().numpy() if torch else getattr(np.fft, name)(values, **options)
    )
    errors = abs(ours(x, **options).numpy() - expected)
    assert errors.max() < 1e-5 * abs(expected).max(), (name, shape)
    along = f" along axis {options['axis']}" if options else ""
    report(
        f"{name} of {' x '.join(map(str, shape))} {values.dtype}{along}",
        queued_time(lambda: ours(x, **options)),
        {"PyTorch": torch and queued_time(lambda: theirs(t, **keywords), "torch")},
    )


def main():
    side = 256 if on_software() else 4096
    size = side * side
    for length in (side, 2 * side, 16, 1000, 1009):
        measure("fft", (size // length, length))
    measure("fft", (size,))
    measure("fft", (side, side), axis=0)
    measure("fft", (side * 2, side // 4), np.complex128)
    measure("rfft", (side, side), np.float32)
    measure("rfft2", (side, side), np.float32)
    measure("irfft2", (side, side // 2 + 1))
    measure("fftn", (round(size ** (1 / 3)),) * 3)
