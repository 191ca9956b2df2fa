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
from conjugacy_models.exact.power import DEFAULT_THRESHOLD
from conjugacy_models.options import Spelling, as_keyword, option
from conjugacy_models.user_code import import_named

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


def single_values(flag_name: str, texts: Iterable[str]) -> dict[str, object]:
    """As `assignments`, where each name has one value."""
    assigned = assignments(flag_name, texts)
    for name, values in assigned.items():
        if len(values) > 1:
            raise ValueError(
                f"{option(flag_name)} takes one value for {name!r}. Write a vector as [0,0.5]"
            )
    return {name: values[0] for name, values in assigned.items()}


def imported_by_name(role: str, texts: Iterable[str]) -> dict[str, object]:
    """From texts such as "module:function", or "name=module:function" to choose the name."""
    imported: dict[str, object] = {}
    for text in dict.fromkeys(texts):
        chosen, _, path = text.rpartition("=")
        name = path.rpartition(":")[2]
        if chosen in imported:
            raise ValueError(f"{role} {chosen!r} is given twice")
        imported[chosen or (path if name in imported else name)] = import_named(role, path)
    return imported


def import_models(options: Options) -> None:
    """Replace the paths of `model`, `truth` and `simulate` by what they name."""
    for name in options.keys() & {"truth", "simulate"}:
        options[name] = import_named(option(name), options[name])
    texts = options["model"]
    models = imported_by_name(option("model"), texts)
    is_one = len(texts) == 1 and "=" not in texts[0]
    options["model"] = next(iter(models.values())) if is_one else models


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


def add_names(section: Section, name: str, help: str) -> None:
    section.add_argument(flag(name), type=names, action="extend", metavar="NAME,NAME", help=help)


def add_repeated(section: Section, name: str, help: str, metavar: str) -> None:
    section.add_argument(flag(name), action="append", metavar=metavar, help=help)


def add_makers(section: Section) -> None:
    add_text(section, "truth", "another model, which generates the data", "MODULE:NAME")
    add_text(section, "simulate", "a function that generates them", "MODULE:NAME")


def add_null_test(section: Section) -> None:
    add_repeated(section, "null", "find the power against this value", "NAME=X")
    add_number(
        section, "threshold", f"the probability that rejects it (default {DEFAULT_THRESHOLD})", "P"
    )
    add_text(section, "alternative", "greater (the default), less or two-sided", "SIDE")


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
    add_count(where, "workers", "worker processes, or 1 for none (default: a core each)")
    add_text(where, "scheduler", "a Dask scheduler", "ADDRESS")


def take_executor(options: Options) -> AbstractContextManager[Executor | None]:
    from conjugacy import tasks
    from conjugacy.cli import terminal

    if "scheduler" in options:
        return tasks.dask_cluster(options.pop("scheduler"), terminal.notify)
    return nullcontext()
