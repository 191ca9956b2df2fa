"""A Dask cluster as an executor, for the command line."""

import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from concurrent.futures import Executor
from contextlib import contextmanager
from typing import TYPE_CHECKING

from conjugacy.sampling.samplers import require_extra

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
_SECONDS_BETWEEN_COUNTS = 2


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
