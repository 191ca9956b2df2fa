"""`conjugacy calibrate`."""

import argparse

from conjugacy import defaults
from conjugacy.cli import flags

SUMMARY = "test a PyMC model and a sampler by simulation-based calibration"

_MOST_ROWS_SHOWN = 12


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", nargs=1, metavar="MODULE:NAME", help="a PyMC model, or a function that returns one"
    )
    flags.add_count(parser, "n", "for a function that takes n")
    flags.add_number(parser, "strength", "for a function that takes strength")
    flags.add_repeated(parser, "grid", "another argument of the function", "NAME=X")
    flags.add_count(
        parser, "replications", f"simulated data sets (default {defaults.CALIBRATION_REPLICATIONS})"
    )
    parser.add_argument(
        "--protocol",
        choices=("prior", "posterior"),
        help="where the true values come from (default prior)",
    )
    flags.add_makers(parser)
    flags.add_names(
        parser, "quantities", "free variables or Deterministics (default: all free variables)"
    )
    mcmc = parser.add_argument_group("MCMC")
    flags.add_text(mcmc, "sampler", f"{flags.SAMPLER_HELP} (default {defaults.SAMPLER})", "NAME")
    flags.add_run(mcmc, chains=defaults.CHAINS, draws=defaults.DRAWS)
    flags.add_workers(parser)
    flags.add_output(parser, "write the report here. Run the same command again to carry on")


def saves_work(options: flags.Options) -> bool:
    return "out" in options


def run(options: flags.Options) -> int:
    from conjugacy.calibration.calibrate import calibrate
    from conjugacy.calibration.report import quantity_table
    from conjugacy.cli import terminal

    flags.import_models(options)
    if "grid" in options:
        options["grid"] = flags.assignments("grid", options["grid"])
    with flags.take_executor(options) as executor:
        result = calibrate(executor=executor, **options)
    terminal.show(quantity_table(result, _MOST_ROWS_SHOWN))
    return terminal.conclude(result, options.get("out"))
