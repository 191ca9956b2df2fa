"""Kinds of flag, and the flags that several commands share.

A flag that is left out is absent from the options, so the API's own default applies.
"""

import argparse
import json
from collections.abc import Collection, Iterable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from conjugacy import defaults
from conjugacy.sampling.samplers import SAMPLERS
from conjugacy_models.options import Spelling, as_keyword, option

type Options = dict[str, Any]
"""The parsed flags by name, to which argparse gives no type."""
type Section = argparse._ActionsContainer
"""A parser, or one group of its flags."""

SAMPLER_HELP = f"{', '.join(SAMPLERS)} or module:function"

_WORDS = {"true": True, "false": False, "none": None}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_flags(flags: Collection[str]) -> Spelling:
    """Spell an option as a flag, if it is among these. Any other name stays as it is."""

    def spell(name: str, value: object) -> str:
        if flag(name) not in flags:
            return as_keyword(name, value)
        if value is None or value is ... or value is True:
            return flag(name)
        return f"{flag(name)} {value}"

    return spell


def take(options: Options, names: Collection[str]) -> Options:
    """Remove these options, and return those that were there."""
    return {name: options.pop(name) for name in list(options) if name in names}


# argparse names these functions in its errors, as in "invalid numbers value".
def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def names(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]


def as_typed(values: Iterable[float]) -> str:
    return ",".join(map(str, values))


def assignments(flag_name: str, texts: Iterable[str]) -> dict[str, list[object]]:
    """From texts such as "scale=0.5,5". A repeat of a name adds to its values."""
    assigned: dict[str, list[object]] = {}
    for text in texts:
        name, _, values = (part.strip() for part in text.partition("="))
        if not name or not values or "=" in values:
            raise ValueError(
                f"{option(flag_name)} takes one NAME=VALUE, such as slope=0.8, and is repeated "
                f"for each name; got {text!r}"
            )
        assigned.setdefault(name, []).extend(_values(flag_name, values))
    return assigned


def _values(flag_name: str, text: str) -> list[object]:
    if "[" not in text and all(parts := names(text)):
        return [_value(part) for part in parts]
    try:
        return json.loads(f"[{text}]")
    except ValueError:
        raise ValueError(
            f"{option(flag_name)} takes values between commas, and a vector as [0.5,1]; "
            f"got {text!r}"
        ) from None


def _value(text: str) -> object:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)


def add_switch(section: Section, name: str, help: str) -> None:
    section.add_argument(flag(name), action="store_true", help=help)


def add_text(section: Section, name: str, help: str, metavar: str) -> None:
    section.add_argument(flag(name), metavar=metavar, help=help)


def add_count(section: Section, name: str, help: str) -> None:
    section.add_argument(flag(name), type=int, metavar="N", help=help)


def add_number(section: Section, name: str, help: str, metavar: str = "X") -> None:
    section.add_argument(flag(name), type=float, metavar=metavar, help=help)


def add_numbers(section: Section, name: str, help: str) -> None:
    """A list with commas, to which a repeat of the flag adds."""
    section.add_argument(flag(name), type=numbers, action="extend", metavar="X,X", help=help)


def add_output(parser: argparse.ArgumentParser, out_help: str) -> None:
    section = parser.add_argument_group("output")
    add_text(section, "out", out_help, "DIR")
    add_switch(
        section, "overwrite", "replace another result, or files that conjugacy did not write"
    )


def add_run(section: Section, *, chains: int, draws: int) -> None:
    add_count(section, "chains", f"default {chains}")
    add_count(section, "tune", f"warm-up draws a chain (default {defaults.TUNE})")
    add_count(section, "draws", f"draws a chain (default {draws})")
    add_count(section, "seed", f"default {defaults.SEED}")


def add_mcmc(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("MCMC")
    add_text(section, "sampler", f"{SAMPLER_HELP} (default {defaults.SAMPLER})", "NAME")
    add_run(section, chains=defaults.CHAINS, draws=defaults.DRAWS)
    add_switch(section, "exact_only", "skip MCMC")


def add_prob(parser: argparse.ArgumentParser) -> None:
    add_number(parser, "prob", f"the probability in an interval (default {defaults.PROB})", "P")


def add_tolerance(parser: argparse.ArgumentParser, default: float) -> None:
    add_number(parser, "tolerance", f"in posterior sd (default {default})")


def add_reading(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("for a file that is ambiguous")
    add_text(section, "encoding", "such as cp1250", "TEXT")
    add_text(section, "decimal", "the decimal mark: . or ,", "TEXT")
    add_text(section, "sheet", "the workbook's sheet", "TEXT")


def add_workers(parser: argparse.ArgumentParser) -> None:
    where = parser.add_argument_group("where it runs").add_mutually_exclusive_group()
    add_count(where, "workers", "local processes")
    add_text(where, "scheduler", "a Dask scheduler", "ADDRESS")


def take_executor(options: Options) -> AbstractContextManager[Executor | None]:
    from conjugacy import tasks
    from conjugacy.cli import terminal

    if "workers" in options:
        return tasks.local_workers(options.pop("workers"))
    if "scheduler" in options:
        return tasks.dask_cluster(options.pop("scheduler"), terminal.notify)
    return nullcontext()
