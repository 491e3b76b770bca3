"""Valid WGSL that the compiler or a driver gets wrong or refuses, and our own rewrites."""

import re

import numpy as np
import pytest
from support import SAXPY, on_wgpu, wgsl

import emcompute as emc
from emcompute.compiler.wgsl.interface import Interface
from emcompute.compiler.wgsl.rewrites.lowering import DriverTraits, LaunchTraits, lower
from emcompute.compiler.wgsl.source import Source

HEAD = """
var<private> n: u32;
var<workgroup> cells: array<array<u32, 3>, 2>;
struct Pair { a: u32, b: array<u32, 2> }
alias Cell = ptr<workgroup, u32>;
fn next() -> u32 { n++; return n; }
fn bump(p: ptr<function, u32>) { *p += 5u; }
fn bump_all(p: ptr<function, array<u32, 2>>) { bump(&p[0]); bump(&(*p)[1]); }
fn fill(cell: Cell, y: u32) { *cell = y; }
fn count(n: ptr<storage, array<u32>, read_write>) -> u32 { return arrayLength(n); }
fn swap(a: ptr<storage, u32, read_write>, b: ptr<workgroup, u32>) { let t = *a; *a = *b; *b = t; }
fn search() -> u32 { loop { if next() == 3u { return n; } } }
"""
MINUS = 2**32
#: What becomes of [4, 0, 0, 0].
BODIES = {
    **{
        f"""for (var n = 1u; n < 4u; n++) {{ switch y[0] {{ {clauses} {{
            switch n {{ case 2u {{ continue; }} default {{}} }} y[n] = n; }} }} y[n] += 5u; }}
        """: [4, 6, 0, 8]
        for clauses in ["default", "case 1u {} default"]
    },
    "for (var i = 0u; i < 4u; i++) { var s: u32; s += 5u; y[i] = s; }": [5, 5, 5, 5],
    "for (var k = 0; k < 4; k++) { var p: Pair; p.b[k % 2] += 1u; y[k] = p.b[0] + p.b[1]; }": [1]
    * 4,
    "for (var a = 0; a < 2; a++) { for (var k: u32; k < 2u; k++) { y[1]++; } }": [4, 4, 0, 0],
    "var c = 0u; loop { let stop = c >= y[0]; continuing { c++; break if stop; } } y[1] = c;": [
        4,
        5,
        0,
        0,
    ],
    "var c = 0u; loop { let p = &y[c]; continuing { c++; *p += c; break if c == 3u; } }": [
        5,
        2,
        3,
        0,
    ],
    "loop { let a = 1u; y[1] += a; continuing { let a = 7u; y[2] = a; break if true; } }": [
        4,
        1,
        7,
        0,
    ],
    "var c = 0u; loop { c++; if c == y[0] { break; } } y[1] = c;": [4, 4, 0, 0],
    "let a = -3 - i32(y[0]); y[1] = u32((vec2(a) % vec2(4, i32(y[2]))).x);": [4, MINUS - 3, 0, 0],
    "let a = -3 - i32(y[0]); y[1] = u32(a % 4); y[2] = u32((vec2(a) % vec2(3, 0)).x);": [
        4,
        MINUS - 3,
        MINUS - 1,
        0,
    ],
    "y[1] = y[0] / y[3]; y[2] = y[0] % y[3]; y[3] = u32(i32(y[0] << 29u) / (i32(y[3]) - 1));": [
        4,
        4,
        0,
        2**31,
    ],
    "let a = -3 - i32(y[0]); let b = a + 9; y[1] = u32(a / b); y[2] = u32(a % b);": [
        4,
        2**32 - 3,
        2**32 - 1,
        0,
    ],
    "var a = array(1, -7); a[next()] %= i32(y[0]); y[1] = n; y[2] = u32(a[1]);": [
        4,
        1,
        MINUS - 3,
        0,
    ],
    "let f = f32(y[0]) * -1e10; y[1] = u32(f); y[2] = u32(i32(f));": [4, 0, 2**31, 0],
    "var p: Pair; bump_all(&p.b); bump(&p.b[next()]); y[1] = p.b[0]; y[2] = p.b[1];": [4, 5, 10, 0],
    "var a: array<u32, 3>; let p = &a[next()]; { let a = next(); bump(p); } y[1] = a[1];": [
        4,
        5,
        0,
        0,
    ],
    "fill(&cells[1][next()], 9u); swap(&y[0], &cells[1][1]); "
    "y[1] = cells[1][1]; y[2] = count(&y);": [9, 4, 4, 0],
    "y[1] = search();": [4, 3, 0, 0],
    "var min = array(1u, 2u); let u32 = y[0]; y[1] = min[u32];": [4, 2, 0, 0],
    "var a = array(1u, 2u); a[y[0] << 26u] = 7u; y[1] = a[1]; y[2] = a[-i32(y[0])];": [4, 2, 2, 0],
    "@diagnostic(off, derivative_uniformity) if y[0] > 0u { y[1] = 1u; }": [4, 1, 0, 0],
}


@pytest.mark.parametrize(
    "body", [on_wgpu(body) if "vec2(3, 0)" in body else body for body in BODIES]
)
@pytest.mark.parametrize("checks", ["bounds", "debug"])
def test_bodies(device, body, checks):
    y, strays = np.uint32([4, 0, 0, 0]), "[u32]" in body or "26u" in body
    kernel = emc.Kernel(wgsl(body, head=HEAD, y="w array<u32>"), device=device, checks=checks)
    if strays and checks == "debug":
        with pytest.raises(emc.BoundsError):
            kernel.run(1, y)
    else:
        kernel.run(1, y)
        assert y.tolist() == BODIES[body]


@pytest.mark.parametrize("target", [None, "tuned"])
def test_a_keyword_needs_no_space_after_it(device, request, target):
    if target:
        request.getfixturevalue(target)
    head = """var<workgroup> is_set: bool;
        fn rest(a: i32) -> i32 { return(a - 2)%4; } fn negated(a: i32) -> i32 { return-a%4; }"""
    body = """while(y[0] < x[0]) { switch(x[0]) { case 7 { y[0]++; } default {} } }
        is_set = true; if(is_set) { y[1] = rest(-x[0]); y[2] = negated(x[0]); }"""
    source, y = wgsl(body, head=head, x="r array<i32>", y="w array<i32>"), np.zeros(3, np.int32)
    emc.Kernel(source, device=device).run(1, np.int32([7]), y)
    assert y.tolist() == [7, -1, -3]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("var a = array(1, 2); add(&a[0], &a[y[0]]); y[0] = a[0]; y[1] = a[1];", [2, 12]),
        ("var a = 1; add(&a, &a); y[0] = a;", [12, 0]),
        ("var a = array(1, 2); let p = &a[1]; both(&a[0], p); y[0] = a[0]; y[1] = a[1];", [12, 13]),
        ("add_own(&own); y[0] = own;", [11, 0]),
    ],
)
@pytest.mark.wgpu
def test_a_function_may_reach_a_variable_by_two_names(device, body, expected):
    head = """var<private> own: i32;
        fn add(p: ptr<function, i32>, q: ptr<function, i32>) { *p += 1; *q += 10; }
        fn both(p: ptr<function, i32>, q: ptr<function, i32>) { add(p, q); add(q, p); }
        fn add_own(p: ptr<private, i32>) { *p += 1; own += 10; }"""
    y = np.int32([1, 0])
    emc.Kernel(wgsl(body, head=head, y="w array<i32>"), device=device).run(1, y)
    assert y.tolist() == expected


def test_a_pointer_parameter_may_hide_a_variable(device):
    head, y = "fn bump(y: ptr<function, i32>) { *y += 5; }", np.zeros(1, np.int32)
    source = wgsl("var a = array(1, 2); bump(&a[1]); y = a[1];", head=head, y="w i32")
    emc.Kernel(source, device=device).run(1, y)
    assert y[0] == 7


@pytest.mark.parametrize("size", ["1", "3", "12", "3, 3", "1, 5, 2", "17"])
def test_spare_lanes_spend_no_iterations(device, size):
    body = """var c = 0u; loop { c++; if c == x[i] { break; } } workgroupBarrier();
              for (var k = 0u; k < c; k++) { atomicAdd(&total, 1u); }"""
    kernel = emc.Kernel(
        wgsl(body, size=size, x="r array<u32>", total="w atomic<u32>"), device=device
    )
    total = np.zeros(1, np.uint32)
    kernel.dispatch(2, np.full(64, 4, np.uint32), total)
    assert total[0] == 8 * np.prod(kernel.workgroup_size)


@pytest.mark.parametrize(
    "body",
    [
        "var a = 1u; while a <= x[i] { a *= 3u; } y[i] = x[i];",
        "for (var a = 1u; a <= x[i]; a *= 3u) {} y[i] = x[i];",
        "var a = 1u; var v = 0u; loop { v = x[i]; if a > v { break; } a *= 3u; } y[i] = v;",
        "var a = 0u; var v = 0u; loop { v = x[i]; continuing { a++; break if a > v; } } y[i] = v;",
        "w[i] = x[i]; var v = 0u; for (var a = 0u; ; a++) { v = w[i]; if a > v { break; } }"
        "y[i] = v;",
        "var a = 0u; while more(i, a) { a++; } y[i] = seen;",
        "y[i] = search(i);",
    ],
)
def test_what_a_loop_loaded_lasts_while_other_threads_go_on(device, body):
    head = """var<workgroup> w: array<u32, 8>; var<private> seen: u32;
        fn more(i: u32, a: u32) -> bool { seen = x[i]; return a < seen; }
        fn search(i: u32) -> u32 {
            for (var a = 0u; ; a++) { let v = x[i]; if a > v { return v; } }
        }"""
    x, y = np.uint32([2, 5, 1, 7, 2, 3, 4, 30]), np.zeros(8, np.uint32)
    source = wgsl(body, size="8", head=head, x="r array<u32>", y="w array<u32>")
    emc.Kernel(source, device=device).run(8, x=x, y=y)
    assert y.tolist() == x.tolist()


def test_accesses_outside_a_buffer_touch_no_other_memory(device):
    memory = emc.ones(256, np.uint32, device)
    body = "y[64u + i] = 7u; y[i << 20u] = 7u; y[-i32(i)] = 7u;"
    emc.Kernel(wgsl(body, size="64", y="w array<u32>"), device=device).run(64, memory[64:128])
    assert np.flatnonzero(memory.numpy() != 1).tolist() == [64]


def test_constant_expressions_with_built_in_functions(device):
    head = """
        const N = dot(vec2(1, 2), vec2(2, 1)); const F = fma(2.0, 3.0, 1.0);
        const V = vec3u(cross(vec3f(1, 0, 0), vec3f(0, 2, 0)));
        const_assert mix(0.0, 4.0, 0.5) == 2;
        override O = 2u; override P = dot(vec2(O), vec2(1u, 2u));
        var<workgroup> w: array<u32, u32(F) + pack4x8unorm(vec4f(1, 0, 0, 0))>;
    """
    body = (
        "var a: array<u32, u32(determinant(mat2x2(2.0, 0, 0, 2)))>; y[i] = w[261] + a[3] + V.z + P;"
    )
    source = wgsl(body, head=head, size="N, u32(smoothstep(0.0, 1.0, 2.0)), P", y="w array<u32>")
    kernel, y = emc.Kernel(source, constants={"O": 1}, device=device), np.zeros(4, np.uint32)
    kernel.dispatch(1, y)
    assert (kernel.workgroup_size, y.tolist()) == ((4, 1, 3), [5] * 4)


def test_immediates_are_passed_like_uniforms(device):
    head = """struct P { scale: f32, list: array<f32, 3> }
              var<immediate> p: P; var<immediate> shift: f32; var<immediate> unused: u32;"""
    kernel = emc.Kernel(
        wgsl("y[i] = p.scale * p.list[i] + shift;", head=head, y="w array<f32>"), device=device
    )
    y = emc.zeros(3, device=device)
    for shift in (1, 2):
        kernel.run(3, y, {"scale": 2, "list": [1, 2, 3]}, shift=shift)
        assert y.numpy().tolist() == [2 + shift, 4 + shift, 6 + shift]
    assert kernel.bindings["p"].address_space == "immediate"


def test_features_that_nothing_reaches_need_not_exist():
    device, y = emc.Device(backend="opengl"), np.zeros(1, np.float32)
    assert "shader-f16" not in device.features
    head = (
        "enable f16; fn half(x: f16) -> f16 { return x / 2h; } fn wide(x: f64) -> f64 { return x; }"
    )
    emc.Kernel(wgsl("y = 3.0;", head=head, y="w f32"), device=device).run(1, y)
    assert y[0] == 3
    with pytest.raises(emc.UnsupportedError, match="shader-f16"):
        emc.Kernel(wgsl("y = f32(half(1h));", head=head, y="w f32"), device=device)


@pytest.mark.parametrize(
    "body",
    [
        "let p = &y[0]; *p += 1u;",
        "let p = &y; let q = &(*p)[1]; *q = *q + 1u;",
        "add(&y[0]);",
    ],
)
def test_plain_updates_of_atomics_are_found_through_pointers(vulkan, body):
    head = "fn add(p: ptr<storage, atomic<u32>, read_write>) { *p += 1u; }"
    with pytest.raises(emc.CompileError, match="would lose other threads' updates"):
        emc.Kernel(wgsl(body, head=head, y="w array<atomic<u32>>"), device=vulkan)


@pytest.mark.wgpu
def test_atomic_floats(vulkan):
    total = np.zeros(1, np.float32)
    emc.Kernel(wgsl("atomicAdd(&y, 0.5);", size="64", y="w atomic<f32>"), device=vulkan).run(
        640, total
    )
    assert total[0] == 320


def lowered(source, **target):
    result = lower(
        Interface(Source(source, None), None), DriverTraits(**target), "bounds", LaunchTraits()
    )
    return result.text and result.text.text


def test_a_plain_kernel_gains_only_a_clamp_against_offsets_that_wrap():
    text = lowered(SAXPY, guards_buffers=True, needs_unrolling=True)
    assert re.sub(r"y\[min\(u32\(id.x\), \d+u\)]", "y[id.x]", text).split() == SAXPY.split()


#: Whether the threads fill `w`, of 4 rows of 8, before anything reads it.
FILLS = {
    "w[t / 8u][t % 8u] = 1u; workgroupBarrier();": False,
    "w[l.y][l.x] = 1u; workgroupBarrier();": False,
    "w[l.y][l.x] = 1u; w[l.y + 2u][l.x] = 1u; workgroupBarrier();": True,
    "for (var k = 0u; k < 4u; k += 2u) { let r = l.y + k; "
    "w[r][7u - l.x] = 1u; } workgroupBarrier();": True,
    "for (var k = 0u; k < 2u; k++) { w[l.y + k][l.x] = 1u; } workgroupBarrier();": False,
    "for (var k = 0u; k < 2u; k++) { if t < 3u { w[2u * l.y + k][l.x] = 1u; "
    "} else { w[2u * l.y + k][l.x] = 1u; } } workgroupBarrier();": True,
    "w[l.y][l.x] = 1u; if t < 3u { w[l.y + 2u][l.x] = 1u; } workgroupBarrier();": False,
    "w[l.y][l.x] = 1u; w[l.y + 2u][l.x] += 1u; workgroupBarrier();": False,
    "w[l.y][l.x] = 1u; w[l.y + 2u][l.x] = peek(l) + 1u; workgroupBarrier();": False,
}


@pytest.mark.parametrize("body", FILLS)
def test_workgroup_memory_is_zeroed_unless_the_kernel_fills_it(device, body):
    def source(statements):
        return f"""
            @group(0) @binding(0) var<storage, read_write> y: array<u32>;
            var<workgroup> w: array<array<u32, 8>, 4>;
            fn peek(l: vec3u) -> u32 {{ return w[l.y + 2u][l.x]; }}
            @compute @workgroup_size(8, 2)
            fn main(@builtin(local_invocation_id) l: vec3u,
                    @builtin(local_invocation_index) t: u32) {{
                {statements} y[t] = w[l.y][l.x]; y[t + 16u] = peek(l);
            }}"""

    assert ("= u32();" not in (lowered(source(body)) or "")) == FILLS[body]
    y = emc.zeros(32, np.uint32, device)
    dirty = "w[l.y][l.x] = 9u; w[l.y + 2u][l.x] = 9u; workgroupBarrier();"
    for statements in (dirty, body):
        emc.Kernel(source(statements), device=device).dispatch(500, y)
    assert y.numpy().max() == 1


@pytest.mark.parametrize(
    ("statements", "clamps"),
    [
        ("for (var k = 0; k < 8; k++) { a[k] = 1u; }", 0),
        ("for (var k = 0; k <= 8; k++) { a[k] = 1u; }", 1),
        ("for (var k = 0u; k < 8u; k += 4u) { a[k + 3u] = a[k + 4u]; }", 1),
        ("for (var k = 7; k >= 0; k--) { a[k] = 1u; }", 0),
        ("for (var k = 0; k < 8; k++) { k++; a[k] = 1u; }", 1),
        ("for (var k = 0; k < 8; k += i32(y[0])) { a[k] = 1u; }", 1),
        ("var s = 4u; while s > 0u { if i < s { a[i] += a[i + s]; } s /= 2u; }", 0),
        ("if i >= 8u { return; } a[i] = a[y[0] & 7u] + a[y[1] % 8u];", 0),
        ("if i < 8u { a[i] = a[i - 1u]; }", 1),
        ("var k = 1u; let p = &k; *p = y[0]; a[k] = 1u;", 1),
        ("a[i32(y[0]) % 8] = 1u;", 1),
    ],
)
def test_only_indices_in_doubt_are_clamped(statements, clamps):
    source = wgsl(f"var a: array<u32, 8>; {statements}", y="w array<u32>")
    text = lowered(source, guards_buffers=True) or ""
    assert len(set(re.findall(r"min\(u32\([^,]*", text))) == clamps


#: A loop that adds to `sum`, and the values of k that it adds for a count n.
LOOPS = {
    "for (var k = 0u; k < n; k++) { sum += x[k]; }": lambda n: range(n),
    "for (var k = 1; i32(n) >= k; k += 3) { sum += x[k]; }": lambda n: range(1, n + 1, 3),
    "for (var k = i32(n); k > 0; k -= 2) { sum += x[k]; }": lambda n: range(n, 0, -2),
    "var k = 0u; while k < x[n] - 100u { sum += x[k] * (x[1] - 100u); k = k + 1u; }": lambda n: (
        range(n)
    ),
    "for (var k = 0u; k < n; k++) { if k % 3u == 0u { continue; } sum += x[k]; }": lambda n: [
        k for k in range(n) if k % 3
    ],
    "for (var a = 2u; a <= 8u; a *= 2u) { for (var k = a / 2u; "
    "k > 0u; k >>= 1u) { sum += x[k]; } }": lambda _: [1, 2, 1, 4, 2, 1],
}


@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize("loop", LOOPS)
def test_unrolled_loops_run_each_iteration_once(vulkan, loop):
    source = wgsl(
        f"let n = i; var sum = 0u; {loop} y[i] = sum;", size="8", x="w array<u32>", y="w array<u32>"
    )
    assert lowered(source, needs_unrolling=True).count("sum +=") >= 6
    x, y = np.arange(100, 200, dtype=np.uint32), np.zeros(72, np.uint32)
    emc.Kernel(source, device=vulkan).run(72, x, y)
    assert y.tolist() == [sum(100 + k for k in LOOPS[loop](n)) for n in range(72)]


@pytest.mark.usefixtures("tuned")
def test_an_unrolled_loop_goes_on_when_its_counter_wraps(vulkan):
    body = "for (var k = 0xc0000000u; k < end; k += 0x50000000u) { y[0]++; }"
    y, k, count = np.uint32([0]), 0xC0000000, 0
    while k < 0xF0000000:
        k, count = (k + 0x50000000) % 2**32, count + 1
    emc.Kernel(wgsl(body, y="w array<u32>", end="u u32"), device=vulkan).run(1, y, 0xF0000000)
    assert y[0] == count > 1


@pytest.mark.usefixtures("tuned")
def test_a_buffer_that_is_only_read_may_still_be_the_one_that_is_written(vulkan):
    body = "for (var k = 0u; k < arrayLength(&y); k++) { y[0] += x[0]; }"
    kernel = emc.Kernel(wgsl(body, x="w array<u32>", y="w array<u32>"), device=vulkan)
    host, both = np.ones(4, np.uint32), emc.ones(128, np.uint32, vulkan)
    kernel.run(1, host, host)
    for _ in range(2):
        kernel.run(1, both[:4], both[:4])
        kernel.run(1, both[:4], both[64:68])
    assert (host[0], both.numpy()[0], both.numpy()[64]) == (16, 256, 1 + 4 * 16 + 4 * 256)


@pytest.mark.parametrize(
    ("declared", "store", "load"),
    [
        ("array<bool, 64>", "w[i] = odd;", "w[63 - i]"),
        ("array<bool, size>", "w[i] |= odd; w[i] &= w[i] || !w[i];", "(w)[63 - i]"),
        ("Flags", "let p: ptr<workgroup, bool> = &w[i]; *p = odd;", "peek(&w, 63 - i)"),
        ("array<vec2<bool>, 64>", "w[i] = vec2(odd, true); w[i].y = odd;", "all(w[63 - i].yx)"),
        ("array<Cell, 64>", "w[i] = Cell(1.0, array(true, odd));", "second(w[63 - i])"),
        ("array<bool, 64>", "w[i] = odd;", "workgroupUniformLoad(&w)[63 - i]"),
        ("bool", "if i == 0 { w = true; }", "workgroupUniformLoad(&w) && x[63 - i] == 1"),
        ("Mixed", "atomicAdd(&w.n, 1); w.on[i] = odd;", "w.on[63 - i] && atomicLoad(&w.n) == 64"),
    ],
)
@pytest.mark.parametrize("checks", ["bounds", "debug"])
def test_bools_in_workgroup_memory(device, tuned, declared, store, load, checks):
    head = f"""
        override size = 64; alias Flags = array<bool, 64>;
        struct Cell {{ weight: f32, marks: array<bool, 2> }}
        struct Mixed {{ n: atomic<u32>, on: Flags }}
        var<workgroup> w: {declared};
        fn peek(p: ptr<workgroup, Flags>, at: u32) -> bool {{ return (*p)[at]; }}
        fn second(cell: Cell) -> bool {{ return cell.marks[1]; }}"""
    body = f"let odd = x[i] == 1; {store} workgroupBarrier(); y[i] = u32({load});"
    x, y = np.random.default_rng(0).integers(0, 2, 64, np.uint32), np.zeros(64, np.uint32)
    source = wgsl(body, size=64, head=head, x="r array<u32>", y="w array<u32>")
    emc.Kernel(source, device=device, checks=checks).run(64, x, y)
    assert y.tolist() == x[::-1].tolist()


@pytest.mark.wgpu
def test_a_widened_integer_keeps_its_value(vulkan):
    body = """let a = i64(x[i] % 1000); let v = vec2<i64>(vec2i(x[i]) - 1);
        let u = i64(u64(x[i]));
        y[i] = u32(a < 0li) + 2u * u32(0li < a) + 4u * u32(v.x >= -1li) + 8u * u32(u < 1li);
        y[i] += 16u * u32(i64(u32(x[i])) >= 0li);"""
    x, y = np.int32([-2, 3, 0, 1 - 2**31]), np.zeros(4, np.uint32)
    emc.Kernel(wgsl(body, x="r array<i32>", y="w array<u32>", size=4), device=vulkan).run(
        4, x=x, y=y
    )
    assert y.tolist() == [25, 22, 28, 25]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("select(1, 2.5, false) / 2", 0.5),
        ("f32(~select(1, 2u, false) >> 31u)", 1),
        ("max(array(1, 0.5)[0] / 2, 0)", 0.5),
        ("max(array(vec2(1), vec2(0.5))[0].x / 2, 0)", 0.5),
        ("faceForward(vec2(1), vec2(1.0), vec2(-1.0)).x / 2", 0.5),
        ("f32(reverseBits(1))", -(2**31)),
        pytest.param(f"max({'+'.join(['one'] * 500)}, 0)", 500, id="a long chain"),
    ],
)
def test_an_override_changes_no_builtins_result(device, expression, expected):
    y = np.zeros(1, np.float32)
    body, head = f"y[0] = one * ({expression});", "override one = 1.0;"
    emc.Kernel(wgsl(body, size=1, head=head, y="w array<f32>"), device=device).run(1, y)
    assert y[0] == expected


@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize("condition", ["s < (2 << n)", "s < (2i << n)", "array(1, 1, 1)[s] > 0"])
def test_a_written_out_loop_runs_as_it_would_have(vulkan, condition):
    body = f"""var m = 33u; let n = m;
        for (var s = 1; {condition}; s *= 2) {{ y[s] = 1; if s > 1 {{ return; }} }}"""
    y = np.zeros(4, np.uint32)
    emc.Kernel(wgsl(body, size=1, y="w array<u32>"), device=vulkan).run(1, y)
    assert y.tolist() == [0, 1, 1, 0]


def test_a_store_through_the_address_of_a_workgroup_array(device):
    body, y = "(*&w)[0] = 2u; y[0] = w[0]; y[1] = w[1];", np.ones(2, np.uint32)
    source = wgsl(body, size=1, head="var<workgroup> w: array<u32, 2>;", y="w array<u32>")
    emc.Kernel(source, device=device).run(1, y)
    assert y.tolist() == [2, 0]


@pytest.mark.parametrize("size", [8, 12])
@pytest.mark.parametrize("start", ["", "workgroupBarrier();"])
def test_a_loop_inside_one_that_threads_leave_early(device, size, start):
    body = "for (var n = 0u; n < x; n++) { y[i]++; } if round < i { return; }"
    body = f"{start} for (var round = 0u; round < 3; round++) {{ {body} }}"
    y = emc.zeros(size, np.uint32, device)
    kernel = emc.Kernel(wgsl(body, size=size, x="r u32", y="w array<u32>"), device=device)
    kernel.run(size, 5, y).wait(60)
    assert y.tolist() == [15] + [5] * (size - 1)


def test_a_barrier_may_depend_on_what_a_loop_has_counted(device):
    body = """var n = 0u; loop { n++; if n == x { break; } }
        if n == 5 { w[i] = i; workgroupBarrier(); y[i] = w[15 - i]; }"""
    head, y = "var<workgroup> w: array<u32, 16>;", np.zeros(16, np.uint32)
    source = wgsl(body, size=16, head=head, x="u u32", y="w array<u32>")
    emc.Kernel(source, device=device).run(16, 5, y)
    assert y.tolist() == list(range(16))[::-1]


UNEVEN = "for (var n = 0u; n < i % 5u; n++) { w[i] += seen; }"
ROUND = "workgroupBarrier(); let seen = w[(i + 37u) % 96u] % 7u + 1u; workgroupBarrier();"
#: Loops of nine rounds, each with the number of barriers that it gains.
ROUNDS = {
    f"for (var r = 0u; r < x; r++) {{ {ROUND} {UNEVEN} }}": 1,
    f"for (var r = 0u; r < x; r++) {{ {ROUND} add(i, seen); }}": 1,
    f"var r = 0u; loop {{ {ROUND} {UNEVEN} continuing {{ r++; break if r == x; }} }}": 1,
    f"for (var r = 0u; r < x; r++) {{ {ROUND} {UNEVEN} workgroupBarrier(); }}": 0,
    f"for (var r = 0u; r < x; r++) {{ {ROUND} w[i] += i % 5u * seen; }}": 0,
}


@pytest.mark.wgpu
@pytest.mark.parametrize("checks", ["bounds", "debug"])
@pytest.mark.parametrize("loop", ROUNDS, ids=range(len(ROUNDS)))
def test_barriers_hold_after_threads_leave_a_loop_apart(as_nvidias_opengl, loop, checks):
    head = f"var<workgroup> w: array<u32, 96>; fn add(i: u32, seen: u32) {{ {UNEVEN} }}"
    source = wgsl(f"{loop} y[i] = w[i];", size=96, head=head, x="u u32", y="w array<u32>")
    y, expected = np.zeros((2, 96), np.uint32)
    emc.Kernel(source, device=as_nvidias_opengl, checks=checks).run(96, 9, y)
    for _ in range(9):
        expected += np.arange(96, dtype="u4") % 5 * (np.roll(expected, -37) % 7 + 1)
    assert y.tolist() == expected.tolist()
    without, corrected = (lowered(source, loses_convergence=x).count("Barrier") for x in (0, 1))
    assert corrected - without == ROUNDS[loop]
