"""Each group's estimate and interval under conjugate priors from weak to stronger than the data."""

from collections.abc import Sequence

import numpy as np
import scipy
import xarray as xr

from conjugacy.fitting.batches import Columns, columns_in_order, for_each_group, observed
from conjugacy.fitting.notes import PriorNotes
from conjugacy.fitting.request import Request
from conjugacy_models.checks import Array
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood, select

_MOST_STRENGTHS = 15
# Beyond these, a prior's mean would round to 1 or overflow.
_LARGEST_LOGIT = 30
_LARGEST_LOG = 200


def sensitivity(
    request: Request, data: Data, priors: Sequence[PriorNotes], groups: Sequence[Array]
) -> xr.Dataset:
    """`groups` has the numbers of the groups that have each of the priors."""
    strengths = _strengths(data, [prior["worth"] for prior in priors])
    likelihoods = [model.likelihood for model, _ in request.priors] or [request.likelihood]
    parts = [
        _across(request, likelihood, select(data, own), prior, strengths)
        for likelihood, prior, own in zip(likelihoods, priors, groups, strict=True)
    ]
    columns = columns_in_order(parts, groups)
    return xr.Dataset(
        {name: (("group", "strength"), values) for name, values in columns.items()},
        coords={"group": np.array(request.groups.names, dtype=object), "strength": strengths},
    )


def _across(
    request: Request, likelihood: Likelihood, data: Data, prior: PriorNotes, strengths: Array
) -> Columns:
    """A given prior keeps its centre. A learned one takes the best centre at each strength."""
    models = []
    for strength in strengths:
        centre = prior["centre"] if request.priors else _best_centre(request, data, strength)
        models.append(request.family.from_strength(centre, strength, **vars(likelihood)))

    def across_strengths(piece: Data) -> Columns:
        posteriors = [model.update(piece) for model in models]
        intervals = [posterior.interval(request.prob) for posterior in posteriors]
        return {
            "posterior_mean": np.column_stack([posterior.mean() for posterior in posteriors]),
            "lower": np.column_stack([lower for lower, _ in intervals]),
            "upper": np.column_stack([upper for _, upper in intervals]),
        }

    return for_each_group(data, across_strengths)


def _conjugate(request: Request, centre: float, strength: float) -> Conjugate:
    return request.family.from_strength(centre, strength, **vars(request.likelihood))


def _strengths(data: Data, worths: Sequence[float | None]) -> Array:
    """The prior's own, and round figures that reach ten times past it and past a typical n."""
    typical = max(float(np.median(data.n)), 1.0)
    least = min(worth or typical for worth in worths)
    most = max(worth or typical for worth in worths)
    lowest_power = np.floor(np.log10(min(least, typical) / 10))
    highest_power = np.ceil(np.log10(max(most, typical) * 10))
    count = min(2 * int(highest_power - lowest_power) + 1, _MOST_STRENGTHS)
    powers = np.linspace(lowest_power, highest_power, count)
    round_figures = [float(f"{10**power:.1g}") for power in powers]
    return np.unique([*round_figures, least, most])


def _best_centre(request: Request, data: Data, strength: float) -> float:
    """The prior mean that makes the groups most probable, at this strength."""
    domain = request.likelihood.domain
    seen = observed(data)
    centres, scales = request.likelihood.scalar.locate(seen)
    low = np.min(centres - 5 * scales)
    high = np.max(centres + 5 * scales)
    if all(domain.bounded):
        high = min(high, _LARGEST_LOGIT)
    elif any(domain.bounded):
        high = min(high, _LARGEST_LOG)

    def centre_at(share: float) -> float:
        return float(domain.constrain(low + share * (high - low)))

    def loss(share: float) -> float:
        return -_conjugate(request, centre_at(share), strength).log_evidence(seen).sum()

    best = scipy.optimize.minimize_scalar(loss, bounds=(0, 1), options={"xatol": 1e-8})
    return centre_at(best.x)
