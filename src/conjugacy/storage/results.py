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
}

_LIBRARIES = "conjugacy numpy scipy xarray pymc pytensor arviz jax blackjax nutpie numpyro emcee"
CELL_COLUMNS = ["model", "prior", "prior_mean", "n", "strength", "protocol", "theta"]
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
    settings: Mapping[str, Any],
    identity: Sequence[str],
    **attrs: Any,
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
    return xr.DataTree.from_dict({"/": root, **groups, "study": parts})


def settings_of(result: xr.DataTree) -> dict[str, Any]:
    return json.loads(result.attrs["settings"])


def identity_of(result: xr.DataTree) -> list[str]:
    return result["study"].to_dataset()["parts"].values.tolist()


def kind_of(result: Any) -> str:
    if not isinstance(result, xr.DataTree) or result.attrs.get("kind") not in FILE_NAMES:
        raise ValueError(
            f"result must come from sweep, validate or fit, got {type(result).__name__}"
        )
    return result.attrs["kind"]


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """The result saved in a folder, or in its `results.nc`. Nothing in the file is executed."""
    file = Path(path).expanduser()
    file = file / RESULTS_FILE if file.is_dir() else file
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
    """What `summary.csv` holds, as a DataFrame."""
    kind, summary = kind_of(result), result["summary"].to_dataset()
    if kind != "sweep":
        return summary.to_dataframe().reset_index(drop=kind == "validation")
    value = np.stack([summary[method].values for method in METHODS], axis=2)
    mcse = np.stack([value[:, :, 0] * np.nan, summary["simulated_mcse"], summary["mcmc_mcse"]], 2)
    # A failed cell keeps its MCMC rows, empty. Figures that do not exist have no row.
    present = ~np.isnan(value)
    present[:, :, METHODS.index("mcmc")] = summary["has_mcmc"].values
    where = np.nonzero(present)
    columns = {name: summary[name].values[where[0]] for name in CELL_COLUMNS}
    labels = {"estimator": summary["estimator"], "method": METHODS, "measure": summary["measure"]}
    for (name, values), index in zip(labels.items(), where[1:], strict=True):
        columns[name] = np.asarray(values)[index]
    return pd.DataFrame({**columns, "value": value[where], "mcse": mcse[where]})


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    escapes = {
        name: {v: f"'{v}" for v in table[name].unique() if _FORMULA.match(v)} for name in text
    }
    table.replace({name: found for name, found in escapes.items() if found}).to_csv(
        path, index=False
    )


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
    if kind_of(result) == "sweep" and "diagnostics" in result:
        table = result["diagnostics"].to_dataset().to_dataframe()
        ordered = table[[*CELL_COLUMNS, *table.columns.drop(CELL_COLUMNS)]]
        files["diagnostics.csv"] = partial(_write_csv, ordered)
    if kind_of(result) == "validation":
        files["validation.json"] = lambda path: path.write_text(_as_json(result), encoding="utf-8")
    return files


def _as_json(validation: xr.DataTree) -> str:
    rows = json.loads(summary_table(validation).to_json(orient="records", double_precision=15))
    overall = {name: validation.attrs[name] for name in ("verdict", "message")}
    return json.dumps({**overall, "settings": settings_of(validation), "results": rows}, indent=1)
