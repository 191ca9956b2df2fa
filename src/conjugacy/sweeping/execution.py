"""Run tasks on an executor, saving each as it ends and skipping those already saved."""

import os
import pickle
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from typing import Protocol

import cloudpickle

from conjugacy.storage.folder import digest
from conjugacy.storage.results import library_versions
from conjugacy.storage.work import Arrays, SavedWork

_AHEAD = 256  # tasks in hand at once, which bounds memory


class Task(Protocol):
    @property
    def key(self) -> str: ...

    @property
    def fits(self) -> int: ...

    def __call__(self) -> Arrays: ...


def saved_key(task: Task) -> str:
    """Other library versions may give other numbers, so their work is kept apart."""
    return digest(task.key, library_versions())


def run_in_order[T: Task](
    tasks: Iterable[T],
    executor: futures.Executor | None,
    saved: SavedWork | None,
    on_done: Callable[[T], None],
) -> Generator[tuple[T, Arrays]]:
    """Results come in the tasks' order, so that sums do not depend on who finished first."""
    waiting: deque[tuple[T, futures.Future[Arrays]]] = deque()
    running: dict[futures.Future[Arrays], T] = {}

    def start(task: T) -> futures.Future[Arrays]:
        result = saved.get(saved_key(task)) if saved else None
        if result is None and executor:
            future = executor.submit(*_portable(task, executor))
            running[future] = task
            return future
        future = futures.Future()
        future.set_result(finish(task, task()) if result is None else result)
        return future

    def finish(task: T, result: Arrays) -> Arrays:
        if saved:
            saved.put(saved_key(task), result)
        on_done(task)
        return result

    def drain(down_to: int) -> Iterator[tuple[T, Arrays]]:
        while waiting and (len(waiting) > down_to or waiting[0][1] not in running):
            if waiting[0][1] in running:
                done, _ = futures.wait(running, return_when=futures.FIRST_COMPLETED)
                for future in sorted(done, key=lambda f: f.exception() is not None):
                    finish(running.pop(future), future.result())
            else:
                task, future = waiting.popleft()
                yield task, future.result()

    try:
        for task in tasks:
            waiting.append((task, start(task)))
            yield from drain(_AHEAD)
        yield from drain(0)
    finally:
        for future in running:
            future.cancel()


def _portable(task: Task, executor: futures.Executor) -> tuple:
    """A custom prior holds objects that only cloudpickle can send to another process."""
    if isinstance(executor, futures.ThreadPoolExecutor):
        return (task,)
    return _run_pickled, cloudpickle.dumps(task)


def _run_pickled(task: bytes) -> Arrays:
    return pickle.loads(task)()


def available_cores() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1
