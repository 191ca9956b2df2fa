"""The two ways to reach the groups' posteriors: under a given prior, or a learned one."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from conjugacy.sampling.convergence import Mcmc, fit_all
from conjugacy.sampling.diagnostics import Summary, rank_rhat, summarise
from conjugacy.sampling.posterior import fit_data
from conjugacy.sampling.problem import Problem
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact import comparisons
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import NO_DATA, Data
from conjugacy_models.model import Model
from conjugacy_models.priors.hierarchy import Hierarchy

KEPT_GROUPS = 100
MAX_LEARNED_GROUPS = 20_000


class Sampled(NamedTuple):
    summary: Summary
    r_hat: Array
    divergences: int
    theta: Array
    """The first groups' draws: (group, chain, draw)."""
    others: dict[str, Array]


class Analysis(Protocol):
    unimodal: bool
    reference: str

    def posterior(self, data: Data) -> Distribution: ...

    def columns(self, data: Data, prob: float) -> dict[str, Array]:
        """What only this analysis says of each group."""

    def about_prior(self) -> dict[str, Any]: ...

    def difference(self, data: Data, prob: float) -> comparisons.Difference: ...

    def sample(self, data: Data, mcmc: Mcmc, rng: np.random.Generator, prob: float) -> Sampled: ...


def pieces(data: Data, size: int = 256) -> Iterator[Data]:
    """A few groups at a time, so that memory does not grow with their number."""
    for first in range(0, data.n.size, size):
        yield Data(*(array[first : first + size] for array in data))


def _worth(model: Model) -> tuple[float | None, str | None]:
    """The prior's worth in observations, and the method that gave it.

    ELIR is at least the figure by moments, unless the density fails to vanish at an end of θ's
    range. It then loses its meaning, and can even be negative.
    """
    sizes = {}
    for method in ("elir", "moments"):
        with suppress(ValueError):  # this prior has no such sample size
            sizes[method] = model.prior_ess(method)
    if sizes.get("elir", 0) > 0.99 * sizes.get("moments", 0):
        return sizes["elir"], "elir"
    if "moments" in sizes:
        return sizes["moments"], "moments"
    return None, None


class GivenPrior:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.unimodal = model.unimodal
        self.reference = model.reference

    def posterior(self, data: Data) -> Distribution:
        return self.model.update(data)

    def columns(self, data: Data, prob: float) -> dict[str, Array]:
        model, seen = self.model, data.n > 0
        strength = model.strength if isinstance(model, Conjugate) else np.nan
        tail = comparisons.prior_predictive_tail(
            model, Data(np.where(seen, data.n, 1), data.statistic)
        )
        return {
            "map": model.point_estimate("map", data),
            "shrinkage": strength / (strength + data.n),
            "prior_predictive_tail": np.where(seen, tail, np.nan),
        }

    def about_prior(self) -> dict[str, Any]:
        model, prior = self.model, self.model.prior
        about: dict[str, Any] = {
            "name": model.prior_name,
            "reference": model.reference,
            "range": list(map(float, prior.interval())),
        }
        if isinstance(model, Conjugate):
            return about | {
                "centre": float(prior.mean()),
                "worth": model.strength,
                "worth_by": "strength",
            }
        worth, method = _worth(model)
        return about | {"centre": float(prior.median()), "worth": worth, "worth_by": method}

    def difference(self, data: Data, prob: float) -> comparisons.Difference:
        first, second = (self.model.update(piece) for piece in pieces(data, 1))
        return comparisons.difference(first, second, np.ones(1), prob)

    def sample(self, data: Data, mcmc: Mcmc, rng: np.random.Generator, prob: float) -> Sampled:
        fits = fit_data(self.model, data, mcmc, rng, KEPT_GROUPS, prob)
        return Sampled(
            fits.scalar, fits.r_hat[:, 0], int(fits.divergences.sum()), fits.kept[..., 0], {}
        )


class LearnedPrior:
    unimodal = False
    reference = "quadrature"

    def __init__(self, hierarchy: Hierarchy) -> None:
        if hierarchy.data.n.size > MAX_LEARNED_GROUPS:
            raise ValueError(
                f"--learn-prior takes at most {MAX_LEARNED_GROUPS:,} groups, got "
                f"{hierarchy.data.n.size:,}"
            )
        self.hierarchy, self.population = hierarchy, hierarchy.population
        self.domain = self.population.likelihood.domain

    @cached_property
    def _empirical_bayes(self) -> tuple[Any, Any]:
        return self.hierarchy.empirical_bayes()

    def posterior(self, data: Data) -> Distribution:
        return self.hierarchy.posterior(data)

    def columns(self, data: Data, prob: float) -> dict[str, Array]:
        location, spread = self._empirical_bayes
        if spread:
            plugged = self.population.given(location, spread, data)
            estimates = plugged.mean(), *plugged.interval(prob)
        else:
            estimates = (np.full(data.n.size, self.domain.constrain(location)),) * 3
        names = "empirical_bayes", "empirical_bayes_lower", "empirical_bayes_upper"
        return {
            "map": self.hierarchy.modes(data),
            "shrinkage": self.hierarchy.shrinkage(data.n),
            **dict(zip(names, estimates, strict=True)),
        }

    def about_prior(self) -> dict[str, Any]:
        location, spread = self._empirical_bayes
        levels = [0.025, 0.5, 0.975]
        lower, centre, upper = self.hierarchy.mean_quantiles(levels).tolist()
        least, worth, most = self.hierarchy.strength_quantiles(levels).tolist()
        return {
            "hyperprior": self.population.hyperprior,
            "reference": self.reference,
            "centre": centre,
            "centre_range": [lower, upper],
            "worth": worth,
            "worth_range": [least, most],
            "empirical_bayes": {
                "mean": float(self.domain.constrain(location)),
                "name": str(self.population.given(location, spread, NO_DATA)) if spread else None,
                "strength": float(self.population.strength(location, spread)) if spread else None,
            },
        }

    def difference(self, data: Data, prob: float) -> comparisons.Difference:
        grid = self.hierarchy.grid
        first, second = (
            self.population.given(grid.location, grid.spread, piece) for piece in pieces(data, 1)
        )
        return comparisons.difference(first, second, np.exp(grid.log_weights), prob)

    def sample(self, data: Data, mcmc: Mcmc, rng: np.random.Generator, prob: float) -> Sampled:
        """MCMC for the hyperparameters, and then each group's θ given each of their draws."""
        problem = Problem(
            self.hierarchy.to_pymc, variables=("scaled_location", "log_spread"), unimodal=False
        )
        fits = fit_all(problem, mcmc, rng, keep=1)
        location, spread, _ = self.hierarchy.unscale(*np.moveaxis(fits.kept[0], -1, 0))
        summaries: list[Summary] = []
        r_hats: list[Array] = []
        kept: list[Array] = []
        for piece in pieces(data, KEPT_GROUPS):
            each = Data(*(array[:, None, None] for array in piece))
            theta = self.population.given(location, spread, each).rvs(random_state=rng)
            summaries.append(summarise(theta, prob))
            r_hats.append(rank_rhat(theta))
            kept = kept or [theta]
        summary = Summary(*map(np.concatenate, zip(*summaries, strict=True)))
        if not fits.converged[0]:
            summary = summary._replace(rhat=np.full(data.n.size, np.nan))
        others = {"population_mean": self.domain.constrain(location), "log_spread": np.log(spread)}
        return Sampled(summary, np.concatenate(r_hats), int(fits.divergences[0]), kept[0], others)
