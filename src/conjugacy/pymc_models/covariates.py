"""Which of a model's pm.Data take their values from the other model that makes its data."""

from typing import NamedTuple

import numpy as np

from conjugacy.pymc_models import graphs
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.refusals import holders
from conjugacy_models.checks import Array
from conjugacy_models.options import option


class Covariates(NamedTuple):
    constant: dict[str, Array]
    """Those that the other model holds, with other values."""
    drawn: list[str]
    """Those that it draws or computes."""


def shared_covariates(user: UserModel, truth: UserModel) -> Covariates:
    """They have the same name in both. One that sets only a top-level prior stays the model's."""
    _require_same_frame(user, truth)
    model = user.pymc
    settings = _prior_settings(user)
    responses = {holder.name for name in user.observed for holder in holders(model, name)}
    covariates = Covariates({}, [])
    for name in user.data_names:
        if name not in truth.pymc.named_vars or name in settings or name in responses:
            continue
        if name not in truth.data_names:
            covariates.drawn.append(name)
        elif not np.array_equal(truth.held(name), user.held(name)):
            covariates.constant[name] = truth.held(name)
        else:
            continue
        if not user.variable(name).shape:
            raise ValueError(
                f"{option('truth')} has another {name!r} than the model's pm.Data, and a single "
                "number may be a covariate that the fit should see, or an assumption to be tested. "
                "Give both the same value, or rename one to keep them apart"
            )
    return covariates


def _prior_settings(user: UserModel) -> set[str]:
    """The pm.Data that no observed variable uses, nor any variable with a random parent."""
    model = user.pymc
    settings = set(user.data_names)
    for variable in model.basic_RVs:
        used = graphs.sources(variable.owner.inputs, model.basic_RVs)
        if variable in model.observed_RVs or used.intersection(model.basic_RVs):
            settings -= {name for name in user.data_names if model[name] in used}
    used = graphs.sources(model.potentials, model.basic_RVs)
    return {name for name in settings if model[name] not in used}


def _require_same_frame(user: UserModel, truth: UserModel) -> None:
    """Bambi builds its predictors into the model, so the fit cannot be given the other's."""
    if not (user.bambi and truth.bambi):
        return
    for name, column in user.bambi.predictors.items():
        if not np.array_equal(column, truth.bambi.predictors.get(name, column)):
            raise ValueError(
                f"{option('truth')} was built with another column {name!r} than the model, so data "
                "made with one would be fitted with the other. Build both on the same data frame"
            )
