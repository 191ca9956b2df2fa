"""The top of a sweep's report: what was studied, the lesson, and the figure that shows it."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.blocks import Block, Bullets, Picture
from conjugacy.pages.checks import failed_checks, other_checks
from conjugacy.pages.numbers import digits_to_tell_apart, number, plural
from conjugacy.pages.page import printed
from conjugacy.storage.results import settings_of
from conjugacy.sweeping.report import family_rules
from conjugacy.sweeping.report.agreement import about_mcmc, about_simulation
from conjugacy.sweeping.report.cell_names import CellNames, prior_title
from conjugacy.sweeping.report.curves import curves_of, prior_names
from conjugacy.sweeping.report.family_findings import about_priors, cell_table, typical_cells
from conjugacy_models.options import listed

_MOST_NAMED = 4
_MOST_PANELS = 3


def opening(result: xr.DataTree, with_picture: bool = True) -> list[Block]:
    names = CellNames(result)
    checks = [*about_simulation(result, names), *about_mcmc(result, names)]
    return [
        *failed_checks(checks),
        Bullets([_what_was_studied(result, names), *_lesson(result, names)], answer=True),
        *(_lesson_picture(result, names) if with_picture else []),
        *other_checks(checks),
    ]


def over_the_grid(result: xr.DataTree) -> Bullets:
    return Bullets(about_priors(result, CellNames(result)), answer=True, look="plain")


def findings(result: xr.DataTree) -> list[str]:
    """What the page says, in its order, for the terminal."""
    return list(printed([*opening(result, with_picture=False), over_the_grid(result)]))


def _span(values: Sequence[str]) -> str:
    if len(values) > 2:
        return f"{values[0]} to {values[-1]}"
    return listed(values)


def _what_was_studied(result: xr.DataTree, cell_names: CellNames) -> str:
    settings = settings_of(result)
    names = prior_names(result)
    likelihoods = {(m["family"], m["prior"]): m.get("likelihood", {}) for m in settings["models"]}
    described = []
    for key, distributions in list(names.items())[:_MOST_NAMED]:
        text = f"{prior_title(*key)}, with the prior{'s' if len(distributions) > 1 else ''} "
        text += _span(distributions)
        if noise_sd := likelihoods.get(key, {}).get("noise_sd"):
            text += f" and noise sd {number(noise_sd, 6)}"
        described.append(text)
    if len(names) > _MOST_NAMED:
        described.append(plural(len(names) - _MOST_NAMED, "more prior"))
    sizes = [cell_names.value("n", n) for n in np.unique(result["summary"]["n"])]
    studied = f"Studied at n = {_span(sizes)}: {'; '.join(described)}."
    if settings["truth"]:
        studied += f" Where θ is drawn, it comes from {settings['truth']}."
    true_sd = (settings.get("truth_likelihood") or {}).get("noise_sd")
    if true_sd and any(own.get("noise_sd") != true_sd for own in likelihoods.values()):
        studied += f" The data's true noise sd is {number(true_sd, 6)}."
    return studied


def _examples(result: xr.DataTree) -> list[pd.DataFrame]:
    """For each prior, its cells at fixed θ for one middling n and strength."""
    cells = cell_table(result)
    cells["mle_mse"] = result["summary"]["exact"].sel(estimator="mle", measure="mse").values
    cells["ratio"] = cells["mse"] / cells["mle_mse"].where(cells["mle_mse"] > 0)
    cells = cells[cells["protocol"] == "fixed"].dropna(subset=["mse", "mle_mse"])
    if cells.empty:
        return []
    return [rows for _, rows in typical_cells(cells).groupby(["model", "prior"], sort=False)]


def _setting(cell: pd.Series, names: CellNames) -> str:
    text = f"n = {names.value('n', cell['n'])}"
    if not math.isnan(cell["strength"]):
        strength = names.value("strength", cell["strength"])
        text += f" and a prior worth {strength} observation{'' if strength == '1' else 's'}"
    return text


def _lesson(result: xr.DataTree, names: CellNames) -> list[str]:
    """Of the first prior, against the MLE. The moral is drawn only where its cells bear it out."""
    examples = _examples(result)
    if not examples:
        return []
    cells = examples[0]
    contest = family_rules.contest(cells["mse"].to_numpy(), cells["mle_mse"].to_numpy())
    distance = (cells["theta"] - cells["prior_mean"]).abs()
    if contest.wins.all():
        moral = "The prior helps at every θ studied"
    elif contest.losses.all():
        moral = "The prior hurts at every θ studied"
    elif not (contest.wins.any() and contest.losses.any()):
        moral = "The prior does no harm" if contest.wins.any() else "The prior does not help"
    elif distance[contest.wins].max() < distance[contest.losses].min():
        moral = "A prior helps when the truth is near its mean, and hurts when it is far"
    else:
        moral = "The prior helps at some θ and hurts at others"

    def risk_at(cell: pd.Series) -> str:
        where = f"at θ = {names.value('theta', cell['theta'])}"
        if math.isnan(cell["ratio"]):
            return f"{number(cell['mse'])} {where}, where the MLE's is 0"
        digits = digits_to_tell_apart([cell["ratio"], 1], 2)
        return f"{number(cell['ratio'], digits)} times the MLE's {where}"

    ranked = cells.sort_values("ratio", kind="stable")
    ends = [risk_at(cell) for _, cell in ranked.iloc[[0, -1][: len(ranked)]].iterrows()]
    first = cells.iloc[0]
    return [
        f"{moral}: for {prior_title(first['model'], first['prior'])} with "
        f"{_setting(first, names)}, the posterior mean's risk (mean squared error) is "
        f"{', and '.join(ends)}. The MLE, or maximum likelihood estimate, uses no prior."
    ]


def _near_the_grid(cells: pd.DataFrame) -> slice:
    """Values of θ. Beside the risk at a rate of 1, a gain at a rare rate would not show."""
    landmarks = cells[["theta", "prior_mean"]].to_numpy()
    low = np.nanmin(landmarks)
    high = np.nanmax(landmarks)
    margin = high - low or math.inf
    return slice(low - margin, high + margin)


def _lesson_picture(result: xr.DataTree, names: CellNames) -> list[Picture]:
    from conjugacy.pages.panels import Line, Panel, Points, panels

    specs = []
    examples = _examples(result)
    for cells in examples[:_MOST_PANELS]:
        first = cells.iloc[0]
        theta = cells["theta"]
        exact = {"posterior_mean": cells["mse"], "mle": cells["mle_mse"]}
        if "curves" in result:
            curves = curves_of(result, first["model"], first["prior"])
            if math.isnan(first["strength"]):
                curves = curves.isel(strength=0)
            else:
                curves = curves.sel(strength=first["strength"])
            curves = curves.sel(theta=_near_the_grid(cells))
            theta = curves["theta"]
            exact = {
                name: curves.sel(n=first["n"], estimator=name, measure="mse") for name in exact
            }
        layers: list[Line | Points] = [Line(name, theta, risk) for name, risk in exact.items()]
        for method in ("simulated", "mcmc"):
            if cells[method].notna().any():
                mcse = cells[f"{method}_mcse"]
                layers.append(Points("posterior_mean", cells["theta"], cells[method], mcse, method))
        heading = prior_title(first["model"], first["prior"])
        title = _setting(first, names)
        specs.append(Panel(title, "true θ", "mean squared error", layers, heading=heading))
    if not specs:
        return []
    alt = "The prior helps where the posterior mean's line lies below the MLE's."
    if len(examples) > _MOST_PANELS:
        alt += f" These are the first {_MOST_PANELS} of {len(examples):,} priors."
    return [Picture.of(panels(specs, columns=_MOST_PANELS), alt)]
