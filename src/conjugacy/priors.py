"""Options by the names of their flags, and the model that they state."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from conjugacy_models import FAMILIES, checks
from conjugacy_models.families.conjugate import Conjugate

PRIOR_OPTIONS = {
    "prior_mean": "the prior mean of θ",
    "strength": "how many observations the prior is worth",
    "prior_range": "LOWER,UPPER: the prior's central 95%",
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def flags(names: Any) -> str:
    return " and ".join(map(flag, names))


def take(options: dict[str, Any], names: Any) -> dict[str, Any]:
    """Remove these options, and return those that were there."""
    return {name: options.pop(name) for name in list(options) if name in names}


def family_named(name: Any) -> type[Conjugate]:
    return FAMILIES[checks.choice("model", name, FAMILIES)]


def likelihood_parameters(family: type[Conjugate]) -> list[str]:
    return [declared.name for declared in fields(family.likelihood_type)]


def prior_parameters(family: type[Conjugate]) -> list[str]:
    return [d.name for d in fields(family) if d.name not in likelihood_parameters(family)]


def build_model(family: type[Conjugate], options: Mapping[str, Any]) -> Conjugate:
    """The prior is given by its parameters, by its mean and strength, or by a 95% range."""
    likelihood = {name: options[name] for name in likelihood_parameters(family) if name in options}
    if missing := [name for name in likelihood_parameters(family) if name not in likelihood]:
        raise ValueError(f"{family.name} needs {flags(missing)}")
    given = set(options) - set(likelihood)
    if given == set(prior_parameters(family)):
        return family(**options)
    if given == {"prior_mean", "strength"}:
        return family.from_strength(options["prior_mean"], options["strength"], **likelihood)
    if given == {"prior_range"}:
        ends = checks.finite("prior_range", options["prior_range"])
        if ends.shape != (2,):
            raise ValueError(f"prior_range must be two numbers, got {options['prior_range']!r}")
        return family.from_range(*ends, **likelihood)
    raise ValueError(
        f"state the {family.name} prior in one way: {flags(prior_parameters(family))}; or "
        "--prior-mean and --strength; or --prior-range. Got "
        f"{flags(sorted(given)) or 'none of them'}"
    )
