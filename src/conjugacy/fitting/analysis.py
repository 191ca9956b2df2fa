"""The two ways to reach the groups' posteriors: under a given prior, or a learned one."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from conjugacy.fitting.batches import Columns, pieces
from conjugacy.fitting.conflict import check_prior
from conjugacy.fitting.notes import ConflictNotes, EmpiricalBayes, PriorNotes
from conjugacy.sampling.diagnostics import Summary, moments_converged, rank_rhat, summarise
from conjugacy.sampling.fits import Mcmc, fit_all, fit_data
from conjugacy.sampling.problem import Problem
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.exact.conflict import prior_predictive_tail
from conjugacy_models.families.flat import ImproperPrior
from conjugacy_models.likelihood import NO_DATA, Data
from conjugacy_models.model import Model
from conjugacy_models.options import option
from conjugacy_models.priors.hierarchy import Hierarchy

MAX_LEARNED_GROUPS = 20_000

_GROUPS_DRAWN_AT_ONCE = 100


class NoiseDraws(NamedTuple):
    """What MCMC finds for each group's unknown sd."""

    median: Array
    lower: Array
    upper: Array
    sigma: Array
    """The first groups' draws: (group, chain, draw)."""


class Sampled(NamedTuple):
    summary: Summary
    converged: Array
    r_hat: Array
    divergences: int
    theta: Array
    """The first groups' draws: (group, chain, draw)."""
    diverging: Array
    """Whether each draw diverged in the fit of any of those groups: (chain, draw)."""
    others: dict[str, Array]
    noise: NoiseDraws | None = None


class Analysis(Protocol):
    unimodal: bool
    has_closed_form: bool
    node_weights: Array
    """Of the values of the prior's parameters, given each of which the groups are independent."""

    def posterior(self, data: Data) -> Distribution: ...

    def given(self, data: Data, nodes: int | slice) -> Distribution:
        """The posteriors at some nodes, which broadcast against the data's last axis."""

    def columns(self, data: Data, prob: float) -> Columns:
        """What only this analysis says of each group."""

    def about_prior(self) -> PriorNotes: ...

    def conflict(self, data: Data, names: list[str], other_groups: int = 0) -> ConflictNotes | None:
        """Whether these groups are at odds with the prior."""

    def sample(
        self, data: Data, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
    ) -> Sampled: ...


class Part(NamedTuple):
    """The groups that share a prior, by their numbers, and its analysis."""

    analysis: Analysis
    groups: Array


class _Worth(NamedTuple):
    observations: float | None
    method: str | None


def _worth(model: Model) -> _Worth:
    """The prior's worth in observations, and the method that gave it.

    ELIR is at least the figure by moments, unless the density fails to vanish at an end of θ's
    range. It then loses its meaning, and can even be negative.
    """
    if model.fixed_strength is not None:
        return _Worth(model.fixed_strength, "strength")
    sizes = {}
    for method in ("elir", "moments"):
        with suppress(ValueError):  # this prior has no such sample size
            sizes[method] = model.prior_ess(method)
    if sizes.get("elir", 0) > 0.99 * sizes.get("moments", 0):
        return _Worth(sizes["elir"], "elir")
    if "moments" in sizes:
        return _Worth(sizes["moments"], "moments")
    return _Worth(None, None)


class GivenPrior:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.unimodal = model.unimodal
        self.has_closed_form = model.has_closed_form
        self.is_proper = not isinstance(model, ImproperPrior)
        self.node_weights = np.ones(1)

    def posterior(self, data: Data) -> Distribution:
        return self.model.update(data)

    def given(self, data: Data, nodes: int | slice) -> Distribution:
        return self.posterior(data)

    def columns(self, data: Data, prob: float) -> Columns:
        mode = self.model.point_estimate("map", data)
        if not self.is_proper:
            return {"map": mode, "shrinkage": np.zeros(data.n.shape)}
        strength = self.model.fixed_strength or np.nan
        return {
            "map": mode,
            "shrinkage": strength / (strength + data.n),
            "prior_predictive_tail": self._predictive_tail(data),
        }

    def _predictive_tail(self, data: Data) -> Array:
        seen = data.n > 0
        never_empty = data._replace(n=np.where(seen, data.n, 1))
        return np.where(seen, prior_predictive_tail(self.model, never_empty), np.nan)

    def about_prior(self) -> PriorNotes:
        if not self.is_proper:
            return {"name": self.model.prior_name, "reference": self.model.reference, "worth": None}
        prior = self.model.prior
        worth = _worth(self.model)
        centre = prior.mean() if worth.method == "strength" else prior.median()
        return {
            "name": self.model.prior_name,
            "reference": self.model.reference,
            "range": [float(end) for end in prior.interval()],
            "centre": float(centre),
            "worth": worth.observations,
            "worth_by": worth.method,
        }

    def conflict(self, data: Data, names: list[str], other_groups: int = 0) -> ConflictNotes | None:
        return check_prior(self.model, data, names, other_groups)

    def sample(
        self, data: Data, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
    ) -> Sampled:
        if self.is_proper:
            fits = fit_data(self.model, data, mcmc, rng, keep, prob)
        else:  # a NumPy density would be built from the prior's, which does not exist
            problem = replace(Problem.of_data(self.model, data), target=None)
            fits = fit_all(problem, mcmc, rng, keep, prob, with_r_hat=True)
        return Sampled(
            summary=fits.scalar,
            converged=fits.converged,
            r_hat=fits.r_hat[:, 0],
            divergences=int(fits.divergences.sum()),
            theta=fits.kept[..., 0],
            diverging=fits.kept_diverging.any(axis=0),
            others={},
        )


class LearnedPrior:
    unimodal = False
    has_closed_form = False

    def __init__(self, hierarchy: Hierarchy) -> None:
        if hierarchy.data.n.size > MAX_LEARNED_GROUPS:
            raise ValueError(
                f"{option('learn_prior')} takes at most {MAX_LEARNED_GROUPS:,} groups, got "
                f"{hierarchy.data.n.size:,}"
            )
        self.hierarchy = hierarchy
        self.population = hierarchy.population
        self.domain = self.population.likelihood.domain
        self.node_weights = np.exp(hierarchy.coarse_grid.log_weights)

    @cached_property
    def _empirical_bayes(self) -> tuple[Array, Array]:
        """The most probable location and spread of the groups."""
        location, spread = self.hierarchy.empirical_bayes()
        return np.asarray(location), np.asarray(spread)

    def posterior(self, data: Data) -> Distribution:
        return self.hierarchy.posterior(data)

    def columns(self, data: Data, prob: float) -> Columns:
        location, spread = self._empirical_bayes
        if spread:
            plugged = self.population.given(location, spread, data)
            mean = plugged.mean()
            lower, upper = plugged.interval(prob)
        else:
            mean = lower = upper = np.full(data.n.size, self.domain.constrain(location))
        return {
            "map": self.hierarchy.modes(data),
            "shrinkage": self.hierarchy.shrinkage(data.n),
            "empirical_bayes": mean,
            "empirical_bayes_lower": lower,
            "empirical_bayes_upper": upper,
        }

    def about_prior(self) -> PriorNotes:
        levels = [0.025, 0.5, 0.975]
        lower, centre, upper = self.hierarchy.mean_quantiles(levels).tolist()
        least, worth, most = self.hierarchy.strength_quantiles(levels).tolist()
        return {
            "hyperprior": self.population.hyperprior,
            "reference": "quadrature",
            "centre": centre,
            "centre_range": [lower, upper],
            "worth": worth,
            "worth_range": [least, most],
            "empirical_bayes": self._about_empirical_bayes(),
        }

    def conflict(self, data: Data, names: list[str], other_groups: int = 0) -> None:
        """None: it was learned from them."""

    def _about_empirical_bayes(self) -> EmpiricalBayes:
        location, spread = self._empirical_bayes
        mean = float(self.domain.constrain(location))
        if not spread:
            return {"mean": mean, "name": None, "strength": None}
        return {
            "mean": mean,
            "name": str(self.population.given(location, spread, NO_DATA)),
            "strength": float(self.population.strength(location, spread)),
        }

    def given(self, data: Data, nodes: int | slice) -> Distribution:
        grid = self.hierarchy.coarse_grid
        return self.population.given(grid.location[nodes], grid.spread[nodes], data)

    def about_population(self, prob: float) -> dict[str, Array]:
        """The median and the ends of the interval, for each of three quantities."""
        levels = [0.5, (1 - prob) / 2, (1 + prob) / 2]
        return {
            "mean": self.hierarchy.mean_quantiles(levels),
            "sd": self.hierarchy.sd_quantiles(levels),
            "new_group": self.hierarchy.new_group_quantiles(levels),
        }

    def sample(
        self, data: Data, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
    ) -> Sampled:
        """MCMC for the hyperparameters, and then each group's θ given each of their draws."""
        problem = Problem(
            self.hierarchy.to_pymc, variables=("scaled_location", "log_spread"), unimodal=False
        )
        fits = fit_all(problem, mcmc, rng, keep=1)
        location, spread, _ = self.hierarchy.unscale(*np.moveaxis(fits.kept[0], -1, 0))
        summaries: list[Summary] = []
        r_hats: list[Array] = []
        kept: list[Array] = []
        for piece in pieces(data, _GROUPS_DRAWN_AT_ONCE):
            each = Data(*(array[:, None, None] for array in piece))
            theta = self.population.given(location, spread, each).rvs(random_state=rng)
            summaries.append(summarise(theta, prob))
            r_hats.append(rank_rhat(theta))
            if len(kept) * _GROUPS_DRAWN_AT_ONCE < keep:
                kept.append(theta)
        summary = Summary(*map(np.concatenate, zip(*summaries, strict=True)))
        others = {"population_mean": self.domain.constrain(location), "log_spread": np.log(spread)}
        return Sampled(
            summary=summary,
            converged=fits.converged[0] & moments_converged(summary),
            r_hat=np.concatenate(r_hats),
            divergences=int(fits.divergences[0]),
            theta=np.concatenate(kept)[:keep],
            diverging=fits.kept_diverging[0],
            others=others,
        )
