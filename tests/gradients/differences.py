"""Compares gradients with central differences in float64."""

import numpy as np
from ops.samples import noise, scattered

import emcompute as emc
import emcompute.numpy as enp

STEP = 1e-6


def inputs(*shapes, dtype="f8", seed=0):
    """Shapes become noise, and arrays stay."""
    return [
        each if isinstance(each, np.ndarray) else np.asarray(noise(each, dtype, seed + n))
        for n, each in enumerate(shapes)
    ]


def weighted(xp, results):
    """One real number that every part of every result counts in."""
    total = 0
    for n, y in enumerate(results if isinstance(results, tuple | list) else [results]):
        weights = noise(y.shape, "c16" if y.dtype.kind == "c" else "f8", 90 + n)
        total = total + (y * weights).real.sum()
    return total


def differences(value, arrays, step=STEP):
    """The gradient of a function on the host, an element at a time, in JAX's convention."""
    found = [np.zeros_like(x) for x in arrays]
    for n, x in enumerate(arrays):
        for at in np.ndindex(x.shape):
            for unit in (1, 1j)[: 1 + (x.dtype.kind == "c")]:
                ends = []
                for sign in (1, -1):
                    moved = [each.copy() for each in arrays]
                    moved[n][at] += sign * unit * step
                    ends.append(value(*moved))
                found[n][at] += (ends[0] - ends[1]) / (2 * step) / unit
    return found


def assert_gradient(device, function, *shapes, dtype="f8", seed=0, twice=False):
    """`function(xp, *arrays)` is run by NumPy for the differences. Ours gets arguments with random
    strides, and with `twice` its gradient is differentiated again."""
    arrays, rng = inputs(*shapes, dtype=dtype, seed=seed), np.random.default_rng(seed)
    expected = differences(lambda *x: weighted(np, function(np, *x)), arrays)

    def value(given):
        return weighted(enp, function(enp, *[strided(rng, x) for x in given]))

    found = emc.grad(value)([scattered(rng, x, device) for x in arrays])
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(ours.numpy(), theirs, 1e-6, 1e-7)
    if twice:
        assert_slopes(device, lambda *given: emc.grad(value)(list(given)), *arrays)


def strided(rng, x):
    """The same values, half of the time as a transposed and reversed view."""
    return x.T[..., ::-1].copy()[..., ::-1].T if x.ndim and rng.random() < 0.5 else x


def assert_slopes(device, function, *shapes, dtype="f8", step=STEP, rtol=1e-6):
    """For a function that NumPy lacks: along a random direction for each argument."""
    arrays = inputs(*shapes, dtype=dtype)

    def value(given):
        return weighted(enp, function(*given))

    def at(moved):
        return value([emc.asarray(x, device=device) for x in moved]).item()

    found = emc.grad(value)([emc.asarray(x, device=device) for x in arrays])
    for n, x in enumerate(arrays):
        way = noise(x.shape, x.dtype, 50 + n)
        ahead, behind = (at([*arrays[:n], x + h * way, *arrays[n + 1 :]]) for h in (step, -step))
        terms = (found[n].numpy() * way).real
        assert abs(terms.sum() - (ahead - behind) / (2 * step)) <= rtol * (
            abs(terms).sum() + 0.1
        ), n
