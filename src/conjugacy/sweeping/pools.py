"""Executors for a sweep's tasks: local processes, or a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager
from typing import TYPE_CHECKING

from conjugacy.sampling.registry import require_extra
from conjugacy_models import checks

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_COUNTS = 2


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def local_workers(workers: int) -> Iterator[futures.Executor]:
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
def dask_cluster(address: str, notify: Callable[[str], None]) -> Iterator[futures.Executor]:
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
