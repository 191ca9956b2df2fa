"""With an unknown sd each arm has two statistics and no one boundary, so trials are simulated."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from conjugacy_models import checks
from conjugacy_models.checks import Array
from conjugacy_models.designs.boundary import Scenarios, Sizes
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.exact.contrasts import Pairs
from conjugacy_models.exact.unknown_sd import UnknownSdModel, simulate_sample

DEFAULT_REPLICATIONS = 10_000
MAX_REPLICATIONS = 10_000_000

_TOLERANCE = 1e-5  # in a posterior probability, and far below the Monte Carlo error


class Simulation(NamedTuple):
    replications: int
    seed: int

    @classmethod
    def checked(cls, replications: int, seed: int) -> Self:
        return cls(
            checks.count("replications", replications, 2, MAX_REPLICATIONS), checks.seed(seed)
        )

    def error_of(self, rates: Array) -> Array:
        """The Monte Carlo standard error. A rate that came out as 0 or 1 still has some."""
        one = 1 / self.replications
        inside = np.clip(rates, one, 1 - one)
        return np.sqrt(inside * (1 - inside) * one)


class UnknownSdArms(NamedTuple):
    control: UnknownSdModel
    treatment: UnknownSdModel
    noise_sd: float
    """The true sd of one observation, in both arms."""
    simulation: Simulation

    def chance_above(self, n: Sizes, scenarios: Scenarios, levels: Sequence[float]) -> Array:
        """How often P(effect > gap | data) is above each level: (level, scenario)."""
        found = np.empty((len(levels), scenarios.gap.size))
        for index, gap in enumerate(scenarios.gap):
            # Every scenario has the same random numbers, so that differences are precise.
            streams = np.random.default_rng(self.simulation.seed).spawn(2)
            control = self._posteriors(
                self.control, n.control, scenarios.control[index], streams[0]
            )
            treatment = self._posteriors(
                self.treatment, n.treatment, scenarios.treatment[index], streams[1]
            )
            above = _prob_above(control, treatment, gap)
            found[:, index] = [np.mean(above > level) for level in levels]
        return found

    def _posteriors(
        self, model: UnknownSdModel, n: float, theta: float, rng: np.random.Generator
    ) -> StudentT:
        thetas = np.full(self.simulation.replications, theta)
        return model.update(simulate_sample(rng, int(n), thetas, self.noise_sd))


def _prob_above(control: StudentT, treatment: StudentT, gap: float) -> Array:
    """In units of its own centre and scale, the control's posterior is the same in every trial."""
    control_df, control_centre, control_scale = control.parameters
    treatment_df, treatment_centre, treatment_scale = treatment.parameters
    centres = (treatment_centre - control_centre - gap) / control_scale
    scales = treatment_scale / control_scale
    pairs = Pairs(
        distributions=lambda some: StudentT(
            treatment_df[0], centres[some, None], scales[some, None]
        ),
        count=centres.size,
        control=StudentT(control_df[0], np.zeros((1, 1)), np.ones((1, 1))),
        node_weights=np.ones(1),
        tolerance=_TOLERANCE,
    )
    return pairs.prob_above()
