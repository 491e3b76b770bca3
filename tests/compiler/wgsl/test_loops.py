"""What is done to loops for NVIDIA's driver changes no result."""

import re

import numpy as np
import pytest
from support import wgsl

import emcompute as emc
from emcompute.compiler.wgsl.interface import Interface
from emcompute.compiler.wgsl.rewrites.lowering import DriverTraits, LaunchTraits, lower
from emcompute.compiler.wgsl.source import Source

pytestmark = pytest.mark.usefixtures("tuned")

HEAD = """
alias Row = array<i32, 6>;
fn order(a: ptr<function, Row>, j: i32) {
    if a[j - 1] > a[j] { let t = a[j]; a[j] = a[j - 1]; a[j - 1] = t; }
}
fn sink(a: ptr<function, Row>, top: i32) { for (var j = top; j > 0; j--) { order(a, j); } }
fn sort(a: ptr<function, Row>, n: i32) { for (var k = 1; k < n; k++) { sink(a, k); } }
fn least_from(a: Row, first: i32) -> i32 {
    for (var j = first; j < 6; j++) {
        var is_least = true;
        for (var k = j + 1; k < 6; k++) { is_least &= a[j] <= a[k]; }
        if is_least { return j; }
    }
    return 0;
}
"""
#: Ways to sort `a`.
SORTS = [
    "for (var k = 0; k < 5; k++) { for (var j = 1; j < 6 - k; j++) { order(&a, j); } }",
    "var n = 6; while n > 1 { let end = n; for (var j = 1; j != end; j++) { order(&a, j); } n--; }",
    "sort(&a, 3); sort(&a, 6);",
    """for (var k = 1; k < 6; k++) {
        let v = a[k]; var j = k;
        while j > 0 && a[j - 1] > v { a[j] = a[j - 1]; j--; } a[j] = v; }""",
    """for (var k = 1; k < 6; k++) { for (var j = k; ; j--) {
        if j == 0 { break; } if a[j - 1] <= a[j] { break; } order(&a, j); } }""",
    """for (var k = 0; k < 6; k++) { for (var j = 1; j < 14 - k; j++) {
        switch (j + k) % 2 { case 0 { continue; } default { if j > 3 { break; } } }
        if j > 5 { break; } if a[j - 1] <= a[j] { continue; } order(&a, j); } }""",
    """for (var k = 0; k < 5; k++) {
        let j = least_from(a, k); let t = a[j]; a[j] = a[k]; a[k] = t; }""",
]


def tuned_text(source):
    target = DriverTraits(guards_buffers=True, needs_unrolling=True)
    return lower(Interface(Source(source, None), None), target, "bounds", LaunchTraits()).text.text


@pytest.mark.parametrize("sort", SORTS)
def test_loops_over_a_local_array_are_written_out(vulkan, sort):
    source = wgsl(f"var a = y[i]; {sort} y[i] = a;", size=8, head=HEAD, y="w array<Row>")
    y = np.random.default_rng(0).integers(-9, 9, (64, 6), np.int32)
    expected = np.sort(y)
    emc.Kernel(source, device=vulkan).run(len(y), y)
    assert y.tolist() == expected.tolist()
    # A function stays as it was for arguments that are not known, but then nothing calls it.
    rewritten = Interface(Source(tuned_text(source), None), None)
    assert not [
        s for f in rewritten.usage.functions for s in f.statements if s.kind in ("for", "while")
    ]


@pytest.mark.parametrize(
    ("loop", "total"),
    [
        ("for (var k = 0u; k < 3000u; k++) { a[k % 4u] += 1u; }", 3000),
        ("""for (var k = 0; k < 300; k++) { for (var j = 0; j < 8; j++) {
            for (var n = 0; n < 20; n++) { a[(k + j + n) % 4] += 1u; } } }""", 48_000),
        ("var k = 0u; loop { if k == y[0] { break; } a[k % 4u] += 1u; k++; }", 5),
        ("for (var k = 0u; k < 4u; k++) { if y[0] > 4u { k++; } a[k] += 1u; }", 2),
        ("""var n = 0u; for (var k = 0u; k < 4u; k++) {
            if k == y[0] - 3u { break; } a[k] += 1u; n++; }
            for (var j = 0u; j < n; j++) { a[j] += 10u; }""", 22),
        ("""var n = 1u;
            for (var k = 0u; k < 4u; k++) { if k < y[0] - 3u { continue; } n++; a[n] += 1u; }
            for (var j = 0u; j < n; j++) { a[j] += 10u; }""", 32),
        ("var n = 4u; let p = &n; for (var k = 0u; k < n; k++) { a[k] += 1u; *p -= 1u; }", 2),
        ("""var k = 0u; loop { var n = 1u; if k < y[0] - 3u { continue; } n = 3u;
            continuing { for (var j = 0u; j < n; j++) { a[j] += 1u; } k++; break if k == 4u; } }""",
            8),
        ("""for (var k = 0; k < 2; k++) {
            for (var j = 0; j < i32(array(1, 2)[k] * 0x40000000 < 0); j++) { a[j] += 1u; } }""", 1),
        ("""for (var k = 0; k < 2; k++) { let wrapped = select(1, 2, k > 0) * 0x40000000 < 0;
            for (var j = 0; j < i32(wrapped); j++) { a[j] += 1u; } }""", 1),
        ("for (var k = 0u; counted() && k < 2u; k++) { a[k] += 1u; } a[3] = calls;", 5),
    ],
)  # fmt: skip
def test_loops_whose_counts_are_long_or_in_doubt(vulkan, loop, total):
    head = "var<private> calls: u32; fn counted() -> bool { calls++; return true; }"
    body = f"var a: array<u32, 4>; {loop} y[1] = a[0] + a[1] + a[2] + a[3];"
    source, y = wgsl(body, head=head, y="w array<u32>"), np.uint32([5, 0])
    emc.Kernel(source, device=vulkan).run(1, y)
    assert y[1] == total
    assert len(tuned_text(source)) < 500_000


@pytest.mark.parametrize(
    ("step", "model"),
    [
        ("s *= -3; s %= m[0];", lambda s: int(np.fmod(s * -3, 7))),
        ("s = s * 99 % 1000; s /= m[0];", lambda s: s * 99 % 1000 // 7),
        ("s += a[m[1]] + a[m[0] % m[2]];", lambda s: s + 50),
        ("a[m[1]] += m[m[1]]; s = a[1] + (*&m[2]);", lambda s: max(s, 25) + 1),
        ("let p = &a[m[1]]; *p += 1; s += i32(i64(m[0])) + *p - a[1];", lambda s: s + 7),
    ],
)
def test_hoisted_loads_keep_the_corrections_around_them(vulkan, step, model):
    if "shader-int64" not in vulkan.features:
        step = step.replace("i64", "i32")
    body = f"""var s = 5; var a = array(10, 20, 30);
        for (var k = 0; k < y[0]; k++) {{ {step} }} y[1] = s;"""
    source, y = wgsl(body, m="w array<i32>", y="w array<i32>"), np.int32([3, 0])
    emc.Kernel(source, device=vulkan).run(1, np.int32([7, 1, 5]), y)
    assert y[1] == model(model(model(5)))
    assert re.search(r"let emc\d+_load", tuned_text(source))


@pytest.mark.parametrize(
    ("step", "is_hoisted"),
    [("if j < 3u { s += m[a[j]]; }", False), ("if j < 9u { s += m[a[j]]; }", True)],
)
def test_no_load_leaves_the_condition_that_keeps_its_index_in_range(step, is_hoisted):
    body = f"""var s = 0u; var a = array(1, 2, 3); let j = y[1];
        for (var k = 0u; k < y[0]; k++) {{ {step} }} y[1] = s;"""
    assert ("_load" in tuned_text(wgsl(body, m="r array<u32>", y="w array<u32>"))) == is_hoisted


def test_a_hoisted_remainder_is_corrected_in_the_branch_that_needs_it(device):
    body = """let j = y[1]; for (var k = 0; k < y[0]; k++) {
        if j >= 0 { y[1] += m[j % 3 + 3]; } else { y[2] += m[j % 3 + 3]; } }"""
    source, y = wgsl(body, m="r array<i32>", y="w array<i32>"), np.int32([2, -5, 0])
    emc.Kernel(source, device=device).run(1, np.arange(10, 16, dtype=np.int32), y)
    assert y.tolist() == [2, -5, 22]
    assert "= m[emc0_remainder" in tuned_text(source)


def test_a_pointer_may_name_the_access_of_a_buffer_that_is_only_read(vulkan):
    head = """alias Cell = ptr<storage, i32, read_write>;
        fn first() -> i32 { let p: Cell = &m[0]; return *p; }"""
    body = """let all: ptr<storage, array<i32>, read_write> = &m; let p: Cell = &all[1];
        y = first() + *p + i32(arrayLength(all));"""
    y, source = np.zeros(1, np.int32), wgsl(body, head=head, m="w array<i32>", y="w i32")
    emc.Kernel(source, device=vulkan).run(1, np.int32([10, 20]), y)
    assert y[0] == 32
    assert "var<storage> m" in tuned_text(source)


SQUARES = ", ".join(str(n * n) for n in range(16))


@pytest.mark.parametrize(
    ("head", "lookup", "moves"),
    [
        (f"const T = array({SQUARES});", "y[i] = u32(T[y[i]]);", True),
        (f"var<private> T = array<f32, 16>({SQUARES});", "y[i] = u32(T[i32(y[i])]);", True),
        ("", f"var t = array<u32, 16>({SQUARES}); let k = y[i]; y[i] = t[k];", True),
        (
            f"""struct Entry {{ sign: f32, parts: vec3u }} const T = array({SQUARES});
            const E = array({", ".join(f"Entry(-1, vec3(0, 0, {n}))" for n in range(16))});
            fn square(k: u32) -> i32 {{ return T[E[k].parts.z] * i32(E[k].sign); }}""",
            "y[i] = u32(-square(y[i]));",
            True,
        ),
        (
            f"const T = array<u32, 16>({SQUARES});",
            """var v = T[15];
            for (var k = 0u; k < 16u; k++) { if k == y[i] { v = T[k]; } } y[i] = v;""",
            False,
        ),
        (
            f"var<private> T = array<u32, 16>({SQUARES.replace('225', '0')});",
            "T[15] = 225u; y[i] = T[y[i]];",
            False,
        ),
    ],
    ids=["const", "private", "local", "structs", "uniform index", "written"],
)
def test_tables_that_threads_index_apart_move_to_a_buffer(vulkan, head, lookup, moves):
    source, keys = wgsl(lookup, size=8, head=head, y="w array<u32>"), np.uint32([*range(15), 99])
    assert ("_tables" in tuned_text(source)) == moves
    kernel, y = emc.Kernel(source, device=vulkan), emc.asarray(keys, device=vulkan)
    kernel.run(emc.asarray(16, device=vulkan), y)
    kernel.run(16, keys)
    assert y.tolist() == keys.tolist() == [n * n for n in range(16)]


@pytest.mark.parametrize(
    ("members", "entry"),
    [
        ("@size(16) a: u32, b: u32", "Entry(0, {})"),
        ("a: u32, @align(16) b: u32", "Entry(0, {})"),
        ("a: u32, inner: Inner, b: u32", "Entry(0, Inner(), {})"),
    ],
)
def test_a_table_of_structs_with_size_or_align(device, members, entry):
    head = f"""struct Inner {{ @align(16) a: u32 }} struct Entry {{ {members} }}
        const ODD = array({", ".join(["0u"] * 9)});
        const T = array({", ".join(entry.format(n * n) for n in range(16))});"""
    source = wgsl("let zero = ODD[i]; y[i] = T[y[i]].b + zero;", head=head, y="w array<u32>")
    y = np.uint32([3, 15, 0])
    emc.Kernel(source, device=device).run(3, y)
    assert y.tolist() == [9, 225, 0]
