"""A scalar `Model` as a sweep's Process, Inference and Estimators.

Its data sets have the keywords that `Model.posterior` takes, such as n and successes.
"""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from conjugacy.sampling.problem import Problem
from conjugacy.sweeping.estimators import ExactPosterior, PosteriorMean, PosteriorMedian
from conjugacy.sweeping.for_families.own_rules import THETA, ExtraRule
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimate,
    Estimator,
    FigureName,
    Inference,
    Posterior,
    Process,
    Replications,
    TrueValues,
)
from conjugacy_models.checks import Array
from conjugacy_models.exact import intervals, risk
from conjugacy_models.exact.jumps import TooManyOutcomes
from conjugacy_models.exact.own_rules import OwnEstimator
from conjugacy_models.exact.risk import Risk
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.model import ESTIMATORS, Model


@dataclass(frozen=True)
class FixedTheta(Process):
    likelihood: Likelihood
    n: float
    theta: float

    @property
    def fixed_values(self) -> dict[str, float]:
        return {THETA: self.theta}

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        truth = TrueValues.of(np.full(size, self.theta), self.likelihood.domain)
        return _observe(self.likelihood, self.n, truth, rng)

    def unseen_outcome(self, seen: Replications) -> Replications | None:
        """The count next to the one that was seen, on the side of the expected count."""
        can_vary = self.n > 0 and self.likelihood.unit_variance(self.theta) > 0
        if not can_vary:
            return None
        name = self.likelihood.statistic_name
        count = seen.data[name]
        neighbour = np.where(count <= self.n * self.theta, count + 1, count - 1)
        return Replications({**seen.data, name: neighbour}, seen.truth)


@dataclass(frozen=True)
class DrawnTheta(Process):
    """θ comes from the prior of `source`, and the data from its likelihood."""

    source: Model
    n: float

    @property
    def user_code(self) -> tuple[str, ...]:
        return _user_code(self.source)

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        prior = self.source.prior
        likelihood = self.source.likelihood
        u = prior.from_normal(rng.standard_normal(size))
        truth = TrueValues(
            values=prior.domain.constrain(u),
            unconstrained=likelihood.domain.convert(u, prior.domain),
            domain=likelihood.domain,
        )
        return _observe(likelihood, self.n, truth, rng)


@dataclass(frozen=True)
class ScalarInference(Inference):
    model: Model
    strength: float
    """As the user gave it. NaN for a prior whose shrinkage depends on the data."""
    extra_rules: tuple[ExtraRule, ...] = ()
    quantities = (THETA,)

    @property
    def user_code(self) -> tuple[str, ...]:
        return _user_code(self.model)

    def problem(self, data: DataSets) -> Problem:
        return Problem.of_data(self.model, _read(self.model, data))

    def statistics(self, data: DataSets) -> dict[str, Array]:
        return {"statistic": _read(self.model, data).statistic}

    def exact_posteriors(self, data: DataSets, prob: float) -> dict[str, ExactPosterior]:
        observed = _read(self.model, data)
        return {THETA: _ModelPosterior(self.model.update(observed), prob, self.model, observed)}

    def exact_figures(self, process: Process, prob: float) -> dict[FigureName, float]:
        match process:
            case FixedTheta():
                thetas = np.array([process.theta])
                figures = self._risks_at(process.n, thetas, process.likelihood)
            case DrawnTheta():
                figures = self._risks_with_theta_drawn(process)
            case _:
                return {}
        shrinkage = self.strength / (self.strength + process.n)
        numbers = {name: np.asarray(value).item() for name, value in figures.items()}
        exact = _Exact(self.model, process, prob)
        numbers[_of_posterior("coverage")] = exact.coverage("eti")
        numbers[_of_posterior("width")] = exact.width("eti")
        for rule in self.extra_rules:
            numbers |= rule.exact_figures(exact)
        return numbers | {_of_posterior("shrinkage"): shrinkage}

    def exact_curves(self, process: Process, thetas: Array, prob: float) -> dict[FigureName, Array]:
        if not isinstance(process, DrawnTheta):
            return {}
        likelihood = process.source.likelihood
        curves = self._risks_at(process.n, thetas, likelihood)
        sizes = np.array([float(process.n)])
        coverage = intervals.coverage_at(self.model, sizes, thetas, prob, likelihood)
        curves[_of_posterior("coverage")] = np.ravel(coverage)
        for rule in self.extra_rules:
            if rule.estimator:
                with contextlib.suppress(TooManyOutcomes):
                    found = risk.risk_at(self.model, rule.estimator, sizes, thetas, likelihood)
                    curves |= _risk_figures(rule.name, Risk(found.bias[0], found.variance[0]))
        return curves

    def _risks_at(self, n: float, thetas: Array, likelihood: Likelihood) -> dict[FigureName, Array]:
        sizes = np.array([float(n)])
        figures: dict[FigureName, Array] = {}
        for estimator in ESTIMATORS:
            found = risk.risk_at(self.model, estimator, sizes, thetas, likelihood)
            figures |= _risk_figures(estimator, found)
        return {name: np.ravel(values) for name, values in figures.items()}

    def _risks_with_theta_drawn(self, process: DrawnTheta) -> dict[FigureName, Array]:
        model = self.model
        source = process.source
        n = float(process.n)
        figures: dict[FigureName, Array] = {}
        for estimator in ESTIMATORS:
            figures |= _risk_figures(estimator, risk.risk_under(model, estimator, n, source))
            if model.linear_form(estimator):
                terms = risk.variance_terms(model, estimator, n, source)
                for measure, value in terms._asdict().items():
                    figures[FigureName(THETA, estimator, measure)] = value
        return figures


@dataclass(frozen=True)
class _Exact:
    """The exact measures of any estimator or interval, in one cell."""

    model: Model
    process: FixedTheta | DrawnTheta
    prob: float

    def risk(self, estimator: OwnEstimator) -> Risk:
        process = self.process
        if isinstance(process, DrawnTheta):
            return risk.risk_under(self.model, estimator, float(process.n), process.source)
        sizes = np.array([float(process.n)])
        thetas = np.array([process.theta])
        return risk.risk_at(self.model, estimator, sizes, thetas, process.likelihood)

    def coverage(self, interval: intervals.Interval) -> float:
        return self._of_interval(intervals.coverage_at, intervals.coverage_under, interval)

    def width(self, interval: intervals.Interval) -> float:
        return self._of_interval(intervals.width_at, intervals.width_under, interval)

    def _of_interval(
        self, at: Callable[..., Array], under: Callable[..., Array], interval: intervals.Interval
    ) -> float:
        process = self.process
        if isinstance(process, DrawnTheta):
            return under(self.model, float(process.n), process.source, self.prob, interval).item()
        sizes = np.array([float(process.n)])
        thetas = np.array([process.theta])
        return at(self.model, sizes, thetas, self.prob, process.likelihood, interval).item()


def estimators_of(model: Model) -> tuple[Estimator, ...]:
    return _FromData(model, "mle"), _FromData(model, "map"), PosteriorMean(), PosteriorMedian()


@dataclass(frozen=True)
class _FromData(Estimator):
    """One of the model's own estimators that draws do not give."""

    model: Model
    estimator: str

    @property
    def name(self) -> str:
        return self.estimator

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimate]:
        return {THETA: _estimate(self.model, self.estimator, _read(self.model, data))}


@dataclass(frozen=True)
class _ModelPosterior(ExactPosterior):
    """Asks the model for its estimates, because a family may know more of their digits."""

    model: Model
    data: Data

    def mean(self) -> Estimate:
        return _estimate(self.model, "posterior_mean", self.data)

    def median(self) -> Estimate:
        return _estimate(self.model, "posterior_median", self.data)


def _estimate(model: Model, estimator: str, data: Data) -> Estimate:
    value, remainder = model.split_estimate(estimator, data)
    return Estimate(value, remainder)


def _observe(
    likelihood: Likelihood, n: float, truth: TrueValues, rng: np.random.Generator
) -> Replications:
    data = {
        "n": np.full(truth.values.size, float(n)),
        likelihood.statistic_name: likelihood.simulate(rng, n, truth.values),
    }
    return Replications(data, {THETA: truth})


def _read(model: Model, data: DataSets) -> Data:
    return model.likelihood.from_keywords(data)


def _user_code(model: Model) -> tuple[str, ...]:
    """Quadrature is of a density that the user wrote."""
    return (f"the prior {model.prior_name}",) if model.reference == "quadrature" else ()


def _risk_figures(estimator: str, found: Risk) -> dict[FigureName, Array]:
    return {
        FigureName(THETA, estimator, "bias"): found.bias,
        FigureName(THETA, estimator, "variance"): found.variance,
        FigureName(THETA, estimator, "mse"): found.mse,
    }


def _of_posterior(measure: str) -> FigureName:
    return FigureName(THETA, PosteriorMean.name, measure)
