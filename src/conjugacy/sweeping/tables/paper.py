"""`paper_table`: a sweep's figures, laid out and rounded for print."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.arguments import wrong_kind
from conjugacy.storage.results import is_model_sweep, require_sweep
from conjugacy.sweeping.report import methods
from conjugacy.sweeping.report.reader import SweepReader
from conjugacy.sweeping.report.rules import ROUNDING
from conjugacy_models import checks
from conjugacy_models.options import listed, option

_USUAL_MEASURES = ("bias", "mse", "coverage")
_EXACT_DIGITS = 3


def paper_table(
    result: xr.DataTree,
    measures: str | Sequence[str] | None = None,
    *,
    quantities: str | Sequence[str] | None = None,
) -> pd.DataFrame:
    """A sweep's figures as text, "value (MCSE)", with a column for each measure and method.

    Parameters
    ----------
    result : xarray.DataTree
        From `sweep` or `load`.
    measures : str or list of str, optional
        By default they are bias, mse and coverage. `failures` is added if an estimator had any.
    quantities : str or list of str, optional
        The quantities or variables of a PyMC model to show. By default all are shown.

    Returns
    -------
    pandas.DataFrame
        It has a row for each quantity and setting, and is ready for ``to_latex(escape=True)``.
        ``stack("measure")`` makes it long. A figure that includes unconverged fits is marked †,
        and one that a few replications dominate is marked *. An exact figure has no MCSE.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, paper_table, sweep
    >>> result = sweep(BetaBernoulli(alpha=5, beta=5), n=[10, 40], theta=0.5, replications=0)
    >>> paper_table(result, "mse").loc[("10", "0.5"), ("mse", "mle")]
    '0.0250'
    """
    require_sweep(result, "paper_table")
    sweep = SweepReader(result)
    names = [measures] if isinstance(measures, str) else measures
    if names is not None and not (isinstance(names, Sequence) and names):
        raise wrong_kind(option("measures"), "a name or a list of names", measures)
    for name in names or ():
        checks.choice(option("measures"), name, sweep.summary.indexes["measure"].tolist())
    wanted = list(dict.fromkeys(names or _USUAL_MEASURES))
    if is_model_sweep(result):
        figures, index = _of_models(sweep, wanted, quantities)
    elif quantities is not None:
        raise ValueError(f"{option('quantities')} is for a sweep of a PyMC model")
    else:
        figures, index = _of_a_family(sweep, wanted)
    if lacking := [name for name in names or () if name not in set(figures["measure"])]:
        raise ValueError(f"this sweep has no figures for {listed(lacking)}")

    figures["text"] = pd.concat(_texts(own) for _, own in figures.groupby(["measure", "quantity"]))
    rows = index.drop_duplicates()
    columns = figures[["measure", "method"]].drop_duplicates()
    places = index.groupby(list(index), sort=False).ngroup()[figures["row"]].to_numpy()
    table = figures.assign(place=places).pivot(index="place", columns=list(columns), values="text")
    table = table.reindex(columns=pd.MultiIndex.from_frame(columns)).fillna("")
    return table.set_axis(rows.iloc[table.index].set_index(list(rows)).index)


def _of_models(
    sweep: SweepReader, measures: list[str], quantities: str | Sequence[str] | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The figures, and by row the labels of its place in the table, in the table's order."""
    rows = sweep.informed_rows if quantities is None else sweep.rows_named(quantities)
    entries = methods.entries(sweep, sweep.cells)
    entries = entries[entries["row"].isin(rows.index)]
    parts = [methods.figures_of(sweep, entries, name).assign(measure=name) for name in measures]
    if "failures" not in measures:
        failures = methods.figures_of(sweep, entries, "failures").assign(measure="failures")
        has_any = failures.groupby("method")["value"].transform("any").astype(bool)
        parts.append(failures[has_any.to_numpy()])

    rows = rows.iloc[pd.factorize(rows["quantity"])[0].argsort(kind="stable")]
    axes = methods.method_axes(sweep, sweep.cells)
    labels = {
        name: sweep.axes[name].labels[rows["cell"]].to_numpy()
        for name in sweep.varying
        if name not in axes
    }
    return pd.concat(parts).reset_index(names="row"), rows[["quantity"]].assign(**labels)


def _of_a_family(sweep: SweepReader, measures: list[str]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As `_of_models`. A figure is simulated only where it has no exact value."""
    parts = []
    for measure in measures:
        for estimator in sweep.summary.indexes["estimator"]:
            exact = sweep.exact(measure, estimator)
            figures = sweep.by_method("simulated", measure, estimator)
            figures["value"] = exact.fillna(figures["value"])
            figures["mcse"] = figures["mcse"].where(exact.isna())
            labels = {"measure": measure, "method": estimator, "quantity": "theta"}
            parts.append(figures.dropna(subset="value").assign(**labels, unconverged=False))

    index = sweep.rows[["model", "prior"]].copy()
    for name in ("strength", "n", "theta"):
        index[name] = sweep.label_column(sweep.rows, name)
    return pd.concat(parts).reset_index(names="row"), index.loc[:, index.nunique() > 1]


def _texts(figures: pd.DataFrame) -> pd.Series:
    """Of one measure and quantity. They share their decimals, so that their columns line up."""
    errors = figures["mcse"][figures["mcse"] > ROUNDING * figures["value"].abs()]
    decimals = None
    if not errors.empty:
        decimals = max(0, -int(np.floor(np.log10(min(0.3 * errors.median(), errors.min())))))

    def text(figure: pd.Series) -> str:
        value, mcse = figure["value"], figure["mcse"]
        if np.isnan(mcse) or decimals is None:
            shown = f"{value:z#.{_EXACT_DIGITS}g}".removesuffix(".") + (
                "" if np.isnan(mcse) else " (0)"
            )
        else:
            shown = f"{value:z.{decimals}f} ({mcse:.{decimals}f})"
        return shown + "*" * bool(figure["dominated"]) + "†" * bool(figure["unconverged"])

    return figures.apply(text, axis=1)
