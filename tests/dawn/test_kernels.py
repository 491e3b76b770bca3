"""Users' kernels on Dawn: what it has beyond wgpu, and what it refuses."""

import numpy as np
import pytest
from support import SAXPY, assert_same, build, run, run_python, wgsl

import emcompute as emc
from emcompute.compiler import ir
from emcompute.compiler.wgsl.source import MAX_CHAIN

pytestmark = pytest.mark.dawn

#: Two products side by side, through arrays of matrices, a function and workgroup memory.
PRODUCT = """
enable f16;
enable subgroups;
enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
alias Left = subgroup_matrix_left<f16, K, M>;
alias Sums = subgroup_matrix_result<f32, N, M>;
const turned = true;
@group(0) @binding(0) var<storage, read_write> a: array<f16>;
@group(0) @binding(1) var<storage, read_write> b: array<f16>;
@group(0) @binding(2) var<storage, read_write> c: array<f32>;
var<workgroup> tile: array<f32, 2 * M * N>;

fn add(sums: ptr<function, Sums>, left: Left, at: u32) {
    let right = LOAD(subgroup_matrix_right<f16, N, K>, &b, at, COLUMNS, 3 * K);
    *sums = subgroupMatrixMultiplyAccumulate(left, right, *sums);
}

@compute @workgroup_size(128)
fn main(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_id) group: u32) {
    var sums: array<Sums, 2>;
    for (var step = 0u; step < 3; step++) {
        var left: Left;
        left = LOAD(Left, &a, step * K, ROWS, 3 * K);
        for (var n = 0u; n < 2; n++) { add(&sums[n], left, (3 * N * n + step) * K); }
    }
    if group == 0 {
        for (var n = 0u; n < 2; n++) { STORE(&tile, n * N, sums[n], ROWS, 2 * N); }
    }
    workgroupBarrier();
    for (var i = thread; i < 2 * M * N; i += 128) { c[i] = tile[i]; }
}
"""
SYNTAXES = {
    "current": """
#define ROWS row_major
#define COLUMNS col_major
#define LOAD(T, p, at, order, step) subgroupMatrixLoad<T, order>(p, at, step)
#define STORE(p, at, value, order, step) subgroupMatrixStore<order>(p, at, value, step)
""",
    "earlier": """
#define ROWS false
#define COLUMNS turned
#define LOAD(T, p, at, order, step) subgroupMatrixLoad<T>(p, at, order, step)
#define STORE subgroupMatrixStore
""",
}


@pytest.fixture
def shape(vulkan):
    return next(s for s in vulkan.matrix_shapes if (s.component, s.result) == ("f16", "f32"))


def small_numbers(*shape):
    return np.random.default_rng(shape).integers(-9, 9, shape).astype(np.float16)


def product_kernel(device, shape, syntax="current", **options):
    source = SYNTAXES[syntax] + PRODUCT.replace("subgroup_matrix_right<f16, N, K>", "Right")
    sizes = {"M": shape.m, "N": shape.n, "K": shape.k}
    source += "alias Right = subgroup_matrix_right<f16, N, K>;"
    return emc.Kernel(source, defines=sizes, device=device, **options)


@pytest.mark.parametrize("checks", ["bounds", "debug", "none"])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_subgroup_matrices(tuned, vulkan, shape, syntax, checks):
    a, b = small_numbers(shape.m, 3 * shape.k), small_numbers(2 * shape.n, 3 * shape.k)
    a.flags.writeable = False  # It is only loaded from.
    c = np.zeros((shape.m, 2 * shape.n), np.float32)
    product_kernel(vulkan, shape, syntax, checks=checks).dispatch(1, a, b, c)
    np.testing.assert_array_equal(c, np.float32(a) @ b.T)


def test_a_shape_that_the_device_lacks(vulkan, shape):
    with pytest.raises(emc.UnsupportedError, match=r"M\(24\).*matrix_shapes are .*f16 to f32"):
        product_kernel(vulkan, shape._replace(m=24))


def matrix_builder(shape):
    k, (m, n, depth, *_) = ir.Builder(128), shape
    a, b, c = k.buffer("a", ir.f16), k.buffer("b", ir.f16), k.buffer("c", ir.f32, writable=True)
    with k.when(k.subgroup_id == 0):
        left = k.load_matrix(ir.subgroup_matrix("left", ir.f16, m, depth), a, 0, depth)
        right = k.load_matrix(ir.subgroup_matrix("right", ir.f16, depth, n), b, 0, n)
        sums = k.register(ir.subgroup_matrix("result", ir.f32, m, n))
        with k.loop(0, 3):
            sums.value = k.fma(left, right, sums.value)
        k.store_matrix(sums.value, c, k.uniform("offset", ir.u32), m, column_major=True)
    return k


def test_the_builders_matrices(vulkan, shape):
    a, b = small_numbers(shape.m, shape.k), -small_numbers(shape.k, shape.n)[::-1]
    c = np.zeros((shape.n, shape.m), np.float32)
    emc.Kernel(matrix_builder(shape).wgsl(), device=vulkan).dispatch(1, {"offset": 0}, a, b, c)
    np.testing.assert_array_equal(c.T, 3 * np.float32(a) @ b)


def test_a_matrix_is_not_stored_outside_its_binding(vulkan, shape):
    a, b = small_numbers(shape.m, shape.k), small_numbers(shape.k, shape.n)
    kernel, whole = (
        emc.Kernel(matrix_builder(shape).wgsl(), device=vulkan),
        emc.ones(4096, device=vulkan),
    )
    kernel.dispatch(1, {"offset": 1024}, a, b, whole[:1024])
    assert_same(whole[1024:], np.ones(3072, np.float32))


@pytest.mark.parametrize("order", ["row_major", "col_major"])
@pytest.mark.parametrize("name", ["x", "y", "tile"])
def test_debugging_finds_a_matrix_that_ends_outside_its_array(vulkan, shape, order, name):
    (m, n, *_), sums = shape, f"subgroup_matrix_result<f32, {shape.n}, {shape.m}>"
    body = f"""subgroupMatrixStore<{order}>(&tile, at.z, {sums}(), 20);
        subgroupMatrixStore(
            &y, at.y, subgroupMatrixLoad<{sums}, {order}>(&x, at.x, 20), {{{{flag}}}}, 20);"""
    head = "enable chromium_experimental_subgroup_matrix; var<workgroup> tile: array<f32, 400>;"
    source = wgsl(body, size=128, head=head, x="r array<f32>", y="w array<f32>", at="u vec3u")
    flag = order == "col_major"
    kernel = emc.Kernel(source, template={"flag": flag}, device=vulkan, checks="debug")
    x, y = np.ones(400, np.float32), np.zeros(400, np.float32)
    fitting = 400 - (20 * (m - 1) + n if order == "row_major" else 20 * (n - 1) + m)
    kernel.dispatch(1, x, y, [fitting] * 3)
    assert (y.sum(), y[-1]) == (m * n, 1)
    with pytest.raises(emc.BoundsError) as caught:
        kernel.dispatch(1, x, y, [fitting + 4 * (each == name) for each in ("x", "y", "tile")])
    assert (caught.value.binding, caught.value.index, caught.value.length) == (name, 403, 400)


def test_a_binding_that_is_smaller_than_a_matrix(vulkan, shape):
    a, b = small_numbers(shape.m, shape.k), small_numbers(shape.k, shape.n)
    kernel = emc.Kernel(matrix_builder(shape).wgsl(), device=vulkan)
    with pytest.raises(emc.ArgumentError, match="'c'.*at least"):
        kernel.dispatch(1, {"offset": 0}, a, b, np.zeros(4, np.float32))
    assert emc.ones(3, device=vulkan).sum().item() == 3


@pytest.mark.parametrize(
    ("line", "at", "message"),
    [
        ("\t/* 日本 */\tlet a = 1 + nope;", "nope", "unresolved value 'nope'"),
        ("let a = {{long}} + {{long}} + nope;", "nope", "unresolved value 'nope'"),
        ("let a = subgroupAdd(i) + nope;", "nope", "unresolved value 'nope'"),
        ("let a = x[0] + i;", "x[0]", r"\(f32, u32\).*write f32\(x\)"),
        ("x[0] = 1.0;", "=", "only var<storage, read_write>"),
        ("var a = 1; a = x[0];", "= x", r"'f32' to 'i32'.*i32\(x\)"),
        ("var t: texture_storage_2d<r32uint, atomic>;", ">;", "expected '<'"),
        ("subgroupMatrixStore(&x, 0, 1, 8);", "subgroupM", "Store<row_major>"),
        ("let a = i > 1 ? 2 : 3;", "?", "write select"),
        ("let n = arrayLength(x);", "arrayLength", r"arrayLength\(&name\)"),
        ("if i == 0 { workgroupBarrier(); }", "workgroupBarrier", "every thread must reach it"),
    ],
)
def test_errors_point_at_the_users_text(vulkan, line, at, message):
    source = "\ufeff" + wgsl(line, size=2, x="r array<f32>").replace("\n", "\r\n")
    with pytest.raises(emc.CompileError, match=f"^main:6:.*{message}") as caught:
        emc.Kernel(source, template={"long": 123456789012}, device=vulkan)
    assert (caught.value.line, caught.value.column) == (6, line.index(at) + 1)


@pytest.mark.parametrize(
    ("body", "feature"),
    [("let a = f64(1);", "f64"), ("let a = 1.0lf;", "f64"), ("var a: u64;", "int64")],
)
def test_wide_types_are_said_to_be_lacking(vulkan, body, feature):
    with pytest.raises(emc.UnsupportedError, match=f"needs shader-{feature}"):
        emc.Kernel(wgsl(body), device=vulkan)


def test_sources_beyond_tints_limits_are_refused(vulkan):
    with pytest.raises(emc.CompileError, match="expression depth of 512"):
        emc.Kernel(wgsl(f"x = x{' + x' * (MAX_CHAIN - 2)};", x="w u32"), device=vulkan)
    with pytest.raises(emc.CompileError, match="must be less than 65536"):
        emc.Kernel(wgsl("var a: array<f32, 100000>;"), device=vulkan)


def test_an_alignment_inside_a_struct_is_kept(vulkan):
    head = "struct In { @align(16) a: u32 } struct Out { first: u32, inner: In }"
    kernel = emc.Kernel(wgsl("y = x.inner.a;", head=head, x="r Out", y="w u32"), device=vulkan)
    y = np.zeros((), np.uint32)
    kernel.run(1, np.arange(8, dtype=np.uint32).tobytes(), y)
    assert y == 4


def test_writable_bindings_that_overlap(vulkan):
    whole, y = emc.arange(256, dtype=np.uint32, device=vulkan), np.zeros((), np.uint32)
    bindings = {"p": "w array<u32>", "q": "w array<i32>", "y": "w u32"}
    emc.Kernel(wgsl("y = p[1] + u32(q[1]);", **bindings), device=vulkan).run(
        1, whole, whole[64:].view(np.int32), y
    )
    assert y == 66
    with pytest.raises(emc.UnsupportedError, match="only if they have one type"):
        emc.Kernel(wgsl("p[0] = u32(q[1]) + y;", **bindings), device=vulkan).run(
            1, whole, whole.view(np.int32), y
        )
    assert_same(whole, np.arange(256, dtype=np.uint32))


def test_both_implementations_in_one_process(shape):
    devices = [emc.Device(backend="vulkan", implementation=name) for name in ("wgpu", "dawn")]
    assert [device.info.implementation for device in devices] == ["wgpu", "dawn"]
    assert [emc.Device(device.info).info for device in devices] == [d.info for d in devices]
    x, y = (emc.arange(4.0, device=device) for device in devices)
    for mix in (
        emc.add,
        emc.matmul,
        lambda x, y: emc.Kernel(SAXPY, device=x.device).run(4, x, y, 1),
    ):
        with pytest.raises(emc.ArgumentError, match="[Dd]evice"):
            mix(x, y)
    assert (x + y.to_device(devices[0])).tolist() == (y * 2).tolist() == [0, 2, 4, 6]
    assert ["dawn" in repr(device) for device in devices] == [False, True]
    with pytest.raises(emc.ArgumentError, match="listed by dawn, not wgpu"):
        emc.Device(devices[1].info, implementation="wgpu")
    assert not devices[0].matrix_shapes
    with pytest.raises(emc.UnsupportedError, match="only Dawn offers"):
        product_kernel(devices[0], shape)


def test_dawns_own_api_works_in_the_same_process():
    run_python("""
        assert emc.ones(3).sum().item() == 3
        import wgpudawn
        other = wgpudawn.gpu.request_adapter_sync().request_device_sync()
        buffer = other.create_buffer_with_data(data=b"abcd", usage="COPY_SRC")
        assert bytes(other.queue.read_buffer(buffer)) == b"abcd"
        assert emc.ones(4).sum().item() == 4
    """)


def test_without_an_adapter():
    with pytest.raises(emc.NoDeviceError, match="Dawn has no OpenGL"):
        emc.Device(backend="opengl", implementation="dawn")


def test_from_cpp(tmp_path, shape):
    (tmp_path / "main.cpp").write_text("""
        #include <EMCompute.hpp>
        #include <iostream>
        int main() {
          emc_device_options options{};
          options.implementation = "dawn";
          const emc::Device device(options);
          std::cout << emc::Device().implementation() << ' ' << device.implementation() << '\\n';
          for (const auto &s : device.matrix_shapes())
            std::cout << s.m << ' ' << s.n << ' ' << s.k << ' '
                      << s.component << ' ' << s.result << '\\n';
        }
    """)
    program = build(tmp_path / "main", tmp_path / "main.cpp")
    lines = run([program], env={"EMCOMPUTE_IMPLEMENTATION": ""}).stdout.splitlines()
    assert lines[0] == "wgpu dawn"
    assert " ".join(map(str, shape)) in lines[1:]
