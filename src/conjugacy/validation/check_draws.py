"""`check_draws`: test draws that were made elsewhere. They cannot be repeated, so get one round."""

import reprlib
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from numpy.typing import ArrayLike

from conjugacy import defaults
from conjugacy.arguments import FilePath
from conjugacy.pages.delivery import deliver
from conjugacy.reading.sources import Reading
from conjugacy.storage.folder import digest
from conjugacy.storage.results import identity_of
from conjugacy.validation import defects
from conjugacy.validation.evidence import PEAK_DENSITY, score_of_p
from conjugacy.validation.features import ExactOnly, marginal_scores, score_at
from conjugacy.validation.given_draws import GivenDraws, paths_in, read_draws
from conjugacy.validation.measurement import DEPENDENCE, measure
from conjugacy.validation.report import validation_page
from conjugacy.validation.result import tabulate
from conjugacy.validation.verdicts import Judgement, Trial
from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.distributions.base import MAX_SCORE, Distribution
from conjugacy_models.options import option
from conjugacy_models.targets.margins import Frozen, Margin, SciPyMargin

_FALSE_ALARMS = 2e-4

# For draws that were saved as text.
_USUAL_DIGITS = 6  # what CmdStan and C's `%g` write
_MOST_DIGITS = 14
_ARITHMETIC = 1e-15  # the relative error that parsing and dividing can leave
_DECIMAL_STEPS = [10.0**-places for places in range(16)]
_INSPECTED = 10_000
_SMALLEST = 1e-290


def check_draws(
    draws: ArrayLike | pd.DataFrame | xr.DataTree | xr.Dataset | FilePath | Sequence[FilePath],
    posterior: Distribution | Frozen,
    *,
    var: str = defaults.CHECK_VARIABLE,
    tolerance: float = defaults.CHECK_TOLERANCE,
    dependence: Literal["chains", "ensemble", "particles"] | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    out: FilePath | None = None,
    overwrite: bool = False,
) -> xr.DataTree:
    """Test draws that were made elsewhere against an exact posterior.

    Parameters
    ----------
    draws : array, DataFrame, DataTree, path, or list of paths
        An array of shape (chains, draws), a DataFrame, an ArviZ tree, or NetCDF, CmdStan or plain
        CSV files.
    posterior : Distribution or frozen SciPy distribution
        What `model.posterior(...)` returned for the same data, or any continuous distribution
        such as `scipy.stats.beta(8, 19)`.
    var : str
        The variable or column that holds θ.
    tolerance : float
        The error that is allowed, in posterior standard deviations.
    dependence : {"chains", "ensemble", "particles"}, optional
        Whether the chains are independent, are one ensemble's walkers, or are each an SMC run.
        By default they are independent, unless an ArviZ tree shows that it holds SMC runs.
    encoding, decimal, sheet : str, optional
        For a file that is ambiguous: its encoding, its decimal mark, or the workbook's sheet.
    out : path, optional
        A folder for the report and `validation.json`.
    overwrite : bool
        Replace another result in `out`, or files there that conjugacy did not write.

    Returns
    -------
    DataTree
        Its `verdict` is "pass", "fail" or "inconclusive", and its `message` says why.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli, check_draws
    >>> posterior = BetaBernoulli(alpha=2, beta=5).posterior(n=20, successes=6)
    >>> draws = np.random.default_rng(1).beta(2 + 6, 5 + 14, size=(4, 5000))
    >>> check_draws(draws, posterior).verdict
    'pass'
    """
    reading = Reading(encoding=encoding, decimal=decimal, sheet=sheet)
    result = _check(draws, posterior, var, tolerance, dependence, reading)
    return deliver(
        lambda _: result,
        validation_page,
        kind="validation",
        identity=identity_of(result),
        out=out,
        overwrite=overwrite,
        inputs=paths_in(draws),
    )


def _check(
    source: GivenDraws,
    posterior: Distribution | Frozen,
    var: str,
    tolerance: float,
    dependence: str | None,
    reading: Reading,
) -> xr.DataTree:
    margin = _exact_margin(posterior)
    tolerance = checks.positive("tolerance", tolerance)
    found = read_draws(source, var, reading)
    chains, length = found.values.shape
    dependence = checks.choice("dependence", dependence or found.dependence, DEPENDENCE)
    if dependence == "particles" and chains < 2:
        raise ValueError(
            f"{option('dependence', dependence)} needs at least 2 independent runs, "
            "one a chain; got 1"
        )
    exact = ExactOnly(var, [margin])
    judgement = judge_draws(found.values, exact, tolerance, dependence, bool(paths_in(source)))
    settings = {
        "chains": chains,
        "draws": length,
        "tolerance": tolerance,
        "dependence": dependence,
        "seed": 0,
    }
    landmarks = margin.domain.constrain(margin.from_normal(np.array([-2.0, 2.0]))).tolist()
    with np.errstate(invalid="ignore", over="ignore"):  # faulty draws may be infinite
        total = found.values.sum()
    return tabulate([judgement], settings, [digest(settings, total, landmarks)])


def _exact_margin(posterior: Distribution | Frozen) -> Margin:
    if isinstance(posterior, Distribution):
        if np.ndim(posterior.mean()) == 0:
            return posterior
    elif isinstance(getattr(posterior, "dist", None), scipy.stats.rv_continuous):
        median = posterior.ppf(np.array(0.5))
        if np.ndim(median) == 0 and np.isfinite(median):
            return SciPyMargin(posterior)
    raise ValueError(
        "posterior must be one result of model.posterior(...), or one continuous SciPy "
        "distribution with valid parameters, such as scipy.stats.beta(8, 19); "
        f"got {reprlib.repr(posterior)}"
    )


def judge_draws(
    draws: Array, exact: ExactOnly, tolerance: float, dependence: str, from_file: bool = False
) -> Judgement:
    """`draws` has shape (chain, draw)."""
    trial = Trial(exact)
    judgement = Judgement("draws", [trial], tolerance)
    theta = draws[..., None]
    trial.defect = defects.invalid_values(theta, exact.margins)
    if trial.defect:
        return judgement
    trial.kept = theta

    rng = np.random.default_rng(0)
    as_saved = marginal_scores(theta, exact, rng)
    scores = as_saved
    if rounding := _find_rounding(draws, from_file):
        unrounded = _unround(draws, rounding, exact.margins[0], rng)
        scores = unrounded.scores[:, None]
        # The draws could be wrong by half a step, and be saved just the same.
        if unrounded.widest / 2 / PEAK_DENSITY > tolerance:
            trial.obstacle = (
                f"the draws are rounded too coarsely to judge: one value stands for "
                f"{unrounded.widest:.0%} of the posterior. Save them with more digits, "
                "which in CmdStan is sig_figs=17"
            )
    if not trial.obstacle:
        trial.defect = defects.broken_chains(as_saved) or defects.stuck_chain(as_saved)
        trial.defect = trial.defect or defects.coarse_values(scores)
    if trial.defect:
        return judgement

    measured = measure(theta, scores, exact, dependence)
    bounds = trial.add_round(measured.labels, measured.sums)
    trial.creeping_time = measured.creeping_time
    level = _FALSE_ALARMS / (len(measured.labels) + len(measured.alarms))
    alarms = [alarm for alarm in measured.alarms if alarm.score > score_of_p(level)]
    trial.convict(bounds.evidence.is_unusual(level), alarms)
    trial.detectable = bounds.detectable(level)
    return judgement


# Draws that were saved as text, and so stand for any value that rounds to them.


class _Rounding(NamedTuple):
    """A writer fixes one of these. The other is then too fine to matter."""

    digits: int
    decimal_step: float

    def step_at(self, values: Array) -> Array:
        return np.maximum(_last_place(values, self.digits), self.decimal_step)


class _Unrounded(NamedTuple):
    scores: Array
    widest: float
    """The greatest probability that one saved value stands for."""


def _find_rounding(theta: Array, from_file: bool) -> _Rounding | None:
    """A file may have any number of digits. Elsewhere, fewer than usual is the sampler's doing."""
    values = np.unique(theta.flat[:: max(1, theta.size // _INSPECTED)])
    if values.size < 3:  # too few to show a format
        return _Rounding(_USUAL_DIGITS, decimal_step=0.0)
    lengths = range(1, _MOST_DIGITS + 1)
    digits = next((n for n in lengths if _are_multiples(values, _last_place(values, n))), None)
    if digits is None:
        return None
    # A step far above a value would pass for one that it is a multiple of.
    smallest = np.abs(values[values != 0]).min()
    steps = [step for step in _DECIMAL_STEPS if step <= 1.001 * smallest]
    decimal_step = next((step for step in steps if _are_multiples(values, step)), 0.0)
    is_usual = digits >= _USUAL_DIGITS or decimal_step <= 10.0**-_USUAL_DIGITS
    return _Rounding(digits, decimal_step) if from_file or is_usual else None


def _unround(
    theta: Array, rounding: _Rounding, margin: Margin, rng: np.random.Generator
) -> _Unrounded:
    """Give each draw a score at random within its interval, in proportion to the exact probability.

    Right draws then have exactly standard normal scores again, however they were rounded.
    """
    # The step towards zero is ten times finer at a power of ten.
    inward = rounding.step_at(theta * (1 - 1e-12))
    outward = rounding.step_at(theta)
    low = score_at(theta - np.where(theta > 0, inward, outward) / 2, margin)
    high = score_at(theta + np.where(theta > 0, outward, inward) / 2, margin)
    side = np.where(high > -low, -1, 1)  # probabilities are precise in the lower tail
    start = scipy.special.ndtr(side * low)
    span = scipy.special.ndtr(side * high) - start
    scores = side * scipy.special.ndtri(start + span * rng.random(theta.shape))
    return _Unrounded(np.clip(scores, -MAX_SCORE, MAX_SCORE), float(np.abs(span).max()))


def _last_place(values: Array, digits: int) -> Array:
    exponent = np.floor(np.log10(np.maximum(np.abs(values), _SMALLEST)))
    return 10.0 ** (exponent - digits + 1)


def _are_multiples(values: Array, step: Array | float) -> bool:
    multiples = values / step
    return np.allclose(multiples, np.round(multiples), rtol=_ARITHMETIC, atol=0)
