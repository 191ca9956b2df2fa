"""The rules by which an experiment stops, as users state them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.exact.own_rules import OwnCondition
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, Alternative

type Levels = float | Sequence[float | None]
"""One probability for every look, or one for each, with None where the rule does not hold."""


@dataclass(frozen=True)
class PosteriorRule:
    value: float
    threshold: Levels = DEFAULT_THRESHOLD
    alternative: ClassVar[Alternative]

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", checks.number("value", self.value))
        object.__setattr__(self, "threshold", _checked_levels("threshold", self.threshold))


class Above(PosteriorRule):
    """A rule for `Sequential` that holds when P(θ > value | data) exceeds a threshold.

    Parameters
    ----------
    value : float
        The value that θ is compared with. For two arms, the effect is compared with it.
    threshold : float or list, default 0.975
        A list gives one for each look, with None at a look where the rule is never to hold.

    Examples
    --------
    >>> Above(0.2, [None, 0.99, 0.95])
    Above(value=0.2, threshold=(None, 0.99, 0.95))
    """

    alternative = "greater"


class Below(PosteriorRule):
    """A rule for `Sequential` that holds when P(θ < value | data) exceeds a threshold.

    Parameters
    ----------
    value, threshold
        As for `Above`.

    Examples
    --------
    >>> Below(0.4, 0.9)
    Below(value=0.4, threshold=0.9)
    """

    alternative = "less"


@dataclass(frozen=True)
class Hopeless:
    """A rule of futility for one arm, which holds when a success at the last look is unlikely.

    The chance of that success is predicted from the posterior, as if the trial ran to its end. At
    the last look itself the chance is 0 or 1, so the rule holds for every trial that is no success.

    Parameters
    ----------
    chance : float or list
        The rule holds when the predictive chance is under this. A list is as for `Above`.

    Examples
    --------
    >>> Hopeless(0.05)
    Hopeless(chance=0.05)
    """

    chance: Levels

    def __post_init__(self) -> None:
        object.__setattr__(self, "chance", _checked_levels("chance", self.chance))


type StoppingRule = Above | Below | Hopeless | Callable[..., object]
"""A function takes the summary's keywords, and says whether the rule holds."""

type Condition = PosteriorRule | Hopeless | OwnCondition


class Rules(NamedTuple):
    """An outcome needs all of its conditions. One that has none never comes about."""

    success: Sequence[Condition]
    futility: Sequence[Condition]


def conditions_of(name: str, given: object) -> list[Condition]:
    if given is None:
        return []
    rules = given if isinstance(given, list | tuple) and given else [given]
    conditions: list[Condition] = []
    for rule in rules:
        if isinstance(rule, PosteriorRule | Hopeless):
            conditions.append(rule)
        elif callable(rule) and not isinstance(rule, type):
            conditions.append(OwnCondition.of(f"{name} rule", rule))
        else:
            raise ValueError(
                f"{name} must be a rule such as Above(0.2, 0.975), a function of the data's "
                f"summary, or a list of those; got {rule!r}"
            )
    return conditions


def _checked_levels(name: str, given: object) -> Levels:
    if isinstance(given, str) or not np.iterable(given):
        return checks.probability(name, given)
    return tuple(None if level is None else checks.probability(name, level) for level in given)


def levels_of(rule: PosteriorRule | Hopeless, looks: int) -> Array:
    """Its threshold or chance at each look, with NaN for None."""
    levels = rule.chance if isinstance(rule, Hopeless) else rule.threshold
    if not isinstance(levels, Sequence):
        return np.full(looks, levels)
    if len(levels) != looks:
        raise ValueError(
            f"a list in {type(rule).__name__} must have one entry for each of the {looks:,} "
            f"looks, got {len(levels):,}"
        )
    return np.array(levels, dtype=float)
