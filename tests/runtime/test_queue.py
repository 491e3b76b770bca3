"""Batches, events and memory."""

import asyncio

import numpy as np
import pytest
from support import SAXPY, assert_same, keep_busy, run_python

import emcompute as emc
from emcompute.memory import pool
from emcompute.runtime.queue import queue


@pytest.fixture
def step(device):
    kernel = emc.Kernel(SAXPY, device=device)
    x, y = emc.ones(4, device=device), emc.zeros(4, device=device)
    device.synchronize()
    return (lambda: kernel.run(4, x, y, 1)), y


def test_when_launches_are_submitted(device, step, monkeypatch):
    launch, y = step
    shared, clock = device._engine.queue, [1e9]
    monkeypatch.setattr(queue, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(shared, "_due", 0.0)
    launch()
    assert not shared.pending  # The first after a pause.
    for submit in (lambda _: device.flush(), lambda _: y.numpy(), emc.Event.done, emc.Event.wait):
        event = launch()
        assert shared.pending
        submit(event)
        assert not shared.pending
    first = shared.batch.number
    for _ in range(20 * queue.BATCH_COMMANDS):
        launch()
        assert len(shared.pending) < queue.BATCH_COMMANDS
        assert len(shared.flight) <= queue.BATCHES_IN_FLIGHT
    assert shared.batch.number - first <= 60
    assert y[0].item() == 5 + 20 * queue.BATCH_COMMANDS


def test_a_long_call_is_submitted_in_growing_parts(device, monkeypatch):
    x, table = emc.zeros(8, np.int32, device), emc.arange(200, dtype=np.int32, device=device)
    with emc.record() as steps:
        for _ in range(100):
            x[...] = table[x] + 1
    device.synchronize()
    real, sizes = queue.Submission, []
    monkeypatch.setattr(queue, "Submission", lambda f, c: sizes.append(len(c)) or real(f, c))
    with emc.profile() as profile:
        steps.replay().wait()
    assert (x.tolist(), len(profile.launches) % 100) == ([100] * 8, 0)
    assert sizes[0] < sizes[1] < sizes[2] < sum(sizes) / 2
    x += 50
    with pytest.raises(IndexError):
        steps.replay().wait()


def test_heavy_launches_are_submitted_sooner_after_a_wait(device, monkeypatch):
    shared = device._engine.queue
    monkeypatch.setattr(shared, "light_work", 1e5)
    monkeypatch.setattr(queue, "PAUSE_SECONDS", 1000)
    monkeypatch.setattr(queue, "FIRST_HEAVY_PAUSE_SECONDS", 100)
    monkeypatch.setattr(queue, "PAUSE_STEP_SECONDS", 400)
    monkeypatch.setattr(shared, "_due", 0.0)
    light, heavy = (emc.zeros(size, device=device) for size in (4, 1 << 16))

    def pause_after(x):
        x += 1
        device.flush()
        return round(shared._due - queue.perf_counter(), -2)

    for _ in range(2):
        device.synchronize()
        pauses = [pause_after(x) for x in (heavy, light, heavy, heavy, heavy)]
        assert pauses == [100, 1000, 500, 900, 1000]
    assert_same(heavy, np.full(1 << 16, 8, np.float32))


def test_events(step):
    launch, y = step
    events = [launch() for _ in range(5)]
    while not events[2].done():
        pass

    async def last():
        await events[-1]

    asyncio.run(last())
    assert all(event.done() for event in events)
    events[0].wait(0)
    assert y[0].item() == 5
    with pytest.raises(emc.ArgumentError, match="timeout is -1"):
        events[0].wait(-1)


def test_many_reads_of_single_values(device, monkeypatch):
    monkeypatch.setattr(device._engine.queue, "_watches_memory", True)
    values = np.random.default_rng(0).integers(0, 256, 2048, np.uint8)
    values[::7] = 0xA7  # What a readback buffer holds until its value arrives.
    x = emc.asarray(values, device=device)
    for step in range(400):
        x += 3
        values += 3
        dtype = ["u1", "i2", "u8"][step % 3]
        assert x.view(dtype)[step % 256].item() == values.view(dtype)[step % 256]
        assert (
            x[5 * step : 5 * step + 9].numpy().tolist() == values[5 * step : 5 * step + 9].tolist()
        )


def test_a_timeout(vulkan):
    event = keep_busy(vulkan, 1)
    with pytest.raises(TimeoutError):
        event.wait(0.01)
    assert not event.done()
    event.wait()
    assert event.done()


@pytest.mark.posix
def test_ctrl_c_interrupts_a_wait():
    run_python("""
        import os, signal, threading
        device = emc.Device(backend="vulkan")
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        event = keep_busy(device, 2)
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            device.synchronize()
        assert not event.done()
        assert emc.ones(3, device=device).numpy().sum() == 3
    """)


@pytest.mark.posix
def test_interruptions_at_random_moments_leave_the_device_right(backend):
    run_python(f"""
        import random, signal
        device = emc.Device(backend="{backend}")
        kernel = emc.Kernel(SAXPY, device=device)
        def work(count):
            x = np.ones(count, np.float32)
            y = emc.asarray(x, device=device)
            for a in range(5):
                kernel.run(count, x, y, a)
            kernel.run(count, x, x, 1)
            assert (y.numpy() == 11).all() and (x == 2).all()
        sizes = [4, 4, 50_000, 600_000]
        list(map(work, sizes))
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        for _ in range(300):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-6, 2e-3))
                work(random.choice(sizes))
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                pass
            work(4)
        list(map(work, sizes))
    """)


def test_exit_with_work_in_flight(backend):
    code = f"""
        device = emc.Device(backend="{backend}")
        y = emc.zeros(64, np.uint32, device)
        emc.Kernel(BUSY, device=device).run(1 << 14, y, 1000)
    """
    for _ in range(3):  # With a cold cache, the driver is still compiling at exit.
        run_python(code, env={"MESA_SHADER_CACHE_DISABLE": "true"})


def test_memory_is_counted_and_cycles_are_collected_before_giving_up(backend):
    device = emc.Device(backend=backend, memory_limit="4MiB")
    cycle = [emc.ones(3 << 18, device=device)]
    cycle.append(cycle)
    assert device.memory().in_use == 3 << 20
    with pytest.raises(
        emc.OutOfMemoryError, match="2 MiB with 3 MiB in use: memory_limit is 4 MiB"
    ):
        emc.ones(2 << 18, device=device)
    del cycle
    a = emc.ones(2 << 18, device=device)
    assert_same(a, np.ones(2 << 18, np.float32))
    assert sum(device.memory()[:2]) <= 4 << 20


def test_when_the_driver_runs_out_caches_are_given_up_and_it_is_asked_again(device, monkeypatch):
    other = emc.Device(device.info)
    emc.ones(1 << 20, device=other).numpy()
    real = pool.Buffer

    def scarce(context, size):
        if other.memory().cached or size > 8 << 20:
            raise emc.OutOfMemoryError("the driver has no more memory")
        return real(context, size)

    monkeypatch.setattr(pool, "Buffer", scarce)
    assert emc.ones(1 << 20, device=device).numpy().all()
    with pytest.raises(emc.OutOfMemoryError, match="cannot allocate 16 MiB with 0 bytes in use"):
        emc.ones(4 << 20, device=device)
    assert emc.ones(3, device=device).numpy().all()


@pytest.mark.alone
def test_the_driver_really_running_out():
    """A card is filled up. An adapter that uses the host's memory gets little address space."""
    run_python("""
        import resource
        device = emc.Device(backend="vulkan")
        small = emc.ones(1000, device=device)
        small.numpy()
        if device.info.device_type != "discrete" and ON_DAWN:
            # The Mesa that Dawn needs never says that it has run out, but Dawn can pretend to.
            from emcompute.memory import pool
            from emcompute.webgpu.buffers import Buffer
            def limited(context, size):
                # A DawnFakeBufferOOMForTesting, which the binding leaves out.
                fake = context.ffi.new("uint32_t[]", [0, 0, 0x50040, 0, 0, 0, len(held) == 3])
                return Buffer(context, size, chain=context.ffi.cast("void *", fake))
            pool.Buffer = limited
        elif device.info.device_type != "discrete":
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            resource.setrlimit(resource.RLIMIT_AS, (used + (3 << 30), -1))
        held = []
        with pytest.raises(emc.OutOfMemoryError, match="cannot allocate 1 GiB with"):
            while len(held) < 1000:
                held.append(device._engine.allocate(1 << 30))
        held.clear()
        device.trim()
        assert small.numpy().all() and emc.ones(1 << 20, device=device).numpy().all()
    """)
