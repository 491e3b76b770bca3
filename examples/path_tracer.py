"""Traces light among spheres, in Python: python path_tracer.py [picture.ppm] [paths for a pixel]"""

import math
import sys
from pathlib import Path

import numpy as np

import emcompute as emc
from emcompute import lang

MATTE, MIRROR, GLASS, LAMP = range(4)
SPHERE = np.dtype([("centre", "f4", 3), ("radius", "f4"), ("colour", "f4", 3), ("kind", "i4")])
SCENE = np.array(
    [
        ((0, -100, 0), 100, (0.7, 0.7, 0.65), MATTE),
        ((-2.1, 1, 0), 1, (0.8, 0.25, 0.2), MATTE),
        ((0, 1, 0), 1, (1, 1, 1), GLASS),
        ((2.1, 1, 0), 1, (0.9, 0.8, 0.5), MIRROR),
        ((0.9, 0.3, 1.8), 0.3, (6, 4, 1.5), LAMP),
        ((-0.9, 0.4, -3), 0.4, (0.2, 0.5, 0.8), MATTE),
    ],
    SPHERE,
)
EYE, HORIZON, ZENITH = lang.vec(0, 1.3, 7), lang.vec(1, 0.95, 0.9), lang.vec(0.35, 0.55, 1)
BOUNCES, REFRACTION = 8, 1.5


def unit(v):
    return v / lang.norm(v)


def nearest(spheres, start, ray):
    """The first sphere that a ray meets, or -1, and how far away that is."""
    found, least = -1, math.inf
    for number, sphere in enumerate(spheres):
        gap = sphere["centre"] - start
        along = lang.dot(gap, ray)
        room = along**2 - lang.dot(gap, gap) + sphere["radius"] ** 2
        if room > 0:
            half = math.sqrt(room)
            distance = along - half if along - half > 0.002 else along + half
            if 0.002 < distance < least:
                found, least = number, distance
    return found, least


def scattered(kind, ray, normal, seed, counter):
    cosine = lang.dot(ray, normal)
    if kind == MATTE:
        x, y, z = (
            lang.normal(seed, (*counter, 0)),
            lang.normal(seed, (*counter, 1)),
            lang.normal(seed, (*counter, 2)),
        )
        return unit(normal + 0.999 * unit(lang.vec(x, y, z)))
    if kind == GLASS:
        ratio, facing = (REFRACTION, -normal) if cosine > 0 else (1 / REFRACTION, normal)
        left = 1 - ratio**2 * (1 - cosine**2)
        if left > 0 and lang.random(seed, (*counter, 0)) > 0.04 + 0.96 * (1 - abs(cosine)) ** 5:
            return ratio * ray + (ratio * abs(cosine) - math.sqrt(left)) * facing
    return ray - 2 * cosine * normal


def light(spheres, ray, seed, y, x):
    start, colour = EYE, lang.vec(1.0, 1, 1)
    for bounce in range(BOUNCES):
        number, distance = nearest(spheres, start, ray)
        if number < 0:
            return colour * (HORIZON + (ZENITH - HORIZON) * min(2 * abs(ray[1]), 1))
        sphere = spheres[number]
        start, colour = start + distance * ray, colour * sphere["colour"]
        if sphere["kind"] == LAMP:
            return colour
        normal = unit(start - sphere["centre"])
        ray = scattered(sphere["kind"], ray, normal, seed, (y, x, bounce))
    return colour * 0


@emc.kernel(workgroup_size=(8, 8))
def add_path(spheres, sums, seed):
    y, x = lang.thread_id()
    height, width, _ = sums.shape
    across = x + lang.random(seed, (y, x, -1)) - width / 2
    down = y + lang.random(seed, (y, x, -2)) - height / 2
    sums[y, x] += light(spheres, unit(lang.vec(across, -down, -0.95 * width)), seed, y, x)


def render(spheres, height, width, paths):
    spheres, sums = emc.asarray(spheres), emc.zeros((height, width, 3))
    for seed in range(paths):
        add_path.run((height, width), spheres, sums, seed)
    return (sums / paths).numpy()


if __name__ == "__main__":
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "spheres.ppm")
    picture = render(SCENE, 270, 480, int(sys.argv[2]) if len(sys.argv) > 2 else 64)
    shades = (picture.clip(0, 1) ** (1 / 2.2) * 255).astype(np.uint8)
    path.write_bytes(b"P6 480 270 255\n" + shades.tobytes())
    print(f"wrote {path}")
