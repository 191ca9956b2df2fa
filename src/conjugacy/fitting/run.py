"""Answer a request, as a result tree."""

import json
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.fitting import comparing, flat_checks, mcmc_comparing
from conjugacy.fitting.analysis import Analysis, GivenPrior, LearnedPrior, Part, Sampled
from conjugacy.fitting.batches import Columns, columns_in_order, for_each_group, observed, select
from conjugacy.fitting.groups import Groups
from conjugacy.fitting.mcmc_check import check_mcmc, sample_groups
from conjugacy.fitting.normality import check_normality
from conjugacy.fitting.notes import (
    ConflictNotes,
    FitNotes,
    OwnPriorNotes,
    PosteriorNotes,
    PriorNotes,
)
from conjugacy.fitting.prior_checks import check_prior
from conjugacy.fitting.request import Request
from conjugacy.fitting.scatter import check_noise, check_scatter
from conjugacy.fitting.sensitivity import sensitivity
from conjugacy.fitting.unknown_sd import UnknownSd, check_unknown_sd_prior
from conjugacy.sampling.convergence import Mcmc, fast_generator
from conjugacy.storage.results import make_result
from conjugacy_models import NormalInverseGamma
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.likelihood import Data, Sample
from conjugacy_models.model import Model
from conjugacy_models.priors.hierarchy import Hierarchy

PLOTTED_GROUPS = 6
KEPT_GROUPS = 100

_FIRST_COLUMNS = ["n", "mle", "posterior_mean", "posterior_sd", "lower", "upper", "shrinkage"]
_POINTS = 201
_WIDEST_PLOT = 15  # in scales of a t distribution


class _Answer(NamedTuple):
    """The groups' posteriors, given their data as observed or as discounted for scatter."""

    data: Data
    parts: list[Part]
    priors: list[PriorNotes]
    """One for each part."""
    columns: Columns
    notes: PosteriorNotes

    @property
    def groups(self) -> list[Array]:
        return [part.groups for part in self.parts]

    @property
    def prior_worth(self) -> Array:
        """Of each group's prior, and NaN where it has none."""
        worth = np.empty(self.data.n.size)
        for prior, groups in zip(self.priors, self.groups, strict=True):
            worth[groups] = prior["worth"] or np.nan
        return worth


def run_fit(request: Request) -> xr.DataTree:
    groups = request.groups
    likelihood = request.likelihood
    exact = _answer(request, request.data)
    columns = {"n": _sizes(groups), "mle": likelihood.mle(exact.data), **exact.columns}
    columns = {name: columns[name] for name in _FIRST_COLUMNS} | columns
    notes: FitNotes = {"prior": exact.notes["prior"], "reading": groups.notes}
    if "difference" in exact.notes:
        notes["difference"] = exact.notes["difference"]
    tree = {"densities": _densities(exact)}
    if likelihood.has_stated_noise and np.any(groups.rows > 1):
        columns["noise_check_p"], notes["noise"] = check_noise(groups, likelihood)
    if not likelihood.step and not groups.implied:  # each row is one measurement
        notes["normality"] = check_normality(groups, with_shape=likelihood.has_unknown_noise)

    # Where rows scatter too much, all that the report states rests on discounted data.
    scatter = check_scatter(groups, likelihood, request.prob, exact.prior_worth)
    notes["scatter"] = scatter.notes
    stated = exact
    if widening := scatter.widening:
        stated = _answer(request, widening.data)
        notes["adjusted"] = stated.notes
        weights = {
            "discount": widening.discount,
            "between_sd": widening.between_sd,
            "mle": likelihood.mle(widening.data),
        }
        adjusted = _by_group(weights | stated.columns, groups.names)
        tree["adjusted"] = adjusted.drop_vars("prior_predictive_tail", errors="ignore")
        tree["adjusted_densities"] = _densities(stated)
    if not request.is_improper:
        tree["sensitivity"] = sensitivity(request, stated.data, stated.priors, stated.groups)
    if request.is_improper:
        notes["conflict"] = None
    elif len(request.priors) == 1:
        notes["conflict"] = _conflict(request.priors[0].model, stated.data, groups.names)
    elif request.priors:
        notes["own_priors"] = _own_priors(request, stated)
    if isinstance(learned := stated.parts[0].analysis, LearnedPrior):
        tree["population"] = _population(learned, request.prob)
    compared = _comparisons(request, stated)
    columns |= compared
    is_vague = flat_checks.has_vague_prior(likelihood, stated.priors, stated.groups)
    notes["decided_by_prior"] = flat_checks.decided_by_prior(
        likelihood, exact.data, is_vague, compared.get("prob_best"), request.comparison.control
    )
    if len(groups.names) > 2 and not request.is_improper:
        notes["flat_best"] = flat_checks.best_under_flat_prior(request, stated.data)

    if request.mcmc:
        sampled = _sample(request, request.mcmc, exact)
        checked = check_mcmc(
            exact.parts, exact.data, sampled, exact.columns, groups.names, request.prob
        )
        columns |= checked.columns
        notes["mcmc"] = checked.notes
        notes["divergences"] = sampled.divergences
        has_all = len(sampled.theta) == len(groups.names)
        if compared and has_all and not np.isnan(columns["mcmc_mean"]).any():
            if "difference" in notes:
                notes["mcmc_difference"] = mcmc_comparing.mcmc_difference(
                    sampled.theta, request.comparison, request.prob
                )
            if stated is exact:  # MCMC has nothing to say of a widened comparison
                columns |= mcmc_comparing.mcmc_comparisons(
                    sampled.theta, request.comparison, compared, request.prob
                )
        tree |= _kept_draws(sampled, groups.names)

    columns |= {
        "dispersion": scatter.dispersion,
        "adjusted_mean": stated.columns["posterior_mean"],
        "adjusted_lower": stated.columns["lower"],
        "adjusted_upper": stated.columns["upper"],
    }
    return make_result(
        "fit",
        {"summary": _by_group(columns, groups.names), **tree},
        request.description,
        request.identity,
        missing=groups.missing,
        rows=int(groups.rows.sum()),
        notes=json.dumps(notes, ensure_ascii=False),
    )


def _answer(request: Request, data: Data) -> _Answer:
    parts = _parts(request, data)
    each = [
        for_each_group(select(data, groups), partial(_figures, analysis, request.prob))
        for analysis, groups in parts
    ]
    columns = columns_in_order(each, [part.groups for part in parts])
    priors = [part.analysis.about_prior() for part in parts]
    notes: PosteriorNotes = {"prior": priors[0]}
    if data.n.size == 2:
        notes["difference"] = comparing.difference_of_two(
            parts, data, columns["posterior_mean"], request.comparison.pair, request.prob
        )
    return _Answer(data, parts, priors, columns, notes)


def _parts(request: Request, data: Data) -> list[Part]:
    if request.priors:
        analysis = UnknownSd if request.likelihood.has_unknown_noise else GivenPrior
        return [Part(analysis(model), groups) for model, groups in request.priors]
    population = request.family.population(request.likelihood)
    return [Part(LearnedPrior(Hierarchy(population, observed(data))), np.arange(data.n.size))]


def _figures(analysis: Analysis, prob: float, data: Data) -> Columns:
    posterior = analysis.posterior(data)
    lower, upper = posterior.interval(prob)
    return {
        "posterior_mean": posterior.mean(),
        "posterior_sd": posterior.std(),
        "lower": lower,
        "upper": upper,
        **analysis.columns(data, prob),
    }


def _comparisons(request: Request, answer: _Answer) -> Columns:
    if answer.data.n.size < 2:
        return {}
    control, lower_is_better = request.comparison
    columns = comparing.best_columns(answer.parts, answer.data, lower_is_better)
    if control is None:
        return columns
    return columns | comparing.control_columns(
        answer.parts, answer.data, answer.columns, control, request.prob
    )


def _conflict(
    model: Model, data: Data, names: list[str], other_groups: int = 0
) -> ConflictNotes | None:
    if isinstance(model, NormalInverseGamma):
        return check_unknown_sd_prior(model, Sample.of(data), names, other_groups)
    return check_prior(model, data, names, other_groups)


def _own_priors(request: Request, answer: _Answer) -> list[OwnPriorNotes]:
    has_data = answer.data.n > 0
    found: list[OwnPriorNotes] = []
    for (model, groups), prior in zip(request.priors, answer.priors, strict=True):
        names = [request.groups.names[group] for group in groups]
        others = int(has_data.sum() - has_data[groups].sum())
        conflict = _conflict(model, select(answer.data, groups), names, others)
        found.append({"groups": groups.tolist(), "prior": prior, "conflict": conflict})
    return found


def _population(learned: LearnedPrior, prob: float) -> xr.Dataset:
    found = learned.about_population(prob)
    columns = zip(("median", "lower", "upper"), np.transpose(list(found.values())), strict=True)
    return xr.Dataset(
        {name: ("quantity", values) for name, values in columns},
        coords={"quantity": np.array(list(found), dtype=object)},
    )


def _sample(request: Request, mcmc: Mcmc, answer: _Answer) -> Sampled:
    count = answer.data.n.size
    can_hold_all = count * mcmc.chains * mcmc.draws <= mcmc_comparing.MOST_DRAWS
    keep = count if can_hold_all else KEPT_GROUPS
    rng = fast_generator(request.seed)
    return sample_groups(answer.parts, answer.data, mcmc, rng, keep, request.prob)


def _sizes(groups: Groups) -> Array:
    """The summary's n. Rows with standard errors are simply counted."""
    n = groups.rows if groups.implied else groups.n
    is_whole = np.all(n == np.round(n)) and n.max() < 2**53
    return n.astype(int) if is_whole else n


def _by_group(columns: Columns, names: list[str]) -> xr.Dataset:
    variables = {name: ("group", values) for name, values in columns.items()}
    return xr.Dataset(variables, coords={"group": np.array(names, dtype=object)})


def _densities(answer: _Answer) -> xr.Dataset:
    """The first few groups' posteriors, and a given prior, at points for plotting."""
    parts = []
    plotted = []
    for analysis, groups in answer.parts:
        first = groups[groups < PLOTTED_GROUPS]
        if first.size:
            posterior = analysis.posterior(select(answer.data, first))
            x = _plotted_points(posterior)
            curves = {"x": x.T, "posterior": posterior.pdf(x).T}
            if isinstance(analysis, GivenPrior) and analysis.is_proper:
                curves["prior"] = analysis.model.prior.pdf(x).T
            parts.append(curves)
            plotted.append(first)
    joined = columns_in_order(parts, plotted)
    return xr.Dataset({name: (("point", "plotted"), values.T) for name, values in joined.items()})


def _plotted_points(posterior: Distribution) -> Array:
    low, high = posterior.ppf(0.0005), posterior.ppf(0.9995)
    if isinstance(posterior, StudentT):  # a heavy tail would leave the peak a sliver
        low = np.maximum(low, posterior.mu - _WIDEST_PLOT * posterior.scale)
        high = np.minimum(high, posterior.mu + _WIDEST_PLOT * posterior.scale)
    return np.linspace(low, high, _POINTS)


def _kept_draws(sampled: Sampled, names: list[str]) -> dict[str, xr.Dataset]:
    """ArviZ's groups, for the first of ours."""
    kept = sampled.theta[:KEPT_GROUPS].copy()
    count, chains, draws = kept.shape
    coords = {"chain": range(chains), "draw": range(draws)}
    groups = {"group": np.array(names[:count], dtype=object)}
    theta = xr.Variable(("chain", "draw", "group"), np.moveaxis(kept, 0, -1))
    others = {name: xr.Variable(("chain", "draw"), each) for name, each in sampled.others.items()}
    if sampled.noise:
        others["sigma"] = theta.copy(data=np.moveaxis(sampled.noise.sigma[:count].copy(), 0, -1))
    return {
        "posterior": xr.Dataset({"theta": theta, **others}, coords | groups),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), sampled.diverging)}, coords),
    }
