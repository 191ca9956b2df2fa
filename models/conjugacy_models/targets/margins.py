"""The exact distribution of one coordinate, as a pair of maps to and from normal scores."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.support import Support

_TABULATED_SCORES = np.linspace(-6, 6, 1201)
_SCORE_ACCURACY = 1e-9
_CDF_ACCURACY = 1e-6  # SciPy finds some CDFs by quadrature, which can overshoot


class Margin(Protocol):
    """Every `Distribution` is one. `u` is the coordinate on its unconstrained scale."""

    @property
    def domain(self) -> Support: ...

    def to_normal(self, u: Array) -> Array: ...

    def from_normal(self, z: Array) -> Array: ...


class Tabulated:
    """Splines through points and their normal scores.

    Past the ends of the table, `beyond` takes over. Without it, the ends' values hold.
    """

    def __init__(
        self, domain: Support, points: Array, scores: Array, beyond: Margin | None = None
    ) -> None:
        self.domain = domain
        self._beyond = beyond
        self._score_at = scipy.interpolate.CubicSpline(points, scores)
        self._point_at = scipy.interpolate.CubicSpline(scores, points)

    def to_normal(self, u: Array) -> Array:
        inside = np.clip(u, self._score_at.x[0], self._score_at.x[-1])
        z = self._score_at(inside)
        far = inside != u
        if self._beyond is not None and far.any():
            z[far] = self._beyond.to_normal(u[far])
        return z

    def from_normal(self, z: Array) -> Array:
        inside = np.clip(z, self._point_at.x[0], self._point_at.x[-1])
        u = self._point_at(inside)
        far = inside != z
        if self._beyond is not None and far.any():
            u[far] = self._beyond.from_normal(z[far])
        return u


def sped_up(margin: Margin) -> Margin:
    """A table in place of a slow CDF and its inverse, if it is as accurate as they are."""
    points = margin.from_normal(_TABULATED_SCORES)
    steps = np.diff(points)
    is_linear = np.allclose(steps, steps[0], rtol=1e-5, atol=0)
    if is_linear or not np.all(np.isfinite(steps) & (steps > 0)):
        return margin
    table = Tabulated(margin.domain, points, _TABULATED_SCORES, beyond=margin)
    between = (_TABULATED_SCORES[1:] + _TABULATED_SCORES[:-1]) / 2
    placed = table.from_normal(between)
    errors = np.array([margin.to_normal(placed), table.to_normal(placed)]) - between
    return table if np.abs(errors).max() < _SCORE_ACCURACY else margin


class Frozen(Protocol):
    """What is needed of a frozen SciPy distribution."""

    def cdf(self, x: Array, /) -> Array: ...

    def sf(self, x: Array, /) -> Array: ...

    def ppf(self, q: Array, /) -> Array: ...

    def isf(self, q: Array, /) -> Array: ...

    def support(self) -> tuple[float, float]: ...


def _score_of(tail: Callable[[Array], Array], x: Array) -> Array:
    chances = tail(x)
    probabilities = np.clip(chances, 0, 1)
    is_valid = np.abs(chances - probabilities) <= _CDF_ACCURACY
    if not is_valid.all():
        raise ValueError(
            f"the posterior's {tail.__name__} is {chances[~is_valid][0]:.3g} at "
            f"{x[~is_valid][0]:.6g}, which is no probability, so it cannot judge these draws. "
            "If it is circular, as vonmises is, wrap the draws to within half a turn of its centre"
        )
    return scipy.special.ndtri(probabilities)


@dataclass(frozen=True)
class SciPyMargin:
    """Each tail is taken from its own side, where it is precise."""

    frozen: Frozen

    @property
    def domain(self) -> Support:
        lower, upper = self.frozen.support()
        return Support(float(lower), float(upper))

    def to_normal(self, u: Array) -> Array:
        x = self.domain.constrain(u)
        z = np.asarray(_score_of(self.frozen.cdf, x))
        upper_half = z > 0
        z[upper_half] = -_score_of(self.frozen.sf, np.asarray(x)[upper_half])
        return z

    def from_normal(self, z: Array) -> Array:
        tail = scipy.special.ndtr(-np.abs(z))
        x = np.where(z < 0, self.frozen.ppf(tail), self.frozen.isf(tail))
        return self.domain.unconstrain(x)
