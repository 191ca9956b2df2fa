"""Validation targets: a PyMC model together with its exact posterior."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.likelihood import Data
from conjugacy_models.targets.margins import Margin, sped_up

if TYPE_CHECKING:
    import pymc as pm

    from conjugacy_models.model import Model


@dataclass(frozen=True, eq=False, repr=False)
class Target(ABC):
    """A posterior that is known exactly, as a sampler under test is given it.

    Points have shape `(..., dim)`. A point is called θ on the model's own scale, and `u` on the
    unconstrained one. `logp` and `grad` are written in NumPy, so they need no compiler.

    Attributes
    ----------
    name : str
    dim : int
        The number of coordinates of θ.
    model : pymc.Model
        Built on first use. Its variable "theta" holds all of θ.

    Examples
    --------
    >>> from conjugacy import suite
    >>> target = suite()[0]
    >>> u = np.zeros((4, target.dim))
    >>> target.logp(u).shape, target.grad(u).shape, target.constrain(u).shape
    ((4,), (4, 1), (4, 1))
    """

    name: str

    @property
    def description(self) -> str:
        """What the target is, in a line, for a report."""
        return self.name

    def __repr__(self) -> str:
        return f"Target({self.name!r}, dim={self.dim})"

    @property
    @abstractmethod
    def dim(self) -> int: ...

    @property
    def coordinate_names(self) -> Sequence[str]:
        """What a report calls each coordinate of θ."""
        return [f"θ[{index}]" for index in range(self.dim)] if self.dim > 1 else ["θ"]

    @cached_property
    def model(self) -> "pm.Model":
        return self.build()

    @abstractmethod
    def build(self) -> "pm.Model":
        """A new copy of the PyMC model."""

    @abstractmethod
    def logp(self, u: Numbers) -> Array:
        """The log density on the unconstrained scale, Jacobian included, up to a constant."""

    @abstractmethod
    def grad(self, u: Numbers) -> Array:
        """The gradient of `logp`."""

    def constrain(self, u: Numbers) -> Array:
        """θ, from a point on the unconstrained scale."""
        return self._by_coordinate(u, lambda margin, own: margin.domain.constrain(own))

    def unconstrain(self, theta: Numbers) -> Array:
        """The inverse of `constrain`."""
        return self._by_coordinate(theta, lambda margin, own: margin.domain.unconstrain(own))

    # The exact answer, which is for judging draws and not for making them.

    @abstractmethod
    def from_normal(self, z: Numbers) -> Array:
        """Exact draws of θ from independent standard normals, for testing the validator."""

    @abstractmethod
    def to_normal(self, theta: Numbers) -> Array:
        """The inverse of `from_normal`: each coordinate's score given those before it."""

    @property
    @abstractmethod
    def margins(self) -> Sequence[Margin]:
        """Each coordinate's own posterior."""

    @property
    def correlation(self) -> Array:
        """The correlation matrix of the normal scores that the margins give."""
        return np.eye(self.dim)

    def _by_coordinate(self, points: Numbers, change: Callable[[Margin, Array], Array]) -> Array:
        changed = np.array(points, dtype=float)
        for index, margin in enumerate(self.margins):
            changed[..., index] = change(margin, changed[..., index])
        return changed


@dataclass(frozen=True, eq=False, repr=False)
class ScalarTarget(Target):
    """One of the package's models with one set of data."""

    source: "Model"
    data: Data

    @property
    def description(self) -> str:
        statistic = f"{self.source.likelihood.statistic_name} = {self.data.statistic:,.10g}"
        return (
            f"{self.source.family}, with the prior {self.source.prior_name}, "
            f"n = {self.data.n:,.10g} and {statistic}"
        )

    @classmethod
    def of(
        cls, model: "Model", x: Numbers | None = None, *, name: str | None = None, **summary: float
    ) -> Self:
        if model.likelihood.has_unknown_noise:
            raise ValueError(
                f"a target needs a model with one unknown, and {model.family} has two. The default "
                "suite has a target with an unknown sd, and check_draws tests draws of either one"
            )
        data = model.read_one(x, summary)
        described = f"n = {data.n:g}, {model.likelihood.statistic_name} = {data.statistic:g}"
        return cls(name or f"{model.prior_name}, {described}", model, data)

    @property
    def dim(self) -> int:
        return 1

    def build(self) -> "pm.Model":
        return self.source.pymc_given(self.data)

    def logp(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        likelihood = self.source.likelihood.scalar
        converted = likelihood.domain.convert(u, self.domain)
        log_likelihood = likelihood.log_kernel(converted, self.data)
        return np.sum(self._prior.log_density(u) + log_likelihood, axis=-1)

    def grad(self, u: Numbers) -> Array:
        u = np.asarray(u, dtype=float)
        likelihood = self.source.likelihood.scalar
        converted = likelihood.domain.convert(u, self.domain)
        slope = likelihood.log_kernel_slope(converted, self.data)
        if likelihood.domain != self.domain:
            slope *= np.exp(self.domain.log_jacobian(u) - likelihood.domain.log_jacobian(converted))
        return self._prior.log_density_slope(u) + slope

    def constrain(self, u: Numbers) -> Array:
        return self.domain.constrain(np.asarray(u, dtype=float))

    def from_normal(self, z: Numbers) -> Array:
        return self.constrain(self.margins[0].from_normal(np.asarray(z, dtype=float)))

    def to_normal(self, theta: Numbers) -> Array:
        return self.margins[0].to_normal(self.unconstrain(theta))

    @cached_property
    def margins(self) -> Sequence[Margin]:
        return [sped_up(self.exact)]

    @cached_property
    def exact(self) -> Distribution:
        return self.source.update(self.data)

    @property
    def domain(self) -> Support:
        return self._prior.domain

    @cached_property
    def _prior(self) -> Distribution:
        return self.source.prior
