"""The Beta distribution, precise for shapes far below 1 and far above a billion."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats, Numbers, Seed, Size, Tensor
from conjugacy_models.distributions.base import Parametric, score_of_tails
from conjugacy_models.distributions.support import UNIT_INTERVAL

_TINY_LOGIT = -200.0  # below this the CDF is θ^a / (a·B(a, b)) to rounding, and θ may underflow
_NORMAL_FROM = 1e12  # the logit is Normal to 1e-6 sd, and SciPy's inverse begins to fail


def log_kernel(u: Floats, a: Floats, b: Floats) -> Array:
    """a·log θ + b·log(1 − θ), where `u` is θ's logit. A zero power stays zero at u = ±inf."""
    u = np.clip(u, -1e200, 1e200)
    return a * np.minimum(u, 0) - b * np.maximum(u, 0) - (a + b) * np.log1p(np.exp(-np.abs(u)))


def log_kernel_slope(u: Floats, a: Floats, b: Floats) -> Array:
    return a * scipy.special.expit(-u) - b * scipy.special.expit(u)


@dataclass(frozen=True, eq=False, repr=False)
class Beta(Parametric):
    """The distribution of a probability.

    Parameters
    ----------
    alpha, beta : float or array
        The two shapes. The mean is alpha / (alpha + beta).

    Examples
    --------
    >>> Beta(8, 19)
    Beta(8, 19)
    >>> float(Beta(1, 3).mean())
    0.25
    """

    alpha: Floats
    beta: Floats
    domain = UNIT_INTERVAL

    def mean(self) -> Array:
        return np.divide(self.alpha, self.alpha + self.beta)

    def var(self) -> Array:
        total = np.add(self.alpha, self.beta)
        return (self.alpha / total) * (self.beta / total) / (total + 1)

    def mode(self) -> Array:
        a = np.maximum(self.alpha - 1, 0)
        b = np.maximum(self.beta - 1, 0)
        peak = a / np.where(a + b > 0, a + b, np.nan)
        only_falls = (self.alpha < 1) & (self.beta == 1)
        only_rises = (self.beta < 1) & (self.alpha == 1)
        return np.select([only_falls, only_rises], [0, 1], peak)[()]

    def logpdf(self, x: Numbers) -> Array:
        # Written out, because importing scipy.stats takes longer than most exact answers.
        x = np.asarray(x, dtype=float)
        rising = scipy.special.xlogy(self.alpha - 1, x)
        falling = scipy.special.xlog1py(self.beta - 1, -x)
        inside = falling + rising - scipy.special.betaln(self.alpha, self.beta)
        return np.where((x < 0) | (x > 1), -np.inf, inside)[()]

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        draws = np.random.default_rng(random_state).beta(self.alpha, self.beta, size)
        return np.asarray(draws)[()]

    def log_density(self, u: Floats) -> Array:
        return log_kernel(u, self.alpha, self.beta) - scipy.special.betaln(self.alpha, self.beta)

    def log_density_slope(self, u: Floats) -> Array:
        return log_kernel_slope(u, self.alpha, self.beta)

    @staticmethod
    def pymc(*parameters: Tensor) -> Tensor:
        import pymc as pm

        return pm.Beta.dist(*parameters)

    # Floats are far denser near 0 than near 1, so a point above ½ is handled as a point below ½
    # of the mirrored distribution.

    def to_normal(self, u: Floats) -> Array:
        flip = np.greater(u, 0)
        a, b = self._mirrored(flip)
        z = _score_below_half(*np.broadcast_arrays(a, b, -np.abs(u)))
        return np.where(flip, -z, z)

    def from_normal(self, z: Floats) -> Array:
        flip = z > self.to_normal(0.0)
        a, b = self._mirrored(flip)
        mirrored_z = np.where(flip, np.negative(z), z)
        u = _logit_below_half(*np.broadcast_arrays(a, b, mirrored_z))
        return np.where(flip, -u, u)

    def _mirrored(self, flip: Array) -> tuple[Array, Array]:
        return np.where(flip, self.beta, self.alpha), np.where(flip, self.alpha, self.beta)


class _NormalLogit(NamedTuple):
    """The logit's distribution, at those places in an array where both shapes are huge."""

    where: Array
    mean: Array
    sd: Array


def _normal_logit(a: Array, b: Array) -> _NormalLogit:
    huge = np.minimum(a, b) > _NORMAL_FROM
    return _NormalLogit(huge, mean=np.log(a[huge] / b[huge]), sd=np.sqrt(1 / a[huge] + 1 / b[huge]))


def _score_below_half(a: Array, b: Array, u: Array) -> Array:
    """The normal score of a logit that is at most 0."""
    special = scipy.special
    huge = _normal_logit(a, b)
    theta = np.where(huge.where, 0, special.expit(u))
    below = np.array(special.betainc(a, b, theta))
    above = np.array(1 - below)
    far = above < 1e-4
    above[far] = special.betaincc(a[far], b[far], theta[far])
    z = np.array(score_of_tails(below, above))

    z[huge.where] = (u[huge.where] - huge.mean) / huge.sd

    tiny = u < _TINY_LOGIT
    log_below = a[tiny] * u[tiny] - np.log(a[tiny]) - special.betaln(a[tiny], b[tiny])
    z[tiny] = special.ndtri_exp(np.minimum(log_below, 0))
    return z


def _logit_below_half(a: Array, b: Array, z: Array) -> Array:
    """The inverse of `_score_below_half`."""
    special = scipy.special
    huge = _normal_logit(a, b)
    u = np.array((special.log_ndtr(z) + np.log(a) + special.betaln(a, b)) / a)  # right if tiny
    usual = (u >= _TINY_LOGIT) & ~huge.where

    u[huge.where] = huge.mean + z[huge.where] * huge.sd

    tail = special.ndtr(-np.abs(z))
    low = usual & (z <= 0)
    u[low] = special.logit(special.betaincinv(a[low], b[low], tail[low]))
    high = usual & (z > 0)
    u[high] = special.logit(special.betainccinv(a[high], b[high], tail[high]))
    return u
