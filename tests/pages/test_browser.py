"""The pages in headless Chromium. Without one this is skipped, unless CI is set."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright
from scipy import ndimage

import toy_samplers
from conjugacy import (
    BetaBernoulli,
    NormalNormal,
    calibrate,
    fit,
    report,
    sweep,
    validate,
    write_report,
)
from synthetic_sweeps import synthetic

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
pytestmark = pytest.mark.skipif(
    not BROWSER and not os.environ.get("CI"), reason="no Chromium on PATH"
)

MODEL = BetaBernoulli(alpha=2, beta=5)
HOSTILE = "</script><img src=x onerror=console.error(1)> $$a$$"
REPORTS = Path(__file__).parents[2] / "reports"


def hundred_means():
    with pm.Model(coords={"place": [HOSTILE, *map(str, range(99))]}) as model:
        pm.Normal("y", pm.Normal("means", dims="place"), 1, observed=np.zeros(100))
    return model


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    results = {
        "sweep": sweep(
            {HOSTILE: MODEL},
            n=[5, 20, 80],
            strength=[2, 30],
            theta=[0.1, 0.6],
            replications=16,
        ),
        "two priors": sweep(
            {
                "normal": NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1),
                "beta": BetaBernoulli(alpha=3, beta=7),
            },
            n=[5, 10],
            strength=[4, 16],
            # The first prior's slider for θ has fewer places than the second's.
            theta={"normal-normal": [0, 0.61], "beta-bernoulli": [0.1, 0.3, 0.6]},
            replications=0,
        ),
        "model sweep": sweep(
            hundred_means(), estimators={"raw": lambda y: {"means": y}}, replications=8
        ),
        "fit": fit(
            pd.DataFrame({"g": [HOSTILE, "東京", "pass"], "won": [1, 0, 1]}),
            MODEL,
            column="won",
            by="g",
            exact_only=True,
        ),
        "validation": validate(
            [toy_samplers.sticky_metropolis, toy_samplers.shifted(0.2)],
            targets=["beta-skewed", "normal-wide"],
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
        yield playwright.chromium.launch(executable_path=BROWSER, args=["--disable-gpu"])


@pytest.fixture(params=[1280, 390], ids=["desktop", "phone"])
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


def only_at(width):
    return pytest.mark.parametrize("page", [width], indirect=True)


SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll(".panel text")]
  .filter(text => text.getClientRects().length && text.textContent.trim())
  .map(text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
  }))"""
SCROLLING = """[...document.querySelectorAll(".scroll")]
  .filter(box => box.scrollWidth > box.clientWidth + 1)"""
A4_TEXT_WIDTH = 688  # CSS pixels between margins of 14 mm


def test_pages_are_whole_and_legible_on_a_desk_a_phone_and_paper(pages, page):
    assert_whole_and_legible([*pages.values(), REPORTS / "posterior" / "report.html"], page)


@pytest.mark.slow
def test_every_shipped_report_is_whole_and_legible(page):
    shipped = sorted(REPORTS.rglob("report.html"))
    assert shipped
    assert_whole_and_legible(shipped, page)


def assert_whole_and_legible(paths, page):
    width = page.viewport_size["width"]
    for path in paths:
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(i => i.naturalWidth > 0 && i.alt)"), path
        assert page.locator("ul.answer").first.bounding_box()["y"] < 200, path
        links = "[...document.querySelectorAll('a[href^=\"#\"]')]"
        assert page.evaluate(
            f"{links}.every(a => document.getElementById(a.getAttribute('href').slice(1)))"
        )
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert page.evaluate(SMALLEST_TEXT) >= 11, path
        if width == 390:
            page.wait_for_function(f"{SCROLLING}.every(box => box.previousSibling.offsetHeight)")
            continue
        assert page.evaluate(f"{SCROLLING}.length") == 0, path
        page.emulate_media(media="print")
        page.set_viewport_size({"width": A4_TEXT_WIDTH, "height": 1000})
        assert page.evaluate(f"{SCROLLING}.length") == 0, path
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": width, "height": 800})


@only_at(390)
def test_a_sweep_opens_with_its_prior_its_lesson_and_a_figure(pages, page):
    page.goto(pages["sweep"].as_uri())
    opening = page.locator("ul.answer").first.inner_text()
    assert "Beta(0.571429, 1.42857)" in opening
    risks = [
        MODEL.with_strength(30).risk(name, n=20, theta=0.6).mse
        for name in ("posterior_mean", "mle")
    ]
    assert f"{float(risks[0] / risks[1]):.2g} times the MLE's at θ = 0.6" in opening
    assert page.locator("figure").first.bounding_box()["y"] < 700
    assert page.get_by_text("Checks passed").is_visible()
    assert not page.get_by_text("fits converged").is_visible()


@only_at(1280)
def test_names_stay_text_and_only_verdicts_are_coloured(pages, page):
    page.goto(pages["fit"].as_uri())
    assert page.locator("svg text:visible", has_text="東京").count() >= 2
    assert page.locator("td", has_text="pass").count() > 0
    assert page.locator("td.good").count() == 0
    page.goto(pages["validation"].as_uri())
    assert page.locator("td.good").count() > 0


@only_at(390)
def test_the_explorer_shows_the_exact_values_at_the_sweeps_own_theta(pages, page):
    page.goto(pages["sweep"].as_uri())
    page.wait_for_function("Bokeh.documents[0]?.is_idle")
    theta = page.get_by_role("slider", name="true θ")
    assert theta.get_attribute("aria-valuetext") == "0.6"
    page.get_by_role("slider", name="sample size").press("ArrowRight")
    page.get_by_role("slider", name="strength").press("ArrowLeft")
    theta.press("ArrowRight")
    assert theta.get_attribute("aria-valuetext") == "0.62"

    weak = MODEL.with_strength(2)
    risk = weak.risk("posterior_mean", n=80, theta=0.62)
    expected = [risk.bias, risk.variance, risk.mse, weak.coverage(n=80, theta=0.62)]
    row = page.locator(".readout tr", has_text="posterior mean").locator("td.number")
    shown = [float(text.replace("−", "-")) for text in row.all_inner_texts()]
    assert shown == pytest.approx([float(value) for value in expected], rel=5e-3)
    assert page.locator(".prior-name").inner_text() == weak.prior_name

    def curve(name, column):
        source = f"Bokeh.documents[0].get_model_by_name('{name}')"
        return page.evaluate(f"Array.from({source}.data['{column}'])")

    map_risk = weak.risk("map", n=80, theta=curve("along_theta", "x")).mse.values
    assert curve("along_theta", "c1_2") == pytest.approx(map_risk)
    bias = weak.risk("posterior_mean", n=[5, 20, 80], theta=0.62).bias.values
    assert curve("along_n", "c2_0") == pytest.approx(bias)
    page.locator(".plots > div").first.hover(position={"x": 150, "y": 80})
    page.locator(".bk-tooltip-content", has_text="posterior mean").wait_for(timeout=10_000)


def slide(page, name, label):
    page.locator(f"[name={name}]").evaluate(
        """(slider, label) => {
          for (let place = 0; place <= slider.max; place++) {
            slider.value = place;
            slider.dispatchEvent(new Event("input"));
            if (slider.getAttribute("aria-valuetext") === label) return;
          }
        }""",
        label,
    )


def readout(page):
    row = page.locator(".readout tr", has_text="posterior mean")
    return row.locator("td.number").all_inner_texts()


@only_at(1280)
@pytest.mark.slow
def test_the_explorer_keeps_its_settings_after_back(pages, page):
    page.goto(pages["two priors"].as_uri())
    page.select_option("[name=prior]", index=1)
    page.get_by_role("slider", name="sample size").press("End")
    assert readout(page)[0] == "0"  # the bias at the prior mean, without its rounding
    theta = page.get_by_role("slider", name="true θ")
    theta.press("End")
    last = theta.get_attribute("aria-valuetext")
    page.goto(pages["fit"].as_uri())
    page.go_back()
    page.wait_for_function("Bokeh.documents[0]?.is_idle")
    assert page.locator(".controls strong").all_inner_texts() == ["10", "16", last]
    slide(page, "theta", "0.6")
    risk = (16**2 * (0.6 - 0.3) ** 2 + 10 * 0.6 * 0.4) / 26**2
    assert readout(page)[2] == f"{risk:.3g}"


@only_at(1280)
@pytest.mark.skipif(not shutil.which("pdftoppm"), reason="no Poppler on PATH")
@pytest.mark.slow
def test_the_explorer_prints_whole_on_one_a4_page(pages, page, tmp_path):
    page.goto(pages["two priors"].as_uri())
    page.wait_for_function("Bokeh.documents[0]?.is_idle")
    # A mark at the right edge of each plot's own canvas must reach the paper.
    for canvas in page.locator(".plots canvas").all():
        canvas.evaluate("""canvas => {
          const pen = canvas.getContext("2d");
          pen.resetTransform();
          pen.fillStyle = "#f0f";
          pen.fillRect(canvas.width - 6, 50, 6, 20);
        }""")
    pdf = tmp_path / "page.pdf"
    page.pdf(path=pdf, format="A4")
    sheets = subprocess.check_output(["pdftotext", "-raw", pdf, "-"], text=True).split("\f")
    (number,) = [str(n) for n, text in enumerate(sheets, 1) if "At these settings" in text]
    for words in ("Explore", "sample size n = 5", "true θ = 0.61"):
        assert words in " ".join(sheets[int(number) - 1].split())
    sheet = tmp_path / "sheet"
    subprocess.check_call(["pdftoppm", "-png", "-f", number, "-singlefile", pdf, sheet])
    with Image.open(sheet.with_suffix(".png")) as image:
        is_mark = np.abs(np.asarray(image, dtype=int) - [255, 0, 255]).max(axis=-1) < 60
    assert ndimage.label(is_mark)[1] == 8


@only_at(390)
def test_each_measure_is_in_the_contents_with_its_legend_first(pages, page):
    page.goto(pages["sweep"].as_uri())
    for measure in ("Shrinkage", "Bias", "Variance", "Risk", "Coverage"):
        page.locator("nav.contents").get_by_role("link", name=measure, exact=True).click()
        figure = page.locator("h3:target + figure")
        tops = [figure.locator(part).bounding_box()["y"] for part in (".key", ".panels")]
        assert 0 < tops[0] < tops[1] < page.viewport_size["height"] / 2
    assert "MCMC can miss the line" in figure.locator("figcaption").inner_text()
    for words in (
        "worth 30 observations",
        "MLE: the maximum likelihood",
        "MAP: the maximum a post",
    ):
        assert page.get_by_text(words).first.is_visible()


@pytest.fixture(scope="module")
def failures(tmp_path_factory):
    def model(noise_sd):
        with pm.Model() as built:
            pm.Normal("y", pm.Normal("mean"), noise_sd, observed=np.zeros(5))
        return built

    results = {
        "Fail": calibrate(model(0.2), truth=model(2), replications=100),
        "MCMC FAILED": synthetic(fails=lambda truth, rng: truth > 2),
    }
    paths = {opening: tmp_path_factory.mktemp("failure") / "page.html" for opening in results}
    for opening, result in results.items():
        paths[opening].write_text(report(result).html(), encoding="utf-8")
    return paths


@only_at(1280)
def test_failures_are_marked_as_a_validation_marks_them(pages, failures, page):
    def first_box(path):
        page.goto(path.as_uri())
        box = page.locator("ul.answer").first
        return box.inner_text(), box.evaluate("box => getComputedStyle(box).backgroundColor")

    _, alarm = first_box(pages["validation"])
    assert first_box(pages["sweep"])[1] != alarm
    for opening, path in failures.items():
        text, colour = first_box(path)
        assert text.startswith(opening)
        assert colour == alarm
