"""How much the prior matters: the fit beside the same fit under a flat prior."""

from typing import NamedTuple

import numpy as np

from conjugacy.reporting.fit.record import FitRecord
from conjugacy.reporting.numbers import chance, number, percent, plural, to_scale
from conjugacy_models.checks import Array
from conjugacy_models.exact import comparisons
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data

# Moves, in sd of the posterior under a flat prior.
_LITTLE = 0.2
_MUCH = 0.5
_NOTABLE_WEIGHT = 0.2
_DOMINANT_WIDTH = 0.5

_NO_STRENGTH = 1e-30


class Influence(NamedTuple):
    """One value a group, and no move for a group without data."""

    flat_lower: Array
    flat_upper: Array
    from_flat: Array
    """The largest move of the mean or an end of the interval."""
    from_mle: Array
    dominated: Array
    """Whether the interval is under half as wide as the flat prior's, or wholly outside it."""

    @property
    def move(self) -> Array:
        return np.maximum(self.from_flat, self.from_mle)


def _flat_prior(fit: FitRecord) -> Conjugate:
    """Beta(1, 1), or the limit of a Gamma or a Normal prior whose density is constant."""
    has_lower, has_upper = fit.likelihood.domain.bounded
    if has_upper:
        return fit.family.from_strength(0.5, 2)
    mean = 1 / _NO_STRENGTH if has_lower else float(fit.table["mle"].median())
    return fit.family.from_strength(mean, _NO_STRENGTH, **vars(fit.likelihood))


def influence(fit: FitRecord) -> Influence:
    table = fit.table
    flat = _flat_prior(fit).update(fit.data)
    sd = np.where(fit.data.n > 0, flat.std(), np.nan)
    flat_lower, flat_upper = flat.interval(fit.prob)
    mean, lower, upper = table[["posterior_mean", "lower", "upper"]].to_numpy().T
    moves = np.abs([mean - flat.mean(), lower - flat_lower, upper - flat_upper])
    is_narrow = upper - lower < _DOMINANT_WIDTH * (flat_upper - flat_lower)
    is_apart = (upper < flat_lower) | (lower > flat_upper)
    return Influence(
        flat_lower,
        flat_upper,
        from_flat=moves.max(axis=0) / sd,
        from_mle=np.abs(mean - table["mle"].to_numpy()) / sd,
        dominated=(is_narrow | is_apart) & (fit.data.n > 0),
    )


def _comparison_under_flat(fit: FitRecord) -> tuple[float, str]:
    """How far the prior moves the difference of two groups, and a sentence about that."""
    stated = fit.notes.get("difference")
    if not stated or not np.all(fit.data.n > 0):
        return 0.0, ""
    model = _flat_prior(fit)
    first, second = (model.update(Data(*(a[[i]] for a in fit.data))) for i in (0, 1))
    flat = comparisons.difference(first, second, np.ones(1), fit.prob)
    sd = np.hypot(first.std(), second.std()).item()
    move = max(abs(stated[name] - getattr(flat, name)) for name in ("mean", "lower", "upper")) / sd
    names = fit.table["group"]
    return move, (
        f" With a flat prior, the probability that {names[1]} exceeds {names[0]} is "
        f"{chance(flat.prob_positive)}, and the difference's interval {to_scale(flat.lower, sd)} "
        f"to {to_scale(flat.upper, sd)}."
    )


def prior_matters(fit: FitRecord) -> list[str]:
    table = fit.table
    if not np.any(fit.data.n > 0):
        return ["The prior dominates: there are no data."]
    found = influence(fit)
    comparison_move, comparison = _comparison_under_flat(fit)
    dominated = found.dominated
    candidates = dominated if dominated.any() else fit.data.n > 0
    worst = np.where(candidates, found.move, -1).argmax()
    move = max(np.nanmax(found.move), comparison_move)
    weight = table["shrinkage"][fit.data.n > 0].max()
    if dominated.any():
        verdict = "dominates"
        if not dominated.all():
            verdict += f" in {dominated.sum():,} of {len(table):,} groups"
    elif move >= _MUCH:
        verdict = "matters"
    elif move >= _LITTLE or weight >= _NOTABLE_WEIGHT:
        verdict = "matters a little"
    else:
        verdict = "hardly matters"

    row = table.iloc[worst]
    scale = min(row["posterior_sd"], (found.flat_upper - found.flat_lower)[worst] / 4)
    where = f"for group {row['group']} " if len(table) > 1 else ""
    sentence = (
        f"The prior {verdict}: {where}the interval is {to_scale(row['lower'], scale)} to "
        f"{to_scale(row['upper'], scale)}, against {to_scale(found.flat_lower[worst], scale)} to "
        f"{to_scale(found.flat_upper[worst], scale)} with a flat prior."
    )
    # A prior that is flat itself can still matter, where the data are few or all alike.
    if verdict != "hardly matters" and found.from_flat[worst] < _LITTLE:
        if found.from_mle[worst] >= _LITTLE:
            sentence += f" But the estimate is {number(found.from_mle[worst], 2)} sd from the MLE."
        elif weight >= _NOTABLE_WEIGHT:
            sentence += f" But with so few data it gets {percent(weight)} of the weight."
    if empty := np.sum(fit.data.n == 0):
        sentence += f" That leaves out {plural(empty, 'group')} that it alone decides."
    return [sentence + comparison]
