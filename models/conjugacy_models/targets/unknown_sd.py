"""Normal data with an unknown sd. θ holds the variance and the mean, in that order.

With few data the posterior is a funnel: the mean spreads as the variance grows, though the two
are uncorrelated.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.targets.base import Target
from conjugacy_models.targets.margins import Margin, SciPyMargin, sped_up

if TYPE_CHECKING:
    import pymc as pm


class NormalInverseGamma(NamedTuple):
    """The variance is Inverse-Gamma(shape, scale), and the mean N(centre, variance/strength)."""

    shape: float
    scale: float
    centre: float
    strength: float


@dataclass(frozen=True, eq=False, repr=False)
class UnknownSdTarget(Target):
    prior: NormalInverseGamma
    y: Array

    @property
    def description(self) -> str:
        return f"the variance and the mean of {self.y.size} Normal observations: a mild funnel"

    @property
    def coordinate_names(self) -> Sequence[str]:
        return ["σ²", "μ"]

    def build(self) -> "pm.Model":
        import pymc as pm

        prior = self.prior
        with pm.Model(model=None) as model:
            variance = pm.InverseGamma("variance", alpha=prior.shape, beta=prior.scale)
            mean = pm.Normal("mean", prior.centre, pm.math.sqrt(variance / prior.strength))
            pm.Normal("y", mean, pm.math.sqrt(variance), observed=self.y)
            pm.Deterministic("theta", pm.math.stack([variance, mean]))
        return model

    @cached_property
    def posterior(self) -> NormalInverseGamma:
        prior = self.prior
        n = self.y.size
        strength = prior.strength + n
        surprise = prior.strength * n / strength * (self.y.mean() - prior.centre) ** 2
        return NormalInverseGamma(
            shape=prior.shape + n / 2,
            scale=prior.scale + (n * self.y.var() + surprise) / 2,
            centre=(prior.strength * prior.centre + self.y.sum()) / strength,
            strength=strength,
        )

    @property
    def dim(self) -> int:
        return 2

    def logp(self, u: Numbers) -> Array:
        log_variance, mean = np.moveaxis(np.asarray(u, dtype=float), -1, 0)
        with np.errstate(over="ignore"):  # a wild proposal has no density
            return -self._power * log_variance - self._squares(mean) * np.exp(-log_variance)

    def grad(self, u: Numbers) -> Array:
        log_variance, mean = np.moveaxis(np.asarray(u, dtype=float), -1, 0)
        pull = self.prior.strength * (self.prior.centre - mean) + self.y.sum() - self.y.size * mean
        with np.errstate(over="ignore"):
            precision = np.exp(-log_variance)
            slopes = [self._squares(mean) * precision - self._power, pull * precision]
        return np.stack(slopes, axis=-1)

    @property
    def _power(self) -> float:
        """Of the precision, in prior × likelihood × Jacobian."""
        return self.prior.shape + (self.y.size + 1) / 2

    def _squares(self, mean: Array) -> Array:
        """What the variance divides, in the exponent of prior × likelihood."""
        from_prior = self.prior.strength * (mean - self.prior.centre) ** 2
        from_data = np.sum((self.y - np.expand_dims(mean, -1)) ** 2, axis=-1)
        return self.prior.scale + (from_prior + from_data) / 2

    def from_normal(self, z: Numbers) -> Array:
        z = np.asarray(z, dtype=float)
        variance = np.exp(self.margins[0].from_normal(z[..., 0]))
        mean = self.posterior.centre + z[..., 1] * np.sqrt(variance / self.posterior.strength)
        return np.stack([variance, mean], axis=-1)

    def to_normal(self, theta: Numbers) -> Array:
        variance, mean = np.moveaxis(np.asarray(theta, dtype=float), -1, 0)
        variance_score = self.margins[0].to_normal(np.log(variance))
        mean_score = (mean - self.posterior.centre) / np.sqrt(variance / self.posterior.strength)
        return np.stack([variance_score, mean_score], axis=-1)

    @cached_property
    def margins(self) -> Sequence[Margin]:
        posterior = self.posterior
        variance = scipy.stats.invgamma(posterior.shape, scale=posterior.scale)
        spread = np.sqrt(posterior.scale / (posterior.shape * posterior.strength))
        mean = scipy.stats.t(2 * posterior.shape, posterior.centre, spread)
        return [sped_up(SciPyMargin(variance)), sped_up(SciPyMargin(mean))]


def unknown_sd_target(name: str) -> UnknownSdTarget:
    """Four observations, which leave the mean Student's t with 7 degrees of freedom."""
    prior = NormalInverseGamma(shape=1.5, scale=1.5, centre=0.0, strength=1.0)
    return UnknownSdTarget(name, prior, y=np.array([2.1, 0.3, 1.4, 3.2]))
