"""What a sweep of a user's model found, in a few sentences."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import (
    digits_to_tell_apart,
    labels,
    level,
    number,
    percent,
    percent_range,
    plural,
    to_scale,
    with_error,
)
from conjugacy.sweeping.report import rules
from conjugacy.sweeping.report.model_failures import about_failures
from conjugacy.sweeping.report.reader import (
    MEASURE_NAMES,
    MOST_NAMED,
    POSTERIOR_MEAN,
    SweepReader,
)
from conjugacy_models.options import listed

type _Describe = Callable[[SweepReader, pd.DataFrame], Finding]
"""Sentences on the usable figures of one protocol."""

_MOST_ESTIMATORS = 4
_CHECK_THE_FIT = "Under the model's own prior a right fit cannot do that, so run calibrate."

_ENOUGH_FOR_A_MEDIAN = 5


class Finding(NamedTuple):
    """With the rows that it is about, so that the figures and tables can show them."""

    text: str
    named: Sequence[int] = ()
    """The rows whose figures it quotes."""
    counted: Sequence[int] = ()
    """The rows that it counts as biased, or as covering too rarely or too often, worst first."""
    measure: str = ""


def findings(result: xr.DataTree) -> list[str]:
    sweep = SweepReader(result)
    study, *others = answers(sweep)
    return [study, *about_failures(sweep), *others]


def answers(sweep: SweepReader) -> list[str]:
    """All the findings but that on failures, which a page sets apart."""
    found = [_about_the_study(sweep), *(finding.text for finding in about_figures(sweep))]
    return [*found, *_about_dominated(sweep), *sweep.settings["notes"]]


@lru_cache(maxsize=1)  # each figure and table of a page asks
def about_figures(sweep: SweepReader) -> list[Finding]:
    found = []
    if sweep.has_mcmc:
        found += _topic(sweep, "Bias", "bias", _about_bias)
        found += _topic(sweep, "Coverage", "coverage", _about_coverage)
    for name in sweep.user_estimators[:_MOST_ESTIMATORS]:
        if sweep.has_mcmc:
            found += _topic(sweep, f"Against {name}", "mse", partial(_about_estimator, name=name))
        else:
            found += _topic(sweep, f"Bias of {name}", "bias", partial(_about_bias, name=name), name)
    if rest := sweep.user_estimators[_MOST_ESTIMATORS:]:
        found.append(Finding(f"{plural(len(rest), 'more estimator')} can be found in summary.csv."))
    found += _topic(sweep, "Power", "power", _about_power)
    return found + _topic(sweep, "Shrinkage", "shrinkage", _about_shrinkage)


def _topic(
    sweep: SweepReader,
    title: str,
    measure: str,
    describe: _Describe,
    estimator: str = POSTERIOR_MEAN,
) -> list[Finding]:
    """A finding for each protocol that has the measure, since they answer different questions."""
    found = []
    for protocol, figures in sweep.figures(measure, estimator).groupby("protocol", sort=False):
        usable = rules.usable(figures, sweep.replications)
        if measure == "bias":  # it is weighed against the risk
            risks = rules.usable(sweep.figures("mse", estimator), sweep.replications)
            usable = usable[usable.index.isin(risks.index)]
        if usable.empty:
            continue  # the findings on failures and on dominated figures say why
        heading = title
        if len(sweep.protocols) > 1:
            heading += f", with {sweep.source_of_truth(protocol)}"
        if usable["unconverged"].any():
            heading += " (unconverged fits included)"
        finding = describe(sweep, usable)
        text = f"{heading}: {finding.text}"
        if left_out := len(figures) - len(usable):
            text += f" This leaves out {plural(left_out, 'unreliable figure')}."
        found.append(finding._replace(text=text, measure=measure))
    return found


def model_name(sweep: SweepReader) -> str:
    name = sweep.settings["model"]
    return "the model" if name == "model" else f"the model “{name}”"


def _about_the_study(sweep: SweepReader) -> str:
    settings = sweep.settings
    data_sets = plural(sweep.replications, "simulated data set")
    if len(sweep.cells) > 1:
        data_sets += f" in each of {len(sweep.cells):,} cells"
    arguments = [
        f"{name} = {listed(axis.labels.unique(), most=6)}"
        for name, axis in sweep.axes.items()
        if name not in ("case", "protocol")
    ]
    if arguments:
        data_sets += f" ({'; '.join(arguments)})"
    sources = [
        _fixed_values(sweep) if protocol == "fixed" else sweep.source_of_truth(protocol)
        for protocol in sweep.protocols
    ]
    sentences = [f"Studied {model_name(sweep)} on {data_sets}, with {' and with '.join(sources)}."]
    if maker := settings["simulate"] or settings["truth"]:
        sentences.append(f"The data come from {maker}.")
    if not sweep.informed_rows.empty:
        sentences.append(f"The figures are for {_quantities_named(sweep.informed_rows)}.")
    if sweep.has_mcmc and not sweep.failed_fits.any():
        sentences.append(f"All {len(sweep.cells) * sweep.replications:,} fits converged.")
    return " ".join([*sentences, "Each ± is one Monte Carlo standard error."])


def _fixed_values(sweep: SweepReader) -> str:
    cases = sweep.settings["theta"]
    if not cases:
        return sweep.source_of_truth("fixed")
    if len(cases) > 1:
        variables = dict.fromkeys(name for case in cases for name in case)
        values = f"{len(cases):,} cases of {listed(variables, MOST_NAMED)}"
    else:
        equations = [
            f"{name} as given" if np.ndim(value) else f"{name} = {labels([value])[value]}"
            for name, value in cases[0].items()
        ]
        values = listed(equations, MOST_NAMED)
    fixed = sweep.informed_rows[sweep.informed_rows["protocol"] == "fixed"]
    if fixed["theta"].isna().any():
        values += "; the rest are drawn"
    return f"fixed true values ({values})"


def _in_how_many(chosen: pd.DataFrame, figures: pd.DataFrame) -> str:
    """As in "for slope, in 2 of 4 cells"."""
    text = f"for {_quantities_named(chosen)}"
    if (cells := figures["cell"].nunique()) > 1:
        text += f", in {chosen['cell'].nunique():,} of {cells:,} cells"
    return text


def _is_own_prior(sweep: SweepReader, figures: pd.DataFrame) -> bool:
    """Whether the model that is fitted also made the true values and the data."""
    has_another_source = sweep.settings["truth"] or sweep.settings["simulate"]
    return figures["protocol"].iloc[0] == "prior" and not has_another_source


def _about_bias(sweep: SweepReader, bias: pd.DataFrame, name: str = POSTERIOR_MEAN) -> Finding:
    root_mse = sweep.figures("mse", name)["value"].reindex(bias.index) ** 0.5
    sides = rules.against_zero(bias, root_mse, sweep.replications)
    biased = bias[sides.below | sides.above]
    subject = "the posterior mean" if name == POSTERIOR_MEAN else "it"
    must_be_unbiased = name == POSTERIOR_MEAN and _is_own_prior(sweep, bias)
    if biased.empty:
        text = _no_bias(rules.largest_possible(bias, root_mse, sweep.replications).max())
        if must_be_unbiased:
            text += " Biases at single true values cancel over the prior; fix theta to see them."
        return Finding(text)

    share_of_risk = (biased["value"] / root_mse[biased.index]) ** 2
    worst = biased.loc[share_of_risk.idxmax()]
    size = _amount(worst)
    if not math.isnan(worst["theta"]):
        size += f" on a true value of {number(worst['theta'], 4)}"
    sentences = [
        f"{subject} shows a bias {_in_how_many(biased, bias)}.",
        f"It matters most for {_place(sweep, worst)}, where it is {size} and makes up "
        f"{number(100 * share_of_risk.max(), 2)}% of the risk (MSE).",
    ]
    named = [worst.name]
    if (other := _at_largest_n(sweep, worst, bias)) is not None:
        sentences.append(
            f"At {sweep.axes['n'].phrases[other['cell']]} that bias is {_amount(other)}."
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


def _at_largest_n(sweep: SweepReader, row: pd.Series, figures: pd.DataFrame) -> pd.Series | None:
    """The same figure with the most data, and all else alike."""
    if "n" not in sweep.varying:
        return None
    sizes = sweep.axes["n"]
    rest = sweep.cell_name(row["cell"], without=["n"])
    for _, other in figures[figures["quantity"] == row["quantity"]].iterrows():
        cell = other["cell"]
        is_largest = sizes.values[cell] == sizes.values.max()
        if is_largest and cell != row["cell"] and sweep.cell_name(cell, without=["n"]) == rest:
            return other
    return None


def _about_coverage(sweep: SweepReader, coverage: pd.DataFrame) -> Finding:
    prob = sweep.prob
    rates = coverage["value"]
    sides = rules.against_stated_rate(rates, prob, sweep.replications)
    needed = rules.replications_to_show_excess(len(rates), prob)
    can_show_excess = sweep.replications >= needed
    subject = f"the {level(prob)} intervals"
    sentences = []
    named = []
    if sides.below.any():
        lowest = coverage.loc[rates.idxmin()]
        sentences.append(
            f"{subject} cover too rarely {_in_how_many(coverage[sides.below], coverage)}. "
            f"The lowest coverage is {_rate(lowest)}, for {_place(sweep, lowest)}."
        )
        named.append(lowest.name)
        subject = "They"
    if sides.above.any():
        highest = coverage.loc[rates.idxmax()]
        sentences.append(
            f"{subject} cover more often than stated "
            f"{_in_how_many(coverage[sides.above], coverage)}, at most {_rate(highest)}."
        )
    if sentences and _is_own_prior(sweep, coverage):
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
    least = math.floor(100 * rules.least_coverage_possible(rates, sweep.replications))
    if least and not sides.below.any():
        sentences.append(f"A coverage below {least}% is ruled out.")
    if not can_show_excess:
        sentences.append(
            f"The test could not have found too high a coverage, even {sweep.replications:,} of "
            f"{sweep.replications:,}: that takes {needed:,} replications."
        )
    sentences += _about_widths(sweep, coverage)
    counted = rates[sides.below | sides.above | (rates == 1)].sort_values().index.tolist()
    return Finding(" ".join(sentences), named, counted)


def _about_widths(sweep: SweepReader, coverage: pd.DataFrame) -> list[str]:
    """Intervals that never miss may only be wide, so theirs are given apart."""
    always = coverage["value"] == 1
    sentences = []
    if always.any():
        sentences.append(
            f"Every interval held the true value {_in_how_many(coverage[always], coverage)}, with "
            f"a mean width of {_widths(sweep, coverage[always])}."
        )
    if not always.all():
        opening = "Elsewhere the" if always.any() else "The"
        sentences.append(f"{opening} mean width is {_widths(sweep, coverage[~always])}.")
    return sentences


def _widths(sweep: SweepReader, rows: pd.DataFrame) -> str:
    """By variable, since each has its own units."""
    widths = rules.usable(sweep.figures("width"), sweep.replications)
    by_variable = widths[widths.index.isin(rows.index)].groupby("variable", sort=False)["value"]
    ranges = []
    for variable, own in by_variable:
        ends = dict.fromkeys([number(own.min(), 2), number(own.max(), 2)])
        ranges.append(f"{' to '.join(ends)} for {variable}")
    return listed(ranges, MOST_NAMED) or "a size that is not reliably known"


def _about_estimator(sweep: SweepReader, risk: pd.DataFrame, name: str) -> Finding:
    """The posterior mean against a user's estimator.

    `risk` holds the posterior mean's usable figures, under one protocol.
    """
    theirs = sweep.figures("mse", name)
    theirs = theirs[theirs.index.isin(risk.index)]
    usable = rules.usable(theirs, sweep.replications)
    if usable.empty:
        return Finding(f"{name} has no reliable risk (MSE) to set beside the posterior mean's.")
    ours = risk.loc[usable.index]
    excess = _excess(sweep, ours, usable, name)
    sides = rules.against_zero(excess, ours["value"], sweep.replications)
    is_equal = ours["value"] == usable["value"]
    ratios = (ours["value"] / usable["value"]).mask(is_equal, 1)
    sentences = [_count(sides)]
    if (undecided := ~(sides.below | sides.above) & ~is_equal).any():
        hidden = rules.largest_possible(excess, ours["value"], sweep.replications)[undecided].max()
        sentences.append(
            f"A difference of up to {number(np.ceil(100 * hidden))}% of the posterior mean's risk "
            "could be hidden."
        )
    sentences.append(_ratios(sweep, ours.assign(ratio=ratios), name))
    if left_out := len(theirs) - len(usable):
        sentences.append(f"{plural(left_out, 'unreliable risk')} of {name} could not be compared.")
    return Finding(" ".join(sentences), named=[ratios.idxmin(), ratios.idxmax()])


def _excess(
    sweep: SweepReader, ours: pd.DataFrame, theirs: pd.DataFrame, name: str
) -> pd.DataFrame:
    """Their risk less ours. Both see the same data, so a paired error is much the smaller."""
    paired = rules.usable(sweep.figures("excess_mse", name), sweep.replications)
    # The sum of two errors bounds that of a difference, whatever the correlation.
    mcse = paired["mcse"].reindex(ours.index).fillna(ours["mcse"] + theirs["mcse"])
    return pd.DataFrame({"value": theirs["value"] - ours["value"], "mcse": mcse})


def _count(sides: rules.Sides) -> str:
    total = len(sides.above)
    wins = sides.above.sum()
    losses = sides.below.sum()
    if not wins and not losses:
        return "neither risk (MSE) is shown to be the lower, given the Monte Carlo error."
    if total in (wins, losses):
        scope = f" in all {total:,} comparisons" if total > 1 else ""
        return f"the posterior mean has the {'lower' if wins else 'higher'} risk (MSE){scope}."
    text = (
        f"of {total:,} comparisons, the posterior mean has the lower risk (MSE) in "
        f"{wins or 'none'} and the higher in {losses or 'none'}"
    )
    if undecided := total - wins - losses:
        text += f", with {undecided:,} too close to call"
    return f"{text}."


def _ratios(sweep: SweepReader, rows: pd.DataFrame, name: str) -> str:
    least = rows.loc[rows["ratio"].idxmin()]
    most = rows.loc[rows["ratio"].idxmax()]
    digits = min(digits_to_tell_apart([least["ratio"], most["ratio"], 1], least=2), 4)
    text = f"{number(least['ratio'], digits)} times that of {name} ({_place(sweep, least)})"
    if most["ratio"] > least["ratio"]:
        text = f"from {text} to {number(most['ratio'], digits)} times ({_place(sweep, most)})"
    if (
        len(rows) >= _ENOUGH_FOR_A_MEDIAN
    ):  # a gain that most of them share may be too small to show in any one
        text += f", with a median of {number(rows['ratio'].median(), 2)}"
    return f"As simulated, the posterior mean's risk is {text}."


def _extremes(sweep: SweepReader, figures: pd.DataFrame) -> Finding:
    lowest = figures.loc[figures["value"].idxmin()]
    highest = figures.loc[figures["value"].idxmax()]
    if len(figures) > 1 and lowest["value"] == highest["value"]:
        return Finding(f"{_rate(lowest)} throughout")
    text = f"{_rate(lowest)} ({_place(sweep, lowest)})"
    if len(figures) > 1:
        text = f"from {text} to {_rate(highest)} ({_place(sweep, highest)})"
    return Finding(text, named=[lowest.name, highest.name])


def _about_power(sweep: SweepReader, power: pd.DataFrame) -> Finding:
    null = _nulls(sweep)[power.index]
    is_greater = sweep.settings["alternative"] == "greater"
    is_beyond = power["theta"] > null if is_greater else power["theta"] < null
    value = number(null.iloc[0], 7) if null.nunique() == 1 else "its null value"
    subject = power["quantity"].iloc[0] if power["quantity"].nunique() == 1 else "the quantity"
    sentences = [
        f"a success is a posterior probability over {level(sweep.settings['threshold'])} that "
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
            extremes = _extremes(sweep, figures)
            sentences.append(f"{opening} {extremes.text}.")
            named += extremes.named
    return Finding(" ".join(sentences), named)


def _nulls(sweep: SweepReader) -> pd.Series:
    """By row. A variable's null value is one number for all its elements, or an array."""
    rows = sweep.rows
    element = rows.groupby(["cell", "variable"]).cumcount()
    nulls = pd.Series(np.nan, index=rows.index)
    for name, given in sweep.settings["null"].items():
        named = (rows["quantity"] == name) | (rows["variable"] == name)
        values = np.ravel(given)
        nulls[named] = values[element[named]] if values.size > 1 else values[0]
    return nulls


def _about_shrinkage(sweep: SweepReader, shrinkage: pd.DataFrame) -> Finding:
    extremes = _extremes(sweep, shrinkage)
    text = f"the share of the prior variance that the data leave is {extremes.text}."
    return Finding(text, extremes.named)


def _about_dominated(sweep: SweepReader) -> list[str]:
    measures = []
    parts = []
    estimators = []
    for estimator in sweep.estimators:
        for measure, measure_name in MEASURE_NAMES.items():
            figures = sweep.figures(measure, estimator)
            if figures["dominated"].any():
                measures.append(measure_name)
                parts.append(figures[figures["dominated"]])
                estimators.append("the posterior" if estimator == POSTERIOR_MEAN else estimator)
    if not parts:
        return []
    rows = pd.concat(parts).sort_index()
    whose = f" of {listed(dict.fromkeys(estimators), MOST_NAMED)}" if sweep.user_estimators else ""
    which = listed(dict.fromkeys(measures))
    return [
        f"Unreliable: a few replications dominate some figures{whose} ({which}) "
        f"{_in_how_many(rows, sweep.informed_rows)}, as happens with heavy tails. Another seed "
        "could change them greatly, so no finding rests on them."
    ]


def _quantities_named(rows: pd.DataFrame) -> str:
    """Several elements of one variable are counted, as in "tau and 8 elements of theta"."""
    names: list[str] = []
    for variable, own in rows.groupby("variable", sort=False)["quantity"].unique().items():
        names.extend(own if len(own) <= 2 else [f"{len(own):,} elements of {variable}"])
    return listed(names, MOST_NAMED)


def _place(sweep: SweepReader, row: pd.Series) -> str:
    """A figure's quantity and cell, within one protocol."""
    cell = sweep.cell_name(row["cell"], without=["protocol"])
    return f"{row['quantity']} at {cell}" if cell else row["quantity"]


def _amount(figure: pd.Series) -> str:
    return with_error(figure["value"], figure["mcse"])


def _rate(figure: pd.Series) -> str:
    error = 100 * figure["mcse"]
    scale = 10 * error if error < 1 else error  # a small error needs only one digit
    return f"{to_scale(100 * figure['value'], scale)}% ± {to_scale(error, scale)}%"
