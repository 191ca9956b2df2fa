"""The page for a validation, or for a check of draws."""

import pandas as pd
import xarray as xr

from conjugacy.reporting.blocks import Block, Bullets, Heading, Picture, Table, Text
from conjugacy.reporting.numbers import number
from conjugacy.reporting.page import Page
from conjugacy.reporting.provenance import provenance
from conjugacy.storage.results import summary_table
from conjugacy.validation.wording import decimal_places

_ERRORS = {"mean": "mean, in sd", "sd": "sd", "cdf": "CDF", "correlation": "correlation"}
_IN_PERCENT = ("sd", "cdf")
_NOTHING = "–"

_LEGEND = (
    "Fail is a demonstrated error, however small. Pass means that none was found, and that the "
    "95% interval of every error lies within the tolerance. Errors are measured on normal scores, "
    "which are the draws mapped through the exact CDF. Times include compiling."
)
_WITH_STANDARD_ERRORS = (
    "What follows ± is one standard error. The table has one error of each kind: the one that the "
    "target's finding names, or else the largest."
)
_WITH_INTERVALS = "The table has the largest error of each kind, with its 95% interval."
_ECDF_CAPTION = (
    "The empirical CDF minus the exact one. Right draws stay in the band, which allows for "
    "autocorrelation."
)
_DRAWS_CAPTION = (
    "The draws under the exact density. For a vector θ, both figures show its worst coordinate."
)


def findings(result: xr.DataTree) -> list[str]:
    samplers = result["samplers"].to_dataset()
    lines = []
    for name, message in zip(samplers["name"].values, samplers["message"].values, strict=True):
        first, *rest = message.splitlines()
        more = f" (and {len(rest)} more below)" if rest else ""
        lines.append(f"{name}: {first}{more}")
    return lines


def _has_standard_errors(rows: pd.DataFrame) -> bool:
    """Results saved by release 0.1.0 have only the intervals."""
    return "mean_error_se" in rows


def _error_column(rows: pd.DataFrame, name: str) -> list[str]:
    errors = rows[f"{name}_error"]
    if _has_standard_errors(rows):
        margins = rows[f"{name}_error_se"]
    else:
        margins = rows[f"{name}_error_upper"] - errors
    cells = []
    for error, margin in zip(errors, margins, strict=True):
        places = decimal_places(margin)
        style = f".{places - 2}%" if name in _IN_PERCENT else f".{places}f"
        cells.append(_NOTHING if pd.isna(error) else f"{error:+z{style}} ± {margin:{style}}")
    return cells


def error_table(rows: pd.DataFrame) -> pd.DataFrame:
    table = rows[["target", "verdict"]].copy()
    for name, title in _ERRORS.items():
        if rows[f"{name}_error"].notna().any():
            table[title] = _error_column(rows, name)
    table["draws"] = [_NOTHING if pd.isna(count) else f"{count:,.0f}" for count in rows["draws"]]
    table["R-hat"] = [_NOTHING if pd.isna(value) else f"{value:.3f}" for value in rows["r_hat"]]
    table["ESS"] = rows["ess_bulk"].round()
    table["ESS a second"] = [number(float(f"{speed:.2g}")) for speed in rows["ess_per_second"]]
    return table


def _verdict_grid(table: pd.DataFrame) -> Table:
    grid = table.pivot(index="sampler", columns="target", values="verdict")
    as_given = grid.loc[table["sampler"].unique(), table["target"].unique()]
    return Table.of(as_given.reset_index())


def validation_blocks(result: xr.DataTree, pictures: bool = True) -> list[Block]:
    """Without `pictures`, only the samplers that did not pass are drawn."""
    from conjugacy.reporting.figures import validation as figures

    table = summary_table(result)
    samplers = result["samplers"].to_dataset().to_dataframe()
    errors = _WITH_STANDARD_ERRORS if _has_standard_errors(table) else _WITH_INTERVALS
    blocks: list[Block] = [Text(f"{_LEGEND} {errors}")]
    if len(samplers) > 1:
        blocks.append(_verdict_grid(table))
    for name, rows in table.groupby("sampler", sort=False):
        own = samplers.loc[name]
        blocks.append(Heading(f"{name}: {own['verdict']}"))
        blocks.append(Bullets(own["message"].splitlines()))
        blocks.append(Table.of(error_table(rows)))
        if rows["draws"].notna().any() and (pictures or own["verdict"] != "pass"):
            blocks.append(Picture.of(figures.plot_ecdf(result, name), _ECDF_CAPTION))
            blocks.append(Picture.of(figures.plot_draws(result, name), _DRAWS_CAPTION))
    return blocks


def validation_page(result: xr.DataTree) -> Page:
    blocks = [
        Bullets(findings(result), answer=True),
        *validation_blocks(result),
        *provenance(result),
    ]
    return Page(f"Against the exact posterior: {result.attrs['verdict']}", blocks)
