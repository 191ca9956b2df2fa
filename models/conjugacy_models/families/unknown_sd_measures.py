"""A model's risk, coverage, width and power, where a true σ stands beside the true θ."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
import scipy

from conjugacy_models import checks
from conjugacy_models.axes import Axes
from conjugacy_models.checks import Array, Numbers
from conjugacy_models.distributions.base import DEFAULT_PROB
from conjugacy_models.exact import unknown_sd
from conjugacy_models.exact.intervals import check_interval
from conjugacy_models.exact.own_rules import EstimatorFunction, IntervalFunction
from conjugacy_models.exact.power import DEFAULT_THRESHOLD, Alternative, check_alternative
from conjugacy_models.exact.risk import Risk
from conjugacy_models.exact.unknown_sd import Truth, UnknownSdModel
from conjugacy_models.judging import Estimators, _by_name, _checked_estimator
from conjugacy_models.model import Model
from conjugacy_models.model_core import ESTIMATORS, ModelCore

if TYPE_CHECKING:
    import xarray as xr


class _Case(NamedTuple):
    n: float
    truth: Truth


class _Grid(NamedTuple):
    axes: Axes
    cases: list[_Case]
    """In the order of the axes' table."""

    def tabulate(self, name: str, measure: Callable[[Truth, float], float]) -> "xr.DataArray":
        values = [measure(case.truth, case.n) for case in self.cases]
        return self.axes.label(**{name: values})[name]


class UnknownSdMeasures(Model):
    """The methods of `Model` that judge an analysis, each with the keyword `noise_sd`."""

    def risk(
        self,
        estimator: str | EstimatorFunction | Estimators,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        noise_sd: Numbers | None = None,
        truth: ModelCore | None = None,
    ) -> "xr.Dataset":
        """The exact bias, variance and mean squared error of estimators of θ.

        Parameters
        ----------
        estimator, n, theta, truth
            As for `Model.risk`. A function of your own gets `n`, `mean` and `sd`.
        noise_sd : float or list of float, optional
            The true σ, which must be given with `theta`. Without it, σ is drawn from the prior.

        Returns
        -------
        xarray.Dataset
            `bias`, `variance` and `mse`. Under a prior whose `noise_strength` is at most 2, the
            last two are infinite. At 1 or less the bias does not exist, and is NaN.

        Examples
        --------
        >>> from conjugacy_models import NormalInverseGamma
        >>> model = NormalInverseGamma(prior_mean=0, strength=4, prior_noise_sd=2, noise_strength=3)
        >>> model.risk(["mle", "posterior_mean"], n=4, theta=0, noise_sd=2).mse.values
        array([1.  , 0.25])
        """
        import xarray as xr

        grid = self._grid(n, theta, noise_sd, truth)
        if isinstance(estimator, str) or not isinstance(estimator, Iterable):
            return self._risk_table(estimator, grid)
        named = _by_name(estimator)
        tables = [self._risk_table(one, grid) for one in named.values()]
        return xr.concat(tables, dim="estimator").assign_coords(estimator=list(named))

    def _risk_table(self, given: str | EstimatorFunction, grid: _Grid) -> "xr.Dataset":
        estimator = _checked_estimator(self, given, grid.axes.ns)
        each = [unknown_sd.risk(self._own, estimator, case.truth, case.n) for case in grid.cases]
        found = Risk(
            bias=np.array([risk.bias for risk in each]),
            variance=np.array([risk.variance for risk in each]),
        )
        table = grid.axes.label(bias=found.bias, variance=found.variance, mse=found.mse)
        return table.assign_attrs(reference=self.reference)

    def variance_terms(
        self,
        estimator: str | EstimatorFunction,
        *,
        n: Numbers,
        noise_sd: Numbers | None = None,
        truth: ModelCore | None = None,
    ) -> "xr.Dataset":
        """As `Model.variance_terms`, for the named estimators. With `noise_sd`, only θ is drawn."""
        grid = self._grid(n, None, noise_sd, truth)
        name = checks.choice("estimator", estimator, ESTIMATORS)
        self._check_estimator(name, grid.axes.ns)
        each = [
            unknown_sd.variance_terms(self._own, name, case.truth, case.n) for case in grid.cases
        ]
        table = grid.axes.label(
            sampling_variance=[terms.sampling_variance for terms in each],
            variance_of_bias=[terms.variance_of_bias for terms in each],
        )
        return table.assign_attrs(reference=self.reference)

    def coverage(
        self,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        noise_sd: Numbers | None = None,
        truth: ModelCore | None = None,
        prob: float = DEFAULT_PROB,
        interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
    ) -> "xr.DataArray":
        """As `Model.coverage`, with the true σ as for `risk`."""
        prob = checks.probability("prob", prob)
        kind = check_interval(interval)
        return self._grid(n, theta, noise_sd, truth).tabulate(
            "coverage",
            lambda source, size: unknown_sd.coverage(self._own, source, size, prob, kind),
        )

    def width(
        self,
        *,
        n: Numbers,
        theta: Numbers | None = None,
        noise_sd: Numbers | None = None,
        truth: ModelCore | None = None,
        prob: float = DEFAULT_PROB,
        interval: Literal["eti", "hdi"] | IntervalFunction = "eti",
    ) -> "xr.DataArray":
        """As `Model.width`, with the true σ as for `risk`."""
        prob = checks.probability("prob", prob)
        kind = check_interval(interval)
        return self._grid(n, theta, noise_sd, truth).tabulate(
            "width", lambda source, size: unknown_sd.width(self._own, source, size, prob, kind)
        )

    def power(
        self,
        *,
        n: Numbers,
        theta: Numbers,
        null: float,
        noise_sd: Numbers | None = None,
        threshold: float = DEFAULT_THRESHOLD,
        alternative: Alternative = "greater",
    ) -> "xr.DataArray":
        """As `Model.power`, at the true σ that `noise_sd` must give."""
        null = checks.number("null", null)
        score = float(scipy.special.ndtri(checks.probability("threshold", threshold)))
        is_greater = check_alternative(alternative) == "greater"

        def chance(source: Truth, size: float) -> float:
            return unknown_sd.chance_of_conclusion(
                self._own, source, size, point=null, side=1 if is_greater else -1, score=score
            )

        return self._grid(n, checks.finite("theta", theta), noise_sd, None).tabulate(
            "power", chance
        )

    def beats_mle(
        self, estimator: str = "posterior_mean", *, n: float, noise_sd: float | None = None
    ) -> list[tuple[float, float]]:
        """As `Model.beats_mle`, at the true σ that `noise_sd` must give."""
        checks.choice("estimator", estimator, ESTIMATORS)
        n = checks.count("n", n, 1, checks.MAX_N)
        noise_sd = checks.number("noise_sd", self._true_noise(noise_sd))
        if estimator == "mle":
            return []
        reach = noise_sd * (1 / n + 2 / self._own.strength) ** 0.5
        return [(self._own.prior_mean - reach, self._own.prior_mean + reach)]

    @property
    def _own(self) -> UnknownSdModel:
        return cast(UnknownSdModel, self)

    def _true_noise(self, noise_sd: Numbers | None) -> Array:
        if noise_sd is None:
            raise ValueError(
                "noise_sd must be given: it is the true sd of one observation, which a "
                f"{self.family} model does not know"
            )
        values = checks.finite("noise_sd", noise_sd)
        checks.require(values > 0, "noise_sd", "positive", values)
        return values

    def _grid(
        self, n: Numbers, theta: Numbers | None, noise_sd: Numbers | None, truth: ModelCore | None
    ) -> _Grid:
        axes = Axes.checked(n, theta, self.likelihood)
        drawn = Truth.prior_of(cast(UnknownSdModel, self._source_of_data(theta, truth)))
        if theta is None and noise_sd is None:
            return _Grid(axes, [_Case(size, drawn) for size in axes.ns])

        noise = self._true_noise(noise_sd)
        if noise.ndim > 1 or not noise.size:
            raise ValueError(f"noise_sd must be a number or a flat list, got {noise.tolist()}")
        sds = np.atleast_1d(noise)
        if theta is None:
            truths = [drawn._replace(noise_sd=sd, noise_strength=np.inf) for sd in sds]
        else:
            truths = [Truth.fixed(value, sd) for value, sd in product(axes.thetas, sds)]
        cases = [_Case(size, source) for size, source in product(axes.ns, truths)]
        return _Grid(Axes({**axes.coords, "noise_sd": noise}), cases)
