"""`load` supplies what a fit from an earlier release lacks."""

import json

import pandas as pd
import pytest
import xarray as xr

from conjugacy import BetaBernoulli, GammaPoisson, NormalInverseGamma, NormalNormal, fit, load
from conjugacy.fitting.report.findings import findings

COUNTS = {"successes": "k", "trials": "n"}
EVENTS = {"events": "k", "exposure": "n"}
ESTIMATES = {"column": "k", "se": "n"}
NORMAL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
UNKNOWN_SD = NormalInverseGamma(prior_mean=0, strength=1, prior_noise_sd=1, noise_strength=2)


def fitted(model, k, n, groups=None, **options):
    frame = pd.DataFrame({"k": k, "n": n, "g": groups})
    return fit(frame, model, by=groups and "g", exact_only=True, **options)


def reopened_without(result, lacking, folder):
    """No earlier release saved anything of the same data under a flat prior."""
    older = result.drop_nodes(["influence", "likelihoods"])
    notes = json.loads(result.notes)
    for name in ("flat_difference", *lacking):
        notes.pop(name, None)
    older.attrs = result.attrs | {"notes": json.dumps(notes)}
    older.to_netcdf(folder / "results.nc", engine="h5netcdf")
    return load(folder)


@pytest.mark.parametrize(
    ("model", "k", "n", "columns"),
    [
        (BetaBernoulli(alpha=30, beta=70), [70, 30], 100, COUNTS),
        (GammaPoisson(shape=20, rate=10), [25], 10, EVENTS),
        (NORMAL, [0.5, 9.0], [1, 2], ESTIMATES),
    ],
)
def test_a_result_saved_without_the_conflict_check_gets_the_same_verdict(
    model, k, n, columns, tmp_path
):
    result = fitted(model, k, n, **columns)
    assert findings(reopened_without(result, ["conflict"], tmp_path)) == findings(result)


@pytest.mark.parametrize(
    ("model", "k", "n", "groups", "options"),
    [
        (BetaBernoulli(alpha=2, beta=9), [5, 40, 9, 52], [200, 150] * 2, list("aabb"), COUNTS),
        (NORMAL, [3, -2, 0.9, 0.3], [0.2, 0.1, 0.4, 0.3], list("aabb"), ESTIMATES),
        ("normal-normal", [0.5, 9.0], [1, 2], None, ESTIMATES | {"flat_prior": True}),
        (UNKNOWN_SD, [1.2, 3.4, 2.2, 5.0], 1, list("aaab"), {"column": "k"}),
    ],
    ids=["scatter", "standard errors", "flat prior", "unknown sd"],
)
def test_the_priors_influence_is_recovered(model, k, n, groups, options, tmp_path):
    result = fitted(model, k, n, groups, **options)
    reopened = reopened_without(result, [], tmp_path)
    assert findings(reopened) == findings(result)
    for name in ("influence", "likelihoods"):
        xr.testing.assert_allclose(reopened[name].to_dataset(), result[name].to_dataset())


def test_checks_that_cannot_be_made_again_are_remarked_on(tmp_path):
    model = BetaBernoulli(alpha=2, beta=9).robustify(0.2)
    result = fitted(model, [5, 7], 50, ["a", "a"], **COUNTS)
    text = " ".join(findings(reopened_without(result, ["conflict", "scatter"], tmp_path)))
    assert "fit them again for a verdict" in text
    assert "share one θ, which was not checked" in text
