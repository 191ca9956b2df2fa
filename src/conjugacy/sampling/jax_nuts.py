"""BlackJAX's and NumPyro's NUTS on the PyMC log density, with chains side by side."""

from collections.abc import Callable
from functools import partial
from typing import Any

import blackjax
import jax
import numpy as np

from conjugacy.sampling.compiled import once_per_structure
from conjugacy.sampling.jax_density import jax_density
from conjugacy.sampling.jax_setup import set_up_jax
from conjugacy.sampling.problem import Draws, Problem, Run, Sample, new_seed

type Chain = Callable[[Callable[[Any], Any], Any, Any, int, int], tuple[Any, Any]]
"""(log density, key, start, tune, draws) → positions and divergences."""


def blackjax_chain(
    log_density: Callable[[Any], Any], key: Any, start: Any, tune: int, draws: int
) -> tuple[Any, Any]:
    warm_up_key, draw_key = jax.random.split(key)
    adaptation = blackjax.window_adaptation(blackjax.nuts, log_density)
    (state, parameters), _ = adaptation.run(warm_up_key, start, num_steps=tune)
    nuts = blackjax.nuts(log_density, **parameters)

    def step(state: Any, key: Any) -> tuple[Any, Any]:
        state, info = nuts.step(key, state)
        return state, (state.position, info.is_divergent)

    return jax.lax.scan(step, state, jax.random.split(draw_key, draws))[1]


def _numpyro_chain(
    log_density: Callable[[Any], Any], key: Any, start: Any, tune: int, draws: int
) -> tuple[Any, Any]:
    from numpyro.infer import NUTS

    nuts = NUTS(potential_fn=lambda position: -log_density(position))

    def step(state: Any, _: None) -> tuple[Any, Any]:
        state = nuts.sample(state, (), {})
        return state, (state.z, state.diverging)

    _, (positions, diverging) = jax.lax.scan(step, nuts.init(key, tune, start), length=tune + draws)
    return positions[tune:], diverging[tune:]


def _side_by_side(chain: Chain) -> Sample:
    @once_per_structure
    def compile_fit(problem: Problem) -> Callable[..., Any]:
        density = jax_density(problem)

        def one_chain(row: Any, run: Run, key: Any) -> tuple[Any, Any]:
            terms, (start_key, key) = density.prepare(row), jax.random.split(key)
            start = jax.random.uniform(start_key, (density.size,), minval=-2, maxval=2)
            positions, diverging = chain(
                lambda u: density.log_density(u, terms), key, start, run.tune, run.draws
            )
            return jax.vmap(density.constrain, (0, None))(positions, terms), diverging

        def fit(row: Any, run: Run, key: Any) -> tuple[Any, Any]:
            return jax.vmap(partial(one_chain, row, run))(jax.random.split(key, run.chains))

        return jax.jit(fit, static_argnums=1)

    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        set_up_jax()
        fit = compile_fit(problem)
        return Draws.stack([fit(row, run, jax.random.key(new_seed(rng))) for row in problem.rows()])

    return sample


blackjax_nuts = _side_by_side(blackjax_chain)
numpyro_nuts = _side_by_side(_numpyro_chain)
