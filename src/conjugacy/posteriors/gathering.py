"""Run the tasks of `sample_posterior`, and put their fits end to end."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from conjugacy.sampling.samplers import Sampler
from conjugacy.storage.work import Arrays
from conjugacy.tasks import Job, Where, run_in_order
from conjugacy.tasks.job import Task


def gathered(tasks: Sequence[Task], sampler: Sampler, code: str | None, where: Where) -> Arrays:
    """Each task's arrays have a row for each of its fits, and are dropped once they are copied."""
    fits = sum(task.work for task in tasks)
    whole: Arrays = {}
    start = 0
    with closing(run_in_order(Job(lambda: tasks, [sampler], code), where)) as results:
        for task, arrays in results:
            for name, part in arrays.items():
                if name not in whole:
                    whole[name] = np.empty((fits, *part.shape[1:]), part.dtype)
                whole[name][start : start + task.work] = part
            start += task.work
    return whole
