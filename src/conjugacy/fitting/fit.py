"""`fit`: the analysis of a user's own data."""

import os
from collections.abc import Hashable, Mapping, Sequence

import pandas as pd
import xarray as xr

from conjugacy import arguments, defaults
from conjugacy.arguments import FilePath
from conjugacy.fitting.request import ComparisonOptions, DataOptions, PriorOptions, make_request
from conjugacy.fitting.run import run_fit
from conjugacy.pages.delivery import deliver
from conjugacy.pages.page import Page
from conjugacy.reading.sources import Reading
from conjugacy.sampling.fits import Mcmc
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy_models.model import Model


def fit[Name: Hashable](
    data: FilePath | pd.DataFrame,
    model: Model | Mapping[Name, Model] | str,
    *,
    column: str | None = None,
    se: str | None = None,
    successes: str | None = None,
    trials: str | None = None,
    events: str | None = None,
    exposure: str | None = None,
    by: str | Sequence[str] | None = None,
    success: str | None = None,
    alpha: float | None = None,
    beta: float | None = None,
    prior_mean: float | None = None,
    prior_sd: float | None = None,
    shape: float | None = None,
    rate: float | None = None,
    strength: float | None = None,
    prior_range: Sequence[float] | None = None,
    noise_sd: float | None = None,
    prior_noise_sd: float | None = None,
    noise_strength: float | None = None,
    robust_weight: float | None = None,
    flat_prior: bool = False,
    learn_prior: bool = False,
    control: Hashable | None = None,
    lower_is_better: bool = False,
    prob: float = defaults.PROB,
    exact_only: bool = False,
    sampler: str | SamplerFunction = defaults.SAMPLER,
    chains: int = defaults.CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.DRAWS,
    seed: int = defaults.SEED,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    out: FilePath | None = None,
    overwrite: bool = False,
) -> xr.DataTree:
    """Analyse a file or a DataFrame: each group's posterior, and how much the prior matters.

    Parameters
    ----------
    data : path or DataFrame
        A table, or a CSV, TSV, Excel, Parquet or Stan JSON file.
    model : Model, dict or str
        A model, or the name of a family whose prior the keywords below state: "normal-normal",
        "normal-inverse-gamma", "beta-bernoulli" or "gamma-poisson". A dict gives a model for each
        group, by its name.
    column : str, optional
        The column of observations. A table with only one column needs no name for it.
    se : str, optional
        For Normal data, the column that holds the standard error of each row's estimate.
    successes, trials : str, optional
        For Bernoulli data that are already counted, the two columns of counts.
    events, exposure : str, optional
        For Poisson data, the column that counts events, and the column of exposures.
    by : str or list of str, optional
        The column that names the groups. The groups of several columns are crossed.
    success : str, optional
        The outcome that counts as a success, if it is not 1, true or yes.
    alpha, beta : float, optional
        The parameters of a Beta prior.
    prior_mean, prior_sd : float, optional
        The parameters of a Normal prior.
    shape, rate : float, optional
        The parameters of a Gamma prior.
    strength : float, optional
        With `prior_mean`, this states any family's prior by its worth in observations.
    prior_range : pair of float, optional
        This states any family's prior by the ends of its central 95%.
    noise_sd : float, optional
        The known standard deviation of one Normal observation.
    prior_noise_sd, noise_strength : float, optional
        For "normal-inverse-gamma", a guess at the unknown sd, and its worth in observations.
    robust_weight : float, optional
        Mix a vague prior into the stated one, with this weight.
    flat_prior : bool
        State no prior. This uses Beta(1, 1), a constant density for a Normal mean or a Poisson
        rate, or 1/σ² with an unknown sd, which gives the classical t interval.
    learn_prior : bool
        Learn the prior from the groups, with a hierarchical model.
    control : str, optional
        The group with which each of the others is compared, by its difference and its lift.
    lower_is_better : bool
        The best group is the one with the lowest θ, in `prob_best` and `expected_loss`.
    prob : float
        The probability within each interval.
    exact_only : bool
        Skip MCMC.
    sampler : str or function
        A sampler's name, "module:function", or your own `SamplerFunction`.
    chains, tune, draws : int
        The number of chains, and each chain's warm-up and kept draws. A fit that has not
        converged is run again for longer.
    seed : int
        The same seed gives the same result.
    encoding, decimal, sheet : str, optional
        For a file that is ambiguous: its encoding, its decimal mark, or the workbook's sheet.
    out : path, optional
        A folder for the report and `summary.csv`.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.

    Returns
    -------
    DataTree
        The result, for `summary_table`, `report` and `plots`.

    Examples
    --------
    >>> import pandas as pd
    >>> from conjugacy import BetaBernoulli, fit, summary_table
    >>> data = pd.DataFrame({"arm": ["new", "old"], "cured": [9, 4], "treated": [18, 18]})
    >>> flat = BetaBernoulli(alpha=1, beta=1)
    >>> result = fit(data, flat, successes="cured", trials="treated", by="arm", exact_only=True)
    >>> summary_table(result)["posterior_mean"].round(2).tolist()
    [0.5, 0.25]
    """
    if not isinstance(data, str | os.PathLike | pd.DataFrame):
        raise arguments.wrong_kind("data", "a file's path or a DataFrame", data)
    if not isinstance(control, Hashable):
        raise arguments.wrong_kind("control", "the name of one group", control)
    columns = arguments.stated(
        column=column, se=se, successes=successes, trials=trials, events=events, exposure=exposure
    )
    reading = Reading(encoding=encoding, decimal=decimal, sheet=sheet)
    parameters = arguments.stated(
        alpha=alpha,
        beta=beta,
        prior_mean=prior_mean,
        prior_sd=prior_sd,
        shape=shape,
        rate=rate,
        strength=strength,
        prior_range=prior_range,
        noise_sd=noise_sd,
        prior_noise_sd=prior_noise_sd,
        noise_strength=noise_strength,
    )
    learn_prior = arguments.switch("learn_prior", learn_prior)
    flat_prior = arguments.switch("flat_prior", flat_prior)
    mcmc = Mcmc.checked(sampler, chains, tune, draws)
    request = make_request(
        DataOptions(data, columns, by, success, reading),
        PriorOptions(_checked(model), parameters, learn_prior, flat_prior, robust_weight),
        ComparisonOptions(control, arguments.switch("lower_is_better", lower_is_better)),
        mcmc=None if arguments.switch("exact_only", exact_only) else mcmc,
        prob=prob,
        seed=seed,
    )
    return deliver(
        lambda _: run_fit(request),
        fit_page,
        kind="fit",
        identity=request.identity,
        out=out,
        overwrite=overwrite,
        inputs=[os.fspath(data)] if isinstance(data, str | os.PathLike) else [],
    )


def _checked[Name: Hashable](
    model: Model | Mapping[Name, Model] | str,
) -> Model | Mapping[Hashable, Model] | str:
    if isinstance(model, str):
        return model
    if not isinstance(model, Mapping):
        arguments.require_model("model", model)
        return model
    if not model:
        raise arguments.wrong_kind("model", "a model, or a dict with one for each group", model)
    for name, each in model.items():
        arguments.require_model(f"the model for group {name!r}", each)
    return dict(model.items())


def fit_page(result: xr.DataTree) -> Page:
    # Matplotlib loads only when a page is made.
    from conjugacy.fitting.report.page import make_page

    return make_page(result)
