"""How data arise given θ. A likelihood works with n and one sufficient statistic."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.arithmetic import bisect


class Data(NamedTuple):
    n: Array
    statistic: Array


NO_DATA = Data(np.zeros(()), np.zeros(()))


class Column(NamedTuple):
    kind: Literal["binary", "count", "real", "positive"]
    help: str


class Layout(NamedTuple):
    """One way to lay a family's data out in a table. Each column is named by a flag."""

    columns: Mapping[str, Column]
    contribution: Callable[..., tuple[Any, Array]]
    """From the columns: how many observations each row is worth, and their total."""
    row_is_group: bool = False
    at_most: tuple[str, str] | None = None
    """The first of these columns may not exceed the second."""
    implied: Callable[..., dict[str, float]] | None = None
    """From the columns: likelihood parameters that the user then need not give."""


@dataclass(frozen=True)
class Likelihood(ABC):
    domain: ClassVar[Support]
    statistic_name: ClassVar[str]
    layouts: ClassVar[tuple[Layout, ...]]
    discrete: ClassVar[bool]
    step: ClassVar[int]
    """The gap between neighbouring values of the statistic: 1 for a count, and 0 for a mean."""
    smooth_above_variance: ClassVar[float]
    """The variance of the total above which a sum over outcomes may be taken as an integral."""
    has_stated_noise: ClassVar[bool]
    """Whether the user states the noise's size, as opposed to its following from θ."""

    @abstractmethod
    def check_observations(self, x: Array) -> None: ...

    @abstractmethod
    def check_statistic(self, n: Array, statistic: Any) -> Array: ...

    @abstractmethod
    def unit_variance(self, theta: Any) -> Array:
        """The variance of one observation."""

    @abstractmethod
    def log_kernel(self, u: Any, data: Data) -> Array:
        """The terms of the statistic's log density that involve θ."""

    @abstractmethod
    def log_kernel_slope(self, u: Any, data: Data) -> Array: ...

    @abstractmethod
    def log_constant(self, data: Data) -> Array:
        """The remaining terms."""

    @abstractmethod
    def tails(self, data: Data, theta: Array) -> tuple[Array, Array]:
        """The probabilities of a statistic at most the given one, and above it."""

    @abstractmethod
    def simulate(self, rng: np.random.Generator, n: Any, theta: Array) -> Array:
        """One statistic for each θ."""

    @abstractmethod
    def observe(self, theta: Any, n: Any, statistic: Any) -> None:
        """Add the observed statistic to the current PyMC model."""

    @abstractmethod
    def observe_each(self, theta: Any, x: Array) -> None:
        """Add raw observations to the current PyMC model."""

    def density(self, data: Data, theta: Array) -> Array:
        return np.exp(
            self.log_kernel(self.domain.unconstrain(theta), data) + self.log_constant(data)
        )

    @abstractmethod
    def from_total(self, n: Floats, total: Floats) -> Data:
        """The data for n observations with this sum."""

    @abstractmethod
    def total_per_statistic(self, n: Floats) -> Floats:
        """The factor that turns the statistic into the sum of the observations."""

    @abstractmethod
    def mle(self, data: Data) -> Array:
        """The maximum-likelihood estimate, which is NaN without data."""

    @abstractmethod
    def expected_statistic(self, n: Floats, theta: Array) -> Array: ...

    @abstractmethod
    def nearest_possible(self, values: Array) -> Array:
        """Statistics or totals, rounded to whole numbers if they are counts."""

    @abstractmethod
    def is_possible_total(self, n: Floats, total: Array) -> Array:
        """Whether n observations can have this sum."""

    @abstractmethod
    def point_mass(self, u: Array, data: Data) -> Floats:
        """The probability of exactly this statistic."""

    @abstractmethod
    def log_area(self, data: Data) -> Array:
        """The log of the likelihood's integral over θ."""

    @abstractmethod
    def log_density_rounding(self, n: float) -> float:
        """How far rounding can move the log density of a statistic."""

    @abstractmethod
    def window(self, n: Floats, theta: Floats) -> tuple[Array, Array]:
        """The range of the statistic outside which there is less than 1e-20 of probability."""

    @abstractmethod
    def total(self, function: quadrature.Integrand, edges: Array) -> Array:
        """Sum or integrate over the statistic."""

    @abstractmethod
    def _padded(self, data: Data) -> tuple[Array, Array]:
        """A positive sample size, and an estimate of θ that is never on an end of its range."""

    def to_total(self, data: Data) -> Array:
        """The sum of the observations."""
        return data.statistic * self.total_per_statistic(data.n)

    def pool(self, first: Data, second: Data) -> Data:
        return self.from_total(first.n + second.n, self.to_total(first) + self.to_total(second))

    def typical_data(self, n: Floats, theta: Array) -> Data:
        """The possible data that are nearest to what θ leads one to expect."""
        return self.from_total(n, self.nearest_possible(n * theta))

    def nearest_observable(self, data: Data) -> Data:
        """Data that were discounted or weighted, as the nearest that could have been seen."""
        return Data(data.n, self.nearest_possible(data.statistic))

    def clip_for_simulation(self, n: Floats, theta: Array) -> Array:
        """θ, lowered where `simulate` would refuse it."""
        return theta

    def last_statistic(self, holds: Callable[[Array], Array], low: Array, high: Array) -> Array:
        """The last statistic from `low` to `high` at which a monotone condition holds.

        A count for which it never holds gives one less than `low`.
        """
        return bisect(
            lambda statistic: holds(np.maximum(statistic, low)),
            low - self.step,
            high + self.step,
            whole=self.step == 1,
        )

    def locate(self, data: Data) -> tuple[Array, Array]:
        """Roughly the centre and scale of the likelihood in `u`, finite even for a count of 0."""
        size, theta = self._padded(data)
        u = self.domain.unconstrain(theta)
        standard_error = np.sqrt(self.unit_variance(theta) / size)
        return u, standard_error * np.exp(-self.domain.log_jacobian(u))

    def spanning_edges(self, n: float, source: Distribution, reach: int = 8) -> Array:
        """Statistics that span the outcomes when θ is within `reach` normal scores of a source."""
        low, high = self.window(n, source.quantile_at(np.arange(-reach, reach + 1.0)))
        edges = [*low[: reach + 1], *(low + high) / 2, *high[reach:]]
        low, high = self.window(n, source.domain.constrain(np.sort(source.landmarks())))
        covered = -np.inf
        for start, end in zip(low, high, strict=True):
            middle = (start + end) / 2
            if covered < middle < np.inf:  # landmarks within one window need no edges of their own
                edges += [start, self.nearest_possible(middle), end]
                covered = (middle + end) / 2
        return np.array(edges)

    def read(self, x: Any, given: Mapping[str, Any]) -> Data:
        """Check data that come as raw observations `x`, or as `n` and the statistic."""
        if x is not None and not given:
            observations = np.atleast_1d(checks.finite("x", x))
            if observations.ndim > 1:
                raise ValueError(f"x must be one-dimensional, got shape {observations.shape}")
            self.check_observations(observations)
            return self.from_total(observations.size, observations.sum())
        if x is None and set(given) == {"n"} and not np.any(checks.counts("n", given["n"])):
            given = {**given, self.statistic_name: 0}
        if x is not None or set(given) != {"n", self.statistic_name}:
            names = ["x"] * (x is not None) + list(given)
            raise ValueError(
                f"give either the observations x, or both n and {self.statistic_name}; "
                f"got {', '.join(names) or 'neither'}"
            )
        n = checks.counts("n", given["n"])
        return Data(*np.broadcast_arrays(n, self.check_statistic(n, given[self.statistic_name])))


@dataclass(frozen=True)
class CountLikelihood(Likelihood):
    """The statistic is the sum of the observations, and a whole number."""

    discrete = True
    step = 1
    smooth_above_variance = 2500.0
    has_stated_noise = False

    def from_total(self, n: Floats, total: Floats) -> Data:
        return Data(np.asarray(n, dtype=float), np.asarray(total, dtype=float))

    def total_per_statistic(self, n: Floats) -> Floats:
        return 1

    def mle(self, data: Data) -> Array:
        return data.statistic / np.where(data.n > 0, data.n, np.nan)

    def expected_statistic(self, n: Floats, theta: Array) -> Array:
        return n * theta

    def nearest_possible(self, values: Array) -> Array:
        return np.round(values)

    def largest_count(self, n: Floats) -> Floats:
        return np.inf

    def is_possible_total(self, n: Floats, total: Array) -> Array:
        return (total == np.round(total)) & (total >= 0) & (total <= self.largest_count(n))

    def point_mass(self, u: Array, data: Data) -> Floats:
        return np.exp(self.log_kernel(u, data) + self.log_constant(data))

    def log_density_rounding(self, n: float) -> float:
        # A count's log probability is what is left of terms as large as n·log n.
        return 1e-7 + 1e-13 * n

    def window(self, n: Floats, theta: Floats) -> tuple[Array, Array]:
        reach = 10 * np.sqrt(n * self.unit_variance(theta)) + 35
        low = np.maximum(np.floor(n * theta - reach), 0)
        high = np.minimum(np.ceil(n * theta + reach), self.largest_count(n))
        return low, np.where(n > 0, high, 0)

    def total(self, function: quadrature.Integrand, edges: Array) -> Array:
        return quadrature.sum_over_integers(function, edges)

    def _padded(self, data: Data) -> tuple[Array, Array]:
        size = data.n + 1
        return size, (data.statistic + 0.5) / size


@dataclass(frozen=True)
class MeanLikelihood(Likelihood):
    """The statistic is the mean of the observations, and any real number."""

    discrete = False
    step = 0
    smooth_above_variance = 0.0
    has_stated_noise = True

    def from_total(self, n: Floats, total: Floats) -> Data:
        n = np.asarray(n, dtype=float)
        return Data(n, np.asarray(total, dtype=float) / np.where(n > 0, n, 1))

    def total_per_statistic(self, n: Floats) -> Floats:
        return n

    def mle(self, data: Data) -> Array:
        return np.where(data.n > 0, data.statistic, np.nan)[()]

    def expected_statistic(self, n: Floats, theta: Array) -> Array:
        return theta

    def nearest_possible(self, values: Array) -> Array:
        return values

    def is_possible_total(self, n: Floats, total: Array) -> Array:
        return np.full(np.shape(total), True)

    def point_mass(self, u: Array, data: Data) -> Floats:
        return 0.0

    def log_area(self, data: Data) -> Array:
        return np.zeros(data.n.shape)

    def log_density_rounding(self, n: float) -> float:
        return 1e-12

    def window(self, n: Floats, theta: Floats) -> tuple[Array, Array]:
        reach = 10 * np.sqrt(self.unit_variance(theta) / np.maximum(n, 1))
        return theta - reach, theta + reach

    def total(self, function: quadrature.Integrand, edges: Array) -> Array:
        return quadrature.integrate(function, edges)

    def _padded(self, data: Data) -> tuple[Array, Array]:
        return np.where(data.n > 0, data.n, 1), data.statistic
