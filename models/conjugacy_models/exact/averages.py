"""Averages over all the data that could be seen, as sums or integrals over the statistic.

Two kinds of name run through this folder. A function named `..._at` holds θ fixed, and draws the
data from a likelihood called `sampling`. One named `..._under` draws θ too, from the prior of a
model called `truth`. In both, `model` is what analyses the data.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array, Floats
from conjugacy_models.exact.own_rules import OwnEstimator, OwnInterval
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, ScalarLikelihood
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.quadrature import Integrand

ONE_EMPTY_DATA_SET = Data(np.zeros(1), np.zeros(1))
MAX_OUTCOMES = 20_000_000

_MOST_THETAS_IN_A_GROUP = 128
_WIDEST_GROUP = 3  # in multiples of the range of outcomes at one θ
_HEAVY_TAIL_FROM = 6  # a normal score: the 1e-9 quantile
_DIVERGENT_SHARE = 1e-2
_LEAST_AVERAGE = 1e-3  # an average near 0 is no yardstick for what its tails add

type Total = Callable[[Integrand, Array, Floats], Array]
"""Takes the arguments of `ScalarLikelihood.total`."""

type QuantitiesAt = Callable[[Data, Array], Array]
"""From the data and the indices of some θ, to values of the shape (quantity, θ, data)."""

type QuantitiesUnder = Callable[[Data], Sequence[Array]]

# A measure is written once, for any way to average: over one sample size, or a trial's stops.
type AverageAt = Callable[[QuantitiesAt], Array]
type AverageUnder = Callable[[QuantitiesUnder, Sequence[float]], Array]


class _Group(NamedTuple):
    """Values of θ that are near enough to share one set of outcomes."""

    members: Array
    edges: Array


def _nearby_groups(sampling: ScalarLikelihood, n: float, thetas: Array) -> Iterator[_Group]:
    order = np.argsort(thetas)
    low, high = sampling.window(n, thetas[order])
    start = 0
    while start < order.size:
        reach = high[start : start + _MOST_THETAS_IN_A_GROUP] - low[start]
        is_near = reach <= _WIDEST_GROUP * (high[start] - low[start])
        size = max(1, int(np.count_nonzero(is_near)))
        members = slice(start, start + size)
        edge_count = 9 if size == 1 else 25
        yield _Group(order[members], np.linspace(low[start], high[members].max(), edge_count))
        start += size


def average_at(
    sampling: ScalarLikelihood,
    n: float,
    thetas: Array,
    quantities: QuantitiesAt,
    total: Total | None = None,
) -> Array:
    """E[quantity | θ], of shape (quantity, θ).

    Quantities that are not smooth in the data need a `total` of their own.
    """
    return averages_of(totals_at(sampling, n, thetas, quantities, total))


def averages_of(totals: Array) -> Array:
    """The first total is that of the probability, which is 1 but for rounding."""
    return totals[1:] / totals[0]


def weighted_at(density: Array, quantities: Array) -> Array:
    """The terms of `totals_at`."""
    return np.concatenate([density[None], density * quantities])


def totals_at(
    sampling: ScalarLikelihood,
    n: float,
    thetas: Array,
    quantities: QuantitiesAt,
    total: Total | None = None,
) -> Array:
    """The probability of the data that `total` visits, and then each quantity's total over them."""
    add_up = total or sampling.total

    def totals_of(group: _Group) -> Array:
        if n == 0:
            values = quantities(ONE_EMPTY_DATA_SET, group.members)[..., 0]
            return weighted_at(np.ones(group.members.size), values)

        def weighted(statistic: Array) -> Array:
            data = Data(np.asarray(n), statistic)
            density = sampling.density(data, thetas[group.members, None])
            return weighted_at(density, quantities(data, group.members))

        return add_up(weighted, group.edges, 0.0)

    groups = list(_nearby_groups(sampling, n, thetas))
    totals = np.concatenate([totals_of(group) for group in groups], axis=-1)
    order = np.concatenate([group.members for group in groups])
    return totals[:, np.argsort(order)]


def average_under(
    model: ExactModel,
    truth: ExactModel,
    n: float,
    quantities: QuantitiesUnder,
    floors: Sequence[float] = (0.0,),
    total: Total | None = None,
) -> Array:
    """E[quantity] when θ is drawn from the truth's prior, or inf where that diverges.

    An average that is smaller than its floor is found only as precisely as one of that size.
    """
    if n == 0:
        return np.array(quantities(ONE_EMPTY_DATA_SET))[:, 0]
    return averages_of(totals_under(model, truth, n, quantities, floors, total))


def weighted_under(truth: ExactModel, data: Data, quantities: QuantitiesUnder) -> Array:
    """The terms of `totals_under`."""
    density = np.exp(truth.log_evidence(data))
    return density * np.array([np.ones_like(data.statistic), *quantities(data)])


def totals_under(
    model: ExactModel,
    truth: ExactModel,
    n: float,
    quantities: QuantitiesUnder,
    floors: Sequence[float],
    total: Total | None = None,
) -> Array:
    """The probability of the data that `total` visits, and then each quantity's total over them."""
    likelihood = truth.likelihood.scalar
    edges = likelihood.spanning_edges(n, truth.prior)
    bulk = edges
    if np.isinf(truth.prior.var()):
        bulk = likelihood.spanning_edges(n, truth.prior, _HEAVY_TAIL_FROM)
    if truth != model:
        # An assumed prior far narrower than the truth acts on a sliver of the data.
        sliver = likelihood.spanning_edges(n, model.prior, 2)
        edges = np.r_[edges, np.clip(sliver, edges.min(), edges.max())]

    def weighted(statistic: Array) -> Array:
        terms = weighted_under(truth, Data(np.asarray(n), statistic), quantities)
        is_far = (statistic < bulk.min()) | (statistic > bulk.max())
        return np.array([terms, np.where(is_far, terms, 0)])

    # The first row is the total probability, which needs no floor.
    add_up = total or likelihood.total
    totals, from_tails = add_up(weighted, edges, np.array([0.0, *floors]))
    # An average that still grows far out in a heavy tail does not exist.
    yardstick = np.maximum(np.abs(totals), _LEAST_AVERAGE)
    diverges = np.abs(from_tails) > _DIVERGENT_SHARE * yardstick
    return np.where(diverges, np.inf, totals)


# Totals of quantities that are not smooth in the data.


class TooManyOutcomes(ValueError):
    """A sum that must visit every count has too many."""


def total_with_jumps(likelihood: ScalarLikelihood) -> Total:
    """For quantities that may jump anywhere. It visits every count, or closes in on every jump.

    A likelihood's own `total` takes a long sum as an integral, and allows for only a few jumps.
    """
    return _sum_every_count if likelihood.step else quadrature.integrate_across_jumps


def total_for_rule(
    likelihood: ScalarLikelihood, n: float, rule: str | OwnEstimator | OwnInterval
) -> Total:
    """For quantities that are smooth wherever a user's function is. A named rule is smooth."""
    if isinstance(rule, str):
        return likelihood.total
    if likelihood.step:
        return _sum_every_count

    def total(integrand: Integrand, edges: Array, floor: Floats) -> Array:
        edges = edges_for_rule(likelihood, n, rule, edges)
        return quadrature.integrate_across_jumps(integrand, edges, floor)

    return total


def edges_for_rule(
    likelihood: ScalarLikelihood, n: float, rule: OwnEstimator | OwnInterval, edges: Array
) -> Array:
    """These values of a mean, and more about each jump or kink of a user's function."""

    def values(statistic: Array) -> Array:
        return np.asarray(rule(likelihood.keywords(Data(np.asarray(n), statistic))))

    # A rule that treats small estimates apart does so about 0, however narrowly.
    near_zero = np.clip(0, edges.min(), edges.max())
    return np.union1d(edges, quadrature.rough_places(values, np.r_[edges, near_zero]))


def _sum_every_count(term: Integrand, edges: Array, floor: Floats) -> Array:
    first, last = edges.min(), edges.max()
    if last - first > MAX_OUTCOMES:
        raise TooManyOutcomes(
            f"this needs a sum over {last - first:.3g} possible counts, and the limit is "
            f"{MAX_OUTCOMES:,}. Lower n, or give theta"
        )
    return quadrature.sum_every_term(term, first, last)
