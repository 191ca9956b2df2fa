"""`calibrate`: simulation-based calibration of a user's model."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Literal

import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.arguments import FilePath
from conjugacy.calibration.plan import Plan
from conjugacy.calibration.report import calibration_page
from conjugacy.calibration.run import run_calibration
from conjugacy.pages.delivery import deliver
from conjugacy.progress import shown_unless
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy.storage.folder import Folder
from conjugacy.storage.work import SavedWork
from conjugacy.tasks import Where

if TYPE_CHECKING:
    import pymc as pm

type PymcModel = pm.Model | Callable[..., pm.Model]
type SimulateFunction = Callable[..., tuple[Mapping[str, ArrayLike], Mapping[str, ArrayLike]]]


def calibrate(
    model: PymcModel,
    *,
    n: int | None = None,
    strength: float | None = None,
    grid: Mapping[str, object] | None = None,
    replications: int = defaults.CALIBRATION_REPLICATIONS,
    protocol: Literal["prior", "posterior"] = "prior",
    truth: PymcModel | None = None,
    simulate: SimulateFunction | None = None,
    quantities: str | Sequence[str] | None = None,
    sampler: str | SamplerFunction = defaults.SAMPLER,
    chains: int = defaults.CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.DRAWS,
    seed: int = defaults.SEED,
    out: FilePath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> xr.DataTree:
    """Test whether a PyMC model, fitted by a sampler, gives posteriors that mean what they say.

    Each replication draws true values, simulates data from them and fits those data. If all is
    right, a true value's rank among the draws is uniform. The joint log likelihood is ranked too.

    Parameters
    ----------
    model : pymc.Model or function
        The model, or a function that returns it. It is not altered.
    n, strength : number, optional
        Passed by name to those of the functions `model`, `truth` and `simulate` that take them.
    grid : dict, optional
        Their other arguments, as in `sweep`, but with one value each: `{"scale": 5}`.
    replications : int
        The number of data sets to simulate and fit. A pass needs at least 100.
    protocol : {"prior", "posterior"}
        Where the true values come from. With "posterior" they come from a fit to the model's own
        data, and each refit is given the real and the simulated data together.
    truth : pymc.Model or function, optional
        Another model, with the same variable names, that generates the true values and the data.
    simulate : function, optional
        `simulate(rng)` returns one replication as two dicts: the true value of every free
        variable, and the data by observed variable or pm.Data.
    quantities : str or list of str, optional
        The free variables or Deterministics to test. By default they are all the free variables.
    sampler : str or function
        A sampler's name, "module:function", or your own `SamplerFunction`.
    chains, tune, draws : int
        The number of chains, and each chain's warm-up and kept draws. A fit that has not
        converged is run again for longer.
    seed : int
        The same seed gives the same result.
    out : path, optional
        A folder for the report. Work is saved there as it is done, and the same call carries on
        from it.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.
    workers : int, optional
        The number of worker processes, or 1 to stay in this one. By default a long job gets one
        for each core. The result is the same with any number.
    executor : concurrent.futures.Executor, optional
        Somewhere else to run the work, such as a Dask client's `get_executor()`.
    progress : function, optional
        It is called as `progress(done, total)` when work finishes. By default a long run shows a
        bar in a terminal or a notebook, and nothing in a log.

    Returns
    -------
    DataTree
        Its `verdict` is "pass", "fail" or "inconclusive", and its `message` says why. The ranks
        are in the group `prior_sbc` or `posterior_sbc`, for `arviz.plot_ecdf_pit`.

    Examples
    --------
    >>> import numpy as np
    >>> import pymc as pm
    >>> from conjugacy import calibrate
    >>> with pm.Model() as model:  # doctest: +SKIP
    ...     y = pm.Normal("y", pm.Normal("mu"), 1, observed=np.zeros(5))
    >>> calibrate(model).verdict  # doctest: +SKIP
    'pass'
    """
    where = Where.checked(workers, executor)
    arguments.require_function("progress", progress)
    plan = Plan.checked(
        model,
        n=n,
        strength=strength,
        grid=grid,
        replications=replications,
        protocol=protocol,
        truth=truth,
        simulate=simulate,
        quantities=quantities,
        mcmc=Mcmc.checked(sampler, chains, tune, draws),
        seed=seed,
    )

    def compute(folder: Folder | None) -> xr.DataTree:
        saved_work = SavedWork(folder) if folder else None
        with shown_unless(progress) as on_progress:
            return run_calibration(plan, where, saved_work, on_progress)

    return deliver(
        compute,
        calibration_page,
        kind="calibration",
        identity=plan.identity,
        out=out,
        overwrite=overwrite,
    )
