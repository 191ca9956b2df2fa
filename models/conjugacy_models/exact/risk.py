"""Exact operating characteristics of estimators and intervals, for any model.

An estimator that is linear in the data has formulas. Anything else is summed or integrated
over the sufficient statistic. Where a quantity does not exist, it is NaN.

`model` analyses the data. They arise from `truth` when θ is drawn, and from the likelihood
`sampling` when θ is fixed; that is the model's own unless another is given.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution, interval_score
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.numerics.arithmetic import bisect

if TYPE_CHECKING:
    from conjugacy_models.model import Model


class Linear(NamedTuple):
    """An estimator (n·MLE + strength·target) / (n + strength)."""

    strength: float
    pull: Callable[[Any], Array]
    """strength·(target − θ), computed without cancellation."""


class Risk(NamedTuple):
    bias: Array
    variance: Array

    @property
    def mse(self) -> Array:
        return np.where(np.isinf(self.variance), np.inf, self.bias**2 + self.variance)


class VarianceTerms(NamedTuple):
    """E[variance given θ] and Var[bias given θ], which sum to the error's variance."""

    sampling_variance: Array
    variance_of_bias: Array


def _reciprocal(total: Any) -> Array:
    return 1 / np.where(total > 0, total, np.nan)


def _nearby_groups(sampling: Likelihood, n: float, thetas: Array) -> Iterator[tuple[Array, Array]]:
    """Indices of θ values that can share one set of statistics, with the edges of that set."""
    order = np.argsort(thetas)
    low, high = sampling.window(n, thetas[order])
    start = 0
    while start < order.size:
        reach = high[start : start + 128] - low[start]
        size = max(1, int(np.sum(reach <= 3 * (high[start] - low[start]))))
        last = high[start : start + size].max()
        yield order[start : start + size], np.linspace(low[start], last, 9 if size == 1 else 25)
        start += size


def _average_at(
    sampling: Likelihood, n: float, thetas: Array, quantity: Callable[[Data, Array], Array]
) -> Array:
    """E[quantity | θ] for each θ. `quantity(data, indices of θ)` has shape (K, θ, S)."""

    def average(index: Array, edges: Array) -> Array:
        if n == 0:
            return quantity(Data(np.zeros(1), np.zeros(1)), index)[..., 0]

        def weighted(statistic: Array) -> Array:
            data = Data(np.asarray(n), statistic)
            density = sampling.density(data, thetas[index, None])
            return np.concatenate([density[None], density * quantity(data, index)])

        totals = sampling.total(weighted, edges)
        return totals[1:] / totals[0]

    groups = list(_nearby_groups(sampling, n, thetas))
    averages = np.concatenate([average(*group) for group in groups], axis=-1)
    return averages[:, np.argsort(np.concatenate([index for index, _ in groups]))]


def _summed_risk(
    model: "Model", estimator: str, n: float, thetas: Array, sampling: Likelihood
) -> Risk:
    likelihood = model.likelihood
    typical = likelihood.from_total(n, np.round(n * thetas) if likelihood.discrete else n * thetas)
    # Distances from a typical estimate keep the variance's digits when the bias dwarfs it.
    anchor, anchor_rest = model.split_estimate(estimator, typical)

    def powers(data: Data, index: Array) -> Array:
        estimate, rest = model.split_estimate(estimator, data)
        distance = (estimate - anchor[index, None]) + (rest - anchor_rest[index, None])
        return np.array([distance, distance**2])

    first, second = _average_at(sampling, n, thetas, powers)
    return Risk((anchor - thetas) + anchor_rest + first, np.maximum(second - first**2, 0))


def risk_at(
    model: "Model", estimator: str, ns: Array, thetas: Array, sampling: Likelihood | None = None
) -> Risk:
    """Risk at fixed θ, of shape (n, θ)."""
    sampling = sampling or model.likelihood
    if linear := model.linear_form(estimator):
        share = _reciprocal(ns + linear.strength)[:, None]
        noise = sampling.unit_variance(thetas)
        return Risk(share * linear.pull(thetas), ns[:, None] * share**2 * noise)
    return Risk(
        *np.stack([_summed_risk(model, estimator, n, thetas, sampling) for n in ns], axis=1)
    )


def _average_under(
    model: "Model", truth: "Model", n: float, quantity: Callable[[Data], Sequence[Array]]
) -> Array:
    """E[quantity] when θ is drawn from the truth's prior and the data given θ."""
    if n == 0:
        return np.array(quantity(Data(np.zeros(1), np.zeros(1))))[:, 0]
    likelihood = truth.likelihood
    edges = likelihood.spanning_edges(n, truth.prior)
    near = likelihood.spanning_edges(n, truth.prior, 6) if np.isinf(truth.prior.var()) else edges
    if truth != model:  # an assumed prior far narrower than the truth acts on a sliver of the data
        edges = np.r_[
            edges, np.clip(likelihood.spanning_edges(n, model.prior, 2), edges.min(), edges.max())
        ]

    def weighted(statistic: Array) -> Array:
        data = Data(np.asarray(n), statistic)
        terms = np.exp(truth.log_evidence(data)) * np.array([statistic**0, *quantity(data)])
        far = (statistic < near.min()) | (statistic > near.max())
        return np.array([terms, terms * far])

    whole, far = likelihood.total(weighted, edges)
    # An average that still grows past the 1e-9 quantiles of a heavy tail does not exist.
    diverges = np.abs(far) > 1e-2 * np.maximum(np.abs(whole), 1e-3 * whole[0])
    return np.where(diverges, np.inf, whole / whole[0])[1:]


def risk_under(model: "Model", estimator: str, n: float, truth: "Model") -> Risk:
    """Risk when θ is drawn from the truth's prior."""
    nothing = Data(np.zeros(1), np.zeros(1))
    true_mean, true_rest = truth.split_estimate("posterior_mean", nothing)
    if linear := model.linear_form(estimator):
        pull = linear.pull(true_mean) - linear.strength * true_rest if linear.strength else [0]
        terms = variance_terms(model, estimator, n, truth)
        return Risk(pull[0] * _reciprocal(n + linear.strength), np.add(*terms))

    anchor, anchor_rest = model.split_estimate(estimator, nothing)
    # Where the prior alone sets most of the error, measure from that error.
    offset = np.nan_to_num((anchor - true_mean) + (anchor_rest - true_rest))
    offset = offset * (model.prior.var() < 1e-2 * truth.mean_unit_variance() / max(n, 1))

    def errors(data: Data) -> list[Array]:
        estimate, rest = model.split_estimate(estimator, data)
        target, target_rest = truth.split_estimate("posterior_mean", data)
        error = (estimate - target) + (rest - target_rest) - offset
        return [error, error**2 + truth.update(data).var()]

    first, second = _average_under(model, truth, n, errors)
    if np.isinf(second):
        return Risk(np.array(np.nan), second)
    return Risk(first + offset[0], second - first**2)


def variance_terms(model: "Model", estimator: str, n: float, truth: "Model") -> VarianceTerms:
    if linear := model.linear_form(estimator):
        share = _reciprocal(n + linear.strength)
        spread = truth.prior.var() if linear.strength else 0.0
        return VarianceTerms(
            n * share**2 * truth.mean_unit_variance(), (linear.strength * share) ** 2 * spread
        )
    overall = risk_under(model, estimator, n, truth)

    def given_theta(u: Array) -> Array:
        thetas = truth.prior.domain.constrain(u)
        bias, variance = risk_at(model, estimator, np.array([n]), thetas, truth.likelihood)
        return np.concatenate([variance, (bias - overall.bias) ** 2])

    sampling, of_bias = truth.prior.average(given_theta)
    return VarianceTerms(sampling, overall.variance if np.isinf(overall.variance) else of_bias)


def score_at(posterior: Distribution, theta: Array) -> Array:
    return posterior.to_normal(posterior.domain.unconstrain(theta))


def _chance_of_score(
    model: "Model", likelihood: Likelihood, n: Array, theta: Array, point: Array, level: float
) -> tuple[Array, Array]:
    """The chances at θ that the posterior's normal score of `point` is ≥ `level`, and below.

    Under any prior, a larger statistic moves the posterior up (the likelihood ratio is
    monotone), so the score falls and one critical value divides the outcomes.
    """
    n, theta, point = np.broadcast_arrays(n, theta, point)

    def reaches(statistic: Array) -> Array:
        return score_at(model.update(Data(n, statistic)), point) >= level

    low, high = likelihood.window(n, theta)
    margin = int(likelihood.discrete)
    critical = bisect(
        lambda s: reaches(np.maximum(s, low)), low - margin, high + margin, likelihood.discrete
    )
    at_most, above = likelihood.tails(Data(np.maximum(n, 1), critical), theta)
    never, always = ~reaches(low), reaches(high)
    return np.select([never, always], [0, 1], at_most), np.select([never, always], [1, 0], above)


def coverage_at(
    model: "Model", ns: Array, thetas: Array, prob: float, sampling: Likelihood | None = None
) -> Array:
    sampling = sampling or model.likelihood
    z = interval_score(prob)
    not_above, _ = _chance_of_score(model, sampling, ns[:, None], thetas, thetas, -z)
    below, _ = _chance_of_score(model, sampling, ns[:, None], thetas, thetas, z)
    return np.maximum(not_above - below, 0)


def coverage_under(model: "Model", n: float, truth: "Model", prob: float) -> Array:
    if truth == model:
        return np.array(prob)
    z = interval_score(prob)

    def covered(data: Data) -> list[Array]:
        assumed, actual = model.update(data), truth.update(data)
        ends = [actual.domain.convert(assumed.from_normal(end), assumed.domain) for end in (-z, z)]
        below, not_above = (scipy.special.ndtr(actual.to_normal(end)) for end in ends)
        return [not_above - below]

    return _average_under(model, truth, n, covered)[0]


def width_at(
    model: "Model", ns: Array, thetas: Array, prob: float, sampling: Likelihood | None = None
) -> Array:
    sampling = sampling or model.likelihood

    def width(data: Data, _: Array) -> Array:
        return model.update(data).width(prob)[None, None]

    return np.concatenate([_average_at(sampling, n, thetas, width) for n in ns])


def width_under(model: "Model", n: float, truth: "Model", prob: float) -> Array:
    return _average_under(model, truth, n, lambda data: [model.update(data).width(prob)])[0]


def power_at(model: "Model", ns: Array, thetas: Array, null: float, threshold: float) -> Array:
    """The chance that P(θ > null | data) exceeds the threshold, of shape (n, θ)."""
    level = -scipy.special.ndtri(threshold)
    return _chance_of_score(model, model.likelihood, ns[:, None], thetas, np.array(null), level)[1]
