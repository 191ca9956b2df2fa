"""The sample size that a study of one arm or of two arms needs."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.designs.boundary import MAX_COUNT_SD
from conjugacy_models.designs.two_arm import TwoArm
from conjugacy_models.exact.power import Alternative, Rule
from conjugacy_models.exact.protocols import check_model, robust_sd
from conjugacy_models.exact.sizing import size_by_descent
from conjugacy_models.exact.truth import FixedTruth
from conjugacy_models.model import Model

if TYPE_CHECKING:
    import xarray as xr

_LARGEST_RATIO = 1000
_LARGEST_HORIZON = 100_000


class TwoArmSize(NamedTuple):
    """The size of a two-arm trial, and how it performs.

    Attributes
    ----------
    n_control, n_treatment : int
        The number of observations in each arm.
    power : float
        The chance of a success at the effect that was planned for.
    type_i_error : float
        The chance of a success when the effect is the null value, at the same θ of the control.
    power_mcse, type_i_error_mcse : float
        Their Monte Carlo standard errors, which are 0 unless the sd is unknown.
    """

    n_control: int
    n_treatment: int
    power: float
    type_i_error: float
    power_mcse: float
    type_i_error_mcse: float


def design_size(
    model: Model | TwoArm,
    *,
    theta: float,
    null: float | None,
    effect: float | None,
    ratio: float | None,
    power: float,
    threshold: float,
    alternative: Alternative,
    noise_sd: float | None,
    replications: int,
    seed: int,
) -> int | TwoArmSize:
    """What `conjugacy.sample_size` gives for a family's model, or for two arms."""
    goal = checks.probability("power", power)
    theta = checks.number("theta", theta)
    if noise_sd is not None:
        noise_sd = checks.number("noise_sd", noise_sd)
    if not isinstance(model, TwoArm):
        check_model(model)
        if effect is not None or ratio is not None:
            raise ValueError(
                "effect and ratio are for a TwoArm design; a model takes theta and null"
            )
        if null is None:
            raise ValueError("null must be given: it is the value that θ is compared with")
    elif effect is None:
        raise ValueError("effect must be given: it is the treatment's true θ minus the control's")
    rule = Rule.checked(0.0 if null is None else null, threshold, alternative)
    if not isinstance(model, TwoArm):
        return _one_arm_size(model, rule, theta, goal, noise_sd)

    ratio = 1.0 if ratio is None else checks.positive("ratio", ratio)
    is_usable = 1 / _LARGEST_RATIO <= ratio <= _LARGEST_RATIO
    checks.require(is_usable, "ratio", f"between 1/{_LARGEST_RATIO} and {_LARGEST_RATIO}", ratio)
    trial = _Trial(model, rule, theta, ratio, noise_sd, replications, seed)
    return _two_arm_size(trial, checks.number("effect", effect), goal)


def _one_arm_size(
    model: Model, rule: Rule, theta: float, goal: float, noise_sd: float | None
) -> int:
    rule.check_can_succeed("theta", theta)
    model.likelihood.domain.check("theta", theta)
    model.likelihood.domain.check("null", rule.null)
    noise = model.check_true_noise(noise_sd)

    def truth_at(value: float) -> FixedTruth:
        return model.truth_at(np.array([value]), None if noise is None else noise.reshape(1))

    def type_i_error() -> float:
        return truth_at(rule.null).power(model, np.array([float(size)]), rule).item()

    size = truth_at(theta).sample_size(model, rule, goal)
    rule.check_data_decide(model.prior, "θ", size, type_i_error)
    return size


class _Trial(NamedTuple):
    """A two-arm trial whose size is yet to be chosen."""

    design: TwoArm
    rule: Rule
    theta: float
    ratio: float
    noise_sd: float | None
    replications: int
    seed: int

    def n_treatment(self, n_control: int) -> int:
        return math.ceil(round(self.ratio * n_control, 6))

    def power(self, n_control: int, effect: float) -> "xr.DataArray":
        return self.design.power(
            n_control=n_control,
            n_treatment=self.n_treatment(n_control),
            theta=self.theta,
            effect=effect,
            noise_sd=self.noise_sd,
            replications=self.replications,
            seed=self.seed,
            **self.rule._asdict(),
        )

    def unit_variance(self, theta: float) -> float:
        if self.noise_sd is not None:
            return self.noise_sd**2
        return float(self.design.control.likelihood.scalar.unit_variance(theta))

    def horizon(self) -> float:
        """The size at which the data outweigh both priors, which until then may decide alone."""
        noise = self.unit_variance(self.theta)
        control = noise / robust_sd(self.design.control.prior) ** 2
        treatment = noise / robust_sd(self.design.treatment.prior) ** 2
        return min(max(control, treatment / self.ratio), _LARGEST_HORIZON)


def _two_arm_size(trial: _Trial, effect: float, goal: float) -> TwoArmSize:
    rule = trial.rule
    likelihood = trial.design.control.likelihood
    rule.check_can_succeed("effect", effect)
    likelihood.domain.check("theta + null", round(trial.theta + rule.null, 12))
    trial.power(1, effect)  # this checks the other arguments

    # The variance of each arm's count, for each observation of the control.
    variances = [
        trial.unit_variance(trial.theta),
        trial.ratio * trial.unit_variance(trial.theta + effect),
    ]
    largest = checks.MAX_SEARCHED_N / max(trial.ratio, 1)
    if likelihood.step and max(variances) > 0:
        largest = min(largest, 0.999 * MAX_COUNT_SD**2 / max(variances))

    def dip(n: int) -> float:
        """About the chance of the outcomes on the boundary, by which power rises and falls."""
        count_sd = math.sqrt(max(n * min(variances), 1))
        return likelihood.step * scipy.stats.norm.pdf(scipy.special.ndtri(goal)) / count_sd

    def power(n: int) -> float:
        return float(trial.power(n, effect))

    size = size_by_descent(power, goal, trial.horizon(), int(largest), dip)
    achieved = trial.power(size, effect)
    mistaken = trial.power(size, rule.null)
    no_data = trial.design.posterior(control={"n": 0}, treatment={"n": 0})
    rule.check_data_decide(no_data, "effect", size, lambda: float(mistaken))
    return TwoArmSize(
        n_control=size,
        n_treatment=trial.n_treatment(size),
        power=float(achieved),
        type_i_error=float(mistaken),
        power_mcse=float(achieved.coords.get("mcse", 0)),
        type_i_error_mcse=float(mistaken.coords.get("mcse", 0)),
    )
