"""From parsed flags to the API, and from its results to the terminal."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import xarray as xr

from conjugacy import api, priors
from conjugacy.cli import terminal
from conjugacy.cli.parser import NOISE, PARAMETERS, STATISTICS
from conjugacy.reporting import sweep_findings, validation_report
from conjugacy.reporting.fit import findings as fit_findings
from conjugacy.reporting.numbers import digits_to_tell_apart
from conjugacy.reporting.page import HTML_FILE
from conjugacy.storage.results import summary_table
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.model import Model

type Options = dict[str, Any]

_DEFAULT_FAMILIES = ("normal-normal", "beta-bernoulli")
_DEFAULT_STRENGTHS = [1.0, 4.0, 16.0, 64.0]
_STATUS = {"pass": 0, "fail": 1, "inconclusive": 3}


def _point_to_report(options: Options) -> None:
    out = options.get("out")
    terminal.say(
        [f"Report: {Path(out) / HTML_FILE}" if out else "Add --out DIR for a report with figures."]
    )


def _swept_model(family: type[Conjugate], given: Options) -> Conjugate:
    """The family's defaults fill in what the flags leave out."""
    defaults = family.sweep_defaults
    stated = set(given) - NOISE
    centred = (
        {"prior_mean": defaults.prior_mean, "strength": 1.0} if stated <= {"prior_mean"} else {}
    )
    return priors.build_model(family, {**defaults.likelihood, **centred, **given})


def _robust_priors(
    model: Conjugate, strengths: list[float] | None, weights: list[float]
) -> list[tuple[str, Model]]:
    bases = (
        [model.with_strength(strength) for strength in dict.fromkeys(strengths)]
        if strengths
        else [model]
    )
    digits = max(
        digits_to_tell_apart([base.strength for base in bases], 6), digits_to_tell_apart(weights, 6)
    )
    return [
        (
            f"strength {base.strength:.{digits}g}, robust weight {weight:.{digits}g}",
            base.robustify(weight) if weight else base,
        )
        for base in bases
        for weight in dict.fromkeys(weights)
    ]


def sweep(options: Options) -> int:
    from conjugacy.sweeping import pools
    from conjugacy.sweeping.scalar.grid import NamedModel, default_thetas

    names = [options.pop("model")] if "model" in options else _DEFAULT_FAMILIES
    strengths, weights = options.pop("strength", None), options.pop("robust_weight", None)
    given, truth = (
        priors.take(options, PARAMETERS),
        priors.take(options, ("truth_mean", "truth_strength")),
    )
    if len(names) > 1 and (truth or set(given) - NOISE - {"prior_mean"}):
        raise ValueError(f"choose a --model to go with {priors.flags([*given, *truth])}")
    if strengths is None and set(given) - NOISE <= {"prior_mean"}:
        strengths = _DEFAULT_STRENGTHS
    models: list[NamedModel] = []
    thetas = {}
    for family in map(priors.family_named, names):
        foreign = NOISE - set(priors.likelihood_parameters(family)) if len(names) > 1 else set()
        model = _swept_model(
            family, {name: value for name, value in given.items() if name not in foreign}
        )
        named = _robust_priors(model, strengths, weights) if weights else [("conjugate", model)]
        models += [NamedModel(name, prior) for name, prior in named]
        thetas[family.name] = (
            default_thetas(model.with_strength(4)) if given else model.sweep_defaults.theta
        )
    if truth:
        if len(truth) < 2:
            raise ValueError("give both --truth-mean and --truth-strength")
        options["truth"] = model.from_strength(
            truth["truth_mean"], truth["truth_strength"], **vars(model.likelihood)
        )
    options = {
        "theta": thetas,
        "out": "conjugacy-report",
        **options,
        "strength": None if weights else strengths,
    }
    with ExitStack() as stack:
        if "workers" in options:
            options["executor"] = stack.enter_context(pools.local_workers(options.pop("workers")))
        if "scheduler" in options:
            options["executor"] = stack.enter_context(
                pools.dask_cluster(options.pop("scheduler"), terminal.notify)
            )
        result = api.sweep(models, progress=stack.enter_context(terminal.progress_bar()), **options)  # type: ignore[arg-type]
    terminal.show(
        sweep_findings.risk_table(result, 10), "Risk (MSE) of the posterior mean, beside the MLE's"
    )
    terminal.say(sweep_findings.findings(result), "- ")
    _point_to_report(options)
    return 0


def _verdict(result: xr.DataTree, options: Options) -> int:
    for name, rows in summary_table(result).groupby("sampler", sort=False):
        terminal.show(validation_report.error_table(rows), str(name))
    terminal.say([result.attrs["message"]])
    _point_to_report(options)
    return _STATUS[result.attrs["verdict"]]


def validate(options: Options) -> int:
    if "," in options.get("targets", ""):
        options["targets"] = options["targets"].split(",")
    with terminal.status() as progress:
        result = api.validate(options.pop("samplers"), progress=progress, **options)
    return _verdict(result, options)


def check(options: Options) -> int:
    model: Model = priors.build_model(
        priors.family_named(options.pop("model")), priors.take(options, PARAMETERS)
    )
    if "robust_weight" in options:
        model = model.robustify(options.pop("robust_weight"))
    data = priors.take(options, ["n", *STATISTICS])
    if set(data) != (needed := {"n", model.likelihood.statistic_name}):
        raise ValueError(
            f"give the data as {priors.flags(sorted(needed))}; got "
            f"{priors.flags(data) or 'neither'}"
        )
    return _verdict(
        api.check_draws(options.pop("files"), model.posterior(**data), **options), options
    )


def fit(options: Options) -> int:
    with terminal.status() as progress:
        progress("Fitting")
        result = api.fit(options.pop("file"), options.pop("model"), **options)
    count = result["summary"].sizes["group"]
    table = fit_findings.group_table(result, 20).drop(
        columns=["MAP", "empirical Bayes", "MCMC mean"], errors="ignore"
    )
    terminal.show(table, f"The first 20 of {count:,} groups" if count > 20 else None)
    terminal.say(fit_findings.findings(result), "- ")
    _point_to_report(options)
    return 0
