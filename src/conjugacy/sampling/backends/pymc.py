"""PyMC's own samplers at their defaults, one fit at a time.

There are two ways to run them, and a problem's policy chooses. One calls `pm.sample` or `pm.fit`,
as a user would. Those compile at every call, which costs more than a small fit does. The other
compiles a step method once, and hands it each fit's data. Every chain then starts from the state
that the method was built with, so no fit depends on an earlier one.
"""

import copy
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.exceptions import SamplingError
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import reseed_rngs
from pymc.sampling.mcmc import assign_step_methods, instantiate_steppers
from pymc.step_methods.compound import BlockedStep, CompoundStep
from pytensor.tensor.random.type import RandomType

from conjugacy.sampling import pace
from conjugacy.sampling.problem import Draws, Problem, Run, Sample, new_seed
from conjugacy.sampling.runtime import once_per_structure
from conjugacy_models.checks import Array
from conjugacy_models.graphs.lock import using_pytensor

_STARTS = 20  # jittered points to try
_ADVI_STEPS = 10_000  # as in `pm.fit`

type Fit = Callable[[Run, int], xr.DataTree]
type Point = dict[str, Array]
type Step = BlockedStep | CompoundStep
type Chains = Callable[[Run, np.random.Generator], Iterator[tuple[Point, bool]]]
"""One fit's draws on the unconstrained scale, chain after chain, and whether each diverged."""


def set_inputs(model: pm.Model, row: Mapping[str, Array]) -> None:
    """Not by `pm.set_data`, which would cut large counts to 32 bits."""
    for name, values in row.items():
        model[name].set_value(values)


def failed_fit(problem: Problem, run: Run) -> tuple[Array, None]:
    """For a fit that cannot start. It counts as unconverged, and the other fits go on."""
    return np.full((run.chains, run.draws, problem.size), np.nan), None


def read_trace(trace: xr.DataTree, problem: Problem, run: Run) -> tuple[Array, Array | None]:
    posterior = trace["posterior"].to_dataset()
    columns = [
        posterior[name].values.reshape(run.chains, run.draws, -1) for name in problem.variables
    ]
    stats = trace["sample_stats"].to_dataset() if "sample_stats" in trace else xr.Dataset()
    diverging = stats["diverging"].values if "diverging" in stats else None
    return np.concatenate(columns, axis=-1), diverging


@contextmanager
def _quietly() -> Iterator[None]:
    """Convergence is judged from the draws, and a rejected proposal's overflow is no news."""
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            warnings.filterwarnings("ignore", "Numba will use object mode")
            yield
    finally:
        logger.setLevel(level)


# Compiled for each fit


def _compiled_each_fit(fit: Fit) -> Sample:
    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        fits = []
        with _quietly(), using_pytensor(), problem.build() as model:
            for row in pace.counted(problem.rows()):
                set_inputs(model, row)
                fits.append(read_trace(fit(run, new_seed(rng)), problem, run))
        return Draws.stack(fits)

    return sample


def _mcmc(run: Run, seed: int, **method: object) -> xr.DataTree:
    # One process: forking is unsafe once JAX has loaded, and workers are spread over fits.
    return pm.sample(
        run.draws,
        tune=run.tune,
        chains=run.chains,
        cores=1,
        random_seed=seed,
        progressbar=False,
        compute_convergence_checks=False,
        **method,
    )


def _smc(run: Run, seed: int) -> xr.DataTree:
    """Each chain is an independent run, and its draws are that run's particles."""
    try:
        return pm.sample_smc(
            run.draws,
            chains=run.chains,
            cores=1,
            random_seed=seed,
            progressbar=False,
            compute_convergence_checks=False,
        )
    except NotImplementedError as error:
        raise ValueError(
            "pymc-smc starts from draws of the prior, and this model's prior gives none: it is "
            "flat, as a learned prior's hyperprior is, or it has only a density. Choose another "
            "sampler, such as batched or pymc-nuts"
        ) from error


def _advi(run: Run, seed: int) -> xr.DataTree:
    approximation = pm.fit(random_seed=seed, progressbar=False)
    return approximation.sample(run.chains * run.draws, random_seed=seed + 1)


# Compiled once


class _Prepared(NamedTuple):
    model: pm.Model
    chains: Chains
    values: Callable[[Point], Array]
    """The problem's variables, end to end."""


def _compiled_once(prepare_chains: Callable[[pm.Model], Chains]) -> Sample:
    @once_per_structure
    def prepare(problem: Problem) -> _Prepared:
        model = problem.build()
        variables = model.replace_rvs_by_values([model[name] for name in problem.variables])
        tensors = [pt.as_tensor(each, allow_xtensor_conversion=True) for each in variables]
        flat = pt.concatenate([tensor.ravel().astype(float) for tensor in tensors])
        values = model.compile_fn(flat, inputs=model.value_vars, on_unused_input="ignore")
        with model:
            return _Prepared(model, prepare_chains(model), values)

    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        fits = []
        with _quietly():
            prepared = prepare(problem)
            for row in problem.rows():
                with using_pytensor():
                    set_inputs(prepared.model, row)
                    fits.append(_fit(prepared, problem, run, rng))
        return Draws.stack(fits)

    return sample


def _fit(
    prepared: _Prepared, problem: Problem, run: Run, rng: np.random.Generator
) -> tuple[Array, Array | None]:
    values = np.empty((run.chains * run.draws, problem.size))
    diverging = np.empty(run.chains * run.draws, dtype=bool)
    try:
        for index, (point, diverged) in enumerate(prepared.chains(run, rng)):
            values[index] = prepared.values(point)
            diverging[index] = diverged
    except SamplingError:
        return failed_fit(problem, run)
    return values.reshape(run.chains, run.draws, -1), diverging.reshape(run.chains, run.draws)


def _starter(model: pm.Model) -> Callable[[np.random.Generator], Point]:
    continuous = {model.values_to_rvs[value] for value in model.continuous_value_vars}
    jittered = make_initial_point_fn(model=model, jitter_rvs=continuous)
    log_density = model.compile_logp(mode="FAST_COMPILE")

    def start(rng: np.random.Generator) -> Point:
        for _ in range(_STARTS):
            point = jittered(new_seed(rng))
            if np.isfinite(log_density(point)):
                return point
        raise SamplingError("no starting point has a positive density")

    return start


def _stepping_chains(method: Callable[[], Step] | None, model: pm.Model) -> Chains:
    """PyMC assigns a method to each variable that the chosen one leaves."""
    chosen, assigned = assign_step_methods(model, method() if method else None)
    steps = instantiate_steppers(model, chosen, assigned)
    step = CompoundStep(steps) if isinstance(steps, list) else steps
    untuned = step.sampling_state
    start = _starter(model)

    def chains(run: Run, rng: np.random.Generator) -> Iterator[tuple[Point, bool]]:
        steps_a_fit = run.chains * (run.tune + run.draws)
        for _ in range(run.chains):
            step.sampling_state = untuned
            step.setup_chain(np.random.default_rng(new_seed(rng)), run.tune, run.draws)
            point = start(rng)
            for _ in pace.counted(range(run.tune), steps_a_fit):
                point, _ = step.step(point)
            step.stop_tuning()
            for _ in pace.counted(range(run.draws), steps_a_fit):
                point, statistics = step.step(point)
                yield point, any(each.get("diverging", False) for each in statistics)

    return chains


def _advi_chains(model: pm.Model) -> Chains:
    if model.discrete_value_vars:
        name = model.discrete_value_vars[0].name
        raise ValueError(f"pymc-advi cannot fit the discrete {name!r}: use the default sampler")
    inference = pm.ADVI()
    # Without the score, PyMC never advances its generator, and uses the same noise at every step.
    advance = inference.objective.step_function(score=True)
    (group,) = inference.approx.groups
    # What the optimiser updates: the approximation, its own running sums, and its generators.
    updated = [each.variable for each in advance.maker.inputs if each.update is not None]
    generators = [each for each in updated if isinstance(each.type, RandomType)]
    untrained = {each: each.get_value() for each in updated if each not in generators}

    def chains(run: Run, rng: np.random.Generator) -> Iterator[tuple[Point, bool]]:
        for variable, value in untrained.items():
            variable.set_value(copy.copy(value))
        reseed_rngs(generators, new_seed(rng))
        for _ in range(_ADVI_STEPS):
            advance()
        mean = group.params_dict["mu"].get_value()
        sd = np.logaddexp(0, group.params_dict["rho"].get_value())
        if not np.isfinite(mean + sd).all():
            raise SamplingError("the optimiser diverged")
        for flat in rng.normal(mean, sd, (run.chains * run.draws, mean.size)):
            places = group.ordering.values()
            yield {name: flat[place].reshape(shape) for name, place, shape, _ in places}, False

    return chains


# The samplers


def _by_policy(fit: Fit, prepare: Callable[[pm.Model], Chains], tune_factor: int = 1) -> Sample:
    each_fit = _compiled_each_fit(fit)
    once = _compiled_once(prepare)

    def sample(problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        chosen = once if problem.policy.compiles_pymc_once else each_fit
        return chosen(problem, run._replace(tune=run.tune * tune_factor), rng)

    return sample


def _stepping(method: Callable[[], Step], tune_factor: int = 1) -> Sample:
    def fit(run: Run, seed: int) -> xr.DataTree:
        return _mcmc(run, seed, step=method())

    return _by_policy(fit, partial(_stepping_chains, method), tune_factor)


# PyMC gives NUTS every variable that has a gradient, and the others a method that suits them.
nuts = _by_policy(partial(_mcmc, nuts_sampler="pymc"), partial(_stepping_chains, None))
hmc = _stepping(pm.HamiltonianMC)
slice_sampler = _stepping(pm.Slice)
# Random walks rescale their proposals only every 100 steps, so they need a longer warm-up.
metropolis = _stepping(pm.Metropolis, tune_factor=4)
de_metropolis_z = _stepping(pm.DEMetropolisZ, tune_factor=8)
smc = _compiled_each_fit(_smc)
advi = _by_policy(_advi, _advi_chains)
