"""Launch sizes that are read on the device."""

import numpy as np
import pytest

import emcompute as emc

COUNT = """
@group(0) @binding(0) var<storage, read_write> seen: array<atomic<u32>, 7>;
@compute @workgroup_size(4, 2)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
    atomicAdd(&seen[0], 1u);
    for (var axis = 0; axis < 3; axis++) {
        atomicAdd(&seen[1 + axis], id[axis]);
        atomicMax(&seen[4 + axis], groups[axis]);
    }
}
"""


def expected(groups):
    groups = [*groups, 1, 1][:3]
    threads = [count * width for count, width in zip(groups, (4, 2, 1), strict=True)]
    total = threads[0] * threads[1] * threads[2]
    return [total, *(total * (n - 1) // 2 % 2**32 for n in threads), *groups] if total else [0] * 7


@pytest.fixture
def count(device):
    kernel = emc.Kernel(COUNT, device=device)

    def launch(method, counts):
        seen = emc.zeros(7, np.uint32, device)
        getattr(kernel, method)(counts, seen)
        return seen.numpy().tolist()

    return launch


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i4", "i8", "u8"])
def test_any_integers_in_any_layout(device, count, dtype):
    sizes = emc.asarray(np.array([0, 9, 5, 3, 2], dtype), device=device)
    assert count("dispatch", sizes[1]) == expected([9])
    assert count("dispatch", sizes[2:]) == expected([5, 3, 2])
    assert count("dispatch", sizes[::-2][:2]) == expected([2, 5])
    assert count("run", sizes[1:4]) == expected([3, 3, 3])
    assert count("run", sizes[:2]) == expected([0])


def test_a_count_over_the_limit_runs_or_raises(device, count):
    def sizes(*values):
        return emc.asarray(np.int64(values), device=device)

    limit = device.limits["max_compute_workgroups_per_dimension"]
    assert count("dispatch", sizes(limit + 2, 2)) == expected([limit + 2, 2])
    assert count("run", sizes(1 << 40, 0)) == expected([0])
    for values in ([1, limit + 1], [limit + 1, 1, 2], [1 << 31], [1 << 32], [limit] * 3):
        with pytest.raises(emc.LimitError, match="did not run.*too large"):
            count("dispatch", sizes(*values))
    assert count("dispatch", sizes(2)) == expected([2])


def test_wrong_counts_change_nothing(device):
    kernel, host = emc.Kernel(COUNT, device=device), np.zeros(7, np.uint32)
    seen = emc.asarray(host, device=device)
    for counts in (np.float32([2.5]), np.int32([1] * 4), np.int32([[1]]), np.int32([]), [True]):
        with pytest.raises(emc.ArgumentError, match="one to three integers"):
            kernel.run(emc.asarray(counts, device=device), seen)
    for counts in (np.int8([-1]), np.int32([4, -2]), np.int64([-(1 << 32)]), np.int32([0, -1])):
        for target in (seen, host):
            with pytest.raises(emc.ArgumentError, match="was negative"):
                kernel.run(emc.asarray(counts, device=device), target).wait()
    assert not seen.numpy().any()
    assert not host.any()


def test_a_recording_reads_the_count_anew(device):
    kernel, seen = emc.Kernel(COUNT, device=device), emc.zeros(7, np.uint32, device)
    groups = emc.asarray([1], device=device)
    with emc.record() as steps:
        kernel.dispatch(groups, seen)
        groups *= 2
    steps.replay(5)
    assert seen.numpy()[0] == 8 * (1 + 2 + 4 + 8 + 16)


def test_the_kernel_may_write_its_own_count_and_another_device_may_hold_it(device, count):
    seen = emc.asarray(np.uint32([2, 0, 0, 0, 0, 0, 0]), device=device)
    emc.Kernel(COUNT, device=device).dispatch(seen[0], seen)
    assert seen.numpy()[0] == 18
    other = emc.Device(backend=device.info.backend)
    assert count("run", emc.asarray([5, 3], device=other)) == expected([2, 2])
