"""How long a job has left, and telling the user when that is long.

A task's first seconds may go on compiling, so finished tasks set the pace only once there are
several. Until then it comes from inside the sampler.
"""

import logging
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from conjugacy.sampling.pace import Guess
from conjugacy.tasks.job import Task

_SLOW = 60.0  # seconds in all
_WORTH_TELLING = 20.0  # seconds left
_SETTLING = 15.0  # seconds before the user is told, in which the estimate improves
_PATIENCE = 40.0  # seconds, after which rough evidence has to do
_PATIENCE_WITHOUT_COMPILING = 3.0
_COLD_TASKS_A_LANE = 2  # one compiles the first attempt, and another the reruns
_RECENT_TASKS = 256


class Estimate(NamedTuple):
    seconds_left: float
    is_only_a_bound: bool
    """Whether it rests on nothing but the age of an unfinished task."""


class _Timing(NamedTuple):
    seconds: float
    work: int

    @property
    def rate(self) -> float:
        return self.seconds / max(1, self.work)


@dataclass
class _Running:
    task: Task
    started: float
    guess: Guess | None = None


@dataclass
class _Kind:
    """Tasks of one class, whose work is in the same units."""

    work_left: int = 0
    finished: deque[_Timing] = field(default_factory=lambda: deque(maxlen=_RECENT_TASKS))
    guessed: _Timing | None = None
    rate: float | None = None
    """Seconds for a unit of work, at the last estimate."""


class Forecast:
    def __init__(self, tasks: Iterable[Task], compiles: bool) -> None:
        self._kinds: dict[type, _Kind] = defaultdict(_Kind)
        self.tasks_left = 0
        for task in tasks:
            self._kinds[type(task)].work_left += task.work
            self.tasks_left += 1
        self.work = sum(kind.work_left for kind in self._kinds.values())
        self.busy_seconds = 0.0
        self._patience = _PATIENCE if compiles else _PATIENCE_WITHOUT_COMPILING
        self._running: dict[int, _Running] = {}
        self._start = time.time()
        self._told = 0.0
        self._lock = threading.Lock()

    @property
    def elapsed(self) -> float:
        return time.time() - self._start

    @property
    def running(self) -> int:
        return len(self._running)

    def begin(self, number: int, task: Task, started: float) -> None:
        with self._lock:
            self._running.setdefault(number, _Running(task, started))

    def hear(self, number: int, guess: Guess) -> None:
        if running := self._running.get(number):
            running.guess = guess

    def abandon(self, number: int) -> None:
        with self._lock:
            self._running.pop(number, None)

    def finish(self, number: int, task: Task, seconds: float) -> None:
        with self._lock:
            self._running.pop(number, None)
            kind = self._kinds[type(task)]
            kind.work_left -= task.work
            kind.finished.append(_Timing(seconds, task.work))
            self.tasks_left -= 1
            self.busy_seconds += seconds

    def seconds_for(self, task: Task) -> float:
        rate = self._kinds[type(task)].rate
        return math.inf if rate is None else rate * max(1, task.work)

    def quickest_rates(self) -> dict[type, float]:
        return {
            name: min(timing.rate for timing in kind.finished)
            for name, kind in self._kinds.items()
            if kind.finished
        }

    def seconds_at(self, rates: dict[type, float]) -> float:
        """For the work that is left, on one core."""
        return sum(rate * self._kinds[name].work_left for name, rate in rates.items())

    def estimate(self, lanes: int) -> Estimate:
        """With so many tasks running at a time."""
        now = time.time()
        is_impatient = self.elapsed > self._patience
        with self._lock:
            done_already = longest = 0.0
            for running in self._running.values():
                guess = running.guess
                if guess and (guess.is_firm or is_impatient):
                    kind = self._kinds[type(running.task)]
                    kind.guessed = _Timing(guess.seconds, running.task.work)
                    left = max(0, guess.ends_at - now)
                    done_already += guess.seconds - left
                    longest = max(longest, left)
            for kind in self._kinds.values():
                kind.rate = _rate(kind, lanes, is_impatient)
            rates = {name: kind.rate or 0.0 for name, kind in self._kinds.items()}
            known = self.seconds_at(rates) - done_already
            by_age = self._rates_by_age(now)
            in_hand = [each.task for each in self._running.values()]
            at_least = self.seconds_at(by_age)
            at_least -= sum(by_age.get(type(task), 0) * task.work for task in in_hand)
            side_by_side = max(1, min(lanes, self.tasks_left))
        left = max((known + at_least) / side_by_side, longest)
        return Estimate(left, is_only_a_bound=bool(by_age) and at_least >= known)

    def _rates_by_age(self, now: float) -> dict[type, float]:
        """For tasks that have run long with no word from a sampler."""
        return {
            type(each.task): _Timing(now - each.started, each.task.work).rate
            for each in reversed(self._running.values())
            if now - each.started > self._patience and self._kinds[type(each.task)].rate is None
        }

    def tell_if_slow(self, estimate: Estimate, lanes: int) -> None:
        """Once, and again whenever the time in all has doubled."""
        elapsed = self.elapsed
        left = estimate.seconds_left
        in_all = elapsed + left
        is_news = in_all > max(_SLOW, 2 * self._told) and left > _WORTH_TELLING
        is_unknown = estimate.is_only_a_bound and elapsed > _PATIENCE and not self._told
        if elapsed < _SETTLING or not (is_news or is_unknown):
            return
        self._told = in_all
        logger = logging.getLogger("conjugacy")
        if estimate.is_only_a_bound:
            logger.warning(
                "This may be slow: a piece of the work is still unfinished after %s.%s",
                _duration(elapsed),
                f" If the rest is like it, expect at least {_duration(left)} more." if left else "",
            )
        else:
            cores = min(lanes, self.tasks_left)
            logger.warning(
                "This will be slow: expect about %s more on %s, and longer if fits need longer "
                "runs.",
                _duration(left),
                "1 core" if cores <= 1 else f"{cores} cores",
            )


def _rate(kind: _Kind, lanes: int, is_impatient: bool) -> float | None:
    quickest_first = sorted(kind.finished, key=lambda timing: timing.rate)
    warm = quickest_first[: -_COLD_TASKS_A_LANE * lanes]
    if warm:
        return _Timing(sum(each.seconds for each in warm), sum(each.work for each in warm)).rate
    if is_impatient and len(quickest_first) > (lanes if kind.guessed else 0):
        return quickest_first[0].rate
    return kind.guessed.rate if kind.guessed else None


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours"
