"""A mean: θ ~ Normal(prior_mean, prior_sd), and each observation ~ Normal(θ, noise_sd)."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions import normal
from conjugacy_models.distributions.normal import Normal
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.layouts import ESTIMATES_WITH_ERRORS, MEASUREMENTS
from conjugacy_models.likelihood import Data, Likelihood, MeanLikelihood, Tails
from conjugacy_models.model import takes_data
from conjugacy_models.numerics.arrays import Namespace
from conjugacy_models.priors.hierarchy import Placed, Pool, Population
from conjugacy_models.targets.base import ScalarTarget, Target
from conjugacy_models.targets.gaussian import correlated_target

if TYPE_CHECKING:
    import pymc as pm


def pymc_model(
    prior_mean: Tensor,
    prior_sd: Tensor,
    noise_sd: Tensor,
    *,
    n: Tensor = None,
    mean: Tensor = None,
    x: Tensor = None,
) -> "pm.Model":
    """The model, for the mean of n observations or for each observation x."""
    import pymc as pm

    with pm.Model() as model:
        theta = pm.Normal("theta", mu=prior_mean, sigma=prior_sd)
        if mean is not None:
            pm.Normal("mean", mu=theta, sigma=noise_sd / pm.math.sqrt(n), observed=mean)
        if x is not None:
            pm.Normal("x", mu=theta, sigma=noise_sd, observed=x)
    return model


def closed_form(
    prior_mean: Floats, prior_sd: Floats, noise_sd: Floats, *, n: Floats, mean: Floats
) -> Normal:
    """Its posterior: the prior counts as some more observations, whose mean is prior_mean."""
    strength = np.square(noise_sd / prior_sd)
    total = strength + n
    weighted_mean = strength / total * prior_mean + n / total * mean
    return Normal(weighted_mean, np.sqrt(noise_sd**2 / total))


@dataclass(frozen=True)
class NormalLikelihood(MeanLikelihood):
    """The mean of n observations, each of which is θ plus Normal noise of a known sd."""

    noise_sd: float
    domain = REAL_LINE
    statistic_name = "mean"
    layouts = (MEASUREMENTS, ESTIMATES_WITH_ERRORS)

    def __post_init__(self) -> None:
        checks.positive("noise_sd", self.noise_sd)

    def check_observations(self, x: Array) -> None:
        """Any finite number is possible."""

    def check_statistic(self, n: Array, statistic: Numbers) -> Array:
        return checks.finite("mean", statistic)

    def unit_variance(self, theta: Floats) -> Array:
        return np.full(np.shape(theta), self.noise_sd**2)

    def log_kernel(self, u: Floats, data: Data) -> Array:
        return -data.n * (data.statistic - u) ** 2 / (2 * self.noise_sd**2)

    def log_kernel_slope(self, u: Floats, data: Data) -> Array:
        return data.n * (data.statistic - u) / self.noise_sd**2

    def log_constant(self, data: Data) -> Array:
        return normal.log_density(0, mean=0, variance=self.noise_sd**2 / data.n)

    def tails(self, data: Data, theta: Array) -> Tails:
        z = (data.statistic - theta) * np.sqrt(data.n) / self.noise_sd
        return Tails(at_most=scipy.special.ndtr(z), above=scipy.special.ndtr(-z))

    def simulate(self, rng: np.random.Generator, n: Floats, theta: Array) -> Array:
        return rng.normal(theta, self.noise_sd / np.sqrt(np.maximum(n, 1)))


@dataclass(frozen=True, kw_only=True)
class NormalNormal(Conjugate):
    """A mean θ with a Normal prior, learned from measurements whose noise has a known sd.

    Parameters
    ----------
    prior_mean, prior_sd : float
        The prior's mean and standard deviation.
    noise_sd : float
        The standard deviation of one observation about θ.

    Examples
    --------
    >>> model = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2)
    >>> model.prior, model.strength
    (Normal(0, 1), 4.0)
    """

    prior_mean: float = field(metadata=parameter("the prior mean of θ", signed=True))
    prior_sd: float = field(metadata=parameter("the prior sd of θ"))
    noise_sd: float = field(metadata=parameter("the known sd of one observation"))

    name = "normal-normal"
    pymc_model = staticmethod(pymc_model)
    likelihood_type = NormalLikelihood
    sweep_defaults = SweepDefaults(
        prior_mean=0.0, likelihood={"noise_sd": 1.0}, theta=(0.0, 0.5, 1.5)
    )

    @takes_data
    def posterior(  # type: ignore[override]  # only this family's statistic is offered
        self, x: Numbers | None = None, *, n: Numbers | None = None, mean: Numbers | None = None
    ) -> Normal:
        """The exact distribution of θ once the data are seen.

        Parameters
        ----------
        x : array_like, optional
            The observations.
        n, mean : float or array_like, optional
            Their number and their mean, in place of `x`. Arrays give many posteriors.

        Returns
        -------
        Normal

        Examples
        --------
        >>> NormalNormal(prior_mean=0, prior_sd=1, noise_sd=2).posterior(n=12, mean=4)
        Normal(3, 0.5)
        """
        return self.update(self.likelihood.read(x, {"n": n, "mean": mean}))

    def update(self, data: Data) -> Normal:
        return closed_form(
            self.prior_mean, self.prior_sd, self.noise_sd, n=data.n, mean=data.statistic
        )

    @property
    def strength(self) -> float:
        """The number of observations that the prior is worth: (noise_sd / prior_sd)²."""
        ratio = self.noise_sd / self.prior_sd
        return ratio * ratio  # a power would raise OverflowError before the limit is checked

    @classmethod
    def from_strength(
        cls, prior_mean: float, strength: float, *, noise_sd: float | None = None
    ) -> Self:
        """The model whose prior has a given mean and worth.

        Parameters
        ----------
        prior_mean : float
            The prior's mean.
        strength : float
            The number of observations that the prior is worth.
        noise_sd : float
            The standard deviation of one observation. It must be given.

        Returns
        -------
        NormalNormal

        Examples
        --------
        >>> NormalNormal.from_strength(10, 16, noise_sd=2).prior
        Normal(10, 0.5)
        """
        noise_sd = _required_noise(noise_sd)
        prior_sd = noise_sd / checks.positive("strength", strength) ** 0.5
        return cls(prior_mean=prior_mean, prior_sd=prior_sd, noise_sd=noise_sd)

    @classmethod
    def from_range(cls, lower: float, upper: float, *, noise_sd: float | None = None) -> Self:
        """The model whose prior puts its central 95% between two values.

        Parameters
        ----------
        lower, upper : float
            The prior's 2.5% and 97.5% quantiles.
        noise_sd : float
            The standard deviation of one observation. It must be given.

        Returns
        -------
        NormalNormal

        Examples
        --------
        >>> NormalNormal.from_range(8, 12, noise_sd=2).prior
        Normal(10, 1.02043)
        """
        return cls._fit_range(lower, upper, NormalLikelihood(_required_noise(noise_sd)))

    def with_normal_prior(self, mean: float, sd: float) -> Self:
        return replace(self, prior_mean=mean, prior_sd=sd)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        posterior = self.update(seen)
        variance = posterior.var() + self.noise_sd**2 / future.n
        return normal.log_density(future.statistic, posterior.mean(), variance)

    def linear_form(self, estimator: str) -> Linear | None:
        if estimator == "mle":
            return super().linear_form(estimator)
        # A Normal posterior's mean, median and mode are all the same.
        return Linear(self.strength, pull=lambda theta: self.strength * (self.prior_mean - theta))

    def elir(self) -> float:
        return self.strength

    @classmethod
    def population(cls, likelihood: Likelihood) -> Population:
        return NormalPopulation(likelihood.scalar)

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        def target(
            name: str, *, prior: Normal, noise_sd: float, n: float, mean: float
        ) -> ScalarTarget:
            model = cls(prior_mean=float(prior.mu), prior_sd=float(prior.sigma), noise_sd=noise_sd)
            return ScalarTarget.of(model, name=name, n=n, mean=mean)

        if suite == "hard":
            robust = cls(prior_mean=0, prior_sd=0.1, noise_sd=1).robustify(0.1)
            return [
                target("normal-huge-n", prior=Normal(0, 10), noise_sd=1, n=2e7, mean=3.7),
                target("normal-tiny-scale", prior=Normal(0, 2e-6), noise_sd=2e-6, n=3, mean=1e-6),
                target("normal-huge-scale", prior=Normal(0, 2e6), noise_sd=2e6, n=3, mean=1e6),
                target("normal-far-away", prior=Normal(1e6, 2), noise_sd=2, n=3, mean=1e6 + 1),
                ScalarTarget.of(robust, name="normal-two-modes", n=10, mean=0.9),
            ]
        return [
            target("normal-small-n", prior=Normal(0, 1), noise_sd=1, n=2, mean=1.2),
            target("normal-conflict", prior=Normal(0, 0.2), noise_sd=1, n=10, mean=3),
            target("normal-narrow", prior=Normal(0, 1), noise_sd=1, n=10_000, mean=0.4),
            target("normal-wide", prior=Normal(0, 50), noise_sd=40, n=3, mean=-15),
            target("normal-off-centre", prior=Normal(25, 3), noise_sd=4, n=6, mean=31),
            correlated_target("correlated-2d", scales=[1, 2], correlation=0.7),
            correlated_target("correlated-10d", scales=np.geomspace(0.3, 3, 10), correlation=0.6),
        ]


def _required_noise(noise_sd: float | None) -> float:
    if noise_sd is None:
        raise ValueError(
            "noise_sd must be given: it is the known sd of one observation. If it is not known, "
            "use NormalInverseGamma"
        )
    return checks.positive("noise_sd", noise_sd)


class NormalPopulation(Population):
    """The location is the mean of the groups' θ, μ, and the spread is their sd, τ."""

    hyperprior = "flat on (μ, τ)"

    @property
    def _noise_variance(self) -> Array:
        return self.likelihood.unit_variance(0.0)

    def improper_because(self, data: Data) -> str | None:
        if data.n.size < 3:
            return f"it needs at least 3 groups, and there are {data.n.size}"
        return None

    def strength(self, location: Tensor, spread: Tensor) -> Array:
        return self._noise_variance / spread**2

    def log_marginal(
        self, location: Tensor, spread: Tensor, data: Data, xp: Namespace = np
    ) -> Tensor:
        variance = spread**2 + self._noise_variance / data.n
        return normal.log_density(data.statistic, location, variance, xp)

    def place(
        self, score: Tensor, mean: Tensor, spread: Tensor, pool: Pool, xp: Namespace = np
    ) -> Placed:
        sd = xp.sqrt(self._noise_variance / pool.worth)
        return Placed(location=mean + sd * score, slope=sd)

    def given(self, location: Array, spread: Array, data: Data) -> Normal:
        noise_sd = np.sqrt(self._noise_variance)
        return closed_form(location, spread, noise_sd, n=data.n, mean=data.statistic)
