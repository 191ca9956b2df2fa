"""Draws made elsewhere: arrays, DataFrames, ArviZ trees, and NetCDF, CmdStan or plain CSV files."""

import math
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.arguments import FilePath
from conjugacy.reading.cells import read_names, read_numbers, spells_nan
from conjugacy.reading.sources import Reading, existing_file, read_table
from conjugacy.reading.table import Table
from conjugacy.storage.results import read_netcdf
from conjugacy_models.checks import Array, Numbers
from conjugacy_models.options import option

type Labelled = xr.DataTree | xr.Dataset | xr.DataArray
type GivenDraws = Numbers | pd.DataFrame | Labelled | FilePath | Sequence[FilePath]

MIN_DRAWS = 10
MAX_VALUES = 10**8

_FILL_IN = "Fill it in, or write NaN if that is what the sampler gave"
_HDF5 = b"\x89HDF"
_CHAIN_COLUMNS = ("chain__", ".chain", "chain")
_DRAW_COLUMNS = ("draw__", ".draw", "iter__", ".iteration", "draw", "iteration", "iter")
_CHAIN_HEADING = re.compile(r"\s*chain[\s_.:]*\d+\s*", re.IGNORECASE)


class FoundDraws(NamedTuple):
    values: Array
    """Shape (chain, draw)."""
    dependence: str = "chains"
    """What the source says about its chains."""


def paths_in(source: GivenDraws) -> list[str]:
    items = source if isinstance(source, list | tuple) else [source]
    return [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]


def read_draws(source: GivenDraws, var: str, reading: Reading) -> FoundDraws:
    found = _read(source, var, reading)
    values = found.values
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    if values.ndim != 2 or values.shape[1] < MIN_DRAWS or not 0 < values.size <= MAX_VALUES:
        raise ValueError(
            f"draws must have shape (chains, draws), with at least {MIN_DRAWS} draws a chain and "
            f"at most {MAX_VALUES:,} in all; got {values.shape}"
        )
    return found._replace(values=values)


def _read(source: GivenDraws, var: str, reading: Reading) -> FoundDraws:
    if paths := paths_in(source):
        files = [_from_file(existing_file(path), var, reading) for path in paths]
        chains = [chain for file in files for chain in file.values]
        return FoundDraws(_equal_chains(chains), files[0].dependence)
    if isinstance(source, xr.DataTree | xr.Dataset | xr.DataArray):
        return _from_arviz(source, var)
    if isinstance(source, pd.DataFrame):
        return FoundDraws(_from_frame(source, var, reading))
    try:
        return FoundDraws(np.atleast_2d(np.asarray(source, dtype=float)))
    except (TypeError, ValueError) as error:
        raise ValueError(f"draws must be numbers of shape (chains, draws): {error}") from None


def _equal_chains(chains: list[Array]) -> Array:
    lengths = [len(chain) for chain in chains]
    if len(set(lengths)) > 1:
        raise ValueError(f"chains must be equally long, got lengths {lengths}")
    return np.array(chains)


def _from_arviz(source: Labelled, var: str) -> FoundDraws:
    dependence = "chains"
    if isinstance(source, xr.DataTree) and "posterior" in source.children:
        if "sample_stats" in source and "log_marginal_likelihood" in source["sample_stats"]:
            dependence = "particles"
        source = source["posterior"]
    if not isinstance(source, xr.DataArray):
        if var not in source.data_vars:
            raise ValueError(
                f"there is no variable {var!r}; "
                f"{option('var')} may be one of {list(source.data_vars)}"
            )
        source = source.data_vars[var]
    if not {"chain", "draw"} <= set(source.dims):
        raise ValueError(f"{var} must have the dimensions chain and draw, got {source.dims}")
    return FoundDraws(source.transpose("chain", "draw", ...).values.astype(float), dependence)


def _from_frame(frame: pd.DataFrame, var: str, reading: Reading) -> Array:
    rows, columns = frame.shape
    if columns > rows and _is_numbering(list(frame.columns)):
        frame = frame.T.set_axis(range(rows), axis="columns")  # it has a row for each chain
    return _from_table(read_table(frame, [var], reading), var, reading.decimal)


def _from_file(path: Path, var: str, reading: Reading) -> FoundDraws:
    with path.open("rb") as file:
        if file.read(len(_HDF5)) == _HDF5:
            return _from_arviz(read_netcdf(path), var)
    table = read_table(path, [var], reading)
    chains = _from_table(table, var, reading.decimal)
    if len(table.header) == 1 and table.empty_rows:
        raise ValueError(f"{path} has an empty cell among its draws. {_FILL_IN}")
    if np.isnan(chains).any():
        _refuse_missing_draws(table, var, reading.decimal)
    return FoundDraws(chains)


def _refuse_missing_draws(table: Table, var: str, decimal: str | None) -> None:
    """A NaN that is written out is the sampler's fault. A gap is the file's."""
    for name in [var] if table.matches(var) else _chain_columns(table, var):
        is_missing = np.isnan(_numbers(table, name, decimal)) & ~spells_nan(table, name)
        if not is_missing.all() or table.has_header:  # a delimiter may end each row
            table.refuse(name, is_missing, f"is a missing draw. {_FILL_IN}")


def _from_table(table: Table, var: str, decimal: str | None) -> Array:
    if not table.matches(var):
        return _column_a_chain(table, var, decimal)
    settings = _stan_settings(table)
    values = _numbers(table, var, decimal)
    not_draws = _leading_rows(table, settings)
    if "stan_version_major" in settings or ("method" in settings and table.header[0] == "lp__"):
        return values[None, not_draws:]  # any `chain` or `draw` is the model's variable
    return _long_form(table, var, values, decimal, not_draws)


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


def _chain_columns(table: Table, var: str) -> list[str]:
    """Without a column for the variable, a table may have a column for each chain."""
    names = [name for name in table.header if name.strip()]
    if table.has_header and not _is_numbering(names):
        names = [name for name in names if _CHAIN_HEADING.fullmatch(name)]
    if not names:
        raise ValueError(f"{table.lacks(var)}. Choose one with {option('var', ...)}")
    return names


def _column_a_chain(table: Table, var: str, decimal: str | None) -> Array:
    chains = np.array([_numbers(table, name, decimal) for name in _chain_columns(table, var)])
    if table.has_header:
        return chains
    chains = chains[~np.isnan(chains).all(axis=1)]  # a delimiter may end each row
    if len(chains) > 1 and _is_numbering(chains[0]):  # the index that pandas writes
        chains = chains[1:]
    if chains.size and _is_numbering(chains[:, 0]):  # and its header
        chains = chains[:, 1:]
    return chains


def _is_numbering(labels: list[str] | Array) -> bool:
    """0, 1, 2, … or 1, 2, 3, …, which no draws of a continuous variable are."""
    numbers = pd.to_numeric(labels, errors="coerce")
    return any(np.array_equal(numbers, np.arange(len(labels)) + first) for first in (0, 1))


def _stan_settings(table: Table) -> dict[str, str]:
    """The `name = value` comments above the header. Of a repeated name, the first counts."""
    comments = "\n".join(",".join(record) for record in table.above).lower()
    return dict(reversed(re.findall(r"(\w+) *= *(\w+)", comments)))


def _leading_rows(table: Table, settings: dict[str, str]) -> int:
    """How many of a Stan file's first rows are not draws."""
    if settings.get("method") == "variational":
        return 1  # the approximation's mean
    if settings.get("save_warmup") not in ("1", "true"):
        return 0
    if settings.get("algorithm") == "fixed_param":
        return 0
    thin = int(settings.get("thin", 1))
    # A model without parameters runs `fixed_param` unasked, which has no warm-up or step size.
    only_draws = table.rows.size == math.ceil(int(settings.get("num_samples", 0)) / thin)
    if only_draws and not table.matches("stepsize__"):
        return 0
    return math.ceil(int(settings.get("num_warmup", settings.get("warmup", 0))) / thin)
