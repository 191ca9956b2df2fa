"""A validation's page leads with its failures, and says what each verdict is about."""

import numpy as np
import pytest

from conjugacy import Study, suite, validate, write_report
from pages.test_browser import browser, page, pytestmark  # noqa: F401


def right(target, *, chains, draws, seed):
    z = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
    return target.from_normal(z)


def wide_funnel(target, *, chains, draws, seed):
    z = np.random.default_rng(seed).standard_normal((chains, draws, target.dim))
    z[..., 0] += 0.5 * (target.name == "normal-unknown-sd")
    return target.from_normal(z)


@pytest.fixture(scope="module")
def result():
    return validate([right, wide_funnel], draws=500)


@pytest.fixture(scope="module")
def written(result, tmp_path_factory):
    return write_report(result, tmp_path_factory.mktemp("validation"))


def test_failures_come_first_and_passing_targets_fold_away(written, page):  # noqa: F811
    page.goto(written.as_uri())
    first, second = page.locator("ul.answer li").all_inner_texts()
    assert first.startswith("wide_funnel: fail on the default suite: mean of σ² 0.")
    assert second.startswith("right: pass on the default suite: ")

    cell = page.locator("table").first.locator("td.bad").bounding_box()
    assert cell["x"] + cell["width"] < page.viewport_size["width"]
    assert cell["y"] < page.viewport_size["height"]

    evidence = page.locator("h2:has-text('wide_funnel') ~ .table").first
    assert evidence.locator("tbody tr").count() == 1
    assert page.locator("figure").first.locator(".panel").count() == 1
    assert "normal-unknown-sd, σ²" in page.locator("figure").first.inner_text()
    folded = page.locator("details", has_text=f"passes on {len(suite()) - 1} other targets")
    assert not folded.locator("table").is_visible()


def test_a_verdict_on_part_of_a_suite_does_not_claim_the_suite(tmp_path):
    study = Study("Is it right?", args=["--out", str(tmp_path)])
    study.validation(validate(right, targets=suite()[:2], draws=500))
    study.validation(validate(right, targets="beta-skewed", draws=500))
    assert "right: pass on 2 chosen targets: " in repr(study.page())
    assert "right: pass on beta-skewed: " in repr(study.page())
