"""`sample_posterior`: MCMC for data that a user has in hand."""

import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.api.types import SamplerFunction
from conjugacy.sampling.convergence import Mcmc
from conjugacy.sampling.posterior import sample_data
from conjugacy_models import checks
from conjugacy_models.model import Model


@arguments.explains_wrong_calls
def sample_posterior(
    model: Model,
    x: ArrayLike | None = None,
    *,
    n: ArrayLike | None = None,
    mean: ArrayLike | None = None,
    successes: ArrayLike | None = None,
    events: ArrayLike | None = None,
    sampler: str | SamplerFunction = defaults.SAMPLER,
    chains: int = defaults.CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.DRAWS,
    seed: int = defaults.SEED,
) -> xr.DataTree:
    """Draw θ by MCMC on the model's PyMC graph.

    Parameters
    ----------
    model : Model
        The prior and the likelihood.
    x : array_like, optional
        The observations. Give either these, or `n` and the family's statistic.
    n : int or list of int, optional
        The number of observations. A list, here or for the statistic, gives a fit for each
        value, along a "fit" dimension.
    mean, successes, events : float or list of float, optional
        The statistic of Normal, Bernoulli or Poisson data.
    sampler : str or function
        A sampler's name, "module:function", or your own `SamplerFunction`.
    chains, tune, draws : int
        The number of chains, and each chain's warm-up and kept draws. A fit that has not
        converged is run again for longer.
    seed : int
        The same seed gives the same result.

    Returns
    -------
    DataTree
        An ArviZ tree. Its "fits" group has each fit's mean and sd, their Monte Carlo errors, and
        ArviZ's R-hat and ESS.

    Raises
    ------
    ValueError
        If a fit cannot be made to converge, or disagrees with the exact posterior.

    Examples
    --------
    >>> from conjugacy import BetaBernoulli, sample_posterior
    >>> tree = sample_posterior(BetaBernoulli(alpha=2, beta=5), n=20, successes=6)
    >>> tree["posterior"]["theta"].shape
    (4, 1000)
    >>> round(float(tree["fits"]["mean"]), 1)
    0.3
    """
    arguments.require_model("model", model)
    mcmc = Mcmc.checked(sampler, chains, tune, draws)
    summary = arguments.stated(n=n, mean=mean, successes=successes, events=events)
    return sample_data(model, model.likelihood.read(x, summary), mcmc, checks.seed(seed))
