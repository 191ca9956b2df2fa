"""Run a job's tasks, hand on their results in order, and carry on from saved work."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import cast

from threadpoolctl import threadpool_limits

from conjugacy.storage.folder import digest
from conjugacy.storage.results import library_versions
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.tasks.dispatch import Dispatcher
from conjugacy.tasks.forecast import Forecast
from conjugacy.tasks.job import Job, Outcome, Progress, SavableTask, Task, Where

_FEWEST_AHEAD = 256  # tasks in hand at once, which bounds memory
_AHEAD_A_LANE = 8


def saved_key(task: Task) -> str:
    """Other library versions may give other numbers, so their work is kept apart."""
    return digest(cast(SavableTask, task).key, library_versions())


def run_in_order[T: Task](
    job: Job[T],
    where: Where,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
) -> Generator[tuple[T, Arrays]]:
    """Results come in the tasks' order, so that sums do not depend on who finished first.

    With `saved`, each task must be a `SavableTask`.
    """
    forecast = Forecast(
        (task for task in job.tasks() if saved is None or saved_key(task) not in saved),
        compiles=bool(job.samplers),
    )
    # BLAS rounds differently with more threads, so it has one here as it has in a worker.
    with threadpool_limits(1, "blas"), closing(Dispatcher(job, where, forecast)) as dispatcher:
        queue = _Queue[T](dispatcher, saved, progress, forecast.work)
        for task in job.tasks():
            queue.start(task)
            yield from queue.drain(down_to=max(_FEWEST_AHEAD, _AHEAD_A_LANE * dispatcher.lanes))
        yield from queue.drain(down_to=0)


@dataclass
class _InHand[T: Task]:
    number: int
    task: T
    outcome: Outcome | None


class _Queue[T: Task]:
    """Tasks that have been started, and whose results have not yet been handed on."""

    def __init__(
        self, dispatcher: Dispatcher, saved: SavedWork | None, progress: Progress | None, work: int
    ) -> None:
        self._dispatcher = dispatcher
        self._saved = saved
        self._progress = progress
        self._work = work
        self._done = 0
        self._started = 0
        self._in_order: deque[_InHand[T]] = deque()

    def start(self, task: T) -> None:
        arrays = self._saved.get(saved_key(task)) if self._saved else None
        outcome = None if arrays is None else Outcome(arrays)
        if outcome is None:
            self._dispatcher.submit(self._started, task)
        self._in_order.append(_InHand(self._started, task, outcome))
        self._started += 1

    def drain(self, down_to: int) -> Iterator[tuple[T, Arrays]]:
        """Hand on the results that are ready, and wait for more while too many are in hand."""
        while self._in_order:
            first = self._in_order[0]
            if first.outcome:
                self._in_order.popleft()
                yield first.task, first.outcome.arrays
            elif len(self._in_order) > down_to:
                number, outcome = self._dispatcher.next_finished()
                self._record(self._in_order[number - first.number], outcome)
            else:
                return

    def _record(self, finished: _InHand[T], outcome: Outcome) -> None:
        finished.outcome = outcome
        if self._saved:
            self._saved.put(saved_key(finished.task), outcome.arrays)
        self._done += finished.task.work
        if self._progress:
            self._progress(self._done, max(self._work, self._done))
