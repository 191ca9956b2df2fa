"""Look for each fit's modes, by climbing from all over the prior. No search can be sure.

It follows the warm-up, in whose coordinates a climb is short. Most often every climb ends on the
peak beneath the chains, and nothing more is done.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
import scipy

from conjugacy.sampling.hmc.chains import POINTS, Chains, Runner, at_rest, far
from conjugacy.sampling.hmc.climbing import Climbs, Score, climb, climb_roughly, laplace
from conjugacy.sampling.hmc.folding import Folds
from conjugacy.sampling.hmc.metric import Metric
from conjugacy.sampling.jax_density import JaxDensity, Terms
from conjugacy.sampling.runtime import QUICKEST_TO_COMPILE
from conjugacy_models.checks import Array

MOST_MEASURED = 100  # unknowns; beyond this a mode's shape is taken to be that of the chains

_MOST_FOLDED = 8
_FEW_UNKNOWNS = 20
_FEWEST_ROUNDS = {1: 6, 2: 3, 3: 2, 4: 2}  # by the number of unknowns
_QUIET_ROUNDS = 3  # once a fit has several modes, this many in a row must find no other
_MOST_ROUNDS = 16
_OWN_CLIMBS = 4
_FARTHEST = 1e30
_MOST_PEAKS = 32
_MOST_FALSE_PEAKS = 3
_SAME_POINT = 0.5  # in sd
_LEAST_WEIGHT = 1e-3
_NO_WEIGHT = -1e4  # its logarithm, which is finite so that gradients are


class Mode(NamedTuple):
    """Roughly a Normal, in the chains' whitened coordinates."""

    centre: Array
    scale: Array | None
    log_mass: float


class Modes(NamedTuple):
    weighty: list[Mode]
    """The heaviest first. It is empty if the chains' own hill is the only one."""
    are_all: bool
    """Whether the search had stopped finding more."""

    @property
    def can_be_folded(self) -> bool:
        is_few = 1 < len(self.weighty) <= _MOST_FOLDED
        return is_few and self.are_all and self.weighty[0].scale is not None

    @property
    def weights(self) -> Array:
        return scipy.special.softmax([mode.log_mass for mode in self.weighty])


class HeadStart(NamedTuple):
    chains: Chains
    ends: Array
    """Of all the rough climbs, in the model's own coordinates, with shape (fit, dim, point)."""


def head_start(runner: Runner, chains: Chains, prior: Array) -> HeadStart:
    """New chains move to the highest ends of rough climbs, their own among them.

    A full climb could end in the neck of a funnel, which is high but holds no mass.
    """
    count = chains.positions.shape[2]
    points, heights, _ = _rough_climbs(runner, chains, prior, min(count, _OWN_CLIMBS))
    order = np.argsort(-heights, axis=1)[:, np.arange(count) % _OWN_CLIMBS]
    highest = chains.metric.whiten(np.take_along_axis(points, order[:, None], axis=2))
    is_possible = np.isfinite(np.take_along_axis(heights, order, axis=1))
    moved = chains._replace(positions=np.where(is_possible[:, None], highest, chains.positions))
    # The highest come first, since the chains stand in for them when the climbs go on.
    points = np.take_along_axis(points, np.argsort(-heights, axis=1)[:, None], axis=2)
    if centring := runner.kernel.centring:
        points = np.asarray(centring.to_model(points, chains.terms))
    return HeadStart(moved, points)


def find_modes(runner: Runner, chains: Chains, prior: Array, begun: Array) -> list[Modes]:
    """`prior` has points of the model's prior, and `begun` the ends of the `head_start`."""
    fits, dim, count = chains.positions.shape
    whitening = chains.metric
    score = runner.scorer(chains)
    surveys = [_Survey(dim, heights) for heights in runner.log_density(chains)]
    negligible = np.array([survey.negligible_height for survey in surveys])
    startling = np.array([survey.typical_height + far(dim) for survey in surveys])
    # With few unknowns a mode's basin may be a small part of the prior, and climbs are short.
    needed = np.full(fits, _FEWEST_ROUNDS.get(dim, 1))
    own = min(count, _OWN_CLIMBS)
    home = whitening.unwhiten(chains.positions[..., :own])
    for rounds in range(1, _MOST_ROUNDS + 1):
        if rounds == 1:
            points = _from_model(runner, chains, begun)
        else:
            points = _rough_climbs(runner, chains, prior, own=0).points
        points[..., :own] = home[..., :own]
        if rounds % 2 == 0:  # the chains' metric may suit only their own hill, or none
            points = climb(_unwhitened_scorer(runner, chains), points, negligible, startling).points
        climbs = climb(score, whitening.whiten(points), negligible, startling)
        known = [survey.tally() for survey in surveys]
        _survey(score, climbs, own, surveys)
        # The chains' own climbs get a second round, if they need it.
        home = whitening.unwhiten(climbs.points[..., :own])
        if rounds == 1 and not climbs.has_arrived[:, :own].all():
            needed = np.maximum(needed, 2)
        else:
            own = 0
        has_news = np.array(
            [survey.tally() > old for survey, old in zip(surveys, known, strict=True)]
        )
        needed[has_news] = np.maximum(needed[has_news], rounds + _QUIET_ROUNDS)
        if rounds >= needed.max():
            break
    return [survey.modes(last <= rounds) for survey, last in zip(surveys, needed, strict=True)]


def _from_model(runner: Runner, chains: Chains, points: Array) -> Array:
    if centring := runner.kernel.centring:
        points = np.asarray(centring.from_model(points, chains.terms))
    return np.clip(np.nan_to_num(points), -_FARTHEST, _FARTHEST)


def _unwhitened_scorer(runner: Runner, chains: Chains) -> Score:
    zeros = np.zeros_like(chains.metric.centre)
    return runner.scorer(chains._replace(metric=Metric.diagonal(zeros, zeros + 1)))


def _rough_climbs(runner: Runner, chains: Chains, prior: Array, own: int) -> Climbs:
    """Unwhitened. Half start in the prior, a quarter beyond it, and a quarter around the chains.

    The first `own` of them give way to the chains themselves.
    """
    rng = runner.rng
    whitening = chains.metric
    fits, dim, _ = chains.positions.shape
    quarter = POINTS // 4
    points = prior[rng.integers(len(prior), size=(fits, POINTS))].swapaxes(1, 2)
    middle = np.median(prior, axis=0)[:, None]
    widening = 10 ** rng.random((fits, 1, quarter))
    points[..., :quarter] = middle + widening * (points[..., :quarter] - middle)
    points = _from_model(runner, chains, points)
    reach = 3 * 100 ** rng.random((fits, 1, quarter))
    points[..., -quarter:] = whitening.unwhiten(reach * rng.standard_normal((fits, dim, quarter)))
    points = points[..., rng.permutation(POINTS)]
    points[..., :own] = whitening.unwhiten(chains.positions[..., :own])
    sizes = np.abs(points - whitening.centre[..., None]) / 10 + whitening.sds[..., None] / 2
    return climb_roughly(_unwhitened_scorer(runner, chains), points, sizes)


class _Peak(NamedTuple):
    centre: Array
    scale: Array | None
    height: float

    @property
    def mode(self) -> Mode:
        log_volume = 0 if self.scale is None else np.linalg.slogdet(self.scale).logabsdet
        return Mode(self.centre, self.scale, self.height + log_volume)

    def distances(self, points: Array) -> Array:
        """In its own sd, for points of shape (dim, point)."""
        offsets = points - self.centre[:, None]
        if self.scale is None:  # a climb in so many dimensions ends only near its peak
            return np.linalg.norm(offsets, axis=0) / np.sqrt(len(offsets))
        return np.linalg.norm(np.linalg.solve(self.scale, offsets), axis=0)

    def is_top_of(self, points: Array, heights: Array) -> Array:
        return (self.distances(points) < 1) & (heights < self.height + 1)

    def is_same_as(self, other: "_Peak") -> bool:
        """A spike may stand on the shoulder of a broad peak, so both must agree."""
        gaps = [self.distances(other.centre[:, None]), other.distances(self.centre[:, None])]
        return bool(np.max(gaps) < 1)


@dataclass
class _Survey:
    """What is known of one fit's posterior."""

    dim: int
    chain_heights: Array
    home: Array = field(init=False)
    """Where the chains' own climbs ended, with shape (dim, chain)."""
    home_heights: Array = field(init=False)
    peaks: list[_Peak] = field(default_factory=list)
    false_peaks: int = 0
    """In this round."""

    @property
    def typical_height(self) -> float:
        return float(self.chain_heights.mean())

    @property
    def negligible_height(self) -> float:
        """The margin is wide, because a low peak is a heavy one if it is broad."""
        return self.typical_height - 12 - 2 * min(self.dim, MOST_MEASURED)

    def tally(self) -> tuple[float, int]:
        """It rises when a better mode is found, or another weighty one, or the first other peak."""
        weighty = self.weighty()
        if len(weighty) < 2 and len(self.peaks) < 2 and len(self._homes()) == len(self.peaks):
            return -np.inf, 0
        return weighty[0].log_mass, len(weighty)

    def _is_above_a_chain(self, height: float) -> bool:
        """By more than a peak stands above the draws around it."""
        return bool(height > self.chain_heights.min() + far(self.dim))

    def unexplained(self, points: Array, heights: Array, has_arrived: Array) -> Array:
        """The climbs that may have reached a new peak."""
        if len(self.peaks) >= _MOST_PEAKS or self.false_peaks >= _MOST_FALSE_PEAKS:
            return np.zeros_like(has_arrived)
        is_new = has_arrived & (heights > self.negligible_height)
        for peak in self.peaks:
            is_new &= ~peak.is_top_of(points, heights)
        if not self.peaks and not self._is_above_a_chain(heights.max()):
            gaps = np.linalg.norm(points[:, is_new] - self.home[:, :1], axis=0)
            is_new &= np.any(gaps > _SAME_POINT)
        return is_new

    def add(self, peak: _Peak) -> None:
        if any(peak.is_same_as(other) for other in self.peaks):
            self.false_peaks += 1
        else:
            self.peaks.append(peak)

    def _homes(self) -> list[_Peak]:
        return [peak for peak in self.peaks if peak.is_top_of(self.home, self.home_heights).any()]

    def weighty(self) -> list[Mode]:
        if not self.peaks:
            return []
        modes = [peak.mode for peak in self.peaks]
        if not self._homes():  # as in a funnel, which has no peak
            scale = np.eye(self.dim) if self.dim <= MOST_MEASURED else None
            bulk = Mode(np.zeros(self.dim), scale, self.typical_height + self.dim / 2)
            radius = np.sqrt(self.dim) + 3
            modes = [bulk, *(mode for mode in modes if np.linalg.norm(mode.centre) > radius)]
        modes.sort(key=lambda mode: -mode.log_mass)
        return [m for m in modes if m.log_mass - modes[0].log_mass > np.log(_LEAST_WEIGHT)] or modes

    def modes(self, are_all: bool) -> Modes:
        weighty = self.weighty()
        if len(weighty) == 1:
            homes = [peak.centre for peak in self._homes()] or [np.zeros(self.dim)]
            is_home = all(np.array_equal(centre, weighty[0].centre) for centre in homes)
            if is_home and not any(self._is_above_a_chain(peak.height) for peak in self._homes()):
                return Modes([], are_all=True)
        return Modes(weighty, are_all and len(self.peaks) < _MOST_PEAKS)


def _survey(score: Score, climbs: Climbs, own: int, surveys: list[_Survey]) -> None:
    """Measure the highest unexplained end of a climb in each fit, until none is left."""
    points, heights, has_arrived = climbs
    fits, dim, _ = points.shape
    for fit, survey in enumerate(surveys if own else []):
        survey.home, survey.home_heights = points[fit, :, :own], heights[fit, :own]
    for survey in surveys:
        survey.false_peaks = 0
    waiting = has_arrived
    while True:
        waiting = np.array(list(map(_Survey.unexplained, surveys, points, heights, waiting)))
        if not waiting.any():
            return
        chosen = np.argmax(np.where(waiting, heights, -np.inf), axis=1)
        centres = points[np.arange(fits), :, chosen]
        shapes = laplace(score, centres) if dim <= MOST_MEASURED else None
        for fit in np.flatnonzero(waiting.any(axis=1)).tolist():
            if shapes is None:
                surveys[fit].add(_Peak(centres[fit], None, heights[fit, chosen[fit]]))
            elif shapes.is_peak[fit]:
                surveys[fit].add(
                    _Peak(shapes.centres[fit], shapes.scales[fit], shapes.heights[fit])
                )
            else:
                surveys[fit].false_peaks += 1
        waiting &= np.linalg.norm(points - centres[..., None], axis=1) > 1e-3 * _SAME_POINT


# What is done about them


def values_at(density: JaxDensity, chains: Chains, modes: Modes) -> Array:
    """The model's variables at each mode of a single fit, with shape (mode, value)."""
    centres = np.stack([mode.centre for mode in modes.weighty], axis=1)
    (positions,) = chains.metric.unwhiten(centres[None])
    terms = jax.tree.map(lambda array: array[0], chains.terms)
    return np.array([_constrain(density.constrain, position, terms) for position in positions.T])


@partial(jax.jit, static_argnums=0, compiler_options=QUICKEST_TO_COMPILE)
def _constrain(constrain: Callable[..., jax.Array], position: Array, terms: Terms) -> jax.Array:
    return constrain(position, terms)


def _unwhitened(whitening: Metric, modes: list[Mode]) -> tuple[Array, Array]:
    """The centre and scale of one mode of each fit."""
    centres = whitening.unwhiten(np.array([mode.centre for mode in modes])[..., None])[..., 0]
    if modes[0].scale is None:
        return centres, whitening.sds[..., None]
    scales = whitening.unwhiten(np.array([mode.scale for mode in modes]))
    return centres, scales - whitening.centre[..., None]


def in_heaviest(chains: Chains, found: list[Modes], rng: np.random.Generator) -> Chains:
    """Chains at rest on each fit's heaviest mode."""
    centres, scales = _unwhitened(chains.metric, [modes.weighty[0] for modes in found])
    whitening = Metric.diagonal(centres, np.linalg.norm(scales, axis=2))
    return at_rest(chains.terms, whitening, rng.uniform(-0.1, 0.1, chains.positions.shape))


def room_for(found: list[Modes]) -> int:
    """Each number of modes is compiled anew, and spare room costs little with few unknowns."""
    if found[0].weighty[0].centre.size <= _FEW_UNKNOWNS:
        return _MOST_FOLDED
    return max(len(modes.weighty) for modes in found)


def in_folds(chains: Chains, found: list[Modes], rng: np.random.Generator) -> Chains:
    """Chains at rest for the `folded` density. A fit with fewer modes repeats its first."""
    fits, dim, count = chains.positions.shape
    room = room_for(found)
    log_weights = np.full((fits, room), _NO_WEIGHT)
    places = []
    for fit, modes in enumerate(found):
        log_weights[fit, : len(modes.weighty)] = np.log(modes.weights)
    for index in range(room):
        chosen = [m.weighty[index if index < len(m.weighty) else 0] for m in found]
        places.append(_unwhitened(chains.metric, chosen))
    centres, scales = (np.stack(parts, axis=1) for parts in zip(*places, strict=True))
    log_volumes = np.linalg.slogdet(scales).logabsdet
    # A light mode is proposed more often than its weight says, since that may be too low.
    log_chances = scipy.special.log_softmax(log_weights / 2, axis=1)
    above = np.cumsum(np.exp(log_chances)[:, :0:-1], axis=1)[:, ::-1]
    thresholds = -scipy.special.ndtri(above)
    inverses = np.linalg.inv(scales)
    folds = Folds(centres, scales, inverses, log_volumes, log_weights, log_chances, thresholds)
    whitening = Metric.diagonal(np.zeros((fits, dim)), np.ones((fits, dim)))
    return at_rest([chains.terms, folds], whitening, rng.standard_normal((fits, dim + 1, count)))
