"""A random operation's draws, with no loop in Python over the rows of its batch.

PyTensor draws from three distributions one row at a time. The functions here take the same numbers
from the generator, for all the rows at once.
"""

from collections.abc import Sequence

import numpy as np
from pytensor.tensor.random.basic import CategoricalRV, DirichletRV, MultinomialRV
from pytensor.tensor.random.op import RandomVariable

from conjugacy_models.checks import Array

_MOST_CATEGORIES = 1000  # beyond this, a search in each row beats a pass for each category
_LEAST_CONCENTRATION = 0.1  # below this, all of a row's Gamma draws may underflow


def draw(
    op: RandomVariable, rng: np.random.Generator, parameters: Sequence[Array], size: tuple[int, ...]
) -> Array:
    if type(op) is MultinomialRV:
        trials, chances = parameters
        return rng.multinomial(trials, chances, size)
    if type(op) is CategoricalRV and parameters[0].shape[-1] <= _MOST_CATEGORIES:
        return _categorical(rng, parameters[0], size)
    if type(op) is DirichletRV and (parameters[0].max(axis=-1) >= _LEAST_CONCENTRATION).all():
        return _dirichlet(rng, parameters[0], size)
    return np.asarray(op.rng_fn(rng, *parameters, size))


def _categorical(rng: np.random.Generator, chances: Array, size: tuple[int, ...]) -> Array:
    uniform = rng.uniform(size=size)
    categories = np.zeros(size, dtype=int)
    for boundary in np.moveaxis(chances.cumsum(axis=-1), -1, 0):
        categories += boundary < uniform
    return categories


def _dirichlet(rng: np.random.Generator, concentrations: Array, size: tuple[int, ...]) -> Array:
    gammas = rng.standard_gamma(concentrations, (*size, concentrations.shape[-1]))
    return gammas / gammas.sum(axis=-1, keepdims=True)
