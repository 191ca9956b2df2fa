"""Numbers that a user gives by a variable's name, `beta`, or by a single value's, `beta[0]`."""

import difflib
from collections.abc import Mapping

import numpy as np

from conjugacy.pymc_models.labelled import in_model_order
from conjugacy.pymc_models.layout import Layout
from conjugacy_models import checks


def by_quantity(
    given: Mapping[str, object], quantities: Layout, origin: str, fills: bool = False
) -> dict[str, float]:
    """With `fills`, one number stands for all of a variable's values."""
    variables = {variable.name: variable for variable in quantities.variables}
    numbers: dict[str, float] = {}
    for name, value in given.items():
        if name not in variables and name not in quantities.labels:
            raise _not_a_quantity(name, quantities, origin)
        shape = variables[name].shape if name in variables else ()
        if name in variables:
            value = in_model_order(variables[name], value)
        array = checks.finite(f"the value of {name!r} from {origin}", value)
        if fills and not array.ndim:
            array = np.broadcast_to(array, shape)
        if np.squeeze(array).shape != tuple(length for length in shape if length != 1):
            raise ValueError(
                f"{origin} gives {name!r} the shape {array.shape}, but its shape is {shape}"
            )
        labels = variables[name].labels if name in variables else [name]
        if twice := numbers.keys() & labels:
            raise ValueError(f"{origin} gives {min(twice)!r} twice")
        numbers.update(zip(labels, array.ravel().tolist(), strict=True))
    return numbers


def _not_a_quantity(name: object, quantities: Layout, origin: str) -> ValueError:
    close = difflib.get_close_matches(str(name), [*quantities.names, *quantities.labels], n=1)
    hint = f". Did you mean {close[0]!r}?" if close else ""
    return ValueError(
        f"{origin} names {name!r}, which is not among the quantities "
        f"({', '.join(quantities.names)}){hint}"
    )
