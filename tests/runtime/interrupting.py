"""Interrupts some work at each of its points in turn. Run it as a script, since a fault may hang.

The points are where Python runs signal handlers and finalizers: where a function starts, where a C
function returns, and, more than Python needs, at each line.
"""

import dis
import gc
import linecache
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from support import SAXPY, STRESS

import emcompute as emc

PACKAGE = str(Path(emc.__file__).parent)
#: Planning changes nothing that is shared, and has a hundred times as many points as the rest.
PURE = tuple(f"{PACKAGE}/{name}/" for name in ("ops", "graph", "plans", "compiler"))
PURE += tuple(f"{PACKAGE}/{name}.py" for name in ("core/symbols", "resident/rules"))
#: How often a place in the code is interrupted within one piece of work.
VISITS = 2 * STRESS


class Deadline(Exception):
    pass


def is_in_comprehension(frame):
    """There Python 3.12 skips a `with`'s exit for a tracer's exception, though not a handler's."""
    before, _, own = frame.f_code.co_code[max(frame.f_lasti - 2, 0) : frame.f_lasti + 1].ljust(3)
    return (dis.opname[before], dis.opname[own]) == ("SWAP", "FOR_ITER")


def at_point(work, handler, visits, seen):
    """Run `work`, and call `handler` at the first point that is still due. False if none is."""
    counts, fired = {}, []

    def point(frame, event):
        name = frame.f_code.co_filename
        if fired or not name.startswith(PACKAGE) or name.startswith(PURE):
            return
        # Python runs no handler while it leaves a `with` or an `except`, and could not recover.
        line = linecache.getline(name, frame.f_lineno).lstrip()
        if event == "line" and (line.startswith("with ") or sys.exception()):
            return
        if event == "line" and is_in_comprehension(frame):
            return
        place = frame.f_code, frame.f_lasti, event
        counts[place] = count = counts.get(place, 0) + 1
        if count <= visits and (place, count) not in seen:
            seen.add((place, count))
            fired.append(place)
            handler()

    def trace(frame, event, _):
        if event in ("call", "line"):
            point(frame, event)
        return trace

    sys.setprofile(lambda frame, event, _: event == "c_return" and point(frame, event))
    sys.settrace(trace)
    try:
        work()
    except Deadline:
        pass
    finally:
        sys.settrace(None)
        sys.setprofile(None)
    return bool(fired)


class Scene:
    def __init__(self, backend):
        self.device = device = emc.Device(backend=backend, memory_limit="16MiB")
        self.kernel = emc.Kernel(SAXPY, device=device)
        self.pair, self.other = (emc.zeros((2, 4), np.int32, device) for _ in "ab")
        self.ones, self.picks = emc.ones(4, device=device), emc.arange(2, device=device)
        self.fused = emc.fuse(lambda x: x - x.mean(keepdims=True) + 1)
        self.numbers = iter(range(1, 10**6))
        self.handled, self.bystander = 0, ThreadPoolExecutor(1)

        self.counts = emc.zeros(2, np.int64, device)
        self.least = self.most = [0, 0]

    def operations(self):
        number = next(self.numbers)  # A new one each time needs a page for its uniform.
        self.pair += number
        assert (self.ones * number).sum().item() == 4 * number
        assert self.fused(self.ones).numpy().tolist() == [1] * 4

    def deferred(self):
        """Each write takes effect once, or if it is interrupted at most once."""
        before = self.counts.tolist()
        self.least, self.most = before, before
        for key in (0, 0, 1, slice(None), slice(1, None)):
            self.most = np.add(self.most, np.isin(range(2), np.arange(2)[key])).tolist()
            self.counts[key] += self.picks[1] * 1
            self.least = self.most
        kept = self.counts * 2
        kept += 1
        assert (self.counts.tolist(), kept.tolist()) == (self.most, [2 * n + 1 for n in self.most])

    def transfers(self, count=150_000):
        values = np.full(count, next(self.numbers), np.float32)
        assert (emc.asarray(values, device=self.device).numpy() == values).all()

    def large_transfers(self):
        self.transfers(600_000)

    def kernels(self):
        self.device.synchronize()
        host, resident = np.ones(4, np.float32), emc.zeros(4, device=self.device)
        self.kernel.run(4, host, host, 2)
        self.kernel.run(4, self.ones, resident, 5).wait(60)
        assert host.tolist() == [3] * 4
        assert (emc.take(resident, self.picks) + 1).numpy().tolist() == [6, 6]

    def captures(self):
        with emc.record() as steps:
            self.pair += 1
            result = self.ones * 2 + 1
        with emc.profile() as profile:
            steps.replay()
        assert result.numpy().tolist() == [3] * 4
        assert len(profile.launches) >= 2
        self.device.trim()

    def use(self):
        """What a handler does: it writes, reads and plans, and must see all that was queued."""
        self.handled += 1
        self.other += 1
        assert (self.other[:, : 1 + self.handled % 4].numpy() == self.handled).all()
        assert len(np.unique(self.pair.numpy())) == 1
        self.transfers(3)

    def check(self):
        assert len(np.unique(self.pair.numpy())) == 1  # An operation is whole or absent.
        assert self.counts.tolist() in (self.least, self.most)
        self.operations()
        self.transfers()
        assert self.bystander.submit(self.ones.tolist).result(60) == [1] * 4  # No lock is held.


def main(backend, name, how):
    scene, seen = Scene(backend), set()
    work = getattr(scene, name)

    class Finalized:
        def __del__(self):
            try:
                scene.use()
            except BaseException as error:
                failures.append(error)

    def interrupt():
        if how == "raises":
            raise Deadline
        Finalized()

    failures = []
    work(), work(), scene.check()
    baseline = scene.device.memory().in_use
    while at_point(work, interrupt, VISITS, seen):
        if failures:
            raise failures[0]
        scene.check() if how == "raises" else work()
    gc.collect()
    scene.device.trim()
    assert scene.device.memory()[:2] == (baseline, 0)
    print(len(seen))


if __name__ == "__main__":
    main(*sys.argv[1:])
