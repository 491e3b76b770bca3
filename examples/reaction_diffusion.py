"""Grows a Gray-Scott pattern on the GPU: python reaction_diffusion.py [picture.ppm] [steps]"""

import sys
from pathlib import Path

import numpy as np

import emcompute as emc

STEP = """
struct Rates { spread: vec2f, feed: f32, kill: f32 }

@group(0) @binding(0) var<storage, read> before: array<vec2f>;
@group(0) @binding(1) var<storage, read_write> after: array<vec2f>;
@group(0) @binding(2) var<uniform> rates: Rates;

const N = {{size}}u;

fn at(x: u32, y: u32) -> vec2f { return before[y % N * N + x % N]; }

@compute @workgroup_size(16, 16)
fn react(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= N || id.y >= N { return; }
    let here = at(id.x, id.y);
    let around = at(id.x + 1u, id.y) + at(id.x + N - 1u, id.y)
        + at(id.x, id.y + 1u) + at(id.x, id.y + N - 1u);
    let reacted = here.x * here.y * here.y;
    let change = vec2f(
        rates.feed * (1.0 - here.x) - reacted,
        reacted - (rates.feed + rates.kill) * here.y,
    );
    after[id.y * N + id.x] = here + rates.spread * (around - 4.0 * here) + change;
}
"""
RATES = {"spread": (0.16, 0.08), "feed": 0.055, "kill": 0.062}


def seeded(size):
    """Two concentrations for each cell: the first everywhere, the second in a few spots."""
    cells = np.zeros((size, size, 2), np.float32)
    cells[..., 0] = 1
    for y, x in np.random.default_rng(0).integers(0, size - 8, (size // 12, 2)):
        cells[y : y + 8, x : x + 8] = 0.5, 0.25
    return cells


def simulate(cells, steps):
    """The cells after an even number of steps."""
    size = len(cells)
    react = emc.Kernel(STEP, template={"size": size})
    a, b = emc.asarray(cells), emc.empty(cells.shape)
    with emc.record() as two_steps:
        react.run((size, size), before=a, after=b, rates=RATES)
        react.run((size, size), before=b, after=a, rates=RATES)
    two_steps.replay(steps // 2)
    return a.numpy()


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "reaction_diffusion.ppm")
    size = 384
    level = simulate(seeded(size), int(sys.argv[2]) if len(sys.argv) > 2 else 6000)[..., 1]
    shades = [(12, 24, 58), (20, 140, 160), (255, 240, 200)]
    picture = np.dstack(
        [np.interp(level, (0, 0.2, 0.4), channel) for channel in np.transpose(shades)]
    )
    path.write_bytes(f"P6 {size} {size} 255\n".encode() + picture.astype(np.uint8).tobytes())
    print(f"wrote {path}")
