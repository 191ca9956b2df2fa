"""Points at which to try a model: PyMC's initial point, and others around it."""

import warnings
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.basic import Variable as GraphVariable

from conjugacy.pymc_models.evaluation import run
from conjugacy.pymc_models.layout import Layout, Variable
from conjugacy.pymc_models.model import UserModel
from conjugacy.sampling.compiled import using_pytensor
from conjugacy_models.checks import Array

type Points = dict[str, Array]
"""By free variable, on the unconstrained scale, with the points first."""

_SPREADS = (0.1, 0.5, 1.0)


@lru_cache(maxsize=64)
def origin(user: UserModel) -> Points:
    """PyMC's initial point, alone."""
    model = user.pymc
    with using_pytensor(), warnings.catch_warnings(action="ignore", category=UserWarning):
        expressions = make_initial_point_expression(
            free_rvs=model.free_RVs,
            rvs_to_transforms=model.rvs_to_transforms,
            initval_strategies={model[name]: each for name, each in user.initial_values.items()},
            return_transformed=True,
        )
    found = run(dict(zip(user.free, expressions, strict=True)), {}, 1, np.random.default_rng(0))
    return {name: np.nan_to_num(rows, posinf=0, neginf=0) for name, rows in found.items()}


def unconstrained_layout(user: UserModel) -> Layout:
    return Layout(tuple(Variable(name, rows.shape[1:]) for name, rows in origin(user).items()))


def moved(user: UserModel, offsets: Array) -> Points:
    """The initial point plus each row of flat offsets. Discrete variables stay where they are."""
    parts = unconstrained_layout(user).split(offsets)
    points = {}
    for name, start in origin(user).items():
        offset = parts[name] if start.dtype.kind == "f" else np.zeros_like(parts[name])
        points[name] = (start + offset).astype(start.dtype)
    return points


def nearby(user: UserModel) -> Points:
    """A few points, the nearest first, which are the same at every call."""
    size = unconstrained_layout(user).size
    directions = np.random.default_rng(0).uniform(-1, 1, (len(_SPREADS), size))
    return moved(user, np.array(_SPREADS)[:, None] * directions)


def free_values(user: UserModel, points: Points) -> dict[str, Array]:
    """The free variables' own values there."""
    model = user.pymc
    given = {model.rvs_to_values[model[name]]: rows for name, rows in points.items()}
    return run(_free_graphs(user), given, len(points[user.free[0]]))


@lru_cache(maxsize=64)
def _free_graphs(user: UserModel) -> Mapping[str, GraphVariable]:
    with using_pytensor():
        values = user.pymc.replace_rvs_by_values(user.pymc.free_RVs)
    return dict(zip(user.free, values, strict=True))
