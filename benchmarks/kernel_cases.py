"""The data for each kernel in shaders/, and what NumPy makes of it.

A case takes a generator and whether it is to fill a large GPU. Its arguments are in the order of
the kernel's bindings, and the one named `out` takes the result.
"""

import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


class Case(NamedTuple):
    threads: tuple[int, ...]
    arguments: dict
    expected: Callable
    #: The share of results that may differ, where rounding can send a thread another way.
    strays: float = 0


def floats(rng, *shape):
    return rng.random(shape, np.float32)


def words(rng, count):
    return rng.integers(1 << 32, size=count, dtype=np.uint32)


def saxpy(rng, large):
    n = 1 << (26 if large else 16)
    x, y = floats(rng, 2, n)
    return Case((n,), {"x": x, "out": y, "n": n}, lambda: y + 2 * x)


def stencil(rng, large):
    n = 8192 if large else 200
    x = floats(rng, n, n)

    def expected():
        around = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]
        return np.pad(0.2 * (x[1:-1, 1:-1] + around), 1)

    return Case((n, n), {"x": x, "out": np.zeros_like(x), "n": n}, expected)


def filter(rng, large):
    n = 4096 if large else 100
    x, weights = floats(rng, n, n), floats(rng, 9, 9)

    def expected():
        return np.tensordot(sliding_window_view(np.pad(x, 4, "edge"), (9, 9)), weights)

    return Case((n, n), {"x": x, "weights": weights, "out": np.zeros_like(x), "n": n}, expected)


def mandelbrot(rng, large):
    n = 4096 if large else 128

    def expected():
        y, x = np.mgrid[:n, :n] * 3 / n
        c = x - 2 + 1j * (y - 1.5)
        z, steps = np.zeros_like(c), np.zeros(c.shape)
        for _ in range(256):
            inside = abs(z) <= 2
            z[inside] = z[inside] ** 2 + c[inside]
            steps += inside
        return steps

    return Case((n, n), {"out": np.zeros((n, n), np.uint32), "n": n}, expected, 0.01)


def nbody(rng, large):
    n = 1 << (17 if large else 10)
    bodies = floats(rng, n, 4)
    bodies[:, 3] /= n

    def expected():
        d = bodies[None, :, :3].astype(float) - bodies[:, None, :3]
        pull = np.einsum("ijk,ij->ik", d, bodies[:, 3] / ((d * d).sum(2) + 0.01) ** 1.5)
        return np.pad(pull, ((0, 0), (0, 1)))

    return Case((n,), {"bodies": bodies, "out": np.zeros_like(bodies), "n": n}, expected)


def matmul(rng, n, outputs):
    a, b = floats(rng, 2, n, n)
    arguments = {"a": a, "b": b, "out": np.zeros_like(a), "n": n}
    return Case((n // outputs, n // outputs), arguments, lambda: a @ b)


def matmul_plain(rng, large):
    return matmul(rng, 2048 if large else 128, 1)


def matmul_tiled(rng, large):
    return matmul(rng, 2048 if large else 128, 1)


def matmul_registers(rng, large):
    return matmul(rng, 4096 if large else 256, 8)


def histogram(rng, large):
    n = 1 << (26 if large else 16)
    x = words(rng, n)
    arguments = {"x": x, "out": np.zeros(256, np.uint32), "n": n}
    return Case((n // 64,), arguments, lambda: np.bincount(x.view(np.uint8)))


def reduction(rng, large):
    n = 1 << (26 if large else 16)
    x = floats(rng, n // 256, 256)
    return Case((n,), {"x": x, "out": np.zeros(len(x), np.float32), "n": n}, lambda: x.sum(1))


def ray_marcher(rng, large):
    n = 4096 if large else 128

    def expected():
        v, u = np.mgrid[:n, :n] / n
        ray = np.stack([u - 0.5, v - 0.9, np.ones_like(u)])
        ray /= np.linalg.norm(ray, axis=0)
        depth, going = np.zeros((n, n)), np.ones((n, n), bool)
        for _ in range(128):
            x, y, z = ray * depth + [[[0]], [[2]], [[0]]]
            sphere = np.sqrt((x % 2 - 1) ** 2 + y**2 + (z % 2 - 1) ** 2) - 0.6
            gap = np.minimum(sphere, y + 1 + 0.1 * np.sin(x) * np.cos(z))
            depth += gap * going
            going &= (gap >= 0.001) & (depth <= 40)
        return np.minimum(depth, 40)

    return Case((n, n), {"out": np.zeros((n, n), np.float32), "n": n}, expected, 0.01)


def transpose(rng, large):
    n = 8192 if large else 256
    x = floats(rng, n, n)
    return Case((n, n // 4), {"x": x, "out": np.zeros_like(x), "n": n}, lambda: x.T)


def bitonic_sort(rng, large):
    x = words(rng, 1 << (23 if large else 14)).reshape(-1, 256)
    return Case((x.size,), {"x": x, "out": np.zeros_like(x)}, lambda: np.sort(x))


def sparse_product(rng, large):
    n = 1 << (21 if large else 12)
    lengths = rng.integers(1, 32, n)
    starts, rows = np.r_[0, lengths.cumsum()].astype(np.uint32), np.repeat(np.arange(n), lengths)
    columns = ((rows + rng.integers(1000, size=len(rows))) % n).astype(np.uint32)
    values, x = floats(rng, len(rows)), floats(rng, n)
    arguments = {"starts": starts, "columns": columns, "values": values, "x": x}
    arguments |= {"out": np.zeros_like(x), "n": n}
    return Case((n,), arguments, lambda: np.bincount(rows, values * x[columns]))


def row_norm(rng, large):
    n = 8192 if large else 300
    x = floats(rng, n, n)
    arguments = {"x": x, "out": np.zeros_like(x), "n": n}
    return Case((n * 256,), arguments, lambda: x / np.linalg.norm(x, axis=1, keepdims=True))


def nearest_centre(rng, large):
    n = 1 << (22 if large else 12)
    points, centres = floats(rng, n, 16), floats(rng, 64, 16)
    arguments = {"points": points, "centres": centres, "out": np.zeros(n, np.uint32), "n": n}
    return Case((n,), arguments, lambda: ((points[:, None] - centres) ** 2).sum(2).argmin(1), 0.001)


def monte_carlo(rng, large):
    n = 1 << (20 if large else 10)

    def expected():
        state, draws = np.arange(n, dtype=np.uint32), []
        for _ in range(2000):
            state = state * 747796405 + 2891336453
            word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737
            draws.append((((word >> 22) ^ word) >> 8) / 2**24)
        return ((np.reshape(draws, (1000, 2, n)) ** 2).sum(1) < 1).sum(0)

    return Case((n,), {"out": np.zeros(n, np.uint32)}, expected, 0.01)


def median(rng, large):
    n = 4096 if large else 60
    x = floats(rng, n, n)

    def expected():
        return np.median(sliding_window_view(np.pad(x, 2, "edge"), (5, 5)), (2, 3))

    return Case((n, n), {"x": x, "out": np.zeros_like(x), "n": n}, expected)


def sorting_network(rng, large):
    n = 1 << (20 if large else 10)
    x = floats(rng, 32, n)
    return Case((n,), {"x": x, "out": np.zeros_like(x), "n": n}, lambda: np.sort(x, 0))


def edit_distance(rng, large):
    n = 1 << (19 if large else 10)
    x, text = (rng.integers(4, size=shape, dtype=np.uint32) for shape in ((32, n), 64))

    def expected():
        row = [np.full(n, j) for j in range(33)]
        for letter in text:
            above, row = row, [row[0] + 1]
            for j in range(32):
                inserted = np.minimum(above[j + 1], row[j]) + 1
                row.append(np.minimum(inserted, above[j] + (x[j] != letter)))
        return row[32]

    arguments = {"x": x, "text": text, "out": np.zeros(n, np.uint32), "n": n, "letters": len(text)}
    return Case((n,), arguments, expected)


def chacha(rng, large):
    n = 1 << (22 if large else 10)
    x = words(rng, 16)

    def expected():
        first = np.repeat(x[:, None], n, 1)
        first[12] = np.arange(n)
        a, b, c, d = first.reshape(4, 4, n).copy()
        for turn in (1, -1) * 10:
            for p, q, r, by in ((a, b, d, 16), (c, d, b, 12), (a, b, d, 8), (c, d, b, 7)):
                p += q
                r[...] = (r ^ p) << by | (r ^ p) >> (32 - by)
            b, c, d = (np.roll(row, -turn * k, 0) for k, row in enumerate((b, c, d), 1))
        return np.concatenate([a, b, c, d]) + first

    return Case((n,), {"x": x, "out": np.zeros((16, n), np.uint32), "n": n}, expected)


def aes(rng, large):
    n = 1 << (21 if large else 10)
    x, keys = words(rng, (4, n)), words(rng, (11, 4, 4)) & 255

    def doubled(v):
        return v << 1 ^ (v >> 7) * 0x11B

    def expected():
        powers, inverse = [1], np.zeros(256, np.uint32)
        while len(powers) < 255:
            powers.append(powers[-1] ^ doubled(powers[-1]))
        inverse[powers] = np.roll(powers[::-1], 1)
        spread = np.bitwise_xor.reduce([inverse << k for k in range(5)])
        box = (spread ^ spread >> 8 ^ 0x63) & 255
        state = x.T.copy().view(np.uint8).reshape(n, 4, 4) ^ keys[0]
        for number, key in enumerate(keys[1:], 1):
            state = np.stack([np.roll(box[state[..., r]], -r, 1) for r in range(4)], 2)
            if number < 10:
                a, b, c, d = (np.roll(state, -r, 2) for r in range(4))
                state = doubled(a) ^ doubled(b) ^ b ^ c ^ d
            state ^= key
        return state.astype(np.uint8).reshape(n, 16).view(np.uint32).T

    return Case((n,), {"x": x, "keys": keys, "out": np.zeros_like(x), "n": n}, expected)


def sha256(rng, large):
    n = 1 << (22 if large else 10)
    x = words(rng, (8, n))

    def expected():
        digests = [hashlib.sha256(column.astype(">u4").tobytes()).digest() for column in x.T]
        return np.frombuffer(b"".join(digests), ">u4").reshape(n, 8).T

    return Case((n,), {"x": x, "out": np.zeros_like(x), "n": n}, expected)


def solve(rng, a):
    """Systems whose matrices are along the last axis."""
    n = a.shape[2]
    b = floats(rng, len(a), n)

    def expected():
        return np.linalg.solve(np.moveaxis(a, 2, 0).astype(float), b.T[..., None])[..., 0].T

    return Case((n,), {"a": a, "b": b, "out": np.zeros_like(b), "n": n}, expected)


def cholesky_solve(rng, large):
    a = floats(rng, 10, 10, 1 << (19 if large else 10))
    return solve(rng, a + a.swapaxes(0, 1) + 20 * np.eye(10, dtype=a.dtype)[..., None])


def pivoted_solve(rng, large):
    n = 1 << (20 if large else 10)
    strong = rng.random((6, n)).argsort(0)[:, None] == np.arange(6)[:, None]
    return solve(rng, floats(rng, 6, 6, n) + np.float32(6) * strong)


def nearest_eight(rng, large):
    n = 1 << (19 if large else 10)
    points = floats(rng, n, 4)

    def expected():
        distances = np.linalg.norm(points[:, None, :3] - points[:1000, :3], axis=2)
        return np.sort(distances)[:, :8].mean(1)

    arguments = {"points": points, "out": np.zeros(n, np.float32), "n": n, "count": 1000}
    return Case((n,), arguments, expected)


def runge_kutta(rng, large):
    n = 1 << (19 if large else 10)
    x = floats(rng, 12, n)

    def slope(s):
        return (np.roll(s, -1, 0) - np.roll(s, 2, 0)) * np.roll(s, 1, 0) - s + 8

    def expected():
        s, h = x.astype(float), 0.005
        for _ in range(100):
            a = slope(s)
            b = slope(s + h / 2 * a)
            c = slope(s + h / 2 * b)
            s = s + h / 6 * (a + 2 * (b + c) + slope(s + h * c))
        return s

    return Case((n,), {"x": x, "out": np.zeros_like(x), "n": n, "steps": 100}, expected)


def block_scan(rng, large):
    x = words(rng, 1 << (24 if large else 14)).reshape(-1, 512) >> 16
    return Case((x.size // 2,), {"x": x, "out": np.zeros_like(x)}, lambda: x.cumsum(1) - x)


def grayscale(rng, large):
    n = 8192 if large else 200
    x = words(rng, (n, n))

    def expected():
        return x.view(np.uint8).reshape(n, n, 4) @ [0.299, 0.587, 0.114, 0]

    return Case((n, n), {"x": x, "out": np.zeros((n, n), np.float32), "n": n}, expected)


def life(rng, large):
    n = 8192 if large else 200
    x = words(rng, (n, n)) & 1

    def expected():
        around = sliding_window_view(np.pad(x, 1, "wrap"), (3, 3)).sum((2, 3)) - x
        return (around == 3) | ((around == 2) & (x == 1))

    return Case((n, n), {"x": x, "out": np.zeros_like(x), "n": n}, expected)
