"""The priors that the flags of `conjugacy sweep` state, with defaults for what they leave out."""

from collections.abc import Sequence
from typing import NamedTuple

from conjugacy import priors
from conjugacy.cli.flags import Options, take
from conjugacy.cli.model_flags import NOISE, PARAMETERS
from conjugacy.pages.numbers import digits_to_tell_apart
from conjugacy.sweeping.for_families.grid import NamedModel, default_thetas
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.model import Model
from conjugacy_models.options import option_list

_DEFAULT_STRENGTHS = [1.0, 4.0, 16.0, 64.0]
# A stated prior's default values of θ are its quantiles at this strength, whatever its own is.
_STRENGTH_FOR_THETAS = 4


class SweptPriors(NamedTuple):
    models: list[NamedModel]
    strengths: list[float] | None
    """None if each model has its strength already."""
    default_thetas: dict[str, Sequence[float]]
    truth: Model | None
    noise_sd: float | None
    """The true one, for a family that does not know it."""


def take_priors(options: Options, family_names: Sequence[str]) -> SweptPriors:
    """Remove the flags for the priors and the truth, and return what they state."""
    strengths = options.pop("strength", None)
    weights = options.pop("robust_weight", None)
    families = [priors.family_named(name) for name in family_names]
    noise_sd = None
    if all(family.likelihood_type.has_unknown_noise for family in families):
        noise_sd = options.pop("noise_sd", None)
    given = take(options, PARAMETERS)
    truth = take(options, ("truth_mean", "truth_strength"))
    several_families = len(family_names) > 1
    if several_families and (truth or _states_strength(given)):
        raise ValueError(f"choose a --model to go with {option_list([*given, *truth])}")
    if strengths is None and not _states_strength(given):
        strengths = _DEFAULT_STRENGTHS

    models = []
    thetas: dict[str, Sequence[float]] = {}
    for family in families:
        own = _without_others_noise(family, given) if several_families else given
        model = _with_defaults(family, own)
        if weights:
            models.extend(_robust_priors(model, strengths, weights))
        else:
            models.append(NamedModel(model.label, model))
        if given:
            thetas[family.name] = default_thetas(model.with_strength(_STRENGTH_FOR_THETAS))
        else:
            thetas[family.name] = family.sweep_defaults.theta
    swept_strengths = None if weights else strengths
    return SweptPriors(models, swept_strengths, thetas, _true_model(model, truth), noise_sd)


def _states_strength(given: Options) -> bool:
    """Whether the flags say more of the prior than its mean."""
    return bool(set(given) - NOISE - {"prior_mean"})


def _without_others_noise(family: type[Conjugate], given: Options) -> Options:
    foreign = NOISE - set(priors.likelihood_parameters(family))
    return {name: value for name, value in given.items() if name not in foreign}


def _with_defaults(family: type[Conjugate], given: Options) -> Conjugate:
    parameters = dict(family.sweep_defaults.likelihood)
    if not _states_strength(given):
        parameters["prior_mean"] = family.sweep_defaults.prior_mean
        parameters["strength"] = 1.0  # the sweep then sets each strength in turn
    return priors.build_model(family, parameters | given)


def _robust_priors(
    model: Conjugate, strengths: list[float] | None, weights: list[float]
) -> list[NamedModel]:
    bases = [model]
    if strengths:
        bases = [model.with_strength(strength) for strength in dict.fromkeys(strengths)]
    digits = max(
        digits_to_tell_apart([base.strength for base in bases], 6), digits_to_tell_apart(weights, 6)
    )
    named = []
    for base in bases:
        for weight in dict.fromkeys(weights):
            name = f"strength {base.strength:.{digits}g}, robust weight {weight:.{digits}g}"
            prior: Model = base.robustify(weight) if weight else base
            named.append(NamedModel(name, prior))
    return named


def _true_model(model: Conjugate, truth: Options) -> Model | None:
    if not truth:
        return None
    if len(truth) < 2:
        raise ValueError("give both --truth-mean and --truth-strength")
    noise = vars(model.likelihood)
    return model.from_strength(truth["truth_mean"], truth["truth_strength"], **noise)
