"""The flags. Those for models and columns come from what each family declares.

Nothing heavy is imported here, so that `--help` answers at once.
"""

import argparse
import re
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, NoReturn

from conjugacy.cli.spelling import flag
from conjugacy.priors import PRIOR_OPTIONS, likelihood_parameters
from conjugacy.sampling.registry import SAMPLERS
from conjugacy_models import FAMILIES


def _by_family(texts: Any) -> dict[str, str]:
    """From (name, family, help) triples."""
    merged: dict[str, tuple[str, dict[str, None]]] = {}
    for name, family, text in texts:
        merged.setdefault(name, (text, {}))[1][family] = None
    return {name: f"{text} ({', '.join(families)})" for name, (text, families) in merged.items()}


PARAMETERS = {
    **_by_family(
        (d.name, name, d.metadata["help"])
        for name, family in FAMILIES.items()
        for d in fields(family)
    ),
    **PRIOR_OPTIONS,
}
COLUMNS = _by_family(
    (role, name, column.help)
    for name, family in FAMILIES.items()
    for layout in family.likelihood_type.layouts
    for role, column in layout.columns.items()
)
STATISTICS = _by_family(
    (
        family.likelihood_type.statistic_name,
        name,
        f"the data's {family.likelihood_type.statistic_name}",
    )
    for name, family in FAMILIES.items()
)
NOISE = {name for family in FAMILIES.values() for name in likelihood_parameters(family)}


class _Once(argparse.Action):
    """argparse would keep the last of a repeated flag, and drop the others in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if option_string and hasattr(namespace, self.dest):
            parser.error(f"{option_string} is given more than once, and takes only one value")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        # By default a value such as -1,0,1 or -1e-3 would be taken for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message} (see {self.prog} --help)\n")


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def interval(text: str) -> list[float]:
    """Two numbers that make one value, so that a second pair does not add to the first."""
    return numbers(text)


def _add(group: Any, kind: Any, helps: Mapping[str, str], metavar: str | None = None) -> None:
    how = {"type": kind, "metavar": metavar}
    if kind is bool:
        how = {"action": "store_true"}
    elif kind is numbers:
        how["action"] = "extend"
    for name, text in helps.items():
        group.add_argument(flag(name), help=text.replace("%", "%%"), **how)


def _add_prior(parser: argparse.ArgumentParser, listed: tuple[str, ...] = ()) -> None:
    group = parser.add_argument_group(
        "the prior: by its parameters, by mean and strength, or by its range"
    )
    robust = {"robust_weight": "mix in a vague prior with this weight"}
    for name, text in {**PARAMETERS, **robust}.items():
        if name == "prior_range":
            _add(group, interval, {name: text}, "X,X")
        elif name in listed:
            _add(group, numbers, {name: text}, "X,X")
        else:
            _add(group, float, {name: text}, "X")


def _add_output(parser: argparse.ArgumentParser, out: str) -> None:
    group = parser.add_argument_group("output")
    _add(group, str, {"out": out}, "DIR")
    _add(
        group,
        bool,
        {"overwrite": "replace a different run's results, or files that conjugacy did not write"},
    )


def _add_run(group: Any, chains: int, draws: int) -> None:
    lengths = {
        "chains": f"default {chains}",
        "tune": "warm-up draws a chain (default 500)",
        "draws": f"draws a chain (default {draws})",
    }
    _add(group, int, {**lengths, "seed": "default 1"}, "N")


def _add_mcmc(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("MCMC")
    _add(
        group,
        str,
        {"sampler": f"{', '.join(SAMPLERS)} or module:function (default batched)"},
        "NAME",
    )
    _add_run(group, 4, 1000)
    _add(group, bool, {"exact_only": "skip MCMC"})
    _add(parser, float, {"prob": "the probability in an interval (default 0.95)"}, "P")


def _add_reading(parser: argparse.ArgumentParser) -> None:
    helps = {
        "encoding": "such as cp1250",
        "decimal": "the decimal mark: . or ,",
        "sheet": "the workbook's sheet",
    }
    _add(parser.add_argument_group("for a file that is ambiguous"), str, helps, "TEXT")


def _sweep(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", choices=FAMILIES, help="default: normal-normal and beta-bernoulli"
    )
    grid = {
        "n": "sample sizes (default 2,5,10,20,50,200)",
        "theta": "true values of θ (default: three for the model)",
    }
    _add(parser, numbers, grid, "X,X")
    _add(
        parser,
        int,
        {"replications": "simulated data sets a cell (default 500); 0 for exact values alone"},
        "N",
    )
    truth = {
        "truth_mean": "draw θ from a prior with this mean, not from the assumed one",
        "truth_strength": "and with this strength",
    }
    _add(parser, float, truth, "X")
    _add_prior(parser, listed=("strength", "robust_weight"))
    _add_mcmc(parser)
    where = parser.add_argument_group("where it runs").add_mutually_exclusive_group()
    _add(where, int, {"workers": "local processes"}, "N")
    _add(where, str, {"scheduler": "a Dask scheduler"}, "ADDRESS")
    _add_output(parser, "default conjugacy-report. Run the same command again to carry on")


def _validate(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "samplers", nargs="+", metavar="SAMPLER", help=f"{', '.join(SAMPLERS)} or module:function"
    )
    parser.add_argument(
        "--targets",
        "--suite",
        type=names,
        action="extend",
        help="default, hard, or targets' names with commas between",
    )
    _add(parser, float, {"tolerance": "in posterior sd (default 0.1)"}, "X")
    _add_run(parser, 16, 2000)
    _add_output(parser, "write the report and validation.json here")


def _check(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="DRAWS_FILE",
        help="ArviZ NetCDF, CmdStan CSV (a file a chain) or plain CSV",
    )
    parser.add_argument("--model", choices=FAMILIES, required=True)
    _add(parser, str, {"var": "the variable or column (default theta)"}, "NAME")
    _add(
        parser,
        float,
        {
            "n": "the number of observations",
            **STATISTICS,
            "tolerance": "in posterior sd (default 0.15)",
        },
        "X",
    )
    _add(
        parser,
        str,
        {
            "dependence": (
                "chains (default), ensemble (the chains are walkers) or particles (each is an "
                "SMC run)"
            )
        },
        "KIND",
    )
    _add_prior(parser)
    _add_reading(parser)
    _add_output(parser, "write the report and validation.json here")


def _fit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="CSV, TSV, Excel, Parquet or Stan JSON")
    parser.add_argument("--model", choices=FAMILIES, required=True)
    columns = parser.add_argument_group("the data")
    _add(columns, str, COLUMNS, "COLUMN")
    columns.add_argument(
        "--by",
        action="append",
        metavar="COLUMN",
        help="the column that names the groups; repeat it to cross several",
    )
    _add(
        columns,
        str,
        {"success": "the outcome that counts as a success, if not 1, true or yes"},
        "LABEL",
    )
    _add(
        parser, bool, {"learn_prior": "learn the prior from the groups, with a hierarchical model"}
    )
    _add_prior(parser)
    _add_mcmc(parser)
    _add_reading(parser)
    _add_output(parser, "write the report and summary.csv here")


def flags_of(command: str) -> set[str]:
    parser = _Parser()
    {"sweep": _sweep, "fit": _fit, "validate": _validate, "check": _check}[command](parser)
    return set(parser._option_string_actions)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="conjugacy",
        description=(
            "Shrinkage, bias and risk of Bayesian estimators: exact, simulated and by MCMC."
        ),
        epilog=(
            "Exit status: 0 done or pass, 1 fail, 2 bad input, 3 inconclusive, 4 stopped by a "
            "full disk or a dead worker."
        ),
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for add_flags, text in (
        (_sweep, "compare the estimators over sample sizes, prior strengths and θ"),
        (_fit, "analyse your own data"),
        (_validate, "test samplers against exact posteriors"),
        (_check, "test draws that were made elsewhere"),
    ):
        add_flags(commands.add_parser(add_flags.__name__.lstrip("_"), help=text, description=text))
    return parser
