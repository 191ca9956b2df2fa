"""Whether MCMC can reach some values: they must lie in the support and the transform's range."""

from collections.abc import Iterable, Mapping

import numpy as np
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import ChainedTransform
from pytensor.graph.basic import Variable

from conjugacy.sampling.compiled import using_pytensor
from conjugacy.user_models import graphs
from conjugacy.user_models.evaluation import VariableError, log_densities, run
from conjugacy.user_models.model import UserModel
from conjugacy.user_models.refusals import FROM_ELSEWHERE
from conjugacy_models.checks import Array

_PARENT_DRAWS = 33
_NUDGE = 1e-12  # a true value may lie on the edge of its support, as a variance of zero does
_TRANSFORM_DRAWS = 50_000
_TRANSFORM_VALUES = 10**6


def _repeated(theta: Mapping[str, Array], count: int) -> dict[str, Array]:
    return {name: np.repeat(value[None], count, axis=0) for name, value in theta.items()}


def _by_variable(user: UserModel, values: Mapping[str, Array]) -> dict[Variable, Array]:
    return {user.pymc[name]: rows for name, rows in values.items()}


def require_supported(
    user: UserModel, theta: Mapping[str, Array], rng: np.random.Generator
) -> None:
    """Each true value must have a positive density under some draw of its parents."""
    model = user.pymc
    nudged = _repeated(theta, _PARENT_DRAWS)
    for rows in nudged.values():
        if rows.dtype.kind == "f":
            rows[1::3] += _NUDGE
            rows[2::3] -= _NUDGE
    for name in user.free:
        if name not in theta:
            continue
        needed = graphs.sources(model[name].owner.inputs, model.basic_RVs)
        parents = {each.name: each for each in model.basic_RVs if each in needed}
        try:
            drawn = run(
                parents | {name: model[name]}, _by_variable(user, nudged), _PARENT_DRAWS, rng
            )
        except VariableError:
            continue  # a parent is at fault, and is named when it is checked or simulated
        (density,) = log_densities(user, (name,), drawn).values()
        possible = (density > -np.inf).any(axis=0).all()
        if possible and model.rvs_to_transforms[model[name]] is not None:
            possible = _within_transform(user, name, drawn).any(axis=0).all()
        if not possible:
            value = np.array2string(theta[name], threshold=8)
            raise ValueError(
                f"theta sets {name!r} to {value}, which its prior or its transform rules out. "
                "Choose a value within its support, or generate the data with another model "
                "(truth= in sweep)"
            )


def require_transforms_cover(
    user: UserModel, drawn: Iterable[str], theta: Mapping[str, Array], rng: np.random.Generator
) -> None:
    """Forward draws ignore transforms, so a transform must be able to reach every draw."""
    model = user.pymc
    for name in drawn:
        if not _has_own_transform(user, name):
            continue
        needed = graphs.sources([model[name]])
        outputs = {each.name: each for each in model.basic_RVs if each in needed}
        size = sum(user.variable(each).size for each in outputs)
        count = int(np.clip(_TRANSFORM_VALUES // size, _PARENT_DRAWS, _TRANSFORM_DRAWS))
        given = {key: np.broadcast_to(value, (count, *value.shape)) for key, value in theta.items()}
        for trial in (_PARENT_DRAWS, count):  # most faults show at once
            first = {key: rows[:trial] for key, rows in given.items()}
            values = run(outputs, _by_variable(user, first), trial, rng)
            if not _within_transform(user, name, values).all():
                raise ValueError(_ignored_transform(user, name))


def _ignored_transform(user: UserModel, name: str) -> str:
    transform = user.pymc.rvs_to_transforms[user.pymc[name]]
    parts = transform.transform_list if isinstance(transform, ChainedTransform) else [transform]
    return (
        f"{name!r} has the transform {parts[-1].name!r}, which confines MCMC to a part of its "
        "distribution that forward draws do not keep to. Put the constraint in the distribution "
        "(pm.Truncated, pm.Dirichlet, pm.ZeroSumNormal, or for an order a cumulative sum of "
        f"positive steps), set its true value in theta, or {FROM_ELSEWHERE}"
    )


def _has_own_transform(user: UserModel, name: str) -> bool:
    """Whether its transform may be narrower than its support, as PyMC's default is not."""
    variable = user.pymc[name]
    transform = user.pymc.rvs_to_transforms[variable]
    if transform is None:
        return False
    with using_pytensor():
        default = _default_transform(variable.owner.op, variable)
    if type(transform) is not type(default):
        return True
    # An Interval's bounds come from a function, which tells PyMC's own from a user's.
    own, usual = (
        getattr(getattr(each, "args_fn", None), "__code__", None) for each in (transform, default)
    )
    return own != usual


def _within_transform(user: UserModel, name: str, values: Mapping[str, Array]) -> Array:
    """For each element, whether the transform's round trip returns it."""
    variable = user.pymc[name]
    transform = user.pymc.rvs_to_transforms[variable]
    parameters = variable.owner.inputs
    with using_pytensor():
        round_trip = transform.backward(transform.forward(variable, *parameters), *parameters)
    rows = values[name]
    unused = np.random.default_rng(0)  # for components that only lend their bounds
    returned = run({name: round_trip}, _by_variable(user, values), len(rows), unused)[name]
    scale = np.abs(rows).reshape(len(rows), -1).max(axis=1).reshape(-1, *[1] * (rows.ndim - 1))
    return np.abs(returned - rows) <= 1e-6 * scale + 1e-12
