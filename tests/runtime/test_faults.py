"""Who is told of a fault that a kernel finds while it runs."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import SAXPY, assert_same, wgsl

import emcompute as emc
from emcompute.runtime.queue import queue


@pytest.fixture
def pick(vulkan):
    x = emc.asarray([10.0, 20.0, 30.0], device=vulkan)
    return lambda *indices: emc.take(x, emc.asarray(indices, device=vulkan))


@pytest.fixture
def worker():
    with ThreadPoolExecutor(1) as pool:
        yield lambda work: pool.submit(work).result()


def test_a_held_fault_is_raised_before_host_memory_changes_and_by_close(vulkan, pick):
    kernel, y = emc.Kernel(SAXPY, device=vulkan), np.ones(4, np.float32)
    pick(7)
    with pytest.raises(emc.BoundsError, match="index 7"):
        kernel.run(4, y, y, 1)
    assert (y == 1).all()
    pick(8)
    with pytest.raises(emc.BoundsError, match="index 8"):
        vulkan.close()


def test_a_held_fault_loses_none_of_a_launchs_writes_on_the_device(vulkan, pick):
    bindings = dict.fromkeys(("whole", "strided", "wide", "host"), "w array<i32>")
    body = "".join(f"{name}[0] = 1;" for name in bindings)
    whole, strided = (emc.zeros(4, np.int32, device=vulkan) for _ in "12")
    wide, host = emc.zeros(4, np.int64, device=vulkan), np.zeros(4, np.int32)
    pick(7)
    with pytest.raises(emc.BoundsError):
        emc.Kernel(wgsl(body, **bindings), device=vulkan).run(1, whole, strided[::2], wide, host)
    assert [each[0].item() for each in (whole, strided, wide, host)] == [1, 1, 1, 0]


def test_the_reader_and_the_launcher_are_each_told_once(vulkan, pick, worker):
    for wrong in (99, -4, 3):
        spoiled = worker(lambda wrong=wrong: pick(0, wrong))
        assert_same(pick(1), np.float32([20]))  # This thread has had no part in it so far.
        vulkan.synchronize()
        with pytest.raises(emc.BoundsError) as caught:
            spoiled.numpy()
        assert (caught.value.index, caught.value.length) == (wrong, 3)
        assert_same(spoiled, np.float32([10, 0]))
    with pytest.raises(emc.BoundsError, match="index 99"):
        worker(vulkan.synchronize)
    worker(vulkan.synchronize)


def through_a_kernel(spoiled):
    y = emc.zeros(2, device=spoiled.device)
    emc.Kernel(SAXPY, device=spoiled.device).run(2, spoiled, y, 1)
    return y


def through_a_replay(spoiled):
    with emc.record() as steps:
        result = spoiled * 2 + 1
    steps.replay()
    return result


def through_a_part(spoiled):
    whole = emc.zeros(4, device=spoiled.device)
    whole[:2] = spoiled
    whole[2:] = 1
    return whole


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    "use",
    [
        lambda spoiled: (spoiled + 1).sum(),
        lambda spoiled: spoiled[::-1],
        lambda spoiled: emc.Texture.from_array(spoiled.reshape(1, 2)).to_array(),
        through_a_kernel,
        through_a_replay,
        through_a_part,
    ],
)
def test_what_is_computed_from_a_spoiled_result_is_spoiled(vulkan, pick, worker, use, is_late):
    spoiled = worker(lambda: pick(0, 99))
    if is_late:  # The fault is known before it is passed on.
        vulkan.synchronize()
    result = use(spoiled)
    with pytest.raises(emc.BoundsError, match="index 99"):
        result.numpy()
    with pytest.raises(emc.BoundsError):
        worker(vulkan.synchronize)


def test_memory_that_is_replaced_or_reused_is_not_spoiled(vulkan, pick, worker):
    first, second, third = (worker(lambda: pick(0, 99)) for _ in range(3))
    first[...] = 5
    second.write([1, 2])
    del third
    fresh = emc.asarray([3.0, 4.0], device=vulkan)
    assert_same(first + second + fresh, np.float32([9, 11]))
    assert not vulkan._engine.faults.marks
    with pytest.raises(emc.BoundsError):
        worker(vulkan.synchronize)


@pytest.mark.parametrize("indices", [(0, 1), (9, 1), (0, 9)])
def test_marks_follow_work_that_is_queued_behind_the_launch(vulkan, worker, monkeypatch, indices):
    x, kept = emc.asarray([10.0, 20.0], device=vulkan), emc.zeros(1, device=vulkan)
    picks = [emc.asarray([index], device=vulkan) for index in indices]

    def work():
        first, second = (emc.take(x, each) * 2 + 1 for each in picks)
        emc.add(first, 1, out=kept)
        kept[...] = 7
        return first, second, first + second - 2

    with monkeypatch.context() as held:  # Nothing is submitted, and so nothing is known yet.
        held.setattr(queue.Queue, "settle", lambda self: self.batch)
        results = worker(work)
    vulkan.synchronize()
    spoiled = [index == 9 for index in indices] + [9 in indices]
    assert 9 in indices or not vulkan._engine.faults.marks
    with ThreadPoolExecutor(1) as other:
        assert other.submit(kept.item).result() == 7
    for result, expected, is_spoiled in zip(results, (21, 41, 60), spoiled, strict=True):
        with ThreadPoolExecutor(1) as other:  # Each reader is told only once.
            read = other.submit(result.item)
        assert (
            type(read.exception()) is emc.BoundsError if is_spoiled else read.result() == expected
        )
    if 9 in indices:
        with pytest.raises(emc.BoundsError):
            worker(vulkan.synchronize)


def test_each_of_two_spoiled_results_raises(pick):
    for result, wrong in zip([pick(5), pick(6)][::-1], (6, 5), strict=True):
        with pytest.raises(emc.BoundsError, match=f"index {wrong}"):
            result.numpy()


def test_a_fault_among_many_launches_is_that_launchs(vulkan, pick, worker):
    results = worker(lambda: [pick(3 if number == 500 else number % 3) for number in range(700)])
    assert [results[number].item() for number in (0, 499, 501, 699)] == [10, 20, 10, 10]
    with pytest.raises(emc.BoundsError):
        results[500].item()
    with pytest.raises(emc.BoundsError):
        worker(vulkan.synchronize)


def test_a_later_replay_with_good_indices_is_good(vulkan, worker):
    x, index = emc.arange(3.0, device=vulkan), emc.asarray([9], device=vulkan)
    with emc.record() as steps:
        result = emc.take(x, index) + 1
    with pytest.raises(emc.BoundsError):
        steps.replay(3).wait()
    index.write([2])
    steps.replay()
    assert worker(result.item) == 3


def test_tasks_get_their_own_faults(pick):
    async def request(*indices):
        result = pick(*indices)
        await asyncio.sleep(0)
        return (await result.numpy_async()).tolist()

    async def serve():
        requests = request(0, 1), request(0, 99), request(2)
        return await asyncio.gather(*requests, return_exceptions=True)

    first, second, third = asyncio.run(serve())
    assert (first, type(second), third) == ([10, 20], emc.BoundsError, [30])


def test_an_event_tells_whoever_waits_for_it(vulkan, worker):
    kernel = emc.Kernel(wgsl("assert(x > 0);", x="u u32"), device=vulkan)
    with pytest.raises(emc.KernelAssertionError):
        worker(lambda: kernel.run(1, 0)).wait()
    with pytest.raises(emc.KernelAssertionError):
        worker(vulkan.synchronize)


def test_a_fault_outlives_its_thread(vulkan, pick):
    thread = threading.Thread(target=pick, args=(99,))
    thread.start()
    thread.join()
    with pytest.raises(emc.BoundsError):
        vulkan.synchronize()
    vulkan.synchronize()


def test_another_threads_fault_does_not_hide_the_readers_own(vulkan, pick, worker):
    spoiled = worker(lambda: pick(99))
    pick(7)
    with pytest.raises(emc.BoundsError, match="index 99"):
        spoiled.numpy()
    with pytest.raises(emc.BoundsError, match="index 7"):
        vulkan.synchronize()
    with pytest.raises(emc.BoundsError, match="index 99"):
        worker(vulkan.synchronize)


def test_each_kernels_fault_outlives_its_thread(vulkan, pick):
    kernel = emc.Kernel(wgsl("assert(x > 0);", x="u u32"), device=vulkan)
    for work in (lambda: pick(99), lambda: kernel.run(1, 0), lambda: kernel.run(1, 0)):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    for error in (emc.BoundsError, emc.KernelAssertionError):
        with pytest.raises(error):
            vulkan.synchronize()
    vulkan.synchronize()
