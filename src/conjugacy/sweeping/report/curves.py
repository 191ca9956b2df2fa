"""A sweep's exact curves along θ, each with the name of its prior."""

import math

import numpy as np
import xarray as xr

from conjugacy.pages.numbers import number
from conjugacy.storage.results import settings_of
from conjugacy.sweeping.report.cell_names import CellNames
from conjugacy.sweeping.report.family_rules import without_rounding


def prior_names(result: xr.DataTree) -> dict[tuple[str, str], list[str]]:
    """By model and prior: the distribution at each of its strengths, such as "Beta(2, 5)"."""
    cells = result["summary"].to_dataset()[["model", "prior", "prior_mean", "strength"]]
    priors = cells.to_dataframe().drop_duplicates(["model", "prior", "strength"])
    saved = {(m["family"], m["prior"]): m.get("names") for m in settings_of(result)["models"]}
    labels = CellNames(result)
    names = {}
    for key, rows in priors.groupby(["model", "prior"], sort=False):
        # Format 1 did not save the names.
        names[key] = saved.get(key) or [
            key[1]
            if math.isnan(strength)
            else f"mean {number(mean)}, worth {labels.value('strength', strength)}"
            for mean, strength in zip(rows["prior_mean"], rows["strength"], strict=True)
        ]
    return names


def curves_of(result: xr.DataTree, model: str, prior: str) -> xr.DataArray:
    """With dimensions (strength, n, estimator, measure, theta)."""
    curves = result["curves"].to_dataset()
    own = curves.isel(curve=(curves["model"] == model) & (curves["prior"] == prior))
    sizes = np.unique(own["n"])
    # A family with fewer points than another repeats its last one.
    thetas, points = np.unique(own["theta"].values[0], return_index=True)
    values = own["value"].values[..., points]
    exact = xr.DataArray(
        values.reshape(-1, sizes.size, *values.shape[1:]),
        coords={
            "strength": own["strength"].values[:: sizes.size],
            "n": sizes,
            "estimator": own["estimator"].values,
            "measure": own["measure"].values,
            "theta": thetas,
        },
    )
    return without_rounding(exact)
