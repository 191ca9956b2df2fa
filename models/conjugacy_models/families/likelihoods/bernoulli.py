"""The number of successes in n trials, each of which succeeds with probability θ."""

from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers
from conjugacy_models.distributions import beta
from conjugacy_models.distributions.support import UNIT_INTERVAL
from conjugacy_models.layouts import OUTCOMES, SUCCESSES_IN_TRIALS
from conjugacy_models.likelihood import CountLikelihood, Data, Tails
from conjugacy_models.numerics.arithmetic import log_rising


@dataclass(frozen=True)
class BernoulliLikelihood(CountLikelihood):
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
        return beta.log_kernel(u, data.statistic, data.n - data.statistic)

    def log_kernel_slope(self, u: Floats, data: Data) -> Array:
        return beta.log_kernel_slope(u, data.statistic, data.n - data.statistic)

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
