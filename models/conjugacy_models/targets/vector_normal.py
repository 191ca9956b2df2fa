"""The Normal–Normal model with a vector θ, as a validation target."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.targets.gaussian import GaussianTarget

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class VectorNormalTarget(GaussianTarget):
    prior_cov: Array
    se: Array
    mean: Array

    @property
    def description(self) -> str:
        return f"a Normal mean in {self.dim} correlated dimensions"

    def build(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            theta = pm.MvNormal("theta", np.zeros(self.dim), cov=self.prior_cov)
            pm.Normal("mean", theta, self.se, observed=self.mean)
        return model

    @property
    def dim(self) -> int:
        return self.mean.size

    def logp(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        from_prior = u * (u @ self._prior_precision)
        from_data = ((self.mean - u) / self.se) ** 2
        return -np.sum(from_prior + from_data, axis=-1) / 2

    def grad(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        return (self.mean - u) / self.se**2 - u @ self._prior_precision

    @cached_property
    def posterior_cov(self) -> Array:
        return np.linalg.inv(self._prior_precision + np.diag(self.se**-2))

    @cached_property
    def posterior_mean(self) -> Array:
        return self.posterior_cov @ (self.mean / self.se**2)

    @cached_property
    def _prior_precision(self) -> Array:
        return np.linalg.inv(self.prior_cov)


def correlated_target(name: str, scales: Numbers, correlation: float) -> VectorNormalTarget:
    """Neighbouring coordinates have this prior correlation, which the data weaken a little."""
    scales = np.asarray(scales, dtype=float)
    index = np.arange(scales.size)
    prior_cov = np.outer(scales, scales) * correlation ** np.abs(index[:, None] - index)
    return VectorNormalTarget(name, prior_cov, se=1.5 * scales, mean=2 * scales * np.cos(index))
