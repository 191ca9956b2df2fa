"""Whether each data set can be fitted at all. Compiled code would not say.

JAX skips assertions, and moves an index that is out of range to the nearest end. Numba reads past
the end. A value that the likelihood rules out only makes every attempt fail.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from conjugacy.pymc_models import probes
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.probes import Points, scoring
from conjugacy.sampling.problem import Problem
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.interpreter import VariableError, repeated
from conjugacy_models.numerics.arrays import batch_slices

_DISTANCES = 10.0 ** np.arange(-1, 7, 0.5)  # from the initial point, to find a value's support


def require_computable(user: UserModel, problem: Problem) -> None:
    """Every index must be in range, and every assertion of the model's must hold."""
    scored = scoring(problem)
    for rows in batch_slices(problem.fits, user.replications_at_once):
        for outputs in (scored.densities, scored.values):
            try:
                _at(problem.take(rows), outputs, probes.origin(user))
            except VariableError as error:
                if isinstance(error.cause, IndexError):
                    raise ValueError(out_of_range(user, error)) from error.cause
                if isinstance(error.cause, AssertionError):
                    raise


def out_of_range(user: UserModel, error: VariableError) -> str:
    model = user.pymc
    used = ancestry.sources([model[error.name]]) if error.name in model.named_vars else set()
    indices = [each.name for each in model.data_vars if each in used and "int" in each.dtype]
    which = f"the index in {' or '.join(map(repr, indices))}" if indices else "an index"
    return (
        f"{error.name!r} cannot be computed, because {which} is out of range: {error.cause}. "
        "Count from 0, and give the indexed variable a value for every group"
    )


class Impossible(NamedTuple):
    name: str
    fit: int
    place: tuple[int, ...]
    """Among the terms of the variable's log density."""

    def message(self, observed: Array, fits: int) -> str:
        values = observed[self.place] if len(self.place) <= observed.ndim else observed
        where = f" at position {', '.join(map(str, self.place))}" if self.place else ""
        if fits > 1:
            where += f" of data set {self.fit}"
        return (
            f"{self.name} = {np.array2string(values, threshold=8, separator=', ')} is impossible"
            f"{where}: the likelihood of {self.name!r} is zero there for all the parameters that "
            "were tried. Check how the data are coded (a Bernoulli takes 0 and 1, and categories "
            "count from 0), or choose a likelihood that allows the value"
        )


def first_impossible(user: UserModel, problem: Problem) -> Impossible | None:
    if user.pymc.discrete_value_vars:
        return None  # the search cannot move those
    for rows in batch_slices(problem.fits, user.replications_at_once):
        try:
            possible = _possible(user, problem.take(rows))
        except VariableError:
            return None  # a model that only JAX can run
        for name, is_possible in possible.items():
            # If nothing has a density, not even the model's own data, the search may have failed.
            if not is_possible.all() and (is_possible.any() or _has_density(user, problem, name)):
                fit, *place = np.argwhere(~is_possible)[0].tolist()
                return Impossible(name, rows.start + int(fit), tuple(place))
    return None


def _possible(user: UserModel, problem: Problem) -> dict[str, Array]:
    """For each term of the likelihood, whether it has a density at any point of a wide search."""
    densities = scoring(problem).densities
    possible = dict.fromkeys(user.observed, np.array(False))
    for point in _search(user):
        pending = {name: densities[name] for name in possible if not possible[name].all()}
        if not pending:
            break
        for name, terms in _at(problem, pending, point).items():
            possible[name] = possible[name] | (terms > -np.inf)
    return possible


def _has_density(user: UserModel, problem: Problem, name: str) -> bool:
    """Whether any of the variable's own observed values has, at the initial point."""
    scored = scoring(problem)
    own = {each: scored.model[each].get_value()[None] for each in problem.inputs}
    terms = scored.at({name: scored.densities[name]}, probes.origin(user), own)[name]
    return bool((terms > -np.inf).any())


def _search(user: UserModel) -> Iterator[Points]:
    yield probes.origin(user)
    rng = np.random.default_rng(0)
    size = probes.unconstrained_layout(user).size
    for distance in _DISTANCES:
        scattered = rng.uniform(-1, 1, (2, size))
        for direction in (np.ones(size), -np.ones(size), *scattered, *-scattered):
            yield probes.moved(user, distance * direction[None])


def _at(problem: Problem, outputs: Mapping[str, Variable], point: Points) -> dict[str, Array]:
    """At one point, for every data set."""
    points = repeated({name: rows[0] for name, rows in point.items()}, problem.fits)
    return scoring(problem).at(outputs, points, problem.inputs)
