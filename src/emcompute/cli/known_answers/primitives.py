"""The kernels in which threads work together: scans, sorts and scatters; and random numbers."""

import numpy as np

from ...arrays.functions import elementwise
from ...arrays.functions.creation import asarray, zeros
from ...arrays.functions.histograms import bincount
from ...arrays.functions.sorting import argsort, topk
from ...random import default_rng
from ...runtime.device import Device
from .checking import check, expect


@check("scans and masks")
def _(device: Device) -> None:
    x = np.random.default_rng(0).integers(-9, 10, (70, 9001), np.int32)
    a = asarray(x, device=device)
    for axis in (0, 1):
        expect(f"cumsum along {axis}", a.cumsum(axis, np.int32), x.cumsum(axis))
    expect("cumsum in int64", a.cumsum(), x.cumsum())
    expect("a[a > 3]", a[a > 3], x[x > 3])


@check("sorts")
def _(device: Device) -> None:
    x = np.random.default_rng(1).normal(size=(3, 50_001)).round(2).astype(np.float32)
    a = asarray(x, device=device)
    for length in (100, 50_001):
        expected = np.argsort(x[:, :length], kind="stable")
        expect(f"argsort of {length}", argsort(a[:, :length]), expected)
    expect("topk", topk(a, 5).values, np.sort(x)[:, :-6:-1])


@check("scatters")
def _(device: Device) -> None:
    rows = np.random.default_rng(2).integers(0, 500, 100_000, np.int32)
    picks, sums = asarray(rows, device=device), zeros(500, device=device)
    expect("bincount", bincount(picks), np.bincount(rows))
    elementwise.add.at(sums, picks, 0.5)
    expect("add.at", sums, np.bincount(rows) / 2)


@check("random numbers")
def _(device: Device) -> None:
    # Philox's published block for a key and a counter of zeros.
    block = np.array([0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8])
    expect("the first draw", default_rng(0, device).random(4), (block >> 8) / 2**24)
