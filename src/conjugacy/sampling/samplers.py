"""Samplers by name, shared by `sweep`, `fit` and `validate`."""

import threading
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import NamedTuple, Protocol, cast, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from conjugacy.sampling import pace
from conjugacy.sampling.problem import Draws, Problem, Run, Sample, new_seed
from conjugacy.sampling.runtime import load_jax, running_jax, stopping_at_ctrl_c
from conjugacy_models.checks import Array
from conjugacy_models.targets.base import Target
from conjugacy_models.user_code import UserFunction, import_named, name_of


class Entry(NamedTuple):
    module: str
    """Within this package. It is imported when first used."""
    function: str
    batch: int = 4
    """Fits a task: enough to be efficient, few enough that little is lost with it."""
    extra: str | None = None
    threads: bool = False
    """Whether several threads can run it at once, and gain by it."""
    needs_jax: bool = False
    takes_target: bool = False
    """Whether it calls a target's density, which is JAX's wherever JAX can run the model."""


SAMPLERS = {
    "batched": Entry("hmc.sampler", "sample", batch=512, threads=True, needs_jax=True),
    "pymc-nuts": Entry("backends.pymc", "nuts"),
    "nutpie": Entry("backends.nutpie", "sample", batch=32, extra="nutpie"),
    "numpyro": Entry(
        "backends.jax_nuts", "numpyro_nuts", batch=32, extra="numpyro", needs_jax=True
    ),
    "blackjax": Entry("backends.jax_nuts", "blackjax_nuts", batch=32, needs_jax=True),
    "pymc-hmc": Entry("backends.pymc", "hmc"),
    "pymc-metropolis": Entry("backends.pymc", "metropolis"),
    "pymc-slice": Entry("backends.pymc", "slice_sampler"),
    "pymc-demetropolisz": Entry("backends.pymc", "de_metropolis_z"),
    "pymc-smc": Entry("backends.pymc", "smc"),
    "pymc-advi": Entry("backends.pymc", "advi"),
    "emcee": Entry("backends.emcee", "sample", extra="emcee", takes_target=True),
}

_UNLISTED = {
    "pymc": Entry("backends.pymc", "nuts"),
}

_ONE_AT_A_TIME = threading.RLock()


def require_extra(extra: str, module: str) -> None:
    if find_spec(module) is None:
        raise ValueError(
            f"{module} is not installed. In the project's folder, run: "
            f'pip install ".[{extra}]" (or: uv sync --extra {extra})'
        )


@dataclass(frozen=True)
class Sampler:
    """A registered sampler, or a user's `function(target, *, chains, draws, seed)`."""

    name: str
    function: Callable[..., object] | None = None

    @classmethod
    def resolve(cls, sampler: object) -> "Sampler":
        """From a name, a "module:function" path or a callable."""
        if callable(sampler):
            return cls(name_of(sampler), sampler)
        if isinstance(sampler, str) and ":" in sampler:
            return cls(sampler, _import_function(sampler))
        if not isinstance(sampler, str) or sampler not in SAMPLERS:
            raise ValueError(
                f"sampler must be a function, module:function, or one of {', '.join(SAMPLERS)}; "
                f"got {sampler!r}"
            )
        if extra := SAMPLERS[sampler].extra:
            require_extra(extra, extra)
        return cls(sampler)

    @property
    def entry(self) -> Entry:
        if self.function:
            return Entry("", "", takes_target=True)
        return (SAMPLERS | _UNLISTED)[self.name]

    def fingerprint(self) -> str:
        if self.function is None:
            return self.name
        return UserFunction("the sampler", self.function).fingerprint

    def sample(self, problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        turn = nullcontext() if self.entry.threads else _ONE_AT_A_TIME
        place = running_jax(problem) if self.entry.needs_jax else nullcontext()
        with turn, stopping_at_ctrl_c(), place:
            return self._sample(problem, run, rng)

    def _sample(self, problem: Problem, run: Run, rng: np.random.Generator) -> Draws:
        if self.function is None:
            draws = _registered(self.entry)(problem, run, rng)
        else:
            fits = []
            for target in pace.counted(problem.targets()):
                seed = new_seed(rng)
                drawn = self.function(target, chains=run.chains, draws=run.draws, seed=seed)
                fits.append((_checked_draws(drawn, target, run), None))
            draws = Draws.stack(fits)
        if draws.values.shape[-1] < problem.size:
            # A sampler that sees only a target draws only the free variables.
            targets = cast("list[NamedTarget]", problem.targets())
            whole = [each.complete(own) for each, own in zip(targets, draws.values, strict=True)]
            return draws._replace(values=np.array(whole))
        return draws


@runtime_checkable
class NamedTarget(Protocol):
    """The target of a user's model, which has named variables."""

    @property
    def size(self) -> int: ...

    def flatten(self, draws: object) -> Array: ...

    def complete(self, draws: Array) -> Array: ...


def _checked_draws(drawn: object, target: Target, run: Run) -> Array:
    if isinstance(target, NamedTarget):
        values = target.flatten(drawn)
        axes, wanted = "(chains, draws, size)", (run.chains, run.draws, target.size)
    else:
        values = np.asarray(drawn, dtype=float)
        axes, wanted = "(chains, draws, dim)", (run.chains, run.draws, target.dim)
    if values.shape != wanted:
        raise WrongShapeError(f"draws have shape {values.shape}, not {axes} = {wanted}")
    return values


PYMC_DEFAULT = Sampler("pymc")
"""The step method that PyMC assigns to each variable, for models that JAX cannot run."""


class WrongShapeError(ValueError):
    pass


def _registered(entry: Entry) -> Sample:
    load_jax()
    return getattr(import_module(f"conjugacy.sampling.{entry.module}"), entry.function)


def _import_function(path: str) -> Callable[..., object]:
    function = import_named("sampler", path)
    if not callable(function):
        raise ValueError(f"sampler {path!r} is not a function")
    return function


class SamplerFunction(Protocol):
    """Your own sampler: `function(target, *, chains, draws, seed)`.

    It returns draws of θ with shape (chains, draws, target.dim).
    """

    def __call__(self, target: Target, /, *, chains: int, draws: int, seed: int) -> ArrayLike: ...
