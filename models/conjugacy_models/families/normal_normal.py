"""θ ~ Normal(prior_mean, prior_sd), and each observation ~ Normal(θ, noise_sd)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Parametric, interval_score
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.exact.risk import Linear
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.likelihood import Column, Data, Layout, MeanLikelihood
from conjugacy_models.priors.hierarchy import Placed, Pool, Population
from conjugacy_models.targets.base import ScalarTarget, Target
from conjugacy_models.targets.vector_normal import correlated_target


def _log_density(x: Any, mean: Any, variance: Any, xp: Any = np) -> Any:
    return -((x - mean) ** 2 / variance + xp.log(2 * np.pi * variance)) / 2


@dataclass(frozen=True, eq=False)
class Normal(Parametric):
    mu: Any
    sigma: Any
    domain = REAL_LINE

    def to_normal(self, u: Any) -> Array:
        return np.subtract(u, self.mu) / self.sigma

    def from_normal(self, z: Any) -> Array:
        return self.mu + np.multiply(z, self.sigma)

    def log_density(self, u: Any) -> Array:
        return _log_density(np.asarray(u), self.mu, self.sigma**2)

    def log_density_slope(self, u: Any) -> Array:
        return (self.mu - u) / self.sigma**2

    def mean(self) -> Array:
        return self.parameters[0][()]

    def var(self) -> Array:
        return self.parameters[1] ** 2

    def width(self, confidence: float = 0.95) -> Array:
        return 2 * interval_score(confidence) * self.std()

    def logpdf(self, x: Any) -> Array:
        return self.log_density(x)

    mode = mean

    @staticmethod
    def pymc(*parameters: Any) -> Any:
        import pymc as pm

        return pm.Normal.dist(*parameters)


def _typical_noise(column: Array, se: Array) -> dict[str, float]:
    return {"noise_sd": float(np.median(se))}


def _weigh_by_precision(column: Array, se: Array) -> tuple[Array, Array]:
    worth = (np.median(se) / se) ** 2
    return worth, worth * column


_VALUES = Column("real", "the column of observations")


@dataclass(frozen=True)
class NormalLikelihood(MeanLikelihood):
    noise_sd: float
    domain = REAL_LINE
    statistic_name = "mean"
    layouts = (
        Layout({"column": _VALUES}, lambda column: (1, column)),
        Layout(
            {"column": _VALUES, "se": Column("positive", "the column of standard errors")},
            _weigh_by_precision,
            row_is_group=True,
            implied=_typical_noise,
        ),
    )

    def __post_init__(self) -> None:
        checks.positive("noise_sd", self.noise_sd)

    def check_observations(self, x: Array) -> None:
        """Any finite number is possible."""

    def check_statistic(self, n: Array, statistic: Any) -> Array:
        return checks.finite("mean", statistic)

    def unit_variance(self, theta: Any) -> Array:
        return np.full(np.shape(theta), self.noise_sd**2)

    def log_kernel(self, u: Any, data: Data) -> Array:
        return -data.n * (data.statistic - u) ** 2 / (2 * self.noise_sd**2)

    def log_kernel_slope(self, u: Any, data: Data) -> Array:
        return data.n * (data.statistic - u) / self.noise_sd**2

    def log_constant(self, data: Data) -> Array:
        return _log_density(0, 0, self.noise_sd**2 / data.n)

    def tails(self, data: Data, theta: Array) -> tuple[Array, Array]:
        z = (data.statistic - theta) * np.sqrt(data.n) / self.noise_sd
        return scipy.special.ndtr(z), scipy.special.ndtr(-z)

    def simulate(self, rng: np.random.Generator, n: Any, theta: Array) -> Array:
        return rng.normal(theta, self.noise_sd / np.sqrt(np.maximum(n, 1)))

    def observe(self, theta: Any, n: Any, statistic: Any) -> None:
        import pymc as pm

        pm.Normal("mean", theta, self.noise_sd / pm.math.sqrt(n), observed=statistic)

    def observe_each(self, theta: Any, x: Array) -> None:
        import pymc as pm

        pm.Normal("x", theta, self.noise_sd, observed=x)


class NormalPopulation(Population):
    """The location is μ and the spread is τ."""

    hyperprior = "flat on (μ, τ)"

    def improper_because(self, data: Data) -> str | None:
        if data.n.size < 3:
            return f"it needs at least 3 groups, and there are {data.n.size}"
        return None

    def strength(self, location: Any, spread: Any) -> Array:
        return self.likelihood.unit_variance(0.0) / spread**2

    def log_marginal(self, location: Any, spread: Any, data: Data, xp: Any = np) -> Any:
        variance = spread**2 + self.likelihood.unit_variance(0.0) / data.n
        return _log_density(data.statistic, location, variance, xp)

    def place(self, score: Any, mean: Any, spread: Any, pool: Pool, xp: Any = np) -> Placed:
        sd = xp.sqrt(self.likelihood.unit_variance(0.0) / pool.worth)
        return Placed(mean + sd * score, sd)

    def given(self, location: Array, spread: Array, data: Data) -> Normal:
        return _update(
            location, self.strength(location, spread), self.likelihood.unit_variance(0.0), data
        )


def _update(prior_mean: Any, strength: Any, noise_variance: Any, data: Data) -> Normal:
    total = strength + data.n
    mean = strength / total * prior_mean + data.n / total * data.statistic
    return Normal(mean, np.sqrt(noise_variance / total))


@dataclass(frozen=True, kw_only=True)
class NormalNormal(Conjugate):
    """A Normal mean with known noise.

    >>> NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2).strength
    4.0
    """

    prior_mean: float = parameter("the prior mean of θ", signed=True)
    prior_sd: float = parameter("the prior sd of θ")
    noise_sd: float = parameter("the known sd of one observation")

    name = "normal-normal"
    likelihood_type = NormalLikelihood
    population_type = NormalPopulation
    sweep_defaults = SweepDefaults(0.0, {"noise_sd": 1.0}, (0.0, 0.5, 1.5))

    @property
    def strength(self) -> float:
        ratio = self.noise_sd / self.prior_sd
        return ratio * ratio

    @classmethod
    def from_strength(cls, prior_mean: float, strength: float, **likelihood: float) -> Self:
        noise_sd = NormalLikelihood(**likelihood).noise_sd
        prior_sd = noise_sd / checks.positive("strength", strength) ** 0.5
        return cls(prior_mean=prior_mean, prior_sd=prior_sd, noise_sd=noise_sd)

    def with_normal_prior(self, mean: float, sd: float) -> Self:
        return type(self)(prior_mean=mean, prior_sd=sd, noise_sd=self.noise_sd)

    def update(self, data: Data) -> Normal:
        return _update(self.prior_mean, self.strength, self.noise_sd**2, data)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        posterior = self.update(seen)
        variance = posterior.var() + self.noise_sd**2 / future.n
        return _log_density(future.statistic, posterior.mean(), variance)

    def linear_form(self, estimator: str) -> Linear | None:
        return super().linear_form(estimator) or Linear(
            self.strength, lambda theta: self.strength * (self.prior_mean - theta)
        )

    def elir(self) -> float:
        return self.strength

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        def target(name: str, prior: tuple[float, float], noise: float, **data: float) -> Target:
            model = cls(prior_mean=prior[0], prior_sd=prior[1], noise_sd=noise)
            return ScalarTarget.of(model, name=name, **data)

        if suite == "hard":
            robust = cls(prior_mean=0, prior_sd=0.1, noise_sd=1).robustify(0.1)
            return [
                target("normal-huge-n", (0, 10), 1, n=2e7, mean=3.7),
                target("normal-tiny-scale", (0, 2e-6), 2e-6, n=3, mean=1e-6),
                target("normal-huge-scale", (0, 2e6), 2e6, n=3, mean=1e6),
                target("normal-far-away", (1e6, 2), 2, n=3, mean=1e6 + 1),
                ScalarTarget.of(robust, name="normal-two-modes", n=10, mean=0.9),
            ]
        return [
            target("normal-small-n", (0, 1), 1, n=2, mean=1.2),
            target("normal-conflict", (0, 0.2), 1, n=10, mean=3),
            target("normal-narrow", (0, 1), 1, n=10_000, mean=0.4),
            target("normal-wide", (0, 50), 40, n=3, mean=-15),
            target("normal-off-centre", (25, 3), 4, n=6, mean=31),
            correlated_target("correlated-2d", scales=[1, 2], correlation=0.7),
            correlated_target("correlated-10d", scales=np.geomspace(0.3, 3, 10), correlation=0.6),
        ]
