"""Draws made elsewhere: arrays, ArviZ trees, and NetCDF, CmdStan or plain CSV files."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from conjugacy.storage.cells import read_numbers
from conjugacy.storage.results import read_netcdf
from conjugacy.storage.table import Table
from conjugacy.storage.tables import Reading, existing_file, read_table
from conjugacy_models.checks import Array

MIN_DRAWS, MAX_VALUES = 10, 10**8

_HDF5 = b"\x89HDF"
_CHAIN_COLUMNS = ("chain", ".chain", "chain__")
_DRAW_COLUMNS = ("draw", ".draw", "draw__", "iteration", ".iteration", "iter", "iter__")


def paths_in(source: Any) -> list[str]:
    items = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def read_draws(source: Any, var: str, reading: Reading) -> tuple[Array, bool]:
    """Draws of shape (chain, draw), and whether each chain is known to hold SMC particles."""
    if paths := paths_in(source):
        parts = [_read_file(existing_file(path), var, reading) for path in paths]
        draws, particles = (
            _equal_chains([chain for part, _ in parts for chain in part]),
            parts[0][1],
        )
    elif isinstance(source, xr.DataTree | xr.Dataset | xr.DataArray):
        draws, particles = _from_arviz(source, var)
    else:
        try:
            draws, particles = np.atleast_2d(np.asarray(source, dtype=float)), False
        except (TypeError, ValueError) as error:
            raise ValueError(f"draws must be numbers of shape (chains, draws): {error}") from None
    draws = draws[..., 0] if draws.ndim == 3 and draws.shape[2] == 1 else draws
    if draws.ndim != 2 or draws.shape[1] < MIN_DRAWS or not 0 < draws.size <= MAX_VALUES:
        raise ValueError(
            f"draws must have shape (chains, draws), with at least {MIN_DRAWS} draws a chain and "
            f"at most {MAX_VALUES:,} in all; got {draws.shape}"
        )
    return draws, particles


def _equal_chains(chains: list[Array]) -> Array:
    if len({len(chain) for chain in chains}) > 1:
        raise ValueError(
            f"chains must be equally long, got lengths {[len(chain) for chain in chains]}"
        )
    return np.array(chains)


def _from_arviz(source: Any, var: str) -> tuple[Array, bool]:
    particles = False
    if isinstance(source, xr.DataTree) and "posterior" in source.children:
        particles = "sample_stats" in source and "log_marginal_likelihood" in source["sample_stats"]
        source = source["posterior"]
    if not isinstance(source, xr.DataArray):
        if var not in source.data_vars:
            raise ValueError(
                f"there is no variable {var!r}; var (--var) may be one of {list(source.data_vars)}"
            )
        source = source[var]
    if not {"chain", "draw"} <= set(source.dims):
        raise ValueError(f"{var} must have the dimensions chain and draw, got {source.dims}")
    return source.transpose("chain", "draw", ...).values.astype(float), particles


def _read_file(path: Path, var: str, reading: Reading) -> tuple[Array, bool]:
    with path.open("rb") as file:
        if file.read(len(_HDF5)) == _HDF5:
            return _from_arviz(read_netcdf(path), var)
    table = read_table(path, [var], reading, whole=True)

    def numbers(name: str) -> Array:
        return read_numbers(table, {name: "draw"}, reading.decimal)[name]

    if not (column := table.find(var)):
        return np.array([numbers(name) for name in _chain_columns(table, var)]), False
    values, order = numbers(column), np.arange(len(table.rows))
    if counter := next(filter(None, map(table.find, _DRAW_COLUMNS)), None):
        order = np.argsort(numbers(counter), kind="stable")
    if chain := next(filter(None, map(table.find, _CHAIN_COLUMNS)), None):
        labels = table.columns[chain].cast("string").to_numpy(zero_copy_only=False)[order]
        return _equal_chains([values[order][labels == label] for label in np.unique(labels)]), False
    if counter and np.unique(numbers(counter)).size < order.size:
        raise ValueError(
            f"{path} repeats values of {counter!r}, so it needs a column named 'chain'"
        )
    return values[order][None, _saved_warm_up(table.comments) :], False


def _chain_columns(table: Table, var: str) -> list[str]:
    """Without a column for the variable, a file may have a column for each chain."""
    names = [
        name for name in table.columns if re.fullmatch(r"chain[\s_.:]*\d+", name, re.IGNORECASE)
    ]
    if not names:
        raise table.unknown_column(var, "--var")
    return names


def _saved_warm_up(comments: str) -> int:
    """How many of a CmdStan file's rows are warm-up, by the settings above its header."""
    settings = dict(re.findall(r"(\w+) *= *(\w+)", comments)[::-1])
    if settings.get("save_warmup", "0").lower() not in ("1", "true"):
        return 0
    return -(
        -int(settings.get("num_warmup", settings.get("warmup", 0))) // int(settings.get("thin", 1))
    )
