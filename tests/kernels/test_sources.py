"""Sources as people really have them give what the clean one gives."""

import tracemalloc

import numpy as np
import pytest
from support import wgsl

import emcompute as emc
from emcompute.compiler.wgsl.analysis.ranges import Ranges
from emcompute.compiler.wgsl.interface import Interface
from emcompute.compiler.wgsl.source import Source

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


@pytest.mark.parametrize(
    ("language", "content"),
    [
        ("SPIR-V", np.array([0x07230203, 0x10000, 0xFFFF], "<u4").tobytes()),
        ("SPIR-V", np.array([0x07230203, 0x10000, 0], ">u4").tobytes()),
        ("compiled HLSL", b"DXBC\x80\0"),
        ("SPIR-V assembly", b"; SPIR-V\n   OpCapability Shader\n"),
        ("GLSL", b"// Doubles.\r\n#version 450\r\nvoid main() {}"),
        ("GLSL", b"layout(local_size_x = {{N}}) in;\nvoid main() {}"),
        ("HLSL", b'#include "gone.hlsli"\n[numthreads(8, 8, 1)] void main() {}'),
        ("HLSL", b"RWStructuredBuffer<float> y;"),
        ("Metal Shading Language", b"#include <metal_stdlib>\nkernel void k() {}"),
        ("CUDA", b"__global__ void k(float *y) {}"),
        ("OpenCL C", b"__kernel void k() {}"),
    ],
    ids=range(11),
)
def test_another_language_is_named(tmp_path, language, content):
    (tmp_path / "k").write_bytes(content)
    forms = [tmp_path / "k", content.decode("latin-1")]
    if language == "SPIR-V":
        forms += [content, np.frombuffer(content, np.uint32)]
    for source in forms:
        for make in (emc.Kernel, emc.Module):
            with pytest.raises(emc.CompileError, match=f"is {language}, but WGSL is needed"):
                make(source)


def test_wgsl_that_mentions_another_language_is_wgsl():
    other = "[numthreads(4, 1, 1)] void main() {}"
    assert emc.Kernel(f"#ifdef HLSL\n{other}\n#else\n{CLEAN}\n#endif").name == "main"
    with pytest.raises(emc.CompileError, match="no @compute function"):
        emc.Kernel(f"/* {other} */ fn helper() {{}}")


def test_range_analysis_grows_as_the_source_does():
    def peak_bytes(count):
        lines = [
            f"var v{n} = 1; if k > {n} {{ a[k] += v{n}; }} for (; v{n} < 3; v{n}++) {{}}"
            for n in range(count)
        ]
        text = wgsl(f"var a: array<i32, 4>; let k = y[1]; {''.join(lines)}", y="w array<i32>")
        interface = Interface(Source(text, "k"), None)
        interface.infer_types()
        tracemalloc.start()
        Ranges(interface)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(600) < 6 * peak_bytes(150)
