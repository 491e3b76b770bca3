"""Philox against its published vectors, and the distributions against their laws."""

import copy
import math
import pickle

import numpy as np
import pytest
from ops.samples import assert_close, narrow_device

import emcompute as emc
from emcompute.compiler.codegen.builder import KernelBuilder
from emcompute.compiler.codegen.maths import philox
from emcompute.compiler.ir import u32

#: Counter, key and result: the known answers of Random123, by the algorithm's authors.
VECTORS = [
    ("00000000 " * 6, "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff " * 6, "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    (
        "243f6a88 85a308d3 13198a2e 03707344 a4093822 299f31d0",
        "d16cfe09 94fdcceb 5001e420 24126ea1",
    ),
]
COUNT = 200_000


def words(text):
    return [int(word, 16) for word in text.split()]


def model(a, b, c, d, low, high):
    for _ in range(10):
        p, q = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (q >> 32) ^ b ^ low, q % 2**32, (p >> 32) ^ d ^ high, p % 2**32
        low, high = (low + 0x9E3779B9) % 2**32, (high + 0xBB67AE85) % 2**32
    return [a, b, c, d]


@pytest.mark.parametrize(("given", "expected"), VECTORS)
def test_published_vectors(device, given, expected):
    k = KernelBuilder(1, device._engine.target.dialect)
    x = k.buffer("x", u32, writable=True)
    for index, word in enumerate(philox.block(k, [x[n] for n in range(4)], [x[4], x[5]])):
        x[index] = word
    data = emc.asarray(words(given), np.uint32, device)
    emc.Kernel(k.wgsl(), device=device).dispatch(1, x=data)
    assert data[:4].tolist() == words(expected) == model(*words(given))


def test_every_device_draws_the_models_integers(backend):
    """In pieces too. Stored generators rely on this stream."""
    with narrow_device(backend) as device:
        rng = emc.random.default_rng(5 + (9 << 32), device)
        found = [rng.integers(-3, 1000, 2501), rng.integers(2**63 - 5, size=700), rng.random(9)]
        narrow, wide, floats = (
            [word for n in range(1251) for word in model(n, 0, draw, 0, 5, 9)] for draw in range(3)
        )
        pairs = [a | b << 32 for a, b in zip(narrow[::2], narrow[1::2], strict=True)]
        assert found[0].tolist() == [(x * 1003 >> 64) - 3 for x in pairs[:2501]]
        fractions = [
            sum(w << 32 * n for n, w in enumerate(wide[at : at + 4])) for at in range(0, 2800, 4)
        ]
        assert found[1].tolist() == [x * (2**63 - 5) >> 128 for x in fractions]
        assert found[2].tolist() == [(word >> 8) / 2**24 for word in floats[:9]]


def assert_follows(values, law):
    """Kolmogorov and Smirnov's test at 0.1%, and no correlation between near neighbours."""
    chances = law(values.numpy().astype(np.float64))
    assert abs(np.sort(chances) - np.linspace(0, 1, COUNT)).max() < 1.95 / math.sqrt(COUNT)
    for lag in (1, 2, 4):
        for power in (1, 2):
            own = (chances - 0.5) ** power
            assert abs(np.corrcoef(own[lag:], own[:-lag])[0, 1]) < 4 / math.sqrt(COUNT)


def assert_frequencies(values, chances):
    counts, expected = (
        np.bincount(values.numpy().ravel(), minlength=len(chances)),
        values.size * np.array(chances),
    )
    assert (abs(counts - expected) <= 4.5 * np.sqrt(expected)).all(), counts


@pytest.mark.parametrize(
    ("backend", "dtype"), [("vulkan", "f4"), ("vulkan", "f8"), ("opengl", "f4")]
)
def test_floats(backend, dtype):
    with emc.Device(backend=backend) as device:
        rng, normal = (
            emc.random.default_rng(1, device),
            np.vectorize(lambda x: math.erfc(-x / 2**0.5) / 2),
        )
        assert rng.random(3, dtype).dtype == dtype
        assert_follows(rng.random(COUNT, dtype), lambda x: x)
        assert_follows(rng.uniform(-2, 6, COUNT, dtype), lambda x: (x + 2) / 8)
        assert_follows(rng.normal(3, 2, COUNT, dtype), lambda x: normal((x - 3) / 2))
        assert_follows(rng.exponential(4, COUNT, dtype), lambda x: -np.expm1(-x / 4))
        tails = (abs(rng.standard_normal(10 * COUNT, dtype).numpy()) > 3.5).sum()
        assert abs(tails - 930.5) < 4 * math.sqrt(930.5)


def test_parameters_broadcast(vulkan):
    rng, means = emc.random.default_rng(2, vulkan), emc.asarray([0.0, 100.0], device=vulkan)
    drawn = rng.normal(means, [[1], [0]], (9000, 2, 2))
    assert_close(drawn.mean(0), np.float32([[0, 100]] * 2), atol=0.05)
    assert_close(drawn.std(0), np.float32([[1, 1], [0, 0]]), atol=0.05)
    assert rng.uniform([0, 1], means + 1).shape == (2,)
    assert -100 <= rng.uniform(np.int8([-100]), np.int8([100])).item() <= 100
    bounded = rng.integers([-5, 7], means.astype(int) + 8, (5000, 2), endpoint=True)
    assert (bounded.min(0).tolist(), bounded.max(0).tolist()) == ([-5, 7], [8, 108])
    assert (rng.random().shape, rng.integers(0, size=0).shape) == ((), (0,))


def test_integers_of_every_range(vulkan):
    rng = emc.random.default_rng(3, vulkan)
    assert_frequencies(rng.integers(7, size=COUNT), [1 / 7] * 7)
    for dtype in map(np.dtype, "bBiIlL"):
        ends = np.iinfo(dtype)
        drawn = rng.integers(ends.min, ends.max, 20_000, dtype, endpoint=True)
        assert drawn.dtype == dtype
        assert_frequencies(drawn.view(np.uint8), [1 / 256] * 256)
    assert set(rng.integers(2, size=50, dtype=bool).tolist()) == {False, True}


@pytest.mark.slow
def test_choice(device):
    rng, p = emc.random.default_rng(4, device), [0, 0.1, 0.6, 0, 0.3, 0]
    assert_frequencies(rng.choice(6, (COUNT // 2, 2), p=emc.asarray(p, device=device)), p)
    assert rng.choice([[1, 2], [3, 4]], p=[0, 1], axis=1).tolist() == [2, 4]
    assert len(set(rng.choice(10_000, 300, replace=False).tolist())) == 300
    orders = emc.stack([rng.choice(6, 3, False, p) for _ in range(300)])
    assert_frequencies(orders[:, 0], p)
    assert (np.sort(orders.numpy()) == [1, 2, 4]).all()


def test_negligible_chances_without_replacement(vulkan):
    rng = emc.random.default_rng(2871038, vulkan)  # Its third uniform value rounds to 1 in float32.
    assert rng.choice(4, 1, False, [1e-20, 1, 1e-20, 1e-20]).tolist() == [1]
    assert rng.choice(4, 3, False, [0, 1e-90, 1e-50, 1]).tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    "call", ["random(", "normal(0, 1,", "randint(5, 9,", "choice(5,", "pareto(9,"]
)
def test_one_value_is_a_scalar_unless_it_has_a_size(call):
    for size, change in ("", 0), ("None", 0), ("()", 1), ("size=()", 1):
        kept = moved = eval(f"emc.random.{call}{size})")
        before = kept.item()
        moved += 1
        assert kept.item() - before == pytest.approx(change, abs=1e-5)
    assert emc.isscalar(emc.random.rand())
    assert emc.isscalar(emc.random.randn())


@pytest.mark.parametrize("make", [emc.random.default_rng, emc.random.RandomState])
def test_a_shallow_copy_shares_the_state(vulkan, make):
    rng, twin = make(1, vulkan), make(1, vulkan)
    shallow = copy.copy(rng)
    assert type(shallow) is type(rng)
    assert [shallow.random().item(), rng.random().item()] == [twin.random().item() for _ in "ab"]


def test_permutations(vulkan):
    rng = emc.random.default_rng(5, vulkan)
    orders = emc.stack([rng.permutation(3) for _ in range(600)])
    assert_frequencies(orders[:, 0] * 3 + orders[:, 1], [0, *[1 / 6] * 3, 0, *[1 / 6] * 3, 0])
    x = emc.arange(200, device=vulkan).reshape(100, 2)
    rng.shuffle(x)
    assert x[:, 0].tolist() != sorted(x[:, 0].tolist()) == list(range(0, 200, 2))
    assert (x[:, 1] - x[:, 0]).tolist() == [1] * 100


def test_each_replay_draws_what_a_call_would(device):
    rng, twin = (emc.random.default_rng(6, device) for _ in range(2))
    p = emc.asarray([0.5, 0.5], device=device)
    with emc.record() as step:
        drawn, chosen = rng.normal(size=5), rng.choice(2, 20, p=p)
    for _ in range(3):
        step.replay()
        assert_close(drawn, twin.normal(size=5).numpy())
        assert_close(chosen, twin.choice(2, 20, p=p).numpy())
    p[0] = np.nan
    step.replay()
    with pytest.raises(emc.ArgumentError, match="choice: p must have no negative value or NaN"):
        chosen.numpy()


def test_seeds_copies_and_the_shared_generator():
    seeds = [0, 1, 2**64, [1, 0], [0, 1], [1, 0, 0], None, None]
    assert len({emc.random.default_rng(seed).integers(2**62).item() for seed in seeds}) == len(
        seeds
    )
    rng = emc.random.default_rng(8)
    emc.random.seed(8)
    assert_close(emc.random.rand(2, 3), rng.random((2, 3)).numpy())
    assert_close(emc.random.randn(4), rng.standard_normal(4).numpy())
    assert_close(emc.random.uniform(1, 2, size=4), rng.uniform(1, 2, 4).numpy())
    copies = [copy.deepcopy(rng), pickle.loads(pickle.dumps(rng)), emc.random.default_rng(rng)]
    expected = emc.random.randint(99, size=9).tolist()
    assert [each.integers(99, size=9).tolist() for each in copies] == [expected] * 3


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda r: r.choice(2, p=[0.5, 0.6]), "add up to 1"),
        (lambda r: r.choice(2, p=emc.asarray([-1.0, 2.0], device=r.device)), "no negative value"),
        (lambda r: r.choice(2, p=[1]), r"p has shape \(1,\), for 2 items"),
        (lambda r: r.choice(3, 2, False, [1, 0, 0]), "fewer than 2 values above 0"),
        (lambda r: r.choice(3, 4, False), "4 cannot be chosen from 3"),
        (lambda r: r.choice([]), "1 cannot be chosen from 0"),
        (lambda r: r.normal(0, -1), "scale is negative"),
        (lambda r: r.normal([0, 0], size=3), "do not broadcast"),
        (lambda r: r.uniform(1, 0), "high is below low"),
        (lambda r: r.uniform(0, np.inf), "not finite"),
        (lambda r: r.integers(3, 3), "no values from 3 up to 3"),
        (lambda r: r.integers(300, dtype="u1"), "uint8 has no values"),
        (lambda r: r.integers([1, 5], 3), "some bounds have no int64"),
        (lambda r: r.integers(2.5), "give an integer"),
        (lambda r: r.integers(3, dtype=complex), "give one of integers"),
        (lambda r: r.random(-1), "negative length"),
        (lambda r: r.random(1, int), "give float32 or float64"),
        (lambda r: r.shuffle([1, 2]), "give an Array"),
        (lambda r: emc.random.default_rng(-1), "not negative"),
    ],
)
def test_bad_input_draws_nothing(vulkan, use, message):
    rng, twin = (emc.random.default_rng(9, vulkan) for _ in range(2))
    with pytest.raises(emc.ArgumentError, match=message):
        use(rng)
    assert rng.random().item() == twin.random().item()
