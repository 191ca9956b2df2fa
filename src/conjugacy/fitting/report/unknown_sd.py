"""Sentences and a table on each group's unknown sd."""

import numpy as np
import pandas as pd

from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.numbers import level, to_scale


def rounded_noise(row: pd.Series, column: str) -> str:
    """To the precision of the interval's shorter side, since its upper end can be far away."""
    return to_scale(row[column], (row["noise_sd"] - row["noise_sd_lower"]) / 2)


def _interval(row: pd.Series, column: str) -> str:
    return f"{rounded_noise(row, f'{column}_lower')} to {rounded_noise(row, f'{column}_upper')}"


def _estimate(fit: FitRecord, group: int) -> str:
    row = fit.table.iloc[group]
    interval = f"{level(fit.prob)} interval {_interval(row, 'noise_sd')}"
    if not np.isnan(row.get("mcmc_noise_sd", np.nan)):
        interval += f"; by MCMC, {_interval(row, 'mcmc_noise_sd')}"
    return f"{rounded_noise(row, 'noise_sd')} ({interval})"


def noise_estimates(fit: FitRecord) -> list[str]:
    table = fit.table
    if "noise_sd" not in table:
        return []
    if len(table) == 1:
        return [f"The posterior median of σ, the sd of one observation, is {_estimate(fit, 0)}."]
    opening = "Each group has its own σ, the sd of one observation. Its posterior median"
    if len(table) == 2:
        first, second = (f"{_estimate(fit, group)} for {fit.name(group)}" for group in (0, 1))
        return [f"{opening} is {first}, and {second}."]
    ends = (int(table["noise_sd"].argmin()), int(table["noise_sd"].argmax()))
    least, most = (f"{_estimate(fit, group)} for {fit.name(group)}" for group in ends)
    return [f"{opening} runs from {least} to {most}."]


def without_sd(fit: FitRecord) -> list[int]:
    return np.flatnonzero(np.isinf(fit.table["posterior_sd"])).tolist()


def missing_moments(fit: FitRecord) -> list[str]:
    table = fit.table
    no_sd = without_sd(fit)
    if not (fit.likelihood.has_unknown_noise and no_sd):
        return []
    where = f" for {fit.names(no_sd)}" if len(table) > 1 else ""
    sentence = f"With so few data, θ's posterior sd is infinite{where}, but the interval holds."
    if fit.is_improper and (table["n"] == 2).any():
        sentence += " With 2 observations there is no mean either, so the centre stands in for it"
        sentence += ", and there is no expected loss." if len(table) > 1 else "."
    return [sentence]


def noise_table(fit: FitRecord, most: int) -> pd.DataFrame:
    rows = [row for _, row in fit.table.head(most).iterrows()]
    headings = {
        "sample_sd": "sample sd",
        "noise_sd": "median",
        "noise_sd_lower": "lower",
        "noise_sd_upper": "upper",
        "mcmc_noise_sd": "MCMC median",
        "mcmc_noise_sd_lower": "MCMC lower",
        "mcmc_noise_sd_upper": "MCMC upper",
    }
    table = {"group": [row["group"] for row in rows]}
    for column, heading in headings.items():
        if column in fit.table:
            table[heading] = [rounded_noise(row, column) for row in rows]
    return pd.DataFrame(table)
