"""MCMC for data sets that a user has in hand."""

import numpy as np
import xarray as xr

from conjugacy import defaults
from conjugacy.sampling import agreement
from conjugacy.sampling.checking_groups import STREAM, checking_groups
from conjugacy.sampling.convergence import Fits, Mcmc, fast_generator, fit_all
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.unknown_sd import VARIABLES, problem_for_own_data
from conjugacy.sampling.verdict import Verdict
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

MAX_DRAWS = 2 * 10**8


def fit_data(
    model: Model,
    data: Data,
    mcmc: Mcmc,
    rng: np.random.Generator,
    keep: int,
    prob: float = defaults.PROB,
) -> Fits:
    """As `fit_all`, for data sets of which some may be empty and so need a model of their own."""
    observed = np.flatnonzero(data.n > 0)
    empty = np.flatnonzero(data.n == 0)
    problem_of = problem_for_own_data if model.likelihood.has_unknown_noise else Problem.of_data
    parts = []
    for index in (observed, empty):
        if index.size:
            problem = problem_of(model, type(data)(*(array[index] for array in data)))
            own_keep = int(np.sum(index < keep))
            parts.append(fit_all(problem, mcmc, rng, own_keep, prob, with_r_hat=True))
    if len(parts) == 1:
        return parts[0]
    return _in_order(parts, np.concatenate([observed, empty]), keep)


def _in_order(parts: list[Fits], positions: Array, keep: int) -> Fits:
    """Join the parts, whose fits belong at these positions."""
    order = np.argsort(positions)
    kept_order = np.argsort(positions[positions < keep])
    return Fits(
        summary=Summary(*np.concatenate([part.summary for part in parts], axis=1)[:, order]),
        verdict=Verdict(
            *(np.concatenate(c)[order] for c in zip(*(p.verdict for p in parts), strict=True))
        ),
        attempts=np.concatenate([part.attempts for part in parts])[order],
        divergences=np.concatenate([part.divergences for part in parts])[order],
        kept=np.concatenate([part.kept for part in parts])[kept_order],
        kept_diverging=np.concatenate([part.kept_diverging for part in parts])[kept_order],
        r_hat=np.concatenate([part.r_hat for part in parts])[order],
        reduced={},
    )


def sample_data(
    model: Model, given: Data, observations: Array | None, mcmc: Mcmc, seed: int
) -> xr.DataTree:
    """An ArviZ tree of sound fits. It has a "fit" dimension unless there is one data set alone."""
    data = type(given)(*(np.ravel(array) for array in given))
    checks.count("fits × chains × draws", data.n.size * mcmc.chains * mcmc.draws, 1, MAX_DRAWS)
    fits = fit_data(model, data, mcmc, fast_generator(seed), keep=data.n.size)
    _require_sound(fits, model, data)
    groups = _arviz_groups(fits)
    if not given.n.ndim:
        groups = {name: group.isel(fit=0, drop=True) for name, group in groups.items()}
    if observations is not None:
        rng = fast_generator(seed, STREAM)
        groups |= checking_groups(model, observations, groups["posterior"], rng)
    return xr.DataTree.from_dict(groups)


def _require_sound(fits: Fits, model: Model, data: Data) -> None:
    count = data.n.size
    if not fits.converged.all():
        raise ValueError(
            f"{np.sum(~fits.converged)} of {count} fits did not converge: try more draws"
        )
    if model.unimodal:  # there is no other mode to miss
        return
    scores = agreement.gaps_in_mcse(fits.scalar, model.update(data), defaults.PROB)
    failed = agreement.failed(fits.scalar, scores, model.unimodal)
    if failed.any():
        culprit = "the chains" if model.reference == "closed form" else "one of the two"
        raise ValueError(
            f"MCMC and the {model.reference} disagree in {failed.sum()} of {count} fits: "
            f"{culprit} may have missed a mode. Try more draws or another sampler"
        )


def _arviz_groups(fits: Fits) -> dict[str, xr.Dataset]:
    # θ comes first, and is alone unless the noise is unknown.
    draws = zip(VARIABLES, np.swapaxes(fits.kept, 0, -1), strict=False)
    diverging = np.moveaxis(fits.kept_diverging, 0, -1)
    dims = ("chain", "draw", "fit")
    labels = {dim: range(size) for dim, size in zip(dims, diverging.shape, strict=True)}
    found = fits.scalar
    summaries = {
        "mean": found.mean,
        "mcse_mean": found.sd / np.sqrt(found.ess_mean),
        "sd": found.sd,
        "mcse_sd": found.mcse_sd,
        "r_hat": fits.r_hat[:, 0],
        "ess": found.ess,
    }
    return {
        "posterior": xr.Dataset({name: (dims, values) for name, values in draws}, labels),
        "sample_stats": xr.Dataset({"diverging": (dims, diverging)}, labels),
        "fits": xr.Dataset({name: ("fit", values) for name, values in summaries.items()}),
    }
