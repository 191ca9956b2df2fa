"""Carry out a calibration: run its tasks, and judge their ranks."""

from collections.abc import Mapping
from concurrent.futures import Executor
from contextlib import closing

import numpy as np
import xarray as xr

from conjugacy import pymc_models
from conjugacy.calibration.judging import judge
from conjugacy.calibration.plan import Plan
from conjugacy.calibration.ranks import Ranks
from conjugacy.calibration.tasks import RanksTask
from conjugacy.storage.results import make_result
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.tasks import (
    Progress,
    discard_stale_work,
    executor_for,
    progress_reporter,
    run_in_order,
)

_FIT_COLUMNS = ("converged", "max_rhat", "min_ess", "attempts", "divergences", "independent_draws")


def run_calibration(
    plan: Plan,
    executor: Executor | None = None,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
) -> xr.DataTree:
    trial = plan.problem(plan.source.trial(2, np.random.default_rng(0)).data)
    mcmc = pymc_models.choose_sampler(plan.fitting, trial, plan.mcmc, fits=plan.replications)
    size = plan.replications_a_task(mcmc)
    tasks = [
        RanksTask(plan, mcmc, start, min(start + size, plan.replications))
        for start in range(0, plan.replications, size)
    ]
    if saved:
        discard_stale_work(tasks, saved, executor)
    on_done = progress_reporter(tasks, saved, progress) if progress else None
    with (
        executor_for(mcmc.sampler, executor) as workers,
        closing(run_in_order(tasks, workers, saved, on_done)) as results,
    ):
        pieces = [arrays for _, arrays in results]
    found = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in [*pieces[0]]}
    settings = {
        **plan.names,
        **({"arguments": plan.arguments} if plan.arguments else {}),
        "protocol": plan.protocol,
        "quantities": plan.fitting.quantities.names,
        "replications": plan.replications,
        **mcmc.describe(),
        "seed": plan.seed,
    }
    return _result(plan, found, settings)


def _result(plan: Plan, found: Arrays, settings: Mapping[str, object]) -> xr.DataTree:
    labels = list(plan.ranked.labels)
    ranks = Ranks(*(found[name] for name in Ranks._fields))
    judgement = judge(labels, ranks, found["converged"], bool(found["truth_is_sound"].all()))
    fits = xr.Dataset(
        {name: ("replication", found[name]) for name in _FIT_COLUMNS}, {"quantity": labels}
    )
    groups = {
        "summary": judgement.summary,
        # ArviZ takes the replications as the draws of one chain.
        f"{plan.protocol}_sbc": _savable(
            plan.ranked.dataset(ranks.thinned[None], ("chain", "draw"))
        ),
        "ecdf": judgement.ecdf,
        "fits": fits.assign(true_value=(("replication", "quantity"), found["true_value"])),
    }
    return make_result(
        "calibration",
        groups,
        settings,
        plan.identity,
        verdict=judgement.verdict,
        message=judgement.message,
        **{f"detectable_{kind}": size for kind, size in judgement.detectable._asdict().items()},
    )


def _savable(ranks: xr.Dataset) -> xr.Dataset:
    """A model's coords may be any objects, and NetCDF holds only numbers, times and text."""
    texts = {
        dim: [str(label) for label in index]
        for dim, index in ranks.indexes.items()
        if not isinstance(index.dtype, np.dtype) or index.dtype.kind == "O"
    }
    return ranks.assign_coords(texts)
