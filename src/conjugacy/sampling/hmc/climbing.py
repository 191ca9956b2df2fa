"""Climb many posteriors from many points at once, and measure the peaks that are reached.

Points have shape (fit, dim, point). SciPy's optimisers take one point at a time.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from conjugacy.sampling.hmc.chains import POINTS, Scores
from conjugacy_models.checks import Array

type Score = Callable[[Array], Scores]

_ROUGH_STEPS = 20
_FEWEST_STEPS = 10
_USUAL_STEPS = 40
_MOST_STEPS = 200
_MEMORY = 6
_NO_GAIN = 0.01  # in log density
_WIDTHS = (1e-3, 0.5, 0.5)  # in sd; the first finds narrow peaks, and the others span kinks


class Climbs(NamedTuple):
    points: Array
    heights: Array  # (fit, point)
    has_arrived: Array


class _Pair(NamedTuple):
    move: Array
    fall: Array
    """In the force."""
    weight: Array


def _dot(left: Array, right: Array) -> Array:
    return np.einsum("fdp,fdp->fp", left, right)[:, None]


def _newton_step(forces: Array, pairs: deque[_Pair], scale: Array) -> Array:
    """The two loops of L-BFGS."""
    step = forces.copy()
    shares = []
    for pair in reversed(pairs):
        shares.append(pair.weight * _dot(pair.move, step))
        step -= shares[-1] * pair.fall
    step *= scale
    for pair, share in zip(pairs, reversed(shares), strict=True):
        step += (share - pair.weight * _dot(pair.fall, step)) * pair.move
    return step


def climb_roughly(score: Score, points: Array, sizes: Array) -> Climbs:
    """Rprop (Riedmiller and Braun 1993), from steps of these sizes.

    It uses only the force's signs, so it is not thrown by the huge forces far from a peak.
    """
    best = points
    heights = np.full(points[:, 0].shape, -np.inf)
    last_signs = np.zeros_like(points)
    for _ in range(_ROUGH_STEPS):
        found = score(points)
        best = np.where((found.log_density > heights)[:, None], points, best)
        heights = np.maximum(heights, found.log_density)
        is_lost = np.isinf(found.log_density)[:, None]
        signs = np.sign(found.forces)
        agreement = np.where(is_lost, -1, signs * last_signs)
        sizes = sizes * np.where(agreement < 0, 0.5, 1 + 0.3 * agreement)
        points = np.where(is_lost, best, points + signs * sizes)
        last_signs = np.where(agreement < 0, 0, signs)
    return Climbs(best, heights, has_arrived=np.zeros(heights.shape, bool))


@np.errstate(all="ignore")
def climb(score: Score, points: Array, negligible: Array, startling: Array) -> Climbs:
    """L-BFGS in lock step. A step that fails is tried again, shorter, in the next round.

    The heights are for each fit. A few slow climbs below `negligible` are not waited for, and a
    fit's best is given longer if it is above `startling`.
    """
    heights, forces = score(points)
    limit = 1 + np.sqrt(_dot(points, points)) / 4
    scale = np.nan_to_num(limit / np.sqrt(_dot(forces, forces)), posinf=1)
    pairs: deque[_Pair] = deque(maxlen=_MEMORY)
    for count in range(_MOST_STEPS):
        step = _newton_step(forces, pairs, scale)
        length = np.sqrt(_dot(step, step))
        step *= np.fmin(limit / length, 1)
        length = np.fmin(length, limit)
        slope = _dot(step, forces)
        is_rising = (slope[:, 0] > _NO_GAIN) & np.isfinite(heights)
        least = np.full_like(negligible, -np.inf)
        if count >= _USUAL_STEPS:
            least = np.maximum(heights.max(axis=1), startling)
        elif count >= _FEWEST_STEPS and is_rising.mean() < 0.1:
            least = negligible
        if not np.any(is_rising & (heights >= least[:, None])):
            break

        trial = score(points + step)
        gain = (trial.log_density - heights)[:, None]
        is_better = gain > 0
        is_telling = gain > -5 * slope  # a step that fails by little still shows the curvature
        move = np.where(is_telling, step, 0)
        fall = np.where(is_telling, forces - trial.forces, 0)
        curvature = _dot(move, fall)
        is_concave = curvature > 0
        pairs.append(_Pair(move, fall, np.where(is_concave, 1 / curvature, 0)))
        scale = np.where(
            is_concave, curvature / _dot(fall, fall), scale * np.where(is_better, 4, 1)
        )
        limit = np.where(is_better, np.fmax(limit, 3 * length), length / 4)
        points = np.where(is_better, points + step, points)
        forces = np.where(is_better, trial.forces, forces)
        heights = np.maximum(heights, trial.log_density)
    return Climbs(points, heights, ~is_rising & np.isfinite(heights))


class Peaks(NamedTuple):
    """A Normal approximation for each fit."""

    centres: Array  # (fit, dim)
    scales: Array  # (fit, dim, dim)
    heights: Array
    is_peak: Array


@np.errstate(all="ignore")
def laplace(score: Score, centres: Array) -> Peaks:
    """By differences of forces, each round along the axes that the last one found."""
    fits, dim = centres.shape
    scales = np.tile(np.eye(dim), (fits, 1, 1))
    for width in _WIDTHS:
        offsets = np.concatenate(
            [width * scales, -width * scales, np.zeros((fits, dim, 1))], axis=2
        )
        heights, forces = _at_any_number(score, centres[..., None] + offsets)
        curvature = scales.mT @ (forces[..., dim:-1] - forces[..., :dim]) / (2 * width)
        values, vectors = np.linalg.eigh(
            np.clip(np.nan_to_num(curvature + curvature.mT) / 2, -1e50, 1e50)
        )
        scales = scales @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-6))[:, None]
        pull = (scales.mT @ forces[..., -1:])[..., 0]
        distance = np.linalg.norm(pull, axis=1)
        centres = centres + np.matvec(scales, pull) / np.maximum(distance, 1)[:, None]
    is_peak = (values[:, 0] > 0) & (distance < 1) & np.isfinite(heights).all(axis=1)
    return Peaks(centres, scales, heights[:, -1] + distance**2 / 2, is_peak)


def _at_any_number(score: Score, points: Array) -> Scores:
    count = points.shape[2]
    sets = np.resize(np.arange(count), (-(-count // POINTS), POINTS))
    found = [score(points[..., some]) for some in sets]
    return Scores(
        *(np.concatenate(parts, axis=-1)[..., :count] for parts in zip(*found, strict=True))
    )
