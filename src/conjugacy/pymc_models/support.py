"""Whether MCMC can reach some values: they must lie in the support and the transform's range."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.logprob.transforms import ChainedTransform, Transform
from pytensor.graph.basic import Variable

from conjugacy.pymc_models import graphs, ordering
from conjugacy.pymc_models.evaluation import log_densities
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.refusals import FROM_ELSEWHERE, holders
from conjugacy_models.checks import Array
from conjugacy_models.graphs import ancestry
from conjugacy_models.graphs.interpreter import VariableError, repeated, run
from conjugacy_models.graphs.lock import using_pytensor

_PARENT_DRAWS = 33
_NUDGE = 1e-12  # a true value may lie on the edge of its support, as a variance of zero does
_TRANSFORM_DRAWS = 50_000
_TRANSFORM_VALUES = 10**6


def _by_variable(user: UserModel, values: Mapping[str, Array]) -> dict[Variable, Array]:
    return {user.pymc[name]: rows for name, rows in values.items()}


def require_supported(
    user: UserModel, theta: Mapping[str, Array], rng: np.random.Generator
) -> None:
    """Each true value must have a positive density under some draw of its parents."""
    model = user.pymc
    nudged = {name: rows.copy() for name, rows in repeated(theta, _PARENT_DRAWS).items()}
    for rows in nudged.values():
        if rows.dtype.kind == "f":
            rows[1::3] += _NUDGE
            rows[2::3] -= _NUDGE
    for name in user.free:
        if name not in theta:
            continue
        needed = ancestry.sources(model[name].owner.inputs, model.basic_RVs)
        parents = {each.name: each for each in model.basic_RVs if each in needed}
        try:
            drawn = run(
                parents | {name: model[name]}, _by_variable(user, nudged), _PARENT_DRAWS, rng
            )
        except VariableError:
            continue  # a parent is at fault, and is named when it is checked or simulated
        (density,) = log_densities(user, (name,), drawn).values()
        possible = (density > -np.inf).any(axis=0).all()
        transform = model.rvs_to_transforms[model[name]]
        if possible and transform is not None:
            possible = _within(transform, user, name, drawn).any(axis=0).all()
        if not possible:
            value = np.array2string(theta[name], threshold=8)
            raise ValueError(
                f"theta sets {name!r} to {value}, which its prior or its transform rules out. "
                "Choose a value within its support, or generate the data with another model "
                "(truth= in sweep)"
            )


def require_transforms_cover(
    user: UserModel, drawn: Iterable[str], given: Mapping[str, Array], rng: np.random.Generator
) -> None:
    """Forward draws ignore every transform but an order, so it must be able to reach them all.

    `given` has a few rows of the variables that cannot be drawn forward.
    """
    model = user.pymc
    for name in drawn:
        transform = ordering.parts(user, name).before
        if transform is None or graphs.is_default_transform(model[name], transform):
            continue
        needed = ancestry.sources([model[name]])
        outputs = {each.name: each for each in model.basic_RVs if each in needed}
        size = sum(user.variable(each).size for each in outputs)
        count = int(np.clip(_TRANSFORM_VALUES // size, _PARENT_DRAWS, _TRANSFORM_DRAWS))
        for trial in (_PARENT_DRAWS, count):  # most faults show at once
            others = {
                each: np.resize(rows, (trial, *rows.shape[1:]))
                for each, rows in given.items()
                if each != name and model[each] in needed
            }
            values = others | run(outputs, _by_variable(user, others), trial, rng)
            if not _within(transform, user, name, values).all():
                raise ValueError(_ignored_transform(name, transform))


def require_limits_free_of_data(user: UserModel, replaced: Collection[str]) -> None:
    """New data are given for these variables and pm.Data, so no limit may record the old ones.

    Censoring is often written with a limit in the rows that were censored, and none in the others.
    """
    model = user.pymc
    for name, observed in user.observed.items():
        node = model[name].owner
        is_replaced = any(each.name in replaced for each in (model[name], *holders(model, name)))
        if not (is_replaced and isinstance(node.op, CensoredRV)):
            continue
        for limit in node.inputs[1:]:
            used = ancestry.sources([limit])
            if any(each in used for each in (*model.basic_RVs, *map(model.__getitem__, replaced))):
                continue
            limits = np.broadcast_to(run({name: limit}, {}, 1)[name][0], observed.shape)
            is_limited = np.isfinite(limits)
            if 0 < is_limited.mean() < 1 and np.array_equal(limits == observed, is_limited):
                raise ValueError(
                    f"{name!r} has a limit only in the rows that were censored in the model's own "
                    "data, as with Bambi's censored(), so new data would be censored in the wrong "
                    "rows. Use pm.Censored, with the limit that each row would have been cut at"
                )


def _ignored_transform(name: str, transform: Transform) -> str:
    parts = transform.transform_list if isinstance(transform, ChainedTransform) else [transform]
    return (
        f"{name!r} has the transform {parts[-1].name!r}, which confines MCMC to a part of its "
        "distribution that forward draws do not keep to. Put the constraint in the distribution "
        "(pm.Truncated, pm.Dirichlet or pm.ZeroSumNormal), set its true value in theta, or "
        f"{FROM_ELSEWHERE}"
    )


def _within(transform: Transform, user: UserModel, name: str, values: Mapping[str, Array]) -> Array:
    """For each element, whether the transform's round trip returns it."""
    variable = user.pymc[name]
    parameters = variable.owner.inputs
    with using_pytensor():
        round_trip = transform.backward(transform.forward(variable, *parameters), *parameters)
    rows = values[name]
    unused = np.random.default_rng(0)  # for components that only lend their bounds
    returned = run({name: round_trip}, _by_variable(user, values), len(rows), unused)[name]
    scale = np.abs(rows).reshape(len(rows), -1).max(axis=1).reshape(-1, *[1] * (rows.ndim - 1))
    return np.abs(returned - rows) <= 1e-6 * scale + 1e-12
