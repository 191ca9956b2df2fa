"""Carry out a plan: run its tasks, and fold their results into a result tree."""

from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import closing

import xarray as xr

from conjugacy.storage.results import make_result
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.sweeping.plan import Plan
from conjugacy.sweeping.table import FigureTable, ScalarTable
from conjugacy.sweeping.tally import Tally, with_shrinkage
from conjugacy.sweeping.tasks import (
    CurveTask,
    ExactTask,
    ReplicationsTask,
    SweepTask,
    exact_values,
    tasks_of,
)
from conjugacy.tasks import (
    Progress,
    discard_stale_work,
    executor_for,
    progress_reporter,
    run_in_order,
)


def run_sweep(
    plan: Plan,
    executor: Executor | None = None,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
    table_type: type[FigureTable] = ScalarTable,
) -> xr.DataTree:
    table = table_type(plan)
    if saved:
        discard_stale_work(tasks_of(plan), saved, executor)
    on_done = progress_reporter(tasks_of(plan), saved, progress) if progress else None
    mcmc = plan.settings.mcmc
    with (
        executor_for(mcmc.sampler if mcmc else None, executor, plan.most_threads) as workers,
        closing(run_in_order(tasks_of(plan), workers, saved, on_done)) as results,
    ):
        _fill(table, plan, results)
    arguments = {**plan.arguments, **plan.settings.describe(), **table.remarks()}
    return make_result("sweep", table.groups(), arguments, plan.identity)


def _fill(table: FigureTable, plan: Plan, results: Iterable[tuple[SweepTask, Arrays]]) -> None:
    """The results come in the order of `tasks_of`."""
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
                    figures = with_shrinkage(total.figures(unseen), task.prior_variances())
                    table.finish_cell(figures, total)
            case CurveTask():
                table.add_curve(task.curve, exact_values(arrays))
