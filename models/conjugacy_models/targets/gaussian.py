"""What targets with a multivariate Normal posterior share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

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
