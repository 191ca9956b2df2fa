"""Worker processes with one thread each, which stay warm between jobs and end with their parent.

They are loky's, which do not import the user's script, and so need no `__main__` guard.
"""

import atexit
import gc
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Hashable
from concurrent.futures import BrokenExecutor, Future
from functools import cache
from pathlib import Path

from conjugacy.tasks.parcels import Parcel, Reply

_IDLE_SECONDS = 300
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_QUEUE = 2.0
_OBJECTS_BETWEEN_COLLECTIONS = 200_000
_THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "PJRT_NPROC",  # XLA's
    "LOKY_MAX_CPU_COUNT",
)
_ENVIRONMENT = {
    **dict.fromkeys(_THREAD_COUNTS, "1"),
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "0",
    "JAX_PLATFORMS": "cpu",
    "JAX_PLATFORM_NAME": "cpu",
    "JAX_DEFAULT_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",  # or the plugin looks for the card, and complains
}


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="conjugacy-", ignore_cleanup_errors=True)


def scratch_folder() -> Path:
    """It is private, and lasts as long as this process."""
    folder = Path(_scratch().name)
    folder.mkdir(mode=0o700, exist_ok=True)  # a notebook may outlive the system's cleaning
    return folder


class Pool:
    """One job has it at a time, so that stopping that job can kill its workers."""

    _idle: "Pool | None" = None
    _lock = threading.Lock()

    def __init__(self, size: int) -> None:
        from joblib.externals import loky

        self.size = size
        self.rates: dict[Hashable, dict[type, float]] = {}
        """For the code that its workers have loaded, the pace of the last job that used it."""
        self._inherited = _inherited()
        self._timer = threading.Timer(0, self._retire)
        self._latest: Future[Reply] | None = None
        self._executor = loky.ProcessPoolExecutor(
            size, initializer=_settle_in, initargs=(os.getpid(), scratch_folder()), env=_ENVIRONMENT
        )

    @classmethod
    def idle(cls) -> "Pool | None":
        pool = cls._idle
        return pool if pool and pool._inherited == _inherited() else None

    @classmethod
    def take(cls, fewest: int, most: int) -> "Pool":
        """The idle pool if it will do, and otherwise a new one."""
        with cls._lock:
            suits = cls.idle() is not None
            pool, cls._idle = cls._idle, None
        if pool is None:
            return cls(fewest)
        pool._timer.cancel()
        if suits and fewest <= pool.size <= most and pool._is_sound():
            return pool
        pool.kill()
        return cls(fewest)

    def _is_sound(self) -> bool:
        try:
            self._executor.submit(int).result()
        except BrokenExecutor:
            return False
        return True

    def submit(self, parcel: Parcel) -> Future[Reply]:
        self._latest = self._executor.submit(parcel.run)
        return self._latest

    def rest(self) -> None:
        with self._lock:
            other, Pool._idle = Pool._idle, self
            self._timer = threading.Timer(_IDLE_SECONDS, self._retire)
            self._timer.daemon = True
            self._timer.start()
        if other:
            other.kill()

    def _retire(self) -> None:
        with self._lock:
            if Pool._idle is not self:
                return
            Pool._idle = None
        self.kill()

    def kill(self) -> None:
        self._timer.cancel()
        # loky's own thread crashes if it kills its workers before it has queued every parcel.
        deadline = time.monotonic() + _SECONDS_TO_QUEUE
        while _is_unqueued(self._latest) and time.monotonic() < deadline:
            time.sleep(0.001)
        self._executor.shutdown(kill_workers=True)


def _is_unqueued(future: Future[Reply] | None) -> bool:
    return future is not None and not future.running() and not future.done()


def _inherited() -> object:
    """What a worker takes from its parent when it starts."""
    return os.getcwd(), list(sys.path), dict(os.environ)


def shield_new_workers() -> None:
    """For the thread that starts them, or Ctrl-C would reach them before they ignore it."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _settle_in(parent: int, scratch: Path) -> None:
    from joblib.externals.loky import process_executor

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent, scratch), daemon=True).start()
    # loky would take newly compiled code for a leak, and replace the worker that holds it.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    # The libraries' objects live until the end, and searching them for garbage only takes time.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


def _end_with(parent: int, scratch: Path) -> None:
    """Even if it is killed outright. An orphan gets a new parent, except on Windows."""
    import psutil

    while psutil.pid_exists(parent) if os.name == "nt" else os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(1)
