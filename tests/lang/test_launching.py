"""When a kernel is compiled, and where it can be used."""

import collections
import dataclasses
import gc
import math
import pickle
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
from support import run

import emcompute as emc
from emcompute import lang

FACTOR = 2
OFFSETS, SETTINGS = np.zeros(5, np.int32), SimpleNamespace(extra=[0])


@emc.kernel
def saxpy(x, y, a):
    i = lang.thread_id()
    y[i] += a * x[i]


def test_new_values_and_lengths_compile_nothing(vulkan):
    with emc.profile() as profile:
        for dtype in ("f4", "i4", "f4"):
            for n, a in [(1, 2), (3, -5), (1000, 0), (77, 2**17), (1, 7)]:
                x, y = emc.arange(n, dtype=dtype, device=vulkan), emc.ones(n, dtype, vulkan)
                saxpy.run(n, x, y, a)
                assert y.tolist() == [1 + a * i for i in range(n)]
    assert [each.name for each in profile.compilations].count("saxpy") == 2


def shifted(x, out, n):
    i = lang.thread_id()
    if 0 < i < n - 1:
        out[i] = x[i - 1] + x[i + 1] + x[2]


def test_a_check_that_a_launchs_sizes_make_needless_is_made_on_the_host(vulkan):
    kernel, x, out = emc.kernel(shifted), emc.ones(9, device=vulkan), emc.zeros(9, device=vulkan)
    with emc.profile() as profile:
        for n in (9, 5, -7):
            kernel.run(20, x, out, n)
            assert not vulkan._engine.faults.marks
        for arguments in [(x, out, 10), (x[:2], out, 3), (x, out[:7], 9), (x, out, 2**31 - 1)]:
            with pytest.raises(emc.BoundsError):
                kernel.run(20, *arguments).wait()
        kernel.run(3, x, out, 2**31 - 1).wait()
        kernel.run(20, x, out, 9).wait()
    assert out[:8].tolist() == [0] + [3] * 7
    assert [each.name for each in profile.compilations].count("shifted") == 2


@pytest.mark.parametrize("checks", ["bounds", "debug"])
def test_surplus_threads_raise_nothing(device, checks):
    @emc.kernel(checks=checks)
    def total(x, out):
        out[0] = lang.workgroup_sum(x[lang.thread_id() * 100])

    total.run(3, emc.ones(201, device=device), out := emc.zeros(1, device=device))
    assert out.item() == 3


def test_constants_of_unusual_kinds_are_never_stale(vulkan):
    class Lookup:
        value = 1

        def __getitem__(self, _):
            return self.value

    class Options(dict):
        def __init__(self, value):
            self.value = value

    record, lookup, options = np.ones(1, [("value", "i4")])[0], Lookup(), Options(1)

    @emc.kernel
    def fill(out):
        out[0], out[1], out[2] = record["value"], lookup["value"], options.value

    def found():
        fill.run(1, out := emc.zeros(3, np.int32, vulkan))
        return out.tolist()

    assert found() == [1, 1, 1]
    record["value"] = 2
    assert found() == [2, 1, 1]
    lookup.value = 3
    assert found() == [2, 3, 1]
    options = Options(4)
    assert found() == [2, 3, 4]


def test_what_an_object_decides_is_never_stale(vulkan):
    @dataclasses.dataclass
    class Mode:
        level: int

        def __bool__(self):
            return self.level > 2

    mode, fast, known = Mode(0), Mode(1), [Mode(2)]

    @emc.kernel
    def fill(out):
        out[0], out[1], out[2] = mode == fast, mode in known, 1 if mode else 0

    for mode.level, expected in enumerate([[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]):
        fill.run(1, out := emc.zeros(3, np.int32, vulkan))
        assert out.tolist() == expected


def test_what_a_kernel_cannot_watch_or_run_is_refused(vulkan):
    table = np.ones(20_000, "f4")

    class Range(collections.namedtuple("Range", "count")):
        is_empty = property(lambda self: self.count == 0)

    def helper(values=table):
        return values[3]

    @emc.kernel
    def fill(out, given):
        out[0] = helper() if given is None else given.is_empty

    for given, message in [(None, "could change unseen"), (Range(0), "cannot run the property")]:
        with pytest.raises(emc.CompileError, match=message):
            fill.run(1, emc.zeros(1, device=vulkan), given)


def test_annotated_digits_and_a_rows_nan_are_kept(vulkan):
    @emc.kernel
    def fill(out, rows, time: np.float64):
        out[0], out[1], out[2] = time - 1e9, rows[0].max(), rows[0].min()

    fill.run(1, out := emc.zeros(3, device=vulkan), np.float32([[1, np.nan, 3]]), 1e9 + 1)
    np.testing.assert_array_equal(out.numpy(), [1, np.nan, np.nan])


def test_a_barrier_orders_a_store_before_an_atomic():
    @emc.kernel
    def count(total):
        if lang.local_id() == 0:
            total[0] = 0
        lang.barrier()
        lang.atomic_add(total, 0, 1)

    count.run(256, total := emc.full(1, 9, np.int32))
    assert (total.item(), "storageBarrier" in count.wgsl(total)) == (256, True)


def test_a_barrier_before_the_only_store_spares_the_buffers():
    """A storage barrier makes a tree reduction three times as slow."""

    @emc.kernel
    def turn(x, out):
        tile, own = lang.shared(256, x.dtype), lang.local_id()
        tile[own] = x[own]
        lang.barrier()
        out[own] = tile[255 - own]

    turn.run(256, x := emc.arange(256), out := emc.zeros_like(x))
    assert (out.tolist(), "storageBarrier" in turn.wgsl(x, out)) == (x.tolist()[::-1], False)


def test_a_flag_that_every_thread_sets_is_never_seen_clear(vulkan):
    @emc.kernel
    def mark(flag, seen):
        flag[0] = True
        seen[lang.thread_id()] = flag[0]

    mark.run(1 << 22, emc.ones(1, bool, vulkan), seen := emc.zeros(1 << 22, bool, vulkan))
    assert seen.all()


def test_a_constant_that_has_changed_is_never_stale(vulkan, monkeypatch):
    step, chosen = 0, set()

    def helper(i, more=0, *, last=0):
        return OFFSETS[i] * FACTOR + more + last + (i in chosen)

    @emc.kernel
    def fill(out):
        out[lang.thread_id()] = helper(lang.thread_id()) + step + SETTINGS.extra[0] + abs(0)

    def found():
        fill.run(5, out)
        return out.tolist()

    module, out = sys.modules[__name__], emc.zeros(5, np.int32, vulkan)
    monkeypatch.setattr(module, "OFFSETS", np.arange(5))
    monkeypatch.setattr(module, "SETTINGS", SimpleNamespace(extra=[0]))
    assert found() == found() == [0, 2, 4, 6, 8]
    monkeypatch.setattr(module, "FACTOR", 3)
    assert found()[4] == 12
    OFFSETS[4] = 10
    assert found()[4] == 30
    step = 1
    assert found()[4] == 31
    SETTINGS.extra[0] = 100
    assert found()[4] == 131
    helper.__defaults__ = (1000,)
    assert found()[4] == 1131
    monkeypatch.setitem(globals(), "abs", math.exp)
    assert found()[4] == 1132
    helper.__kwdefaults__["last"] = 10
    assert found()[4] == 1142
    chosen.add(4)
    assert found()[4] == 1143


def test_in_a_recording_and_between_deferred_steps(device):
    x, y = emc.ones(4, device=device) * 2, emc.zeros(4, device=device)
    before = y + 1
    with emc.record() as steps:
        saxpy.run(4, x + 1, y, 2)
        saxpy.run(2, np.float32([1, 2]), y[2:], 1)
        with pytest.raises(emc.ArgumentError, match="cannot be recorded"):
            saxpy.run(4, x, np.ones(4), 1)
    steps.replay(3)
    assert (before.tolist(), y.tolist()) == ([1] * 4, [18, 18, 21, 24])


def test_the_same_array_twice_is_one_memory(device):
    @emc.kernel
    def chain(a, b):
        a[0] = 5
        b[1] = b[0] + 1

    for x in (emc.zeros(2, device=device), np.zeros(2)):
        chain.run(1, x, x)
        assert x.tolist() == [5, 6]
    x, y = (emc.zeros(2, device=device) for _ in "xy")
    for pair, expected in [((x, y), [0, 1]), ((y, y), [5, 6]), ((x, x[::-1]), [7, 6])]:
        x[1] = 6
        chain.run(1, *pair)
        assert (x if pair[1].strides[0] < 0 else y).tolist() == expected


def test_a_part_of_a_buffer_that_is_larger_than_a_binding():
    device = emc.Device(backend="vulkan", limits={"max_storage_buffer_binding_size": 4096})
    x, y = emc.arange(5000, dtype="f4", device=device), emc.zeros(5000, device=device)
    for start in (0, 1001, 4900):
        saxpy.run(100, x[start : start + 100][::-1], y[start : start + 100], 1)
        assert y[start : start + 100].tolist() == list(range(start + 99, start - 1, -1))
    with pytest.raises(emc.LimitError, match="parts of it"):
        saxpy.run(1, x, y, 1)


def test_empty_arrays(device):
    @emc.kernel
    def last(x, out):
        out[0] = x[len(x) - 1] if len(x) else -1

    for values, expected in ([1.0, 2.0], 2), ([], -1):
        last.run(1, emc.asarray(values, device=device), out := emc.zeros(1, device=device))
        assert out.item() == expected


def test_a_fused_function_updates_the_host_array_that_a_kernel_writes():
    twice = emc.fuse(lambda x, y: saxpy.run(2, x, y, 2))
    for _ in range(3):
        twice(np.ones(2), y := np.zeros(2))
        assert y.tolist() == [2, 2]


def test_a_kernel_keeps_no_device_alive():
    device = emc.Device(backend="vulkan")
    saxpy.run(1, *[emc.ones(1, device=device) for _ in "xy"], 1)
    engine = weakref.ref(device._engine)
    del device
    gc.collect()
    assert engine() is None


def test_the_source_has_the_users_names_and_runs_by_itself(device):
    x, y = (emc.arange(3.0, device=device) for _ in "xy")
    source = saxpy.wgsl(x, y, 0.5)
    assert all(part in source for part in ("y[i] =", "params.a", "// 26: y[i] += a * x[i]"))
    kernel, params = emc.Kernel(source, device=device), {"x_shape0": 3, "y_shape0": 3, "a": 2}
    kernel.run(3, params | {"threads0": 3}, x, y)
    assert y.tolist() == [0, 3, 6]
    with pytest.raises(emc.KernelAssertionError, match="with 3 and 3"):
        kernel.run(4, params | {"threads0": 4}, x, y).wait()


def test_a_pickle_needs_no_source_file(tmp_path):
    (tmp_path / "maker.py").write_text(
        "import math, pickle, numpy as np, emcompute as emc\nfrom emcompute import lang\n"
        "def root(x, by=1):\n    return math.sqrt(x) * by\n"
        "def make(table):\n    @emc.kernel(workgroup_size=2)\n    def k(x: np.ndarray):\n"
        "        x[lang.thread_id()] = root(table[lang.thread_id()])\n    return k\n"
        "open('stored', 'wb').write(pickle.dumps(make([1, 4, 9, 16, 25])))"
    )
    run([sys.executable, "maker.py"], cwd=tmp_path)
    (tmp_path / "maker.py").unlink()
    kernel = pickle.loads(pickle.dumps(pickle.loads((tmp_path / "stored").read_bytes())))
    kernel.run(5, x := np.zeros(5, np.float32))
    assert x.tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(emc.BoundsError, match=r"(?s)maker.py:8:.*root\(table"):
        kernel.run(6, np.zeros(6))


@pytest.mark.slow
def test_on_a_dask_worker(tmp_path):
    (tmp_path / "main.py").write_text(
        "import numpy as np, emcompute as emc\nfrom distributed import Client\n"
        "from emcompute import lang\n"
        "@emc.kernel\ndef square(x):\n    x[lang.thread_id()] **= 2\n"
        "def work(x):\n    square.run(len(x), x := x.copy())\n    return x.tolist()\n"
        "if __name__ == '__main__':\n"
        "    with Client(n_workers=1, dashboard_address=None) as client:\n"
        "        print(client.submit(work, np.arange(4)).result())"
    )
    assert run([sys.executable, "main.py"], cwd=tmp_path).stdout == "[0, 1, 4, 9]\n"
