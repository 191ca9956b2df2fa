"""The statistics behind `conjugacy`. Users import from `conjugacy`.

Start with `model.py`, which is all that a model offers, and one file of `families/`. A model's
measures go through a `Truth`, in `exact/truth.py`.
"""

from conjugacy_models.families.beta_bernoulli import BetaBernoulli
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.families.gamma_poisson import GammaPoisson
from conjugacy_models.families.normal_inverse_gamma import NormalInverseGamma
from conjugacy_models.families.normal_normal import NormalNormal

FAMILIES: dict[str, type[Conjugate]] = {
    family.name: family
    for family in (NormalNormal, BetaBernoulli, GammaPoisson, NormalInverseGamma)
}

__all__ = ["FAMILIES", "BetaBernoulli", "GammaPoisson", "NormalInverseGamma", "NormalNormal"]
