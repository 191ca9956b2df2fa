"""Draws as normal scores, which are standard normal exactly when the draws are right."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE
from conjugacy_models.targets.margins import Margin

# As shares of a bound: what six digits cannot tell from it, and what arithmetic cannot.
_NEAR_A_BOUND = (1e-5, 1e-13)
_LITTLE_MASS = 0.05


class Reference(Protocol):
    """What draws are judged against. See `Target`."""

    @property
    def name(self) -> str: ...

    @property
    def coordinate_names(self) -> Sequence[str]: ...

    @property
    def margins(self) -> Sequence[Margin]: ...

    @property
    def correlation(self) -> Array: ...

    def to_normal(self, theta: Array) -> Array: ...


class ExactOnly(NamedTuple):
    """The reference for draws of one θ that were made elsewhere."""

    name: str
    margins: Sequence[Margin]
    correlation: Array = np.eye(1)

    @property
    def coordinate_names(self) -> Sequence[str]:
        return [self.name]

    def to_normal(self, theta: Array) -> Array:
        return score_at(theta, self.margins[0])


def score_at(theta: Array, margin: Margin) -> Array:
    return margin.to_normal(margin.domain.unconstrain(theta))


def marginal_scores(theta: Array, reference: Reference, rng: np.random.Generator) -> Array:
    """Each coordinate through its own CDF: from (chain, draw, dim) to (chain, dim, draw)."""
    z = theta.transpose(0, 2, 1).copy()
    for index, margin in enumerate(reference.margins):
        z[:, index] = _scores(z[:, index], margin, rng)
    return np.clip(z, -MAX_SCORE, MAX_SCORE, out=z)


def conditional_scores(theta: Array, reference: Reference) -> Array:
    """Each coordinate through its CDF given the earlier ones, which makes them independent."""
    with np.errstate(all="ignore"):  # a draw on a bound may leave the next CDF undefined
        z = reference.to_normal(theta)
    z = np.nan_to_num(np.clip(z, -MAX_SCORE, MAX_SCORE), copy=False)
    return np.ascontiguousarray(z.transpose(0, 2, 1))


def _scores(theta: Array, margin: Margin, rng: np.random.Generator) -> Array:
    """Right draws can round onto a bound. Those next to it are spread over the mass there."""
    z = np.array(score_at(theta, margin))
    for side, bound in ((-1, margin.domain.lower), (1, margin.domain.upper)):
        if not np.isfinite(bound) or not np.any(theta == bound):
            continue
        for share in _NEAR_A_BOUND:
            edge = bound - side * max(share * abs(bound), 1e-300)
            mass = scipy.special.ndtr(-side * score_at(np.array([edge]), margin))
            if mass < _LITTLE_MASS:
                break
        beyond = side * (theta - edge) > 0
        tails = mass * (1 - rng.random(np.count_nonzero(beyond)))
        z[beyond] = -side * scipy.special.ndtri(tails)
    return z
