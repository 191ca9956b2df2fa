"""The result tree that every command returns, its files, and its tables."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.storage.folder import Writer

FORMAT_VERSION = 1
RESULTS_FILE = "results.nc"
METHODS = ("exact", "simulated", "mcmc")
FILE_NAMES = {
    "sweep": (RESULTS_FILE, "summary.csv", "diagnostics.csv"),
    "validation": (RESULTS_FILE, "summary.csv", "validation.json"),
    "fit": (RESULTS_FILE, "summary.csv"),
    "calibration": (RESULTS_FILE, "summary.csv"),
}
CELL_COLUMNS = ["model", "prior", "prior_mean", "n", "strength", "protocol", "theta"]

_IDENTITY_GROUP = "study"  # its name in the saved format
_LIBRARIES = "conjugacy numpy scipy xarray pymc pytensor arviz jax blackjax nutpie numpyro emcee"
_FORMULA = re.compile(r"[\t\r]|\s*(?:[=@]|[+-](?![\d.]*(?:[eE][+-]?\d+)?$))")


@cache
def library_versions() -> dict[str, str]:
    versions = {}
    for name in _LIBRARIES.split():
        try:
            versions[name] = version(name)
        except PackageNotFoundError:
            continue  # an optional sampler
    return versions


def make_result(
    kind: str,
    groups: Mapping[str, xr.Dataset],
    settings: Mapping[str, object],
    identity: Sequence[str],
    **attrs: object,
) -> xr.DataTree:
    """`identity` lists the parts that say which run this is; see `Folder`."""
    root = xr.Dataset(
        attrs={
            "kind": kind,
            "format_version": FORMAT_VERSION,
            "seed": settings["seed"],
            "settings": json.dumps(settings, ensure_ascii=False),
            "versions": json.dumps(library_versions()),
            **attrs,
        }
    )
    parts = xr.Dataset({"parts": ("part", np.array(identity, dtype=object))})
    return xr.DataTree.from_dict({"/": root, **groups, _IDENTITY_GROUP: parts})


def settings_of(result: xr.DataTree) -> dict[str, Any]:
    """As JSON gives them back, and so without types."""
    return json.loads(result.attrs["settings"])


def identity_of(result: xr.DataTree) -> list[str]:
    return result[_IDENTITY_GROUP].to_dataset()["parts"].values.tolist()


def kind_of(result: object) -> str:
    if not isinstance(result, xr.DataTree) or result.attrs.get("kind") not in FILE_NAMES:
        raise ValueError(
            f"result must come from sweep, validate or fit, got {type(result).__name__}"
        )
    return result.attrs["kind"]


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Open a saved result. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        A folder that was given as `out`, or the `results.nc` in it.

    Returns
    -------
    xarray.DataTree
        The whole result, in memory, as the function that made it returned it.

    Raises
    ------
    ValueError
        If the file is missing or damaged, is not a result, or is in a newer format.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, load, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=10, out="saved")  # doctest: +SKIP
    >>> load("saved").identical(result)  # doctest: +SKIP
    True
    """
    file = Path(path).expanduser()
    if file.is_dir():
        file /= RESULTS_FILE
    if not file.exists():
        raise ValueError(f"there is no saved result at {file}")
    result = read_netcdf(file)
    found = result.attrs.get("format_version")
    if isinstance(found, int | np.integer) and found > FORMAT_VERSION:
        raise ValueError(
            f"{file} has format version {found}, which is newer than this release reads "
            f"({FORMAT_VERSION}): upgrade conjugacy"
        )
    if found is None or result.attrs.get("kind") not in FILE_NAMES or "summary" not in result:
        raise ValueError(f"{file} is not a conjugacy result")
    return result


def read_netcdf(file: Path) -> xr.DataTree:
    try:
        with xr.open_datatree(file, engine="h5netcdf") as tree:
            return tree.load()
    except (OSError, ValueError, KeyError, RuntimeError, TypeError) as error:
        raise ValueError(f"{file} is damaged, or is not a NetCDF 4 file: {error}") from error


def summary_table(result: xr.DataTree) -> pd.DataFrame:
    """A result's figures as a table, the same one that `summary.csv` holds.

    Parameters
    ----------
    result : xarray.DataTree
        From `sweep`, `fit`, `validate`, `check_draws` or `load`.

    Returns
    -------
    pandas.DataFrame
        A sweep has a row for each cell, estimator, method and measure, with the figure in `value`
        and its Monte Carlo standard error in `mcse`. A fit has a row for each group, and a
        validation one for each sampler and target.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, summary_table, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=8), n=10, theta=0.5, replications=0)
    >>> rows = summary_table(result).query("protocol == 'fixed' and estimator == 'posterior_mean'")
    >>> rows[["measure", "value"]].head(2).round(3).to_numpy().tolist()
    [['shrinkage', 0.5], ['bias', -0.15]]
    """
    kind = kind_of(result)
    summary = result["summary"].to_dataset()
    if kind == "sweep":
        return _sweep_table(summary)
    return summary.to_dataframe().reset_index(drop=kind == "validation")


def _sweep_table(summary: xr.Dataset) -> pd.DataFrame:
    no_error = xr.full_like(summary["exact"], np.nan)
    # The axes of both are (cell, estimator, method, measure).
    value = np.stack([summary[method] for method in METHODS], axis=2)
    mcse = np.stack([summary.get(f"{method}_mcse", no_error) for method in METHODS], axis=2)
    # A failed cell keeps its MCMC rows, empty. Figures that do not exist have no row.
    present = ~np.isnan(value)
    present[:, :, METHODS.index("mcmc")] = summary["has_mcmc"].values
    cell, estimator, method, measure = np.nonzero(present)
    return pd.DataFrame(
        {
            **{name: summary[name].values[cell] for name in _cell_columns(summary)},
            "estimator": summary["estimator"].values[estimator],
            "method": np.array(METHODS)[method],
            "measure": summary["measure"].values[measure],
            "value": value[present],
            "mcse": mcse[present],
        }
    )


def _diagnostics_table(diagnostics: xr.Dataset) -> pd.DataFrame:
    return diagnostics.to_dataframe()[[*_cell_columns(diagnostics), *diagnostics.data_vars]]


def _cell_columns(group: xr.Dataset) -> list[str]:
    """The labels of a sweep's cells: the usual ones in their order, and then any others."""
    labels = {str(name) for name in group["cell"].coords} - {"cell"}
    usual = [name for name in CELL_COLUMNS if name in labels]
    return [*usual, *sorted(labels.difference(usual))]


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    escapes = {}
    for column in table.select_dtypes(exclude=["number", "bool"]).columns:
        formulas = [text for text in table[column].unique() if _FORMULA.match(text)]
        if formulas:
            escapes[column] = {text: f"'{text}" for text in formulas}
    table.replace(escapes).to_csv(path, index=False)


def _write_netcdf(result: xr.DataTree, path: Path) -> None:
    checksums = {
        node.path: {
            name: {"fletcher32": True}
            for name, variable in node.data_vars.items()
            if variable.dtype.kind in "fi" and variable.ndim and variable.size
        }
        for node in result.subtree
    }
    # Python writes the bytes, because HDF5 can crash the process when the disk is full.
    path.write_bytes(result.to_netcdf(engine="h5netcdf", encoding=checksums))


def result_files(result: xr.DataTree) -> dict[str, Writer]:
    files: dict[str, Writer] = {
        RESULTS_FILE: partial(_write_netcdf, result),
        "summary.csv": lambda path: _write_csv(summary_table(result), path),
    }
    kind = kind_of(result)
    if kind == "sweep" and "diagnostics" in result:
        table = _diagnostics_table(result["diagnostics"].to_dataset())
        files["diagnostics.csv"] = partial(_write_csv, table)
    if kind == "validation":
        files["validation.json"] = lambda path: path.write_text(_as_json(result), encoding="utf-8")
    return files


def _as_json(validation: xr.DataTree) -> str:
    rows = json.loads(summary_table(validation).to_json(orient="records", double_precision=15))
    overall = {name: validation.attrs[name] for name in ("verdict", "message")}
    return json.dumps({**overall, "settings": settings_of(validation), "results": rows}, indent=1)
