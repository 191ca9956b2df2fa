"""The range of θ, and the increasing map onto it from the real line.

Values on the real line are called `u` throughout. They keep their precision where θ itself
would round to an end of its range, as a sixth of Beta(5.05, 0.05) does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers


class Ends(NamedTuple):
    """Which ends of a range are finite."""

    lower: bool
    upper: bool


@dataclass(frozen=True)
class Support:
    """The values that θ can have."""

    lower: float = -np.inf
    upper: float = np.inf

    @property
    def bounded(self) -> Ends:
        return Ends(lower=self.lower > -np.inf, upper=self.upper < np.inf)

    def within(self, other: "Support") -> "Support":
        return Support(max(self.lower, other.lower), min(self.upper, other.upper))

    def constrain(self, u: Numbers) -> Array:
        """θ at the point `u` of the real line."""
        with np.errstate(over="ignore"):
            match self.bounded:
                case True, True:
                    return self.lower + (self.upper - self.lower) * scipy.special.expit(u)
                case True, False:
                    return self.lower + np.exp(u)
                case False, True:
                    return self.upper - np.exp(np.negative(u))
        return np.asarray(u, dtype=float)

    def unconstrain(self, theta: Numbers) -> Array:
        """The inverse of `constrain`; θ at or past an end gives ±inf."""
        theta = np.clip(np.asarray(theta, dtype=float), self.lower, self.upper)
        has_lower, has_upper = self.bounded
        if not (has_lower or has_upper):
            return theta
        with np.errstate(divide="ignore"):
            from_lower = np.log(theta - self.lower) if has_lower else 0.0
            from_upper = np.log(self.upper - theta) if has_upper else 0.0
        return np.subtract(from_lower, from_upper)

    def convert(self, u: Floats, source: "Support") -> Array:
        """Restate `u` from the source's scale on this one."""
        return np.asarray(u) if source == self else self.unconstrain(source.constrain(u))

    def log_jacobian(self, u: Floats) -> Array:
        """log dθ/du."""
        match self.bounded:
            case True, True:
                return np.log(self.upper - self.lower) - np.logaddexp(0, u) - np.logaddexp(0, -u)
            case True, False:
                return np.positive(u)
            case False, True:
                return np.negative(u)
        return np.zeros(np.shape(u))

    def log_jacobian_slope(self, u: Floats) -> Array:
        match self.bounded:
            case True, True:
                return -np.tanh(u / 2)
            case True, False:
                return np.ones(np.shape(u))
            case False, True:
                return -np.ones(np.shape(u))
        return np.zeros(np.shape(u))

    def distance(self, low: Array, high: Array) -> Array:
        """θ(high) − θ(low), measured from the nearer end so that it does not cancel."""
        if all(self.bounded):
            flip = np.where(low > 0, -1, 1)
            gap = scipy.special.expit(flip * high) - scipy.special.expit(flip * low)
            return (self.upper - self.lower) * np.abs(gap)
        return self.constrain(high) - self.constrain(low)

    def check(self, name: str, theta: object) -> Array:
        values = checks.finite(name, theta)
        inside = (values >= self.lower) & (values <= self.upper)
        checks.require(inside, name, f"between {self.lower:g} and {self.upper:g}", values)
        return values


REAL_LINE = Support()
POSITIVE = Support(lower=0.0)
UNIT_INTERVAL = Support(0.0, 1.0)
