"""What `fit` does differently where each group's sd is unknown."""

import numpy as np
import scipy

from conjugacy.fitting.analysis import GivenPrior, NoiseDraws, Sampled
from conjugacy.fitting.batches import Columns
from conjugacy.fitting.conflict import FEWEST_FOR_JOINT_CHECK, LEVEL
from conjugacy.fitting.notes import AllGroupsCheck, ConflictNotes, GroupCheck, PriorNotes
from conjugacy.fitting.scatter import FEWEST_FOR_TOO_LITTLE_NOISE
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.fits import Mcmc, fit_all, problem_for_own_data
from conjugacy_models import NormalInverseGamma
from conjugacy_models.checks import Array
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.exact.conflict import chance_of_least, predicted_mean, surprise_of_sd
from conjugacy_models.families.flat import FlatMeanAndSd
from conjugacy_models.likelihood import NO_DATA, Data, Sample

_LARGEST_SCORE = 4.0  # so that one odd group does not decide for all
_VAGUE_SD_RATIO = 3  # of the prior's sd to that of the groups' means


class UnknownSd(GivenPrior):
    model: NormalInverseGamma | FlatMeanAndSd

    @property
    def _proper(self) -> NormalInverseGamma:
        """The flat prior is never asked what it predicts."""
        assert isinstance(self.model, NormalInverseGamma)
        return self.model

    def columns(self, data: Data, prob: float) -> Columns:
        noise = self.model.update_noise(data)
        lower, upper = noise.interval(prob)
        columns = super().columns(data, prob)
        return columns | {
            # Two observations under a flat prior have a posterior with a centre, but no mean.
            "posterior_mean": columns["map"],
            "sample_sd": np.where(data.n > 1, Sample.of(data).sd, np.nan),
            "noise_sd": noise.median(),
            "noise_sd_lower": lower,
            "noise_sd_upper": upper,
        }

    def about_prior(self) -> PriorNotes:
        notes = super().about_prior()
        if self.is_proper:
            notes["centre"] = self._proper.prior_mean  # also where the tails leave it no mean
            notes["noise_range"] = [float(end) for end in self._proper.noise_prior.interval()]
            notes["noise_worth"] = self._proper.noise_strength
        return notes

    def conflict(self, data: Data, names: list[str], other_groups: int = 0) -> ConflictNotes:
        return check_unknown_sd_prior(self._proper, Sample.of(data), names, other_groups)

    def _predictive_tail(self, data: Data) -> Array:
        prior = self._proper.update(NO_DATA)
        scale = np.hypot(prior.scale, self._proper.prior_noise_sd / np.sqrt(data.n))
        return StudentT(prior.df, 0, scale).sf(np.abs(data.statistic - prior.mu))

    def sample(
        self, data: Data, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
    ) -> Sampled:
        problem = problem_for_own_data(self.model, data)
        fits = fit_all(problem, mcmc, rng, keep, prob, with_r_hat=True)
        sigma = Summary(*(column[:, 1] for column in fits.summary))
        return Sampled(
            summary=fits.scalar_as_judged,
            converged=fits.converged,
            r_hat=fits.r_hat.max(axis=1),
            divergences=int(fits.divergences.sum()),
            theta=fits.kept[..., 0],
            diverging=fits.kept_diverging.any(axis=0),
            others={},
            noise=NoiseDraws(sigma.median, sigma.lower, sigma.upper, fits.kept[..., 1]),
        )


def check_unknown_sd_prior(
    model: NormalInverseGamma, data: Sample, names: list[str], other_groups: int = 0
) -> ConflictNotes:
    """Each group has two checks, of its sd and of its mean, which share the false alarms."""
    tried = data.n.size + other_groups
    mean_scores = predicted_mean(model, data).to_normal(data.statistic)
    of_mean = 2 * scipy.special.ndtr(-np.abs(mean_scores))
    judged = (data.n > 1) & (data.has_spread | (data.n >= FEWEST_FOR_TOO_LITTLE_NOISE))
    of_sd = np.ones(data.n.size)
    if judged.any():
        of_sd[judged] = surprise_of_sd(model, Sample(*(array[judged] for array in data)))

    is_sd = of_sd.min() < of_mean.min()
    p = of_sd if is_sd else of_mean
    worst: GroupCheck = {
        "group": names[p.argmin()],
        "p": float(p.min()),
        "vague": False,
        "conflict": bool(p.min() < LEVEL / (2 * tried)),
        "about": "an sd" if is_sd else "a mean",
    }
    found: ConflictNotes = {"groups": tried, "worst": worst}
    if data.n.size >= FEWEST_FOR_JOINT_CHECK:
        chances = _chances_of_means(model, data, mean_scores)
        if judged.any():
            chances |= _chance_of_sds(model, data.sd[judged], of_sd[judged])
        if chances:
            found["together"] = _least_likely(chances, LEVEL * data.n.size / tried)
    return found


def _chances_of_means(model: NormalInverseGamma, data: Sample, scores: Array) -> dict[str, float]:
    """By the direction in which the groups might be off. A vague prior claims nothing of them."""
    noise = np.median(model.update_noise(data).scale ** 2)
    spread = np.sqrt(max(data.statistic.var(ddof=1), noise / np.median(data.n)))
    if np.sqrt(noise / model.strength) > _VAGUE_SD_RATIO * spread:
        return {}
    clipped = np.clip(scores, -_LARGEST_SCORE, _LARGEST_SCORE)
    shift = clipped.sum() / np.sqrt(clipped.size)
    return {
        "higher" if shift > 0 else "lower": 2 * scipy.special.ndtr(-abs(shift)),
        "more spread out": scipy.special.chdtrc(clipped.size - 1, clipped.size * clipped.var()),
    }


def _chance_of_sds(model: NormalInverseGamma, sds: Array, surprises: Array) -> dict[str, float]:
    """Fisher's combination of the groups' own probabilities."""
    least = 2 * scipy.special.ndtr(-_LARGEST_SCORE)
    combined = -2 * np.log(np.maximum(surprises, least)).sum()
    direction = "noisier" if np.median(sds) > model.prior_noise_sd else "less noisy"
    return {direction: scipy.special.chdtrc(2 * surprises.size, combined)}


def _least_likely(chances: dict[str, float], level: float) -> AllGroupsCheck:
    """The chances are independent, and each is uniform under the prior."""
    direction = min(chances, key=chances.__getitem__)
    p = chance_of_least(float(chances[direction]), len(chances))
    return {"p": p, "direction": direction, "conflict": p < level}
