"""Each figure is drawn from one kind of result."""

import xarray as xr

from conjugacy.storage.results import is_model_sweep, kind_of

_MADE_BY = {
    "sweep": "sweep",
    "model sweep": "sweep on a PyMC model",
    "fit": "fit",
    "validation": "validate or check_draws",
    "calibration": "calibrate",
}


def require_kind(result: xr.DataTree, *kinds: str) -> None:
    found = "model sweep" if is_model_sweep(result) else kind_of(result)
    if found == "model sweep" and found not in kinds:
        raise ValueError(
            "this figure is not for a sweep of a PyMC model, whose figures are plot_recovery, "
            "plot_quantities and plot_trends. ArviZ can plot its kept draws"
        )
    if found not in kinds:
        wanted = " or ".join(_MADE_BY[kind] for kind in kinds)
        raise ValueError(f"this figure needs a result of {wanted}, got one of {_MADE_BY[found]}")
