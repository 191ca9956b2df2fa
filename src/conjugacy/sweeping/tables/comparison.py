"""`comparison_table`: each figure less a baseline's, on the same data."""

import logging
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.arguments import wrong_kind
from conjugacy.priors import family_named
from conjugacy.pymc_models.builders import as_label
from conjugacy.storage.results import is_model_sweep, labelled_table, require_sweep
from conjugacy.sweeping.report import paired
from conjugacy.sweeping.report.paired import Side
from conjugacy.sweeping.report.reader import POSTERIOR_MEAN, SweepReader
from conjugacy_models.options import listed, option

_OF_THE_POSTERIOR = (POSTERIOR_MEAN, "posterior_median", "map")
_MOST_NAMED = 12


class _Baseline(NamedTuple):
    labels: Mapping[str, object]
    """Those by which its cell differs from a row's own."""
    estimator: str | None


class _Row(NamedTuple):
    row: int
    estimator: str
    method: str
    measure: str
    difference: float
    mcse: float
    dominated: bool = False
    replications: int = 0


def comparison_table(
    result: xr.DataTree, baseline: str | Mapping[str, object] | None = None
) -> pd.DataFrame:
    """Each of a sweep's figures less a baseline's, with the Monte Carlo error of the difference.

    Both sides see the same data sets, so that error is paired, and is usually far smaller than
    either figure's own. For a built-in family the differences are exact.

    Parameters
    ----------
    result : xarray.DataTree
        From `sweep` or `load`.
    baseline : str or dict, optional
        A key of the dict of models, an estimator's name, or values of the grid such as
        ``{"scale": 5}``. A dict may also name the `model` and the `estimator`. By default it is the
        first model's posterior mean.

    Returns
    -------
    pandas.DataFrame
        The columns of `summary_table`, with `difference`, the row less the baseline, in place of
        `value`. Against a model, another model's posterior median is set against its median, and
        an estimator that needs no model against its mean. Such an estimator is listed once.

    Raises
    ------
    ValueError
        If no cell has the same data as its baseline. If only some have, the others are left out.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, comparison_table, sweep
    >>> result = sweep(BetaBernoulli(alpha=5, beta=5), n=10, theta=0.5, replications=0)
    >>> rows = comparison_table(result, baseline="mle").query("protocol == 'fixed'")
    >>> risk = rows.query("estimator == 'posterior_mean' and measure == 'mse'")
    >>> risk["difference"].round(5).item()
    -0.01875
    """
    require_sweep(result, "comparison_table")
    sweep = SweepReader(result)
    is_exact = not is_model_sweep(result)
    if not is_exact and "other_estimates" not in result:
        raise ValueError(
            "this result was saved by an earlier release, without the replications that paired "
            "differences need: run the sweep again"
        )
    cells = _cells(sweep, is_exact)
    chosen = _checked_baseline(sweep, cells, baseline, is_exact)
    counterparts = _counterparts(sweep, cells, chosen, is_exact)
    pairs = sorted(_pairs(sweep, counterparts, chosen, is_exact), key=lambda pair: pair[0].row)
    rows = list((_exact_rows if is_exact else _paired_rows)(sweep, pairs))
    if not rows:
        raise ValueError(
            f"this sweep has nothing to set against the baseline: give it several "
            f"models, or {option('estimators')} of the same quantities"
        )
    figures = pd.DataFrame(rows)
    columns = {name: figures[name].to_numpy() for name in figures.loc[:, "estimator":"mcse"]}
    table = labelled_table(sweep.summary, figures["row"].to_numpy(), columns)
    return table if is_exact else table.join(figures[["dominated", "replications"]])


def _cells(sweep: SweepReader, is_exact: bool) -> pd.DataFrame:
    """By row, the labels that can vary apart from each other."""
    names = [*sweep.axes, "model", "quantity"]
    if is_exact:
        strength = ["strength"] if sweep.settings["strength"] else []
        names = ["model", "prior", *strength, "n", "protocol", "theta"]
    return pd.DataFrame({name: sweep.summary[name].values for name in names})


def _checked_baseline(
    sweep: SweepReader, cells: pd.DataFrame, baseline: object, is_exact: bool
) -> _Baseline:
    key = "prior" if is_exact else "model"
    models = cells[key].unique().tolist()
    estimators = sweep.summary.indexes["estimator"].tolist()
    if baseline is None:
        has_models = len(models) > 1 and POSTERIOR_MEAN in estimators
        first_estimator = POSTERIOR_MEAN if POSTERIOR_MEAN in estimators else estimators[0]
        baseline = models[0] if has_models else first_estimator
    if isinstance(baseline, str):
        if baseline not in (*estimators, *models):
            raise ValueError(
                f"{option('baseline')} names {baseline!r}, which is neither a {key} "
                f"({listed(models, _MOST_NAMED)}) nor an estimator "
                f"({listed(estimators, _MOST_NAMED)})"
            )
        baseline = {"estimator" if baseline in estimators else key: baseline}
    if not isinstance(baseline, Mapping) or not baseline:
        wanted = "a model's or an estimator's name, or grid values such as {'scale': 5}"
        raise wrong_kind(option("baseline"), wanted, baseline)

    choices = {name: cells[name].dropna().unique().tolist() for name in cells if name != "quantity"}
    choices["estimator"] = estimators
    labels = {}
    for name, value in baseline.items():
        if name not in choices:
            raise ValueError(f"{option('baseline')} can name {listed(choices)}; got {name!r}")
        labels[name] = as_label(value, among=choices[name])
        if labels[name] not in choices[name]:
            raise ValueError(
                f"{option('baseline')} has {name} = {value!r}, but this sweep has "
                f"{listed(map(repr, choices[name]), _MOST_NAMED)}"
            )
    estimator = labels.pop("estimator", None)
    return _Baseline(labels, None if estimator is None else str(estimator))


def _data_keys(sweep: SweepReader, is_exact: bool) -> list[Hashable]:
    """By row. A family's cells have the same key if their data have the same distribution."""
    if not is_exact:
        return sweep.rows["data_key"].tolist()
    keys: list[Hashable] = []
    for row in sweep.rows.itertuples():
        key = [row.model, row.n, row.theta]
        if not sweep.settings["truth"]:
            if row.protocol == "prior":
                key += [row.prior, row.strength]
            if not family_named(row.model).likelihood_type.has_unknown_noise:
                key.append(sweep.priors[row.model, row.prior].get("likelihood"))
        keys.append(repr(key))
    return keys


def _counterparts(
    sweep: SweepReader, cells: pd.DataFrame, baseline: _Baseline, is_exact: bool
) -> dict[int, int]:
    """For each row that has the same data as its baseline's cell, its row there."""
    rest = cells.drop(columns=list(baseline.labels))
    groups = rest.groupby(list(rest), dropna=False, sort=False).ngroup()
    is_baseline = (cells[list(baseline.labels)] == list(baseline.labels.values())).all(axis=1)
    found = groups.map(dict(zip(groups[is_baseline], cells.index[is_baseline], strict=True)))
    counterparts = found.dropna().astype(int).to_dict()

    keys = _data_keys(sweep, is_exact)
    unpaired = [row for row, other in counterparts.items() if keys[row] != keys[other]]
    paired_rows = {row: other for row, other in counterparts.items() if keys[row] == keys[other]}
    if not unpaired:
        return paired_rows
    first = sweep.rows.loc[unpaired[0]]
    name = sweep.where(first) if is_exact else sweep.cell_name(first["cell"])
    reason = (
        f"have other data than the baseline, as at {name}. Cells share their data only where they "
        f"differ in what is fitted, with true values from {option('theta')}, {option('truth')} or "
        f"{option('simulate')}"
    )
    if all(row == other for row, other in paired_rows.items()):
        raise ValueError(f"the cells cannot be paired, because they {reason}")
    if not is_exact:  # a family's sweep always has cells under each prior's own θ
        logging.getLogger("conjugacy").warning("Some cells are left out, because they %s.", reason)
    return paired_rows


def _pairs(
    sweep: SweepReader, counterparts: Mapping[int, int], baseline: _Baseline, is_exact: bool
) -> Iterator[tuple[Side, Side]]:
    """Each method with its baseline. One that stands in several cells is paired once."""
    estimators = sweep.summary.indexes["estimator"].tolist()
    keys = _data_keys(sweep, is_exact)
    quantities = sweep.rows["quantity"].tolist()
    with np.errstate(over="ignore"):  # sums in another order differ in their last digits
        figures = sweep.summary["exact" if is_exact else "simulated"].values.astype(np.float32)

    def identity(side: Side) -> Hashable:
        if side.estimator in _OF_THE_POSTERIOR and side.estimator not in sweep.user_estimators:
            return side
        own = np.nan_to_num(figures[side.row, estimators.index(side.estimator)]).tobytes()
        return keys[side.row], quantities[side.row], side.estimator, own

    seen = set()
    baselines_first = sorted(counterparts.items(), key=lambda pair: pair[0] != pair[1])
    for row, counterpart in baselines_first:
        for estimator in estimators:
            side = Side(row, estimator)
            other = Side(counterpart, baseline.estimator or estimator)
            needs_no_model = identity(side) != side and identity(side) == identity(other)
            if needs_no_model and not baseline.estimator and POSTERIOR_MEAN in estimators:
                other = Side(counterpart, POSTERIOR_MEAN)
            elif needs_no_model and baseline.estimator:
                continue
            if side != other and (identity(side), identity(other)) not in seen:
                seen.add((identity(side), identity(other)))
                yield side, other


def _exact_rows(sweep: SweepReader, pairs: list[tuple[Side, Side]]) -> Iterator[_Row]:
    exact = sweep.summary["exact"].values
    estimators = sweep.summary.indexes["estimator"]
    for pair in pairs:
        ours, theirs = (exact[each.row, estimators.get_loc(each.estimator)] for each in pair)
        with np.errstate(invalid="ignore"):  # two infinite risks have no difference
            differences = ours - theirs
        for measure, value in zip(sweep.summary.indexes["measure"], differences, strict=True):
            if not np.isnan(value):
                yield _Row(*pair[0], "exact", measure, value, np.nan)


def _paired_rows(sweep: SweepReader, pairs: list[tuple[Side, Side]]) -> Iterator[_Row]:
    measures = [each for each in sweep.summary.indexes["measure"] if each in paired.KIND_OF]
    figures = {
        (measure, estimator): sweep.estimated(measure, estimator).to_records(index=False)
        for measure in measures
        for estimator in sweep.summary.indexes["estimator"]
    }
    for side, other in pairs:
        for measure in measures:
            both = [figures[measure, each.estimator][each.row] for each in (side, other)]
            if any(np.isnan(each["value"]) for each in both):
                continue
            found = paired.difference(sweep, side, other, measure)
            if found is None:
                continue
            method = "simulated" if side.estimator in sweep.user_estimators else "mcmc"
            if any(each["unconverged"] for each in both):
                method = "mcmc_unconverged"
            dominated = any(each["dominated"] for each in both)
            yield _Row(
                *side, method, measure, found.value, found.mcse, dominated, found.replications
            )
