"""Fourier transforms, against SciPy's in long doubles."""

import numpy as np
import pytest
import scipy.fft
from ops.samples import assert_close, narrow_device, noise, scattered
from support import STRESS, mostly_slow

import emcompute as emc


def check(name, x, a, **options):
    """The error is within five times SciPy's own, and no element has more than its share."""
    exact = getattr(scipy.fft, name)(a.astype(np.result_type(a, np.longdouble)), **options)
    theirs, found = getattr(scipy.fft, name)(a, **options), getattr(emc.fft, name)(x, **options)
    assert (found.shape, found.dtype) == (theirs.shape, theirs.dtype)

    def size(values):
        return np.sqrt(np.mean(abs(values) ** 2))

    errors = found.numpy() - exact
    bound = 5 * max(size(theirs - exact), 0.25 * np.finfo(theirs.dtype).eps * size(exact))
    assert size(errors) <= bound, (name, a.shape, options)
    assert abs(errors).max() <= 4 * bound, (name, a.shape, options)


@pytest.mark.parametrize(
    "length", mostly_slow([1, 2, 7, 16, 31, 143, 360, 1009, 2048, 6000, 3**9, 2**17], 2)
)
def test_lengths(device, length):
    a = noise((3, length), "c8")
    x = emc.asarray(a, device=device)
    check("fft", x, a)
    check("ifft", x, a, norm="ortho")


@pytest.mark.parametrize("length", [8, 15])
def test_double_precision_on_any_device(device, length):
    a = noise((2, length), "c16")
    check("fft", emc.asarray(a, device=device), a)


@pytest.mark.parametrize(
    ("length", "dtype"),
    [(2, "f4"), (9, "f4"), (24, "f4"), (74, "f4"), (1000, "f8"), (20_000, "f4")],
)
def test_real_transforms(vulkan, length, dtype):
    a = noise((4, length), dtype)
    half = noise((4, length // 2 + 1), np.result_type(dtype, 1j))
    for name in ("rfft", "ihfft"):
        check(name, emc.asarray(a, device=vulkan), a)
    for name in ("irfft", "hfft"):
        check(name, emc.asarray(half, device=vulkan), half, n=length, norm="forward")


def test_several_axes(vulkan):
    a = noise((2, 3072, 10), "f4")
    x = emc.asarray(a, device=vulkan)
    for name in ("fft2", "rfft2", "irfft2", "ifftn"):
        check(name, x, a)
    check("rfftn", x, a, s=(12, 5), axes=(2, 0))


@pytest.mark.parametrize("seed", range(6 * STRESS))
def test_seeded_calls_with_bounds_checks_and_without(vulkan, bounds_checks, seed):
    bounds_checks(bool(seed % 2))
    rng = np.random.default_rng(seed)
    name = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"][seed % 6]
    shape = [int(n) for n in rng.integers(2, 6, rng.integers(1, 4))]
    axis = int(rng.integers(len(shape)))
    shape[axis] = int(2 ** rng.uniform(2, 13))
    a = noise(shape, "f4" if name in ("rfft", "ihfft") or rng.random() < 0.2 else "c8", seed)
    length = int(shape[axis] * rng.choice([0.6, 1, 1.5]))
    check(name, scattered(rng, a, vulkan), a, n=length, axis=axis)


@pytest.mark.slow
def test_a_long_prime_and_a_small_device():
    a = noise((70_001,), "c8")
    check("fft", emc.asarray(a), a)
    limits = {"max_compute_workgroup_storage_size": 4096, "max_compute_workgroup_size_x": 32}
    with emc.Device(limits=limits) as device:
        check("fft", emc.asarray(a[:5040], device=device), a[:5040])


def test_batches_that_no_binding_holds():
    a = noise((64, 48), "c8")
    with narrow_device("vulkan") as device:
        check("fft2", x := emc.asarray(a, device=device), a)
        with pytest.raises(emc.LimitError, match="one binding"):
            emc.fft.fft(x.reshape(-1))


def test_a_row_is_one_launch_and_replays(vulkan):
    a = noise((5, 2048), "f4")
    x = emc.zeros(a.shape, device=vulkan)
    smooth = emc.fuse(lambda x: emc.fft.irfft(emc.fft.rfft(x) * 0.5))
    with emc.profile() as profile:
        emc.fft.ifft(emc.fft.rfft(x)[:, :1024])
    assert len(profile.launches) == 2
    with emc.record() as step:
        x[...] = smooth(x)
    x.write(a)
    step.replay(2)
    assert_close(x, a / 4, 0, 1e-6)


def test_other_dtypes_empty_arrays_and_frequencies(vulkan):
    for dtype, result in [("?", "c16"), ("f2", "c8"), ("i4", "c16"), ("i8", "c16")]:
        found = emc.fft.rfft(emc.ones(4, dtype, vulkan))
        assert_close(found, np.array([4, 0, 0], result))
    assert_close(emc.fft.rfft(emc.asarray([2e38, 0, 0, 0], device=vulkan)), np.full(3, 2e38, "c8"))
    assert emc.fft.fft(emc.ones((0, 8), device=vulkan)).shape == (0, 8)
    assert_close(emc.fft.rfft(emc.ones(0, device=vulkan), 4), np.zeros(3, "c8"))
    for n in (1, 6, 7):
        for name in ("fftfreq", "rfftfreq"):
            found = getattr(emc.fft, name)(n, 0.1, dtype=np.float64, device=vulkan)
            assert_close(found, getattr(np.fft, name)(n, 0.1), 1e-15)
    a = np.arange(20, dtype=np.int32).reshape(4, 5)
    for name, axes in [("fftshift", None), ("ifftshift", None), ("fftshift", 1)]:
        found = getattr(emc.fft, name)(emc.asarray(a, device=vulkan), axes)
        assert_close(found, getattr(np.fft, name)(a, axes))
    assert np.isnan(emc.fft.fft(emc.asarray([np.nan] + [1] * 15, device=vulkan)).numpy()).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: emc.fft.fft(x, 0), "1 or more"),
        (lambda x: emc.fft.fft(x, -1), "1 or more"),
        (lambda x: emc.fft.fft(x, 2.0), "n is 2.0"),
        (lambda x: emc.fft.irfft(x[:, :1]), "1 or more"),
        (lambda x: emc.fft.fft(x, axis=2), "axis"),
        (lambda x: emc.fft.fft(x[0, 0]), "axis"),
        (lambda x: emc.fft.fft2(x[0]), "axis"),
        (lambda x: emc.fft.fftn(x, (2, 2), (0,)), "2 lengths for 1 axes"),
        (lambda x: emc.fft.fft(x, norm="unit"), "norm is 'unit'"),
        (lambda x: emc.fft.fft(x, 2**40), "more than"),
        (lambda x: emc.fft.fft(x, out=x), "float32 would drop the imaginary parts"),
        (lambda x: emc.fft.fftfreq(0), "give a length"),
    ],
)
def test_refusals(vulkan, call, message):
    with pytest.raises(emc.EMComputeError, match=message):
        call(emc.ones((2, 4), device=vulkan))
