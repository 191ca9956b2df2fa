"""The models at one point of the grid, and what each takes of the arguments that they all share.

Models that are compared need not have the same variables. A name in `theta`, `quantities` or `null`
applies to those that have it, and is an error only if none has.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conjugacy.pymc_models.builders import Point
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy.pymc_models.refusals import holders
from conjugacy.pymc_models.sources import FromFunction
from conjugacy.sweeping.for_pymc.naming import variable_of
from conjugacy_models.checks import Array
from conjugacy_models.user_code import UserFunction


@dataclass(frozen=True)
class Lineup:
    users: Mapping[str, UserModel]
    truth: UserModel | None
    simulate: UserFunction | None
    point: Point

    @cached_property
    def unknowns(self) -> set[str]:
        """The free variables and Deterministics of all the models."""
        return {name for user in self.users.values() for name in _unknowns_of(user)}

    @cached_property
    def data_names(self) -> list[str]:
        """All that any of the models takes as data."""
        users = self.users.values()
        return list(
            dict.fromkeys(name for each in users for name in (*each.observed, *each.data_names))
        )

    def own_part[T](self, user: UserModel, given: Mapping[str, T]) -> dict[str, T]:
        """Without the names that only the other models have."""
        foreign = self.unknowns - _unknowns_of(user)
        return {name: value for name, value in given.items() if variable_of(name) not in foreign}

    def own_quantities(self, user: UserModel, quantities: Names) -> list[str]:
        names = [quantities] if isinstance(quantities, str) else list(quantities or ())
        # A model that has none of them is refused by name.
        return list(self.own_part(user, dict.fromkeys(names))) or names

    def usual_quantities(
        self, user: UserModel, set_in_theta: Collection[str], is_compared: bool
    ) -> list[str]:
        """The free variables, and the Deterministics that `theta` sets.

        A model that is compared with others may have variables of which the data's maker knows
        nothing. It is studied on those that the maker draws.
        """
        usual = list(user.layout().names)
        usual += [name for name in user.deterministics if name in set_in_theta]
        if not (is_compared and (self.truth or self.simulate)):
            return usual
        drawn = self._true_shapes(user, set_in_theta)
        names = [*usual, *user.deterministics]
        return [name for name in names if drawn.get(name) == user.variable(name).shape] or usual

    def _true_shapes(
        self, user: UserModel, set_in_theta: Collection[str]
    ) -> dict[str, tuple[int, ...]]:
        """Of the true values that `truth` or `simulate` gives, as far as this model wants them."""
        if truth := self.truth:
            wanted = {*user.layout().names, *truth.layout().names, *set_in_theta}
            return {name: truth.variable(name).shape for name in _unknowns_of(truth) & wanted}
        simulate = self.simulate and self.simulate.function
        source = FromFunction(user, None, simulate, self.point.arguments)
        values = source.as_returned(1, np.random.default_rng(0)).values
        return {name: rows.shape[1:] for name, rows in values.items()}

    def constant_data(self, user: UserModel) -> dict[str, Array]:
        """For the estimators: this model's pm.Data, and any that only the others have."""
        constants: dict[str, Array] = {}
        for each in (*reversed(list(self.users.values())), user):
            constants |= _constant_data(each)
        return constants


def _unknowns_of(user: UserModel) -> set[str]:
    return {*user.free, *user.deterministics}


def _constant_data(user: UserModel) -> dict[str, Array]:
    """The model's pm.Data, less those that hold observed values, which each data set replaces."""
    replaced = {holder.name for name in user.observed for holder in holders(user.pymc, name)}
    return {name: user.held(name) for name in user.data_names if name not in replaced}
