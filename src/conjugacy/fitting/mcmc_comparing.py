"""The comparisons among groups again, from draws whose axes are (group, chain, draw)."""

import numpy as np

from conjugacy.fitting.batches import Columns
from conjugacy.fitting.comparing import CONTROL_COLUMNS, Comparison
from conjugacy.fitting.notes import McmcDifferenceNotes
from conjugacy.sampling.diagnostics import rhat_and_ess
from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import slices

MOST_DRAWS = 20_000_000
"""A comparison needs every group's draws at once."""


def mcmc_comparisons(theta: Array, asked: Comparison, exact: Columns, prob: float) -> Columns:
    best = theta.min(axis=0) if asked.lower_is_better else theta.max(axis=0)
    ties = np.sum(theta == best, axis=0)
    parts = []
    for some in slices(len(theta), best.size):
        wins = (theta[some] == best) / ties
        part = {
            "prob_best": wins.mean(axis=(1, 2)),
            "prob_best_mcse": _mcse_of_rate(wins),
            "expected_loss": np.abs(theta[some] - best).mean(axis=(1, 2)),
        }
        if asked.control is not None:
            part |= _against_control(theta[some], theta[asked.control], prob)
        parts.append(part)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for name in ("expected_loss", *CONTROL_COLUMNS):
        if name in columns:
            columns[name][np.isnan(exact[name])] = np.nan
    return {f"mcmc_{name}": values for name, values in columns.items()}


def _against_control(theta: Array, control: Array, prob: float) -> Columns:
    levels = [0.5, (1 - prob) / 2, (1 + prob) / 2]
    gap = theta - control
    _, lower, upper = np.quantile(gap, levels, axis=(1, 2))
    with np.errstate(all="ignore"):  # a draw of the control may have rounded to 0
        lift, lift_lower, lift_upper = np.quantile(gap / control, levels, axis=(1, 2))
    return {
        "prob_above_control": np.mean(gap > 0, axis=(1, 2)),
        "difference": gap.mean(axis=(1, 2)),
        "difference_lower": lower,
        "difference_upper": upper,
        "lift": lift,
        "lift_lower": lift_lower,
        "lift_upper": lift_upper,
    }


def mcmc_difference(theta: Array, asked: Comparison, prob: float) -> McmcDifferenceNotes:
    first, second = asked.pair
    found = _against_control(theta[[second]], theta[first], prob)
    is_above = (theta[[second]] > theta[first]).astype(float)
    return {
        "prob_positive": found["prob_above_control"].item(),
        "mcse": _mcse_of_rate(is_above).item(),
        "mean": found["difference"].item(),
        "lower": found["difference_lower"].item(),
        "upper": found["difference_upper"].item(),
    }


def _mcse_of_rate(events: Array) -> Array:
    size = events[0].size
    rate = np.clip(events.mean(axis=(1, 2)), 1 / size, 1 - 1 / size)
    _, ess = rhat_and_ess(events)
    # A series that never changes has no ESS.
    return np.sqrt(rate * (1 - rate) / np.where(np.isnan(ess), size, ess))
