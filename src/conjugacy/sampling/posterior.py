"""MCMC for data sets that a user has in hand."""

from typing import Any

import numpy as np
import xarray as xr

from conjugacy.sampling import agreement
from conjugacy.sampling.convergence import Fits, Mcmc, fast_generator, fit_all
from conjugacy.sampling.diagnostics import Summary
from conjugacy.sampling.problem import Problem
from conjugacy_models import checks
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

MAX_DRAWS = 2 * 10**8


def fit_data(
    model: Model, data: Data, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float = 0.95
) -> Fits:
    """As `fit_all`, for data sets of which some may be empty and so need a model of their own."""
    kinds = [
        index for seen in (True, False) if (index := np.flatnonzero((data.n > 0) == seen)).size
    ]
    parts = [
        fit_all(
            Problem.of_data(model, Data(*(a[index] for a in data))),
            mcmc,
            rng,
            int(np.sum(index < keep)),
            prob,
            with_r_hat=True,
        )
        for index in kinds
    ]
    if len(parts) == 1:
        return parts[0]
    positions = np.concatenate(kinds)
    order, kept_order = np.argsort(positions), np.argsort(positions[positions < keep])
    summaries, attempts, divergences, kept, diverging, r_hat = zip(*parts, strict=True)
    return Fits(
        Summary(*np.concatenate(summaries, axis=1)[:, order]),
        np.concatenate(attempts)[order],
        np.concatenate(divergences)[order],
        np.concatenate(kept)[kept_order],
        np.concatenate(diverging)[kept_order],
        np.concatenate(r_hat)[order],
    )


def sample_posterior(model: Model, x: Any = None, *, seed: int = 1, **options: Any) -> xr.DataTree:
    """Draws of θ by MCMC on the model's PyMC graph, as an ArviZ tree.

    Data are given as for `model.posterior`; lists of `n` or the statistic add a "fit" dimension.
    `sampler`, `chains`, `tune` and `draws` are as for `sweep`. The "fits" group has each fit's
    mean, its MCSE, ArviZ's R-hat and ESS. A fit that cannot be made to converge raises an error.
    """
    mcmc = Mcmc.checked(
        **{k: options.pop(k) for k in ("sampler", "chains", "tune", "draws") if k in options}
    )
    given = model.likelihood.read(x, options)
    data = Data(*map(np.ravel, given))
    checks.count("fits × chains × draws", data.n.size * mcmc.chains * mcmc.draws, 1, MAX_DRAWS)
    fits = fit_data(model, data, mcmc, fast_generator(checks.seed(seed)), keep=data.n.size)
    found = fits.scalar
    scores = agreement.gaps_in_mcse(found, model.update(data), 0.95)
    failed = agreement.failed(found, scores, model.unimodal)
    if not found.converged.all():
        raise ValueError(
            f"{np.sum(~found.converged)} of {failed.size} fits did not converge: try more draws"
        )
    if failed.any():
        culprit = "the chains" if model.reference == "closed form" else "one of the two"
        raise ValueError(
            f"MCMC and the {model.reference} disagree in {failed.sum()} of {failed.size} fits: "
            f"{culprit} may have missed a mode. Try more draws or another sampler"
        )
    dims, labels = (
        ("chain", "draw", "fit"),
        {"chain": range(mcmc.chains), "draw": range(mcmc.draws), "fit": range(failed.size)},
    )
    summaries = {
        "mean": found.mean,
        "mcse_mean": found.sd / np.sqrt(found.ess_mean),
        "sd": found.sd,
        "mcse_sd": found.mcse_sd,
        "r_hat": fits.r_hat[:, 0],
        "ess": found.ess,
    }
    groups = {
        "posterior": xr.Dataset({"theta": (dims, np.moveaxis(fits.kept[..., 0], 0, -1))}, labels),
        "sample_stats": xr.Dataset(
            {"diverging": (dims, np.moveaxis(fits.kept_diverging, 0, -1))}, labels
        ),
        "fits": xr.Dataset({name: ("fit", values) for name, values in summaries.items()}),
    }
    return xr.DataTree.from_dict(
        {k: v if given.n.ndim else v.isel(fit=0, drop=True) for k, v in groups.items()}
    )
