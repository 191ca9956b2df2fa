"""`conjugacy validate`."""

import argparse
import traceback

from conjugacy import defaults
from conjugacy.cli import flags

SUMMARY = "test samplers against exact posteriors"


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("samplers", nargs="+", metavar="SAMPLER", help=flags.SAMPLER_HELP)
    parser.add_argument(
        "--targets",
        "--suite",
        type=flags.names,
        action="extend",
        help="default, hard, or targets' names with commas between",
    )
    flags.add_tolerance(parser, defaults.VALIDATION_TOLERANCE)
    flags.add_number(
        parser,
        "budget",
        "the most draws to ask of each sampler, over all targets "
        f"(default {defaults.VALIDATION_BUDGET:,}, and more at a finer tolerance)",
        "N",
    )
    flags.add_run(parser, chains=defaults.VALIDATION_CHAINS, draws=defaults.VALIDATION_DRAWS)
    flags.add_output(parser, "write the report and validation.json here")


def saves_work(options: flags.Options) -> bool:
    return False


def run(options: flags.Options) -> int:
    from conjugacy.cli import terminal
    from conjugacy.validation.validate import validate

    samplers = options.pop("samplers")
    with terminal.status() as show_status:
        result = validate(samplers, progress=show_status, **options)
    if raised := result.encoding["raised"]:
        traceback.print_exception(raised)
    return terminal.give_verdict(result, options.get("out"))
