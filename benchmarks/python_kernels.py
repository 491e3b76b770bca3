"""The kernels of shaders/ as a user would write them in Python, with the same workgroups."""

import math

import numpy as np

import emcompute as emc
from emcompute import lang

in_tiles = emc.kernel(workgroup_size=(16, 16))
in_128s, in_256s = emc.kernel(workgroup_size=128), emc.kernel(workgroup_size=256)


def clamped(x, row, column):
    return x[min(max(row, 0), x.shape[0] - 1), min(max(column, 0), x.shape[1] - 1)]


# Bound by memory


@in_256s
def saxpy(x, out, n):
    i = lang.thread_id()
    out[i] += 2 * x[i]


@emc.kernel(workgroup_size=(8, 32))
def stencil(x, out, n):
    i, j = lang.thread_id()
    if 0 < i < n - 1 and 0 < j < n - 1:
        around = x[i, j - 1] + x[i, j + 1] + x[i - 1, j] + x[i + 1, j]
        out[i, j] = x[i, j] + 0.2 * (around - 4 * x[i, j])


@in_tiles
def filter(x, weights, out, n):
    i, j = lang.thread_id()
    total = 0.0
    for dy in range(9):
        for dx in range(9):
            total += weights[dy, dx] * clamped(x, i + dy - 4, j + dx - 4)
    out[i, j] = total


@in_tiles
def grayscale(x, out, n):
    i, j = lang.thread_id()
    pixel = x[i, j]
    rgb = np.float32(lang.vec(pixel, pixel >> 8, pixel >> 16) & 255)
    out[i, j] = lang.dot(rgb, (0.299, 0.587, 0.114))


@in_tiles
def life(x, out, n):
    i, j = lang.thread_id()
    around = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            around += x[(i + dy + len(x)) % len(x), (j + dx + x.shape[1]) % x.shape[1]]
    out[i, j] = around == 3 or around - x[i, j] == 3


@in_128s
def sparse_product(starts, columns, values, x, out, n):
    i, total = lang.thread_id(), 0.0
    for k in range(starts[i], starts[i + 1]):
        total += values[k] * x[columns[k]]
    out[i] = total


@emc.kernel(workgroup_size=(8, 32))
def transpose(x, out, n):
    (top, left), (y, t) = lang.workgroup_id(), lang.local_id()
    tile = lang.shared((32, 33))
    for j in range(0, 32, 8):
        tile[y + j, t] = x[top * 32 + y + j, left * 32 + t]
    lang.barrier()
    for j in range(0, 32, 8):
        out[left * 32 + y + j, top * 32 + t] = tile[t, y + j]


# Barriers and atomics


def tree_sum(value):
    t, sums, half = lang.local_id(), lang.shared(256), 128
    sums[t] = value
    lang.barrier()
    while half > 0:
        if t < half:
            sums[t] += sums[t + half]
        lang.barrier()
        half >>= 1
    return sums[0]


@in_256s
def reduction(x, out, n):
    total = tree_sum(x[lang.workgroup_id(), lang.local_id()])
    if lang.local_id() == 0:
        out[lang.workgroup_id()] = total


@in_256s
def row_norm(x, out, n):
    row, t, total = lang.workgroup_id(), lang.local_id(), 0.0
    for k in range(t, x.shape[1], 256):
        total += x[row, k] ** 2
    scale = 1 / math.sqrt(tree_sum(total))
    for k in range(t, x.shape[1], 256):
        out[row, k] = x[row, k] * scale


@in_256s
def block_scan(x, out):
    row, t, tree = lang.workgroup_id(), lang.local_id(), lang.shared(512, np.uint32)
    tree[t], tree[t + 256] = x[row, t], x[row, t + 256]
    for level in range(9):
        lang.barrier()
        if t < 256 >> level:
            tree[((2 * t + 2) << level) - 1] += tree[((2 * t + 1) << level) - 1]
    if t == 0:
        tree[511] = 0
    for level in range(8, -1, -1):
        lang.barrier()
        if t < 256 >> level:
            left, right = ((2 * t + 1) << level) - 1, ((2 * t + 2) << level) - 1
            tree[left], tree[right] = tree[right], tree[left] + tree[right]
    lang.barrier()
    out[row, t], out[row, t + 256] = tree[t], tree[t + 256]


@in_256s
def histogram(x, out, n):
    t, bins = lang.local_id(), lang.shared(256, np.uint32)
    for i in range(lang.thread_id(), len(x), max(len(x) // 64, 1)):
        word = x[i]
        for shift in range(0, 32, 8):
            lang.atomic_add(bins, (word >> shift) & 255, 1)
    lang.barrier()
    lang.atomic_add(out, t, bins[t])


@in_256s
def bitonic_sort(x, out):
    row, t, keys = lang.workgroup_id(), lang.local_id(), lang.shared(256, np.uint32)
    keys[t] = x[row, t]
    lang.barrier()
    for stage in range(1, 9):
        for step in range(stage - 1, -1, -1):
            other = t ^ (1 << step)
            if other > t:
                a, b = keys[t], keys[other]
                if (a > b) == (t & (1 << stage) == 0):
                    keys[t], keys[other] = b, a
            lang.barrier()
    out[row, t] = keys[t]


# Matmul


@in_tiles
def matmul_plain(a, b, out, n):
    i, j = lang.thread_id()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


@in_tiles
def matmul_tiled(a, b, out, n):
    (i, j), (y, x) = lang.thread_id(), lang.local_id()
    left, right, total = lang.shared((16, 16)), lang.shared((16, 16)), 0.0
    for first in range(0, len(b), 16):
        left[y, x], right[y, x] = a[i, first + x], b[first + y, j]
        lang.barrier()
        for k in range(16):
            total += left[y, k] * right[k, x]
        lang.barrier()
    out[i, j] = total


@in_tiles
def matmul_registers(a, b, out, n):
    (top, side), (y, x) = lang.workgroup_id(), lang.local_id()
    left, right, sums = lang.shared((8, 128)), lang.shared((8, 128)), lang.local((8, 8))
    for first in range(0, len(b), 8):
        for part in range(4):
            e = part * 256 + y * 16 + x
            left[e % 8, e // 8] = a[top * 128 + e // 8, first + e % 8]
            right[e // 128, e % 128] = b[first + e // 128, side * 128 + e % 128]
        lang.barrier()
        for k in range(8):
            column, row = lang.local(8), lang.local(8)
            for i in range(8):
                column[i], row[i] = left[k, y * 8 + i], right[k, x * 8 + i]
            for i in range(8):
                for j in range(8):
                    sums[i, j] += column[i] * row[j]
        lang.barrier()
    for i in range(8):
        for j in range(8):
            out[top * 128 + y * 8 + i, side * 128 + x * 8 + j] = sums[i, j]


# Local arrays


def column_of(x, count):
    found = lang.local(count, x.dtype)
    for k in range(count):
        found[k] = x[k, lang.thread_id()]
    return found


def store_column(out, values):
    for k in range(len(values)):
        out[k, lang.thread_id()] = values[k]


@in_tiles
def median(x, out, n):
    i, j = lang.thread_id()
    v = lang.local(25)
    for dy in range(5):
        for dx in range(5):
            v[5 * dy + dx] = clamped(x, i + dy - 2, j + dx - 2)
    for a in range(24):
        for b in range(24 - a):
            if v[b] > v[b + 1]:
                v[b], v[b + 1] = v[b + 1], v[b]
    out[i, j] = v[12]


@in_128s
def sorting_network(x, out, n):
    v = column_of(x, 32)
    for stage in range(1, 6):
        for step in range(stage - 1, -1, -1):
            for i in range(32):
                other = i ^ (1 << step)
                if other > i:
                    low, high = min(v[i], v[other]), max(v[i], v[other])
                    v[i], v[other] = (low, high) if i & (1 << stage) == 0 else (high, low)
    store_column(out, v)


@in_128s
def edit_distance(x, text, out, n, letters):
    word, row = column_of(x, 32), lang.local(33, np.uint32)
    for j in range(33):
        row[j] = j
    for i, letter in enumerate(text):
        diagonal, row[0] = row[0], i + 1
        for j in range(1, 33):
            above = row[j]
            row[j] = min(min(above, row[j - 1]) + 1, diagonal + (word[j - 1] != letter))
            diagonal = above
    out[lang.thread_id()] = row[32]


@in_128s
def nearest_eight(points, out, n, count):
    own, best = points[lang.thread_id(), :3], lang.local(8)
    for j in range(8):
        best[j] = math.inf
    for k in range(count):
        gap = points[k, :3] - own
        if (d := lang.dot(gap, gap)) < best[7]:
            best[7] = d
            for j in range(7, 0, -1):
                if best[j - 1] <= best[j]:
                    break
                best[j - 1], best[j] = best[j], best[j - 1]
    total = 0.0
    for square in best:
        total += math.sqrt(square)
    out[lang.thread_id()] = total / 8


@in_128s
def cholesky_solve(a, b, out, n):
    t, lower, y = lang.thread_id(), lang.local((10, 10)), column_of(b, 10)
    for i in range(10):
        for j in range(i + 1):
            rest = a[i, j, t]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]
    for i in range(10):
        for k in range(i):
            y[i] -= lower[i, k] * y[k]
        y[i] /= lower[i, i]
    for i in reversed(range(10)):
        for k in range(i + 1, 10):
            y[i] -= lower[k, i] * y[k]
        y[i] /= lower[i, i]
    store_column(out, y)


@in_128s
def pivoted_solve(a, b, out, n):
    t, m = lang.thread_id(), lang.local((6, 7))
    for i in range(6):
        for j in range(6):
            m[i, j] = a[i, j, t]
        m[i, 6] = b[i, t]
    for k in range(6):
        pivot = k
        for i in range(k + 1, 6):
            if abs(m[i, k]) > abs(m[pivot, k]):
                pivot = i
        for j in range(k, 7):
            m[k, j], m[pivot, j] = m[pivot, j], m[k, j]
        for i in range(6):
            if i != k:
                factor = m[i, k] / m[k, k]
                for j in range(k + 1, 7):
                    m[i, j] -= factor * m[k, j]
    for i in range(6):
        out[i, t] = m[i, 6] / m[i, i]


def slope(s):
    found = lang.local(12)
    for i in range(12):
        found[i] = (s[(i + 1) % 12] - s[i - 2]) * s[i - 1] - s[i] + 8
    return found


def moved(s, d, h):
    found = lang.local(12)
    for i in range(12):
        found[i] = s[i] + h * d[i]
    return found


@in_128s
def runge_kutta(x, out, n, steps):
    s, h = column_of(x, 12), 0.005
    for _ in range(steps):
        a = slope(s)
        b = slope(moved(s, a, h / 2))
        c = slope(moved(s, b, h / 2))
        d = slope(moved(s, c, h))
        for i in range(12):
            s[i] += h / 6 * (a[i] + 2 * (b[i] + c[i]) + d[i])
    store_column(out, s)


# Ciphers and hashes


def doubled(v):
    return (v << 1) ^ ((v >> 7) * 0x11B)


def rotated(v, by):
    return (v << by) | (v >> (32 - by))


def _substitutions():
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] ^ doubled(powers[-1]))
    inverse = np.zeros(256, np.uint32)
    inverse[powers] = np.roll(powers[::-1], 1)
    spread = np.bitwise_xor.reduce([inverse << k for k in range(5)])
    return (spread ^ spread >> 8 ^ 0x63) & 255


SBOX = _substitutions()
PRIMES = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
FIRST, ROUNDS = (np.uint32(np.power(PRIMES[:n], 1 / k) % 1 * 2**32) for n, k in ((8, 2), (64, 3)))


@in_128s
def aes(x, keys, out, n):
    own, s = lang.thread_id(), lang.local(16, np.uint32)
    for i in range(16):
        s[i] = ((x[i // 4, own] >> (i % 4 * 8)) & 255) ^ keys[0, i // 4, i % 4]
    for turn in range(1, 11):
        t = lang.local(16, np.uint32)
        for i in range(16):
            t[i] = SBOX[s[i * 5 % 16]]
        for c in range(4):
            total = t[4 * c] ^ t[4 * c + 1] ^ t[4 * c + 2] ^ t[4 * c + 3]
            for r in range(4):
                byte = t[4 * c + r]
                if turn < 10:
                    byte ^= total ^ doubled(byte ^ t[4 * c + (r + 1) % 4])
                s[4 * c + r] = byte ^ keys[turn, c, r]
    for c in range(4):
        out[c, own] = s[4 * c] | s[4 * c + 1] << 8 | s[4 * c + 2] << 16 | s[4 * c + 3] << 24


def quarter_round(s, a, b, c, d):
    s[a] += s[b]
    s[d] = rotated(s[d] ^ s[a], 16)
    s[c] += s[d]
    s[b] = rotated(s[b] ^ s[c], 12)
    s[a] += s[b]
    s[d] = rotated(s[d] ^ s[a], 8)
    s[c] += s[d]
    s[b] = rotated(s[b] ^ s[c], 7)


@in_128s
def chacha(x, out, n):
    own, first, s = lang.thread_id(), lang.local(16, np.uint32), lang.local(16, np.uint32)
    for i in range(16):
        first[i] = s[i] = own if i == 12 else x[i]
    for _ in range(10):
        for i in range(4):
            quarter_round(s, i, 4 + i, 8 + i, 12 + i)
        for i in range(4):
            quarter_round(s, i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4)
    for i in range(16):
        out[i, own] = s[i] + first[i]


def mixed(v, first, second):
    return rotated(v, 32 - first) ^ rotated(v, 32 - second)


@in_128s
def sha256(x, out, n):
    own, w, h = lang.thread_id(), lang.local(64, np.uint32), lang.local(8, np.uint32)
    for i in range(8):
        w[i], h[i] = x[i, own], FIRST[i]
    w[8], w[15] = 0x80000000, 256
    for i in range(16, 64):
        a, b = w[i - 15], w[i - 2]
        w[i] = w[i - 16] + (mixed(a, 7, 18) ^ a >> 3) + w[i - 7] + (mixed(b, 17, 19) ^ b >> 10)
    for i in range(64):
        choice, most = h[4] & h[5] ^ ~h[4] & h[6], h[0] & h[1] ^ h[0] & h[2] ^ h[1] & h[2]
        t1 = h[7] + (mixed(h[4], 6, 11) ^ rotated(h[4], 7)) + choice + ROUNDS[i] + w[i]
        t2 = (mixed(h[0], 2, 13) ^ rotated(h[0], 10)) + most
        for j in range(7, 0, -1):
            h[j] = h[j - 1]
        h[4] += t1
        h[0] = t1 + t2
    for i in range(8):
        out[i, own] = h[i] + FIRST[i]


# Bound by arithmetic


@in_128s
def nearest_centre(points, centres, out, n):
    own, point, best, least = lang.thread_id(), lang.local(16), 0, math.inf
    for d in range(16):
        point[d] = points[own, d]
    for c in range(64):
        total = 0.0
        for d in range(16):
            total += (point[d] - centres[c, d]) ** 2
        if total < least:
            least, best = total, c
    out[own] = best


@in_256s
def nbody(bodies, out, n):
    t, tile = lang.local_id(), lang.shared((256, 4))
    own, pull = bodies[lang.thread_id(), :3], lang.vec(0, 0, 0)
    for first in range(0, len(bodies), 256):
        tile[t] = bodies[first + t]
        lang.barrier()
        for k in range(256):
            d = tile[k, :3] - own
            inverse = 1 / math.sqrt(lang.dot(d, d) + 0.01)
            pull += d * (tile[k, 3] * inverse * inverse * inverse)
        lang.barrier()
    out[lang.thread_id()] = lang.vec(*pull, 0)


@in_tiles
def mandelbrot(out, n):
    i, j = lang.thread_id()
    c, z, steps = complex(j * (3 / n) - 2, i * (3 / n) - 1.5), 0j, 0
    while steps < 256 and z.real**2 + z.imag**2 <= 4:
        z = z * z + c
        steps += 1
    out[i, j] = steps


def scene(p):
    x, z = (p - 2 * np.floor(p * 0.5) - 1)[::2]
    sphere = lang.norm(lang.vec(x, p.y, z)) - 0.6
    return min(sphere, p.y + 1 + 0.1 * math.sin(p.x) * math.cos(p.z))


@emc.kernel(workgroup_size=(8, 8))
def ray_marcher(out, n):
    i, j = lang.thread_id()
    ray, depth = lang.vec(j / n - 0.5, i / n - 0.9, 1), 0.0
    ray /= lang.norm(ray)
    for _ in range(128):
        gap = scene(lang.vec(0, 2, 0) + ray * depth)
        depth += gap
        if gap < 0.001 or depth > 40:
            break
    out[i, j] = min(depth, 40)


def draw(state):
    state = state * 747796405 + 2891336453
    word = ((state >> ((state >> 28) + 4)) ^ state) * 277803737
    return state, float(((word >> 22) ^ word) >> 8) / 2**24


@in_256s
def monte_carlo(out):
    state, hits = np.uint32(lang.thread_id()), 0
    for _ in range(1000):
        state, x = draw(state)
        state, y = draw(state)
        hits += x * x + y * y < 1
    out[lang.thread_id()] = hits
