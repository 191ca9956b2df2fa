"""Groups whose θ share a conjugate prior, which is itself learned from them.

A family states that prior through a `location` (its mean, unconstrained) and a positive
`spread` with a flat hyperprior. The groups' θ are integrated out of the model for those two,
which removes the funnel that makes hierarchical models hard to sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distribution import Parametric
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.mixture_distribution import MixtureDistribution

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class Population(ABC):
    """A family's hierarchical model. `xp` is NumPy or `pytensor.tensor`."""

    likelihood: Likelihood
    hyperprior: ClassVar[str]

    @abstractmethod
    def improper_because(self, data: Data) -> str | None: ...

    @abstractmethod
    def strength(self, location: Any, spread: Any) -> Array: ...

    @abstractmethod
    def log_marginal(self, location: Any, spread: Any, data: Data, xp: Any = np) -> Any:
        """Each group's log likelihood with its θ integrated out, up to a constant."""

    @abstractmethod
    def given(self, location: Array, spread: Array, data: Data) -> Parametric:
        """The groups' posteriors at these hyperparameters."""

    def log_hyperprior(self, location: Any, xp: Any = np) -> Any:
        return 0 * location


class Grid(NamedTuple):
    """Quadrature nodes for the hyperparameters' posterior."""

    location: Array
    spread: Array
    log_weights: Array


def _climb(function: Callable[[Array], Array], centre: Array, scale: Array) -> tuple[Array, Array]:
    """The peak and width of each log density, by Newton steps on differences."""
    for _ in range(100):
        left, middle, right = (function(centre + side * scale) for side in (-1, 0, 1))
        bend = np.maximum(2 * middle - left - right, 1 / 16)
        step = np.clip((right - left) / (2 * bend), -4, 4)
        resize = np.clip(bend**-0.25, 1 / 4, 2)
        centre, scale = centre + step * scale * 0.8, scale * resize
        if max(np.abs(step).max(), np.abs(resize - 1).max()) < 0.05:
            break
    return centre, scale


@dataclass(frozen=True)
class Hierarchy:
    population: Population
    data: Data

    def __post_init__(self) -> None:
        if reason := self.population.improper_because(self.data):
            raise ValueError(
                f"the prior cannot be learned from these data. With the hyperprior "
                f"{self.population.hyperprior} the posterior is improper: {reason}"
            )

    @cached_property
    def _distinct(self) -> tuple[Data, Array]:
        pairs, repeats = np.unique(self.data.n + 1j * self.data.statistic, return_counts=True)
        return Data(pairs.real, pairs.imag), repeats.astype(float)

    @cached_property
    def _rough(self) -> tuple[float, float, float]:
        """From the data alone: the groups' centre, the noise of one, and a scale for the spread."""
        centres, scales = self.population.likelihood.locate(self.data)
        return (
            float(np.median(centres)),
            float(np.median(scales)),
            float(np.hypot(centres.std(), np.median(scales))),
        )

    def _log_likelihood(self, location: Array, spread: Array) -> Array:
        data, repeats = self._distinct
        location, spread = np.broadcast_arrays(location, spread)
        pieces = 1 + location.size * repeats.size // 500_000
        pairs = zip(
            *(np.array_split(a.reshape(-1, 1), pieces) for a in (location, spread)), strict=True
        )
        with np.errstate(all="ignore"):  # the search probes far beyond where the mass is
            values = np.concatenate(
                [self.population.log_marginal(a, b, data) @ repeats for a, b in pairs]
            )
        return np.where(np.isfinite(values), values, -1e300).reshape(location.shape)

    def _log_posterior(self, location: Array, log_spread: Array) -> Array:
        likelihood = self._log_likelihood(location, np.exp(log_spread))
        return likelihood + self.population.log_hyperprior(location) + log_spread

    def _slices(self, log_spread: Array) -> tuple[Array, Array, Array]:
        """At each spread: the location's centre and scale, and roughly the log mass."""
        start, noise, _ = self._rough
        centre, scale = _climb(
            lambda location: self._log_posterior(location, log_spread),
            np.full(log_spread.shape, start),
            np.full(log_spread.shape, noise),
        )
        return centre, scale, self._log_posterior(centre, log_spread) + np.log(scale)

    @cached_property
    def grid(self) -> Grid:
        """The trapezoid rule on axes stretched by sinh, which converges exponentially."""
        scan = np.log(self._rough[2]) + np.arange(-16.0, 5.0)
        mass = self._slices(scan)[2]
        peak, width = _climb(lambda v: self._slices(v)[2], scan[[mass.argmax()]], np.array([0.5]))
        step = 0.1 if self._distinct[1].size <= 300 else 0.2
        reach = np.arcsinh(25 / (2 * min(width[0], 1)))
        outer = np.arange(-reach, reach, 2 * step)
        log_spread = peak + 2 * min(width[0], 1) * np.sinh(outer)
        centre, scale, mass = self._slices(log_spread)
        keep = mass > mass.max() - 25
        outer, log_spread, centre, scale = (
            a[keep, None] for a in (outer, log_spread, centre, scale)
        )
        # Staggered rows smooth the groups' CDFs where the spread is less than the nodes' spacing.
        inner = np.arange(-2.7, 2.7, step) + step * (np.arange(len(outer))[:, None] * 0.618034 % 1)
        location = centre + 2 * scale * np.sinh(inner)
        cell = np.log(np.cosh(outer) * scale * np.cosh(inner))
        log_weights = self._log_posterior(location, log_spread) + cell
        keep = log_weights > log_weights.max() - 20
        spread = np.broadcast_to(np.exp(log_spread), location.shape)
        return Grid(location[keep], spread[keep], scipy.special.log_softmax(log_weights[keep]))

    def posterior(self, data: Data) -> MixtureDistribution:
        """The posteriors of some of the groups, averaged over the hyperparameters."""
        location, spread, log_weights = self.grid
        given = self.population.given(location, spread, Data(*(a[:, None] for a in data)))
        return MixtureDistribution(given, np.broadcast_to(log_weights, (data.n.size, spread.size)))

    def modes(self, data: Data) -> Array:
        """The peak of each group's marginal posterior within its bulk, to about 0.1 sd.

        A peak that is smooth in truth is ragged between the nodes, so a parabola is fitted to it.
        """
        posterior = self.posterior(data)
        domain, mean, sd = posterior.domain, posterior.mean(), posterior.std()
        steps = np.linspace(-2, 2, 17)[:, None]
        edges = np.clip(mean + sd * steps, domain.lower, domain.upper)
        heights = np.diff(posterior.cdf(edges), axis=0) / np.maximum(np.diff(edges, axis=0), 1e-300)
        groups, best = np.arange(mean.size), np.clip(heights.argmax(axis=0), 1, len(heights) - 2)
        left, middle, right = (heights[best + side, groups] for side in (-1, 0, 1))
        shift = np.clip((right - left) / np.maximum(2 * (2 * middle - left - right), 1e-300), -1, 1)
        peak = mean + sd * (steps[best, 0] + (0.5 + shift) * 0.25)
        at_end = [edges[best, groups] <= domain.lower, edges[best + 1, groups] >= domain.upper]
        return np.select(at_end, posterior.support(), peak)

    def shrinkage(self, n: Array) -> Array:
        strength = self.population.strength(self.grid.location, self.grid.spread)
        return (1 / (1 + n[:, None] / strength)) @ np.exp(self.grid.log_weights)

    def empirical_bayes(self) -> tuple[float, float]:
        """The location and spread of greatest marginal likelihood. The spread may be 0."""
        grid, (_, noise, _) = self.grid, self._rough
        best = self._log_likelihood(grid.location, grid.spread).argmax()
        location, spread = grid.location[best], grid.spread[best]
        least = 1e-7 * min(self.population.likelihood.locate(self.data)[1].min(), spread)

        def loss(x: Array) -> float:
            at = np.array(location + noise * x[0]), np.array(np.hypot(spread * x[1], least))
            return -float(self._log_likelihood(*at))

        simplex = {"initial_simplex": [[0, 1], [0.1, 1], [0, 1.2]], "xatol": 1e-7, "fatol": 1e-7}
        found = scipy.optimize.minimize(loss, [0, 1], method="Nelder-Mead", options=simplex)
        shift, stretch = found.x
        pooled = loss(np.array([shift, 0])) <= found.fun + 1e-6
        return float(location + noise * shift), 0.0 if pooled else float(abs(spread * stretch))

    def unscale(self, scaled_location: Any, log_spread: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """From what is sampled: the location, the spread, and the location's unit."""
        centre, noise, spread_unit = self._rough
        spread = spread_unit * xp.exp(log_spread)
        # The location's uncertainty grows with the groups' variance about it; divide that out.
        likelihood, domain = self.population.likelihood, self.population.likelihood.domain
        one = likelihood.unit_variance(domain.constrain(centre)) / np.exp(
            2 * domain.log_jacobian(np.array(centre))
        )
        between = float(one) / self.population.strength(centre, spread)
        if any(domain.bounded):  # a bounded range stops that growth
            between = between / (1 + between / 2)
        unit = xp.sqrt((noise**2 + between) / self.data.n.size)
        return centre + unit * scaled_location, spread, unit

    def to_pymc(self) -> "pm.Model":
        """The model for the hyperparameters, in the coordinates that `unscale` takes."""
        import pymc as pm
        import pytensor.tensor as pt

        data, repeats = self._distinct
        with pm.Model(model=None) as model:
            sampled = pm.Flat("scaled_location"), pm.Flat("log_spread")
            location, spread, unit = self.unscale(*sampled, pt)
            jacobian = pt.log(unit) + sampled[1]
            pm.Potential("hyperprior", self.population.log_hyperprior(location, pt) + jacobian)
            groups = self.population.log_marginal(location, spread, data, pt)
            pm.Potential("groups", pt.sum(groups * repeats))
        return model
