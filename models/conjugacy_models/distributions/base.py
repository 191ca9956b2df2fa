"""Priors and posteriors, used like frozen SciPy distributions, over arrays of parameters."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Index, Numbers, Seed, Size, Tensor
from conjugacy_models.distributions import shortest
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature

DEFAULT_PROB = 0.95
"""The probability that an interval holds, unless another is asked for."""

MAX_SCORE = 38.0
"""The normal score of the smallest tail that a float can hold."""

_AVERAGED_SCORES = 8.0  # the two tails beyond hold about 1e-15


def score_of_tails(below: Array, above: Array) -> Array:
    """The normal score of a point, from whichever of its two tails is known more precisely."""
    lesser = scipy.special.ndtri(np.minimum(below, above))
    return np.where(below < above, lesser, -lesser)[()]


def interval_score(prob: float) -> float:
    """The normal score of the upper end of an equal-tailed interval: 1.96 for 0.95."""
    return float(-scipy.special.ndtri((1 - prob) / 2))


class Distribution(ABC):
    """A prior or a posterior of θ, with the methods of a frozen SciPy distribution.

    One object may stand for an array of distributions. Its methods then give an array too.

    Examples
    --------
    >>> from conjugacy_models import BetaBernoulli
    >>> posterior = BetaBernoulli(alpha=1, beta=1).posterior(n=8, successes=[1, 4])
    >>> posterior.mean()
    array([0.2, 0.5])
    """

    domain: Support

    def __repr__(self) -> str:
        """Its mean and sd, or its shape if it is an array of distributions."""
        name = type(self).__name__
        mean = self.mean()
        if np.ndim(mean):
            return f"{name}(shape={mean.shape})"
        return f"{name}(mean={mean:.6g}, sd={self.std():.6g})"

    @abstractmethod
    def mean(self) -> Array:
        """The mean."""

    @abstractmethod
    def var(self) -> Array:
        """The variance."""

    def std(self) -> Array:
        """The standard deviation."""
        return np.sqrt(self.var())

    def median(self) -> Array:
        """The value that θ is as likely to be above as below."""
        return self.quantile_at(0.0)

    @abstractmethod
    def mode(self) -> Array:
        """The value of θ with the highest density, or NaN where there is no single one."""

    @abstractmethod
    def logpdf(self, x: Numbers) -> Array:
        """The log of the density at `x`."""

    def pdf(self, x: Numbers) -> Array:
        """The density at `x`."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: Numbers) -> Array:
        """The probability that θ is at most `x`."""
        return scipy.special.ndtr(self.to_normal(self.domain.unconstrain(x)))

    def sf(self, x: Numbers) -> Array:
        """The probability that θ is above `x`, which stays precise when it is tiny."""
        return scipy.special.ndtr(-self.to_normal(self.domain.unconstrain(x)))

    def ppf(self, q: Numbers) -> Array:
        """The value that θ is below with probability `q`: the inverse of `cdf`."""
        return self.quantile_at(scipy.special.ndtri(q))

    def isf(self, q: Numbers) -> Array:
        """The value that θ is above with probability `q`: the inverse of `sf`."""
        return self.quantile_at(-scipy.special.ndtri(q))

    def interval(self, confidence: float = DEFAULT_PROB) -> tuple[Array, Array]:
        """The interval that leaves equal probability in each tail.

        Parameters
        ----------
        confidence : float, default 0.95
            The probability that θ is inside.

        Returns
        -------
        lower, upper : float or array

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> lower, upper = BetaBernoulli(alpha=1, beta=1).prior.interval(0.9)
        >>> print(f"{lower:.2f} to {upper:.2f}")
        0.05 to 0.95
        """
        z = interval_score(confidence)
        return self.quantile_at(-z), self.quantile_at(z)

    def width(self, confidence: float = DEFAULT_PROB) -> Array:
        """The distance between the ends of `interval`."""
        z = interval_score(confidence)
        return self.domain.distance(self.from_normal(-z), self.from_normal(z))

    def hdi(self, confidence: float = DEFAULT_PROB) -> tuple[Array, Array]:
        """The highest-density interval: the shortest one that holds this probability.

        It reaches an end of θ's range if the density is highest there. It is always one interval,
        so with several modes it may span a valley or leave out a small peak, and with a U-shaped
        density it reaches only one end. A flat density gives the equal-tailed interval.

        Parameters
        ----------
        confidence : float, default 0.95
            The probability that θ is inside.

        Returns
        -------
        lower, upper : float or array

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> lower, upper = BetaBernoulli(alpha=1, beta=1).posterior(n=9, successes=0).hdi()
        >>> print(f"{lower:.3f} to {upper:.3f}")
        0.000 to 0.259
        """
        lower, upper = self.unconstrained_hdi(checks.probability("confidence", confidence))
        return self.domain.constrain(lower)[()], self.domain.constrain(upper)[()]

    def support(self) -> tuple[float, float]:
        """The least and the greatest value that θ can have."""
        return self.domain.lower, self.domain.upper

    def rvs(self, size: Size = None, random_state: Seed = None) -> Array:
        """Independent random draws of θ.

        Parameters
        ----------
        size : int or tuple of int, optional
            The shape of the result. By default there is one draw for each distribution.
        random_state : int or numpy.random.Generator, optional
            The same seed gives the same draws.

        Returns
        -------
        float or array

        Examples
        --------
        >>> from conjugacy_models import BetaBernoulli
        >>> BetaBernoulli(alpha=2, beta=5).prior.rvs(1000, random_state=1).shape
        (1000,)
        """
        shape = np.shape(self.mean()) if size is None else size
        return self.quantile_at(np.random.default_rng(random_state).standard_normal(shape))

    # The probabilities and quantiles above follow from a pair of maps between `u`, which is θ
    # stretched over the real line, and normal scores. Unlike a CDF and its inverse on θ's own
    # scale, they stay precise in both tails.

    @abstractmethod
    def to_normal(self, u: Floats) -> Array:
        """Φ⁻¹(CDF) at the unconstrained point `u`."""

    @abstractmethod
    def from_normal(self, z: Floats) -> Array:
        """The unconstrained quantile whose normal score is `z`."""

    @abstractmethod
    def log_density(self, u: Floats) -> Array:
        """The log density of `u`, Jacobian included."""

    def log_density_slope(self, u: Floats) -> Array:
        """The derivative of `log_density`, by a central difference where there is no formula."""
        step = 1e-5 * (self.from_normal(0.5) - self.from_normal(-0.5))
        rise = self.log_density(np.add(u, step)) - self.log_density(np.subtract(u, step))
        return rise / (2 * step)

    def quantile_at(self, z: Floats) -> Array:
        """The quantile of θ whose normal score is `z`."""
        return self.domain.constrain(self.from_normal(z))[()]

    def unconstrained_hdi(self, prob: float) -> shortest.Bounds:
        """The ends of `hdi`, as values of `u`."""
        return shortest.shortest_interval(self, prob, shortest.TILTS_FOR_ANY_SHAPE)

    def landmarks(self) -> Array:
        """Values of `u` across each peak of a single distribution that may have several.

        Evenly spaced quantiles step over a light component, so integrals look here too.
        """
        return np.empty(0)

    def average(self, function: quadrature.Integrand) -> Array:
        """E[function(u)] under a single distribution, by quadrature over normal scores."""
        edges = np.linspace(-_AVERAGED_SCORES, _AVERAGED_SCORES, 9)
        if any(self.domain.bounded):
            # A very weak prior crosses its whole interior within a sliver of the scores.
            edges = np.r_[edges, self.to_normal(np.linspace(-30, 30, 7))]
        landmarks = self.landmarks()
        if landmarks.size:
            edges = np.r_[edges, self.to_normal(landmarks)]

        def weighted(z: Array) -> Array:
            return function(self.from_normal(z)) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)

        return quadrature.integrate(weighted, np.clip(edges, -_AVERAGED_SCORES, _AVERAGED_SCORES))


@dataclass(frozen=True, eq=False, repr=False)
class Parametric(Distribution):
    """A distribution whose dataclass fields are arrays of parameters."""

    @property
    def parameters(self) -> Sequence[Array]:
        """The parameters in order, as arrays of one shape."""
        return np.broadcast_arrays(*(getattr(self, field.name) for field in fields(self)))

    def __repr__(self) -> str:
        shown = ", ".join(_plainly(parameter) for parameter in self.parameters)
        return f"{type(self).__name__}({shown})"

    def unconstrained_hdi(self, prob: float) -> shortest.Bounds:
        return shortest.shortest_interval(self, prob, shortest.TILTS_FOR_ONE_PEAK)

    def take(self, index: Index) -> Self:
        """Some of an array of distributions."""
        return type(self)(*(parameter[index] for parameter in self.parameters))

    @classmethod
    def stack(cls, members: Sequence[Self]) -> Self:
        """One distribution with the members along a new last axis."""
        columns = zip(*(member.parameters for member in members), strict=True)
        return cls(*(np.stack(column, axis=-1) for column in columns))

    def pymc_inputs(self) -> dict[str, Array]:
        """The parameters in order, by the names that they have as `pm.Data`."""
        pairs = zip(fields(self), self.parameters, strict=True)
        return {f"prior_{field.name}": np.array(value, dtype=float) for field, value in pairs}

    @staticmethod
    @abstractmethod
    def pymc(*parameters: Tensor) -> Tensor:
        """The unnamed PyMC distribution with these parameters, as a mixture's component."""


def _plainly(values: Array) -> str:
    """Six digits of each number, and only the ends of a long array."""
    return np.array2string(
        values,
        separator=", ",
        formatter={"all": "{:.6g}".format},
        threshold=10,
        max_line_width=sys.maxsize,
    )
