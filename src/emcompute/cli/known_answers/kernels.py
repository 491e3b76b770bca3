"""Users' kernels: each way of launching one, and each driver bug that has a guard."""

import contextlib
import io
from typing import Any

import numpy as np

from ...arrays.functions.creation import asarray, zeros
from ...arrays.texture import Texture
from ...errors import BoundsError, CompileError, KernelAssertionError, LimitError
from ...kernels.kernel import Kernel
from ...resident.sampler import Sampler
from ...runtime.device import Device
from .checking import check, expect, refused, require


def _kernel(device: Device, body: str, head: str = "", size: int = 1, **options: Any) -> Kernel:
    """A kernel whose `body` can use the buffer `y` and the thread's number `i`."""
    source = f"""{head}
        @group(0) @binding(0) var<storage, read_write> y: array<i32>;
        @compute @workgroup_size({size}) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let i = id.x;
            {body}
        }}"""
    return Kernel(source, device=device, **options)


def _program(name: str, body: str, expected: list[int], head: str = "", threads: int = 1) -> None:
    """Add a check that one workgroup, which finds 4, -7, 0, 0 in `y`, leaves `expected` there."""

    @check(name)
    def _(device: Device) -> None:
        kernel = _kernel(device, body, head, threads)
        for y in (np.array([4, -7, 0, 0], np.int32), asarray([4, -7, 0, 0], device=device)):
            kernel.run(threads, y)
            expect(f"y, as {type(y).__name__}", y, expected)


_program(
    "a var starts at zero in each iteration",
    "for (var n = y[0] - 1; n >= 0; n--) { var s: i32; s += 5; y[n] = s; }",
    [5] * 4,
)
_program(
    "a let keeps its value in continuing",
    "var c = 0; loop { let end = c >= y[0]; continuing { c++; break if end; } } y[1] = c;",
    [4, 5, 0, 0],
)
_program(
    "idle lanes spend no iterations",
    "var c = 0; loop { c++; if c == y[0] { break; } } y[i + 1] = c;",
    [4] * 4,
    threads=3,
)
_program(
    "signed division, and division by zero",
    "y[2] = y[1] % y[0]; y[0] = y[1] / y[3]; y[3] = y[1] % y[3];",
    [-7, -7, -3, 0],
)
_program(
    "casts saturate",
    "y[2] = i32(u32(f32(y[1]))); y[3] = i32(f32(y[1]) * 1e20);",
    [4, -7, 0, -(2**31)],
)
_program(
    "workgroup memory starts at zero",
    "y[i] = w[i * 9]; workgroupBarrier(); w[i * 9] = 1;",
    [0] * 4,
    head="var<workgroup> w: array<i32, 64>;",
    threads=4,
)
_program(
    "bools in workgroup memory",
    "w[i] = y[i] != 0; workgroupBarrier(); y[i] = i32(w[3 - i]);",
    [0, 0, 1, 1],
    head="var<workgroup> w: array<bool, 4>;",
    threads=4,
)
_program(
    "an index far outside workgroup memory",
    "w[y[0] << 26] = 1; y[2] = 1 + w[0] / 2;",
    [4, -7, 1, 0],
    head="var<workgroup> w: array<i32, 4>;",
)
_program(
    "a pointer to a part of a variable",
    "var a = array(1, 2); bump(&a[y[0] - 3]); y[2] = a[1];",
    [4, -7, 5, 0],
    head="fn bump(p: ptr<function, i32>) { *p += 3; }",
)
_program(
    "atomics",
    "atomicAdd(&n, i32(i)); workgroupBarrier(); if i == 0 { y[2] = atomicLoad(&n); }",
    [4, -7, 2016, 0],
    head="var<workgroup> n: atomic<i32>;",
    threads=64,
)


@check("a write past the end stays in its binding")
def _(device: Device) -> None:
    y = zeros(1024, np.int32, device)
    _kernel(device, "y[i] = 1;", size=64).run(1024, y[:256])
    expect("the rest of the array", y[256:], np.zeros(768))


@check("long loops are right or refused")
def _(device: Device) -> None:
    y = np.array([100_000, 0], np.int32)
    body = "var s = 0; for (var n = 0; n < y[0]; n++) { s ^= n * n; } y[1] = s;"
    with contextlib.suppress(LimitError):
        _kernel(device, body).run(1, y)
        expect("the result", y[1], np.bitwise_xor.reduce(np.arange(100_000, dtype=np.int32) ** 2))


@check("split grids, and launch sizes on the device")
def _(device: Device) -> None:
    kernel, y = _kernel(device, "y[i] += i32(i);"), zeros(70_000, np.int32, device)
    kernel.run(70_000, y)
    kernel.run(asarray([69_000], device=device), y)
    expect("y", y, np.arange(70_000) * (1 + (np.arange(70_000) < 69_000)))


@check("textures and samplers")
def _(device: Device) -> None:
    head = "@group(0) @binding(1) var t: texture_2d<f32>; @group(0) @binding(2) var s: sampler;"
    body = "y[i] = i32(round(textureSampleLevel(t, s, vec2f(0.5), 0)[i] * 255));"
    kernel = _kernel(device, body, head)
    pixels, y = np.arange(16, dtype=np.uint8).reshape(2, 2, 4) * 8, np.zeros(4, np.int32)
    kernel.run(4, y, Texture.from_array(asarray(pixels, device=device)), Sampler())
    expect("the middle", y, pixels.mean((0, 1)), atol=1)


@check("f16 in kernels")
def _(device: Device) -> None:
    require(device, "shader-f16")
    y = np.array([2049], np.int32)
    _kernel(device, "y[0] = i32(f16(y[0] - 1) * 0.5h);", "enable f16;").run(1, y)
    expect("y", y, [1024])


@check("subgroups")
def _(device: Device) -> None:
    require(device, "subgroups")
    y = np.zeros(128, np.int32)
    _kernel(device, "y[i] = subgroupAdd(2) / subgroupAdd(1);", size=128).run(128, y)
    expect("y", y, np.full(128, 2))


@check("debug checks, printf and assert")
def _(device: Device) -> None:
    y = np.zeros(4, np.int32)
    with refused("an index out of range", BoundsError):
        _kernel(device, "y[i + 1] = 1;", checks="debug").run(4, y)
    kernel, printed = _kernel(device, 'printf("%d", y[0] + 7); assert(y[0] == 1);'), io.StringIO()
    with contextlib.redirect_stdout(printed), refused("a false assert", KernelAssertionError):
        kernel.run(1, y).wait()
    expect("what was printed", printed.getvalue().strip(), "7")


@check("kernels that must be refused")
def _(device: Device) -> None:
    with refused("a type error", CompileError):
        _kernel(device, "y[0] = 1.5f;")
    with refused("a plain update of an atomic", CompileError):
        _kernel(device, "n += 1;", "var<workgroup> n: atomic<i32>;")
    with refused("too much workgroup memory", LimitError):
        _kernel(device, "y[0] = w[i][i];", "var<workgroup> w: array<array<i32, 1000>, 1000>;")
