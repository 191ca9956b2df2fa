"""Whether Normal data are at odds with a prior on their mean and their sd.

The sd is judged by itself, and the mean given the sd (Evans and Moshonov 2006). Under the prior
the two probabilities are independent and uniform, and a wrong guess at σ is not blamed on θ.
"""

import numpy as np
import scipy

from conjugacy_models.checks import Array
from conjugacy_models.distributions.beta import Beta
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.exact.unknown_sd import UnknownSdModel
from conjugacy_models.likelihood import Sample
from conjugacy_models.numerics.roots import solve_increasing

_TINY = 1e-300


def predicted_mean(model: UnknownSdModel, data: Sample) -> StudentT:
    """What the prior predicts of each data set's mean, once its scatter is known."""
    df = model.noise_strength + data.n - 1
    variance = (model.noise_strength * model.prior_noise_sd**2 + data.scatter) / df
    return StudentT(df, model.prior_mean, np.sqrt(variance * (1 / model.strength + 1 / data.n)))


def surprise_of_sd(model: UnknownSdModel, data: Sample) -> Array:
    """The prior's probability of a log sd no more probable than each of these (Box 1980).

    Equal tails would condemn a vague prior, nearly all of which lies above any real sd.
    """
    from_data = (data.n - 1) / 2
    from_prior = model.noise_strength / 2
    # This is the distribution of log(scatter / the prior's sum of squares).
    predicted = Beta(from_data, from_prior)
    squares = model.noise_strength * model.prior_noise_sd**2
    seen = np.log(np.maximum(data.scatter / squares, _TINY))
    peak = np.log(from_data / from_prior)
    other_side = np.where(seen > peak, -1, 1)
    height = predicted.log_density(seen)

    def fall_below_height(distance: Array, index: Array) -> Array:
        point = peak[index] + other_side[index] * np.maximum(distance, 0)
        fall = height[index] - predicted.take(index).log_density(point)
        return fall + np.minimum(distance, 0)

    distance = solve_increasing(fall_below_height, np.abs(seen - peak), np.ones(seen.shape))
    low, high = np.sort([seen, peak + other_side * distance], axis=0)
    below = scipy.special.ndtr(predicted.to_normal(low))
    above = scipy.special.ndtr(-predicted.to_normal(high))
    return np.minimum(below + above, 1)
