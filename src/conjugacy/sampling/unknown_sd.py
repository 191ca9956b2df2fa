"""What a sampler is given for Normal data whose sd is unknown."""

from dataclasses import replace
from typing import cast

import numpy as np

from conjugacy.sampling import heavy_tails
from conjugacy.sampling.problem import Problem
from conjugacy_models.likelihood import Data, Sample
from conjugacy_models.model import Model

VARIABLES = ("theta", "sigma")


def unknown_sd_problem(model: Model, data: Data, variables: tuple[str, ...] = VARIABLES) -> Problem:
    """A fit for each data set. Either all of them are empty, or none is."""
    columns = [np.ravel(array).astype(float) for array in np.broadcast_arrays(*Sample.of(data))]
    flat = Sample(*columns)
    first = cast(Data, Sample(*(column[0] for column in columns)))
    inputs = {name: np.full(flat.n.size, value) for name, value in model.pymc_inputs().items()}
    observed = bool(first.n > 0)
    if observed:
        inputs |= flat._asdict()
    return Problem(
        build=lambda: model.pymc_given(first),
        structure=f"{model.pymc_structure}, observed={observed}, variables={variables}",
        inputs=inputs,
        fits=flat.n.size,
        variables=variables,
        size=len(variables),
    )


def problem_for_own_data(model: Model, data: Data) -> Problem:
    """For θ and σ. Where a tail is too heavy for moments, convergence is judged by ranks."""
    problem = unknown_sd_problem(model, data)
    if not heavy_tails.lacks_fourth_moment(model.update(data)).any():
        return problem
    # Its chains then start from the prior's centre, which is compiled in.
    return replace(problem, general=True, structure=f"{problem.structure}, {model.fingerprint}")
