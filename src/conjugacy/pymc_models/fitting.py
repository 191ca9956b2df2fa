"""A user's model as a `Problem`: one compiled model, with each data set as its inputs."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.graph.basic import Variable as GraphVariable
from pytensor.graph.replace import graph_replace
from pytensor.xtensor.basic import xtensor_from_tensor
from pytensor.xtensor.type import XTensorType

from conjugacy.pymc_models import data_check, freezing, graphs, probes, refusals
from conjugacy.pymc_models.evaluation import repeated
from conjugacy.pymc_models.fingerprint import fingerprint
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD, Layout, Variable
from conjugacy.pymc_models.model import Names, UserModel
from conjugacy.pymc_models.target import UserTarget
from conjugacy.sampling.compiled import using_pytensor
from conjugacy.sampling.problem import Problem
from conjugacy_models.checks import Array

REAL_DATA = "real_data__"
"""The Potential that holds the likelihood of the model's own data, beside that of new data."""


class Fitting:
    """What to draw from a model's posterior, whatever the data."""

    def __init__(
        self,
        user: UserModel,
        quantities: Names = None,
        log_likelihood: bool = False,
        with_real_data: bool = False,
    ) -> None:
        self.user = user
        self.with_real_data = with_real_data
        self.quantities = user.layout(quantities)
        variables = user.layout([*user.free, *self.quantities.names]).variables
        self.model_names = tuple(variable.name for variable in variables)
        if log_likelihood:
            if LOG_LIKELIHOOD in user.pymc.named_vars:
                raise ValueError(f"the name {LOG_LIKELIHOOD!r} is reserved: rename that variable")
            variables += (Variable(LOG_LIKELIHOOD),)
        self.layout = Layout(variables)
        """Of a draw: the free variables, the chosen Deterministics, then the log likelihood."""
        self.columns = self.layout.columns(self.quantities)
        if with_real_data:
            refusals.require_priors_free_of_data(user.pymc)
        self._identity = user.token if user.holds_user_code else self._behaviour()

    def _behaviour(self) -> str:
        """Two models share compiled code only if PyMC, too, finds them equal at a point."""
        user = self.user
        point = {name: rows[-1] for name, rows in probes.nearby(user).items()}
        try:
            scores = user.original.scores(self.model_names, point, user.observed)
        except (IndexError, AssertionError):
            scores = None  # it is refused by name, unless the data replace its cause
        if scores is None:
            return user.token
        return fingerprint([], user.fingerprint, scores).digest

    def problem(
        self, data: Mapping[str, object] | None = None, self_drawn: bool = False
    ) -> Problem:
        """A fit for each row of the data, which are named by observed variable or by pm.Data.

        Whatever is not named keeps the model's own values. Values that the likelihood rules out
        are refused, unless the model drew them itself and they only rounded to an edge.
        """
        user = self.user
        if data is None:
            data = repeated(user.observed, 1)
        else:
            self.require_replaceable(data)
        problem = self.posed(user.checked_batch(data))
        data_check.require_computable(user, problem)
        if not self_drawn and (found := data_check.first_impossible(user, problem)):
            (row,) = problem.take(np.array([found.fit])).rows()
            raise ValueError(found.message(self.data_in(row)[found.name], problem.fits))
        return problem

    def posed(self, batch: Mapping[str, Array]) -> Problem:
        """As `problem`, for data that have been checked."""
        names = tuple(sorted(batch))
        return Problem(
            build=partial(self.build, names),
            structure=f"{self._identity} {self.layout.names} {names} {self.with_real_data}",
            inputs={self.input_name(name): batch[name] for name in names},
            fits=len(batch[names[0]]) if names else 1,
            variables=self.layout.names,
            target=partial(UserTarget, self, names),  # type: ignore[arg-type]  # no exact answer
            size=self.layout.size,
            general=True,
        )

    def data_in(self, row: Mapping[str, Array]) -> dict[str, Array]:
        """From one row of a problem's inputs: every observed variable, and the new pm.Data."""
        user = self.user
        names = [
            name for name in (*user.observed, *user.data_names) if self.input_name(name) in row
        ]
        given = {name: row[self.input_name(name)] for name in names}
        held = {user.pymc[name]: values for name, values in given.items()}
        return user.observed_given(held) | given

    def require_replaceable(self, data: Mapping[str, object]) -> None:
        model = self.user.pymc
        choices = [*self.user.observed, *self.user.data_names]
        for name in data:
            if name not in choices:
                raise ValueError(
                    f"data names {name!r}, which is not an observed variable or a pm.Data of the "
                    f"model. It has {', '.join(choices) or 'none'}"
                )
        replaced = [name for name in data if name in self.user.observed]
        for name in replaced:
            for holder in refusals.holders(model, name):
                if holder.name in data:
                    raise ValueError(
                        f"data names both {name!r} and its pm.Data {holder.name!r}: give one"
                    )
        chosen = [model[name] for name in self.quantities.names]
        refusals.require_data_unshared(
            model,
            replaced,
            [*model.basic_RVs, *model.potentials, *chosen],
            "In sample_posterior, give the data as {holder!r}. Otherwise use the variable "
            "{name!r} itself there, or give a fixed predictor a pm.Data of its own",
        )

    def input_name(self, name: str) -> str:
        """The name of the pm.Data through which a variable's new values enter."""
        return f"{name}__data" if name in self.user.observed else name

    def build(self, replaced: tuple[str, ...]) -> pm.Model:
        """A new PyMC model, in which the values of these variables can be set."""
        user = self.user
        with using_pytensor():
            settable = [name for name in replaced if name not in user.observed]
            model = freezing.thawed(user.pymc, settable, self.layout.names)
            if self.with_real_data:
                own = {model[name]: user.pymc[name] for name in settable}
                real = graph_replace(_log_likelihood(model), own, strict=False).copy(REAL_DATA)
                model.potentials.append(real)
                model.add_named_variable(real)
            for name in replaced:
                if name in user.observed:
                    self._observe_input(model, name)
            if LOG_LIKELIHOOD in self.layout.names:
                with model:
                    pm.Deterministic(LOG_LIKELIHOOD, _log_likelihood(model))
            for name, value in user.initial_values.items():
                model.set_initval(model[name], value)
        return model

    def _observe_input(self, model: pm.Model, name: str) -> None:
        variable = model[name]
        own = self.user.observed[name]
        data = pytensor.shared(np.array(own), self.input_name(name), shape=own.shape)
        model.data_vars.append(data)
        model.add_named_variable(data)
        value = data
        if isinstance(variable.type, XTensorType):
            value = xtensor_from_tensor(data, variable.type.dims)
        model.values_to_rvs.pop(model.rvs_to_values[variable], None)
        model.rvs_to_values[variable] = value
        model.values_to_rvs[value] = variable


def _log_likelihood(model: pm.Model) -> GraphVariable:
    """Of the data that the model observes now, as a function of its free variables."""
    placeholders, densities = graphs.plain_densities(model, model.observed_RVs)
    total = pt.sum([pt.as_tensor(each, allow_xtensor_conversion=True).sum() for each in densities])
    meanings = {placeholders[variable]: variable for variable in model.free_RVs}
    for variable in model.observed_RVs:
        meanings[placeholders[variable]] = model.rvs_to_values[variable]
    return graph_replace(total, meanings, strict=False)
