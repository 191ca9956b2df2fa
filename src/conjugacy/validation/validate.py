"""`validate`: test samplers against exact posteriors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.arguments import FilePath
from conjugacy.pages.delivery import deliver
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.problem import Run
from conjugacy.sampling.samplers import Sampler, SamplerFunction
from conjugacy.storage.folder import digest
from conjugacy.validation.given_draws import MIN_DRAWS
from conjugacy.validation.report import validation_page
from conjugacy.validation.result import tabulate
from conjugacy.validation.run import Rules, judge_sampler
from conjugacy.validation.suites import GivenTargets, resolve_targets, suite_of
from conjugacy.validation.verdicts import MAX_BUDGET
from conjugacy_models import checks
from conjugacy_models.checks import Numbers
from conjugacy_models.model import Model
from conjugacy_models.targets.base import Target

type TargetChoice = str | Target | tuple[Model, ArrayLike | Mapping[str, float]]
type GivenSampler = str | Callable[..., Numbers]

_LEAST_FIRST_ROUNDS = 5


def validate(
    sampler: str | SamplerFunction | Sequence[str | SamplerFunction],
    *,
    targets: TargetChoice | Sequence[TargetChoice] = defaults.TARGETS,
    tolerance: float = defaults.VALIDATION_TOLERANCE,
    budget: int | None = None,
    chains: int = defaults.VALIDATION_CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.VALIDATION_DRAWS,
    seed: int = defaults.SEED,
    out: FilePath | None = None,
    overwrite: bool = False,
    progress: Callable[[str], None] | None = None,
) -> xr.DataTree:
    """Test a sampler, or several, against exact posteriors.

    It draws in rounds, on the targets that need it, until it can decide or `budget` is spent.

    Parameters
    ----------
    sampler : str, function, or list of them
        A sampler's name, "module:function", or your own `SamplerFunction`.
    targets : str, Target, (model, data) pair, or list of them
        The posteriors to sample. A string names a suite, "default" or "hard", or one target.
    tolerance : float
        The error that is allowed, in posterior standard deviations.
    budget : int, optional
        The most draws to ask of each sampler, over all targets. By default it is 30 million, and
        grows in proportion as the tolerance falls below 0.1.
    chains, tune, draws : int
        The number of chains, and each chain's warm-up and kept draws, in the first run on each
        target.
    seed : int
        The same seed gives the same result.
    out : path, optional
        A folder for the report and `validation.json`.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.
    progress : function, optional
        It is called as `progress(text)` before each run.

    Returns
    -------
    DataTree
        Its `verdict` is "pass", "fail" or "inconclusive", and its `message` says why.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli, validate
    >>> def uniform_draws(target, *, chains, draws, seed):
    ...     return np.random.default_rng(seed).uniform(size=(chains, draws, target.dim))
    >>> target = (BetaBernoulli(alpha=2, beta=5), {"n": 20, "successes": 6})
    >>> validate(uniform_draws, targets=[target]).verdict
    'fail'
    """
    arguments.require_function("progress", progress)
    plan = Validation.checked(
        sampler, targets, tolerance, seed, chains=chains, tune=tune, draws=draws, budget=budget
    )
    return deliver(
        lambda _: plan(progress or _say_nothing),
        validation_page,
        kind="validation",
        identity=plan.identity,
        out=out,
        overwrite=overwrite,
    )


def _say_nothing(text: str) -> None:
    pass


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
