"""Run the tasks of a sweep, a calibration or many posteriors, on as much of the machine as pays.

Read `job.py` first, and then `running.py`. `dispatch.py` decides where each task runs, by the
estimate in `forecast.py`. Time decides only that and the messages: a task's numbers are its own.
"""

from conjugacy.tasks.cluster import dask_cluster
from conjugacy.tasks.job import Job, Progress, Where, task_slices
from conjugacy.tasks.machine import available_cores
from conjugacy.tasks.running import run_in_order
from conjugacy.tasks.spot_check import discard_stale_work

__all__ = [
    "Job",
    "Progress",
    "Where",
    "available_cores",
    "dask_cluster",
    "discard_stale_work",
    "run_in_order",
    "task_slices",
]
