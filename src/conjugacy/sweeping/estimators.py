"""The estimators that any model has, and the two kinds of posterior that they read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugacy.sampling.diagnostics import Summary
from conjugacy.sweeping.protocols import DataSets, Estimates, Estimator, Posterior, TrueValues
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score


class PosteriorMean(Estimator):
    """A result lists the posterior interval's coverage and width under this estimator."""

    name = "posterior_mean"
    uses_posteriors = True

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimates]:
        return {quantity: posterior.mean() for quantity, posterior in posteriors.items()}


class PosteriorMedian(Estimator):
    name = "posterior_median"
    uses_posteriors = True

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimates]:
        return {quantity: posterior.median() for quantity, posterior in posteriors.items()}


@dataclass(frozen=True)
class ExactPosterior:
    distribution: Distribution
    prob: float

    def mean(self) -> Estimates:
        return Estimates(self.distribution.mean(), interval=self)

    def median(self) -> Estimates:
        return Estimates(self.distribution.median())

    def covers(self, truth: TrueValues) -> Array:
        """By the truth's normal score, because the interval's ends may round to a bound."""
        u = self.distribution.domain.convert(truth.unconstrained, truth.domain)
        return np.abs(self.distribution.to_normal(u)) <= interval_score(self.prob)

    def width(self) -> Array:
        return self.distribution.width(self.prob)


class Ends(NamedTuple):
    """An interval that is known by its ends."""

    lower: Array
    upper: Array

    def covers(self, truth: TrueValues) -> Array:
        return (self.lower < truth.values) & (truth.values < self.upper)

    def width(self) -> Array:
        return self.upper - self.lower


@dataclass(frozen=True)
class SampledPosterior:
    summary: Summary

    def mean(self) -> Estimates:
        summary = self.summary
        return Estimates(summary.mean, interval=Ends(summary.lower, summary.upper), se=summary.sd)

    def median(self) -> Estimates:
        return Estimates(self.summary.median)
