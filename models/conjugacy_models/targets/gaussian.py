"""Targets whose posterior is a multivariate Normal: a linear regression, and a Normal mean."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.normal import Normal
from conjugacy_models.targets.base import Target
from conjugacy_models.targets.margins import Margin


@dataclass(frozen=True, eq=False, repr=False)
class GaussianTarget(Target):
    @property
    @abstractmethod
    def posterior_mean(self) -> Array: ...

    @property
    @abstractmethod
    def posterior_cov(self) -> Array: ...

    def constrain(self, u: Numbers) -> Array:
        return np.asarray(u, dtype=float)

    def from_normal(self, z: Numbers) -> Array:
        return self.posterior_mean + np.asarray(z) @ self._cholesky.T

    def to_normal(self, theta: Numbers) -> Array:
        return (np.asarray(theta) - self.posterior_mean) @ self._whitening.T

    @cached_property
    def margins(self) -> Sequence[Margin]:
        return [Normal(mean, sd) for mean, sd in zip(self.posterior_mean, self._sd, strict=True)]

    @property
    def correlation(self) -> Array:
        return self.posterior_cov / np.outer(self._sd, self._sd)

    @property
    def _sd(self) -> Array:
        return np.sqrt(np.diag(self.posterior_cov))

    @cached_property
    def _cholesky(self) -> Array:
        return np.linalg.cholesky(self.posterior_cov)

    @cached_property
    def _whitening(self) -> Array:
        return np.linalg.inv(self._cholesky)


if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class RegressionTarget(GaussianTarget):
    """A linear regression with a known noise sd. θ holds its coefficients."""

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


if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, eq=False, repr=False)
class VectorNormalTarget(GaussianTarget):
    """The Normal–Normal model with a vector θ."""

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
