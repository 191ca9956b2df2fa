"""The mean and the scatter of n observations, each θ plus Normal noise whose sd σ is unknown."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn, cast

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Floats, Numbers, Tensor
from conjugacy_models.distributions.support import REAL_LINE
from conjugacy_models.layouts import MEASUREMENTS
from conjugacy_models.likelihood import Data, MeanLikelihood, Sample


def _needs_known_sd(*_: object, **__: object) -> NoReturn:
    raise ValueError(
        "this is not available for normal-inverse-gamma, whose sd is unknown. "
        "Use normal-normal, with a stated sd"
    )


@dataclass(frozen=True)
class UnknownSdLikelihood(MeanLikelihood):
    """σ is averaged out of all that is said of θ, so its prior's parameters belong here.

    Its data are a `Sample`, which goes wherever the rest of the package passes `Data`.
    """

    prior_noise_sd: float
    noise_strength: float
    domain = REAL_LINE
    statistic_name = "mean"
    layouts = (MEASUREMENTS,)
    has_stated_noise = False
    has_unknown_noise = True

    # The mean has no distribution given θ alone, so whatever relies on one is refused.
    unit_variance = _needs_known_sd
    log_kernel = _needs_known_sd
    log_kernel_slope = _needs_known_sd
    log_constant = _needs_known_sd
    tails = _needs_known_sd
    simulate = _needs_known_sd

    def from_total(self, n: Floats, total: Floats) -> NoReturn:
        _needs_known_sd()

    @classmethod
    def statistic_names(cls) -> tuple[str, ...]:
        return ("mean", "sd")

    def keywords(self, data: Data | Sample) -> dict[str, Array]:
        return Sample.of(data).keywords

    def from_keywords(self, keywords: Mapping[str, Array]) -> Data:
        n = keywords["n"]
        return _as_data(n, keywords["mean"], np.maximum(n - 1, 0) * keywords["sd"] ** 2)

    def check_observations(self, x: Array) -> None:
        """Any finite number is possible."""

    def check_statistic(self, n: Array, statistic: Numbers) -> Array:
        return checks.finite("mean", statistic)

    def simulate_sample(
        self, rng: np.random.Generator, n: float, theta: Array, noise_sd: Floats
    ) -> Sample:
        """A data set for each pair of true values."""
        mean = np.asarray(rng.normal(theta, noise_sd / np.sqrt(max(n, 1))))
        chi_squared = 2 * rng.standard_gamma(max(n - 1, 0) / 2, mean.shape)
        return Sample(np.full(mean.shape, float(n)), mean, noise_sd**2 * chi_squared)

    def _summarise(self, observations: Array) -> Data:
        mean = observations.mean() if observations.size else 0.0
        scatter = np.sum((observations - mean) ** 2)
        return _as_data(float(observations.size), mean, scatter)

    def _read_summary(self, given: Mapping[str, Numbers]) -> Data:
        if "n" not in given or not given.keys() <= {"n", "mean", "sd"}:
            raise self.wrong_keywords(given)
        n = checks.counts("n", given["n"])
        lacks_mean = "mean" not in given and np.any(n > 0)
        lacks_sd = "sd" not in given and np.any(n > 1)
        if lacks_mean or lacks_sd:
            raise self.wrong_keywords(given)
        mean = self.check_statistic(n, given.get("mean", 0))
        sd = checks.finite("sd", given.get("sd", 0))
        checks.require(sd >= 0, "sd", "at least 0", sd)
        return self.from_keywords({"n": n, "mean": mean, "sd": sd})

    def wrong_keywords(self, names: Iterable[str]) -> ValueError:
        return ValueError(
            "give either the observations x, or their n, mean and sd; "
            f"got {', '.join(names) or 'neither'}"
        )

    def pymc_keywords(self, data: Data, x: Array | None) -> dict[str, Tensor]:
        import pymc as pm

        keywords = super().pymc_keywords(data, x)
        if "mean" in keywords:
            keywords["scatter"] = pm.Data("scatter", float(Sample.of(data).scatter))
        return keywords


def _as_data(n: Floats, mean: Floats, scatter: Floats) -> Data:
    return cast(Data, Sample(*np.broadcast_arrays(n, mean, scatter)))
