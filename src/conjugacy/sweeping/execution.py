"""Run tasks on an executor, saving each as it ends and skipping those already saved."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import cloudpickle

from conjugacy.sampling.registry import Sampler
from conjugacy.storage.folder import digest
from conjugacy.storage.results import library_versions
from conjugacy.storage.work import Arrays, SavedWork

_AHEAD = 256  # tasks in hand at once, which bounds memory
MOST_THREADS = 8  # the Python between compiled calls holds the GIL

type Progress = Callable[[int, int], None]
"""Called with the work done in this run, and the work that it had to do."""


class Task(Protocol):
    @property
    def key(self) -> str:
        """A digest of everything that its result depends on."""

    @property
    def work(self) -> int:
        """Its share of the progress, such as its number of replications."""

    def __call__(self) -> Arrays: ...


def saved_key(task: Task) -> str:
    """Other library versions may give other numbers, so their work is kept apart."""
    return digest(task.key, library_versions())


def executor_for(
    sampler: Sampler | None, given: futures.Executor | None, most_threads: int = MOST_THREADS
) -> AbstractContextManager[futures.Executor | None]:
    """The user's executor, or else threads for a sampler that gains by them."""
    if given is None and sampler and sampler.entry.threads:
        return futures.ThreadPoolExecutor(min(available_cores(), most_threads))
    return nullcontext(given)


def progress_reporter(
    tasks: Iterable[Task], saved: SavedWork | None, progress: Progress
) -> Callable[[Task], None]:
    """An `on_done` for `run_in_order`."""
    to_do = sum(task.work for task in tasks if saved is None or saved_key(task) not in saved)
    done = 0

    def report(task: Task) -> None:
        nonlocal done
        done += task.work
        progress(done, to_do)

    return report


def run_in_order[T: Task](
    tasks: Iterable[T],
    executor: futures.Executor | None,
    saved: SavedWork | None = None,
    on_done: Callable[[T], None] | None = None,
) -> Generator[tuple[T, Arrays]]:
    """Results come in the tasks' order, so that sums do not depend on who finished first."""
    queue = _Queue(executor, saved, on_done)
    try:
        for task in tasks:
            queue.start(task)
            yield from queue.drain(down_to=_AHEAD)
        yield from queue.drain(down_to=0)
    finally:
        queue.cancel()


class _Queue[T: Task]:
    """Tasks that have been started, and whose results have not yet been handed on."""

    def __init__(
        self,
        executor: futures.Executor | None,
        saved: SavedWork | None,
        on_done: Callable[[T], None] | None,
    ) -> None:
        self._executor = executor
        self._saved = saved
        self._on_done = on_done
        self._in_order: deque[tuple[T, futures.Future[Arrays]]] = deque()
        self._running: dict[futures.Future[Arrays], T] = {}

    def start(self, task: T) -> None:
        result = self._saved.get(saved_key(task)) if self._saved else None
        if result is not None:
            future = _finished(result)
        elif self._executor:
            future = _submit(task, self._executor)
            self._running[future] = task
        else:
            result = task()
            self._record(task, result)
            future = _finished(result)
        self._in_order.append((task, future))

    def drain(self, down_to: int) -> Iterator[tuple[T, Arrays]]:
        """Hand on the results that are ready, and wait for more while too many are in hand."""
        while self._in_order:
            task, future = self._in_order[0]
            if future not in self._running:
                self._in_order.popleft()
                yield task, future.result()
            elif len(self._in_order) > down_to:
                self._wait_for_any()
            else:
                return

    def cancel(self) -> None:
        for future in self._running:
            future.cancel()

    def _wait_for_any(self) -> None:
        done, _ = futures.wait(self._running, return_when=futures.FIRST_COMPLETED)
        # Failures come last, so that finished work is saved before one of them is raised.
        for future in sorted(done, key=lambda future: future.exception() is not None):
            self._record(self._running.pop(future), future.result())

    def _record(self, task: T, result: Arrays) -> None:
        if self._saved:
            self._saved.put(saved_key(task), result)
        if self._on_done:
            self._on_done(task)


def _finished(result: Arrays) -> futures.Future[Arrays]:
    future: futures.Future[Arrays] = futures.Future()
    future.set_result(result)
    return future


def _submit(task: Task, executor: futures.Executor) -> futures.Future[Arrays]:
    """A custom prior holds objects that only cloudpickle can send to another process."""
    if isinstance(executor, futures.ThreadPoolExecutor):
        return executor.submit(task)
    return executor.submit(_run_pickled, cloudpickle.dumps(task))


def _run_pickled(task: bytes) -> Arrays:
    return pickle.loads(task)()


def available_cores() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1
