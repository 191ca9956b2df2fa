"""The chains of a batch of fits, as NumPy holds them, and how far and how hard they are run."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from conjugacy.sampling import pace
from conjugacy.sampling.hmc.kernel import Kernel, Noise, Progress, Steps, Trace
from conjugacy.sampling.hmc.metric import Metric
from conjugacy.sampling.hmc.whitened import Posteriors
from conjugacy.sampling.jax_density import Terms
from conjugacy.sampling.problem import Draws
from conjugacy_models.checks import Array
from conjugacy_models.numerics.arrays import batch_slices

FEWEST_STEPS = 2
POINTS = 16
"""How many points of each fit are scored at once, apart from its chains."""
QUARTER_TURN = np.pi / 2

_STRETCH = 50  # iterations a compiled call, few enough that their noise stays in the cache
_JUMPS = 2  # proposals an iteration, for a posterior that may have several modes
_SHORTEST_PIECE = 250  # of a chain that copies share
_POINTS_A_SET = 4
_NUDGE = 1e-4  # in sd
_TOLERATED_ERROR = 0.3  # in a force, whose length is 1 for each unknown of a standard Normal


class Chains(NamedTuple):
    """Fits lie along the first axis of every array."""

    terms: Terms
    metric: Metric
    positions: Array  # (fit, dim, chain), whitened
    step_size: Array
    duration: Array
    """How long a trajectory should last. A quarter turn suits a standard Normal."""

    def take(self, index: Array | slice) -> "Chains":
        return jax.tree.map(lambda array: array[index], self)


def at_rest(terms: Terms, whitening: Metric, positions: Array) -> Chains:
    """Chains that are yet to be tuned."""
    ones = np.ones(len(positions))
    return Chains(terms, whitening, positions, step_size=0.3 * ones, duration=QUARTER_TURN * ones)


def far(dim: int) -> int:
    """A gap in log density that chance does not open between two draws from a posterior."""
    return 10 + dim


class Scores(NamedTuple):
    log_density: Array  # (fit, point)
    forces: Array  # (fit, dim, point)


class Window(NamedTuple):
    """Some warm-up: the chains after it, and what they saw, as (fit, dim, draw)."""

    chains: Chains
    positions: Array
    forces: Array
    log_density: Array  # (fit, chain), at the end


class Effort(NamedTuple):
    """How hard one attempt at a fit tries."""

    target_accept: float
    duration: float
    """In multiples of what warm-up finds to be enough."""
    jitter: float
    most_steps: int
    most_warm_up_steps: int


# A skewed posterior needs many small steps: its wall sets their size, and its long tail the
# distance to cover. Long trajectories vary more, so that they do not resonate.
_BY_ATTEMPT = (
    Effort(target_accept=0.9, duration=1.0, jitter=0.3, most_steps=16, most_warm_up_steps=4),
    Effort(target_accept=0.95, duration=2.0, jitter=1.0, most_steps=32, most_warm_up_steps=12),
    Effort(target_accept=0.98, duration=2.5, jitter=1.0, most_steps=64, most_warm_up_steps=36),
    Effort(target_accept=0.99, duration=3.0, jitter=1.0, most_steps=128, most_warm_up_steps=90),
    Effort(target_accept=0.99, duration=4.0, jitter=1.0, most_steps=300, most_warm_up_steps=300),
)


def effort_of(attempt: int) -> Effort:
    return _BY_ATTEMPT[min(attempt, len(_BY_ATTEMPT) - 1)]


def steps_needed(chains: Chains) -> Array:
    """For each fit, how many steps of its tuned size make up its trajectory."""
    turn_a_step = 2 * np.arctan(chains.step_size / 2)
    return chains.duration / np.maximum(turn_a_step, 1e-12)


def size_to_turn(angle: Array) -> Array:
    """The step that turns a standard Normal's orbit by this angle, up to a quarter turn."""
    return 2 * np.tan(np.minimum(angle, np.pi / 2) / 2)


class _Stretch(NamedTuple):
    iterations: int
    posteriors: Posteriors
    progress: Progress
    trace: Trace


def _fits_last(array: Array) -> Array:
    return array.transpose(*range(1, array.ndim), 0)


def _positions(progress: Progress) -> Array:
    return np.moveaxis(np.asarray(progress.state.position), -1, 0)


def _posteriors(chains: Chains) -> Posteriors:
    return jax.tree.map(_fits_last, Posteriors(chains.terms, chains.metric))


class Runner:
    """Runs the kernel on any batch of one problem's fits."""

    def __init__(
        self, kernel: Kernel, rng: np.random.Generator, *, unimodal: bool, precise: bool
    ) -> None:
        self.kernel = kernel
        self.rng = rng
        self._proposals = 1 if unimodal else 1 + _JUMPS
        self._always_precise = precise

    def _start(self, chains: Chains, posteriors: Posteriors, precise: bool) -> Progress:
        positions = _fits_last(chains.positions)
        return self.kernel.start(positions, posteriors, chains.step_size, precise)

    def _needs_precision(self, chains: Chains, posteriors: Posteriors) -> bool:
        """Whether some fit's forces, in single precision, miss the slope of its density."""
        if self._always_precise:
            return True
        direction = self.rng.standard_normal(chains.positions.shape)
        ends = [
            chains._replace(positions=chains.positions + n * direction) for n in (_NUDGE, -_NUDGE)
        ]
        ahead, behind = (self._start(end, posteriors, precise=False).state for end in ends)
        with np.errstate(all="ignore"):
            slope = np.subtract(ahead.logdensity, behind.logdensity) / (2 * _NUDGE)
            force = np.add(ahead.logdensity_grad, behind.logdensity_grad) / 2
            error = np.abs(slope - np.sum(force * _fits_last(direction), axis=0))
            is_wrong = error > _TOLERATED_ERROR * np.maximum(1, np.linalg.norm(force, axis=0) / 2)
        return bool(np.any(is_wrong.mean(axis=0) > 0.5))

    def log_density(self, chains: Chains) -> Array:
        """With shape (fit, chain)."""
        progress = self._start(chains, _posteriors(chains), self._always_precise)
        return np.asarray(progress.state.logdensity).T

    def scorer(self, chains: Chains) -> Callable[[Array], Scores]:
        """For whitened points of shape (fit, dim, `POINTS`)."""
        posteriors = self.kernel.to_device(_posteriors(chains))
        fits, dim, _ = chains.positions.shape

        def score(points: Array) -> Scores:
            sets = points.reshape(fits, dim, -1, _POINTS_A_SET).transpose(2, 1, 3, 0)
            state = self.kernel.score(sets, posteriors)
            heights = np.asarray(state.logdensity).reshape(POINTS, fits).T
            forces = np.asarray(state.logdensity_grad).transpose(3, 1, 0, 2)
            return Scores(
                np.where(heights < np.inf, heights, -np.inf), forces.reshape(points.shape)
            )

        return score

    def _noise(self, iterations: int, dim: int, chains: int, fits: int) -> Noise:
        normal = np.empty((_STRETCH, self._proposals, dim, chains, fits))
        uniform = np.empty((_STRETCH, self._proposals, chains, fits))
        self.rng.standard_normal(out=normal[:iterations])
        self.rng.random(out=uniform[:iterations])
        return Noise(normal, uniform, self.rng.random((_STRETCH, self._proposals, chains, 1)))

    def _stretches(self, chains: Chains, steps: Steps, length: int) -> Iterator[_Stretch]:
        gradients = length * steps.leapfrogs
        posteriors, steps = self.kernel.to_device((_posteriors(chains), steps))
        precise = self._needs_precision(chains, posteriors)
        progress = self._start(chains, posteriors, precise)
        for stretch in pace.window(batch_slices(length, _STRETCH), gradients):
            iterations = stretch.stop - stretch.start
            noise = self._noise(iterations, *progress.state.position.shape)
            progress, trace = self.kernel.advance(
                progress, posteriors, steps, noise, iterations, precise
            )
            yield _Stretch(iterations, posteriors, progress, trace)

    def adapt(self, chains: Chains, steps: Steps, length: int, kept: int) -> Window:
        """Tune the step size for `length` iterations, and keep the last `kept` of them."""
        stretches = list(self._stretches(chains, steps, length))
        progress = stretches[-1].progress
        positions = [np.asarray(each.trace.positions)[: each.iterations] for each in stretches]
        forces = [np.asarray(each.trace.forces)[: each.iterations] for each in stretches]

        def pooled(parts: list[Array]) -> Array:
            by_fit = np.concatenate(parts)[length - kept :].transpose(3, 1, 0, 2)
            return by_fit.reshape(*by_fit.shape[:2], kept * by_fit.shape[-1])

        tuned = np.exp(np.asarray(progress.adaptation.log_step_size_avg))
        moved = chains._replace(
            positions=_positions(progress),
            step_size=np.minimum(tuned, steps.size),
        )
        log_density = np.asarray(progress.state.logdensity).T
        return Window(moved, pooled(positions), pooled(forces), log_density)

    def draw(self, chains: Chains, steps: Steps, every: int, into: Draws, rows: Array) -> Chains:
        """Keep one iteration in `every`, in these rows of `into`.

        Any further fits of the batch repeat those, and share out the length of their chains.
        """
        length = into.values.shape[2]
        copies = _useful_copies(len(chains.positions) // rows.size, length)
        if copies > 1:  # they must first move apart
            (parting,) = self._stretches(chains, steps, _STRETCH)
            chains = chains._replace(positions=_positions(parting.progress))
        done = 0
        for stretch in self._stretches(chains, steps, every * length // copies):
            count = stretch.iterations // every
            drawn = self.kernel.values(stretch.trace.positions, stretch.posteriors, every)
            values = np.asarray(drawn).transpose(3, 2, 0, 1)
            flags = np.asarray(stretch.trace.diverging)
            diverging = flags.reshape(-1, every, *flags.shape[1:]).any(axis=1).T
            for copy in range(copies):
                own = slice(copy * rows.size, (copy + 1) * rows.size)
                first = copy * length // copies + done
                into.values[rows, :, first : first + count] = values[own, :, :count]
                into.diverging[rows, :, first : first + count] = diverging[own, :, :count]
            done += count
        return chains._replace(positions=_positions(stretch.progress))


def most_copies(length: int) -> int:
    """That can share out the draws of one chain."""
    return max(1, length // _SHORTEST_PIECE)


def _useful_copies(available: int, length: int) -> int:
    most = min(available, most_copies(length))
    return max([1, *(copies for copies in range(2, most + 1) if length % copies == 0)])
