"""The `estimators` of a family's sweep: users' estimates and intervals, and the HDI."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugacy.arguments import wrong_kind
from conjugacy.sweeping.protocols import (
    DataSets,
    Estimates,
    Estimator,
    Posterior,
    TrueValues,
)
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.exact.averages import TooManyOutcomes
from conjugacy_models.exact.intervals import Ends, Interval, ends_of
from conjugacy_models.exact.own_rules import OwnEstimator, OwnInterval, OwnRule
from conjugacy_models.exact.truth import Truth
from conjugacy_models.model import ESTIMATORS, Model
from conjugacy_models.options import option
from conjugacy_models.user_code import UserFunction

THETA = "theta"
HDI = "hdi"

_TRIAL_SIZE = 5  # unlike the length of a pair or a triple


@dataclass(frozen=True)
class ExtraRule(Estimator):
    """An estimate, an interval, or both, under a name that the user chose."""

    label: str
    model: Model
    prob: float
    function: UserFunction | None
    estimator: OwnEstimator | None
    interval: Interval | None

    @property
    def name(self) -> str:
        return self.label

    @property
    def fingerprint(self) -> str:
        return f"{self.label}: {self.function.fingerprint if self.function else HDI}"

    @property
    def user_code(self) -> tuple[str, ...]:
        return (self.function.role,) if self.function else ()

    def estimate(self, data: DataSets, posteriors: Mapping[str, Posterior]) -> dict[str, Estimates]:
        values = self.estimator(data) if self.estimator else np.full(data["n"].shape, np.nan)
        if self.interval is None:
            return {THETA: Estimates(values)}
        observed = self.model.likelihood.from_keywords(data)
        ends = ends_of(self.model, self.interval, self.prob, observed)
        return {THETA: Estimates(values, interval=_SimulatedInterval(ends))}

    def exact_measures(self, truth: Truth, ns: Array) -> dict[str, Array]:
        """A sum that is too long is left to the simulation."""
        measures: dict[str, Array] = {}
        with contextlib.suppress(TooManyOutcomes):
            if self.estimator:
                measures |= truth.risk(self.model, self.estimator, ns).measures
            if self.interval:
                measures["coverage"] = truth.coverage(self.model, ns, self.prob, self.interval)
                measures["width"] = truth.width(self.model, ns, self.prob, self.interval)
        return measures

    def works_without_data(self) -> bool:
        try:
            self.estimate(_trial_data(self.model, 0, theta=0.0), {})
        except ValueError:
            return False
        return True


class _SimulatedInterval(NamedTuple):
    ends: Ends

    def covers(self, truth: TrueValues) -> Array:
        lower, upper, domain = self.ends
        # A user's end may equal θ, which a round trip through another scale would move.
        u = truth.values
        if any(domain.bounded):
            u = domain.convert(truth.unconstrained, truth.domain)
        is_possible = (domain.lower <= truth.values) & (truth.values <= domain.upper)
        return (lower <= u) & (u <= upper) & is_possible

    def width(self) -> Array:
        """An infinite width has no Monte Carlo error, and so no simulated figure."""
        widths = self.ends.width()
        return np.where(np.isinf(widths), np.nan, widths)


def checked_rules(estimators: object) -> dict[str, UserFunction | None]:
    """By name. None stands for the highest-density interval."""
    if estimators is None:
        return {}
    if not isinstance(estimators, Mapping):
        wanted = "a dict of functions by name, such as {'add two': function}"
        raise wrong_kind(option("estimators"), wanted, estimators)
    rules: dict[str, UserFunction | None] = {}
    for name, given in estimators.items():
        if not isinstance(name, str) or not name or name in ESTIMATORS:
            raise ValueError(f"an estimator cannot be named {name!r}: choose another name")
        role = f"the estimator {name!r}"
        if isinstance(given, str):
            checks.choice(f"{role}, if it is not a function,", given, [HDI])
        rules[name] = None if isinstance(given, str) else UserFunction.of(role, given)
    return rules


def extra_rules(
    given: Mapping[str, UserFunction | None], model: Model, n: float, theta: float, prob: float
) -> list[ExtraRule]:
    """Each function is tried once, which shows what it returns and refuses a faulty one early."""
    rules = []
    for name, function in given.items():
        if function is None:
            rules.append(ExtraRule(name, model, prob, function, estimator=None, interval=HDI))
            continue
        trial = _trial_data(model, n, theta)
        returned = OwnRule(function).call(trial)
        estimator = interval = None
        match returned:
            case [_, _]:
                interval = OwnInterval(function)
            case [_, _, _]:
                estimator = OwnEstimator(function, 0)
                interval = OwnInterval(function, slice(1, 3))
            case _:
                estimator = OwnEstimator(function)
        rule = ExtraRule(name, model, prob, function, estimator, interval)
        rule.estimate(trial, {})
        rules.append(rule)
    return rules


def _trial_data(model: Model, n: float, theta: float) -> DataSets:
    truth = model.truth_at(np.array([theta]))
    return model.likelihood.keywords(truth.simulate(np.random.default_rng(0), n, _TRIAL_SIZE).data)
