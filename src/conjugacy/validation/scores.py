"""Draws as normal scores, which are standard normal exactly when the draws are right."""

from typing import NamedTuple, Protocol

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE, Distribution


class Reference(Protocol):
    """What draws are judged against."""

    @property
    def name(self) -> str: ...

    @property
    def exact(self) -> Distribution: ...

    @property
    def correlation(self) -> Array: ...


class ExactOnly(NamedTuple):
    """The reference for draws of one θ that were made elsewhere."""

    name: str
    exact: Distribution
    correlation: Array = np.eye(1)


def normal_scores(theta: Array, exact: Distribution, rng: np.random.Generator) -> Array:
    domain = exact.domain
    z = np.array(exact.to_normal(domain.unconstrain(theta)))
    for side, bound in ((-1, domain.lower), (1, domain.upper)):
        if not np.isfinite(bound):
            continue
        # Right draws can round onto a bound, in arithmetic or when saved with six digits.
        # Those next to it are then spread evenly over the probability that lies there.
        for margin in (max(1e-5 * abs(bound), 1e-300), max(1e-13 * abs(bound), 1e-300)):
            edge = bound - side * margin
            mass = scipy.special.ndtr(-side * exact.to_normal(domain.unconstrain(edge)))
            if np.all(mass < 0.05):
                break
        if np.any(theta == bound):
            beyond = side * (theta - edge) > 0
            z[beyond] = -side * scipy.special.ndtri(
                mass * (1 - rng.random(np.count_nonzero(beyond)))
            )
    return np.clip(z, -MAX_SCORE, MAX_SCORE)
