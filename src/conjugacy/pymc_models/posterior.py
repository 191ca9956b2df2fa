"""A user's model fitted to data in hand: one data set, or thousands."""

import warnings
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.pymc_models.checking_groups import checking_groups
from conjugacy.pymc_models.choosing import choose_sampler
from conjugacy.pymc_models.fitting import Fitting
from conjugacy.pymc_models.labelled import in_model_order
from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy.pymc_models.support import require_limits_free_of_data
from conjugacy.sampling.checking_groups import STREAM
from conjugacy.sampling.convergence import Mcmc, fast_generator, fit_all
from conjugacy.sampling.problem import Problem, Run, fits_at_once
from conjugacy_models import checks
from conjugacy_models.checks import Array

MAX_VALUES = 5 * 10**8
_LEADING = ("chain", "draw", "fit")
_COLUMNS = {
    "converged": bool,
    "max_rhat": float,
    "min_ess": float,
    "divergences": int,
    "attempts": int,
}
# The reruns of a piece's fits are made together, which favours long pieces.
_BATCHES_A_PIECE = 4
_SHORTEST_PIECE = 96
_LONGEST_PIECE = 512


class _Found(NamedTuple):
    values: Array  # (fit, chain, draw, value)
    diverging: Array  # (fit, chain, draw)
    columns: dict[str, Array]
    """One value a fit."""


def sample_user_model(
    model: object,
    data: Mapping[str, object] | None,
    quantities: Names,
    mcmc: Mcmc,
    seed: int,
    cores: int,
) -> xr.DataTree:
    """An ArviZ tree of every fit. It has a "fit" dimension unless there is one data set alone."""
    user = UserModel(model)
    fitting = Fitting(user, quantities)
    layout = fitting.quantities
    layout.require_free(_LEADING)
    problem, is_batch = _problem(fitting, data)
    checks.count("the number of data sets", problem.fits, 1, MAX_VALUES)
    # ArviZ's checks need every free variable, and Bambi does not report its offsets.
    is_checked = data is None and (quantities is None or set(user.free) <= set(layout.names))
    kept = fitting.layout if is_checked else layout
    total = problem.fits * mcmc.chains * mcmc.draws * kept.size
    if total > MAX_VALUES:
        raise ValueError(
            f"these fits would return {total:,} values, and the limit is {MAX_VALUES:,}. "
            "Ask for fewer quantities or draws, or fit the data sets in several calls"
        )
    mcmc = choose_sampler(fitting, problem, mcmc, problem.fits)
    found = _fit_in_pieces(problem, fitting.layout.columns(kept), mcmc, seed, cores)
    _warn_of_failures(found.columns["converged"])
    groups = _arviz_groups(found, kept)
    if not is_batch:
        groups = {name: group.isel(fit=0, drop=True) for name, group in groups.items()}
    if is_checked:
        groups |= checking_groups(user, groups["posterior"], layout, fast_generator(seed, STREAM))
        groups["posterior"] = groups["posterior"][list(layout.names)]
    return xr.DataTree.from_dict(groups)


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


def _fit_in_pieces(problem: Problem, columns: Array, mcmc: Mcmc, seed: int, cores: int) -> _Found:
    """Each piece has its own stream, so the result is the same on any number of cores."""
    shape = (problem.fits, mcmc.chains, mcmc.draws)
    found = _Found(
        # Each value's draws lie together, as the sampler leaves them, so copying is quick.
        values=np.moveaxis(np.empty((problem.fits, columns.size, *shape[1:])), 1, -1),
        diverging=np.empty(shape, dtype=bool),
        columns={name: np.empty(problem.fits, kind) for name, kind in _COLUMNS.items()},
    )
    length = _piece_length(problem, mcmc)

    def fit_piece(first: int) -> None:
        place = slice(first, first + length)
        index = np.arange(problem.fits)[place]
        fits = fit_all(problem.take(index), mcmc, fast_generator(seed, first), keep=index.size)
        for kept_column, column in enumerate(columns):
            found.values[place, :, :, kept_column] = fits.kept[..., column]
        found.diverging[place] = fits.kept_diverging
        effort = {"divergences": fits.divergences, "attempts": fits.attempts}
        for name, values in (fits.verdict.by_fit() | effort).items():
            found.columns[name][place] = values

    firsts = range(0, problem.fits, length)
    if len(firsts) > 1 and mcmc.sampler.entry.threads:
        with ThreadPoolExecutor(cores) as pool:
            list(pool.map(fit_piece, firsts))  # an error or Ctrl-C cancels the pieces that wait
    else:
        for first in firsts:
            fit_piece(first)
    return found


def _piece_length(problem: Problem, mcmc: Mcmc) -> int:
    """A few hundred fits still make two pieces, so that they use two cores."""
    batch = fits_at_once(problem.size, Run(mcmc.chains, mcmc.tune, mcmc.draws))
    batches = _BATCHES_A_PIECE if batch >= _SHORTEST_PIECE else 2  # a large model's take memory
    half = max(_SHORTEST_PIECE, -(-problem.fits // 2))
    return min(half, batches * batch, _LONGEST_PIECE)


def _warn_of_failures(converged: Array) -> None:
    failed = np.count_nonzero(~converged)
    if failed:
        warnings.warn(
            f"{failed:,} of {converged.size:,} fits did not converge, so their draws may not "
            "follow the posterior. They are marked in fits.converged. Try more draws, or "
            "reparameterise the model",
            stacklevel=5,  # the caller of `sample_posterior`
        )


def _arviz_groups(found: _Found, layout: Layout) -> dict[str, xr.Dataset]:
    posterior = layout.dataset(np.moveaxis(found.values, 0, 2), _LEADING)
    labels = {dim: posterior[dim] for dim in _LEADING}
    diverging = np.moveaxis(found.diverging, 0, 2)
    columns = {name: ("fit", values) for name, values in found.columns.items()}
    return {
        "posterior": posterior,
        "sample_stats": xr.Dataset({"diverging": (_LEADING, diverging)}, labels),
        "fits": xr.Dataset(columns, {"fit": labels["fit"]}),
    }
