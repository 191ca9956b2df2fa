"""Validation targets: a PyMC model together with its exact posterior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

if TYPE_CHECKING:
    import pymc as pm


class Reference(Protocol):
    """What draws are judged against."""

    @property
    def name(self) -> str: ...

    @property
    def exact(self) -> Distribution: ...

    @property
    def correlation(self) -> Array: ...


class ExactOnly(NamedTuple):
    """The reference for draws of one θ that were made elsewhere."""

    name: str
    exact: Distribution
    correlation: Array = np.eye(1)


@dataclass(frozen=True, eq=False)
class Target(ABC):
    """What a sampler is given. Points have shape (..., dim).

    `logp` and `grad` are prior × likelihood in NumPy, so that a NumPy sampler needs no compiler.
    """

    name: str

    @property
    @abstractmethod
    def dim(self) -> int: ...

    @property
    @abstractmethod
    def exact(self) -> Distribution:
        """The marginal posteriors, which are for judging draws and not for making them."""

    @abstractmethod
    def build(self) -> "pm.Model": ...

    @abstractmethod
    def logp(self, u: Any) -> Array:
        """The log density on the unconstrained scale, Jacobian included, up to a constant."""

    @abstractmethod
    def grad(self, u: Any) -> Array: ...

    @abstractmethod
    def from_normal(self, z: Any) -> Array:
        """Exact draws of θ from independent standard normals, for testing the validator."""

    @cached_property
    def model(self) -> "pm.Model":
        return self.build()

    @property
    def correlation(self) -> Array:
        return np.eye(self.dim)

    @property
    def domain(self) -> Support:
        return self.exact.domain

    def constrain(self, u: Any) -> Array:
        return self.domain.constrain(u)


@dataclass(frozen=True, eq=False)
class ScalarTarget(Target):
    source: Model
    data: Data

    @classmethod
    def of(cls, model: Model, x: Any = None, *, name: str | None = None, **summary: Any) -> Self:
        """A target from any model and its data."""
        data = model.read_one(x, summary)
        described = f"n = {data.n:g}, {model.likelihood.statistic_name} = {data.statistic:g}"
        return cls(name or f"{model.prior_name}, {described}", model, data)

    @property
    def dim(self) -> int:
        return 1

    @cached_property
    def exact(self) -> Distribution:
        return self.source.update(self.data)

    @cached_property
    def _prior(self) -> Distribution:
        return self.source.prior

    def build(self) -> "pm.Model":
        return self.source.pymc_given(self.data)

    def logp(self, u: Any) -> Array:
        u, likelihood = np.asarray(u, dtype=float), self.source.likelihood
        kernel = likelihood.log_kernel(likelihood.domain.convert(u, self.domain), self.data)
        return np.sum(self._prior.log_density(u) + kernel, axis=-1)

    def grad(self, u: Any) -> Array:
        u, likelihood = np.asarray(u, dtype=float), self.source.likelihood
        converted = likelihood.domain.convert(u, self.domain)
        slope = likelihood.log_kernel_slope(converted, self.data)
        if likelihood.domain != self.domain:
            slope *= np.exp(self.domain.log_jacobian(u) - likelihood.domain.log_jacobian(converted))
        return self._prior.log_density_slope(u) + slope

    def from_normal(self, z: Any) -> Array:
        z = np.asarray(z, dtype=float)
        if self._quantile_spline is None:
            return self.exact.quantile_at(z)
        u, far = self._quantile_spline(z), np.abs(z) > 6
        if far.any():
            u[far] = self.exact.from_normal(z[far])
        return self.constrain(u)

    @cached_property
    def _quantile_spline(self) -> Any:
        """A stand-in for the slow inverse CDF, if it matches to 1e-9 in the normal score."""
        knots = np.linspace(-6, 6, 1201)
        spline = scipy.interpolate.CubicSpline(knots, self.exact.from_normal(knots))
        between = (knots[1:] + knots[:-1]) / 2
        return (
            spline if np.abs(self.exact.to_normal(spline(between)) - between).max() < 1e-9 else None
        )
