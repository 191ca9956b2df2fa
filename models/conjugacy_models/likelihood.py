"""How data arise given θ. A likelihood works with n and one sufficient statistic."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.numerics import quadrature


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
    discrete: ClassVar[bool] = True
    """Whether the statistic is a total of counts. If not, it is a mean."""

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

    def from_total(self, n: Any, total: Any) -> Data:
        n, total = np.asarray(n, dtype=float), np.asarray(total, dtype=float)
        return Data(n, total if self.discrete else total / np.where(n > 0, n, 1))

    def mle(self, data: Data) -> Array:
        n = np.where(data.n > 0, data.n, np.nan)
        return data.statistic / n if self.discrete else data.statistic + 0 * n

    def pool(self, first: Data, second: Data) -> Data:
        totals = [data.statistic * (1 if self.discrete else data.n) for data in (first, second)]
        return self.from_total(first.n + second.n, totals[0] + totals[1])

    def locate(self, data: Data) -> tuple[Array, Array]:
        """Roughly the centre and scale of the likelihood in `u`, finite even for a count of 0."""
        if self.discrete:
            size, theta = data.n + 1, (data.statistic + 0.5) / (data.n + 1)
        else:
            size, theta = np.where(data.n > 0, data.n, 1), data.statistic
        u = self.domain.unconstrain(theta)
        return u, np.sqrt(self.unit_variance(theta) / size) * np.exp(-self.domain.log_jacobian(u))

    def window(self, n: Any, theta: Any) -> tuple[Array, Array]:
        """The range of the statistic outside which there is less than 1e-20 of probability."""
        if self.discrete:
            reach = 10 * np.sqrt(n * self.unit_variance(theta)) + 35
            most = n * self.domain.upper if self.domain.bounded[1] else np.inf
            low, high = np.floor(n * theta - reach), np.ceil(n * theta + reach)
            return np.maximum(low, 0), np.where(n > 0, np.minimum(high, most), 0)
        reach = 10 * np.sqrt(self.unit_variance(theta) / np.maximum(n, 1))
        return theta - reach, theta + reach

    def spanning_edges(self, n: float, source: Distribution, reach: int = 8) -> Array:
        """Statistics that span the outcomes when θ is within `reach` normal scores of a source."""
        low, high = self.window(n, source.quantile_at(np.arange(-reach, reach + 1.0)))
        edges = [*low[: reach + 1], *(low + high) / 2, *high[reach:]]
        low, high = self.window(n, source.domain.constrain(np.sort(source.landmarks())))
        covered = -np.inf
        for start, end in zip(low, high, strict=True):
            middle = (start + end) / 2
            if covered < middle < np.inf:  # landmarks within one window need no edges of their own
                edges += [start, np.round(middle) if self.discrete else middle, end]
                covered = (middle + end) / 2
        return np.array(edges)

    def total(self, function: quadrature.Integrand, edges: Array) -> Array:
        """Sum or integrate over the statistic."""
        if self.discrete:
            return quadrature.sum_over_integers(function, edges)
        return quadrature.integrate(function, edges)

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
