"""Answer a request, as a result tree."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
import xarray as xr

from conjugacy.fitting.analysis import Analysis, GivenPrior, LearnedPrior, Sampled, pieces
from conjugacy.fitting.mcmc_check import check_mcmc, mcmc_difference
from conjugacy.fitting.prior_checks import check_prior
from conjugacy.fitting.request import Request
from conjugacy.fitting.scatter import check_noise, check_scatter, discounted
from conjugacy.sampling.convergence import fast_generator
from conjugacy.storage.results import make_result
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data
from conjugacy_models.priors.hierarchy import Hierarchy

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
    analysis = _analysis(request, data)
    exact = _exact_columns(analysis, data, prob)
    n = groups.rows if groups.implied else groups.n
    columns = {
        "n": n.astype(int) if np.all(n == np.round(n)) and n.max() < 2**53 else n,
        "mle": request.likelihood.mle(data),
        **exact,
    }
    columns = {name: columns[name] for name in _FIRST_COLUMNS} | columns
    notes: dict[str, Any] = {**_about(analysis, data, prob), "reading": groups.notes}
    tree = {"densities": _densities(request, analysis, data)}
    if not request.likelihood.discrete and np.any(groups.rows > 1):
        columns["noise_check_p"], notes["noise"] = check_noise(groups, request.likelihood)

    # Where rows scatter too much, all that the report states rests on discounted data.
    scatter = check_scatter(groups, request.likelihood, prob)
    notes["scatter"] = scatter.notes
    stated_data = discounted(groups, request.likelihood, scatter.discount)
    stated_columns = exact
    stated_prior = notes["prior"]
    if np.any(scatter.discount > 1):
        adjusted = _analysis(request, stated_data)
        stated_columns = _exact_columns(adjusted, stated_data, prob)
        notes["adjusted"] = _about(adjusted, stated_data, prob)
        stated_prior = notes["adjusted"]["prior"]
        kept = {name: v for name, v in stated_columns.items() if name != "prior_predictive_tail"}
        tree["adjusted"] = _by_group({"discount": scatter.discount, **kept}, groups.names)
        tree["adjusted_densities"] = _densities(request, adjusted, stated_data)
    tree["sensitivity"] = _sensitivity(request, stated_data, stated_prior)
    if request.model:
        notes["conflict"] = check_prior(request.model, stated_data, groups.names)

    if request.mcmc:
        sampled = analysis.sample(data, request.mcmc, fast_generator(request.seed), prob)
        checked = check_mcmc(analysis, data, sampled, exact, groups.names, prob)
        columns |= checked.columns
        notes["mcmc"] = checked.notes
        notes["divergences"] = sampled.divergences
        if len(groups.names) == 2 and not np.isnan(columns["mcmc_mean"]).any():
            notes["mcmc_difference"] = mcmc_difference(sampled, prob)
        tree["posterior"] = _kept_draws(sampled, groups.names)
    columns |= {
        "dispersion": scatter.dispersion,
        "adjusted_mean": stated_columns["posterior_mean"],
        "adjusted_lower": stated_columns["lower"],
        "adjusted_upper": stated_columns["upper"],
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


def _analysis(request: Request, data: Data) -> Analysis:
    if request.model:
        return GivenPrior(request.model)
    seen = Data(*(array[data.n > 0] for array in data))
    return LearnedPrior(Hierarchy(request.family.population(request.likelihood), seen))


def _exact_columns(analysis: Analysis, data: Data, prob: float) -> dict[str, Array]:
    def compute(piece: Data) -> dict[str, Array]:
        posterior = analysis.posterior(piece)
        lower, upper = posterior.interval(prob)
        found = {
            "posterior_mean": posterior.mean(),
            "posterior_sd": posterior.std(),
            "lower": lower,
            "upper": upper,
        }
        return found | analysis.columns(piece, prob)

    return _for_each_group(data, compute)


def _about(analysis: Analysis, data: Data, prob: float) -> dict[str, Any]:
    about = {"prior": analysis.about_prior()}
    if data.n.size == 2:
        about["difference"] = analysis.difference(data, prob)._asdict()
    return about


def _by_group(columns: dict[str, Array], names: list[str]) -> xr.Dataset:
    variables = {name: ("group", values) for name, values in columns.items()}
    return xr.Dataset(variables, {"group": np.array(names, dtype=object)})


def _sensitivity(request: Request, data: Data, prior: dict[str, Any]) -> xr.Dataset:
    """Under conjugate priors from weak to stronger than the data.

    They keep a given prior's centre. Where the prior is learned, each strength has its best centre.
    """
    typical = max(float(np.median(data.n)), 1.0)
    worth = prior["worth"] or typical
    low, high = np.log10([min(worth, typical) / 10, max(worth, typical) * 10])
    powers = np.linspace(
        np.floor(low), np.ceil(high), int(min(2 * (np.ceil(high) - np.floor(low)) + 1, 15))
    )
    strengths = np.unique([float(f"{10**power:.1g}") for power in powers] + [worth])
    models = []
    for strength in strengths:
        centre = prior["centre"] if request.model else _best_centre(request, data, strength)
        models.append(request.family.from_strength(centre, strength, **vars(request.likelihood)))

    def across_strengths(piece: Data) -> dict[str, Array]:
        posteriors = [model.update(piece) for model in models]
        found = np.array([[p.mean(), *p.interval(request.prob)] for p in posteriors]).transpose(
            1, 2, 0
        )
        return dict(zip(("posterior_mean", "lower", "upper"), found, strict=True))

    variables = {
        k: (("group", "strength"), v) for k, v in _for_each_group(data, across_strengths).items()
    }
    return xr.Dataset(
        variables, {"group": np.array(request.groups.names, dtype=object), "strength": strengths}
    )


def _best_centre(request: Request, data: Data, strength: float) -> float:
    """The prior mean that makes the groups most probable, at this strength."""
    likelihood, domain = request.likelihood, request.likelihood.domain
    seen = Data(*(array[data.n > 0] for array in data))
    centres, scales = likelihood.locate(seen)
    low, high = np.min(centres - 5 * scales), np.max(centres + 5 * scales)
    if any(domain.bounded):
        high = min(high, 30 if all(domain.bounded) else 200)  # so that the mean stays in range

    def centre_at(share: float) -> float:
        return float(domain.constrain(low + share * (high - low)))

    def loss(share: float) -> float:
        model = request.family.from_strength(centre_at(share), strength, **vars(likelihood))
        return -model.log_evidence(seen).sum()

    return centre_at(scipy.optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-8}).x)


def _densities(request: Request, analysis: Analysis, data: Data) -> xr.Dataset:
    """The first few groups' posteriors, and a given prior, at points for plotting."""
    piece = next(pieces(data, PLOTTED_GROUPS))
    posterior = analysis.posterior(piece)
    x = np.linspace(posterior.ppf(0.0005), posterior.ppf(0.9995), _POINTS)
    curves = {"x": x, "posterior": posterior.pdf(x)}
    if request.model:
        curves["prior"] = request.model.prior.pdf(x)
    return xr.Dataset({name: (("point", "plotted"), values) for name, values in curves.items()})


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
