"""The public names of `conjugacy_models`, since a lazy stub can name only its own package."""

from conjugacy_models import BetaBernoulli, GammaPoisson, NormalInverseGamma, NormalNormal
from conjugacy_models.designs.effect import EffectDistribution
from conjugacy_models.designs.interim.rules import Above, Below, Hopeless
from conjugacy_models.designs.interim.sequential import Sequential
from conjugacy_models.designs.sizing import TwoArmSize
from conjugacy_models.designs.two_arm import TwoArm
from conjugacy_models.distributions.base import Distribution
from conjugacy_models.distributions.beta import Beta
from conjugacy_models.distributions.gamma import Gamma
from conjugacy_models.distributions.inverse_chi import InverseChi
from conjugacy_models.distributions.normal import Normal
from conjugacy_models.distributions.student import StudentT
from conjugacy_models.exact.best_prior import Choice, best_strength, best_weight
from conjugacy_models.exact.own_rules import Estimate
from conjugacy_models.exact.predictive import Predictive
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.model import Model
from conjugacy_models.priors.custom_prior import CustomPrior
from conjugacy_models.priors.mixture import Mixture
from conjugacy_models.targets.base import Target

__all__ = [
    "Above",
    "Below",
    "Beta",
    "BetaBernoulli",
    "Choice",
    "Conjugate",
    "CustomPrior",
    "Distribution",
    "EffectDistribution",
    "Estimate",
    "Gamma",
    "GammaPoisson",
    "Hopeless",
    "InverseChi",
    "Mixture",
    "Model",
    "Normal",
    "NormalInverseGamma",
    "NormalNormal",
    "Predictive",
    "Sequential",
    "StudentT",
    "Target",
    "TwoArm",
    "TwoArmSize",
    "best_strength",
    "best_weight",
]
