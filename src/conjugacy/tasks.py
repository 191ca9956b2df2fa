"""Run a long job's tasks in threads, processes or a Dask cluster, and carry on from saved work."""

import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent import futures
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Protocol

import cloudpickle
import numpy as np

from conjugacy.sampling.samplers import Sampler, require_extra
from conjugacy.storage.folder import digest
from conjugacy.storage.results import library_versions
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy_models import checks

if TYPE_CHECKING:
    from distributed import Client

_ROUNDING = 1e-9  # between saved work and the same work done again
_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_COUNTS = 2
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
    sampler: Sampler | None, given: Executor | None, most_threads: int = MOST_THREADS
) -> AbstractContextManager[Executor | None]:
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
    executor: Executor | None,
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
        executor: Executor | None,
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


def _submit(task: Task, executor: Executor) -> futures.Future[Arrays]:
    """A custom prior holds objects that only cloudpickle can send to another process."""
    if isinstance(executor, futures.ThreadPoolExecutor):
        return executor.submit(task)
    return executor.submit(_run_pickled, cloudpickle.dumps(task))


def _run_pickled(task: bytes) -> Arrays:
    return pickle.loads(task)()


def available_cores() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


class CheckedTask(Task, Protocol):
    @property
    def user_code(self) -> tuple[str, ...]:
        """The user's own code that the task runs, by name."""


def discard_stale_work(
    tasks: Iterable[CheckedTask], saved: SavedWork, executor: Executor | None
) -> None:
    """A task's key hashes the user's function, but not the modules, files or settings it reads.

    So of the work that each earlier run did with that code, one task is computed again.
    """
    by_code: dict[tuple[str, ...], list[CheckedTask]] = defaultdict(list)
    for task in tasks:
        if task.user_code and saved_key(task) in saved:
            by_code[task.user_code].append(task)
    for code, own_tasks in by_code.items():
        if _still_holds(own_tasks, saved, executor):
            continue
        logging.getLogger("conjugacy").warning(
            "Discarding the saved work of %s: a piece of it, computed again, gave other numbers. "
            "Code or data that it uses have changed, or it does not follow its seed.",
            " with ".join(code),
        )
        for task in own_tasks:
            saved.discard(saved_key(task))


def _still_holds(tasks: list[CheckedTask], saved: SavedWork, executor: Executor | None) -> bool:
    checked_runs = set()
    for task in tasks:
        entry = saved.entry(saved_key(task))
        if entry is None or entry.run in checked_runs:
            continue
        checked_runs.add(entry.run)
        [(_, fresh)] = run_in_order([task], executor)
        if not _same(fresh, entry.arrays):
            return False
    return True


def _same(fresh: Arrays, saved: Arrays) -> bool:
    if fresh.keys() != saved.keys():
        return False
    return all(_same_values(fresh[name], saved[name]) for name in fresh)


def _same_values(fresh: np.ndarray, saved: np.ndarray) -> bool:
    if fresh.dtype.kind == "f" and fresh.shape == saved.shape:
        return np.allclose(fresh, saved, rtol=_ROUNDING, atol=0, equal_nan=True)
    return np.array_equal(fresh, saved)


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_workers(workers: int) -> Iterator[Executor]:
    workers = checks.count("workers", workers, 1, 256)
    spawn = multiprocessing.get_context("spawn")  # JAX is unsafe under fork
    others = set(multiprocessing.active_children())
    with futures.ProcessPoolExecutor(workers, spawn, _follow_parent) as pool:
        try:
            yield pool
        finally:  # finished work is saved, so nothing is gained by waiting for the rest
            for process in set(multiprocessing.active_children()) - others:
                process.kill()


@contextmanager
def dask_cluster(address: str, notify: Callable[[str], None]) -> Iterator[Executor]:
    """A cluster may start its workers late, so having none is news for `notify`, not an error."""
    require_extra("dask", "distributed")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    finished = threading.Event()
    watcher = threading.Thread(
        target=_watch_workers, args=(client, address, notify, finished), daemon=True
    )
    with client:
        watcher.start()
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:  # Dask retries a task, and gives up after several deaths
            raise futures.BrokenExecutor from error
        except Exception as error:  # which one depends on what the client was doing at the time
            if client.status == "running":
                raise
            raise ConnectionAbortedError(f"lost the Dask scheduler at {address}") from error
        finally:
            finished.set()


def _watch_workers(
    client: "Client", address: str, notify: Callable[[str], None], finished: threading.Event
) -> None:
    had_workers = True
    while not finished.is_set():
        try:
            has_workers = bool(client.nthreads())
        except Exception:  # the scheduler is gone, which the sweep itself will report
            return
        if had_workers and not has_workers:
            notify(
                f"The Dask scheduler at {address} has no workers. Waiting for one: "
                f"start it with `dask worker {address}`, or stop with Ctrl-C."
            )
        had_workers = has_workers
        finished.wait(_SECONDS_BETWEEN_COUNTS)
