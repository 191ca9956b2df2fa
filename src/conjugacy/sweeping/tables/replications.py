"""`replication_table` and `replication_data`: a sweep's replications, one by one."""

import logging
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.storage.results import is_model_sweep, labelled_table, require_sweep
from conjugacy.sweeping.report.reader import SweepReader
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.options import listed, option

if TYPE_CHECKING:
    import pymc as pm

type PymcModel = pm.Model | Callable[..., pm.Model]

_COLUMNS = ("truth", "estimate", "se", "lower", "upper", "converged")


def _read(result: xr.DataTree, function: str) -> SweepReader:
    require_sweep(result, function)
    if not is_model_sweep(result):
        raise ValueError(
            f"{function} is for a sweep of a PyMC model. A built-in family's figures are exact, so "
            "its sweep keeps no replications"
        )
    return SweepReader(result)


def replication_table(result: xr.DataTree) -> pd.DataFrame:
    """Every estimate that a sweep of PyMC models made, with its interval and the true value.

    Parameters
    ----------
    result : xarray.DataTree
        From `sweep` or `load`.

    Returns
    -------
    pandas.DataFrame
        A row for each cell, quantity, estimator and replication, with `truth`, `estimate`, `se`,
        `lower`, `upper` and `converged`, and `rejected` if there is a null value. A posterior's
        `se` is its sd. Where your own estimator failed, its numbers are NaN and `converged` is
        False. As in the summary, such an estimator stands in the cells of every model.

    Examples
    --------
    >>> from conjugacy import replication_table, sweep
    >>> result = sweep(regression, n=20, theta={"slope": 0.8, "sigma": 1})  # doctest: +SKIP
    >>> replication_table(result).query("estimator == 'posterior_mean'")  # doctest: +SKIP
    """
    sweep = _read(result, "replication_table")
    if not sweep.lines:
        raise ValueError("this result was saved without its replications: run the sweep again")
    estimators = sweep.summary.indexes["estimator"]
    lines = sorted(sweep.lines, key=lambda line: (line[0], estimators.get_loc(line[1])))
    count = result["estimates"].sizes["replication"]
    if "other_estimates" not in result:
        _warn(f"An earlier release saved only the posterior mean, for {count:,} replications.")
    elif count < sweep.replications:
        _warn(f"This result lists only the first {count:,} of {sweep.replications:,} replications.")

    names = (*_COLUMNS, "rejected") if sweep.settings["null"] else _COLUMNS
    shape = (len(lines), count)
    values = {name: np.empty(shape, bool if name == "converged" else float) for name in names}
    for place, line in enumerate(lines):
        records = sweep.records(*line)
        for name, column in values.items():
            column[place] = getattr(records, name)
    rows, of_lines = zip(*lines, strict=True)
    codes = estimators.get_indexer(of_lines).astype(np.int32)
    figures: dict[str, Array | pd.Categorical] = {
        "replication": np.tile(np.arange(count), len(lines)),
        "estimator": pd.Categorical.from_codes(codes.repeat(count), estimators),
        **{name: column.ravel() for name, column in values.items()},
    }
    by_row = np.array(rows, dtype=np.int32).repeat(count)
    return labelled_table(sweep.summary, by_row, figures, compact=True)


def _warn(text: str) -> None:
    logging.getLogger("conjugacy").warning(text)


def replication_data(
    result: xr.DataTree,
    replication: int,
    model: PymcModel | Mapping[str, PymcModel],
    *,
    where: Mapping[str, object] | None = None,
    truth: PymcModel | None = None,
    simulate: Callable[..., object] | None = None,
) -> dict[str, Array]:
    """Simulate again the data set that one replication of a sweep was given.

    A result holds no code and no data, so this needs what made them. It checks that they still
    make the same data.

    Parameters
    ----------
    result : xarray.DataTree
        What `sweep` returned for PyMC models, or `load`.
    replication : int
        As in `replication_table`, counting from 0.
    model, truth, simulate
        As they were given to `sweep`.
    where : dict, optional
        The cell, as in ``{"n": 20, "case": 1}``. It need name only what changes the data.

    Returns
    -------
    dict of arrays
        By observed variable, and by any pm.Data that `truth` or `simulate` sets.

    Examples
    --------
    >>> from conjugacy import replication_data, sweep
    >>> result = sweep(regression, n=[20, 50], theta={"slope": 0.8, "sigma": 1})  # doctest: +SKIP
    >>> replication_data(result, 17, regression, where={"n": 20})["y"].shape  # doctest: +SKIP
    (20,)
    """
    from conjugacy.pymc_models.builders import Point
    from conjugacy.sweeping.for_pymc.grid import CellMaker, Request
    from conjugacy.sweeping.plan import Settings
    from conjugacy.sweeping.run import replications_of

    sweep = _read(result, "replication_data")
    settings = sweep.settings
    if "other_estimates" not in result:
        raise ValueError("this result was saved by an earlier release, which drew other data")
    index = checks.count("replication", replication, 0, sweep.replications - 1)
    for name, given in {"truth": truth, "simulate": simulate}.items():
        if settings[name] and given is None:
            raise ValueError(f"the data came from {settings[name]}: give it in {option(name, ...)}")
    cell = _only_cell(sweep, where or {})
    labels = {name: axis.values.astype(object)[cell] for name, axis in sweep.axes.items()}
    case = labels.pop("case", np.nan)
    protocol = labels.pop("protocol")
    labels.pop("model", None)
    # A value that is neither a number nor text is known here only by its label.
    arguments = labels | {name: value for name, value in (where or {}).items() if name in labels}

    request = Request(
        model=model,
        theta=None if np.isnan(case) else settings["theta"][int(case)],
        protocol=protocol,
        truth=truth,
        simulate=simulate,
        quantities=settings["quantities"],
    )
    maker = CellMaker.checked(
        request, Settings(sweep.replications, settings["seed"], sweep.prob, None)
    )
    again = maker.cells_at(Point(arguments, labels))[0].cell
    if not sweep.rows.loc[cell, "data_key"].startswith(again.data_key):
        raise ValueError(
            "these arguments make other data than the sweep's. Give the same model, truth or "
            f"simulate, and in {option('where')} any value of the grid that is not a number or text"
        )
    data = replications_of(again, settings["seed"], index, index + 1).data
    return {name: np.array(values[0]) for name, values in data.items()}


def _only_cell(sweep: SweepReader, where: Mapping[str, object]) -> int:
    """The first of those that have these values, if they all had the same data."""
    cells = sweep.cells_where(where)
    if sweep.rows.loc[cells, "data_key"].nunique() > 1:
        open_axes = [name for name in sweep.varying if sweep.axes[name].labels[cells].nunique() > 1]
        choices = listed(name for name in open_axes if name != "model")
        raise ValueError(
            f"the cells have different data: choose their {choices} in {option('where')}"
        )
    return cells[0]
