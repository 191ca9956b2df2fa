"""Priors and posteriors, used like frozen SciPy distributions, over arrays of parameters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature

MAX_SCORE = 38.0
"""The normal score of the smallest tail that a float can hold."""


def score_of_tails(below: Array, above: Array) -> Array:
    """The normal score of a point, from whichever of its two tails is known more precisely."""
    return np.where(below < above, 1, -1) * scipy.special.ndtri(np.minimum(below, above))


def interval_score(prob: float) -> float:
    return float(-scipy.special.ndtri((1 - prob) / 2))


class Distribution(ABC):
    """Everything follows from a pair of maps between `u` and normal scores.

    Unlike a CDF and its inverse on θ's own scale, they stay precise in both tails.
    """

    domain: Support

    @abstractmethod
    def to_normal(self, u: Any) -> Array:
        """Φ⁻¹(CDF) at the unconstrained point `u`."""

    @abstractmethod
    def from_normal(self, z: Any) -> Array:
        """The unconstrained quantile whose normal score is `z`."""

    @abstractmethod
    def log_density(self, u: Any) -> Array:
        """The log density of `u`, Jacobian included."""

    @abstractmethod
    def log_density_slope(self, u: Any) -> Array: ...

    @abstractmethod
    def logpdf(self, x: Any) -> Array: ...

    @abstractmethod
    def mean(self) -> Array: ...

    @abstractmethod
    def var(self) -> Array: ...

    @abstractmethod
    def mode(self) -> Array:
        """The global mode on θ's own scale, or NaN where there is no single one."""

    def std(self) -> Array:
        return np.sqrt(self.var())

    def pdf(self, x: Any) -> Array:
        return np.exp(self.logpdf(x))

    def cdf(self, x: Any) -> Array:
        return scipy.special.ndtr(self.to_normal(self.domain.unconstrain(x)))

    def sf(self, x: Any) -> Array:
        return scipy.special.ndtr(-self.to_normal(self.domain.unconstrain(x)))

    def ppf(self, q: Any) -> Array:
        return self.quantile_at(scipy.special.ndtri(q))

    def isf(self, q: Any) -> Array:
        return self.quantile_at(-scipy.special.ndtri(q))

    def quantile_at(self, z: Any) -> Array:
        """The quantile of θ whose normal score is `z`."""
        return self.domain.constrain(self.from_normal(z))[()]

    def median(self) -> Array:
        return self.quantile_at(0.0)

    def interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """The equal-tailed interval."""
        z = interval_score(confidence)
        return self.quantile_at(-z), self.quantile_at(z)

    def width(self, confidence: float = 0.95) -> Array:
        z = interval_score(confidence)
        return self.domain.distance(self.from_normal(-z), self.from_normal(z))

    def support(self) -> tuple[float, float]:
        return self.domain.lower, self.domain.upper

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        shape = np.shape(self.mean()) if size is None else size
        return self.quantile_at(np.random.default_rng(random_state).standard_normal(shape))

    def landmarks(self) -> Array:
        """Values of `u` across each peak of a single distribution that may have several.

        Evenly spaced quantiles step over a light component, so integrals look here too.
        """
        return np.empty(0)

    def average(self, function: quadrature.Integrand) -> Array:
        """E[function(u)] under a single distribution, by quadrature over normal scores."""
        edges = np.linspace(-8.0, 8.0, 9)
        if any(self.domain.bounded):
            # A very weak prior crosses its whole interior within a sliver of the scores.
            edges = np.r_[edges, np.clip(self.to_normal(np.linspace(-30, 30, 7)), -8, 8)]
        if (landmarks := self.landmarks()).size:
            edges = np.r_[edges, np.clip(self.to_normal(landmarks), -8, 8)]
        return quadrature.integrate(
            lambda z: function(self.from_normal(z)) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi),
            edges,
        )


@dataclass(frozen=True, eq=False)
class Parametric(Distribution):
    """A distribution whose dataclass fields are arrays of parameters."""

    @property
    def parameters(self) -> Sequence[Array]:
        return np.broadcast_arrays(*(getattr(self, field.name) for field in fields(self)))

    def __str__(self) -> str:
        if self.parameters[0].ndim:
            return repr(self)
        return f"{type(self).__name__}({', '.join(f'{value:.6g}' for value in self.parameters)})"

    def take(self, index: Any) -> Self:
        return type(self)(*(parameter[index] for parameter in self.parameters))

    @classmethod
    def stack(cls, members: Sequence[Self]) -> Self:
        """One distribution with the members along a new last axis."""
        columns = zip(*(member.parameters for member in members), strict=True)
        return cls(*(np.stack(column, axis=-1) for column in columns))

    def pymc_inputs(self) -> dict[str, Array]:
        pairs = zip(fields(self), self.parameters, strict=True)
        return {f"prior_{field.name}": np.array(value, dtype=float) for field, value in pairs}

    @staticmethod
    @abstractmethod
    def pymc(*parameters: Any) -> Any:
        """The unnamed PyMC distribution with these parameters."""
