"""Cutting the real line into panels on which each of many log densities is smooth."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arrays import greatest_by_row
from conjugacy_models.numerics.quadrature import Panels, Pieces

type LogKernel = Callable[[Array, Array], Array]
"""From `row` and `u` to the unnormalised log densities of the distributions numbered `row`."""

LOG_OF_NOTHING = -1e300
"""It stands for −inf where that would turn a difference into NaN."""
WORTH_FINDING = 60.0
"""A peak this far below the highest, in logs, can still move the variance."""

_NEGLIGIBLE = 200.0
_EDGES_AT_ONCE = 20_000
_ROUNDING = 1e-15
_HIDDEN_RISE = 2.0  # in logs, above a panel's highest node
_FLOATS_IN_A_HALF_PANEL = 64
_LEVERAGE_FROM = 10  # sds from the mean


class Resolved(NamedTuple):
    panels: Panels
    """In order of row and then of `u`. The values are densities relative to each row's peak."""
    log_peak: Array


def sum_of_factors(factors: Sequence[LogKernel], row: Array, u: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.asarray(sum(factor(row, u) for factor in factors))


def resolve(factors: Sequence[LogKernel], edges: Array) -> Resolved:
    """Panels for each row of `edges`, which must include the peaks of every factor."""
    rows = np.arange(len(edges))
    batches = np.array_split(rows, min(rows.size, 1 + edges.size // _EDGES_AT_ONCE))
    parts = [_resolve_batch(factors, batch, edges[batch]) for batch in batches]
    return Resolved(
        panels=quadrature.join([part.panels for part in parts]),
        log_peak=np.concatenate([part.log_peak for part in parts]),
    )


def prominent_peaks(log_heights: Array) -> Array:
    """The indices of the peaks that stand out from rounding noise."""
    import scipy.signal

    peaks, _ = scipy.signal.find_peaks(np.maximum(log_heights, LOG_OF_NOTHING), prominence=0.1)
    return peaks


def _resolve_batch(factors: Sequence[LogKernel], rows: Array, edges: Array) -> Resolved:
    log_panels = quadrature.subdivide(
        lambda i, u: sum_of_factors(factors, rows[i, None], u),
        _pieces_that_matter(factors, rows, np.sort(edges, axis=1)),
        lambda panels: _too_rough(panels, rows.size),
    )
    panels, log_peak = _relative_to_peak(log_panels, rows.size)
    panels = panels._replace(row=rows[panels.row])
    return Resolved(panels.take(np.lexsort((panels.left, panels.row))), log_peak)


def _pieces_that_matter(factors: Sequence[LogKernel], rows: Array, edges: Array) -> Pieces:
    """Drop each gap between edges in which the density is sure to be negligible.

    No factor peaks between two edges, but their product can: between a prior and data that
    conflict, it is highest where both are small.
    """
    at_edges = np.array([factor(rows[:, None], edges) for factor in factors])
    with np.errstate(over="ignore"):
        at_most = np.maximum(at_edges[..., :-1], at_edges[..., 1:]).sum(axis=0)
        highest = at_edges.sum(axis=0).max(axis=1, keepdims=True)
    row, column = np.nonzero((at_most >= highest - _NEGLIGIBLE) & (np.diff(edges) > 0))
    return Pieces(row, edges[row, column], edges[row, column + 1])


def _relative_to_peak(log_panels: Panels, row_count: int) -> Resolved:
    log_peak = greatest_by_row(log_panels.row, log_panels.values.max(axis=1), row_count)
    log_peak = np.maximum(log_peak, LOG_OF_NOTHING)
    density = np.exp(log_panels.values - log_peak[log_panels.row, None])
    return Resolved(log_panels._replace(values=density), log_peak)


def _too_rough(log_panels: Panels, row_count: int) -> Array:
    """Whether each panel's integral is in doubt, or a peak may hide between its nodes."""
    panels, log_peak = _relative_to_peak(log_panels, row_count)
    row = panels.row
    mass = panels.integrals
    total = np.bincount(row, mass, row_count)
    # A large log density carries rounding noise that no refinement removes.
    noise = _ROUNDING * np.abs(log_peak)
    tolerance = np.maximum(quadrature.TOLERANCE, noise) * total
    in_doubt = panels.errors * _leverage(panels, mass, total) > tolerance[row]

    ceiling = _ceiling(log_panels)
    may_hide_peak = ceiling > log_panels.values.max(axis=1) + _HIDDEN_RISE + 100 * noise[row]
    would_matter = ceiling > log_peak[row] - WORTH_FINDING
    divisible = panels.half_width > _FLOATS_IN_A_HALF_PANEL * np.spacing(np.abs(panels.left))
    return in_doubt | (may_hide_peak & would_matter & divisible)


def _ceiling(panels: Panels) -> Array:
    """The most that a concave function could reach between a panel's nodes.

    Such a function lies below each chord's continuation past its ends.
    """
    values = np.ascontiguousarray(panels.values.T)  # NumPy is slow along a short last axis
    gaps = np.diff(quadrature.NODES)[:, None]
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.diff(values, axis=0) / gaps
        onwards = values[1:-1] + slopes[:-1] * gaps[1:]
        backwards = values[1:-1] - slopes[1:] * gaps[:-1]
    continued = np.maximum(onwards, backwards)
    return np.where(continued < np.inf, continued, -np.inf).max(axis=0)


def _leverage(panels: Panels, mass: Array, total: Array) -> Array:
    """How much more an error in each panel counts in the variance than in the total mass."""
    row = panels.row
    with np.errstate(all="ignore"):
        share = mass / total[row]
        mean = np.bincount(row, share * panels.middle, total.size)[row]
        offset = panels.middle - mean
        variance = np.bincount(row, share * (offset**2 + panels.half_width**2))[row]
        distance = np.maximum(np.abs(offset) - panels.half_width, 0)
        return np.fmax(1, distance**2 / variance / _LEVERAGE_FROM**2)
