"""BlackJAX's and NumPyro's NUTS on the PyMC log density, with chains side by side."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import blackjax
import jax
import numpy as np
from blackjax.mcmc.hmc import HMCState
from jax import Array

from conjugacy.sampling import pace
from conjugacy.sampling.jax_density import jax_density
from conjugacy.sampling.problem import Draws, Problem, Run, Sample, new_seed
from conjugacy.sampling.runtime import once_per_structure, set_up_jax

type LogDensity = Callable[[Array], Array]


class Path(NamedTuple):
    """One chain's draws."""

    positions: Array
    diverging: Array


type Chain = Callable[[LogDensity, Array, Array, int, int], Path]
"""Takes the log density, a key, the start, and the numbers of warm-up and kept draws."""


def blackjax_chain(
    log_density: LogDensity, key: Array, start: Array, tune: int, draws: int
) -> Path:
    warm_up_key, draw_key = jax.random.split(key)
    adaptation = blackjax.window_adaptation(blackjax.nuts, log_density)
    (state, parameters), _ = adaptation.run(warm_up_key, start, num_steps=tune)
    nuts = blackjax.nuts(log_density, **parameters)

    def step(state: HMCState, key: Array) -> tuple[HMCState, Path]:
        state, info = nuts.step(key, state)
        return state, Path(state.position, info.is_divergent)

    _, path = jax.lax.scan(step, state, jax.random.split(draw_key, draws))
    return path


def _numpyro_chain(
    log_density: LogDensity, key: Array, start: Array, tune: int, draws: int
) -> Path:
    from numpyro.infer import NUTS, hmc

    nuts = NUTS(potential_fn=lambda position: -log_density(position))

    def step(state: hmc.HMCState, _: None) -> tuple[hmc.HMCState, Path]:
        state = nuts.sample(state, (), {})
        return state, Path(state.z, state.diverging)

    _, path = jax.lax.scan(step, nuts.init(key, tune, start), length=tune + draws)
    return Path(path.positions[tune:], path.diverging[tune:])


def _side_by_side(chain: Chain) -> Sample:
    @once_per_structure
    def compile_fit(problem: Problem) -> Callable[..., Path]:
        density = jax_density(problem)

        def one_chain(row: Mapping[str, Array], run: Run, key: Array) -> Path:
            terms = density.prepare(row)
            start_key, key = jax.random.split(key)
            offset = jax.random.uniform(start_key, (density.size,), minval=-2, maxval=2)

            def log_density(position: Array) -> Array:
                return density.log_density(position, terms)

            path = chain(log_density, key, offset + density.origin, run.tune, run.draws)
            values = jax.vmap(density.constrain, (0, None))(path.positions, terms)
            return Path(values, path.diverging)

        def fit(row: Mapping[str, Array], run: Run, key: Array) -> Path:
            return jax.vmap(partial(one_chain, row, run))(jax.random.split(key, run.chains))

        return jax.jit(fit, static_argnums=1)

    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        set_up_jax()
        fit = compile_fit(problem)
        paths = [
            jax.block_until_ready(fit(row, run, jax.random.key(new_seed(rng))))
            for row in pace.counted(problem.rows())
        ]
        return Draws.stack(paths)

    return sample


blackjax_nuts = _side_by_side(blackjax_chain)
numpyro_nuts = _side_by_side(_numpyro_chain)
