"""Matching what a user says of particular groups, such as their priors, to the groups read."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from conjugacy.fitting.groups import crossed_name
from conjugacy.reading.table import listing
from conjugacy_models.checks import Array
from conjugacy_models.model import Model
from conjugacy_models.options import option

_MOST_LISTED = 8


class StatedPrior(NamedTuple):
    model: Model
    groups: Array
    """The numbers of the groups that have it."""


def _as_name(key: Hashable) -> str:
    """A group's name as `fit` reads it from a table, given a value or a tuple of crossed ones."""
    if isinstance(key, tuple):
        return crossed_name([_as_name(part) for part in key])
    if isinstance(key, float) and key.is_integer():
        return str(int(key))
    return str(key).strip()


def _find(key: Hashable, numbers: Mapping[str, int]) -> int | None:
    return numbers.get(str(key), numbers.get(_as_name(key)))


def control_number(control: Hashable | None, names: list[str]) -> int | None:
    if control is None:
        return None
    if len(names) < 2:
        raise ValueError(
            f"{option('control')} needs at least two groups, and the data have one: name the "
            f"column of groups with {option('by', ...)}"
        )
    number = _find(control, {name: i for i, name in enumerate(names)})
    if number is None:
        raise ValueError(
            f"{option('control')} must name a group with data, got {control!r}. The groups are "
            f"{listing(names, _MOST_LISTED)}"
        )
    return number


def match_priors(models: Mapping[Hashable, Model], names: list[str]) -> list[StatedPrior]:
    """Groups whose priors are the same share one entry."""
    numbers = {name: i for i, name in enumerate(names)}
    by_group: dict[int, Model] = {}
    extra = []
    for key, model in models.items():
        number = _find(key, numbers)
        if number is None:
            extra.append(_as_name(key))
        elif number in by_group:
            raise ValueError(f"group {names[number]!r} is given two priors")
        else:
            by_group[number] = model
    problems = []
    if missing := [name for i, name in enumerate(names) if i not in by_group]:
        problems.append(f"there is no prior for {listing(missing, _MOST_LISTED)}")
    if extra:
        problems.append(f"the data have no group named {listing(extra, _MOST_LISTED)}")
    if problems:
        raise ValueError(
            f"give one prior for each group: {', and '.join(problems)}. The groups, which "
            f"{option('by')} names, are {listing(names, _MOST_LISTED)}"
        )
    sharing = defaultdict(list)
    for number in range(len(names)):
        sharing[by_group[number].fingerprint].append(number)
    return [StatedPrior(by_group[groups[0]], np.array(groups)) for groups in sharing.values()]
