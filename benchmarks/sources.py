"""Compiling a file of many entry points, and what compiling costs other threads."""

import statistics
import tempfile
from pathlib import Path

import numpy as np

import emcompute as emc

from .harness import as_time, c_figures, median_time, report

COUNT = 20
COMMON = """
struct Settings { count: u32, rate: f32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> y: array<f32>;
@group(0) @binding(2) var<uniform> settings: Settings;
fn fetch(i: i32) -> f32 { return x[clamp(i, 0, i32(settings.count) - 1)]; }
"""
ENTRY = """
var<workgroup> tile$: array<f32, 64>;
fn smooth$(i: i32) -> f32 {
    var weights = array<f32, 5>(1, 4, 6, 4, 1);
    var total = 0.0;
    for (var k = 0; k < 5; k++) { total += weights[k] * fetch(i + k - 2); }
    return total / 16;
}
@compute @workgroup_size(64)
fn step$(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) own: u32) {
    tile$[own] = smooth$(i32(id.x));
    for (var span = 32u; span > 0u; span >>= 1u) {
        workgroupBarrier();
        if own < span { tile$[own] = max(tile$[own], tile$[own + span]); }
    }
    workgroupBarrier();
    if id.x < settings.count { y[id.x] = settings.rate * tile$[0] + $; }
}
"""


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        entries = {f"step{n}": ENTRY.replace("$", str(n)) for n in range(COUNT)}
        for entry, text in {**entries, "whole": "".join(entries.values())}.items():
            (folder / f"{entry}.wgsl").write_text(COMMON + text)
        compare(folder, list(entries))
        figures = [*map(as_time, c_figures("bystander", folder))]
    for title, (light, most, whole, most_whole) in zip(
        ("Alone", "While another thread compiles"), (figures[:4], figures[4:]), strict=True
    ):
        print(
            f"{title}, from C++: a call {light}, 90% within {most}; "
            f"an upload, a launch and a read {whole}, 90% within {most_whole}"
        )


def compare(folder, entries):
    whole = folder / "whole.wgsl"

    def by_module():
        module = emc.Module(whole)
        return [module.kernel(entry) for entry in entries]

    ways = [
        by_module,
        lambda: [emc.Kernel(whole, entry) for entry in entries],
        lambda: [emc.Kernel(folder / f"{entry}.wgsl") for entry in entries],
    ]
    for way in ways:
        y = np.zeros(64, np.float32)
        way()[7].run(64, np.ones(64, np.float32), y, (64, 2))
        assert (y == 9).all()
    rounds = c_figures("sources", folder)[3:]
    for language, (module, kernels, files) in (
        ("Python", [median_time(way, 5) for way in ways]),
        ("C", [statistics.median(rounds[way::3]) for way in range(3)]),
    ):
        peers = {"a Kernel for each": kernels, "a file for each": files}
        report(f"A Module of {COUNT} entry points, from {language}", module, peers)
