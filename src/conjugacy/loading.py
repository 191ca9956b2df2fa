"""`load`: open a saved result, and bring one from an earlier release up to date."""

import json
import os
from pathlib import Path

import numpy as np
import xarray as xr

from conjugacy.pages.numbers import labels, number
from conjugacy.storage.results import (
    FILE_NAMES,
    FORMAT_VERSION,
    RESULTS_FILE,
    is_model_sweep,
    read_netcdf,
    settings_of,
)
from conjugacy.validation.migration import update_validation

_LABELLED_GROUPS = {
    "summary": "cell",
    "diagnostics": "cell",
    "kept_fits": "cell",
    "curves": "curve",
}


def load(path: str | os.PathLike[str]) -> xr.DataTree:
    """Open a saved result. Nothing in the file is executed.

    Parameters
    ----------
    path : str or path-like
        A folder that was given as `out`, or the `results.nc` in it.

    Returns
    -------
    xarray.DataTree
        The whole result, in memory, as the function that made it returned it. One that was saved
        in an older format is brought up to date.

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
    _bring_up_to_date(result)
    return result


def _bring_up_to_date(result: xr.DataTree) -> None:
    kind = result.attrs["kind"]
    saved_as = result.attrs["format_version"]
    result.attrs["format_version"] = FORMAT_VERSION
    if saved_as < 2 and kind == "sweep":
        _label_rows(result)
    if saved_as < 3 and is_model_sweep(result):
        _mark_data(result)
    if kind == "sweep":
        _name_priors(result)
    elif kind == "validation":
        update_validation(result)
    elif kind == "fit":
        # This loads the models, which no other kind of result needs.
        from conjugacy.fitting.migration import update_fit

        update_fit(result)


def _label_rows(sweep: xr.DataTree) -> None:
    """Format 2 adds the labels `quantity` and `case` to a sweep's rows, and changes nothing."""
    for name, dim in _LABELLED_GROUPS.items():
        if name in sweep.children:
            group = sweep[name].to_dataset()
            rows = group.sizes[dim]
            sweep[name] = group.assign_coords(
                quantity=(dim, np.full(rows, "theta", dtype=object)),
                case=(dim, np.full(rows, np.nan)),
            )


def _mark_data(sweep: xr.DataTree) -> None:
    """Before format 3, every cell had data of its own, and every figure rested on all of them."""
    summary = sweep["summary"].to_dataset()
    sweep["summary"] = summary.assign(
        data_key=summary["first_row"].astype(str).astype(object),
        replications=xr.full_like(summary["has_mcmc"], settings_of(sweep)["replications"], int),
    )


def _name_priors(sweep: xr.DataTree) -> None:
    """Release 0.1.0 did not name a prior's distribution at each of its strengths."""
    settings = settings_of(sweep)
    unnamed = [entry for entry in settings.get("models", []) if "names" not in entry]
    if not unnamed:
        return
    cells = sweep["summary"].to_dataset()["cell"].to_dataframe()
    worth = labels(cells["strength"])
    for entry in unnamed:
        is_own = (cells["model"] == entry["family"]) & (cells["prior"] == entry["prior"])
        own = cells[is_own].drop_duplicates("strength")
        entry["names"] = [
            f"mean {number(mean)}, worth {worth[strength]}" if strength in worth else entry["prior"]
            for mean, strength in zip(own["prior_mean"], own["strength"], strict=True)
        ]
    sweep.attrs["settings"] = json.dumps(settings, ensure_ascii=False)
