"""A prior that is known only by its density: where its mass lies, and what it is worth in data.

`survey` looks for every peak, and the total mass then proves that none was missed.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.distributions.numerical import NumericalDistribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.likelihood import ScalarLikelihood
from conjugacy_models.numerics.arrays import finite_unique
from conjugacy_models.numerics.resolving import prominent_peaks

if TYPE_CHECKING:
    from conjugacy_models.priors.pymc_parts import Part

type LogDensity = Callable[[Array], Array]

_ACROSS_A_PEAK = np.array([-40, -9, -5, -2, 0, 2, 5, 9, 40])
_BULK_SCORES = np.array([-5, -3.5, -2, -1, 0, 1, 2, 3.5, 5])
_REACH = 3.0 ** np.arange(-25, 38)
_TAIL_REACH = 6.0 ** np.arange(1, 23)  # in multiples of the bulk's width
_MOST_PEAKS = 100  # far tails can be rough with rounding
_WIDEST_BOUNDED_PEAK = 2.0  # on a log or a logit scale
_BESIDE_AN_END = 1e-13
_ROUGH_LOG_MASS = 0.1
_FINE_REACH = np.geomspace(1e-9, 1e12, 2000)
SCAN = np.r_[-_FINE_REACH[::-1], 0, _FINE_REACH]
"""Points 2.5% apart, over which a peak that the graph does not declare shows as a rise."""

# For the sum that gives the ELIR.
_ELIR_SCORES = np.linspace(-6, 6, 24_001)
_POINTS_IN_A_TAIL = 1000
_LARGEST_LANDMARK_SCORE = 7.5
_POINTS_AMONG_COMPONENTS = 100_000
_NEGLIGIBLE_LOG_DENSITY = -200

# PyMC's density loses its digits as θ nears the upper of two ends. These are distances in `u`.
_LAST_PRECISE = 18
_LEAST_PAST_MEDIAN = 8
_LAST_TAIL = 3

# A sum has no limit if this share of it comes from the tails, or changes with the grid.
_DIVERGENT_TAIL_SHARE = 0.01
_DIVERGENT_CHANGE = 0.1


# Where the mass lies.


class Peak(NamedTuple):
    centre: float
    scale: float


class Survey(NamedTuple):
    prior: NumericalDistribution
    edges: Array
    """Between two neighbours the prior only rises, only falls, or has one valley."""
    landmarks: Array
    """Points across each component, if there are several."""


def survey(log_density: LogDensity, domain: Support, parts: "list[Part]") -> Survey:
    """The prior by quadrature, whose total mass the caller must check."""
    ends = finite_unique(domain.unconstrain([(p.support.lower, p.support.upper) for p in parts]))
    beside_ends = ends[:, None] + _BESIDE_AN_END * np.maximum(np.abs(ends), 1)[:, None] * [-1, 1]
    breaks = finite_unique(domain.unconstrain(np.concatenate([part.breaks for part in parts])))
    peaks = _declared_peaks(parts, domain)
    start = peaks[0].centre if peaks else 0.0
    is_plain = len(parts) == 1 and parts[0].fully_named
    if not is_plain:
        centres = np.array([peak.centre for peak in peaks])
        peaks += _undeclared_peaks(log_density, np.r_[centres, breaks])
    features = np.r_[_across(peaks), beside_ends.ravel(), breaks]

    def integrate(edges: Array, landmarks: Array) -> NumericalDistribution:
        return NumericalDistribution(
            domain=domain,
            factors=[lambda _, u: log_density(u)],
            edges=edges[None],
            rows=np.array(0),
            landmarks=landmarks,
        )

    # A first pass looks everywhere, to learn where the bulk is.
    landmarks = np.empty(0) if is_plain else finite_unique(np.r_[_across(peaks), ends])
    search = finite_unique(np.r_[start - _REACH, start + _REACH, -_REACH, _REACH, features])
    first = integrate(search, landmarks)
    if not abs(first.log_normaliser()) < _ROUGH_LOG_MASS:  # the caller will refuse it
        return Survey(first, search, landmarks)

    bulk = first.from_normal(_BULK_SCORES)
    # The tails start from the outermost landmarks, since a heavy one may belong to any component.
    inner = np.r_[bulk[_BULK_SCORES == 0], landmarks]
    bulk_width = np.ptp(bulk[np.abs(_BULK_SCORES) == 1])
    reach = max(bulk_width, np.ptp(inner) / _TAIL_REACH[0]) * _TAIL_REACH
    if is_plain:
        features = domain.unconstrain(first.mode())  # where a Laplace prior has its kink
    edges = finite_unique(np.r_[bulk, inner.min() - reach, inner.max() + reach, features])
    # Posteriors start from these edges, so it is these that must be shown to find all the mass.
    return Survey(integrate(edges, landmarks), edges, landmarks)


def _declared_peaks(parts: "list[Part]", domain: Support) -> list[Peak]:
    peaks = []
    for part in parts:
        centre = float(domain.unconstrain(part.centre))
        if not np.isfinite(centre):
            continue
        scale = part.scale * float(np.exp(-domain.log_jacobian(centre)))
        if not 0 < scale < np.inf:
            scale = 1.0
        if any(domain.bounded):
            scale = min(scale, _WIDEST_BOUNDED_PEAK)
        peaks.append(Peak(centre, scale))
    return peaks


def _undeclared_peaks(log_density: LogDensity, known: Array) -> list[Peak]:
    """Peaks of the scan that are not at a known point."""
    points = np.union1d(SCAN, known)
    heights = log_density(points)
    tops = prominent_peaks(heights)
    tops = tops[~np.isin(points[tops], known)]
    highest = tops[np.argsort(-heights[tops])[:_MOST_PEAKS]]
    return [_climb(log_density, points[top - 1], points[top + 1]) for top in highest]


def _climb(log_density: LogDensity, low: float, high: float) -> Peak:
    """Close in on a peak between two points until its top looks level."""
    for _ in range(20):
        points = np.linspace(low, high, 17)
        heights = log_density(points)
        best = int(np.clip(heights.argmax(), 1, points.size - 2))
        low, high = points[best - 1], points[best + 1]
        if heights[best - 1 : best + 2].min() > heights.max() - 0.5:
            break
    return Peak(points[best], high - low)


def _across(peaks: list[Peak]) -> Array:
    return np.ravel([peak.centre + peak.scale * _ACROSS_A_PEAK for peak in peaks])


# The expected local information ratio (ELIR).


class _ElirGrid(NamedTuple):
    u: Array
    tails_below: float
    tails_above: float


def elir(prior: NumericalDistribution, likelihood: ScalarLikelihood) -> float:
    """The prior's worth in observations, or inf where its information diverges.

    ELIR = E[−(log p)″(θ) · Var(x | θ)] = −∫ p(θ) · Var(x | θ) d(score), for the score (log p)′.
    The second form is summed on a fine grid, so that a kink in the density counts too.
    """
    grid = _elir_grid(prior)
    terms = _elir_terms(prior, likelihood, grid.u)
    if not np.isfinite(terms).all():  # the density falls to nothing within its range
        return np.inf
    total = float(terms.sum())
    size = max(abs(total), 1)

    inner = grid.u[1:-1]
    lower_tail = terms[inner < grid.tails_below].sum()
    upper_tail = terms[inner > grid.tails_above].sum()
    if abs(lower_tail) + abs(upper_tail) > _DIVERGENT_TAIL_SHARE * size:
        return np.inf
    # Where the density jumps or is infinite, the sum grows without limit as the grid gets finer.
    for stride in (2, 3):
        coarser = _elir_terms(prior, likelihood, grid.u[::stride]).sum()
        if not abs(coarser - total) <= _DIVERGENT_CHANGE * size:
            return np.inf
    return total


def _elir_grid(prior: NumericalDistribution) -> _ElirGrid:
    u = prior.from_normal(_ELIR_SCORES)
    bulk = u[[_POINTS_IN_A_TAIL, -_POINTS_IN_A_TAIL]]
    landmarks = prior.landmarks()
    if landmarks.size:  # quantiles step over light components, and the valleys between them
        bulk = np.r_[bulk, landmarks[np.abs(prior.to_normal(landmarks)) < _LARGEST_LANDMARK_SCORE]]
        fine = prior.grid(at_least=_POINTS_AMONG_COMPONENTS)
        u = fine[(fine >= min(u[0], bulk.min())) & (fine <= max(u[-1], bulk.max()))]
    if all(prior.domain.bounded):
        last = max(_LAST_PRECISE, float(prior.from_normal(0.0)) + _LEAST_PAST_MEDIAN)
        u = u[u <= last]
        bulk = np.minimum(bulk, last - _LAST_TAIL)
    return _ElirGrid(np.unique(u), tails_below=bulk.min(), tails_above=bulk.max())


def _elir_terms(prior: NumericalDistribution, likelihood: ScalarLikelihood, u: Array) -> Array:
    """The integral's term at each point but the first and the last."""
    log_pdf = prior.log_density(u) - prior.domain.log_jacobian(u)
    noise = likelihood.unit_variance(prior.domain.constrain(u))
    with np.errstate(all="ignore"):
        score = np.diff(log_pdf) / prior.domain.distance(u[:-1], u[1:])
        terms = -np.diff(score) * (np.exp(log_pdf) * noise)[1:-1]
    return np.where(log_pdf[1:-1] < _NEGLIGIBLE_LOG_DENSITY, 0, terms)
