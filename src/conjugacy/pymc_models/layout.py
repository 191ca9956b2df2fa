"""Named arrays laid end to end as flat values, each with a label such as `effect[Oslo]`."""

import math
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from conjugacy_models.checks import Array

if TYPE_CHECKING:
    import xarray as xr

LOG_LIKELIHOOD = "joint_log_likelihood"


def savable_name(name: str) -> str:
    """NetCDF and xarray's trees keep the slash for their groups."""
    return name.replace("/", "_")


@dataclass(frozen=True)
class Variable:
    name: str
    shape: tuple[int, ...] = ()
    dims: tuple[str, ...] = ()
    coords: tuple[Sequence[Hashable], ...] = ()
    """The labels along each axis. A `range` stands for none."""
    dtype: str = "float64"

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def labels(self) -> list[str]:
        if not self.shape:
            return [self.name]
        axes = [_distinct_words(labels) for labels in self.coords]
        return [f"{self.name}[{', '.join(words)}]" for words in product(*axes)]


def _distinct_words(labels: Sequence[Hashable]) -> list[str]:
    """The labels as text or, if any is repeated, their positions."""
    words = [str(label) for label in labels]
    if len(set(words)) == len(words):
        return words
    return [str(position) for position in range(len(words))]


@dataclass(frozen=True)
class Layout:
    variables: tuple[Variable, ...]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def size(self) -> int:
        return sum(variable.size for variable in self.variables)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(label for variable in self.variables for label in variable.labels)

    @cached_property
    def _places(self) -> dict[str, slice]:
        places = {}
        start = 0
        for variable in self.variables:
            places[variable.name] = slice(start, start + variable.size)
            start += variable.size
        return places

    def require_free(self, reserved: Collection[str]) -> None:
        """These are the names of a result's own dimensions."""
        for variable in self.variables:
            for name in (variable.name, *variable.dims):
                if name in reserved:
                    raise ValueError(
                        f"{name!r} is a dimension of the result: rename it in the model"
                    )

    def columns(self, wanted: "Layout | Sequence[str]") -> Array:
        """Where these variables' values lie among the flat ones."""
        names = wanted.names if isinstance(wanted, Layout) else wanted
        positions = np.arange(self.size)
        return np.concatenate([positions[self._places[name]] for name in names])

    def flatten(self, arrays: Mapping[str, Array]) -> Array:
        """From arrays that share their leading axes, one with the flat values on its last."""
        parts: list[Array] = []
        for variable in self.variables:
            if variable.name not in arrays:
                raise ValueError(f"there is no value for {variable.name!r}, only for {[*arrays]}")
            array = np.asarray(arrays[variable.name], dtype=float)
            leading = array.shape[: max(array.ndim - len(variable.shape), 0)]
            if parts:
                leading = parts[0].shape[:-1]
            if array.shape != (*leading, *variable.shape):
                raise ValueError(
                    f"the values of {variable.name!r} have shape {array.shape}, "
                    f"not {(*leading, *variable.shape)}"
                )
            parts.append(array.reshape(*leading, variable.size))
        return np.concatenate(parts, axis=-1)

    def split(self, flat: Array) -> dict[str, Array]:
        """The inverse of `flatten`. The arrays are views."""
        leading = flat.shape[:-1]
        return {
            each.name: flat[..., self._places[each.name]].reshape((*leading, *each.shape))
            for each in self.variables
        }

    def dataset(self, flat: Array, leading: Sequence[str]) -> "xr.Dataset":
        """As ArviZ holds draws, given the names of the leading axes."""
        import xarray as xr

        arrays = self.split(flat)
        coords: dict[str, Sequence[Hashable]] = {
            dim: range(length) for dim, length in zip(leading, flat.shape[:-1], strict=True)
        }
        contents = {}
        for variable in self.variables:
            values = arrays[variable.name]
            if not variable.dtype.startswith("float") and np.isfinite(values).all():
                values = values.astype(variable.dtype)
            contents[variable.name] = ((*leading, *variable.dims), values)
            for dim, labels in zip(variable.dims, variable.coords, strict=True):
                coords[dim] = _as_index(labels)
        return xr.Dataset(contents, coords)


def _as_index(labels: Sequence[Hashable]) -> Sequence[Hashable]:
    import pandas as pd

    return pd.Index(labels, tupleize_cols=False)
