"""One of this package's models, fitted to data in hand. A fit that is not sound is an error."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy import defaults
from conjugacy.posteriors.gathering import DRAWS, gathered
from conjugacy.posteriors.tree import LEADING, Fitted, Groups
from conjugacy.sampling import agreement
from conjugacy.sampling.fits import Fits, Mcmc, fast_generator, fit_data
from conjugacy.storage.work import Arrays
from conjugacy.tasks import Where, task_slices
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions import normal
from conjugacy_models.families.normal_inverse_gamma import NormalInverseGamma
from conjugacy_models.likelihood import Data, select
from conjugacy_models.model import Model

MAX_DRAWS = 2 * 10**8

_BY_DRAW = ("chain", "draw")
_POINTWISE = ("chain", "draw", "observation")
_TINY = float(np.finfo(float).tiny)

type Unknowns = dict[str, Array]
"""Draws by name: (chain, draw)."""


class FamilyCase:
    def __init__(self, model: Model, given: Data, x: Array | None) -> None:
        """The model can be checked only if the observations `x` are known."""
        self._model = model
        self._data = type(given)(*(np.ravel(array) for array in given))
        self.is_batch = given.n.ndim > 0
        self.checks = None if x is None else FamilyChecks(model, x)

    def fit(self, mcmc: Mcmc, seed: int, where: Where) -> Fitted:
        count = self._data.n.size
        checks.count("fits × chains × draws", count * mcmc.chains * mcmc.draws, 1, MAX_DRAWS)
        model = self._model
        tasks = [
            _FitsTask(model, select(self._data, some), mcmc, seed, some.start)
            for some in task_slices(count, mcmc.sampler.entry.batch)
        ]
        found = gathered(tasks, mcmc.sampler, model.pymc_structure, where)
        _require_sound(found.pop("converged"), found.pop("missed_a_mode"), model)
        by_unknown = found.pop(DRAWS).transpose(3, 1, 2, 0)
        draws = dict(zip(model.likelihood.unknowns, by_unknown, strict=True))
        diverging = found.pop("diverging")
        by_fit = xr.Dataset({name: ("fit", values) for name, values in found.items()})
        return Fitted(_dataset(draws, LEADING), diverging, by_fit)

    def reported(self, posterior: xr.Dataset) -> xr.Dataset:
        return posterior


@dataclass(frozen=True)
class _FitsTask:
    model: Model
    data: Data
    mcmc: Mcmc
    seed: int
    start: int
    """The number of its first fit, which gives it a stream of its own."""

    @property
    def work(self) -> int:
        return self.data.n.size

    def __call__(self) -> Arrays:
        rng = fast_generator(self.seed, self.start)
        fits = fit_data(self.model, self.data, self.mcmc, rng, keep=self.work)
        missed_a_mode = np.zeros(self.work, dtype=bool)
        if fits.converged.all() and not self.model.unimodal:
            exact = self.model.update(self.data)
            scores = agreement.gaps_in_mcse(fits.scalar, exact, defaults.PROB)
            missed_a_mode = agreement.missed_a_mode(scores)
        return {
            DRAWS: fits.kept,
            "diverging": fits.kept_diverging,
            "converged": fits.converged,
            "missed_a_mode": missed_a_mode,
            **_by_fit(fits),
        }


def _require_sound(converged: Array, missed_a_mode: Array, model: Model) -> None:
    count = converged.size
    if not converged.all():
        raise ValueError(f"{np.sum(~converged)} of {count} fits did not converge: try more draws")
    if missed_a_mode.any():
        culprit = "the chains" if model.has_closed_form else "one of the two"
        raise ValueError(
            f"MCMC and the {model.reference} disagree in {missed_a_mode.sum()} of {count} fits: "
            f"{culprit} may have missed a mode. Try more draws or another sampler"
        )


def _by_fit(fits: Fits) -> Arrays:
    found = fits.scalar
    return {
        "mean": found.mean,
        "mcse_mean": found.sd / np.sqrt(found.ess_mean),
        "sd": found.sd,
        "mcse_sd": found.mcse_sd,
        "r_hat": fits.r_hat[:, 0],
        "ess": found.ess,
    }


class FamilyChecks:
    def __init__(self, model: Model, x: Array) -> None:
        self._terms = (
            _UnknownNoise(model) if isinstance(model, NormalInverseGamma) else _KnownNoise(model)
        )
        self._x = x
        # ArviZ draws whole numbers as a histogram, and floats as a smooth density.
        self._kind = np.int64 if model.likelihood.step else np.float64
        self.observations = x.size

    def observed_data(self) -> xr.Dataset:
        return _dataset({"x": self._x.astype(self._kind)}, ("observation",))

    def log_prior(self, posterior: xr.Dataset) -> Groups:
        return {"log_prior": _dataset(self._terms.log_prior(_unknowns(posterior)), _BY_DRAW)}

    def log_likelihood(self, posterior: xr.Dataset) -> Groups:
        densities = self._terms.log_likelihood(_unknowns(posterior), self._x)
        return {"log_likelihood": _dataset({"x": densities}, _POINTWISE)}

    def simulated(self, posterior: xr.Dataset, rng: np.random.Generator, with_data: bool) -> Groups:
        prior = self._terms.draw_prior((1, posterior.sizes["draw"]), rng)
        groups = {"prior": _dataset(prior, _BY_DRAW)}
        if with_data:
            groups["posterior_predictive"] = self._predicted(_unknowns(posterior), rng)
            groups["prior_predictive"] = self._predicted(prior, rng)
        return groups

    def _predicted(self, draws: Unknowns, rng: np.random.Generator) -> xr.Dataset:
        x = self._terms.predict(draws, self.observations, rng)
        return _dataset({"x": x.astype(self._kind, copy=False)}, _POINTWISE)


class _KnownNoise(NamedTuple):
    """A model whose only unknown is θ."""

    model: Model

    def draw_prior(self, shape: tuple[int, int], rng: np.random.Generator) -> Unknowns:
        return {"theta": self.model.prior.rvs(shape, rng)}

    def log_prior(self, draws: Unknowns) -> Unknowns:
        return {"theta": self.model.prior.logpdf(self._inside(draws["theta"]))}

    def log_likelihood(self, draws: Unknowns, x: Array) -> Array:
        likelihood = self.model.likelihood.scalar
        u = likelihood.domain.unconstrain(self._inside(draws["theta"]))
        # Counts have few distinct values.
        values, which = np.unique(x, return_inverse=True)
        each = Data(np.ones(values.size), values)
        densities = likelihood.log_kernel(u[..., None], each) + likelihood.log_constant(each)
        return np.take(densities, which, axis=-1)

    def predict(self, draws: Unknowns, size: int, rng: np.random.Generator) -> Array:
        likelihood = self.model.likelihood.scalar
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


def _unknowns(posterior: xr.Dataset) -> Unknowns:
    return {str(name): values.to_numpy() for name, values in posterior.items()}


def _dataset(arrays: dict[str, Array], dims: tuple[str, ...]) -> xr.Dataset:
    shape = next(iter(arrays.values())).shape
    coords = {dim: range(size) for dim, size in zip(dims, shape, strict=True)}
    return xr.Dataset({name: (dims, values) for name, values in arrays.items()}, coords)
