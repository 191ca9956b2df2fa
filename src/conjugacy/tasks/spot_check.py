"""Find saved work that the user's code would no longer give."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from typing import Protocol

import numpy as np

from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.tasks.job import Job, SavableTask, Where
from conjugacy.tasks.running import run_in_order, saved_key

_ROUNDING = 1e-9  # between saved work and the same work done again


class CheckedTask(SavableTask, Protocol):
    @property
    def user_code(self) -> tuple[str, ...]:
        """The user's own code that the task runs, by name."""


def discard_stale_work(tasks: Iterable[CheckedTask], saved: SavedWork, where: Where) -> None:
    """A task's key hashes the user's function, but not the modules, files or settings it reads.

    So of the work that each earlier run did with that code, one task is computed again.
    """
    by_code: dict[tuple[str, ...], list[CheckedTask]] = defaultdict(list)
    for task in tasks:
        if task.user_code and saved_key(task) in saved:
            by_code[task.user_code].append(task)
    for code, own_tasks in by_code.items():
        if _still_holds(own_tasks, saved, where):
            continue
        logging.getLogger("conjugacy").warning(
            "Discarding the saved work of %s: a piece of it, computed again, gave other numbers. "
            "Code or data that it uses have changed, or it does not follow its seed.",
            " with ".join(code),
        )
        for task in own_tasks:
            saved.discard(saved_key(task))


def _still_holds(tasks: list[CheckedTask], saved: SavedWork, where: Where) -> bool:
    checked_runs = set()
    for task in tasks:
        entry = saved.entry(saved_key(task))
        if entry is None or entry.run in checked_runs:
            continue
        checked_runs.add(entry.run)
        [(_, fresh)] = run_in_order(Job(partial(list, [task])), Where(1, where.executor))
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
