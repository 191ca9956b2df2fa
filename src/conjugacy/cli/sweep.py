"""`conjugacy sweep`."""

import argparse
from typing import TYPE_CHECKING

from conjugacy import defaults
from conjugacy.cli import flags, model_flags, sweep_model, workers
from conjugacy_models import FAMILIES
from conjugacy_models.options import option, option_list

if TYPE_CHECKING:
    import xarray as xr

SUMMARY = "compare the estimators over sample sizes, prior strengths and θ"

_DEFAULT_FAMILIES = ("normal-normal", "beta-bernoulli")
_DEFAULT_OUT = "conjugacy-report"
_MOST_ROWS_SHOWN = 10


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model",
        type=_model_name,
        metavar="NAME",
        help=(
            f"{', '.join(FAMILIES)}, or module:name for a PyMC model or a function that returns "
            f"one (default: {' and '.join(_DEFAULT_FAMILIES)})"
        ),
    )
    flags.add_numbers(parser, "n", f"sample sizes (default {flags.as_typed(defaults.SWEEP_SIZES)})")
    parser.add_argument(
        "--theta",
        action="append",
        metavar="X,X",
        help="true values of θ (default: three for the family); for a PyMC model, NAME=X,X",
    )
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
    sweep_model.add_flags(parser)
    flags.add_mcmc(parser)
    workers.add_flags(parser)
    flags.add_output(parser, f"default {_DEFAULT_OUT}. Run the same command again to carry on")


def _model_name(text: str) -> str:
    if text not in FAMILIES and ":" not in text:
        raise argparse.ArgumentTypeError(
            f"invalid choice: {text!r} (choose from {', '.join(FAMILIES)}, or give module:name)"
        )
    return text


def run(options: flags.Options) -> int:
    from conjugacy.cli import outcome, terminal
    from conjugacy.sweeping.sweep import sweep

    options.setdefault("out", _DEFAULT_OUT)
    if ":" in options.get("model", ""):
        sweep_model.make_arguments(options)
    else:
        _make_family_arguments(options)
    with workers.take_executor(options) as executor, terminal.progress_bar() as progress:
        result = sweep(executor=executor, progress=progress, **options)
    _show(result)
    outcome.point_to_report(options["out"])
    return 0


def _make_family_arguments(options: flags.Options) -> None:
    """Turn the flags into the keywords of `sweep`, in place."""
    from conjugacy.cli.sweep_priors import take_priors

    if foreign := flags.take(options, sweep_model.FLAGS):
        raise ValueError(
            f"{option_list(foreign)} can be given only with {option('model', 'module:name')}"
        )
    family_names = [options.pop("model")] if "model" in options else _DEFAULT_FAMILIES
    swept = take_priors(options, family_names)
    theta = _family_thetas(options["theta"]) if "theta" in options else swept.default_thetas
    options.update(
        model=swept.models,
        strength=swept.strengths,
        theta=theta,
        truth=swept.truth,
        noise_sd=swept.noise_sd,
    )


def _family_thetas(texts: list[str]) -> list[float]:
    joined = ",".join(texts)
    try:
        return flags.numbers(joined)
    except ValueError:
        raise ValueError(
            f"{option('theta')} takes numbers for a family, such as 0.1,0.5; got {joined!r}"
        ) from None


def _show(result: "xr.DataTree") -> None:
    from conjugacy.cli import terminal
    from conjugacy.storage.results import is_model_sweep

    if is_model_sweep(result):
        from conjugacy.sweeping.report.model_findings import findings
        from conjugacy.sweeping.report.model_tables import short_table, short_table_title

        terminal.show(short_table(result, _MOST_ROWS_SHOWN))
        terminal.say([short_table_title(result, _MOST_ROWS_SHOWN)])
        terminal.say(findings(result), bullet="- ")
    else:
        from conjugacy.sweeping.report import family_findings, family_opening

        title = "Risk (MSE) of the posterior mean, beside the MLE's"
        terminal.say(family_opening.findings(result), bullet="- ")
        terminal.show(family_findings.risk_table(result, _MOST_ROWS_SHOWN), title)
