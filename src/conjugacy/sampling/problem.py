"""What a sampler is given, and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from conjugacy.sampling.policies import REGULAR, Policy
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data
from conjugacy_models.model import Model
from conjugacy_models.targets.base import ScalarTarget, Target

if TYPE_CHECKING:
    import pymc as pm


_VALUES_AT_ONCE = 2**24
_MOST_AT_ONCE = 256


@dataclass(frozen=True)
class Problem:
    """One PyMC model, to be fitted once for each row of its `pm.Data` inputs."""

    build: Callable[[], "pm.Model"]
    structure: str | None = None
    """Problems with the same structure share compiled code."""
    inputs: Mapping[str, Array] = field(default_factory=dict)
    fits: int = 1
    variables: tuple[str, ...] = ("theta",)
    unimodal: bool = True
    target: Callable[[Mapping[str, Array]], Target] | None = None
    """From one row of inputs, for samplers that take a NumPy density."""
    size: int = 1
    """How many numbers the variables hold in all, which sets the memory that draws need."""
    policy: Policy = REGULAR
    wanted: Array | None = None
    """The places of the values that the user asked for, if those are not all."""

    @classmethod
    def of_data(
        cls, model: Model, data: Data, variables: tuple[str, ...] | None = None
    ) -> "Problem":
        """A fit for each data set. Either all of them are empty, or none is.

        The draws are of all the model's unknowns, unless `variables` names some.
        """
        variables = variables or model.likelihood.unknowns
        flat = type(data)(*(np.ravel(array).astype(float) for array in np.broadcast_arrays(*data)))
        first = type(data)(*(column[0] for column in flat))
        inputs = {
            name: np.broadcast_to(value, (flat.n.size, *np.shape(value)))
            for name, value in model.pymc_inputs().items()
        }
        observed = bool(first.n > 0)
        if observed:
            inputs |= flat._asdict()

        def target(row: Mapping[str, Array]) -> Target:
            given = Data(*(np.asarray(row.get(name, 0.0)) for name in Data._fields))
            return ScalarTarget(model.prior_name, model, given)

        return cls(
            build=lambda: model.pymc_given(first),
            structure=f"{model.pymc_structure}, observed={observed}, variables={variables}",
            inputs=inputs,
            fits=flat.n.size,
            variables=variables,
            unimodal=model.unimodal,
            target=None if model.likelihood.has_unknown_noise else target,
            size=len(variables),
        )

    @classmethod
    def of_target(cls, target: Target) -> "Problem":
        if isinstance(target, ScalarTarget):
            return replace(cls.of_data(target.source, target.data), target=lambda _: target)
        policy = REGULAR._replace(centres_effects=True)
        return cls(build=target.build, target=lambda _: target, policy=policy)

    def take(self, index: Array | slice) -> "Problem":
        inputs = {name: values[index] for name, values in self.inputs.items()}
        return replace(self, inputs=inputs, fits=np.arange(self.fits)[index].size)

    def rows(self) -> list[dict[str, Array]]:
        return [
            {name: np.array(values[i]) for name, values in self.inputs.items()}
            for i in range(self.fits)
        ]

    def targets(self) -> list[Target]:
        if self.target is None:
            raise ValueError("this model has no NumPy density: choose a PyMC or JAX sampler")
        return [self.target(row) for row in self.rows()]


class Run(NamedTuple):
    chains: int
    tune: int
    draws: int
    attempt: int = 0
    """How often these fits have failed to converge already."""
    earlier: tuple["Earlier", ...] = ()
    """For each fit, if the sampler can go on from its last attempt."""


class Draws(NamedTuple):
    values: Array  # (fit, chain, draw, dim)
    diverging: Array  # (fit, chain, draw)
    ends: Sequence[object] = ()
    """For each fit, whatever the sampler needs in order to go on."""
    several_modes: Array | bool = False
    """For each fit, if the sampler looks for modes."""
    in_doubt: Array | bool = False
    """With shape (fit, dim): the values that differ between modes of unknown weight."""

    @classmethod
    def stack(cls, fits: Sequence[tuple[ArrayLike, ArrayLike | None]]) -> "Draws":
        """From each fit's draws and, if the sampler has them, its divergences."""
        values = np.array([np.atleast_3d(draws) for draws, _ in fits], dtype=float)
        none = np.zeros(values.shape[1:3], dtype=bool)
        return cls(values, np.array([none if flags is None else flags for _, flags in fits]))


class Earlier(NamedTuple):
    """One fit's last attempt."""

    end: object
    values: Array  # (chain, draw, dim)
    diverging: Array  # (chain, draw)
    is_sound: bool
    """Whether its draws are worth keeping, and were only too few."""


class Sample(Protocol):
    def __call__(self, problem: Problem, run: Run, rng: np.random.Generator) -> Draws: ...


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def fits_at_once(size: int, run: Run) -> int:
    """How many fits' draws to hold at a time. It is a power of two, as batches' widths are."""
    room = _VALUES_AT_ONCE // (size * run.chains * run.draws)
    return 2 ** int(np.log2(np.clip(room, 1, _MOST_AT_ONCE)))
