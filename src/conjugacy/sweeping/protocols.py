"""The three parts of a sweep's cell, and what passes between them.

A `Process` simulates data, an `Inference` turns them into posteriors, and each `Estimator` turns
both into estimates. The tasks and the result table know a model through these alone.

A quantity is one number that is estimated, such as "theta" or "slope". Every array here has the
replications along its first axis. A class that inherits from a Protocol gets its defaults.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from conjugacy.sampling.fits import Fits, Mcmc, fit_all
from conjugacy.sampling.problem import Problem
from conjugacy.sweeping.moments import SimulatedFigure
from conjugacy.sweeping.records import Listing, Whose
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.support import REAL_LINE, Support

BLOCK = 512
"""Data are drawn this many replications at a time, unless their process says otherwise."""

type DataSets = Mapping[str, Array]
"""A data set for each replication."""


class TrueValues(NamedTuple):
    """Of one quantity. The unconstrained scale stays precise where a value rounds to a bound."""

    values: Array
    unconstrained: Array
    domain: Support

    @classmethod
    def of(cls, values: Array, domain: Support = REAL_LINE) -> Self:
        return cls(values, domain.unconstrain(values), domain)

    def take(self, rows: slice) -> "TrueValues":
        return TrueValues(self.values[rows], self.unconstrained[rows], self.domain)


class Replications(NamedTuple):
    data: DataSets
    truth: Mapping[str, TrueValues]
    """By quantity."""

    def take(self, rows: slice) -> "Replications":
        data = {name: values[rows] for name, values in self.data.items()}
        truth = {quantity: values.take(rows) for quantity, values in self.truth.items()}
        return Replications(data, truth)

    @classmethod
    def joined(cls, parts: Sequence["Replications"]) -> "Replications":
        first = parts[0]
        if len(parts) == 1:
            return first
        data = {name: np.concatenate([part.data[name] for part in parts]) for name in first.data}
        truth = {}
        for quantity, own in first.truth.items():
            values = np.concatenate([part.truth[quantity].values for part in parts])
            unconstrained = np.concatenate([part.truth[quantity].unconstrained for part in parts])
            truth[quantity] = TrueValues(values, unconstrained, own.domain)
        return cls(data, truth)


class Interval(Protocol):
    def covers(self, truth: TrueValues) -> Array: ...

    def width(self) -> Array: ...


class Estimates(NamedTuple):
    """Of one quantity."""

    value: Array
    remainder: Array | float = 0.0
    """To be added to `value`, where more digits are known than one float holds."""
    interval: Interval | None = None
    se: Array | None = None

    def error(self, truth: TrueValues) -> Array:
        return (self.value - truth.values) + self.remainder


class Posterior(Protocol):
    """Of one quantity, exact or sampled."""

    def mean(self) -> Estimates:
        """With the equal-tailed interval, at the sweep's `prob`."""

    def median(self) -> Estimates: ...


class KnownPosterior(Posterior, Protocol):
    """A posterior that is known exactly, so that MCMC can be judged against it."""

    @property
    def distribution(self) -> Distribution: ...


class FigureName(NamedTuple):
    quantity: str
    estimator: str
    measure: str


class Series(NamedTuple):
    """The name of an array that has one number for each replication."""

    quantity: str
    estimator: str
    method: str
    """Either "simulated", which needs no sampler, or "mcmc"."""
    kind: str
    """A key of `tally.MEASURES_OF`."""


class Part(Protocol):
    @property
    def user_code(self) -> tuple[str, ...]:
        """Names for the user's own code that this part runs. Its saved work is spot-checked."""
        return ()


class Process(Part, Protocol):
    """Where the true values and the data come from."""

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        """So many replications, with no source of randomness but `rng`."""

    @property
    def block(self) -> int:
        """The size of every call of `simulate`, so that every sampler sees the same data."""
        return BLOCK

    def prior_variances(self, rng: np.random.Generator) -> Mapping[str, SimulatedFigure]:
        """By quantity, where they are finite and shrinkage is to be found by simulation."""
        return {}

    @property
    def fixed_values(self) -> Mapping[str, float]:
        """The true value of each quantity that is the same in every replication."""
        return {}

    def unseen_outcome(self, seen: Replications) -> Replications | None:
        """The likeliest other outcome, when every replication gave the one that is `seen`.

        The gap between the two stands in for a Monte Carlo error that would otherwise be 0.
        """
        return None


class Inference(Part, Protocol):
    """The model that is fitted to the data."""

    @property
    def quantities(self) -> tuple[str, ...]:
        """In the order of the values in its `fit`."""

    @property
    def has_exact_figures(self) -> bool:
        return True

    def problem(self, data: DataSets) -> Problem:
        """What a sampler needs to fit each data set."""

    def fit(
        self, problem: Problem, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
    ) -> Fits:
        """The fits' summaries and kept draws hold the quantities, and nothing else."""
        return fit_all(problem, mcmc, rng, keep, prob)

    def blame(self, fits: Fits) -> Array:
        """The cause and the variable at fault of each fit that failed, if they are to be told."""
        return np.empty((0, 2), dtype=str)

    def listing(
        self, estimates: Mapping[Whose, Estimates], replications: Replications, fits: Fits | None
    ) -> Listing | None:
        """The replications one by one, if they are kept. The cell's figures then come from it."""
        return None

    def statistics(self, data: DataSets) -> Mapping[str, Array]:
        """Single numbers that describe a data set, which are saved beside a kept fit."""
        return {}

    def exact_posteriors(self, data: DataSets, prob: float) -> Mapping[str, KnownPosterior]:
        """For the quantities that have one."""
        return {}

    def exact_figures(self, process: Process, prob: float) -> Mapping[FigureName, float]:
        """The figures that are known without simulation, when data come from this process."""
        return {}

    def exact_curves(
        self, process: Process, thetas: Array, prob: float
    ) -> Mapping[FigureName, Array]:
        """Exact figures at each of these true values, in place of the process's own."""
        return {}


class Estimator(Part, Protocol):
    @property
    def name(self) -> str: ...

    @property
    def fingerprint(self) -> str:
        """Text that changes whenever the estimates of the same cell could."""
        return self.name

    @property
    def uses_posteriors(self) -> bool:
        """If so, it is applied a second time, to the posteriors that MCMC finds."""
        return False

    def estimate(
        self, data: DataSets, posteriors: Mapping[str, Posterior]
    ) -> Mapping[str, Estimates]:
        """By quantity, for those that it can estimate from what it is given."""
