"""A model's variables for many replications: drawn forward, or computed from given values."""

import math
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.random.type import RandomType

from conjugacy.pymc_models import freezing
from conjugacy.pymc_models.array_ops import RaggedError, Value, Varying
from conjugacy.pymc_models.graphs import plain_densities, unchecked
from conjugacy.pymc_models.interpreter import Evaluation, stabilised
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy.pymc_models.model import UserModel
from conjugacy.sampling.compiled import using_pytensor
from conjugacy_models.checks import Array

_VALUES_AT_ONCE = 2**19  # in the largest array of a graph


class VariableError(ValueError):
    """One of the model's variables could not be drawn or computed."""

    def __init__(self, name: str, cause: Exception) -> None:
        super().__init__(name, cause)
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.name!r} cannot be computed: {self.cause}"


def repeated(values: Mapping[str, Array], count: int) -> dict[str, Array]:
    """The same in every replication, which `run` sees, and so computes with them once."""
    return {name: np.broadcast_to(own, (count, *np.shape(own))) for name, own in values.items()}


def run(
    outputs: Mapping[str, Variable],
    given: Mapping[Variable, Array],
    count: int,
    rng: np.random.Generator | None = None,
) -> dict[str, Array]:
    """The outputs, in their order, for `count` replications of the given values."""
    widest = max(
        math.prod(length or 1 for length in getattr(variable.type, "shape", ()))
        for variable in ancestors(outputs.values())
    )
    graph = stabilised(tuple(given), tuple(outputs.values()))
    outputs = dict(zip(outputs, graph.outputs, strict=True))
    given = dict(zip(graph.inputs, given.values(), strict=True))
    try:
        return _in_pieces(outputs, given, count, rng, max(1, _VALUES_AT_ONCE // widest))
    except RaggedError:
        return _in_pieces(outputs, given, count, rng, 1)


def _in_pieces(
    outputs: Mapping[str, Variable],
    given: Mapping[Variable, Array],
    count: int,
    rng: np.random.Generator | None,
    at_once: int,
) -> dict[str, Array]:
    pieces: dict[str, list[Array]] = {name: [] for name in outputs}
    steady: dict[Variable, Value] = {}
    for start in range(0, count, at_once):
        stop = min(start + at_once, count)
        own = {variable: _as_value(rows[start:stop]) for variable, rows in given.items()}
        evaluation = Evaluation(stop - start, rng, steady | own)
        for name, variable in outputs.items():
            try:
                pieces[name].append(evaluation.rows(variable))
            except RaggedError:
                raise
            except Exception as error:  # NumPy, SciPy and the user's code can raise anything
                raise VariableError(name, error) from error
        if start == 0 and stop < count:
            steady = _steady(evaluation.known, outputs.values(), own)
    return {name: np.concatenate(parts) for name, parts in pieces.items()}


def _steady(
    known: Mapping[Variable, Value], outputs: Iterable[Variable], given: Mapping[Variable, Value]
) -> dict[Variable, Value]:
    """What the later pieces need not compute again, such as a covariance's Cholesky factor."""
    moving = {variable for variable, value in given.items() if isinstance(value, Varying)}
    for node in toposort(list(outputs)):
        if any(each in moving or isinstance(each.type, RandomType) for each in node.inputs):
            moving.update(node.outputs)
    return {variable: value for variable, value in known.items() if variable not in moving}


def _as_value(rows: Array) -> Value:
    return rows[0, ...] if rows.strides[0] == 0 else Varying(rows)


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
        model = freezing.thawed(user.pymc, data, deterministics=()) if data else user.pymc
        values, densities = plain_densities(model, model.basic_RVs)
        inputs = {variable.name: value for variable, value in values.items()}
        by_name = dict(zip(inputs, unchecked(densities), strict=True))
    return inputs | {name: model[name] for name in data}, by_name
