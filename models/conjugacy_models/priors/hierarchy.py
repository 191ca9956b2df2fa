"""Groups whose θ share a conjugate prior, which is itself learned from them.

A family states that prior through a `location` (its mean, unconstrained) and a positive
`spread` with a flat hyperprior. The groups' θ are integrated out of the model for those two,
which removes the funnel that makes hierarchical models hard to sample.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats, Tensor
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.distributions.mixture import MixtureDistribution
from conjugacy_models.likelihood import NO_DATA, Data, ScalarLikelihood
from conjugacy_models.numerics.arrays import Namespace, batch_slices, distinct_pairs, items_at_once
from conjugacy_models.numerics.roots import solve_increasing
from conjugacy_models.priors.hyperposterior import Grid, Hyperposterior, Row, peak_allowance

if TYPE_CHECKING:
    import pymc as pm

_NO_SPREAD = 1e-6  # as a share of the least spread that the data could show
_IMPOSSIBLE = -1e100  # a log likelihood that an optimiser can still compare
_TIE = 1e-6  # in log likelihood
_HYPERPRIOR_MARGIN = 3  # in log likelihood: the hyperprior moves a row's peak off the likelihood's
_SIZE_CLASSES_A_LOG = 4
_LARGEST_BOUNDED_SCALE = 0.8  # on a log or a logit scale
_END_MARGIN = 1e-3


@dataclass(frozen=True)
class Population(ABC):
    """A family's hierarchical model. `xp` is NumPy or `pytensor.tensor`."""

    likelihood: ScalarLikelihood
    hyperprior: ClassVar[str]

    @abstractmethod
    def improper_because(self, data: Data) -> str | None:
        """Why these data give no proper posterior, or None if they do give one."""

    @abstractmethod
    def strength(self, location: Tensor, spread: Tensor) -> Array:
        """What the shared prior is worth in observations."""

    @abstractmethod
    def log_marginal(
        self, location: Tensor, spread: Tensor, data: Data, xp: Namespace = np
    ) -> Tensor:
        """Each group's log likelihood with its θ integrated out, up to a constant."""

    @abstractmethod
    def given(self, location: Array, spread: Array, data: Data) -> Parametric:
        """The groups' posteriors at these hyperparameters."""

    @abstractmethod
    def place(
        self, score: Tensor, mean: Tensor, spread: Tensor, pool: "Pool", xp: Namespace = np
    ) -> "Placed":
        """The location that is about `score` sds from the groups' weighted mean."""

    def scatter(self, location: Array, spread: Array) -> Array:
        """Roughly the sd of θ about the location, on the location's scale."""
        return spread

    def log_hyperprior(self, location: Tensor, xp: Namespace = np) -> Tensor:
        return 0 * location


class Pool(NamedTuple):
    """What the groups together say of the location, at some spread."""

    groups: int
    worth: Tensor
    """Their worth in observations, which falls as the spread grows."""


class Placed(NamedTuple):
    location: Tensor
    slope: Tensor
    """The location's derivative by what is sampled."""


class Hyperparameters(NamedTuple):
    location: float
    spread: float


class Unscaled(NamedTuple):
    """The hyperparameters at a point of what is sampled."""

    location: Tensor
    spread: Tensor
    unit: Tensor
    """The location's derivative by what is sampled."""


class _Distinct(NamedTuple):
    data: Data
    repeats: Array


class _SpreadRange(NamedTuple):
    """From the data alone: a spread too small for them to show, and one that spans them."""

    least: float
    most: float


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
    def _distinct(self) -> _Distinct:
        pairs = distinct_pairs(self.data.n, self.data.statistic)
        return _Distinct(Data(pairs.left, pairs.right), pairs.repeats.astype(float))

    @cached_property
    def _size_classes(self) -> _SizeClasses:
        n = self.data.n
        _, classes = np.unique(np.round(_SIZE_CLASSES_A_LOG * np.log(n)), return_inverse=True)
        totals = n * self.population.likelihood.mle(self.data)
        return _SizeClasses(
            groups=np.bincount(classes),
            n=np.bincount(classes, n),
            total=np.bincount(classes, totals),
        )

    @cached_property
    def _pooled_location(self) -> float:
        mean = self._size_classes.total.sum() / self.data.n.sum()
        return float(self.population.likelihood.domain.unconstrain(mean))

    @cached_property
    def _spread_range(self) -> _SpreadRange:
        likelihood = self.population.likelihood
        least = np.sqrt(self.population.strength(self._pooled_location, 1.0) / self.data.n.sum())
        centres, scales = likelihood.locate(self.data)
        most = max(np.ptp(centres) + scales.max(), least)
        return _SpreadRange(float(least), float(most))

    def _log_likelihood(self, location: Floats, spread: Floats) -> Array:
        data, repeats = self._distinct
        locations, spreads = np.broadcast_arrays(location, spread)
        values = np.empty(locations.size)
        for part in batch_slices(locations.size, items_at_once(repeats.size)):
            with np.errstate(all="ignore"):  # the search probes far beyond where the mass is
                each = self.population.log_marginal(
                    locations.reshape(-1, 1)[part], spreads.reshape(-1, 1)[part], data
                )
                values[part] = each @ repeats
        return np.where(np.isfinite(values), values, _IMPOSSIBLE).reshape(locations.shape)

    def _log_posterior(self, location: Array, spread: Array) -> Array:
        return self._log_likelihood(location, spread) + self.population.log_hyperprior(location)

    @cached_property
    def _hyperposterior(self) -> Hyperposterior:
        least, most = self._spread_range
        n = self.data.n
        # Among many groups, small spreads hold little of the mass and can do with fewer rows.
        effective_groups = n.sum() ** 2 / np.sum(n**2)
        unit = least * effective_groups**0.125
        is_bounded = any(self.population.likelihood.domain.bounded)
        return Hyperposterior(
            log_density=self._log_posterior,
            scatter=self.population.scatter,
            start=self._pooled_location,
            unit=unit,
            widest=max(most, unit),
            largest_scale=_LARGEST_BOUNDED_SCALE if is_bounded else np.inf,
        )

    @property
    def grid(self) -> Grid:
        return self._hyperposterior.grid

    @cached_property
    def coarse_grid(self) -> Grid:
        """For comparing groups. The more they are, the less the location's doubt matters."""
        nodes_a_row = int(np.clip(np.ceil(20 / np.sqrt(self.data.n.size)), 2, 8))
        return self._hyperposterior.coarse_grid(nodes_a_row)

    def posterior(self, data: Data) -> MixtureDistribution:
        """The posteriors of some of the groups, averaged over the hyperparameters."""
        grid = self.grid
        groups = Data(data.n[:, None], data.statistic[:, None])
        given = self.population.given(grid.location, grid.spread, groups)
        log_weights = np.broadcast_to(grid.log_weights, (data.n.size, grid.spread.size))
        return MixtureDistribution(given, log_weights)

    def modes(self, data: Data) -> Array:
        """The highest point of each group's marginal posterior.

        With a count of 0 the density is always infinite at 0, if only in a spike of no mass.
        So an end is judged by the density a thousandth of the way from it to the mean.
        """
        posterior = self.posterior(data)
        # The nodes at one spread blend into a single bump.
        _, row_starts = np.unique(self.grid.spread, return_index=True)
        return posterior.mode(end_margin=_END_MARGIN, bump_starts=row_starts)

    def shrinkage(self, n: Array) -> Array:
        """The weight of the shared prior in the estimate for a group of each size."""
        strength = self.population.strength(self.grid.location, self.grid.spread)
        return (strength / (strength + n[:, None])) @ np.exp(self.grid.log_weights)

    def mean_quantiles(self, levels: Sequence[float]) -> Array:
        """Posterior quantiles of the learned prior's mean. The grid's nodes are too coarse."""
        locations = self._hyperposterior.quantiles(lambda location, _: location, levels)
        return self.population.likelihood.domain.constrain(locations)

    def sd_quantiles(self, levels: Sequence[float]) -> Array:
        """Posterior quantiles of the learned prior's sd, on the scale of θ."""

        def sd(location: Array, spread: Array) -> Array:
            with np.errstate(over="ignore", divide="ignore"):  # far out in a rate's long tail
                return self.population.given(location, spread, NO_DATA).std()

        return self._hyperposterior.quantiles(sd, levels)

    def new_group_cdf(self, u: Array) -> Array:
        """Of the θ of a further group, for which there are no data, on the unconstrained scale."""
        grid = self.grid
        with np.errstate(over="ignore", divide="ignore"):
            priors = self.population.given(grid.location, grid.spread, NO_DATA)
            return scipy.special.ndtr(priors.to_normal(u[:, None])) @ np.exp(grid.log_weights)

    def new_group_points(self, levels: Array) -> Array:
        """The inverse of `new_group_cdf`."""
        # A mixture's own search starts from its mean, which is infinite with few groups.
        start = np.full(levels.size, self._pooled_location)
        scale = np.full(levels.size, self._spread_range.least)
        return solve_increasing(lambda u, i: self.new_group_cdf(u) - levels[i], start, scale)

    def new_group_quantiles(self, levels: Sequence[float]) -> Array:
        return self.population.likelihood.domain.constrain(self.new_group_points(np.array(levels)))

    def strength_quantiles(self, levels: Sequence[float]) -> Array:
        """Posterior quantiles of what the learned prior is worth in observations."""

        def weakness(location: Array, spread: Array) -> Array:
            """Unlike the strength, it is linear in the spread near 0."""
            return self.population.strength(location, spread) ** -0.5

        with np.errstate(over="ignore", divide="ignore"):  # far out in a rate's long tail
            return self._hyperposterior.quantiles(weakness, [1 - level for level in levels]) ** -2

    def empirical_bayes(self) -> Hyperparameters:
        """The location and spread of greatest marginal likelihood. The spread may be 0."""
        hyperposterior = self._hyperposterior
        starts = [*self._summits(hyperposterior.scan), *self._summits(hyperposterior.rows)]
        best = max(self._maximise_from(row) for row in starts)
        pooled = self._log_likelihood(self._pooled_location, _NO_SPREAD * hyperposterior.unit)
        if pooled >= best.log_likelihood - _TIE:
            return Hyperparameters(self._pooled_location, spread=0.0)
        return Hyperparameters(best.location, best.spread)

    def _summits(self, rows: list[Row]) -> list[Row]:
        """The rows near which the likelihood may be greatest."""
        spreads = self._hyperposterior.spread_at(np.array([row.position for row in rows]))
        heights = self._log_likelihood(np.array([row.peak for row in rows]), spreads)
        is_peak = heights == scipy.ndimage.maximum_filter1d(heights, 3)
        may_win = heights + peak_allowance(heights) > heights.max() - _HYPERPRIOR_MARGIN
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

    def unscale(self, scaled_location: Tensor, log_spread: Tensor, xp: Namespace = np) -> Unscaled:
        """The hyperparameters, from the coordinates that are sampled.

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
        return Unscaled(placed.location, spread, unit=placed.slope)

    def to_pymc(self) -> "pm.Model":
        """The model for the hyperparameters, in the coordinates that `unscale` takes."""
        import pymc as pm
        import pytensor.tensor as pt

        data, repeats = self._distinct
        with pm.Model(model=None) as model:
            # SMC must start from a proper distribution. Its density is divided out again.
            scaled_location = pm.Logistic("scaled_location", 0, 1)
            log_spread = pm.Logistic("log_spread", 0, 1)
            sampled = (scaled_location, log_spread)
            starting = sum(pm.logp(pm.Logistic.dist(0, 1), value) for value in sampled)
            location, spread, unit = self.unscale(scaled_location, log_spread, pt)
            jacobian = pt.log(unit) + pt.log(spread)
            hyperprior = self.population.log_hyperprior(location, pt)
            pm.Potential("hyperprior", hyperprior + jacobian - starting)
            groups = self.population.log_marginal(location, spread, data, pt)
            pm.Potential("groups", pt.sum(groups * repeats))
        return model
