"""Trying a model: points around PyMC's initial one, and its log density at any of them."""

import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pymc as pm
from pymc.initial_point import make_initial_point_expression
from pytensor.graph.basic import Variable as GraphVariable

from conjugacy.pymc_models.graphs import unchecked
from conjugacy.pymc_models.layout import Layout, Variable
from conjugacy.pymc_models.model import UserModel
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import once_per_structure
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import run
from conjugacy_models.graphs.lock import using_pytensor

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


class Scoring(NamedTuple):
    """The model that a sampler is given, for our interpreter, on the unconstrained scale."""

    model: pm.Model
    densities: dict[str, GraphVariable]
    """The terms of the log density, Jacobians included, by random variable or Potential."""
    values: dict[str, GraphVariable]
    """The problem's variables."""

    def at(
        self, outputs: Mapping[str, GraphVariable], points: Points, inputs: Mapping[str, Array]
    ) -> dict[str, Array]:
        """Each point goes with its own row of the inputs."""
        model = self.model
        given = {model.rvs_to_values[model[name]]: rows for name, rows in points.items()}
        given |= {model[name]: rows for name, rows in inputs.items()}
        return run(outputs, given, len(next(iter(points.values()))))


@once_per_structure
def scoring(problem: Problem) -> Scoring:
    model = problem.build()
    terms = [variable.name for variable in (*model.basic_RVs, *model.potentials)]
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        densities = unchecked(model.logp(sum=False))
    values = model.replace_rvs_by_values([model[name] for name in problem.variables])
    return Scoring(
        model,
        densities=dict(zip(terms, densities, strict=True)),
        values=dict(zip(problem.variables, values, strict=True)),
    )
