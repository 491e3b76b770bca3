"""Sources as people really have them give what the clean one gives."""

import numpy as np
import pytest

import emcompute as emc

CLEAN = """
@group(0) @binding(0) var<storage, read> x: array<u32>;
@group(0) @binding(1) var<storage, read_write> y: array<u32>;
var<workgroup> w: array<u32, 4>;
@compute @workgroup_size(4)
fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] = x[id.x] * 2u + w[id.x]; }
"""
DRAWING = """
@group(0) @binding(0) var picture: texture_2d<f32>;
@group(1) @binding(0) var how: sampler;
struct Out { @builtin(position) @invariant at: vec4f, @location(0) @interpolate(flat) n: u32 }
@vertex fn place() -> Out { return Out(); }
@fragment fn paint(o: Out) -> @location(0) vec4f { return textureSample(picture, how, o.at.xy); }
"""
VARIANTS = {
    "carriage returns": CLEAN.replace("\n", " // note\r"),
    "tabs": CLEAN.replace(" ", "\t"),
    "one line": " ".join(CLEAN.split()),
    "comments": "/* /* fn main() {} */ @compute */ // ü 日本 {{x}}\n" + CLEAN.replace("@", "/**/@"),
    "commented out": "// @group(0) @binding(0) var<uniform> z: f32;\n" + CLEAN,
    "names": CLEAN.replace("id", "índice")
    .replace("invocation_índice", "invocation_id")
    .replace("w[", "größe[")
    .replace(" w:", " größe:"),
    "attribute order": CLEAN.replace("@group(0) @binding(1)", "@ binding(1,)\n@group( 0 )"),
    "indices": CLEAN.replace("(1)", "(0x1)").replace("@group(0)", "@group(0u)"),
    "constants": CLEAN.replace("(4)", "(N * 2, N / 2)").replace("4>", "(N << 1)>") + "const N = 2;",
    "aliases": CLEAN.replace("array<u32>", "List").replace("vec3u", "Id")
    + "alias List = array<Word>; alias Word = u32; alias Id = vec3<Word>;",
    "directives": "requires pointer_composite_access; diagnostic(off, derivative_uniformity);"
    + CLEAN,
    "assertions": CLEAN + ";; const_assert 1 < 2;",
    "drawing": DRAWING + CLEAN,
    "builtins in a struct": CLEAN.replace(
        "@builtin(global_invocation_id) id: vec3u) {", "a: A,) { let id = a.id;"
    )
    + "struct A { @builtin(global_invocation_id) id: vec3u, }",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants(device, variant):
    kernel, y = emc.Kernel(VARIANTS[variant], device=device), np.zeros(4, np.uint32)
    kernel.run(4, np.uint32([1, 2, 3, 4]), y)
    assert (y.tolist(), list(kernel.bindings), kernel.workgroup_size) == (
        [2, 4, 6, 8],
        ["x", "y"],
        (4, 1, 1),
    )


def test_a_file_in_another_encoding_is_named_as_the_cause(tmp_path):
    for encoding, message in [
        ("cp1252", "1:4: the source is not valid utf-8"),
        ("utf-16-le", "UTF-8"),
    ]:
        (tmp_path / "k.wgsl").write_bytes(
            ("// é" * (encoding == "cp1252") + CLEAN).encode(encoding)
        )
        with pytest.raises(emc.CompileError, match=message):
            emc.Kernel(tmp_path / "k.wgsl")
