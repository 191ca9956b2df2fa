"""A user's own estimators, which are given the same data sets as the model."""

import reprlib
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models.layout import Layout
from conjugacy.sweeping.estimators import Ends
from conjugacy.sweeping.for_pymc.adapter import BAYESIAN
from conjugacy.sweeping.for_pymc.naming import Named, named_quantities, variable_of
from conjugacy.sweeping.protocols import DataSets, Estimates, Estimator, Posterior
from conjugacy_models.checks import Array
from conjugacy_models.exact.own_rules import Estimate
from conjugacy_models.options import option
from conjugacy_models.user_code import UserFunction

type _Answer = dict[str, object] | None
"""What the function returned for one data set, or None if that was NaN alone."""


def checked_functions(estimators: object, model_names: Collection[str]) -> dict[str, UserFunction]:
    if estimators is None:
        return {}
    if not isinstance(estimators, Mapping):
        wanted = "a dict of functions by name, such as {'ols': function}"
        raise wrong_kind(option("estimators"), wanted, estimators)
    taken = {*(each.name for each in BAYESIAN), *model_names}
    functions = {}
    for name, function in estimators.items():
        if not isinstance(name, str) or not name or name in taken:
            raise ValueError(f"an estimator cannot be named {name!r}: choose another name")
        functions[name] = UserFunction.of(f"the estimator {name!r}", function)
    return functions


class _Parts(NamedTuple):
    """Of one name's estimates, each with the shape (replication, quantity)."""

    value: Array
    se: Array
    lower: Array
    upper: Array
    failed: Array


class UserEstimator(Estimator):
    """`function(**data)` returns a dict by quantity, for one data set."""

    def __init__(
        self,
        name: str,
        function: UserFunction,
        quantities: Layout,
        *,
        offered: Mapping[str, object],
        not_studied: Collection[str],
        trial: DataSets,
    ) -> None:
        """It is tried on the data sets of `trial`, to learn what it estimates.

        Its parameters may name anything `offered`. Its estimates of `not_studied` are ignored.
        """
        self._name = name
        self._function = function
        self._not_studied = frozenset(not_studied)
        if lacking := function.lacking([*trial, *offered]):
            raise ValueError(
                f"{function.role} needs {lacking[0]!r}, but it can be given only "
                f"{', '.join(dict.fromkeys([*trial, *offered]))}"
            )
        self._fixed = {name: offered[name] for name in function.parameters if name in offered}
        first = self._first_answer(trial, example=quantities.names[0])
        self._named = named_quantities(first, quantities, function.role)
        for each in self._named.values():
            self._parts(each, [first])

    @property
    def name(self) -> str:
        return self._name

    @property
    def quantities(self) -> list[str]:
        """Those that it estimates."""
        return [label for each in self._named.values() for label in each.labels]

    @property
    def fingerprint(self) -> str:
        # A pm.Data is part of the cell's key, but an argument need not have changed the model.
        plain = {
            name: value
            for name, value in self._fixed.items()
            if isinstance(value, str | float | int)
        }
        return f"{self._name} {self._function.fingerprint} {plain}"

    @property
    def user_code(self) -> tuple[str, ...]:
        return (self._function.role,)

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimates]:
        """All of an estimate is NaN in a replication where any part of it failed."""
        taken = self._function.taken(data)
        answers = [self._answer(taken, row) for row in range(_count(data))]
        for answer in answers:
            if answer is not None and (differing := answer.keys() ^ self._named.keys()):
                raise ValueError(
                    f"{self._function.role} estimates {min(differing)!r} for some data sets, and "
                    "not for others. Return NaN for it where there is no estimate"
                )
        estimates = {}
        for named in self._named.values():
            *parts, failed = self._parts(named, answers)
            value, se, lower, upper = np.where(failed, np.nan, parts)
            for column, label in enumerate(named.labels):
                ends = Ends(lower[:, column], upper[:, column])
                estimates[label] = Estimates(value[:, column], interval=ends, se=se[:, column])
        return estimates

    def _first_answer(self, trial: DataSets, example: str) -> dict[str, object]:
        for row in range(_count(trial)):
            if (answer := self._answer(self._function.taken(trial), row)) is not None:
                return answer
        raise ValueError(
            f"{self._function.role} returned NaN alone for each of {_count(trial)} data sets, "
            f"which does not say what it estimates. Return a dict, such as {{{example!r}: np.nan}}"
        )

    def _answer(self, data: DataSets, row: int) -> _Answer:
        given = self._fixed | {name: values[row] for name, values in data.items()}
        returned = self._function(**{name: _own_copy(value) for name, value in given.items()})
        if isinstance(returned, float | np.floating) and np.isnan(returned):
            return None
        if not isinstance(returned, Mapping):
            raise ValueError(
                f"{self._function.role} must return a dict by quantity, with a number, an array "
                f"or an Estimate for each; got {reprlib.repr(returned)}"
            )
        return {
            name: value
            for name, value in returned.items()
            if variable_of(name) not in self._not_studied
        }

    def _parts(self, named: Named, answers: list[_Answer]) -> _Parts:
        shape = (len(answers), len(named.labels))
        value, se, lower, upper = np.full((4, *shape), np.nan)
        has_se, has_interval = np.zeros((2, len(answers), 1), dtype=bool)
        for row, answer in enumerate(answers):
            if answer is None:
                continue
            given = answer[named.name]
            if not isinstance(given, Estimate):
                value[row] = named.flat(given)
                continue
            value[row] = named.flat(given.value)
            if given.se is not None:
                has_se[row] = True
                se[row] = named.flat(given.se, fills=True)
            if ends := given.ends():
                has_interval[row] = True
                lower[row], upper[row] = (named.flat(end, fills=True) for end in ends)

        failed = ~np.isfinite(value)
        failed |= has_se & ~np.isfinite(se)
        failed |= has_interval & ~((lower < np.inf) & (upper > -np.inf))
        origin = f"{self._function.role} gives {named.name!r}"
        if np.any(wrong := (se < 0) & ~failed):
            raise ValueError(f"{origin} a negative standard error, {se[wrong][0]:g}")
        if np.any(wrong := (lower > upper) & ~failed):
            raise ValueError(
                f"{origin} an interval whose lower end, {lower[wrong][0]:g}, is above its upper "
                f"end, {upper[wrong][0]:g}"
            )
        return _Parts(value, se, lower, upper, failed)


def _count(data: DataSets) -> int:
    return len(next(iter(data.values())))


def _own_copy(value: object) -> object:
    """A function that sorts or centres its data in place must not change what is fitted."""
    return value.copy() if isinstance(value, np.ndarray) else value
