"""What a sweep of a user's model found, in a few sentences."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from conjugacy.pages.numbers import (
    labels,
    level,
    number,
    percent,
    percent_range,
    plural,
    to_scale,
    with_error,
)
from conjugacy.sweeping.report import methods, model_winners, rules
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


class Finding(NamedTuple):
    """With the rows that it is about, so that the figures and tables can show them."""

    text: str
    named: Sequence[int] = ()
    """The rows whose figures it quotes."""
    counted: Sequence[int] = ()
    """The rows that it counts as biased, or as covering too rarely or too often, worst first."""
    measure: str = ""


def findings(result: xr.DataTree) -> list[str]:
    """In the terminal's order. A page sets each kind apart."""
    sweep = SweepReader(result)
    opening = [*model_winners.sentences(sweep), *about_the_study(sweep)]
    return [*opening, *about_failures(sweep), *about_each_method(sweep)]


def about_the_study(sweep: SweepReader) -> list[str]:
    return [_what_was_studied(sweep), *_about_unseen_data(sweep), *_about_failed_estimates(sweep)]


def about_each_method(sweep: SweepReader) -> list[str]:
    found = [finding.text for finding in about_figures(sweep)]
    return [*found, *_about_dominated(sweep), *sweep.settings["notes"]]


@lru_cache(maxsize=1)  # each figure and table of a page asks
def about_figures(sweep: SweepReader) -> list[Finding]:
    found = []
    if sweep.has_mcmc:
        found += _topic(sweep, "Bias", "bias", _about_bias)
        found += _topic(sweep, "Coverage", "coverage", _about_coverage)
    for name in sweep.user_estimators[:_MOST_ESTIMATORS]:
        if not sweep.has_mcmc:
            found += _topic(sweep, f"Bias of {name}", "bias", partial(_about_bias, name=name), name)
        describe = partial(_about_coverage, name=name)
        found += _topic(sweep, f"Coverage of {name}", "coverage", describe, name)
    if rest := sweep.user_estimators[_MOST_ESTIMATORS:]:
        found.append(Finding(f"{plural(len(rest), 'more estimator')} can be found in summary.csv."))
    found += _topic(sweep, "Power", "power", _about_power)
    for name in sweep.user_estimators[:_MOST_ESTIMATORS]:
        found += _topic(sweep, f"Power of {name}", "power", partial(_about_power, name=name), name)
    return found + _topic(sweep, "Shrinkage", "shrinkage", _about_shrinkage)


def _distinct(sweep: SweepReader, measure: str, estimator: str) -> pd.DataFrame:
    """Its figures, with only one of those that stand again in other cells."""
    entries = methods.entries_by_protocol(sweep)
    return methods.figures_of(sweep, entries[entries["estimator"] == estimator], measure)


def _topic(
    sweep: SweepReader,
    title: str,
    measure: str,
    describe: _Describe,
    estimator: str = POSTERIOR_MEAN,
) -> list[Finding]:
    """A finding for each protocol that has the measure, since they answer different questions."""
    found = []
    for protocol, figures in _distinct(sweep, measure, estimator).groupby("protocol", sort=False):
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
    if isinstance(name, list):
        names = listed([f"“{each}”" for each in name], MOST_NAMED + 2)
        return f"the model{'s' if len(name) > 1 else ''} {names}"
    return "the model" if name == "model" else f"the model “{name}”"


def _what_was_studied(sweep: SweepReader) -> str:
    settings = sweep.settings
    data_sets = plural(sweep.replications, "simulated data set")
    if len(sweep.cells) > 1:
        data_sets += f" in each of {len(sweep.cells):,} cells"
    arguments = [
        f"{name} = {listed(axis.labels.unique(), most=6)}"
        for name, axis in sweep.axes.items()
        if name not in ("model", "case", "protocol")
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
    if shared := methods.method_axes(sweep, sweep.cells):
        sentences.append(
            f"Cells that differ only in {' or '.join(shared)} have the same data sets."
        )
    if not sweep.informed_rows.empty:
        sentences.append(f"The figures are for {_quantities_named(sweep.informed_rows)}.")
    if sweep.has_mcmc and not sweep.failed_fits.any():
        sentences.append(f"All {len(sweep.cells) * sweep.replications:,} fits converged.")
    return " ".join([*sentences, "Each ± is one Monte Carlo standard error."])


def _about_unseen_data(sweep: SweepReader) -> list[str]:
    """That may be the point of a comparison, or a covariate that was left as a plain array."""
    return [
        f"The model “{model}” is fitted without the simulated {listed(names, MOST_NAMED)}, which "
        "it does not hold as data."
        for model, names in sweep.settings.get("unseen", {}).items()
    ]


def _about_failed_estimates(sweep: SweepReader) -> list[str]:
    found = []
    for name in sweep.user_estimators:
        figures = _distinct(sweep, "failures", name)
        failing = figures[figures["value"] > 0]
        if failing.empty:
            continue
        worst = failing.loc[failing["value"].idxmax()]
        failed = round(worst["value"] * sweep.replications)
        count = f"on {failed:,} of {sweep.replications:,} data sets"
        if len(failing) > 1:
            count = f"at worst {count} ({_place(worst)})"
        text = (
            f"Failures of {name}: it gave no estimate {_in_how_many(failing, figures)}, {count}. "
            "Its figures rest on the other data sets, which may not be a fair sample, and a "
            "difference on those where both methods gave one."
        )
        if worst["value"] > rules.MOST_FAILED:
            text += f" No finding rests on them where over {percent(rules.MOST_FAILED)} failed."
        found.append(text)
    return found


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
        f"It matters most for {_place(worst)}, where it is {size} and makes up "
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


def _about_coverage(
    sweep: SweepReader, coverage: pd.DataFrame, name: str = POSTERIOR_MEAN
) -> Finding:
    prob = sweep.prob
    rates = coverage["value"]
    sides = rules.against_stated_rate(rates, prob, coverage["replications"])
    needed = rules.replications_to_show_excess(len(rates), prob)
    can_show_excess = sweep.replications >= needed
    subject = f"the {level(prob)} intervals"
    sentences = []
    named = []
    if sides.below.any():
        lowest = coverage.loc[rates.idxmin()]
        sentences.append(
            f"{subject} cover too rarely {_in_how_many(coverage[sides.below], coverage)}. "
            f"The lowest coverage is {_rate(lowest)}, for {_place(lowest)}."
        )
        named.append(lowest.name)
        subject = "They"
    if sides.above.any():
        highest = coverage.loc[rates.idxmax()]
        sentences.append(
            f"{subject} cover more often than stated "
            f"{_in_how_many(coverage[sides.above], coverage)}, at most {_rate(highest)}."
        )
    if sentences and name == POSTERIOR_MEAN and _is_own_prior(sweep, coverage):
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
    least = math.floor(100 * rules.least_coverage_possible(rates, coverage["replications"]))
    if least and not sides.below.any():
        sentences.append(f"A coverage below {least}% is ruled out.")
    if not can_show_excess and name == sweep.estimators[0]:
        sentences.append(
            f"The test could not have found too high a coverage, even {sweep.replications:,} of "
            f"{sweep.replications:,}: that takes {needed:,} replications."
        )
    if name == POSTERIOR_MEAN:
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


def _extremes(figures: pd.DataFrame) -> Finding:
    lowest = figures.loc[figures["value"].idxmin()]
    highest = figures.loc[figures["value"].idxmax()]
    if len(figures) > 1 and lowest["value"] == highest["value"]:
        return Finding(f"{_rate(lowest)} throughout")
    text = f"{_rate(lowest)} ({_place(lowest)})"
    if len(figures) > 1:
        text = f"from {text} to {_rate(highest)} ({_place(highest)})"
    return Finding(text, named=[lowest.name, highest.name])


def _about_power(sweep: SweepReader, power: pd.DataFrame, name: str = POSTERIOR_MEAN) -> Finding:
    null = sweep.nulls[power.index]
    is_beyond = sweep.is_beyond_null[power.index]
    value = number(null.iloc[0], 7) if null.nunique() == 1 else "its null value"
    subject = power["quantity"].iloc[0] if power["quantity"].nunique() == 1 else "the quantity"
    sides = {"greater": f"above {value}", "less": f"below {value}"}
    side = sides.get(sweep.settings["alternative"], f"above {value}, or that it is below")
    evidence = f"a posterior probability over {level(sweep.settings['threshold'])}"
    if name != POSTERIOR_MEAN:
        evidence = "an interval which shows"
    sentences = [f"a success is {evidence} that {subject} is {side}."]
    is_drawn = power["theta"].isna()
    groups = {
        "Where it truly is, the chance of success is": power[is_beyond],
        "Where it is not, the chance of a false success is": power[~is_beyond & ~is_drawn],
        "Over drawn true values, on either side, the chance of success is": power[is_drawn],
    }
    named: list[int] = []
    for opening, figures in groups.items():
        if not figures.empty:
            extremes = _extremes(figures)
            sentences.append(f"{opening} {extremes.text}.")
            named += extremes.named
    return Finding(" ".join(sentences), named)


def _about_shrinkage(sweep: SweepReader, shrinkage: pd.DataFrame) -> Finding:
    extremes = _extremes(shrinkage)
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


def _place(row: pd.Series) -> str:
    """A figure's quantity and cell, within one protocol."""
    return f"{row['quantity']} at {row['place']}" if row["place"] else row["quantity"]


def _amount(figure: pd.Series) -> str:
    return with_error(figure["value"], figure["mcse"])


def _rate(figure: pd.Series) -> str:
    error = 100 * figure["mcse"]
    scale = 10 * error if error < 1 else error  # a small error needs only one digit
    return f"{to_scale(100 * figure['value'], scale)}% ± {to_scale(error, scale)}%"
