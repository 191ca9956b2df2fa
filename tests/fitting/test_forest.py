"""The forest plot, and the opening of a meta-analysis."""

import os
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from conjugacy import fit, plots, report
from conjugacy.fitting.report.findings import findings

BROWSER = shutil.which("chromium") or shutil.which("chromium-browser")
STUDY = "Trial {} of coaching, at the Northern Regional University Hospital"


@pytest.fixture(scope="module")
def meta_analysis():
    studies = pd.DataFrame({"y": [28, 8, -3, 7, -1], "se": [15, 10, 16, 11, 9]})
    studies["study"] = list(map(STUDY.format, "ABCDE"))
    options = {"column": "y", "se": "se", "by": "study", "learn_prior": True, "exact_only": True}
    return fit(studies, "normal-normal", **options)


def test_a_meta_analysis_opens_with_the_pooled_effect_and_the_heterogeneity(meta_analysis):
    first, *others = findings(meta_analysis)
    stated = re.match(r"The pooled effect is (\S+) .* The heterogeneity, .* is (\S+) \(", first)
    medians = meta_analysis["population"]["median"].sel(quantity=["mean", "sd"]).values
    assert list(map(float, stated.groups())) == pytest.approx(medians, abs=0.5)
    assert "medians" in first
    assert "expected loss" not in " ".join(others)


@pytest.mark.parametrize("seed", range(3))
def test_every_group_that_a_finding_names_is_drawn(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 500, 200)
    arms = pd.DataFrame({"k": rng.binomial(n, 0.1), "n": n, "g": [f"arm{i}" for i in range(200)]})
    options = {"successes": "k", "trials": "n", "by": "g", "control": "arm7", "exact_only": True}
    result = fit(arms, "beta-bernoulli", alpha=4, beta=36, **options)
    named = set(re.findall(r"arm\d+", " ".join(findings(result))))
    drawn = {label.get_text() for label in plots.plot_estimates(result).axes[0].get_yticklabels()}
    assert "arm7" in named
    assert named <= drawn
    assert len(drawn) == 40
    if seed == 0:
        assert "The other 160 are in summary.csv" in report(result).html()


@pytest.mark.skipif(not BROWSER and not os.environ.get("CI"), reason="no Chromium on PATH")
@pytest.mark.slow
def test_long_names_wrap_and_leave_a_phone_room_for_the_plot(meta_analysis):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.set_content(report(meta_analysis).html())
        texts = page.locator("figure").first.locator(".panel text:visible").all()
        boxes = [(text.text_content(), text.bounding_box()) for text in texts]
    assert STUDY.format("C") in " ".join(words for words, _ in boxes)
    assert all(0 <= box["x"] <= 390 - box["width"] for _, box in boxes)
    names_end = max(box["x"] + box["width"] for words, box in boxes if "Trial" in words)
    assert names_end < 0.45 * 390
