"""Deferred work gives what step-by-step work and NumPy give, in fewer launches."""

import contextlib
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from graph.programs import DTYPES, random_program
from support import ON_DAWN, STRESS, assert_same, mostly_slow, wgsl, whole_numbers

import emcompute as emc
import emcompute.numpy as enp
from emcompute.core.caches import Cache
from emcompute.core.generalizing import Generalizer
from emcompute.plans.planner import Planner
from emcompute.resident import deferral

BUMP = wgsl("if id.x < arrayLength(&x) { x[id.x] += 1.0; }", x="w array<f32>")
NUMBER = wgsl("x[i] += f32(i);", x="w array<f32>")


class OnDevice:
    """`emcompute.numpy`, making its arrays on one device."""

    def __init__(self, device):
        self.ones = lambda *given: enp.ones(*given, device=device)

    def __getattr__(self, name):
        return getattr(enp, name)


def run(program, device, is_recorded=False):
    kernel = emc.Kernel(BUMP, device=device)
    scope = {name: emc.asarray(x, device=device) for name, x in program.inputs.items()}
    scope |= {"np": OnDevice(device), "bump": lambda x: kernel.run(x.size, x)}
    for has_count, lines in itertools.groupby(program.lines, lambda line: "!= 1]" in line):
        with emc.record() if is_recorded and not has_count else contextlib.nullcontext() as steps:
            exec("\n".join(lines), scope)
        if steps:
            steps.replay()
    return scope


def check(program, scope):
    for name in program.names:
        found, expected = scope[name].numpy(), program.scope[name]
        assert found.dtype == expected.dtype, (name, program.lines)
        np.testing.assert_array_equal(found, expected, f"{name} after\n" + "\n".join(program.lines))


@pytest.mark.parametrize("seed", mostly_slow(range(28 * STRESS), 3))
def test_random_programs(backend, seed):
    """In turn: as they are, a step at a time, recorded, and while another thread forces the
    work."""
    program, way = random_program(seed), seed // 2 % 4
    with emc.Device(backend=backend, limits="webgpu" if seed % 3 == 0 else None) as device:
        with pytest.MonkeyPatch.context() as patch, forced(device, way == 3):
            if way == 1:
                patch.setattr(deferral, "_LONG", 0)
                patch.setattr(deferral, "_TOO_LONG", 1)
            scope = run(program, device, is_recorded=way == 2)
        check(program, scope)


@contextlib.contextmanager
def forced(device, is_on):
    stop = threading.Event()

    def force():
        while is_on and not stop.wait(0.0005):
            device.flush()

    with ThreadPoolExecutor(1) as pool:
        try:
            running = pool.submit(force)
            yield
        finally:
            stop.set()
        running.result()


def launches(work):
    with emc.profile() as profile:
        result = work()
    return result, len(profile.launches)


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


#: Statements on `a` and `b` of 8 x 9, which leave `r`, and their launches.
FUSED = {
    "r = np.sqrt(a * a + b * b) - 1": 1,
    "r = softmax(a * 0.01)": 1,
    "r = (a - a.mean(1)[:, None]) / np.sqrt(a.var(1, keepdims=True) + 1)": 1,
    "t = a * b; r = t + 1, t * 2, t > 3; del t": 1,
    "r = (a + b) * (a + b)": 1,
    "a * b; (a + b).sum(); r = a": 0,
    "b[1:-1, 1:-1] = (a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:]) / 3; r = b": 1,
    "a[1:] = a[:-1] * 2 + a[1:] - a[::-1][1:]; r = a": 2,
    "a += b * 2 + 1; r = a": 1,
    "a[2:5] -= b[:3] * b[3:6]; r = a": 1,
    "a[a * b > 9] = 1; r = a": 1,
    "r = a * 2; r += b; r *= r; r[r > 50] = 0": 1,
    "r = np.concatenate([a * 2 + 1, b[1:] * b[1:] - a[1:]])": 2,
    "r = np.pad(a * 2 + b, 1)": 2,
    "r = np.roll(a * 2 + b, 2, 0)": 2,
    "r = np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a[::-1], 4, 1) * b": 1,
    "b[1:] -= np.roll(a[1:], -2, 1); r = b": 1,
    "a += np.roll(a, 1, 1); r = a": 2,
    "r = (np.roll(a, 1, 1) * b).sum(1)": 2,
    "r = np.roll(a, 1, 1) * b, a - b.sum(1, keepdims=True)": 2,
    "r = a[0]\nfor _ in range(6): r = r + np.sin(r[None] - r[:, None]).mean(1)": 6,
    "r = (a * b).argmax(1); r = r[:, None] == r": 2,
    "r = np.maximum(a @ b[0] + 1, 0)": 1,
    "r = (a.T * 2 + b.T).T[::2] + 1": 1,
    "for i in range(1, 9): a[0, i] += a[0, i - 1] * b[1, i]\nr = a": 1,
    "r = 0\nfor i in range(8): r += a[i, i] * b[i, 0]": 1,
}
#: These bind parts of one array that lie apart, which on Dawn takes another launch.
APART = {
    "r = np.concatenate([a * 2 + 1, b * b - a])": 1,
    "r = np.stack([a * 2 + 1, b * b - a, a * 2 - 1], -1)": 1,
    "a[0] = a[1] + a[2]; r = a": 1,
    "a[:, 3] = a[:, 2] * 2 + a[:, 1]; r = a": 1,
    "a[4, 3] -= a[4, :3] @ a[:3, 3]; r = a": 1,
}


@pytest.mark.parametrize("code", FUSED | APART)
def test_launches(device, code):
    host = {name: whole_numbers((8, 9), seed) // 100 for seed, name in enumerate("ab")}
    scope = {name: emc.asarray(values, device=device) for name, values in host.items()}
    scope |= {"np": enp, "softmax": softmax}
    _, count = launches(lambda: exec(code, scope))
    exec(code, host := {"np": np, "softmax": softmax, **host})
    found, expected = (x["r"] if type(x["r"]) is tuple else (x["r"],) for x in (scope, host))
    for pair in zip(found, expected, strict=True):
        np.testing.assert_allclose(*pair, 1e-5, 1e-5)
    assert count == (FUSED | APART)[code] or (code in APART and ON_DAWN)


def test_an_expensive_step_is_not_repeated_for_each_place_that_it_is_broadcast_to(vulkan):
    host = np.linspace(0, 9, 1024, dtype="f4")
    x = emc.asarray(host, device=vulkan)
    for function, expected in [(np.sin, 2), (np.abs, 1)]:
        found, count = launches(lambda: function(x)[:, None] * x)  # noqa: B023
        np.testing.assert_allclose(found, function(host)[:, None] * host, 1e-5, 1e-5)
        assert count == expected


def test_each_step_in_float16_is_rounded(device):
    host = np.float16([1, 1024, 2048, 60000, 3e-4])
    x = emc.asarray(host, device=device)
    for work in [
        lambda v: v + 0.5 - v,
        lambda v: v * 4 / 4,
        lambda v: v * v * 1000,
        lambda v: (v.astype("f4") + 0.25).astype("f2").astype("f4"),
        lambda v: v[:3].sum() - v[1:3].sum(),
    ]:
        with np.errstate(all="ignore"):
            assert_same(work(x), np.asarray(work(host)))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_result_has_the_same_bits_however_its_steps_were_grouped(device, dtype):
    a = emc.asarray(np.random.default_rng(0).normal(size=40).astype(dtype), device=device)

    def formula(x, step):
        return step(step(emc.tanh(step(step(x * x) + 0.1))) / step(x - 3))

    def alone(x):
        emc.eval(x)
        return x

    expected, elements = formula(a, alone).numpy(), emc.zeros(40, dtype, device)
    assert_same(formula(a, lambda x: x), expected)
    for i in range(40):
        elements[i] = formula(a[i], lambda x: x)
    assert_same(elements, expected)


@pytest.mark.parametrize("dtype", mostly_slow(DTYPES, 5))
def test_runs_of_steps_on_single_elements(device, dtype):
    def work(a, b):
        kept = []
        for i in range(1, 30):
            a[i] += a[i - 1] * b[i % 3]
            b[i % 3], a[i - 1] = a[i] != b[0], b[1]
            kept += [a[i] + a[0]] * (i % 7 == 0)
            a[i - 1] = 1
        return [a, b, *kept]

    host = [(np.arange(n) % 2).astype(dtype) for n in (30, 3)]
    found, count = launches(lambda: work(*[emc.asarray(x, device=device) for x in host]))
    for pair in zip(found, work(*host), strict=True):
        assert_same(pair[0], np.asarray(pair[1]))
    assert count < 20 or device._engine.target.dialect.emulates_floats(np.dtype(dtype))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_results_keep_the_order_of_their_operands(vulkan, order):
    host = whole_numbers((3, 4, 5)).transpose(order)
    x = emc.asarray(host.base, device=vulkan).reshape(3, 4, 5).transpose(order)
    for work in (lambda v: v * 2, lambda v: v.astype("i2"), lambda v: v[::-1] + v[0], np.exp):
        found, expected = work(x / 999), work(host / 999)
        assert found.strides == expected.strides
        np.testing.assert_allclose(pickle.loads(pickle.dumps(found)), expected, 1e-5, 1e-6)
    for work in [
        lambda xp, v: xp.zeros_like(v[::-1, :, 1:]),
        lambda xp, v: xp.ones_like(v, "i2", shape=(4, 3, 2)),
        lambda xp, v: xp.full_like(v, 7, order="A"),
        lambda xp, v: xp.full_like(v, v[0, 0]),
        lambda xp, v: v[:, ::2].copy("K"),
        lambda xp, v: xp.copy(v),
    ]:
        found, expected = work(emc, x), work(np, host)
        assert (found.strides, found.tolist()) == (expected.strides, expected.tolist())
    for found in (x.copy(), x.astype("f8", order="C"), emc.add(x, 1, order="C")):
        assert found.strides == np.empty(x.shape, found.dtype).strides
    emc.Kernel(NUMBER, device=vulkan).run(60, result := x * 2)
    assert_same(result, host * 2 + np.arange(60, dtype="f4").reshape(x.shape))


def test_reducing_an_axis_of_one_element_does_not_depend_on_the_order_in_memory(vulkan):
    host = whole_numbers((3, 4, 1), 1).astype("i2").transpose(1, 2, 0)
    x = emc.asarray(host.transpose(2, 0, 1), device=vulkan).transpose(1, 2, 0)
    for axis, name in itertools.product(range(3), ("sum", "max", "any")):
        assert_same(*[getattr(each, name)(axis, keepdims=True) for each in (x, host)])


def test_new_lengths_and_offsets_are_not_planned_again(vulkan, monkeypatch):
    host = whole_numbers((300, 300)) // 100
    a, planned = emc.asarray(host, device=vulkan), []
    monkeypatch.setattr(Generalizer, "answer", Generalizer.answer.__wrapped__)
    finish = Planner.finish
    monkeypatch.setattr(Planner, "finish", lambda *given: planned.append(1) or finish(*given))
    for work in [
        lambda x, i: x[0, :i] * 2,
        lambda x, i: x[i] + x[i - 1],
        lambda x, i: x[0, :i] @ x[:i],
        lambda x, i: (x[:i, 1] - x[1, :i]).mean(),
        lambda x, i: x[:i, :i].copy(),
        lambda x, i: np.concatenate([x[0, :i], x[1, :3]]),
        lambda x, i: np.roll(x[0, :i], 1),
        lambda x, i: x[0, :i].var(ddof=1),
        lambda x, i: np.full((i, 3), 2.5, like=x),
        lambda x, i: np.arange(i, like=x),
        lambda x, i: np.diag(x[0, :i]),
        lambda x, i: x[0, :i][x[1, :i] % 2 == 0].copy(),
    ]:
        planned.clear()
        for i in range(2, 300):
            np.testing.assert_allclose(work(a, i), work(host, i), 1e-6)
        assert 0 < len(planned) < 60


@pytest.mark.parametrize(
    "step",
    [
        "x = 0.5 * x * (1 - x) + y; log.append(x.mean())",
        "y = y - 0.01 * x; x = x + 0.01 * y; log.append((x * x + y * y).max())",
        "x = x * y + 1; x = x / np.linalg.norm(x)",
        "w = w - 0.01 * (a @ w - 1) @ a",
        "g = a @ w - 1; m = 0.9 * m + 0.1 * g; w = w - 0.01 * m / np.sqrt(m * m + 1)",
        "x, y = 2 * x - y + 0.1 * (np.roll(x, 1) + np.roll(x, -1) - 2 * x), x",
    ],
)
def test_the_kernels_of_a_loop_do_not_each_start_from_its_first_round(vulkan, step):
    rng = np.random.default_rng(0)
    shapes = {"x": 20_000, "y": 20_000, "a": (64, 64), "w": 64, "m": 64}
    host = {name: rng.random(shape, "f4") / 4 for name, shape in shapes.items()}
    scope = {name: emc.asarray(values, device=vulkan) for name, values in host.items()}
    loop = f"log = []\nfor _ in range(40): {step}"
    with emc.profile() as profile:
        exec(loop, scope := scope | {"np": enp})
    exec(loop, host := host | {"np": np})
    for name in (*shapes, "log"):
        np.testing.assert_allclose(np.array(scope[name]), host[name], 1e-4, 1e-4)
    assert len(profile.compilations) <= 10
    assert len(profile.launches) <= 100


def test_a_full_cache_drops_only_its_oldest_entry():
    cache = Cache(3)
    for key in "abcd":
        cache.keep(key, 0)
    assert list(cache) == ["b", "c", "d"]


def test_mistakes_are_raised_on_their_own_line(vulkan):
    limits = {"max_storage_buffer_binding_size": 1024, "max_buffer_size": 1 << 20}
    small = emc.Device(backend="vulkan", limits=limits)
    x = emc.ones(1000, device=small) * 2
    for error, work in [
        (emc.ArgumentError, lambda: x + x[1:]),
        (emc.ArgumentError, lambda: x.__iadd__(1j)),
        (emc.LimitError, lambda: x[:, None] * x),
    ]:
        with pytest.raises(error):
            work()
    assert x.sum().item() == 2000


def test_nothing_is_lost_when_memory_runs_out():
    device = emc.Device(backend="vulkan", memory_limit="3500KiB")
    x, small = emc.ones(1 << 18, device=device), emc.ones(4, device=device)
    other = emc.ones(1 << 19, device=device)
    y = x * 3
    z = y + 1
    for _ in range(2):
        with pytest.raises(emc.OutOfMemoryError):
            y.numpy()
        small += 1  # Other work goes on.
    assert small.tolist() == [3] * 4
    x[0] = 5  # It has to wait for `y`, which reads `x`.
    with pytest.raises(emc.OutOfMemoryError):
        x.numpy()
    del other, y
    assert (z[:2].tolist(), x[:2].tolist()) == ([4, 4], [5, 1])


def test_steps_that_cannot_be_planned_together_do_not_hold_up_the_device(vulkan, monkeypatch):
    real = deferral.new_plan
    monkeypatch.setattr(deferral, "new_plan", lambda e, x: 1 / 0 if x.steps[1:] else real(e, x))
    result = emc.ones(3, device=vulkan) * 2 + 1
    with pytest.raises(ZeroDivisionError):
        result.numpy()
    assert result.tolist() == [3] * 3


def test_a_temporary_that_is_fused_needs_no_memory():
    device = emc.Device(backend="vulkan", memory_limit="1MiB")
    x = emc.ones(2000, device=device)
    total = ((x[:, None] + x) * 2).sum()  # Not in the assertion, which keeps its parts.
    assert total.item() == 16e6


def test_a_result_that_is_dropped_still_serves_steps_that_wait_elsewhere(vulkan):
    x = emc.ones(4, device=vulkan)
    before = x * 2
    with ThreadPoolExecutor(1) as pool, emc.record() as steps:
        result, inner = before + 1, x * 5
        outside = pool.submit(inner.__mul__, 0).result()
        del before, inner
    steps.replay()
    assert (result.tolist(), outside.tolist()) == ([3] * 4, [0] * 4)


def test_a_loop_that_never_reads_stays_bounded(vulkan):
    total, values = emc.zeros(1 << 16, device=vulkan), np.ones(1 << 16, np.float32)
    for _ in range(100):
        total = total + emc.asarray(values, device=vulkan)
    for _ in range(5000):
        total = total * 1 + 1
        assert len(vulkan._engine.backlog.steps) < 300
    assert total[0].item() == 5100
    assert vulkan.memory().peak < 5 * values.nbytes
    assert len(vulkan._engine.plans) < 12


def test_a_profile_lists_transfers_and_compilations(vulkan):
    totals = []
    with emc.profile() as first:
        x = emc.asarray(np.ones(100, np.float32), device=vulkan)
        emc.Kernel(BUMP, name="bump", device=vulkan).run(100, x)
        totals.append((x * x).sum().item())
    with emc.profile() as second:
        totals.append((x * x).sum().item())
    assert totals == [400, 400]
    assert first.transfers == [("upload", 400), ("download", 4)]
    assert [each.name for each in first.compilations] == ["bump", "sum"]
    assert all(each.seconds > 0 for each in first.compilations)
    assert (second.transfers, second.compilations) == ([("download", 4)], [])


def test_a_profile_times_only_its_own_thread(vulkan):
    x = emc.ones(4, device=vulkan)
    before = x + 1
    with ThreadPoolExecutor(1) as pool, emc.profile() as profile:
        own = emc.sqrt(before)
        other = pool.submit(lambda: emc.exp(own)).result()
        emc.eval(other)
    assert [launch.name for launch in profile.launches] == ["sqrt"]
    np.testing.assert_allclose(other, np.exp(np.sqrt(2)), 1e-6)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.__iadd__(1),
        lambda x: x.write(np.arange(1, 2001, dtype="f4")),
        lambda x: emc.add.at(x, np.arange(2000), 1),
        lambda x: emc.Kernel(BUMP, device=x.device).run(2000, x),
        lambda x: [x.__setitem__(i, x[i] + 1) for i in range(2000)],
    ],
)
@pytest.mark.parametrize("is_replayed", [False, True])
def test_what_has_been_read_is_remembered_only_until_it_is_written(vulkan, write, is_replayed):
    x = emc.arange(2000, dtype="f4", device=vulkan)
    with emc.record() as steps:
        x += 1
    with emc.profile() as profile:
        before = [x[i].item() for i in range(2000)], [len(emc.flatnonzero(x)) for _ in range(3)]
    assert before == (list(range(2000)), [1999] * 3)
    assert len(profile.transfers) < 6
    assert x[1999].item() == x[1999].item() == 1999
    steps.replay() if is_replayed else write(x)
    assert (x[1999].item(), x[0].item(), len(emc.flatnonzero(x))) == (2000, 1, 2000)


def test_a_mask_is_scanned_once_for_several_arrays_and_keeps_no_memory_after_it(vulkan):
    values = whole_numbers(3000)
    x = emc.asarray(values, device=vulkan)
    before, mask, launches = vulkan.memory().in_use, x > 0, []
    emc.eval(mask)
    for _ in range(2):
        with emc.profile() as profile:
            assert_same(x[mask], values[values > 0])
        launches.append(len(profile.launches))
    assert launches[0] > launches[1] == 1
    emc.flatnonzero(mask)[:] = 0
    assert_same(x[mask], values[values > 0])
    assert_same(x[::-1][mask[::-1]], values[values > 0][::-1])
    emc.logical_not(mask, out=mask)
    assert_same(x[mask], values[values <= 0])
    del mask
    assert vulkan.memory().in_use == before


@pytest.mark.parametrize(
    "gather", [lambda x, i: x[i], emc.take, lambda x, i: emc.take_along_axis(x, i, 0)]
)
def test_indices_that_are_used_again_and_again_are_checked_once(vulkan, gather):
    x, picks = emc.arange(10, 20, device=vulkan), emc.asarray([9, -10, 3], device=vulkan)
    marks, faulty = vulkan._engine.faults.marks, gather(x, picks + 1)
    results = [gather(x, picks) for _ in range(40)]  # None of them raises the earlier fault.
    with pytest.raises(emc.BoundsError):
        faulty.numpy()
    assert [each.tolist() for each in results] == [[19, 10, 13]] * 40
    result = gather(x, picks[:2])
    assert (result._view.allocation.buffer in marks, result.tolist()) == (False, [19, 10])
    with pytest.raises(emc.BoundsError, match="axis of 9"):
        gather(x[1:], picks).numpy()
    with emc.record() as steps:
        recorded = gather(x, picks)
    picks[2] = 10
    for work in (lambda: gather(x, picks), lambda: steps.replay() and recorded):
        with pytest.raises(emc.BoundsError, match="index 10"):
            work().numpy()
