"""Types that several jobs' signatures share."""

from typing import Protocol

from numpy.typing import ArrayLike

from conjugacy_models.targets.base import Target


class SamplerFunction(Protocol):
    """Your own sampler: `function(target, *, chains, draws, seed)`.

    It returns draws of θ with shape (chains, draws, target.dim).
    """

    def __call__(self, target: Target, /, *, chains: int, draws: int, seed: int) -> ArrayLike: ...
