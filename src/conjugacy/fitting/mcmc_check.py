"""The groups' MCMC figures, and whether they agree with the reference ones."""

from typing import NamedTuple

import numpy as np

from conjugacy.fitting.analysis import Analysis, Sampled
from conjugacy.fitting.batches import Columns, select, slices
from conjugacy.fitting.notes import McmcDifferenceNotes, McmcNotes
from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import Summary, rhat_and_ess
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data

_REFERENCE_COLUMNS = ("posterior_mean", "posterior_sd", "lower", "upper")


class McmcCheck(NamedTuple):
    columns: Columns
    notes: McmcNotes


def check_mcmc(
    analysis: Analysis,
    data: Data,
    sampled: Sampled,
    exact: Columns,
    names: list[str],
    prob: float,
) -> McmcCheck:
    found = sampled.summary
    scores = _gaps_in_mcse(analysis, data, found, prob)
    shares = agreement.share_of_limit(scores, agreement.limit_for(len(names)))
    shares[:, ~found.converged] = 0
    # Only a closed form can convict the chains. Against quadrature, both sets of figures stay.
    withheld = ~found.converged
    if analysis.reference == "closed form":
        withheld = agreement.failed(found, scores, analysis.unimodal)
    estimates = {
        "mcmc_mean": found.mean,
        "mcmc_mcse": exact["posterior_sd"] / np.sqrt(found.ess_mean),
        "mcmc_sd": found.sd,
        "mcmc_lower": found.lower,
        "mcmc_upper": found.upper,
        "mcmc_gap_in_mcse": scores[0],
    }
    columns = {name: np.where(withheld, np.nan, values) for name, values in estimates.items()}

    quantity, group = np.unravel_index(shares.argmax(), shares.shape)
    notes: McmcNotes = {
        "unconverged": int(np.sum(~found.converged)),
        "disagreeing": int(np.sum(shares.max(axis=0) > 1)),
        "largest_gap_in_mcse": float(np.nanmax(np.abs(scores[:, found.converged]), initial=0)),
        "worst": {
            "group": names[group],
            "quantity": agreement.QUANTITIES[quantity],
            "mcmc": float(getattr(found, agreement.QUANTITIES[quantity])[group]),
            "reference": float(exact[_REFERENCE_COLUMNS[quantity]][group]),
        },
    }
    return McmcCheck(columns | {"r_hat": sampled.r_hat, "ess": found.ess}, notes)


def _gaps_in_mcse(analysis: Analysis, data: Data, found: Summary, prob: float) -> Array:
    parts = []
    for some in slices(data.n.size):
        summary = Summary(*(column[some] for column in found))
        posterior = analysis.posterior(select(data, some))
        parts.append(agreement.gaps_in_mcse(summary, posterior, prob))
    return np.concatenate(parts, axis=1)


def mcmc_difference(sampled: Sampled, prob: float) -> McmcDifferenceNotes:
    gap = sampled.theta[1] - sampled.theta[0]
    lower, upper = np.quantile(gap, [(1 - prob) / 2, (1 + prob) / 2])
    is_positive = (gap > 0).astype(float)
    rate = np.clip(is_positive.mean(), 1 / gap.size, 1 - 1 / gap.size)
    _, (ess,) = rhat_and_ess(is_positive[None])
    if np.isnan(ess):  # every draw has the same sign
        ess = gap.size
    return {
        "prob_positive": float(is_positive.mean()),
        "mcse": float(np.sqrt(rate * (1 - rate) / ess)),
        "mean": gap.mean(),
        "lower": lower,
        "upper": upper,
    }
