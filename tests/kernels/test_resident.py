"""Kernels on arrays and views."""

import numpy as np
import pytest
from support import SAXPY, assert_same, wgsl, whole_numbers

import emcompute as emc


def test_arrays_mix_with_host_memory(device):
    kernel = emc.Kernel(SAXPY, device=device)
    x, y = whole_numbers(1000), np.zeros(1000, np.float32)
    on_device = emc.zeros(1000, device=device)
    kernel.run(1000, x, on_device, 2)
    kernel.run(1000, on_device, y, emc.asarray(3.0, device=device))
    np.testing.assert_array_equal(y, 6 * x)


def test_each_launch_sees_its_own_uniform(device):
    kernel = emc.Kernel(wgsl("y[k] = k;", y="w array<u32>", k="u u32"), device=device)
    y = emc.zeros(20_000, np.uint32, device)
    for k in range(len(y)):  # More values than the buffer of constants holds.
        kernel.run(1, y, k)
    assert_same(y, np.arange(len(y), dtype=np.uint32))


@pytest.mark.parametrize("key", [np.s_[64:128], np.s_[3:10], np.s_[::-3]], ids=str)
def test_a_view_is_as_long_as_it_says_and_nothing_else_is_touched(device, key):
    body = "if i < arrayLength(&y) { y[i] = arrayLength(&y) + i; }"
    kernel = emc.Kernel(wgsl(body, size=256, y="w array<u32>"), device=device)
    a, expected = emc.zeros(200, np.uint32, device), np.zeros(200, np.uint32)
    count = len(expected[key])
    expected[key] = count + np.arange(count)
    for _ in range(2):
        kernel.run(count, a[key]).wait()
        assert_same(a, expected)


def test_odd_lengths_of_small_types(vulkan):
    halves = emc.ones(8, np.float16, vulkan)
    source = wgsl("x[i] = f16(arrayLength(&x));", head="enable f16;", x="w array<f16>")
    emc.Kernel(source, device=vulkan).run(4, halves[:3])
    assert_same(halves, np.float16([3, 3, 3, 1, 1, 1, 1, 1]))
    last = np.zeros(1, np.uint32)
    source = wgsl("y = x[1];", x="r array<u32>", y="w u32")
    emc.Kernel(source, device=vulkan).run(1, emc.full(8, 0xAB, np.uint8, vulkan)[:5], last)
    assert last[0] == 0xAB


def test_sharing_memory_between_bindings(device):
    a = emc.arange(256.0, device=device)
    source = wgsl("y[i] = x[255u - i];", x="r array<f32>", y="w array<f32>")
    reverse = emc.Kernel(source, device=device)
    for _ in range(3):
        reverse.run(256, a, a)
    assert_same(a, np.arange(256, dtype=np.float32)[::-1])

    source = wgsl("p[0] = 1.0; q[1] = 2.0;", p="w array<f32>", q="w array<f32>")
    both = emc.Kernel(source, device=device)
    for p, q in [np.s_[:, :], np.s_[1:5, 1:5], np.s_[:128, 128:], np.s_[::2, 1::2]]:
        expected = np.zeros(256, np.float32)
        a[...] = 0
        expected[p][0], expected[q][1] = 1, 2
        both.run(1, a[p], a[q])
        assert_same(a, expected)
    with pytest.raises(emc.ArgumentError, match="overlap in part"):
        both.run(1, a[:128], a[64:])


def test_a_launch_does_not_overwrite_what_the_one_before_still_reads(device):
    body = "var h = 0u; for (var k = 0u; k < 2000u; k++) { h += x[(k + i) % 64u]; } y[i] = h;"
    read = emc.Kernel(wgsl(body, size=64, x="r array<u32>", y="w array<u32>"), device=device)
    write = emc.Kernel(wgsl("x[i] = 0u;", size=64, x="w array<u32>"), device=device)
    pairs = [(emc.ones(64, np.uint32, device), emc.zeros(64, np.uint32, device)) for _ in range(20)]
    with emc.record() as steps:
        for x, y in pairs:
            read.run(64, x, y)
            write.run(64, x)
    steps.replay()
    assert all((y.numpy() == 2000).all() for _, y in pairs)


def test_an_array_dropped_during_a_launch_is_safe(device):
    kernel = emc.Kernel(SAXPY, device=device)
    y = emc.zeros(5000, device=device)
    for k in range(300):
        kernel.run(5000, emc.full(5000, float(k), device=device), y, 1)
    assert_same(y, np.full(5000, sum(range(300)), np.float32))
    assert device.memory().peak < 100_000


def test_arrays_that_do_not_suit(vulkan):
    kernel = emc.Kernel(SAXPY, device=vulkan)
    y = emc.ones(4, device=vulkan)
    kernel.run(4, y.copy(), y, 1)
    for x, target, message in [
        (y.view(np.int32), y, "declared array<f32> but got int32"),
        (y[:0], y, "is empty"),
        (emc.ones(4, device=emc.Device(vulkan.info)), y, "'x' is on another Device"),
        (y, emc.broadcast_to(y[0], 4), "'y' is a broadcast view"),
    ]:
        with pytest.raises(emc.ArgumentError, match=message):
            kernel.run(4, x, target, 1)
    assert_same(y, np.full(4, 2, np.float32))
