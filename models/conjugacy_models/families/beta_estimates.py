"""The Beta–Bernoulli estimates, to more digits than one float holds.

Under a strong prior or near θ = 1, the estimates from different data differ by less than a float
resolves, and their variance would be lost in rounding.
"""

import numpy as np
import scipy

from conjugacy_models.checks import Array, Floats
from conjugacy_models.distributions.beta import Beta
from conjugacy_models.likelihood import Data
from conjugacy_models.model import SplitEstimate
from conjugacy_models.numerics.arithmetic import minus_product

_SERIES_FROM = 1e4


def surplus(a: Floats, b: Floats, theta: Floats) -> Array:
    """a − (a + b)·θ, without cancellation."""
    return minus_product(a, (a, theta), (b, theta))


def split_estimate(estimator: str, prior: Beta, data: Data, posterior: Beta) -> SplitEstimate:
    """Measure from the nearer end of the range if a shape is small, and otherwise from the mean."""
    a, b = posterior.parameters
    small = np.minimum(a, b) < _SERIES_FROM
    nearer_one = a > b
    turned_to_zero = Beta(np.minimum(a, b)[small], np.maximum(a, b)[small])

    mean = posterior.mean()
    from_prior = surplus(prior.alpha, prior.beta, mean)
    from_data = surplus(data.statistic, data.n - data.statistic, mean)
    rest = np.array((from_prior + from_data) / (a + b))  # what rounding took from the mean

    if estimator == "posterior_mean":
        from_end = turned_to_zero.mean()
    elif estimator == "map":
        from_end = turned_to_zero.mode()
        rest += (a - b) / (a + b) / np.where(small, 1, a + b - 2)
    else:
        from_end = scipy.special.betaincinv(turned_to_zero.alpha, turned_to_zero.beta, 0.5)
        from_end[from_end < 1e-300] = 0  # SciPy returns the least float in place of 0
        rest += _median_minus_mean(a, b)

    rest[small] = np.where(nearer_one[small], -from_end, from_end)
    end = np.where(nearer_one, 1.0, 0.0)
    return SplitEstimate(np.where(small, end, mean), rest)


def _median_minus_mean(a: Array, b: Array) -> Array:
    """An asymptotic series for large shapes, which extends Kerman's (a − ⅓)/(a + b − ⅔)."""
    total = a + b
    p = a / total
    q = b / total
    first = 8 / 405 * (q / a - p / b + (q - 0.5) / total)
    second = 184 / 25515 * (q / a**2 - p / b**2)
    return ((p - q) / 3 + first + second) / (total - 2 / 3)
