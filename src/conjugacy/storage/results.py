"""The result tree that every command returns, its files, and its tables."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.storage.folder import Writer

FORMAT_VERSION = 3
RESULTS_FILE = "results.nc"
METHODS = ("exact", "simulated", "mcmc")
MODEL_METHODS = (*METHODS, "mcmc_unconverged")
"""In a sweep of a user's model."""
FILE_NAMES = {
    "sweep": (RESULTS_FILE, "summary.csv", "diagnostics.csv"),
    "validation": (RESULTS_FILE, "summary.csv", "validation.json"),
    "fit": (RESULTS_FILE, "summary.csv", "population.csv"),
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
            f"result must come from sweep, validate, fit or calibrate, got {type(result).__name__}"
        )
    return result.attrs["kind"]


def is_model_sweep(result: xr.DataTree) -> bool:
    """Whether this is a sweep of a user's PyMC model."""
    return kind_of(result) == "sweep" and settings_of(result).get("general", False)


def require_sweep(result: xr.DataTree, function: str) -> None:
    if (kind := kind_of(result)) != "sweep":
        raise ValueError(f"{function} needs the result of a sweep, got that of a {kind}")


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
        A sweep has a row for each cell, quantity, estimator, method and measure, with the figure
        in `value` and its Monte Carlo standard error in `mcse`. A fit has a row for each group,
        and a validation one for each sampler and target.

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
    methods = [method for method in MODEL_METHODS if method in summary]

    def by_method(suffix: str, absent: float) -> np.ndarray:
        """Its axes are (cell, estimator, method, measure)."""
        default = np.full(summary["exact"].shape, absent)
        return np.stack([summary.get(method + suffix, default) for method in methods], axis=2)

    value = by_method("", np.nan)
    # A failed cell keeps its MCMC rows, empty. Figures that do not exist have no row.
    present = ~np.isnan(value)
    present[:, :, methods.index("mcmc")] = summary["has_mcmc"].values
    cell, estimator, method, measure = np.nonzero(present)
    figures = {
        "estimator": summary["estimator"].values[estimator],
        "method": np.array(methods)[method],
        "measure": summary["measure"].values[measure],
        "value": value[present],
        "mcse": by_method("_mcse", np.nan)[present],
    }
    table = labelled_table(summary, cell, figures)
    if "mcmc_dominated" in summary:
        table["dominated"] = by_method("_dominated", False)[present]
        table["replications"] = summary["replications"].values[cell, estimator, measure]
    return table


def _diagnostics_table(diagnostics: xr.Dataset) -> pd.DataFrame:
    figures = {str(name): column.values for name, column in diagnostics.data_vars.items()}
    return labelled_table(diagnostics, diagnostics["cell"].values, figures)


def labelled_table(
    group: xr.Dataset,
    rows: np.ndarray,
    figures: Mapping[str, np.ndarray | pd.Categorical],
    *,
    compact: bool = False,
) -> pd.DataFrame:
    """A sweep's figures, beside the labels of the group's rows that they belong to.

    The columns that every format has keep their places, so other labels follow the figures. A
    `compact` table holds each text once.
    """
    labels = {}
    for name, label in group["cell"].coords.items():
        values = label.values
        if compact and values.dtype.kind in "OU":
            values = pd.Categorical(values, categories=pd.unique(values))
        if name != "cell":
            labels[f"{name} (grid)" if name in figures else str(name)] = values[rows]
    first = {name: labels.pop(name) for name in CELL_COLUMNS if name in labels}
    usual = {name: labels.pop(name) for name in ("quantity", "case")}
    return pd.DataFrame({**first, **figures, **usual, **dict(sorted(labels.items()))}, copy=False)


def write_csv(table: pd.DataFrame, file: Path | TextIO) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    table = table.rename(columns=_as_text)
    for column in table.select_dtypes(exclude=["number", "bool"]).columns:
        table[column] = table[column].astype("category").map(_as_text)
    table.to_csv(file, index=False)


def _as_text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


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
        "summary.csv": lambda path: write_csv(summary_table(result), path),
    }
    kind = kind_of(result)
    if kind == "sweep" and "diagnostics" in result:
        table = _diagnostics_table(result["diagnostics"].to_dataset())
        files["diagnostics.csv"] = partial(write_csv, table)
    if kind == "fit" and "population" in result:
        population = result["population"].to_dataset().to_dataframe().reset_index()
        files["population.csv"] = partial(write_csv, population)
    if kind == "validation":
        files["validation.json"] = lambda path: path.write_text(_as_json(result), encoding="utf-8")
    return files


def _as_json(validation: xr.DataTree) -> str:
    rows = json.loads(summary_table(validation).to_json(orient="records", double_precision=15))
    overall = {name: validation.attrs[name] for name in ("verdict", "message")}
    return json.dumps({**overall, "settings": settings_of(validation), "results": rows}, indent=1)
