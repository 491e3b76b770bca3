"""Draws from the less basic distributions, against SciPy's."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import stats
from support import STRESS

import emcompute as emc
import emcompute.numpy as enp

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


@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("standard_exponential", (), stats.expon()),
        ("standard_gamma", (3,), stats.gamma(3)),
        ("standard_cauchy", (), stats.cauchy()),
        ("standard_t", (2.5,), stats.t(2.5)),
        ("lognormal", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
        ("laplace", (1, 2), stats.laplace(1, 2)),
        ("logistic", (1, 2), stats.logistic(1, 2)),
        ("gumbel", (1, 2), stats.gumbel_r(1, 2)),
        ("rayleigh", (3,), stats.rayleigh(scale=3)),
        ("weibull", (1.5,), stats.weibull_min(1.5)),
        ("pareto", (3,), stats.lomax(3)),
        ("chisquare", (3,), stats.chi2(3)),
        ("beta", (0.3, 4), stats.beta(0.3, 4)),
        ("triangular", (-1, 0, 3), stats.triang(0.25, -1, 4)),
        ("geometric", (0.05,), stats.geom(0.05)),
    ],
)
def test_derived_distributions(vulkan, name, parameters, expected):
    draw = getattr(emc.random.default_rng(6, vulkan), name)
    for given in parameters, [emc.asarray([x], "f4", vulkan) for x in parameters]:
        drawn = draw(*given, COUNT)
        assert drawn.dtype == ("i8" if name == "geometric" else "f4")
        assert_follows(drawn.numpy(), expected)


def test_tiny_shapes_and_certain_outcomes(vulkan):
    rng = emc.random.default_rng(7, vulkan)
    assert abs(rng.beta(1e-4, 3e-4, COUNT).mean() - 0.25) < 0.01
    np.testing.assert_allclose(rng.dirichlet([1e-4] * 3, COUNT).sum(-1), 1, 1e-6)
    assert rng.geometric(1, 3).tolist() == [1, 1, 1]
    assert rng.multinomial(5, [0, 1, 0]).tolist() == [0, 5, 0]
    assert rng.multinomial([2, 3], [1]).tolist() == [[2], [3]]


def test_a_heavy_tail_overflows_only_where_the_values_are_too_large(vulkan):
    drawn = emc.random.default_rng(7, vulkan).standard_t(0.1, COUNT).numpy().astype(float)
    for size in (1, 1e10, 1e25, 3e38):
        chance = 2 * stats.t(0.1).sf(size)
        assert stats.binomtest((abs(drawn) > size).sum(), COUNT, chance).pvalue > 1e-4


def test_a_covariance_that_is_off_by_its_rounding_is_taken(vulkan):
    rng = emc.random.default_rng(9, vulkan)
    for cov in (np.array([[1e-3, 1e-6], [1e-6, 8e-10]]), np.float32([[1e8, 2e4], [2e4, 1]])):
        assert abs(rng.multivariate_normal([0, 0], cov, COUNT)[:, 0].var() / cov[0, 0] - 1) < 0.05


def test_distributions_of_vectors(vulkan):
    rng, chances = emc.random.default_rng(8, vulkan), [0.1, 0.2, 0.05, 0.4, 0.25]
    counts, shares = rng.multinomial(30, chances, COUNT), rng.dirichlet([1, 2, 5], COUNT)
    assert (counts.sum(1) == 30).all()
    for column, chance in enumerate(chances):
        assert_follows(counts[:, column].numpy(), stats.binom(30, chance))
    assert_follows(shares[:, 1].numpy(), stats.beta(2, 6))
    mean, cov = np.array([1, -2, 3]), np.array([[4, 1, 5], [1, 2, 3], [5, 3, 8]])  # It is singular.
    points = rng.multivariate_normal(mean, cov, COUNT).numpy()
    for direction in np.array([[1, 0, 0], [1, -3, 0], [0, 1, 1]]):
        spread = np.sqrt(direction @ cov @ direction)
        assert_follows(points @ direction, stats.norm(mean @ direction, spread))


def test_normal_vectors_whose_parts_have_very_different_scales(vulkan):
    rng = emc.random.default_rng(9, vulkan)
    expected = np.array([[10, 5, 3, 2], [5, 10, 4, 1], [3, 4, 10, 6], [2, 1, 6, 10]]) / 10
    for spreads in itertools.permutations([1e6, 10, 1, 1e-6]):
        points = rng.multivariate_normal([0] * 4, expected * np.outer(spreads, spreads), COUNT)
        np.testing.assert_allclose(np.cov((points.numpy() / spreads).T), expected, atol=0.04)


@pytest.mark.parametrize(("module", "dtype"), [(emc.random, "f4"), (enp.random, "f8")])
def test_a_random_state_draws_as_the_modules_functions_do(module, dtype):
    def draws(source):
        found = source.rand(2), source.randn(1, 2), source.random_sample(2), source.laplace(size=2)
        assert {x.dtype for x in found} == {np.dtype(dtype)}
        return [x.tolist() for x in (*found, source.randint(9, size=3))]

    state = module.RandomState(5)
    module.seed(5)
    assert draws(state) == draws(module)
    assert draws(pickle.loads(pickle.dumps(state))) == draws(state)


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
        ("beta(0, 1)", "a must be above 0"),
        ("laplace(0, [1, -1])", "scale must be 0 or more"),
        ("triangular(0, 2, 1)", "right - mode must be"),
        ("geometric(0)", "p must be"),
        ("multinomial(3, [0.7, 0.7, 0])", "add up to"),
        ("multivariate_normal([0, 0], [[1, 2], [2, 1]])", "positive semidefinite"),
        ("multivariate_normal([0, 0], [[1e8, 0], [0, -1]])", "positive semidefinite"),
        ("multivariate_normal([0, 0], np.diag([10**8, -1]))", "positive semidefinite"),
        ("multivariate_normal([0, 0], [[1e8, 2e4], [2e4, 1]])", "positive semidefinite"),
        ("multivariate_normal([0, 0], [[1, 0.5], [0, 1]])", "symmetric"),
        ("poisson(-1)", "lam must be"),
        ("poisson(emc.asarray([np.nan]))", "lam must be"),
        ("gamma(1, -1)", "negative or not finite"),
        ("binomial(2.5, 0.5)", "give integers"),
        ("binomial(-1, 0.5)", "n must be"),
        ("binomial(1, [0.5, 1.5])", "p must be"),
        ("uniform(0, [1, np.inf])", "not finite"),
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
