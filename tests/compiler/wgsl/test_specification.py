"""Valid WGSL gives the specification's results, and invalid WGSL that naga takes is refused.

`make test` runs one case of each function and width of number, and `make stress` all of the table.
"""

import contextlib
import functools
import random
import re

import numpy as np
import pytest
from compiler.wgsl.specification import copies, expressions, statements, textures
from compiler.wgsl.specification.model import bitcasts
from compiler.wgsl.specification.running import REWRITES, Child, Setting
from compiler.wgsl.specification.values import FEATURES
from support import STRESS, run_python, slow, wgsl

import emcompute as emc

#: The whole table is cut into parts, for several workers to share.
PARTS = 1 if STRESS == 1 else 16
#: What is left of a name is its function, and any type that is not of 32 bits.
_DETAILS = re.compile(
    r"vec\d|mat\dx\d|[<>]\B|<(?=\w)|[iuf]32|[iu](?=64)|int|float|bool|, [^,]*, \w+$|"
    r"\(.*t\$.*\) of.*"
)


@functools.cache
def table():
    return [
        entry for part in (expressions, statements, copies, textures) for entry in part.entries()
    ]


def sample(seed):
    """One case of each kind, whatever its shape and its operands."""
    kinds = {}
    for name, make in table():
        kinds.setdefault(_DETAILS.sub("", name), []).append(make)
    return [*map(random.Random(seed).choice, kinds.values())]


@pytest.mark.parametrize("part", range(PARTS))
@pytest.mark.parametrize("rewrites", ["own", *map(slow, list(REWRITES)[1:])])
def test_each_case_gives_its_result(backend, rewrites, part):
    if STRESS == 1:
        makers = sample(f"{backend} {rewrites}")[:: 1 if rewrites == "own" else 4]
    else:
        makers = [make for _, make in np.array_split(np.array(table(), object), PARTS)[part]]
    with contextlib.closing(Child(Setting(backend, *REWRITES[rewrites]))) as child:
        failures = [f"{name}: {why}" for name, why in child.failures(make() for make in makers)]
    assert not failures, "\n".join(failures[:50])


def test_invalid_bitcasts_are_refused(vulkan):
    pairs = [
        pair
        for *pair, is_valid in bitcasts()
        if not is_valid and all(FEATURES.get(k.scalar) in (None, *vulkan.features) for k in pair)
    ]
    for given, wanted in [*pairs[:: 12 if STRESS == 1 else 1], ("mat2x2f", "vec4f")]:
        source = wgsl(f"var a: {given}; _ = bitcast<{wanted}>(a);", head="enable f16;")
        with pytest.raises(emc.CompileError, match="bitcast") as caught:
            emc.Kernel(source, device=vulkan)
        assert caught.value.line == 5


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "1u + 1i",
            "1.5 + 1i",
            "true + true",
            "1.0 & 2.0",
            "true ^ true",
            "!1",
            "-(1u)",
            "1 && 1",
        ),
        *("vec2(1) + vec3(1)", "vec2(1) & 1", "vec3(1, 2)", "vec2(1u, 1i)", "mat2x2f() + 1.0"),
        *("1 / 0", "1e38f * 10", "1u << 32", "1i << 31", "1 << 1i", "u32(-1)", "1u + -1"),
        *("(1 << 62) * 4", "sqrt(-1.0)", "mix(1u, 2u, 3u)", "dot(1, 2)", "max(1)"),
        *("select(1, 2, 3)", "cross(vec2f(), vec2f())", "vec2(1).z", "array(1, 2)[2]"),
    ],
)
def test_an_invalid_constant_is_refused_beside_one_that_the_library_works_out(vulkan, expression):
    with pytest.raises(emc.CompileError) as caught:
        emc.Kernel(wgsl(f"const a = true | false;\nconst b = {expression};"), device=vulkan)
    assert caught.value.line == 6


@pytest.mark.parametrize("statement", ["v.xx = v.yz;", "v.xy = v;", "v.xw = v.xy;", "c.xy = v.xy;"])
def test_invalid_swizzle_assignments_are_refused(vulkan, statement):
    with pytest.raises(emc.CompileError) as caught:
        emc.Kernel(wgsl(f"var v: vec3f; let c = v; v.xy = v.yx;\n{statement}"), device=vulkan)
    assert caught.value.line == 6


def test_the_extensions_that_work_may_be_required(device):
    head = """requires readonly_and_readwrite_storage_textures, packed_4x8_integer_dot_product,
        unrestricted_pointer_parameters, pointer_composite_access, uniform_buffer_standard_layout;
        requires subgroup_id, subgroup_uniformity, texture_and_sampler_let, texture_formats_tier1,
        linear_indexing, swizzle_assignment, immediate_address_space;"""
    y = np.zeros(1, np.uint32)
    emc.Kernel(wgsl("y = 7;", head=head, y="w u32"), device=device).run(1, y)
    assert y[0] == 7
    with pytest.raises(emc.CompileError, match="time_travel"):
        emc.Kernel(wgsl("", head="requires linear_indexing, time_travel;"), device=device)


def test_bools_keep_their_swizzle_under_a_negation(device):
    head = "fn turned(p: ptr<function, vec3<bool>>) -> vec2<bool> { return !p.zx; }"
    body = """var less = x.xyz < vec3(2); let own = &less;
        y[0] = vec4u(!(x < vec4(2)).wzyx); y[1] = vec4u(vec4(turned(own), !(*own).xy.yx));
        less.zx = !(&less).xz.yx; y[2] = vec4u(less.xyzz);"""
    y = np.zeros((3, 4), np.uint32)
    source = wgsl(body, head=head, x="r vec4i", y="w array<vec4u>")
    emc.Kernel(source, device=device).run(1, np.int32([1, 2, 3, 4]), y)
    assert y.tolist() == [[1, 1, 1, 0], [1, 0, 1, 0], [0, 0, 1, 1]]


@pytest.mark.parametrize("limit", [65535, 2])
def test_linear_indices_count_the_whole_grid(backend, limit):
    source = """
        @group(0) @binding(0) var<storage, read_write> y: array<vec4u>;
        struct Ids { @builtin(workgroup_index) n: u32, @builtin(global_invocation_id) at: vec3u }
        @compute @workgroup_size(2, 3) fn main(@builtin(global_invocation_index) i: u32, ids: Ids) {
            y[i] = vec4(ids.at, ids.n);
        }"""
    found = np.zeros((3, 6, 10, 4), np.uint32)
    with emc.Device(backend=backend, limits={"max_compute_workgroups_per_dimension": limit}) as d:
        emc.Kernel(source, device=d).dispatch((5, 2, 3), found)
    z, y, x = np.indices((3, 6, 10))
    np.testing.assert_array_equal(found, np.stack([x, y, z, (z * 2 + y // 3) * 5 + x // 2], -1))


@pytest.mark.parametrize("size", [(16, 6), (5, 3), (1, 24), (4, "rows"), ("rows", 3)])
def test_subgroup_ids_in_a_workgroup_of_several_rows(vulkan, size):
    source = f"""
        override rows = 1;
        var<workgroup> seen: array<u32, rows * 2>;
        @group(0) @binding(0) var<storage, read_write> y: array<vec4u>;
        @compute @workgroup_size({size[0]}, {size[1]})
        fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_id) own: u32,
                @builtin(subgroup_invocation_id) lane: u32) {{
            y[i] = vec4(own, subgroupMin(i), subgroupShuffle(i, lane), subgroupBroadcast(lane, 0));
            y[i].w += seen[0];
        }}"""
    kernel = emc.Kernel(source, constants={"rows": 20}, device=vulkan)
    y = np.zeros((np.prod(kernel.workgroup_size), 4), np.uint32)
    kernel.dispatch(1, y)
    own, first, itself, zero = y.T
    assert own.tolist() == np.unique(first, return_inverse=True)[1].tolist()
    assert (itself.tolist(), zero.max()) == ([*range(len(y))], 0)


@pytest.mark.wgpu  # Dawn has no f64.
def test_a_shuffle_may_reach_before_the_first_lane():
    """Mesa's software driver compiles for the host's CPU, and the risk is one without AVX-512."""
    head = "fn up(v: vec2<f64>, n: u32) -> vec2<f64> { return subgroupShuffleUp(v, n); }"
    body = """lanes[i] = lane;
        y[0][i] = subgroupShuffleUp(x[i], 2);
        y[1][i] = subgroupShuffle(x[i], lane - 2u);
        y[2][i] = subgroupShuffle(x[i], (i32(lane) - 2) % 1000);
        y[3][i] = up(vec2(x[i]), 2u).y;"""
    bindings = {"x": "r array<f64>", "y": "w array<array<f64, 32>>", "lanes": "w array<u32>"}
    source = wgsl(body, size=32, head=head, **bindings)
    source = source.replace("main(", "main(@builtin(subgroup_invocation_id) lane: u32, ")
    code = f"""
        x, y, lanes = np.arange(32.0), np.zeros((4, 32)), np.zeros(32, np.uint32)
        emc.Kernel({source!r}, device=emc.Device(backend="vulkan")).run(32, x, y, lanes)
        defined = lanes >= 2
        assert defined.sum() >= 16 and (y[:, defined] == x[defined] - 2).all()"""
    run_python(code, env={"GALLIUM_OVERRIDE_CPU_CAPS": "avx"})


@pytest.mark.parametrize("comment", ["// enable subgroups;", "/* subgroup_uniformity */"])
@pytest.mark.parametrize("head", ["", "diagnostic(warning, subgroup_uniformity);"])
def test_a_comment_is_no_directive(vulkan, comment, head):
    y, body = np.zeros(1, np.uint32), "if i < 3 { y = subgroupAdd(1u); }"
    emc.Kernel(wgsl(body, size=4, head=f"{head}{comment}", y="w u32"), device=vulkan).run(4, y)
    assert y[0] == 3


def test_a_uniform_that_is_bound_as_storage_is_still_a_uniform_to_the_caller(device):
    head = """struct View { turn: mat2x2f, list: array<f32, 3> }
        fn last(p: ptr<uniform, array<f32, 3>>) -> f32 { return p[2]; }"""
    body = "let p: ptr<uniform, View> = &view; let mine = *p; y = mine.turn[1].x * last(&p.list);"
    kernel = emc.Kernel(wgsl(body, head=head, y="w f32", view="u View"), device=device)
    y = np.zeros(1, np.float32)
    kernel.run(1, y, {"turn": [[1, 2], [3, 4]], "list": [0, 0, 10]})
    assert (y[0], kernel.bindings["view"].address_space) == (30, "uniform")


def test_a_binding_behind_a_constant_guard_is_still_a_parameter(device):
    head = "const n = 0u; fn given() -> u32 { return x; }"
    source = wgsl("y = u32(n == 0 || given() > 4 / n);", head=head, x="r u32", y="w u32")
    y = np.zeros(1, np.uint32)
    emc.Kernel(source, device=device).run(1, 5, y)
    assert y[0] == 1


@pytest.mark.wgpu
def test_an_override_of_zero_may_divide_behind_an_if(device):
    body, y = "if n > 0 { y /= n; } else { y = 9 + dot(vec2(n), vec2(1)); }", np.ones(1, np.uint32)
    source = wgsl(body, head="override n = 4u;", y="w u32")
    emc.Kernel(source, constants={"n": 0}, device=device).run(1, y)
    assert y[0] == 9


@pytest.mark.wgpu
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("textureSampleLevel(t, a, vec2f(), 0).x + textureSampleLevel(t, b, vec2f(), 0).x", "once"),
        ("f32(textureNumLayers(layers))", "pass the number"),
    ],
)
def test_what_opengl_cannot_do_with_a_texture_has_a_way_out(body, message):
    head = """
        @group(1) @binding(0) var t: texture_2d<f32>;
        @group(1) @binding(1) var a: sampler; @group(1) @binding(2) var b: sampler;
        @group(1) @binding(3) var layers: texture_storage_2d_array<r32uint, write>;"""
    with emc.Device(backend="opengl") as device, pytest.raises(emc.UnsupportedError, match=message):
        emc.Kernel(wgsl(f"y = {body};", head=head, y="w f32"), device=device)
