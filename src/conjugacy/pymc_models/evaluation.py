"""A model's Deterministics and log densities, computed from its variables' values."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from pytensor.graph.basic import Variable

from conjugacy.pymc_models import copies
from conjugacy.pymc_models.graphs import plain_densities, unchecked
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy.pymc_models.model import UserModel
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import run
from conjugacy_models.graphs.lock import using_pytensor


def evaluate(
    user: UserModel, names: Iterable[str], free: Mapping[str, Array], data: Mapping[str, Array]
) -> dict[str, Array]:
    """Free variables, Deterministics or `LOG_LIKELIHOOD`, with replications first throughout."""
    names = list(names)
    known = {name: free[name] for name in user.free} | dict(data)
    known = {name: np.asarray(rows, user.variable(name).dtype) for name, rows in known.items()}
    count = len(known[user.free[0]])
    outputs = {name: user.pymc[name] for name in names if name != LOG_LIKELIHOOD}
    found = {}
    if outputs:
        found = run(outputs, {user.pymc[name]: rows for name, rows in known.items()}, count)
    if LOG_LIKELIHOOD in names:
        terms = log_densities(user, tuple(user.observed), known)
        totals = [term.reshape(count, -1).sum(axis=1) for term in terms.values()]
        found[LOG_LIKELIHOOD] = np.sum(totals, axis=0)
    return {name: found[name] for name in names}


def log_densities(
    user: UserModel, names: tuple[str, ...], known: Mapping[str, Array]
) -> dict[str, Array]:
    """These variables' own log densities, given them, their parents, and any new pm.Data."""
    data = tuple(name for name in known if name in user.data_names)
    inputs, densities = _density_graphs(user, data)
    given = {inputs[name]: rows for name, rows in known.items()}
    return run({name: densities[name] for name in names}, given, len(known[names[0]]))


@lru_cache(maxsize=64)
def _density_graphs(
    user: UserModel, data: tuple[str, ...]
) -> tuple[dict[str, Variable], dict[str, Variable]]:
    """The inputs and every density, in terms of the variables' own values, with no transform."""
    with using_pytensor():
        model = copies.thawed(user.pymc, data, deterministics=()) if data else user.pymc
        values, densities = plain_densities(model, model.basic_RVs)
        inputs = {variable.name: value for variable, value in values.items()}
        by_name = dict(zip(inputs, unchecked(densities), strict=True))
    return inputs | {name: model[name] for name in data}, by_name
