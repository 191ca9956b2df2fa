"""`NormalInverseGamma` as a sweep's Process and Inference. The quantity swept is θ alone."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from conjugacy.sampling.problem import Problem
from conjugacy.sampling.unknown_sd import unknown_sd_problem
from conjugacy.sweeping.estimators import ExactPosterior, PosteriorMean
from conjugacy.sweeping.for_families.own_rules import THETA, ExtraRule
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimate,
    Estimator,
    FigureName,
    Inference,
    Interval,
    Posterior,
    Process,
    Replications,
    TrueValues,
)
from conjugacy_models import NormalInverseGamma
from conjugacy_models.checks import Array
from conjugacy_models.exact import intervals, unknown_sd
from conjugacy_models.exact.own_rules import OwnEstimator
from conjugacy_models.exact.risk import Risk
from conjugacy_models.exact.unknown_sd import Truth
from conjugacy_models.families.likelihoods.unknown_sd import UnknownSdLikelihood
from conjugacy_models.model import ESTIMATORS


@dataclass(frozen=True)
class UnknownSdProcess(Process):
    likelihood: UnknownSdLikelihood
    truth: Truth
    n: float

    @property
    def fixed_values(self) -> dict[str, float]:
        return {THETA: self.truth.mean} if self.truth.fixes_theta else {}

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        theta, noise_sd = self.truth.draw(rng, size)
        sample = self.likelihood.simulate_sample(rng, self.n, theta, noise_sd)
        return Replications(self.likelihood.keywords(sample), {THETA: TrueValues.of(theta)})


@dataclass(frozen=True)
class UnknownSdInference(Inference):
    model: NormalInverseGamma
    noise_sd: float
    """The true σ along its curves."""
    extra_rules: tuple[ExtraRule, ...] = ()
    quantities = (THETA,)

    def problem(self, data: DataSets) -> Problem:
        samples = self.model.likelihood.from_keywords(data)
        return unknown_sd_problem(self.model, samples, variables=self.quantities)

    def statistics(self, data: DataSets) -> dict[str, Array]:
        return {"statistic": data["mean"], "sd": data["sd"]}

    def exact_posteriors(self, data: DataSets, prob: float) -> dict[str, ExactPosterior]:
        samples = self.model.likelihood.from_keywords(data)
        return {THETA: ExactPosterior(self.model.update(samples), prob)}

    def exact_figures(self, process: Process, prob: float) -> dict[FigureName, float]:
        if not isinstance(process, UnknownSdProcess):
            return {}
        model = self.model
        truth = process.truth
        n = float(process.n)
        figures = self._risks(truth, n)
        if not truth.fixes_theta:
            for estimator in ESTIMATORS:
                terms = unknown_sd.variance_terms(model, estimator, truth, n)
                figures |= _named(estimator, terms._asdict())
        exact = _Exact(model, truth, n, prob)
        for rule in self.extra_rules:
            figures |= rule.exact_figures(exact)
        of_posterior: dict[str, float | Array] = {
            "coverage": exact.coverage("eti"),
            "width": exact.width("eti"),
            "shrinkage": model.shrinkage(n),
        }
        return figures | _named(PosteriorMean.name, of_posterior)

    def exact_curves(self, process: Process, thetas: Array, prob: float) -> dict[FigureName, Array]:
        if not isinstance(process, UnknownSdProcess):
            return {}
        points = []
        for theta in thetas:
            truth = Truth.fixed(theta, self.noise_sd)
            coverage = {"coverage": unknown_sd.coverage(self.model, truth, float(process.n), prob)}
            points.append(self._risks(truth, process.n) | _named(PosteriorMean.name, coverage))
        return {name: np.array([point[name] for point in points]) for name in points[0]}

    def _risks(self, truth: Truth, n: float) -> dict[FigureName, float]:
        figures: dict[FigureName, float] = {}
        for estimator in ESTIMATORS:
            risk = unknown_sd.risk(self.model, estimator, truth, n)
            figures |= _named(estimator, {**risk._asdict(), "mse": risk.mse})
        return figures


@dataclass(frozen=True)
class _Exact:
    """The exact measures of any estimator or interval, in one cell."""

    model: NormalInverseGamma
    truth: Truth
    n: float
    prob: float

    def risk(self, estimator: OwnEstimator) -> Risk:
        return unknown_sd.risk(self.model, estimator, self.truth, self.n)

    def coverage(self, interval: intervals.Interval) -> float:
        return unknown_sd.coverage(self.model, self.truth, self.n, self.prob, interval)

    def width(self, interval: intervals.Interval) -> float:
        return unknown_sd.width(self.model, self.truth, self.n, self.prob, interval)


def _named(estimator: str, by_measure: Mapping[str, float | Array]) -> dict[FigureName, float]:
    return {
        FigureName(THETA, estimator, measure): float(value) for measure, value in by_measure.items()
    }


def only_what_converges(estimator: Estimator, truth: Truth) -> Estimator:
    """Leave out the simulated figures whose Monte Carlo error is infinite under this truth.

    That of a risk rests on the fourth power of σ, and that of a width on its square.
    """
    if truth.has_moment(4):
        return estimator
    return _IntervalAlone(estimator, keeps_width=truth.has_moment(2))


@dataclass(frozen=True)
class _IntervalAlone(Estimator):
    estimator: Estimator
    keeps_width: bool

    @property
    def name(self) -> str:
        return self.estimator.name

    @property
    def fingerprint(self) -> str:
        return self.estimator.fingerprint

    @property
    def uses_posteriors(self) -> bool:
        return self.estimator.uses_posteriors

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.estimator.user_code

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimate]:
        estimates = self.estimator.estimate(data, posteriors)
        return {quantity: self._blanked(estimate) for quantity, estimate in estimates.items()}

    def _blanked(self, estimate: Estimate) -> Estimate:
        interval = estimate.interval
        if interval is not None and not self.keeps_width:
            interval = _WithoutWidth(interval)
        return Estimate(np.full(np.shape(estimate.value), np.nan), interval=interval)


@dataclass(frozen=True)
class _WithoutWidth:
    interval: Interval

    def covers(self, truth: TrueValues) -> Array:
        return self.interval.covers(truth)

    def width(self) -> Array:
        return np.full(np.shape(self.interval.width()), np.nan)
