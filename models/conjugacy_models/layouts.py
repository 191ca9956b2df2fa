"""The ways in which each kind of data can be laid out in a table."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from conjugacy_models.checks import Array, Floats


class Column(NamedTuple):
    kind: Literal["binary", "count", "real", "positive"]
    help: str


class Contribution(NamedTuple):
    """What each row adds to its group."""

    worth: Floats
    """The number of observations that the row stands for."""
    total: Array


class Limit(NamedTuple):
    """Two columns, of which the first may not exceed the second."""

    part: str
    whole: str


class Layout(NamedTuple):
    """One way to lay data out. The user names a column of the table for each of `columns`."""

    columns: Mapping[str, Column]
    contribution: Callable[..., Contribution]
    """Takes the columns' values, by keyword."""
    row_is_group: bool = False
    at_most: Limit | None = None
    implied: Callable[..., dict[str, float]] | None = None
    """From the columns: likelihood parameters that the user then need not give."""


def _one_observation(column: Array) -> Contribution:
    return Contribution(worth=1, total=column)


def _successes_in_trials(successes: Array, trials: Array) -> Contribution:
    return Contribution(worth=trials, total=successes)


def _events_in_exposure(events: Array, exposure: Array) -> Contribution:
    return Contribution(worth=exposure, total=events)


def _weighed_by_precision(column: Array, se: Array) -> Contribution:
    worth = (np.median(se) / se) ** 2
    return Contribution(worth=worth, total=worth * column)


def _typical_noise(column: Array, se: Array) -> dict[str, float]:
    return {"noise_sd": float(np.median(se))}


_OBSERVATIONS = "the column of observations"

OUTCOMES = Layout({"column": Column("binary", _OBSERVATIONS)}, _one_observation)
COUNTS = Layout({"column": Column("count", _OBSERVATIONS)}, _one_observation)
MEASUREMENTS = Layout({"column": Column("real", _OBSERVATIONS)}, _one_observation)

SUCCESSES_IN_TRIALS = Layout(
    {
        "successes": Column("count", "the column that counts successes"),
        "trials": Column("count", "the column that counts trials"),
    },
    _successes_in_trials,
    row_is_group=True,
    at_most=Limit(part="successes", whole="trials"),
)
EVENTS_IN_EXPOSURE = Layout(
    {
        "events": Column("count", "the column that counts events"),
        "exposure": Column("positive", "the column of exposures, such as person-years"),
    },
    _events_in_exposure,
    row_is_group=True,
)
ESTIMATES_WITH_ERRORS = Layout(
    {**MEASUREMENTS.columns, "se": Column("positive", "the column of standard errors")},
    _weighed_by_precision,
    row_is_group=True,
    implied=_typical_noise,
)
