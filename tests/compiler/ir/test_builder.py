import math

import numpy as np
import pytest
from support import NO_DRIVERS, run_python, whole_numbers

import emcompute as emc
from emcompute.compiler import ir


def test_the_text_is_readable_and_needs_no_device():
    code = """
        k = emc.ir.Builder(64)
        x, y = k.buffer("x", emc.ir.f32), k.buffer("y", emc.ir.f32, writable=True)
        a, i = k.uniform("a", emc.ir.f32), k.global_id[0]
        x[i] + 1  # Unused, so left out.
        with k.when(i < y.length):
            y[i] = (y[i] + 1) * k.fma(a, x[i], -2)
        print(k)
    """
    assert run_python(code, env=NO_DRIVERS).stdout.split("\n\n")[1].splitlines() == [
        "@compute @workgroup_size(64)",
        "fn main(@builtin(global_invocation_id) global_id: vec3<u32>) {",
        "    let v0 = global_id.x;",
        "    if v0 < arrayLength(&y) {",
        "        y[v0] = (y[v0] + 1.0f) * fma(params.a, x[v0], -2.0f);",
        "    }",
        "}",
    ]


def test_memory_control_and_barriers(device):
    k = ir.Builder((4, 2, 2))
    x, y = k.buffer("x", ir.i32), k.buffer("y", ir.vec(ir.i32, 2), writable=True)
    tile, lane = k.shared("tile", ir.i32, 16), k.local_id[0] + 4 * k.local_id[1] + 8 * k.local_id[2]
    tile[lane] = x[lane]
    k.barrier()
    total, recent = k.register(ir.i32), k.registers(ir.i32, 2)
    with k.loop(0, lane + 1) as j:
        before = total.value  # Must keep this value after the store below.
        with k.when(tile[j] % 3 < 0):
            total.value += tile[j]
        with k.otherwise():
            total.value -= 1
        recent[j % 2] = before
    y[lane] = k.vector(total.value, recent[lane % 2])
    k.storage_barrier()
    mirrored = y[15 - lane]
    k.storage_barrier()
    y[lane] = mirrored

    values, found = whole_numbers(16, dtype=np.int32), np.zeros((16, 2), np.int32)
    emc.Kernel(k.wgsl(), device=device).dispatch(1, x=values, y=found)
    totals = np.cumsum(np.where(np.fmod(values, 3) < 0, values, -1))
    np.testing.assert_array_equal(found[::-1].T, [totals, [0, *totals[:-1]]])


def test_constants(device):
    k = ir.Builder(1)
    floats, ints = k.buffer("floats", ir.f32, True), k.buffer("ints", ir.i32, True)
    for index, value in enumerate([math.nan, math.inf, -math.inf, -1e-30]):
        floats[index] = value
    ints[0] = -(2**31)
    ints[1] = k.const(2**31 - 1, ir.i32) + 1  # Wraps, as it would at run time.
    ints[2] = k.cast(k.select(k.uniform("n", ir.u32) > 1, k.const(-2.5, ir.f32), 0), ir.i32)
    p, q = k.global_id[0], k.local_id[1]
    ints[3] = k.cast(k.select(p == q, p + 1 > q, p < q), ir.i32)
    a, b = np.zeros(4, np.float32), np.zeros(4, np.int32)
    emc.Kernel(k.wgsl(), device=device).run(1, params={"n": 2}, floats=a, ints=b)
    np.testing.assert_array_equal(a, np.float32([np.nan, np.inf, -np.inf, -1e-30]))
    assert b.tolist() == [-(2**31), -(2**31), -2, 1]


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize(("scalar", "dtype"), [(ir.i32, np.int32), (ir.u32, np.uint32)])
def test_integer_division_is_wgsls(device, scalar, dtype, width):
    k, kind = ir.Builder(64), scalar if width == 1 else ir.vec(scalar, width)
    x, y, i = k.buffer("x", kind, True), k.buffer("y", kind, True), k.global_id[0]
    x[i], y[i] = x[i] / y[i], x[i] % y[i]
    edges = np.int64([-(2**31), -7, -1, 0, 1, 2, 7, 2**31 - 1]).astype(dtype)
    a, b = (each.ravel().astype(np.int64) for each in np.meshgrid(edges, edges))
    quotients, rests = (each.astype(dtype).reshape(-1, width) for each in (a, b))
    emc.Kernel(k.wgsl(), device=device).run(64 // width, quotients, rests)
    b[b == 0] = 1
    np.testing.assert_array_equal(rests.ravel(), np.fmod(a, b))
    np.testing.assert_array_equal(quotients.ravel(), ((a - np.fmod(a, b)) // b).astype(dtype))


def test_atomics(device):
    k = ir.Builder(64)
    x, bins = k.buffer("x", ir.u32), k.buffer("bins", ir.atomic(ir.u32))
    tickets, local = k.buffer("tickets", ir.u32, True), k.shared("local", ir.atomic(ir.u32), 1)
    i = k.global_id[0]
    k.atomic("add", bins, x[i] % 4, 1)  # It happens although its result is unused.
    k.atomic("max", bins, 4, x[i])
    tickets[i] = k.atomic("add", local, 0, 1)
    with k.while_():
        seen = bins[5]
        with k.when(k.compare_exchange(bins, 5, seen, seen * 3)[1]):
            k.break_()
    values = np.random.default_rng(0).integers(0, 1000, 128, np.uint32)
    found, order = np.uint32([0, 0, 0, 0, 0, 1]), np.zeros(128, np.uint32)
    emc.Kernel(k.wgsl(), device=device).run(128, x=values, bins=found, tickets=order)
    assert found.tolist() == [*np.bincount(values % 4), values.max(), 3**128 % 2**32]
    assert sorted(order[:64]) == sorted(order[64:]) == list(range(64))


def test_while_break_continue_and_functions(device):
    k = ir.Builder(8)
    y, i = k.buffer("y", ir.vec(ir.u32, 2), writable=True), k.global_id[0]

    @k.function
    def collatz(n):
        value, steps = k.register(n.type, n), k.register(ir.u32)
        with k.while_(lambda: value.value != 1):
            value.value = k.select(value.value % 2 == 0, value.value / 2, value.value * 3 + 1)
            steps.value += 1
        return steps.value

    @k.function
    def add_to(at, amount):
        y[at] += amount
        return at

    odd = k.register(ir.u32)
    with k.loop(0, 100) as j:
        with k.when(j > i):
            k.break_()
        with k.when(j % 2 == 0):
            k.continue_()
        odd.value += j
    before = y[i]
    add_to(i, k.vector(collatz(i + 1) + collatz(k.cast(i, ir.i32) + 1), odd.value))
    k.function(lambda at, old: y.__setitem__(at, y[at] + old))(i, before)
    found = np.ones((8, 2), np.uint32)
    emc.Kernel(k.wgsl(), device=device).run(8, found)
    assert (found.T - 2).tolist() == [[0, 2, 14, 4, 10, 16, 32, 6], [0, 1, 1, 4, 4, 9, 9, 16]]


def test_subgroups(vulkan):
    k = ir.Builder(128)
    x, y = k.buffer("x", ir.u32), k.buffer("y", ir.vec(ir.u32, 4), writable=True)
    i = k.local_id[0]
    odd = sum(k.unary("countOneBits", k.subgroup("ballot", x[i] % 2 == 1)), k.const(0, ir.u32))
    y[2 * i] = k.vector(k.subgroup_id, k.subgroup_lane, k.subgroup_size, k.subgroup_count)
    y[2 * i + 1] = k.vector(k.subgroup("max", x[i]), k.subgroup("exclusive_add", x[i]), odd, x[i])
    values = np.random.default_rng(0).integers(0, 1000, 128, np.uint32)
    found = np.zeros((128, 8), np.uint32)
    emc.Kernel(k.wgsl(), device=vulkan).run(128, values, found)
    size, count = found[0, 2:4]
    _, _, _, _, top, before, odds, own = found[np.lexsort(found.T[1::-1])].T.reshape(8, count, size)
    assert (top == own.max(1, keepdims=True)).all()
    assert (before == own.cumsum(1) - own).all()
    assert (odds == (own % 2).sum(1, keepdims=True)).all()


def matrix(k, memory, role, rows=8):
    return k.load_matrix(ir.subgroup_matrix(role, ir.f32, rows, 8), memory, 0, 8)


def endless(k, x):
    again = k.function(lambda v: again(v))
    return again(x[0])


def abs_(v):
    return v * v


def escape(k, x):
    with k.loop(0, 2) as i:
        inner = x[i]
    return inner + 1


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda k, x: x[0] + k.global_id[0], r"\+ takes f32 but got u32"),
        (lambda k, x: x[0] & x[1], "& does not take f32"),
        (lambda k, x: x[x[0]], "an index is u32 or i32"),
        (lambda k, x: x.__setitem__(0, 1.0), "x is read-only"),
        (lambda k, x: k.global_id[0] + 0.5, "0.5 is no u32"),
        (lambda k, x: k.global_id[0] + -1, "out of the range of u32"),
        (lambda k, x: k.global_id[0] / 0, "division by zero"),
        (lambda k, x: k.global_id[0] << 32, "cannot shift"),
        (lambda k, x: k.global_id[3], "no component 3"),
        (lambda k, x: k.when(x[0]), "when takes bool"),
        (lambda k, x: k.select(x[0], x[1], 0), "cannot select"),
        (lambda k, x: k.cast(k.global_id, ir.f32), "cannot cast"),
        (lambda k, x: k.bitcast(x[0], ir.u64), "cannot bitcast"),
        (lambda k, x: k.unary("erf", x[0]), "no operation 'erf'"),
        (lambda k, x: k.shared("s", ir.f32, 4)[4], "index 4 is out of range"),
        (lambda k, x: k.buffer("x", ir.f32), "is taken"),
        (lambda k, x: k.buffer("b", ir.bool_), "cannot hold bool"),
        (lambda k, x: k.otherwise(), "straight after a when"),
        (lambda k, x: 1 if x[0] > 0 else 2, "known only on the GPU"),
        (lambda k, x: x[ir.Builder().global_id[0]], "another Builder"),
        (lambda k, x: k._call("f", abs_, k._call("f", lambda v: v, x[0])), "another function"),
        (escape, "outside its block"),
        (endless, "calls itself"),
        (lambda k, x: k.function(lambda: k.global_id[0])(), "outside its block"),
        (lambda k, x: k.function(lambda v: (v, v))(x[0]), "return a value, or nothing"),
        (lambda k, x: k.break_(), "must be inside a loop"),
        (lambda k, x: k.while_(x[0] > 0).__enter__(), "give a lambda"),
        (lambda k, x: k.atomic("add", x, 0, 1), "array of atomics"),
        (lambda k, x: k.atomic("or", k.buffer("a", ir.atomic(ir.f32)), 0, 1), "does not take f32"),
        (lambda k, x: ir.atomic(ir.f16), "no atomic f16"),
        (lambda k, x: k.subgroup("shuffle", x[0]), "takes a lane"),
        (lambda k, x: k.subgroup("any", x[0]), "does not take f32"),
        (lambda k, x: ir.subgroup_matrix("top", ir.f16, 8, 8), "no 'top' matrix"),
        (lambda k, x: ir.subgroup_matrix("left", ir.f16, 0, 8), "matrix of 0 x 8"),
        (lambda k, x: k.load_matrix(ir.f32, x, 0, 8), "takes a subgroup matrix"),
        (lambda k, x: k.store_matrix(x[0], x, 0, 8), "takes a subgroup matrix"),
        (
            lambda k, x: k.store_matrix(matrix(k, x, "result"), k.buffer("r", ir.f32), 0, 8),
            "read-only",
        ),
        (lambda k, x: matrix(k, k.registers(ir.f32, 64), "left"), "buffer or workgroup memory"),
        (lambda k, x: k.fma(*[matrix(k, x, "left")] * 3), "in that order"),
        (
            lambda k, x: k.fma(
                matrix(k, x, "left", 16), matrix(k, x, "right"), matrix(k, x, "result")
            ),
            "make no product",
        ),
        (lambda k, x: matrix(k, x, "result") + 1, "matrix"),
        (lambda k, x: k.unary("abs", matrix(k, x, "result")), "matrix"),
        (lambda k, x: k.cast(matrix(k, x, "result"), ir.f32), "matrix"),
        (lambda k, x: k.buffer("m", ir.subgroup_matrix("left", ir.f32, 8, 8)), "matrix"),
    ],
)
def test_ill_typed_ir_is_refused_when_built(build, message):
    k = ir.Builder()
    with pytest.raises(emc.ArgumentError, match=message):
        build(k, k.buffer("x", ir.f32))


def test_numpys_infinities_and_nan_are_constants_too(device):
    values, y, k = np.float32([np.inf, -np.inf, np.nan]), np.zeros(3, np.float32), ir.Builder(1)
    out = k.buffer("y", ir.f32, writable=True)
    for index, value in enumerate(values):
        out[index] = value
    emc.Kernel(k.wgsl(), device=device).run(1, y)
    np.testing.assert_array_equal(y, values)
