"""Gamma, Poisson and binomial draws, against SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats
from support import STRESS

import emcompute as emc

COUNT = 40_000 * STRESS


def assert_follows(drawn, distribution):
    """A chi-squared test, on bins of about equal chance and finer ones in the tails."""
    shares = np.r_[5e-4, np.linspace(0.02, 0.98, 49), 1 - 5e-4]
    edges = np.unique(distribution.ppf(shares))
    chances = np.diff(np.r_[0, distribution.cdf(edges), 1])
    counts = np.bincount(np.searchsorted(edges, drawn), minlength=len(chances))
    assert not counts[chances == 0].any()
    assert stats.chisquare(counts[chances > 0], chances[chances > 0] * len(drawn)).pvalue > 1e-4


def test_poisson(device):
    rng = emc.random.default_rng(1, device)
    for mean in (0.01, 1, 9.9, 10, 37.3, 1e4, 3e9 + 0.5):
        drawn = rng.poisson(mean, COUNT)
        assert drawn.dtype == np.int64
        assert_follows(drawn.numpy(), stats.poisson(mean))
    assert not rng.poisson(0, COUNT).any()


def test_binomial(device):
    rng = emc.random.default_rng(2, device)
    for n, p in [
        (1, 0.3),
        (19, 0.5),
        (20, 0.5),
        (30, 0.9),
        (200, 0.77),
        (10**10, 1e-9),
        (10**9, 0.4),
    ]:
        assert_follows(rng.binomial(n, p, COUNT).numpy(), stats.binom(n, p))
    assert rng.binomial([5, 5, 0], [0, 1, 0.5]).tolist() == [0, 5, 0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_gamma(vulkan, dtype):
    rng = emc.random.default_rng(3, vulkan)
    for shape in (0.2, 1, 2.5, 100, 1e6):
        drawn = rng.gamma(shape, 3, COUNT, dtype)
        assert drawn.dtype == dtype
        assert_follows(drawn.numpy(), stats.gamma(shape, scale=3))
    assert rng.gamma(0, dtype=dtype).item() == 0


def test_parameters_on_the_device_and_in_recordings(vulkan):
    rng, sizes = emc.random.default_rng(4, vulkan), emc.asarray([2.0, 50.0], device=vulkan)
    with emc.record() as steps:
        shape, trials = (COUNT, 2), sizes.astype(int)
        drawn = (
            rng.poisson(sizes, shape),
            rng.gamma(sizes, size=shape),
            rng.binomial(trials, 0.6, shape),
        )
    steps.replay()
    first = drawn[0].numpy()
    steps.replay()
    assert (drawn[0].numpy() != first).any()
    for column, size in enumerate((2, 50)):
        expected = stats.poisson(size), stats.gamma(size), stats.binom(size, 0.6)
        for values, distribution in zip(drawn, expected, strict=True):
            assert_follows(values[:, column].numpy(), distribution)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("poisson(-1)", "lam must be"),
        ("poisson(emc.asarray([np.nan]))", "lam must be"),
        ("gamma(1, -1)", "negative or not finite"),
        ("binomial(2.5, 0.5)", "give integers"),
        ("binomial(-1, 0.5)", "n must be"),
        ("binomial(1, [0.5, 1.5])", "p must be"),
        ("uniform(0, 1e40)", "pass dtype=float64"),
    ],
)
def test_bad_parameters(call, message):
    with pytest.raises(emc.ArgumentError, match=message):
        eval(f"emc.random.{call}")


def test_uniform_over_the_whole_range(vulkan):
    rng = emc.random.default_rng(5, vulkan)
    for low in (-3e38, np.float32([-3e38])):
        assert_follows(rng.uniform(low, 3e38, COUNT).numpy(), stats.uniform(-3e38, 6e38))
