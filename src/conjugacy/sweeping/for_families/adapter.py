"""Any `Model` as a sweep's Process, Inference and Estimators. The quantity swept is θ alone.

Its data sets have the keywords that `Model.posterior` takes, such as n and successes.
"""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from conjugacy.sampling.problem import Problem
from conjugacy.sweeping.estimators import ExactPosterior, PosteriorMean, PosteriorMedian
from conjugacy.sweeping.for_families.own_rules import THETA, ExtraRule
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimates,
    Estimator,
    FigureName,
    Inference,
    Interval,
    Posterior,
    Process,
    Replications,
    TrueValues,
)
from conjugacy_models.checks import Array
from conjugacy_models.exact.averages import TooManyOutcomes
from conjugacy_models.exact.truth import DrawnTruth, FixedTruth, Truth
from conjugacy_models.likelihood import Data
from conjugacy_models.model import ESTIMATORS, Model


@dataclass(frozen=True)
class FamilyProcess(Process):
    """The data come from the likelihood of `source`. Without `theta`, so does θ from its prior."""

    source: Model
    n: float
    theta: float | None
    noise_sd: float | None
    """The true σ beside a fixed θ, where the source does not know it."""

    def truth_at(self, thetas: Array) -> FixedTruth:
        noise_sds = None if self.noise_sd is None else np.array([self.noise_sd])
        return self.source.truth_at(thetas, noise_sds)

    @property
    def truth(self) -> Truth:
        if self.theta is None:
            return self.source.truth_from_prior()
        return self.truth_at(np.array([self.theta]))

    @property
    def fixed_values(self) -> dict[str, float]:
        return {} if self.theta is None else {THETA: self.theta}

    @property
    def user_code(self) -> tuple[str, ...]:
        return _user_code(self.source) if self.theta is None else ()

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        likelihood = self.source.likelihood
        theta, unconstrained, data = self.truth.simulate(rng, self.n, size)
        true_values = TrueValues(theta, unconstrained, likelihood.domain)
        return Replications(likelihood.keywords(data), {THETA: true_values})

    def unseen_outcome(self, seen: Replications) -> Replications | None:
        unseen = self.truth.next_outcome(self.n, _read(self.source, seen.data))
        if unseen is None:
            return None
        return Replications(self.source.likelihood.keywords(unseen), seen.truth)


@dataclass(frozen=True)
class FamilyInference(Inference):
    model: Model
    strength: float
    """As the user gave it. NaN for a prior whose shrinkage depends on the data."""
    extra_rules: tuple[ExtraRule, ...] = ()
    quantities = (THETA,)

    @property
    def user_code(self) -> tuple[str, ...]:
        return _user_code(self.model)

    def problem(self, data: DataSets) -> Problem:
        return Problem.of_data(self.model, _read(self.model, data), self.quantities)

    def statistics(self, data: DataSets) -> dict[str, Array]:
        first, *others = self.model.likelihood.statistic_names()
        return {"statistic": data[first]} | {name: data[name] for name in others}

    def exact_posteriors(self, data: DataSets, prob: float) -> dict[str, ExactPosterior]:
        observed = _read(self.model, data)
        return {THETA: _ModelPosterior(self.model.update(observed), prob, self.model, observed)}

    def exact_figures(self, process: Process, prob: float) -> dict[FigureName, float]:
        if not isinstance(process, FamilyProcess):
            return {}
        model = self.model
        truth = process.truth
        ns = np.array([float(process.n)])
        figures = self._risks_and_coverage(truth, ns, prob)
        figures |= _named(PosteriorMean.name, {"width": truth.width(model, ns, prob, "eti")})
        if process.theta is None:
            figures |= self._variance_terms(process.source.truth_from_prior(), ns)
        for rule in self.extra_rules:
            figures |= _named(rule.name, rule.exact_measures(truth, ns))
        shrinkage = self.strength / (self.strength + ns)
        figures |= _named(PosteriorMean.name, {"shrinkage": shrinkage})
        return {name: values.item() for name, values in figures.items()}

    def exact_curves(self, process: Process, thetas: Array, prob: float) -> dict[FigureName, Array]:
        if not isinstance(process, FamilyProcess):
            return {}
        truth = process.truth_at(thetas)
        ns = np.array([float(process.n)])
        curves = self._risks_and_coverage(truth, ns, prob)
        for rule in self.extra_rules:
            if rule.estimator and truth.shares_sums:
                with contextlib.suppress(TooManyOutcomes):
                    curves |= _named(rule.name, truth.risk(self.model, rule.estimator, ns).measures)
        return curves

    def _risks_and_coverage(self, truth: Truth, ns: Array, prob: float) -> dict[FigureName, Array]:
        figures: dict[FigureName, Array] = {}
        for estimator in ESTIMATORS:
            figures |= _named(estimator, truth.risk(self.model, estimator, ns).measures)
        coverage = truth.coverage(self.model, ns, prob, "eti")
        return figures | _named(PosteriorMean.name, {"coverage": coverage})

    def _variance_terms(self, truth: DrawnTruth, ns: Array) -> dict[FigureName, Array]:
        """Of the estimators that have a formula. The others would need a double integral."""
        figures: dict[FigureName, Array] = {}
        for estimator in filter(self.model.linear_form, ESTIMATORS):
            figures |= _named(estimator, truth.variance_terms(self.model, estimator, ns)._asdict())
        return figures


def estimators_of(model: Model, rules: Sequence[ExtraRule], truth: Truth) -> tuple[Estimator, ...]:
    """They leave out the simulated figures whose Monte Carlo error is infinite under this truth.

    That of a risk rests on the error's fourth power, and that of a width on its square.
    """
    own: list[Estimator] = [
        _FromData(model, "mle"),
        _FromData(model, "map"),
        PosteriorMean(),
        PosteriorMedian(),
    ]
    estimators = (*own, *rules)
    if truth.has_moment(4):
        return estimators
    return tuple(_IntervalAlone(each, keeps_width=truth.has_moment(2)) for each in estimators)


@dataclass(frozen=True)
class _FromData(Estimator):
    """One of the model's own estimators that draws do not give."""

    model: Model
    estimator: str

    @property
    def name(self) -> str:
        return self.estimator

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimates]:
        return {THETA: _estimate(self.model, self.estimator, _read(self.model, data))}


@dataclass(frozen=True)
class _ModelPosterior(ExactPosterior):
    """Asks the model for its estimates, because a family may know more of their digits."""

    model: Model
    data: Data

    def mean(self) -> Estimates:
        return _estimate(self.model, "posterior_mean", self.data)._replace(interval=self)

    def median(self) -> Estimates:
        return _estimate(self.model, "posterior_median", self.data)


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

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimates]:
        estimates = self.estimator.estimate(data, posteriors)
        return {quantity: self._blanked(estimate) for quantity, estimate in estimates.items()}

    def _blanked(self, estimate: Estimates) -> Estimates:
        interval = estimate.interval
        if interval is not None and not self.keeps_width:
            interval = _WithoutWidth(interval)
        return Estimates(np.full(np.shape(estimate.value), np.nan), interval=interval)


@dataclass(frozen=True)
class _WithoutWidth:
    interval: Interval

    def covers(self, truth: TrueValues) -> Array:
        return self.interval.covers(truth)

    def width(self) -> Array:
        return np.full(np.shape(self.interval.width()), np.nan)


def _estimate(model: Model, estimator: str, data: Data) -> Estimates:
    value, remainder = model.split_estimate(estimator, data)
    return Estimates(value, remainder)


def _read(model: Model, data: DataSets) -> Data:
    return model.likelihood.from_keywords(data)


def _user_code(model: Model) -> tuple[str, ...]:
    """Quadrature is of a density that the user wrote."""
    return () if model.has_closed_form else (f"the prior {model.prior_name}",)


def _named(estimator: str, measures: Mapping[str, Array]) -> dict[FigureName, Array]:
    """With a value for each of the truth's scenarios."""
    return {
        FigureName(THETA, estimator, name): np.ravel(values) for name, values in measures.items()
    }
