"""Fit a case, and lay out its draws and the groups for checking it as an ArviZ tree.

The checking groups serve `az.loo`, `az.psense`, `az.plot_ppc_dist` and `az.plot_prior_posterior`.
"""

from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr

from conjugacy.sampling.fits import Mcmc, fast_generator
from conjugacy.tasks import Where
from conjugacy_models.checks import Array

LEADING = ("chain", "draw", "fit")

_MOST_POINTWISE = 20_000_000
"""Draws × observations. Beyond this, the groups that hold a value for each are left out."""

_STREAM = 2**32
"""The key of the random stream for the checking groups, which no fit has."""

type Groups = dict[str, xr.Dataset]


class Fitted(NamedTuple):
    posterior: xr.Dataset
    """Its first dimensions are `LEADING`."""
    diverging: Array  # (fit, chain, draw)
    by_fit: xr.Dataset
    """What is reported of each fit."""


class Checks(Protocol):
    """A model and one data set. Each method gives those of its groups that the model allows."""

    @property
    def observations(self) -> int: ...

    def observed_data(self) -> xr.Dataset: ...

    def log_prior(self, posterior: xr.Dataset) -> Groups: ...

    def log_likelihood(self, posterior: xr.Dataset) -> Groups: ...

    def simulated(self, posterior: xr.Dataset, rng: np.random.Generator, with_data: bool) -> Groups:
        """The prior, as one chain of the posterior's length, and `with_data` both predictives."""


class Case(Protocol):
    """A model and its data sets."""

    @property
    def is_batch(self) -> bool:
        """Whether the result has a "fit" dimension."""

    @property
    def checks(self) -> Checks | None: ...

    def fit(self, mcmc: Mcmc, seed: int, where: Where) -> Fitted: ...

    def reported(self, posterior: xr.Dataset) -> xr.Dataset:
        """Without the variables that only the checks need."""


def posterior_tree(case: Case, mcmc: Mcmc, seed: int, where: Where) -> xr.DataTree:
    fitted = case.fit(mcmc, seed, where)
    labels = {dim: fitted.posterior[dim] for dim in LEADING}
    diverging = np.moveaxis(fitted.diverging, 0, -1)
    groups = {
        "posterior": fitted.posterior,
        "sample_stats": xr.Dataset({"diverging": (LEADING, diverging)}, labels),
        "fits": fitted.by_fit,
    }
    if not case.is_batch:
        groups = {name: group.isel(fit=0, drop=True) for name, group in groups.items()}
    if case.checks:
        groups |= checking_groups(case.checks, groups["posterior"], fast_generator(seed, _STREAM))
    groups["posterior"] = case.reported(groups["posterior"])
    return xr.DataTree.from_dict(groups)


def checking_groups(checks: Checks, posterior: xr.Dataset, rng: np.random.Generator) -> Groups:
    draws = posterior.sizes["chain"] * posterior.sizes["draw"]
    is_pointwise = 0 < draws * checks.observations <= _MOST_POINTWISE
    groups = {"observed_data": checks.observed_data()} if checks.observations else {}
    groups |= checks.log_prior(posterior)
    if is_pointwise:
        groups |= checks.log_likelihood(posterior)
    return groups | checks.simulated(posterior, rng, with_data=is_pointwise)
