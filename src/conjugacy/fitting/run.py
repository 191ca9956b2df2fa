"""From a request to its result, which holds all that the report states or draws."""

import json
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.fitting import comparisons, influence
from conjugacy.fitting.analysis import Analysis, GivenPrior, LearnedPrior, Part
from conjugacy.fitting.batches import Columns, by_group, columns_in_order, for_each_group, observed
from conjugacy.fitting.densities import densities, likelihoods
from conjugacy.fitting.groups import Groups
from conjugacy.fitting.mcmc import (
    check_mcmc,
    kept_draws,
    mcmc_comparisons,
    mcmc_difference,
    sample_groups,
)
from conjugacy.fitting.normality import check_normality
from conjugacy.fitting.notes import (
    FitNotes,
    OwnPriorNotes,
    PosteriorNotes,
    PriorNotes,
)
from conjugacy.fitting.request import Request
from conjugacy.fitting.scatter import Widening, check_noise, check_scatter
from conjugacy.fitting.sensitivity import sensitivity
from conjugacy.fitting.unknown_sd import UnknownSd
from conjugacy.sampling.fits import Mcmc, fast_generator
from conjugacy.storage.results import make_result
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data, select
from conjugacy_models.priors.hierarchy import Hierarchy

_FIRST_COLUMNS = ["n", "mle", "posterior_mean", "posterior_sd", "lower", "upper", "shrinkage"]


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


@dataclass
class _Contents:
    """The result, as each step adds to it."""

    columns: Columns
    """The summary's, in their order."""
    notes: FitNotes
    datasets: dict[str, xr.Dataset]


def run_fit(request: Request) -> xr.DataTree:
    groups = request.groups
    exact = _answer(request, request.data)
    contents = _start(request, exact)
    _check_measurements(contents, request)

    # Where rows scatter too much, all that the report states rests on discounted data.
    scatter = check_scatter(groups, request.likelihood, request.prob, exact.prior_worth)
    contents.notes["scatter"] = scatter.notes
    stated = exact
    if scatter.widening:
        stated = _answer(request, scatter.widening.data)
        _add_adjusted(contents, request, stated, scatter.widening)

    contents.columns |= _comparisons(request, stated)
    _examine_prior(contents, request, stated)
    _compare_with_flat_prior(contents, request, exact, stated)
    if request.mcmc:
        _add_mcmc(contents, request, request.mcmc, exact)
    contents.columns |= {
        "dispersion": scatter.dispersion,
        "adjusted_mean": stated.columns["posterior_mean"],
        "adjusted_lower": stated.columns["lower"],
        "adjusted_upper": stated.columns["upper"],
    }
    return make_result(
        "fit",
        {"summary": by_group(contents.columns, groups.names), **contents.datasets},
        request.description,
        request.identity,
        missing=groups.missing,
        rows=int(groups.rows.sum()),
        notes=json.dumps(contents.notes, ensure_ascii=False),
    )


def _start(request: Request, exact: _Answer) -> _Contents:
    groups = request.groups
    columns = {"n": _sizes(groups), "mle": request.likelihood.mle(exact.data), **exact.columns}
    notes: FitNotes = {"prior": exact.notes["prior"], "reading": groups.notes}
    if "difference" in exact.notes:
        notes["difference"] = exact.notes["difference"]
    return _Contents(
        columns={name: columns[name] for name in _FIRST_COLUMNS} | columns,
        notes=notes,
        datasets={"densities": densities(exact.parts, exact.data)},
    )


def _check_measurements(contents: _Contents, request: Request) -> None:
    groups = request.groups
    likelihood = request.likelihood
    if likelihood.has_stated_noise and np.any(groups.rows > 1):
        contents.columns["noise_check_p"], contents.notes["noise"] = check_noise(groups, likelihood)
    if not likelihood.step and not groups.implied:  # each row is one measurement
        with_shape = likelihood.has_unknown_noise
        contents.notes["normality"] = check_normality(groups, with_shape)


def _add_adjusted(
    contents: _Contents, request: Request, stated: _Answer, widening: Widening
) -> None:
    weights = {
        "discount": widening.discount,
        "between_sd": widening.between_sd,
        "mle": request.likelihood.mle(widening.data),
    }
    adjusted = by_group(weights | stated.columns, request.groups.names)
    contents.notes["adjusted"] = stated.notes
    contents.datasets["adjusted"] = adjusted.drop_vars("prior_predictive_tail", errors="ignore")
    contents.datasets["adjusted_densities"] = densities(stated.parts, stated.data)


def _examine_prior(contents: _Contents, request: Request, stated: _Answer) -> None:
    """What other strengths would give, and whether a given prior suits the data."""
    notes = contents.notes
    if request.is_improper:
        notes["conflict"] = None
        return
    contents.datasets["sensitivity"] = sensitivity(
        request, stated.data, stated.priors, stated.groups
    )
    if isinstance(learned := stated.parts[0].analysis, LearnedPrior):
        contents.datasets["population"] = _population(learned, request.prob)
    elif len(request.priors) == 1:
        notes["conflict"] = stated.parts[0].analysis.conflict(stated.data, request.groups.names)
    else:
        notes["own_priors"] = _own_priors(request, stated)


def _compare_with_flat_prior(
    contents: _Contents, request: Request, exact: _Answer, stated: _Answer
) -> None:
    notes = contents.notes
    datasets = contents.datasets
    likelihood = request.likelihood
    flat = influence.FlatFit(request.family, likelihood, stated.data)
    moves = flat.influence(stated.columns, request.prob)
    datasets["influence"] = by_group(moves._asdict(), request.groups.names)
    datasets["likelihoods"] = likelihoods(flat, datasets["densities"]["x"].values)

    is_vague = influence.has_vague_prior(likelihood, stated.priors, stated.groups)
    prob_best = contents.columns.get("prob_best")
    notes["decided_by_prior"] = influence.decided_by_prior(
        likelihood, exact.data, is_vague, prob_best, request.comparison.control
    )
    if request.is_improper:
        return
    if difference := stated.notes.get("difference"):
        pair = request.comparison.pair
        notes["flat_difference"] = flat.difference(difference, pair, request.prob)
    if len(request.groups.names) > 2:
        notes["flat_best"] = influence.best_under_flat_prior(request, stated.data)


def _add_mcmc(contents: _Contents, request: Request, mcmc: Mcmc, exact: _Answer) -> None:
    names = request.groups.names
    notes = contents.notes
    prob = request.prob
    sampled = sample_groups(exact.parts, exact.data, mcmc, fast_generator(request.seed), prob)
    checked = check_mcmc(exact.parts, exact.data, sampled, exact.columns, names, prob)
    contents.columns |= checked.columns
    contents.datasets |= kept_draws(sampled, names)
    notes["mcmc"] = checked.notes
    notes["divergences"] = sampled.divergences

    has_all = len(sampled.theta) == len(names) and not np.isnan(checked.columns["mcmc_mean"]).any()
    if len(names) < 2 or not has_all:
        return
    if "difference" in notes:
        notes["mcmc_difference"] = mcmc_difference(sampled.theta, request.comparison, prob)
    if "adjusted" not in notes:  # MCMC has nothing to say of a widened comparison
        contents.columns |= mcmc_comparisons(
            sampled.theta, request.comparison, contents.columns, prob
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
        notes["difference"] = comparisons.difference_of_two(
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
    columns = comparisons.best_columns(answer.parts, answer.data, lower_is_better)
    if control is None:
        return columns
    return columns | comparisons.control_columns(
        answer.parts, answer.data, answer.columns, control, request.prob
    )


def _own_priors(request: Request, answer: _Answer) -> list[OwnPriorNotes]:
    has_data = answer.data.n > 0
    found: list[OwnPriorNotes] = []
    for (analysis, groups), prior in zip(answer.parts, answer.priors, strict=True):
        names = [request.groups.names[group] for group in groups]
        others = int(has_data.sum() - has_data[groups].sum())
        conflict = analysis.conflict(select(answer.data, groups), names, others)
        found.append({"groups": groups.tolist(), "prior": prior, "conflict": conflict})
    return found


def _population(learned: LearnedPrior, prob: float) -> xr.Dataset:
    found = learned.about_population(prob)
    columns = zip(("median", "lower", "upper"), np.transpose(list(found.values())), strict=True)
    return xr.Dataset(
        {name: ("quantity", values) for name, values in columns},
        coords={"quantity": np.array(list(found), dtype=object)},
    )


def _sizes(groups: Groups) -> Array:
    """The summary's n. Rows with standard errors are simply counted."""
    n = groups.rows if groups.implied else groups.n
    is_whole = np.all(n == np.round(n)) and n.max() < 2**53
    return n.astype(int) if is_whole else n
