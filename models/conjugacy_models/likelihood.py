"""How data arise, and the sufficient statistics to which they are reduced.

Any `Likelihood` reads data. A `ScalarLikelihood`, whose only unknown is θ, also has a density.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import Support
from conjugacy_models.layouts import Layout
from conjugacy_models.numerics import quadrature
from conjugacy_models.numerics.roots import bisect


class Data(NamedTuple):
    """One data set or an array of them, reduced to all that they say about θ."""

    n: Array
    statistic: Array


NO_DATA = Data(np.zeros(()), np.zeros(()))


class Sample(NamedTuple):
    """`Data` for Normal observations whose sd is unknown, so that their spread matters too."""

    n: Array
    statistic: Array
    """The mean."""
    scatter: Array
    """The sum of squares about the mean."""

    @classmethod
    def of(cls, data: "Data | Sample") -> "Sample":
        """Plain `Data` will do only where they have no spread to leave out, as in `NO_DATA`."""
        if isinstance(data, Sample):
            return data
        if np.any(data.n > 1):
            raise ValueError("this is not available for a model whose sd is unknown")
        return cls(data.n, data.statistic, np.zeros(np.shape(data.statistic)))

    @property
    def sd(self) -> Array:
        """With n − 1 as its divisor. It is 0 for a single observation."""
        return np.sqrt(self.scatter / np.maximum(self.n - 1, 1))

    @property
    def keywords(self) -> dict[str, Array]:
        return {"n": self.n, "mean": self.statistic, "sd": self.sd}

    @property
    def has_spread(self) -> Array:
        """Equal values have a little scatter, because their mean is rounded."""
        return self.sd > self.n * np.spacing(np.abs(self.statistic))


def select(data: Data, which: Array | slice) -> Data:
    """Some of an array of data sets. A `Sample` stays one."""
    return type(data)(*(array[which] for array in data))


class Tails(NamedTuple):
    """The probabilities of a statistic at most some value, and above it."""

    at_most: Array
    above: Array


class Window(NamedTuple):
    """The range of the statistic outside which there is less than 1e-20 of probability."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Likelihood(ABC):
    """What every likelihood offers: it checks a user's data, reduces them, and names them.

    Its dataclass fields are the parameters that the user states, such as a noise sd.
    """

    domain: ClassVar[Support]
    statistic_name: ClassVar[str]
    layouts: ClassVar[tuple[Layout, ...]]
    step: ClassVar[int]
    """The gap between neighbouring values of the statistic: 1 for a count, and 0 for a mean."""
    unknowns: ClassVar[tuple[str, ...]] = ("theta",)
    """By their names in the PyMC model, with θ first."""
    has_stated_noise: ClassVar[bool]
    """Whether the user states the noise's size, as opposed to its following from θ."""
    has_unknown_noise: ClassVar[bool] = False
    """Whether the noise's size is a second unknown, so that the data are a `Sample`."""

    # What each likelihood provides.

    @property
    @abstractmethod
    def scalar(self) -> "ScalarLikelihood":
        """Itself, for work that needs θ to be the only unknown. Any other refuses that work."""

    @abstractmethod
    def check_observations(self, x: Array) -> None: ...

    @abstractmethod
    def mle(self, data: Data) -> Array:
        """The maximum-likelihood estimate, which is NaN without data."""

    @abstractmethod
    def from_sums(self, n: Array, total: Array, scatter: Array) -> Data:
        """The data for n observations with this sum, and this sum of squares about their mean."""

    @abstractmethod
    def _summarise(self, observations: Array) -> Data: ...

    @abstractmethod
    def _read_summary(self, given: Mapping[str, Numbers]) -> Data: ...

    # Reading and naming data.

    @classmethod
    def statistic_names(cls) -> tuple[str, ...]:
        """The keywords that summarise a data set, besides n."""
        return (cls.statistic_name,)

    def check_sizes(
        self, name: str, values: object, *, may_be_0: bool = True, most: float = checks.MAX_N
    ) -> Array:
        """Sample sizes, which are integers unless the family allows a fraction and one has it."""
        return checks.counts(name, values, 0 if may_be_0 else 1, most).astype(np.int64)

    def check_size(
        self, name: str, value: object, *, may_be_0: bool = True, most: float = checks.MAX_N
    ) -> float:
        size = checks.number(name, value)
        return self.check_sizes(name, size, may_be_0=may_be_0, most=most).item()

    def read(self, x: Numbers | None, summary: Mapping[str, Numbers | None]) -> Data:
        """Check data that come as raw observations `x`, or as `n` and the statistic."""
        given = {name: value for name, value in summary.items() if value is not None}
        if x is None:
            return self._read_summary(given)
        if given:
            raise self.wrong_keywords(["x", *given])
        observations = np.atleast_1d(checks.finite("x", x))
        if observations.ndim > 1:
            raise ValueError(f"x must be one-dimensional, got shape {observations.shape}")
        self.check_observations(observations)
        return self._summarise(observations)

    def wrong_keywords(self, names: Iterable[str]) -> ValueError:
        """The error for data that came under these names."""
        return ValueError(
            f"give either the observations x, or both n and {self.statistic_name}; "
            f"got {', '.join(names) or 'neither'}"
        )

    def keywords(self, data: Data) -> dict[str, Array]:
        """The data under the names that a user knows them by."""
        return {"n": data.n, self.statistic_name: data.statistic}

    def from_keywords(self, keywords: Mapping[str, Array]) -> Data:
        """The inverse of `keywords`, for data that need no checks."""
        return Data(keywords["n"], keywords[self.statistic_name])

    def pymc_keywords(self, data: Data, x: Array | None) -> dict[str, Tensor]:
        """One data set, as the keywords of a family's `pymc_model`.

        A summary is added to the current PyMC model as `pm.Data`, so that one compiled model can
        be fitted to many data sets.
        """
        import pymc as pm

        if data.n == 0:
            return {}
        if x is not None:
            return {"x": x}
        return {
            "n": pm.Data("n", float(data.n)),
            self.statistic_name: pm.Data("statistic", float(data.statistic)),
        }


@dataclass(frozen=True)
class ScalarLikelihood(Likelihood):
    """θ is the only unknown, and one statistic holds all that the data say of it.

    That statistic has a distribution given θ, on which the exact sums, mixtures and custom priors
    all rest. A family's own extends `CountLikelihood` or `MeanLikelihood`.
    """

    smooth_above_variance: ClassVar[float]
    """The variance of the total above which a sum over outcomes may be taken as an integral."""

    # What each family provides.

    @abstractmethod
    def check_statistic(self, n: Array, statistic: Numbers) -> Array: ...

    @abstractmethod
    def unit_variance(self, theta: Floats) -> Array:
        """The variance of one observation."""

    @abstractmethod
    def log_kernel(self, u: Floats, data: Data) -> Array:
        """The terms of the statistic's log density that involve θ."""

    @abstractmethod
    def log_kernel_slope(self, u: Floats, data: Data) -> Array: ...

    @abstractmethod
    def log_constant(self, data: Data) -> Array:
        """The remaining terms."""

    @abstractmethod
    def tails(self, data: Data, theta: Array) -> Tails: ...

    @abstractmethod
    def simulate(self, rng: np.random.Generator, n: Floats, theta: Array) -> Array:
        """One statistic for each θ."""

    # What differs between counts and means.

    @abstractmethod
    def from_total(self, n: Floats, total: Floats) -> Data:
        """The data for n observations with this sum."""

    @abstractmethod
    def total_per_statistic(self, n: Floats) -> Floats:
        """The factor that turns the statistic into the sum of the observations."""

    @abstractmethod
    def expected_statistic(self, n: Floats, theta: Array) -> Array: ...

    @abstractmethod
    def nearest_possible(self, values: Array) -> Array:
        """Statistics or totals, rounded to whole numbers if they are counts."""

    @abstractmethod
    def is_possible_total(self, n: Floats, total: Array) -> Array:
        """Whether n observations can have this sum."""

    @abstractmethod
    def possible(self, n: Floats) -> Window:
        """The least and the greatest statistic that n observations can give."""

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
    def window(self, n: Floats, theta: Floats) -> Window: ...

    @abstractmethod
    def total(self, function: quadrature.Integrand, edges: Array, floor: Floats = 0.0) -> Array:
        """Sum or integrate over the statistic."""

    @abstractmethod
    def _padded(self, data: Data) -> tuple[Array, Array]:
        """A positive sample size, and an estimate of θ that is never on an end of its range."""

    # What follows for all of them.

    @property
    def scalar(self) -> Self:
        return self

    def from_sums(self, n: Array, total: Array, scatter: Array) -> Data:
        return self.from_total(n, total)

    def density(self, data: Data, theta: Array) -> Array:
        """The statistic's probability if it is a count, and otherwise its density."""
        u = self.domain.unconstrain(theta)
        return np.exp(self.log_kernel(u, data) + self.log_constant(data))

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
        middles = (low + high) / 2
        edges = [*low[: reach + 1], *middles, *high[reach:]]

        landmarks = source.domain.constrain(np.sort(source.landmarks()))
        covered = -np.inf
        for start, end in zip(*self.window(n, landmarks), strict=True):
            middle = (start + end) / 2
            if covered < middle < np.inf:  # landmarks within one window need no edges of their own
                edges += [start, self.nearest_possible(middle), end]
                covered = (middle + end) / 2
        return np.array(edges)

    def _summarise(self, observations: Array) -> Data:
        return self.from_total(observations.size, observations.sum())

    def _read_summary(self, given: Mapping[str, Numbers]) -> Data:
        is_empty = set(given) == {"n"} and not np.any(checks.finite("n", given["n"]))
        if not is_empty and set(given) != {"n", self.statistic_name}:
            raise self.wrong_keywords(given)
        n = self.check_sizes("n", given["n"], most=checks.MAX_COUNT).astype(float)
        statistic = self.check_statistic(n, given.get(self.statistic_name, 0))
        return Data(*np.broadcast_arrays(n, statistic))


@dataclass(frozen=True)
class CountLikelihood(ScalarLikelihood):
    """The statistic is the sum of the observations, and a whole number."""

    step = 1
    smooth_above_variance = 2500.0
    has_stated_noise = False

    @abstractmethod
    def largest_count(self, n: Floats) -> Floats:
        """The most that n observations can add up to."""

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

    def is_possible_total(self, n: Floats, total: Array) -> Array:
        return (total == np.round(total)) & (total >= 0) & (total <= self.largest_count(n))

    def possible(self, n: Floats) -> Window:
        return Window(np.zeros(np.shape(n)), np.where(n > 0, self.largest_count(n), 0))

    def point_mass(self, u: Array, data: Data) -> Floats:
        return np.exp(self.log_kernel(u, data) + self.log_constant(data))

    def log_density_rounding(self, n: float) -> float:
        # A count's log probability is what is left of terms as large as n·log n.
        return 1e-7 + 1e-13 * n

    def window(self, n: Floats, theta: Floats) -> Window:
        reach = 10 * np.sqrt(n * self.unit_variance(theta)) + 35
        low = np.maximum(np.floor(n * theta - reach), 0)
        high = np.minimum(np.ceil(n * theta + reach), self.largest_count(n))
        return Window(low, np.where(n > 0, high, 0))

    def total(self, function: quadrature.Integrand, edges: Array, floor: Floats = 0.0) -> Array:
        return quadrature.sum_over_integers(function, edges, floor)

    def _padded(self, data: Data) -> tuple[Array, Array]:
        # One more observation would swamp an exposure that is a small fraction of one.
        size = np.where(data.n > 0, data.n + np.minimum(data.n, 1), 1)
        return size, (data.statistic + 0.5) / size


@dataclass(frozen=True)
class MeanLikelihood(ScalarLikelihood):
    """The statistic is the mean of the observations, and any real number."""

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

    def possible(self, n: Floats) -> Window:
        return Window(np.full(np.shape(n), -np.inf), np.full(np.shape(n), np.inf))

    def point_mass(self, u: Array, data: Data) -> Floats:
        return 0.0

    def log_area(self, data: Data) -> Array:
        return np.zeros(data.n.shape)

    def log_density_rounding(self, n: float) -> float:
        return 1e-12

    def window(self, n: Floats, theta: Floats) -> Window:
        reach = 10 * np.sqrt(self.unit_variance(theta) / np.maximum(n, 1))
        return Window(theta - reach, theta + reach)

    def total(self, function: quadrature.Integrand, edges: Array, floor: Floats = 0.0) -> Array:
        return quadrature.integrate(function, edges, floor)

    def _padded(self, data: Data) -> tuple[Array, Array]:
        return np.where(data.n > 0, data.n, 1), data.statistic
