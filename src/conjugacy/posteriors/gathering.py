"""Run the tasks of `sample_posterior`, and put their fits end to end.

Copying the draws would be most of the parent's work. So workers write theirs into place in one
temporary file, and the result maps it.
"""

import os
import uuid
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path

import numpy as np

from conjugacy.sampling.samplers import Sampler
from conjugacy.storage.work import Arrays
from conjugacy.tasks import Job, Where, run_in_order
from conjugacy.tasks.job import Task
from conjugacy.tasks.workers import scratch_folder
from conjugacy_models.checks import Array

DRAWS = "draws"


@dataclass(frozen=True)
class _Placed:
    task: Task
    start: int
    file: Path
    parent: int = field(default_factory=os.getpid)

    @property
    def work(self) -> int:
        return self.task.work

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.work)

    def __call__(self) -> Arrays:
        """Draws that have gone into the file are given with no rows."""
        arrays = self.task()
        if os.getpid() == self.parent:
            return arrays
        draws = np.ascontiguousarray(arrays[DRAWS])
        try:
            with self.file.open("r+b") as file:
                file.seek(self.start * draws[0].nbytes)
                file.write(draws.data)
        except OSError:  # a full disk
            return arrays
        return arrays | {DRAWS: draws[:0]}


def gathered(tasks: Sequence[Task], sampler: Sampler, code: str | None, where: Where) -> Arrays:
    """Each task's arrays have a row for each of its fits, and one of them is `DRAWS`."""
    *starts, fits = accumulate((task.work for task in tasks), initial=0)
    file = scratch_folder() / f"{uuid.uuid4().hex}.draws"
    file.touch()
    placed = [_Placed(task, start, file) for task, start in zip(tasks, starts, strict=True)]
    whole: Arrays = {}
    in_memory = []
    try:
        with closing(run_in_order(Job(lambda: placed, [sampler], code), where)) as results:
            for task, arrays in results:
                for name, part in arrays.items():
                    if name not in whole:  # it takes no memory until it is written
                        whole[name] = np.empty((fits, *part.shape[1:]), part.dtype)
                    if len(part):
                        whole[name][task.rows] = part
                if len(arrays[DRAWS]):
                    in_memory.append(task.rows)
        if len(in_memory) < len(tasks):
            whole[DRAWS] = _mapped(file, whole[DRAWS], in_memory)
    finally:
        with suppress(PermissionError):  # Windows keeps a mapped file until its folder goes
            file.unlink()
    return whole


def _mapped(file: Path, others: Array, their_rows: Sequence[slice]) -> Array:
    """Changes to it stay in memory, as with any array."""
    os.truncate(file, others.nbytes)
    draws = np.asarray(np.memmap(file, others.dtype, mode="c", shape=others.shape))
    for rows in their_rows:
        draws[rows] = others[rows]
    return draws
