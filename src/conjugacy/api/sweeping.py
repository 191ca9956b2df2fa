"""`sweep`: estimators compared over a grid."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor

import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.api.delivery import deliver
from conjugacy.api.types import SamplerFunction
from conjugacy.arguments import FilePath
from conjugacy.sampling.convergence import Mcmc
from conjugacy.storage.folder import Folder
from conjugacy.storage.work import SavedWork
from conjugacy.sweeping.plan import Settings
from conjugacy.sweeping.run import run_sweep
from conjugacy.sweeping.scalar.grid import NamedModel, make_plan
from conjugacy_models.model import Model


@arguments.explains_wrong_calls
def sweep(
    model: Model | Mapping[str, Model] | Sequence[NamedModel],
    *,
    n: ArrayLike = defaults.SWEEP_SIZES,
    strength: ArrayLike | None = None,
    theta: ArrayLike | Mapping[str, ArrayLike] | None = None,
    truth: Model | None = None,
    replications: int = defaults.REPLICATIONS,
    prob: float = defaults.PROB,
    exact_only: bool = False,
    sampler: str | SamplerFunction = defaults.SAMPLER,
    chains: int = defaults.CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.DRAWS,
    seed: int = defaults.SEED,
    out: FilePath | None = None,
    overwrite: bool = False,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> xr.DataTree:
    """Find each estimator's bias, variance, risk and coverage over n × strength × θ.

    Each figure is found exactly, by simulation, and by MCMC on the simulated data. Each prior
    also gets cells in which θ is drawn from it, or from the prior of `truth`.

    Parameters
    ----------
    model : Model or dict of Model
        The model, or several by name.
    n : int or list of int
        The sample sizes.
    strength : float or list of float, optional
        What the prior is worth, in observations. By default each model keeps its own.
    theta : float or list of float, optional
        The true values, or a dict of them by family. By default they are three prior quantiles.
    truth : Model, optional
        The model that generates the data, if it differs from the one that is assumed.
    replications : int
        The number of data sets simulated in each cell. With 0, only exact values are found.
    prob : float
        The probability within each interval.
    exact_only : bool
        Skip MCMC, and give the simulated data their exact posteriors alone.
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
    executor : concurrent.futures.Executor, optional
        Where to run the work, such as a process pool or a Dask client's `get_executor()`.
    progress : function, optional
        It is called as `progress(done, total)` when work finishes.

    Returns
    -------
    DataTree
        The result, for `summary_table`, `report` and `plots`.

    Examples
    --------
    The MLE of a proportion has the risk θ(1 − θ)/n.

    >>> from conjugacy import BetaBernoulli, summary_table, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=[5, 20], theta=0.5, replications=0)
    >>> risks = summary_table(result).query("estimator == 'mle' and measure == 'mse'")
    >>> risks.query("protocol == 'fixed'")["value"].round(4).tolist()
    [0.05, 0.0125]
    """
    if isinstance(model, str) or not isinstance(model, Mapping | Sequence):
        arguments.require_model("model", model)
    if truth is not None:
        arguments.require_model("truth", truth)
    if executor is not None and not hasattr(executor, "submit"):
        raise arguments.wrong_kind("executor", "an Executor, such as a process pool", executor)
    arguments.require_function("progress", progress)
    mcmc = Mcmc.checked(sampler, chains, tune, draws)
    skips_mcmc = arguments.switch("exact_only", exact_only)
    settings = Settings.checked(replications, seed, prob, None if skips_mcmc else mcmc)
    plan = make_plan(model, settings, n=n, strength=strength, theta=theta, truth=truth)

    def compute(folder: Folder | None) -> xr.DataTree:
        saved_work = SavedWork(folder) if folder else None
        return run_sweep(plan, executor, saved_work, progress)

    return deliver(compute, kind="sweep", identity=plan.identity, out=out, overwrite=overwrite)
