"""Answer a request, as a result tree."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
import xarray as xr

from conjugacy.fitting.analysis import Analysis, GivenPrior, LearnedPrior, Sampled, pieces
from conjugacy.fitting.request import Request
from conjugacy.sampling import agreement
from conjugacy.sampling.convergence import fast_generator
from conjugacy.sampling.diagnostics import Summary, rhat_and_ess
from conjugacy.storage.results import make_result
from conjugacy_models.checks import Array
from conjugacy_models.hierarchy import Hierarchy
from conjugacy_models.likelihood import Data

PLOTTED_GROUPS = 6

_FIRST_COLUMNS = ["n", "mle", "posterior_mean", "posterior_sd", "lower", "upper", "shrinkage"]
_POINTS = 201


def _for_each_group(data: Data, compute: Callable[[Data], dict[str, Array]]) -> dict[str, Array]:
    """Groups with the same data share one calculation."""
    distinct, which = np.unique(data.n + 1j * data.statistic, return_inverse=True)
    parts = [compute(piece) for piece in pieces(Data(distinct.real, distinct.imag))]
    return {name: np.concatenate([part[name] for part in parts])[which] for name in parts[0]}


def run_fit(request: Request) -> xr.DataTree:
    data, groups, prob = request.data, request.groups, request.prob
    analysis = _analysis(request)

    def exact_columns(piece: Data) -> dict[str, Array]:
        posterior = analysis.posterior(piece)
        lower, upper = posterior.interval(prob)
        found = {
            "posterior_mean": posterior.mean(),
            "posterior_sd": posterior.std(),
            "lower": lower,
            "upper": upper,
        }
        return found | analysis.columns(piece, prob)

    n = groups.rows if groups.implied else groups.n
    columns = {
        "n": n.astype(int) if np.all(n == np.round(n)) and n.max() < 2**53 else n,
        "mle": request.likelihood.mle(data),
    }
    columns |= _for_each_group(data, exact_columns)
    columns = {name: columns[name] for name in _FIRST_COLUMNS} | columns
    notes: dict[str, Any] = {"prior": analysis.about_prior(), "reading": groups.notes}
    if not request.likelihood.discrete and np.any(groups.rows > 1):
        columns["noise_check_p"], notes["noise"] = _noise_check(request)
    if len(groups.names) == 2:
        notes["difference"] = analysis.difference(data, prob)._asdict()

    tree = {
        "sensitivity": _sensitivity(request, notes["prior"]),
        "densities": _densities(request, analysis),
    }
    if request.mcmc:
        sampled = analysis.sample(data, request.mcmc, fast_generator(request.seed), prob)
        columns |= _mcmc_columns(analysis, sampled.summary, columns)
        notes["divergences"] = sampled.divergences
        if len(groups.names) == 2 and not np.isnan(columns["mcmc_mean"]).any():
            notes["mcmc_difference"] = _mcmc_difference(sampled, prob)
        tree["posterior"] = _kept_draws(sampled, groups.names)
    labels = {"group": np.array(groups.names, dtype=object)}
    summary = xr.Dataset({name: ("group", values) for name, values in columns.items()}, labels)
    return make_result(
        "fit",
        {"summary": summary, **tree},
        request.description,
        request.study,
        missing=groups.missing,
        rows=int(groups.rows.sum()),
        notes=json.dumps(notes, ensure_ascii=False),
    )


def _analysis(request: Request) -> Analysis:
    if request.model:
        return GivenPrior(request.model)
    seen = Data(*(array[request.data.n > 0] for array in request.data))
    return LearnedPrior(Hierarchy(request.family.population_type(request.likelihood), seen))


def _noise_check(request: Request) -> tuple[Array, dict[str, float]]:
    """A posterior predictive check of the scatter, which in replicated data is χ² whatever θ is."""
    groups, variance = request.groups, float(request.likelihood.unit_variance(0.0))

    def two_sided(degrees: Any, scatter: Any) -> Array:
        degrees = np.where(degrees > 0, degrees, np.nan)
        tails = (
            tail(degrees, scatter / variance)
            for tail in (scipy.special.chdtr, scipy.special.chdtrc)
        )
        return 2 * np.minimum(*tails)

    degrees, scatter = int(np.sum(groups.rows - 1)), groups.scatter.sum()
    pooled = {
        "degrees": degrees,
        "sample_sd": np.sqrt(scatter / degrees),
        "stated_sd": variance**0.5,
    }
    return two_sided(groups.rows - 1, groups.scatter), pooled | {
        "p": float(two_sided(degrees, scatter))
    }


def _sensitivity(request: Request, prior: dict[str, Any]) -> xr.Dataset:
    """Under conjugate priors with the same centre, from weak to stronger than the data."""
    typical = max(float(np.median(request.data.n)), 1.0)
    worth = prior["worth"] if prior["worth"] and prior["worth"] > 0 else typical
    low, high = np.log10([min(worth, typical) / 10, max(worth, typical) * 10])
    powers = np.linspace(
        np.floor(low), np.ceil(high), int(min(2 * (np.ceil(high) - np.floor(low)) + 1, 15))
    )
    strengths = np.unique([float(f"{10**power:.1g}") for power in powers] + [worth])
    models = [
        request.family.from_strength(prior["centre"], s, **vars(request.likelihood))
        for s in strengths
    ]

    def across_strengths(piece: Data) -> dict[str, Array]:
        posteriors = [model.update(piece) for model in models]
        found = np.array([[p.mean(), *p.interval(request.prob)] for p in posteriors]).transpose(
            1, 2, 0
        )
        return dict(zip(("posterior_mean", "lower", "upper"), found, strict=True))

    variables = {
        k: (("group", "strength"), v)
        for k, v in _for_each_group(request.data, across_strengths).items()
    }
    return xr.Dataset(
        variables, {"group": np.array(request.groups.names, dtype=object), "strength": strengths}
    )


def _densities(request: Request, analysis: Analysis) -> xr.Dataset:
    """The first few groups' posteriors, and a given prior, at points for plotting."""
    piece = next(pieces(request.data, PLOTTED_GROUPS))
    posterior = analysis.posterior(piece)
    x = np.linspace(posterior.ppf(0.0005), posterior.ppf(0.9995), _POINTS)
    curves = {"x": x, "posterior": posterior.pdf(x)}
    if request.model:
        curves["prior"] = request.model.prior.pdf(x)
    return xr.Dataset({name: (("point", "plotted"), values) for name, values in curves.items()})


def _mcmc_columns(analysis: Analysis, found: Summary, exact: dict[str, Array]) -> dict[str, Array]:
    mcse = exact["posterior_sd"] / np.sqrt(found.ess_mean)
    gap = (found.mean - exact["posterior_mean"]) / mcse
    failed = agreement.failed(found, gap[None], analysis.unimodal)
    estimates = {
        "mean": found.mean,
        "mcse": mcse,
        "sd": found.sd,
        "lower": found.lower,
        "upper": found.upper,
        "gap_in_mcse": gap,
    }
    columns = {
        f"mcmc_{name}": np.where(failed, np.nan, values) for name, values in estimates.items()
    }
    return columns | {"r_hat": found.rhat, "ess": found.ess}


def _mcmc_difference(sampled: Sampled, prob: float) -> dict[str, float]:
    gap = sampled.theta[1] - sampled.theta[0]
    lower, upper = np.quantile(gap, [(1 - prob) / 2, (1 + prob) / 2])
    positive = float(np.mean(gap > 0))
    rate = np.clip(positive, 1 / gap.size, 1 - 1 / gap.size)
    mcse = np.sqrt(
        rate * (1 - rate) / np.nan_to_num(rhat_and_ess(1.0 * (gap > 0)[None])[1][0], nan=gap.size)
    )
    return {
        "prob_positive": positive,
        "mcse": float(mcse),
        "mean": gap.mean(),
        "lower": lower,
        "upper": upper,
    }


def _kept_draws(sampled: Sampled, names: list[str]) -> xr.Dataset:
    kept, chains, draws = sampled.theta.shape
    variables: dict[str, Any] = {
        "theta": (("chain", "draw", "group"), np.moveaxis(sampled.theta, 0, -1))
    }
    variables |= {name: (("chain", "draw"), values) for name, values in sampled.others.items()}
    return xr.Dataset(
        variables,
        {
            "chain": range(chains),
            "draw": range(draws),
            "group": np.array(names[:kept], dtype=object),
        },
    )
