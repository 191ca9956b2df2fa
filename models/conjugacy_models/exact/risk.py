"""The exact bias, variance and mean squared error of an estimator, for any model.

An estimator that is linear in the data has formulas. Anything else is averaged over the
sufficient statistic. Where a quantity does not exist, it is NaN.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array, Floats
from conjugacy_models.exact.averages import (
    ONE_EMPTY_DATA_SET,
    AverageAt,
    AverageUnder,
    average_at,
    average_under,
    total_for_rule,
)
from conjugacy_models.exact.own_rules import OwnEstimator
from conjugacy_models.exact.protocols import ExactModel, Linear, robust_sd
from conjugacy_models.likelihood import Data, ScalarLikelihood
from conjugacy_models.numerics.roots import find_roots

type Estimator = str | OwnEstimator
"""The name of one of the model's estimators, or the user's own."""

_DOMINANT_PRIOR = 1e-2  # the prior's variance, as a share of the MLE's
_TIE = 1e-9  # a relative gain that is within the accuracy of the sums, and so is no win


class Risk(NamedTuple):
    bias: Array
    variance: Array

    @property
    def mse(self) -> Array:
        return np.where(np.isinf(self.variance), np.inf, self.bias**2 + self.variance)

    @property
    def measures(self) -> dict[str, Array]:
        return {"bias": self.bias, "variance": self.variance, "mse": self.mse}


class VarianceTerms(NamedTuple):
    """E[variance given θ] and Var[bias given θ], which sum to the error's variance."""

    sampling_variance: Array
    variance_of_bias: Array


def _linear_form(model: ExactModel, estimator: Estimator) -> Linear | None:
    return model.linear_form(estimator) if isinstance(estimator, str) else None


def _split_estimate(model: ExactModel, estimator: Estimator, data: Data) -> tuple[Array, Array]:
    if isinstance(estimator, str):
        return model.split_estimate(estimator, data)
    estimates = estimator(model.likelihood.keywords(data))
    return estimates, np.zeros_like(estimates)


def _share(linear: Linear, n: Floats) -> Array:
    """The weight of one observation in the estimate: 1 / (n + strength)."""
    total = n + linear.strength
    return 1 / np.where(total > 0, total, np.nan)


def risk_at(
    model: ExactModel,
    estimator: Estimator,
    ns: Array,
    thetas: Array,
    sampling: ScalarLikelihood | None = None,
) -> Risk:
    """Risk at fixed θ, of shape (n, θ)."""
    sampling = sampling or model.likelihood.scalar
    if linear := _linear_form(model, estimator):
        n = ns[:, None]
        share = _share(linear, n)
        bias = share * linear.pull(thetas)
        variance = n * share**2 * sampling.unit_variance(thetas)
        return Risk(bias, variance)
    rows = []
    for n in ns:
        total = total_for_rule(model.likelihood.scalar, n, estimator)
        average = partial(average_at, sampling, n, thetas, total=total)
        rows.append(averaged_risk_at(model, estimator, n, thetas, average))
    return Risk(np.array([row.bias for row in rows]), np.array([row.variance for row in rows]))


def averaged_risk_at(
    model: ExactModel, estimator: Estimator, n: float, thetas: Array, average: AverageAt
) -> Risk:
    """`n` is a typical size of the data that `average` visits."""
    typical = model.likelihood.scalar.typical_data(n, thetas)
    # Distances from a typical estimate keep the variance's digits when the bias dwarfs it.
    anchor, anchor_rest = _split_estimate(model, estimator, typical)

    def distance_and_square(data: Data, index: Array) -> Array:
        estimate, rest = _split_estimate(model, estimator, data)
        distance = (estimate - anchor[index, None]) + (rest - anchor_rest[index, None])
        return np.array([distance, distance**2])

    mean, mean_square = average(distance_and_square)
    bias = (anchor - thetas) + anchor_rest + mean
    variance = np.maximum(mean_square - mean**2, 0)
    return Risk(bias, variance)


def risk_under(model: ExactModel, estimator: Estimator, n: float, truth: ExactModel) -> Risk:
    """Risk when θ is drawn from the truth's prior."""
    linear = _linear_form(model, estimator)
    if not linear:
        total = total_for_rule(model.likelihood.scalar, n, estimator)
        average = partial(average_under, model, truth, n, total=total)
        return averaged_risk_under(model, estimator, n, truth, average)
    mean_pull = 0.0
    if linear.strength:  # the MLE is unbiased even where the truth has no mean
        true_mean, rest = truth.split_estimate("posterior_mean", ONE_EMPTY_DATA_SET)
        mean_pull = (linear.pull(true_mean) - linear.strength * rest)[0]
    terms = _linear_variance_terms(linear, n, truth)
    bias = mean_pull * _share(linear, n)
    return Risk(bias, terms.sampling_variance + terms.variance_of_bias)


def averaged_risk_under(
    model: ExactModel, estimator: Estimator, n: float, truth: ExactModel, average: AverageUnder
) -> Risk:
    """Given the data, θ follows the truth's posterior. That gives the error's two moments."""

    def mean_error(data: Data) -> Array:
        estimate, rest = _split_estimate(model, estimator, data)
        target, target_rest = truth.split_estimate("posterior_mean", data)
        return (estimate - target) + (rest - target_rest)

    # Where the prior alone sets most of the error, measuring from that error keeps the digits.
    offset = 0.0
    prior_dominates = model.prior.var() < _DOMINANT_PRIOR * truth.mean_unit_variance() / (n or 1)
    if prior_dominates and isinstance(estimator, str):
        offset = np.nan_to_num(mean_error(ONE_EMPTY_DATA_SET))[0]

    def error_and_square(data: Data) -> list[Array]:
        error = mean_error(data) - offset
        return [error, error**2 + truth.update(data).var()]

    # A symmetric posterior's mode and median differ from its mean by rounding noise alone.
    floors = [_typical_posterior_sd(truth, n), 0.0]
    mean, mean_square = average(error_and_square, floors)
    if np.isinf(mean_square):
        return Risk(bias=np.array(np.nan), variance=mean_square)
    return Risk(bias=mean + offset, variance=mean_square - mean**2)


def _typical_posterior_sd(model: ExactModel, n: float) -> float:
    typical = model.likelihood.scalar.typical_data(n, model.prior.median())
    return robust_sd(model.update(typical))


def variance_terms(
    model: ExactModel, estimator: Estimator, n: float, truth: ExactModel
) -> VarianceTerms:
    """The law of total variance, when θ is drawn from the truth's prior."""
    if linear := _linear_form(model, estimator):
        return _linear_variance_terms(linear, n, truth)
    overall = risk_under(model, estimator, n, truth)

    def given_theta(u: Array) -> Array:
        thetas = truth.prior.domain.constrain(u)
        fixed = risk_at(model, estimator, np.array([n]), thetas, truth.likelihood.scalar)
        return np.concatenate([fixed.variance, (fixed.bias - overall.bias) ** 2])

    sampling_variance, variance_of_bias = truth.prior.average(given_theta)
    if np.isinf(overall.variance):
        variance_of_bias = overall.variance
    return VarianceTerms(sampling_variance, variance_of_bias)


def _linear_variance_terms(linear: Linear, n: float, truth: ExactModel) -> VarianceTerms:
    share = _share(linear, n)
    shrinkage = linear.strength * share
    # Without shrinkage the variance of θ plays no part, even if it is infinite.
    variance_of_theta = truth.prior.var() if linear.strength else 0.0
    return VarianceTerms(
        sampling_variance=n * share**2 * truth.mean_unit_variance(),
        variance_of_bias=shrinkage**2 * variance_of_theta,
    )


# Where in θ an estimator has a lower MSE than the MLE.


def beats_mle(model: ExactModel, estimator: str, n: float) -> list[tuple[float, float]]:
    """The lower and upper end of each range of θ in which the estimator wins."""
    likelihood = model.likelihood.scalar
    linear = model.linear_form(estimator)

    def gain(theta: Array) -> Array:
        noise = likelihood.unit_variance(theta)
        if linear:  # the MSE difference times (n + strength)², in which nothing cancels
            return noise * linear.strength * (2 + linear.strength / n) - linear.pull(theta) ** 2
        mle_mse = noise / n
        own_mse = risk_at(model, estimator, np.array([n]), theta).mse[0]
        return mle_mse - own_mse - _TIE * mle_mse

    grid = _search_grid(model, n)
    wins = gain(grid) > 0
    changes = np.flatnonzero(wins[:-1] != wins[1:])
    ends = find_roots(lambda theta, _: gain(theta), grid[changes], grid[changes + 1]).tolist()
    if wins[0]:
        ends.insert(0, likelihood.domain.lower)
    if wins[-1]:
        ends.append(likelihood.domain.upper)
    return list(zip(ends[::2], ends[1::2], strict=True))


def _search_grid(model: ExactModel, n: float) -> Array:
    """θ values that are dense near the prior's centre and near the ends of θ's range."""
    prior = model.prior
    domain = model.likelihood.domain
    centre = prior.median()
    standard_error = np.sqrt(model.likelihood.scalar.unit_variance(centre) / n)
    steps = (standard_error + robust_sd(prior)) * np.sinh(np.linspace(-5, 5, 101))
    other_centres = np.nan_to_num([prior.mean(), prior.mode()], nan=float(centre))
    grid = np.r_[centre + steps, other_centres]
    has_lower, has_upper = domain.bounded
    if has_lower or has_upper:
        towards_ends = np.linspace(-25, 25 if has_upper else 5, 151)
        grid = np.r_[grid, domain.constrain(towards_ends)]
    return np.unique(np.clip(grid, domain.lower, domain.upper))
