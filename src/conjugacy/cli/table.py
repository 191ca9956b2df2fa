"""`conjugacy table`: the other tables of a saved sweep, on standard output."""

import argparse
import json
import sys
from typing import TYPE_CHECKING

from conjugacy.cli import flags
from conjugacy_models.options import option, option_list

if TYPE_CHECKING:
    import xarray as xr

SUMMARY = "print a saved sweep's paired differences, replications, table for a paper, or data"

_FLAGS = {
    "comparison": {"baseline"},
    "replications": set[str](),
    "paper": {"measures", "quantities", "latex"},
    "data": {"replication", "where", "model", "truth", "simulate"},
}


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="DIR", help="the folder of a sweep, or its results.nc")
    parser.add_argument("table", choices=list(_FLAGS), help="data is JSON, and the others are CSV")
    comparison = parser.add_argument_group("comparison")
    flags.add_repeated(
        comparison, "baseline", "a model, an estimator, or NAME=X (default: the first)", "NAME"
    )
    paper = parser.add_argument_group("paper")
    flags.add_names(paper, "measures", "default bias,mse,coverage")
    flags.add_names(paper, "quantities", "default: all")
    flags.add_switch(paper, "latex", "print LaTeX")
    data = parser.add_argument_group("data: one replication's, simulated again")
    flags.add_count(data, "replication", "counting from 0")
    flags.add_repeated(data, "where", "the cell, such as n=20", "NAME=X")
    flags.add_names(data, "model", "as the sweep was given it")
    flags.add_makers(data)


def saves_work(options: flags.Options) -> bool:
    return False


def run(options: flags.Options) -> int:
    import conjugacy
    from conjugacy.storage.results import write_csv

    path, table = options.pop("result"), options.pop("table")
    if foreign := sorted(options.keys() - _FLAGS[table]):
        raise ValueError(f"the table {table!r} takes no {option_list(foreign)}")
    result = conjugacy.load(path)
    if table == "comparison":
        baseline = _baseline(options.get("baseline", []))
        write_csv(conjugacy.comparison_table(result, baseline), sys.stdout)
    elif table == "replications":
        write_csv(conjugacy.replication_table(result), sys.stdout)
    elif table == "paper":
        _print_for_a_paper(result, options)
    else:
        _print_data(result, options)
    return 0


def _baseline(texts: list[str]) -> str | dict[str, object] | None:
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    return flags.single_values("baseline", texts) or None


def _print_for_a_paper(result: "xr.DataTree", options: flags.Options) -> None:
    from conjugacy import paper_table
    from conjugacy.storage.results import write_csv

    is_latex = options.pop("latex", False)
    table = paper_table(result, **options)
    if is_latex:
        print(table.to_latex(escape=True, multirow=False, multicolumn_format="c"), end="")
    else:
        table.columns = [f"{measure}: {method}" for measure, method in table.columns]
        write_csv(table.reset_index(), sys.stdout)


def _print_data(result: "xr.DataTree", options: flags.Options) -> None:
    from conjugacy import replication_data

    if not options.keys() >= {"replication", "model"}:
        raise ValueError(f"the table 'data' needs {option('replication')} and {option('model')}")
    flags.import_models(options)
    options["where"] = flags.single_values("where", options.get("where", []))
    data = replication_data(result, **options)
    print(json.dumps({name: values.tolist() for name, values in data.items()}))
