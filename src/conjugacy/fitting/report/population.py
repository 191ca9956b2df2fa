"""What a learned prior says of the population that the groups come from."""

import pandas as pd

from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.numbers import level, number, span, to_scale

_LOPSIDED = 20
_PLAINLY_SHOWN = 1e12


def median_and_interval(table: pd.DataFrame, quantity: str, prob: float) -> str:
    median, lower, upper = (table[column][quantity] for column in ("median", "lower", "upper"))
    scale = min(median - lower, upper - median) / 2
    if upper - lower > _LOPSIDED * scale or upper > _PLAINLY_SHOWN:  # no one rounding suits all
        return f"{number(median)} ({level(prob)} interval {number(lower)} to {number(upper)})"
    return f"{to_scale(median, scale)} ({level(prob)} interval {span(lower, upper, scale)})"


def population(fit: FitRecord) -> list[str]:
    if fit.population is None:
        return []
    mean, sd, new_group = (
        median_and_interval(fit.population, quantity, fit.prob)
        for quantity in ("mean", "sd", "new_group")
    )
    if fit.is_meta_analysis:
        return [
            f"The pooled effect is {mean}. The heterogeneity, τ, which is the sd of the studies' "
            f"true effects, is {sd}. Both are posterior medians.",
            f"A new study's true effect has the median {new_group}, which is the prediction "
            "interval.",
        ]
    return [
        f"In the population that the groups come from, θ has the mean {mean} and the sd {sd}. "
        "These posterior medians are what a meta-analysis calls the pooled effect and the "
        f"heterogeneity. A new group's θ is estimated at {new_group}."
    ]
