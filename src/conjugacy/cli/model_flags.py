"""The flags for priors, columns and statistics, which come from what each family declares."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields

from conjugacy.cli import flags
from conjugacy.priors import likelihood_parameters
from conjugacy_models import FAMILIES
from conjugacy_models.families.conjugate import Conjugate

type Helps = dict[str, str]
"""Each option's help, by the option's name."""


def _of_all_families(declared: Callable[[type[Conjugate]], Helps]) -> Helps:
    """Each help ends with the families that have the option."""
    helps: Helps = {}
    owners: dict[str, list[str]] = {}
    for family in FAMILIES.values():
        for name, text in declared(family).items():
            helps.setdefault(name, text)
            owners.setdefault(name, []).append(family.name)
    return {name: f"{text} ({', '.join(owners[name])})" for name, text in helps.items()}


def _parameters(family: type[Conjugate]) -> Helps:
    return {declared.name: declared.metadata["help"] for declared in fields(family)}


def _columns(family: type[Conjugate]) -> Helps:
    layouts = family.likelihood_type.layouts
    return {role: column.help for layout in layouts for role, column in layout.columns.items()}


def _statistic(family: type[Conjugate]) -> Helps:
    return {name: f"the data's {name}" for name in family.likelihood_type.statistic_names()}


PARAMETERS = {
    **_of_all_families(_parameters),
    "prior_mean": "the prior mean of θ",
    "strength": "how many observations the prior is worth",
    "prior_range": "LOWER,UPPER: the prior's central 95%",
}
COLUMNS = _of_all_families(_columns)
STATISTICS = _of_all_families(_statistic)
NOISE = {name for family in FAMILIES.values() for name in likelihood_parameters(family)}


def add_prior(parser: argparse.ArgumentParser, listed: Collection[str] = ()) -> None:
    """The flags in `listed` take several values."""
    section = parser.add_argument_group(
        "the prior: by its parameters, by mean and strength, or by its range"
    )
    helps = {**PARAMETERS, "robust_weight": "mix in a vague prior with this weight"}
    for name, text in helps.items():
        escaped = text.replace("%", "%%")
        if name == "prior_range":  # two numbers make one value, so a second pair is refused
            section.add_argument("--prior-range", type=flags.numbers, metavar="X,X", help=escaped)
        elif name in listed:
            flags.add_numbers(section, name, escaped)
        else:
            flags.add_number(section, name, escaped)
