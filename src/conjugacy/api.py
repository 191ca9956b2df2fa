"""The four jobs. With `out`, each also writes its report there, and checks first that it can."""

import os
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Executor
from typing import Any

import xarray as xr

from conjugacy.reporting import reports
from conjugacy.storage.folder import Folder, open_folder
from conjugacy.storage.results import identity_of
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.model import Model

type Out = str | os.PathLike[str] | None

DEFAULT_N = (2, 5, 10, 20, 50, 200)


def deliver(
    kind: str,
    identity: Collection[str],
    compute: Callable[[Folder | None], xr.DataTree],
    where: tuple[Out, bool],
    inputs: Collection[str] = (),
    command: str | None = None,
) -> xr.DataTree:
    def labelled(folder: Folder | None) -> xr.DataTree:
        result = compute(folder)
        result.encoding["inputs"] = [os.path.abspath(os.path.expanduser(path)) for path in inputs]
        result.attrs |= {"command": command} if command else {}
        return result

    out, overwrite = where
    if out is None:
        return labelled(None)
    with open_folder(out, overwrite) as folder:
        folder.claim(identity, reports.file_names(kind), inputs)
        result = labelled(folder)
        reports.save(result, folder)
    return result


def sweep(
    model: Model | Mapping[str, Model],
    *,
    n: Any = DEFAULT_N,
    strength: Any = None,
    theta: Any = None,
    truth: Model | None = None,
    replications: int = 500,
    seed: int = 1,
    prob: float = 0.95,
    out: Out = None,
    executor: Executor | None = None,
    **options: Any,
) -> xr.DataTree:
    """Bias, variance, risk and coverage over n × strength × θ: exact, simulated and by MCMC.

    Each prior also gets cells in which θ is drawn from it, or from the prior of `truth`.
    Without `strength` a model keeps its own, and without `theta` three prior quantiles are used.
    With `out`, work is saved as it is done, and the same call carries on from it.

    Options: `sampler="batched"`, `chains=4`, `tune=500` and `draws=1000`; `exact_only=True`
    skips MCMC; `overwrite=True` replaces another result in `out`; `progress(done, total)` is
    called as work finishes.
    """
    from conjugacy.sampling.convergence import Mcmc
    from conjugacy.storage.work import SavedWork
    from conjugacy.sweeping.plan import Settings
    from conjugacy.sweeping.run import run_sweep
    from conjugacy.sweeping.scalar.grid import make_plan

    exact_only, overwrite, progress, command = (
        options.pop(k, None) for k in ("exact_only", "overwrite", "progress", "command")
    )
    mcmc = Mcmc.checked(**options)
    settings = Settings.checked(replications, seed, prob, None if exact_only else mcmc)
    plan = make_plan(model, settings, n=n, strength=strength, theta=theta, truth=truth)

    def compute(folder: Folder | None) -> xr.DataTree:
        return run_sweep(plan, executor, SavedWork(folder) if folder else None, progress)

    return deliver("sweep", plan.identity, compute, (out, bool(overwrite)), command=command)


def validate(
    sampler: Any,
    *,
    targets: Any = "default",
    tolerance: float = 0.1,
    seed: int = 1,
    out: Out = None,
    overwrite: bool = False,
    **options: Any,
) -> xr.DataTree:
    """Test a sampler, or a list of them, against exact posteriors.

    A sampler is a name or `function(target, *, chains, draws, seed)`, which returns draws of θ
    with shape (chains, draws, target.dim). `targets` is "default", "hard", or a list of targets,
    their names and (model, data) pairs. The result's `verdict` is "pass", "fail" or
    "inconclusive", and its `message` says why.

    Options: `chains=16`, `tune=500` and `draws=2000` for the first run on each target;
    `progress(text)` is called before each run.
    """
    from conjugacy.validation.run import Validation

    progress, command = options.pop("progress", lambda _: None), options.pop("command", None)
    plan = Validation.checked(sampler, targets, tolerance, seed, **options)
    return deliver(
        "validation", plan.identity, lambda _: plan(progress), (out, overwrite), command=command
    )


def check_draws(
    draws: Any,
    posterior: Distribution,
    *,
    var: str = "theta",
    tolerance: float = 0.15,
    dependence: str | None = None,
    out: Out = None,
    overwrite: bool = False,
    **options: Any,
) -> xr.DataTree:
    """Test draws made elsewhere: (chains, draws), an ArviZ tree, or the paths of files.

    `dependence` is "chains"; or "ensemble" if the chains are one ensemble's walkers; or
    "particles" if each is an SMC run. Options for files: `encoding`, `decimal` and `sheet`.
    """
    from conjugacy.reading.sources import Reading
    from conjugacy.validation.draws import paths_in
    from conjugacy.validation.run import check

    command = options.pop("command", None)
    result = check(draws, posterior, var, tolerance, dependence, Reading(**options))
    return deliver(
        "validation",
        identity_of(result),
        lambda _: result,
        (out, overwrite),
        paths_in(draws),
        command,
    )


def fit(
    data: Any,
    model: Model | str,
    *,
    prob: float = 0.95,
    seed: int = 1,
    out: Out = None,
    overwrite: bool = False,
    **options: Any,
) -> xr.DataTree:
    """Analyse a file or a DataFrame. Options have the names of `conjugacy fit`'s flags.

    `model` is a model, or a family's name with its prior among the options:
    `fit("ab.csv", BetaBernoulli(alpha=2, beta=5), column="converted", by="variant")`, or
    `fit("rats.csv", "beta-bernoulli", successes="y", trials="K", learn_prior=True)`.
    `by` may list several columns, whose groups are then crossed.
    """
    from conjugacy.fitting.request import make_request
    from conjugacy.fitting.run import run_fit

    command = options.pop("command", None)
    request = make_request(data, model, {**options, "prob": prob, "seed": seed})
    inputs = [os.fspath(data)] if isinstance(data, str | os.PathLike) else []
    return deliver(
        "fit", request.identity, lambda _: run_fit(request), (out, overwrite), inputs, command
    )
