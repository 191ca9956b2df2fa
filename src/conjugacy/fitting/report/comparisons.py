"""Sentences and a table on the groups against each other."""

import numpy as np
import pandas as pd

from conjugacy.fitting.report.influence import best_under_flat_prior
from conjugacy.fitting.report.record import FitRecord
from conjugacy.pages.numbers import chance, level, number, span, to_scale, with_error

_MOST_NAMED = 3
_TIE = 1e-6
_VAST_LIFT = 1e4  # a very weak prior can put an end of the interval at 1e150


def comparisons(fit: FitRecord) -> list[str]:
    if len(fit.table) == 2:
        return [*_difference_of_two(fit), *_best(fit)]
    return [*_best(fit), *_against_control(fit)]


def _difference(fit: FitRecord, pair: tuple[int, int], above: float, figures: list[float]) -> str:
    """`figures` has the difference's mean and the ends of its interval."""
    first, second = (fit.name(group) for group in pair)
    mean, lower, upper = figures
    scale = (upper - lower) / 4
    return (
        f"The probability that {second} exceeds {first} is {chance(above)}. The difference, "
        f"{second} − {first}, is {to_scale(mean, scale)} ({level(fit.prob)} interval "
        f"{span(lower, upper, scale)})."
    )


def _as_percent(row: pd.Series, column: str) -> str:
    if abs(row[column]) > _VAST_LIFT:
        return f"{number(100 * row[column])}%"
    scale = 100 * (row["lift_upper"] - row["lift_lower"]) / 4
    return f"{to_scale(100 * row[column], min(scale, 10))}%"


def _lift(fit: FitRecord, group: int) -> str:
    """Against a negative control a rise has a negative lift, which a sentence would misstate."""
    if fit.control is None or fit.table["lower"][fit.control] <= 0:
        return ""
    row = fit.table.iloc[group]
    return (
        f" The lift is {_as_percent(row, 'lift')} ({_as_percent(row, 'lift_lower')} to "
        f"{_as_percent(row, 'lift_upper')})."
    )


def _difference_of_two(fit: FitRecord) -> list[str]:
    exact = fit.notes.get("difference")
    if not exact:
        return []
    figures = [exact["mean"], exact["lower"], exact["upper"]]
    sentence = _difference(fit, fit.pair, exact["prob_positive"], figures)
    # MCMC checks the model as it stands, so it has nothing to say of a widened comparison.
    if not fit.is_adjusted and (mcmc := fit.notes.get("mcmc_difference")):
        scale = (exact["upper"] - exact["lower"]) / 4
        sentence += (
            f" MCMC gives the probability {with_error(mcmc['prob_positive'], mcmc['mcse'])} and "
            f"the interval {span(mcmc['lower'], mcmc['upper'], scale)}."
        )
    return [sentence + _lift(fit, fit.pair[1]), *_no_lift(fit)]


def _no_lift(fit: FitRecord) -> list[str]:
    if fit.control is None or fit.table["lift"].notna().any():
        return []
    return [f"There is no lift, since the interval for {fit.name(fit.control)} includes zero."]


def _against_control(fit: FitRecord) -> list[str]:
    if fit.control is None:
        return []
    others = fit.table.drop(index=fit.control)
    sentences = []
    if len(others) > _MOST_NAMED:
        sentences.append(
            f"Of the {len(others):,} other groups, the {level(fit.prob)} interval for the "
            f"difference from {fit.name(fit.control)} is above zero for "
            f"{np.sum(others['difference_lower'] > 0):,} and below zero for "
            f"{np.sum(others['difference_upper'] < 0):,}."
        )
        others = others.nlargest(1, "prob_best")
    for group in others.index:
        row = fit.table.iloc[group]
        figures = row[["difference", "difference_lower", "difference_upper"]].tolist()
        sentence = _difference(fit, (fit.control, group), row["prob_above_control"], figures)
        sentences.append(sentence + _lift(fit, group))
    return [*sentences, *_no_lift(fit)]


def _loss(row: pd.Series) -> str:
    """To two digits, and never rounded to zero."""
    loss = row["expected_loss"]
    scale = (row["upper"] - row["lower"]) / 40
    if loss < scale / 10:
        return f"under {to_scale(10 ** np.ceil(np.log10(scale / 10)), scale)}"
    return number(loss, 2)


def _best(fit: FitRecord) -> list[str]:
    table = fit.table
    if not fit.seeks_best:
        return []
    sentences = [*_likeliest(fit), *best_under_flat_prior(fit)] if len(table) > 2 else []
    if table["expected_loss"].notna().all():
        safest = int(table["expected_loss"].argmin())
        row = table.iloc[safest]
        tied = np.sum(table["expected_loss"] <= row["expected_loss"] * (1 + _TIE)) > 1
        sentences.append(
            f"Choosing {fit.name(safest)} has the {'joint ' if tied else ''}least expected loss: "
            f"on average its θ is {_loss(row)} from the {fit.best_word}."
        )
    return [" ".join(sentences)] if sentences else []


def compared_groups(fit: FitRecord) -> list[int]:
    """Those that the sentences on comparisons may name."""
    if not fit.seeks_best:
        return []
    groups = fit.table.nlargest(_MOST_NAMED, "prob_best").index.tolist()
    groups += fit.table.nsmallest(1, "expected_loss").index.tolist()
    return groups if fit.control is None else [*groups, fit.control]


def _likeliest(fit: FitRecord) -> list[str]:
    best = fit.best_word
    leaders = fit.table.nlargest(_MOST_NAMED, "prob_best")
    first, second, third = (
        f"{chance(probability)} for {fit.name(group)}"
        for group, probability in zip(leaders.index, leaders["prob_best"], strict=True)
    )
    rest = ", and no more for any other group" if len(fit.table) > _MOST_NAMED else ""
    sentences = [f"The probability of having the {best} θ is {first}, {second} and {third}{rest}."]
    if "mcmc_prob_best" in leaders:
        row = leaders.iloc[0]
        simulated = with_error(row["mcmc_prob_best"], row["mcmc_prob_best_mcse"])
        sentences.append(f"MCMC gives {simulated} for {fit.name(leaders.index[0])}.")
    return sentences


def comparison_table(fit: FitRecord, most: int) -> pd.DataFrame:
    """Of too many groups, those likeliest to be the best."""
    rows = fit.table if len(fit.table) <= most else fit.table.nlargest(most, "prob_best")
    each = [row for _, row in rows.iterrows()]

    def probabilities(column: str) -> list[str]:
        return ["–" if np.isnan(value) else _short_chance(value) for value in rows[column]]

    table = {"group": rows["group"].tolist(), "P(best)": probabilities("prob_best")}
    if "mcmc_prob_best" in rows:
        table["by MCMC"] = probabilities("mcmc_prob_best")
    table["expected loss"] = [_loss(row) for row in each]
    if fit.control is not None:
        table["P(above control)"] = probabilities("prob_above_control")
        table["difference"] = [_difference_cell(row) for row in each]
        table["lift"] = [_lift_cell(row) for row in each]
    return pd.DataFrame(table)


def _short_chance(probability: float) -> str:
    if probability < 1e-4:
        return "<0.01%"
    return ">99.99%" if probability > 0.9999 else chance(probability)


def _difference_cell(row: pd.Series) -> str:
    lower, upper = row[["difference_lower", "difference_upper"]]
    if np.isnan(lower):
        return "–"
    scale = (upper - lower) / 4
    return f"{to_scale(row['difference'], scale)} ({span(lower, upper, scale)})"


def _lift_cell(row: pd.Series) -> str:
    if np.isnan(row["lift"]):
        return "–"
    lift, lower, upper = (_as_percent(row, name) for name in ("lift", "lift_lower", "lift_upper"))
    return f"{lift} ({lower} to {upper})"
