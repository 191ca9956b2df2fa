"""A source of true values and data, as a sweep's `Process`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from conjugacy.pymc_models.evaluation import run
from conjugacy.pymc_models.model import UserModel
from conjugacy.pymc_models.sources import Source
from conjugacy.sweeping import moments
from conjugacy.sweeping.moments import SimulatedFigure
from conjugacy.sweeping.protocols import Process, Replications, TrueValues
from conjugacy_models.checks import Array

_MOST_PRIOR_DRAWS = 200_000
_FEWEST_PRIOR_DRAWS = 10_000
_MOST_PRIOR_VALUES = 10**7
_TAIL_DRAWS = 400
_LEAST_TAIL_INDEX = 2.5  # the variance is finite above 2, and the estimate is good to 5%


@dataclass(frozen=True)
class ModelProcess(Process):
    source: Source
    own_prior: UserModel | None = None
    """The fitted model, if the true values come from its prior and shrinkage is wanted."""

    @property
    def user_code(self) -> tuple[str, ...]:
        return self.source.user_code

    @property
    def block(self) -> int:
        return self.source.block

    @cached_property
    def fixed_values(self) -> Mapping[str, float]:
        values = zip(self.source.layout.labels, self.source.fixed.tolist(), strict=True)
        return {label: value for label, value in values if not np.isnan(value)}

    def simulate(self, rng: np.random.Generator, size: int) -> Replications:
        layout = self.source.layout
        drawn = self.source.draw(size, rng)
        columns = zip(layout.labels, layout.flatten(drawn.values).T, strict=True)
        return Replications(drawn.data, {label: TrueValues.of(values) for label, values in columns})

    def prior_variances(self, rng: np.random.Generator) -> dict[str, SimulatedFigure]:
        """From many more draws than there are replications, since they need no data or fit."""
        user = self.own_prior
        if user is None:
            return {}
        layout = self.source.layout
        count = int(
            np.clip(_MOST_PRIOR_VALUES // layout.size, _FEWEST_PRIOR_DRAWS, _MOST_PRIOR_DRAWS)
        )
        if user.holds_user_code:  # which runs for one draw at a time
            count = _FEWEST_PRIOR_DRAWS
        drawn = run({name: user.pymc[name] for name in layout.names}, {}, count, rng)
        variances = {}
        for variable in layout.variables:
            columns = drawn.pop(variable.name).reshape(count, -1).T
            for label, values in zip(variable.labels, columns, strict=True):
                if variance := finite_variance(values.astype(float)):
                    variances[label] = variance
        return variances


def finite_variance(draws: Array) -> SimulatedFigure | None:
    """None if the variance is 0, or if the tails are too heavy for it to exist or to be found."""
    if not np.isfinite(draws).all() or np.ptp(draws) <= 1e-12 * np.abs(draws).max():
        return None
    distances = np.abs(draws - np.median(draws))
    furthest = np.partition(distances, -_TAIL_DRAWS - 1)[-_TAIL_DRAWS - 1 :]
    furthest = furthest[furthest > 0]  # a discrete quantity may mostly equal its median
    inverse_tail_index = np.log(furthest / furthest.min()).mean()  # Hill (1975)
    if inverse_tail_index > 1 / _LEAST_TAIL_INDEX:
        return None
    found = moments.moments_of(draws)
    if moments.is_dominated(found, about=found.mean):
        return None
    return moments.variance(found)
