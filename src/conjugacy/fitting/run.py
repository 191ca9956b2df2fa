"""Answer a request, as a result tree."""

import json
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.fitting.analysis import Analysis, GivenPrior, LearnedPrior, Sampled
from conjugacy.fitting.batches import Columns, for_each_group, observed, select
from conjugacy.fitting.groups import Groups
from conjugacy.fitting.mcmc_check import check_mcmc, mcmc_difference
from conjugacy.fitting.notes import FitNotes, PosteriorNotes
from conjugacy.fitting.prior_checks import check_prior
from conjugacy.fitting.request import Request
from conjugacy.fitting.scatter import check_noise, check_scatter, discounted
from conjugacy.fitting.sensitivity import sensitivity
from conjugacy.sampling.convergence import fast_generator
from conjugacy.storage.results import make_result
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data
from conjugacy_models.priors.hierarchy import Hierarchy

PLOTTED_GROUPS = 6

_FIRST_COLUMNS = ["n", "mle", "posterior_mean", "posterior_sd", "lower", "upper", "shrinkage"]
_POINTS = 201


class _Answer(NamedTuple):
    """The groups' posteriors, given their data as observed or as discounted for scatter."""

    data: Data
    analysis: Analysis
    columns: Columns
    notes: PosteriorNotes


def run_fit(request: Request) -> xr.DataTree:
    groups = request.groups
    likelihood = request.likelihood
    exact = _answer(request, request.data)
    columns = {"n": _sizes(groups), "mle": likelihood.mle(exact.data), **exact.columns}
    columns = {name: columns[name] for name in _FIRST_COLUMNS} | columns
    notes: FitNotes = {**exact.notes, "reading": groups.notes}
    tree = {"densities": _densities(request, exact)}
    if likelihood.has_stated_noise and np.any(groups.rows > 1):
        columns["noise_check_p"], notes["noise"] = check_noise(groups, likelihood)

    # Where rows scatter too much, all that the report states rests on discounted data.
    scatter = check_scatter(groups, likelihood, request.prob, exact.notes["prior"]["worth"])
    notes["scatter"] = scatter.notes
    stated = exact
    if np.any(scatter.discount > 1):
        stated = _answer(request, discounted(groups, likelihood, scatter.discount))
        notes["adjusted"] = stated.notes
        adjusted = _by_group({"discount": scatter.discount, **stated.columns}, groups.names)
        tree["adjusted"] = adjusted.drop_vars("prior_predictive_tail", errors="ignore")
        tree["adjusted_densities"] = _densities(request, stated)
    tree["sensitivity"] = sensitivity(request, stated.data, stated.notes["prior"])
    if request.model:
        notes["conflict"] = check_prior(request.model, stated.data, groups.names)

    if request.mcmc:
        rng = fast_generator(request.seed)
        sampled = exact.analysis.sample(exact.data, request.mcmc, rng, request.prob)
        checked = check_mcmc(
            exact.analysis, exact.data, sampled, exact.columns, groups.names, request.prob
        )
        columns |= checked.columns
        notes["mcmc"] = checked.notes
        notes["divergences"] = sampled.divergences
        if "difference" in notes and not np.isnan(columns["mcmc_mean"]).any():
            notes["mcmc_difference"] = mcmc_difference(sampled, request.prob)
        tree["posterior"] = _kept_draws(sampled, groups.names)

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
    analysis = _analysis(request, data)

    def compute(piece: Data) -> Columns:
        posterior = analysis.posterior(piece)
        lower, upper = posterior.interval(request.prob)
        return {
            "posterior_mean": posterior.mean(),
            "posterior_sd": posterior.std(),
            "lower": lower,
            "upper": upper,
            **analysis.columns(piece, request.prob),
        }

    columns = for_each_group(data, compute)
    notes: PosteriorNotes = {"prior": analysis.about_prior()}
    if data.n.size == 2:
        difference = analysis.difference(data, request.prob)
        notes["difference"] = {
            "prob_positive": difference.prob_positive,
            "mean": difference.mean,
            "lower": difference.lower,
            "upper": difference.upper,
        }
    return _Answer(data, analysis, columns, notes)


def _analysis(request: Request, data: Data) -> Analysis:
    if request.model:
        return GivenPrior(request.model)
    population = request.family.population(request.likelihood)
    return LearnedPrior(Hierarchy(population, observed(data)))


def _sizes(groups: Groups) -> Array:
    """The summary's n. Rows with standard errors are simply counted."""
    n = groups.rows if groups.implied else groups.n
    is_whole = np.all(n == np.round(n)) and n.max() < 2**53
    return n.astype(int) if is_whole else n


def _by_group(columns: Columns, names: list[str]) -> xr.Dataset:
    variables = {name: ("group", values) for name, values in columns.items()}
    return xr.Dataset(variables, coords={"group": np.array(names, dtype=object)})


def _densities(request: Request, answer: _Answer) -> xr.Dataset:
    """The first few groups' posteriors, and a given prior, at points for plotting."""
    posterior = answer.analysis.posterior(select(answer.data, slice(PLOTTED_GROUPS)))
    x = np.linspace(posterior.ppf(0.0005), posterior.ppf(0.9995), _POINTS)
    curves = {"x": x, "posterior": posterior.pdf(x)}
    if request.model:
        curves["prior"] = request.model.prior.pdf(x)
    return xr.Dataset({name: (("point", "plotted"), values) for name, values in curves.items()})


def _kept_draws(sampled: Sampled, names: list[str]) -> xr.Dataset:
    kept, chains, draws = sampled.theta.shape
    coords = {
        "chain": range(chains),
        "draw": range(draws),
        "group": np.array(names[:kept], dtype=object),
    }
    theta = xr.Variable(("chain", "draw", "group"), np.moveaxis(sampled.theta, 0, -1))
    others = {name: (("chain", "draw"), values) for name, values in sampled.others.items()}
    return xr.Dataset({"theta": theta, **others}, coords=coords)
