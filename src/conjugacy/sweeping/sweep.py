"""`sweep`: estimators compared over a grid."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Literal, cast

import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import arguments, defaults
from conjugacy.arguments import FilePath
from conjugacy.pages.delivery import deliver
from conjugacy.pages.page import Page
from conjugacy.progress import shown_unless
from conjugacy.pymc_models.recognising import is_users_model
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy.storage.folder import Folder
from conjugacy.storage.results import is_model_sweep
from conjugacy.storage.work import SavedWork
from conjugacy.sweeping.for_families.grid import Models, NamedModel, Thetas, make_plan
from conjugacy.sweeping.plan import Settings
from conjugacy.sweeping.result import FigureTable, ScalarTable
from conjugacy.sweeping.run import run_sweep
from conjugacy.tasks import Where
from conjugacy_models.exact.own_rules import Estimate
from conjugacy_models.exact.power import DEFAULT_THRESHOLD
from conjugacy_models.model import Model
from conjugacy_models.options import option, option_list

if TYPE_CHECKING:
    import pymc as pm

type PymcModel = pm.Model | Callable[..., pm.Model]
type PymcModels = Mapping[str, PymcModel]
type Values = Mapping[str, ArrayLike]
type EstimatorFunction = Callable[..., ArrayLike | Estimate | Mapping[str, ArrayLike | Estimate]]


def sweep(
    model: Model | Mapping[str, Model] | Sequence[NamedModel] | PymcModel | PymcModels,
    *,
    n: ArrayLike | None = None,
    strength: ArrayLike | None = None,
    grid: Mapping[str, object] | None = None,
    theta: ArrayLike | Values | Sequence[Values] | None = None,
    noise_sd: float | None = None,
    protocol: str | Sequence[str] | None = None,
    truth: Model | PymcModel | None = None,
    simulate: Callable[..., tuple[Values, Values]] | None = None,
    quantities: str | Sequence[str] | None = None,
    estimators: Mapping[str, EstimatorFunction | Literal["hdi"]] | None = None,
    null: Values | None = None,
    threshold: float = DEFAULT_THRESHOLD,
    alternative: Literal["greater", "less", "two-sided"] = "greater",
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
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> xr.DataTree:
    """Find each estimator's bias, variance, risk and coverage over n × strength × θ.

    For a built-in family, each figure is found exactly, by simulation, and by MCMC on the
    simulated data. Each prior also gets cells in which θ is drawn from it, or from the prior of
    `truth`. For any PyMC model, each figure is found by MCMC, for each of its quantities.

    Parameters
    ----------
    model : Model, pm.Model, function, or dict of these
        A family's model. Or any PyMC model, or a function that returns one, to which `n`,
        `strength` and the axes of `grid` are passed by name. A dict compares several by name.
        PyMC models are then all fitted to the same data sets.
    n : number or list of numbers, optional
        The sample sizes, or exposures. They are 2, 5, 10, 20, 50 and 200 by default, for a family
        or for a function that needs `n`.
    strength : float or list of float, optional
        What the prior is worth, in observations. By default each model keeps its own.
    grid : dict of list, optional
        Values for other arguments of the functions `model`, `truth` and `simulate`.
    theta : float, dict or list of these, optional
        The true values. A family takes numbers, or a dict of them by family, and by default has
        three prior quantiles. A PyMC model takes a dict by variable, or a list of such dicts.
        They are set as by `pm.do`, and the other variables are drawn forward.
    noise_sd : float, optional
        The true sd of one observation, for a family that does not know it. By default it is the
        model's `prior_noise_sd`.
    protocol : str or list of str, optional
        Where a PyMC model's true values come from: "fixed" (the default with `theta`), "prior"
        (the default without), or "posterior", which is a fit to the model's own data.
    truth : Model, pm.Model or function, optional
        The model that generates the data, if it differs from the one that is assumed.
    simulate : function, optional
        For a PyMC model, `simulate(rng, **cell)` returns one replication as two dicts: the true
        values, and the data by observed variable or pm.Data.
    quantities : str or list of str, optional
        A PyMC model's free variables or Deterministics to study. By default they are the free
        ones, and the Deterministics that `theta` sets.
    estimators : dict of function, optional
        Your own estimators by name, which see the same data. For a PyMC model,
        `function(**data)` returns a dict by quantity, of numbers or of `Estimate`s, and a NaN
        counts as a failure. For a family, it takes the data's summary as keywords, such as `n` and
        `successes`, and returns the estimates, an interval (lower, upper), or (estimate, lower,
        upper); "hdi" adds the highest-density interval.
    null : dict, optional
        For a PyMC model, a null value by quantity, which adds the measure `power`.
    threshold : float
        Power is how often the posterior probability of the alternative exceeds this.
    alternative : {"greater", "less", "two-sided"}
        The side of the null on which the alternative lies. With two, `threshold` is for each.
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
        The result, for `summary_table`, `comparison_table`, `report` and `plots`.

    Examples
    --------
    The MLE of a proportion has the risk θ(1 − θ)/n.

    >>> from conjugacy import BetaBernoulli, summary_table, sweep
    >>> result = sweep(BetaBernoulli(alpha=2, beta=5), n=[5, 20], theta=0.5, replications=0)
    >>> risks = summary_table(result).query("estimator == 'mle' and measure == 'mse'")
    >>> risks.query("protocol == 'fixed'")["value"].round(4).tolist()
    [0.05, 0.0125]
    """
    where = Where.checked(workers, executor)
    arguments.require_function("progress", progress)
    mcmc = Mcmc.checked(sampler, chains, tune, draws)
    skips_mcmc = arguments.switch("exact_only", exact_only)
    settings = Settings.checked(replications, seed, prob, None if skips_mcmc else mcmc)

    table_type: type[FigureTable]
    if is_users_model(model):
        from conjugacy.sweeping.for_pymc import grid as general_grid
        from conjugacy.sweeping.for_pymc.result import ModelTable

        if noise_sd is not None:
            raise ValueError(
                f"{option('noise_sd')} is for the built-in families. Give a PyMC model's true "
                f"values in {option('theta')}, or its function's arguments in {option('grid')}"
            )
        request = general_grid.Request(
            model=model,
            n=n,
            strength=strength,
            grid=grid,
            theta=theta,
            protocol=protocol,
            truth=truth,
            simulate=simulate,
            quantities=quantities,
            estimators=estimators,
            null=null,
            threshold=threshold,
            alternative=alternative,
        )
        plan = general_grid.make_plan(request, settings)
        table_type = ModelTable
    else:
        _refuse_for_families(
            grid=grid, protocol=protocol, simulate=simulate, quantities=quantities, null=null
        )
        if isinstance(model, str) or not isinstance(model, Mapping | Sequence):
            arguments.require_model("model", model)
        if truth is not None:
            arguments.require_model("truth", truth)
        plan = make_plan(
            cast("Models", model),
            settings,
            n=defaults.SWEEP_SIZES if n is None else n,
            strength=strength,
            theta=cast("Thetas | None", theta),
            truth=cast("Model | None", truth),
            noise_sd=noise_sd,
            estimators=estimators,
        )
        table_type = ScalarTable

    def compute(folder: Folder | None) -> xr.DataTree:
        saved_work = SavedWork(folder) if folder else None
        with shown_unless(progress) as on_progress:
            return run_sweep(plan, where, saved_work, on_progress, table_type)

    return deliver(
        compute, sweep_page, kind="sweep", identity=plan.identity, out=out, overwrite=overwrite
    )


def _refuse_for_families(**keywords: object) -> None:
    if given := arguments.stated(**keywords):
        raise ValueError(
            f"{option_list(given)} can be given only with a PyMC model, or a function that "
            "returns one"
        )


def sweep_page(result: xr.DataTree) -> Page:
    # Matplotlib loads only when a page is made.
    from conjugacy.sweeping.report import family_page, model_page

    return (model_page if is_model_sweep(result) else family_page).make_page(result)
