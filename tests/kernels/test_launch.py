"""Kernels on host arrays."""

import array
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from support import ADD, SAXPY, wgsl, whole_numbers

import emcompute as emc
from emcompute.kernels import grid
from emcompute.memory.staging import CHUNK, DEPTH, PAGE
from emcompute.runtime.queue.queue import LARGEST_WRITE
from emcompute.runtime.queue.zero_copy import ZERO_COPY_BYTES

EDGES = [ZERO_COPY_BYTES // 12, LARGEST_WRITE // 4, PAGE // 4, CHUNK // 4]


@pytest.mark.parametrize("count", [1, 255, 257, *(n + d for n in EDGES for d in (-70, 0, 1))])
def test_every_transfer_path(device, count):
    a, b, total = whole_numbers(count, 1), whole_numbers(count, 2), np.full(count, 9, np.float32)
    emc.Kernel(ADD, device=device).run(count, a, b, total)
    np.testing.assert_array_equal(total, a + b)


def test_more_chunks_than_there_are_stages(device):
    count = (DEPTH + 2) * CHUNK // 4 + 3
    x, y = whole_numbers(count, 1), whole_numbers(count, 2)
    expected = y + 2 * x
    emc.Kernel(SAXPY, device=device).run(count, x=x, y=y, a=2)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize("length", [1, 3, 5, 4097, 200_003, 2_000_001])
def test_raw_lengths_are_exact_and_padding_is_zero(device, length):
    body = "last = x[arrayLength(&x) - 1u]; x[arrayLength(&x) - 1u] = ~0u;"
    kernel = emc.Kernel(wgsl(body, x="w array<u32>", last="w u32"), device=device)
    last = np.zeros(1, np.uint32)
    kernel.run(1, bytearray(b"\xee" * (length + -length % 4)), last)  # Dirties what is reused.
    memory = bytearray(b"\x01" * (length + 2))
    kernel.run(1, memoryview(memory)[:length], last)
    assert last.tobytes() == (b"\x01" * (length % 4)).ljust(4, b"\0")
    assert memory == b"\x01" * (length - length % 4) + b"\xff" * (length % 4) + b"\x01\x01"


@pytest.mark.parametrize("body", ["y[i] = x[i];", "for (var k = i; k <= i; k++) { y[k] = x[k]; }"])
def test_reading_past_an_argument_shows_no_earlier_data(device, body):
    kernel = emc.Kernel(wgsl(body, x="r array<u32>", y="w array<u32>"), device=device)
    y = np.zeros(64, np.uint32)
    kernel.run(64, np.full(64, 0x5EC2E7, np.uint32), y)
    y[:] = 0
    kernel.run(64, np.ones(5, np.uint32), y)
    assert set(y) <= {0, 1}


def test_workgroup_memory_starts_as_zero(device):
    head = """struct S { n: atomic<u32>, v: array<array<vec2u, 3>, 50> }
        var<workgroup> s: S; var<workgroup> w: array<u32, 64>;"""
    body = """let l = i % 64u;
        y[i] = w[63u - l] + s.v[l % 50u][l % 3u].y + atomicLoad(&s.n);
        workgroupBarrier();
        w[l] = 7u; s.v[l % 50u][l % 3u].y = 9u; atomicAdd(&s.n, 1u);
        workgroupBarrier();
        if w[63u - l] != 7u { y[i] = 1u; }"""
    kernel = emc.Kernel(wgsl(body, size=64, head=head, y="w array<u32>"), device=device)
    y = np.ones(1 << 18, np.uint32)
    for _ in range(2):
        kernel.run(len(y), y)
        assert not y.any()


def test_groups_gaps_and_unused_bindings(device):
    source = """
        @group(3) @binding(9) var<storage, read_write> out: array<i32>;
        @group(0) @binding(4) var<storage, read> spare: array<f32>;
        @group(1) @binding(2) var<uniform> scale: i32;
        @group(1) @binding(0) var<storage> x: array<i32>;
        @compute @workgroup_size(4) fn main(@builtin(local_invocation_index) i: u32) {
            out[i] = scale * x[i];
        }"""
    kernel = emc.Kernel(source, device=device)
    assert list(kernel.bindings) == ["spare", "x", "scale", "out"]
    x, out = np.arange(4, dtype=np.int32), np.zeros(4, np.int32)
    kernel.run(4, x, -3, out)
    assert out.tolist() == [0, -3, -6, -9]
    kernel.dispatch(1, x, out=out, scale=2, spare=np.zeros(1, np.float32))
    assert out.tolist() == [0, 2, 4, 6]


def test_as_many_uniforms_as_the_device_has(device):
    count = min(20, device.limits["max_uniform_buffers_per_shader_stage"])
    names = {f"u{k}": "u u32" for k in range(count)}
    body = "".join(f"y[{k}] = u{k};" for k in range(count))
    y = np.zeros(50_000, np.uint32)
    emc.Kernel(wgsl(body, y="w array<u32>", **names), device=device).run(1, y, *range(1, count + 1))
    assert y[:count].tolist() == list(range(1, count + 1))


@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.parametrize("threads", [1, 70_000])
def test_an_immediate_among_uniforms_gets_its_own_value(device, is_resident, threads):
    source = """
        var<immediate> a: u32;
        @group(0) @binding(2) var<uniform> b: u32;
        @group(1) @binding(0) var<uniform> c: u32;
        @group(1) @binding(1) var<storage, read_write> y: array<u32>;
        @compute @workgroup_size(1) fn main() { y[0] = a; y[1] = b; y[2] = c; }"""
    kernel = emc.Kernel(source, device=device)
    y = emc.zeros(3, np.uint32, device=device) if is_resident else np.zeros(3, np.uint32)
    for a in (1, 4):  # The second launch reuses what the first has prepared.
        kernel.run(threads, a + 1, a + 2, y, a)
        assert np.asarray(y).tolist() == [a, a + 1, a + 2]


def test_select_on_vectors_of_integers(device):
    x = np.uint32([1, 9, 2, 8])
    emc.Kernel(wgsl("x = select(x, x * 2u, x < vec4u(5));", x="w vec4u"), device=device).run(1, x)
    assert x.tolist() == [2, 9, 4, 8]


def test_a_large_uniform(device):
    source = wgsl("y[i] = t[i].z;", t="u array<vec4f, 1000>", y="w array<f32>")
    table, y = whole_numbers((1000, 4)), np.zeros(50_000, np.float32)
    emc.Kernel(source, device=device).run(1000, table, y)
    np.testing.assert_array_equal(y[:1000], table[:, 2])


IDS = """
struct Ids { @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) count: vec3<u32> }
@group(0) @binding(0) var<storage, read_write> seen: array<atomic<u32>>;
@group(0) @binding(1) var<uniform> asked: vec3u;
@workgroup_size(2) @compute
fn main(ids: Ids, @builtin(global_invocation_id) id: vec3u,
        @builtin(local_invocation_id) l: vec3u) {
    let right = all(ids.count == asked) && all(id == ids.group * vec3u(2, 1, 1) + l);
    atomicAdd(&seen[(id.z * asked.y + id.y) * asked.x * 2u + id.x], select(100u, 1u, right));
}"""


def assert_each_thread_runs_once(device, counts):
    seen = np.zeros(2 * np.prod(counts), np.uint32)
    emc.Kernel(IDS, device=device).dispatch(counts, seen, counts)
    assert (seen == 1).all()


@pytest.mark.parametrize("counts", [(65_536, 1, 1), (1, 70_001, 2), (2, 1, 131_071)])
def test_grids_over_the_devices_limit(device, counts):
    assert_each_thread_runs_once(device, counts)


def test_grids_over_a_lowered_limit(backend):
    device = emc.Device(backend=backend, limits={"max_compute_workgroups_per_dimension": 2})
    assert_each_thread_runs_once(device, (41, 23, 9))


def test_grids_with_too_many_workgroups_in_all(device, monkeypatch):
    monkeypatch.setattr(grid, "MAX_WORKGROUPS", 1000)
    assert [counts for counts, _ in grid.pieces("k", (600, 2, 1), 65535)] == [(600, 1, 1)] * 2
    assert_each_thread_runs_once(device, (300, 50, 7))


def test_a_grid_of_zero_does_nothing(device):
    kernel = emc.Kernel(SAXPY, device=device)
    y = np.ones(4, np.float32)
    assert kernel.dispatch((3, 0), y, y, 1.0).done()
    kernel.run(0, y[:0], y[:0], 1.0).wait()
    assert y.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    "arrange",
    [
        np.asfortranarray,
        lambda a: a[::-1, ::-1].copy()[::-1, ::-1],
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        lambda a: a.astype(">f4"),
        lambda a: np.frombuffer(bytearray(b"x" + a.tobytes()), "f4", offset=1).reshape(a.shape),
    ],
    ids=["fortran", "reversed", "strided", "big-endian", "unaligned"],
)
def test_arrays_bind_in_c_order_however_they_lie(device, arrange):
    plain = whole_numbers((5, 7))
    x, y = arrange(plain), arrange(plain * 0)
    source = wgsl("y[i] = x[i] + f32(i);", x="r array<f32>", y="w array<f32>")
    emc.Kernel(source, device=device).run(35, x, y)
    np.testing.assert_array_equal(y, plain + np.arange(35).reshape(5, 7))


def test_other_buffers(device, tmp_path):
    kernel = emc.Kernel(SAXPY, device=device)
    y = array.array("f", [1, 2])
    kernel.run(2, np.float32([3, 4]).tobytes(), y, np.array(2, np.float32))
    assert y.tolist() == [7, 10]
    mapped = np.memmap(tmp_path / "y", np.float32, "w+", shape=2)
    kernel.run(2, [1, 2.5], mapped, np.float64(2))
    assert mapped.tolist() == [2, 5]


def test_immutable_memory_suits_a_read_write_binding_that_is_never_written(device):
    kernel = emc.Kernel(wgsl("y = x[1];", x="w array<u32>", y="w u32"), device=device)
    y = np.zeros((), np.uint32)
    kernel.run(1, np.uint32([4, 5]).tobytes(), y)
    assert y == 5


def test_a_read_only_argument_reads_the_values_from_before(device):
    source = wgsl("y[i] = x[999u - i];", x="r array<f32>", y="w array<f32>")
    values = whole_numbers(1000)
    expected = values[::-1].copy()
    emc.Kernel(source, device=device).run(1000, values, values)
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("step", [1, 2])
def test_writable_arguments_are_the_same_memory_or_separate(device, step):
    source = wgsl("p[0] = 1.0; q[1] = 2.0;", p="w array<f32>", q="w array<f32>")
    kernel = emc.Kernel(source, device=device)
    values = np.zeros(8 * step, np.float32)[::step]
    kernel.run(1, values[:4], values[:4])
    assert values[:2].tolist() == [1, 2]
    with pytest.raises(emc.ArgumentError, match="'p' and 'q' are both writable and overlap"):
        kernel.run(1, values[2:6], values[4:])
    assert not values[2:].any()


@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.parametrize("step", [1, 2])
def test_every_writable_binding_of_one_array_sees_a_write(device, is_resident, step):
    body = "c[0] = 5u; storageBarrier(); c[1] = a[0]; c[2] = b[0];"
    kernel = emc.Kernel(wgsl(body, **dict.fromkeys("abc", "w array<u32>")), device=device)
    x = np.zeros(3 * step, np.uint32)
    x = (emc.asarray(x, device=device) if is_resident else x)[::step]
    kernel.run(1, x, x, x)
    assert np.asarray(x).tolist() == [5, 5, 5]


@pytest.mark.parametrize("count", [1, 3, 4, 100_001])
def test_array_length_of_halves_is_the_arguments(vulkan, count):
    body = "if i < arrayLength(&x) { x[i] += 1.0h; } n = arrayLength(&x);"
    kernel = emc.Kernel(wgsl(body, head="enable f16;", x="w array<f16>", n="w u32"), device=vulkan)
    x, n = np.ones(count, np.float16), np.zeros(1, np.uint32)
    kernel.run(count, x, n)
    assert n[0] == count
    assert (x == 2).all()


@pytest.mark.parametrize("iterations", [60_000, 100_000])
def test_long_loops_are_right_or_loud(device, iterations):
    body = "var h = 0u; for (var k = 0u; k < n; k++) { h = h * 31u + k; } y = h;"
    kernel = emc.Kernel(wgsl(body, n="u u32", y="w u32"), device=device)
    expected = 0
    for k in range(iterations):
        expected = (expected * 31 + k) % 2**32
    y = np.full(1, 5, np.uint32)
    if (
        iterations > 65_535
        and device.info.device_type == "software"
        and "Mesa 22" in str(device.info)
    ):
        with pytest.raises(emc.LimitError, match="65,535 iterations"):
            kernel.run(1, iterations, y)
        assert y[0] == 5
        kernel.run(1, 3, y)
        assert y[0] == 33
    else:
        kernel.run(1, iterations, y)
        assert y[0] == expected


def test_threads_share_a_kernel(device):
    kernel = emc.Kernel(SAXPY, device=device)
    results = {}

    def work(number):
        y = np.zeros(7 ** (number % 4 + 3), np.float32)
        for _ in range(30):
            kernel.run(len(y), np.ones_like(y), y, number)
        results[number] = set(y.tolist())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: {30 * number} for number in range(8)}


@pytest.mark.parametrize("strides", [(4, 4), (0, 4), (12, 8), (8, 16), (8, 12), (4, 12), (12, -4)])
def test_host_memory_is_written_only_if_no_two_elements_overlap(vulkan, strides):
    kernel = emc.Kernel(wgsl("x[id.x] = f32(id.x);", x="w array<f32>"), device=vulkan)
    x = as_strided(np.zeros(32, np.float32)[8:], (3, 3), strides)
    if len({np.dot(index, strides) for index in np.ndindex(3, 3)}) < 9:
        with pytest.raises(emc.ArgumentError, match="elements overlap"):
            kernel.run(9, x)
    else:
        kernel.run(9, x)
        assert x.ravel().tolist() == list(range(9))
