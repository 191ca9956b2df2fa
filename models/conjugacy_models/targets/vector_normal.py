"""The Normal–Normal model with a vector θ, as a validation target."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.distributions.support import REAL_LINE, Support
from conjugacy_models.targets.base import Target
from conjugacy_models.targets.margins import Margin

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class VectorNormalTarget(Target):
    """θ ~ Normal(0, prior_cov), and the observed mean ~ Normal(θ, diag(se²))."""

    prior_cov: Array
    se: Array
    mean: Array

    @property
    def dim(self) -> int:
        return self.mean.size

    @cached_property
    def _prior_precision(self) -> Array:
        return np.linalg.inv(self.prior_cov)

    @cached_property
    def _cov(self) -> Array:
        return np.linalg.inv(self._prior_precision + np.diag(self.se**-2))

    @cached_property
    def exact(self) -> Parametric:
        from conjugacy_models.distributions.normal import Normal

        return Normal(self._cov @ (self.mean / self.se**2), np.sqrt(np.diag(self._cov)))

    @property
    def domain(self) -> Support:
        return REAL_LINE

    @cached_property
    def margins(self) -> Sequence[Margin]:
        return [self.exact.take(index) for index in range(self.dim)]

    def to_normal(self, theta: Numbers) -> Array:
        return (np.asarray(theta) - self.exact.mean()) @ np.linalg.inv(
            np.linalg.cholesky(self._cov)
        ).T

    @property
    def correlation(self) -> Array:
        return self._cov / np.outer(self.exact.std(), self.exact.std())

    def build(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            theta = pm.MvNormal("theta", np.zeros(self.dim), cov=self.prior_cov)
            pm.Normal("mean", theta, self.se, observed=self.mean)
        return model

    def logp(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        return -np.sum(u * (u @ self._prior_precision) + ((self.mean - u) / self.se) ** 2, -1) / 2

    def grad(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        return (self.mean - u) / self.se**2 - u @ self._prior_precision

    def from_normal(self, z: Numbers) -> Array:
        return self.exact.mean() + np.asarray(z) @ np.linalg.cholesky(self._cov).T


def correlated_target(name: str, scales: Numbers, correlation: float) -> VectorNormalTarget:
    """Neighbouring coordinates have this prior correlation, which the data weaken a little."""
    scales = np.asarray(scales, dtype=float)
    index = np.arange(scales.size)
    prior_cov = np.outer(scales, scales) * correlation ** np.abs(index[:, None] - index)
    return VectorNormalTarget(name, prior_cov, se=1.5 * scales, mean=2 * scales * np.cos(index))
