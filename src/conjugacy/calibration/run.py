"""Carry out a calibration: run its tasks, and judge their ranks."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from conjugacy import pymc_models
from conjugacy.calibration.plan import Plan
from conjugacy.calibration.ranks import Ranks, count_draws, rank
from conjugacy.calibration.verdict import judge
from conjugacy.sampling.failures import FITS_TO_GIVE_UP, blame, causes, should_give_up
from conjugacy.sampling.fits import Mcmc, fast_generator, fit_all
from conjugacy.storage.folder import digest
from conjugacy.storage.results import make_result
from conjugacy.storage.work import Arrays, SavedWork
from conjugacy.tasks import Job, Progress, Where, discard_stale_work, run_in_order, task_slices
from conjugacy_models.checks import Array

if TYPE_CHECKING:
    from conjugacy.pymc_models.sources import Drawn

_FIT_COLUMNS = ("converged", "max_rhat", "min_ess", "attempts", "divergences", "independent_draws")

# Simulation has a stream of its own, so that every sampler meets the same data.
_SIMULATING, _SAMPLING, _BREAKING_TIES = range(3)


def run_calibration(
    plan: Plan,
    where: Where,
    saved: SavedWork | None = None,
    progress: Progress | None = None,
) -> xr.DataTree:
    trial = plan.problem(plan.source.trial(2, np.random.default_rng(0)).data)
    mcmc = pymc_models.choose_sampler(plan.fitting, trial, plan.mcmc)
    size = min(
        pymc_models.fits_a_task(trial, mcmc, plan.replications),
        plan.fitting.user.replications_at_once,
    )
    tasks = [
        RanksTask(plan, mcmc, some.start, some.stop)
        for some in task_slices(plan.replications, size)
    ]
    if saved:
        discard_stale_work(tasks, saved, where)
    job = Job(lambda: tasks, [mcmc.sampler], trial.structure)
    with closing(run_in_order(job, where, saved, progress)) as results:
        first = tasks[: math.ceil(FITS_TO_GIVE_UP / size)]
        pieces = [next(results)[1] for _ in first]
        blamed = np.concatenate([blame(piece, plan.fitting.layout.labels) for piece in pieces])
        if not should_give_up(mcmc.sampler, first[-1].stop, blamed):
            pieces += [arrays for _, arrays in results]
    found = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in [*pieces[0]]}
    settings = {
        **plan.names,
        **({"arguments": plan.arguments} if plan.arguments else {}),
        "protocol": plan.protocol,
        "quantities": plan.fitting.quantities.names,
        "replications": len(found["converged"]),
        **mcmc.describe(),
        "seed": plan.seed,
    }
    return _result(plan, found, settings)


@dataclass(frozen=True)
class RanksTask:
    """Some of the replications: simulate, fit, and keep only the ranks."""

    plan: Plan
    mcmc: Mcmc
    """The plan's own, unless JAX cannot run the model."""
    start: int
    stop: int

    @property
    def key(self) -> str:
        return digest(self.plan.key, self.mcmc.sampler.name, self.start, self.stop)

    @property
    def work(self) -> int:
        return self.stop - self.start

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.plan.user_code

    def __call__(self) -> Arrays:
        plan = self.plan
        drawn = plan.source.draw(self.work, self._stream(_SIMULATING))
        truth = self._true_values(drawn)
        columns = plan.fitting.layout.columns(plan.ranked)

        def count(index: Array, draws: Array) -> Arrays:
            series = np.moveaxis(draws, -1, 1)[:, columns]
            return count_draws(truth[index], series.reshape(len(index), len(columns), -1))

        problem = plan.problem(drawn.data)
        fits = fit_all(problem, self.mcmc, self._stream(_SAMPLING), keep=0, reduce=count)
        draws_a_fit = self.mcmc.chains * self.mcmc.draws
        ranks = rank(fits.reduced, draws_a_fit, fits.verdict.min_ess, self._stream(_BREAKING_TIES))
        return {
            **ranks._asdict(),
            **fits.verdict.by_fit(),
            "attempts": fits.attempts,
            "divergences": fits.divergences,
            "true_value": truth,
            "truth_is_sound": np.full(self.work, drawn.converged),
        }

    def _stream(self, purpose: int) -> np.random.Generator:
        return fast_generator(self.plan.seed, self.start, purpose)

    def _true_values(self, drawn: "Drawn") -> Array:
        user = self.plan.fitting.user
        missing = [name for name in user.free if name not in drawn.values]
        if missing:
            raise ValueError(
                f"there is no true value for {', '.join(map(repr, missing))}. A calibration needs "
                "one for every free variable, because it ranks the joint log likelihood"
            )
        scored = pymc_models.evaluate(user, [pymc_models.LOG_LIKELIHOOD], drawn.values, drawn.data)
        return self.plan.ranked.flatten(drawn.values | scored)


def _result(plan: Plan, found: Arrays, settings: Mapping[str, object]) -> xr.DataTree:
    labels = list(plan.ranked.labels)
    ranks = Ranks(*(found[name] for name in Ranks._fields))
    truth_is_sound = bool(found["truth_is_sound"].all())
    from_prior = plan.protocol == "prior" and plan.source.is_models_own
    reasons = causes(blame(found, plan.fitting.layout.labels))
    if len(found["converged"]) < plan.replications:
        reasons.append(f"So the run was stopped short of its {plan.replications:,} replications.")
    judgement = judge(labels, ranks, found["converged"], truth_is_sound, from_prior, reasons)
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
