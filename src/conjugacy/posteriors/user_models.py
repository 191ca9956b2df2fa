"""A user's PyMC model, fitted to data in hand. A fit that does not converge is marked."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.posteriors.gathering import DRAWS, gathered
from conjugacy.posteriors.tree import LEADING, Fitted, Groups
from conjugacy.pymc_models.evaluation import log_densities
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.labels import in_model_order
from conjugacy.pymc_models.layout import Layout, Variable
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy.pymc_models.sampler_choice import choose_sampler, fits_a_task
from conjugacy.pymc_models.simulation import Simulator
from conjugacy.pymc_models.support import require_limits_free_of_data
from conjugacy.sampling.failures import blame, causes
from conjugacy.sampling.fits import Mcmc, fast_generator, fit_all
from conjugacy.sampling.problem import Problem
from conjugacy.storage.work import Arrays
from conjugacy.tasks import Where, task_slices
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import repeated

MAX_VALUES = 5 * 10**8
_COLUMNS = ("converged", "max_rhat", "min_ess", "several_modes", "divergences", "attempts")


class UserCase:
    def __init__(self, model: object, data: Mapping[str, object] | None, quantities: Names) -> None:
        user = UserModel(model)
        self._fitting = Fitting(user, quantities)
        wanted = self._fitting.quantities
        wanted.require_free(LEADING)
        self._problem, self.is_batch = _problem(self._fitting, data)
        checks.count("the number of data sets", self._problem.fits, 1, MAX_VALUES)
        # ArviZ's checks need every free variable, and Bambi does not report its offsets.
        is_checked = data is None and (quantities is None or set(user.free) <= set(wanted.names))
        self.checks = UserChecks(user, wanted) if is_checked else None
        self._kept = self._fitting.layout if is_checked else wanted

    def fit(self, mcmc: Mcmc, seed: int, where: Where) -> Fitted:
        problem = self._problem
        total = problem.fits * mcmc.chains * mcmc.draws * self._kept.size
        if total > MAX_VALUES:
            raise ValueError(
                f"these fits would return {total:,} values, and the limit is {MAX_VALUES:,}. "
                "Ask for fewer quantities or draws, or fit the data sets in several calls"
            )
        mcmc = choose_sampler(self._fitting, problem, mcmc)
        kept = self._fitting.layout.columns(self._kept)
        tasks = [
            _FitsTask(problem.take(some), kept, mcmc, seed, some.start)
            for some in task_slices(problem.fits, fits_a_task(problem, mcmc, problem.fits))
        ]
        found = gathered(tasks, mcmc.sampler, problem.structure, where)
        _warn_of_failures(found, self._fitting.layout.labels)
        posterior = self._kept.dataset(found[DRAWS].transpose(2, 3, 0, 1), LEADING)
        columns = {name: ("fit", found[name]) for name in _COLUMNS}
        return Fitted(posterior, found["diverging"], xr.Dataset(columns, {"fit": posterior["fit"]}))

    def reported(self, posterior: xr.Dataset) -> xr.Dataset:
        return posterior[list(self._fitting.quantities.names)]


class _Posed(NamedTuple):
    problem: Problem
    is_batch: bool


def _problem(fitting: Fitting, data: Mapping[str, object] | None) -> _Posed:
    user = fitting.user
    if data is None:
        return _Posed(fitting.problem(), is_batch=False)
    if not isinstance(data, Mapping) or not data:
        example = next(iter(user.observed), "y")
        raise ValueError(f"data must be a dict of arrays by name, such as {{{example!r}: values}}")
    fitting.require_replaceable(data)
    require_limits_free_of_data(user, data)
    data = {
        name: in_model_order(user.variable(name), values, is_data=True)
        for name, values in data.items()
    }
    is_batch = any(
        checks.finite(f"the values of {name!r}", values).shape != user.variable(name).shape
        for name, values in data.items()
    )
    if not is_batch:
        data = {name: np.asanyarray(values)[None] for name, values in data.items()}
    batch = user.checked_batch(data)
    if user.bambi and user.bambi.scaling:
        user.bambi.scaling.require_near(batch, "data")
    return _Posed(fitting.problem(batch), is_batch)


@dataclass(frozen=True)
class _FitsTask:
    problem: Problem
    kept: Array
    """The places of the values whose draws are wanted."""
    mcmc: Mcmc
    seed: int
    start: int
    """The number of its first fit, which gives it a stream of its own."""

    @property
    def work(self) -> int:
        return self.problem.fits

    def __call__(self) -> Arrays:
        rng = fast_generator(self.seed, self.start)
        fits = fit_all(self.problem, self.mcmc, rng, keep=self.work)
        # Each value's draws lie together, as the sampler leaves them, so copying is quick.
        by_value = np.moveaxis(fits.kept, -1, 1)
        is_all = np.array_equal(self.kept, np.arange(by_value.shape[1]))
        return {
            DRAWS: by_value if is_all else by_value.take(self.kept, axis=1),
            "diverging": fits.kept_diverging,
            "divergences": fits.divergences,
            "attempts": fits.attempts,
            **fits.verdict.by_fit(),
        }


def _warn_of_failures(by_fit: Mapping[str, Array], labels: Sequence[str]) -> None:
    converged = by_fit["converged"]
    failed = np.count_nonzero(~converged)
    if failed:
        warnings.warn(
            f"{failed:,} of {converged.size:,} fits did not converge, so their draws may not "
            "follow the posterior. They are marked in fits.converged. "
            + " ".join(causes(blame(by_fit, labels))),
            skip_file_prefixes=(str(Path(__file__).parents[1]),),  # to name the user's own line
        )


class UserChecks:
    """A model that cannot be simulated or scored can still be fitted, and lacks those groups."""

    def __init__(self, user: UserModel, quantities: Layout) -> None:
        self._user = user
        self._quantities = quantities
        self.observations = sum(np.size(values) for values in user.observed.values())

    def observed_data(self) -> xr.Dataset:
        own = repeated(self._user.observed, 1)
        return _dataset(self._user, own, chains=1).isel(chain=0, draw=0, drop=True)

    def log_prior(self, posterior: xr.Dataset) -> Groups:
        return self._log_densities("log_prior", self._user.free, posterior)

    def log_likelihood(self, posterior: xr.Dataset) -> Groups:
        return self._log_densities("log_likelihood", tuple(self._user.observed), posterior)

    def simulated(self, posterior: xr.Dataset, rng: np.random.Generator, with_data: bool) -> Groups:
        if not with_data:  # the simulator draws data along with the prior
            return {}
        user = self._user
        names = self._quantities.names
        chains = posterior.sizes["chain"]
        groups = {}
        with suppress(ValueError):
            predicted = Simulator(user, given_free=True).draw_given(self._free(posterior), rng)
            groups["posterior_predictive"] = _dataset(user, predicted.data, chains)
        with suppress(ValueError):
            prior = Simulator(user, names).draw(posterior.sizes["draw"], rng)
            groups["prior"] = _dataset(user, {name: prior.values[name] for name in names}, chains=1)
            groups["prior_predictive"] = _dataset(user, prior.data, chains=1)
        return groups

    def _free(self, posterior: xr.Dataset) -> dict[str, Array]:
        return {name: np.concatenate(posterior[name].to_numpy()) for name in self._user.free}

    def _log_densities(self, group: str, names: tuple[str, ...], posterior: xr.Dataset) -> Groups:
        user = self._user
        # A Potential may belong to the prior or to the likelihood, so neither is known whole.
        if user.pymc.potentials:
            return {}
        chains = posterior.sizes["chain"]
        known = self._free(posterior) | repeated(user.observed, chains * posterior.sizes["draw"])
        try:
            return {group: _dataset(user, log_densities(user, names, known), chains)}
        except ValueError:
            return {}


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
