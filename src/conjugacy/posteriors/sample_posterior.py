"""`sample_posterior`: MCMC for data that a user has in hand."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults, pymc_models
from conjugacy.posteriors.families import FamilyCase
from conjugacy.posteriors.tree import Case, posterior_tree
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy.tasks import Where
from conjugacy_models import checks
from conjugacy_models.model import Model

if TYPE_CHECKING:
    import pymc as pm


def sample_posterior(
    model: "Model | pm.Model",
    x: ArrayLike | None = None,
    *,
    n: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    sd: ArrayLike | None = None,
    successes: ArrayLike | None = None,
    events: ArrayLike | None = None,
    data: Mapping[str, ArrayLike] | None = None,
    quantities: str | Sequence[str] | None = None,
    sampler: str | SamplerFunction = defaults.SAMPLER,
    chains: int = defaults.CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.DRAWS,
    seed: int = defaults.SEED,
    workers: int | None = None,
) -> xr.DataTree:
    """Draw from the posterior by MCMC, for one data set or for thousands.

    Parameters
    ----------
    model : Model or pymc.Model
        One of this package's models, or your own from PyMC or Bambi.
    x : array_like, optional
        The observations. Give either these, or `n` and the family's statistic.
    n : number or list of numbers, optional
        The number of observations, or the exposure. A list, here or for the statistic, gives a
        fit for each value, along a "fit" dimension.
    mean, successes, events : float or list of float, optional
        The statistic of Normal, Bernoulli or Poisson data.
    sd : float or list of float, optional
        With `mean`, the sample's sd, for a model that does not know the noise.
    data : dict of arrays, optional
        For a PyMC model: new values, by observed variable or pm.Data. An extra first axis gives
        a fit for each row, along a "fit" dimension. By default, the model's own data are fitted.
    quantities : str or list of str, optional
        For a PyMC model: the free variables and Deterministics to return. By default, all the
        free variables, or those that Bambi reports.
    sampler : str or function
        A sampler's name, "module:function", or your own `SamplerFunction`.
    chains, tune, draws : int
        The number of chains, and each chain's warm-up and kept draws. A fit that has not
        converged is run again for longer.
    seed : int
        The same seed gives the same result.
    workers : int, optional
        The number of worker processes, or 1 to stay in this one. By default a long job gets one
        for each core. The result is the same with any number.

    Returns
    -------
    DataTree
        An ArviZ tree. Its "fits" group has each fit's mean and sd, their Monte Carlo errors, and
        ArviZ's R-hat and ESS. For a PyMC model it has `converged`, `max_rhat`, `min_ess`,
        `several_modes`, `divergences` and `attempts`, and a warning says how many fits did not
        converge, and why.
        Given `x`, or a PyMC model with its own data, it also has the groups that `az.loo`,
        `az.psense`, `az.plot_ppc_dist` and `az.plot_prior_posterior` need.

    Raises
    ------
    ValueError
        If a fit of one of this package's models cannot be made to converge, or disagrees with
        the exact posterior.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, sample_posterior
    >>> tree = sample_posterior(BetaBernoulli(alpha=2, beta=5), n=20, successes=6)
    >>> tree["posterior"]["theta"].shape
    (4, 1000)
    >>> round(float(tree["fits"]["mean"]), 1)
    0.3
    """
    mcmc = Mcmc.checked(sampler, chains, tune, draws)
    seed = checks.seed(seed)
    where = Where.checked(workers)
    summary = arguments.stated(n=n, mean=mean, sd=sd, successes=successes, events=events)
    return posterior_tree(_case(model, x, summary, data, quantities), mcmc, seed, where)


def _case(
    model: "Model | pm.Model",
    x: ArrayLike | None,
    summary: Mapping[str, ArrayLike],
    data: Mapping[str, ArrayLike] | None,
    quantities: str | Sequence[str] | None,
) -> Case:
    if pymc_models.is_pymc_model(model):
        if x is not None or summary:
            raise ValueError('a PyMC model takes its data by name, as in data={"y": values}')
        from conjugacy.posteriors.user_models import UserCase  # it loads PyMC

        return UserCase(model, data, quantities)
    arguments.require_model("model", model)
    if data is not None or quantities is not None:
        raise ValueError(
            "data and quantities are for a PyMC model. This one takes the observations x, or n "
            f"and {model.likelihood.statistic_name}"
        )
    given = model.likelihood.read(x, summary)
    observations = None if x is None else np.atleast_1d(checks.finite("x", x))
    return FamilyCase(model, given, observations)
