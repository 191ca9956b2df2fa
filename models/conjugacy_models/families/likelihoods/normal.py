"""The mean of n observations, each of which is θ plus Normal noise of a known sd."""

from dataclasses import dataclass

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers
from conjugacy_models.distributions import normal
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.layouts import ESTIMATES_WITH_ERRORS, MEASUREMENTS
from conjugacy_models.likelihood import Data, MeanLikelihood, Tails


@dataclass(frozen=True)
class NormalLikelihood(MeanLikelihood):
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
