"""GPUs that the tests do not have, as adapters that are made to behave like them."""

import copy
import dataclasses
import re
from fractions import Fraction

import numpy as np
import pytest
from ops.samples import assert_close
from support import NO_DRIVERS, assert_same, run_python, wgsl, whole_numbers

import emcompute as emc
from emcompute import _platform
from emcompute.compiler.codegen import bits, fast_math
from emcompute.compiler.ir import Builder
from emcompute.compiler.wgsl.editor import Editor
from emcompute.compiler.wgsl.interface import Interface
from emcompute.compiler.wgsl.rewrites.booleans import has_bool
from emcompute.compiler.wgsl.source import Source
from emcompute.compiler.wgsl.text import joined
from emcompute.core import geometry
from emcompute.plans import planner
from emcompute.runtime import selection
from emcompute.runtime.queue import pacing, queue
from emcompute.webgpu import adapters
from emcompute.webgpu.commands import Dispatch, Submitter
from emcompute.webgpu.pipelines import Pipeline, compile_module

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
    planner.generated.cache_clear()
    yield
    planner.generated.cache_clear()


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


def test_dx12_is_taken_for_fast_math_too(careless_compiler, monkeypatch):
    offer(monkeypatch, [disguised(backend="dx12")])
    check_infinities(emc.Device())


@pytest.fixture
def metals_compiler(monkeypatch, vulkan):
    """It refuses 64-bit division and bools in workgroup memory, keeps 16 bits of a u32 that is
    divided by a constant, and works `tanh` out from exponentials."""
    library = vulkan._engine.adapter.library
    real = library.create_module

    def create_pipeline(pipeline, module, entry, overrides):
        text = texts[module.handle]
        interface = Interface(Source(text, None), entry, overrides)
        assert not any(map(has_bool, interface.shared.values())), "a bool in workgroup memory"
        editor = Editor(interface.source)
        for function in interface.typed_functions:
            updates = [s.values for s in function.statements if s.operator in ("/=", "%=")]
            divisions = [n for n in function.nodes if n.kind == "binary" and n.text in "/%"]
            for a, b in updates + [n.children for n in divisions if not n.is_constant]:
                assert "64" not in f"{a.type}{b.type}".replace("f64", ""), "an ambiguous select"
                divisor = interface.resolver.known(b)
                if str(a.type) == "u32" and divisor and divisor.value.bit_count() > 1:
                    is_update = [a, b] in updates
                    mask = f"{editor.render(a)} &= 0xffffu; "
                    editor.wrap(a, *((mask, "") if is_update else ("((", ") & 0xffffu)")))
        tanh = "fn by_exp(x: f32) -> f32 { return (exp(2 * x) - 1) / (exp(2 * x) + 1); }"
        text = re.sub(r"\btanh\(", "by_exp(", joined(editor.pieces())) + tanh
        return real_pipeline(pipeline, compile_module(module.context, text), entry, overrides)

    def create_module(context, text, checked):
        texts[handle := real(context, text, checked)] = text
        return handle

    texts, real_pipeline = {}, Pipeline._create
    monkeypatch.setattr(library, "create_module", create_module)
    monkeypatch.setattr(Pipeline, "_create", create_pipeline)


def divide_in_a_kernel(device, kind):
    limits = np.iinfo({"u32": np.uint32, "u64": np.uint64, "i64": np.int64}[kind])
    rng, edges = np.random.default_rng(0), [limits.min, limits.max, 0, 1, 0x10004, -1 & limits.max]
    drawn = rng.integers(limits.min, limits.max, 30, limits.dtype) >> np.arange(30, dtype="u1") * 2
    values = [*edges, *map(int, drawn), *([-1, -7] if limits.min else [])]
    x = np.array([(a, b) for a in values for b in values], limits.dtype)
    body = """let a = x[i].x; let b = x[i].y; var c = a; c %= 3;
        y[i] = array(a / b, a % b, c, (vec2(b, a) / 1000).y, third(a)); y[i][4] /= 7;"""
    head = f"fn third(a: {kind}) -> {kind} {{ return a / 3; }}"
    source = wgsl(
        body, size=4, head=head, x=f"r array<vec2<{kind}>>", y=f"w array<array<{kind}, 5>>"
    )
    y = np.zeros((len(x), 5), x.dtype)
    emc.Kernel(source, device=device).run(len(x), x, y)

    def over(a, b):
        return a if b == 0 or (a, b) == (limits.min, -1) else int(Fraction(a, b))

    def rest(a, b):
        return a - b * int(Fraction(a, b)) if b else 0

    pairs = x.tolist()
    assert y.tolist() == [
        [over(a, b), rest(a, b), rest(a, 3), over(a, 1000), over(a, 21)] for a, b in pairs
    ]


def divide_arrays(device, kind):
    x = np.random.default_rng(0).integers(1, 1 << 63, 99, f"{kind[0]}8")
    a = emc.asarray(x, device=device)
    assert_same(a % 3 + a // a[::-1], x % 3 + x // x[::-1])
    assert_same(emc.fuse(lambda v: (v > 2).sum() % 2)(a), np.int64((x > 2).sum() % 2))


def share_bools(device, _):
    x = np.arange(3000).reshape(3, -1) % 1999 == 0
    assert_same(emc.asarray(x, device=device).any(1), x.any(1))
    body = "w[i] = i % 3u == 0u; workgroupBarrier(); y[i] = u32(w[7u - i]);"
    head, y = "var<workgroup> w: array<bool, 8>;", np.zeros(8, np.uint32)
    emc.Kernel(wgsl(body, size=8, head=head, y="w array<u32>"), device=device).run(8, y)
    assert y.tolist() == [0, 1, 0, 0, 1, 0, 0, 1]


def take_tanh(device, _):
    x = np.float32([0.5, -3, 50, -50, 1e30])
    y = x.copy()
    emc.Kernel(wgsl("y[i] = tanh(y[i]);", y="w array<f32>"), device=device).run(len(y), y)
    np.testing.assert_allclose(y, np.tanh(x), 1e-5)


@pytest.mark.wgpu
@pytest.mark.parametrize(
    ("check", "kind"),
    [
        *[(divide_in_a_kernel, kind) for kind in ("u32", "u64", "i64")],
        *[(divide_arrays, kind) for kind in ("u64", "i64")],
        (share_bools, "bool"),
        (take_tanh, "f32"),
    ],
)
def test_metal_is_given_nothing_that_it_gets_wrong(vulkan, metal, metals_compiler, check, kind):
    check(metal, kind)
    if not (kind == "bool" and vulkan._engine.adapter.is_nvidia):  # Its bools are guarded too.
        with pytest.raises(AssertionError):
            check(vulkan, kind)


@pytest.mark.parametrize("dropped", ["a pass", "the whole submit"])
def test_a_submit_that_metal_stops_loses_the_device(metal, monkeypatch, dropped):
    kernel = emc.Kernel(wgsl("y[i] += 1u;", y="w array<u32>"), device=metal)
    y = emc.zeros(4, np.uint32, metal)
    for count in (1, 2, 3):
        with emc.profile():
            kernel.run(4, y)
        assert y.tolist() == [count] * 4
    real = Submitter._encode

    def encode(submitter, encoder, commands, offsets):
        kept = [each for each in commands if type(each) is not Dispatch and dropped == "a pass"]
        real(submitter, encoder, kept, offsets)

    monkeypatch.setattr(Submitter, "_encode", encode)
    with pytest.raises(emc.DeviceLostError, match="running too long"):
        kernel.run(4, y).wait()
    with pytest.raises(emc.DeviceLostError):
        y.numpy()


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
            assert_same(x[:length].argsort(), a[:length].argsort(kind="stable"))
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
    monkeypatch.setattr(pacing, "GRID_WIDTH", 7)
    monkeypatch.setattr(geometry, "GRID_WIDTH", 7)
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
        from emcompute.webgpu.discovery import library_named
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
