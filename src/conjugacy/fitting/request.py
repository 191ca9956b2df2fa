"""From `fit`'s arguments to checked data and a model."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from conjugacy import priors
from conjugacy.fitting.groups import Groups, choose_layout, read_groups
from conjugacy.reading.sources import Reading
from conjugacy.sampling.convergence import Mcmc
from conjugacy.storage.folder import digest
from conjugacy_models import checks
from conjugacy_models.families.conjugate import Conjugate
from conjugacy_models.likelihood import Data, Likelihood
from conjugacy_models.model import Model


@dataclass(frozen=True)
class Request:
    family: type[Conjugate]
    likelihood: Likelihood
    model: Model | None
    """None when the prior is to be learned."""
    groups: Groups
    mcmc: Mcmc | None
    prob: float
    seed: int
    description: dict[str, Any]

    @property
    def data(self) -> Data:
        return self.likelihood.from_total(self.groups.n, self.groups.total)

    @property
    def identity(self) -> list[str]:
        groups, prior = self.groups, self.model and self.model.fingerprint
        mcmc = self.mcmc and self.mcmc.describe()
        return [
            digest(
                groups.names,
                groups.n.tolist(),
                groups.total.tolist(),
                prior,
                self.likelihood,
                mcmc,
                self.prob,
                self.seed,
            )
        ]


def make_request(source: Any, model: Model | str, given: dict[str, Any]) -> Request:
    options = {name: value for name, value in given.items() if value is not None}
    family = priors.family_named(model.family if isinstance(model, Model) else model)
    learn, weight = options.pop("learn_prior", False), options.pop("robust_weight", None)
    prob, seed = checks.probability("prob", options.pop("prob")), checks.seed(options.pop("seed"))
    mcmc: Mcmc | None = Mcmc.checked(**priors.take(options, ("sampler", "chains", "tune", "draws")))
    mcmc = None if options.pop("exact_only", False) else mcmc
    roles = {role for layout in family.likelihood_type.layouts for role in layout.columns}
    columns = {role: str(name) for role, name in priors.take(options, roles).items()}
    by = _column_names(options.pop("by", []))
    success = options.pop("success", None)
    reading = Reading(**priors.take(options, Reading._fields))
    noise = priors.take(options, priors.likelihood_parameters(family))
    if unknown := set(options) - {*priors.prior_parameters(family), *priors.PRIOR_OPTIONS}:
        raise ValueError(f"{family.name} takes no {priors.flags(sorted(unknown))}")
    if (options or noise) and isinstance(model, Model):
        raise ValueError(
            f"the model already has its parameters, so leave out {', '.join([*options, *noise])}"
        )
    if learn and (options or weight is not None):
        extra = priors.flags(options or ["robust_weight"])
        raise ValueError(f"--learn-prior takes the prior from the data, so leave out {extra}")

    layout = choose_layout(family, columns)
    groups = read_groups(source, layout, columns, by, success, reading)
    if clash := set(noise) & set(groups.implied):
        raise ValueError(
            f"the column of standard errors sets the noise, so leave out {priors.flags(clash)}"
        )
    noise = {**(vars(model.likelihood) if isinstance(model, Model) else noise), **groups.implied}
    if missing := set(priors.likelihood_parameters(family)) - set(noise):
        raise ValueError(
            f"{family.name} needs {priors.flags(missing)}, which is taken as known. "
            f"{_sample_sd(groups)}"
        )
    likelihood = family.likelihood_type(**noise)

    chosen: Model | None = None
    if not learn:
        chosen = (
            model.with_likelihood(likelihood)
            if isinstance(model, Model)
            else priors.build_model(family, options | noise)
        )
        chosen = chosen if weight is None else chosen.robustify(weight)
    description = {
        "source": os.path.basename(source)
        if isinstance(source, str | os.PathLike)
        else "a DataFrame",
        "family": family.name,
        "columns": columns,
        "by": by if len(by) > 1 else next(iter(by), None),
        "model": chosen and repr(chosen),
        "likelihood": vars(likelihood),
        "noise_from_se": bool(groups.implied),
        "learn_prior": learn,
        "prob": prob,
        "seed": seed,
        "mcmc": mcmc and mcmc.describe(),
    }
    return Request(family, likelihood, chosen, groups, mcmc, prob, seed, description)


def _column_names(given: object) -> list[str]:
    names = given if isinstance(given, list | tuple) else [given]
    return list(dict.fromkeys(str(name) for name in names if name != ""))


def _sample_sd(groups: Groups) -> str:
    degrees = np.sum(groups.rows - 1)
    if not degrees:
        return "These data are too few to have an sd of their own."
    within = " within groups" if len(groups.names) > 1 else ""
    return (
        f"The sample's sd{within} is {np.sqrt(groups.scatter.sum() / degrees):.4g}; "
        "using it would ignore its own uncertainty."
    )
