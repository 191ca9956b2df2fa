"""Bring a result that was saved in an older format up to date."""

import numpy as np
import xarray as xr

_LABELLED_GROUPS = {
    "summary": "cell",
    "diagnostics": "cell",
    "kept_fits": "cell",
    "curves": "curve",
}


def from_format_1(result: xr.DataTree) -> xr.DataTree:
    """Format 2 adds the labels `quantity` and `case` to a sweep's rows, and changes nothing."""
    result.attrs["format_version"] = 2
    if result.attrs["kind"] != "sweep":
        return result
    for name, dim in _LABELLED_GROUPS.items():
        if name in result.children:
            group = result[name].to_dataset()
            rows = group.sizes[dim]
            result[name] = group.assign_coords(
                quantity=(dim, np.full(rows, "theta", dtype=object)),
                case=(dim, np.full(rows, np.nan)),
            )
    return result
