"""GPUs that the tests do not have, as adapters that are made to behave like them."""

import copy
import dataclasses

import numpy as np
import pytest
from ops.samples import assert_close
from support import NO_DRIVERS, assert_same, run_python, wgsl, whole_numbers

import emcompute as emc
from emcompute import _platform
from emcompute.codegen import bits, fast_math
from emcompute.ir import Builder
from emcompute.plans import planner
from emcompute.runtime import pacing, queue, selection
from emcompute.webgpu import adapters

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def disguised(**changes):
    adapter = copy.copy(selection.choose(None, ("vulkan",), "high"))
    adapter.info = dataclasses.replace(adapter.info, **changes)
    return adapter


def offer(monkeypatch, primary, opengl=()):
    """Returns the families that are then searched."""
    searched, found = [], {"primary": list(primary), "opengl": list(opengl)}
    monkeypatch.setattr(
        selection, "find", lambda _, family: searched.append(family) or found[family]
    )
    monkeypatch.delenv("EMCOMPUTE_BACKEND", raising=False)
    return searched


# Metal


@pytest.fixture
def metal(monkeypatch):
    adapter = disguised(backend="metal")
    adapter.features = {k: v for k, v in adapter.features.items() if k != "shader-f64"}
    adapter.limits = adapter.limits | {"max_storage_buffers_per_shader_stage": 31}
    offer(monkeypatch, [adapter])
    return emc.Device()


@pytest.mark.wgpu
def test_storage_buffers_and_uniforms_share_metals_slots(metal):
    def kernel(uniforms):
        inputs = {f"x{n}": "u f32" if n < uniforms else "r f32" for n in range(19 + uniforms)}
        return emc.Kernel(wgsl(f"y = {' + '.join(inputs)};", **inputs, y="w f32"), device=metal)

    with pytest.raises(emc.LimitError, match="needs 31 storage buffers and uniforms.* has 30"):
        kernel(11)
    y = emc.zeros((), device=metal)
    kernel(10).run(1, *range(29), y)
    assert y.item() == sum(range(29))
    arrays = [emc.full(3, float(n), device=metal) for n in range(40)]
    assert emc.fuse(sum)(arrays).numpy().tolist() == [780] * 3


@pytest.fixture
def careless_compiler(monkeypatch):
    """Comparing or subtracting floats gives nonsense unless both are finite."""
    real = Builder.binary

    def binary(k, name, left, right):
        result = real(k, name, left, right)
        if name not in ("-", *fast_math.ORDERING):
            return result
        a, b = k._alike(name, left, right)
        if a.type.kind != "f" or a.type.width > 1:
            return result
        nonsense = ~result if result.type.kind == "b" else 0.0
        return k.select(bits.is_finite(k, a) & bits.is_finite(k, b), result, nonsense)

    monkeypatch.setattr(Builder, "binary", binary)
    planner._source.cache_clear()
    yield
    planner._source.cache_clear()


def check_infinities(device):
    edges = np.float32([0, -0.0, 1.5, -2, np.inf, -np.inf, np.nan])
    x, y = np.meshgrid(edges, edges)
    a, b = (emc.asarray(each, device=device) for each in (x, y))
    for name in (
        "less",
        "greater_equal",
        "equal",
        "not_equal",
        "maximum",
        "minimum",
        "subtract",
        "pow",
    ):
        assert_close(getattr(emc, name)(a, b), getattr(np, name)(x, y), 1e-5)
    for name in ("exp", "log", "tanh", "sqrt", "sign", "sin"):
        assert_close(getattr(emc, name)(a), getattr(np, name)(x), 1e-5)
    assert_same(a[:, :6].max(1), x[:, :6].max(1))
    for length in (5, 20_000):
        row = np.where(np.arange(length) < 4, np.float32(0), -np.inf)
        assert_close(emc.nn.softmax(emc.asarray(row, device=device)), np.exp(row) / 4, 1e-6)


def test_infinities_go_by_their_bits_under_fast_math(careless_compiler, vulkan, metal):
    check_infinities(metal)
    with pytest.raises(AssertionError):
        check_infinities(vulkan)


def test_doubles_are_emulated_on_long_integers(metal):
    a = np.float64([0.1, -2.5, 1e300, np.inf, np.nan])
    x = emc.asarray(a, device=metal)
    assert_close(x * x / 3 + x, a * a / 3 + a)
    assert_close(emc.log(x), np.log(a), 1e-15)
    assert_close(x.cumsum(), a.cumsum())
    assert metal._engine.target.dialect.emulates(a.dtype)


@pytest.mark.slow
def test_the_least_workgroups_that_webgpu_allows():
    least = {
        "max_compute_invocations_per_workgroup": 128,
        "max_compute_workgroup_storage_size": 16384,
    }
    a = np.random.default_rng(0).integers(0, 3000, 9000)
    with emc.Device(backend="opengl", limits=least) as device:
        x = emc.asarray(a, device=device)
        for length in (1000, 9000):
            assert_same(x[:length].argsort(), a[:length].argsort(kind="stable").astype(np.int32))
        assert_same(x.cumsum(), a.cumsum())
        assert_same(emc.bincount(x), np.bincount(a))


# Watchdogs


@pytest.fixture
def slow(monkeypatch, device):
    """A device whose submits may hold little work. `sent` has the work of each."""
    real, device.sent = queue.first_submit, []

    def first_submit(commands, budget):
        found = real(commands, budget)
        device.sent.append(found[1])
        return found

    monkeypatch.setattr(queue, "first_submit", first_submit)
    monkeypatch.setattr(queue, "SUBMIT_SECONDS", 0)
    monkeypatch.setattr(device._engine.queue, "budget", 4e6)
    monkeypatch.setattr(device._engine.queue, "light_work", 4e6 / queue.BATCH_COMMANDS)
    return device


def test_large_work_is_cut_to_a_slow_gpus_budget(slow, monkeypatch):
    monkeypatch.setattr(pacing, "_GRID_WIDTH", 7)
    x = whole_numbers((600, 512)) % 5
    a = emc.asarray(x, device=slow)
    for work, expected in [
        (lambda: emc.add(a, 3, out=a), x := x + 3),  # Twice over would show, in place.
        (lambda: a @ a.T[:, :64], x @ x.T[:, :64]),
        (lambda: a.T.copy(), x.T),
        (lambda: a.cumsum(1), x.cumsum(1)),
        (lambda: emc.sort(a, None), np.sort(x, None)),
        (lambda: emc.bincount(a.ravel().astype(int)), np.bincount(x.ravel().astype(int))),
        (lambda: emc.fuse(lambda v: (v[:, None] * v[:8]).sum(2))(a), x @ x[:8].T),
        (lambda: emc.fuse(lambda v: v - v.max(1, keepdims=True))(a), x - x.max(1, keepdims=True)),
    ]:
        slow.sent.clear()
        assert_same(work(), expected)
        assert len(slow.sent) > 1
        assert max(slow.sent) <= 4e6


def test_small_launches_share_a_budget(slow):
    a = emc.zeros(10_000, device=slow)
    with emc.record() as steps:
        a += 1
    steps.replay(300).wait(60)
    assert 3e6 < max(slow.sent) <= 4e6
    assert_same(a, np.full(10_000, 300, np.float32))


@pytest.mark.parametrize("backend", ["vulkan"])
def test_a_cut_launch_is_timed_and_reports_as_one(slow):
    table, picks = emc.arange(5, device=slow), emc.zeros(500_000, np.int32, slow)
    with emc.profile() as profile:
        emc.take(table, picks)
    (launch,) = profile.launches
    assert (launch.name, launch.seconds > 0) == ("take", True)
    for place in (0, -1):
        picks[...] = 0
        picks[place] = 5
        with pytest.raises(emc.BoundsError):
            emc.take(table, picks).numpy()


def test_a_gpu_that_proves_fast_is_cut_no_more(slow, monkeypatch):
    monkeypatch.setattr(queue, "SUBMIT_SECONDS", 1000)
    a = emc.ones(1 << 20, device=slow)
    slow.synchronize()
    slow.sent.clear()
    assert (a + a).numpy().min() == 2
    assert len(slow.sent) <= 1


# The automatic choice


def chosen():
    return selection.choose(None, selection.BACKENDS, "high").info.name


def test_vulkan_comes_before_dx12_on_the_same_kind_of_gpu(monkeypatch):
    monkeypatch.setattr(selection, "queue_for", lambda adapter: None)
    old, new = (
        disguised(name=f"card {b}", backend=b, device_type="discrete") for b in ("dx12", "vulkan")
    )
    offer(monkeypatch, [old, new])
    assert (
        chosen() == selection.choose("card", selection.BACKENDS, "high").info.name == "card vulkan"
    )
    offer(monkeypatch, [disguised(device_type="integrated"), old])
    assert chosen() == "card dx12"


@pytest.mark.parametrize("has_gpu", [True, False])
def test_a_gpu_on_opengl_comes_before_software(monkeypatch, has_gpu):
    monkeypatch.setattr(selection, "queue_for", lambda adapter: None)
    monkeypatch.setattr(_platform, "may_have_gpu", lambda: has_gpu)
    software, old = (
        disguised(name="cpu", device_type="software"),
        disguised(name="old", device_type="other"),
    )
    searched = offer(monkeypatch, [software], [old])
    assert (chosen(), "opengl" in searched) == (("old", True) if has_gpu else ("cpu", False))
    offer(monkeypatch, [software], [disguised(name="cpu on opengl", device_type="software")])
    assert chosen() == "cpu"


def test_the_next_adapter_is_taken_when_the_best_does_not_open(monkeypatch):
    broken = disguised(name="broken", device_type="discrete")
    broken.native_limits = broken.library.ffi.new("WGPULimits *", broken.native_limits[0])
    broken.native_limits.maxBindGroups = 1000
    offer(monkeypatch, [disguised(name="next", device_type="integrated"), broken])
    assert emc.ones(2, device=(device := emc.Device())).sum().item() == 2
    assert device.info.name == "next"
    with pytest.raises(emc.NoDeviceError, match="cannot open broken"):
        emc.Device("broken")
    offer(monkeypatch, [broken])
    with pytest.raises(emc.NoDeviceError, match="cannot open broken"):
        emc.Device()


@pytest.mark.wgpu
@pytest.mark.parametrize("setting", [None, *adapters.NONCONFORMANT_SETTINGS])
def test_drivers_that_are_not_conformant_can_be_allowed(setting):
    code = """
        from emcompute.webgpu.library import library_named
        library = library_named("wgpu")
        real = library.lib
        class Watched:
            def __getattr__(self, name):
                return getattr(real, name)
            def wgpuCreateInstance(self, descriptor):
                print(library.ffi.cast("WGPUInstanceExtras *", descriptor.nextInChain).flags & 8)
                return real.wgpuCreateInstance(descriptor)
        library.lib = Watched()
        with pytest.raises(emc.NoDeviceError) as refusal:
            emc.Device(backend="vulkan")
        print("EMCOMPUTE_ALLOW_NONCONFORMANT=1" in str(refusal.value))
    """
    printed = run_python(code, env=NO_DRIVERS | ({setting: "1"} if setting else {})).stdout
    assert printed.split() == (["8", "False"] if setting else ["0", "True"])


def test_a_device_has_the_bindings_that_it_reports(device):
    def kernel(number):
        return emc.Kernel(
            wgsl("y = 7u;", y="w u32").replace("binding(0)", f"binding({number})"), device=device
        )

    most, y = device.limits["max_bindings_per_bind_group"], np.zeros((), np.uint32)
    kernel(min(most, 60_000) - 1).run(1, y)
    assert y == 7
    with pytest.raises(emc.LimitError, match="max_bindings_per_bind_group"):
        kernel(most)
