"""The commands, and the parser that chooses among them.

A command's module imports nothing heavy until it runs, so that `--help` answers at once.
"""

import argparse
import re
from typing import Any, NoReturn, Protocol

from conjugacy.cli import calibrate, check, fit, sweep, validate
from conjugacy.cli.flags import Options


class Command(Protocol):
    """What a command's module provides."""

    SUMMARY: str

    def add_flags(self, parser: argparse.ArgumentParser) -> None: ...

    def run(self, options: Options) -> int:
        """Returns the exit status."""


COMMANDS: dict[str, Command] = {
    "sweep": sweep,
    "fit": fit,
    "validate": validate,
    "check": check,
    "calibrate": calibrate,
}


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


def flags_of(command: str) -> set[str]:
    parser = _Parser()
    COMMANDS[command].add_flags(parser)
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
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.SUMMARY, description=command.SUMMARY)
        command.add_flags(subparser)
    return parser
