"""Give a validation that an earlier release saved what its report needs. No saved variable changes.

Release 0.1.0 saved each error's interval without its standard error. Release 0.2.0 did not say
which coordinate of θ is drawn. Each step goes by what the result lacks, as in a fit's migration.
"""

import xarray as xr

_NORMAL_95 = 1.959964
_ERRORS = ("mean_error", "sd_error", "cdf_error", "correlation_error")


def update_validation(result: xr.DataTree) -> None:
    """In place."""
    summary = result["summary"].to_dataset()
    if "coordinate" not in result["pictures"]:
        result["pictures/coordinate"] = xr.full_like(summary["target"], "θ")
    if "mean_error_se" not in summary:
        # The intervals are Student's, on degrees of freedom that were not saved.
        for error in _ERRORS:
            half_width = summary[f"{error}_upper"] - summary[error]
            result[f"summary/{error}_se"] = half_width / _NORMAL_95
        result.attrs["remark"] = (
            "These standard errors are upper bounds, worked out from the saved 95% intervals."
        )
