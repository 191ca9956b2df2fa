"""From `fit`'s arguments to checked data and a model."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from conjugacy import priors
from conjugacy.fitting.comparing import Comparison
from conjugacy.fitting.group_priors import StatedPrior, control_number, match_priors
from conjugacy.fitting.groups import Groups, choose_layout, read_groups
from conjugacy.fitting.notes import FitSettings
from conjugacy.reading.sources import Reading, Source
from conjugacy.sampling.convergence import Mcmc
from conjugacy.storage.folder import digest
from conjugacy_models import checks
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.model import Model
from conjugacy_models.options import option, option_list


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
        return self.likelihood.from_total(self.groups.n, self.groups.total)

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
    control = control_number(compare.control, groups.names)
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
    return Request(family, likelihood, stated, groups, comparison, mcmc, prob, seed, description)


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


def _likelihood(family: type[Conjugate], prior: PriorOptions, groups: Groups) -> Likelihood:
    """Its parameters come from the model or the keywords, unless the data imply them."""
    needed = priors.likelihood_parameters(family)
    noise = {name: prior.parameters[name] for name in needed if name in prior.parameters}
    if clash := [name for name in noise if name in groups.implied]:
        raise ValueError(
            f"the column of standard errors sets the noise, so leave out {option_list(clash)}"
        )
    if prior.models:
        first, *others = dict.fromkeys(model.likelihood for model in prior.models)
        if others and not groups.implied:
            raise ValueError(
                f"the groups' models must differ only in their priors, got {first} and {others[0]}"
            )
        noise.update(vars(first))
    noise.update(groups.implied)
    if missing := [name for name in needed if name not in noise]:
        raise ValueError(
            f"{family.name} needs {option_list(missing)}, which is taken as known. "
            f"{_sample_sd(groups)}"
        )
    return family.likelihood_type(**noise)


def _stated_priors(
    family: type[Conjugate], prior: PriorOptions, likelihood: Likelihood, names: list[str]
) -> list[StatedPrior]:
    everyone = np.arange(len(names))
    if isinstance(prior.model, str):
        model = priors.build_model(family, {**prior.parameters, **vars(likelihood)})
        stated = [StatedPrior(model, everyone)]
    elif isinstance(prior.model, Model):
        stated = [StatedPrior(prior.model.with_likelihood(likelihood), everyone)]
    else:
        stated = [
            StatedPrior(model.with_likelihood(likelihood), groups)
            for model, groups in match_priors(prior.model, names)
        ]
    if prior.robust_weight is None:
        return stated
    return [StatedPrior(model.robustify(prior.robust_weight), groups) for model, groups in stated]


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
