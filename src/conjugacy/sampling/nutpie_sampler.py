"""nutpie, compiled once and handed each fit's data."""

from typing import Any

import numpy as np
import nutpie

from conjugacy.sampling.compiled import once_per_structure
from conjugacy.sampling.problem import Draws, Problem, Run, new_seed
from conjugacy.sampling.pymc_samplers import read_trace


@once_per_structure
def _compile(problem: Problem) -> Any:
    return nutpie.compile_pymc_model(problem.build(), freeze_model=False)


def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
    compiled, fits = _compile(problem), []
    for row in problem.rows():
        trace = nutpie.sample(
            compiled.with_data(**row),
            chains=run.chains,
            tune=run.tune,
            draws=run.draws,
            seed=new_seed(rng),
            save_warmup=False,
            progress_bar=False,
        )
        drawn = trace["posterior"][problem.variables[0]].values
        if drawn.shape[1] != run.draws or np.isnan(drawn[:, -1]).any():
            raise KeyboardInterrupt  # nutpie swallows Ctrl-C, and returns what it has
        fits.append(read_trace(trace, problem, run))
    return Draws.stack(fits)
