"""Groups whose θ share a conjugate prior, which is itself learned from them.

A family states that prior through a `location` (its mean, unconstrained) and a positive
`spread` with a flat hyperprior. The groups' θ are integrated out of the model for those two,
which removes the funnel that makes hierarchical models hard to sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.distributions.mixture import MixtureDistribution
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.numerics.arrays import distinct_pairs, slices
from conjugacy_models.priors.hyperposterior import Grid, Hyperposterior, Row, peak_allowance

if TYPE_CHECKING:
    import pymc as pm

_NO_SPREAD = 1e-6  # as a share of the least spread that the data could show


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

    @abstractmethod
    def place(self, score: Any, mean: Any, spread: Any, pool: "Pool", xp: Any = np) -> "Placed":
        """The location that is about `score` sds from the groups' weighted mean."""

    def scatter(self, location: Array, spread: Array) -> Array:
        """Roughly the sd of θ about the location, on the location's scale."""
        return spread

    def log_hyperprior(self, location: Any, xp: Any = np) -> Any:
        return 0 * location


class Pool(NamedTuple):
    """What the groups together say of the location, at some spread."""

    groups: int
    worth: Any
    """Their worth in observations, which falls as the spread grows."""


class Placed(NamedTuple):
    location: Any
    slope: Any
    """The location's derivative by what is sampled."""


class _SizeClasses(NamedTuple):
    """Groups of similar n, added up."""

    groups: Array
    n: Array
    total: Array


class _Fit(NamedTuple):
    log_likelihood: float
    location: float
    spread: float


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
    def _size_classes(self) -> _SizeClasses:
        n = self.data.n
        _, classes = np.unique(np.round(4 * np.log(n)), return_inverse=True)
        totals = n * self.population.likelihood.mle(self.data)
        return _SizeClasses(
            np.bincount(classes), np.bincount(classes, n), np.bincount(classes, totals)
        )

    @cached_property
    def _pooled_location(self) -> float:
        mean = self._size_classes.total.sum() / self.data.n.sum()
        return float(self.population.likelihood.domain.unconstrain(mean))

    @cached_property
    def _spread_range(self) -> tuple[float, float]:
        """From the data alone: a spread too small for them to show, and one that spans them."""
        likelihood = self.population.likelihood
        least = np.sqrt(self.population.strength(self._pooled_location, 1.0) / self.data.n.sum())
        centres, scales = likelihood.locate(self.data)
        return float(least), float(max(np.ptp(centres) + scales.max(), least))

    def _log_likelihood(self, location: Array | float, spread: Array | float) -> Array:
        data, repeats = self._distinct
        locations, spreads = np.broadcast_arrays(location, spread)
        values = np.empty(locations.size)
        for part in slices(locations.size, repeats.size):
            at = locations.reshape(-1, 1)[part], spreads.reshape(-1, 1)[part]
            with np.errstate(all="ignore"):  # the search probes far beyond where the mass is
                values[part] = self.population.log_marginal(*at, data) @ repeats
        return np.where(np.isfinite(values), values, -1e100).reshape(locations.shape)

    def _log_posterior(self, location: Array, spread: Array) -> Array:
        return self._log_likelihood(location, spread) + self.population.log_hyperprior(location)

    @cached_property
    def _hyperposterior(self) -> Hyperposterior:
        least, most = self._spread_range
        n = self.data.n
        # Among many groups, small spreads hold little of the mass and can do with fewer rows.
        effective_groups = n.sum() ** 2 / np.sum(n**2)
        unit = least * effective_groups**0.125
        return Hyperposterior(
            log_density=self._log_posterior,
            scatter=self.population.scatter,
            start=self._pooled_location,
            unit=unit,
            widest=max(most, unit),
            largest_scale=0.8 if any(self.population.likelihood.domain.bounded) else np.inf,
        )

    @property
    def grid(self) -> Grid:
        return self._hyperposterior.grid

    def posterior(self, data: Data) -> MixtureDistribution:
        """The posteriors of some of the groups, averaged over the hyperparameters."""
        location, spread, log_weights = self.grid
        given = self.population.given(location, spread, Data(*(a[:, None] for a in data)))
        return MixtureDistribution(given, np.broadcast_to(log_weights, (data.n.size, spread.size)))

    def modes(self, data: Data) -> Array:
        """The highest point of each group's marginal posterior.

        With a count of 0 the density is always infinite at 0, if only in a spike of no mass.
        So an end is judged by the density a thousandth of the way from it to the mean.
        """
        posterior = self.posterior(data)
        # The nodes at one spread blend into a single bump.
        _, row_starts = np.unique(self.grid.spread, return_index=True)
        return posterior.mode(end_margin=1e-3, bump_starts=row_starts)

    def shrinkage(self, n: Array) -> Array:
        strength = self.population.strength(self.grid.location, self.grid.spread)
        return (strength / (strength + n[:, None])) @ np.exp(self.grid.log_weights)

    def mean_quantiles(self, levels: Sequence[float]) -> Array:
        """Posterior quantiles of the learned prior's mean. The grid's nodes are too coarse."""
        locations = self._hyperposterior.quantiles(lambda location, _: location, levels)
        return self.population.likelihood.domain.constrain(locations)

    def strength_quantiles(self, levels: Sequence[float]) -> Array:
        """Posterior quantiles of what the learned prior is worth in observations."""
        return self._hyperposterior.quantiles(self.population.strength, levels)

    def empirical_bayes(self) -> tuple[float, float]:
        """The location and spread of greatest marginal likelihood. The spread may be 0."""
        hyperposterior = self._hyperposterior
        starts = [*self._summits(hyperposterior.scan), *self._summits(hyperposterior.rows)]
        best = max(self._maximise_from(row) for row in starts)
        pooled = self._log_likelihood(self._pooled_location, _NO_SPREAD * hyperposterior.unit)
        if pooled >= best.log_likelihood - 1e-6:
            return self._pooled_location, 0.0
        return best.location, best.spread

    def _summits(self, rows: list[Row]) -> list[Row]:
        """The rows near which the likelihood may be greatest."""
        spreads = self._hyperposterior.spread_at(np.array([row.position for row in rows]))
        heights = self._log_likelihood(np.array([row.peak for row in rows]), spreads)
        is_peak = heights == scipy.ndimage.maximum_filter1d(heights, 3)
        # The margin is for the hyperprior, which moves a row's peak off the likelihood's.
        may_win = heights + peak_allowance(heights) > heights.max() - 3
        return [rows[i] for i in np.flatnonzero(is_peak & may_win)]

    def _maximise_from(self, row: Row) -> _Fit:
        hyperposterior = self._hyperposterior

        def fit_at(offset: Array) -> _Fit:
            location = row.peak + row.scale * offset[0]
            spread = hyperposterior.spread_at(row.position + row.step * offset[1])
            spread = np.hypot(spread, _NO_SPREAD * hyperposterior.unit)
            height = self._log_likelihood(location, spread)
            return _Fit(float(height), float(location), float(spread))

        found = scipy.optimize.minimize(
            lambda offset: -fit_at(offset).log_likelihood,
            [0, 0],
            method="Nelder-Mead",
            options={"initial_simplex": [[0, 0], [0.5, 0], [0, 0.3]], "xatol": 1e-5, "fatol": 1e-4},
        )
        return fit_at(found.x)

    def unscale(self, scaled_location: Any, log_spread: Any, xp: Any = np) -> tuple[Any, Any, Any]:
        """From what is sampled: the location, the spread, and the location's unit.

        The map uses the data alone, and not the quadrature that MCMC is to check. It follows the
        location's centre and sd along the spread, so that a chain can jump from mode to mode.
        """
        least, most = self._spread_range
        # Chains start between −2 and 2, which should reach the modes at either end.
        stretch = max(np.log(most / least) / 4, 1)
        spread = np.sqrt(least * most) * xp.exp(stretch * log_spread)
        classes = self._size_classes
        strength = self.population.strength(self._pooled_location, spread)[..., None]
        discount = 1 / (1 + classes.n / classes.groups / strength)
        worth = xp.sum(discount * classes.n, axis=-1)
        mean = xp.sum(discount * classes.total, axis=-1) / worth
        pool = Pool(self.data.n.size, worth)
        placed = self.population.place(scaled_location, mean, spread, pool, xp)
        return placed.location, spread, placed.slope

    def to_pymc(self) -> "pm.Model":
        """The model for the hyperparameters, in the coordinates that `unscale` takes."""
        import pymc as pm
        import pytensor.tensor as pt

        data, repeats = self._distinct
        with pm.Model(model=None) as model:
            # SMC must start from a proper distribution. Its density is divided out again.
            sampled = [pm.Logistic(name, 0, 1) for name in ("scaled_location", "log_spread")]
            starting = sum(pm.logp(pm.Logistic.dist(0, 1), value) for value in sampled)
            location, spread, unit = self.unscale(sampled[0], sampled[1], pt)
            jacobian = pt.log(unit) + pt.log(spread)
            hyperprior = self.population.log_hyperprior(location, pt)
            pm.Potential("hyperprior", hyperprior + jacobian - starting)
            groups = self.population.log_marginal(location, spread, data, pt)
            pm.Potential("groups", pt.sum(groups * repeats))
        return model
