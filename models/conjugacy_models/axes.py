"""The sample sizes and true values at which a measure is wanted, and its labelled table."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from conjugacy_models.checks import Array, Numbers
from conjugacy_models.likelihood import Likelihood

if TYPE_CHECKING:
    import xarray as xr


class Axes(NamedTuple):
    """A list of values becomes a dimension of the table, and a single number does not."""

    coords: Mapping[str, Array]
    """The values of "n" and, unless θ is drawn from a prior, of "theta"."""

    @classmethod
    def checked(cls, n: Numbers, theta: Numbers | None, likelihood: Likelihood) -> Self:
        coords: dict[str, Array] = {"n": likelihood.check_sizes("n", n)}
        if theta is not None:
            coords["theta"] = likelihood.domain.check("theta", theta)
        for name, values in coords.items():
            if values.ndim > 1 or not values.size:
                raise ValueError(f"{name} must be a number or a flat list, got {values.tolist()}")
        return cls(coords)

    @property
    def ns(self) -> Array:
        return np.atleast_1d(self.coords["n"]).astype(float)

    @property
    def thetas(self) -> Array:
        return np.atleast_1d(self.coords["theta"])

    def label(self, **measures: Numbers) -> "xr.Dataset":
        """Each measure has a value for each n or, if θ is fixed, for each n and θ."""
        import xarray as xr

        dims = [name for name, values in self.coords.items() if values.ndim]
        shape = [self.coords[name].size for name in dims]
        variables = {name: (dims, np.reshape(values, shape)) for name, values in measures.items()}
        return xr.Dataset(variables, coords=self.coords)
