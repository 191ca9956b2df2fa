"""Where in θ an estimator has a lower MSE than the MLE."""

import numpy as np

from conjugacy_models.checks import Array
from conjugacy_models.exact.protocols import ExactModel, robust_sd
from conjugacy_models.exact.risk import risk_at
from conjugacy_models.numerics.roots import find_roots

_TIE = 1e-9  # a relative gain that is within the accuracy of the sums, and so is no win


def beats_mle(model: ExactModel, estimator: str, n: float) -> list[tuple[float, float]]:
    """The lower and upper end of each range of θ in which the estimator wins."""
    likelihood = model.likelihood
    linear = model.linear_form(estimator)

    def gain(theta: Array) -> Array:
        noise = likelihood.unit_variance(theta)
        if linear:  # the MSE difference times (n + strength)², in which nothing cancels
            return noise * linear.strength * (2 + linear.strength / n) - linear.pull(theta) ** 2
        mle_mse = noise / n
        own_mse = risk_at(model, estimator, np.array([n]), theta).mse[0]
        return mle_mse - own_mse - _TIE * mle_mse

    grid = _search_grid(model, n)
    wins = gain(grid) > 0
    changes = np.flatnonzero(wins[:-1] != wins[1:])
    ends = find_roots(lambda theta, _: gain(theta), grid[changes], grid[changes + 1]).tolist()
    if wins[0]:
        ends.insert(0, likelihood.domain.lower)
    if wins[-1]:
        ends.append(likelihood.domain.upper)
    return list(zip(ends[::2], ends[1::2], strict=True))


def _search_grid(model: ExactModel, n: float) -> Array:
    """θ values that are dense near the prior's centre and near the ends of θ's range."""
    prior = model.prior
    domain = model.likelihood.domain
    centre = prior.median()
    standard_error = np.sqrt(model.likelihood.unit_variance(centre) / n)
    steps = (standard_error + robust_sd(prior)) * np.sinh(np.linspace(-5, 5, 101))
    other_centres = np.nan_to_num([prior.mean(), prior.mode()], nan=float(centre))
    grid = np.r_[centre + steps, other_centres]
    has_lower, has_upper = domain.bounded
    if has_lower or has_upper:
        towards_ends = np.linspace(-25, 25 if has_upper else 5, 151)
        grid = np.r_[grid, domain.constrain(towards_ends)]
    return np.unique(np.clip(grid, domain.lower, domain.upper))
