"""The number of events in an exposure of n, when they occur at the rate θ."""

from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers
from conjugacy_models.distributions import gamma
from conjugacy_models.distributions.support import POSITIVE
from conjugacy_models.layouts import COUNTS, EVENTS_IN_EXPOSURE
from conjugacy_models.likelihood import CountLikelihood, Data, Tails
from conjugacy_models.numerics.arithmetic import stirling_remainder

MAX_EXPECTED_EVENTS = 9e15  # just below 2**53, past which a float cannot hold every count

_MANY_EVENTS = 1000.0
_LEAST_EXPOSURE = 1e-100  # the variance of a rate from any less could overflow


@dataclass(frozen=True)
class PoissonLikelihood(CountLikelihood):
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
