"""The methods of `Generator` for distributions that are functions of its basic ones."""

import math
from typing import Any

import numpy as np

from ..arrays import calls
from ..arrays.array import Array
from ..arrays.conversion import HostArray, host_array
from ..arrays.functions.composite import where
from ..arrays.functions.elementwise import (
    exp,
    expm1,
    floor,
    log,
    log1p,
    maximum,
    minimum,
    sqrt,
    tan,
)
from ..arrays.functions.manipulation import stack
from ..arrays.functions.shapes import shape as shape_of
from ..core.geometry import Shape
from ..core.layout import DType
from ..core.promotion import DOUBLE, LONG, check_real
from ..errors import ArgumentError
from .parameters import as_floats, float_dtype, require, result_shape


class _Sample:
    """One call of a method: its result's shape and dtype, and the basic draws of those."""

    def __init__(self, rng: Any, name: str, size: Any, dtype: Any, *parameters: Any) -> None:
        self.rng, self.name = rng, name
        self.dtype: DType = float_dtype(name, dtype, *parameters)
        self.shape: Shape = result_shape(name, size, *parameters)

    def operand(self, value: Any) -> Any:
        """A parameter as a number, or as an array of the result's dtype."""
        if isinstance(value, Array) or shape_of(value):
            return self.rng._here(self.name, as_floats(self.name, value), self.dtype)
        return calls.real(value, f"{self.name}: a parameter")

    def positive(self, value: Any, label: str, may_be_zero: bool = False) -> Any:
        x = as_floats(self.name, value)
        is_valid = ((x >= 0 if may_be_zero else x > 0) & (x < math.inf)).all()
        least = "0 or more" if may_be_zero else "above 0"
        require(self.name, is_valid, f"{label} must be {least}, and finite")
        return self.operand(value)

    def exponential(self) -> Any:
        """Never 0, which a draw gives when its uniform value rounds to 1."""
        least = float(np.finfo(self.dtype).eps) / 8
        return maximum(self.rng.exponential(1.0, self.shape, self.dtype), least)

    def normal(self) -> Any:
        return self.rng.standard_normal(self.shape, self.dtype)

    def gamma(self, shape: Any) -> Any:
        return self.rng.gamma(shape, 1.0, self.shape, self.dtype)

    def log_of_gamma(self, shape: Any) -> Any:
        """For a small `shape` the value itself is often too small for a float."""
        return log(self.gamma(shape + 1)) - self.exponential() / shape

    def placed(self, values: Any, loc: Any, scale: Any) -> Any:
        return values * self.positive(scale, "scale", True) + self.operand(loc)


def standard_exponential(self: Any, size: Any = None, dtype: Any = None) -> Array:
    """Exponential values with a mean of 1."""
    return self.exponential(1.0, size, dtype)


def standard_gamma(self: Any, shape: Any, size: Any = None, dtype: Any = None) -> Array:
    """Gamma values with a scale of 1."""
    return self.gamma(shape, 1.0, size, dtype)


def lognormal(
    self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None, dtype: Any = None
) -> Array:
    """Values whose logarithm is normal, with a mean and a standard deviation."""
    draw = _Sample(self, "lognormal", size, dtype, mean, sigma)
    return exp(draw.normal() * draw.positive(sigma, "sigma", True) + draw.operand(mean))


def laplace(
    self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None
) -> Array:
    """Values of the Laplace distribution, which is exponential on both sides of `loc`."""
    draw = _Sample(self, "laplace", size, dtype, loc, scale)
    return draw.placed(draw.exponential() - draw.exponential(), loc, scale)


def logistic(
    self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None
) -> Array:
    """Values of the logistic distribution."""
    draw = _Sample(self, "logistic", size, dtype, loc, scale)
    return draw.placed(log(draw.exponential() / draw.exponential()), loc, scale)


def gumbel(
    self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: Any = None
) -> Array:
    """Values of the Gumbel distribution of maxima, with the mode `loc`."""
    draw = _Sample(self, "gumbel", size, dtype, loc, scale)
    return draw.placed(-log(draw.exponential()), loc, scale)


def rayleigh(self: Any, scale: Any = 1.0, size: Any = None, dtype: Any = None) -> Array:
    """The lengths of pairs of normal values with the standard deviation `scale`."""
    draw = _Sample(self, "rayleigh", size, dtype, scale)
    return sqrt(2 * draw.exponential()) * draw.positive(scale, "scale", True)


def weibull(self: Any, a: Any, size: Any = None, dtype: Any = None) -> Array:
    """Weibull values with the shape `a` and a scale of 1."""
    draw = _Sample(self, "weibull", size, dtype, a)
    return exp(log(draw.exponential()) / draw.positive(a, "a"))


def pareto(self: Any, a: Any, size: Any = None, dtype: Any = None) -> Array:
    """Pareto values with the shape `a`, moved to start at 0, as in NumPy."""
    draw = _Sample(self, "pareto", size, dtype, a)
    return expm1(draw.exponential() / draw.positive(a, "a"))


def standard_cauchy(self: Any, size: Any = None, dtype: Any = None) -> Array:
    """Cauchy values with a median of 0 and a scale of 1."""
    return tan(self.uniform(-math.pi / 2, math.pi / 2, size, dtype))


def chisquare(self: Any, df: Any, size: Any = None, dtype: Any = None) -> Array:
    """Chi-squared values with `df` degrees of freedom."""
    draw = _Sample(self, "chisquare", size, dtype, df)
    return 2 * draw.gamma(draw.positive(df, "df") / 2)


def standard_t(self: Any, df: Any, size: Any = None, dtype: Any = None) -> Array:
    """Values of Student's t with `df` degrees of freedom."""
    draw = _Sample(self, "standard_t", size, dtype, df)
    half = draw.positive(df, "df") / 2
    return draw.normal() * half**0.5 * exp(draw.log_of_gamma(half) / -2)


def beta(self: Any, a: Any, b: Any, size: Any = None, dtype: Any = None) -> Array:
    """Beta values, from 0 to 1, with the mean `a / (a + b)`."""
    draw = _Sample(self, "beta", size, dtype, a, b)
    a, b = draw.positive(a, "a"), draw.positive(b, "b")
    return 1 / (1 + exp(draw.log_of_gamma(b) - draw.log_of_gamma(a)))


def dirichlet(self: Any, alpha: Any, size: Any = None, dtype: Any = None) -> Array:
    """Shares that add up to 1, along a new last axis, with means in proportion to `alpha`."""
    if len(own := shape_of(alpha)) != 1 or not own[0]:
        raise ArgumentError(f"dirichlet: alpha has shape {own}; give a vector")
    draw = _Sample(self, "dirichlet", result_shape("dirichlet", size) + own, dtype, alpha)
    logs = draw.log_of_gamma(draw.positive(alpha, "alpha"))
    shares = exp(logs - logs.max(-1, keepdims=True))
    return shares / shares.sum(-1, keepdims=True)


def triangular(
    self: Any, left: Any, mode: Any, right: Any, size: Any = None, dtype: Any = None
) -> Array:
    """Values whose density rises in a line from `left` to `mode`, and falls in one to `right`."""
    draw = _Sample(self, "triangular", size, dtype, left, mode, right)
    left, mode, right = map(draw.operand, (left, mode, right))
    width = draw.positive(right - left, "right - left")
    rise = draw.positive(mode - left, "mode - left", True) / width
    fall = draw.positive(right - mode, "right - mode", True) / width
    share = self.random(draw.shape, draw.dtype)
    return where(
        share < rise, left + sqrt(share * rise) * width, right - sqrt((1 - share) * fall) * width
    )


def geometric(self: Any, p: Any, size: Any = None) -> Array:
    """The counts of trials up to the first success, where each succeeds with the chance `p`."""
    draw, chance = _Sample(self, "geometric", size, DOUBLE, p), as_floats("geometric", p)
    require("geometric", ((chance > 0) & (chance <= 1)).all(), "p must be above 0, and at most 1")
    failures = floor(draw.exponential() / -log1p(-self._here("geometric", chance, DOUBLE)))
    return minimum(failures, 9e18).astype(LONG) + 1


def _on_host(name: str, values: Any) -> HostArray:
    check_real(name, host_array(values).dtype)
    return np.array(values, DOUBLE)


def multinomial(self: Any, n: Any, pvals: Any, size: Any = None) -> Array:
    """How often each outcome occurs in `n` trials, along a new last axis. The last outcome has the
    chance that the others leave. This reads `pvals` if it is on the device."""
    name = "multinomial"
    if (chances := _on_host(name, pvals)).ndim != 1 or not (count := len(chances)):
        raise ArgumentError(f"{name}: pvals has shape {chances.shape}; give a vector")
    slack = 1e-6 if getattr(pvals, "dtype", None) == np.float32 else 1e-12
    is_valid = ((chances >= 0) & (chances <= 1)).all() and chances[:-1].sum() <= 1 + slack
    require(name, is_valid, "pvals must be from 0 to 1, and add up to no more than 1")
    chances[-1] = max(1 - chances[:-1].sum(), 0)
    # Each round splits every group of outcomes in two, and its count by a binomial draw.
    rounds, shape = max((count - 1).bit_length(), 1), result_shape(name, size, n)
    chances = np.pad(chances, (0, (1 << rounds) - count))
    counts = self._here(name, n)._broadcast(shape)[..., None]
    for groups in [1 << done for done in range(rounds)]:
        first, second = chances.reshape(groups, 2, -1).sum(-1).T
        taken = self.binomial(counts, first / np.maximum(first + second, np.finfo(DOUBLE).tiny))
        counts = stack([taken, counts.astype(LONG) - taken], -1).reshape(*shape, 2 * groups)
    return counts[..., :count].copy()


def _factored(cov: HostArray) -> tuple[HostArray, float, float]:
    """`factor` such that `factor.T @ factor` is `cov`; how far `cov` is from a covariance; and its
    largest variance."""
    variances, directions = np.linalg.eigh(cov)
    flaw = max(-variances[0], abs(cov - cov.T).max())
    return (directions * np.sqrt(np.maximum(variances, 0))).T, flaw, abs(variances).max()


def multivariate_normal(
    self: Any, mean: Any, cov: Any, size: Any = None, dtype: Any = None
) -> Array:
    """Normal vectors with a mean and a covariance, along a new last axis. `cov` is factored on the
    host, so this reads it if it is on the device."""
    name, own = "multivariate_normal", shape_of(mean)
    if (matrix := _on_host(name, cov)).shape != own * 2 or len(own) != 1 or not own[0]:
        raise ArgumentError(f"{name}: shapes {own} and {matrix.shape} are not (n,) and (n, n)")
    require(name, np.isfinite(matrix).all(), "cov has NaN or an infinity")
    factor, flaw, largest = _factored(matrix)
    is_valid = flaw <= 1e-6 * largest
    # Rounding can swamp variances far below the largest. Factoring the correlations keeps them.
    spreads = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1))
    correlations, scaled = matrix / spreads / spreads[:, None], factor / spreads
    if is_valid and abs(scaled.T @ scaled - correlations).max() > 1e-4:
        scaled, own_flaw, own_largest = _factored(correlations)
        if own_flaw <= 1e-6 * own_largest:
            factor = scaled * spreads
        elif getattr(cov, "dtype", None) not in (np.float16, np.float32):
            # Only float64's rounding, or NumPy's `tol`, excuses the flaw.
            is_valid = flaw <= max(1e-13 * largest, 1e-8)
    require(name, is_valid, "cov must be symmetric and positive semidefinite")
    draw = _Sample(self, name, result_shape(name, size) + own, float_dtype(name, dtype, mean, cov))
    return draw.normal() @ draw.operand(factor) + draw.operand(mean)
