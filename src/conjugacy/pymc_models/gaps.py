"""Missing values that PyMC imputes.

It splits such a variable `y` into the observed `y_observed` and the free `y_unobserved`, and joins
them in the Deterministic `y`. The pattern of gaps is a constant of the model.
"""

import pymc as pm

_MISSING = "_unobserved"


def imputed(model: pm.Model) -> dict[str, str]:
    """For each free variable that holds missing values, the name of the whole."""
    observed = {variable.name for variable in model.observed_RVs}
    wholes = {each.name: each.name.removesuffix(_MISSING) for each in model.free_RVs}
    return {
        name: whole
        for name, whole in wholes.items()
        if name != whole and f"{whole}_observed" in observed and whole in model.named_vars
    }


def drawn_together(model: pm.Model, name: str) -> tuple[str, ...]:
    """The variable and, where PyMC draws and scores data and gaps as one, its other part."""
    return tuple(each.name for each in model.basic_RVs if each.owner is model[name].owner)


def depends_on_other_part(model: pm.Model, name: str) -> bool:
    """Whether it does so given its parents, as in a multivariate Normal or a time series."""
    return len(drawn_together(model, name)) > 1 and model[name].owner.op.ndim_supp > 0
