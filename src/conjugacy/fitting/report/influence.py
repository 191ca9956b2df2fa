"""How much the prior matters: the fit beside the same fit under a flat prior."""

from typing import NamedTuple

import numpy as np

from conjugacy.fitting.analysis import GivenPrior, Part
from conjugacy.fitting.comparing import difference_of_two
from conjugacy.fitting.report.flat_prior import changes_the_best
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.numbers import chance, number, percent, plural, span
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.families.flat import NO_NOISE_PRIOR, FlatMeanAndSd
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model

# Moves, in sd of the posterior under a flat prior.
_NONE = 1e-6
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


class _Comparison(NamedTuple):
    """How far the prior moves the difference of two groups, and a sentence about that."""

    move: float
    sentence: str


def flat_prior(fit: FitRecord) -> Model:
    """As `fit`'s own, but as the limit of a proper prior, which also serves an empty group."""
    if fit.likelihood.has_unknown_noise:
        return FlatMeanAndSd(NO_NOISE_PRIOR)
    has_lower, has_upper = fit.likelihood.domain.bounded
    if has_upper:
        return fit.family.from_strength(0.5, 2)
    mean = 1 / _NO_STRENGTH if has_lower else float(fit.table["mle"].median())
    return fit.family.from_strength(mean, _NO_STRENGTH, **vars(fit.likelihood))


def _is_comparable(fit: FitRecord) -> Array:
    """Whether each group's data could stand without the prior."""
    flat = flat_prior(fit)
    return flat.has_posterior(fit.data) if isinstance(flat, FlatMeanAndSd) else fit.data.n > 0


def _data_for_flat_prior(fit: FitRecord) -> Data:
    """NaN for a group that has no posterior under it."""
    if not fit.likelihood.has_unknown_noise:
        return fit.data
    return fit.data._replace(n=np.where(_is_comparable(fit), fit.data.n, np.nan))


def _sd(posterior: Distribution) -> Array:
    """Half the central 68% stands in for an infinite sd."""
    sd = posterior.std()
    return np.where(np.isfinite(sd), sd, posterior.width(0.68) / 2)


def _centre(fit: FitRecord, posterior: Distribution) -> Array:
    """The mean, or the centre of a t distribution, which may have none."""
    return posterior.median() if fit.likelihood.has_unknown_noise else posterior.mean()


def influence(fit: FitRecord) -> Influence:
    table = fit.table
    flat = flat_prior(fit).update(_data_for_flat_prior(fit))
    sd = np.where(_is_comparable(fit), _sd(flat), np.nan)
    flat_lower, flat_upper = flat.interval(fit.prob)
    mean, lower, upper = table[["posterior_mean", "lower", "upper"]].to_numpy().T
    moves = np.abs([mean - _centre(fit, flat), lower - flat_lower, upper - flat_upper])
    is_narrow = upper - lower < _DOMINANT_WIDTH * (flat_upper - flat_lower)
    is_apart = (upper < flat_lower) | (lower > flat_upper)
    return Influence(
        flat_lower,
        flat_upper,
        from_flat=moves.max(axis=0) / sd,
        from_mle=np.abs(mean - table["mle"].to_numpy()) / sd,
        dominated=(is_narrow | is_apart) & _is_comparable(fit),
    )


def prior_matters(fit: FitRecord) -> list[str]:
    if fit.is_improper:
        return _added_event(fit)
    has_data = _is_comparable(fit)
    sd_is_unknown = fit.likelihood.has_unknown_noise
    if not has_data.any() and sd_is_unknown:
        return ["The prior dominates: the data show no spread, so the sd comes from the prior."]
    if not has_data.any():
        return ["The prior dominates: there are no data."]
    found = influence(fit)
    comparison = _comparison_under_flat(fit)
    verdict = _verdict(fit, found, comparison.move)
    sentences = [f"The prior {verdict}: {_evidence(fit, found, verdict)}."]
    empty = int(np.sum(~has_data))
    if empty and sd_is_unknown:
        sentences.append(f"It also supplies the sd of {plural(empty, 'group')} without any spread.")
    elif empty:
        sentences.append(f"It alone decides {plural(empty, 'group')} without data.")
    if comparison.move > _NONE:
        sentences.append(comparison.sentence)
    return [" ".join(sentences)]


def _added_event(fit: FitRecord) -> list[str]:
    """A constant density leaves a mean at its MLE, but it adds one to a count."""
    if not fit.likelihood.step:
        return []
    found = influence(fit)
    group = most_moved(fit, found)
    if found.move[group] < _MUCH:
        return []
    where = f" for group {fit.table['group'][group]}" if len(fit.table) > 1 else ""
    return [
        f"The prior matters: it counts as one more event, which puts the estimate{where} "
        f"{number(found.move[group], 2)} sd from the {fit.mle_name}."
    ]


def _weights(fit: FitRecord) -> Array:
    """The prior mean's weight in each group that has data, and 0 where it has no single one."""
    return np.where(_is_comparable(fit), fit.table["shrinkage"].fillna(0), 0)


def _verdict(fit: FitRecord, found: Influence, comparison_move: float) -> str:
    if found.dominated.all():
        return "dominates"
    if found.dominated.any():
        return f"dominates in {found.dominated.sum():,} of {len(fit.table):,} groups"
    move = max(np.nanmax(found.move), comparison_move)
    if move >= _MUCH or changes_the_best(fit):
        return "matters"
    if move >= _LITTLE or _weights(fit).max() >= _NOTABLE_WEIGHT:
        return "matters a little"
    return "hardly matters"


def most_moved(fit: FitRecord, found: Influence) -> int:
    """The group that decides the verdict."""
    weights = _weights(fit)
    candidates = found.dominated if found.dominated.any() else _is_comparable(fit)
    worst = np.where(candidates, found.move, -1).argmax()
    if found.move[worst] < _LITTLE and weights.max() >= _NOTABLE_WEIGHT:
        worst = weights.argmax()
    return int(worst)


def _evidence(fit: FitRecord, found: Influence, verdict: str) -> str:
    weights = _weights(fit)
    worst = most_moved(fit, found)
    row = fit.table.iloc[worst]
    where = f"for group {row['group']} " if len(fit.table) > 1 else ""

    if found.from_flat[worst] < _NONE:
        evidence = f"{where}it acts as a flat prior"
    else:
        flat_lower = found.flat_lower[worst]
        flat_upper = found.flat_upper[worst]
        scale = min(row["scale"], (flat_upper - flat_lower) / 4)
        evidence = (
            f"{where}the interval is {span(row['lower'], row['upper'], scale)}, against "
            f"{span(flat_lower, flat_upper, scale)} with a flat prior"
        )
    if verdict == "hardly matters" or found.from_flat[worst] >= _LITTLE:
        return evidence
    # Even a flat prior matters where the data are few or all alike.
    if found.from_mle[worst] >= _LITTLE:
        distance = number(found.from_mle[worst], 2)
        return f"{evidence}, but it still puts the estimate {distance} sd from the {fit.mle_name}"
    if weights[worst] >= _NOTABLE_WEIGHT:
        share = percent(weights[worst])
        return f"{evidence}, but with so few data it still gets {share} of the weight"
    return evidence


def _comparison_under_flat(fit: FitRecord) -> _Comparison:
    stated = fit.notes.get("difference")
    if not stated or not _is_comparable(fit).all():
        return _Comparison(move=0.0, sentence="")
    model = flat_prior(fit)
    posteriors = model.update(fit.data)
    parts = [Part(GivenPrior(model), np.arange(2))]
    flat = difference_of_two(parts, fit.data, _centre(fit, posteriors), fit.pair, fit.prob)
    sd = np.hypot(*_sd(posteriors))
    moves = [stated[figure] - flat[figure] for figure in ("mean", "lower", "upper")]
    first, second = map(fit.name, fit.pair)
    sentence = (
        f"With a flat prior, the probability that {second} exceeds {first} is "
        f"{chance(flat['prob_positive'])}, and the difference's interval is "
        f"{span(flat['lower'], flat['upper'], sd)}."
    )
    return _Comparison(np.abs(moves).max() / sd, sentence)
