"""A short repr for a distribution that has no parameters to name it by."""

import numpy as np

from conjugacy_models.distributions.base import Distribution


def summarise(distribution: Distribution) -> str:
    """Its mean and sd, or its shape if it is an array of distributions."""
    name = type(distribution).__name__
    mean = distribution.mean()
    if np.ndim(mean):
        return f"{name}(shape={mean.shape})"
    return f"{name}(mean={mean:.6g}, sd={distribution.std():.6g})"
