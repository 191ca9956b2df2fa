"""Reading a prior that a user wrote in PyMC: its support, its density, and what rules it out."""

import hashlib
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.model.transform.conditioning import change_value_transforms
from pymc.model.transform.optimization import freeze_dims_and_data
from pytensor.graph.basic import Constant
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import graph_inputs

from conjugacy_models.checks import Array
from conjugacy_models.support import REAL_LINE, Support


class Density(NamedTuple):
    domain: Support
    log_density: Callable[[Array], Array]
    """On the unconstrained scale of `domain`, Jacobian included."""
    start: float


def build_model(build: Callable[[], Any], domain: Support) -> pm.Model:
    """Run the user's lines once, so that later changes to their variables change nothing."""
    if not callable(build):
        raise ValueError(f"build must be a function that creates 'theta', got {build!r}")
    with pm.Model(model=None) as model:
        build()
    names = [variable.name for variable in model.free_RVs]
    if names != ["theta"]:
        raise ValueError(
            f"build must create exactly one random variable, named 'theta'; got {names}. "
            "The reference is one-dimensional quadrature, so state the prior on θ itself, "
            "as with pm.StudentT, pm.LogitNormal, pm.Truncated or pm.Mixture"
        )
    if model.observed_RVs or model.potentials:
        raise ValueError("build must create only the prior, with no observed data or pm.Potential")
    if model["theta"].ndim:
        raise ValueError("build must make 'theta' a single number, got a vector")
    if not model["theta"].dtype.startswith("float"):
        raise ValueError("build must give 'theta' a continuous distribution, got a discrete one")
    if model.rvs_to_transforms[model["theta"]] is None and any(domain.bounded):
        # Such as pm.LogitNormal. If it has mass outside, the density then fails to sum to 1.
        bounds = [end if np.isfinite(end) else None for end in (domain.lower, domain.upper)]
        model = change_value_transforms(
            model, {"theta": pm.distributions.transforms.Interval(*bounds)}
        )
    return freeze_dims_and_data(model)


def digest(model: pm.Model) -> str:
    """A hash of the log density's graph and constants, which any edit to the prior changes."""
    graph = model.logp()
    hashed = hashlib.sha256(pytensor.dprint(graph, file="str").encode())
    for leaf in graph_inputs([graph]):
        if isinstance(leaf, Constant):
            hashed.update(repr(np.asarray(leaf.data).tolist()).encode())
    return hashed.hexdigest()[:20]


def describe(model: pm.Model) -> str:
    return pm.printing.str_for_dist(model["theta"]).removeprefix("theta ~ ")


def unnamed_distribution(model: pm.Model) -> Any:
    theta = model["theta"].owner.clone().outputs[model["theta"].index]
    theta.name = None
    return theta


def compile_density(model: pm.Model) -> Density:
    (value,) = model.value_vars
    (theta,) = model.replace_rvs_by_values([model["theta"]])
    points = pt.dvector("u")
    log_density, constrained = vectorize_graph([model.logp(), theta], {value: points})
    evaluate = pm.compile([points], pt.broadcast_arrays(log_density, points)[0])
    probes = np.array([-np.inf, -2.0, -0.5, 1.0, 3.0, np.inf])
    with np.errstate(all="ignore"):
        mapped = pm.compile([points], constrained, mode="FAST_COMPILE")(probes)
    sign = 1 if mapped[1] < mapped[2] else -1
    ends = np.where(np.isnan(mapped[[0, -1]]), [-sign * np.inf, sign * np.inf], mapped[[0, -1]])
    domain = Support(*ends[::sign].tolist()) if np.isfinite(ends).any() else REAL_LINE
    if not np.allclose(domain.constrain(sign * probes[1:-1]), mapped[1:-1], rtol=1e-9):
        raise ValueError("'theta' must keep PyMC's usual transform: none, log, logit or interval")
    one_at_a_time = threading.Lock()  # a compiled PyTensor function reuses its buffers

    def on_any_shape(u: Array) -> Array:
        with one_at_a_time:
            values = np.array(evaluate(sign * np.ravel(u).astype(float)))
        return np.where(values < np.inf, values, -np.inf).reshape(np.shape(u))

    start = float(model.initial_point()[value.name])
    return Density(domain, on_any_shape, sign * start if np.isfinite(start) else 0.0)
