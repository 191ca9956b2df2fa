"""A stretch of BlackJAX's HMC for many fits at once, driven by noise drawn beforehand.

Splitting JAX keys inside the loop would cost more than the leapfrog steps do, so BlackJAX's
proposals are handed their random numbers in place of keys. Positions have shape
(dim, chain, fit), and energies (chain, fit), so that every chain is accepted on its own.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from blackjax.adaptation.step_size import DualAveragingAdaptationState, dual_averaging_adaptation
from blackjax.mcmc import hmc, integrators
from blackjax.mcmc.hmc import HMCState
from blackjax.mcmc.integrators import IntegratorState
from jax import Array
from jax.typing import ArrayLike

from conjugacy.sampling.hmc.centring import Centring, find_centring
from conjugacy.sampling.hmc.folding import folded
from conjugacy.sampling.hmc.whitened import Posteriors, Whitened
from conjugacy.sampling.jax_density import JaxDensity, Terms, jax_density
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import QUICK_TO_COMPILE, once_per_structure

_LONGEST_JUMP = 30
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cse_barrier_expander",  # or barriers go before loops are merged
}


class Steps(NamedTuple):
    """How trajectories are integrated."""

    size: ArrayLike
    """For each fit. While it adapts, this is the greatest size allowed."""
    leapfrogs: int
    jitter: float
    """From 0 to 1: how much the size varies from one iteration to the next."""
    near_normal: bool
    """Whether the whitening is good enough to correct the steps for a standard Normal."""
    adapt: bool = False
    target_accept: float = 0.0
    greatest_force: float = float("inf")


class Noise(NamedTuple):
    """An iteration's first proposal is a trajectory, and any others are jumps."""

    normal: ArrayLike  # (iteration, proposal, dim, chain, fit)
    uniform: ArrayLike  # (iteration, proposal, chain, fit)
    stretch: ArrayLike  # (iteration, proposal, chain, 1); it only picks among valid moves


class Progress(NamedTuple):
    state: HMCState
    adaptation: DualAveragingAdaptationState


class Trace(NamedTuple):
    positions: Array  # (iteration, dim, chain, fit)
    forces: Array  # (iteration, dim, chain, fit)
    diverging: Array  # (iteration, chain, fit)


class Kernel(NamedTuple):
    density: JaxDensity
    centring: Centring | None
    """That which the warm-up is to measure."""
    prepare: Callable[[Mapping[str, ArrayLike], ArrayLike], Terms]
    start: Callable[..., Progress]
    advance: Callable[..., tuple[Progress, Trace]]
    score: Callable[[ArrayLike, Posteriors], HMCState]
    to_device: Callable[..., Any]
    values: Callable[[Array, Posteriors, int], Array]


def _accept[State](
    uniform: Array, log_ratio: Array, current: State, proposed: State
) -> tuple[State, tuple[Array, Array, None]]:
    """Metropolis's rule, in the form that BlackJAX takes."""
    chance = jnp.where(jnp.isnan(log_ratio), 0, jnp.minimum(jnp.exp(log_ratio), 1))
    accepted = uniform < chance
    return jax.tree.map(partial(jnp.where, accepted), proposed, current), (accepted, chance, None)


def _kinetic_energy(momentum: Array, position: Array | None = None) -> Array:
    return jnp.sum(momentum**2, axis=0) / 2


def _trajectory(
    target: Whitened, precise: bool, steps: Steps, start: IntegratorState, size: Array
) -> IntegratorState:
    # Slowing the drift by this factor makes each step an exact rotation for a standard Normal.
    # The step stays reversible and keeps volume, so it is valid for any other posterior too.
    slowing = jnp.where(steps.near_normal, 1 / (1 + size**2 / 4), 1)

    def limited(force: Array) -> Array:
        return jnp.clip(force, -steps.greatest_force, steps.greatest_force)

    def work(z: Array) -> Array:
        """BlackJAX wants a function whose gradient is the force. Its value is not used."""
        return jnp.sum(z * limited(target.force(jax.lax.stop_gradient(z), precise)))

    def slowed_energy(momentum: Array) -> Array:
        return jnp.sum(slowing * _kinetic_energy(momentum))

    leapfrog = integrators.velocity_verlet(work, slowed_energy)

    def step(_: int, point: IntegratorState) -> IntegratorState:
        return leapfrog(point, size)._replace(logdensity=point.logdensity)

    start = start._replace(logdensity_grad=limited(start.logdensity_grad))
    if len(start.position) == 1:  # two steps are the rule, and outside a loop they merge into one
        end = step(0, step(0, jax.lax.fori_loop(2, steps.leapfrogs, step, start)))
    else:
        end = jax.lax.fori_loop(0, steps.leapfrogs, step, start)
    return end._replace(logdensity=target.log_density(end.position))


def _state_at(target: Whitened, precise: bool, z: Array) -> HMCState:
    return HMCState(z, target.log_density(z), target.force(z, precise))


def _transition(
    target: Whitened, precise: bool, state: HMCState, steps: Steps, noise: Noise
) -> tuple[HMCState, hmc.HMCInfo]:
    normal, uniform, stretch = map(jnp.asarray, noise)
    # A varying step keeps trajectories off any fixed period, and gets chains out of steep tails.
    size = steps.size * (1 + steps.jitter * (0.25 - 0.75 * stretch[0] ** 2))
    integrate = partial(_trajectory, target, precise, steps)
    propose = hmc.hmc_proposal(integrate, _kinetic_energy, size, sample_proposal=_accept)
    momentum = normal[0].at[-1].set(0) if target.is_folded else normal[0]
    start = IntegratorState(state.position, momentum, state.logdensity, state.logdensity_grad)
    end, info, _ = propose(uniform[0], start)
    state = HMCState(end.position, end.logdensity, end.logdensity_grad)

    # Jumps cross the gaps between modes, which a trajectory cannot.
    for jump in range(1, len(uniform)):
        if target.is_folded:
            landing = state.position.at[-1].set(normal[jump, -1])
        else:
            landing = state.position + _LONGEST_JUMP ** stretch[jump] * normal[jump]
        proposed = _state_at(target, precise, landing)
        log_ratio = proposed.logdensity - state.logdensity
        state, _ = _accept(uniform[jump], log_ratio, state, proposed)
    return state, info


def _advance(
    density: JaxDensity,
    progress: Progress,
    posteriors: Posteriors,
    steps: Steps,
    noise: Noise,
    iterations: int,
    precise: bool,
) -> tuple[Progress, Trace]:
    """A fit's chains share one step size, which dual averaging tunes."""
    target = Whitened(density, posteriors, chains=len(progress.state.logdensity))
    _, update, _ = dual_averaging_adaptation(steps.target_accept)

    def iterate(i: int, so_far: tuple[Progress, Trace]) -> tuple[Progress, Trace]:
        (state, adaptation), trace = so_far
        tried = jnp.minimum(jnp.exp(adaptation.log_step_size), steps.size)
        own_steps = steps._replace(size=jnp.where(steps.adapt, tried, steps.size))
        own_noise = jax.tree.map(lambda values: values[i], noise)
        state, info = _transition(target, precise, state, own_steps, own_noise)
        adaptation = update(adaptation, info.acceptance_rate.mean(axis=0))
        return Progress(state, adaptation), Trace(
            trace.positions.at[i].set(state.position),
            trace.forces.at[i].set(state.logdensity_grad),
            trace.diverging.at[i].set(info.is_divergent),
        )

    points = jnp.zeros_like(jnp.asarray(noise.normal)[:, 0])
    empty = Trace(points, points, jnp.zeros(points[:, 0].shape, bool))
    return jax.lax.fori_loop(0, iterations, iterate, (progress, empty))


def _start(
    density: JaxDensity, z: Array, posteriors: Posteriors, step_size: Array, precise: bool
) -> Progress:
    target = Whitened(density, posteriors, chains=z.shape[1])
    adaptation = DualAveragingAdaptationState(
        log_step_size=jnp.log(step_size),
        log_step_size_avg=jnp.log(step_size),
        step=jnp.ones((), float),
        avg_error=jnp.zeros_like(step_size),
        mu=jnp.log(step_size),
    )
    return Progress(_state_at(target, precise, z), adaptation)


def _values(density: JaxDensity, positions: Array, posteriors: Posteriors, every: int) -> Array:
    """The model's variables along a trace, with shape (draw, value, chain, fit)."""
    target = Whitened(density, posteriors, chains=positions.shape[2])
    return jax.lax.map(target.values, positions[every - 1 :: every])


def _score(density: JaxDensity, points: Array, posteriors: Posteriors) -> HMCState:
    """In double precision, at several sets of points that are each shaped like the chains."""
    target = Whitened(density, posteriors, chains=points.shape[2])
    return jax.lax.map(lambda z: HMCState(z, *target.log_density_and_force(z)), points)


@once_per_structure
def hmc_kernel(problem: Problem) -> Kernel:
    density = jax_density(problem)
    centring = find_centring(problem)
    if centring is None:
        return _kernel(density, None)
    return _kernel(centring.applied_to(density), centring)


@once_per_structure
def folded_kernel(problem: Problem) -> Kernel:
    return _kernel(folded(hmc_kernel(problem).density), None)


def _kernel(density: JaxDensity, centring: Centring | None) -> Kernel:
    compile_ = partial(jax.jit, compiler_options=_CPU_OPTIONS)
    compile_seldom_used = partial(jax.jit, compiler_options=_CPU_OPTIONS | QUICK_TO_COMPILE)
    return Kernel(
        density,
        centring,
        # The second argument gives the number of fits, for a model without inputs.
        prepare=jax.jit(jax.vmap(lambda row, _: density.prepare(row))),
        start=compile_seldom_used(partial(_start, density), static_argnames="precise"),
        advance=compile_(partial(_advance, density), static_argnames="precise"),
        score=compile_(partial(_score, density)),
        to_device=jax.jit(lambda arrays: arrays),  # several times as fast as jax.device_put
        values=compile_(partial(_values, density), static_argnames="every"),
    )
