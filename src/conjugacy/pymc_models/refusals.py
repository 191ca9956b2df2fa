"""What rules a model out. Each error names the variable and the way out.

Fitting needs only a log density. Simulating needs forward draws that follow that same density.
"""

import warnings
from collections.abc import Collection, Iterable

import pymc as pm
from pymc.data import MinibatchOp
from pymc.distributions.censored import CensoredRV
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.graph.basic import Variable

from conjugacy.pymc_models import graphs

FROM_ELSEWHERE = "generate the data with another model or a function (truth= or simulate= in sweep)"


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
    if model[name] not in graphs.sources(model.observed_RVs):
        raise ValueError(
            f"theta sets the Deterministic {name!r}, but the data do not depend on it, so it "
            "would not be their true value. Set the variables that it is computed from"
        )


def require_data_unshared(
    model: pm.Model, replaced: Iterable[str], users: Iterable[Variable], way_out: str
) -> None:
    """These observed variables get new data, which must not leave old data behind in `users`."""
    used = {
        user.name: graphs.sources(user.owner.inputs if user.owner else [], model.basic_RVs)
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
        _require_plain_observations(model, variable, fits_own_data)
    for potential in model.potentials:
        _require_harmless_potential(model, potential, with_real_data)
    for name in drawn:
        if isinstance(model[name].owner.op, CensoredRV):
            raise ValueError(
                f"{name!r} is censored but not observed: its draws pile up on the bounds, where "
                "MCMC never lands. Clip an uncensored variable in a Deterministic instead"
            )


def _require_plain_observations(model: pm.Model, variable: Variable, fits_own_data: bool) -> None:
    stem = variable.name.removesuffix("_observed")
    if stem != variable.name and f"{stem}_unobserved" in model.named_vars:
        way_out = "Leave the missing rows out"
        if not fits_own_data:
            way_out += (
                ". To study complete data, fill them with any number in a copy of the model that "
                "you never fit to those values"
            )
        raise ValueError(
            f"{stem!r} has missing values, which PyMC imputes, so it cannot be simulated as it is "
            f"scored. {way_out}"
        )
    if isinstance(variable.owner.op, MinibatchRandomVariable):
        raise ValueError(
            f"{variable.name!r} has total_size, which scales its likelihood but not its draws. "
            f"Remove total_size, or {FROM_ELSEWHERE}"
        )


def _require_harmless_potential(model: pm.Model, potential: Variable, with_real_data: bool) -> None:
    # A Potential may hold data of its own, which the graph does not show. That is harmless only
    # where both the true values and the refits are conditioned on all the real data.
    uses_data = graphs.sources([potential], model.basic_RVs).intersection(model.observed_RVs)
    if uses_data or not with_real_data:
        raise ValueError(
            f"the Potential {potential.name!r} changes the model's density but not its draws, so "
            "the model cannot be simulated as it is scored. Write it as a distribution (such as "
            f"pm.Truncated, pm.Censored or a pm.CustomDist with random=), or {FROM_ELSEWHERE}"
        )


def require_priors_free_of_data(model: pm.Model) -> None:
    for variable in model.free_RVs:
        parents = graphs.sources(variable.owner.inputs, model.basic_RVs)
        for observed in model.observed_RVs:
            if observed in parents:
                raise ValueError(
                    f"the prior of {variable.name!r} depends on the observed {observed.name!r}, "
                    "so new data cannot be drawn given it. Take the true values from the prior"
                )
