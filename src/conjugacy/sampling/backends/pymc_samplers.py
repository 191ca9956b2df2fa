"""PyMC's own samplers at their defaults, one fit at a time."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import pymc as pm
import xarray as xr

from conjugacy.sampling.backends import pymc_reused
from conjugacy.sampling.compiled import using_pytensor
from conjugacy.sampling.problem import Draws, Problem, Run, Sample, new_seed
from conjugacy_models.checks import Array

type Fit = Callable[[Run, int], xr.DataTree]


@contextmanager
def _quietly() -> Iterator[None]:
    """Convergence is judged from the draws, and a rejected proposal's overflow is no news."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            warnings.filterwarnings("ignore", "Numba will use object mode")
            yield
    finally:
        logger.setLevel(level)


def read_trace(trace: xr.DataTree, problem: Problem, run: Run) -> tuple[Array, Array | None]:
    posterior = trace["posterior"].to_dataset()
    columns = [
        posterior[name].values.reshape(run.chains, run.draws, -1) for name in problem.variables
    ]
    stats = trace["sample_stats"].to_dataset() if "sample_stats" in trace else xr.Dataset()
    diverging = stats["diverging"].values if "diverging" in stats else None
    return np.concatenate(columns, axis=-1), diverging


def _one_at_a_time(fit: Fit) -> Sample:
    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        fits = []
        with _quietly(), using_pytensor(), problem.build() as model:
            for row in problem.rows():
                pymc_reused.set_inputs(model, row)
                fits.append(read_trace(fit(run, new_seed(rng)), problem, run))
        return Draws.stack(fits)

    return sample


def _mcmc(run: Run, seed: int, **method: object) -> xr.DataTree:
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


def _either(fit: Fit, reused: Sample, tune_factor: int = 1) -> Sample:
    """A user's model has thousands of fits to make, and so is compiled only once."""
    afresh = _one_at_a_time(fit)

    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        run = run._replace(tune=run.tune * tune_factor)
        if not problem.general:
            return afresh(problem, run, rng)
        with _quietly():
            return reused(problem, run, rng)

    return sample


def _stepping(step: Callable[[], pymc_reused.Step], tune_factor: int = 1) -> Sample:
    return _either(
        lambda run, seed: _mcmc(run, seed, step=step()), pymc_reused.stepping(step), tune_factor
    )


def _smc(run: Run, seed: int) -> xr.DataTree:
    """Each chain is an independent run, and its draws are that run's particles."""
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


def _advi(run: Run, seed: int) -> xr.DataTree:
    approximation = pm.fit(random_seed=seed, progressbar=False)
    return approximation.sample(run.chains * run.draws, random_seed=seed + 1)


# PyMC gives NUTS every variable that has a gradient, and the others a method that suits them.
nuts = _either(lambda run, seed: _mcmc(run, seed, nuts_sampler="pymc"), pymc_reused.stepping(None))
hmc = _stepping(pm.HamiltonianMC)
slice_sampler = _stepping(pm.Slice)
# Random walks rescale their proposals only every 100 steps, so they need a longer warm-up.
metropolis = _stepping(pm.Metropolis, tune_factor=4)
de_metropolis_z = _stepping(pm.DEMetropolisZ, tune_factor=8)
smc = _one_at_a_time(_smc)
advi = _either(_advi, pymc_reused.advi)
