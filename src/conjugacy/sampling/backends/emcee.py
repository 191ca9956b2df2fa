"""emcee's ensemble sampler. Walkers depend on each other, so each chain is a whole ensemble."""

import emcee
import numpy as np

from conjugacy.sampling.problem import Draws, Problem, Run, new_seed
from conjugacy_models.checks import Array
from conjugacy_models.targets.base import Target

_WALKERS = 64


def _ensemble(target: Target, run: Run, rng: np.random.Generator) -> Array:
    sampler = emcee.EnsembleSampler(_WALKERS, target.dim, target.logp, vectorize=True)
    own_stream = np.random.RandomState(new_seed(rng)).get_state()
    start = emcee.State(rng.uniform(-2, 2, (_WALKERS, target.dim)), random_state=own_stream)
    slowness = int(np.ceil(np.sqrt(target.dim)))
    warm = sampler.run_mcmc(start, run.tune * slowness, store=False)
    sampler.run_mcmc(warm, -(-run.draws // _WALKERS), thin_by=10 * slowness)
    # Walker by walker, so that diagnostics see each walker's autocorrelation.
    return target.constrain(sampler.get_chain().swapaxes(0, 1).reshape(-1, target.dim)[: run.draws])


def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
    return Draws.stack(
        [
            (np.array([_ensemble(target, run, rng) for _ in range(run.chains)]), None)
            for target in problem.targets()
        ]
    )
