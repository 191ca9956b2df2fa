"""Sentences on whether MCMC agrees with the closed form or the quadrature."""

import numpy as np
import pandas as pd

from conjugacy.fitting.notes import McmcNotes
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import number, percent, plural, to_scale

_QUANTITY_NAMES = {"mean": "mean", "sd": "sd", "lower": "lower end", "upper": "upper end"}


def mcmc_agreement(fit: FitRecord) -> list[Check]:
    table = fit.table
    if "mcmc_mean" not in table:
        return []
    closed_form = all(each["prior"]["reference"] == "closed form" for each in fit.priors)
    found = fit.notes.get("mcmc")
    sound = table.dropna(subset="mcmc_mean")
    unconverged = found["unconverged"] if found else len(table) - len(sound)
    checks = []
    if unconverged:
        rest = "The exact figures stand."
        if not closed_form:
            rest = "So nothing confirms the quadrature there."
        failure = (
            f"MCMC FAILED for {plural(unconverged, 'group')}, whose MCMC figures are left empty. "
            f"{rest}"
        )
        checks.append(Check(failure, passed=False))
    if found and found["disagreeing"]:
        return [*checks, Check(_disagreement(found, len(table), closed_form), passed=False)]
    if sound.empty:
        return checks

    reference = "the exact posterior" if closed_form else "the quadrature"
    if fit.is_adjusted:
        reference += " before widening"
    if unconverged:
        reference += " in the other groups"
    health = (
        f"R-hat ≤ {sound['r_hat'].max():.3f}, ESS ≥ {int(sound['ess'].min()):,}, "
        f"{plural(fit.notes['divergences'], 'divergence')}"
    )
    if found:
        compared = "interval ends" if found.get("heavy_tails") else "mean, sd and interval ends"
        verdict = (
            f"MCMC agrees with {reference}: its {compared} are within "
            f"{found['largest_gap_in_mcse']:.1f} Monte Carlo standard errors"
        )
        return [*checks, Check(f"{verdict} ({health}).", True, f"MCMC agrees with {reference}")]
    return [*checks, Check(f"Against {reference}, {_gaps_alone(sound)} ({health}).", passed=None)]


def _gaps_alone(sound: pd.DataFrame) -> str:
    """Release 0.1.0 saved a Monte Carlo error for the mean alone, which is too little to judge."""
    sd = sound["posterior_sd"]
    ends = [(sound[f"mcmc_{end}"] - sound[end]) / sd for end in ("lower", "upper")]
    return (
        f"MCMC's mean is off by up to {sound['mcmc_gap_in_mcse'].abs().max():.1f} Monte Carlo "
        f"standard errors, its sd by up to {percent((sound['mcmc_sd'] / sd - 1).abs().max())}, and "
        f"its interval's ends by up to {number(np.abs(ends).max(), 2)} sd"
    )


def _disagreement(found: McmcNotes, count: int, closed_form: bool) -> str:
    worst = found["worst"]
    scale = abs(worst["mcmc"] - worst["reference"]) / 10
    where = ": "
    if count > 1:
        where = f" in {found['disagreeing']:,} of {count:,} groups: for group {worst['group']}, "
    gap = (
        f"{where}its {_QUANTITY_NAMES[worst['quantity']]} is {to_scale(worst['mcmc'], scale)} "
        f"against {to_scale(worst['reference'], scale)}."
    )
    if closed_form:
        return (
            f"MCMC DISAGREES with the exact posterior{gap} The chains may have missed a mode or a "
            "tail. The exact figures stand."
        )
    return (
        f"MCMC DISAGREES with the quadrature{gap} Either could be wrong, so rely on neither until "
        "more draws or another sampler settles it."
    )
