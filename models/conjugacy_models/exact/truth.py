"""Where the true θ and the data come from, and how a model's analysis then does.

A model makes its `Truth`, by `truth_at` or `truth_from_prior`. `Model.risk` and its like, sweeps
and the search for a sample size all work through that, whatever the family.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.exact import intervals, risk
from conjugacy_models.exact.intervals import Interval
from conjugacy_models.exact.power import Rule, power_at
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.exact.risk import Estimator, Risk, VarianceTerms
from conjugacy_models.exact.sizing import size_that_keeps_power
from conjugacy_models.likelihood import Data, ScalarLikelihood


class Simulated(NamedTuple):
    """A true θ and a data set for each replication."""

    theta: Array
    unconstrained: Array
    """θ on the likelihood's unconstrained scale, which stays precise where θ rounds to a bound."""
    data: Data


class Truth(ABC):
    """One or more scenarios, such as the values of θ in a list.

    Each measure is of the `model` that analyses the data, and has the shape (n, scenario).
    """

    @abstractmethod
    def risk(self, model: ExactModel, estimator: Estimator, ns: Array) -> Risk: ...

    @abstractmethod
    def coverage(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array: ...

    @abstractmethod
    def width(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array: ...

    def has_moment(self, power: int) -> bool:
        """False where this power of an estimate's error is known to have no finite mean."""
        return True

    # For a truth of one scenario.

    @abstractmethod
    def simulate(self, rng: np.random.Generator, n: float, size: int) -> Simulated: ...

    @abstractmethod
    def key(self, model: ExactModel) -> list[object]:
        """What seeds a sweep's streams, beside the model and n. It must never change."""

    def next_outcome(self, n: float, seen: Data) -> Data | None:
        """The likeliest other data, where chance may well give the same ones every time."""
        return None


class FixedTruth(Truth):
    """θ has a stated value in each scenario."""

    shares_sums: ClassVar[bool]
    """Whether its scenarios share the sums over a user's function, so that many are cheap."""

    @abstractmethod
    def power(self, model: ExactModel, ns: Array, rule: Rule) -> Array: ...

    @abstractmethod
    def sample_size(self, model: ExactModel, rule: Rule, goal: float) -> int:
        """The size from which power stays at the goal, for a truth of one scenario."""


class DrawnTruth(Truth):
    """θ is drawn from a prior."""

    @abstractmethod
    def variance_terms(
        self, model: ExactModel, estimator: Estimator, ns: Array
    ) -> VarianceTerms: ...


@dataclass(frozen=True, eq=False)
class FixedTheta(FixedTruth):
    """θ is the only unknown, and the data come from this likelihood."""

    likelihood: ScalarLikelihood
    thetas: Array
    shares_sums = True

    def risk(self, model: ExactModel, estimator: Estimator, ns: Array) -> Risk:
        return risk.risk_at(model, estimator, ns, self.thetas, self.likelihood)

    def coverage(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array:
        return intervals.coverage_at(model, ns, self.thetas, prob, self.likelihood, interval)

    def width(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array:
        return intervals.width_at(model, ns, self.thetas, prob, self.likelihood, interval)

    def power(self, model: ExactModel, ns: Array, rule: Rule) -> Array:
        return power_at(model, ns, self.thetas, rule, self.likelihood)

    def sample_size(self, model: ExactModel, rule: Rule, goal: float) -> int:
        return size_that_keeps_power(model, rule, self.thetas.item(), goal)

    def simulate(self, rng: np.random.Generator, n: float, size: int) -> Simulated:
        theta = np.full(size, self.thetas.item())
        data = _observe(self.likelihood, rng, n, theta)
        return Simulated(theta, self.likelihood.domain.unconstrain(theta), data)

    def key(self, model: ExactModel) -> list[object]:
        return [self.thetas.item(), None, *_key_of_likelihood(self.likelihood, model)]

    def next_outcome(self, n: float, seen: Data) -> Data | None:
        """The count next to the one that was seen, on the side of the expected count."""
        theta = self.thetas.item()
        can_vary = n > 0 and self.likelihood.unit_variance(theta) > 0
        if not can_vary:
            return None
        count = seen.statistic
        return Data(seen.n, np.where(count <= n * theta, count + 1, count - 1))


@dataclass(frozen=True)
class DrawnTheta(DrawnTruth):
    """θ, the only unknown, comes from the prior of `source`, and the data from its likelihood."""

    source: ExactModel

    def risk(self, model: ExactModel, estimator: Estimator, ns: Array) -> Risk:
        each = [risk.risk_under(model, estimator, n, self.source) for n in ns]
        return Risk(
            bias=_column([found.bias for found in each]),
            variance=_column([found.variance for found in each]),
        )

    def variance_terms(self, model: ExactModel, estimator: Estimator, ns: Array) -> VarianceTerms:
        each = [risk.variance_terms(model, estimator, n, self.source) for n in ns]
        return VarianceTerms(
            sampling_variance=_column([terms.sampling_variance for terms in each]),
            variance_of_bias=_column([terms.variance_of_bias for terms in each]),
        )

    def coverage(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array:
        return _column(
            [intervals.coverage_under(model, n, self.source, prob, interval) for n in ns]
        )

    def width(self, model: ExactModel, ns: Array, prob: float, interval: Interval) -> Array:
        return _column([intervals.width_under(model, n, self.source, prob, interval) for n in ns])

    def simulate(self, rng: np.random.Generator, n: float, size: int) -> Simulated:
        prior = self.source.prior
        likelihood = self.source.likelihood.scalar
        u = prior.from_normal(rng.standard_normal(size))
        theta = prior.domain.constrain(u)
        data = _observe(likelihood, rng, n, theta)
        return Simulated(theta, likelihood.domain.convert(u, prior.domain), data)

    def key(self, model: ExactModel) -> list[object]:
        likelihood = self.source.likelihood.scalar
        return [None, self.source.fingerprint, *_key_of_likelihood(likelihood, model)]


def _column(values: list[Array]) -> Array:
    return np.reshape(values, (-1, 1))


def _observe(
    likelihood: ScalarLikelihood, rng: np.random.Generator, n: float, theta: Array
) -> Data:
    return Data(np.full(theta.size, float(n)), likelihood.simulate(rng, n, theta))


def _key_of_likelihood(true: ScalarLikelihood, model: ExactModel) -> list[str]:
    return [] if true == model.likelihood else [repr(true)]
