"""Findings on what a flat prior decides, and on what it would change."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from conjugacy import fit, report
from conjugacy.fitting.report.findings import findings
from conjugacy.pages.blocks import Heading

BETA = "beta-bernoulli"
GAMMA = "gamma-poisson"
COLUMNS = {BETA: {"successes": "k", "trials": "n"}, GAMMA: {"events": "k", "exposure": "n"}}


def fitted(family, k, n, **options):
    frame = pd.DataFrame({"k": k, "n": n, "g": list("abcd")[: len(k)]})
    return fit(frame, family, **COLUMNS[family], by="g", exact_only=True, **options)


@pytest.mark.parametrize(
    ("family", "k", "n", "options", "lead"),
    [
        (GAMMA, [0, 12], [1, 1000], {}, "how a compares with b, and the data say next to nothing"),
        (GAMMA, [0, 12], [1, 1000], {"lower_is_better": True}, "how a compares with b"),
        (GAMMA, [0, 0], [1000, 1], {}, "how b compares with a"),
        (GAMMA, [0], [1], {}, "this estimate: with no events in an exposure of 1"),
        # No event has the chance exp(−0.012 n), which is a half at n = 57.8.
        (GAMMA, [0, 12], [57, 1000], {}, "how a compares with b"),
        (GAMMA, [0, 12], [58, 1000], {}, None),
        (GAMMA, [1, 12], [1, 1000], {}, None),
        (GAMMA, [0, 1, 500], [50, 10_000, 10_000], {}, None),
        (GAMMA, [0, 1, 500], [50, 10_000, 10_000], {"control": "b"}, "how a compares with b"),
        (BETA, [9, 0, 12], [900, 2, 1000], {}, "how b compares with c"),
        (BETA, [2, 988], [2, 1000], {}, "a has no failures in 2 trials"),
        (BETA, [0, 12], [0, 1000], {}, "a has no data"),
        (BETA, [0, 500], [5, 1000], {}, None),
        (BETA, [3], [3], {}, "only a lower limit"),
        (BETA, [1], [3], {}, None),
    ],
)
def test_whether_the_flat_prior_decides(family, k, n, options, lead):
    first, *others = findings(fitted(family, k, n, flat_prior=True, **options))
    assert first.startswith("The flat prior DECIDES") == (lead is not None)
    assert lead is None or lead in first
    assert "DECIDES" not in " ".join(others)


def test_a_stated_prior_is_called_out_only_if_it_is_vague():
    vague = findings(fitted(GAMMA, [0, 12], [1, 1000], shape=0.5, rate=0.001))[0]
    assert vague.startswith("The vague prior DECIDES")
    assert f"a chance of {100 * np.exp(-0.012):.3g}%" in vague
    assert "DECIDES" not in " ".join(findings(fitted(GAMMA, [0, 12], [1, 1000], shape=2, rate=150)))


def test_a_constant_density_is_said_to_add_an_event_where_that_matters():
    assert "one more event" in " ".join(findings(fitted(GAMMA, [2], [10], flat_prior=True)))
    assert "one more event" not in " ".join(findings(fitted(GAMMA, [20], [10], flat_prior=True)))


def test_another_best_arm_under_a_flat_prior_is_named_and_opens_its_section():
    k, n = np.array([400, 9, 520]), np.array([5000, 50, 5000])
    control, small, large = map(stats.beta, k + 1, n - k + 1)
    best = integrate.quad(lambda t: small.pdf(t) * control.cdf(t) * large.cdf(t), 0, 1)[0]
    sentence = f"b is instead the likeliest to have the highest θ, with {100 * best:.3g}%"
    result = fitted(BETA, k, n, prior_range=(0.06, 0.11))
    assert sentence in next(line for line in findings(result) if "76.8% for c" in line)
    blocks = report(result).blocks
    answer = blocks[blocks.index(Heading("Does the prior matter?")) + 1].text
    assert answer.startswith("The prior dominates in 1 of 3 groups")
    assert sentence in answer


def test_a_best_arm_that_stays_the_best_needs_no_remark():
    result = fitted(BETA, [400, 450, 520], [5000] * 3, prior_range=(0.06, 0.11))
    assert "Under a flat prior" not in " ".join(findings(result))
