"""PyMC's own samplers at their defaults, one fit at a time."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm

from conjugacy.sampling.compiled import using_pytensor
from conjugacy.sampling.problem import Draws, Problem, Run, Sample, new_seed
from conjugacy_models.checks import Array

type Fit = Callable[[Run, int], Any]


@contextmanager
def _quietly() -> Iterator[None]:
    """Convergence is judged from the draws, and a rejected proposal's overflow is no news."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            yield
    finally:
        logger.setLevel(level)


def read_trace(trace: Any, problem: Problem, run: Run) -> tuple[Array, Array | None]:
    columns = [
        trace["posterior"][name].values.reshape(run.chains, run.draws, -1)
        for name in problem.variables
    ]
    stats = trace.get("sample_stats", {})
    diverging = stats["diverging"].values if "diverging" in stats else None
    return np.concatenate(columns, axis=-1), diverging


def _one_at_a_time(fit: Fit) -> Sample:
    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        fits = []
        with _quietly(), using_pytensor(), problem.build():
            for row in problem.rows():
                pm.set_data(row)
                fits.append(read_trace(fit(run, new_seed(rng)), problem, run))
        return Draws.stack(fits)

    return sample


def _mcmc(run: Run, seed: int, **method: Any) -> Any:
    # One process: forking is unsafe once JAX has loaded, and workers are spread over fits.
    return pm.sample(
        run.draws,
        tune=run.tune,
        chains=run.chains,
        cores=1,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        **method,
    )


def _stepping(step: Callable[[], Any], tune_factor: int = 1) -> Sample:
    return _one_at_a_time(
        lambda run, seed: _mcmc(run._replace(tune=run.tune * tune_factor), seed, step=step())
    )


def _smc(run: Run, seed: int) -> Any:
    """Each chain is an independent run, and its draws are that run's particles."""
    warnings.filterwarnings("ignore", "Numba will use object mode")  # until `_quietly` ends
    try:
        return pm.sample_smc(
            run.draws,
            chains=run.chains,
            cores=1,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
    except NotImplementedError as error:
        raise ValueError(
            "pymc-smc starts from draws of the prior, and this model's prior gives none: it is "
            "flat, as a learned prior's hyperprior is, or it has only a density. Choose another "
            "sampler, such as batched or pymc-nuts"
        ) from error


def _advi(run: Run, seed: int) -> Any:
    approximation = pm.fit(random_seed=seed, progressbar=False)
    return approximation.sample(run.chains * run.draws, random_seed=seed + 1)


nuts = _one_at_a_time(lambda run, seed: _mcmc(run, seed, nuts_sampler="pymc"))
assigned = nuts
hmc = _stepping(pm.HamiltonianMC)
slice_sampler = _stepping(pm.Slice)
# Random walks rescale their proposals only every 100 steps, so they need a longer warm-up.
metropolis = _stepping(pm.Metropolis, tune_factor=4)
de_metropolis_z = _stepping(pm.DEMetropolisZ, tune_factor=8)
smc = _one_at_a_time(_smc)
advi = _one_at_a_time(_advi)
