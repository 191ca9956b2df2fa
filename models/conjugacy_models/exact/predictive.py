"""The distribution of the sum of future observations."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from conjugacy_models.checks import Array, Numbers, Seed, Size
from conjugacy_models.distributions.base import DEFAULT_PROB, Distribution
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, ScalarLikelihood

_CDF_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class Predictive:
    """The distribution of the sum of the next observations, which `model.predictive` returns.

    It is used like a frozen SciPy distribution, with `pmf` for counts and `pdf` otherwise.

    Parameters
    ----------
    model : Model
        The prior and the likelihood.
    data : Data
        What has been seen so far.
    size : float
        How many future observations are added up, or the future exposure.

    Examples
    --------
    After 7 successes in 8 trials, how likely is it that the next trial succeeds?

    >>> from conjugacy_models import BetaBernoulli
    >>> future = BetaBernoulli(alpha=1, beta=1).predictive(n=8, successes=7)
    >>> future
    Predictive(size=1, mean=0.8, sd=0.4)
    >>> round(float(future.pmf(1)), 6)
    0.8
    """

    # SciPy's own beta-binomial would lose six digits at a strength of 1e9.
    model: ExactModel
    data: Data
    size: float

    def __repr__(self) -> str:
        return f"Predictive(size={self.size}, mean={self.mean():.6g}, sd={self.std():.6g})"

    @property
    def _likelihood(self) -> ScalarLikelihood:
        return self.model.likelihood.scalar

    @cached_property
    def _posterior(self) -> Distribution:
        return self.model.update(self.data)

    @property
    def _total_per_statistic(self) -> float:
        return float(self._likelihood.total_per_statistic(self.size))

    def mean(self) -> Array:
        return self.size * self._posterior.mean()

    def var(self) -> Array:
        """The noise in the observations, plus the uncertainty about θ."""
        noise = self.model.mean_unit_variance(self.data)
        return self.size * noise + self.size**2 * self._posterior.var()

    def std(self) -> Array:
        return np.sqrt(self.var())

    def logpdf(self, total: Numbers) -> Array:
        totals = np.asarray(total, dtype=float)
        possible = self._likelihood.is_possible_total(self.size, totals)
        of_statistic = self._log_density_of_statistic(np.where(possible, totals, 0))
        return np.where(possible, of_statistic - np.log(self._total_per_statistic), -np.inf)[()]

    def pdf(self, total: Numbers) -> Array:
        return np.exp(self.logpdf(total))

    logpmf = logpdf
    pmf = pdf

    def cdf(self, total: Numbers) -> Array:
        """The probability of this total or less."""
        return np.vectorize(self._at_most, otypes=[float])(total)[()]

    def sf(self, total: Numbers) -> Array:
        """The probability of more than this total."""
        return np.vectorize(self._above, otypes=[float])(total)[()]

    def ppf(self, q: Numbers) -> Array:
        """The least total at which the CDF reaches `q`."""
        levels = np.asarray(q, dtype=float)
        likelihood = self._likelihood
        if not likelihood.step:
            return np.vectorize(self._solve_cdf, otypes=[float])(levels)[()]

        def falls_short(total: Array) -> Array:
            return self.cdf(total) < levels - _CDF_ROUNDING

        lowest = np.full(levels.shape, self._edges.min())
        next_to_highest = np.full(levels.shape, self._edges.max() - 1)
        return (likelihood.last_statistic(falls_short, lowest, next_to_highest) + 1)[()]

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: float = DEFAULT_PROB) -> tuple[Array, Array]:
        """The equal-tailed interval."""
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        """Random totals, each with a θ of its own."""
        rng = np.random.default_rng(random_state)
        theta = self._posterior.rvs(size, rng)
        return self._likelihood.simulate(rng, self.size, theta) * self._total_per_statistic

    @cached_property
    def _edges(self) -> Array:
        """Totals that span the distribution, closer together where it is dense."""
        statistics = self._likelihood.spanning_edges(self.size, self._posterior)
        return statistics * self._total_per_statistic

    def _log_density_of_statistic(self, total: Array) -> Array:
        future = self._likelihood.from_total(self.size, total)
        return self.model.log_predictive(self.data, future)

    def _round_down(self, total: float) -> float:
        return np.floor(total) if self._likelihood.step else total

    def _at_most(self, total: float) -> float:
        return self._mass_between(-np.inf, self._round_down(total))

    def _above(self, total: float) -> float:
        return self._mass_between(self._round_down(total) + self._likelihood.step, np.inf)

    def _mass_between(self, low: float, high: float) -> float:
        """The probability of a total from `low` to `high`, with both ends included."""
        if np.isnan(low) or np.isnan(high):
            return np.nan
        likelihood = self._likelihood
        low = max(low, self._edges.min())
        high = min(high, self._edges.max())
        if low >= high + likelihood.step:
            return 0.0
        mass = likelihood.total(
            lambda total: np.exp(self._log_density_of_statistic(total)),
            np.clip(self._edges, low, high),
        )
        return min(float(mass) / self._total_per_statistic, 1.0)

    def _solve_cdf(self, level: float) -> float:
        if not 0 < level < 1:
            return scipy.special.ndtri(level)  # −inf, inf or NaN
        return scipy.optimize.brentq(
            lambda total: self.cdf(total) - level, self._edges.min(), self._edges.max(), xtol=1e-300
        )
