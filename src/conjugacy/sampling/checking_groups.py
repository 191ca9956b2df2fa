"""What ArviZ needs to check a model against one data set, beside the posterior's draws.

These groups serve `az.loo`, `az.psense`, `az.plot_ppc_dist` and `az.plot_prior_posterior`.
"""

from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy_models.checks import Array
from conjugacy_models.distributions import normal
from conjugacy_models.families.normal_inverse_gamma import NormalInverseGamma
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

MOST_POINTWISE = 20_000_000
"""Draws × observations. Beyond this, the groups that hold a value for each are left out."""

STREAM = 2**32
"""The key of the random stream for these groups, which no fit has."""

_TINY = float(np.finfo(float).tiny)

type Unknowns = dict[str, Array]
"""Draws by name: (chain, draw)."""


class _KnownNoise(NamedTuple):
    """A model whose only unknown is θ."""

    model: Model

    def draw_prior(self, shape: tuple[int, int], rng: np.random.Generator) -> Unknowns:
        return {"theta": self.model.prior.rvs(shape, rng)}

    def log_prior(self, draws: Unknowns) -> Unknowns:
        return {"theta": self.model.prior.logpdf(self._inside(draws["theta"]))}

    def log_likelihood(self, draws: Unknowns, x: Array) -> Array:
        likelihood = self.model.likelihood
        u = likelihood.domain.unconstrain(self._inside(draws["theta"]))
        # Counts have few distinct values.
        values, which = np.unique(x, return_inverse=True)
        each = Data(np.ones(values.size), values)
        densities = likelihood.log_kernel(u[..., None], each) + likelihood.log_constant(each)
        return np.take(densities, which, axis=-1)

    def predict(self, draws: Unknowns, size: int, rng: np.random.Generator) -> Array:
        likelihood = self.model.likelihood
        theta = likelihood.clip_for_simulation(1, draws["theta"])
        return likelihood.simulate(rng, 1, np.broadcast_to(theta[..., None], (*theta.shape, size)))

    def _inside(self, theta: Array) -> Array:
        """A draw that has rounded to an end of θ's range would have an infinite log density."""
        lower, upper = self.model.prior.support()
        return np.clip(theta, np.nextafter(lower, upper) + _TINY, np.nextafter(upper, lower))


class _UnknownNoise(NamedTuple):
    model: NormalInverseGamma

    def _prior_sd(self, sigma: Array) -> Array:
        return sigma / np.sqrt(self.model.strength)

    def draw_prior(self, shape: tuple[int, int], rng: np.random.Generator) -> Unknowns:
        sigma = self.model.noise_prior.rvs(shape, rng)
        return {"theta": rng.normal(self.model.prior_mean, self._prior_sd(sigma)), "sigma": sigma}

    def log_prior(self, draws: Unknowns) -> Unknowns:
        variance = self._prior_sd(draws["sigma"]) ** 2
        return {
            "theta": normal.log_density(draws["theta"], self.model.prior_mean, variance),
            "sigma": self.model.noise_prior.logpdf(draws["sigma"]),
        }

    def log_likelihood(self, draws: Unknowns, x: Array) -> Array:
        return normal.log_density(x, draws["theta"][..., None], draws["sigma"][..., None] ** 2)

    def predict(self, draws: Unknowns, size: int, rng: np.random.Generator) -> Array:
        theta = draws["theta"][..., None]
        return rng.normal(theta, draws["sigma"][..., None], (*theta.shape[:-1], size))


def checking_groups(
    model: Model, x: Array, posterior: xr.Dataset, rng: np.random.Generator
) -> dict[str, xr.Dataset]:
    """The prior gets one chain of the posterior's length."""
    terms = _UnknownNoise(model) if isinstance(model, NormalInverseGamma) else _KnownNoise(model)
    draws = {str(name): values.to_numpy() for name, values in posterior.items()}
    prior = terms.draw_prior((1, posterior.sizes["draw"]), rng)
    groups = {"prior": _dataset(prior), "log_prior": _dataset(terms.log_prior(draws))}
    if not x.size:
        return groups

    # ArviZ draws whole numbers as a histogram, and floats as a smooth density.
    kind = np.int64 if model.likelihood.step else np.float64
    groups["observed_data"] = xr.Dataset(
        {"x": ("observation", x.astype(kind))}, {"observation": range(x.size)}
    )
    if x.size * draws["theta"].size <= MOST_POINTWISE:
        pointwise = {
            "log_likelihood": terms.log_likelihood(draws, x),
            "posterior_predictive": terms.predict(draws, x.size, rng).astype(kind, copy=False),
            "prior_predictive": terms.predict(prior, x.size, rng).astype(kind, copy=False),
        }
        groups |= {name: _dataset({"x": values}) for name, values in pointwise.items()}
    return groups


def _dataset(arrays: dict[str, Array]) -> xr.Dataset:
    shape = next(iter(arrays.values())).shape
    dims = ("chain", "draw", "observation")[: len(shape)]
    coords = {dim: range(size) for dim, size in zip(dims, shape, strict=True)}
    return xr.Dataset({name: (dims, values) for name, values in arrays.items()}, coords)
