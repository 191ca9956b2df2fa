"""A linear regression with a known noise sd. θ holds its coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.targets.gaussian import GaussianTarget

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class RegressionTarget(GaussianTarget):
    covariates: Array
    y: Array
    prior_sd: float
    noise_sd: float

    @property
    def description(self) -> str:
        return f"a linear regression on {self.dim} correlated covariates, with a known noise sd"

    def build(self) -> "pm.Model":
        import pymc as pm

        with pm.Model(model=None) as model:
            theta = pm.Normal("theta", 0, self.prior_sd, shape=self.dim)
            pm.Normal("y", self.covariates @ theta, self.noise_sd, observed=self.y)
        return model

    @property
    def dim(self) -> int:
        return self.covariates.shape[1]

    def logp(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        residuals = self.y - u @ self.covariates.T
        from_prior = np.vecdot(u, u) / self.prior_sd**2
        from_data = np.vecdot(residuals, residuals) / self.noise_sd**2
        return -(from_prior + from_data) / 2

    def grad(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        residuals = self.y - u @ self.covariates.T
        return residuals @ self.covariates / self.noise_sd**2 - u / self.prior_sd**2

    @cached_property
    def posterior_cov(self) -> Array:
        prior_precision = np.eye(self.dim) / self.prior_sd**2
        data_precision = self.covariates.T @ self.covariates / self.noise_sd**2
        return np.linalg.inv(prior_precision + data_precision)

    @cached_property
    def posterior_mean(self) -> Array:
        return self.posterior_cov @ self.covariates.T @ self.y / self.noise_sd**2


def regression_target(name: str, n: int, dim: int, correlation: float) -> RegressionTarget:
    """Simulated data, in which neighbouring covariates have this correlation."""
    # NumPy keeps this generator's stream fixed, so the target is the same in every release.
    rng = np.random.RandomState(0)
    index = np.arange(dim)
    covariance = correlation ** np.abs(index[:, None] - index)
    covariates = rng.standard_normal((n, dim)) @ np.linalg.cholesky(covariance).T
    coefficients = np.cos(index)
    noise_sd = 2.0
    y = covariates @ coefficients + noise_sd * rng.standard_normal(n)
    return RegressionTarget(name, covariates, y, prior_sd=2.0, noise_sd=noise_sd)
