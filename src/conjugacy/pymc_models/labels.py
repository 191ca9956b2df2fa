"""Values that carry labels of their own, put in the order of a variable's coordinates."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pymc_models.layout import Variable, savable_name
from conjugacy_models.options import listed

_LABELLED = (pd.Series, pd.DataFrame, xr.DataArray, Mapping)
_MOST_SHOWN = 6


def in_model_order(variable: Variable, values: object, is_data: bool = False) -> object:
    """The variable's axes are the last ones. Anything without labels is returned as it is.

    With `is_data`, rows for which the model has no labels are taken as they come, as in PyMC.
    """
    if isinstance(values, list | tuple) and values and isinstance(values[0], _LABELLED):
        return [in_model_order(variable, each, is_data) for each in values]
    if isinstance(values, Mapping):
        values = pd.Series(values)
    if isinstance(values, xr.DataArray):
        values = _transposed(variable, values)
        indexes = [values.indexes.get(dim) for dim in values.dims]
    elif isinstance(values, pd.Series | pd.DataFrame):
        indexes = values.axes
    else:
        return values

    array = np.asarray(values)
    for axis in range(-min(array.ndim, len(variable.shape)), 0):
        index = indexes[axis]
        # A wrong shape has a message of its own.
        if index is not None and len(index) == variable.shape[axis]:
            array = array.take(_order(variable, axis, index, is_data), axis=axis)
    return array


def _transposed(variable: Variable, values: xr.DataArray) -> xr.DataArray:
    theirs = {savable_name(str(dim)): dim for dim in values.dims}
    if theirs.keys() >= set(variable.dims):
        return values.transpose(..., *(theirs[dim] for dim in variable.dims))
    last = list(theirs)[len(theirs) - len(variable.dims) :]
    if any(dim in theirs and dim != given for dim, given in zip(variable.dims, last, strict=False)):
        raise ValueError(
            f"the values of {variable.name!r} have the dimensions {list(theirs)}, but in the "
            f"model it has {list(variable.dims)}: give them those names"
        )
    return values


def _order(variable: Variable, axis: int, index: pd.Index, is_data: bool) -> Sequence[int]:
    labels = variable.coords[axis]
    positions = range(len(labels))
    is_unlabelled = isinstance(labels, range)
    if (is_unlabelled and is_data) or index.tolist() == list(labels):
        return positions

    # Bambi's labels are text, where a data frame's may be numbers.
    wanted, given = _words(labels), _words(index)
    counting = _words(positions)
    if wanted == given:
        return positions
    if set(wanted) == set(given) and len(set(wanted)) == len(wanted):
        is_default = isinstance(index, pd.RangeIndex) and given == counting
        if not (is_default or is_unlabelled or (is_data and wanted == counting)):
            return pd.Index(given).get_indexer(wanted).tolist()
        problem = "which may be labels or only row numbers"
    elif counting in (wanted, given):
        return positions
    else:
        problem = f"but the model's are {listed(wanted, _MOST_SHOWN)}"
    raise ValueError(
        f"the values of {variable.name!r} have the labels {listed(given, _MOST_SHOWN)}, "
        f"{problem}. Put them in the model's order, and drop the labels with .to_numpy()"
    )


def _words(labels: Sequence[Hashable] | pd.Index) -> list[str]:
    """As an index holds them, so that a date is written one way whatever its type."""
    return [str(label) for label in pd.Index(labels, tupleize_cols=False)]
