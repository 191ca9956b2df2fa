"""Student's t, which is what an unknown sd makes of a Normal mean."""

from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions.base import DEFAULT_PROB, Parametric, interval_score
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.numerics.arithmetic import log_rising


def standard_quantile(df: Floats, z: Floats) -> Array:
    """The quantile of Student's t that has the normal score `z`, precise in both tails."""
    tail = scipy.special.ndtr(-np.abs(z))
    return np.copysign(scipy.special.stdtrit(df, tail), z)


@dataclass(frozen=True, eq=False, repr=False)
class StudentT(Parametric):
    """A bell curve with heavy tails.

    Parameters
    ----------
    df : float or array
        The degrees of freedom. With 2 or fewer the variance is infinite, and with 1 or fewer the
        mean does not exist and is NaN.
    mu, scale : float or array
        The centre and the scale.

    Examples
    --------
    >>> float(StudentT(4, 10, 2).var())
    8.0
    """

    df: Floats
    mu: Floats
    scale: Floats
    domain = REAL_LINE

    def mean(self) -> Array:
        df, mu, _ = self.parameters
        return np.where(df > 1, mu, np.nan)[()]

    def var(self) -> Array:
        df, _, scale = self.parameters
        with np.errstate(divide="ignore"):
            return np.where(df > 2, scale**2 * df / (df - 2), np.inf)[()]

    def mode(self) -> Array:
        _, mu, _ = self.parameters
        return mu[()]

    def median(self) -> Array:
        return self.mode()

    def width(self, confidence: float = DEFAULT_PROB) -> Array:
        _, _, scale = self.parameters
        return 2 * standard_quantile(self.df, interval_score(confidence)) * scale

    def logpdf(self, x: Numbers) -> Array:
        return self.log_density(np.asarray(x))

    def log_density(self, u: Floats) -> Array:
        t = np.subtract(u, self.mu) / self.scale
        at_centre = log_rising(self.df / 2, 0.5) - np.log(np.pi * self.df) / 2 - np.log(self.scale)
        return at_centre - (self.df + 1) / 2 * np.log1p(t**2 / self.df)

    def log_density_slope(self, u: Floats) -> Array:
        t = np.subtract(u, self.mu) / self.scale
        return -(self.df + 1) * t / (self.df + t**2) / self.scale

    @staticmethod
    def pymc(*parameters: Tensor) -> Tensor:
        import pymc as pm

        df, mu, scale = parameters
        return pm.StudentT.dist(nu=df, mu=mu, sigma=scale)

    def to_normal(self, u: Floats) -> Array:
        t = np.subtract(u, self.mu) / self.scale
        tail = scipy.special.stdtr(self.df, -np.abs(t))
        return np.copysign(scipy.special.ndtri(tail), t)

    def from_normal(self, z: Floats) -> Array:
        return self.mu + self.scale * standard_quantile(self.df, z)
