"""Layouts, packed values, templates and overrides, against what the GPU reads."""

import dataclasses

import numpy as np
import pytest
from support import on_wgpu, wgsl

import emcompute as emc

STRUCTS = """
struct Light { colour: vec3f, on: u32 }
struct Scene { time: f32, turn: mat3x3f, lights: array<Light, 2>, shift: vec2i }
"""


@dataclasses.dataclass
class Light:
    colour: tuple
    on: bool


@pytest.mark.parametrize("space", ["u", "r"])
def test_a_struct_is_packed_as_the_gpu_reads_it(device, space):
    body = """y[0] = s.time; y[1] = s.turn[2].y; y[2] = s.lights[1].colour.z;
        y[3] = f32(s.lights[0].on); y[4] = f32(s.shift.y);"""
    source = wgsl(body, head=STRUCTS, s=f"{space} Scene", y="w array<f32>")
    scene = {
        "shift": np.array([4, -5]),
        "time": 1.5,
        "turn": [[1, 2, 3], [4, 5, 6], [7, 8, 9]],
        "lights": [Light((0, 0, 0), True), {"colour": (10, 11, 12), "on": 0.0}],
    }
    y = np.zeros(5, np.float32)
    emc.Kernel(source, device=device).run(1, scene, y)
    assert y.tolist() == [1.5, 8, 12, 1, -5]


def test_the_dtype_of_a_struct_has_its_offsets(device):
    body = "p[i].at = p[i].at.zyx * p[i].mass; p[i].id = i;"
    head = "struct P { mass: f32, at: vec3f, id: u32, pad: vec2f } struct Ps { all: array<P> }"
    source = wgsl(body.replace("p[", "p.all["), head=head, p="w Ps")
    kernel = emc.Kernel(source, device=device)
    binding = kernel.bindings["p"]
    assert (binding.address_space, binding.access) == ("storage", "read_write")
    assert (binding.dtype.itemsize, binding.header_dtype) == (48, None)
    p = np.zeros(3, binding.dtype)
    p["mass"], p["at"] = [1, 2, 3], [1, 2, 3]
    kernel.run(3, p)
    assert p["at"].tolist() == [[3, 2, 1], [6, 4, 2], [9, 6, 3]]
    assert p["id"].tolist() == [0, 1, 2]


def test_a_header_before_a_runtime_array(device):
    head = "struct List { scale: f32, count: u32, items: array<vec4f> }"
    body = "list.items[i] *= list.scale; list.count = arrayLength(&list.items);"
    kernel = emc.Kernel(wgsl(body, head=head, list="w List"), device=device)
    binding = kernel.bindings["list"]
    memory = np.zeros(16 + 3 * 16, np.uint8)
    header = memory[: binding.header_dtype.itemsize].view(binding.header_dtype)
    items = np.frombuffer(memory, binding.dtype, offset=16)
    header["scale"], items[:] = 3, 2
    kernel.run(3, memory)
    assert header["count"] == 3
    assert items.tolist() == [[6] * 4] * 3

    body = "y = list.items[1].w + list.scale + f32(arrayLength(&list.items));"
    y = np.zeros(1, np.float32)
    value = {"scale": 100, "count": 0, "items": [(0, 0, 0, 0), (0, 0, 0, 10)]}
    emc.Kernel(wgsl(body, head=head, list="r List", y="w f32"), device=device).run(1, value, y)
    assert y[0] == 112


@pytest.mark.parametrize(
    ("kind", "shape", "place"),
    [
        ("array<vec2f>", (8,), "[2].y"),
        ("array<vec3f>", (2, 4), "[1].y"),
        ("array<mat2x2f>", (2, 2, 2), "[1][0].y"),
        ("mat2x3f", (2, 4), "[1].y"),
        ("array<array<f32, 2>, 4>", (4, 2), "[2][1]"),
    ],
)
def test_scalars_bind_to_vectors_and_matrices(device, kind, shape, place):
    x, y = np.arange(8, dtype=np.float32).reshape(shape), np.zeros(1, np.float32)
    emc.Kernel(wgsl(f"y = x{place};", x=f"r {kind}", y="w f32"), device=device).run(1, x, y)
    assert y[0] == 5


@pytest.mark.parametrize(
    "dtype", [np.float16, np.float32, on_wgpu(np.float64), np.int32, on_wgpu(np.uint64)]
)
def test_templates(vulkan, dtype):
    body = "// {{not_a_name}}\n x[i] = x[i]-{{T}}({{k}}) + {{T}}(array({{list}})[1]);"
    source = wgsl(body, size="{{ size }}", x="w array<{{T}}>")
    template = {"T": dtype, "k": 2.0, "size": (4, 1), "list": [-1, np.int64(7)]}
    kernel = emc.Kernel(source, template=template, device=vulkan)
    x = np.arange(10, 14).astype(dtype)
    kernel.run(4, x)
    assert x.tolist() == [15, 16, 17, 18]
    assert kernel.workgroup_size == (4, 1, 1)


def test_overrides_by_name_and_id(device):
    head = """override width = 1u; @id(5) override gain: f32; @id(6) override flip = false;
        override unused: i32; var<workgroup> w: array<f32, width>;"""
    body = "w[i] += gain; workgroupBarrier(); y[i] = select(1.0, -1.0, flip) * w[width - 1u];"
    source = wgsl(body, size="width", head=head, y="w array<f32>")
    kernel = emc.Kernel(source, constants={"width": 8.0, 5: 0.5, "flip": True}, device=device)
    y = np.zeros(9, np.float32)
    kernel.dispatch(1, y)
    assert y.tolist() == [-0.5] * 8 + [0]


@pytest.mark.wgpu
def test_a_kernel_keeps_the_constants_that_it_was_made_with(vulkan, tmp_path):
    source = wgsl("y[0] = gain;", head="override gain: f32;", y="w array<f32>")
    constants = {"gain": 2}
    kernel = emc.Kernel(source, constants=constants, device=vulkan)
    constants["gain"] = 3
    y = emc.zeros(1, device=vulkan)

    def work(x):
        kernel.run(1, y)
        return x + y

    # An export compiles the kernel again.
    emc.export(work, {"x": y.numpy()}, tmp_path / "a", name="w", language="js", device=vulkan)
    kernel = emc.Kernel(source, constants={"gain": 2}, device=vulkan)
    emc.export(work, {"x": y.numpy()}, tmp_path / "b", name="w", language="js", device=vulkan)
    first, second = ({f.name: f.read_bytes() for f in (tmp_path / n).iterdir()} for n in "ab")
    assert first == second


def test_a_masked_value_is_not_packed(vulkan):
    kernel = emc.Kernel(
        wgsl("y = p.v;", head="struct P { v: vec2f }", p="u P", y="w vec2f"), device=vulkan
    )
    with pytest.raises(emc.ArgumentError, match="got masked"):
        kernel.run(1, {"v": np.ma.array([1, 2], mask=[0, 1])}, np.zeros(2, np.float32))


def test_files_entry_points_and_names(device, tmp_path):
    path = tmp_path / "zwei Kerne é.wgsl"
    source = (
        wgsl("x = 1u;", x="w u32") + "@compute @workgroup_size(1) fn größe() { x = 2u; }"
    ).replace("\n", "\r\n")
    x = np.zeros(1, np.uint32)
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(source.encode(encoding))
        kernel = emc.Kernel(path, "größe", device=device)
        kernel.run(1, x)
        assert (kernel.name, x[0]) == (path.name, 2)
    assert emc.Kernel(wgsl(""), device=device).name == "main"
    assert emc.Kernel(source, "main", name="first", device=device).name == "first"


def test_the_subgroups_line_of_browsers_is_accepted(vulkan):
    source = wgsl("y[i] = subgroupMax(3u);", size=32, head="enable subgroups;", y="w array<u32>")
    y = np.zeros(32, np.uint32)
    emc.Kernel(source, device=vulkan).run(32, y)
    assert (y == 3).all()
