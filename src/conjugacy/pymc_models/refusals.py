"""What rules a model out. Each error names the variable and the way out.

Fitting needs only a log density. Simulating needs forward draws that follow that same density.
"""

import warnings
from collections.abc import Collection, Iterable

import pymc as pm
from pymc.data import MinibatchOp
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable

from conjugacy.pymc_models import gaps, graphs
from conjugacy_models.graphs import ancestry
from conjugacy_models.options import option

FROM_ELSEWHERE = "generate the data with another model or a function (truth= or simulate= in sweep)"


def from_posterior() -> str:
    return (
        f"take the true values from a fit to your real data, with {option('protocol', 'posterior')}"
    )


def fittable_density(model: pm.Model) -> Variable:
    """The log density, if MCMC can use it."""
    if not model.free_RVs:
        raise ValueError("the model has no free variable, so there is nothing to fit")
    for variable in model.observed_RVs:
        value = model.rvs_to_values[variable]
        if any(isinstance(op, MinibatchOp) for op in graphs.operations([value])):
            raise ValueError(
                f"{variable.name!r} is observed through pm.Minibatch, so its density changes at "
                "each step and MCMC cannot use it. Give it the whole data"
            )
        if graphs.is_random([value]):
            raise ValueError(
                f"the observed values of {variable.name!r} depend on a random variable. Observe "
                "the data themselves, and move that variable into the distribution's parameters"
            )
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            density = model.logp()
    except (NotImplementedError, RuntimeError, ValueError):
        _blame_a_variable(model)
        raise
    if graphs.is_random([density]):
        _blame_a_variable(model)
        raise ValueError("the model's log density is itself random, so MCMC cannot use it")
    return density


def _blame_a_variable(model: pm.Model) -> None:
    """PyMC finds all the densities together, and its errors do not say whose failed."""
    for variable in [*model.basic_RVs, *model.potentials]:
        density = variable
        if variable in model.basic_RVs:
            try:
                density = pm.logp(variable, variable.type(), warn_rvs=False)
            except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
                raise ValueError(
                    f"{variable.name!r} has no log density that MCMC can use. Give it one, as "
                    f"with logp= for a CustomDist. PyMC says: {error}"
                ) from error
        if graphs.is_random([density], blockers=model.basic_RVs):
            raise ValueError(
                f"the log density of {variable.name!r} is itself random, as under pm.Simulator, "
                "so MCMC cannot use it. Make each random term a variable of the model"
            )


def require_function_of_model(model: pm.Model, name: str) -> None:
    if graphs.is_random([model[name]], blockers=model.basic_RVs):
        raise ValueError(
            f"the Deterministic {name!r} draws random numbers of its own, so it is no function of "
            "the model's variables. Leave it out of quantities"
        )


def require_cause_of_data(model: pm.Model, name: str) -> None:
    if model[name] not in ancestry.sources(model.observed_RVs):
        raise ValueError(
            f"theta sets the Deterministic {name!r}, but the data do not depend on it, so it "
            "would not be their true value. Set the variables that it is computed from"
        )


def require_data_unshared(
    model: pm.Model, replaced: Iterable[str], users: Iterable[Variable], way_out: str
) -> None:
    """These observed variables get new data, which must not leave old data behind in `users`."""
    used = {
        user.name: ancestry.sources(user.owner.inputs if user.owner else [], model.basic_RVs)
        for user in users
    }
    for name in replaced:
        for holder in holders(model, name):
            for user_name, sources in used.items():
                if holder in sources:
                    raise ValueError(
                        f"the pm.Data {holder.name!r} holds the observations of {name!r}, and "
                        f"{user_name!r} uses it too, so new data for {name!r} would reach only "
                        f"part of the model. {way_out.format(holder=holder.name, name=name)}"
                    )


def holders(model: pm.Model, name: str) -> list[Variable]:
    """The pm.Data that an observed variable's values come from, apart from indices into them."""
    variable = model.rvs_to_values[model[name]]
    found = []
    pending = [variable]
    while pending:
        variable = pending.pop()
        if variable in model.data_vars:
            found.append(variable)
        elif variable.owner is not None:
            picks = "Subtensor" in type(variable.owner.op).__name__
            pending += variable.owner.inputs[:1] if picks else variable.owner.inputs
    return found


def require_simulable(
    model: pm.Model, drawn: Collection[str], fits_own_data: bool, with_real_data: bool
) -> None:
    """The refusals that the graph alone shows. `drawn` are the free variables to be drawn."""
    if not model.observed_RVs:
        values = "your real data" if fits_own_data else "values of the right shape"
        raise ValueError(
            "the model has no observed variable, so there are no data to simulate. Give the "
            f"likelihood {values} in observed="
        )
    for variable in model.observed_RVs:
        if isinstance(variable.owner.op, MinibatchRandomVariable):
            raise ValueError(
                f"{variable.name!r} has total_size, which scales its likelihood but not its draws. "
                f"Remove total_size, or {FROM_ELSEWHERE}"
            )
    for name in gaps.imputed(model):
        transform = model.rvs_to_transforms[model[name]]
        if name in drawn and transform and not graphs.is_default_transform(model[name], transform):
            raise ValueError(
                f"the missing values in {name!r} have a transform of their own, which may confine "
                f"them where the observed ones are not. Remove it, or {FROM_ELSEWHERE}"
            )
    for potential in model.potentials:
        _require_harmless_potential(model, potential, with_real_data)
    for name in drawn:
        node = model[name].owner
        if isinstance(node.op, PartialObservedRV):
            node = node.inputs[0].owner
        if isinstance(node.op, CensoredRV):
            raise ValueError(
                f"{name!r} is censored but not observed: its draws pile up on the bounds, where "
                "MCMC never lands. Clip an uncensored variable in a Deterministic instead, or "
                "leave out the rows where it is missing"
            )


def _require_harmless_potential(model: pm.Model, potential: Variable, with_real_data: bool) -> None:
    # A Potential may hold data of its own, which the graph does not show. That is harmless only
    # where both the true values and the refits are conditioned on all the real data.
    uses_data = ancestry.sources([potential], model.basic_RVs).intersection(model.observed_RVs)
    if uses_data or not with_real_data:
        raise ValueError(
            f"the Potential {potential.name!r} changes the model's density but not its draws, so "
            "the model cannot be simulated as it is scored. Write it as a distribution (such as "
            f"pm.Truncated, pm.Censored or a pm.CustomDist with random=), or {FROM_ELSEWHERE}"
        )


def require_priors_free_of_data(model: pm.Model, redrawn: Collection[str] = ()) -> None:
    """New data are drawn given the free variables, apart from those that are `redrawn` too."""
    data = [*model.observed_RVs, *(model[name] for name in redrawn)]
    imputed = gaps.imputed(model)
    for variable in model.free_RVs:
        if variable.name in redrawn:
            continue
        parents = ancestry.sources(variable.owner.inputs, model.basic_RVs)
        if gaps.depends_on_other_part(model, variable.name):
            parents.update(variable.owner.outputs)
        for each in data:
            if each in parents:
                way_out = ", or leave out the rows with gaps" if variable.name in imputed else ""
                raise ValueError(
                    f"the prior of {variable.name!r} depends on the data in {each.name!r}, so new "
                    f"data cannot be drawn given it. Take the true values from the prior{way_out}"
                )


def require_apart_from_data(model: pm.Model, name: str) -> None:
    """`theta` sets this variable, which must not leave observed values to be drawn without it."""
    if name in gaps.imputed(model).values() or gaps.depends_on_other_part(model, name):
        raise ValueError(
            f"theta sets {name!r}, whose values are drawn together with observed ones. Set the "
            "parameters of its distribution instead"
        )
