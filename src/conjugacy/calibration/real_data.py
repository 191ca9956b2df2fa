"""True values from the posterior, where a failed fit is a finding and not an error."""

from typing import NamedTuple

import numpy as np

from conjugacy.sampling.convergence import fit_all
from conjugacy.user_models.simulation import Simulated
from conjugacy.user_models.sources import FromPosterior, Source


class Truths(NamedTuple):
    drawn: Simulated
    is_sound: bool
    """False if they come from a fit that did not converge."""


class FromAnyPosteriorFit(FromPosterior):
    def draw_judged(self, count: int, rng: np.random.Generator) -> Truths:
        fits = fit_all(self._fitting.problem(), self._mcmc, rng, keep=1)
        layout = self._fitting.layout
        draws = fits.kept[0].reshape(-1, layout.size)
        evenly = np.linspace(0, len(draws), count, endpoint=False).astype(int)
        drawn = self._simulator.draw_given(layout.split(draws[evenly]), rng)
        return Truths(drawn, bool(fits.converged[0]))


def draw_truths(source: Source, count: int, rng: np.random.Generator) -> Truths:
    if isinstance(source, FromAnyPosteriorFit):
        return source.draw_judged(count, rng)
    return Truths(source.draw(count, rng), is_sound=True)
