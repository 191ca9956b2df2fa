"""A trial of a treatment against a control, each with its own prior."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import TYPE_CHECKING, Literal, cast

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array, Numbers
from conjugacy_models.designs.boundary import Arm, Arms, Scenarios, Sizes, chance_above
from conjugacy_models.designs.effect import EffectDistribution, Observed
from conjugacy_models.designs.simulation import DEFAULT_REPLICATIONS, Simulation, UnknownSdArms
from conjugacy_models.distributions.base import DEFAULT_PROB
from conjugacy_models.exact.axes import Axes
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, Alternative, check_alternative
from conjugacy_models.exact.risk import Risk
from conjugacy_models.exact.unknown_sd import UnknownSdModel
from conjugacy_models.model import Model, risk_table

if TYPE_CHECKING:
    import xarray as xr

type ArmData = Mapping[str, Numbers] | Numbers
"""The keywords of a model's `posterior`, or the raw observations."""

TIE = 1e-9
"""A posterior probability this near a level is equal to it."""
LEAST_TAIL = 1e-6
"""How near a level may be to 0 or 1."""

_ESTIMATORS = ("mle", "posterior_mean")
_ROUNDING = 1e-12


@dataclass(frozen=True, kw_only=True)
class TwoArm:
    """A trial of a treatment against a control. The effect is treatment − control, in θ.

    In `power`, `risk` and `coverage`, each argument that is a list becomes a dimension. The results
    are exact, except for the power and the coverage with an unknown sd, which are simulated.

    Parameters
    ----------
    control, treatment : Model
        Any two models with the same likelihood, mixtures and custom priors too. With an unknown
        sd, each arm learns its own.

    Examples
    --------
    >>> from conjugacy_models import BetaBernoulli
    >>> historical = BetaBernoulli(alpha=11, beta=32)
    >>> design = TwoArm(control=historical, treatment=BetaBernoulli(alpha=1, beta=1))
    >>> design.power(n_control=20, n_treatment=40, theta=0.25, effect=[0, 0.25]).values.round(3)
    array([0.01 , 0.774])
    """

    control: Model
    treatment: Model

    def __post_init__(self) -> None:
        for name, model in (("control", self.control), ("treatment", self.treatment)):
            if not isinstance(model, Model):
                raise ValueError(
                    f"{name} must be a model such as BetaBernoulli(alpha=1, beta=1), got {model!r}"
                )
        is_common = self.control.likelihood == self.treatment.likelihood
        if self.control.family != self.treatment.family or not (is_common or self._is_simulated):
            raise ValueError(
                "control and treatment must share one likelihood, got "
                f"{self.control.likelihood} and {self.treatment.likelihood}"
            )

    def posterior(self, *, control: ArmData, treatment: ArmData) -> EffectDistribution:
        """The exact distribution of the effect once the data are seen.

        Parameters
        ----------
        control, treatment : dict or array_like
            Each arm's data: a dict such as `{"n": 20, "successes": 5}`, or the raw observations.

        Returns
        -------
        EffectDistribution
            Its `sf(0)` is the probability that the treatment's θ is the greater.
        """
        of_control = _observed("control", self.control, control)
        of_treatment = _observed("treatment", self.treatment, treatment)
        return EffectDistribution(of_control, of_treatment)

    def power(
        self,
        *,
        n_control: Numbers,
        n_treatment: Numbers,
        theta: Numbers,
        effect: Numbers,
        null: float = 0.0,
        threshold: float = DEFAULT_THRESHOLD,
        alternative: Alternative = "greater",
        noise_sd: Numbers | None = None,
        replications: int = DEFAULT_REPLICATIONS,
        seed: int = 0,
    ) -> "xr.DataArray":
        """How often the trial concludes that the effect is above, or below, a null value.

        Parameters
        ----------
        n_control, n_treatment : float or list of float
            The number of observations, or the exposure, in each arm.
        theta : float or list of float
            The control's true θ.
        effect : float or list of float
            The true effect. Where it equals `null`, the result is the type I error.
        null : float, default 0
            The value that the effect is compared with, such as a margin of non-inferiority.
        threshold : float, default 0.975
            The conclusion is drawn when P(effect > null | data) is above this.
        alternative : {"greater", "less"}, default "greater"
            With "less", the probability is P(effect < null | data).
        noise_sd : float or list of float, optional
            The true sd in both arms, for models that do not know it.
        replications : int, default 10,000
            The number of trials to simulate for such models.
        seed : int, default 0
            The same seed gives the same simulated trials.

        Returns
        -------
        xarray.DataArray
            A simulated result has its Monte Carlo standard error in the coordinate `mcse`.
        """
        null = checks.number("null", null)
        threshold = check_level("threshold", threshold)
        is_less = check_alternative(alternative) == "less"
        simulation = Simulation.checked(replications, seed)
        axes = self._axes(n_control, n_treatment, theta, effect, noise_sd)
        scenarios = scenarios_of(self, axes, null)
        level = level_of(threshold, alternative)
        [above] = self._chances(axes, scenarios, [level], simulation)
        return self._rates("power", axes, 1 - above if is_less else above, simulation)

    def coverage(
        self,
        *,
        n_control: Numbers,
        n_treatment: Numbers,
        theta: Numbers,
        effect: Numbers,
        prob: float = DEFAULT_PROB,
        noise_sd: Numbers | None = None,
        replications: int = DEFAULT_REPLICATIONS,
        seed: int = 0,
    ) -> "xr.DataArray":
        """How often the effect's equal-tailed interval holds the true effect.

        Parameters
        ----------
        n_control, n_treatment, theta, effect, noise_sd, replications, seed
            As for `power`.
        prob : float, default 0.95
            The interval's posterior probability.

        Returns
        -------
        xarray.DataArray
            A simulated result has its Monte Carlo standard error in the coordinate `mcse`.
        """
        levels = levels_of_interval(prob)
        simulation = Simulation.checked(replications, seed)
        axes = self._axes(n_control, n_treatment, theta, effect, noise_sd)
        scenarios = scenarios_of(self, axes)
        ends_above, starts_above = self._chances(axes, scenarios, levels, simulation)
        return self._rates("coverage", axes, ends_above - starts_above, simulation)

    def risk(
        self,
        estimator: Literal["mle", "posterior_mean"] | Sequence[str],
        *,
        n_control: Numbers,
        n_treatment: Numbers,
        theta: Numbers,
        effect: Numbers,
        noise_sd: Numbers | None = None,
    ) -> "xr.Dataset":
        """The exact bias, variance and mean squared error of an estimate of the effect.

        Parameters
        ----------
        estimator : {"mle", "posterior_mean"}, or a list of them
            Each is the treatment's estimate minus the control's.
        n_control, n_treatment, theta, effect, noise_sd
            As for `power`.

        Returns
        -------
        xarray.Dataset
            `bias`, `variance` and `mse`.
        """
        axes = self._axes(n_control, n_treatment, theta, effect, noise_sd)
        return risk_table(estimator, axes, lambda one: self._risk(check_estimator(one), axes))

    def _risk(self, estimator: str, axes: Axes) -> Risk:
        """The arms are independent, so their biases subtract and their variances add."""
        scenarios = scenarios_of(self, axes)

        def of_arm(model: Model, size: str, thetas: Array) -> Risk:
            distinct, inverse = np.unique(thetas, return_inverse=True)
            table = model.risk(
                estimator, n=axes.listed(size), theta=distinct, noise_sd=axes.noise_sds
            )
            return Risk(table.bias.values[:, inverse], table.variance.values[:, inverse])

        control = of_arm(self.control, "n_control", scenarios.control)
        treatment = of_arm(self.treatment, "n_treatment", scenarios.treatment)
        return Risk(
            bias=treatment.bias - control.bias[:, None],
            variance=treatment.variance + control.variance[:, None],
        )

    @property
    def _is_simulated(self) -> bool:
        return self.control.likelihood.has_unknown_noise

    def _axes(
        self,
        n_control: Numbers,
        n_treatment: Numbers,
        theta: Numbers,
        effect: Numbers,
        noise_sd: Numbers | None,
    ) -> Axes:
        return Axes.checked(
            n_control=self.control.likelihood.check_sizes("n_control", n_control),
            n_treatment=self.treatment.likelihood.check_sizes("n_treatment", n_treatment),
            theta=self.control.likelihood.domain.check("theta", theta),
            effect=checks.finite("effect", effect),
            noise_sd=self.control.check_true_noise(noise_sd),
        )

    def _chances(
        self, axes: Axes, scenarios: Scenarios, levels: Sequence[float], simulation: Simulation
    ) -> Array:
        """How often P(effect > gap | data) is above each level, which is the first axis."""

        def at_sizes(n: Sizes) -> Array:
            if not self._is_simulated:
                return chance_above(arms_of(self), n, scenarios, levels)
            control = cast(UnknownSdModel, self.control)
            treatment = cast(UnknownSdModel, self.treatment)
            each = [
                UnknownSdArms(control, treatment, sd, simulation).chance_above(n, scenarios, levels)
                for sd in axes.listed("noise_sd")
            ]
            return np.stack(each, axis=-1)

        sizes = product(axes.listed("n_control"), axes.listed("n_treatment"))
        return np.stack([at_sizes(Sizes(*pair)) for pair in sizes], axis=1)

    def _rates(self, name: str, axes: Axes, rates: Array, simulation: Simulation) -> "xr.DataArray":
        table = axes.label(**{name: np.clip(rates, 0, 1)})[name]
        if not self._is_simulated:
            return table
        return table.assign_coords(mcse=(table.dims, simulation.error_of(table.values)))


@lru_cache(maxsize=8)  # a search for a size or a threshold uses the same arms many times
def arms_of(design: TwoArm) -> Arms:
    return Arms(Arm(design.control, "control"), Arm(design.treatment, "treatment"))


def scenarios_of(design: TwoArm, axes: Axes, null: float | None = None) -> Scenarios:
    """Each θ with each effect, which is compared with `null` or else with its true value."""
    thetas, effects = np.meshgrid(axes.thetas, axes.listed("effect"), indexing="ij")
    domain = design.control.likelihood.domain
    sums = thetas + effects
    treatment = np.clip(sums, domain.lower, domain.upper)
    is_impossible = np.abs(sums - treatment) > _ROUNDING * np.abs(thetas)
    if is_impossible.any():
        raise ValueError(
            f"theta + effect is the treatment's θ, and must be between {domain.lower:g} and "
            f"{domain.upper:g}; got theta={thetas[is_impossible][0]:g} and "
            f"effect={effects[is_impossible][0]:g}"
        )
    gaps = effects if null is None else np.full(effects.shape, null)
    return Scenarios(thetas.ravel(), treatment.ravel(), gaps.ravel())


def check_estimator(estimator: object) -> str:
    return checks.choice("estimator", estimator, _ESTIMATORS)


def level_of(threshold: float, alternative: Alternative) -> float:
    """What P(effect > null | data) is above if the rule is met or, with "less", if it is not."""
    return 1 - threshold - TIE if alternative == "less" else threshold + TIE


def levels_of_interval(prob: float) -> list[float]:
    """An interval holds the effect if P(above it | data) passes the first and not the second."""
    tail = (1 - check_level("prob", prob)) / 2
    return [tail - TIE, 1 - tail + TIE]


def check_level(name: str, value: float) -> float:
    level = checks.probability(name, value)
    is_resolved = LEAST_TAIL <= level <= 1 - LEAST_TAIL
    checks.require(is_resolved, name, f"at least {LEAST_TAIL:g} from 0 and from 1", level)
    return level


def _observed(name: str, model: Model, given: ArmData) -> Observed:
    summary: dict[str, Numbers | None] = dict(given) if isinstance(given, Mapping) else {"x": given}
    try:
        if not isinstance(given, Mapping) and np.ndim(given) == 0:
            raise ValueError(f"give a dict such as {{'n': ...}} or the observations, got {given!r}")
        observations = summary.pop("x", None)
        return Observed(model, model.likelihood.read(observations, summary))
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
