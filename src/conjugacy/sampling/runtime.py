"""How samplers share the user's process: JAX's settings and device, compiled code and Ctrl-C.

Importing this loads neither JAX nor PyTensor.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from conjugacy.sampling.problem import Problem
from conjugacy.storage.folder import digest
from conjugacy_models.graphs.lock import using_pytensor

# XLA's options, for functions that run a few times and for those that run once or twice.
QUICK_TO_COMPILE = {"xla_backend_optimization_level": 1}
QUICKEST_TO_COMPILE = {"xla_backend_optimization_level": 0}

_MOST_KEPT = 64
_NOT_WORTH_CACHING = 0.05  # seconds, which loading would not save
_COMPILING = "/jax/core/compile/backend_compile_duration"  # JAX's event, which covers its cache
_LOADING_LOCK = threading.Lock()  # or a second thread would put back a state already moved


def load_jax() -> None:
    """Importing JAX draws from NumPy's global generator, so the state is put back afterwards.

    Call this before using ArviZ too, or PyMC's samplers, which use ArviZ. It registers JAX as a
    lazy module, which then loads whenever some library looks at it.
    """
    with _LOADING_LOCK:
        _load_once()


@cache
def _load_once() -> None:
    state = np.random.get_state(legacy=False)  # noqa: NPY002
    try:
        import_module("jax.numpy")
    finally:
        np.random.set_state(state)  # noqa: NPY002


def set_up_jax() -> None:
    """Double precision. Call this before each run, since other code may have lowered it."""
    load_jax()
    import jax

    import_module("pytensor.link.jax.dispatch")  # first, as it sets JAX's precision from floatX
    jax.config.update("jax_enable_x64", True)


@contextmanager
def on_cpu() -> Iterator[None]:
    """For this thread alone. A GPU is several times slower at our small arrays."""
    load_jax()
    import jax

    with ExitStack() as stack:
        with suppress(RuntimeError):  # the user has left the CPU out of JAX_PLATFORMS
            stack.enter_context(jax.default_device(jax.local_devices(backend="cpu")[0]))
        yield


class _Sharing(NamedTuple):
    cache: str
    locks: Path


class _Turns(NamedTuple):
    """The locks under which one model's functions are compiled."""

    folder: Path
    structure: str | None
    held: ExitStack


_SHARING: ContextVar[_Sharing | None] = ContextVar("sharing", default=None)
_TURNS: ContextVar[_Turns | None] = ContextVar("turns", default=None)


def users_cache() -> str | None:
    """The folder in which JAX keeps compiled code, if it has one. This does not load JAX."""
    if "jax.numpy" in sys.modules:
        return sys.modules["jax"].config.jax_compilation_cache_dir
    return os.environ.get("JAX_COMPILATION_CACHE_DIR")


@contextmanager
def sharing_compiled_code(cache: str, locks: Path) -> Iterator[None]:
    """Of the processes that name these folders, one compiles a sampler, and the others load it."""
    token = _SHARING.set(_Sharing(cache, locks))
    try:
        yield
    finally:
        _SHARING.reset(token)


@contextmanager
def running_jax(problem: Problem) -> Iterator[None]:
    """Around a sampler of ours that uses JAX."""
    with on_cpu(), ExitStack() as stack:
        if sharing := _SHARING.get():
            stack.enter_context(_CACHE.set_to(sharing.cache))
            turns = _Turns(sharing.locks, problem.structure, stack.enter_context(ExitStack()))
            stack.callback(_TURNS.reset, _TURNS.set(turns))
        yield


def _take_turn(event: str, value: float, **details: str | int) -> None:
    if event == _COMPILING and (turns := _TURNS.get()):
        name = digest(turns.structure, details.get("fun_name"))
        turns.held.enter_context(FileLock(turns.folder / f"{name}.lock"))


def _end_turn(event: str, duration_secs: float, **details: str | int) -> None:
    if event == _COMPILING and (turns := _TURNS.get()):
        turns.held.close()


class _Cache:
    """JAX has one cache for all threads, so the last to leave puts back the user's settings."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._before: dict[str, object] = {}

    @contextmanager
    def set_to(self, folder: str) -> Iterator[None]:
        import jax

        ours = {
            "jax_compilation_cache_dir": folder,
            "jax_persistent_cache_min_compile_time_secs": _NOT_WORTH_CACHING,
        }
        with self._lock:
            if not self._users:
                _listen_to_compiling()
                self._before = {name: getattr(jax.config, name) for name in ours}
                _configure_cache(ours)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    _configure_cache(self._before)


_CACHE = _Cache()


@cache
def _listen_to_compiling() -> None:
    from jax import monitoring

    monitoring.register_scalar_listener(_take_turn)
    monitoring.register_event_duration_secs_listener(_end_turn)


def _configure_cache(settings: Mapping[str, object]) -> None:
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    for name, value in settings.items():
        jax.config.update(name, value)
    compilation_cache.reset_cache()


def once_per_structure[T](compile_problem: Callable[[Problem], T]) -> Callable[[Problem], T]:
    """Keep what is compiled for each structure of model, for the life of the process."""
    kept: dict[object, T] = {}

    @wraps(compile_problem)
    def cached(problem: Problem) -> T:
        key = (problem.structure or problem.build, problem.policy)
        with using_pytensor():
            if key not in kept:
                if len(kept) >= _MOST_KEPT:
                    del kept[next(iter(kept))]
                kept[key] = compile_problem(problem)
            return kept[key]

    return cached


class _Stop(BaseException):
    """Stands in for `KeyboardInterrupt` while a sampler runs."""


@contextmanager
def stopping_at_ctrl_c() -> Iterator[None]:
    """After Ctrl-C the block ends in `KeyboardInterrupt`, whatever it returns or raises.

    PyMC and nutpie catch `KeyboardInterrupt`, and return what they have or go on to the next
    chain. Such a fit would be saved, or judged, as though it were whole.
    """
    usual_handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual_handler):
        yield  # Ctrl-C raises nothing here
        return
    interrupted = False

    def handler(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        try:
            usual_handler(number, frame)
        except KeyboardInterrupt:
            interrupted = True
            raise _Stop from None

    try:
        signal.signal(signal.SIGINT, handler)
        yield
    finally:
        signal.signal(signal.SIGINT, usual_handler)
        if interrupted:
            raise KeyboardInterrupt from None
