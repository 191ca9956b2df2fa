"""What a sweep found, in sentences and in a short table."""

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.reporting import sweep_verdicts
from conjugacy.reporting.cell_names import CellNames, prior_title
from conjugacy.reporting.numbers import (
    digits_to_tell_apart,
    labels,
    level,
    number,
    percent,
    percent_range,
    plural,
    with_error,
)
from conjugacy.storage.results import CELL_COLUMNS, settings_of

_MOST_PRIORS = 8
_MEASURES = {"bias": "bias", "variance": "variance", "mse": "risk", "coverage": "coverage"}
_QUANTITIES = {"mean": "mean", "sd": "sd", "lower": "lower end", "upper": "upper end"}


def cell_table(result: xr.DataTree) -> pd.DataFrame:
    """A row a cell: the posterior mean's exact measures, and its risk by each method."""
    summary = result["summary"].to_dataset()
    mean = summary.sel(estimator="posterior_mean")
    columns = {name: summary[name].values for name in CELL_COLUMNS}
    columns |= {
        m: mean["exact"].sel(measure=m).values for m in ("shrinkage", "bias", "mse", "coverage")
    }
    columns |= {
        v: mean[v].sel(measure="mse").values
        for v in ("simulated", "simulated_mcse", "mcmc", "mcmc_mcse")
    }
    table = pd.DataFrame(
        {**columns, "mle_mse": summary["exact"].sel(estimator="mle", measure="mse").values}
    )
    return table.assign(ratio=table["mse"] / table["mle_mse"].where(table["mle_mse"] > 0))


def _about_noise(result: xr.DataTree, model: str, prior: str) -> list[str]:
    settings = settings_of(result)
    true_sd = (settings.get("truth_likelihood") or {}).get("noise_sd")
    entry = next(m for m in settings["models"] if (m["family"], m["prior"]) == (model, prior))
    assumed_sd = entry.get("likelihood", {}).get("noise_sd")
    if true_sd is None or assumed_sd in (None, true_sd):
        return []
    sds = labels([true_sd, assumed_sd])
    return [f"The data have noise sd {sds[true_sd]}, but the model assumes {sds[assumed_sd]}."]


def _about_drawn_theta(drawn: pd.DataFrame, truth: str | None) -> list[str]:
    sentences = []
    if drawn["shrinkage"].notna().any():
        sentences.append(f"The prior mean gets {percent_range(drawn['shrinkage'])} of the weight.")
    if drawn["ratio"].notna().any():
        sentences.append(
            f"With θ drawn from {truth or 'the prior'}, the posterior mean's risk is "
            f"{percent_range(drawn['ratio'])} of the MLE's."
        )
    return sentences


def _about_mle(fixed: pd.DataFrame, names: CellNames) -> list[str]:
    compared = fixed.dropna(subset=["mse", "mle_mse"])
    if compared.empty:
        return []
    contest = sweep_verdicts.against_mle(compared["mse"].to_numpy(), compared["mle_mse"].to_numpy())
    count = f"At fixed θ it beats the MLE in {contest.wins.sum():,} of "
    count += plural(len(compared), "cell")
    if contest.ties.any():
        count += f" and ties in {contest.ties.sum():,}"

    hopeless = compared[contest.losses & (compared["mle_mse"] == 0)]
    if len(hopeless):
        worst = hopeless.iloc[hopeless["mse"].argmax()]
        risk = f"{number(worst['mse'])} where the MLE's is 0"
    else:
        ratios = compared["ratio"].mask(contest.ties, 1)
        worst = compared.iloc[ratios.argmax()]
        risk = f"{number(ratios.max(), digits_to_tell_apart([ratios.max(), 1]))} times the MLE's"
    return [
        f"{count}; at worst its risk is {risk}, with bias {number(worst['bias'])} "
        f"({names.where(worst)})."
    ]


def _about_coverage(cells: pd.DataFrame, prob: float, names: CellNames) -> list[str]:
    lowest = cells.iloc[cells["coverage"].argmin()]
    coverage = round(lowest["coverage"], max(4, digits_to_tell_apart([prob, 1]) + 1))
    covered = number(100 * coverage, digits_to_tell_apart([coverage, prob, 1]))
    return [f"The {level(prob)} interval's lowest coverage is {covered}% ({names.where(lowest)})."]


def _about_priors(result: xr.DataTree, names: CellNames) -> list[str]:
    settings = settings_of(result)
    priors = list(cell_table(result).groupby(["model", "prior"], sort=False))
    about = []
    for (model, prior), cells in priors[:_MOST_PRIORS]:
        fixed = cells[cells["protocol"] == "fixed"]
        sentences = [
            *_about_noise(result, model, prior),
            *_about_drawn_theta(cells[cells["protocol"] == "prior"], settings["truth"]),
            *_about_mle(fixed, names),
            # With θ drawn from the prior itself, the coverage is `prob` by construction.
            *_about_coverage(cells if settings["truth"] else fixed, settings["prob"], names),
        ]
        about.append(f"{prior_title(model, prior)}: {' '.join(sentences)}")
    if rest := priors[_MOST_PRIORS:]:
        about.append(f"{plural(len(rest), 'more prior')} can be found in summary.csv.")
    return about


def _locate(cells: xr.Dataset, cell: int, names: CellNames) -> str:
    at = cells.sel(cell=cell)
    row = pd.Series({column: at[column].item() for column in CELL_COLUMNS})
    return f"{prior_title(row['model'], row['prior'])}: {names.where(row)}"


def _about_simulation(result: xr.DataTree, names: CellNames) -> list[str]:
    replications = settings_of(result)["replications"]
    if not replications:
        return []
    summary = result["summary"].to_dataset()
    verdict = sweep_verdicts.judge_simulation(summary, replications)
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
        return [f"{sentence}."]
    worst = summary.sel(verdict.worst)
    estimator = worst["estimator"].item()
    estimator = estimator.replace("_", " ") if "_" in estimator else estimator.upper()
    simulated = with_error(float(worst["simulated"]), float(worst["simulated_mcse"]))
    return [
        f"{sentence}. Furthest out is the {estimator}'s {_MEASURES[worst['measure'].item()]}, "
        f"{simulated} against {number(worst['exact'], 6)} "
        f"({_locate(summary, worst['cell'].item(), names)}). Rely on neither figure."
    ]


def _by_quadrature(result: xr.DataTree, cells: xr.Dataset) -> xr.DataArray:
    custom = {
        (entry["family"], entry["prior"])
        for entry in settings_of(result)["models"]
        if entry["reference"] == "quadrature"
    }
    priors = zip(cells["model"].values, cells["prior"].values, strict=True)
    return xr.DataArray([prior in custom for prior in priors], dims="cell")


def _about_failures(failed: xr.Dataset, fits: int) -> str:
    return (
        f"MCMC FAILED in {int(failed['failed_fits'].sum()):,} of {fits:,} fits, even when run "
        f"longer. The MCMC figures of {plural(failed.sizes['cell'], 'cell')} are left empty, "
        "since dropping fits would bias them."
    )


def _convergence(sound: xr.Dataset, replications: int) -> str:
    return (
        f"{sound.sizes['cell'] * replications:,} fits converged "
        f"({int(sound['rerun_fits'].sum()):,} were run longer; "
        f"R-hat ≤ {float(sound['max_rhat'].max()):.3f}, ESS ≥ {int(sound['min_ess'].min()):,}, "
        f"{plural(int(sound['divergences'].sum()), 'divergence')})"
    )


def _gaps(sound: xr.Dataset) -> str:
    def typical(*quantities: str) -> str:
        gaps = sound[[f"rms_{name}_gap_in_mcse" for name in quantities]].to_dataarray()
        return f"{float((gaps**2).mean()) ** 0.5:.2f}"

    def worst(*quantities: str) -> str:
        gaps = sound[[f"max_{name}_gap_in_sd" for name in quantities]].to_dataarray()
        return f"{float(gaps.max()):.2f}"

    return (
        f"Their means, sds and interval ends are typically {typical('mean')}, {typical('sd')} and "
        f"{typical('lower', 'upper')} MCSE from exact, where 1 is expected, and at most "
        f"{worst('mean')}, {worst('sd')} and {worst('lower', 'upper')} posterior sd."
    )


def _disagreement(cells: xr.Dataset, off: xr.DataArray, names: CellNames) -> str:
    """Where `off` is true, and the largest of those gaps."""
    quantities = off["quantity"].values
    in_sd = cells[[f"max_{name}_gap_in_sd" for name in quantities]].to_dataarray("quantity")
    in_sd = in_sd.assign_coords(quantity=quantities).where(off, 0)
    worst = in_sd.isel(in_sd.argmax(...))
    which = ", ".join(_QUANTITIES[name] for name in quantities[off.any("cell").values])
    return (
        f"in {plural(int(off.any('quantity').sum()), 'cell')}, on the posterior's {which}. "
        f"At worst, the two differ by {number(worst, 2)} posterior sd on the "
        f"{_QUANTITIES[worst['quantity'].item()]} ({_locate(cells, worst['cell'].item(), names)})."
    )


def _about_mcmc(result: xr.DataTree, names: CellNames) -> list[str]:
    if "diagnostics" not in result:
        return []
    replications = settings_of(result)["replications"]
    cells = result["diagnostics"].to_dataset()
    failed = cells["failed_fits"] > 0
    quadrature = _by_quadrature(result, cells)
    # Being far from the reference can itself fail a fit, and quadrature may be what is wrong.
    judged = ~failed | quadrature
    off = sweep_verdicts.mcmc_disagreements(cells.where(judged), replications)

    sentences = []
    if failed.any():
        sentences.append(_about_failures(cells.sel(cell=failed), failed.size * replications))
    if (off_closed_form := off & ~quadrature).any():
        where = _disagreement(cells, off_closed_form, names)
        sentences.append(
            f"MCMC DISAGREES with the exact posteriors {where} "
            "Do not rely on the MCMC figures there."
        )
    if (off_quadrature := off & quadrature).any():
        sentences.append(
            f"MCMC and quadrature DISAGREE {_disagreement(cells, off_quadrature, names)} "
            "Either may be wrong, so rely on neither the exact nor the MCMC figures there."
        )
    if failed.all():
        return sentences
    sound = cells.sel(cell=~failed)
    if off.any():
        return [*sentences, f"By their own diagnostics, {_convergence(sound, replications)}."]
    scope = " in the other cells" if failed.any() else ""
    agreement = (
        f"MCMC agrees with the exact posteriors{scope}: all {_convergence(sound, replications)}. "
        f"{_gaps(sound)}"
    )
    return [*sentences, agreement]


def findings(result: xr.DataTree) -> list[str]:
    names = CellNames(result)
    return [
        *_about_priors(result, names),
        *_about_simulation(result, names),
        *_about_mcmc(result, names),
    ]


def _at_one_value(cells: pd.DataFrame, column: str, position: float) -> pd.DataFrame:
    """Each prior's cells at one of its own values, so that no prior is left out."""
    by_prior = cells.groupby(["model", "prior"])[column]
    rank = by_prior.rank(method="dense") - 1
    chosen = (position * (by_prior.transform("nunique") - 1)).round()
    return cells[cells[column].isna() | (rank == chosen)]


def risk_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    """The posterior mean's risk by each method, for the cells of a few sizes and strengths."""
    cells = cell_table(result)
    for column, position in (("strength", 0.6), ("n", 0.4)):
        if len(cells) > most:
            cells = _at_one_value(cells, column, position)
    cells = cells.iloc[np.unique(np.linspace(0, len(cells) - 1, most).round().astype(int))]
    names = CellNames(result)
    table = {
        "prior": list(map(prior_title, cells["model"], cells["prior"])),
        "n": names.column(cells, "n"),
        "m": names.column(cells, "strength"),
        "θ": names.column(cells, "theta"),
        "MLE": cells["mle_mse"],
        "exact": cells["mse"],
    }
    for method, name in (("simulated", "simulated"), ("mcmc", "MCMC")):
        if cells[method].notna().any():
            table[name] = list(map(with_error, cells[method], cells[f"{method}_mcse"]))
    return pd.DataFrame(table)
