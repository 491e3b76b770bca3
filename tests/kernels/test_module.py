"""One source for many entry points."""

import copy
import pickle

import numpy as np
import pytest

import emcompute as emc
from emcompute.webgpu.library import Library

SOURCE = """diagnostic(off, derivative_uniformity);
#include "step.wgsl"
struct Spare { a: vec3f, b: array<Word, WORDS> }
alias Word = u32; const WORDS = 2; override size: u32 = WORDS; @id(7) override gain: u32;
@group(0) @binding(0) var<storage, read_write> y: array<{{T}}>;
@group(1) @binding(0) var<storage, read> spare: Spare;
var<workgroup> tile: array<u32, size>;
var<immediate> by: u32;
@compute @workgroup_size(size) fn turn(@builtin(local_invocation_index) i: u32) {
    tile[i] = y[i];
    workgroupBarrier();
    y[i] = tile[size - 1 - i];
}
@compute @workgroup_size(1) fn scale(@builtin(workgroup_id) id: vec3u) { y[id.x] *= gain; }
@compute @workgroup_size(1) fn bump(@builtin(workgroup_id) id: vec3u) {
    y[id.x] = stepped(y[id.x]) + by;
}
"""
FIRST = "@compute @workgroup_size(1) fn first() {}\n"


@pytest.fixture
def path(tmp_path):
    step = "fn stepped(n: u32) -> u32 {\n  assert(n < 99u);\n  loop { return n + STEP; }\n}"
    (tmp_path / "step.wgsl").write_text(step)
    (tmp_path / "all.wgsl").write_text(SOURCE)
    return tmp_path / "all.wgsl"


OPTIONS = {"template": {"T": np.uint32}, "defines": {"STEP": 10}}


def test_each_kernel_is_what_kernel_would_give(device, path):
    module = emc.Module(path, constants={"size": 3}, device=device, **OPTIONS)
    assert (module.name, module.entry_points) == ("all.wgsl", ("turn", "scale", "bump"))
    three, four = module.kernel("turn"), module.kernel("turn", constants={"size": 4}, name="four")
    scale, bump = module.kernel("scale", constants={7: 2}), module.kernel("bump")
    del module
    y = np.uint32([1, 2, 3, 4])
    three.dispatch(1, y)
    four.dispatch(1, y=y, spare=None)
    scale.run(4, y)
    bump.run(4, y, by=1)
    assert y.tolist() == [19, 13, 15, 17]
    assert (three.name, four.name, four.workgroup_size) == ("turn", "four", (4, 1, 1))
    assert bump.bindings == emc.Kernel(path, "bump", device=device, **OPTIONS).bindings
    with pytest.raises(emc.KernelAssertionError, match=r"step\.wgsl:2:3: assert\(n < 99u\)"):
        bump.run(1, np.uint32([99]), 0)


def test_modules_and_their_kernels_can_be_pickled(path):
    module = emc.Module(path, constants={"gain": 3}, **OPTIONS)
    stored = pickle.dumps([module, module.kernel("scale")])
    path.unlink()
    again, scale = pickle.loads(stored)
    y = np.uint32([1])
    scale.run(1, y)
    again.kernel("scale").run(1, y)
    assert y[0] == 9
    assert copy.deepcopy(module) is module


def test_the_compiler_sees_the_whole_source_once(vulkan, monkeypatch):
    library: Library = vulkan._engine.adapter.library
    texts, create = [], library.create_module
    monkeypatch.setattr(library, "create_module", lambda *a: (texts.append(a[1]), create(*a))[1])
    module = emc.Module("".join(FIRST.replace("first", f"f{i}") for i in range(5)), device=vulkan)
    for name in module.entry_points:
        module.kernel(name)
    assert [text.count("@compute") for text in texts if "f4" in text][:2] == [5, 1]
    assert sum(text.count("@compute") > 1 for text in texts) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FIRST + "fn unused() { let a: u32 = 1.5; }", "module:2:"),
        (FIRST + "const_assert 1 > 2;", "module:2:"),
        (FIRST + "fn {", "module:2:4"),
        ("fn helper() {}", "no @compute function"),
    ],
)
def test_a_mistake_anywhere_is_raised_at_once(vulkan, text, message):
    with pytest.raises(emc.CompileError, match=message):
        emc.Module(text, device=vulkan)


def test_what_concerns_one_entry_point_spares_the_others(device):
    text = """enable f16; override n: u32; var<private> h: f16;
        @compute @workgroup_size(n) fn open() {}
        @compute @workgroup_size(8192) fn huge() {}
        @compute @workgroup_size(1) fn halves() { h += 1; }"""
    module = emc.Module(text + FIRST, device=device)
    assert module.kernel("first").workgroup_size == (1, 1, 1)
    for entry, error, message in [
        ("open", emc.ArgumentError, "open: override 'n' has no default"),
        ("huge", emc.LimitError, "huge: the kernel needs"),
        ("gone", emc.CompileError, "no entry point 'gone'; the source has open, huge"),
        (None, emc.ArgumentError, "name one of the entry points"),
        (3, emc.ArgumentError, "entry_point is 3"),
        *[("halves", emc.UnsupportedError, "f16")] * ("f16" not in "".join(device.features)),
    ]:
        with pytest.raises(error, match=message):
            module.kernel(entry)
    with pytest.raises(emc.ArgumentError, match="checks is 'all'"):
        emc.Module(FIRST, checks="all", device=device)
