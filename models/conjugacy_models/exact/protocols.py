"""All that the exact calculations need to know of a model."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood


class Linear(NamedTuple):
    """An estimator (n·MLE + strength·target) / (n + strength)."""

    strength: float
    pull: Callable[[Array], Array]
    """From θ to strength·(target − θ), computed without cancellation."""


@runtime_checkable
class ExactModel(Protocol):
    """A prior joined to a likelihood. Every model of this package is one."""

    @property
    def likelihood(self) -> Likelihood: ...

    @property
    def prior(self) -> Distribution: ...

    @property
    def fingerprint(self) -> str: ...

    def update(self, data: Data) -> Distribution:
        """The posterior, for arrays of data."""

    def log_evidence(self, data: Data) -> Array:
        """The log density of the statistic, before any data are seen."""

    def log_predictive(self, seen: Data, future: Data) -> Array:
        """The log density of the future statistic, given what has been seen."""

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        """The variance of one observation, averaged over a posterior."""

    def point_estimate(self, estimator: str, data: Data) -> Array: ...

    def split_estimate(self, estimator: str, data: Data) -> tuple[Array, Array]:
        """The estimate as a sum of two floats, which holds more digits than one can."""

    def linear_form(self, estimator: str) -> Linear | None:
        """The estimator's formula, if it is linear in the data."""


def check_model(model: object) -> None:
    if not isinstance(model, ExactModel) or isinstance(model, type):
        raise ValueError(
            f"model must be a model such as BetaBernoulli(alpha=1, beta=1), got {model!r}"
        )


def robust_sd(distribution: Distribution) -> float:
    """Half the central 68%: the sd of a Normal, and finite under any heavy tail."""
    return float(distribution.width(0.68) / 2)
