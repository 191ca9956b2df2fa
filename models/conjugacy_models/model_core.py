"""What each kind of prior provides, for `Model` to build on. These methods take checked data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Numbers, Tensor
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.likelihood import NO_DATA, Data, Likelihood

if TYPE_CHECKING:
    import pymc as pm

ESTIMATORS = ("mle", "map", "posterior_mean", "posterior_median")


class SplitEstimate(NamedTuple):
    """An estimate as the sum of two floats, which holds more digits than one can."""

    value: Array
    rest: Array


class LikelihoodSource(Protocol):
    """A conjugate model, whose PyMC likelihood also serves under other priors."""

    def pymc_with_own_prior(self, **observed: Tensor) -> "pm.Model": ...


class ModelCore(ABC):
    reference: ClassVar[str] = "closed form"
    """Where this model's exact posterior comes from."""
    unimodal: ClassVar[bool] = False
    """Whether every posterior is certain to have one mode on the unconstrained scale."""

    # What each kind of prior must provide.

    @property
    @abstractmethod
    def prior(self) -> Distribution: ...

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    @property
    @abstractmethod
    def likelihood_source(self) -> LikelihoodSource:
        """A conjugate model with this likelihood."""

    @property
    @abstractmethod
    def family(self) -> str:
        """The name of the conjugate family whose likelihood this is."""

    @property
    @abstractmethod
    def prior_name(self) -> str: ...

    @abstractmethod
    def update(self, data: Data) -> Distribution:
        """The posterior, for arrays of data."""

    @abstractmethod
    def log_predictive(self, seen: Data, future: Data) -> Array:
        """The log density of the future statistic, given what has been seen."""

    @abstractmethod
    def with_likelihood(self, likelihood: Likelihood) -> Self: ...

    @abstractmethod
    def elir(self) -> float:
        """The expected local information ratio, or inf if there is none."""

    @property
    @abstractmethod
    def pymc_structure(self) -> str:
        """Equal for models whose PyMC graphs differ only in their `pymc_inputs`."""

    @abstractmethod
    def pymc_inputs(self) -> Mapping[str, Array]:
        """The values of the `pm.Data` in `pymc_prior`."""

    @abstractmethod
    def pymc_prior(self) -> "pm.Model":
        """A new PyMC model that holds only the prior on "theta"."""

    # What a kind of prior may replace, where it knows better.

    @property
    def fingerprint(self) -> str:
        """Text that is equal for two models only if they are the same model.

        It seeds a sweep's random streams and names its saved work, so it must never change.
        """
        return repr(self)

    @property
    def label(self) -> str:
        """What a sweep calls this prior when the user gives it no name."""
        return self.prior_name

    @property
    def fixed_strength(self) -> float | None:
        """The observations that the prior is worth, or None if that depends on the data."""
        return None

    def log_evidence(self, data: Data) -> Array:
        """The log density of the statistic, before any data are seen."""
        return self.log_predictive(NO_DATA, data)

    def point_estimate(self, estimator: str, data: Data) -> Array:
        if estimator == "mle":
            return self.likelihood.mle(data)
        posterior = self.update(data)
        summaries = {
            "map": posterior.mode,
            "posterior_mean": posterior.mean,
            "posterior_median": posterior.median,
        }
        return summaries[estimator]()

    def split_estimate(self, estimator: str, data: Data) -> SplitEstimate:
        value = self.point_estimate(estimator, data)
        return SplitEstimate(value, rest=np.zeros_like(value))

    def linear_form(self, estimator: str) -> Linear | None:
        """The estimator's formula, if it is linear in the data."""
        return Linear(strength=0.0, pull=np.zeros_like) if estimator == "mle" else None

    def mean_unit_variance(self, data: Data = NO_DATA) -> Array:
        """The variance of one observation, averaged over a posterior."""
        posterior = self.update(data)
        return posterior.average(
            lambda u: self.likelihood.unit_variance(posterior.domain.constrain(u))
        )

    def pymc_given(self, data: Data, x: Array | None = None) -> "pm.Model":
        """The PyMC model for one data set, which observes `x` if given and else the statistic.

        It is the family's own PyMC model, with this prior's "theta" in place of the conjugate one.
        """
        from pytensor.graph.replace import graph_replace

        with self.pymc_prior() as model:
            observed = self.likelihood.pymc_keywords(data, x)
        conjugate = self.likelihood_source.pymc_with_own_prior(**observed)
        for variable in conjugate.observed_RVs:
            under_this_prior = graph_replace(variable, {conjugate["theta"]: model["theta"]})
            model.register_rv(under_this_prior, variable.name, observed=observed[variable.name])
        return model

    # Checks of arguments.

    def read_one(self, x: Numbers | None, summary: Mapping[str, Numbers | None]) -> Data:
        """Check a user's data, which must be a single data set."""
        data = self.likelihood.read(x, summary)
        if data.n.ndim:
            raise ValueError(f"n and {self.likelihood.statistic_name} must be single numbers here")
        return data

    def as_truth[Truth: "ModelCore"](self: Truth, truth: Truth | None) -> Truth:
        """The model that generates the data: `truth` if there is one, and otherwise this one."""
        if truth is None:
            return self
        if not isinstance(truth, ModelCore) or truth.family != self.family:
            raise ValueError(f"truth must be a {self.family} model, got {truth!r}")
        return truth

    def _source_of_data(self, theta: Numbers | None, truth: "ModelCore | None") -> "ModelCore":
        """`as_truth`, refusing a truth that could have no effect."""
        source = self.as_truth(truth)
        if theta is not None and truth is not None and not self.likelihood.has_stated_noise:
            raise ValueError(
                f"give theta or truth, not both: a {self.family} truth only says where θ is "
                "drawn from"
            )
        return source

    def _check_estimator(self, estimator: str, n: Array) -> None:
        checks.choice("estimator", estimator, ESTIMATORS)
        if np.any(n == 0) and np.isnan(self.point_estimate(estimator, NO_DATA)):
            why = {
                "mle": "there is no MLE without data",
                "map": f"{self.prior_name} has no single mode, so there is no MAP without data",
                "posterior_mean": f"{self.prior_name} has no mean",
            }
            raise ValueError(f"n is 0, and {why[estimator]}")
