"""Pours water and drops jelly by the material point method: python fluid.py [picture.ppm] [steps]

Particles carry the material, and a grid carries its momentum for one step. The method is MLS-MPM,
from Hu and others, "A moving least squares material point method" (2018).
"""

import math
import sys
from pathlib import Path

import numpy as np

import emcompute as emc
from emcompute import lang

CELLS, STEP, GRAVITY = 64, 2e-4, 9.8
STIFFNESS, SHEAR = 400.0, 150.0
IDENTITY = lang.mat((1.0, 0), (0, 1))
PARTICLE = np.dtype(
    [
        *[(name, np.float32, 2) for name in ("place", "velocity")],
        *[(name, np.float32, (2, 2)) for name in ("flow", "strain")],
        ("is_jelly", np.int32),
    ]
)


def stencil(place):
    """The first of the 3 x 3 cells around a particle, its offset from that, and their weights."""
    corner = np.floor(place * CELLS - 0.5)
    t = place * CELLS - corner
    weights = lang.mat(0.5 * (1.5 - t) ** 2, 0.75 - (t - 1) ** 2, 0.5 * (t - 0.5) ** 2)
    return int(corner[0]), int(corner[1]), t, weights


def rotation(m):
    along, across = m[0, 0] + m[1, 1], m[1, 0] - m[0, 1]
    return lang.mat((along, -across), (across, along)) / math.hypot(along, across)


@emc.kernel
def to_grid(particles, grid):
    p = particles[lang.thread_id()]
    strain = (IDENTITY + STEP * p["flow"]) @ p["strain"]
    volume = strain[0, 0] * strain[1, 1] - strain[0, 1] * strain[1, 0]
    stress = IDENTITY * (STIFFNESS * volume * (volume - 1))
    if p["is_jelly"]:
        stress = stress + 2 * SHEAR * (strain - rotation(strain)) @ strain.T
    else:  # Water forgets its shape, and does not pull.
        strain, stress = IDENTITY * math.sqrt(min(volume, 1)), stress * (volume < 1)
    p["strain"] = strain
    affine = p["flow"] - stress * (4 * STEP * CELLS**2)
    x, y, offset, weights = stencil(p["place"])
    for i in range(3):
        for j in range(3):
            momentum = p["velocity"] + affine @ ((lang.vec(i, j) - offset) / CELLS)
            share = weights[i, 0] * weights[j, 1]
            lang.atomic_add(grid, (x + i, y + j), share * lang.vec(*momentum, 1))


@emc.kernel
def on_grid(grid, velocities):
    cell = lang.thread_id()
    velocity = lang.vec(0, -GRAVITY * STEP)
    if grid[cell][2] > 0:
        velocity += grid[cell][:2] / grid[cell][2]
    for axis in range(2):
        is_leaving = cell[axis] < 3 if velocity[axis] < 0 else cell[axis] > CELLS - 4
        if is_leaving:
            velocity[axis] = 0
    velocities[cell], grid[cell] = velocity, 0


@emc.kernel
def from_grid(particles, velocities):
    p = particles[lang.thread_id()]
    x, y, offset, weights = stencil(p["place"])
    velocity, flow = lang.vec(0.0, 0), IDENTITY * 0
    for i in range(3):
        for j in range(3):
            part = weights[i, 0] * weights[j, 1] * velocities[x + i, y + j]
            lever = (lang.vec(i, j) - offset) * (4 * CELLS)
            velocity = velocity + part
            flow = flow + lang.mat(part[0] * lever, part[1] * lever)
    p["velocity"], p["flow"] = velocity, flow
    p["place"] += STEP * velocity


def scene(count):
    """A column of water, and a block of jelly above where it will flow."""
    particles, rng = np.zeros(count, PARTICLE), np.random.default_rng(0)
    particles["is_jelly"] = is_jelly = np.arange(count) % 5 == 0
    water, jelly = (
        rng.uniform(*corners, (count, 2))
        for corners in (((0.05, 0.05), (0.35, 0.6)), ((0.55, 0.3), (0.75, 0.5)))
    )
    particles["place"], particles["strain"] = np.where(is_jelly[:, None], jelly, water), IDENTITY
    return particles


def simulate(particles, steps):
    moved = emc.asarray(particles)
    grid, velocities = emc.zeros((CELLS, CELLS, 3)), emc.zeros((CELLS, CELLS, 2))
    with emc.record() as step:
        to_grid.run(len(moved), moved, grid)
        on_grid.run((CELLS, CELLS), grid, velocities)
        from_grid.run(len(moved), moved, velocities)
    step.replay(steps)
    return moved.numpy()


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "fluid.ppm")
    particles = simulate(scene(8000), int(sys.argv[2]) if len(sys.argv) > 2 else 2200)
    picture = np.full((256, 256, 3), (16, 24, 40), np.uint8)
    x, y = (particles["place"] * 256).astype(int).T
    picture[255 - y, x] = np.array([(70, 170, 255), (255, 120, 90)])[particles["is_jelly"]]
    path.write_bytes(b"P6 256 256 255\n" + picture.tobytes())
    print(f"wrote {path}")
