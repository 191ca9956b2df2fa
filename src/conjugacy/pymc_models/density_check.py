"""Whether what we compute of a model is what PyMC computes.

A sampler sees a copy of the model, which is frozen, given inputs for its data, rewritten, and kept
in a cache. So the copy is held against the user's own model at a few points, whatever is in it.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm

from conjugacy.pymc_models import probes
from conjugacy.pymc_models.fitting import REAL_DATA, Fitting
from conjugacy.pymc_models.layout import LOG_LIKELIHOOD
from conjugacy.pymc_models.original import Scores
from conjugacy.pymc_models.probes import scoring
from conjugacy.sampling.problem import Problem
from conjugacy.sampling.runtime import load_jax
from conjugacy_models.checks import Array
from conjugacy_models.graphs.interpreter import VariableError, repeated
from conjugacy_models.options import option

_TOLERANCE = 1e-6  # PyTensor keeps small constants in single precision
_NUDGE = 1e-10
_ROUNDING_ALLOWED = 100  # times the effect of a nudge, which is large in an ill-conditioned model
_WHOLE = "the whole model"

type _Point = Mapping[str, Array]
type _Ours = Callable[[_Point, Mapping[str, Array]], Scores | None]
"""From a point and one row of a problem's inputs."""


class _Gap(NamedTuple):
    what: str
    ours: float
    theirs: float


def require_same_as_pymc(fitting: Fitting, problem: Problem, in_jax: bool) -> None:
    """On the model's own data, and on the problem's first and last data sets."""
    interpreted = partial(_interpreted, problem)
    if gap := _find_gap(fitting, problem, interpreted):
        raise ValueError(
            f"{_describe(gap, 'in the copy that conjugacy makes of the model')}, so that copy "
            "cannot be trusted. Write that part of the model with other operations"
        )
    if not in_jax:
        return
    gap = _find_gap(fitting, problem, partial(_compiled, fitting, problem, _WHOLE))
    if gap is None:
        return
    if _WHOLE in gap.what:
        gap = next(_gaps_by_term(fitting, problem), gap)
    raise ValueError(
        f"{_describe(gap, 'in JAX')}, so JAX would fit another model. Write that part with other "
        f"operations, or use {option('sampler', 'pymc-nuts')}"
    )


def _describe(gap: _Gap, where: str) -> str:
    return f"{gap.what} is {gap.ours:.8g} {where}, at a point where PyMC gives {gap.theirs:.8g}"


def _gaps_by_term(fitting: Fitting, problem: Problem) -> Iterator[_Gap]:
    """The compiled density is one sum, so each term is compiled alone to find whose it is."""
    for name in scoring(problem).densities:
        alone = replace(problem, build=partial(_only_term, problem, name), structure=None)
        if gap := _find_gap(fitting, problem, partial(_compiled, fitting, alone, name)):
            yield gap


def _only_term(problem: Problem, name: str) -> pm.Model:
    model = problem.build()
    model.logp = partial(model.logp, [model[name]])
    return model


def _find_gap(fitting: Fitting, problem: Problem, ours: _Ours) -> _Gap | None:
    points = probes.nearby(fitting.user)
    each_point = [
        dict(zip(points, values, strict=True)) for values in zip(*points.values(), strict=True)
    ]
    own_inputs = {name: scoring(problem).model[name].get_value() for name in problem.inputs}
    new_inputs = problem.take(np.unique([0, problem.fits - 1])).rows()
    for row in (*new_inputs, own_inputs):
        try:
            gaps = [_gap_at(fitting, ours, point, row) for point in each_point]
        except (IndexError, AssertionError):
            if row is not own_inputs:
                raise
            continue  # they only stand in for data that every fit replaces
        for gap in gaps:
            # Far in a tail, one library's special function may underflow before the other's.
            if gap and (all(gaps) or np.isfinite([gap.ours, gap.theirs]).all()):
                return gap
    return None


def _gap_at(fitting: Fitting, ours: _Ours, point: _Point, row: Mapping[str, Array]) -> _Gap | None:
    expected = _by_pymc(fitting, point, row)
    found = ours(point, row)
    if expected is None or found is None:
        return None
    if next(_gaps(found, expected, expected), None) is None:
        return None
    nudged = {name: (each * (1 + _NUDGE)).astype(each.dtype) for name, each in point.items()}
    beside = _by_pymc(fitting, nudged, row) or expected
    return next(_gaps(found, expected, beside), None)


def _gaps(found: Scores, expected: Scores, beside: Scores) -> Iterator[_Gap]:
    """`beside` is PyMC's answer a nudge away, which shows how far rounding alone can move it."""
    for name, values in found.values.items():
        theirs = expected.values[name]
        size = np.abs(theirs, dtype=float).max(where=np.isfinite(theirs), initial=0)
        yield from _unequal(f"the value of {name!r}", values, theirs, beside.values[name], size)
    for name, terms in found.densities.items():
        theirs = expected.densities[name]
        what = f"the log density of {name if name == _WHOLE else repr(name)}"
        size = 1 + np.abs(theirs).sum()
        yield from _unequal(what, terms.sum(), theirs.sum(), beside.densities[name].sum(), size)


def _unequal(what: str, ours: Array, theirs: Array, beside: Array, size: float) -> Iterator[_Gap]:
    ours, theirs, beside = (np.ravel(each).astype(float) for each in (ours, theirs, beside))
    is_finite = np.isfinite(theirs)
    with np.errstate(invalid="ignore"):
        rounding = np.abs(beside - theirs).max(where=is_finite, initial=0)
        is_close = np.abs(ours - theirs) <= _TOLERANCE * size + _ROUNDING_ALLOWED * rounding
    agrees = np.where(is_finite, is_close, ~np.isfinite(ours))
    for place in np.flatnonzero(~agrees)[:1]:
        yield _Gap(what, ours[place], theirs[place])


def _by_pymc(fitting: Fitting, point: _Point, row: Mapping[str, Array]) -> Scores | None:
    """With what a fitting adds to the model, which is worked out from PyMC's own terms."""
    user = fitting.user
    scores = user.original.scores(fitting.model_names, point, fitting.data_in(row))
    if scores is None:
        return None

    def log_likelihood(densities: Mapping[str, Array]) -> Array:
        return np.concatenate([np.zeros(1), *(np.ravel(densities[name]) for name in user.observed)])

    scores.values[LOG_LIKELIHOOD] = log_likelihood(scores.densities).sum()
    if fitting.with_real_data:
        real = user.original.scores(fitting.model_names, point, user.observed)
        if real is None:
            return None
        scores.densities[REAL_DATA] = log_likelihood(real.densities)
    scores.densities[_WHOLE] = np.concatenate(
        [np.ravel(each) for each in scores.densities.values()]
    )
    return scores


def _interpreted(problem: Problem, point: _Point, row: Mapping[str, Array]) -> Scores | None:
    scored = scoring(problem)
    points = repeated(point, 1)
    inputs = repeated(row, 1)
    try:
        densities = scored.at(scored.densities, points, inputs)
        return Scores(densities, scored.at(scored.values, points, inputs))
    except VariableError:
        return None  # it gives no number, and so no wrong one


def _compiled(
    fitting: Fitting, problem: Problem, term: str, point: _Point, row: Mapping[str, Array]
) -> Scores:
    load_jax()
    from conjugacy.sampling.jax_density import density_and_values
    from conjugacy.sampling.runtime import set_up_jax

    set_up_jax()
    position = probes.unconstrained_layout(fitting.user).flatten(point)
    log_density, values = density_and_values(problem)(position, row)
    return Scores({term: np.asarray(log_density)}, fitting.layout.split(np.asarray(values)))
