"""A run of replications: simulate, fit, and keep only the ranks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from conjugacy import pymc_models
from conjugacy.calibration.ranks import count_draws, rank
from conjugacy.sampling.convergence import Mcmc, fast_generator, fit_all
from conjugacy.storage.folder import digest
from conjugacy.storage.work import Arrays
from conjugacy_models.checks import Array

if TYPE_CHECKING:
    from conjugacy.calibration.plan import Plan
    from conjugacy.pymc_models.sources import Drawn

# Simulation has a stream of its own, so that every sampler meets the same data.
_SIMULATING, _SAMPLING, _BREAKING_TIES = range(3)


@dataclass(frozen=True)
class RanksTask:
    plan: "Plan"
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
