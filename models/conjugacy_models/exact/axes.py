"""The sample sizes and true values at which a measure is wanted, and its labelled table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from conjugacy_models.checks import Array, Numbers

if TYPE_CHECKING:
    import xarray as xr


class Axes(NamedTuple):
    """A list of values becomes a dimension of the table, and a single number does not."""

    coords: Mapping[str, Array]
    """The values of each argument, such as "n" and "theta", in the order of the dimensions."""

    @classmethod
    def checked(cls, **arguments: Array | None) -> Self:
        """Of the arguments that were given."""
        coords = {name: values for name, values in arguments.items() if values is not None}
        for name, values in coords.items():
            if values.ndim > 1 or not values.size:
                raise ValueError(f"{name} must be a number or a flat list, got {values.tolist()}")
        return cls(coords)

    def listed(self, name: str) -> Array:
        return np.atleast_1d(self.coords[name]).astype(float)

    @property
    def ns(self) -> Array:
        return self.listed("n")

    @property
    def thetas(self) -> Array:
        return self.listed("theta")

    @property
    def noise_sds(self) -> Array | None:
        return self.listed("noise_sd") if "noise_sd" in self.coords else None

    def label(self, **measures: Numbers) -> "xr.Dataset":
        """Each measure has a value for each combination of the arguments' values."""
        import xarray as xr

        dims = [name for name, values in self.coords.items() if values.ndim]
        shape = [self.coords[name].size for name in dims]
        variables = {name: (dims, np.reshape(values, shape)) for name, values in measures.items()}
        return xr.Dataset(variables, coords=self.coords)
