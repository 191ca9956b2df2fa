"""What a sweep of a user's model found, in a few sentences."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import labels, level, number, percent, percent_range, plural
from conjugacy.sweeping.report import model_rules
from conjugacy.sweeping.report.model_comparison import about_estimator
from conjugacy.sweeping.report.model_failures import about_failures
from conjugacy.sweeping.report.model_wording import (
    MEASURE_NAMES,
    MOST_NAMED,
    Finding,
    amount,
    place,
    quantities_named,
    rate,
)
from conjugacy.sweeping.report.view import POSTERIOR_MEAN, SweepView
from conjugacy_models.options import listed

type _Describe = Callable[[SweepView, pd.DataFrame], Finding]
"""Sentences on the usable figures of one protocol."""

_MOST_ESTIMATORS = 4
_CHECK_THE_FIT = "Under the model's own prior a right fit cannot do that, so run calibrate."


def findings(result: xr.DataTree) -> list[str]:
    view = SweepView(result)
    study, *others = answers(view)
    return [study, *about_failures(view), *others]


def answers(view: SweepView) -> list[str]:
    """All the findings but that on failures, which a page sets apart."""
    found = [_about_the_study(view), *(finding.text for finding in about_figures(view))]
    return [*found, *_about_dominated(view), *view.settings["notes"]]


@lru_cache(maxsize=1)  # each figure and table of a page asks
def about_figures(view: SweepView) -> list[Finding]:
    found = []
    if view.has_mcmc:
        found += _topic(view, "Bias", "bias", _about_bias)
        found += _topic(view, "Coverage", "coverage", _about_coverage)
    for name in view.user_estimators[:_MOST_ESTIMATORS]:
        if view.has_mcmc:
            found += _topic(view, f"Against {name}", "mse", partial(about_estimator, name=name))
        else:
            found += _topic(view, f"Bias of {name}", "bias", partial(_about_bias, name=name), name)
    if rest := view.user_estimators[_MOST_ESTIMATORS:]:
        found.append(Finding(f"{plural(len(rest), 'more estimator')} can be found in summary.csv."))
    found += _topic(view, "Power", "power", _about_power)
    return found + _topic(view, "Shrinkage", "shrinkage", _about_shrinkage)


def _topic(
    view: SweepView, title: str, measure: str, describe: _Describe, estimator: str = POSTERIOR_MEAN
) -> list[Finding]:
    """A finding for each protocol that has the measure, since they answer different questions."""
    found = []
    for protocol, figures in view.figures(measure, estimator).groupby("protocol", sort=False):
        usable = model_rules.usable(figures, view.replications)
        if measure == "bias":  # it is weighed against the risk
            risks = model_rules.usable(view.figures("mse", estimator), view.replications)
            usable = usable[usable.index.isin(risks.index)]
        if usable.empty:
            continue  # the findings on failures and on dominated figures say why
        heading = title
        if len(view.protocols) > 1:
            heading += f", with {view.source_of_truth(protocol)}"
        if usable["unconverged"].any():
            heading += " (unconverged fits included)"
        finding = describe(view, usable)
        text = f"{heading}: {finding.text}"
        if left_out := len(figures) - len(usable):
            text += f" This leaves out {plural(left_out, 'unreliable figure')}."
        found.append(finding._replace(text=text, measure=measure))
    return found


def _about_the_study(view: SweepView) -> str:
    settings = view.settings
    data_sets = plural(view.replications, "simulated data set")
    if len(view.cells) > 1:
        data_sets += f" in each of {len(view.cells):,} cells"
    arguments = [
        f"{name} = {listed(axis.labels.unique(), most=6)}"
        for name, axis in view.axes.items()
        if name not in ("case", "protocol")
    ]
    if arguments:
        data_sets += f" ({'; '.join(arguments)})"
    sources = [
        _fixed_values(view) if protocol == "fixed" else view.source_of_truth(protocol)
        for protocol in view.protocols
    ]
    sentences = [f"Studied {view.model} on {data_sets}, with {' and with '.join(sources)}."]
    if maker := settings["simulate"] or settings["truth"]:
        sentences.append(f"The data come from {maker}.")
    if not view.rows.empty:
        sentences.append(f"The figures are for {quantities_named(view.rows)}.")
    if view.has_mcmc and not view.failed_fits.any():
        sentences.append(f"All {len(view.cells) * view.replications:,} fits converged.")
    return " ".join([*sentences, "Each ± is one Monte Carlo standard error."])


def _fixed_values(view: SweepView) -> str:
    cases = view.settings["theta"]
    if not cases:
        return view.source_of_truth("fixed")
    if len(cases) > 1:
        variables = dict.fromkeys(name for case in cases for name in case)
        values = f"{len(cases):,} cases of {listed(variables, MOST_NAMED)}"
    else:
        equations = [
            f"{name} as given" if np.ndim(value) else f"{name} = {labels([value])[value]}"
            for name, value in cases[0].items()
        ]
        values = listed(equations, MOST_NAMED)
    fixed = view.rows[view.rows["protocol"] == "fixed"]
    if fixed["theta"].isna().any():
        values += "; the rest are drawn"
    return f"fixed true values ({values})"


def _in_how_many(chosen: pd.DataFrame, figures: pd.DataFrame) -> str:
    """As in "for slope, in 2 of 4 cells"."""
    text = f"for {quantities_named(chosen)}"
    if (cells := figures["cell"].nunique()) > 1:
        text += f", in {chosen['cell'].nunique():,} of {cells:,} cells"
    return text


def _is_own_prior(view: SweepView, figures: pd.DataFrame) -> bool:
    return view.is_own_prior(figures["protocol"].iloc[0])


def _about_bias(view: SweepView, bias: pd.DataFrame, name: str = POSTERIOR_MEAN) -> Finding:
    root_mse = view.figures("mse", name)["value"].reindex(bias.index) ** 0.5
    sides = model_rules.against_zero(bias, root_mse, view.replications)
    biased = bias[sides.below | sides.above]
    subject = "the posterior mean" if name == POSTERIOR_MEAN else "it"
    must_be_unbiased = name == POSTERIOR_MEAN and _is_own_prior(view, bias)
    if biased.empty:
        text = _no_bias(model_rules.largest_possible(bias, root_mse, view.replications).max())
        if must_be_unbiased:
            text += " Biases at single true values cancel over the prior; fix theta to see them."
        return Finding(text)

    share_of_risk = (biased["value"] / root_mse[biased.index]) ** 2
    worst = biased.loc[share_of_risk.idxmax()]
    size = amount(worst)
    if not math.isnan(worst["theta"]):
        size += f" on a true value of {number(worst['theta'], 4)}"
    sentences = [
        f"{subject} shows a bias {_in_how_many(biased, bias)}.",
        f"It matters most for {place(view, worst)}, where it is {size} and makes up "
        f"{number(100 * share_of_risk.max(), 2)}% of the risk (MSE).",
    ]
    named = [worst.name]
    if (other := _at_largest_n(view, worst, bias)) is not None:
        sentences.append(
            f"At {view.axes['n'].phrases[other['cell']]} that bias is {amount(other)}."
        )
        named.append(other.name)
    if must_be_unbiased:
        sentences.append(_CHECK_THE_FIT)
    worst_first = share_of_risk.sort_values(ascending=False).index.tolist()
    return Finding(" ".join(sentences), named, counted=worst_first)


def _no_bias(largest_possible: float) -> str:
    if largest_possible >= 1:  # no bias can exceed the root MSE
        return "none shows, but so few replications could hide one of any size."
    rounded_up = math.ceil(100 * largest_possible)
    return f"none shows, and any that is hidden is at most {rounded_up}% of the root MSE."


def _at_largest_n(view: SweepView, row: pd.Series, figures: pd.DataFrame) -> pd.Series | None:
    """The same figure with the most data, and all else alike."""
    if "n" not in view.varying:
        return None
    sizes = view.axes["n"]
    rest = view.cell_name(row["cell"], without=["n"])
    for _, other in figures[figures["quantity"] == row["quantity"]].iterrows():
        cell = other["cell"]
        is_largest = sizes.values[cell] == sizes.values.max()
        if is_largest and cell != row["cell"] and view.cell_name(cell, without=["n"]) == rest:
            return other
    return None


def _about_coverage(view: SweepView, coverage: pd.DataFrame) -> Finding:
    prob = view.settings["prob"]
    rates = coverage["value"]
    sides = model_rules.against_stated_rate(rates, prob, view.replications)
    needed = model_rules.replications_to_show_excess(len(rates), prob)
    can_show_excess = view.replications >= needed
    subject = f"the {level(prob)} intervals"
    sentences = []
    named = []
    if sides.below.any():
        lowest = coverage.loc[rates.idxmin()]
        sentences.append(
            f"{subject} cover too rarely {_in_how_many(coverage[sides.below], coverage)}. "
            f"The lowest coverage is {rate(lowest)}, for {place(view, lowest)}."
        )
        named.append(lowest.name)
        subject = "They"
    if sides.above.any():
        highest = coverage.loc[rates.idxmax()]
        sentences.append(
            f"{subject} cover more often than stated "
            f"{_in_how_many(coverage[sides.above], coverage)}, at most {rate(highest)}."
        )
    if sentences and _is_own_prior(view, coverage):
        sentences.append(_CHECK_THE_FIT)
    if not sentences:
        seen = percent_range(rates)
        if len(rates) > 2:
            seen += f" ({percent(rates.mean())} on average)"
        verdict = "differ from" if can_show_excess else "be below"
        sentences.append(
            f"{subject} hold the true value in {seen} of data sets, which is not shown to "
            f"{verdict} {level(prob)}."
        )
    least = math.floor(100 * model_rules.least_coverage_possible(rates, view.replications))
    if least and not sides.below.any():
        sentences.append(f"A coverage below {least}% is ruled out.")
    if not can_show_excess:
        sentences.append(
            f"The test could not have found too high a coverage, even {view.replications:,} of "
            f"{view.replications:,}: that takes {needed:,} replications."
        )
    sentences += _about_widths(view, coverage)
    counted = rates[sides.below | sides.above | (rates == 1)].sort_values().index.tolist()
    return Finding(" ".join(sentences), named, counted)


def _about_widths(view: SweepView, coverage: pd.DataFrame) -> list[str]:
    """Intervals that never miss may only be wide, so theirs are given apart."""
    always = coverage["value"] == 1
    sentences = []
    if always.any():
        sentences.append(
            f"Every interval held the true value {_in_how_many(coverage[always], coverage)}, with "
            f"a mean width of {_widths(view, coverage[always])}."
        )
    if not always.all():
        opening = "Elsewhere the" if always.any() else "The"
        sentences.append(f"{opening} mean width is {_widths(view, coverage[~always])}.")
    return sentences


def _widths(view: SweepView, rows: pd.DataFrame) -> str:
    """By variable, since each has its own units."""
    widths = model_rules.usable(view.figures("width"), view.replications)
    by_variable = widths[widths.index.isin(rows.index)].groupby("variable", sort=False)["value"]
    ranges = []
    for variable, own in by_variable:
        ends = dict.fromkeys([number(own.min(), 2), number(own.max(), 2)])
        ranges.append(f"{' to '.join(ends)} for {variable}")
    return listed(ranges, MOST_NAMED) or "a size that is not reliably known"


def _extremes(view: SweepView, figures: pd.DataFrame) -> Finding:
    lowest = figures.loc[figures["value"].idxmin()]
    highest = figures.loc[figures["value"].idxmax()]
    if len(figures) > 1 and lowest["value"] == highest["value"]:
        return Finding(f"{rate(lowest)} throughout")
    text = f"{rate(lowest)} ({place(view, lowest)})"
    if len(figures) > 1:
        text = f"from {text} to {rate(highest)} ({place(view, highest)})"
    return Finding(text, named=[lowest.name, highest.name])


def _about_power(view: SweepView, power: pd.DataFrame) -> Finding:
    null = view.nulls()[power.index]
    is_greater = view.settings["alternative"] == "greater"
    is_beyond = power["theta"] > null if is_greater else power["theta"] < null
    value = number(null.iloc[0], 7) if null.nunique() == 1 else "its null value"
    subject = power["quantity"].iloc[0] if power["quantity"].nunique() == 1 else "the quantity"
    sentences = [
        f"a success is a posterior probability over {level(view.settings['threshold'])} that "
        f"{subject} is {'above' if is_greater else 'below'} {value}."
    ]
    is_drawn = power["theta"].isna()
    groups = {
        "Where it truly is, the chance of success is": power[is_beyond],
        "Where it is not, the chance of a false success is": power[~is_beyond & ~is_drawn],
        "Over drawn true values, on either side, the chance of success is": power[is_drawn],
    }
    named: list[int] = []
    for opening, figures in groups.items():
        if not figures.empty:
            extremes = _extremes(view, figures)
            sentences.append(f"{opening} {extremes.text}.")
            named += extremes.named
    return Finding(" ".join(sentences), named)


def _about_shrinkage(view: SweepView, shrinkage: pd.DataFrame) -> Finding:
    extremes = _extremes(view, shrinkage)
    text = f"the share of the prior variance that the data leave is {extremes.text}."
    return Finding(text, extremes.named)


def _about_dominated(view: SweepView) -> list[str]:
    measures = []
    parts = []
    estimators = []
    for estimator in view.estimators:
        for measure, measure_name in MEASURE_NAMES.items():
            figures = view.figures(measure, estimator)
            if figures["dominated"].any():
                measures.append(measure_name)
                parts.append(figures[figures["dominated"]])
                estimators.append("the posterior" if estimator == POSTERIOR_MEAN else estimator)
    if not parts:
        return []
    rows = pd.concat(parts).sort_index()
    whose = f" of {listed(dict.fromkeys(estimators), MOST_NAMED)}" if view.user_estimators else ""
    which = listed(dict.fromkeys(measures))
    return [
        f"Unreliable: a few replications dominate some figures{whose} ({which}) "
        f"{_in_how_many(rows, view.rows)}, as happens with heavy tails. Another seed could change "
        "them greatly, so no finding rests on them."
    ]
