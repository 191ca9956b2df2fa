"""The finding that sets the posterior mean against a user's estimator."""

import numpy as np
import pandas as pd

from conjugacy.pages.numbers import digits_to_tell_apart, number, plural
from conjugacy.sweeping.report import model_rules
from conjugacy.sweeping.report.model_wording import Finding, place
from conjugacy.sweeping.report.view import SweepView

_MANY = 5


def about_estimator(view: SweepView, risk: pd.DataFrame, name: str) -> Finding:
    """`risk` holds the posterior mean's usable figures, under one protocol."""
    theirs = view.figures("mse", name)
    theirs = theirs[theirs.index.isin(risk.index)]
    usable = model_rules.usable(theirs, view.replications)
    if usable.empty:
        return Finding(f"{name} has no reliable risk (MSE) to set beside the posterior mean's.")
    ours = risk.loc[usable.index]
    excess = _excess(view, ours, usable, name)
    sides = model_rules.against_zero(excess, ours["value"], view.replications)
    is_equal = ours["value"] == usable["value"]
    ratios = (ours["value"] / usable["value"]).mask(is_equal, 1)
    sentences = [_count(sides)]
    if (undecided := ~(sides.below | sides.above) & ~is_equal).any():
        hidden = model_rules.largest_possible(excess, ours["value"], view.replications)[
            undecided
        ].max()
        sentences.append(
            f"A difference of up to {number(np.ceil(100 * hidden))}% of the posterior mean's risk "
            "could be hidden."
        )
    sentences.append(_ratios(view, ours.assign(ratio=ratios), name))
    if left_out := len(theirs) - len(usable):
        sentences.append(f"{plural(left_out, 'unreliable risk')} of {name} could not be compared.")
    return Finding(" ".join(sentences), named=[ratios.idxmin(), ratios.idxmax()])


def _excess(view: SweepView, ours: pd.DataFrame, theirs: pd.DataFrame, name: str) -> pd.DataFrame:
    """Their risk less ours. Both see the same data, so a paired error is much the smaller."""
    paired = model_rules.usable(view.figures("excess_mse", name), view.replications)
    # The sum of two errors bounds that of a difference, whatever the correlation.
    mcse = paired["mcse"].reindex(ours.index).fillna(ours["mcse"] + theirs["mcse"])
    return pd.DataFrame({"value": theirs["value"] - ours["value"], "mcse": mcse})


def _count(sides: model_rules.Sides) -> str:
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


def _ratios(view: SweepView, rows: pd.DataFrame, name: str) -> str:
    least = rows.loc[rows["ratio"].idxmin()]
    most = rows.loc[rows["ratio"].idxmax()]
    digits = min(digits_to_tell_apart([least["ratio"], most["ratio"], 1], least=2), 4)
    text = f"{number(least['ratio'], digits)} times that of {name} ({place(view, least)})"
    if most["ratio"] > least["ratio"]:
        text = f"from {text} to {number(most['ratio'], digits)} times ({place(view, most)})"
    if len(rows) >= _MANY:  # a gain that most of them share may be too small to show in any one
        text += f", with a median of {number(rows['ratio'].median(), 2)}"
    return f"As simulated, the posterior mean's risk is {text}."
