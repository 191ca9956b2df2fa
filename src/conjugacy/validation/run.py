"""Checked plans for validating samplers and for checking draws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from conjugacy.reading.sources import Reading
from conjugacy.sampling.convergence import Mcmc
from conjugacy.sampling.problem import Run
from conjugacy.sampling.registry import Sampler
from conjugacy.storage.folder import digest
from conjugacy.validation.draws import GivenDraws, read_draws
from conjugacy.validation.evidence import DEPENDENCE, MANY_CHAINS
from conjugacy.validation.judging import judge_draws, judge_sampler
from conjugacy.validation.scores import ExactOnly
from conjugacy.validation.suites import GivenTargets, resolve_targets
from conjugacy.validation.tabulating import tabulate
from conjugacy_models import checks
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.targets.base import Target

DEFAULT_LENGTHS = {"chains": MANY_CHAINS, "tune": 500, "draws": 2000}


def _told_apart(samplers: list[Sampler]) -> list[Sampler]:
    """Functions can share a name, as lambdas do."""
    distinct = [s for i, s in enumerate(samplers) if s not in samplers[:i]]
    names = [sampler.name for sampler in distinct]
    return [
        replace(s, name=f"{s.name} {i + 1}") if s.function and names.count(s.name) > 1 else s
        for i, s in enumerate(distinct)
    ]


@dataclass(frozen=True)
class Validation:
    samplers: list[Sampler]
    targets: list[Target]
    run: Run
    tolerance: float
    seed: int

    @classmethod
    def checked(
        cls, samplers: Any, targets: GivenTargets, tolerance: float, seed: int, **lengths: int
    ) -> "Validation":
        listed = samplers if isinstance(samplers, list | tuple) else [samplers]
        if not listed:
            raise ValueError("sampler must be a sampler or a list of them, got an empty list")
        runs = [Mcmc.checked(sampler, **{**DEFAULT_LENGTHS, **lengths}) for sampler in listed]
        run = Run(runs[0].chains, runs[0].tune, runs[0].draws)
        tolerance = checks.positive("tolerance", tolerance)
        return cls(
            _told_apart([mcmc.sampler for mcmc in runs]),
            resolve_targets(targets),
            run,
            tolerance,
            checks.seed(seed),
        )

    @property
    def identity(self) -> list[str]:
        return [
            digest(s.name, t.name, self.run, self.tolerance, self.seed)
            for s in self.samplers
            for t in self.targets
        ]

    def __call__(self, on_target: Callable[[str], None]) -> xr.DataTree:
        judgements = [
            judge_sampler(sampler, self.targets, self.run, self.tolerance, self.seed, on_target)
            for sampler in self.samplers
        ]
        settings = {
            "samplers": [sampler.name for sampler in self.samplers],
            "targets": [target.name for target in self.targets],
            **{name: getattr(self.run, name) for name in DEFAULT_LENGTHS},
            "tolerance": self.tolerance,
            "seed": self.seed,
        }
        return tabulate(judgements, settings, self.identity)


def check(
    source: GivenDraws,
    posterior: Distribution,
    var: str,
    tolerance: float,
    dependence: str | None,
    reading: Reading,
) -> xr.DataTree:
    if not isinstance(posterior, Distribution) or np.ndim(posterior.mean()):
        raise ValueError(f"posterior must be one result of model.posterior(...), got {posterior!r}")
    tolerance = checks.positive("tolerance", tolerance)
    found = read_draws(source, var, reading)
    draws = found.values
    dependence = checks.choice("dependence", dependence or found.dependence, DEPENDENCE)
    if dependence == "particles" and len(draws) < 2:
        raise ValueError("particles need at least 2 independent runs, one a chain; got 1")
    judgement = judge_draws(draws[..., None], ExactOnly(var, posterior), tolerance, dependence)
    chains, length = draws.shape
    settings = {
        "chains": chains,
        "draws": length,
        "tolerance": tolerance,
        "dependence": dependence,
        "seed": 0,
    }
    return tabulate([judgement], settings, [digest(settings, draws.sum(), posterior.interval())])
