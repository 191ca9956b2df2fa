"""`conjugacy fit`."""

import argparse

from conjugacy.cli import flags, model_flags
from conjugacy_models import FAMILIES

SUMMARY = "analyse your own data"

_MOST_GROUPS_SHOWN = 20
_ONLY_IN_THE_REPORT = ["MAP", "empirical Bayes", "MCMC mean", "by MCMC"]


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, Excel, Parquet or Stan JSON")
    parser.add_argument("--model", choices=FAMILIES, required=True)
    data = parser.add_argument_group("the data")
    for role, text in model_flags.COLUMNS.items():
        flags.add_text(data, role, text, "COLUMN")
    data.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="the column that names the groups; repeat it to cross several",
    )
    flags.add_text(
        data, "success", "the outcome that counts as a success, if not 1, true or yes", "LABEL"
    )
    flags.add_switch(
        parser, "learn_prior", "learn the prior from the groups, with a hierarchical model"
    )
    flags.add_switch(
        parser,
        "flat_prior",
        "state no prior; with an unknown sd this gives the classical t interval",
    )
    flags.add_prob(parser)
    comparing = parser.add_argument_group("comparing groups")
    flags.add_text(comparing, "control", "give each group's difference and lift from this", "GROUP")
    flags.add_switch(comparing, "lower_is_better", "the best group has the lowest value")
    model_flags.add_prior(parser)
    flags.add_mcmc(parser)
    flags.add_reading(parser)
    flags.add_output(parser, "write the report and summary.csv here")


def saves_work(options: flags.Options) -> bool:
    return False


def run(options: flags.Options) -> int:
    from conjugacy.cli import terminal
    from conjugacy.fitting.fit import fit
    from conjugacy.fitting.report.comparisons import comparison_table
    from conjugacy.fitting.report.findings import findings, group_table
    from conjugacy.fitting.report.record import FitRecord

    file = options.pop("file")
    with terminal.status() as show_status:
        show_status("Fitting")
        result = fit(file, **options)

    count = result["summary"].sizes["group"]
    title = None
    if count > _MOST_GROUPS_SHOWN:
        title = f"The first {_MOST_GROUPS_SHOWN} of {count:,} groups"
    table = group_table(result, _MOST_GROUPS_SHOWN)
    terminal.show(table.drop(columns=_ONLY_IN_THE_REPORT, errors="ignore"), title)
    record = FitRecord(result)
    if count > 2 and record.seeks_best:
        if title:
            title = f"The {_MOST_GROUPS_SHOWN} groups likeliest to be the best"
        table = comparison_table(record, _MOST_GROUPS_SHOWN)
        terminal.show(table.drop(columns=_ONLY_IN_THE_REPORT, errors="ignore"), title)
    terminal.say(findings(result), bullet="- ")
    terminal.point_to_report(options.get("out"))
    return 0
