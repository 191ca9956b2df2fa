"""Choose a command and run it. What can go wrong becomes one message and an exit status."""

import argparse
import errno
import gc
import os
import re
import shlex
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from typing import Any, NoReturn, Protocol

from conjugacy.cli import calibrate, check, fit, size, sweep, table, validate
from conjugacy.cli.flags import Options, as_flags
from conjugacy.pages.streams import spell_out_missing_symbols
from conjugacy_models.options import spelled_by

_CARRY_ON = " Finished work is saved: run the same command to carry on."
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class Command(Protocol):
    """What a command's module provides."""

    SUMMARY: str

    def add_flags(self, parser: argparse.ArgumentParser) -> None: ...

    def saves_work(self, options: Options) -> bool:
        """Whether a run that is stopped can be carried on."""

    def run(self, options: Options) -> int:
        """Returns the exit status."""


COMMANDS: dict[str, Command] = {
    "sweep": sweep,
    "table": table,
    "size": size,
    "fit": fit,
    "validate": validate,
    "check": check,
    "calibrate": calibrate,
}


def main() -> NoReturn:
    _keep_compiled_code()
    # The libraries' objects live until the end, and searching them for garbage slows a short run.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    spell_out_missing_symbols()
    options = vars(make_parser().parse_args(arguments))
    name = options.pop("command")
    command = COMMANDS[name]
    saved = _CARRY_ON if command.saves_work(options) else ""
    try:
        from conjugacy.pages.delivery import recording_command

        command_line = shlex.join(["conjugacy", *arguments])
        with recording_command(command_line), spelled_by(as_flags(_flags_of(command))):
            return command.run(options)
    except ValueError as error:
        return _stop(f"error: {error}", 2)
    except OSError as error:
        if error.errno in _NO_ROOM or isinstance(error, ConnectionAbortedError):
            return _stop(f"error: {error}.{saved}", 4)
        return _stop(f"error: {error}.", 2)
    except (BrokenExecutor, CancelledError):
        return _stop(f"error: a worker died.{saved}", 4)
    except KeyboardInterrupt:
        return _stop(f"Interrupted.{saved}", 130)


def _stop(message: str, status: int) -> int:
    print(message, file=sys.stderr)
    return status


def _keep_compiled_code() -> None:
    """JAX reads these when it loads, here and in workers. Its cache is keyed by the program."""
    import platformdirs

    folder = platformdirs.user_cache_path("conjugacy") / "jax"
    nearest_existing = next(path for path in folder.parents if path.exists())
    if os.access(nearest_existing, os.W_OK):
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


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


def _flags_of(command: Command) -> set[str]:
    parser = _Parser()
    command.add_flags(parser)
    return set(parser._option_string_actions)
