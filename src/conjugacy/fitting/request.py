"""From `fit`'s arguments to checked data and a model."""

import os
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from conjugacy import priors
from conjugacy.fitting.comparisons import Comparison
from conjugacy.fitting.groups import Groups, choose_layout, crossed_name, read_groups
from conjugacy.fitting.notes import FitSettings
from conjugacy.reading.sources import Reading, Source
from conjugacy.reading.table import listing
from conjugacy.sampling.fits import Mcmc
from conjugacy.storage.folder import digest
from conjugacy_models import NormalInverseGamma, checks
from conjugacy_models.checks import Array
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.families.flat import NO_NOISE_PRIOR, ImproperPrior, flat_prior
from conjugacy_models.likelihood import Data, Likelihood, Sample
from conjugacy_models.model import Model
from conjugacy_models.options import option, option_list

_MOST_REFUSED = 5
_MOST_LISTED = 8


class DataOptions(NamedTuple):
    """What the user says about the data."""

    source: Source
    columns: Mapping[str, str]
    """The columns' names, by their roles, such as "trials"."""
    by: str | Sequence[str] | None
    success: str | None
    reading: Reading


class PriorOptions(NamedTuple):
    """What the user says about the model."""

    model: Model | Mapping[Hashable, Model] | str
    parameters: priors.Parameters
    learn: bool
    flat: bool
    robust_weight: float | None

    @property
    def models(self) -> list[Model]:
        """Those that were given ready made."""
        if isinstance(self.model, str):
            return []
        return [self.model] if isinstance(self.model, Model) else list(self.model.values())


class ComparisonOptions(NamedTuple):
    """What the user says about comparing the groups."""

    control: Hashable | None
    lower_is_better: bool


class StatedPrior(NamedTuple):
    model: Model
    groups: Array
    """The numbers of the groups that have it."""


@dataclass(frozen=True)
class Request:
    family: type[Conjugate]
    likelihood: Likelihood
    priors: list[StatedPrior]
    """Empty when the prior is to be learned."""
    groups: Groups
    comparison: Comparison
    mcmc: Mcmc | None
    prob: float
    seed: int
    description: FitSettings

    @property
    def data(self) -> Data:
        groups = self.groups
        return self.likelihood.from_sums(groups.n, groups.total, groups.scatter)

    @property
    def is_improper(self) -> bool:
        return any(isinstance(prior.model, ImproperPrior) for prior in self.priors)

    @property
    def identity(self) -> list[str]:
        parts = [
            self.groups.names,
            self.groups.n.tolist(),
            self.groups.total.tolist(),
            self._priors_identity,
            self.likelihood,
            self.mcmc.describe() if self.mcmc else None,
            self.prob,
            self.seed,
        ]
        if self.comparison != Comparison(control=None, lower_is_better=False):
            parts.append(list(self.comparison))
        if self.likelihood.has_unknown_noise:
            parts.append(self.groups.scatter.tolist())
        return [digest(*parts)]

    @property
    def _priors_identity(self) -> object:
        if len(self.priors) > 1:
            return [[prior.model.fingerprint, prior.groups.tolist()] for prior in self.priors]
        return self.priors[0].model.fingerprint if self.priors else None


def make_request(
    data: DataOptions,
    prior: PriorOptions,
    compare: ComparisonOptions,
    *,
    mcmc: Mcmc | None,
    prob: float,
    seed: int,
) -> Request:
    prob = checks.probability("prob", prob)
    seed = checks.seed(seed)
    family = _family(prior)
    _refuse_other_families_options(family, data, prior)
    _refuse_two_priors(family, prior)

    columns = {role: str(name) for role, name in data.columns.items()}
    by = _column_names(data.by)
    layout = choose_layout(family, columns)
    groups = read_groups(data.source, layout, columns, by, data.success, data.reading)
    likelihood = _likelihood(family, prior, groups)
    stated = [] if prior.learn else _stated_priors(family, prior, likelihood, groups.names)
    control = _control_number(compare.control, groups.names)
    description: FitSettings = {
        "source": _source_name(data.source),
        "family": family.name,
        "columns": columns,
        "by": by if len(by) > 1 else next(iter(by), None),
        "model": "; ".join(repr(each.model) for each in stated) or None,
        "likelihood": vars(likelihood),
        "noise_from_se": bool(groups.implied),
        "learn_prior": prior.learn,
        "prob": prob,
        "seed": seed,
        "mcmc": mcmc.describe() if mcmc else None,
        "control": None if control is None else groups.names[control],
        "lower_is_better": compare.lower_is_better,
    }
    comparison = Comparison(control, compare.lower_is_better)
    request = Request(family, likelihood, stated, groups, comparison, mcmc, prob, seed, description)
    _refuse_groups_without_posterior(request)
    return request


def _family(prior: PriorOptions) -> type[Conjugate]:
    if isinstance(prior.model, str):
        return priors.family_named(prior.model)
    first, *others = dict.fromkeys(model.family for model in prior.models)
    if others:
        raise ValueError(f"the groups' models must be of one family, got {first} and {others[0]}")
    return priors.family_named(first)


def _refuse_other_families_options(
    family: type[Conjugate], data: DataOptions, prior: PriorOptions
) -> None:
    known = {role for layout in family.likelihood_type.layouts for role in layout.columns}
    known.update(priors.prior_parameters(family))
    known.update(priors.likelihood_parameters(family))
    known.update(priors.SHARED_PARAMETERS)
    if foreign := {*data.columns, *prior.parameters} - known:
        raise ValueError(f"{family.name} takes no {option_list(sorted(foreign))}")


def _refuse_two_priors(family: type[Conjugate], prior: PriorOptions) -> None:
    if prior.flat:
        _refuse_priors_beside_flat(family, prior)
    if prior.learn and family.likelihood_type.has_unknown_noise:
        family.population(NO_NOISE_PRIOR)  # which refuses, before a prior on σ is asked for
    if prior.learn and isinstance(prior.model, Mapping):
        raise ValueError(
            f"{option('learn_prior', True)} learns one prior for all the groups, so give a "
            "family's name in place of a prior for each"
        )
    if prior.parameters and prior.models:
        raise ValueError(
            f"the model already has its parameters, so leave out {option_list(prior.parameters)}"
        )
    stated = [name for name in prior.parameters if name not in priors.likelihood_parameters(family)]
    if prior.robust_weight is not None:
        stated.append("robust_weight")
    if prior.learn and stated:
        raise ValueError(
            f"{option('learn_prior', True)} takes the prior from the data, so leave out "
            f"{option_list(stated)}"
        )


def _refuse_priors_beside_flat(family: type[Conjugate], prior: PriorOptions) -> None:
    flat = option("flat_prior", True)
    if prior.models:
        raise ValueError(f"{flat} takes a family's name, such as {family.name!r}, and no model")
    known = priors.likelihood_parameters(family) if family.likelihood_type.has_stated_noise else []
    stated = [name for name in prior.parameters if name not in known]
    if prior.robust_weight is not None:
        stated.append("robust_weight")
    if prior.learn:
        stated.append("learn_prior")
    if stated:
        raise ValueError(f"{flat} is a whole prior, so leave out {option_list(stated)}")


def _refuse_groups_without_posterior(request: Request) -> None:
    if not (request.is_improper and request.likelihood.has_unknown_noise):
        return
    data = Sample.of(request.data)
    problems = {
        "only 1 observation": data.n < 2,
        "no spread: the values are all the same": ~data.has_spread,
    }
    for problem, has_it in problems.items():
        names = [request.groups.names[group] for group in np.flatnonzero(has_it)]
        if not names:
            continue
        subject = "the data have"
        if data.n.size > 1:
            listed = listing(names, _MOST_REFUSED)
            subject = f"group {listed} has" if len(names) == 1 else f"groups {listed} each have"
        raise ValueError(
            f"{subject} {problem}. With {option('flat_prior', True)}, the sd is learned from each "
            "group alone, which needs at least 2 different values. Give more data, or state a "
            f"prior with {', '.join(option(field.name) for field in fields(request.family))}"
        )


def _likelihood(family: type[Conjugate], prior: PriorOptions, groups: Groups) -> Likelihood:
    """Its parameters come from the model or the keywords, unless the data imply them."""
    if prior.flat and family.likelihood_type.has_unknown_noise:
        return NO_NOISE_PRIOR
    needed = priors.likelihood_parameters(family)
    noise = {name: prior.parameters[name] for name in needed if name in prior.parameters}
    if clash := [name for name in noise if name in groups.implied]:
        raise ValueError(
            f"the column of standard errors sets the noise, so leave out {option_list(clash)}"
        )
    if prior.models:
        first, *others = dict.fromkeys(model.likelihood for model in prior.models)
        if others and first.has_stated_noise and not groups.implied:
            raise ValueError(
                f"the groups' models must differ only in their priors, got {first} and {others[0]}"
            )
        noise.update(vars(first))
    noise.update(groups.implied)
    if missing := [name for name in needed if name not in noise]:
        raise ValueError(f"{family.name} needs {option_list(missing)}{_advice(family, groups)}")
    return family.likelihood_type(**noise)


def _advice(family: type[Conjugate], groups: Groups) -> str:
    """What to do when the likelihood's parameters are missing."""
    flat = option("flat_prior", True)
    if family.likelihood_type.has_unknown_noise:
        return f" for the prior of the unknown sd. To give no prior at all, use {flat}"
    return (
        f", which is taken as known. {_sample_sd(groups)} If the sd is not known, use "
        f"{option('model', NormalInverseGamma.name)}, with a prior on it or with {flat}"
    )


def _stated_priors(
    family: type[Conjugate], prior: PriorOptions, likelihood: Likelihood, names: list[str]
) -> list[StatedPrior]:
    everyone = np.arange(len(names))
    if isinstance(prior.model, str):
        stated = [StatedPrior(_from_keywords(family, prior, likelihood), everyone)]
    elif isinstance(prior.model, Model):
        stated = [StatedPrior(prior.model.with_likelihood(likelihood), everyone)]
    else:
        stated = [
            StatedPrior(_with_noise(model, likelihood), groups)
            for model, groups in _match_priors(prior.model, names)
        ]
    if prior.robust_weight is None:
        return stated
    return [StatedPrior(model.robustify(prior.robust_weight), groups) for model, groups in stated]


def _from_keywords(family: type[Conjugate], prior: PriorOptions, likelihood: Likelihood) -> Model:
    if prior.flat:
        return flat_prior(family, likelihood)
    try:
        return priors.build_model(family, {**prior.parameters, **vars(likelihood)})
    except ValueError as error:
        if prior.parameters.keys() - vars(likelihood).keys():
            raise
        advice = f"To give no prior at all, use {option('flat_prior', True)}"
        raise ValueError(f"{error}. {advice}") from None


def _with_noise(model: Model, likelihood: Likelihood) -> Model:
    """A stated sd is common to the groups, but each may have its own prior on an unknown one."""
    return model if likelihood.has_unknown_noise else model.with_likelihood(likelihood)


def _source_name(source: Source) -> str:
    return os.path.basename(source) if isinstance(source, str | os.PathLike) else "a DataFrame"


def _column_names(given: str | Sequence[str] | None) -> list[str]:
    names = given if isinstance(given, list | tuple) else [given]
    return list(dict.fromkeys(str(name) for name in names if name not in (None, "")))


def _sample_sd(groups: Groups) -> str:
    degrees = np.sum(groups.rows - 1)
    if not degrees:
        return "These data are too few to have an sd of their own."
    within = " within groups" if len(groups.names) > 1 else ""
    return (
        f"The sample's sd{within} is {np.sqrt(groups.scatter.sum() / degrees):.4g}; "
        "using it would ignore its own uncertainty."
    )


def _control_number(control: Hashable | None, names: list[str]) -> int | None:
    if control is None:
        return None
    if len(names) < 2:
        raise ValueError(
            f"{option('control')} needs at least two groups, and the data have one: name the "
            f"column of groups with {option('by', ...)}"
        )
    number = _find(control, {name: i for i, name in enumerate(names)})
    if number is None:
        raise ValueError(
            f"{option('control')} must name a group with data, got {control!r}. The groups are "
            f"{listing(names, _MOST_LISTED)}"
        )
    return number


def _match_priors(models: Mapping[Hashable, Model], names: list[str]) -> list[StatedPrior]:
    """Groups whose priors are the same share one entry."""
    numbers = {name: i for i, name in enumerate(names)}
    by_group: dict[int, Model] = {}
    extra = []
    for key, model in models.items():
        number = _find(key, numbers)
        if number is None:
            extra.append(_as_name(key))
        elif number in by_group:
            raise ValueError(f"group {names[number]!r} is given two priors")
        else:
            by_group[number] = model
    problems = []
    if missing := [name for i, name in enumerate(names) if i not in by_group]:
        problems.append(f"there is no prior for {listing(missing, _MOST_LISTED)}")
    if extra:
        problems.append(f"the data have no group named {listing(extra, _MOST_LISTED)}")
    if problems:
        raise ValueError(
            f"give one prior for each group: {', and '.join(problems)}. The groups, which "
            f"{option('by')} names, are {listing(names, _MOST_LISTED)}"
        )
    sharing = defaultdict(list)
    for number in range(len(names)):
        sharing[by_group[number].fingerprint].append(number)
    return [StatedPrior(by_group[groups[0]], np.array(groups)) for groups in sharing.values()]


def _find(key: Hashable, numbers: Mapping[str, int]) -> int | None:
    return numbers.get(str(key), numbers.get(_as_name(key)))


def _as_name(key: Hashable) -> str:
    """A group's name as `fit` reads it from a table, given a value or a tuple of crossed ones."""
    if isinstance(key, tuple):
        return crossed_name([_as_name(part) for part in key])
    if isinstance(key, float) and key.is_integer():
        return str(int(key))
    return str(key).strip()
