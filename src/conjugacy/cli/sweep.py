"""`conjugacy sweep`."""

import argparse
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext

from conjugacy import defaults
from conjugacy.cli import flags, model_flags
from conjugacy_models import FAMILIES

SUMMARY = "compare the estimators over sample sizes, prior strengths and θ"

_DEFAULT_FAMILIES = ("normal-normal", "beta-bernoulli")
_DEFAULT_OUT = "conjugacy-report"
_MOST_ROWS_SHOWN = 10


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", choices=FAMILIES, help=f"default: {' and '.join(_DEFAULT_FAMILIES)}"
    )
    flags.add_numbers(parser, "n", f"sample sizes (default {flags.as_typed(defaults.SWEEP_SIZES)})")
    flags.add_numbers(parser, "theta", "true values of θ (default: three for the model)")
    flags.add_count(
        parser,
        "replications",
        f"simulated data sets a cell (default {defaults.REPLICATIONS}); 0 for exact values alone",
    )
    flags.add_number(
        parser, "truth_mean", "draw θ from a prior with this mean, not from the assumed one"
    )
    flags.add_number(parser, "truth_strength", "and with this strength")
    flags.add_prob(parser)
    model_flags.add_prior(parser, listed=("strength", "robust_weight"))
    flags.add_mcmc(parser)
    where = parser.add_argument_group("where it runs").add_mutually_exclusive_group()
    flags.add_count(where, "workers", "local processes")
    flags.add_text(where, "scheduler", "a Dask scheduler", "ADDRESS")
    flags.add_output(parser, f"default {_DEFAULT_OUT}. Run the same command again to carry on")


def run(options: flags.Options) -> int:
    from conjugacy.api.sweeping import sweep
    from conjugacy.cli import outcome, terminal
    from conjugacy.cli.sweep_priors import take_priors
    from conjugacy.reporting.sweep_findings import findings, risk_table

    family_names = [options.pop("model")] if "model" in options else _DEFAULT_FAMILIES
    swept = take_priors(options, family_names)
    options.setdefault("theta", swept.default_thetas)
    options.setdefault("out", _DEFAULT_OUT)
    with _take_executor(options) as executor, terminal.progress_bar() as progress:
        result = sweep(
            swept.models,
            strength=swept.strengths,
            truth=swept.truth,
            executor=executor,
            progress=progress,
            **options,
        )

    title = "Risk (MSE) of the posterior mean, beside the MLE's"
    terminal.show(risk_table(result, _MOST_ROWS_SHOWN), title)
    terminal.say(findings(result), bullet="- ")
    outcome.point_to_report(options["out"])
    return 0


def _take_executor(options: flags.Options) -> AbstractContextManager[Executor | None]:
    from conjugacy.cli import terminal
    from conjugacy.sweeping import pools

    if "workers" in options:
        return pools.local_workers(options.pop("workers"))
    if "scheduler" in options:
        return pools.dask_cluster(options.pop("scheduler"), terminal.notify)
    return nullcontext()
