"""How long a task's fits will take, judged from inside the sampler before any has finished.

A sampler calls the functions here. They do nothing unless a `Meter` is listening, and they never
touch its random numbers.
"""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from conjugacy.sampling.problem import Run

_USUAL_STEPS = 3  # gradients an iteration
_TIMINGS = 3
_SLOW_GRADIENT = 0.05  # seconds, far above what a call and a busy thread beside it add
_WINDOWS_TO_JUDGE = 4  # the first of them include compiling
_SECONDS_TO_JUDGE = 1.0


class Guess(NamedTuple):
    seconds: float
    """For the whole task, without compiling."""
    ends_at: float
    """By `time.time`, which other processes share."""
    is_firm: bool


class Stopped(BaseException):
    """Ends a task in another thread, which Ctrl-C does not reach."""


class Meter:
    """It follows one task of so many fits, and reports each new guess."""

    def __init__(
        self, fits: int, report: Callable[[Guess], None], stop: threading.Event | None = None
    ) -> None:
        self._fits = fits
        self._report = report
        self._stop = stop
        # For a sampler that counts gradients
        self._seconds_a_gradient = math.inf
        self._expected = 0.0
        self._spent = 0
        self._windows = 0
        self._last_window = (0.0, 0)
        # For one that goes fit by fit
        self._first_step_at: float | None = None
        self._fitted = 0.0

    def check(self) -> None:
        if self._stop and self._stop.is_set():
            raise Stopped

    def time_gradient(self, evaluate: Callable[[], object], width: int, run: Run) -> None:
        if self._expected:
            return
        self._expected = math.ceil(self._fits / width) * (run.tune + run.draws) * _USUAL_STEPS
        for _ in range(_TIMINGS):
            start = time.perf_counter()
            evaluate()
            self._seconds_a_gradient = min(self._seconds_a_gradient, time.perf_counter() - start)
        self._guess_by_gradients(0)

    def begin_window(self, gradients: int) -> None:
        """Each timing also holds other work, so the quickest is the best."""
        now = time.perf_counter()
        then, before = self._last_window
        if before:
            self._seconds_a_gradient = min(self._seconds_a_gradient, (now - then) / before)
            self._spent += before
            self._windows += 1
        self._last_window = (now, gradients)
        if self._expected:
            self._guess_by_gradients(gradients)

    def _guess_by_gradients(self, begun: int) -> None:
        each = self._seconds_a_gradient
        left = max(self._expected - self._spent, begun)
        is_firm = each >= _SLOW_GRADIENT or self._windows >= _WINDOWS_TO_JUDGE
        self._report(Guess(each * (self._spent + left), time.time() + each * left, is_firm))

    def step(self, share_of_a_fit: float) -> None:
        """The first step may include compiling, so the clock starts after it."""
        now = time.perf_counter()
        if self._first_step_at is None:
            self._first_step_at = now
            return
        self._fitted += share_of_a_fit
        elapsed = now - self._first_step_at
        if elapsed >= _SECONDS_TO_JUDGE:
            seconds = elapsed * max(1, self._fits / self._fitted)
            self._report(Guess(seconds, time.time() + seconds - elapsed, is_firm=True))


_METER: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metering(meter: Meter) -> Iterator[None]:
    token = _METER.set(meter)
    try:
        yield
    finally:
        _METER.reset(token)


def is_in_a_task() -> bool:
    return _METER.get() is not None


def time_gradient(evaluate: Callable[[], object], width: int, run: Run) -> None:
    """`evaluate` is compiled already, and waits for one gradient of a batch of `width` fits."""
    if meter := _METER.get():
        meter.time_gradient(evaluate, width, run)


def window[T](stretches: Iterable[T], gradients: int) -> Iterator[T]:
    """For a loop of compiled calls, which take so many gradients of the batch in all."""
    meter = _METER.get()
    if meter:
        meter.begin_window(gradients)
    for stretch in stretches:
        if meter:
            meter.check()
        yield stretch


def counted[T](steps: Iterable[T], a_fit: int = 1) -> Iterator[T]:
    """For a loop over fits, or over the steps of which one fit has `a_fit`."""
    meter = _METER.get()
    for step in steps:
        yield step
        if meter:
            meter.step(1 / a_fit)
