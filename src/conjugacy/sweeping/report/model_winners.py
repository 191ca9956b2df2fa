"""The outcomes of the contests between methods, in sentences and in a table."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from conjugacy.pages.numbers import level, number, percent, percent_range, with_error
from conjugacy.sweeping.report import contests, rules
from conjugacy.sweeping.report.contests import Entrant, Lead, Outcome
from conjugacy.sweeping.report.reader import MOST_NAMED, SweepReader
from conjugacy_models.options import listed

_TITLES = {
    "mse": "Lowest risk (MSE)",
    "bias": "Least bias",
    "width": "Narrowest intervals that cover",
    "power": "Highest power with intervals that cover",
}
_HEADINGS = {
    "mse": "lowest risk",
    "bias": "least bias",
    "width": "narrowest",
    "power": "most power",
}
_MOST_VARIABLES = 2
_MOST_PLACES = 3
_MOST_METHODS = 6


def sentences(sweep: SweepReader) -> list[str]:
    """A finding for each measure of the variables that matter most."""
    by_variable = _grouped(contests.outcomes(sweep), lambda outcome: outcome.variable)
    featured = _featured(sweep, by_variable)
    found = []
    protocols = sweep.axes["protocol"].values
    for variable in featured[:_MOST_VARIABLES]:
        # Fixed and drawn true values answer different questions.
        for of_protocol in _grouped(by_variable[variable], lambda o: protocols[o.cell]).values():
            for own in _grouped(of_protocol, lambda outcome: outcome.measure).values():
                found.append(_about_a_measure(sweep, own))
    if rest := featured[_MOST_VARIABLES:]:
        found.append(
            f"The methods are also compared on {listed(rest, MOST_NAMED)}, in the report's first "
            "table and by comparison_table."
        )
    return found


def _grouped[T](items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _featured(sweep: SweepReader, by_variable: dict[str, list[Outcome]]) -> list[str]:
    """Those that have a null value, and then those that the most methods estimate."""
    tested = set(sweep.rows.loc[sweep.nulls.notna(), "variable"])

    def importance(variable: str) -> tuple[bool, int]:
        return variable in tested, max(len(_entrants(each)) for each in by_variable[variable])

    return sorted(by_variable, key=importance, reverse=True)


def _entrants(outcome: Outcome) -> list[Entrant]:
    behind = [lead.over for lead in (*outcome.close, *outcome.beaten)]
    return [*_leaders(outcome), *behind, *outcome.covering_less, *outcome.in_doubt]


def _leaders(outcome: Outcome) -> list[Entrant]:
    return [outcome.leader, *outcome.equal] if outcome.leader else []


def _names(entrants: Iterable[Entrant]) -> str:
    return listed(dict.fromkeys(each.method for each in entrants), _MOST_METHODS)


def _kind(outcome: Outcome) -> str:
    if outcome.has_winner:
        return "won"
    if outcome.leader is None:
        return "uncovered"
    if outcome.close:
        return "close"
    return "in doubt" if outcome.in_doubt else "equal"


def _about_a_measure(sweep: SweepReader, outcomes: Sequence[Outcome]) -> str:
    first = outcomes[0]
    quantities = {each.quantity for each in outcomes}
    subject = first.quantity if len(quantities) == 1 else f"the elements of {first.variable}"
    heading = f"{_TITLES[first.measure]} for {subject}"
    if len(sweep.protocols) > 1:
        heading += f", with {sweep.source_of_truth(sweep.axes['protocol'].values[first.cell])}"
        said = sweep.axes["protocol"].phrases[first.cell]  # it ends the name of each setting
        outcomes = [
            each._replace(setting=each.setting.removesuffix(said).removesuffix(", "))
            for each in outcomes
        ]
    if any(each.unconverged for each in outcomes):
        heading += " (unconverged fits included)"

    def where(some: Sequence[Outcome]) -> str:
        return _where(sweep, some, outcomes)

    by_kind = _grouped(outcomes, _kind)
    parts = []
    if won := by_kind["won"]:
        by_winner = _grouped(won, lambda outcome: _names(_leaders(outcome)))
        wins = [f"{name}{where(own)}, {_margin(own, outcomes)}" for name, own in by_winner.items()]
        parts.append("; ".join(wins))
    if close := by_kind["close"]:
        most = max(lead.most for each in close for lead in each.close)
        parts.append(
            f"too close to call{where(close)}, {_between(close)}, where a difference of up to "
            f"{_size(first.measure, _rounded_up(most))} could remain"
        )
    if equal := by_kind["equal"]:
        names = _names(each for outcome in equal for each in _leaders(outcome))
        parts.append(f"no difference{where(equal)}, since {names} agree on every data set")
    if doubted := by_kind["in doubt"]:
        names = _names(each for outcome in doubted for each in outcome.in_doubt)
        parts.append(f"not decided{where(doubted)}, since the coverage of {names} is in doubt")
    if uncovered := by_kind["uncovered"]:
        parts.append(f"none{where(uncovered)}, since no method covers often enough")
    later = [part[0].upper() + part[1:] for part in parts[1:]]
    return ". ".join([f"{heading}: {parts[0]}", *later, *_about_the_rest(outcomes)]) + "."


def _between(close: Sequence[Outcome]) -> str:
    """The methods that are level with the leader, which need not be the same everywhere."""
    level_with = [
        [each.method for each in (*_leaders(outcome), *(lead.over for lead in outcome.close))]
        for outcome in close
    ]
    names = list(dict.fromkeys(name for own in level_with for name in own))
    always = [name for name in names if all(name in own for own in level_with)]
    if len(always) < 2:
        return f"among some of {listed(names, _MOST_METHODS)}"
    text = f"between {listed(always, _MOST_METHODS)}"
    if sometimes := [name for name in names if name not in always]:
        text += f" (and in places {listed(sometimes, _MOST_METHODS)})"
    return text


def _about_the_rest(outcomes: Sequence[Outcome]) -> list[str]:
    found = []
    beaten = [lead for each in outcomes for lead in each.beaten]
    leads = _grouped(beaten, lambda lead: lead.over.method)
    behind = [
        f"{name} (by {_range(outcomes[0].measure, own)})"
        for name, own in leads.items()
        if len(own) == len(outcomes)
    ]
    if behind and not all(each.has_winner and len(each.beaten) == 1 for each in outcomes):
        always = " always" if len(outcomes) > 1 else ""
        found.append(f"The leader{always} beats {listed(behind, _MOST_METHODS)}")

    low_rates = defaultdict(list)
    for entrant in (each for outcome in outcomes for each in _entrants(outcome)):
        for coverage in entrant.coverages.values():
            if not coverage.is_enough:
                low_rates[entrant.method].append(coverage.value)
    if rates := [f"{name} ({percent_range(own)})" for name, own in low_rates.items()]:
        found.append(f"Passed over where its coverage is low: {listed(rates, _MOST_METHODS)}")
    if left_out := dict.fromkeys(name for each in outcomes for name in each.left_out):
        found.append(f"Left out where its figure is unreliable: {listed(left_out, MOST_NAMED)}")
    return found


def _place(outcome: Outcome, among: Sequence[Outcome]) -> str:
    """What tells it from the others, as in "for beta[0] at n = 20"."""
    parts = []
    if any(each.quantity != outcome.quantity for each in among):
        parts.append(f"for {outcome.quantity}")
    if outcome.setting:
        parts.append(f"at {outcome.setting}")
    return " ".join(parts)


def _where(sweep: SweepReader, some: Sequence[Outcome], among: Sequence[Outcome]) -> str:
    """It opens with a space, unless it is empty."""
    if len(some) == 1:
        return f" {_place(some[0], among)}".rstrip()
    is_one_quantity = all(each.quantity == among[0].quantity for each in among)
    things = "settings" if is_one_quantity else "comparisons"
    settings = {each.setting for each in among}
    if len(some) == len(among):
        everywhere = f" in both {things}" if len(among) == 2 else f" in all {len(among):,} {things}"
        return (
            f"{everywhere} at {among[0].setting}"
            if settings - {""} and len(settings) == 1
            else everywhere
        )
    for name in sweep.varying:
        phrases = sweep.axes[name].phrases
        own = dict.fromkeys(phrases[each.cell] for each in some)
        is_of_settings = all(phrases[each.cell] in each.setting for each in among)
        are_all = sum(phrases[each.cell] in own for each in among) == len(some)
        if all(own) and is_of_settings and are_all and len(own) <= _MOST_PLACES:
            return f" at {listed(own)}"
    counted = f" in {len(some):,} of {len(among):,} {things}"
    if len(some) > _MOST_PLACES:
        return counted
    return f"{counted} ({'; '.join(_place(each, among) for each in some)})"


def _margin(won: Sequence[Outcome], among: Sequence[Outcome]) -> str:
    """Over the next best, in the outcomes that one method won."""
    nearest = [(min(o.beaten, key=lambda lead: lead.value), o) for o in won if o.beaten]
    if not nearest:
        return "as no other covers often enough"
    lead, outcome = max(nearest, key=lambda pair: pair[0].value)
    measure = outcome.measure
    if len(won) > 1:
        text = f"by {_range(measure, [lead for lead, _ in nearest])} over the next best"
        if len(nearest) < len(won):
            text += " that covers, where there is one"
        if len({lead.over.method for lead, _ in nearest}) == 1:
            return f"{text} ({lead.over.method})"
        return f"{text} (most {_place(outcome, among)}, over {lead.over.method})"
    show = percent if measure == "power" else number
    figures = " against ".join(show(each.value) for each in (_leaders(outcome)[0], lead.over))
    size = with_error(100 * lead.value, 100 * lead.mcse)
    size = _size(measure, size if measure == "power" else size.replace(" ±", "% ±"))
    return f"by {size} over {lead.over.method} ({figures})"


def _range(measure: str, leads: Sequence[Lead]) -> str:
    values = [100 * lead.value for lead in leads]
    ends = dict.fromkeys([number(min(values), 2), number(max(values), 2)])
    return _size(measure, (" to " if measure == "power" else "% to ").join(ends))


def _size(measure: str, hundredths: str) -> str:
    unit = {"bias": "% of the root MSE", "power": " points"}.get(measure, "%")
    return hundredths + unit


def _rounded_up(share: float) -> str:
    if not math.isfinite(share):
        return number(share)
    return number(math.ceil(1000 * share) / 10 if share < 0.01 else math.ceil(100 * share))


def rule(sweep: SweepReader) -> str:
    return (
        "The methods of a setting see the same data sets, so they are compared by their paired "
        "differences. One is best if it is shown to beat every other, by more than "
        f"{percent(contests.NEGLIGIBLE)}. The tests are strict enough that, between methods that "
        f"are equally good, at most about {percent(rules.FALSE_ALARM)} of sweeps name a winner "
        "anywhere. Intervals can be the narrowest or the most powerful only if they cover in at "
        f"least {level(contests.least_coverage(sweep.prob))} of data sets, and are not shown to "
        f"cover in fewer than {level(sweep.prob)}. A lead is a share of the other method's figure, "
        "or for a bias, of its root MSE. In power it is in percentage points."
    )


def table(sweep: SweepReader) -> pd.DataFrame:
    """A row for each quantity in each setting, and a column for each measure."""
    by_variable = _grouped(contests.outcomes(sweep), lambda outcome: outcome.variable)
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for variable in _featured(sweep, by_variable):
        for each in by_variable[variable]:
            labels = {"quantity": each.quantity, "setting": each.setting}
            row = rows.setdefault((each.quantity, each.setting), labels)
            row[_HEADINGS[each.measure]] = _entry(each)
    frame = pd.DataFrame(rows.values()).fillna("–")
    return frame if frame["setting"].any() else frame.drop(columns="setting")


def _entry(outcome: Outcome) -> str:
    unit = " points" if outcome.measure == "power" else "%"
    match _kind(outcome):
        case "won" if outcome.beaten:
            lead = min(each.value for each in outcome.beaten)
            return f"{_names(_leaders(outcome))}, by {number(100 * lead, 2)}{unit}"
        case "won":
            return f"{_names(_leaders(outcome))}, as no other covers"
        case "close":
            return f"too close: within {_rounded_up(max(e.most for e in outcome.close))}{unit}"
        case "uncovered":
            return "none covers"
        case "in doubt":
            return "coverage in doubt"
    return "no difference"
