"""Each figure is drawn from one kind of result."""

import xarray as xr

from conjugacy.storage.results import kind_of

_MADE_BY = {
    "sweep": "sweep",
    "fit": "fit",
    "validation": "validate or check_draws",
    "calibration": "calibrate",
}


def require_kind(result: xr.DataTree, *kinds: str) -> None:
    found = kind_of(result)
    if found not in kinds:
        wanted = " or ".join(_MADE_BY[kind] for kind in kinds)
        raise ValueError(f"this figure needs a result of {wanted}, got one of {_MADE_BY[found]}")
