"""An event rate: θ ~ Gamma(shape, rate), and each observation ~ Poisson(θ)."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions import gamma
from conjugacy_models.distributions.gamma import Gamma
from conjugacy_models.distributions.support import POSITIVE
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.layouts import COUNTS, EVENTS_IN_EXPOSURE
from conjugacy_models.likelihood import CountLikelihood, Data, Likelihood, Tails
from conjugacy_models.model import takes_data
from conjugacy_models.numerics.arithmetic import (
    log_rising,
    minus_product,
    softplus,
    stirling_remainder,
)
from conjugacy_models.numerics.arrays import Namespace
from conjugacy_models.priors.hierarchy import Placed, Pool, Population
from conjugacy_models.targets.base import ScalarTarget, Target

if TYPE_CHECKING:
    import pymc as pm

MAX_EXPECTED_EVENTS = 9e15  # just below 2**53, past which a float cannot hold every count

_MANY_EVENTS = 1000.0
_LEAST_EXPOSURE = 1e-100  # the variance of a rate from any less could overflow


def pymc_model(
    shape: Tensor, rate: Tensor, *, n: Tensor = None, events: Tensor = None, x: Tensor = None
) -> "pm.Model":
    """The model, for the total of events in n periods or for each period's count x."""
    import pymc as pm

    with pm.Model() as model:
        theta = pm.Gamma("theta", alpha=shape, beta=rate)
        if events is not None:
            pm.Poisson("events", mu=n * theta, observed=events)
        if x is not None:
            pm.Poisson("x", mu=theta, observed=x)
    return model


def closed_form(shape: Floats, rate: Floats, *, n: Floats, events: Floats) -> Gamma:
    """Its posterior: events add to the shape, and periods add to the rate."""
    return Gamma(shape + events, rate + n)


@dataclass(frozen=True)
class PoissonLikelihood(CountLikelihood):
    """The number of events in an exposure of n, when they occur at the rate θ."""

    domain = POSITIVE
    statistic_name = "events"
    layouts = (COUNTS, EVENTS_IN_EXPOSURE)

    def check_observations(self, x: Array) -> None:
        checks.counts("every observation in x", x)

    def check_sizes(
        self, name: str, values: object, *, may_be_0: bool = True, most: float = checks.MAX_N
    ) -> Array:
        """An exposure, such as a time or an area, need not be a whole number."""
        exposures = checks.finite(name, values)
        if np.all(exposures == np.round(exposures)):
            return super().check_sizes(name, exposures, may_be_0=may_be_0, most=most)
        is_usable = (exposures >= _LEAST_EXPOSURE) | ((exposures == 0) & may_be_0)
        checks.require(is_usable, name, f"an exposure of at least {_LEAST_EXPOSURE:g}", exposures)
        checks.require(exposures <= most, name, f"at most {most:,}", exposures)
        return exposures

    def check_statistic(self, n: Array, statistic: Numbers) -> Array:
        events = checks.counts("events", statistic)
        checks.require((n > 0) | (events == 0), "events", "0 when n is 0", events)
        return events

    def largest_count(self, n: Floats) -> Floats:
        return np.inf

    def unit_variance(self, theta: Floats) -> Array:
        return np.asarray(theta)

    def log_kernel(self, u: Floats, data: Data) -> Array:
        return gamma.log_kernel(u, data.statistic, data.n)

    def log_kernel_slope(self, u: Floats, data: Data) -> Array:
        return gamma.log_kernel_slope(u, data.statistic, data.n)

    def log_constant(self, data: Data) -> Array:
        n, events = data
        return scipy.special.xlogy(events, n) - scipy.special.gammaln(events + 1)

    def log_area(self, data: Data) -> Array:
        return -np.log(data.n)

    def density(self, data: Data, theta: Array) -> Array:
        # Taken relative to its peak in θ, where terms of size k·log k cancel (Loader 2000).
        expected = data.n * theta
        events = np.maximum(data.statistic, _MANY_EVENTS)
        excess = expected - events
        fall = scipy.special.xlog1py(events, excess / events) - excess
        for_many = np.exp(fall - stirling_remainder(events)) / np.sqrt(2 * np.pi * events)
        return np.where(data.statistic < _MANY_EVENTS, super().density(data, theta), for_many)

    def tails(self, data: Data, theta: Array) -> Tails:
        n, events = data
        shape = np.maximum(events + 1, 1)
        expected = n * theta
        return Tails(
            at_most=np.where(events < 0, 0, scipy.special.gammaincc(shape, expected)),
            above=np.where(events < 0, 1, scipy.special.gammainc(shape, expected)),
        )

    def clip_for_simulation(self, n: Floats, theta: Array) -> Array:
        return np.minimum(theta, 0.999 * MAX_EXPECTED_EVENTS / n)

    def simulate(self, rng: np.random.Generator, n: Floats, theta: Array) -> Array:
        expected = n * theta
        if np.any(expected > MAX_EXPECTED_EVENTS):
            raise ValueError(
                f"cannot simulate counts this large: n × theta is {np.max(expected):.3g} events, "
                f"and the limit is {MAX_EXPECTED_EVENTS:.0e}. Lower n or theta"
            )
        return np.asarray(rng.poisson(expected), dtype=float)


@dataclass(frozen=True, kw_only=True)
class GammaPoisson(Conjugate):
    """An event rate θ with a Gamma prior, learned from the count of events in each period.

    Parameters
    ----------
    shape, rate : float
        The prior acts like `shape` events that were seen before, in `rate` periods.

    Examples
    --------
    >>> model = GammaPoisson(shape=6, rate=2)
    >>> model.prior, model.strength
    (Gamma(6, 2), 2.0)
    """

    shape: float = field(metadata=parameter("the Gamma prior's shape: prior events"))
    rate: float = field(metadata=parameter("the Gamma prior's rate: prior exposure"))

    name = "gamma-poisson"
    pymc_model = staticmethod(pymc_model)
    likelihood_type = PoissonLikelihood
    sweep_defaults = SweepDefaults(prior_mean=2.0, likelihood={}, theta=(1.0, 2.0, 4.0))

    @takes_data
    def posterior(  # type: ignore[override]  # only this family's statistic is offered
        self, x: Numbers | None = None, *, n: Numbers | None = None, events: Numbers | None = None
    ) -> Gamma:
        """The exact distribution of θ once the data are seen.

        Parameters
        ----------
        x : array_like, optional
            The count of events in each period.
        n, events : float or array_like, optional
            The exposure in periods, which need not be whole, and the number of events in it, in
            place of `x`. Arrays give many posteriors.

        Returns
        -------
        Gamma

        Examples
        --------
        >>> GammaPoisson(shape=6, rate=2).posterior([0, 3, 1])
        Gamma(10, 5)
        """
        return self.update(self.likelihood.read(x, {"n": n, "events": events}))

    def update(self, data: Data) -> Gamma:
        return closed_form(self.shape, self.rate, n=data.n, events=data.statistic)

    @property
    def strength(self) -> float:
        """The number of periods that the prior is worth."""
        return self.rate

    @classmethod
    def from_strength(cls, prior_mean: float, strength: float) -> Self:
        """The model whose prior has a given mean and worth.

        Parameters
        ----------
        prior_mean : float
            The events in one period that the prior expects.
        strength : float
            The number of periods that the prior is worth.

        Returns
        -------
        GammaPoisson

        Examples
        --------
        >>> GammaPoisson.from_strength(3, 10).prior
        Gamma(30, 10)
        """
        rate = checks.positive("strength", strength)
        return cls(shape=checks.positive("prior_mean", prior_mean) * rate, rate=rate)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        shape, rate = self.update(seen).parameters
        n, events = future
        # The log of E[θ^events · exp(−nθ)] under the posterior.
        kernel = log_rising(shape, events) - shape * np.log1p(n / rate) - events * np.log(rate + n)
        return kernel + self.likelihood.scalar.log_constant(future)

    def linear_form(self, estimator: str) -> Linear | None:
        if estimator == "posterior_mean":
            return _adding(events=self.shape, periods=self.rate)
        if estimator == "map" and self.shape >= 1:
            return _adding(events=self.shape - 1, periods=self.rate)
        return super().linear_form(estimator)

    def elir(self) -> float:
        if self.shape < 1:
            return np.inf
        # A shape of exactly 1 gives the log density no curvature.
        return self.rate if self.shape > 1 else 0.0

    @classmethod
    def population(cls, likelihood: Likelihood) -> Population:
        return GammaPopulation(likelihood.scalar)

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        if suite == "hard":
            return [ScalarTarget.of(cls(shape=0.5, rate=1), name="gamma-rare", n=1e7, events=0)]
        return [ScalarTarget.of(cls(shape=3, rate=2), name="gamma-counts", n=400, events=1310)]


def _adding(events: float, periods: float) -> Linear:
    """The estimator that adds these to the data, and then takes the events per period."""
    return Linear(strength=periods, pull=lambda theta: minus_product(events, (periods, theta)))


class GammaPopulation(Population):
    """The location is the log of the mean rate, and the spread is shape^(−1/2)."""

    hyperprior = "flat on the log of the mean rate and on the rates' coefficient of variation"

    def improper_because(self, data: Data) -> str | None:
        if np.count_nonzero(data.statistic) < 2:
            return "it needs at least 2 groups with an event"
        return None

    def strength(self, location: Tensor, spread: Tensor) -> Array:
        return np.exp(-location) / spread**2

    def log_marginal(
        self, location: Tensor, spread: Tensor, data: Data, xp: Namespace = np
    ) -> Tensor:
        # With few groups the location's tail reaches far past where the rate would underflow.
        shape = spread**-2.0
        log_rate = xp.log(shape) - location
        log_n = np.log(data.n)
        return (
            log_rising(shape, data.statistic, xp)
            - shape * softplus(log_n - log_rate, xp)
            - data.statistic * softplus(log_rate - log_n, xp)
        )

    def place(
        self, score: Tensor, mean: Tensor, spread: Tensor, pool: Pool, xp: Namespace = np
    ) -> Placed:
        # A large spread leaves a steep wall below the mean, and a long exponential tail above.
        sd = 1 / xp.sqrt(pool.worth * mean + 1)
        tail = spread**2 / pool.groups
        return Placed(
            location=xp.log(mean) + sd * score + tail * softplus(score, xp),
            slope=sd + tail * xp.exp(-softplus(-score, xp)),
        )

    def given(self, location: Array, spread: Array, data: Data) -> Gamma:
        shape = spread**-2.0
        rate = self.strength(location, spread)
        return closed_form(shape, rate, n=data.n, events=data.statistic)
