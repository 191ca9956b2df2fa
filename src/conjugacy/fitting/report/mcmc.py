"""Sentences on whether MCMC agrees with the closed form or the quadrature."""

import pandas as pd

from conjugacy.fitting.notes import McmcNotes
from conjugacy.fitting.report.record import FitRecord, has_closed_form
from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import plural, to_scale

_QUANTITY_NAMES = {"mean": "mean", "sd": "sd", "lower": "lower end", "upper": "upper end"}


def mcmc_agreement(fit: FitRecord) -> list[Check]:
    if not (found := fit.notes.get("mcmc")):
        return []
    checks = []
    if found["unconverged"]:
        checks.append(Check(failure(fit, found["unconverged"]), passed=False))
    if found["disagreeing"]:
        disagreement = _disagreement(found, len(fit.table), _is_closed_form(fit))
        return [*checks, Check(disagreement, passed=False)]
    sound = fit.table.dropna(subset="mcmc_mean")
    if sound.empty:
        return checks

    in_short = f"MCMC agrees with {reference_name(fit, found['unconverged'])}"
    compared = "interval ends" if found.get("heavy_tails") else "mean, sd and interval ends"
    sentence = (
        f"{in_short}: its {compared} are within {found['largest_gap_in_mcse']:.1f} Monte Carlo "
        f"standard errors ({health(fit, sound)})."
    )
    return [*checks, Check(sentence, True, in_short)]


def _is_closed_form(fit: FitRecord) -> bool:
    return all(has_closed_form(each["prior"]) for each in fit.priors)


def failure(fit: FitRecord, unconverged: int) -> str:
    rest = "So nothing confirms the quadrature there."
    if _is_closed_form(fit):
        rest = "The exact figures stand."
    return (
        f"MCMC FAILED for {plural(unconverged, 'group')}, whose MCMC figures are left empty. {rest}"
    )


def reference_name(fit: FitRecord, unconverged: int) -> str:
    name = "the exact posterior" if _is_closed_form(fit) else "the quadrature"
    if fit.is_adjusted:
        name += " before widening"
    if unconverged:
        name += " in the other groups"
    return name


def health(fit: FitRecord, sound: pd.DataFrame) -> str:
    """Of the groups that have MCMC figures."""
    return (
        f"R-hat ≤ {sound['r_hat'].max():.3f}, ESS ≥ {int(sound['ess'].min()):,}, "
        f"{plural(fit.notes['divergences'], 'divergence')}"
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
