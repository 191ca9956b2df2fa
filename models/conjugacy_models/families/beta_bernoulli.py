"""A success rate: θ ~ Beta(alpha, beta), and each observation ~ Bernoulli(θ)."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions.beta import Beta, log_kernel, log_kernel_slope
from conjugacy_models.distributions.support import UNIT_INTERVAL
from conjugacy_models.exact.protocols import Linear
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.layouts import OUTCOMES, SUCCESSES_IN_TRIALS
from conjugacy_models.likelihood import CountLikelihood, Data, Likelihood, Tails
from conjugacy_models.model import SplitEstimate, takes_data
from conjugacy_models.numerics.arithmetic import log_rising, minus_product
from conjugacy_models.numerics.arrays import Namespace
from conjugacy_models.priors.hierarchy import Placed, Pool, Population
from conjugacy_models.targets.base import ScalarTarget, Target

if TYPE_CHECKING:
    import pymc as pm


_SERIES_FROM = 1e4


def pymc_model(
    alpha: Tensor, beta: Tensor, *, n: Tensor = None, successes: Tensor = None, x: Tensor = None
) -> "pm.Model":
    """The model, for a count of successes in n trials or for each trial's outcome x."""
    import pymc as pm

    with pm.Model() as model:
        theta = pm.Beta("theta", alpha=alpha, beta=beta)
        if successes is not None:
            pm.Binomial("successes", n=n, p=theta, observed=successes)
        if x is not None:
            pm.Bernoulli("x", p=theta, observed=x)
    return model


def closed_form(alpha: Floats, beta: Floats, *, n: Floats, successes: Floats) -> Beta:
    """Its posterior: successes add to alpha, and failures add to beta."""
    failures = n - successes
    return Beta(alpha + successes, beta + failures)


@dataclass(frozen=True)
class BernoulliLikelihood(CountLikelihood):
    """The number of successes in n trials, each of which succeeds with probability θ."""

    domain = UNIT_INTERVAL
    statistic_name = "successes"
    layouts = (OUTCOMES, SUCCESSES_IN_TRIALS)

    def check_observations(self, x: Array) -> None:
        checks.require((x == 0) | (x == 1), "every observation in x", "0 or 1", x)

    def check_statistic(self, n: Array, statistic: Numbers) -> Array:
        successes = checks.counts("successes", statistic)
        checks.require(successes <= n, "successes", "at most n, the number of trials", successes)
        return successes

    def largest_count(self, n: Floats) -> Floats:
        return n

    def nearest_observable(self, data: Data) -> Data:
        trials = np.maximum(np.round(data.n), 1)
        return Data(trials, np.round(data.statistic))

    def unit_variance(self, theta: Floats) -> Array:
        return np.multiply(theta, 1 - theta)

    def log_kernel(self, u: Floats, data: Data) -> Array:
        return log_kernel(u, data.statistic, data.n - data.statistic)

    def log_kernel_slope(self, u: Floats, data: Data) -> Array:
        return log_kernel_slope(u, data.statistic, data.n - data.statistic)

    def log_constant(self, data: Data) -> Array:
        """The log of the binomial coefficient."""
        fewer = np.minimum(data.statistic, data.n - data.statistic)
        return log_rising(data.n - fewer + 1, fewer) - scipy.special.gammaln(fewer + 1)

    def log_area(self, data: Data) -> Array:
        return -np.log(data.n + 1)

    def density(self, data: Data, theta: Array) -> Array:
        # The Beta density keeps full precision at n = 1e9, and takes counts that are not whole.
        n, successes = data
        theta = np.where(theta < 1e-290, 0, theta)
        return scipy.stats.beta.pdf(theta, successes + 1, n - successes + 1) / (n + 1)

    def tails(self, data: Data, theta: Array) -> Tails:
        n, successes = data
        a = np.maximum(successes + 1, 1)
        b = np.maximum(n - successes, 1)
        above = scipy.special.betainc(a, b, theta)
        # 1 − θ rounds when θ is tiny, so the lower tail is computed only where it is the lesser.
        at_most = np.where(above < 0.5, 1 - above, scipy.special.betainc(b, a, 1 - theta))
        off_the_ends = [successes < 0, n - successes < 1]
        return Tails(
            at_most=np.select(off_the_ends, [0, 1], at_most),
            above=np.select(off_the_ends, [1, 0], above),
        )

    def simulate(self, rng: np.random.Generator, n: Floats, theta: Array) -> Array:
        return np.asarray(rng.binomial(np.asarray(n, dtype=np.int64), theta), dtype=float)


@dataclass(frozen=True, kw_only=True)
class BetaBernoulli(Conjugate):
    """A success rate θ with a Beta prior, learned from trials that each succeed or fail.

    Parameters
    ----------
    alpha, beta : float
        The prior's shapes, which act like successes and failures that were seen before.

    Examples
    --------
    >>> model = BetaBernoulli(alpha=2, beta=5)
    >>> model.prior, model.strength
    (Beta(2, 5), 7.0)
    """

    alpha: float = field(metadata=parameter("the Beta prior's first shape: prior successes"))
    beta: float = field(metadata=parameter("the Beta prior's second shape: prior failures"))

    name = "beta-bernoulli"
    pymc_model = staticmethod(pymc_model)
    likelihood_type = BernoulliLikelihood
    sweep_defaults = SweepDefaults(prior_mean=0.3, likelihood={}, theta=(0.1, 0.3, 0.6))

    @takes_data
    def posterior(  # type: ignore[override]  # only this family's statistic is offered
        self,
        x: Numbers | None = None,
        *,
        n: Numbers | None = None,
        successes: Numbers | None = None,
    ) -> Beta:
        """The exact distribution of θ once the data are seen.

        Parameters
        ----------
        x : array_like, optional
            Each trial's outcome: 1 for a success and 0 for a failure.
        n, successes : int or array_like, optional
            The numbers of trials and of successes, in place of `x`. Arrays give many posteriors.

        Returns
        -------
        Beta

        Examples
        --------
        >>> BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
        Beta(8, 19)
        """
        return self.update(self.likelihood.read(x, {"n": n, "successes": successes}))

    def update(self, data: Data) -> Beta:
        return closed_form(self.alpha, self.beta, n=data.n, successes=data.statistic)

    @property
    def strength(self) -> float:
        """The number of trials that the prior is worth."""
        return self.alpha + self.beta

    @property
    def prior_mean(self) -> float:
        """The success rate that the prior expects."""
        return self.alpha / self.strength

    @classmethod
    def from_strength(cls, prior_mean: float, strength: float) -> Self:
        """The model whose prior has a given mean and worth.

        Parameters
        ----------
        prior_mean : float
            The success rate that the prior expects.
        strength : float
            The number of trials that the prior is worth.

        Returns
        -------
        BetaBernoulli

        Examples
        --------
        >>> BetaBernoulli.from_strength(0.25, 20).prior
        Beta(5, 15)
        """
        mean = checks.probability("prior_mean", prior_mean)
        strength = checks.positive("strength", strength)
        return cls(alpha=mean * strength, beta=(1 - mean) * strength)

    def with_strength(self, strength: float) -> Self:
        # Scaling both shapes keeps a mean very near 1, which `1 - mean` would round.
        strength = checks.positive("strength", strength)
        failure_rate = self.beta / self.strength
        return type(self)(alpha=self.prior_mean * strength, beta=failure_rate * strength)

    def vague(self) -> Self:
        return type(self)(alpha=1, beta=1)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        posterior = self.update(seen)
        sequence = _log_sequence_probability(posterior.alpha, posterior.beta, future)
        return sequence + self.likelihood.scalar.log_constant(future)

    def linear_form(self, estimator: str) -> Linear | None:
        if estimator == "posterior_mean":
            return _adding(successes=self.alpha, failures=self.beta)
        if estimator == "map" and min(self.alpha, self.beta) >= 1:
            return _adding(successes=self.alpha - 1, failures=self.beta - 1)
        return super().linear_form(estimator)

    def split_estimate(self, estimator: str, data: Data) -> SplitEstimate:
        if estimator == "mle":
            return super().split_estimate(estimator, data)
        prior = Beta(self.alpha, self.beta)
        return _split_estimate(estimator, prior, data, self.update(data))

    def elir(self) -> float:
        if min(self.alpha, self.beta) < 1:
            return np.inf
        # A shape of exactly 1 gives the log density no curvature at its end of the range.
        near_zero = self.beta if self.alpha > 1 else 0.0
        near_one = self.alpha if self.beta > 1 else 0.0
        return near_zero + near_one

    @classmethod
    def population(cls, likelihood: Likelihood) -> Population:
        return BetaPopulation(likelihood.scalar)

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        jeffreys = cls(alpha=0.5, beta=0.5)
        if suite == "hard":
            flat = cls(alpha=1, beta=1)
            u_shaped = cls(alpha=0.15, beta=0.35)
            robust = cls(alpha=20, beta=80).robustify(0.2)
            return [
                ScalarTarget.of(flat, name="beta-huge-n", n=2e7, successes=6e6),
                ScalarTarget.of(jeffreys, name="beta-rare", n=1e7, successes=3),
                ScalarTarget.of(u_shaped, name="beta-tiny-shape", n=5, successes=0),
                ScalarTarget.of(robust, name="beta-two-modes", n=24, successes=11),
            ]
        return [
            ScalarTarget.of(cls(alpha=2, beta=2), name="beta-skewed", n=10, successes=0),
            ScalarTarget.of(cls(alpha=30, beta=10), name="beta-conflict", n=25, successes=4),
            ScalarTarget.of(jeffreys, name="beta-near-0", n=20, successes=0),
            ScalarTarget.of(jeffreys, name="beta-near-1", n=20, successes=20),
        ]


def _adding(successes: float, failures: float) -> Linear:
    """The estimator that adds these to the data, and then takes the share of successes."""
    return Linear(
        strength=successes + failures,
        pull=lambda theta: _surplus(successes, failures, theta),
    )


def _log_sequence_probability(a: Tensor, b: Tensor, data: Data, xp: Namespace = np) -> Tensor:
    """The log probability under Beta(a, b) of one sequence with these successes."""
    n, successes = data
    failures = n - successes
    return log_rising(a, successes, xp) + log_rising(b, failures, xp) - log_rising(a + b, n, xp)


# The estimates, to more digits than one float holds. Under a strong prior or near θ = 1, those from
# different data differ by less than a float resolves, and their variance would be lost in rounding.


def _surplus(a: Floats, b: Floats, theta: Floats) -> Array:
    """a − (a + b)·θ, without cancellation."""
    return minus_product(a, (a, theta), (b, theta))


def _split_estimate(estimator: str, prior: Beta, data: Data, posterior: Beta) -> SplitEstimate:
    """Measure from the nearer end of the range if a shape is small, and otherwise from the mean."""
    a, b = posterior.parameters
    small = np.minimum(a, b) < _SERIES_FROM
    nearer_one = a > b
    turned_to_zero = Beta(np.minimum(a, b)[small], np.maximum(a, b)[small])

    mean = posterior.mean()
    from_prior = _surplus(prior.alpha, prior.beta, mean)
    from_data = _surplus(data.statistic, data.n - data.statistic, mean)
    rest = np.array((from_prior + from_data) / (a + b))  # what rounding took from the mean

    if estimator == "posterior_mean":
        from_end = turned_to_zero.mean()
    elif estimator == "map":
        from_end = turned_to_zero.mode()
        rest += (a - b) / (a + b) / np.where(small, 1, a + b - 2)
    else:
        from_end = scipy.special.betaincinv(turned_to_zero.alpha, turned_to_zero.beta, 0.5)
        from_end[from_end < 1e-300] = 0  # SciPy returns the least float in place of 0
        rest += _median_minus_mean(a, b)

    rest[small] = np.where(nearer_one[small], -from_end, from_end)
    end = np.where(nearer_one, 1.0, 0.0)
    return SplitEstimate(np.where(small, end, mean), rest)


def _median_minus_mean(a: Array, b: Array) -> Array:
    """An asymptotic series for large shapes, which extends Kerman's (a − ⅓)/(a + b − ⅔)."""
    total = a + b
    p = a / total
    q = b / total
    first = 8 / 405 * (q / a - p / b + (q - 0.5) / total)
    second = 184 / 25515 * (q / a**2 - p / b**2)
    return ((p - q) / 3 + first + second) / (total - 2 / 3)


class BetaPopulation(Population):
    """The location is logit(α / (α + β)) and the spread is (α + β)^(−1/2)."""

    hyperprior = "p(α, β) ∝ (α+β)^(−5/2)"

    def improper_because(self, data: Data) -> str | None:
        if not np.any((data.statistic > 0) & (data.statistic < data.n)):
            return "it needs a group with both a success and a failure, and there is none"
        return None

    def log_hyperprior(self, location: Tensor, xp: Namespace = np) -> Tensor:
        # The hyperprior is flat on the mean and the spread; this is the logit's Jacobian.
        return -xp.logaddexp(0, location) - xp.logaddexp(0, -location)

    def strength(self, location: Tensor, spread: Tensor) -> Array:
        return spread**-2.0

    def _prior(self, location: Tensor, spread: Tensor, xp: Namespace = np) -> Beta:
        strength = self.strength(location, spread)
        return Beta(strength / (1 + xp.exp(-location)), strength / (1 + xp.exp(location)))

    def log_marginal(
        self, location: Tensor, spread: Tensor, data: Data, xp: Namespace = np
    ) -> Tensor:
        prior = self._prior(location, spread, xp)
        return _log_sequence_probability(prior.alpha, prior.beta, data, xp)

    def scatter(self, location: Array, spread: Array) -> Array:
        return 2 * np.cosh(location / 2) * spread

    def place(
        self, score: Tensor, mean: Tensor, spread: Tensor, pool: Pool, xp: Namespace = np
    ) -> Placed:
        # However large the spread, each group is still worth one trial.
        trials = pool.worth * (1 + spread**2)
        sd = 1 / xp.sqrt(trials * mean * (1 - mean) + 0.5)
        return Placed(location=xp.log(mean) - xp.log1p(-mean) + sd * score, slope=sd)

    def given(self, location: Array, spread: Array, data: Data) -> Beta:
        prior = self._prior(location, spread)
        return closed_form(prior.alpha, prior.beta, n=data.n, successes=data.statistic)
