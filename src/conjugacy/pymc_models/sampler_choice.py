"""The sampler for a user's model: the one asked for, unless it needs JAX and JAX cannot run it."""

import logging
import time
from dataclasses import replace

import numpy as np

from conjugacy.pymc_models.density_check import require_same_as_pymc
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.runtime import load_jax
from conjugacy.sampling.samplers import PYMC_DEFAULT


def choose_sampler(fitting: Fitting, problem: Problem, mcmc: Mcmc, fits: int | None) -> Mcmc:
    """What that sampler would be given is first held against PyMC's own model.

    If the sampler has to change, say so with the time that `fits` fits will take, judging by one.
    """
    entry = mcmc.sampler.entry
    reason = None
    tries_jax = entry.needs_jax or entry.takes_target
    if tries_jax:
        load_jax()
        from conjugacy.sampling.jax_density import why_not_jax

        reason = why_not_jax(problem)
    require_same_as_pymc(fitting, problem, in_jax=tries_jax and reason is None)
    if reason is None or not entry.needs_jax:
        return mcmc
    chosen = replace(mcmc, sampler=PYMC_DEFAULT)
    if fits is None:
        return chosen
    seconds = fits * _seconds_a_fit(problem, chosen)
    logging.getLogger("conjugacy").warning(
        "JAX cannot run this model (%s), so PyMC's own samplers will fit it: expect about %s for "
        "%s on one core, and more if fits need longer runs.",
        reason,
        _duration(seconds),
        "1 fit" if fits == 1 else f"{fits:,} fits",
    )
    return chosen


def _seconds_a_fit(problem: Problem, mcmc: Mcmc) -> float:
    first = problem.take(np.zeros(1, dtype=int))
    rng = np.random.default_rng(0)  # these draws are thrown away
    mcmc.sampler.sample(first, Run(chains=1, tune=1, draws=1), rng)  # to compile
    start = time.perf_counter()
    mcmc.sampler.sample(first, Run(1, mcmc.tune, mcmc.draws), rng)
    return mcmc.chains * (time.perf_counter() - start)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{max(seconds, 1):.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours"
