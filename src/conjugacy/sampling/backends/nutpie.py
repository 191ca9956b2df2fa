"""nutpie, compiled once and handed each fit's data."""

from typing import Any, NamedTuple

import numpy as np
import nutpie
import pymc as pm

from conjugacy.sampling import pace
from conjugacy.sampling.backends.pymc import failed_fit, read_trace, set_inputs
from conjugacy.sampling.problem import Draws, Problem, Run, new_seed
from conjugacy.sampling.runtime import once_per_structure
from conjugacy_models.checks import Array
from conjugacy_models.graphs.lock import using_pytensor


class _Compiled(NamedTuple):
    model: pm.Model
    code: Any


@once_per_structure
def _compile(problem: Problem) -> _Compiled:
    model = problem.build()
    if model.discrete_value_vars:
        name = model.discrete_value_vars[0].name
        raise ValueError(f"nutpie cannot fit the discrete {name!r}: use the default sampler")
    return _Compiled(model, nutpie.compile_pymc_model(model, freeze_model=False))


def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
    compiled = _compile(problem)
    # It knows nothing of an input that neither the density nor a wanted variable uses.
    used = {variable.name for variable in compiled.code.shared_var_keys}
    fits: list[tuple[Array, Array | None]] = []
    for row in pace.counted(problem.rows()):
        # `with_data` reaches only the density. Starting points are computed from the PyMC model.
        with using_pytensor():
            set_inputs(compiled.model, row)
        try:
            trace = nutpie.sample(
                compiled.code.with_data(**{name: row[name] for name in row if name in used}),
                chains=run.chains,
                tune=run.tune,
                draws=run.draws,
                seed=new_seed(rng),
                save_warmup=False,
                progress_bar=False,
            )
        except RuntimeError as error:
            could_not_start = "initialization points failed" in str(error)
            if not (could_not_start and problem.policy.allows_failed_starts):
                raise
            fits.append(failed_fit(problem, run))
        else:
            fits.append(read_trace(trace, problem, run))
    return Draws.stack(fits)
