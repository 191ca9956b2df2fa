"""Carry out a plan: run its tasks, and fold their results into a result tree."""

from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext

import xarray as xr

from conjugacy.storage.results import make_result
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.sweeping.execution import available_cores, run_in_order, saved_key
from conjugacy.sweeping.plan import Plan, Settings
from conjugacy.sweeping.spot_check import discard_stale_work
from conjugacy.sweeping.table import ResultTable
from conjugacy.sweeping.tally import Tally
from conjugacy.sweeping.tasks import (
    CurveTask,
    ExactTask,
    ReplicationsTask,
    SweepTask,
    exact_values,
    tasks_of,
)

type Progress = Callable[[int, int], None]
"""Called with the work done in this run, and the work that it had to do."""

_MOST_THREADS = 8  # the Python between compiled calls holds the GIL


def run_sweep(
    plan: Plan,
    executor: Executor | None = None,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
) -> xr.DataTree:
    if saved:
        discard_stale_work(tasks_of(plan), saved, executor)
    on_done = _reporter(plan, saved, progress) if progress else None
    with (
        _executor_for(plan.settings, executor) as workers,
        closing(run_in_order(tasks_of(plan), workers, saved, on_done)) as results,
    ):
        table = _tabulate(plan, results)
    arguments = {**plan.arguments, **plan.settings.describe()}
    return make_result("sweep", table.groups(), arguments, plan.identity)


def _executor_for(
    settings: Settings, given: Executor | None
) -> AbstractContextManager[Executor | None]:
    """The user's executor, or else threads for a sampler that gains by them."""
    if given is None and settings.mcmc and settings.mcmc.sampler.entry.threads:
        return ThreadPoolExecutor(min(available_cores(), _MOST_THREADS))
    return nullcontext(given)


def _reporter(
    plan: Plan, saved: SavedWork | None, progress: Progress
) -> Callable[[SweepTask], None]:
    unsaved = (task for task in tasks_of(plan) if saved is None or saved_key(task) not in saved)
    to_do = sum(task.work for task in unsaved)
    done = 0

    def report(task: SweepTask) -> None:
        nonlocal done
        done += task.work
        progress(done, to_do)

    return report


def _tabulate(plan: Plan, results: Iterable[tuple[SweepTask, Arrays]]) -> ResultTable:
    """The results come in the order of `tasks_of`."""
    table = ResultTable(plan)
    total: Tally | None = None
    for task, arrays in results:
        match task:
            case ExactTask():
                table.begin_cell(task.cell, exact_values(arrays))
                total = None
            case ReplicationsTask():
                tally = Tally.from_arrays(arrays)
                total = total.merge(tally) if total else tally
                if task.stop == plan.settings.replications:
                    unseen = task.unseen_series() if total.only_outcome else {}
                    table.finish_cell(total.figures(unseen), total)
            case CurveTask():
                table.add_curve(task.curve, exact_values(arrays))
    return table
