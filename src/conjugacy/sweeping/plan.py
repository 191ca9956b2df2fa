"""From a user's arguments to a checked list of cells."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from conjugacy.sampling.convergence import Mcmc
from conjugacy.storage.folder import digest
from conjugacy_models import checks
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Likelihood
from conjugacy_models.model import Model

KEPT_FITS = 3
MAX_CELLS = 100_000
MAX_REPLICATIONS = 10**7
MAX_FITS = 10**9
MAX_KEPT_DRAWS = 6 * 10**7


@dataclass(frozen=True)
class Cell:
    model: Model
    prior: str
    prior_mean: float
    strength: float
    """NaN for a prior whose shrinkage depends on the data."""
    n: int
    theta: float | None
    """None under the prior protocol, when `truth` says where θ comes from."""
    sampling: Likelihood
    """How the data arise given θ. It differs from the model's if a truth has other noise."""
    truth: Model | None = None

    @cached_property
    def key(self) -> str:
        """Names the cell's random stream, which so does not depend on the rest of the grid."""
        parts = [self.model.fingerprint, self.n, self.theta, self.truth and self.truth.fingerprint]
        if self.sampling != self.model.likelihood:
            parts.append(repr(self.sampling))
        return digest(*parts)

    @property
    def user_code(self) -> tuple[str, ...]:
        """The user's own code that the cell runs, by name."""
        models = [self.model, self.truth or self.model]
        custom = [model.prior_name for model in models if model.reference == "quadrature"]
        return tuple(f"the prior {name}" for name in dict.fromkeys(custom))


@dataclass(frozen=True)
class Settings:
    replications: int
    seed: int
    prob: float
    mcmc: Mcmc | None

    @classmethod
    def checked(cls, replications: int, seed: int, prob: float, mcmc: Mcmc | None) -> "Settings":
        replications = checks.count("replications", replications, 0, MAX_REPLICATIONS)
        if replications == 1:
            raise ValueError("replications must be at least 2, or 0 for exact values alone; got 1")
        prob = checks.probability("prob", prob)
        return cls(replications, checks.seed(seed), prob, mcmc if replications else None)

    @cached_property
    def stream_key(self) -> str:
        """What a replication's numbers depend on, besides its cell."""
        mcmc = self.mcmc and {**self.mcmc.describe(), "code": self.mcmc.sampler.fingerprint()}
        return digest(self.seed, self.prob, mcmc)


@dataclass(frozen=True)
class Plan:
    cells: list[Cell]
    settings: Settings
    arguments: dict[str, Any]

    @property
    def identity(self) -> list[str]:
        return [
            digest(cell.key, self.settings.stream_key, self.settings.replications)
            for cell in self.cells
        ]


def _distinct(name: str, values: Any) -> list[float]:
    if values.ndim > 1 or not values.size:
        raise ValueError(f"{name} must be a number or a flat list with at least one value")
    return np.unique(values + 0.0).tolist()


def _named(model: Any) -> dict[str, Model]:
    named = dict(model) if isinstance(model, Mapping) else {None: model}
    if not named or not all(isinstance(member, Model) for member in named.values()):
        raise ValueError(f"model must be a model, or a dict of named models; got {model!r}")
    return {_default_name(m) if name is None else str(name): m for name, m in named.items()}


def _default_name(model: Model) -> str:
    return "conjugate" if isinstance(model, Conjugate) else model.prior_name


def _priors(name: str, model: Model, strengths: list[float] | None) -> list[tuple[Model, float]]:
    if isinstance(model, Conjugate):
        if strengths is None:
            return [(model, _tidy(model.strength))]
        return [(model.with_strength(strength), strength) for strength in strengths]
    if strengths is not None:
        raise ValueError(
            f"strength cannot be set for {name!r}: the shrinkage of a mixture or a custom prior "
            "depends on the data. Pass a dict of the priors to compare instead"
        )
    return [(model, np.nan)]


def _tidy(value: Any) -> float:
    """For labels, so that a prior mean of 0.3 does not come back as 0.30000000000000004."""
    return float(f"{float(value):.14g}")


def default_thetas(model: Model) -> list[float]:
    """The prior's 5%, 50% and 95% points, rounded."""
    points = model.prior.ppf([0.05, 0.5, 0.95])
    decimals = 2 - int(np.floor(np.log10(np.ptp(points) or 1)))
    return np.unique(np.round(points, min(decimals, 15)) + 0.0).tolist()


def _thetas(model: Model, theta: Any) -> list[float]:
    if theta is None:
        return default_thetas(model)
    values = theta[model.family] if isinstance(theta, Mapping) and model.family in theta else theta
    return _distinct("theta", model.likelihood.domain.check("theta", values))


def make_plan(
    models: Any,
    grid: Mapping[str, Any],
    truth: Model | None,
    settings: Settings,
) -> Plan:
    """`models` is a model, a dict or `NamedModels`. `grid` holds n, strength and theta."""
    named = models if isinstance(models, NamedModels) else NamedModels(_named(models).items())
    sizes = [int(n) for n in _distinct("n", checks.counts("n", grid["n"], most=checks.MAX_N))]
    strengths = grid["strength"]
    if strengths is not None:
        strengths = _distinct("strength", checks.finite("strength", strengths))
    thetas: dict[str, list[float]] = {}
    for _, model in named:  # priors of one family share θ values, so that they can be compared
        if model.family not in thetas:
            thetas[model.family] = _thetas(model, grid["theta"])
        if settings.replications:  # one trial draw, which refuses counts too large to simulate
            own_thetas = np.array(thetas[model.family])
            model.likelihood.simulate(np.random.default_rng(0), max(sizes), own_thetas)
    per_prior = len(sizes) * len(strengths or [None])
    _check_size(sum(per_prior * (len(thetas[model.family]) + 1) for _, model in named), settings)

    cells = []
    for name, model in named:
        mean = _tidy(model.prior.mean())
        if model.reference == "quadrature" and abs(mean) < 1e-10 * model.prior.width():
            mean = 0.0  # rounding noise
        for prior, strength in _priors(name, model, strengths):
            source = prior.as_truth(truth)
            for n in sizes:
                cells += [
                    Cell(prior, name, mean, strength, n, theta, source.likelihood)
                    for theta in thetas[model.family]
                ]
                cells.append(Cell(prior, name, mean, strength, n, None, source.likelihood, source))
    arguments = {
        "models": [
            {
                "prior": name,
                "family": m.family,
                "model": repr(m),
                "reference": m.reference,
                "likelihood": vars(m.likelihood),
            }
            for name, m in named
        ],
        "n": sizes,
        "strength": strengths,
        "theta": thetas,
        "truth": truth and truth.prior_name,
        "truth_likelihood": truth and vars(truth.likelihood),
        "replications": settings.replications,
        "seed": settings.seed,
        "prob": settings.prob,
        "mcmc": settings.mcmc and settings.mcmc.describe(),
    }
    return Plan(cells, settings, arguments)


class NamedModels(list[tuple[str, Model]]):
    """Like a dict of models, except that priors of different families may share a name."""


def _check_size(cells: int, settings: Settings) -> None:
    if cells > MAX_CELLS:
        raise ValueError(f"the grid has {cells:,} cells, and the limit is {MAX_CELLS:,}")
    if (fits := cells * settings.replications) > MAX_FITS:
        raise ValueError(f"cells × replications is {fits:,}, and the limit is {MAX_FITS:,}")
    if mcmc := settings.mcmc:
        kept = cells * min(KEPT_FITS, settings.replications) * mcmc.chains * mcmc.draws
        if kept > MAX_KEPT_DRAWS:
            raise ValueError(
                f"{cells:,} cells would keep {kept:,} draws, and the limit is {MAX_KEPT_DRAWS:,}: "
                "split the grid, lower draws, or use exact_only"
            )
