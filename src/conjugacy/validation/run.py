"""Checked plans for validating samplers and for checking draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from conjugacy import defaults
from conjugacy.reading.sources import Reading
from conjugacy.sampling.convergence import Mcmc
from conjugacy.sampling.problem import Run
from conjugacy.sampling.samplers import Sampler
from conjugacy.storage.folder import digest
from conjugacy.validation.checking import exact_margin, judge_draws
from conjugacy.validation.draws import MIN_DRAWS, GivenDraws, paths_in, read_draws
from conjugacy.validation.measuring import DEPENDENCE
from conjugacy.validation.planning import Rules
from conjugacy.validation.rounds import judge_sampler
from conjugacy.validation.scores import ExactOnly
from conjugacy.validation.suites import GivenTargets, resolve_targets, suite_of
from conjugacy.validation.tabulating import MAX_BUDGET, tabulate
from conjugacy_models import checks
from conjugacy_models.checks import Numbers
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.options import option
from conjugacy_models.targets.base import Target
from conjugacy_models.targets.margins import Frozen

type GivenSampler = str | Callable[..., Numbers]

_LEAST_FIRST_ROUNDS = 5


def _told_apart(samplers: list[Sampler]) -> list[Sampler]:
    """Functions can share a name, as lambdas do."""
    distinct = [sampler for i, sampler in enumerate(samplers) if sampler not in samplers[:i]]
    names = [sampler.name for sampler in distinct]
    for index, sampler in enumerate(distinct):
        if sampler.function and names.count(sampler.name) > 1:
            distinct[index] = replace(sampler, name=f"{sampler.name} {index + 1}")
    return distinct


def _default_budget(tolerance: float, first_round: int) -> int:
    finer = max(1, defaults.VALIDATION_TOLERANCE / tolerance)
    budget = max(defaults.VALIDATION_BUDGET * finer, _LEAST_FIRST_ROUNDS * first_round)
    return round(min(budget, MAX_BUDGET))


@dataclass(frozen=True)
class Validation:
    samplers: list[Sampler]
    targets: list[Target]
    rules: Rules

    @classmethod
    def checked(
        cls,
        samplers: GivenSampler | Sequence[GivenSampler],
        targets: GivenTargets,
        tolerance: float,
        seed: int,
        chains: int = defaults.VALIDATION_CHAINS,
        tune: int = defaults.TUNE,
        draws: int = defaults.VALIDATION_DRAWS,
        budget: int | None = None,
    ) -> "Validation":
        listed = samplers if isinstance(samplers, list | tuple) else [samplers]
        if not listed:
            raise ValueError("sampler must be a sampler or a list of them, got an empty list")
        methods = [Mcmc.checked(given, chains=chains, tune=tune, draws=draws) for given in listed]
        first_run = Run(methods[0].chains, methods[0].tune, methods[0].draws)
        tolerance = checks.positive("tolerance", tolerance)
        resolved = resolve_targets(targets)
        all_chains = first_run.chains * len(resolved)
        if budget is None:
            budget = _default_budget(tolerance, all_chains * first_run.draws)
        budget = checks.count("budget", budget, all_chains * MIN_DRAWS, MAX_BUDGET)
        first_run = first_run._replace(draws=min(first_run.draws, budget // all_chains))
        rules = Rules(first_run, tolerance, budget, checks.seed(seed))
        return cls(_told_apart([method.sampler for method in methods]), resolved, rules)

    @property
    def identity(self) -> list[str]:
        """The budget is no part of it, so that a run with a larger one may replace this one."""
        rules = self.rules
        return [
            digest(sampler.name, target.name, rules.first_run, rules.tolerance, rules.seed)
            for sampler in self.samplers
            for target in self.targets
        ]

    def __call__(self, progress: Callable[[str], None]) -> xr.DataTree:
        rules = self.rules
        judgements = [
            judge_sampler(sampler, self.targets, rules, progress) for sampler in self.samplers
        ]
        settings = {
            "samplers": [sampler.name for sampler in self.samplers],
            "suite": suite_of(self.targets),
            "targets": [target.name for target in self.targets],
            "descriptions": [target.description for target in self.targets],
            "chains": rules.first_run.chains,
            "tune": rules.first_run.tune,
            "draws": rules.first_run.draws,
            "tolerance": rules.tolerance,
            "budget": rules.budget,
            "seed": rules.seed,
        }
        return tabulate(judgements, settings, self.identity)


def check(
    source: GivenDraws,
    posterior: Distribution | Frozen,
    var: str,
    tolerance: float,
    dependence: str | None,
    reading: Reading,
) -> xr.DataTree:
    margin = exact_margin(posterior)
    tolerance = checks.positive("tolerance", tolerance)
    found = read_draws(source, var, reading)
    chains, length = found.values.shape
    dependence = checks.choice("dependence", dependence or found.dependence, DEPENDENCE)
    if dependence == "particles" and chains < 2:
        raise ValueError(
            f"{option('dependence', dependence)} needs at least 2 independent runs, "
            "one a chain; got 1"
        )
    exact = ExactOnly(var, [margin])
    judgement = judge_draws(found.values, exact, tolerance, dependence, bool(paths_in(source)))
    settings = {
        "chains": chains,
        "draws": length,
        "tolerance": tolerance,
        "dependence": dependence,
        "seed": 0,
    }
    landmarks = margin.domain.constrain(margin.from_normal(np.array([-2.0, 2.0]))).tolist()
    with np.errstate(invalid="ignore", over="ignore"):  # faulty draws may be infinite
        total = found.values.sum()
    return tabulate([judgement], settings, [digest(settings, total, landmarks)])
