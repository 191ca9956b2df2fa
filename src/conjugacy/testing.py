"""For the test suite of a sampler or a model."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import Literal

import xarray as xr

from conjugacy import defaults
from conjugacy.arguments import FilePath
from conjugacy.calibration.calibrate import PymcModel, SimulateFunction, calibrate
from conjugacy.sampling.samplers import SamplerFunction
from conjugacy.validation.validate import TargetChoice, validate

__all__ = ["assert_calibrated", "assert_correct"]


def assert_correct(
    sampler: str | SamplerFunction | Sequence[str | SamplerFunction],
    *,
    targets: TargetChoice | Sequence[TargetChoice] = defaults.TARGETS,
    tolerance: float = defaults.VALIDATION_TOLERANCE,
    budget: int | None = None,
    chains: int = defaults.VALIDATION_CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.VALIDATION_DRAWS,
    seed: int = defaults.SEED,
    out: FilePath | None = None,
    overwrite: bool = False,
    progress: Callable[[str], None] | None = None,
) -> xr.DataTree:
    """Run `validate`, and raise unless its verdict is "pass".

    Parameters
    ----------
    sampler, targets, tolerance, budget, chains, tune, draws, seed, out, overwrite, progress
        These are as for `validate`.

    Returns
    -------
    DataTree
        The result of `validate`.

    Raises
    ------
    AssertionError
        If the verdict is "fail" or "inconclusive". Its text says why. If the sampler raised, that
        exception is its cause.

    Examples
    --------
    >>> import numpy as np
    >>> from conjugacy import BetaBernoulli
    >>> from conjugacy.testing import assert_correct
    >>> def exact_draws(target, *, chains, draws, seed):
    ...     noise = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
    ...     return target.from_normal(noise)
    >>> target = (BetaBernoulli(alpha=2, beta=5), {"n": 20, "successes": 6})
    >>> assert_correct(exact_draws, targets=[target]).verdict
    'pass'
    """
    __tracebackhide__ = True
    result = validate(
        sampler,
        targets=targets,
        tolerance=tolerance,
        budget=budget,
        chains=chains,
        tune=tune,
        draws=draws,
        seed=seed,
        out=out,
        overwrite=overwrite,
        progress=progress,
    )
    return _passed(result)


def assert_calibrated(
    model: PymcModel,
    *,
    replications: int = defaults.CALIBRATION_REPLICATIONS,
    protocol: Literal["prior", "posterior"] = "prior",
    truth: PymcModel | None = None,
    simulate: SimulateFunction | None = None,
    quantities: str | Sequence[str] | None = None,
    sampler: str | SamplerFunction = defaults.SAMPLER,
    chains: int = defaults.CHAINS,
    tune: int = defaults.TUNE,
    draws: int = defaults.DRAWS,
    seed: int = defaults.SEED,
    out: FilePath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> xr.DataTree:
    """Run `calibrate`, and raise unless its verdict is "pass".

    Parameters
    ----------
    model, replications, protocol, truth, simulate, quantities, sampler, chains, tune, draws
        These are as for `calibrate`.
    seed, out, overwrite, workers, executor, progress
        So are these.

    Returns
    -------
    DataTree
        The result of `calibrate`.

    Raises
    ------
    AssertionError
        If the verdict is "fail" or "inconclusive". Its text says why.

    Examples
    --------
    >>> from conjugacy.testing import assert_calibrated
    >>> def test_my_model_is_calibrated(my_model):
    ...     assert_calibrated(my_model, replications=500)
    """
    __tracebackhide__ = True
    result = calibrate(
        model,
        replications=replications,
        protocol=protocol,
        truth=truth,
        simulate=simulate,
        quantities=quantities,
        sampler=sampler,
        chains=chains,
        tune=tune,
        draws=draws,
        seed=seed,
        out=out,
        overwrite=overwrite,
        workers=workers,
        executor=executor,
        progress=progress,
    )
    return _passed(result)


def _passed(result: xr.DataTree) -> xr.DataTree:
    __tracebackhide__ = True
    if result.attrs["verdict"] != "pass":
        raise AssertionError(result.attrs["message"]) from result.encoding.get("raised")
    return result
