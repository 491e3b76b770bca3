"""Indexing by arrays and masks, and scatters that accumulate, against NumPy."""

import numpy as np
import pytest
from ops.samples import (
    DTYPES,
    assert_bits,
    assert_close,
    assert_within,
    narrow_device,
    random,
    scattered,
    with_ties,
)
from support import STRESS, mostly_slow

import emcompute as emc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def random_key(rng, shape):
    """One with at least one array, whose arrays broadcast."""
    while True:
        key, axis, picks = [], 0, [(), (4,), (2, 4), (2, 1)]
        while axis < len(shape) and rng.random() < 0.9:
            length, kind = shape[axis], rng.choice(7)
            if kind == 0:
                key.append(int(rng.integers(-length, length)))
            elif kind == 1:
                key.append(slice(*rng.choice([None, 1, -1, 2], 3)))
            elif kind == 2:
                key.append(rng.choice([None, None, True, ...]))
                axis += len(shape) // 2 - 1 if key[-1] is ... else -1
            elif kind == 3:
                key.append(rng.random(shape[axis : axis + rng.integers(1, 3)]) < 0.6)
                axis += key[-1].ndim - 1
            else:
                key.append(
                    np.asarray(
                        rng.integers(
                            -length, length, picks[rng.choice(4)], rng.choice(["i1", "i4", "i8"])
                        )
                    )
                )
            axis += 1
        try:
            if any(np.ndim(item) for item in key) and np.empty(shape)[tuple(key)].ndim <= 8:
                return tuple(key)
        except IndexError:
            pass


def on_device(rng, key, device):
    moves = [isinstance(item, np.ndarray) and rng.random() < 0.7 for item in key]
    return tuple(
        scattered(rng, item, device) if move else item
        for item, move in zip(key, moves, strict=True)
    )


@pytest.mark.parametrize(("dtype", "limit"), [("i4", None), ("u1", None), ("i4", 1024)])
def test_random_keys(backend, dtype, limit):
    rng, dtype = np.random.default_rng([limit or 0, ord(dtype[0]), len(backend)]), np.dtype(dtype)
    with narrow_device(backend, limit) if limit else emc.Device(backend=backend) as device:
        for _ in range(12 * STRESS):
            a = random(rng, tuple(rng.integers(1, 9, rng.integers(1, 5))), dtype)
            x, key = scattered(rng, a, device), random_key(rng, a.shape)
            print(a.shape, x.strides, key)
            own = on_device(rng, key, device)
            assert_close(x[own], a[key])
            values = random(rng, a[key].shape[rng.integers(0, 3) :], dtype)
            x[own], a[key] = scattered(rng, values, device), values
            assert_close(x, a)
            emc.add.at(x, own, values)
            np.add.at(a, key, np.broadcast_to(values, a[key].shape))
            assert_close(x, a)


@pytest.mark.parametrize("dtype", [*DTYPES, np.dtype("u1,f4,i2")], ids=str)
def test_elements_move_whole_and_the_last_value_stays(vulkan, dtype):
    rng = np.random.default_rng(0)
    a, values = (np.frombuffer(rng.bytes(n * dtype.itemsize), dtype).copy() for n in (300, 2000))
    x, rows = emc.asarray(a, device=vulkan), rng.integers(-300, 300, 2000)
    assert_bits(x[rows], a[rows])
    x[emc.asarray(rows, device=vulkan)], a[rows] = values, values
    assert_bits(x, a)


def test_repeats_among_few_of_very_many_rows(device):
    rows = np.random.default_rng(1).integers(0, 900, 1500) * 111
    a, x = np.zeros(100_000, np.int32), emc.zeros(100_000, np.int32, device)
    x[rows] = a[rows] = np.arange(1500, dtype=np.int32)
    assert_close(x, a)


def test_the_target_may_be_its_own_index_and_value(device):
    a = np.random.default_rng(2).permutation(3000).astype(np.int32)
    x = emc.asarray(a, device=device)
    x[x], a[a.copy()] = x[::-1], a[::-1].copy()
    x[x[:9]] = a[a[:9].copy()] = 5
    emc.add.at(x, x, x)
    np.add.at(a, a.copy(), a.copy())
    assert_close(x, a)


def test_everyday_forms(vulkan):
    a = np.arange(24, dtype=np.float32).reshape(4, 6)
    x = emc.asarray(a, device=vulkan)
    for v in (a, x):
        v[v % 5 == 0] = -1
        v[v > 20] *= 2
        v[[0, 0, 2], 1:3] += 1
        v[:, v[1] > 8] = v[:, :1]
        v[[]] = 7
    assert_close(x, a)
    assert_close(x[range(2), [1, 2]], a[range(2), [1, 2]])
    assert_close(x[x > 99], a[a > 99])
    assert_close(x[0, 0][True], a[0, 0][True])
    assert_close(x[False], a[False])
    assert x[emc.zeros(0, bool, vulkan)].shape == (0, 6)
    assert_close(emc.fuse(lambda v, i: v[i, ::2] + 1)(x, x.argmax(0) % 4), a[a.argmax(0), ::2] + 1)


def test_along_an_axis(device):
    rng = np.random.default_rng(3)
    for axis, shape in [(0, (7, 1, 6)), (1, (4, 9, 6)), (2, (1, 5, 2))]:
        a = random(rng, (4, 5, 6), np.dtype("i2"))
        picks = rng.integers(-a.shape[axis], a.shape[axis], shape)
        x, own = scattered(rng, a, device), scattered(rng, picks, device)
        assert_close(emc.take_along_axis(x, own, axis), taken := np.take_along_axis(a, picks, axis))
        values = random(rng, taken.shape, a.dtype)
        emc.put_along_axis(x, own, values, axis)
        np.put_along_axis(a, picks, values, axis)
        assert_close(x, a)


@pytest.mark.parametrize("dtype", ["?", "i1", "u4", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("name", mostly_slow(["add", "maximum", "minimum"], 2))
def test_at(vulkan, name, dtype):
    check_at(vulkan, name, np.dtype(dtype))


@pytest.mark.parametrize(("name", "dtype"), [("add", "f4"), ("add", "i8"), ("multiply", "i4")])
def test_at_without_float_atomics_or_long_integers(name, dtype):
    with emc.Device(backend="opengl") as device:
        check_at(device, name, np.dtype(dtype))


def check_at(device, name, dtype):
    rng = np.random.default_rng(4)
    for size, count in [(500, 700), (7, 3000)]:
        draw = random if name == "add" else with_ties
        a, values = (draw(rng, n, dtype) for n in (size, count))
        x, rows = emc.asarray(a, device=device), rng.integers(1, size, count)
        getattr(emc, name).at(x, emc.asarray(rows, device=device), values)
        if name == "add" and dtype.kind == "f":
            exact, sizes = (p.astype(np.longdouble) for p in (a, abs(a)))
            np.add.at(exact, rows, values)
            np.add.at(sizes, rows, abs(values))
            assert_within(x, exact.astype(dtype), sizes * 8 * np.finfo(dtype).eps)
        else:
            getattr(np, name).at(a, rows, values)
            assert_close(x, a)


def test_wider_integers_are_compared_before_they_are_narrowed(vulkan):
    x = emc.asarray([5, 5], device=vulkan)
    emc.minimum.at(x, [0, 1], emc.asarray(np.int64([2**32 + 1, 3]), device=vulkan))
    assert x.tolist() == [5, 3]


def test_bincount_and_histogram(device):
    rng = np.random.default_rng(5)
    for bins, count in [(10, 50_000), (9000, 300), (1, 0)]:
        a, weights = rng.integers(0, bins, count, np.int16), rng.integers(-9, 9, count).astype("f4")
        x = emc.asarray(a, device=device)
        assert_close(emc.bincount(x, minlength=12), np.bincount(a, minlength=12))
        assert_close(emc.bincount(x, weights), np.bincount(a, weights).astype("f8"))
    a = rng.normal(size=(100, 90)).astype(np.float32).round(1)
    x = emc.asarray(a, device=device)
    for options in [{}, {"bins": 20, "range": (-1, 1)}, {"bins": np.float32([-9, 0, 0.5, 1])}]:
        for found, expected in zip(
            emc.histogram(x, **options), np.histogram(a, **options), strict=True
        ):
            assert_close(found, expected)
    assert_close(emc.histogram(x, density=True)[0], np.histogram(a, density=True)[0], 1e-6)


def test_a_recording_follows_its_indices(device):
    cache, position = emc.zeros((2, 5, 4), np.float16, device), emc.zeros((), np.int32, device)
    row, counts = emc.ones((2, 4), np.float16, device), emc.zeros(3, np.int32, device)
    with emc.record() as step:
        cache[:, position] = row
        row += cache[:, position]
        row[row > 5] = 0.5
        emc.add.at(counts, [0, 2, 2], 1)
        position += 1
    step.replay(4)
    assert cache[1, :, 3].tolist() == [1, 2, 4, 0.5, 0]
    assert counts.tolist() == [4, 0, 8]
    step.replay(2)
    with pytest.raises(emc.BoundsError, match="index 5 for an axis of 5"):
        device.synchronize()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x[x > 0],
        emc.nonzero,
        emc.unique,
        emc.bincount,
        emc.histogram,
        lambda x: x.repeat(x),
    ],
)
def test_a_shape_that_depends_on_data_cannot_be_recorded(vulkan, use):
    x = emc.ones(3, np.int32, vulkan)
    with (
        pytest.raises(emc.ArgumentError, match="depends on the data, cannot be recorded"),
        emc.record(),
    ):
        use(x)


@pytest.mark.parametrize(
    "index", [np.int32(4), np.int8(-5), np.int64(2**32 + 1), np.uint32(2**32 - 1)]
)
@pytest.mark.parametrize("action", ["read", "write", "add"])
def test_an_index_out_of_range_touches_nothing(device, action, index):
    whole = emc.zeros((9, 9), np.int32, device)
    x, key = whole[2:6, 2:6], (emc.asarray([1], device=device), emc.asarray([index], device=device))
    {
        "read": lambda: x[key],
        "write": lambda: x.__setitem__(key, 7),
        "add": lambda: emc.add.at(x, key, 7),
    }[action]()
    with pytest.raises(emc.BoundsError, match=f"index {index} for an axis of 4") as caught:
        device.synchronize()
    assert (caught.value.index, caught.value.length) == (index, 4)
    assert not whole.any()


@pytest.mark.parametrize(
    ("key", "value", "error", "message"),
    [
        ([0, 2], 5, IndexError, "index 2 is out of range for axis 0"),
        (
            (0, np.int64([-(2**40)])),
            5,
            IndexError,
            "index -1099511627776 is out of range for axis 1",
        ),
        ([0.0], 5, IndexError, "indices are float64"),
        ([True], 5, IndexError, r"a mask of shape \(1,\) does not suit"),
        (([0, 1], [0, 1, 2]), 5, IndexError, "do not broadcast"),
        (([0], [0], [0]), 5, IndexError, "too many parts"),
        ([[0], [0, 1]], 5, IndexError, "is no index"),
        ([0], [5, 5], emc.ArgumentError, "does not broadcast"),
        ([0], 1e10, emc.ArgumentError, "int32 cannot hold 1"),
        ([0], np.complex64([5]), emc.ArgumentError, "would drop the imaginary parts"),
    ],
)
def test_bad_input_changes_nothing(vulkan, key, value, error, message):
    x = emc.ones((2, 3), np.int32, vulkan)
    with pytest.raises(error, match=message):
        x[key] = value
    with pytest.raises(error, match=message):
        emc.add.at(x, key, value)
    assert_close(x, np.ones((2, 3), np.int32))


def test_other_bad_input(vulkan):
    x = emc.ones((2, 3), np.int32, vulkan)
    for use, message in [
        (lambda: x[x.T > 0], r"a mask of shape \(3, 2\)"),
        (lambda: x[x / 2], "indices are float64"),
        (lambda: x[:0][x], "an axis of length 0"),
        (lambda: x.__setitem__(x > 0, x[0, :2]), "does not broadcast"),
        (lambda: emc.broadcast_to(x, (2, 2, 3)).__setitem__([0], 1), "broadcast view"),
        (lambda: x.__setitem__(emc.zeros(1, int, emc.Device(0)), 1), "different Devices"),
        (lambda: emc.bincount(-x[0]), "-1 is negative"),
        (lambda: emc.bincount(x), "give a vector of integers"),
        (lambda: emc.histogram(x * np.nan), "not finite"),
        (lambda: emc.histogram(x, [2, 1]), "must increase"),
        (lambda: emc.take_along_axis(x, [0], 0), "differ in their count of axes"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            use()


def test_assigning_a_few_values_of_another_dtype_is_one_launch(device):
    cache, position = emc.zeros((5, 7), np.float16, device), emc.asarray([3], device=device)
    values = np.linspace(0, 1, 14, dtype=np.float32).reshape(1, 14)
    given, expected = emc.asarray(values, device=device)[:, 7:], np.zeros((5, 7), np.float16)
    expected[3] = values[0, 7:]
    with emc.profile() as profile:
        cache[position] = given
    assert len(profile.launches) == 1
    assert_close(cache, expected)
