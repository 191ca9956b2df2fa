"""A stretch of BlackJAX's HMC for many fits at once, driven by noise drawn beforehand.

Splitting JAX keys inside the loop would cost more than the leapfrog steps do, so BlackJAX's
proposals are handed their random numbers in place of keys.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.mcmc import hmc, integrators

from conjugacy.sampling.compiled import once_per_structure
from conjugacy.sampling.jax_density import JaxDensity, jax_density
from conjugacy.sampling.problem import Problem

LEAPFROGS = 3
"""Steps are unrolled in blocks of this many, within which only gradients are needed."""

JUMPS = 2
"""Random-walk proposals an iteration, for a posterior that may have several modes."""


class Tuning(NamedTuple):
    scale: Any  # (fit, dim)
    step_size: Any  # (fit,), in units of the scale
    jitter: Any  # (fit,), from 0 to 1
    blocks: Any
    target_accept: Any
    adapt: Any


class Noise(NamedTuple):
    normal: Any  # (iteration, proposal, chain, fit, dim)
    uniform: Any  # (iteration, proposal, chain, fit)
    stretch: Any  # (iteration, proposal, chain), from 0 to 1; it only picks among valid moves


class Kernel(NamedTuple):
    size: int
    start: Callable[..., Any]
    restart_adaptation: Callable[..., Any]
    advance: Callable[..., Any]


def _accept(uniform: Any, log_ratio: Any, current: Any, proposed: Any) -> tuple[Any, Any]:
    chance = jnp.where(jnp.isnan(log_ratio), 0, jnp.minimum(jnp.exp(log_ratio), 1))
    accepted = uniform < chance
    return jax.tree.map(partial(jnp.where, accepted), proposed, current), (accepted, chance, None)


def _transition(density: JaxDensity, state: Any, terms: Any, tuning: Tuning, noise: Noise) -> Any:
    """One iteration of one chain."""

    def log_density(position: Any) -> Any:
        return density.log_density(position, terms)

    def kinetic_energy(momentum: Any, position: Any = None) -> Any:
        return jnp.sum((momentum * tuning.scale) ** 2) / 2

    def block(point: Any, step_size: Any) -> Any:
        for _ in range(LEAPFROGS):
            point = integrators.velocity_verlet(log_density, kinetic_energy)(point, step_size)
        return point

    # A varying step keeps trajectories off any fixed period, and gets chains out of steep tails.
    step_size = tuning.step_size * (1 + tuning.jitter * (0.25 - 0.75 * noise.stretch[0] ** 2))
    propose = hmc.hmc_proposal(
        block, kinetic_energy, step_size, tuning.blocks, sample_proposal=_accept
    )
    momentum = noise.normal[0] / tuning.scale
    end, info, _ = propose(
        noise.uniform[0], integrators.IntegratorState(state[0], momentum, *state[1:])
    )
    state = hmc.HMCState(end.position, end.logdensity, end.logdensity_grad)

    # Symmetric jumps of up to 30 scales cross the gaps between modes, which HMC cannot.
    for jump in range(1, len(noise.uniform)):
        reach = tuning.scale * 30 ** noise.stretch[jump]
        proposed = hmc.init(state.position + reach * noise.normal[jump], log_density)
        state, _ = _accept(
            noise.uniform[jump], proposed.logdensity - state.logdensity, state, proposed
        )
    return state, info.acceptance_rate, info.is_divergent


def _advance(
    density: JaxDensity,
    state: Any,
    adaptation: Any,
    terms: Any,
    tuning: Tuning,
    noise: Noise,
    steps: Any,
) -> Any:
    """Run `steps` iterations. A fit's chains share one step size, tuned by dual averaging."""
    per_fit = Tuning(0, 0, 0, None, None, None)
    over_fits = jax.vmap(partial(_transition, density), (0, 0, per_fit, Noise(1, 1, None)))
    over_chains = jax.vmap(over_fits, (0, None, None, 1))
    _, update, _ = dual_averaging_adaptation(tuning.target_accept)

    def iterate(i: Any, carry: Any) -> Any:
        state, adaptation, positions, diverging = carry
        step_size = jnp.where(tuning.adapt, jnp.exp(adaptation.log_step_size), tuning.step_size)
        state, accept, diverged = over_chains(
            state, terms, tuning._replace(step_size=step_size), jax.tree.map(lambda x: x[i], noise)
        )
        adaptation = update(adaptation, accept.mean(axis=0))
        return state, adaptation, positions.at[i].set(state.position), diverging.at[i].set(diverged)

    empty = jnp.zeros_like(noise.normal[:, 0]), jnp.zeros(noise.uniform[:, 0].shape, bool)
    state, adaptation, positions, diverging = jax.lax.fori_loop(
        0, steps, iterate, (state, adaptation, *empty)
    )
    over_draws = jax.vmap(jax.vmap(jax.vmap(density.constrain), (0, None)), (0, None))
    values = over_draws(positions, terms).transpose(2, 1, 0, 3)
    return state, adaptation, positions, values, diverging.T


def _start(density: JaxDensity, positions: Any, inputs: Any) -> Any:
    def one_fit(chains: Any, row: Any) -> Any:
        terms = density.prepare(row)
        return jax.vmap(lambda x: hmc.init(x, lambda u: density.log_density(u, terms)))(
            chains
        ), terms

    return jax.vmap(one_fit, (1, 0), (1, 0))(positions, inputs)


def _restart_adaptation(step_size: Any) -> Any:
    state = dual_averaging_adaptation(0.0)[0](step_size)
    zeros = jnp.zeros_like(step_size)
    return state._replace(log_step_size_avg=zeros, avg_error=zeros, step=jnp.ones((), float))


@once_per_structure
def hmc_kernel(problem: Problem) -> Kernel:
    density = jax_density(problem)
    options = {"xla_cpu_prefer_vector_width": 512} if jax.default_backend() == "cpu" else None
    return Kernel(
        density.size,
        jax.jit(partial(_start, density)),
        jax.jit(_restart_adaptation),
        jax.jit(partial(_advance, density), compiler_options=options),
    )
