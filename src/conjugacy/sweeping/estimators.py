"""The estimators that any model has, and the two kinds of posterior that they read."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from conjugacy.sampling.diagnostics import Summary
from conjugacy.sweeping.protocols import DataSets, Estimate, Estimator, Posterior, TrueValues
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score

_ROUNDING = 1e-12  # between a true value from NumPy and the same value from a sampler


class PosteriorMean(Estimator):
    """A result lists the posterior interval's coverage and width under this estimator."""

    name = "posterior_mean"
    uses_posteriors = True

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimate]:
        return {
            quantity: posterior.mean()._replace(interval=posterior)
            for quantity, posterior in posteriors.items()
        }


class PosteriorMedian(Estimator):
    name = "posterior_median"
    uses_posteriors = True

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimate]:
        return {quantity: posterior.median() for quantity, posterior in posteriors.items()}


@dataclass(frozen=True)
class ExactPosterior:
    distribution: Distribution
    prob: float

    def mean(self) -> Estimate:
        return Estimate(self.distribution.mean())

    def median(self) -> Estimate:
        return Estimate(self.distribution.median())

    def covers(self, truth: TrueValues) -> Array:
        """By the truth's normal score, because the interval's ends may round to a bound."""
        u = self.distribution.domain.convert(truth.unconstrained, truth.domain)
        return np.abs(self.distribution.to_normal(u)) <= interval_score(self.prob)

    def width(self) -> Array:
        return self.distribution.width(self.prob)


@dataclass(frozen=True)
class SampledPosterior:
    summary: Summary
    includes_ends: bool = False

    def mean(self) -> Estimate:
        return Estimate(self.summary.mean)

    def median(self) -> Estimate:
        return Estimate(self.summary.median)

    def covers(self, truth: TrueValues) -> Array:
        lower, upper = self.summary.lower, self.summary.upper
        if not self.includes_ends:
            return (lower < truth.values) & (truth.values < upper)
        slack = _ROUNDING * np.abs(truth.values)
        return (lower - slack <= truth.values) & (truth.values <= upper + slack)

    def width(self) -> Array:
        return self.summary.upper - self.summary.lower
