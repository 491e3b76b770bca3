"""Bad input is a clear error, changes nothing, and leaves the device working."""

from pathlib import Path

import numpy as np
import pytest
from support import ON_DAWN, SAXPY, on_wgpu, run_python, wgsl

import emcompute as emc
from emcompute.compiler.wgsl.source import MAX_CHAIN, MAX_NESTING
from emcompute.kernels import compiled
from emcompute.webgpu.context import NativeError

X = np.ones(4, np.float32)
FROZEN = np.frombuffer(X.tobytes(), np.float32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda k, y: k.run(4, np.ones(4), y, 1),
            r"saxpy: 'x' is declared array<f32> but got float64; pass x.astype\(np.float32\)",
        ),
        (lambda k, y: k.run(4, X, np.ones(4), 1), "'y' .* make it with dtype=np.float32, since"),
        (lambda k, y: k.run(4, X.view(np.uint8), y, 1), "but got uint8"),
        (lambda k, y: k.run(4, X, y), "no argument for 'a'; it takes x, y, a"),
        (lambda k, y: k.run(4, X, y, 1, 2), "4 positional arguments"),
        (lambda k, y: k.run(4, X, y, 1, x=X), "'x' is given by position and by name"),
        (lambda k, y: k.run(4, X, y, 1, z=X), "declares no 'z'"),
        (lambda k, y: k.run(4, X[:0], y, 1), "'x' .* is empty"),
        (lambda k, y: k.run(4, [], y, 1), "'x' .* is empty"),
        (lambda k, y: k.run(4, b"ab", y, 1), "has only 2 bytes"),
        (lambda k, y: k.run(4, None, y, 1), "but got None"),
        (lambda k, y: k.run(4, X, [0.0] * 4, 1), "'y' is declared read_write but got list"),
        (lambda k, y: k.run(4, X, FROZEN, 1), "read-only memory"),
        (lambda k, y: k.run(4, X, X.tobytes(), 1), "read-only memory"),
        (lambda k, y: k.run(4, np.ma.array(X), y, 1), "masked"),
        (lambda k, y: k.run(4, X, y, "2"), "'a' is f32 but got '2'"),
        (lambda k, y: k.run(4, X, y, 1j), "'a' is f32 but got 1j"),
        (lambda k, y: k.run(4, X, y, 1e39), "out of its range"),
        (lambda k, y: k.run(4, X, y, X), "has no room for 16 bytes"),
        (lambda k, y: k.run(-1, X, y, 1), "launch size is -1"),
        (lambda k, y: k.run(X, y, 1), r"launch size is an array of shape \(4,\); as the first"),
        (lambda k, y: k.run(4.0, X, y, 1), "launch size is 4.0"),
        (lambda k, y: k.run(X, y, 1), "launch size"),
        (lambda k, y: k.dispatch((1, 1, 1, 1), X, y, 1), "launch size"),
    ],
)
def test_bad_arguments(vulkan, call, message):
    kernel = emc.Kernel(SAXPY, name="saxpy", device=vulkan)
    y = np.zeros(4, np.float32)
    with pytest.raises(emc.ArgumentError, match=message):
        call(kernel, y)
    kernel.run(4, X, y, 3)
    assert y.tolist() == [3] * 4


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("u32", 1.5, "1.5 is not a whole number"),
        ("u32", -1, "out of its range"),
        ("i32", 2**31, "out of its range"),
        ("i32", float("nan"), "not a whole number"),
        ("vec3f", (1, 2), "a sequence of 3 values"),
        ("vec2f", {1, 2}, "a sequence of 2 values"),
        ("mat2x2f", [1, 2, 3, 4], "a sequence of 2 columns"),
        ("S", {"a": 1, "c": 2}, "'b' is missing, it has no member 'c'"),
        ("S", {"a": 1, "b": (1, 0.5)}, r"'v'.b\[\] is u32, and 0.5"),
        ("array<S>", np.zeros(2, "f4,2u4"), r"kernel.bindings\['v'\].dtype"),
        ("array<vec3f>", np.zeros((4, 3), "f4"), "pad the last axis to 4"),
        ("array<vec4f>", np.zeros(6, "f4"), "not a whole number of its 16-byte elements"),
        ("array<vec3f>", bytes(60), "60 bytes do not end with a whole 16-byte element"),
        ("array<vec4u>", np.zeros(28, "u1"), "28 bytes do not end"),
        ("S", bytes(12), "at least 16 bytes. It has a at 0, b at 8; .*--c-structs"),
        ("S", bytes(24), "no room for 24 bytes.*b at 8"),
        ("array<f32, 8>", np.zeros(7, "f4"), "needs at least 32"),
    ],
)
def test_values_that_do_not_fit(vulkan, kind, value, message):
    source = wgsl("let p = &v;", head="struct S { a: f32, b: vec2u }", v=f"r {kind}")
    with pytest.raises(emc.ArgumentError, match=message):
        emc.Kernel(source, device=vulkan).run(1, value)


@pytest.mark.wgpu
@pytest.mark.parametrize(
    ("line", "at", "message"),
    [
        ("let a = nope;", "nope", "no definition in scope"),
        ("\t/* 日本 */\tlet a = 1 + nope;", "nope", "no definition in scope"),
        ("  x[0] = 1.0;", "x[0]", "not permitted"),
        ("let a = x[0] + i;", "x[0]", "type f32.*type u32"),
        ("let a = {{long}} + {{long}} + nope;", "nope", "no definition in scope"),
        ("let a = 1;\0", "\0", "cannot be in WGSL"),
    ],
)
def test_compile_errors_point_at_the_users_text(device, line, at, message):
    source = "\ufeff" + wgsl(line, x="r array<f32>").replace("\n", "\r\n")
    with pytest.raises(emc.CompileError, match=f"^main:6:.*{message}") as caught:
        emc.Kernel(source, template={"long": 123456789012}, device=device)
    assert (caught.value.line, caught.value.column) == (6, line.index(at) + 1)


@pytest.mark.parametrize(
    ("body", "kind", "hint"),
    [
        ("let n = arrayLength(x);", "r array<f32>", r"arrayLength\(&name\)"),
        ("x[0] = 1.0;", "r array<f32>", "only var<storage, read_write>"),
        ("atomicAdd(&x, 1u);", "r atomic<u32>", "declare it var<storage, read_write>"),
        ("atomicAdd(&x, 1u);", "w u32", "declare it as an atomic"),
        ("let a = x;} struct S { on: bool } fn f() {", "u S", "cannot hold bool"),
        ("let a = x;", "u bool", "cannot hold bool"),
        on_wgpu("let a = x + i;", "r f32", r"with this \(of type f32\).*write f32\(x\)"),
        ("let a = x > 1 ? 2 : 3;", "r u32", "write select"),
        ("let a = x + y;} @group(0) @binding(0) var<uniform> y: u32; fn f() {", "r u32", "its own"),
        ("} var<storage> y: u32; fn f() {", "r u32", "need @group and @binding"),
        ("} fn f(@builtin(num_workgroups) n: vec3u) {", "r u32", "needs @compute"),
        on_wgpu("x[0] = f32(i) * 2.0;", "w array<i32>", "`i32`: this expression has type f32"),
    ],
)
def test_common_mistakes_are_told_the_way_out(vulkan, body, kind, hint):
    with pytest.raises(emc.CompileError, match=hint):
        emc.Kernel(wgsl(body, x=kind), device=vulkan)


COUNTS = """struct Counts { plain: vec2u, bins: array<array<atomic<u32>, 2>> }
    var<workgroup> total: atomic<u32>;"""


@pytest.mark.parametrize(
    "update",
    [
        "c.bins[c.plain[0]][1] += 1u",
        "c.bins[0][0] = 1u + c.bins[0][0]",
        "if i > 0 {} ((c).bins[0])[1] ^= 2u",
        "for (total |= i; false;) {}",
    ],
)
def test_an_operator_that_would_lose_updates_of_an_atomic_is_refused(vulkan, update):
    with pytest.raises(emc.CompileError, match="on an atomic would lose"):
        emc.Kernel(wgsl(f"{update};", head=COUNTS, c="w Counts"), device=vulkan)


def test_what_lies_beside_an_atomic_can_be_updated(vulkan):
    body = "atomicStore(&c.bins[0][0], 0u);" if ON_DAWN else "c.bins[0][0] = 0u;"
    body += "(c).plain.y += 2u + c.plain.x;"
    body += "var total = 3u; total++; atomicAdd(&c.bins[0][1], total);"
    counts = np.zeros(4, np.uint32)
    emc.Kernel(wgsl(body, head=COUNTS, c="w Counts"), device=vulkan).run(1, counts)
    assert counts.tolist() == [0, 2, 0, 4]


def test_structs_that_double_at_each_level_are_refused(vulkan):
    def source(levels):
        head = "".join(f"struct S{n + 1} {{ a: S{n}, b: S{n} }}" for n in range(levels))
        head += "alias S0 = u32;"
        return wgsl(f"y = x{'.b' * levels};", head=head, x=f"r S{levels}", y="w u32")

    with pytest.raises(emc.LimitError, match="S14 has more than 16,384 members"):
        emc.Kernel(source(24), device=vulkan)
    y = np.zeros(1, np.uint32)
    emc.Kernel(source(8), device=vulkan).run(1, np.arange(256, dtype=np.uint32).tobytes(), y)
    assert y[0] == 255


TWO = wgsl("") + "@compute @workgroup_size(1) fn other() {}"
SIZED = wgsl("", size="n", head="override n: u32;")
TEXTURE = "@group(0) @binding(0) var t: texture_storage_2d<r32uint, atomic>;"
SHARED = wgsl("w[i].x = 1.0;", head="var<workgroup> w: array<vec4f, 25000>;")
#: Tint finds this mistake by itself, and naga does not.
MISPLACED = ":1:.* attributes" if ON_DAWN else ":1:1: @compute belongs on a function"


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("", {}, emc.CompileError, "no @compute function"),
        ("@compute const a = 1;", {}, emc.CompileError, MISPLACED),
        (f"@compute struct S {{ a: u32 }}{wgsl('')}", {}, emc.CompileError, MISPLACED),
        (TWO, {}, emc.ArgumentError, "name one of the entry points: main, other"),
        (TWO, {"entry_point": "x"}, emc.CompileError, "no entry point 'x'; the source has main"),
        (b"fn", {}, emc.ArgumentError, "give WGSL text or a Path"),
        ("add.wgsl", {}, emc.ArgumentError, r"pass Path\('add.wgsl'\)"),
        (Path("missing.wgsl"), {}, emc.ArgumentError, "cannot read missing.wgsl"),
        ("{{T}}", {}, emc.ArgumentError, "the source has {{T}} but the template does not"),
        ("{{T}}", {"template": {"T": np.int8}}, emc.ArgumentError, "template value 'T'"),
        ("{{T}}", {"template": {"T": np.inf}}, emc.ArgumentError, "a finite number"),
        (SIZED, {}, emc.ArgumentError, "override 'n' has no default"),
        (SIZED, {"constants": {"n": 1.7}}, emc.ArgumentError, "not a whole number"),
        (SIZED, {"constants": {"m": 1}}, emc.ArgumentError, "no override 'm'"),
        (SIZED, {"constants": {"n": 0}}, emc.CompileError, "cannot be 0 x 1 x 1"),
        (SIZED, {"constants": {"n": 5000}}, emc.LimitError, "max_compute_workgroup_size_x"),
        (SHARED, {}, emc.LimitError, "max_compute_workgroup_storage_size to be 400000"),
        on_wgpu(
            wgsl("_ = textureDimensions(t);", head=TEXTURE), {}, emc.UnsupportedError, "r32uint"
        ),
    ],
)
def test_kernels_that_cannot_be_made(device, source, options, error, message):
    with pytest.raises(error, match=message):
        emc.Kernel(source, device=device, **options)


def test_lowered_limits_are_enforced(backend):
    limits = {"max_storage_buffer_binding_size": 1024, "max_storage_buffers_per_shader_stage": 2}
    device = emc.Device(backend=backend, limits=limits)
    kernel = emc.Kernel(SAXPY, device=device)
    y = np.zeros(257, np.float32)
    with pytest.raises(emc.LimitError, match="1,028 bytes.*binding_size is 1,024"):
        kernel.run(257, X, y, 1)
    with pytest.raises(emc.LimitError, match="32-bit ids"):
        kernel.run(2**32 + 1, X, y[:4], 1)
    with pytest.raises(emc.LimitError, match="max_storage_buffers_per_shader_stage to be 3"):
        emc.Kernel(wgsl("a = b + c;", a="w u32", b="r u32", c="r u32"), device=device)
    looping = wgsl("for (var k = 0u; k < b; k++) { a += 2u; }", a="w u32", b="r u32")
    count = np.zeros(1, np.uint32)
    emc.Kernel(looping, device=device).run(1, count, 4)  # Hidden bindings do not count.
    assert count[0] == 8


@pytest.mark.parametrize(
    ("head", "kind", "message"),
    [
        ("enable f16;", "r f16", "needs shader-f16"),
        ("", "r f64", "needs shader-f64"),
    ],
)
def test_what_opengl_lacks_is_refused(head, kind, message):
    with pytest.raises(emc.UnsupportedError, match=message):
        emc.Kernel(wgsl("let p = v;", head=head, v=kind), device=emc.Device(backend="opengl"))


@pytest.mark.wgpu
def test_transcendentals_of_doubles_are_refused(vulkan):
    with pytest.raises(emc.UnsupportedError, match="not defined for f64"):
        emc.Kernel(wgsl("x = 1.0lf + exp(sqrt(x));", x="w f64"), device=vulkan)
    x = np.array([4.0])
    emc.Kernel(wgsl("x = sqrt(x) + f64(exp2(f32(x)));", x="w f64"), device=vulkan).run(1, x)
    assert x[0] == pytest.approx(18)


def test_the_deepest_sources_allowed_compile_from_a_small_stack(backend):
    chain = 510 if ON_DAWN else MAX_CHAIN  # Tint's own limit.
    run_python(f"""
        import threading
        deep = "(" * {MAX_NESTING // 3} + "x" + ")" * {MAX_NESTING // 3}
        source = wgsl("x = " + deep + " + x" * {chain - 2} + ";", x="w u32")
        x = np.ones(1, np.uint32)
        threading.stack_size(256 << 10)
        device = emc.Device(backend="{backend}")
        thread = threading.Thread(target=lambda: emc.Kernel(source, device=device).run(1, x))
        thread.start()
        thread.join()
        assert x[0] == {chain - 1}
    """)


def test_a_drivers_limit_on_instructions_is_explained(device, monkeypatch):
    """Only NVIDIA's OpenGL has this limit, so the test plays its refusal."""

    def refuse(*_):
        raise NativeError("Validation Error\nInternal error: line 9: error: too many instructions")

    monkeypatch.setattr(compiled, "Pipeline", refuse)
    x = np.ones(1, np.uint32)
    with pytest.raises(emc.LimitError, match="65,536 instructions; split the kernel"):
        emc.Kernel(wgsl("x = 65536u;", x="w u32"), device=device).run(1, x)
    assert x[0] == 1
