"""Warm up each fit, and then draw in batches of fits that need about as many steps."""

import jax
import numpy as np

from conjugacy.sampling.hmc.chains import (
    FEWEST_STEPS,
    Chains,
    Runner,
    effort_of,
    size_to_turn,
    steps_needed,
)
from conjugacy.sampling.hmc.kernel import Steps, hmc_kernel
from conjugacy.sampling.hmc.warm_up import warm_up
from conjugacy.sampling.jax_density import JaxDensity
from conjugacy.sampling.problem import Draws, Problem, Run, fits_at_once
from conjugacy.sampling.runtime import set_up_jax
from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import batch_slices, items_at_once

_SMALL_MODEL = 64  # values in its largest array
_LARGE_MODEL = 2000
_MOST_VALUES_A_STEP = 2**22


def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
    set_up_jax()
    kernel = hmc_kernel(problem, run.attempt)
    # Single precision gains nothing for one unknown, and may be why two attempts have failed.
    precise = kernel.density.size == 1 or run.attempt > 1
    runner = Runner(kernel, rng, unimodal=problem.unimodal, precise=precise)
    width = _width(problem, kernel.density, run)

    def padded(rows: Array) -> Array:
        return np.resize(rows, width)

    in_order = np.arange(problem.fits)
    batches = [
        warm_up(runner, problem.take(padded(in_order[some])), run)
        for some in batch_slices(problem.fits, width)
    ]
    chains = jax.tree.map(lambda *parts: np.concatenate(parts)[: problem.fits], *batches)

    # Each value's draws lie together in memory, as the diagnostics want them.
    values = np.empty((problem.fits, kernel.density.outputs, run.chains, run.draws))
    diverging = np.empty((problem.fits, run.chains, run.draws), dtype=bool)
    draws = Draws(np.moveaxis(values, 1, -1), diverging)
    easiest_first = np.argsort(steps_needed(chains), kind="stable")
    for some in batch_slices(problem.fits, width):
        rows = easiest_first[some]
        batch = chains.take(padded(rows))
        steps = _steps(batch, run)
        # Far from Normal, some unknown mixes slowly, and a second iteration a draw saves reruns.
        slow = kernel.density.size > 1 and steps.leapfrogs > FEWEST_STEPS and not run.attempt
        runner.draw(batch, steps, 2 if slow else 1, draws, rows)
    return draws


def _steps(chains: Chains, run: Run) -> Steps:
    """The count suits three fits in four. The easier ones take smaller steps."""
    effort = effort_of(run.attempt)
    needed = effort.duration * np.quantile(steps_needed(chains), 0.75)
    if chains.centre.shape[1] == 1 and not run.attempt:
        needed *= 1.5  # a step then costs little beside its draw, and smaller ones save reruns
    count = int(np.clip(np.round(needed), FEWEST_STEPS, effort.most_steps))
    size = np.minimum(chains.step_size, size_to_turn(effort.duration * chains.duration / count))
    return Steps(size, count, effort.jitter, near_normal=True)


def _width(problem: Problem, density: JaxDensity, run: Run) -> int:
    """Fits a batch. Batches come in few widths, because each is compiled anew."""
    if problem.fits == 1 and not (run.attempt and problem.inputs):
        return 1
    if density.size == 1 and density.largest_array <= _SMALL_MODEL:
        return 16 if run.attempt or problem.fits <= 64 else 256
    if density.largest_array > _LARGE_MODEL and problem.fits <= 4:
        efficient = 1 if problem.fits == 1 else 4  # padding would cost more than compiling
    elif run.attempt > 1:
        efficient = 8
    elif density.largest_array <= _SMALL_MODEL and not run.attempt and problem.fits > 64:
        efficient = 32
    else:
        efficient = 16
    affordable = items_at_once(run.chains * density.largest_array, _MOST_VALUES_A_STEP)
    return min(efficient, affordable, fits_at_once(density.outputs, run))
