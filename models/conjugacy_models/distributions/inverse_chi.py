"""The distribution of an sd whose square is Inverse-Gamma."""

from dataclasses import dataclass

import numpy as np

from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.distributions.gamma import Gamma
from conjugacy_models.distributions.support import POSITIVE
from conjugacy_models.numerics.arithmetic import log_rising


@dataclass(frozen=True, eq=False, repr=False)
class InverseChi(Parametric):
    """The distribution of a noise sd σ, where σ² is Inverse-Gamma(df / 2, df · scale² / 2).

    Parameters
    ----------
    df : float or array
        The degrees of freedom. The mean is infinite with 1 or fewer, and the variance with 2 or
        fewer.
    scale : float or array
        The sd that so many degrees of freedom showed.

    Examples
    --------
    >>> float(InverseChi(3, 2).mode().round(3))
    1.732
    """

    df: Floats
    scale: Floats
    domain = POSITIVE

    def mean(self) -> Array:
        df, scale = self.parameters
        has_mean = df > 1
        shape = np.where(has_mean, df - 1, 1) / 2
        mean = scale * np.sqrt(df / 2) / np.exp(log_rising(shape, 0.5))
        return np.where(has_mean, mean, np.inf)[()]

    def mean_square(self) -> Array:
        """The mean of σ²."""
        df, scale = self.parameters
        with np.errstate(divide="ignore"):
            return np.where(df > 2, scale**2 * df / (df - 2), np.inf)[()]

    def var(self) -> Array:
        mean_square = self.mean_square()
        return mean_square - np.where(np.isfinite(mean_square), self.mean(), 0) ** 2

    def mode(self) -> Array:
        df, scale = self.parameters
        return scale * np.sqrt(df / (df + 1))

    def logpdf(self, x: Numbers) -> Array:
        sd = np.asarray(x, dtype=float)
        u = np.log(np.where(sd <= 0, 1, sd))
        return np.where(sd <= 0, -np.inf, self.log_density(u) - u)[()]

    @staticmethod
    def pymc(*parameters: Tensor) -> Tensor:
        import pymc as pm

        df, scale = parameters
        return pm.math.sqrt(pm.InverseGamma.dist(df / 2, df * scale**2 / 2))

    # These work with (scale / σ)², which is Gamma and falls as σ rises.

    @property
    def _precision(self) -> Gamma:
        return Gamma(self.df / 2, self.df / 2)

    def _log_precision(self, u: Floats) -> Array:
        return 2 * (np.log(self.scale) - u)

    def log_density(self, u: Floats) -> Array:
        return self._precision.log_density(self._log_precision(u)) + np.log(2)

    def log_density_slope(self, u: Floats) -> Array:
        return -2 * self._precision.log_density_slope(self._log_precision(u))

    def to_normal(self, u: Floats) -> Array:
        return -self._precision.to_normal(self._log_precision(u))

    def from_normal(self, z: Floats) -> Array:
        return np.log(self.scale) - self._precision.from_normal(np.negative(z)) / 2
