"""The Gamma distribution, precise where θ is too small for a float."""

from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats, Numbers, Seed, Size, Tensor
from conjugacy_models.distributions.base import Parametric, score_of_tails
from conjugacy_models.distributions.support import POSITIVE

_TINY_LOG = -200.0  # below this the CDF is x^shape / Γ(shape + 1) to rounding


def log_kernel(u: Floats, power: Floats, rate: Floats) -> Array:
    """power·log θ − rate·θ, where `u` is log θ. A zero power stays zero at u = −inf."""
    u = np.clip(u, -1e200, 600)
    return power * u - rate * np.exp(u)


def log_kernel_slope(u: Floats, power: Floats, rate: Floats) -> Array:
    return power - rate * POSITIVE.constrain(u)


@dataclass(frozen=True, eq=False, repr=False)
class Gamma(Parametric):
    """The distribution of a positive number, such as a rate of events.

    Parameters
    ----------
    shape, rate : float or array
        The mean is shape / rate. SciPy's scale is 1 / rate.

    Examples
    --------
    >>> float(Gamma(6, 2).mean())
    3.0
    """

    shape: Floats
    rate: Floats
    domain = POSITIVE

    def mean(self) -> Array:
        return np.divide(self.shape, self.rate)

    def var(self) -> Array:
        return self.mean() / self.rate

    def mode(self) -> Array:
        return np.maximum(self.shape - 1, 0) / self.rate

    def logpdf(self, x: Numbers) -> Array:
        return scipy.stats.gamma.logpdf(x, self.shape, scale=1 / self.rate)

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        draws = np.random.default_rng(random_state).gamma(self.shape, 1 / self.rate, size)
        return np.asarray(draws)[()]

    def log_density(self, u: Floats) -> Array:
        return log_kernel(u + np.log(self.rate), self.shape, 1) - scipy.special.gammaln(self.shape)

    def log_density_slope(self, u: Floats) -> Array:
        return log_kernel_slope(u, self.shape, self.rate)

    @staticmethod
    def pymc(*parameters: Tensor) -> Tensor:
        import pymc as pm

        return pm.Gamma.dist(*parameters)

    # These work with x = rate·θ, which is Gamma(shape, 1).

    def to_normal(self, u: Floats) -> Array:
        special = scipy.special
        log_x = u + np.log(self.rate)
        x = POSITIVE.constrain(log_x)
        usual = score_of_tails(special.gammainc(self.shape, x), special.gammaincc(self.shape, x))
        log_below = self.shape * np.minimum(log_x, _TINY_LOG) - special.gammaln(self.shape + 1)
        return np.where(log_x < _TINY_LOG, special.ndtri_exp(log_below), usual)

    def from_normal(self, z: Floats) -> Array:
        special = scipy.special
        tail = special.ndtr(-np.abs(z))
        lower = special.gammaincinv(self.shape, tail)
        upper = special.gammainccinv(self.shape, tail)
        usual = POSITIVE.unconstrain(np.where(np.less(z, 0), lower, upper))
        tiny = (special.log_ndtr(z) + special.gammaln(self.shape + 1)) / self.shape
        log_x = np.where(tiny < _TINY_LOG, tiny, usual)
        return log_x - np.log(self.rate)
