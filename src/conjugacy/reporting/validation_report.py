"""The page for a validation, or for a check of draws."""

import pandas as pd
import xarray as xr

from conjugacy.reporting.numbers import number
from conjugacy.reporting.page import Block, Bullets, Heading, Page, Picture, Table, Text
from conjugacy.reporting.provenance import provenance
from conjugacy.storage.results import summary_table

_ERRORS = {"mean": "mean, in sd", "sd": "sd, relative", "cdf": "CDF", "correlation": "correlation"}
_LEGEND = (
    "Fail is a demonstrated error, however small. Pass means that none was found and that the "
    "95% interval of every "
    "error lies within the tolerance. Errors are measured on normal scores, the draws mapped "
    "through the exact CDF; "
    "the table has the largest of each kind with its interval. R-hat and bulk ESS are as in "
    "ArviZ, and times include compiling."
)


def findings(result: xr.DataTree) -> list[str]:
    samplers = result["samplers"].to_dataset()
    lines = []
    for name, message in zip(samplers["name"].values, samplers["message"].values, strict=True):
        first, *rest = message.splitlines()
        lines.append(f"{name}: {first}" + f" (and {len(rest)} more below)" * bool(rest))
    return lines


def error_table(rows: pd.DataFrame) -> pd.DataFrame:
    table = {"target": rows["target"], "verdict": rows["verdict"]}
    for name, title in _ERRORS.items():
        if rows[f"{name}_error"].notna().any():
            pairs = zip(rows[f"{name}_error"], rows[f"{name}_error_upper"], strict=True)
            table[title] = [
                "–" if pd.isna(error) else f"{error:+.3f} ± {upper - error:.3f}"
                for error, upper in pairs
            ]
    table["R-hat"] = ["–" if pd.isna(value) else f"{value:.3f}" for value in rows["r_hat"]]
    table |= {
        "ESS": rows["ess_bulk"].round(),
        "ESS a second": [number(float(f"{v:.2g}")) for v in rows["ess_per_second"]],
    }
    return pd.DataFrame(table)


def validation_blocks(result: xr.DataTree, pictures: bool = True) -> list[Block]:
    from conjugacy.reporting.figures import validation as figures

    table = summary_table(result)
    samplers = result["samplers"].to_dataset().to_dataframe()
    blocks: list[Block] = [Text(_LEGEND)]
    if len(samplers) > 1:
        grid = table.pivot(index="sampler", columns="target", values="verdict")
        blocks.append(
            Table.of(
                grid.loc[samplers.index, table["target"].unique()]
                .rename_axis("sampler")
                .reset_index()
            )
        )
    for name, rows in table.groupby("sampler", sort=False):
        own = samplers.loc[name]
        blocks += [
            Heading(f"{name}: {own['verdict']}"),
            Bullets(own["message"].splitlines()),
            Table.of(error_table(rows)),
        ]
        if rows["draws"].notna().any() and (pictures or own["verdict"] != "pass"):
            ecdf = (
                "The empirical CDF minus the exact one. Right draws stay in the band, which "
                "allows for autocorrelation."
            )
            drawn = (
                "The draws under the exact density. For a vector θ, both figures show its worst "
                "coordinate."
            )
            blocks += [
                Picture.of(figures.plot_ecdf(result, name), ecdf),
                Picture.of(figures.plot_draws(result, name), drawn),
            ]
    return blocks


def validation_page(result: xr.DataTree) -> Page:
    blocks = [
        Bullets(findings(result), answer=True),
        *validation_blocks(result),
        *provenance(result),
    ]
    return Page(f"Against the exact posterior: {result.attrs['verdict']}", blocks)
