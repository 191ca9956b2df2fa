"""The user's own estimators, which see each data set that the model is fitted to."""

import reprlib
from collections.abc import Mapping

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.pymc_models.layout import Layout
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.refusals import holders
from conjugacy.sweeping.estimators import PosteriorMean, PosteriorMedian
from conjugacy.sweeping.for_pymc.by_quantity import by_quantity
from conjugacy.sweeping.protocols import DataSets, Estimate, Estimator, Posterior
from conjugacy.user_code import UserFunction
from conjugacy_models.checks import Array
from conjugacy_models.options import option

BAYESIAN = (PosteriorMean(), PosteriorMedian())


def checked_functions(estimators: object) -> dict[str, UserFunction]:
    if estimators is None:
        return {}
    if not isinstance(estimators, Mapping):
        wanted = "a dict of functions by name, such as {'ols': function}"
        raise wrong_kind(option("estimators"), wanted, estimators)
    functions = {}
    for name, function in estimators.items():
        if not isinstance(name, str) or not name or name in (each.name for each in BAYESIAN):
            raise ValueError(f"an estimator cannot be named {name!r}: choose another name")
        functions[name] = UserFunction.of(f"the estimator {name!r}", function)
    return functions


class UserEstimator(Estimator):
    """`function(**data)` returns a dict by quantity, for one data set.

    It may also name, as parameters, the model's pm.Data and the cell's own arguments.
    """

    def __init__(
        self,
        name: str,
        function: UserFunction,
        user: UserModel,
        quantities: Layout,
        arguments: Mapping[str, object],
        trial: DataSets,
    ) -> None:
        """It is tried on the first data set of `trial`, to learn what it estimates."""
        self._name = name
        self._function = function
        self._layout = quantities
        self._not_studied = {*user.free, *user.deterministics} - set(quantities.names)
        offered = {**arguments, **_constant_data(user)}
        if lacking := function.lacking([*trial, *offered]):
            raise ValueError(
                f"{function.role} needs {lacking[0]!r}, but it can be given only "
                f"{', '.join([*trial, *offered])}"
            )
        self._fixed = {name: offered[name] for name in function.parameters if name in offered}
        self._estimated = tuple(self._apply(trial, 0))
        if not self._estimated:
            raise ValueError(
                f"{function.role} estimates none of the quantities ({', '.join(quantities.names)})"
            )

    @property
    def name(self) -> str:
        return self._name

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

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimate]:
        count = len(next(iter(data.values())))
        rows = [self._apply(data, row) for row in range(count)]
        for row in rows:
            if differing := row.keys() ^ self._estimated:
                raise ValueError(
                    f"{self._function.role} estimates {min(differing)!r} for some data sets, and "
                    "not for others. It must estimate the same quantities every time"
                )
        return {
            quantity: Estimate(np.array([row[quantity] for row in rows]))
            for quantity in self._estimated
        }

    def _apply(self, data: DataSets, row: int) -> dict[str, float]:
        function = self._function
        given = self._fixed | {name: values[row] for name, values in function.taken(data).items()}
        estimates = function(**{name: _own_copy(value) for name, value in given.items()})
        if not isinstance(estimates, Mapping):
            raise ValueError(
                f"{function.role} must return a dict by quantity, such as "
                f"{{{self._layout.names[0]!r}: ...}}; got {reprlib.repr(estimates)}"
            )
        studied = {
            name: value
            for name, value in estimates.items()
            if str(name).partition("[")[0] not in self._not_studied
        }
        return by_quantity(studied, self._layout, function.role)


def _own_copy(value: object) -> object:
    """A function that sorts or centres its data in place must not change what is fitted."""
    return value.copy() if isinstance(value, np.ndarray) else value


def _constant_data(user: UserModel) -> dict[str, Array]:
    """The model's pm.Data, less those that hold observed values, which each data set replaces."""
    replaced = {holder.name for name in user.observed for holder in holders(user.pymc, name)}
    return {name: user.held(name) for name in user.data_names if name not in replaced}
