"""The sampler for a user's model, and how many of its fits make a task."""

import logging
from contextlib import nullcontext
from dataclasses import replace

from conjugacy.pymc_models.density_check import require_same_as_pymc
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Problem, Run, fits_at_once
from conjugacy.sampling.runtime import on_cpu
from conjugacy.sampling.samplers import PYMC_DEFAULT

_FEW_FITS = 256
_CORES_TO_FILL = 16
_SMALL_TASK = 64
_LARGE_TASK = 256


def choose_sampler(fitting: Fitting, problem: Problem, mcmc: Mcmc, quietly: bool = False) -> Mcmc:
    """The one asked for, unless it needs JAX and JAX cannot run the model.

    What that sampler would be given is first held against PyMC's own model.
    """
    entry = mcmc.sampler.entry
    reason = None
    tries_jax = entry.needs_jax or entry.takes_target
    with on_cpu() if tries_jax else nullcontext():
        if tries_jax:
            from conjugacy.sampling.jax_density import why_not_jax

            reason = why_not_jax(problem)
        require_same_as_pymc(fitting, problem, in_jax=tries_jax and reason is None)
    if reason is None or not entry.needs_jax:
        return mcmc
    if not quietly:
        logging.getLogger("conjugacy").warning(
            "JAX cannot run this model (%s), so PyMC's own samplers will fit it, which is slower.",
            reason,
        )
    return replace(mcmc, sampler=PYMC_DEFAULT)


def most_replications_a_task(replications: int) -> int:
    """So that 1,000 of them fill 16 cores."""
    return _LARGE_TASK if replications >= _CORES_TO_FILL * _LARGE_TASK else _SMALL_TASK


def fits_a_task(problem: Problem, mcmc: Mcmc, fits: int) -> int:
    """Out of `fits` like the problem's. It does not depend on the cores, so nor do the results."""
    run = Run(mcmc.chains, mcmc.tune, mcmc.draws)
    entry = mcmc.sampler.entry
    if not entry.threads:
        return min(entry.batch, max(1, fits // _CORES_TO_FILL), fits_at_once(problem.size, run))
    most = most_replications_a_task(fits)
    with on_cpu():
        from conjugacy.sampling.hmc.sampler import batch_width

        width = batch_width(replace(problem, fits=min(fits, most)), run)
    batches = 1 if fits <= _FEW_FITS else 2  # whose reruns are then made together
    return min(batches * width, most)
