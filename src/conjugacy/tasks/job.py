"""A job, its tasks, and where the user wants them run."""

import time
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

from conjugacy import arguments
from conjugacy.sampling.pace import Meter, metering
from conjugacy.sampling.samplers import Sampler
from conjugacy.storage.work import Arrays
from conjugacy_models import checks
from conjugacy_models.options import option, option_list

MAX_WORKERS = 1024

type Progress = Callable[[int, int], None]
"""Called with the work done in this run, and the work that it had to do."""


class Task(Protocol):
    """A pure function that returns plain arrays, so it can be saved or run in any process."""

    @property
    def work(self) -> int:
        """Its share of the progress, such as its number of fits."""

    def __call__(self) -> Arrays: ...


class SavableTask(Task, Protocol):
    @property
    def key(self) -> str:
        """A digest of everything that its result depends on."""


class Outcome(NamedTuple):
    arrays: Arrays
    seconds: float = 0.0


def timed(task: Task, meter: Meter) -> Outcome:
    start = time.perf_counter()
    with metering(meter):
        arrays = task()
    return Outcome(arrays, time.perf_counter() - start)


@dataclass(frozen=True)
class Job[T: Task]:
    tasks: Callable[[], Iterable[T]]
    """It is called twice, because there may be too many to hold."""
    samplers: Collection[Sampler] = ()
    code: Hashable = None
    """Jobs with the same compiled code give the same, so that workers who have it are used."""


class Where(NamedTuple):
    """With neither, a job is given workers once it proves long."""

    workers: int | None = None
    executor: Executor | None = None

    @classmethod
    def checked(cls, workers: int | None, executor: Executor | None = None) -> "Where":
        if executor is not None and not hasattr(executor, "submit"):
            raise arguments.wrong_kind("executor", "an Executor, such as a process pool", executor)
        if workers is None:
            return cls(None, executor)
        if executor is not None:
            raise ValueError(f"{option_list(['workers', 'executor'])} both say where: give one")
        return cls(checks.count(option("workers"), workers, 1, MAX_WORKERS))


def task_slices(count: int, size: int) -> Iterator[slice]:
    """A remainder of up to half a task joins the last, as a narrow batch is compiled anew."""
    starts = range(0, max(1, count - size // 2), size)
    return (slice(start, stop) for start, stop in pairwise(chain(starts, [count])))
