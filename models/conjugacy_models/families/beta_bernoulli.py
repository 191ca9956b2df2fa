"""θ ~ Beta(alpha, beta), and each observation ~ Bernoulli(θ)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.base import Parametric, score_of_tails
from conjugacy_models.distributions.support import UNIT_INTERVAL
from conjugacy_models.exact.risk import Linear
from conjugacy_models.families.conjugate import Conjugate, SweepDefaults, parameter
from conjugacy_models.likelihood import Column, CountLikelihood, Data, Layout
from conjugacy_models.numerics.arithmetic import log_rising, minus_product
from conjugacy_models.priors.hierarchy import Placed, Pool, Population
from conjugacy_models.targets.base import ScalarTarget, Target

_TINY_LOGIT = -200.0  # below this the CDF is θ^a / (a·B(a, b)) to rounding, and θ may underflow
_SERIES_FROM = 1e4
_NORMAL_FROM = 1e12  # the logit is Normal to 1e-6 sd, and SciPy's inverse begins to fail


def _log_kernel(u: Any, a: Any, b: Any) -> Array:
    """a·log θ + b·log(1 − θ). A zero power stays zero at u = ±inf."""
    u = np.clip(u, -1e200, 1e200)
    return a * np.minimum(u, 0) - b * np.maximum(u, 0) - (a + b) * np.log1p(np.exp(-np.abs(u)))


def _log_kernel_slope(u: Any, a: Any, b: Any) -> Array:
    return a * scipy.special.expit(-u) - b * scipy.special.expit(u)


def _log_sequence_probability(a: Any, b: Any, data: Data, xp: Any = np) -> Any:
    """The log probability under Beta(a, b) of one sequence with these successes."""
    n, successes = data
    return (
        log_rising(a, successes, xp) + log_rising(b, n - successes, xp) - log_rising(a + b, n, xp)
    )


@dataclass(frozen=True, eq=False)
class Beta(Parametric):
    """Points above ½ are handled as points below ½ of the mirrored distribution."""

    alpha: Any
    beta: Any
    domain = UNIT_INTERVAL

    def _mirrored(self, flip: Array) -> tuple[Array, Array]:
        return np.where(flip, self.beta, self.alpha), np.where(flip, self.alpha, self.beta)

    def to_normal(self, u: Any) -> Array:
        special = scipy.special
        flip = np.greater(u, 0)
        a, b, u = np.broadcast_arrays(*self._mirrored(flip), -np.abs(u))
        huge = np.minimum(a, b) > _NORMAL_FROM
        x = np.where(huge, 0, special.expit(u))
        below = np.array(special.betainc(a, b, x))
        above = np.array(1 - below)
        far = above < 1e-4
        above[far] = special.betaincc(a[far], b[far], x[far])
        z = np.array(score_of_tails(below, above))
        z[huge] = (u[huge] - np.log(a[huge] / b[huge])) / np.sqrt(1 / a[huge] + 1 / b[huge])
        tiny = u < _TINY_LOGIT
        a, b = a[tiny], b[tiny]
        z[tiny] = special.ndtri_exp(np.minimum(a * u[tiny] - np.log(a) - special.betaln(a, b), 0))
        return np.where(flip, -z, z)

    def from_normal(self, z: Any) -> Array:
        special = scipy.special
        flip = z > self.to_normal(0.0)
        a, b, z = np.broadcast_arrays(*self._mirrored(flip), np.where(flip, np.negative(z), z))
        u = np.array((special.log_ndtr(z) + np.log(a) + special.betaln(a, b)) / a)
        huge = np.minimum(a, b) > _NORMAL_FROM
        usual, tail = (u >= _TINY_LOGIT) & ~huge, special.ndtr(-np.abs(z))
        u[huge] = np.log(a[huge] / b[huge]) + z[huge] * np.sqrt(1 / a[huge] + 1 / b[huge])
        for side, inverse in ((z <= 0, special.betaincinv), (z > 0, special.betainccinv)):
            pick = usual & side
            u[pick] = special.logit(inverse(a[pick], b[pick], tail[pick]))
        return np.where(flip, -u, u)

    def log_density(self, u: Any) -> Array:
        return _log_kernel(u, self.alpha, self.beta) - scipy.special.betaln(self.alpha, self.beta)

    def log_density_slope(self, u: Any) -> Array:
        return _log_kernel_slope(u, self.alpha, self.beta)

    def logpdf(self, x: Any) -> Array:
        return scipy.stats.beta.logpdf(x, self.alpha, self.beta)

    def mean(self) -> Array:
        return np.divide(self.alpha, self.alpha + self.beta)

    def var(self) -> Array:
        total = np.add(self.alpha, self.beta)
        return (self.alpha / total) * (self.beta / total) / (total + 1)

    def mode(self) -> Array:
        a, b = np.maximum(self.alpha - 1, 0), np.maximum(self.beta - 1, 0)
        no_rise = [(self.alpha < 1) & (self.beta == 1), (self.beta < 1) & (self.alpha == 1)]
        return np.select(no_rise, [0, 1], a / np.where(a + b > 0, a + b, np.nan))[()]

    def rvs(self, size: Any = None, random_state: Any = None) -> Array:
        return np.random.default_rng(random_state).beta(self.alpha, self.beta, size)

    @staticmethod
    def pymc(*parameters: Any) -> Any:
        import pymc as pm

        return pm.Beta.dist(*parameters)


@dataclass(frozen=True)
class BernoulliLikelihood(CountLikelihood):
    domain = UNIT_INTERVAL
    statistic_name = "successes"
    layouts = (
        Layout(
            {"column": Column("binary", "the column of observations")}, lambda column: (1, column)
        ),
        Layout(
            {
                "successes": Column("count", "the column that counts successes"),
                "trials": Column("count", "the column that counts trials"),
            },
            lambda successes, trials: (trials, successes),
            row_is_group=True,
            at_most=("successes", "trials"),
        ),
    )

    def check_observations(self, x: Array) -> None:
        checks.require((x == 0) | (x == 1), "every observation in x", "0 or 1", x)

    def check_statistic(self, n: Array, statistic: Any) -> Array:
        successes = checks.counts("successes", statistic)
        checks.require(successes <= n, "successes", "at most n, the number of trials", successes)
        return successes

    def unit_variance(self, theta: Any) -> Array:
        return np.multiply(theta, 1 - theta)

    def log_kernel(self, u: Any, data: Data) -> Array:
        return _log_kernel(u, data.statistic, data.n - data.statistic)

    def log_kernel_slope(self, u: Any, data: Data) -> Array:
        return _log_kernel_slope(u, data.statistic, data.n - data.statistic)

    def log_constant(self, data: Data) -> Array:
        fewer = np.minimum(data.statistic, data.n - data.statistic)
        return log_rising(data.n - fewer + 1, fewer) - scipy.special.gammaln(fewer + 1)

    def largest_count(self, n: Floats) -> Floats:
        return n

    def log_area(self, data: Data) -> Array:
        return -np.log(data.n + 1)

    def nearest_observable(self, data: Data) -> Data:
        return Data(np.maximum(np.round(data.n), 1), np.round(data.statistic))

    def density(self, data: Data, theta: Array) -> Array:
        # The Beta density keeps full precision at n = 1e9, and takes counts that are not whole.
        n, successes = data
        theta = np.where(theta < 1e-290, 0, theta)
        return scipy.stats.beta.pdf(theta, successes + 1, n - successes + 1) / (n + 1)

    def tails(self, data: Data, theta: Array) -> tuple[Array, Array]:
        a, b = data.statistic + 1, data.n - data.statistic
        shapes = np.maximum(a, 1), np.maximum(b, 1)
        at_most, above = (
            scipy.special.betainc(*shapes[::-1], 1 - theta),
            scipy.special.betainc(*shapes, theta),
        )
        at_most = np.where(above < 0.5, 1 - above, at_most)  # 1 − θ rounds when θ is tiny
        return np.select([a < 1, b < 1], [0, 1], at_most), np.select([a < 1, b < 1], [1, 0], above)

    def simulate(self, rng: np.random.Generator, n: Any, theta: Array) -> Array:
        return np.asarray(rng.binomial(np.asarray(n, dtype=np.int64), theta), dtype=float)

    def observe(self, theta: Any, n: Any, statistic: Any) -> None:
        import pymc as pm

        pm.Binomial("successes", n, theta, observed=statistic)

    def observe_each(self, theta: Any, x: Array) -> None:
        import pymc as pm

        pm.Bernoulli("x", theta, observed=x.astype(int))


class BetaPopulation(Population):
    """The location is logit(α / (α + β)) and the spread is (α + β)^(−1/2)."""

    hyperprior = "p(α, β) ∝ (α+β)^(−5/2)"

    def improper_because(self, data: Data) -> str | None:
        if not np.any((data.statistic > 0) & (data.statistic < data.n)):
            return "it needs a group with both a success and a failure, and there is none"
        return None

    def log_hyperprior(self, location: Any, xp: Any = np) -> Any:
        # The hyperprior is flat on the mean and the spread; this is the logit's Jacobian.
        return -xp.logaddexp(0, location) - xp.logaddexp(0, -location)

    def _shapes(self, location: Any, spread: Any, xp: Any = np) -> tuple[Any, Any]:
        strength = self.strength(location, spread)
        return strength / (1 + xp.exp(-location)), strength / (1 + xp.exp(location))

    def strength(self, location: Any, spread: Any) -> Array:
        return spread**-2.0

    def log_marginal(self, location: Any, spread: Any, data: Data, xp: Any = np) -> Any:
        return _log_sequence_probability(*self._shapes(location, spread, xp), data, xp)

    def scatter(self, location: Array, spread: Array) -> Array:
        return 2 * np.cosh(location / 2) * spread

    def place(self, score: Any, mean: Any, spread: Any, pool: Pool, xp: Any = np) -> Placed:
        # However large the spread, each group is still worth one trial.
        trials = pool.worth * (1 + spread**2)
        sd = 1 / xp.sqrt(trials * mean * (1 - mean) + 0.5)
        return Placed(xp.log(mean) - xp.log1p(-mean) + sd * score, sd)

    def given(self, location: Array, spread: Array, data: Data) -> Beta:
        return _update(*self._shapes(location, spread), data)


def _update(alpha: Any, beta: Any, data: Data) -> Beta:
    return Beta(alpha + data.statistic, beta + (data.n - data.statistic))


def _surplus(a: Any, b: Any, theta: Any) -> Array:
    """a − (a + b)·θ."""
    return minus_product(a, (a, theta), (b, theta))


def _median_minus_mean(a: Array, b: Array) -> Array:
    """An asymptotic series for large shapes, which extends Kerman's (a − ⅓)/(a + b − ⅔)."""
    total = a + b
    p, q = a / total, b / total
    first = 8 / 405 * (q / a - p / b + (q - 0.5) / total)
    second = 184 / 25515 * (q / a**2 - p / b**2)
    return ((p - q) / 3 + first + second) / (total - 2 / 3)


@dataclass(frozen=True, kw_only=True)
class BetaBernoulli(Conjugate):
    """A success rate.

    >>> BetaBernoulli(alpha=2, beta=5).strength
    7.0
    """

    alpha: float = parameter("the Beta prior's first shape: prior successes")
    beta: float = parameter("the Beta prior's second shape: prior failures")

    name = "beta-bernoulli"
    likelihood_type = BernoulliLikelihood
    population_type = BetaPopulation
    sweep_defaults = SweepDefaults(0.3, {}, (0.1, 0.3, 0.6))

    @property
    def strength(self) -> float:
        return self.alpha + self.beta

    @property
    def prior_mean(self) -> float:
        return self.alpha / self.strength

    @classmethod
    def from_strength(cls, prior_mean: float, strength: float, **likelihood: float) -> Self:
        mean, strength = (
            checks.probability("prior_mean", prior_mean),
            checks.positive("strength", strength),
        )
        return cls(alpha=mean * strength, beta=(1 - mean) * strength)

    def with_strength(self, strength: float) -> Self:
        # Scaling both shapes keeps a mean very near 1, which `1 - mean` would round.
        strength = checks.positive("strength", strength)
        return type(self)(
            alpha=self.prior_mean * strength, beta=self.beta / self.strength * strength
        )

    def vague(self) -> Self:
        return type(self)(alpha=1, beta=1)

    def update(self, data: Data) -> Beta:
        return _update(self.alpha, self.beta, data)

    def log_predictive(self, seen: Data, future: Data) -> Array:
        a, b = self.update(seen).parameters
        sequence = _log_sequence_probability(a, b, future)
        return sequence + self.likelihood.log_constant(future)

    def linear_form(self, estimator: str) -> Linear | None:
        if estimator == "posterior_mean":
            a, b = self.alpha, self.beta
        elif estimator == "map" and min(self.alpha, self.beta) >= 1:
            a, b = self.alpha - 1, self.beta - 1
        else:
            return super().linear_form(estimator)
        return Linear(a + b, lambda theta: _surplus(a, b, theta))

    def split_estimate(self, estimator: str, data: Data) -> tuple[Array, Array]:
        """Under a strong prior or near θ = 1, estimates differ by less than a float resolves."""
        if estimator == "mle":
            return super().split_estimate(estimator, data)
        posterior = self.update(data)
        a, b = posterior.parameters
        small = np.minimum(a, b) < _SERIES_FROM
        lesser = Beta(np.minimum(a, b)[small], np.maximum(a, b)[small])
        mean = posterior.mean()
        failures = data.n - data.statistic
        surplus = _surplus(self.alpha, self.beta, mean) + _surplus(data.statistic, failures, mean)
        rest = np.array(surplus / (a + b))
        if estimator == "posterior_mean":
            from_end = lesser.mean()
        elif estimator == "map":
            from_end = lesser.mode()
            rest += (a - b) / (a + b) / np.where(small, 1, a + b - 2)
        else:
            from_end = scipy.special.betaincinv(lesser.alpha, lesser.beta, 0.5)
            from_end[from_end < 1e-300] = 0  # SciPy returns the least float in place of 0
            rest += _median_minus_mean(a, b)
        rest[small] = np.where((a > b)[small], -from_end, from_end)
        return np.where(small, a > b, mean), rest

    def elir(self) -> float:
        if min(self.alpha, self.beta) < 1:
            return np.inf
        return self.beta * (self.alpha > 1) + self.alpha * (self.beta > 1)

    @classmethod
    def targets(cls, suite: str) -> list[Target]:
        def target(name: str, model: Any, successes: float, n: float) -> Target:
            return ScalarTarget.of(model, name=name, n=n, successes=successes)

        flat, jeffreys = cls(alpha=1, beta=1), cls(alpha=0.5, beta=0.5)
        if suite == "hard":
            return [
                target("beta-huge-n", flat, 6e6, 2e7),
                target("beta-rare", jeffreys, 3, 1e7),
                target("beta-tiny-shape", cls(alpha=0.15, beta=0.35), 0, 5),
                target("beta-two-modes", cls(alpha=20, beta=80).robustify(0.2), 11, 24),
            ]
        return [
            target("beta-skewed", cls(alpha=2, beta=2), 0, 10),
            target("beta-conflict", cls(alpha=30, beta=10), 4, 25),
            target("beta-near-0", jeffreys, 0, 20),
            target("beta-near-1", jeffreys, 20, 20),
        ]
