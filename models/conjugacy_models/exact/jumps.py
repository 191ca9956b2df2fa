"""Sums and integrals over the statistic, of a quantity that may jump anywhere.

A likelihood's own `total` takes a long sum as an integral, and allows for only a few jumps. Here
every count is visited, and an integral closes in on every jump.
"""

from collections.abc import Callable

import numpy as np

from conjugacy_models.checks import Array, Floats
from conjugacy_models.exact.own_rules import OwnEstimator, OwnInterval
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.quadrature import Integrand, Panels, Pieces

type Total = Callable[[Integrand, Array, Floats], Array]
"""Takes the arguments of `Likelihood.total`."""

MAX_OUTCOMES = 20_000_000

_TERMS_AT_ONCE = 4096
_PANELS_AT_ONCE = 512
_MOST_PANELS = 1_000_000
_TOLERANCE = 1e-11
_SCANNED_PANELS_A_GAP = 512
_ROUGH = 1e-9  # as a share of the function's size


class TooManyOutcomes(ValueError):
    """A sum that must visit every count has too many."""


def total_with_jumps(likelihood: Likelihood) -> Total:
    return _sum_every_term if likelihood.step else _integrate_across_jumps


def total_for_rule(likelihood: Likelihood, n: float, rule: OwnEstimator | OwnInterval) -> Total:
    """For quantities that are smooth wherever a user's function is."""
    if likelihood.step:
        return _sum_every_term

    def values(statistic: Array) -> Array:
        return np.asarray(rule(likelihood.keywords(Data(np.asarray(n), statistic))))

    def total(integrand: Integrand, edges: Array, floor: Floats) -> Array:
        return _integrate_across_jumps(integrand, np.r_[edges, _rough_places(values, edges)], floor)

    return total


def _sum_every_term(term: Integrand, edges: Array, floor: Floats) -> Array:
    first, last = edges.min(), edges.max()
    if last - first > MAX_OUTCOMES:
        raise TooManyOutcomes(
            f"this needs a sum over {last - first:.3g} possible counts, and the limit is "
            f"{MAX_OUTCOMES:,}. Lower n, or give theta"
        )
    totals = [
        term(np.arange(start, min(start + _TERMS_AT_ONCE, last + 1))).sum(axis=-1)
        for start in np.arange(first, last + 1, _TERMS_AT_ONCE)
    ]
    return np.sum(totals, axis=0)


def _panels(function: Integrand, pieces: Pieces) -> Panels:
    points = quadrature.nodes(pieces.left, pieces.right)
    values = function(points.ravel())
    return Panels(*pieces, values.reshape(*values.shape[:-1], *points.shape))


def _in_any_row(is_rough: Array) -> Array:
    return is_rough.reshape(-1, is_rough.shape[-1]).any(axis=0)


def _rough_places(function: Integrand, edges: Array) -> Array:
    """Edges about each jump or kink, from a scan far finer than an integral could afford."""
    # A rule that treats small estimates apart does so about 0, however narrowly.
    edges = np.unique(np.r_[edges, np.clip(0, edges.min(), edges.max())])
    fine = np.unique(np.linspace(edges[:-1], edges[1:], _SCANNED_PANELS_A_GAP + 1))
    panels = _panels(function, Pieces.between(fine))
    panels = panels._replace(values=np.where(np.isinf(panels.values), 0, panels.values))
    size = np.ptp(panels.values, axis=-1) * panels.half_width
    is_rough = _in_any_row(quadrature.error_bound(panels) > _ROUGH * size)
    return np.r_[panels.left[is_rough], panels.right[is_rough]]


def _integrate_across_jumps(integrand: Integrand, edges: Array, floor: Floats) -> Array:
    """Halve each rough panel until it is too narrow to matter."""
    waiting = _in_batches(Pieces.between(np.unique(edges)))
    magnitudes = [_panels(lambda x: np.abs(integrand(x)), batch).integrals for batch in waiting]
    size = np.maximum(np.concatenate(magnitudes, axis=-1).sum(axis=-1), floor)
    total = np.zeros(size.shape)
    panels_tried = 0
    while waiting:
        panels = _panels(integrand, waiting.pop())
        is_rough = _in_any_row(quadrature.error_bound(panels) > _TOLERANCE * size[..., None])
        is_rough &= (panels.left < panels.middle) & (panels.middle < panels.right)
        total += panels.integrals[..., ~is_rough].sum(axis=-1)
        waiting += _in_batches(panels.take(is_rough).halves())
        panels_tried += panels.row.size
        if panels_tried > _MOST_PANELS:
            raise ValueError(
                "the function jumps too often to be integrated over the data. It must give the "
                "same answer whenever it gets the same data"
            )
    return total


def _in_batches(pieces: Pieces) -> list[Pieces]:
    starts = range(0, pieces.row.size, _PANELS_AT_ONCE)
    return [Pieces(*(part[at : at + _PANELS_AT_ONCE] for part in pieces)) for at in starts]
