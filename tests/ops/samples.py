"""Seeded inputs for comparing operations with NumPy."""

import numpy as np

import emcompute as emc

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefd"]
LENGTHS = [0, 1, 2, 3, 4, 5, 7, 8, 31, 32, 33, 63, 64, 65, 255, 256, 257, 1023, 1025]
_FLOATS = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, 2, -2, 3, -7, 0.1, 1.0001, 1e-4, 80, -80, 60000]


def edges(dtype):
    """The values at which implementations go wrong."""
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        huge = [1e5, -1e10, 3e30, 1e-20] if dtype.itemsize > 2 else []
        return np.array([*_FLOATS, *huge, np.nan, np.inf, -np.inf], dtype)
    ends = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 32, 33, 64, 100, ends.max - 1, ends.max]
    return np.array(values + ([-1, -2, -3, -7, ends.min + 1, ends.min] if ends.min else []), dtype)


def random(rng, shape, dtype):
    if dtype.kind == "c":
        return (random(rng, shape, np.dtype("f8")) * np.exp(7j * rng.random(shape))).astype(dtype)
    if dtype.kind == "f":
        return np.asarray(rng.normal(size=shape) * 10 ** rng.uniform(-2, 2, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    return np.asarray(rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True))


def noise(shape, dtype, seed=0):
    parts = np.random.default_rng(seed).normal(size=(2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def random_shape(rng, most=40_000):
    while True:
        shape = tuple(int(n) for n in rng.choice(LENGTHS, rng.integers(0, 5)))
        if np.prod([n or 1 for n in shape]) <= most and (0 not in shape or rng.random() < 0.3):
            return shape


def scattered(rng, values, device):
    """An Array with these values, as a view with a random offset, order and steps."""
    if rng.random() < 0.3:
        return emc.asarray(values, device=device)
    order = rng.permutation(values.ndim) if rng.random() < 0.5 else np.arange(values.ndim)
    steps = rng.choice([1, 1, 1, 2, -1], values.ndim)
    starts = rng.choice([0, 0, 1, 4], values.ndim)
    lengths = [values.shape[axis] for axis in order]
    whole = emc.ones(
        [s + n * abs(t) for s, n, t in zip(starts, lengths, steps, strict=True)],
        values.dtype,
        device,
    )
    view = whole[tuple(slice(s, None) for s in starts)][tuple(slice(None, None, t) for t in steps)]
    view = emc.permute_dims(view, np.argsort(order))
    view.write(values)
    return view


def with_ties(rng, shape, dtype):
    """Random values, a third of which are among the edges."""
    return np.where(
        rng.random(shape) < 1 / 3, rng.choice(edges(dtype), shape), random(rng, shape, dtype)
    )


def narrow_device(backend, size=4096):
    """One whose bindings hold only so many bytes, so that everything is done in pieces."""
    return emc.Device(backend=backend, limits={"max_storage_buffer_binding_size": size})


def assert_bits(array, expected):
    """Even the signs of zeros are the same."""
    found = array.numpy()
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert found.tobytes() == expected.tobytes(), (found, expected)


def assert_within(array, expected, bounds):
    """Each element within a bound of its own, or equal where it is not finite."""
    found, expected = array.numpy(), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    is_finite = np.isfinite(expected)
    np.testing.assert_array_equal(found[~is_finite], expected[~is_finite])
    errors = abs(found[is_finite].astype(np.clongdouble) - expected[is_finite])
    assert (errors <= np.broadcast_to(bounds, expected.shape)[is_finite]).all(), (found, expected)


def assert_close(array, expected, rtol=0.0, atol=0.0):
    found, expected = array.numpy(), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind in "fc" and (rtol or atol):
        np.testing.assert_allclose(found, expected, rtol, atol, equal_nan=True)
    else:
        np.testing.assert_array_equal(found, expected)
