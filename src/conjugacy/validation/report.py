"""The page for a validation, or for a check of draws."""

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages import pictures
from conjugacy.pages.blocks import (
    Block,
    Bullets,
    Folded,
    Heading,
    Jump,
    Jumps,
    Table,
    Text,
)
from conjugacy.pages.numbers import number, plural
from conjugacy.pages.page import Page
from conjugacy.pages.provenance import provenance
from conjugacy.storage.results import settings_of, summary_table
from conjugacy.validation.findings import decimal_places

_ERRORS = {"mean": "mean, in sd", "sd": "sd", "cdf": "CDF", "correlation": "correlation"}
_IN_PERCENT = ("sd", "cdf")
_NOTHING = "–"
_WORST_FIRST = ("fail", "inconclusive", "pass")

_LEGEND = (
    "Fail is a demonstrated error, however small. Pass means that none was found, and that the "
    "95% interval of every error lies within the tolerance. Errors are measured on normal scores, "
    "which are the draws mapped through the exact CDF. Times include compiling. "
    "What follows ± is one standard error. The table has one error of each kind: the one that the "
    "target's finding names, or else the largest."
)
_ECDF_CAPTION = (
    "The empirical CDF minus the exact one. Right draws stay in the band, which allows for "
    "autocorrelation."
)
_DRAWS_CAPTION = (
    "The draws under the exact density. For a vector θ, both figures show its worst coordinate."
)


def tested_on(result: xr.DataTree) -> str:
    """The words that follow a verdict, since it says nothing of any other targets."""
    settings = settings_of(result)
    if suite := settings.get("suite"):
        return f" on the {suite} suite"
    match settings.get("targets"):
        case None:  # draws made elsewhere
            return ""
        case [target]:
            return f" on {target}"
        case targets:
            return f" on {len(targets)} chosen targets"


def _samplers(result: xr.DataTree, suffix: str) -> pd.DataFrame:
    """The worst verdicts first, each with the heading of its section."""
    samplers = result["samplers"].to_dataset().to_dataframe()
    samplers["judged"] = samplers["verdict"] + tested_on(result)
    samplers["heading"] = samplers.index + ": " + samplers["judged"] + suffix
    return samplers.sort_values("verdict", key=lambda v: v.map(_WORST_FIRST.index), kind="stable")


def findings(result: xr.DataTree, suffix: str = "") -> list[Block]:
    """A line a sampler, linked to its evidence. `suffix` tells apart two validations on a page."""
    failed = []
    others = []
    for name, own in _samplers(result, suffix).iterrows():
        first, *rest = own["message"].replace(own["verdict"], own["judged"], 1).splitlines()
        more = f" (and {len(rest)} more below)" if rest else ""
        jump = Jump(own["heading"], str(name), f"{first}{more}")
        if own["verdict"] == "fail":
            failed.append(jump)
        else:
            others.append(jump)
    lists = [Jumps(failed, look="alarm"), Jumps(others, look="boxed")]
    return [jumps for jumps in lists if jumps.items]


def _error_column(rows: pd.DataFrame, name: str) -> list[str]:
    cells = []
    for error, se in zip(rows[f"{name}_error"], rows[f"{name}_error_se"], strict=True):
        places = decimal_places(se)
        style = f".{places - 2}%" if name in _IN_PERCENT else f".{places}f"
        cells.append(_NOTHING if pd.isna(error) else f"{error:+z{style}} ± {se:{style}}")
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


def _verdict_grids(table: pd.DataFrame, samplers: pd.Index) -> list[Block]:
    """What did not pass, turned to fit a narrow screen, and then the whole grid in a fold."""

    def as_table(grid: pd.DataFrame) -> Table:
        return Table.of(grid.reset_index(), verdicts=list(grid.columns))

    grid = table.pivot(index="sampler", columns="target", values="verdict")
    grid = grid.loc[samplers, table["target"].unique()].rename_axis("sampler")
    whole = Folded("Every sampler's verdict on every target", [as_table(grid)])
    is_unpassed = grid != "pass"
    unpassed = grid.loc[is_unpassed.any(axis="columns"), is_unpassed.any(axis="index")]
    if unpassed.empty:
        return [whole]
    if len(unpassed.columns) > len(unpassed):
        unpassed = unpassed.T
    return [as_table(unpassed), whole]


def _targets(result: xr.DataTree) -> list[Block]:
    settings = settings_of(result)
    if "descriptions" not in settings:  # draws made elsewhere
        return []
    described = {"target": settings["targets"], "what it is": settings["descriptions"]}
    return [Folded("What each target is", [Table.of(pd.DataFrame(described))])]


def _evidence(result: xr.DataTree, rows: pd.DataFrame) -> list[Block]:
    """One sampler's table and figures. Beside targets that did not pass, the others fold away."""
    from conjugacy.validation import figures  # Matplotlib loads only when a page is made

    has_passed = rows["verdict"] == "pass"
    shown = rows if has_passed.all() else rows[~has_passed]
    blocks: list[Block] = [Table.of(error_table(shown))]
    if shown["draws"].notna().any():
        drawn = result.isel(row=np.asarray(shown.index))
        blocks.append(pictures.picture(figures.plot_ecdf(drawn), _ECDF_CAPTION))
        blocks.append(pictures.picture(figures.plot_draws(drawn), _DRAWS_CAPTION))
    if len(shown) < len(rows):
        line = f"It passes on {plural(int(has_passed.sum()), 'other target')}."
        blocks.append(Folded(line, [Table.of(error_table(rows[has_passed]))]))
    return blocks


def validation_blocks(result: xr.DataTree, pictures: bool = True, suffix: str = "") -> list[Block]:
    """Without `pictures`, the samplers that passed are not drawn, and their tables are folded."""
    table = summary_table(result)
    samplers = _samplers(result, suffix)
    blocks = _verdict_grids(table, samplers.index) if len(samplers) > 1 else []
    blocks += [*_targets(result), Text(_LEGEND)]
    if remark := result.attrs.get("remark"):
        blocks.append(Text(remark))
    for name, own in samplers.iterrows():
        rows = table[table["sampler"] == name]
        blocks.append(Heading(own["heading"], level=2 if pictures else 3))
        if own["verdict"] == "pass" and not pictures:
            blocks.append(Folded(own["message"], [Table.of(error_table(rows))]))
        else:
            blocks += [Bullets(own["message"].splitlines()), *_evidence(result, rows)]
    return blocks


def validation_page(result: xr.DataTree) -> Page:
    blocks = [
        *findings(result),
        *validation_blocks(result),
        *provenance(result),
    ]
    return Page(f"Against the exact posterior: {result.attrs['verdict']}", blocks)
