"""Names for a sweep's priors and cells, which differ wherever those do."""

import math
from collections.abc import Mapping

import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import labels

AXES = ("theta", "n", "strength")


def prior_title(model: str, prior: str) -> str:
    return model if prior == "conjugate" else f"{model}, {prior}"


class CellNames:
    """Made from the whole grid, so that a value reads the same in every table and figure."""

    def __init__(self, result: xr.DataTree) -> None:
        summary = result["summary"].to_dataset()
        self._labels = {axis: labels(summary[axis].values) for axis in AXES}

    def value(self, axis: str, value: float) -> str:
        if math.isnan(value):
            return "drawn" if axis == "theta" else "–"
        return self._labels[axis][float(value)]

    def column(self, cells: pd.DataFrame, axis: str) -> list[str]:
        return [self.value(axis, value) for value in cells[axis]]

    def where(self, cell: Mapping[str, float] | pd.Series) -> str:
        theta = cell["theta"]
        parts = [
            "θ drawn" if math.isnan(theta) else f"θ = {self.value('theta', theta)}",
            f"n = {self.value('n', cell['n'])}",
        ]
        if not math.isnan(cell["strength"]):
            parts.append(f"strength = {self.value('strength', cell['strength'])}")
        return ", ".join(parts)
