"""θ ~ Gamma(shape, rate), and each observation ~ Poisson(θ)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.base import Parametric, score_of_tails
from conjugacy_models.distributions.support import POSITIVE
from conjugacy_models.exact.risk import Linear
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.likelihood import Column, CountLikelihood, Data, Layout
from conjugacy_models.numerics.arithmetic import (
    log_rising,
    minus_product,
    softplus,
    stirling_remainder,
)
from conjugacy_models.priors.hierarchy import Placed, Pool, Population
from conjugacy_models.targets.base import ScalarTarget, Target

MAX_EXPECTED_EVENTS = 9e15  # just below 2**53, past which a float cannot hold every count

_MANY_EVENTS = 1000.0
_TINY_LOG = -200.0  # below this the CDF is x^shape / Γ(shape + 1) to rounding


def _log_kernel(u: Any, power: Any, rate: Any) -> Array:
    u = np.clip(u, -1e200, 600)
    return power * u - rate * np.exp(u)


def _log_marginal(shape: Array, rate: Array, data: Data) -> Array:
    """log E[θ^events · exp(−nθ)] under Gamma(shape, rate)."""
    n, events = data
    return log_rising(shape, events) - shape * np.log1p(n / rate) - events * np.log(rate + n)


@dataclass(frozen=True, eq=False)
class Gamma(Parametric):
    shape: Any
    rate: Any
    domain = POSITIVE

    def to_normal(self, u: Any) -> Array:
        special, log_x = scipy.special, u + np.log(self.rate)
        x = POSITIVE.constrain(log_x)
        usual = score_of_tails(special.gammainc(self.shape, x), special.gammaincc(self.shape, x))
        log_below = self.shape * np.minimum(log_x, _TINY_LOG) - special.gammaln(self.shape + 1)
        return np.where(log_x < _TINY_LOG, special.ndtri_exp(log_below), usual)

    def from_normal(self, z: Any) -> Array:
        special = scipy.special
        tail = special.ndtr(-np.abs(z))
        lower, upper = special.gammaincinv(self.shape, tail), special.gammainccinv(self.shape, tail)
        usual = POSITIVE.unconstrain(np.where(np.less(z, 0), lower, upper))
        tiny = (special.log_ndtr(z) + special.gammaln(self.shape + 1)) / self.shape
        return np.where(tiny < _TINY_LOG, tiny, usual) - np.log(self.rate)

    def log_density(self, u: Any) -> Array:
        return _log_kernel(u + np.log(self.rate), self.shape, 1) - scipy.special.gammaln(self.shape)

    def log_density_slope(self, u: Any) -> Array:
        return self.shape - self.rate * POSITIVE.constrain(u)

    def logpdf(self, x: Any) -> Array:
        return scipy.stats.gamma.logpdf(x, self.shape, scale=1 / self.rate)

    def mean(self) -> Array:
        return np.divide(self.shape, self.rate)

    def var(self) -> Array:
        return self.mean() / self.rate

    def mode(self) -> Array:
        return np.maximum(self.shape - 1, 0) / self.rate

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        return np.random.default_rng(random_state).gamma(self.shape, 1 / self.rate, size)

    @staticmethod
    def pymc(*parameters: Any) -> Any:
        import pymc as pm

        return pm.Gamma.dist(*parameters)


@dataclass(frozen=True)
class PoissonLikelihood(CountLikelihood):
    domain = POSITIVE
    statistic_name = "events"
    layouts = (
        Layout(
            {"column": Column("count", "the column of observations")}, lambda column: (1, column)
        ),
        Layout(
            {
                "events": Column("count", "the column that counts events"),
                "exposure": Column("positive", "the column of exposures, such as person-years"),
            },
            lambda events, exposure: (exposure, events),
            row_is_group=True,
        ),
    )

    def check_observations(self, x: Array) -> None:
        checks.counts("every observation in x", x)

    def check_statistic(self, n: Array, statistic: Any) -> Array:
        events = checks.counts("events", statistic)
        checks.require((n > 0) | (events == 0), "events", "0 when n is 0", events)
        return events

    def unit_variance(self, theta: Any) -> Array:
        return np.asarray(theta)

    def log_kernel(self, u: Any, data: Data) -> Array:
        return _log_kernel(u, data.statistic, data.n)

    def log_kernel_slope(self, u: Any, data: Data) -> Array:
        return data.statistic - data.n * POSITIVE.constrain(u)

    def log_constant(self, data: Data) -> Array:
        n, events = data
        return scipy.special.xlogy(events, n) - scipy.special.gammaln(events + 1)

    def log_area(self, data: Data) -> Array:
        return -np.log(data.n)

    def clip_for_simulation(self, n: Floats, theta: Array) -> Array:
        return np.minimum(theta, 0.999 * MAX_EXPECTED_EVENTS / n)

    def density(self, data: Data, theta: Array) -> Array:
        # Taken relative to its peak in θ, where terms of size k·log k cancel (Loader 2000).
        expected = data.n * theta
        events = np.maximum(data.statistic, _MANY_EVENTS)
        excess = expected - events
        fall = scipy.special.xlog1py(events, excess / events) - excess
        for_many = np.exp(fall - stirling_remainder(events)) / np.sqrt(2 * np.pi * events)
        return np.where(data.statistic < _MANY_EVENTS, super().density(data, theta), for_many)

    def tails(self, data: Data, theta: Array) -> tuple[Array, Array]:
        shape, mean = np.maximum(data.statistic + 1, 1), data.n * theta
        at_most, above = scipy.special.gammaincc(shape, mean), scipy.special.gammainc(shape, mean)
        return np.where(data.statistic < 0, 0, at_most), np.where(data.statistic < 0, 1, above)

    def simulate(self, rng: np.random.Generator, n: Any, theta: Array) -> Array:
        expected = n * theta
        if np.any(expected > MAX_EXPECTED_EVENTS):
            raise ValueError(
                f"cannot simulate counts this large: n × theta is {np.max(expected):.3g} events, "
                f"and the limit is {MAX_EXPECTED_EVENTS:.0e}. Lower n or theta"
            )
        return np.asarray(rng.poisson(expected), dtype=float)

    def observe(self, theta: Any, n: Any, statistic: Any) -> None:
        import pymc as pm

        pm.Poisson("events", n * theta, observed=statistic)

    def observe_each(self, theta: Any, x: Array) -> None:
        import pymc as pm

        pm.Poisson("x", theta, observed=x.astype(int))


class GammaPopulation(Population):
    """The location is the log of the mean rate, and the spread is shape^(−1/2)."""

    hyperprior = "flat on the log of the mean rate and on the rates' coefficient of variation"

    def improper_because(self, data: Data) -> str | None:
        if np.count_nonzero(data.statistic) < 2:
            return "it needs at least 2 groups with an event"
        return None

    def log_marginal(self, location: Any, spread: Any, data: Data, xp: Any = np) -> Any:
        # With few groups the location's tail reaches far past where the rate would underflow.
        shape = spread**-2.0
        log_rate = xp.log(shape) - location
        log_n = np.log(data.n)
        return (
            log_rising(shape, data.statistic, xp)
            - shape * softplus(log_n - log_rate, xp)
            - data.statistic * softplus(log_rate - log_n, xp)
        )

    def place(self, score: Any, mean: Any, spread: Any, pool: Pool, xp: Any = np) -> Placed:
        # A large spread leaves a steep wall below the mean, and a long exponential tail above.
        sd = 1 / xp.sqrt(pool.worth * mean + 1)
        tail = spread**2 / pool.groups
        location = xp.log(mean) + sd * score + tail * softplus(score, xp)
        return Placed(location, sd + tail * xp.exp(-softplus(-score, xp)))

    def strength(self, location: Any, spread: Any) -> Array:
        return np.exp(-location) / spread**2

    def given(self, location: Array, spread: Array, data: Data) -> Gamma:
        return Gamma(spread**-2.0 + data.statistic, self.strength(location, spread) + data.n)


@dataclass(frozen=True, kw_only=True)
class GammaPoisson(Conjugate):
    """An event rate.

    >>> GammaPoisson(shape=6, rate=2).strength
    2.0
    """

    shape: float = parameter("the Gamma prior's shape: prior events")
    rate: float = parameter("the Gamma prior's rate: prior exposure")

    name = "gamma-poisson"
    likelihood_type = PoissonLikelihood
    population_type = GammaPopulation
    sweep_defaults = SweepDefaults(2.0, {}, (1.0, 2.0, 4.0))

    @property
    def strength(self) -> float:
        return self.rate

    @classmethod
    def from_strength(cls, prior_mean: float, strength: float, **likelihood: float) -> Self:
        rate = checks.positive("strength", strength)
        return cls(shape=checks.positive("prior_mean", prior_mean) * rate, rate=rate)

    def update(self, data: Data) -> Gamma:
        return Gamma(self.shape + data.statistic, self.rate + data.n)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        shape, rate = self.update(seen).parameters
        marginal = _log_marginal(shape, rate, future)
        return marginal + self.likelihood.log_constant(future)

    def linear_form(self, estimator: str) -> Linear | None:
        events = {"posterior_mean": self.shape, "map": self.shape - 1}.get(estimator, -1)
        if events < 0:
            return super().linear_form(estimator)
        return Linear(self.rate, lambda theta: minus_product(events, (self.rate, theta)))

    def elir(self) -> float:
        return np.inf if self.shape < 1 else self.rate * (self.shape > 1)

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        if suite == "hard":
            return [ScalarTarget.of(cls(shape=0.5, rate=1), name="gamma-rare", n=1e7, events=0)]
        return [ScalarTarget.of(cls(shape=3, rate=2), name="gamma-counts", n=400, events=1310)]
