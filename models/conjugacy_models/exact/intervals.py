"""The exact coverage and mean width of an interval: one of the posterior's, or the user's own."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Parametric, interval_score
from conjugacy_models.distributions.support import REAL_LINE, Support
from conjugacy_models.exact.averages import (
    AverageAt,
    AverageUnder,
    Total,
    average_at,
    average_under,
    total_for_rule,
    total_with_jumps,
)
from conjugacy_models.exact.own_rules import OwnInterval
from conjugacy_models.exact.power import chances_of, chances_of_quantile
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, ScalarLikelihood
from conjugacy_models.numerics.arrays import distinct_pairs

type Interval = str | OwnInterval
"""The equal-tailed "eti" or the highest-density "hdi", which hold `prob`; or the user's own."""

INTERVALS = ("eti", "hdi")


def check_interval(interval: object) -> Interval:
    if callable(interval):
        return OwnInterval.of("interval", interval)
    return checks.choice("interval", interval, INTERVALS)


class Ends(NamedTuple):
    """An interval for each data set, on the unconstrained scale of `domain`."""

    lower: Array
    upper: Array
    domain: Support

    def width(self) -> Array:
        with np.errstate(invalid="ignore"):
            return self.domain.distance(self.lower, self.upper)


def ends_of(model: ExactModel, interval: Interval, prob: float, data: Data) -> Ends:
    if not isinstance(interval, str):
        return Ends(*interval(model.likelihood.keywords(data)), REAL_LINE)
    # With an unknown sd the posterior is symmetric, so the two kinds are the same.
    if interval == "hdi" and not model.likelihood.has_unknown_noise:
        distinct = distinct_pairs(data.n, data.statistic)  # counts repeat, and a search is costly
        posterior = model.update(Data(distinct.left, distinct.right))
        lower, upper = posterior.unconstrained_hdi(prob)
        return Ends(lower[distinct.inverse], upper[distinct.inverse], posterior.domain)
    posterior = model.update(data)
    z = interval_score(prob)
    return Ends(posterior.from_normal(-z), posterior.from_normal(z), posterior.domain)


def total_for_coverage(likelihood: ScalarLikelihood, n: float, interval: Interval) -> Total:
    """Whether an interval holds a fixed θ jumps with the data, however smooth its ends are."""
    if isinstance(interval, str):
        return total_with_jumps(likelihood)
    return total_for_rule(likelihood, n, interval)


def coverage_at(
    model: ExactModel,
    ns: Array,
    thetas: Array,
    prob: float,
    sampling: ScalarLikelihood | None = None,
    interval: Interval = "eti",
) -> Array:
    """P(lower end ≤ θ) − P(upper end < θ), of shape (n, θ)."""
    sampling = sampling or model.likelihood.scalar
    if interval == "eti":
        coverage = _equal_tailed_coverage(model, ns, thetas, prob, sampling)
    elif interval == "hdi" and isinstance(model.prior, Parametric):
        coverage = _conjugate_hdi_coverage(model, ns, thetas, prob, sampling)
    else:
        rows = []
        for n in ns:
            total = total_for_coverage(sampling, n, interval)
            average = partial(average_at, sampling, n, thetas, total=total)
            rows.append(averaged_coverage_at(model, thetas, prob, interval, average))
        coverage = np.array(rows)
    return np.clip(coverage, 0, 1)


def _equal_tailed_coverage(
    model: ExactModel, ns: Array, thetas: Array, prob: float, sampling: ScalarLikelihood
) -> Array:
    z = interval_score(prob)
    lower_end = chances_of_quantile(model, sampling, ns[:, None], thetas, score=-z, point=thetas)
    upper_end = chances_of_quantile(model, sampling, ns[:, None], thetas, score=z, point=thetas)
    return lower_end.at_or_below - upper_end.at_or_below


def _conjugate_hdi_coverage(
    model: ExactModel, ns: Array, thetas: Array, prob: float, sampling: ScalarLikelihood
) -> Array:
    """In a conjugate family both ends of the HDI rise with the statistic."""
    n, theta = np.broadcast_arrays(ns[:, None], thetas)
    u = model.prior.domain.unconstrain(theta)

    def ends(statistic: Array) -> Ends:
        return ends_of(model, "hdi", prob, Data(n, statistic))

    lower_end = chances_of(lambda statistic: ends(statistic).lower <= u, sampling, n, theta)
    upper_end = chances_of(lambda statistic: ends(statistic).upper < u, sampling, n, theta)
    return lower_end.at_or_below - upper_end.at_or_below


def averaged_coverage_at(
    model: ExactModel, thetas: Array, prob: float, interval: Interval, average: AverageAt
) -> Array:
    # Each end is judged by itself, since a narrow interval could cover θ only between two nodes.
    def ends_below(data: Data, index: Array) -> Array:
        ends = ends_of(model, interval, prob, data)
        theta = thetas[index, None]
        u = ends.domain.unconstrain(theta)
        # A prior may rule out some of the values that the likelihood allows.
        starts_below = (ends.lower <= u) & (theta >= ends.domain.lower)
        stops_below = (ends.upper < u) | (theta > ends.domain.upper)
        return np.array([starts_below, stops_below], dtype=float)

    lower_end, upper_end = average(ends_below)
    return lower_end - upper_end


def coverage_under(
    model: ExactModel, n: float, truth: ExactModel, prob: float, interval: Interval = "eti"
) -> Array:
    total = total_for_rule(model.likelihood.scalar, n, interval)
    average = partial(average_under, model, truth, n, total=total)
    return averaged_coverage_under(model, truth, prob, interval, average)


def averaged_coverage_under(
    model: ExactModel, truth: ExactModel, prob: float, interval: Interval, average: AverageUnder
) -> Array:
    """The probability that the truth's posterior gives to the model's interval, on average."""
    if truth == model and isinstance(interval, str):
        return np.array(prob)

    def chance_of_covering(data: Data) -> list[Array]:
        ends = ends_of(model, interval, prob, data)
        actual = truth.update(data)

        def chance_below(end: Array) -> Array:
            return scipy.special.ndtr(actual.to_normal(actual.domain.convert(end, ends.domain)))

        return [chance_below(ends.upper) - chance_below(ends.lower)]

    return average(chance_of_covering, [0.0])[0]


def _finite_and_endless(
    model: ExactModel, interval: Interval, prob: float, data: Data
) -> list[Array]:
    """The width where it is finite, and whether it is not. An integral cannot hold infinity."""
    if interval == "eti":
        width = model.update(data).width(prob)
    else:
        width = ends_of(model, interval, prob, data).width()
    is_endless = np.isinf(width)
    return [np.where(is_endless, 0, width), is_endless.astype(float)]


def width_at(
    model: ExactModel,
    ns: Array,
    thetas: Array,
    prob: float,
    sampling: ScalarLikelihood | None = None,
    interval: Interval = "eti",
) -> Array:
    """The mean width at fixed θ, of shape (n, θ)."""
    sampling = sampling or model.likelihood.scalar

    def widths(data: Data, _: Array) -> Array:
        return np.array(_finite_and_endless(model, interval, prob, data))[:, None]

    def mean_width(n: float) -> Array:
        total = total_for_rule(sampling, n, interval)
        finite, endless = average_at(sampling, n, thetas, widths, total)
        return np.where(endless > 0, np.inf, finite)

    return np.array([mean_width(n) for n in ns])


def width_under(
    model: ExactModel, n: float, truth: ExactModel, prob: float, interval: Interval = "eti"
) -> Array:
    """The mean width when θ is drawn from the truth's prior."""

    def widths(data: Data) -> list[Array]:
        return _finite_and_endless(model, interval, prob, data)

    total = total_for_rule(model.likelihood.scalar, n, interval)
    finite, endless = average_under(model, truth, n, widths, (0.0, 0.0), total)
    return np.where(endless > 0, np.inf, finite)
