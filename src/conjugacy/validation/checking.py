"""Judge draws made elsewhere. They cannot be repeated, so they get one strict round."""

import reprlib

import numpy as np
import scipy

from conjugacy.validation import defects
from conjugacy.validation.bounds import PEAK_DENSITY
from conjugacy.validation.evidence import score_of_p
from conjugacy.validation.measuring import measure
from conjugacy.validation.rounding import find_rounding, unround
from conjugacy.validation.scores import ExactOnly, marginal_scores
from conjugacy.validation.trial import Judgement, Trial
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.targets.margins import Frozen, Margin, SciPyMargin

_FALSE_ALARMS = 2e-4


def exact_margin(posterior: Distribution | Frozen) -> Margin:
    if isinstance(posterior, Distribution):
        if np.ndim(posterior.mean()) == 0:
            return posterior
    elif isinstance(getattr(posterior, "dist", None), scipy.stats.rv_continuous):
        median = posterior.ppf(np.array(0.5))
        if np.ndim(median) == 0 and np.isfinite(median):
            return SciPyMargin(posterior)
    raise ValueError(
        "posterior must be one result of model.posterior(...), or one continuous SciPy "
        "distribution with valid parameters, such as scipy.stats.beta(8, 19); "
        f"got {reprlib.repr(posterior)}"
    )


def judge_draws(
    draws: Array, exact: ExactOnly, tolerance: float, dependence: str, from_file: bool = False
) -> Judgement:
    """`draws` has shape (chain, draw)."""
    trial = Trial(exact)
    judgement = Judgement("draws", [trial], tolerance)
    theta = draws[..., None]
    trial.defect = defects.invalid_values(theta, exact.margins)
    if trial.defect:
        return judgement
    trial.kept = theta

    rng = np.random.default_rng(0)
    as_saved = marginal_scores(theta, exact, rng)
    scores = as_saved
    if rounding := find_rounding(draws, from_file):
        unrounded = unround(draws, rounding, exact.margins[0], rng)
        scores = unrounded.scores[:, None]
        # The draws could be wrong by half a step, and be saved just the same.
        if unrounded.widest / 2 / PEAK_DENSITY > tolerance:
            trial.obstacle = (
                f"the draws are rounded too coarsely to judge: one value stands for "
                f"{unrounded.widest:.0%} of the posterior. Save them with more digits, "
                "which in CmdStan is sig_figs=17"
            )
    if not trial.obstacle:
        trial.defect = defects.broken_chains(as_saved) or defects.stuck_chain(as_saved)
        trial.defect = trial.defect or defects.coarse_values(scores)
    if trial.defect:
        return judgement

    measured = measure(theta, scores, exact, dependence)
    bounds = trial.add_round(measured.labels, measured.sums)
    trial.creeping_time = measured.creeping_time
    level = _FALSE_ALARMS / (len(measured.labels) + len(measured.alarms))
    alarms = [alarm for alarm in measured.alarms if alarm.score > score_of_p(level)]
    trial.convict(bounds.evidence.is_unusual(level), alarms)
    trial.detectable = bounds.detectable(level)
    return judgement
