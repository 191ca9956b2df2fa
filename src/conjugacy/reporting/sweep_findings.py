"""What a sweep found, in sentences and in a short table."""

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.reporting.numbers import number, percent, percent_range, plural, with_error
from conjugacy.storage.results import CELL_COLUMNS, settings_of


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


def prior_title(model: str, prior: str) -> str:
    return model if prior == "conjugate" else f"{model}, {prior}"


def _where(cell: pd.Series) -> str:
    values = {"θ": cell["theta"], "n": cell["n"], "strength": cell["strength"]}
    return ", ".join(
        f"{name} = {number(value)}" for name, value in values.items() if not np.isnan(value)
    )


def _about_prior(cells: pd.DataFrame, truth: str | None, prob: float) -> list[str]:
    drawn, fixed = cells[cells["protocol"] == "prior"], cells[cells["protocol"] == "fixed"]
    sentences = []
    if drawn["shrinkage"].notna().any():
        sentences.append(f"The prior mean gets {percent_range(drawn['shrinkage'])} of the weight.")
    if drawn["ratio"].notna().any():
        sentences.append(
            f"With θ drawn from {truth or 'the prior'}, the posterior mean's risk is "
            f"{percent_range(drawn['ratio'])} of the MLE's."
        )
    if len(compared := fixed.dropna(subset="ratio")):
        worst = compared.loc[compared["ratio"].idxmax()]
        sentences.append(
            f"At fixed θ it beats the MLE in {(compared['ratio'] < 1).sum()} of "
            f"{plural(len(compared), 'cell')}; "
            f"at worst its risk is {number(worst['ratio'])} times the MLE's, with bias "
            f"{number(worst['bias'])} ({_where(worst)})."
        )
    lowest = fixed.loc[fixed["coverage"].idxmin()]
    covered = percent(round(lowest["coverage"], 4))
    return [
        *sentences,
        f"The {percent(prob)} interval's lowest coverage is {covered} ({_where(lowest)}).",
    ]


def _about_simulation(result: xr.DataTree) -> list[str]:
    summary = result["summary"].to_dataset().sel(measure=["bias", "variance", "mse"])
    mcse = summary["simulated_mcse"]
    z = np.abs(((summary["simulated"] - summary["exact"]) / mcse.where(mcse > 0)).values)
    z = z[np.isfinite(z)]
    if not z.size:
        return []
    return [
        f"Simulation against the exact values: {percent(np.mean(z < 2))} of {z.size:,} figures "
        "for bias, variance and "
        f"risk lie within 2 Monte Carlo standard errors (MCSE), where chance alone gives about 95%."
    ]


def _about_mcmc(result: xr.DataTree, replications: int) -> list[str]:
    if "diagnostics" not in result:
        return []
    found = result["diagnostics"].to_dataset()
    fits, failed = found.sizes["cell"] * replications, int(found["failed_fits"].sum())
    sound = found.where(found["failed_fits"] == 0, drop=True)
    sentences = []
    if failed:
        cells = found.sizes["cell"] - sound.sizes["cell"]
        sentences.append(
            f"MCMC FAILED in {failed:,} of {fits:,} fits, even when run longer. The MCMC figures "
            "of "
            f"{plural(cells, 'cell')} are left empty, since dropping fits would bias them."
        )
    if sound.sizes["cell"]:
        rms = float(np.sqrt((sound["rms_mean_gap_in_mcse"] ** 2).mean()))
        sentences.append(
            f"MCMC against the exact posteriors: {'in the other cells, all' if failed else 'all'} "
            f"{sound.sizes['cell'] * replications:,} fits converged "
            f"({int(sound['rerun_fits'].sum()):,} were run longer; "
            f"R-hat ≤ {float(sound['max_rhat'].max()):.3f}, ESS ≥ {int(sound['min_ess'].min()):,}, "
            f"{plural(int(sound['divergences'].sum()), 'divergence')}). Their means are "
            f"typically {rms:.2f} MCSE from exact, "
            f"where 1 is expected, and at most {float(sound['max_mean_gap_in_sd'].max()):.2f} "
            "posterior sd."
        )
    return sentences


def findings(result: xr.DataTree) -> list[str]:
    settings, priors = (
        settings_of(result),
        cell_table(result).groupby(["model", "prior"], sort=False),
    )
    about = [
        f"{prior_title(*name)}: "
        f"{' '.join(_about_prior(cells, settings['truth'], settings['prob']))}"
        for name, cells in list(priors)[:8]
    ]
    about += [f"{plural(len(priors) - 8, 'more prior')} can be found in summary.csv."] * (
        len(priors) > 8
    )
    return [*about, *_about_simulation(result), *_about_mcmc(result, settings["replications"])]


def risk_table(result: xr.DataTree, most: int) -> pd.DataFrame:
    """The posterior mean's risk by each method, for the cells of a few sizes and strengths."""
    cells = cell_table(result)
    for column, position in (("strength", 0.6), ("n", 0.4)):
        distinct = np.unique(cells[column].dropna())
        if len(cells) > most and distinct.size:
            cells = cells[
                cells[column].isna()
                | (cells[column] == distinct[round(position * (distinct.size - 1))])
            ]
    cells = cells.iloc[np.unique(np.linspace(0, len(cells) - 1, most).round().astype(int))]
    table = {
        "prior": list(map(prior_title, cells["model"], cells["prior"])),
        "n": cells["n"],
        "m": cells["strength"],
        "θ": ["drawn" if np.isnan(theta) else number(theta) for theta in cells["theta"]],
        "MLE": cells["mle_mse"],
        "exact": cells["mse"],
    }
    for method, name in (("simulated", "simulated"), ("mcmc", "MCMC")):
        if cells[method].notna().any():
            table[name] = list(map(with_error, cells[method], cells[f"{method}_mcse"]))
    return pd.DataFrame(table)
