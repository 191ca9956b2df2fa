"""Draws made elsewhere: arrays, ArviZ trees, and NetCDF, CmdStan or plain CSV files."""

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.reading.cells import read_names, read_numbers
from conjugacy.reading.sources import Reading, existing_file, read_table
from conjugacy.reading.table import Table
from conjugacy.storage.results import read_netcdf
from conjugacy_models.checks import Array

MIN_DRAWS, MAX_VALUES = 10, 10**8

_HDF5 = b"\x89HDF"
_CHAIN_COLUMNS = ("chain__", ".chain", "chain")
_DRAW_COLUMNS = ("draw__", ".draw", "iter__", ".iteration", "draw", "iteration", "iter")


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
    table = read_table(path, [var], reading)
    if not table.matches(var):
        return _column_a_chain(table, var, reading.decimal), False
    comments = "\n".join(",".join(record) for record in table.above).lower()
    settings = dict(re.findall(r"(\w+) *= *(\w+)", comments)[::-1])
    values = _numbers(table, var, reading.decimal)
    not_draws = _leading_rows(table, settings)
    if "stan_version_major" in settings or ("method" in settings and table.header[0] == "lp__"):
        return values[None, not_draws:], False  # any `chain` or `draw` is the model's variable
    return _long_form(table, var, values, reading.decimal, not_draws), False


def _numbers(table: Table, name: str, decimal: str | None) -> Array:
    return read_numbers(table, {name: "draw"}, decimal)[name]


def _long_form(table: Table, var: str, values: Array, decimal: str | None, skip: int) -> Array:
    """One column of draws, which other columns may put in order and into chains."""

    def present(names: tuple[str, ...]) -> list[str]:
        return [name for name in names if table.matches(name) not in ([], table.matches(var))]

    columns = (_numbers(table, name, decimal) for name in present(_DRAW_COLUMNS))
    counter = next((column for column in columns if np.all(column == column.round())), None)
    order = slice(None) if counter is None else np.argsort(counter, kind="stable")
    values = values[order]
    if chain_columns := present(_CHAIN_COLUMNS):
        codes, labels = read_names(table, chain_columns[0])
        if np.any(codes < 0):
            raise table.bad_cell(chain_columns[0], int(codes.argmin()), "names no chain")
        codes = codes[order]
        return _equal_chains([values[codes == code] for code in np.argsort(labels)])
    if counter is not None and np.unique(counter).size < counter.size:
        raise ValueError(
            f"{table.source} repeats its draws' numbers, so it needs a column named 'chain'"
        )
    return values[None, skip:]


def _column_a_chain(table: Table, var: str, decimal: str | None) -> Array:
    """Without a column for the variable, a file may have a column for each chain."""
    names = [name for name in table.header if name.strip()]
    if table.has_header and not _is_numbering(names):
        names = [name for name in names if re.fullmatch(r"(?i)\s*chain[\s_.:]*\d+\s*", name)]
    if not names:
        raise ValueError(f"{table.lacks(var)}. Choose one with --var")
    chains = np.array([_numbers(table, name, decimal) for name in names])
    if table.has_header:
        return chains
    chains = chains[~np.isnan(chains).all(axis=1)]  # a delimiter may end each row
    if len(chains) > 1 and _is_numbering(chains[0]):  # the index that pandas writes
        chains = chains[1:]
    return chains[:, 1:] if chains.size and _is_numbering(chains[:, 0]) else chains


def _is_numbering(labels: list[str] | Array) -> bool:
    """0, 1, 2, … or 1, 2, 3, …, which no draws of a continuous variable are."""
    numbers = pd.to_numeric(labels, errors="coerce")
    return any(np.array_equal(numbers, np.arange(len(labels)) + first) for first in (0, 1))


def _leading_rows(table: Table, settings: dict[str, str]) -> int:
    """How many of a Stan file's first rows are not draws, by the settings above its header."""
    if settings.get("method") == "variational":
        return 1  # the approximation's mean
    if settings.get("save_warmup") not in ("1", "true"):
        return 0
    thin = int(settings.get("thin", 1))
    # A model without parameters runs `fixed_param` unasked, which has no warm-up or step size.
    only_draws = table.rows.size == math.ceil(int(settings.get("num_samples", 0)) / thin)
    if settings.get("algorithm") == "fixed_param" or (
        only_draws and not table.matches("stepsize__")
    ):
        return 0
    return math.ceil(int(settings.get("num_warmup", settings.get("warmup", 0))) / thin)
