"""Compiled code, kept for each model structure for the life of the process."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps

from conjugacy.sampling.problem import Problem

_MOST_KEPT = 64
_LOCK = threading.RLock()  # PyTensor's graph rewrites are not safe across threads


@contextmanager
def using_pytensor() -> Iterator[None]:
    """One thread at a time, and in double precision whatever the user's `floatX`."""
    import pytensor

    with _LOCK, pytensor.config.change_flags(floatX="float64"):
        yield


def once_per_structure[T](compile_problem: Callable[[Problem], T]) -> Callable[[Problem], T]:
    kept: dict[object, T] = {}

    @wraps(compile_problem)
    def cached(problem: Problem) -> T:
        key = problem.structure or problem.build
        with using_pytensor():
            if key not in kept:
                if len(kept) >= _MOST_KEPT:
                    del kept[next(iter(kept))]
                kept[key] = compile_problem(problem)
            return kept[key]

    return cached
