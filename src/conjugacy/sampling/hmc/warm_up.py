"""The warm-up: bring a batch of fits to their posteriors, whiten those, and tune the step sizes.

It runs in windows of a few iterations. In the first quarter, the approach, chains climb from
random starts, and each window rescales the unknowns and measures how far to centre any offsets.
Two longer windows then remove correlations, and what is left tunes the step size alone.
"""

from typing import NamedTuple

import numpy as np

from conjugacy.sampling.hmc.centring import Offsets
from conjugacy.sampling.hmc.chains import (
    FEWEST_STEPS,
    Chains,
    Runner,
    Window,
    effort_of,
    size_to_turn,
    steps_needed,
)
from conjugacy.sampling.hmc.kernel import Steps
from conjugacy.sampling.problem import Problem, Run
from conjugacy_models.checks import Array

# Where each window ends, as a share of the warm-up. Early ones are short, so the metric keeps up.
_CAUTIOUS_END = 0.03
_DIAGONAL_ENDS = (0.06, 0.09, 0.12, 0.17)
_APPROACH_END = 0.25
_MEASURING_ENDS = (0.45, 0.85)

_EARLY_FINISH = 0.05  # the last window's length, where little is left to tune
_EXTRA_WINDOW = 0.03
_MOST_EXTRA_WINDOWS = 30

_QUARTER_TURN = np.pi / 2
_MOST_TURNS = 4
_MOST_DENSE = 100  # unknowns; beyond this the metric is diagonal
_START_SPREADS = (0.2, 4, 0.02, 10, 2, 30, 0.001) * 5
_PRIOR_DRAWS = 5  # how strongly correlations are pulled toward zero
_MOST_GROWTH = 30  # a window, for a scale in a tail where the gradient is constant
_BY_CHANCE = 1.5  # a gain in precision that a short window can show without any data


def warm_up(runner: Runner, problem: Problem, run: Run) -> Chains:
    effort = effort_of(run.attempt)
    chains = _approach(runner, problem, run)
    done = round(_APPROACH_END * run.tune)

    def adapt(chains: Chains, length: int, kept: int) -> Window:
        needed = np.ceil(np.median(steps_needed(chains)))
        count = int(np.clip(needed, FEWEST_STEPS, effort.most_warm_up_steps))
        greatest = size_to_turn(1.5 * chains.duration / count)
        steps = Steps(
            greatest,
            count,
            effort.jitter,
            near_normal=True,
            adapt=True,
            target_accept=effort.target_accept,
        )
        return runner.adapt(chains, steps, length, kept)

    for share in _MEASURING_ENDS:
        length = round(share * run.tune) - done
        chains = _rewhiten(adapt(chains, length, kept=length), dense=True)
        done += length
        if not run.attempt and _nearly_normal(chains):
            return adapt(chains, round(_EARLY_FINISH * run.tune), kept=0).chains
    return adapt(chains, run.tune - done, kept=0).chains


def _nearly_normal(chains: Chains) -> bool:
    """Whether the fewest steps already serve nine fits in ten, so that little is left to tune."""
    return bool(np.quantile(steps_needed(chains), 0.9) <= FEWEST_STEPS + 0.25)


# The approach


def _approach(runner: Runner, problem: Problem, run: Run) -> Chains:
    dim = runner.kernel.density.size
    chains = _starting_points(runner, problem, run)
    done = 0
    if dim > 1:
        done = max(1, round(_CAUTIOUS_END * run.tune))
        chains = _cautious_window(runner, chains, done).chains

    heights = []
    for share in _DIAGONAL_ENDS:
        length = max(1, round(share * run.tune) - done)
        window = _window(runner, chains, run, length)
        chains = _rescaled(runner, window)
        heights.append(_standing(window).middle_height)
        done += length

    # With many observations the climb is long, and a rerun would cost far more than finishing it.
    for _ in range(_MOST_EXTRA_WINDOWS if dim > 1 else 0):
        if not np.any(heights[-1] > heights[-2] + _far(dim)):
            break
        window = _window(runner, chains, run, max(1, round(_EXTRA_WINDOW * run.tune)))
        chains = _rescaled(runner, window)
        heights.append(_standing(window).middle_height)

    length = max(1, round(_APPROACH_END * run.tune) - done)
    return _rewhiten(_window(runner, chains, run, length), dense=True)


def _starting_points(runner: Runner, problem: Problem, run: Run) -> Chains:
    density = runner.kernel.density
    ones = np.ones(problem.fits)
    if 1 < density.size <= _MOST_DENSE:
        scale = np.tile(np.eye(density.size), (problem.fits, 1, 1))
    else:
        scale = np.ones((problem.fits, density.size))
    shape = (problem.fits, density.size, run.chains)
    chains = Chains(
        terms=[np.asarray(term) for term in runner.kernel.prepare(dict(problem.inputs), ones)],
        centre=np.tile(density.origin, (problem.fits, 1)),
        scale=scale,
        positions=runner.rng.uniform(-2, 2, shape),
        step_size=0.3 * ones,
        duration=_QUARTER_TURN * ones,
    )
    # A chain cannot leave a point of no density, so those look again, both nearer and farther.
    for spread in _START_SPREADS:
        impossible = ~np.isfinite(runner.log_density(chains))
        if not impossible.any():
            break
        others = runner.rng.uniform(-spread, spread, shape)
        chains = chains._replace(positions=np.where(impossible[:, None], others, chains.positions))
    return chains


def _cautious_window(runner: Runner, chains: Chains, length: int) -> Window:
    """At a random start the force can be enormous, and throw a chain far out on the other side."""
    steps = Steps(
        np.ones_like(chains.step_size),
        FEWEST_STEPS,
        jitter=1.0,
        near_normal=False,
        adapt=True,
        target_accept=0.6,
        greatest_force=2.0,
    )
    return runner.adapt(chains, steps, length, kept=0)


def _window(runner: Runner, chains: Chains, run: Run, length: int) -> Window:
    """The scale may be far off at first, so these are plain leapfrog steps of any size."""
    any_size = np.full_like(chains.step_size, 1e100)
    count = FEWEST_STEPS * (1 + run.attempt)
    steps = Steps(any_size, count, jitter=1.0, near_normal=False, adapt=True, target_accept=0.8)
    window = runner.adapt(chains, steps, length, kept=length - length // 2)
    return _without_stragglers(window) if runner.kernel.density.size > 1 else window


def _rescaled(runner: Runner, window: Window) -> Chains:
    chains = _rewhiten(window, dense=False)
    if offsets := runner.kernel.offsets:
        return _recentred(offsets, chains, _measured_information(offsets, window))
    return chains


def _far(dim: int) -> int:
    """A gap in log density that chance does not open between two draws from a posterior."""
    return 10 + dim


class _Standing(NamedTuple):
    """How high each fit's chains have climbed by the end of a window."""

    heights: Array  # (fit, chain)
    middle_chain: Array
    middle_height: Array


def _standing(window: Window) -> _Standing:
    heights = np.nan_to_num(window.log_density, nan=-np.inf)
    fits, chains = heights.shape
    middle = np.argsort(heights, axis=1)[:, chains // 2]
    return _Standing(heights, middle, heights[np.arange(fits), middle])


def _without_stragglers(window: Window) -> Window:
    """A chain far behind the others on the way in goes on from the middle one's position.

    It would otherwise spoil the metric and the step size that they share.
    """
    positions = window.chains.positions
    fits, dim, _ = positions.shape
    standing = _standing(window)
    behind = standing.heights < standing.middle_height[:, None] - _far(dim)
    replacement = positions[np.arange(fits), :, standing.middle_chain, None]
    positions = np.where(behind[:, None], replacement, positions)
    return window._replace(chains=window.chains._replace(positions=positions))


# The metric


def _rewhiten(window: Window, *, dense: bool) -> Chains:
    """The same chains in better coordinates. Only with `dense` are correlations removed.

    The metric is the geometric mean of the draws' covariance and the inverse covariance of their
    gradients, which minimises the Fisher divergence from a standard Normal, as in nutpie. For a
    Normal posterior it is exact from a few points, even while the chains are on their way in.
    """
    chains = window.chains
    shift = window.positions.mean(axis=2, keepdims=True)
    positions = window.positions - shift
    forces = window.forces - window.forces.mean(axis=2, keepdims=True)
    spread = np.sqrt(np.vecdot(positions, positions) / positions.shape[2])
    stretch = _diagonal_metric(spread, np.sqrt(np.vecdot(forces, forces) / forces.shape[2]))
    current = (chains.positions - shift) / stretch[..., None]

    if chains.scale.ndim == 2:
        centre = chains.centre + chains.scale * shift[..., 0]
        scale = chains.scale * stretch
    else:
        centre = chains.centre + (chains.scale @ shift)[..., 0]
        scale = chains.scale * stretch[:, None]
    reach = spread / stretch
    if dense and scale.ndim == 3:
        covariance = _covariance(positions, 1 / stretch)
        root = _dense_metric(covariance, _covariance(forces, stretch), positions.shape[2])
        unconstrained_sd = np.sqrt(np.vecdot(scale @ covariance, scale))
        scale = scale @ root
        current = np.linalg.solve(root, current)
        reach = unconstrained_sd / np.linalg.norm(scale, axis=2)

    # Where a posterior is not Normal, some unknown is wider than its scale and takes longer.
    duration = _QUARTER_TURN * np.clip(np.nan_to_num(reach.max(axis=1)), 1, _MOST_TURNS)
    step_size = np.clip(chains.step_size / stretch.min(axis=1), 1e-3, 1)
    return Chains(chains.terms, centre, scale, current, step_size, duration)


def _diagonal_metric(spread: Array, force_spread: Array) -> Array:
    with np.errstate(all="ignore"):
        stretch = np.minimum(np.sqrt(spread / force_spread), _MOST_GROWTH * (1 + spread))
    return np.where(np.isfinite(stretch) & (stretch > 0), stretch, 1)


def _covariance(centred: Array, factor: Array) -> Array:
    """Of the values times `factor`, and the identity for a fit whose numbers overflowed."""
    identity = np.eye(centred.shape[1])
    with np.errstate(all="ignore"):
        products = centred @ centred.mT * factor[:, None] * factor[..., None]
    covariance = (products + _PRIOR_DRAWS * identity) / (centred.shape[2] + _PRIOR_DRAWS)
    return np.where(np.isfinite(covariance).all(axis=(1, 2), keepdims=True), covariance, identity)


def _dense_metric(covariance: Array, force_covariance: Array, draws: int) -> Array:
    """B, where M = B Bᵀ solves M · force_covariance · M = covariance."""
    force_root = _factor(force_covariance, power=1 / 2)
    inner_root = _factor(force_root.mT @ covariance @ force_root, power=1 / 4)
    # In the new coordinates the draws are uncorrelated, with these variances. A direction that
    # is wider than chance explains, such as a scale's long tail, would mix slowly: speed it up.
    variance = np.sum(inner_root**2, axis=1)
    by_chance = (1 + 1.2 * np.sqrt(variance.shape[1] / draws)) ** 2
    widening = np.where(variance > by_chance, np.minimum(variance, 25) ** 0.4, 1)
    return np.linalg.solve(force_root.mT, inner_root * widening[:, None])


def _factor(matrix: Array, power: float) -> Array:
    """The eigenvectors, each times this power of its eigenvalue."""
    values, vectors = np.linalg.eigh(matrix)
    values = np.maximum(values, 1e-14 * values[:, -1:])
    return vectors * values[:, None] ** power


# Centring the offsets, while the metric is still diagonal


def _measured_information(offsets: Offsets, window: Window) -> Array:
    """With shape (fit, dim). The variance of a force is its unknown's precision given the rest."""
    chains = window.chains
    squared_scale = _squared_scale(offsets, _unwhitened(chains, window.positions))
    with np.errstate(all="ignore"):
        stretch = np.sqrt(1 + chains.terms[-1][..., None] * squared_scale)
        own_forces = window.forces * stretch / _diagonal(chains)
        gain = own_forces.var(axis=2) / offsets.prior_precision
        information = (gain - 1) / squared_scale.mean(axis=2)
    return np.where((gain > _BY_CHANCE) & np.isfinite(information), information, 0)


def _recentred(offsets: Offsets, chains: Chains, information: Array) -> Chains:
    """The same points of the model, in the coordinates that this information gives."""
    *own_terms, old_information = chains.terms
    positions = _unwhitened(chains, chains.positions)
    squared_scale = _squared_scale(offsets, positions)
    with np.errstate(all="ignore"):
        new_gain = 1 + information[..., None] * squared_scale
        old_gain = 1 + old_information[..., None] * squared_scale
        stretch = np.nan_to_num(np.sqrt(new_gain / old_gain), nan=1, posinf=1)
    typical = np.median(stretch, axis=2)
    moved = chains._replace(
        terms=[*own_terms, information],
        centre=chains.centre * typical,
        scale=chains.scale * (typical if chains.scale.ndim == 2 else typical[..., None]),
    )
    whitened = (positions * stretch - moved.centre[..., None]) / _diagonal(moved)
    return moved._replace(positions=whitened)


def _diagonal(chains: Chains) -> Array:
    """The scale, with shape (fit, dim, 1)."""
    if chains.scale.ndim == 2:
        return chains.scale[..., None]
    return np.diagonal(chains.scale, axis1=1, axis2=2)[..., None]


def _unwhitened(chains: Chains, positions: Array) -> Array:
    return chains.centre[..., None] + _diagonal(chains) * positions


def _squared_scale(offsets: Offsets, positions: Array) -> Array:
    with np.errstate(all="ignore"):  # a chain may still be far out
        return offsets.squared_scale(positions.swapaxes(0, 1), np).swapaxes(0, 1)
