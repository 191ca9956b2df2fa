"""Give a fit that an earlier release saved what its report needs. No saved variable changes.

Release 0.1.0 saved no verdict on conflict, scatter or MCMC. Release 0.2.0 saved nothing of the same
data under a flat prior. Either can be in format 2, since `write_report` saves again what `load`
opens, so each step goes by what the result lacks.
"""

import json
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.fitting.batches import by_group
from conjugacy.fitting.conflict import check_prior
from conjugacy.fitting.densities import likelihoods
from conjugacy.fitting.influence import FlatFit
from conjugacy.fitting.notes import FitNotes, Remark
from conjugacy.fitting.report.mcmc import failure, health, reference_name
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.numbers import chance, number, percent


def update_fit(result: xr.DataTree) -> None:
    """In place."""
    if "influence" in result:  # the latest addition, so nothing is lacking
        return
    notes = cast(FitNotes, json.loads(result.attrs["notes"]))
    if "adjusted" in result and "between_sd" not in result["adjusted"]:
        # All of a group's rows were divided by one factor.
        result["adjusted/between_sd"] = xr.zeros_like(result["adjusted"].to_dataset()["discount"])
    fit = FitRecord(result)
    _complete_prior(fit, notes)
    _complete_conflict(fit, notes)
    _complete_scatter(fit, notes)
    _complete_mcmc(fit, notes)
    _complete_flat_fit(fit, notes)
    result.attrs["notes"] = json.dumps(notes, ensure_ascii=False)


def _complete_prior(fit: FitRecord, notes: FitNotes) -> None:
    prior = notes["prior"]
    if fit.settings["learn_prior"]:
        prior.setdefault("centre_range", None)
        prior.setdefault("worth_range", None)
    elif prior["worth"] is not None and prior["worth"] <= 0:  # such an ELIR means nothing
        prior["worth"] = None


def _complete_conflict(fit: FitRecord, notes: FitNotes) -> None:
    """The notes say enough of a conjugate prior to check it. Of any other, only a tail is known."""
    if "conflict" in notes or "own_priors" in notes or fit.settings["learn_prior"]:
        return
    prior = notes["prior"]
    table = fit.table
    notes["conflict"] = None
    if prior["worth_by"] == "strength" and prior["worth"]:
        model = fit.family.from_strength(prior["centre"], prior["worth"], **vars(fit.likelihood))
        notes["conflict"] = check_prior(model, fit.data, table["group"].tolist())
        return
    tails = table["prior_predictive_tail"].dropna()
    if tails.empty:
        return
    where = f" at its least, in group {table['group'][tails.idxmin()]}" if len(tails) > 1 else ""
    _remark(
        notes,
        f"The prior predictive tail probability is {chance(tails.min())}{where}. That alone does "
        "not say whether the prior suits the data: fit them again for a verdict.",
    )


def _complete_scatter(fit: FitRecord, notes: FitNotes) -> None:
    if "scatter" in notes:
        if found := notes["scatter"]:
            found["inflation"] = found.get("inflation", 1.0)
        return
    notes["scatter"] = None
    likelihood = fit.likelihood
    are_pooled = fit.result.attrs["rows"] > len(fit.table)
    are_outcomes = "column" in fit.settings["columns"] and all(likelihood.domain.bounded)
    if are_pooled and not (are_outcomes or likelihood.has_stated_noise):
        caution = "The intervals assume that a group's rows share one θ, which was not checked."
        _remark(notes, caution)


def _complete_mcmc(fit: FitRecord, notes: FitNotes) -> None:
    """A Monte Carlo error for the mean alone is too little to judge by, so the gaps are stated."""
    if "mcmc_mean" not in fit.table or "mcmc" in notes:
        return
    sound = fit.table.dropna(subset="mcmc_mean")
    unconverged = len(fit.table) - len(sound)
    if unconverged:
        _remark(notes, failure(fit, unconverged), passed=False)
    if not sound.empty:
        reference = reference_name(fit, unconverged)
        _remark(notes, f"Against {reference}, {_gaps(sound)} ({health(fit, sound)}).")


def _gaps(sound: pd.DataFrame) -> str:
    sd = sound["posterior_sd"]
    ends = [(sound[f"mcmc_{end}"] - sound[end]) / sd for end in ("lower", "upper")]
    return (
        f"MCMC's mean is off by up to {sound['mcmc_gap_in_mcse'].abs().max():.1f} Monte Carlo "
        f"standard errors, its sd by up to {percent((sound['mcmc_sd'] / sd - 1).abs().max())}, and "
        f"its interval's ends by up to {number(np.abs(ends).max(), 2)} sd"
    )


def _remark(notes: FitNotes, sentence: str, passed: bool | None = None) -> None:
    notes.setdefault("remarks", []).append(Remark(sentence=sentence, passed=passed))


def _complete_flat_fit(fit: FitRecord, notes: FitNotes) -> None:
    result = fit.result
    flat = FlatFit(fit.family, fit.likelihood, fit.data)
    stated = {name: fit.table[name].to_numpy() for name in ("posterior_mean", "lower", "upper")}
    moves = flat.influence(stated, fit.prob)
    result["influence"] = by_group(moves._asdict(), fit.table["group"].tolist())
    result["likelihoods"] = likelihoods(flat, result["densities"].to_dataset()["x"].values)
    if (difference := fit.notes.get("difference")) and not fit.is_improper:
        notes["flat_difference"] = flat.difference(difference, fit.pair, fit.prob)
