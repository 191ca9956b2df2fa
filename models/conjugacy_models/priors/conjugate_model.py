"""What the priors of this folder need to know of a conjugate model."""

from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

from conjugacy_models.checks import Tensor
from conjugacy_models.distributions.base import Parametric
from conjugacy_models.exact.protocols import ExactModel
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.options import option

if TYPE_CHECKING:
    import pymc as pm


@runtime_checkable
class ConjugateModel(ExactModel, Protocol):
    """A model such as `BetaBernoulli`, whose posterior is of the same family as its prior."""

    @property
    def family(self) -> str: ...

    @property
    def prior_name(self) -> str: ...

    @property
    def prior(self) -> Parametric: ...

    def update(self, data: Data) -> Parametric: ...

    def elir(self) -> float: ...

    @classmethod
    def from_strength(cls, prior_mean: float, strength: float) -> Self: ...

    def with_likelihood(self, likelihood: Likelihood) -> Self: ...

    def with_normal_prior(self, mean: float, sd: float) -> Self | None:
        """The same likelihood with this Normal prior, if that pair is conjugate."""

    def pymc_with_own_prior(self, **observed: Tensor) -> "pm.Model": ...

    def vague(self) -> Self:
        """The component that `robustify` adds."""


def check_takes_other_priors(model: ConjugateModel) -> None:
    """A mixture or a custom prior is on θ alone, so its likelihood must have no other unknown."""
    if model.likelihood.has_unknown_noise:
        raise ValueError(
            f"{model.family}, whose sd is unknown, takes no mixture or custom prior. A lower "
            f"{option('strength')} or {option('noise_strength')} makes its own more cautious"
        )


def vague_around[M: ConjugateModel](model: M, centre: float) -> M:
    """The vague component of this model's family, for a prior that is centred here."""
    return model.from_strength(centre, 1, **vars(model.likelihood)).vague()
