"""What ArviZ needs to check a user's model against its own data."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import xarray as xr

from conjugacy.pymc_models.evaluation import log_densities, repeated
from conjugacy.pymc_models.layout import Layout, Variable
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.simulation import Simulator
from conjugacy.sampling.checking_groups import MOST_POINTWISE
from conjugacy_models.checks import Array


def checking_groups(
    user: UserModel, posterior: xr.Dataset, quantities: Layout, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """Each group that the model allows. One that cannot be simulated can still be fitted."""
    chains = posterior.sizes["chain"]
    draws = posterior.sizes["draw"]
    free = {name: np.concatenate(posterior[name].to_numpy()) for name in user.free}
    observed = repeated(user.observed, chains * draws)
    groups = {}
    if observed:
        own = repeated(user.observed, 1)
        groups["observed_data"] = _dataset(user, own, 1).isel(chain=0, draw=0, drop=True)
    is_pointwise = 0 < sum(values.size for values in observed.values()) <= MOST_POINTWISE

    # A Potential may belong to the prior or to the likelihood, so neither would be known whole.
    if not user.pymc.potentials:
        with suppress(ValueError):
            known = free | observed
            groups["log_prior"] = _dataset(user, log_densities(user, user.free, known), chains)
            if is_pointwise:
                densities = log_densities(user, tuple(observed), known)
                groups["log_likelihood"] = _dataset(user, densities, chains)
    if is_pointwise:
        with suppress(ValueError):
            predicted = Simulator(user, given_free=True).draw_given(free, rng)
            groups["posterior_predictive"] = _dataset(user, predicted.data, chains)
        with suppress(ValueError):
            prior = Simulator(user, quantities.names).draw(draws, rng)
            wanted = {name: prior.values[name] for name in quantities.names}
            groups["prior"] = _dataset(user, wanted, 1)
            groups["prior_predictive"] = _dataset(user, prior.data, 1)
    return groups


def _dataset(user: UserModel, arrays: Mapping[str, Array], chains: int) -> xr.Dataset:
    """From arrays with all the chains' draws along their first axis."""
    parts = []
    for name, rows in arrays.items():
        # A multivariate variable's density lacks its last axes.
        whole = user.variable(name)
        axes = slice(rows.ndim - 1)
        variable = Variable(
            name, rows.shape[1:], whole.dims[axes], whole.coords[axes], str(rows.dtype)
        )
        flat = rows.reshape(chains, -1, variable.size)
        parts.append(Layout((variable,)).dataset(flat, ("chain", "draw")))
    return xr.merge(parts, join="exact", compat="no_conflicts")
