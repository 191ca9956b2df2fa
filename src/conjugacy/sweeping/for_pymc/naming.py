"""Numbers that a user gives by a variable's name, `beta`, or by a single value's, `beta[0]`."""

import difflib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.layout import Layout, Variable
from conjugacy_models import checks
from conjugacy_models.checks import Array


class Named(NamedTuple):
    """The quantities that one name stands for."""

    variable: Variable
    """A single value stands as a variable of its own."""
    labels: list[str]
    origin: str
    """What gave the name, for errors."""

    @property
    def name(self) -> str:
        return self.variable.name

    def flat(self, given: object, fills: bool = False) -> Array:
        """A number for each label. With `fills`, one number stands for all, as one NaN does."""
        shape = self.variable.shape
        ordered = in_model_order(self.variable, given)
        array = checks.numeric(f"the value of {self.name!r} from {self.origin}", ordered)
        if array.shape == shape:
            return array.ravel()
        if not array.ndim and (fills or np.isnan(array)):
            return np.full(len(self.labels), array)
        if np.squeeze(array).shape != tuple(length for length in shape if length != 1):
            hint = ". Give an interval in an Estimate" if isinstance(given, tuple) else ""
            raise ValueError(
                f"{self.origin} gives {self.name!r} the shape {array.shape}, but its shape is "
                f"{shape}{hint}"
            )
        return array.ravel()


def variable_of(name: object) -> str:
    return str(name).partition("[")[0]


def named_quantities(names: Iterable[str], quantities: Layout, origin: str) -> dict[str, Named]:
    variables = {variable.name: variable for variable in quantities.variables}
    singles = set(quantities.labels)
    named = {}
    seen: set[str] = set()
    for name in names:
        if name not in variables and name not in singles:
            raise _not_a_quantity(name, quantities, origin)
        variable = variables.get(name, Variable(name))
        labels = variable.labels
        if twice := seen.intersection(labels):
            raise ValueError(f"{origin} gives {min(twice)!r} twice")
        seen.update(labels)
        named[name] = Named(variable, labels, origin)
    return named


def _not_a_quantity(name: object, quantities: Layout, origin: str) -> ValueError:
    close = difflib.get_close_matches(str(name), [*quantities.names, *quantities.labels], n=1)
    hint = f". Did you mean {close[0]!r}?" if close else ""
    return ValueError(
        f"{origin} names {name!r}, which is not among the quantities "
        f"({', '.join(quantities.names)}){hint}"
    )
