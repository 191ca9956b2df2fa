"""Finding where a prior's mass lies, and proving by its total that none was missed."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.distributions.numerical import NumericalDistribution
from conjugacy_models.distributions.support import Support

if TYPE_CHECKING:
    from conjugacy_models.priors.pymc_parts import Part

type LogDensity = Callable[[Array], Array]

_ACROSS_A_PEAK = np.array([-40, -9, -5, -2, 0, 2, 5, 9, 40])
_BULK_SCORES = np.array([-5, -3.5, -2, -1, 0, 1, 2, 3.5, 5])
_REACH = 3.0 ** np.arange(-25, 38)
_FINE_REACH = np.geomspace(1e-9, 1e12, 2000)
SCAN = np.r_[-_FINE_REACH[::-1], 0, _FINE_REACH]
"""Points 2.5% apart, over which a peak that the graph does not declare shows as a rise."""


class Peak(NamedTuple):
    centre: float
    scale: float


class Survey(NamedTuple):
    prior: NumericalDistribution
    edges: Array
    """Between two neighbours the prior only rises, only falls, or has one valley."""
    landmarks: Array
    """Points across each component, if there are several."""


def _declared_peaks(parts: "list[Part]", domain: Support) -> list[Peak]:
    peaks = []
    for part in parts:
        centre = float(domain.unconstrain(part.centre))
        if not np.isfinite(centre):
            continue
        scale = part.scale * float(np.exp(-domain.log_jacobian(centre)))
        if not 0 < scale < np.inf:
            scale = 1.0
        peaks.append(Peak(centre, min(scale, 2.0) if any(domain.bounded) else scale))
    return peaks


def _climb(log_density: LogDensity, low: float, high: float) -> Peak:
    """Close in on a peak between two points until its top looks level."""
    for _ in range(20):
        points = np.linspace(low, high, 17)
        heights = log_density(points)
        best = int(np.clip(heights.argmax(), 1, 15))
        low, high = points[best - 1], points[best + 1]
        if heights[best - 1 : best + 2].min() > heights.max() - 0.5:
            break
    return Peak(points[best], high - low)


def _undeclared_peaks(log_density: LogDensity, known: Array) -> list[Peak]:
    """Peaks of the scan that are not at a known point."""
    import scipy.signal

    points = np.union1d(SCAN, known)
    heights = np.maximum(log_density(points), -1e300)
    tops, _ = scipy.signal.find_peaks(heights, prominence=0.1)
    tops = tops[~np.isin(points[tops], known)]
    highest = tops[np.argsort(-heights[tops])[:100]]  # far tails can be rough with rounding
    return [_climb(log_density, points[top - 1], points[top + 1]) for top in highest]


def _across(peaks: list[Peak]) -> Array:
    return np.ravel([peak.centre + peak.scale * _ACROSS_A_PEAK for peak in peaks])


def _finite(points: Array) -> Array:
    return np.unique(points[np.isfinite(points)])


def survey(log_density: LogDensity, domain: Support, parts: "list[Part]") -> Survey:
    """The prior by quadrature, whose total mass the caller must check."""
    ends = _finite(domain.unconstrain([(p.support.lower, p.support.upper) for p in parts]))
    beside_ends = ends[:, None] + 1e-13 * np.maximum(np.abs(ends), 1)[:, None] * [-1, 1]
    breaks = _finite(domain.unconstrain(np.concatenate([part.breaks for part in parts])))
    peaks = _declared_peaks(parts, domain)
    start = peaks[0].centre if peaks else 0.0
    is_plain = len(parts) == 1 and parts[0].fully_named
    if not is_plain:
        centres = np.array([peak.centre for peak in peaks])
        peaks += _undeclared_peaks(log_density, np.r_[centres, breaks])
    features = np.r_[_across(peaks), beside_ends.ravel(), breaks]

    def integrate(edges: Array, landmarks: Array) -> NumericalDistribution:
        return NumericalDistribution(
            domain, [lambda _, u: log_density(u)], edges[None], np.array(0), landmarks
        )

    landmarks = np.empty(0) if is_plain else _finite(np.r_[_across(peaks), ends])
    search = _finite(np.r_[start - _REACH, start + _REACH, -_REACH, _REACH, features])
    first = integrate(search, landmarks)
    if not abs(first.log_normaliser()) < 0.1:
        return Survey(first, search, landmarks)

    bulk = first.from_normal(_BULK_SCORES)
    # The tails start from the outermost landmarks, since a heavy one may belong to any component.
    inner = np.r_[bulk[4], landmarks]
    reach = max(bulk[5] - bulk[3], np.ptp(inner) / 6) * 6.0 ** np.arange(1, 23)
    if is_plain:
        features = domain.unconstrain(first.mode())  # where a Laplace prior has its kink
    edges = _finite(np.r_[bulk, inner.min() - reach, inner.max() + reach, features])
    # Posteriors start from these edges, so it is these that must be shown to find all the mass.
    return Survey(integrate(edges, landmarks), edges, landmarks)
