"""The pages in headless Chromium. Without one this is skipped, unless CI is set."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import toy_samplers
from conjugacy import BetaBernoulli, fit, sweep, validate, write_report

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(
    not BROWSER and not os.environ.get("CI"), reason="no Chromium on PATH"
)

MODEL = BetaBernoulli(alpha=2, beta=5)
HOSTILE = "</script><img src=x onerror=console.error(1)> $$a$$"
SHIPPED = sorted((Path(__file__).parents[2] / "reports").rglob("report.html"))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    results = {
        "sweep": sweep(
            {"plain": MODEL, HOSTILE: MODEL.with_strength(3)},
            n=[5, 20, 80],
            strength=[2, 30],
            theta=[0.1, 0.6],
            replications=16,
        ),
        "fit": fit(pd.DataFrame({"g": [HOSTILE, "b"], "won": [1, 0]}), MODEL, column="won", by="g"),
        "validation": validate(
            [toy_samplers.shifted(0.2), "batched"], targets=["beta-skewed", "normal-wide"]
        ),
    }
    return {
        name: write_report(result, tmp_path_factory.mktemp(name))
        for name, result in results.items()
    }


@pytest.fixture(scope="module")
def browser():
    assert BROWSER, "CI must have Chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture(params=[1280, 375], ids=["desktop", "phone"])
def page(browser, request):
    page, problems = browser.new_page(viewport={"width": request.param, "height": 800}), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on(
        "request",
        lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url),
    )
    yield page
    page.close()
    assert problems == []


def test_pages_are_whole_and_fit_the_screen(pages, page):
    assert SHIPPED
    for path in [*pages.values(), *SHIPPED]:
        page.goto(path.as_uri())
        assert page.evaluate(
            "[...document.images].every(image => image.naturalWidth > 0 && image.alt)"
        ), path
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert page.locator("ul.answer").bounding_box()["y"] < 200


def test_each_slider_moves_the_curves_to_the_exact_values(pages, page):
    page.goto(pages["sweep"].as_uri())
    handles = page.get_by_role("slider")
    handles.nth(2).wait_for()

    def curve(name, column):
        return page.evaluate(
            f"Array.from(Bokeh.documents[0].get_model_by_name('{name}').data['{column}'])"
        )

    plot = page.locator(".widgets").nth(1)
    for i, key in enumerate(["ArrowRight", "ArrowLeft", "ArrowRight"]):
        before = plot.screenshot()
        handles.nth(i).press(key)
        page.wait_for_timeout(300)
        assert plot.screenshot() != before
    thetas, weak = curve("along_theta", "x"), MODEL.with_strength(2)
    assert curve("along_theta", "map mse") == pytest.approx(
        weak.risk("map", n=80, theta=thetas).mse.values
    )
    bias = weak.risk("posterior_mean", n=[5, 20, 80], theta=thetas[21]).bias.values
    assert curve("along_n", "posterior_mean bias") == pytest.approx(bias)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
