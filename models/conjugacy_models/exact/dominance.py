"""Where in θ an estimator has a lower MSE than the MLE."""

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.exact.risk import risk_at
from conjugacy_models.numerics.arithmetic import find_roots


def beats_mle(model: ExactModel, estimator: str, n: int) -> list[tuple[float, float]]:
    likelihood, domain = model.likelihood, model.likelihood.domain
    linear = model.linear_form(estimator)

    def gain(theta: Array) -> Array:
        noise = likelihood.unit_variance(theta)
        if linear:  # the MSE difference times (n + strength)², in which nothing cancels
            return noise * linear.strength * (2 + linear.strength / n) - linear.pull(theta) ** 2
        difference = noise / n - risk_at(model, estimator, np.array([n]), theta).mse[0]
        return difference - 1e-9 * noise / n  # a tie within the sums' accuracy is no win

    grid = _search_grid(model, n)
    wins = gain(grid) > 0
    changes = np.flatnonzero(wins[:-1] != wins[1:])
    roots = find_roots(lambda theta, _: gain(theta), grid[changes], grid[changes + 1])
    ends = [domain.lower] * int(wins[0]) + roots.tolist() + [domain.upper] * int(wins[-1])
    return list(zip(ends[::2], ends[1::2], strict=True))


def _search_grid(model: ExactModel, n: int) -> Array:
    """θ values that are dense near the prior's centre and near the ends of θ's range."""
    prior, domain = model.prior, model.likelihood.domain
    centre = prior.median()
    noise = np.sqrt(model.likelihood.unit_variance(centre) / n)
    steps = (noise + prior.width(0.68) / 2) * np.sinh(np.linspace(-5, 5, 101))
    parts = [centre + steps, np.nan_to_num([prior.mean(), prior.mode()], nan=float(centre))]
    if any(domain.bounded):
        parts.append(domain.constrain(np.linspace(-25, 25 if domain.bounded[1] else 5, 151)))
    return np.unique(np.clip(np.concatenate(parts), domain.lower, domain.upper))
