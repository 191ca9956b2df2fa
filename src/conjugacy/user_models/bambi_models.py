"""The PyMC model of a `bambi.Model`, with each intercept as Bambi reports it.

Bambi centres the predictors, and corrects the intercept's draws after sampling. So in its PyMC
model "Intercept" is the value at the predictors' means, and not the one at zero that users see.
"""

import copy
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import LocTransform
from pymc.model.fgraph import model_free_rv
from pytensor.graph.basic import Variable
from pytensor.graph.fg import FunctionGraph

from conjugacy.user_models import freezing

type Bambi = Any
"""One of Bambi's objects. The library is no dependency, and so gives no types."""

# Where each distribution's location stands among its node's inputs.
_LOCATION = {"normal": 2, "cauchy": 2, "laplace": 2, "logistic": 2, "t": 3, "studentt": 3}


def built(model: Bambi) -> Bambi:
    if model.built:
        return model
    model = copy.copy(model)  # building sets attributes
    model.build()
    return model


def uncentred(model: Bambi, frozen: pm.Model) -> pm.Model:
    """The same joint distribution as the frozen copy's, over Bambi's own intercepts."""
    graph, counterparts = freezing.editable(frozen)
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
    return freezing.rebuilt(graph, frozen)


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
