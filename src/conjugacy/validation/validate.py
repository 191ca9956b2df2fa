"""`validate` and `check_draws`: samplers, and their draws, against exact posteriors."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.arguments import FilePath
from conjugacy.pages.delivery import deliver
from conjugacy.pages.page import Page
from conjugacy.reading.sources import Reading
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy.storage.results import identity_of
from conjugacy.validation.draws import paths_in
from conjugacy.validation.run import Validation, check
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.model import Model
from conjugacy_models.targets.base import Target
from conjugacy_models.targets.margins import Frozen

type TargetChoice = str | Target | tuple[Model, ArrayLike | Mapping[str, float]]


def validate(
    sampler: str | SamplerFunction | Sequence[str | SamplerFunction],
    *,
    targets: TargetChoice | Sequence[TargetChoice] = defaults.TARGETS,
    tolerance: float = defaults.VALIDATION_TOLERANCE,
    budget: int | None = None,
    chains: int = defaults.VALIDATION_CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.VALIDATION_DRAWS,
    seed: int = defaults.SEED,
    out: FilePath | None = None,
    overwrite: bool = False,
    progress: Callable[[str], None] | None = None,
) -> xr.DataTree:
    """Test a sampler, or several, against exact posteriors.

    It draws in rounds, on the targets that need it, until it can decide or `budget` is spent.

    Parameters
    ----------
    sampler : str, function, or list of them
        A sampler's name, "module:function", or your own `SamplerFunction`.
    targets : str, Target, (model, data) pair, or list of them
        The posteriors to sample. A string names a suite, "default" or "hard", or one target.
    tolerance : float
        The error that is allowed, in posterior standard deviations.
    budget : int, optional
        The most draws to ask of each sampler, over all targets. By default it is 30 million, and
        grows in proportion as the tolerance falls below 0.1.
    chains, tune, draws : int
        The number of chains, and each chain's warm-up and kept draws, in the first run on each
        target.
    seed : int
        The same seed gives the same result.
    out : path, optional
        A folder for the report and `validation.json`.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.
    progress : function, optional
        It is called as `progress(text)` before each run.

    Returns
    -------
    DataTree
        Its `verdict` is "pass", "fail" or "inconclusive", and its `message` says why.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli, validate
    >>> def uniform_draws(target, *, chains, draws, seed):
    ...     return np.random.default_rng(seed).uniform(size=(chains, draws, target.dim))
    >>> target = (BetaBernoulli(alpha=2, beta=5), {"n": 20, "successes": 6})
    >>> validate(uniform_draws, targets=[target]).verdict
    'fail'
    """
    arguments.require_function("progress", progress)
    plan = Validation.checked(
        sampler, targets, tolerance, seed, chains=chains, tune=tune, draws=draws, budget=budget
    )
    return deliver(
        lambda _: plan(progress or _say_nothing),
        validation_page,
        kind="validation",
        identity=plan.identity,
        out=out,
        overwrite=overwrite,
    )


def _say_nothing(text: str) -> None:
    pass


def check_draws(
    draws: ArrayLike | pd.DataFrame | xr.DataTree | xr.Dataset | FilePath | Sequence[FilePath],
    posterior: Distribution | Frozen,
    *,
    var: str = defaults.CHECK_VARIABLE,
    tolerance: float = defaults.CHECK_TOLERANCE,
    dependence: Literal["chains", "ensemble", "particles"] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    out: FilePath | None = None,
    overwrite: bool = False,
) -> xr.DataTree:
    """Test draws that were made elsewhere against an exact posterior.

    Parameters
    ----------
    draws : array, DataFrame, DataTree, path, or list of paths
        An array of shape (chains, draws), a DataFrame, an ArviZ tree, or NetCDF, CmdStan or plain
        CSV files.
    posterior : Distribution or frozen SciPy distribution
        What `model.posterior(...)` returned for the same data, or any continuous distribution
        such as `scipy.stats.beta(8, 19)`.
    var : str
        The variable or column that holds θ.
    tolerance : float
        The error that is allowed, in posterior standard deviations.
    dependence : {"chains", "ensemble", "particles"}, optional
        Whether the chains are independent, are one ensemble's walkers, or are each an SMC run.
        By default they are independent, unless an ArviZ tree shows that it holds SMC runs.
    encoding, decimal, sheet : str, optional
        For a file that is ambiguous: its encoding, its decimal mark, or the workbook's sheet.
    out : path, optional
        A folder for the report and `validation.json`.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.

    Returns
    -------
    DataTree
        Its `verdict` is "pass", "fail" or "inconclusive", and its `message` says why.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli, check_draws
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> draws = np.random.default_rng(1).beta(2 + 6, 5 + 14, size=(4, 5000))
    >>> check_draws(draws, posterior).verdict
    'pass'
    """
    reading = Reading(encoding=encoding, decimal=decimal, sheet=sheet)
    result = check(draws, posterior, var, tolerance, dependence, reading)
    return deliver(
        lambda _: result,
        validation_page,
        kind="validation",
        identity=identity_of(result),
        out=out,
        overwrite=overwrite,
        inputs=paths_in(draws),
    )


def validation_page(result: xr.DataTree) -> Page:
    # Matplotlib loads only when a page is made.
    from conjugacy.validation.report import make_page

    return make_page(result)
