"""Which methods a sweep of a PyMC model compares, and in which settings.

A method is a model's posterior, or a user's estimator. An axis of the grid tells methods apart if
the data stay the same along it, as they do for a prior's scale under fixed true values. The other
axes make the settings. An estimator stands in every cell, but is one method as long as its figures
do not differ among those that share their data.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from conjugacy.sweeping.report.reader import POSTERIOR_MEAN, SweepReader

_TELLING = ("bias", "mse", "width", "failures")
_COLUMNS = ["row", "estimator", "method", "setting", "place"]


def method_axes(sweep: SweepReader, cells: Sequence[int]) -> list[str]:
    labels = _labels(sweep, cells)
    keys = sweep.rows.loc[cells, "data_key"]
    return [
        name
        for name in labels.columns.difference(["case", "protocol"], sort=False)
        if labels[name].nunique() > 1 and not _changes_along(name, keys, labels)
    ]


def entries(sweep: SweepReader, cells: Sequence[int], along: str | None = None) -> pd.DataFrame:
    """Each method once for each quantity and setting among these cells, the models' first.

    `row` and `estimator` say where its figures are. `setting` names the cell by the axes that are
    not the methods', and `place` by all that matter to this method, but for the protocol. The axis
    `along` is left out of every name, and each of its values keeps its own entries.
    """
    axes = [name for name in method_axes(sweep, cells) if name != along]
    parts = []
    for estimator in sweep.estimators:
        telling = {name: sweep.figures(name, estimator)["value"] for name in _TELLING}
        figures = pd.DataFrame(telling).sort_index()
        rows = sweep.rows.loc[figures.index]
        rows = rows[rows["cell"].isin(cells)]
        is_posterior = estimator == POSTERIOR_MEAN
        for _, own in rows.groupby("model", sort=False) if is_posterior else [("", rows)]:
            own_axes = _axes_that_matter(sweep, own, figures.loc[own.index], axes)
            if is_posterior and "model" in axes:  # however alike two models' figures are
                own_axes = list(dict.fromkeys(["model", *own_axes]))
            parts.append(_named(sweep, own, estimator, axes, own_axes, along))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=_COLUMNS)


@lru_cache(maxsize=4)  # each part of a page asks
def entries_by_protocol(sweep: SweepReader, along: str | None = None) -> pd.DataFrame:
    """A prior's scale may tell methods apart under one protocol, and settings under another."""
    protocols = sweep.rows.loc[sweep.cells].groupby("protocol", sort=False).groups
    parts = [entries(sweep, cells.tolist(), along) for cells in protocols.values()]
    return pd.concat(parts, ignore_index=True)


def figures_of(sweep: SweepReader, chosen: pd.DataFrame, measure: str) -> pd.DataFrame:
    """As `SweepReader.figures`, for those of the chosen entries that have the measure."""
    parts = [
        chosen.loc[chosen["estimator"] == estimator, _COLUMNS]
        .set_index("row")
        .join(sweep.figures(measure, estimator), how="inner")
        for estimator in sweep.estimators
    ]
    return pd.concat(parts).rename_axis(None)


def _labels(sweep: SweepReader, cells: Sequence[int] | pd.Series) -> pd.DataFrame:
    """A row for each of these cells, with the axes that vary."""
    index = cells.index if isinstance(cells, pd.Series) else cells
    columns = {name: sweep.axes[name].labels[cells].to_numpy() for name in sweep.varying}
    return pd.DataFrame(columns, index=index)


def _changes_along(axis: str, values: pd.Series, labels: pd.DataFrame) -> bool:
    """Whether the values differ anywhere between rows whose other labels are the same."""
    others = [labels[name] for name in labels.columns if name != axis]
    return bool((values.groupby(others).nunique().max() if others else values.nunique()) > 1)


def _axes_that_matter(
    sweep: SweepReader, rows: pd.DataFrame, figures: pd.DataFrame, axes: Sequence[str]
) -> list[str]:
    labels = _labels(sweep, rows["cell"]).assign(quantity=rows["quantity"])
    with np.errstate(over="ignore"):  # sums in another order differ in their last digits
        hashes = pd.util.hash_pandas_object(figures.astype(np.float32), index=False)
    return [name for name in axes if _changes_along(name, hashes, labels)]


def _named(
    sweep: SweepReader,
    rows: pd.DataFrame,
    estimator: str,
    axes: Sequence[str],
    own_axes: Sequence[str],
    along: str | None,
) -> pd.DataFrame:
    ignored = [name for name in axes if name not in own_axes]
    labels = _labels(sweep, rows["cell"]).assign(quantity=rows["quantity"])
    rows = rows[~labels.drop(columns=ignored).duplicated()]
    cells = rows["cell"].unique()
    names = {
        "method": {cell: _method_name(sweep, cell, estimator, own_axes, along) for cell in cells},
        "setting": {cell: sweep.cell_name(cell, without=[*axes, along or ""]) for cell in cells},
        "place": {cell: sweep.cell_name(cell, without=[*ignored, "protocol"]) for cell in cells},
    }
    columns = {column: rows["cell"].map(by_cell) for column, by_cell in names.items()}
    return pd.DataFrame({"row": rows.index, "estimator": estimator, **columns})


def _method_name(
    sweep: SweepReader, cell: int, estimator: str, axes: Sequence[str], along: str | None
) -> str:
    """As in "wide (scale = 5)". A model goes by its key in the dict, if it has one."""
    phrases = [sweep.axes[name].phrases[cell] for name in axes]
    name = estimator
    if estimator == POSTERIOR_MEAN:
        phrases = [each for axis, each in zip(axes, phrases, strict=True) if axis != "model"]
        if "model" not in sweep.axes or along == "model":
            return " & ".join(phrases) or "posterior mean"
        name = sweep.axes["model"].labels[cell]
    return f"{name} ({', '.join(phrases)})" if phrases else name
