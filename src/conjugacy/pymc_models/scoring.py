"""The model that a sampler is given, computed by our interpreter on the unconstrained scale."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import pymc as pm
from pytensor.graph.basic import Variable

from conjugacy.pymc_models.evaluation import run
from conjugacy.pymc_models.graphs import unchecked
from conjugacy.pymc_models.probes import Points
from conjugacy.sampling.compiled import once_per_structure
from conjugacy.sampling.problem import Problem
from conjugacy_models.checks import Array


class Scoring(NamedTuple):
    model: pm.Model
    densities: dict[str, Variable]
    """The terms of the log density, Jacobians included, by random variable or Potential."""
    values: dict[str, Variable]
    """The problem's variables."""

    def at(
        self, outputs: Mapping[str, Variable], points: Points, inputs: Mapping[str, Array]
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
