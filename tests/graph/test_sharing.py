"""A waiting result that several kinds of step use is right for each, wherever it gets stored.

Every expression makes a square matrix from square matrices, so any can follow any other. The
integers wrap, so the order of a sum cannot matter.
"""

import itertools

import numpy as np
import pytest
from graph.test_deferral import OnDevice
from support import STRESS, mostly_slow, slow

import emcompute as emc

SOURCES = ["{a} @ {b} + 1", "{a} - {b}.sum(0, dtype='i4')", "{a} * {b}"]
#: These give their operand a place in their own result.
ASSEMBLIES = [
    "np.concatenate([{b}, {a}])[1::2]",
    "np.concatenate([{b}, {a}], 1)[:, ::2]",
    "np.stack([{b} + 1, {a}], -1).max(-1)",
    "np.pad({a}, 1)[2:, :-2]",
]
USERS = [
    *SOURCES,
    *ASSEMBLIES,
    "{a}.T + {b}",
    "{a}[::-1] * {b}[1]",
    "{a}.T.reshape(-1)[::-1].reshape(n, n) + 1",
    "{a}.diagonal() * {b}",
    "{a}[:, None].min(0) + {b}",
    "{a}.ravel().view('u1')[1::4].reshape(n, n) + {b}",
    "{a}.copy()",
    "{a} @ {b}[0] + {b}",
    "{a} + {a}.max(1, keepdims=True)",
    "{a}.argmax(0).astype('i4') ^ {b}",
    "np.roll({a}, 1, 0) - {b}",
    "np.roll({a}, 2)",
    "np.pad({a}, 1, 'edge')[2:, 2:]",
    "np.tile({a}, 2)[:, 1::2]",
    "np.repeat({a}, 2, 0)[1 : n + 1]",
    "np.where({a} > {b}, {a}, {b}.T)",
    "np.tril({a})",
    "np.take({a}, {b}[0] % n, 0)",
    "np.cumsum({a}, 0, dtype='i4')",
    "np.sort({a})",
]
WRITES = [
    "{a} += {b}",
    "{a}[...] = {b}.T",
    "{a}[1:] = {b}[:-1] * 3",
    "{a}[:, 0] -= {b}[1]",
    "{a}[{a} > {b}] = 7",
    "{a}[0, 1] = {b}[1, 0]",
    "{a}[[1, 0]] = {b}[:2] + 1",
]


def check(device, n, lines, kept):
    """The lines run in a function, so that only the results that it returns are held."""
    source = "\n    ".join(["def program(t0, t1):", *lines, f"return [{', '.join(kept)}]"])
    host = np.random.default_rng(n).integers(-99, 99, (2, n, n), np.int32)
    results = []
    for xp, given in (OnDevice(device), [emc.asarray(x, device=device) for x in host]), (np, host):
        exec(source, scope := {"np": xp, "n": n})
        results.append(scope["program"](*given))
    for name, found, expected in zip(kept, *results, strict=True):
        np.testing.assert_array_equal(found.numpy(), expected, f"{name} of\n{source}", strict=True)


@pytest.mark.parametrize("source", [SOURCES[0], *map(slow, SOURCES[1:])])
def test_a_part_of_another_array_serves_any_later_step(vulkan, source):
    for first, second in itertools.product(ASSEMBLIES, USERS):
        lines = [
            f"y = {source.format(a='t0', b='t1')}",
            f"p = {first.format(a='y', b='t1')}",
            f"q = {second.format(a='y', b='t0')}",
        ]
        check(vulkan, 5, lines, ["p", "q"])


def random_lines(rng):
    names, lines = ["t0", "t1"], []
    for _ in range(rng.integers(3, 12)):
        a, b = (names[-1 - min(int(rng.exponential(2)), len(names) - 1)] for _ in "ab")
        if rng.random() < 0.15:
            lines.append(rng.choice(WRITES).format(a=a, b=b))
        else:
            names.append(f"t{len(names)}")
            lines.append(f"{names[-1]} = {rng.choice(USERS).format(a=a, b=b)}")
    return lines, [name for name in names if rng.random() < 0.3 or name == names[-1]]


@pytest.mark.parametrize("seed", mostly_slow(range(4 * STRESS), 2))
def test_random_programs(backend, sizes, seed):
    rng = np.random.default_rng([seed, len(backend)])
    limits = [None, "webgpu", {"max_storage_buffer_binding_size": 2048}][seed % 3]
    with emc.Device(backend=backend, limits=limits) as device:
        for _ in range(4):
            check(device, int(rng.choice([3, 4, 8, 17, 32])), *random_lines(rng))


@pytest.mark.parametrize(
    "value",
    [
        "y[:1] - np.roll(y[0], 1)",
        "np.roll(y, 1) + y[None]",
        "y[:, None] - np.roll(y, 1, 1)",
        "y[0, ::2][None] - np.roll(y[0, ::2], 1)",
        "(lambda s: s[None] - np.roll(s, 1))(y.sum(0, dtype='i4'))",
    ],
)
def test_a_roll_and_a_view_of_the_same_memory_are_read_apart(device, value):
    for kept in ["r"], ["r", "y"]:
        check(device, 4, ["y = t0 * t1", f"r = {value}"], kept)


@pytest.mark.parametrize(
    "value",
    [
        "np.ones((0, 1024, 2), 'i4').sum(0).sum(1)",
        "np.ones((0, 1024, 2), 'i4').max(0, initial=3).sum(1)",
        "np.ones((0, 3, 1), 'i4').prod(0).sum(1) * t0[:3, 0]",
        "np.ones((0, n, n), 'i4').all(0).T[1:] * t0[1:]",
        "np.ones((0, 4, 3), 'i4').transpose(0, 2, 1).sum(0)",
        "np.ones((3, 2, 4), 'i4').transpose(1, 0, 2)[:, :, :0] @ np.ones((0, 5), 'i4')",
        "np.matmul(t0[:3, :0], t1[:0], out=np.ones((n, 3), 'i4').T)",
        "np.sum(np.ones((0, 3, 4), 'i4'), 0, out=np.ones((4, 3), 'i8').T)",
        "np.roll(t0[:3].T, 4, 0) + np.roll(t0[:3].T, 3, 1)",
    ],
)
def test_calls_that_do_no_arithmetic_keep_their_axes(vulkan, value):
    check(vulkan, 4, [f"r = {value}"], ["r"])


def test_a_waiting_fill_goes_to_a_target_that_is_not_aligned(device):
    records = emc.asarray(np.zeros(4, [("a", "u1"), ("x", "f4")]), device=device)
    floats = emc.zeros(9, "f4", device)
    for target, value in (records["x"], 1.1), (floats[1:].view("c8"), 1 + 2j):
        waiting = emc.ones(4, target.dtype, device) + 1
        waiting[:] = value
        target[:] = waiting
        assert target.tolist() == np.full(4, value, target.dtype).tolist()
    assert (records["a"].tolist(), floats[0].item()) == ([0] * 4, 0)
