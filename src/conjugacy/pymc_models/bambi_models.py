"""A `bambi.Model`: what Bambi knows and its PyMC model does not, and the intercept it reports.

Bambi centres the predictors, and corrects the intercept's draws after sampling. So in its PyMC
model "Intercept" is the value at the predictors' means, and not the one at zero that users see.
"""

import copy
import sys
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import LocTransform
from pymc.model.fgraph import model_free_rv
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph

from conjugacy.pymc_models import copies
from conjugacy_models.checks import Array
from conjugacy_models.graphs.internals import Bambi, has_priors_set_later

ROWS = "__obs__"
"""The dimension along which Bambi numbers the data's rows."""

# New data are on the old scale if they lie within so many of the old sds of the old mean, and have
# at least this share of the old sd. Bambi's priors are 2.5 sds wide.
_FURTHEST = 4.0
_NARROWEST = 1 / 30
_OWN_PRIORS = "give every term and sigma a prior in bambi.Model(priors=...)"

# Where each distribution's location stands among its node's inputs.
_LOCATION = {"normal": 2, "cauchy": 2, "laplace": 2, "logistic": 2, "t": 3, "studentt": 3}


def built(model: Bambi) -> Bambi:
    if model.built:
        return model
    model = copy.copy(model)  # building sets attributes
    model.build()
    return model


class Scaling(NamedTuple):
    """The response's mean and sd, from which Bambi made some of the priors."""

    response: str
    mean: float
    sd: float

    def require_near(self, data: Mapping[str, Array], origin: str, typically: bool = False) -> None:
        """Every data set must be on that scale or, for those that are simulated, the median one."""
        if self.response not in data:
            return
        rows = data[self.response].reshape(len(data[self.response]), -1)
        means, sds = rows.mean(axis=1), rows.std(axis=1)
        is_far = np.hypot(means - self.mean, sds) > _FURTHEST * self.sd
        is_off = is_far | (sds < _NARROWEST * self.sd)
        if is_off.mean() > (0.5 if typically else 0):
            first = is_off.argmax()
            raise ValueError(
                f"Bambi scaled its priors to the {self.response!r} that the model was built with "
                f"(mean {self.mean:.3g}, sd {self.sd:.3g}), but {origin} gives data on another "
                f"scale (mean {means[first]:.3g}, sd {sds[first]:.3g}), for which Bambi would "
                f"choose other priors. Build the model on data of that scale, or {_OWN_PRIORS}"
            )


class Described(NamedTuple):
    reported: tuple[str, ...]
    """The variables in the posterior that Bambi returns."""
    predictors: Mapping[str, Array]
    """The columns of the data frame that the formula uses."""
    scaling: Scaling | None


def described(model: Bambi) -> Described:
    pymc = model.backend.model
    reported = [
        name
        for name, variable in pymc.named_vars.items()
        if variable in (*pymc.free_RVs, *pymc.deterministics)
        and not _is_offset(name, pymc)
        and ROWS not in pymc.named_vars_to_dims.get(name, ())
    ]
    used: set[str] = set()
    for part in model.backend.distributional_components.values():
        formula = part.component.design.model
        used.update(*(term.var_names for term in formula.terms))
    predictors = {name: model.data[name].to_numpy() for name in model.data if name in used}
    return Described(tuple(reported), predictors, _scaling(model))


def _is_offset(name: str, pymc: pm.Model) -> bool:
    """Whether it is the standard Normal behind a group's effect."""
    return name.endswith("_offset") and name.removesuffix("_offset") in pymc.named_vars


def _scaling(model: Bambi) -> Scaling | None:
    if not _has_scaled_priors(model):
        return None
    response = model.response_term
    values = np.reshape(response.data, (len(response.data), -1))[:, 0]  # not weights or limits
    if not np.ptp(values):
        raise ValueError(
            f"Bambi scales its priors to the response, and {_name(response)!r} is {values[0]:g} in "
            "every row, so they have no width. Build the model on a response of the scale that "
            f"you expect, or {_OWN_PRIORS}"
        )
    return Scaling(_name(response), float(values.mean()), float(values.std()))


def _has_scaled_priors(model: Bambi) -> bool:
    """Only the priors of these two families depend on the response."""
    families = sys.modules["bambi"].families.univariate
    if not (model.auto_scale and isinstance(model.family, families.Gaussian | families.StudentT)):
        return False
    if has_priors_set_later(model):
        return True  # `set_priors` marks every prior as the user's, even one that stays scaled
    parts = [*model.parameters["mu"].terms.values(), model.parameters["sigma"]]
    return any(getattr(getattr(part, "prior", None), "auto_scale", False) for part in parts)


def uncentred(model: Bambi, frozen: pm.Model) -> pm.Model:
    """The same joint distribution as the frozen copy's, over Bambi's own intercepts."""
    graph, counterparts = copies.editable(frozen)
    for part in model.backend.distributional_components.values():
        terms = part.component
        if not (model.center_predictors and terms.intercept_term and terms.common_terms):
            continue
        intercept = frozen[_name(terms.intercept_term)]
        coefficients = [
            counterparts[frozen[_name(term)]].reshape((-1, *intercept.type.shape))
            for term in terms.common_terms.values()
        ]
        means = part.design_matrix_without_intercept.mean(axis=0)
        _shift(graph, counterparts[intercept], pt.dot(means, pt.concatenate(coefficients)))
    return copies.rebuilt(graph, frozen)


def _name(term: Bambi) -> str:
    return term.alias or term.name


def _shift(graph: FunctionGraph, centred: Variable, shift: Variable) -> None:
    """Make `centred - shift` the free variable. Samplers still see it centred, by a transform."""
    wrapper = centred.owner.op
    node = centred.owner.inputs[0].owner
    inputs = list(node.inputs)
    transform = None
    if node.op.name in _LOCATION and wrapper.transform is None:
        place = _LOCATION[node.op.name]
        inputs[place] = inputs[place] - shift
        transform = LocTransform(lambda *parameters: -parameters[place])
    elif node.op.name != "flat":
        raise ValueError(
            f"Bambi reports {wrapper.name!r} on another scale than that of its prior, and a "
            f"{node.op.name} prior cannot be moved there. Use center_predictors=False"
        )
    variable = node.op.make_node(*inputs).default_output()
    value = variable.type(name=f"{wrapper.name}_{transform.name}__" if transform else wrapper.name)
    intercept = model_free_rv(variable, value, transform, wrapper.name, *wrapper.dims)
    graph.remove_output(graph.outputs.index(centred))
    graph.replace(centred, intercept + shift, import_missing=True)
    graph.add_output(intercept)
