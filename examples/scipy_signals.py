"""Finds an echo with SciPy's functions on the GPU, and compares them with the same on NumPy.

It needs `pip install ".[examples]"`. The functions follow the arrays that they are given.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # Before SciPy is imported.

import numpy as np
from scipy import fft, signal, stats

import emcompute as emc

DELAY = 700


def analyse(heard, chirp):
    matched = signal.fftconvolve(heard, chirp[::-1], mode="valid")
    envelope = abs(signal.hilbert(matched, fft.next_fast_len(matched.shape[0])))
    return {
        "fft.rfft": fft.rfft(heard, norm="ortho"),
        "signal.fftconvolve": matched,
        "stats.kurtosis": stats.kurtosis(matched),
        "stats.pearsonr": stats.pearsonr(heard[DELAY : DELAY + chirp.shape[0]], chirp).statistic,
        "signal.hilbert": envelope,
        "stats.zscore": stats.zscore(envelope),
    }


if __name__ == "__main__":
    chirp = np.sin(np.arange(257) ** 2 / 300)
    heard = np.random.default_rng(0).normal(size=1792)
    heard[DELAY : DELAY + len(chirp)] += chirp
    expected = analyse(heard, chirp)
    results = analyse(emc.asarray(heard, np.float32), emc.asarray(chirp, np.float32))
    for name, found in results.items():
        np.testing.assert_allclose(found.numpy(), expected[name], atol=2e-4)
    print(f"{len(results)} results agree with NumPy")
    print(f"the echo is at {results['stats.zscore'].argmax()}")
