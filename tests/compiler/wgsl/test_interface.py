"""The WGSL reader. These tests need no device."""

import pytest
from support import wgsl

import emcompute as emc
from emcompute.compiler.wgsl.interface import Interface
from emcompute.compiler.wgsl.preprocessing.files import MAX_CHARACTERS
from emcompute.compiler.wgsl.source import MAX_CHAIN, MAX_NESTING, Source


def read(text, entry=None, **constants):
    return Interface(Source(text, "k"), entry, constants)


@pytest.mark.parametrize(
    ("body", "used", "written"),
    [
        ("", False, False),
        ("// x[0] = 1u;\n /* /* x */ x[0] = 1u; */", False, False),
        ("let x = 1; let y = x;", False, False),
        ("{ var x = 1; x = 2; }", False, False),
        ("var<function> x = 1; x = 2;", False, False),
        ("var v = id; v.x = 1u;", False, False),
        ("for (var x = 0; x < 2; x++) { }", False, False),
        ("for (var x = 0; x < 2; x++) { } x[0] = 1u;", True, True),
        ("{ let x = 1; } x[0] = 1u;", True, True),
        ("let x = x[0];", True, False),
        ("_ = x[0];", True, False),
        ("let n = arrayLength(&x);", True, False),
        ("let n = 3u & x[0];", True, False),
        ("var a = array<u32, 2>(); a[x[0]] = x[1];", True, False),
        ("if x[0] == 1u { var a = 1; a = 2; }", True, False),
        ("x[x[0]] += 1u;", True, True),
        ("x[0]++;", True, True),
        ("(x)[0] >>= 1u;", True, True),
        ("let p = &x[0]; *p = 1u;", True, True),
        ("let p = &(x[0]); *p = 1u;", True, True),
        ("*&x[0] = 1u;", True, True),
        ("for (x[0] = 0u; ; ) { break; }", True, True),
        ("for (; i < 1u; x[0]++) { break; }", True, True),
        ("store();", True, True),
        ("shadowed(1u);", False, False),
    ],
)
def test_use_and_writes_follow_scopes_and_calls(body, used, written):
    head = "fn store() { x[1] = 2u; } fn shadowed(x: u32) -> u32 { return x; }"
    (variable,) = read(wgsl(body, head=head, x="w array<u32>")).variables
    assert (variable.used, variable.written) == (used, written)


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("0x10", 16),
        ("0xfu", 15),
        ("2 + 3 * 4", 14),
        ("(2 + 3) * 4", 20),
        ("1u << 3u", 8),
        ("-7 / 2 + 5", 2),
        ("-7 % 3 + 5", 4),
        ("~0u >> 28u", 15),
        ("u32(2.9)", 2),
        ("u32(0.1f * 10.0f)", 1),
        ("u32(ceil(sqrt(17)))", 5),
        ("max(LATER, 2)", 6),
        ("select(1, 2, LATER > 5)", 2),
        ("TILE.y * TILE[0]", 12),
        ("(TILE * 2).yx.x", 8),
        ("TABLE[1].n", 9),
    ],
)
def test_constant_expressions(expression, value):
    head = """const LATER = HALF * 2; const HALF: i32 = 3; const TILE = vec2(3u, 4u);
        struct Row { n: u32 } const TABLE = array(Row(1), Row(9));"""
    assert read(wgsl("", size=expression, head=head)).workgroup_size == (value, 1, 1)


@pytest.mark.parametrize(
    ("members", "offsets", "size"),
    [
        ("a: f32, b: vec3f, c: f32", [0, 16, 28], 32),
        ("a: vec2<u32>, b: mat3x3f, c: mat3x2<f32>", [0, 16, 64], 96),
        ("a: array<vec3f, 2>, b: array<array<i32, 3>, 2>, c: u32", [0, 32, 56], 64),
        ("@size(12) a: u32, @align(32) b: u32", [0, 32], 64),
        ("a: f16, b: vec3h, c: f64, d: atomic<i32>", [0, 8, 16, 24], 32),
    ],
)
def test_struct_layout(members, offsets, size):
    (variable,) = read(wgsl("", head=f"struct S {{ {members} }}", s="r S")).variables
    assert [member.offset for member in variable.type.members] == offsets
    assert variable.type.size == size


def test_overrides_reach_sizes_through_other_overrides():
    head = "@id(7) override n = 4u; override m = n * 2u; var<workgroup> w: array<f32, m>;"
    interface = read(wgsl("w[0] = 1.0;", size="m, n", head=head), n=8)
    assert interface.workgroup_size == (16, 8, 1)
    assert interface.shared_bytes == 64
    assert interface.overrides == {"7": 8.0}


@pytest.mark.parametrize(
    "text",
    [
        "(" * (MAX_NESTING + 1),
        "let a = " + "b + " * (MAX_CHAIN + 1),
        "let a = " + "(b) * " * (MAX_CHAIN + 1),
        "if a { }" + " else if a { }" * (MAX_CHAIN + 1),
        " " * (MAX_CHARACTERS + 1),
    ],
    ids=["brackets", "sum", "product", "else", "length"],
)
def test_sources_that_could_overflow_the_compilers_stack_are_refused(text):
    with pytest.raises(emc.LimitError):
        Source(text, "k")


def test_long_tables_and_long_functions_are_not_chains():
    text = "const T = array(" + "-1, " * 10_000 + "); fn f() {" + "if a { }" * 10_000 + "}"
    assert len(Source(text, "k").tokens) > 70_000
