"""Python kernels, against differences of the same function run by Python."""

import itertools
import math

import numpy as np
import pytest
from gradients.differences import differences, inputs, weighted
from lang.generator import LENGTH, KernelWriter
from lang.model import in_python
from ops.samples import noise
from support import STRESS, slow

import emcompute as emc
import emcompute.numpy as enp
from emcompute import lang

N = 5


def smooth(x, y, out):
    i = lang.thread_id()
    out[i] = math.sin(x[i]) * y[i] + x[i] ** 2 / (2 + y[i] * y[i]) + x[(i + 1) % len(x)] * 0.5


def branches(x, y, out):
    i = lang.thread_id()
    if i == 2:
        return
    a = x[i]
    if a > 0.3:
        a = a * a * y[i]
    elif a < -0.3:
        if y[i] > 0:
            out[i] = a
            return
        a = math.exp(a)
    out[i] = max(a, y[i]) * (a if i % 2 else y[0]) + abs(a) * math.floor(y[i] * 3)


def sums(x, y, out):
    i = lang.thread_id()
    total = 0.0
    for j in range(len(y)):
        if j == i:
            continue
        total += x[i] * y[j] * y[j]
    out[i] = total * total


def recurrence(x, y, out):
    i = lang.thread_id()
    a, b = x[i], y[i]
    for step in range(7 + 30 * i, 0, -2):
        a, b = a + 0.1 * b, b - 0.1 * a * math.tanh(a * a + step / 9)
    out[i] = a * b


def long_loop(x, y, out):
    i = lang.thread_id()
    a, b = x[i], y[i]
    for _ in range(i * 700):
        b -= 0.002 * a * a * a
        a += 0.002 * b
    out[i] = a


def until(x, y, out):
    i = lang.thread_id()
    a, count = 1.5 + x[i] * x[i], 0
    while True:
        a = a * (1.2 + 0.1 * y[count % len(y)] ** 2)
        count += 1
        if a > 20:
            break
        if count % 3 == 0:
            continue
        a += x[i] * x[i]
    out[i] = a


def nests(x, y, out):
    i = lang.thread_id()
    a = x[i]
    for j in range(3):
        inner = 1.0
        for k in range(j + i):
            inner = inner * 0.5 * (1 + y[k % len(y)]) + a
            if inner > 2:
                break
        a = math.tanh(a * inner)
        out[i] += a * y[j]


def first_above(values, limit):
    product = 1.0
    for j in range(len(values)):
        product *= values[j]
        if values[j] > limit:
            return product, values[j] * limit
    return product * 2, limit


def helpers(x, y, out):
    i = lang.thread_id()
    a, b = first_above(y, x[i])
    out[i] = a * b + first_above(x, 0.1 * b)[0]


def in_place(x, y, out):
    i = lang.thread_id()
    y[i] += x[i] * y[i]
    x[i] = x[i] * y[i]
    if i > 1:
        out[i] = x[i] * y[i] * out[i]


def scatter(x, y, out):
    i = lang.thread_id()
    for j in range(2):
        lang.atomic_add(out, (i * i + j) % 3, x[i] * y[i - j])


def scatter_by_updates(x, y, out):
    i = lang.thread_id()
    for j in range(2):
        out[(i * i + j) % 3] += x[i] * y[i - j]
    out[0] -= math.sin(x[i])


def permuted_updates(x, y, out):
    i = lang.thread_id() * 2 % N
    y[i] -= x[i] * y[i]
    x[i] = x[i] * y[i]
    out[i] += x[i] * y[i] * out[i]


def locals_(x, y, out):
    i = lang.thread_id()
    own = lang.local(5, x.dtype)
    for j in range(5):
        own[j] = x[j] * y[i]
    for j in range(1, 5):
        own[j] = own[j] * own[j - 1] + x[i]
    own[i] = 3.0
    out[i] = own[4] * own[2] + own[i]


def springs(x, y, out):
    i = lang.thread_id()
    force = lang.vec(0.0, 0.0, 0.0)
    for j in range(len(x)):
        way = x[j] - x[i]
        length = lang.norm(way)
        if j != i:
            force += way * (length - 1) / length
        force[j % 3] *= 1 + 0.1 * length
    out[i] = lang.mat(y[i], y[0], lang.cross(y[i], force)) @ force


def waves(x, y, out):
    i = lang.thread_id()
    z = x[i]
    for _ in range(3):
        z = z * z * 0.3 + y[i].conjugate()
    out[i] = complex(z.imag, abs(z)) * np.exp(y[0])


CASES = {
    each.__name__: each
    for each in (smooth, branches, sums, recurrence, long_loop, until, nests, helpers, in_place)
} | {each.__name__: each for each in (scatter, locals_, springs, waves)}
CASES |= {each.__name__: each for each in (scatter_by_updates, permuted_updates)}
QUICK = "branches", "recurrence"


def assert_like_python(device, function, arrays, dtype, seen=lambda *x: x, threads=N):
    """`seen` makes the kernel's arguments of the arrays."""

    def on_host(*given):
        own = [x.copy() for x in given]
        in_python(function, threads, *seen(*own), vec=lambda *parts: np.array(parts))
        return weighted(np, own)

    def on_device(given):
        emc.kernel(function).run(threads, *seen(*given))
        return weighted(enp, given)

    found = emc.grad(on_device)([emc.asarray(x, dtype, device) for x in arrays])
    tolerance = {"e": 2e-2, "f": 2e-4}.get(np.dtype(dtype).char.lower(), 1e-6)
    expected = (differences(on_host, arrays, step) for step in (1e-6, 0.618e-6))
    for ours, theirs, again in zip(found, *expected, strict=True):
        # A random kernel may be so steep in a few places that a step crosses one of its jumps.
        is_sure = np.isclose(theirs, again, 1e-5, 1e-3)
        assert ours.dtype == dtype
        assert is_sure.mean() >= (0.5 if function.__name__ == "k" else 1)
        ours, theirs = ours.numpy()[is_sure], theirs[is_sure]
        np.testing.assert_allclose(ours, theirs, tolerance, tolerance * abs(theirs).max())


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(x, "f4") if x in QUICK else slow(x, "f4") for x in CASES]
    + [slow(x, "f8") for x in CASES if "scatter" not in x],  # There are no float64 atomics.
)
def test_kernels_have_the_gradients_of_their_python(vulkan, name, dtype):
    wide, dtype = ("c16", f"c{2 * int(dtype[1])}") if name == "waves" else ("f8", dtype)
    arrays = inputs(*[(N, 3) if name == "springs" else (N,)] * 3, dtype=wide)
    assert_like_python(vulkan, CASES[name], arrays, dtype)


@pytest.mark.slow
@pytest.mark.parametrize(
    "seen",
    [
        lambda a: (a[0], a[1], a[2]),
        lambda a: (a[::-1, 1], a[:, 0], a[:, 4]),
        lambda a: (a[3], a[3], a[3]),
        lambda a: (a[:, 0], a[:, 2], a[:, 2]),
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_arguments_may_share_memory(vulkan, seen, dtype):
    assert_like_python(vulkan, in_place, inputs((N, N)), dtype, seen)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10 * STRESS))
def test_random_kernels(vulkan, seed, tmp_path):
    # The longest have hundreds of float64 remainders, which take a driver over a minute.
    sources = (KernelWriter(seed + 1000 * n).source for n in itertools.count())
    source = next(each for each in sources if each.count("\n") < 100)
    (path := tmp_path / "random_kernel.py").write_text(source)
    exec(compile(source, path, "exec"), scope := {})
    rng = np.random.default_rng(seed)
    x, u = rng.integers(-50, 50, LENGTH, np.int32), rng.integers(2**32, size=LENGTH, dtype="u4")
    arrays = [rng.uniform(-9, 9, LENGTH), np.zeros((LENGTH, 5))]

    def seen(f, out):
        return x, u, f, seed % 7 - 3, out

    assert_like_python(vulkan, scope["k"], arrays, "f8", seen, LENGTH)


@pytest.mark.slow
def test_a_kernel_agrees_with_its_wgsl_and_a_rule_by_hand(vulkan):
    @emc.kernel
    def blur(u, rate, out):
        i = lang.thread_id()
        out[i] = u[i] + rate[0] * (u[i - 1] - 2 * u[i] + u[(i + 1) % len(u)]) * u[i]

    by_hand = emc.Kernel(
        """
        @group(0) @binding(0) var<storage> u: array<f32>;
        @group(0) @binding(1) var<storage> rate: array<f32>;
        @group(0) @binding(2) var<storage, read_write> result: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            let i = id.x; let n = arrayLength(&u);
            if i >= n { return; }
            result[i] = u[i] + rate[0] * (u[(i + n - 1) % n] - 2 * u[i] + u[(i + 1) % n]) * u[i];
        }""",
        device=vulkan,
    )

    def stepper(kernel):
        def step(u, rate):
            kernel.run(len(u), u, rate, out := emc.empty_like(u))
            return out

        return step

    def backward(residuals, g):
        u, rate = residuals
        curve, both = emc.roll(u, 1) - 2 * u + emc.roll(u, -1), g * u
        spread = emc.roll(both, 1) - 2 * both + emc.roll(both, -1)
        return g + rate * (g * curve + spread), (both * curve).sum(keepdims=True)

    written = emc.custom_vjp(stepper(by_hand))
    written.defvjp(lambda u, rate: (stepper(by_hand)(u, rate), (u, rate)), backward)

    def loss(u, rate, step):
        for _ in range(4):
            u = step(u, rate)
        return (u**3).sum()

    u = emc.asarray(np.random.default_rng(0).uniform(0, 1, 50_000), "f4", vulkan)
    given = u, emc.asarray([0.1], device=vulkan)
    theirs = emc.grad(loss, (0, 1))(*given, written)
    for step in (stepper(blur), emc.checkpoint(lambda *x: stepper(blur)(*x))):
        for a, b in zip(emc.grad(loss, (0, 1))(*given, step), theirs, strict=True):
            np.testing.assert_allclose(a.numpy(), b.numpy(), 1e-4, 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [("f4", 1e-5), ("f8", 1e-13)])
def test_a_parameter_that_all_threads_read_gets_an_accurate_sum(vulkan, dtype, tolerance):
    @emc.kernel
    def scale(factor, x):
        x[lang.thread_id()] *= factor[0]

    def total(factor):
        scale.run(1 << 20, factor, x := emc.full(1 << 20, 0.1, dtype, vulkan))
        return x.sum()

    found = emc.grad(total)(emc.ones(1, dtype, vulkan))
    assert found.item() == pytest.approx(0.1 * (1 << 20), tolerance)


@pytest.mark.slow
def test_a_closure_has_the_value_of_the_forward_launch(vulkan):
    factor = 2.0

    @emc.kernel
    def scale(x):
        x[lang.thread_id()] *= factor

    def twice(x):
        nonlocal factor
        for factor in (2.0, 5.0):  # noqa: B007
            scale.run(1, x)
        return x[0]

    assert emc.grad(twice)(emc.ones(1, device=vulkan)).tolist() == [10]
    with pytest.raises(emc.ArgumentError, match="scale is in a checkpoint, and a global"):
        emc.grad(emc.checkpoint(lambda x: twice(x) ** 2))(emc.ones(1, device=vulkan))


def overwrites(x, out):
    for _ in range(3):
        x[0] = x[0] * x[0]
    out[0] = x[0]


def tickets(x, out):
    out[0] = lang.atomic_add(out, 1, x[0]) * 2


def largest(x, out):
    lang.atomic_max(out, 0, x[0])


def product(x, out):
    out[0] *= x[lang.thread_id()]


def together(x, out):
    out[0] = lang.workgroup_sum(x[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (overwrites, r"(?s)needs values of 'x' that the kernel overwrites.*for _ in range\(3\)"),
        (tickets, r"(?s)the old value of an atomic.*lang.atomic_add"),
        (largest, "largest has no gradient through .* an atomic other than a sum"),
        (product, "product has no gradient through .* a shared update"),
        (together, "its threads wait for each other"),
    ],
)
def test_what_cannot_be_reversed_is_an_error_only_if_it_counts(vulkan, function, message):
    def run(x):
        emc.kernel(function).run(1, x.copy(), out := emc.zeros(2, device=vulkan))
        return out[0], x[0] * 3

    x = emc.ones(1, device=vulkan)
    with pytest.raises(emc.UnsupportedError, match=message):
        emc.grad(lambda x: run(x)[0])(x)
    assert emc.grad(lambda x: run(x)[1])(x).tolist() == [3]


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_kernel_has_no_second_derivative(vulkan, dtype):
    def value(x):
        emc.kernel(smooth).run(N, x, x, out := emc.zeros_like(x))
        return (out * out).sum()

    with pytest.raises(emc.UnsupportedError, match="gradient of smooth has no gradient"):
        emc.grad(lambda x: emc.grad(value)(x).sum())(emc.asarray(noise((N,), dtype), device=vulkan))


def test_a_checkpoint_does_not_repeat_a_race_for_places(vulkan):
    @emc.kernel
    def enlist(count, order):
        order[lang.atomic_add(count, 0, 1)] = lang.thread_id()

    @emc.checkpoint
    def shuffled(x):
        order = emc.zeros(len(x), np.int32, vulkan)
        enlist.run(len(x), emc.zeros(1, np.int32, vulkan), order)
        return x[order], order

    def function(x):
        values, order = shuffled(x)
        return (values * weights).sum(), order

    weights = emc.arange(200_000, dtype="f4", device=vulkan)
    for _ in range(3):
        found, order = emc.grad(function, has_aux=True)(emc.ones_like(weights))
        np.testing.assert_array_equal(found.numpy()[order.numpy()], weights.numpy())


def test_a_kernel_that_writes_the_bits_of_floats_has_no_gradient(vulkan):
    @emc.kernel
    def clear(bits):
        bits[lang.thread_id()] = 0

    def function(x):
        clear.run(2, (y := x * 3).view(np.int32))
        return y.sum()

    with pytest.raises(emc.UnsupportedError, match="no gradient"):
        emc.grad(function)(emc.ones(3, device=vulkan))
