"""Sentences on whether a sweep's simulation and MCMC agree with its exact values."""

import numpy as np
import xarray as xr

from conjugacy.pages.checks import Check
from conjugacy.pages.numbers import number, percent, plural, with_error
from conjugacy.sweeping.report import rules
from conjugacy.sweeping.report.reader import (
    SweepReader,
    prior_title,
)
from conjugacy_models.model import ESTIMATORS

_MEASURES = {"bias": "bias", "variance": "variance", "mse": "risk", "coverage": "coverage"}
_COMPARED = {"mean": "mean", "sd": "sd", "lower": "lower end", "upper": "upper end"}


def _locate(sweep: SweepReader, cell: int) -> str:
    row = sweep.rows.loc[cell]
    return f"{prior_title(row['model'], row['prior'])}: {sweep.where(row)}"


def _estimator_name(estimator: str) -> str:
    """As in "posterior mean" and "MLE". A user's own name is kept as it is."""
    if estimator not in ESTIMATORS:
        return f"estimator {estimator}"
    return estimator.replace("_", " ") if "_" in estimator else estimator.upper()


def about_simulation(sweep: SweepReader) -> list[Check]:
    replications = sweep.replications
    if not replications:
        return []
    summary = sweep.summary
    verdict = rules.judge_simulation(summary, replications)
    sentence = f"Simulation {'agrees' if verdict.agrees else 'DISAGREES'} with the exact values"
    if verdict.figures:
        sentence += (
            f": {percent(verdict.within_two_mcse / verdict.figures)} of {verdict.figures:,} "
            "figures for bias, variance and risk lie within 2 Monte Carlo standard errors (MCSE), "
            f"where chance alone gives about {verdict.usual_share:.0%}"
        )
    if verdict.agrees:
        if verdict.within_two_mcse < (verdict.usual_share - 0.1) * verdict.figures:
            sentence += ". A cell's figures share its data and miss together, so that can be chance"
        risks = summary.sel(measure="mse")
        shares = (risks["simulated_mcse"] / risks["exact"]).values
        if (varying := shares[shares > rules.ROUNDING]).size:
            typical = number(100 * np.median(varying), 2)
            sentence += (
                f". A risk's MCSE is typically {typical}% of it, and a smaller error could hide"
            )
        return [Check(f"{sentence}.", True, "simulation agrees with the exact values")]
    worst = summary.sel(verdict.worst._asdict())
    estimator = _estimator_name(verdict.worst.estimator)
    simulated = with_error(float(worst["simulated"]), float(worst["simulated_mcse"]))
    sentence = (
        f"{sentence}. Furthest out is the {estimator}'s {_MEASURES[verdict.worst.measure]}, "
        f"{simulated} against {number(worst['exact'], 6)} "
        f"({_locate(sweep, verdict.worst.cell)}). Rely on neither figure."
    )
    return [Check(sentence, passed=False)]


def _about_failures(failed: xr.Dataset, fits: int) -> str:
    return (
        f"MCMC FAILED in {int(failed['failed_fits'].sum()):,} of {fits:,} fits, even when run "
        f"longer. The MCMC figures of {plural(failed.sizes['cell'], 'cell')} are left empty, "
        "since dropping fits would bias them."
    )


def _convergence(sound: xr.Dataset, replications: int) -> str:
    return (
        f"{sound.sizes['cell'] * replications:,} fits converged "
        f"({int(sound['rerun_fits'].sum()):,} run longer; "
        f"R-hat ≤ {float(sound['max_rhat'].max()):.3f}, ESS ≥ {int(sound['min_ess'].min()):,}, "
        f"{plural(int(sound['divergences'].sum()), 'divergence')})"
    )


def _gaps(sound: xr.Dataset) -> str:
    rms_in_mcse = rules.gap_columns(sound, "rms_{}_gap_in_mcse")
    max_in_sd = rules.gap_columns(sound, "max_{}_gap_in_sd")

    def typical(*compared: str) -> str:
        mean_square = (rms_in_mcse.sel(compared=list(compared)) ** 2).mean()
        return f"{float(mean_square) ** 0.5:.2f}"

    def worst(*compared: str) -> str:
        return f"{float(max_in_sd.sel(compared=list(compared)).max()):.2f}"

    return (
        f"Their means, sds and interval ends are typically {typical('mean')}, {typical('sd')} and "
        f"{typical('lower', 'upper')} MCSE from exact, where 1 is expected, and at most "
        f"{worst('mean')}, {worst('sd')} and {worst('lower', 'upper')} posterior sd."
    )


def _disagreement(cells: xr.Dataset, off: xr.DataArray, sweep: SweepReader) -> str:
    """Where `off` is true, and the largest of those gaps."""
    in_sd = rules.gap_columns(cells, "max_{}_gap_in_sd").where(off, 0)
    worst = in_sd.isel(in_sd.argmax(...))
    off_anywhere = off["compared"].values[off.any("cell").values]
    which = ", ".join(_COMPARED[name] for name in off_anywhere)
    return (
        f"in {plural(int(off.any('compared').sum()), 'cell')}, on the posterior's {which}. "
        f"At worst, the two differ by {number(worst, 2)} posterior sd on the "
        f"{_COMPARED[worst['compared'].item()]} ({_locate(sweep, worst['cell'].item())})."
    )


def about_mcmc(sweep: SweepReader) -> list[Check]:
    if not sweep.has_mcmc:
        return []
    replications = sweep.replications
    cells = sweep.result["diagnostics"].to_dataset()
    failed = cells["failed_fits"] > 0
    quadrature = xr.DataArray(sweep.by_quadrature, dims="cell")
    # Being far from the reference can itself fail a fit, and quadrature may be what is wrong.
    judged = ~failed | quadrature
    off = rules.mcmc_disagreements(cells.where(judged), replications)

    sentences = []
    if failed.any():
        sentences.append(_about_failures(cells.sel(cell=failed), failed.size * replications))
    if (off_closed_form := off & ~quadrature).any():
        where = _disagreement(cells, off_closed_form, sweep)
        sentences.append(
            f"MCMC DISAGREES with the exact posteriors {where} "
            "Do not rely on the MCMC figures there."
        )
    if (off_quadrature := off & quadrature).any():
        sentences.append(
            f"MCMC and quadrature DISAGREE {_disagreement(cells, off_quadrature, sweep)} "
            "Either may be wrong, so rely on neither the exact nor the MCMC figures there."
        )
    checks = [Check(sentence, passed=False) for sentence in sentences]
    if failed.all():
        return checks
    sound = cells.sel(cell=~failed)
    if off.any():
        return [
            *checks,
            Check(f"By their own diagnostics, {_convergence(sound, replications)}.", None),
        ]
    scope = " in the other cells" if failed.any() else ""
    agreement = (
        f"MCMC agrees with the exact posteriors{scope}: all {_convergence(sound, replications)}. "
        f"{_gaps(sound)}"
    )
    return [*checks, Check(agreement, True, f"MCMC agrees with the exact posteriors{scope}")]
