"""The default sampler: warm-up and draws for a batch of fits in lock step.

It knows only the PyMC log density. Chains start at random near zero on the unconstrained scale.
"""

from typing import Any

import numpy as np

from conjugacy.sampling.hmc_kernel import JUMPS, LEAPFROGS, Noise, Tuning, hmc_kernel
from conjugacy.sampling.jax_setup import set_up_jax
from conjugacy.sampling.problem import Draws, Problem, Run
from conjugacy_models.checks import Array

_STRETCH = 50  # iterations a compiled call, few enough that their noise stays in the cache
_WINDOWS = (0.1, 0.2, 0.4, 0.7, 1.0)  # where warm-up re-estimates the scale

# Blocks of leapfrog steps and the target acceptance, by attempt. A skewed target needs many
# small steps: its wall sets their size, and its long tail the distance to cover.
_EFFORT = ((1, 0.9), (3, 0.97), (8, 0.99), (30, 0.99), (100, 0.99))


def _width(fits: int) -> int:
    """Batches come in few widths, because each is compiled anew."""
    return 1 if fits == 1 else 16 if fits <= 64 else 128


def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
    set_up_jax()
    # Reruns keep to one width however few fits need them.
    width = 16 if run.attempt and problem.inputs else _width(problem.fits)
    parts = []
    for first in range(0, problem.fits, width):
        index = np.minimum(np.arange(first, first + width), problem.fits - 1)
        parts.append(_Batch(problem.take(index), run, rng).sample())
    if len(parts) == 1:
        return Draws(*(array[: problem.fits] for array in parts[0]))
    return Draws(*(np.concatenate(arrays)[: problem.fits] for arrays in zip(*parts, strict=True)))


class _Batch:
    def __init__(self, problem: Problem, run: Run, rng: np.random.Generator) -> None:
        self.kernel, self.run, self.rng = hmc_kernel(problem), run, rng
        self.shape = (run.chains, problem.fits, self.kernel.size)
        self.proposals = 1 if problem.unimodal else 1 + JUMPS
        self.state, self.terms = self.kernel.start(
            rng.uniform(-2, 2, self.shape), dict(problem.inputs)
        )
        harder = self.kernel.size > 1  # correlation also calls for longer trajectories
        blocks, accept = _EFFORT[min(run.attempt + harder, len(_EFFORT) - 1)]
        ones = np.ones(problem.fits)
        self.tuning = Tuning(np.ones(self.shape[1:]), ones, ones, blocks, accept, adapt=True)
        self.adaptation: Any = self.kernel.restart_adaptation(self.tuning.step_size)

    def _advance(self, steps: int) -> list[Array]:
        shape = (_STRETCH, self.proposals, *self.shape)
        noise = Noise(
            self.rng.standard_normal(shape),
            self.rng.random(shape[:-1]),
            self.rng.random(shape[:-2]),
        )
        self.state, self.adaptation, *outputs = self.kernel.advance(
            self.state, self.adaptation, self.terms, self.tuning, noise, steps
        )
        return [np.asarray(output) for output in outputs]

    def _tune_window(self, length: int, last: bool) -> None:
        stretches = [min(_STRETCH, length - done) for done in range(0, length, _STRETCH)]
        positions = np.concatenate([self._advance(steps)[0][:steps] for steps in stretches])
        old = self.tuning.scale
        # Early on, a window's first half may still be the approach from the start.
        spread = (positions if last else positions[length // 2 :]).std(axis=(0, 1))
        scale = np.where(spread > 0, spread, old)
        tuned = np.exp(self.adaptation.log_step_size_avg) * np.exp(np.log(old / scale).mean(axis=1))
        self.tuning = self.tuning._replace(scale=scale, step_size=tuned)
        self.adaptation = self.kernel.restart_adaptation(tuned)

    def sample(self) -> Draws:
        ends = np.unique(np.ceil(np.array(_WINDOWS) * self.run.tune).astype(int))
        for length, end in zip(np.diff(ends, prepend=0), ends, strict=True):
            self._tune_window(int(length), last=end == ends[-1])
        # A quarter turn gives independent draws from a Normal target. Going further makes
        # the mean's draws antithetic, at the cost of the variance's.
        quarter_turn = np.pi / 2 / (LEAPFROGS * self.tuning.blocks)
        longest = quarter_turn * (1 if self.shape[2] == 1 else 1.5)
        tuned = self.tuning.step_size
        # A target that could take far longer steps is nearly Normal, and needs little jitter.
        easy = self.shape[2] == 1 and self.proposals == 1 and not self.run.attempt
        jitter = np.clip(3 * longest / tuned - 1.6, 0.2 if easy else 1, 1)
        self.tuning = self.tuning._replace(
            step_size=np.minimum(tuned, longest), jitter=jitter, adapt=False
        )
        values, diverging = [], []
        for done in range(0, self.run.draws, _STRETCH):
            steps = min(_STRETCH, self.run.draws - done)
            _, drawn, diverged = self._advance(steps)
            values.append(drawn[:, :, :steps])
            diverging.append(diverged[:, :, :steps])
        return Draws(np.concatenate(values, axis=2), np.concatenate(diverging, axis=2))
