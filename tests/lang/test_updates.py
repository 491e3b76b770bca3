"""`a[i] += v` and its kin, where threads may share an element."""

import numpy as np
import pytest
from lang.model import assert_as_in_python, in_python

import emcompute as emc
from emcompute import lang
from emcompute.lang.translation import translating

RNG = np.random.default_rng(0)


@pytest.fixture
def atomics(monkeypatch):
    """Whether each kernel that is compiled for a launch has any."""
    found, translate = [], translating.translate

    def noted(request):
        translation = translate(request)
        found.append("atomic<" in translation.text)
        return translation

    monkeypatch.setattr(translating, "translate", noted)
    return found


@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f2", "u1", "i2"])
def test_a_histogram_loses_no_update(device, dtype):
    def count(x, counts):
        i = lang.thread_id()
        counts[x[i]] += 3
        counts[i % 2] -= 1

    assert_as_in_python(device, count, 600, RNG.integers(0, 5, 600), np.full(5, 99, dtype))


def neighbours(x, out):
    i = lang.thread_id()
    out[i] += x[i]
    out[i + 1] -= 2 * x[i]


def windows(x, out):
    i = lang.thread_id()
    for k in range(4):
        out[2 * i + k] += x[i]


def wrapping(x, out):
    i = lang.thread_id()
    out[10 * i - 100] += x[i]


def beside_an_atomic(x, out):
    i = lang.thread_id()
    for _ in range(50):
        out[i] += 1
        lang.atomic_add(out, i ^ 1, x[i])


def strides_that_overlap(x, out):
    i = lang.thread_id()
    for k in range(i, len(out), 2):
        out[k] += x[i]


def one_element(x, out):
    out[0] += x[lang.thread_id()]


@pytest.mark.parametrize(
    "function", [neighbours, windows, wrapping, beside_an_atomic, strides_that_overlap, one_element]
)
def test_indices_that_follow_the_thread_can_still_meet(device, function, atomics):
    x, out = RNG.integers(1, 9, 30).astype("f4"), np.zeros(200, "f4")
    assert_as_in_python(device, function, 30, x, out)
    assert atomics == [True]


def test_a_launch_of_two_axes_sums_along_one(device):
    def sums(m, rows, diagonals):
        y, x = lang.thread_id()
        rows[y] += lang.vec(m[y, x], 1)
        diagonals[y + x] += m[y, x]

    m = RNG.integers(0, 9, (20, 70)).astype("f4")
    assert_as_in_python(device, sums, m.shape, m, np.zeros((20, 2), "f4"), np.zeros(89, "f4"))


def test_other_operators_and_mixed_dtypes(device):
    def gather(x, bits, seen, product, narrow, single):
        i = lang.thread_id()
        bits[i >> 5] |= np.uint32(1) << np.uint32(i & 31)
        seen[i % 3] ^= x[i] > 2
        product[0] *= np.uint32(2 * i + 1)
        narrow[i % 2] += x[i]
        single[i % 2]["sum"] += x[i] / 2

    arrays = np.zeros(10, "u4"), np.zeros(3, bool), np.ones(1, "u4"), np.zeros(2, "i4")
    records = np.zeros(2, [("tag", "i4"), ("sum", "f4")])
    assert_as_in_python(device, gather, 300, RNG.integers(0, 6, 300), *arrays, records)


def test_a_sum_of_wider_integers_that_does_not_fit_is_an_error(vulkan):
    @emc.kernel
    def total(x, out):
        out[0] += x[lang.thread_id()]

    with pytest.raises(emc.LimitError, match="does not fit int32"):
        total.run(4, emc.full(4, 2**30, int, vulkan), emc.zeros(1, "i4", vulkan)).wait()


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_a_histogram_in_a_shared_array(device, dtype):
    @emc.kernel
    def count(x, out):
        t, counts = lang.local_id(), lang.shared(4, dtype)
        counts[x[lang.thread_id()]] += 1
        lang.barrier()
        if t < 4:
            out[t] += counts[t]

    x = RNG.integers(0, 4, 1024)
    count.run(1024, emc.asarray(x, device=device), out := emc.zeros(4, dtype, device))
    assert out.tolist() == np.bincount(x).tolist()


PACKED = [("tag", "u1"), ("value", "f4")]


def scale(places, out):
    out[places[lang.thread_id()]] *= 1.5


def scale_a_field(places, out):
    out[places[lang.thread_id()]]["value"] *= 1.5


@pytest.mark.parametrize("dtype", ["f8", "c8", "c16", "f4", "f2", PACKED], ids=str)
@pytest.mark.parametrize("checks", ["bounds", "none"])
def test_updates_without_an_atomic_work_until_threads_collide(device, dtype, checks):
    function, values = scale_a_field if dtype is PACKED else scale, np.arange(70).astype(dtype)
    assert_as_in_python(device, function, 70, RNG.permutation(70), values, checks=checks)
    if checks == "bounds":
        places, out = emc.full(70, 3, int, device), emc.asarray(values, device=device)
        with pytest.raises(emc.ArgumentError, match="same element of 'out'"):
            emc.kernel(function).run(70, places, out).wait()


def test_float64_sums_that_collide_are_an_error(device):
    x, out = emc.ones(1000, float, device), emc.zeros(1, float, device)
    emc.kernel(one_element).run(1, x, out)
    assert out.item() == 1
    with pytest.raises(emc.ArgumentError, match="same element of 'out'.*float32"):
        emc.kernel(one_element).run(1000, x, out).wait()


def rows(a, width):
    y, x = lang.thread_id()
    a[y * width + x] += 1
    a[x + width * y] += 2


def channels(a, width):
    y, x = lang.thread_id()
    for c in range(2):
        a[(y * width + x) * 3 + c] += 1
    a[3 * (y * width + x) + 2] -= 1


@pytest.mark.parametrize("function", [rows, channels])
def test_flat_indices_need_no_atomic_until_rows_overlap(device, function, atomics):
    kernel = emc.kernel(function)
    for width in (40, 45, 39, 0):
        expected, a = np.zeros(700, "f4"), emc.zeros(700, device=device)
        kernel.run((5, 40), a, width)
        in_python(function, (5, 40), expected, width)
        np.testing.assert_array_equal(a.numpy(), expected)
    assert atomics == [False, True]


def interior(a):
    y, x = lang.thread_id()
    a[y + 1][x + 1] += 1


def columns(a):
    for k in range(len(a)):
        a[k, lang.thread_id()] += 1


def grid_strides(a):
    for k in range(lang.thread_id(), len(a), 4):
        a[k, 0] += 1


def by_workgroups(a):
    for k in range(lang.local_id(), a.shape[1], 2):
        a[lang.workgroup_id(), k] += 1


@pytest.mark.parametrize(
    ("function", "threads", "changed"),
    [
        (interior, (5, 7), np.s_[1:6, 1:8]),
        (columns, 7, np.s_[:, :7]),
        (grid_strides, 4, np.s_[:, 0]),
        (by_workgroups, 6, np.s_[:3]),
    ],
)
def test_a_threads_own_elements_need_no_atomic(vulkan, function, threads, changed, atomics):
    expected = np.zeros((9, 9))
    emc.kernel(function, workgroup_size=2).run(
        threads, found := emc.asarray(expected, device=vulkan)
    )
    expected[changed] = 1
    assert (found.tolist(), atomics) == (expected.tolist(), [False])


def taken(a, j):
    value, a[j, 0, 0] = a[j, 0, 0], 0
    return value


def by_a_product(a):
    a[0] @= a[1]


def by_a_helper_that_writes(a):
    a[0, 0, 0] += taken(a, 0)


@pytest.mark.parametrize("function", [by_a_product, by_a_helper_that_writes])
def test_a_shared_update_that_cannot_be_atomic_is_refused(vulkan, function):
    with pytest.raises(emc.CompileError, match=r"threads may share this element of 'a'"):
        emc.kernel(function).run(8, emc.ones((2, 2, 2), device=vulkan))


def test_the_wgsl_of_an_int64_sum_takes_its_words(device):
    x, out = emc.full(9, 2**31 - 1, "i4", device), emc.ones(2, int, device)
    source = emc.kernel(one_element).wgsl(x, out)
    kernel, sizes = (
        emc.Kernel(source, device=device),
        {"threads0": 9, "x_shape0": 9, "out_shape0": 2},
    )
    kernel.run(9, sizes, x, out.view(np.uint32))
    assert out.tolist() == [9 * (2**31 - 1) + 1, 1]
    with pytest.raises(emc.KernelAssertionError, match="out_is_viewed_as_uint32"):
        kernel.run(9, sizes, x, emc.ones(2, int, device)).wait()
