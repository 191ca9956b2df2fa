"""A user's model as it is handed over: ready, or as a function with a grid of its arguments."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, product
from numbers import Real
from typing import NamedTuple

import numpy as np

from conjugacy import defaults, pymc_models
from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models.recognising import is_pymc_model
from conjugacy_models import checks
from conjugacy_models.options import option
from conjugacy_models.user_code import UserFunction

type Label = str | float

MAX_POINTS = 2000
"""Each is a model to build and to compile, which takes seconds."""


@dataclass(frozen=True)
class ModelBuilder:
    name: str
    function: UserFunction
    """For a ready model, a function of no arguments that returns it."""

    @classmethod
    def of(cls, role: str, given: object) -> "ModelBuilder":
        """`role` is the name of the argument that gave it."""
        if is_pymc_model(given):
            name = getattr(given, "name", "") or role
            return cls(name, UserFunction(option(role), lambda: given))
        if not callable(given):
            raise wrong_kind(option(role), "a pm.Model, or a function that returns one", given)
        function = UserFunction(option(role), given)
        return cls(function.name, function)

    def build(self, arguments: Mapping[str, object]) -> "pymc_models.UserModel":
        """The function gets those of the arguments that it takes."""
        function = self.function
        model = function(**function.taken(arguments))
        if not is_pymc_model(model):
            raise ValueError(
                f"{function.role}: {self.name}() must return a pm.Model, "
                f"but returned {type(model).__name__}"
            )
        return pymc_models.UserModel(model)


class Level(NamedTuple):
    value: object
    label: Label


class Point(NamedTuple):
    arguments: dict[str, object]
    labels: dict[str, Label]


type Axes = Mapping[str, Sequence[Level]]


def checked_axes(
    n: object, strength: object, grid: object, functions: Sequence[UserFunction]
) -> Axes:
    """Each axis must reach one of the functions, and each function must get what it needs."""
    if grid is None:
        grid = {}
    if not isinstance(grid, Mapping):
        raise wrong_kind(option("grid"), "a dict of lists, such as {'scale': [0.5, 5]}", grid)
    given = {}
    for name, values in {"n": n, "strength": strength}.items():
        if values is not None and name in grid:
            raise ValueError(f"{option(name)} is given twice: by itself, and in {option('grid')}")
        if values is not None:
            given[name] = values
    given |= grid
    if "n" not in given and any(function.needs("n") for function in functions):
        given = {"n": defaults.SWEEP_SIZES, **given}

    for name in given:
        _require_usable(name, functions)
    for function in functions:
        if lacking := function.lacking(given):
            raise ValueError(
                f"{function.role}: {function.name}() needs {lacking[0]!r}. Give its values in "
                f"{option('grid')}, or give it a default"
            )
    axes = {name: _levels(_values(name, values)) for name, values in given.items()}
    if (count := point_count(axes)) > MAX_POINTS:
        raise ValueError(f"the grid has {count:,} models, and the limit is {MAX_POINTS:,}")
    return axes


def only_point(
    n: object, strength: object, grid: object, functions: Sequence[UserFunction], job: str
) -> Point:
    """For a job that takes one model."""
    axes = checked_axes(n, strength, grid, functions)
    for name, levels in axes.items():
        if len(levels) > 1:
            is_keyword = name in ("n", "strength")
            where = option(name, ...) if is_keyword else option("grid")
            raise ValueError(f"{job} is of one model: give {name!r} one value in {where}")
    return next(points_of(axes))


def point_count(axes: Axes) -> int:
    return math.prod(len(levels) for levels in axes.values())


def points_of(axes: Axes) -> Iterator[Point]:
    for levels in product(*axes.values()):
        chosen = dict(zip(axes, levels, strict=True))
        yield Point(
            arguments={name: level.value for name, level in chosen.items()},
            labels={name: level.label for name, level in chosen.items()},
        )


def _require_usable(name: object, functions: Sequence[UserFunction]) -> None:
    if not isinstance(name, str) or not name.isidentifier():
        raise ValueError(f"{option('grid')} must name arguments of a function, got {name!r}")
    if any(function.takes(name) for function in functions):
        return
    taken = dict.fromkeys(each for function in functions for each in function.parameters)
    if taken:
        raise ValueError(
            f"no function here takes an argument {name!r}: they take {', '.join(taken)}"
        )
    raise ValueError(
        f"{name!r} cannot vary, because this model is already built or its function takes no "
        f"arguments. Give a function that takes {name!r} and returns the model"
    )


def _values(name: str, given: object) -> Sequence[object]:
    if isinstance(given, np.ndarray):
        given = np.atleast_1d(given)
    values: list[object] = [given]
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        values = list(islice(given, MAX_POINTS + 1))
    if len(values) > MAX_POINTS:
        raise ValueError(f"{name!r} has more values than the limit of {MAX_POINTS:,}")
    if isinstance(given, set | frozenset):
        values.sort(key=str)
    if not values:
        raise ValueError(f"{name!r} must have at least one value")
    if name == "n":
        return sorted({checks.count(option(name), value, most=checks.MAX_N) for value in values})
    if name == "strength":
        return sorted({checks.number(option(name), value) for value in values})
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _levels(values: Sequence[object]) -> list[Level]:
    """An axis is labelled by its numbers or, if any value is not a number, by text."""
    numbers = [value for value in values if isinstance(value, Real) and not isinstance(value, bool)]
    if len(numbers) == len(values):
        distinct = dict.fromkeys(numbers)
        return [Level(each, each if isinstance(each, int) else float(each)) for each in distinct]
    if all(isinstance(value, str) for value in values):
        values = list(dict.fromkeys(values))
    labels = [_text(value) for value in values]
    if len(set(labels)) < len(labels):
        labels = [f"{label} {position}" for position, label in enumerate(labels)]
    return [Level(value, label) for value, label in zip(values, labels, strict=True)]


def as_label(value: object, among: Collection[object]) -> object:
    """A value of the grid as its axis shows it, if that is among these labels."""
    if isinstance(value, Real) and not isinstance(value, bool) and value in among:
        return value
    return _text(value)


def _text(value: object) -> str:
    """Short, and free of addresses, which differ from run to run."""
    if isinstance(value, str):
        return value
    text = " ".join(str(getattr(value, "__name__", value)).split())
    if len(text) > 40 or " at 0x" in text:
        return type(value).__name__
    return text
