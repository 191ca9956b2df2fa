"""From draws to verdicts.

A sampler is screened on every target, and whatever looks suspect is tested again on four times
as many fresh draws. A false alarm needs a false suspect (chance at most `_SCREEN`) that is then
falsely confirmed (`_CONFIRM`), or a new error on the second run (`_UNSUSPECTED`), or an
impossible draw (`_IMPOSSIBLE`): 0.032% in all, which leaves room below 0.1% for the tests being
approximate.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from conjugacy.sampling.problem import Problem, Run
from conjugacy.sampling.registry import Sampler, WrongShapeError
from conjugacy.validation import bounds, defects, wording
from conjugacy.validation.evidence import Evidence, Statistic, gather, pool
from conjugacy.validation.scores import Reference, normal_scores
from conjugacy_models.checks import Array
from conjugacy_models.targets.base import Target

VERDICTS = ("pass", "inconclusive", "fail")
"""From best to worst."""

_SCREEN, _POOLED_SHARE = 0.1, 0.2
_CONFIRM = 0.002
_UNSUSPECTED = 1e-4
_IMPOSSIBLE = 2e-5
_SINGLE_STAGE = 2e-4
_SECOND_RUN = 4


@dataclass
class Trial:
    """One set of draws from one target."""

    target: Reference
    theta: Array | None = None
    evidence: Evidence | None = None
    defect: str | None = None
    seconds: float = np.nan
    errors: list[Statistic] = field(default_factory=list)
    detectable: float = np.nan

    @property
    def statistics(self) -> list[Statistic]:
        return self.evidence.statistics if self.evidence else []

    def verdict(self, tolerance: float) -> str:
        if self.defect or self.errors or not self.evidence:
            return "fail"
        return "pass" if bounds.within(self.evidence, tolerance) else "inconclusive"

    def finding(self) -> str:
        return self.defect or wording.describe(self.errors, len(self.target.correlation))


@dataclass
class Judgement:
    sampler: str
    trials: list[Trial]
    tolerance: float
    pooled_errors: list[Statistic] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return (
            "fail" if self.pooled_errors else worst(t.verdict(self.tolerance) for t in self.trials)
        )


def worst(verdicts: Iterable[str]) -> str:
    return max(verdicts, key=VERDICTS.index)


def examine(
    theta: Array, target: Reference, rng: np.random.Generator, dependence: str = "chains"
) -> Trial:
    if defect := defects.invalid_values(theta, target.exact.domain):
        return Trial(target, defect=defect)
    z = normal_scores(theta, target.exact, rng)
    if defect := defects.broken_chains(z) or defects.coarse_values(z):
        return Trial(target, theta, defect=defect)
    return Trial(target, theta, gather(z, target.correlation, dependence))


def judge_draws(theta: Array, target: Reference, tolerance: float, dependence: str) -> Judgement:
    """Draws made elsewhere cannot be repeated, so they get one strict stage."""
    trial = examine(theta, target, np.random.default_rng(0), dependence)
    if trial.evidence:
        level = _SINGLE_STAGE / len(trial.statistics)
        trial.errors = [s for s in trial.statistics if s.p < level]
        trial.detectable = bounds.detectable(trial.evidence, level)
    return Judgement("draws", [trial], tolerance)


def _sample(sampler: Sampler, target: Target, run: Run, rng: np.random.Generator) -> Trial:
    started = time.perf_counter()
    try:
        theta = sampler.sample(Problem.of_target(target), run, rng).values[0]
    except WrongShapeError as error:
        return Trial(target, defect=str(error))
    except Exception as error:  # whatever a sampler raises is its verdict
        return Trial(target, defect=f"the sampler raised {type(error).__name__}: {error}")
    seconds = time.perf_counter() - started
    trial = examine(theta, target, rng)
    trial.seconds = seconds
    return trial


def judge_sampler(
    sampler: Sampler,
    targets: list[Target],
    run: Run,
    tolerance: float,
    seed: int,
    on_target: Callable[[str], None] = lambda _: None,
) -> Judgement:
    def attempt(index: int, stage: int) -> Trial:
        on_target(f"{sampler.name} on {targets[index].name}" + ", again" * stage)
        longer = run._replace(draws=run.draws * _SECOND_RUN**stage)
        return _sample(sampler, targets[index], longer, np.random.default_rng([index, stage, seed]))

    trials = [attempt(index, 0) for index in range(len(targets))]
    count = max(1, sum(len(trial.statistics) for trial in trials))
    screen = _SCREEN * (1 - _POOLED_SHARE) / count
    suspects = {
        (i, s[:2]) for i, trial in enumerate(trials) for s in trial.statistics if s.p < screen
    }
    pooled = _pool(trials)
    pooled_suspects = {s[:2] for s in pooled if s.p < _SCREEN * _POOLED_SHARE / len(pooled)}
    confirm = _CONFIRM / max(1, len(suspects) + len(pooled_suspects))

    repeated = []
    for index, trial in enumerate(trials):
        if not trial.evidence:
            continue
        trial.detectable = bounds.detectable(trial.evidence, screen)
        trial.errors = [
            s for s in trial.statistics if s.kind == "extreme" and s.p < _IMPOSSIBLE / len(trials)
        ]
        suspect = pooled_suspects or any(i == index for i, _ in suspects)
        if trial.errors:  # one wild draw may not come again; say what else looked wrong with it
            trial.errors += [s for s in trial.statistics if s.p < _UNSUSPECTED / count]
        elif suspect or not bounds.within(trial.evidence, tolerance):
            again = trials[index] = attempt(index, 1)
            again.detectable = trial.detectable
            again.errors = [
                s
                for s in again.statistics
                if s.p < (confirm if (index, s[:2]) in suspects else _UNSUSPECTED / count)
            ]
            repeated.append(again)
    confirmed = [s for s in _pool(repeated) if s[:2] in pooled_suspects and s.p < confirm]
    return Judgement(sampler.name, trials, tolerance, confirmed)


def _pool(trials: list[Trial]) -> list[Statistic]:
    evidence = [trial.evidence for trial in trials if trial.evidence]
    return pool(evidence) if len(evidence) > 1 else []
