"""The distribution of the sum of future observations."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data
from conjugacy_models.numerics.arithmetic import bisect


@dataclass(frozen=True, eq=False)
class Predictive:
    """Used like a frozen SciPy distribution. It has `pmf` for counts, and `pdf` otherwise.

    SciPy's own beta-binomial loses six digits at a strength of 1e9.
    """

    model: ExactModel
    data: Data
    size: int

    @cached_property
    def _posterior(self) -> Distribution:
        return self.model.update(self.data)

    def mean(self) -> Array:
        return self.size * self._posterior.mean()

    def var(self) -> Array:
        noise = self.model.mean_unit_variance(self.data)
        return self.size * noise + self.size**2 * self._posterior.var()

    def std(self) -> Array:
        return np.sqrt(self.var())

    def logpdf(self, total: Any) -> Array:
        likelihood = self.model.likelihood
        total = np.asarray(total, dtype=float)
        if not likelihood.discrete:
            return self._log_density(total) - np.log(self.size)
        most = self.size * likelihood.domain.upper
        possible = (total == np.round(total)) & (total >= 0) & (total <= most)
        return np.where(possible, self._log_density(np.where(possible, total, 0)), -np.inf)[()]

    def _log_density(self, total: Array) -> Array:
        future = self.model.likelihood.from_total(self.size, total)
        return self.model.log_predictive(self.data, future)

    def pdf(self, total: Any) -> Array:
        return np.exp(self.logpdf(total))

    logpmf, pmf = logpdf, pdf

    def cdf(self, total: Any) -> Array:
        return np.vectorize(self._tail, otypes=[float])(total, upper=False)[()]

    def sf(self, total: Any) -> Array:
        return np.vectorize(self._tail, otypes=[float])(total, upper=True)[()]

    @cached_property
    def _edges(self) -> Array:
        """Totals that span the distribution, closer together where it is dense."""
        likelihood = self.model.likelihood
        edges = likelihood.spanning_edges(self.size, self._posterior)
        return edges if likelihood.discrete else edges * self.size

    def _tail(self, total: float, upper: bool) -> float:
        edges, likelihood = self._edges, self.model.likelihood
        cut = np.floor(total) + upper if likelihood.discrete else total
        span = (
            (max(cut, edges.min()), edges.max()) if upper else (edges.min(), min(cut, edges.max()))
        )
        if np.isnan(total):
            return np.nan
        if span[0] > span[1] or (span[0] == span[1] and not likelihood.discrete):
            return 0.0
        scale = 1 if likelihood.discrete else self.size
        mass = likelihood.total(lambda x: np.exp(self._log_density(x)), np.clip(edges, *span))
        return min(float(mass) / scale, 1.0)

    def ppf(self, q: Any) -> Array:
        q, edges = np.asarray(q, dtype=float), self._edges
        if self.model.likelihood.discrete:
            low, high = np.full(q.shape, edges.min() - 1), np.full(q.shape, edges.max())
            return (bisect(lambda k: self.cdf(k) < q - 1e-12, low, high, whole=True) + 1)[()]

        def solve(level: float) -> float:
            if not 0 < level < 1:
                return scipy.special.ndtri(level)
            span = edges.min(), edges.max()
            return scipy.optimize.brentq(lambda x: self.cdf(x) - level, *span, xtol=1e-300)

        return np.vectorize(solve, otypes=[float])(q)[()]

    def median(self) -> Array:
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        return self.ppf((1 - confidence) / 2), self.ppf((1 + confidence) / 2)

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        rng, likelihood = np.random.default_rng(random_state), self.model.likelihood
        statistic = likelihood.simulate(rng, self.size, self._posterior.rvs(size, rng))
        return statistic if likelihood.discrete else statistic * self.size
