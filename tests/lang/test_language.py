"""A kernel gives what Python gives, thread by thread."""

import math
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest
from lang.model import assert_as_in_python

import emcompute as emc
import emcompute.numpy as enp
from emcompute import lang, nn

RNG = np.random.default_rng(0)
INTEGERS = RNG.integers(-20, 20, 40).astype(np.int32)
FLOATS = RNG.normal(size=40).astype(np.float32)
NEIGHBOURS = (0, 1), (1, 0), (0, -1), (-1, 0)
PRIMES, WEIGHTS = [2, 3, 5, 7, 11, 13, 17], np.float32([[1, 2, 3, 4, 5], [6, 7, 8, 9, 10]])
SQUARES = {1, 4, 9}
SETTINGS = SimpleNamespace(scale=3, table={"shift": 2})


def operators(x, out, n):
    i = lang.thread_id()
    a, b = int(x[i]), i - 17
    b = b or n
    out[i, 0], out[i, 1], out[i, 2] = a // b, a % b, a ** (i % 4)
    out[i, 3], out[i, 4], out[i, 5] = a // 4 + a % 4, a >> i, (a << i % 9) ^ ~b
    out[i, 6], out[i, 7] = abs(a) - min(a, b, 3) + max((a, n)), sum(divmod(a, 7))
    out[i, 8] = (a > 0) + (b > 0) - (not a) + (-5 <= a < b != 3)
    out[i, 9] = (a and b) + (a in (1, 2, b)) + ((a, b) == (a, 1)) + (a if a > b else -b)
    out[i, -2] = x[-1 - i] + x[i - 40] + len(x) + out.shape[1] + x.ndim + out.size
    out[i, -1] = round(a / 4) + math.floor(a / 3) + math.ceil(a / 3) + int(a * 0.7)


def loops(x, out, n):
    i = lang.thread_id()
    total = steps = 0
    for a in range(i, -3, n):
        if a % 5 == 0:
            continue
        for b in range(a % 4):
            if b == 2:
                break
            total += a * b
    for a in range(int(x[i]), 4, (i % 5 - 2) or 7):
        total -= a
    for number, (dy, dx) in enumerate(NEIGHBOURS):
        total += number * dy - dx
    for a in reversed(range(3)):
        last = a + i
    value = i + 1
    while value != 1:
        value = value // 2 if value % 2 == 0 else 3 * value + 1
        steps += 1
    while True:
        found = steps
        if (steps := steps - 7) < 0:
            break
    for each in x:
        total += int(each)
    out[i, 0], out[i, 1], out[i, 2], out[i, 3] = total, steps, last, found


def first_above(values, limit, otherwise=-1):
    for k in range(len(values)):
        for _ in range(2):
            if values[k] > limit:
                return k, values[k]
    if limit % 2:
        return otherwise, np.int32(0)
    return -2, 1


def twice(function, x):
    return function(function(x))


def halved(x):
    return x // 2


def functions(x, out, n):
    i = lang.thread_id()
    if i == 3:
        return
    out[i, 0], out[i, 1] = first_above(x, i)
    out[i, 2] = first_above(limit=i, values=x, otherwise=n)[0] + twice(halved, x[i])
    out[i, 3] = PRIMES[i % 7] * SETTINGS.scale + SETTINGS.table["shift"] + WEIGHTS[-1, i % 5]


def hashes(x, out, n):
    i = lang.thread_id()
    h, wrapped = 0x811C9DC5, np.uint32(i)
    for k in range(4):
        h = ((h ^ (i + k)) * 16777619) & 0xFFFFFFFF
        wrapped = (wrapped * 747796405 + 2891336453) ^ (wrapped >> (k + 3))
    out[i, 0], out[i, 1], out[i, 2] = h % 1000003, wrapped >> 8, int(wrapped > n) + (x[i] < wrapped)


def local_arrays(x, out, n):
    i = lang.thread_id()
    for turn in range(2):
        small = lang.local((3, 5), np.int8)
        for k in range(15):
            small[k // 5, k % 5] += np.int8(x[(i + k) % 40]) * 20
        row = small[i % 3]
        for k in range(4):
            if row[k] > row[k + 1]:
                row[k], row[k + 1] = row[k + 1], row[k]
        out[i, turn] = row[n] + small[-1][0]


def first_even(values, start):
    for turn in range(3):
        k = start + turn
        while True:
            if values[k % 40] % 2 == 0:
                return k
            k += 1
    return -1


def applied(function, x, *more):
    return function(*more, x)


class Pair(NamedTuple):
    low: int
    high: int


def corners(x, out, n):
    i = lang.thread_id()
    out[i, 0], out[i, 1] = first_even(x, i), applied(applied, x[i], halved) + applied(abs, n)
    narrow = np.int8(x[i])
    for k, each in enumerate(PRIMES, n):
        wide = narrow
        wide = int(wide)
        if each > i:
            wide *= 100
        out[i, 2] += wide * k
    out[i, 3] = sum((i > 3,)) + int(np.uint32(x[i])) // 1000 + (i in SQUARES)
    out[i, 4] = Pair(i, high=n).high


@pytest.mark.parametrize("function", [operators, loops, functions, hashes, local_arrays, corners])
def test_integers(device, function):
    assert_as_in_python(device, function, 40, INTEGERS, np.zeros((40, 12), np.int32), -2)


def mathematics(x, out, a):
    i = lang.thread_id()
    v, total = x[i], 0
    for k in range(3):
        total += v * k
    out[i, 0], out[i, 1], out[i, 2] = total, v // a + v % a, abs(v) ** a + v**2 + 2**v
    out[i, 3] = math.sqrt(i) + math.log(i + 1, 3) + math.hypot(v, i) + math.atan2(v, -a)
    out[i, 4] = np.tanh(v) + emc.erf(float(v)) * 0 + np.clip(v, -0.5, a) + np.where(v > 0, 1.0, 2)
    out[i, 5] = i / 7 + min(v, 0.25) + max(i, a) + round(v, 1) + math.pi * math.isnan(v)
    z = complex(v, a) * 1j + i
    out[i, 6] = abs(z * z.conjugate()) + z.real - z.imag


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 3e-6), ("f8", 1e-14)])
def test_floats(vulkan, dtype, rtol):
    x, out = FLOATS.astype(dtype), np.zeros((40, 7), dtype)
    assert_as_in_python(vulkan, mathematics, 40, x, out, 0.7, rtol=rtol)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_each_comparison_with_nan_is_false(device, dtype):
    def compared(x, out):
        i, j = lang.thread_id()
        a, b = x[i], x[j]
        out[i, j, 0], out[i, j, 1] = min(a, b), max(a, b)
        out[i, j, 2], out[i, j, 3] = a if a <= b else b, a if not a >= b else b
        out[i, j, 4] = (a < b) + 2 * (a <= b) + 4 * (not a > b) + 8 * (a < b or a >= b)
        if a > b:
            a, b = b, a
        out[i, j, 5], out[i, j, 6] = a, max(min(b, 1.0), 0.0)
        out[i, j, 7], out[i, j, 8] = 1 / np.sqrt(b), a / 4 + 1 / b

    x = np.array([np.nan, np.inf, -np.inf, 0.25, -1, 4], dtype)
    with np.errstate(all="ignore"):
        assert_as_in_python(device, compared, (6, 6), x, np.zeros((6, 6, 9), dtype))


def test_nan_takes_pythons_branch(device):
    def branches(x, out):
        i = lang.thread_id()
        v = x[i]
        out[i, 0], out[i, 1], out[i, 2] = 1 if v < 0 else 2, min(v, 1.0), max(1.0, v)
        out[i, 3], out[i, 4] = (not v >= 0) + 2 * (v != v) + 4 * bool(v), v - v

    x = np.float32([np.nan, np.inf, -0.0, -1])
    assert_as_in_python(device, branches, 4, x, np.zeros((4, 5), np.float32))


@pytest.mark.parametrize("function", [emc.sin, enp.log1p, nn.gelu, emc.rint, emc.nan_to_num])
def test_element_wise_functions_give_what_arrays_get(vulkan, function):
    @emc.kernel
    def apply(function, x, out):
        out[lang.thread_id()] = function(x[lang.thread_id()])

    x = emc.asarray(np.float32([*FLOATS * 3, 1e9, np.inf, np.nan]), device=vulkan)
    apply.run(len(x), function, x, out := emc.zeros_like(x))
    np.testing.assert_allclose(out, function(x), 2e-7)


GRAVITY = lang.vec(0, -2, 0.5)


def geometry(points, frames, out, wind):
    i = lang.thread_id()
    p, m = points[i], frames[i]
    v = lang.cross(p, GRAVITY) + lang.vec(*wind) / lang.norm(p)
    turned = lang.mat((0, 1, 0), (1, 0, 0), p) @ m.T
    for axis in range(3):
        if v[axis] < 0:
            v[axis] *= -0.5
    turned[1, 2] = lang.dot(v, p)
    out[i] += v @ turned - (m @ p)[::-1] + np.sqrt(abs(p)) * m[i % 3, 1]
    frames[i, 0] = m[:, 1] + (p > 0).any() + points[i, :2].sum()
    points[i][2] = max(v)


def test_vectors_and_matrices(device):
    points, frames = RNG.random((9, 3), np.float32), RNG.random((9, 3, 3), np.float32)
    arguments = points, frames, points * 2, (1, 0.5, 0)
    assert_as_in_python(device, geometry, 9, *arguments, rtol=1e-5)


def test_sums_and_norms_of_narrow_vectors_do_not_wrap(vulkan):
    def sizes(pixels, out):
        p = pixels[i := lang.thread_id()]
        out[i, 0], out[i, 1], out[i, 2] = p.sum(), np.sum(p > 9), np.linalg.norm(p)
        out[i, 3] = (p / 2).dot(p)

    pixels = RNG.integers(0, 256, (9, 3), np.uint8)
    assert_as_in_python(vulkan, sizes, 9, pixels, np.zeros((9, 4), np.float32), rtol=1e-6)


@pytest.mark.parametrize("checks", ["none", "debug"])
def test_a_long_table(device, checks):
    table = RNG.integers(0, 99, 1 << 10, np.int32)

    def look_up(out, n):
        i = lang.thread_id()
        for k in range(n):
            out[i] += table[k] * table[-1 - 7 * i] + table[3]

    assert_as_in_python(device, look_up, 40, np.zeros(40, np.int32), 5, checks=checks)


def test_a_row_is_a_vector_as_it_was_when_it_was_read(vulkan):
    @emc.kernel
    def swap(points):
        points[0], points[1] = points[1], points[0]
        points[2].x = points[0].y

    for width in (2, 3, 2):
        values = np.arange(3 * width).reshape(3, width)
        swap.run(1, points := emc.asarray(values, device=vulkan))
        assert points.tolist() == [[*values[1]], [*values[0]], [width + 1, *values[2, 1:]]]


DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905


@pytest.mark.parametrize("dtype", DTYPES)
def test_views_of_every_dtype_are_used_in_place(device, dtype):
    def combine(a, b, out, number):
        y, x = lang.thread_id()
        out[y, x] = a[y, x] * b[x] + number

    host = (np.arange(90).reshape(9, 10) % 7).astype(dtype)
    whole, kernel, number = emc.asarray(host, device=device), emc.kernel(combine), host[0, 3]
    views = [(x[:4, 1:6], x[::-2, 9], x[5:].T[2:6, ::-1][:, :4]) for x in (whole, host)]
    with emc.profile() as profile:
        kernel.run((4, 4), views[0][0], whole[4, ::-1], views[0][2], number)
    views[1][2][...] = views[1][0][:, :4] * host[4, ::-1][:4] + number
    np.testing.assert_array_equal(whole, host)
    assert [launch.name for launch in profile.launches] == ["combine"]


@pytest.mark.parametrize("align", [False, True])
def test_records(device, align):
    def step(bodies, masses, copies):
        i = lang.thread_id()
        body = bodies[i]
        body["place"] += lang.vec(1, 2, 3) * masses[i]
        bodies["kind"][i] = body["inner"]["count"] + 1
        copies[i] = body
        copies[i]["inner"] = (7, 0.5)

    inner = np.dtype([("count", "i2"), ("weight", "f8")], align=align)
    dtype = np.dtype([("kind", "u1"), ("place", "f4", 3), ("inner", inner)], align=align)
    bodies = np.zeros(11, dtype)
    bodies["place"], bodies["inner"]["count"] = INTEGERS[:33].reshape(11, 3), INTEGERS[:11]
    masses = INTEGERS[:11].astype("f4")
    assert_as_in_python(device, step, 11, bodies, masses, np.zeros_like(bodies))


class Model(NamedTuple):
    values: emc.Array
    scale: float


def test_arguments_of_other_kinds(vulkan):
    @emc.kernel
    def scaled(model, offset, out, bias=None, *, mode="add"):
        z, y, x = lang.thread_id()
        value = model.values[x] * model.scale + offset + y + z
        if bias is not None:
            value = value + bias[x] if mode == "add" else value - bias[x]
        out[z, y, x] = value

    model, out = Model(emc.arange(3.0, device=vulkan), 2), np.zeros((2, 2, 6), ">f4")[..., ::2]
    offset, expected = (
        emc.asarray(0.5, device=vulkan),
        np.add.outer([[0, 1], [1, 2]], [0.5, 2.5, 4.5]),
    )
    scaled.run(out.shape, model, offset, out)
    assert out.tolist() == expected.tolist()
    scaled.run(out.shape, model, out=out, offset=offset, mode="subtract", bias=[1.0, 2, 3])
    assert out.tolist() == (expected - [1, 2, 3]).tolist()


def test_annotations_give_numbers_their_types(vulkan):
    def wrapped(value: np.uint8) -> np.uint8:
        return value + 200

    @emc.kernel
    def typed(out: "np.typing.NDArray[np.float32]", a: float, b: int | None):
        total: np.int16 = 30000
        out[0], out[1], out[2] = wrapped(b), total + total, a**-1

    typed.run(1, out := emc.zeros(3, device=vulkan), 4, 100)
    assert out.tolist() == [44, -5536, 0.25]


def test_containers_work_as_in_python(vulkan):
    class Pair(NamedTuple):
        first: int
        second: int

    chosen, prices = {1, 3}, {2: 5}

    @emc.kernel
    def contents(out, pair):
        i = lang.thread_id()
        out[0, i] = (pair == (i, 2)) + 10 * sum(pair + (i,))  # noqa: RUF005
        out[1, i] = (i in prices) + len(chosen)
        out[2, i] = sum(lang.vec(1, 2, 3, 4, 5, 6)[1:])
        for n, item in enumerate(pair, start=i):
            out[3, i] += n * item

    contents.run(3, out := emc.zeros((4, 3), np.int32, vulkan), Pair(1, 2))
    assert out.tolist() == [[30, 41, 50], [2, 2, 3], [20, 20, 20], [2, 5, 8]]


def test_names_that_wgsl_has_taken(device):
    def awkward(filter, v0, größe):
        select = params = lang.thread_id()
        __f32, min = filter[select], 2  # {{not a placeholder}} \
        for loop in range(min):
            v0[params] += __f32 * loop + größe

    assert_as_in_python(device, awkward, 40, FLOATS, np.zeros(40, np.float32), 1, rtol=1e-6)


def test_each_step_in_float16_is_rounded(device):
    def steps(x, out):
        i = lang.thread_id()
        out[i, 0], out[i, 1] = x[i] + 0.5 - x[i], x[i] * 4 / 4

    x = np.float16([1, 1024, 2048, 60000])
    with np.errstate(all="ignore"):
        assert_as_in_python(device, steps, 4, x, np.zeros((4, 2), np.float32))
