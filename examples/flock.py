"""Finds how to throw a cloud of particles so that they form a heart a moment later.

    python flock.py [picture.ppm]

They fall, push each other away, and drift in a whirling wind. The simulation is two Python kernels,
which the compiler differentiates, and Adam adjusts the first velocities.
"""

import math
import sys
from pathlib import Path

import numpy as np

import emcompute as emc
from emcompute import lang

STEP, REACH = 0.02, 0.05


def wind(place):
    return lang.vec(math.sin(4 * place[1]), math.cos(4 * place[0]))


@emc.kernel
def push(places, velocities):
    i = lang.thread_id()
    force = wind(places[i]) - velocities[i] * 0.5 + lang.vec(0, -2)
    for j in range(len(places)):
        way = places[i] - places[j]
        distance = lang.norm(way)
        if j != i and distance < REACH:
            force += way * (1 - distance / REACH) ** 2 * 20
    velocities[i] += STEP * force


@emc.kernel
def move(places, velocities):
    i = lang.thread_id()
    places[i] += STEP * velocities[i]


def simulate(places, velocities, steps):
    places, velocities = places.copy(), velocities.copy()
    for _ in range(steps):
        push.run(len(places), places, velocities)
        move.run(len(places), places, velocities)
    return places


def heart(count):
    t = np.linspace(0, 2 * np.pi, count, endpoint=False)
    height = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
    return emc.asarray([16 * np.sin(t) ** 3, height + 4], np.float32).T / 24


def aim(start, goal, steps=40, rounds=150):
    """The first velocities."""

    def miss(velocities):
        return ((simulate(start, velocities, steps) - goal) ** 2).sum()

    optimizer = emc.optim.Adam(velocities := emc.zeros_like(start), betas=(0.7, 0.99))
    with emc.record() as improve:
        optimizer.step(emc.grad(miss)(velocities))
    for optimizer.lr in (0.15, 0.05, 0.01):
        improve.replay(rounds // 3)
    return velocities


if __name__ == "__main__":
    start = emc.asarray(np.random.default_rng(0).normal((0, -0.6), 0.12, (150, 2)), "f4")
    thrown, picture = aim(start, heart(150)), np.full((256, 1024, 3), (16, 24, 40), np.uint8)
    for panel, steps in enumerate((0, 15, 40, 55)):
        x, y = np.clip(simulate(start, thrown, steps).numpy() * 128 + 128, 1, 254).astype(int).T
        picture[255 - y, 256 * panel + x] = picture[254 - y, 256 * panel + x] = 255, 120, 140
    path = Path(sys.argv[1] if sys.argv[1:] else "flock.ppm")
    path.write_bytes(b"P6 1024 256 255\n" + picture.tobytes())
    print(f"wrote {path}")
