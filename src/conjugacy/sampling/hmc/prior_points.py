"""Unconstrained points from all over a model's prior, from which to look for modes."""

import numpy as np
from pytensor.graph.basic import Variable

from conjugacy.sampling.jax_density import Source, source_of
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import once_per_structure
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import VariableError, repeated, run

_MOST_POINTS = 1024
_FEWEST_POINTS = 32
_MOST_VALUES = 2**16
_WIDEST = 1e4  # for an improper prior on the real line
_WIDEST_TRANSFORMED = 10


@once_per_structure
def prior_points(problem: Problem) -> Array:
    """With shape (point, dim). They are the same in every process."""
    source = source_of(problem)
    model = source.model
    dim = sum(part.size for part in source.origin)
    count = int(np.clip(_MOST_VALUES // dim, _FEWEST_POINTS, _MOST_POINTS))
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        drawn = _drawn(source, count, rng)
    columns = []
    for variable, origin in zip(model.free_RVs, source.origin, strict=True):
        widest = _WIDEST_TRANSFORMED if model.rvs_to_transforms[variable] else _WIDEST
        spreads = widest ** rng.random((count, 1))
        wide = origin.ravel() + spreads * rng.standard_normal((count, origin.size))
        own = drawn.get(variable.name, wide).reshape(count, -1)
        columns.append(_mended(own, wide, rng) if own.shape == wide.shape else wide)
    return np.concatenate(columns, axis=1)


def _drawn(source: Source, count: int, rng: np.random.Generator) -> dict[str, Array]:
    """A variable that cannot be drawn is left out, and its children see its initial value."""
    model = source.model
    wanted = {variable.name: _unconstrained(source, variable) for variable in model.free_RVs}
    given: dict[Variable, Array] = {}
    while wanted:
        try:
            return run(wanted, given, count, rng)
        except VariableError as error:
            del wanted[error.name]
            (value,) = model.replace_rvs_by_values([model[error.name]])
            at_origin = dict(zip(model.value_vars, (p[None] for p in source.origin), strict=True))
            initial = {"value": run({"value": value}, at_origin, 1)["value"][0]}
            given[model[error.name]] = repeated(initial, count)["value"]
    return {}


def _unconstrained(source: Source, variable: Variable) -> Variable:
    transform = source.model.rvs_to_transforms[variable]
    return variable if transform is None else transform.forward(variable, *variable.owner.inputs)


def _mended(points: Array, spare: Array, rng: np.random.Generator) -> Array:
    """A value that overflowed, or fell out of order, gives way to another point's."""
    points = points.astype(float)
    for column, is_finite in enumerate(np.isfinite(points).T):
        if not is_finite.all():
            others = points[is_finite, column] if is_finite.any() else spare[:, column]
            points[~is_finite, column] = rng.choice(others, np.count_nonzero(~is_finite))
    return points
