"""The Normal distribution."""

from dataclasses import dataclass

import numpy as np

from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions.base import DEFAULT_PROB, Parametric, interval_score
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.numerics.arrays import Namespace


def log_density(x: Tensor, mean: Tensor, variance: Tensor, xp: Namespace = np) -> Tensor:
    return -((x - mean) ** 2 / variance + xp.log(2 * np.pi * variance)) / 2


@dataclass(frozen=True, eq=False, repr=False)
class Normal(Parametric):
    """The bell curve.

    Parameters
    ----------
    mu, sigma : float or array
        The mean and the standard deviation.

    Examples
    --------
    >>> float(Normal(10, 2).cdf(10))
    0.5
    """

    mu: Floats
    sigma: Floats
    domain = REAL_LINE

    def mean(self) -> Array:
        mu, _ = self.parameters
        return mu[()]

    def var(self) -> Array:
        _, sigma = self.parameters
        return sigma**2

    def mode(self) -> Array:
        return self.mean()

    def width(self, confidence: float = DEFAULT_PROB) -> Array:
        return 2 * interval_score(confidence) * self.std()

    def logpdf(self, x: Numbers) -> Array:
        return self.log_density(np.asarray(x))

    def log_density(self, u: Floats) -> Array:
        return log_density(np.asarray(u), self.mu, self.sigma**2)

    def log_density_slope(self, u: Floats) -> Array:
        return np.subtract(self.mu, u) / self.sigma**2

    @staticmethod
    def pymc(*parameters: Tensor) -> Tensor:
        import pymc as pm

        return pm.Normal.dist(*parameters)

    def to_normal(self, u: Floats) -> Array:
        return np.subtract(u, self.mu) / self.sigma

    def from_normal(self, z: Floats) -> Array:
        return self.mu + np.multiply(z, self.sigma)
