"""Programs like those that people write for Warp and Taichi, beside Python's own results."""

import math

import numpy as np
import pytest
from lang.model import assert_as_in_python
from support import slow

import emcompute as emc
from benchmarks import kernels, python_kernels
from emcompute import lang

RNG = np.random.default_rng(0)


def floats(*shape):
    return RNG.random(shape, np.float32)


def lerp(a, b, t):
    return a + (b - a) * t


def sampled(field, place):
    corner = np.clip(np.floor(place), 0, lang.vec(*field.shape[:2]) - 2)
    (ty, tx), y, x = np.clip(place - corner, 0, 1), int(corner[0]), int(corner[1])
    above = lerp(field[y, x], field[y, x + 1], tx)
    return lerp(above, lerp(field[y + 1, x], field[y + 1, x + 1], tx), ty)


def smoke(velocity, dye, moved_velocity, moved_dye, dt):
    cell = lang.thread_id()
    middle = lang.vec(*cell) - 0.5 * dt * velocity[cell]
    source = lang.vec(*cell) - dt * sampled(velocity, middle)
    moved_velocity[cell], moved_dye[cell] = sampled(velocity, source), sampled(dye, source) * 0.99


SPRINGS = [(dy, dx) for dy in range(-2, 3) for dx in range(-2, 3) if 0 < abs(dy) + abs(dx) <= 2]


def cloth(places, speeds, out, ball):
    i, j = lang.thread_id()
    force = lang.vec(0, -9.8, 0)
    for dy, dx in SPRINGS:
        if not (0 <= i + dy < places.shape[0] and 0 <= j + dx < places.shape[1]):
            continue
        gap = places[i, j] - places[i + dy, j + dx]
        direction = gap / lang.norm(gap)
        force -= direction * (lang.norm(gap) / (0.1 * math.hypot(dy, dx)) - 1)
        force -= lang.dot(speeds[i, j] - speeds[i + dy, j + dx], direction) * direction
    speed, offset = speeds[i, j] + 0.01 * force, places[i, j] - ball
    if lang.norm(offset) <= 0.4:
        normal = offset / lang.norm(offset)
        speed -= min(lang.dot(speed, normal), 0) * normal
    out[i, j] = speed


def densities(points, starts, order, out, cells):
    i = lang.thread_id()
    cy, cx = int(points[i, 0] * cells), int(points[i, 1] * cells)
    for y in range(max(cy - 1, 0), min(cy + 2, cells)):
        for x in range(max(cx - 1, 0), min(cx + 2, cells)):
            for k in range(starts[y * cells + x], starts[y * cells + x + 1]):
                q = lang.norm(points[order[k]] - points[i]) * cells
                out[i] += max(1 - q * q, 0) ** 3


def normals(vertices, faces, out):
    a, b, c = faces[lang.thread_id()]
    area = lang.cross(vertices[b] - vertices[a], vertices[c] - vertices[a])
    for corner in (a, b, c):
        lang.atomic_add(out, corner, area)


def julia(picture, c):
    y, x = lang.thread_id()
    z, steps = complex(x / 8 - 1, y / 8 - 1), 0
    while abs(z) < 20 and steps < 12:
        z, steps = z**2 + c, steps + 1
    picture[y, x] = lang.vec(steps, 255 - steps, 0)


def crossing(origin, ray, triangle):
    first, second = triangle[1] - triangle[0], triangle[2] - triangle[0]
    across = lang.cross(ray, second)
    if abs(volume := lang.dot(first, across)) < 1e-9:
        return math.inf
    offset = (origin - triangle[0]) / volume
    u, up = lang.dot(offset, across), lang.cross(offset, first)
    v, distance = lang.dot(ray, up), lang.dot(second, up)
    return distance if min(u, v, 1 - u - v, distance) >= 0 else math.inf


def ray_cast(triangles, rays, depths):
    i = lang.thread_id()
    stack, top, depth = lang.local(16, np.int32), 1, math.inf
    while top:
        top -= 1
        node = int(stack[top])
        depth = min(depth, crossing(lang.vec(0.5, 0.5, -1), rays[i], triangles[node]))
        for child in (2 * node + 1, 2 * node + 2):
            if child < len(triangles):
                stack[top] = child
                top += 1
    depths[i] = depth


def sorted_points(count, cells):
    points = floats(count, 2)
    keys = (points * cells).astype(int) @ [cells, 1]
    return points, np.searchsorted(np.sort(keys), range(cells**2 + 1)), keys.argsort()


PORTS = {
    smoke: ((9, 12), floats(9, 12, 2), floats(9, 12), floats(9, 12, 2), floats(9, 12), 2.5),
    cloth: ((6, 7), floats(6, 7, 3), floats(6, 7, 3), floats(6, 7, 3), (0.5, 0.4, 0.5)),
    densities: (60, *sorted_points(60, 5), floats(60), 5),
    normals: (40, floats(20, 3), RNG.integers(20, size=(40, 3)), floats(20, 3)),
    julia: ((16, 16), np.zeros((16, 16, 3), np.uint8), -0.8 + 0.2j),
    ray_cast: (30, floats(25, 3, 3), floats(30, 3) * 0.2 + np.float32([0, 0, 1]), floats(30)),
}


@pytest.mark.parametrize("function", PORTS)
def test_programs(device, function):
    assert_as_in_python(device, function, *PORTS[function], rtol=1e-4)


@pytest.mark.parametrize("name", [*map(slow, kernels.NAMES)])
def test_the_benchmarks_kernels_as_they_are_rewritten_for_nvidia(tuned, name):
    own = getattr(python_kernels, name)
    kernels.check_against_numpy(name, emc.kernel(own.__wrapped__, workgroup_size=own._workgroup))
