"""How samplers share the user's process: loading JAX, precision, compiled code and Ctrl-C.

Importing this loads neither JAX nor PyTensor.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from importlib import import_module
from types import FrameType

import numpy as np

from conjugacy.sampling.problem import Problem
from conjugacy_models.graphs.lock import using_pytensor

_MOST_KEPT = 64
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
