"""The kept draws of a sweep of a user's model, laid out as ArviZ expects."""

from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from conjugacy.pymc_models.layout import Layout
from conjugacy.sweeping.fit_checks import KeptFits
from conjugacy_models.checks import Array

_DIMS = ("chain", "draw", "cell", "fit")


class KeptDraws:
    """A cell is known here by the number of its first row in the summary."""

    def __init__(self) -> None:
        self._posteriors: list[xr.Dataset] = []
        self._stats: list[xr.Dataset] = []

    def add(self, first_row: int, kept: KeptFits, layout: Layout) -> None:
        diverging = _in_order(kept.diverging)
        numbers = {dim: np.arange(size) for dim, size in zip(_DIMS, diverging.shape, strict=True)}
        numbers["cell"] = np.array([first_row])
        self._stats.append(xr.Dataset({"diverging": (_DIMS, diverging)}, numbers))

        draws = layout.split(_in_order(kept.draws))
        contents = {}
        for variable in layout.variables:
            dims = [_savable_name(dim) for dim in variable.dims]
            contents[_savable_name(variable.name)] = ((*_DIMS, *dims), draws[variable.name])
            numbers |= dict(zip(dims, map(_savable_labels, variable.coords), strict=True))
        self._posteriors.append(xr.Dataset(contents, numbers))

    def groups(self) -> dict[str, xr.Dataset]:
        """Where cells differ in their variables or shapes, the draws are padded with NaN."""
        if not self._posteriors:
            return {}
        return {
            "posterior": xr.concat(self._posteriors, "cell", data_vars="all", join="outer"),
            "sample_stats": xr.concat(self._stats, "cell", join="outer", fill_value=False),
        }


def _in_order(by_fit: Array) -> Array:
    """From the axes (fit, chain, draw, ...) to (chain, draw, cell, fit, ...)."""
    return np.moveaxis(by_fit, 0, 2)[:, :, None]


def _savable_name(name: str) -> str:
    return f"{name}_" if name in _DIMS else name


def _savable_labels(labels: Sequence[Hashable]) -> Array:
    """Distinct numbers or text, as NetCDF and the joining of cells need."""
    words = [str(label) for label in labels]
    if len(set(words)) < len(words):
        return np.arange(len(words))
    if all(isinstance(label, int | float | np.number) for label in labels):
        return np.array(labels)
    return np.array(words, dtype=object)
