"""record() and profile()."""

import contextlib
import gc
import json
import threading

import numpy as np
import pytest
from support import BUSY, SAXPY, assert_same

import emcompute as emc


def test_a_recording_runs_only_when_replayed_and_freezes_host_values(device):
    kernel = emc.Kernel(SAXPY, device=device)
    x, y = np.ones(4, np.float32), emc.zeros(4, device=device)
    a = emc.asarray(1.0, device=device)
    with emc.record() as steps:
        kernel.run(4, x, y, 10)
        counting = emc.arange(4.0, device=device)
        kernel.run(4, x, counting, 1)
        kernel.run(4, counting, y, a)
    del counting
    x[:] = 99
    others = [emc.full(4, 7.0, device=device) for _ in range(8)]  # Must get none of its memory.
    assert not y.numpy().any()
    steps.replay(2).wait()
    assert_same(y, np.float32([22, 24, 26, 28]))
    a.write(-1)
    with emc.record() as twice:
        steps.replay(2)
    twice.replay()
    assert_same(y, np.float32([40, 40, 40, 40]))
    assert all((other.numpy() == 7).all() for other in others)


def test_a_long_recording_of_changing_uniforms(device):
    kernel = emc.Kernel(SAXPY, device=device)
    x, y = emc.ones(1, device=device), emc.zeros(1, device=device)
    with emc.record() as steps:
        for k in range(2000):
            kernel.run(1, x, y, k)
    steps.replay(3)
    assert y.item() == 3 * sum(range(2000))


def test_an_array_made_in_a_recording_shows_no_older_data(vulkan):
    emc.full(64, 1234, device=vulkan).numpy()
    with emc.record():
        later = emc.ones(64, np.int32, vulkan)
    assert not later.numpy().any()


def test_a_recording_that_failed_and_was_dropped_runs_nothing(vulkan):
    x = emc.asarray([1.0, 2.0], device=vulkan)
    with contextlib.suppress(KeyError), emc.record():
        y = x * 2
        x += y
        raise KeyError
    gc.collect()
    assert (y.tolist(), x.tolist()) == ([0, 0], [1, 2])


def test_a_recording_reuses_the_memory_of_the_arrays_dropped_in_it(vulkan):
    x = first = emc.zeros(1 << 18, device=vulkan)
    with emc.record() as steps:
        for step in range(40):
            x = x * 1.0 + 1
            if step == 20:
                kept = x * emc.take(x, [0])  # Its indices are uploaded once, and must stay.
    assert vulkan.memory().in_use < 6 << 20
    for start in (0, 5):
        first[...] = start
        steps.replay(2)
        assert (x[-1].item(), kept[-1].item()) == (start + 40, (start + 21) ** 2)
    del steps, first, kept
    others = [emc.ones(1 << 18, device=vulkan) for _ in range(5)]
    assert (x[-1].item(), len(others), vulkan.memory().in_use) == (45, 5, 6 << 20)


def test_other_threads_are_not_recorded(vulkan):
    y = emc.zeros(1, device=vulkan)
    with emc.record():
        thread = threading.Thread(target=y.write, args=([5],))
        thread.start()
        thread.join()
    assert y.item() == 5


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda k, y: y.numpy(), "reading an array cannot be recorded"),
        (lambda k, y: y.numpy_async(), "reading an array"),
        (lambda k, y: y.write([1, 2]), "writing host data"),
        (lambda k, y: y.__setitem__(..., [1, 2]), "writing host data"),
        (lambda k, y: emc.asarray([1], device=y.device), "host data"),
        (lambda k, y: k.run(2, y, np.ones(2, "f4"), 1), "'y' is host memory"),
        (lambda k, y: emc.record(), "another record"),
        (lambda k, y: k.run(2, y, y, 1).wait(), "a recorded launch has not run"),
        (lambda k, y: (y.copy(), emc.ones(1, device=emc.Device(0))), "one Device"),
    ],
)
def test_what_cannot_be_recorded(vulkan, use, message):
    kernel, y = emc.Kernel(SAXPY, device=vulkan), emc.ones(2, device=vulkan)
    with pytest.raises(emc.ArgumentError, match=message), emc.record() as steps:
        use(kernel, y)
    with pytest.raises(emc.ArgumentError, match="cut short"):
        steps.replay()
    assert y.numpy().tolist() == [1, 1]


def test_a_profile_times_each_launch(device, tmp_path):
    busy, y = emc.Kernel(BUSY, name="busy", device=device), emc.zeros(64, np.uint32, device)
    saxpy, host = emc.Kernel(SAXPY, name="saxpy", device=device), np.ones(4, np.float32)
    with emc.record() as steps:
        busy.run(64, y, 1)
    with emc.profile() as profile:
        steps.replay(1100)  # More than one set of timestamps.
        busy.run(4096, y, 30_000)
        saxpy.run(4, host, host, 1)
    launches = profile.launches
    assert [launch.name for launch in launches] == ["busy"] * 1101 + ["saxpy"]
    starts = [launch.start for launch in launches]
    assert starts == sorted(starts)
    assert 10 > launches[1100].seconds > 3 * np.median([launch.seconds for launch in launches]) > 0
    assert [line.split()[:2] for line in str(profile).splitlines()[1:]] == [
        ["busy", "1101"],
        ["saxpy", "1"],
    ]
    profile.save(tmp_path / "trace.json")
    last = json.loads((tmp_path / "trace.json").read_text())["traceEvents"][-1]
    assert (last["name"], last["ph"], last["dur"]) == ("saxpy", "X", launches[-1].seconds * 1e6)
    assert host[0] == 2


def test_a_profile_keeps_the_timings_of_a_device_that_closes_inside_it(backend):
    with emc.profile() as profile:
        for count in (1, 2):
            with emc.Device(backend=backend) as device:
                x = emc.asarray([1.0, 2.0], device=device)
                for _ in range(count):
                    emc.eval(x := x + 1)
    assert [launch.device for launch in profile.launches] == [0, 1, 1]


def test_a_profile_that_is_used_again_forgets_its_results(device):
    with (profile := emc.profile()):
        emc.ones(4, device=device)
    with pytest.raises(ZeroDivisionError), profile:
        raise ZeroDivisionError
    with pytest.raises(emc.ArgumentError, match="ended without error"):
        str(profile)
