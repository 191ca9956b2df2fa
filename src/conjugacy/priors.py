"""A family's named parameters, and the model that they state."""

from collections.abc import Mapping
from dataclasses import fields

from conjugacy_models import FAMILIES, checks
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.options import option, option_list

type Parameters = Mapping[str, object]
"""Values by the names of the parameters, not yet checked."""

SHARED_PARAMETERS = ("prior_mean", "strength", "prior_range")
"""These state a prior in any family."""


def family_named(name: str) -> type[Conjugate]:
    return FAMILIES[checks.choice("model", name, FAMILIES)]


def likelihood_parameters(family: type[Conjugate]) -> list[str]:
    return [declared.name for declared in fields(family.likelihood_type)]


def prior_parameters(family: type[Conjugate]) -> list[str]:
    of_likelihood = likelihood_parameters(family)
    return [declared.name for declared in fields(family) if declared.name not in of_likelihood]


def build_model(family: type[Conjugate], parameters: Parameters) -> Conjugate:
    """The prior is given by its parameters, by its mean and strength, or by a 95% range."""
    of_likelihood = likelihood_parameters(family)
    if missing := [name for name in of_likelihood if name not in parameters]:
        raise ValueError(f"{family.name} needs {option_list(missing)}")
    numbers = {
        name: checks.number(name, value)
        for name, value in parameters.items()
        if name != "prior_range"
    }
    noise = {name: numbers[name] for name in of_likelihood}
    stated = set(parameters) - set(noise)
    if stated == set(prior_parameters(family)):
        return family(**numbers)
    if stated == {"prior_mean", "strength"}:
        return family.from_strength(numbers["prior_mean"], numbers["strength"], **noise)
    if stated == {"prior_range"}:
        lower, upper = _two_ends(parameters["prior_range"])
        return family.from_range(lower, upper, **noise)
    ways = [prior_parameters(family), ["prior_mean", "strength"], ["prior_range"]]
    distinct_ways = dict.fromkeys(map(option_list, ways))
    raise ValueError(
        f"state the {family.name} prior in one way: {'; or '.join(distinct_ways)}. "
        f"Got {option_list(sorted(stated)) or 'none of them'}"
    )


def _two_ends(given: object) -> list[float]:
    ends = checks.finite("prior_range", given)
    if ends.shape != (2,):
        raise ValueError(f"{option('prior_range')} must be two numbers, got {given!r}")
    return [float(end) for end in ends]
