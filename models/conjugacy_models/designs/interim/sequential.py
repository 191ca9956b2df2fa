"""An experiment with interim looks, at each of which it may stop."""

import math
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Literal, cast

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.checks import Array, Numbers
from conjugacy_models.designs.interim.one_arm import OneArmTrials
from conjugacy_models.designs.interim.regions import Region
from conjugacy_models.designs.interim.rules import (
    Hopeless,
    PosteriorRule,
    Rules,
    StoppingRule,
    conditions_of,
    levels_of,
)
from conjugacy_models.designs.interim.stopping import Lines
from conjugacy_models.designs.interim.two_arms import TwoArmTrials, lines_of_treatment
from conjugacy_models.designs.two_arm import (
    LEAST_TAIL,
    TwoArm,
    check_estimator,
    check_level,
    scenarios_of,
)
from conjugacy_models.distributions.base import DEFAULT_PROB
from conjugacy_models.exact.axes import Axes
from conjugacy_models.exact.intervals import check_interval
from conjugacy_models.exact.own_rules import EstimatorFunction, IntervalFunction
from conjugacy_models.exact.risk import Risk
from conjugacy_models.exact.truth import DrawnTheta, FixedTheta
from conjugacy_models.likelihood import ScalarLikelihood
from conjugacy_models.model import Estimators, Model, risk_table

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

MAX_LOOKS = 10_000
MAX_TWO_ARM_LOOKS = 1000

_SCANNED_SCORES = np.linspace(-3, 3, 49)
_THRESHOLD_TOLERANCE = 1e-7  # in normal scores
_MOST_DECIMALS = 12
_ROUNDING = 1e-12


@dataclass(frozen=True)
class Sequential:
    """An experiment that is looked at several times, and stops at the first success or futility.

    Both rules are judged at every look, the last too, and success first. A trial that meets neither
    runs to the last look, and counts in neither. All figures are sums and integrals, and involve no
    simulation.

    Parameters
    ----------
    model : Model or TwoArm
        What analyses the data. Its sd must be known, and it may have any prior.
    looks : list
        The number of observations, or the exposure, in all at each look. For two arms, each look is
        a pair: the control's size and the treatment's.
    success, futility : rule or list of rules, optional
        An `Above`, a `Below`, a function or, for the futility of one arm, a `Hopeless`. A list
        holds when all of its rules do. A function takes any of the summary's keywords, as in
        `lambda n, successes: ...`, and returns True or False. For two arms those are `n_control`,
        `successes_control`, `n_treatment` and so on.

    Attributes
    ----------
    type_i_error : float or None
        The error that is reached, in a design that `with_type_i_error` returned.

    Examples
    --------
    >>> from conjugacy import Above, Below, BetaBernoulli
    >>> flat = BetaBernoulli(alpha=1, beta=1)
    >>> trial = Sequential(flat, looks=[20, 40], success=Above(0.2), futility=Below(0.4, 0.9))
    >>> trial.outcomes(theta=[0.2, 0.4]).power.values.round(3)
    array([0.052, 0.822])
    """

    model: Model | TwoArm
    looks: Numbers
    _: KW_ONLY
    success: StoppingRule | Sequence[StoppingRule] | None = None
    futility: StoppingRule | Sequence[StoppingRule] | None = None
    type_i_error: float | None = field(default=None, init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model | TwoArm):
            raise ValueError(
                "model must be a model such as BetaBernoulli(alpha=1, beta=1), or a TwoArm; got "
                f"{self.model!r}"
            )
        if self._first_arm.likelihood.has_unknown_noise:
            raise ValueError(
                f"interim looks need a known sd, and the sd of {self._first_arm.family} is "
                "unknown. Use NormalNormal, with your best guess as noise_sd"
            )
        looks = self._checked_looks().tolist()
        frozen = tuple(tuple(look) if isinstance(look, list) else look for look in looks)
        object.__setattr__(self, "looks", frozen)
        for name in ("success", "futility"):
            if isinstance(rules := getattr(self, name), list):
                object.__setattr__(self, name, tuple(rules))
        self._check_rules()

    def outcomes(
        self,
        *,
        theta: Numbers | None = None,
        effect: Numbers | None = None,
        truth: Model | TwoArm | None = None,
    ) -> "xr.Dataset":
        """The chance of stopping for success and for futility at each look.

        Parameters
        ----------
        theta : float or list of float, optional
            The true θ, which for two arms is the control's. Without it, θ is drawn from the prior,
            and `power` is the probability of success.
        effect : float or list of float, optional
            For two arms, the true effect. It must be given with `theta`.
        truth : Model or TwoArm, optional
            Another model that generates the data. Its prior gives θ unless `theta` fixes it, and
            its noise sd holds in place of this model's.

        Returns
        -------
        xarray.Dataset
            `success` and `futility` along `look`, which counts from 1; `power`, the sum of
            `success`; and `expected_n`, the mean size of both arms together. Each argument that was
            a list is a dimension too.
        """
        axes = self._axes(theta, effect)
        success, futility = np.clip(self._trials(axes, truth).chances(), 0, 1)
        totals = self._sizes.reshape(len(self._sizes), -1).sum(axis=1)
        saved = (success + futility) @ (totals[-1] - totals)
        by_look = Axes({**axes.coords, "look": np.arange(1, totals.size + 1)})
        table = by_look.label(success=success, futility=futility)
        power = np.minimum(success.sum(axis=1), 1)
        table = table.merge(axes.label(power=power, expected_n=totals[-1] - saved), compat="equals")
        return table.assign_coords({name: ("look", n) for name, n in self._named_sizes.items()})

    def boundaries(
        self, *, theta: Numbers | None = None, control: Numbers | None = None
    ) -> "pd.DataFrame":
        """The values of the statistic at which the trial stops, at each look.

        For two arms they are the treatment's, and depend on the control's statistic.

        Parameters
        ----------
        theta : float or list of float, optional
            For two arms, take the control's statistic that this θ leads one to expect. The default
            is the median of the control's prior.
        control : float or list of float, optional
            For two arms, take these values of the control's statistic, wherever they are possible.

        Returns
        -------
        pandas.DataFrame
            A row a look, and for each value in a list. `success_from` and `success_to` are the
            least and the greatest count or mean that stop for success, or NaN if none does, and
            likewise for futility. A second range of such values is in `success_from_2` and so on.
        """
        import pandas as pd

        columns: dict[str, Array] = {}
        if isinstance(self.model, TwoArm):
            look, statistic = self._control_outcomes(theta, control)
            lines = lines_of_treatment(self.model, self._sizes, look, statistic)
            columns[f"{self._likelihood.statistic_name}_control"] = statistic
        elif theta is None and control is None:
            thetas = self.model.prior.quantile_at(_SCANNED_SCORES)
            lines = Lines.of_one_arm(self.model, self._sizes, thetas)
        else:
            raise ValueError(
                "theta and control are for two arms: one arm's boundaries need neither"
            )
        for outcome, region in lines.stops(self._rules)._asdict().items():
            columns |= _ranges(outcome, region, self._likelihood, lines.n)
        sizes = {name: n[lines.look] for name, n in self._named_sizes.items()}
        return pd.DataFrame(sizes | columns, index=pd.Index(lines.look + 1, name="look"))

    def risk(
        self,
        estimator: str | EstimatorFunction | Estimators,
        *,
        theta: Numbers | None = None,
        effect: Numbers | None = None,
        truth: Model | TwoArm | None = None,
    ) -> "xr.Dataset":
        """The bias, variance and mean squared error of the estimate that is reported at the stop.

        Parameters
        ----------
        estimator : str, function, or a list or dict of them
            As for the `risk` of the model. For two arms it is "mle" or "posterior_mean".
        theta, effect, truth
            As for `outcomes`.

        Returns
        -------
        xarray.Dataset
            `bias`, `variance` and `mse`.
        """
        axes = self._axes(theta, effect)
        trials = self._trials(axes, truth)

        def risk_of(given: str | EstimatorFunction) -> Risk:
            if isinstance(trials, OneArmTrials):
                return trials.risk(self._first_arm.checked_estimator(given, self._sizes))
            name = check_estimator(given)
            trials.design.control.checked_estimator(name, self._sizes[:, 0])
            trials.design.treatment.checked_estimator(name, self._sizes[:, 1])
            return trials.risk(name)

        return risk_table(estimator, axes, risk_of)

    def coverage(
        self,
        *,
        theta: Numbers | None = None,
        effect: Numbers | None = None,
        truth: Model | TwoArm | None = None,
        prob: float = DEFAULT_PROB,
        interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
    ) -> "xr.DataArray":
        """How often the interval that is reported at the stop holds the true θ, or the true effect.

        Parameters
        ----------
        theta, effect, truth
            As for `outcomes`. With two arms, θ cannot be drawn from another truth.
        prob, interval
            As for the `coverage` of the model. For two arms the interval is the equal-tailed one.

        Returns
        -------
        xarray.DataArray
        """
        prob = checks.probability("prob", prob)
        kind = check_interval(interval)
        axes = self._axes(theta, effect)
        trials = self._trials(axes, truth)
        if isinstance(trials, OneArmTrials):
            found = trials.coverage(prob, kind)
        else:
            checks.choice("for two arms, interval", interval, ["eti"])
            found = trials.coverage(prob)
        return axes.label(coverage=np.clip(found, 0, 1))["coverage"]

    def with_type_i_error(
        self, alpha: float, *, theta: Numbers | None = None, effect: Numbers | None = None
    ) -> "Sequential":
        """The same design, with its success threshold set so that the type I error is `alpha`.

        The rule of success must have a single threshold. A stop for futility is taken as binding.
        With counts the error moves in steps, and the largest that is at most `alpha` is chosen.

        Parameters
        ----------
        alpha : float
            The chance of a success that is allowed when the null is true.
        theta : float or list of float, optional
            The true θ under the null. For one arm the default is the value in the rule of success.
            For two arms it is the control's, and must be given. The error is held at all of a list.
        effect : float or list of float, optional
            For two arms, the true effect. The default is the value in the rule of success.

        Returns
        -------
        Sequential
            Its `type_i_error` is the error that is reached, and its `success` has the threshold.
        """
        alpha = checks.probability("alpha", alpha)
        rule = self._rule_with_one_threshold()
        if not isinstance(self.model, TwoArm):
            theta = rule.value if theta is None else theta
        elif theta is None:
            raise ValueError(
                "theta must be given: the type I error depends on the control's true θ"
            )
        elif effect is None:
            effect = rule.value
        axes = self._axes(theta, effect)

        @cache
        def error_at(threshold: float) -> float:
            success, _ = self._with_threshold(rule, threshold)._trials(axes, None).chances()
            return float(success.sum(axis=1).max())

        threshold = _least_threshold(error_at, alpha, len(self._sizes))
        design = self._with_threshold(rule, threshold)
        object.__setattr__(design, "type_i_error", error_at(threshold))
        return design

    def _rule_with_one_threshold(self) -> PosteriorRule:
        rules = [rule for rule in self._rules.success if isinstance(rule, PosteriorRule)]
        if len(rules) == 1:
            levels = levels_of(rules[0], len(self._sizes))
            if np.unique(levels[~np.isnan(levels)]).size == 1:
                return rules[0]
        raise ValueError(
            "with_type_i_error needs a rule of success with a single threshold, such as "
            f"Above(0.2, 0.975); got {self.success!r}"
        )

    def _with_threshold(self, rule: PosteriorRule, threshold: float) -> "Sequential":
        changed = replace(rule, threshold=threshold)
        if isinstance(rule.threshold, Sequence):
            levels = [None if level is None else threshold for level in rule.threshold]
            changed = replace(rule, threshold=levels)
        new = cast(StoppingRule, changed)
        if not isinstance(self.success, Sequence):
            return replace(self, success=new)
        return replace(self, success=[new if old is rule else old for old in self.success])

    # The design, as the sums need it.

    @property
    def _first_arm(self) -> Model:
        return self.model.control if isinstance(self.model, TwoArm) else self.model

    @property
    def _likelihood(self) -> ScalarLikelihood:
        return self._first_arm.likelihood.scalar

    @cached_property
    def _sizes(self) -> Array:
        return np.array(self.looks, dtype=float)

    @property
    def _named_sizes(self) -> dict[str, Array]:
        sizes = np.array(self.looks)
        if isinstance(self.model, TwoArm):
            return {"n_control": sizes[:, 0], "n_treatment": sizes[:, 1]}
        return {"n": sizes}

    @cached_property
    def _rules(self) -> Rules:
        return Rules(
            conditions_of("success", self.success), conditions_of("futility", self.futility)
        )

    def _trials(self, axes: Axes, truth: Model | TwoArm | None) -> OneArmTrials | TwoArmTrials:
        if not isinstance(self.model, TwoArm):
            source = self.model.truth_for(axes, cast(Model | None, truth))
            actual = cast(FixedTheta | DrawnTheta, source)  # since the sd is known
            return OneArmTrials(self.model, self._sizes, self._rules, actual)
        if truth is not None:
            if not isinstance(truth, TwoArm):
                raise ValueError(f"truth must be a TwoArm, as the model is; got {truth!r}")
            self.model.control.truth_for(axes, truth.control)  # this checks that it is of use
        scenarios = scenarios_of(self.model, axes) if axes.coords else None
        return TwoArmTrials(self.model, self._sizes, self._rules, truth or self.model, scenarios)

    # Checks of arguments.

    def _checked_looks(self) -> Array:
        has_two_arms = isinstance(self.model, TwoArm)
        sizes = self._likelihood.check_sizes("looks", self.looks, may_be_0=has_two_arms)
        given = reprlib.repr(sizes.tolist())
        if has_two_arms and (sizes.ndim != 2 or sizes.shape[1] != 2):
            raise ValueError(
                "for two arms, looks must be a list of pairs (control, treatment), such as "
                f"[(20, 20), (40, 40)]; got {given}"
            )
        if not has_two_arms and sizes.ndim != 1:
            raise ValueError(f"for one arm, looks must be a list such as [20, 40]; got {given}")
        most = MAX_TWO_ARM_LOOKS if has_two_arms else MAX_LOOKS
        checks.count("the number of looks", len(sizes), 1, most)
        added = np.diff(sizes.reshape(len(sizes), -1), axis=0)
        is_in_order = (added >= 0).all(axis=1) & (added > 0).any(axis=1)
        if not is_in_order.all():
            first = int(is_in_order.argmin())
            raise ValueError(
                "looks must be in increasing order, since each counts all the data so far; got "
                f"{sizes[first + 1].tolist()} after {sizes[first].tolist()}"
            )
        return sizes

    def _check_rules(self) -> None:
        success, futility = self._rules
        if not success and not futility:
            raise ValueError("give a rule for success, for futility or for both")
        if any(isinstance(rule, Hopeless) for rule in success):
            raise ValueError("Hopeless is a rule of futility, and cannot be one of success")
        for rule in [*success, *futility]:
            if isinstance(rule, PosteriorRule):
                self._check_posterior_rule(rule)
            elif isinstance(rule, Hopeless):
                self._check_hopeless(rule)

    def _check_posterior_rule(self, rule: PosteriorRule) -> None:
        levels = levels_of(rule, len(self._sizes))
        if isinstance(self.model, TwoArm):
            for level in levels[~np.isnan(levels)]:
                check_level("threshold", level)
        else:
            self._likelihood.domain.check(f"the value in {type(rule).__name__}", rule.value)

    def _check_hopeless(self, rule: Hopeless) -> None:
        if isinstance(self.model, TwoArm):
            raise ValueError("Hopeless is for one arm. For two arms, use Below or Above")
        looks = len(self._sizes)
        levels_of(rule, looks)  # this checks the length of a list
        success = self._rules.success
        last = [levels_of(each, looks)[-1] for each in success if isinstance(each, PosteriorRule)]
        if not success or np.isnan(last).any():
            raise ValueError("Hopeless needs a rule of success at the last look")

    def _axes(self, theta: Numbers | None, effect: Numbers | None) -> Axes:
        if not isinstance(self.model, TwoArm):
            if effect is not None:
                raise ValueError("effect is for a TwoArm design; one arm takes theta alone")
        elif (theta is None) != (effect is None):
            raise ValueError(
                "give both theta, the control's true θ, and effect; or neither, to draw each arm's "
                "θ from its prior"
            )
        return Axes.checked(
            theta=None if theta is None else self._likelihood.domain.check("theta", theta),
            effect=None if effect is None else checks.finite("effect", effect),
        )

    def _control_outcomes(
        self, theta: Numbers | None, control: Numbers | None
    ) -> tuple[Array, Array]:
        """The look and the control's statistic, for each row of the boundaries."""
        likelihood = self._likelihood
        n = self._sizes[:, :1]
        if control is None:
            theta = self._first_arm.prior.median() if theta is None else theta
            thetas = Axes.checked(theta=likelihood.domain.check("theta", theta)).thetas
            statistics = likelihood.typical_data(n, thetas).statistic
        elif theta is None:
            given = Axes.checked(control=checks.finite("control", control)).listed("control")
            likelihood.check_statistic(n[-1], given)
            statistics = np.broadcast_to(given, (n.size, given.size))
        else:
            raise ValueError("give theta or control, not both")
        look, column = np.nonzero(statistics <= likelihood.possible(n).high)
        return look, statistics[look, column]


def _ranges(name: str, region: Region, likelihood: ScalarLikelihood, n: Array) -> dict[str, Array]:
    """Columns for the ends of each line's first stretch, of its second, and so on."""
    line, left, right = region.pieces()
    least, most = likelihood.possible(n[line])
    low = np.maximum(left + likelihood.step / 2, least)
    high = np.minimum(right - likelihood.step / 2, most)
    rank = np.arange(line.size) - np.searchsorted(line, line)
    ends = np.full((rank.max(initial=0) + 1, 2, n.size), np.nan)
    ends[rank, :, line] = np.c_[low, high]
    columns = {}
    for index, (lows, highs) in enumerate(ends):
        suffix = f"_{index + 1}" if index else ""
        columns[f"{name}_from{suffix}"] = lows
        columns[f"{name}_to{suffix}"] = highs
    return columns


def _least_threshold(error_at: Callable[[float], float], alpha: float, looks: int) -> float:
    """The error falls as the threshold rises. Of those that do alike, the shortest is given."""
    enough = [1 - LEAST_TAIL]

    def threshold_at(score: float) -> float:
        return float(np.clip(scipy.special.ndtr(score), LEAST_TAIL, 1 - LEAST_TAIL))

    def excess(score: float) -> float:
        """In normal scores, in which it is nearly a straight line."""
        threshold = threshold_at(score)
        error = np.clip(error_at(threshold), 1e-300, 1 - 1e-16)
        if error <= alpha:
            enough.append(threshold)
        gap = float(scipy.special.ndtri(error) - scipy.special.ndtri(alpha))
        return max(gap, _ROUNDING) if error > alpha else gap

    # A flat prior needs a threshold between that of one look and Bonferroni's.
    farthest = 1 - scipy.special.ndtri(LEAST_TAIL)
    low = -scipy.special.ndtri(alpha) - 0.5
    high = -scipy.special.ndtri(alpha / looks) + 0.5
    if excess(high) > 0:
        low, high = high, farthest
    elif excess(low) <= 0:
        low, high = -farthest, low
    if excess(high) > 0 or excess(low) <= 0:
        end = threshold_at(high if excess(high) > 0 else low)
        raise ValueError(
            f"no threshold brings the type I error to {alpha:g}: even at {end:g} it is "
            f"{error_at(end):.3g}. Check that theta is a null value, and how much the prior and "
            "the rule of futility decide"
        )
    scipy.optimize.brentq(excess, low, high, xtol=_THRESHOLD_TOLERANCE)

    # With counts the search ends beside a step, where rounding would change the design.
    least = min(enough)
    for decimals in range(2, _MOST_DECIMALS):
        rounded = math.ceil(least * 10**decimals) / 10**decimals
        if rounded <= 1 - LEAST_TAIL and error_at(rounded) >= error_at(least) - _ROUNDING:
            return rounded
    return least
