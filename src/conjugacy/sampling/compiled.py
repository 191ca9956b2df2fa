"""Compiled code, kept for each model structure for the life of the process."""

import threading
from collections.abc import Callable
from functools import wraps

from conjugacy.sampling.problem import Problem

_MOST_KEPT = 64
_LOCK = threading.RLock()  # PyTensor's graph rewrites are not safe across threads


def once_per_structure[T](compile_problem: Callable[[Problem], T]) -> Callable[[Problem], T]:
    kept: dict[object, T] = {}

    @wraps(compile_problem)
    def cached(problem: Problem) -> T:
        key = problem.structure or problem.build
        with _LOCK:
            if key not in kept:
                if len(kept) >= _MOST_KEPT:
                    del kept[next(iter(kept))]
                kept[key] = compile_problem(problem)
            return kept[key]

    return cached
