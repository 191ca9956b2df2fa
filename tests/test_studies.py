"""Each study runs as a student's copy would, with other settings, and its text must follow."""

import ast
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats

import toy_samplers
from conjugacy import BetaBernoulli, NormalNormal, Study, validate
from synthetic_sweeps import synthetic

ROOT = Path(__file__).parents[1]
STUDIES = sorted({path.stem for path in ROOT.glob("studies/*.py")} - {"run_all"})


def with_settings(source, settings):
    """The script with new values for some of its settings."""
    script = ast.parse(source)
    assignments = {node.targets[0].id: node for node in script.body if isinstance(node, ast.Assign)}
    for name, value in settings.items():
        assignments[name].value = ast.parse(str(value), mode="eval").body
    return ast.unparse(script)


@pytest.fixture
def run_copy(tmp_path, monkeypatch, unpainted):
    """Run a changed copy of a study, and return its page."""
    monkeypatch.chdir(tmp_path)

    def run(name, **settings):
        source = (ROOT / "studies" / f"{name}.py").read_text(encoding="utf-8")
        script = tmp_path / f"{name}.py"
        script.write_text(with_settings(source, settings), encoding="utf-8")
        monkeypatch.setattr(sys, "argv", [str(script), "--quick", "--out", "out"])
        runpy.run_path(str(script), run_name="__main__")  # exits if a claim disagrees

        page = (tmp_path / "out" / "README.md").read_text(encoding="utf-8")
        pictures = re.findall(r"\]\((figure-\d+\.png)\)", page)
        assert sorted(pictures) == sorted(path.name for path in tmp_path.glob("out/*.png"))
        return page.replace("\\", "")

    return run


def assert_follows(page, claims, says, no_longer):
    assert page.count("| agrees |") == claims
    assert [text for text in says if text not in page] == []
    assert [text for text in no_longer if text in page] == []


def test_posterior(run_copy):
    page = run_copy(
        "posterior",
        NORMAL="NormalNormal(prior_mean=3, prior_sd=2, noise_sd=4)",
        BETA="BetaBernoulli(alpha=6, beta=2)",
        SIZES=[5, 60],
        SCEPTIC="BetaBernoulli(alpha=4, beta=4)",
    )
    says = [
        "τ = 2; known sd of one observation σ = 4",
        "by n = 60 the mean has gone from 3.00",
        f"the sd from 2.00 to {4 / np.sqrt(60 + 4):.3f}",
        "Beta(6, 2), worth m = 8",
        f"lowers the sd of Beta(4, 4) from 0.167 to {stats.beta(5, 4).std():.3f}",
    ]
    assert_follows(page, 3, says, no_longer=["n = 100", "Beta(3, 7)", "Beta(1, 10)", "raises"])


def test_shrinkage(run_copy):
    page = run_copy("shrinkage", PRIOR_MEAN=0.6, STRENGTH=30, N=20, SUCCESSES=5, MULTIPLES=[1, 10])
    says = [
        "With n = 20, a prior worth 30 observations has λ = 0.60",
        "The MLE is 0.25 and the prior mean is 0.6.",
        f"its posterior mean is {6 / 22:.3f}",
    ]
    assert_follows(page, 5, says, no_longer=["n = 10", "worth 4 ", "is 0.7", "is 0.2."])


def test_a_wrong_formula_fails_a_study(run_copy, monkeypatch, tmp_path):
    monkeypatch.setattr(
        BetaBernoulli, "shrinkage", lambda self, n: self.strength / (self.strength + n + 1)
    )
    with pytest.raises(SystemExit, match="1"):
        run_copy("bayes_risk", N=2)
    rows = (tmp_path / "out" / "README.md").read_text(encoding="utf-8").splitlines()
    assert {row[2:8] for row in rows if "| DISAGREES" in row} == {"Beta–B"}
    assert rows[2].startswith("> - This claim DISAGREES: Beta–B")


@pytest.mark.slow
def test_bias_variance(run_copy):
    page = run_copy(
        "bias_variance",
        NORMAL="NormalNormal(prior_mean=0.5, prior_sd=1, noise_sd=2)",
        BETA="BetaBernoulli(alpha=7, beta=3)",
        SIZES=[8, 40],
        THETAS=[0.1, 0.7],
        N=15,
    )
    mle_risk = 0.8 * 0.2 / 15
    risk = (0.4 * (0.7 - 0.8)) ** 2 + 0.6**2 * mle_risk
    successes = np.arange(16)
    jeffreys_map = np.clip((successes - 0.5) / 14, 0, 1)
    map_bias = stats.binom.pmf(successes, 15, 0.1) @ jeffreys_map - 0.1
    says = [
        "With Beta(7, 3) and n = 15",
        f"{risk / mle_risk:.2f} times the MLE's at θ = 0.8",
        f"θ = 0.1, its bias is {map_bias:.4f}; the textbook formula gives {-0.4 / 14:.4f}",
        "the prior mode, 0.75,",
        "both bias and variance, as at θ = 0.7",
        "σ = 2",
    ]
    assert_follows(page, 15, says, no_longer=["Beta(2, 5)", "n = 10", "θ = 0.05", "θ = 0.6"])


@pytest.mark.slow
def test_bayes_risk(run_copy):
    page = run_copy(
        "bayes_risk",
        NORMAL="NormalNormal(prior_mean=5, prior_sd=1, noise_sd=3)",
        BETA="BetaBernoulli(alpha=3, beta=1)",
        N=16,
    )
    says = [
        "Normal–Normal, n = 16: λ = 0.360, and the posterior mean's risk is 0.640",
        "Beta–Bernoulli, n = 16: λ = 0.200, and the posterior mean's risk is 0.800",
        "the prior is Beta(2, 2) and the risk is 0.01.",
    ]
    assert_follows(page, 7, says, no_longer=["n = 10", "Beta(2, 5)"])


@pytest.mark.slow
def test_wrong_prior(run_copy):
    page = run_copy(
        "wrong_prior",
        NORMAL="NormalNormal(prior_mean=0.4, prior_sd=0.15, noise_sd=0.45)",
        BETA="BetaBernoulli(alpha=4, beta=6)",
        N=30,
        PROB=0.9,
        STRENGTHS=[2, 8, 30],
        TRUE_STRENGTH=8,
        OTHER_MEAN=0.65,
    )
    reach = np.sqrt(0.45**2 / 30 + 2 * 0.15**2)
    says = [
        "worth 9 observations centred on 0.4 and n = 30",
        f"for θ from {0.4 - reach:.2f} to {0.4 + reach:.2f}",
        "the 90% interval",
        "titled “wrong mean”, θ is really centred on 0.65",
        "the true strength, 8.",
        "θ drawn from Beta(13, 7)",
    ]
    assert_follows(page, 6, says, no_longer=["n = 20", "on 0.3", "on 0.55", "95%", "strength of 4"])


@pytest.mark.slow
def test_robust_priors(run_copy):
    page = run_copy(
        "robust_priors",
        NORMAL_CENTRE=1,
        NORMAL="NormalNormal(prior_mean=NORMAL_CENTRE, prior_sd=0.25, noise_sd=1)",
        QUICK_POINTS=2,
        BETA="BetaBernoulli(alpha=10, beta=10)",
        BETA_FAR_THETA=0.52,  # so near that the conjugate prior is not wrong at all
        BETA_T_SCALE=0.2,
        N=16,
        VAGUE_WEIGHT=0.3,
    )
    noise = 0.5**2 / 16  # λ is a half
    says = [
        f"at θ = -2 both alternatives beat the conjugate prior, with MSEs of {1.5**2 + noise:.3g} ",
        f"At the prior mean, 1, the MSEs are {noise:.3g} (conjugate)",
        "at θ = 0.52 neither alternative beats",
        "0.7 Beta(10, 10) + 0.3 ",
        "Sample size n: 16",
    ]
    assert_follows(page, 6, says, no_longer=["Beta(15, 10)", "mean is 0.6"])


@pytest.mark.slow
def test_mcmc_cost(run_copy):
    page = run_copy(
        "mcmc_cost",
        BETA="BetaBernoulli(alpha=6, beta=3)",
        N=25,
        LENGTHS=[2, 20, 500],
        STRONG_SHRINKAGE=0.9,
        EXAMPLE_ESS=50,
    )
    says = [
        "Beta(6, 3)",
        "of 25 observations",
        ": 8 draws add",
        "2,000 draws add",
        f"λ = 0.9 and an ESS of 50, Monte Carlo error adds {1 / (0.1 * 50):.0%}",
    ]
    assert_follows(page, 4, says, no_longer=["Beta(4, 8)", "4,000", "1,300", "of 10 obs"])


def test_placenta_previa_matches_the_book(run_copy):
    page = run_copy("placenta_previa", STRENGTHS=[200])
    says = ["Yes, under every prior", "round to the published ones", "0.453 (0.424, 0.481)"]
    assert_follows(page, 1, says, no_longer=["Strength 20:"])


@pytest.mark.slow
def test_placenta_previa_with_fewer_births_is_not_convincing(run_copy):
    page = run_copy("placenta_previa", BIRTHS=98, FEMALE=44, POPULATION_RATE=0.5, STRENGTHS=[2, 50])
    says = [
        "That is not shown. Of 98 such births, 44 were female",
        f"is lower is {stats.beta(44 + 25, 54 + 25).cdf(0.5):.1%}",
        "from 2 to 50 births",
    ]
    assert_follows(page, 2, says, no_longer=["Yes,", "0.485", "of 980", "the published ones"])


def test_peeking(run_copy):
    page = run_copy("peeking", NOISE_SD=3, N=60, LOOK_COUNTS=[1, 2, 10], LOOKS=5, EFFECT=1.2)
    # Half of the two-sided 14.2% and 19.3% of Armitage, McPherson and Rowe (1969).
    says = ["from 2.5% at one look to 7.1% at 5 looks, and to 9.7% at 10", "threshold of 0.9921"]
    assert_follows(page, 7, says, no_longer=["at 100", "θ = 0.3", "10 looks"])


@pytest.mark.slow
def test_borrowing(run_copy):
    page = run_copy(
        "borrowing",
        HISTORICAL="BetaBernoulli(alpha=8, beta=12)",
        N_CONTROL=10,
        N_TREATMENT=10,
        EFFECT=0.4,
        DRIFTED_RATE=0.55,
    )
    bias = (10 * 0.55 + 1) / 12 - (10 * 0.55 + 8) / 30
    says = ["drifted from 0.40 to 0.55", f"a bias of {bias:.3f}", "is worth 20 patients"]
    assert_follows(page, 6, says, no_longer=["40 treated", "to 0.45"])


@pytest.mark.slow
def test_intervals(run_copy):
    page = run_copy("intervals", N=15, PROB=0.9, THETA=0.3, SIZES=[10, 20], LOWEST_RATE=0.02)
    # At the lowest rate, the Wald interval misses whenever there is no success.
    wald = stats.binom.pmf([1, 2], 15, 0.02).sum()
    says = ["With n = 15", "a promise of 90%", f"and {wald:.1%} at worst", "of the 2 sample sizes"]
    assert_follows(page, 4, says, no_longer=["n = 40", "θ = 0.2"])


def test_baseball_gives_the_errors_of_efron_and_morris(run_copy):
    page = run_copy("baseball", STRENGTHS=[5, 150])
    says = [
        "Yes. Predicting the rest of the season from 18 players' first 45 at-bats",
        "0.0753 for the MLE and 0.0213 for James–Stein",
        "a weight of 0.212",
        "at 2 of 2 strengths. The best, chosen with hindsight, is 150 at-bats",
    ]
    assert_follows(page, 2, says, no_longer=["200 at-bats"])


@pytest.mark.slow
def test_baseball_says_no_where_shrinkage_loses(run_copy):
    page = run_copy("baseball", AT_BATS=60, REST_OF_SEASON="HITS / 60", STRENGTHS=[5, 150])
    says = ["No. Predicting", "first 60 at-bats", "0.0000 for the MLE", "at 0 of 2 strengths"]
    assert_follows(page, 2, says, no_longer=["Yes.", "45 at-bats", "mean, 0.265"])


def test_samplers(run_copy):
    page = run_copy("samplers", QUICK_SAMPLERS=["batched"], TOLERANCE=0.2)
    says = ["Shown to be within 0.2 sd on every target: batched."]
    assert_follows(page, 0, says, no_longer=["ADVI", "Of those that pass"])


@pytest.mark.slow
def test_calibration(run_copy):
    page = run_copy(
        "calibration",
        EFFECTS=[0, 0, 0],
        STANDARD_ERRORS=[500, 500, 500],  # so vague that the posterior of tau is its prior
        TAU_SCALE=2,
    )
    says = [
        "The centred form under conjugacy's sampler passes",
        "256 replications of 5 quantities",
        f"has {stats.halfnorm.cdf(0.5, scale=2):.1%} of its mass at tau < 0.5",
    ]
    assert_follows(page, 2, says, no_longer=["HalfNormal(5)"])


@pytest.mark.slow
def test_ridge(run_copy):
    """With uncorrelated predictors, each coefficient is a Normal mean."""
    page = run_copy(
        "ridge",
        COEFFICIENTS=[2, 2],
        CORRELATION=0,
        SIZES=[8, 32],
        SCALES=[0.5, 2],
        REPLICATIONS=256,
    )
    narrow = NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=2)
    risk = narrow.risk("posterior_mean", n=32, theta=2).mse.item()
    says = [
        f"With n = 8, the best prior scale is s = 2. The risk is then {8 / 9:.2f} times",
        f"the worst bias has size {2 / 9:.2f}, where β is 2",
        f"s = 0.5, has {risk / (4 / 32):.2f} times that risk",
        "s > 2.00",
    ]
    assert_follows(page, 5, says, no_longer=["n = 10", "n = 160", "s = 0.1"])


@pytest.mark.slow
def test_meta_analysis(run_copy):
    """With equal standard errors, Hartung and Knapp's interval is Student's, and so exact."""
    page = run_copy("meta_analysis", STUDIES=[4], STANDARD_ERRORS=(0.3, 0.3), TAUS=[0.2, 0.6])
    says = ["With 4 studies and τ = 0.6", "for HK (4 studies"]
    assert_follows(page, 4, says, no_longer=["3 studies", "τ = 0.5"])
    lowest = float(re.search(r"([\d.]+)% for HK", page)[1])
    assert abs(lowest - 95) < 4 * 100 * (0.95 * 0.05 / 200) ** 0.5


def test_the_meta_analysis_has_its_methods_right():
    study = runpy.run_path(str(ROOT / "studies" / "meta_analysis.py"))
    y = np.array([0.1, 0.9, 0.4])
    equal = np.full(3, 0.2)
    assert study["dersimonian_laird"](y, equal)["tau"] ** 2 == pytest.approx(y.var(ddof=1) - 0.04)
    found = study["hartung_knapp"](y, equal)["mu"]
    assert (found.lower, found.upper) == pytest.approx(
        stats.ttest_1samp(y, 0).confidence_interval()
    )

    se = np.array([0.15, 0.3, 0.45])
    prior = stats.halfcauchy(scale=0.5)
    found = study["by_quadrature"](y, se, prior.ppf(study["LEVELS"]))
    mu = np.linspace(-20, 20, 4001)[:, None]
    tau = np.geomspace(1e-4, 100, 300)
    likelihood = stats.norm.pdf(y, mu[..., None], np.hypot(se, tau[:, None])).prod(axis=-1)
    joint = likelihood * stats.norm.pdf(mu, 0, 4) * prior.pdf(tau) * tau
    joint /= joint.sum()
    assert found["tau"] == pytest.approx((joint * tau).sum(), rel=1e-3)
    below = np.interp(found["mu"].lower, mu.ravel() + 0.005, joint.sum(axis=1).cumsum())
    assert below == pytest.approx(0.025, rel=1e-3)


def test_every_study_is_tested_and_listed():
    for name in STUDIES:
        assert any(test.startswith(f"test_{name}") for test in globals()), name
    assert sorted(runpy.run_path(str(ROOT / "studies" / "run_all.py"))["STUDIES"]) == STUDIES


@pytest.fixture
def study(tmp_path):
    return Study("?", ["--out", str(tmp_path)])


@pytest.mark.parametrize(
    ("estimate", "holds", "agrees"),
    [
        (3.5, True, False),
        (np.r_[3.5, np.zeros(99)], True, True),
        (np.nan, True, False),
        (0, [True, False], False),
    ],
)
def test_verdicts_allow_for_the_number_of_comparisons(study, estimate, holds, agrees):
    study.claim("", 0, estimate, 1, holds=holds)
    assert study.agrees == agrees


def test_a_page_states_its_settings_and_symbols(study):
    study.setting("Model", NormalNormal(prior_mean=1, prior_sd=0.5, noise_sd=2))
    study.setting("Sizes", [10, 2000])
    study.symbols("λ", w="a weight")
    page = study.page().html()
    assert "μ = 1; prior sd τ = 0.5; known sd of one observation σ = 2; strength m = 16" in page
    assert "Sizes: 10; 2,000" in page
    assert "λ: the shrinkage" in page
    assert "w: a weight." in page


def test_every_png_is_a_picture_of_the_figure_as_it_was_added(study):
    figure = Figure()
    figure.add_subplot().plot([0, 1])
    study.figure(figure, "A line.")
    figure.clear()
    study.validation(validate(toy_samplers.shifted(0.5), targets=["beta-skewed"]))
    study.write()
    page = (study.out / "README.md").read_text(encoding="utf-8")
    names = re.findall(r"\]\((figure-\d+\.png)\)", page)
    assert len(names) > 1
    for name in names:
        with Image.open(study.out / name) as image:
            assert len(image.getcolors()) > 10, name


def test_failures_open_a_study_as_an_alarm(study):
    study.answer("It is fine.")
    study.answer("The calibration fails.", failed=True)
    study.sweep_failures(synthetic())
    study.sweep_failures(synthetic(fails=lambda truth, rng: truth > 2))
    alarm, answer = study.page().blocks[:2]
    assert alarm.look == "alarm"
    assert [item[:11] for item in alarm.items] == ["The calibra", "MCMC FAILED"]
    assert (answer.look, answer.items) == ("boxed", ["It is fine."])


def test_no_text_names_a_panel_by_its_place():
    """Panels reflow on a narrow screen."""
    place = r"on the (left|right)\b|\b(upper|lower|left|right|top|bottom) (curves|panel)"
    for path in [*ROOT.glob("studies/*.py"), *ROOT.glob("src/conjugacy/**/*.py")]:
        assert not re.search(place, path.read_text(encoding="utf-8"), re.IGNORECASE), path


def test_mistakes_in_a_script_are_named(study):
    with pytest.raises(ValueError, match="'ψ' has no usual meaning"):
        study.symbols("ψ")
    with pytest.raises(ValueError, match="needs its mcse"):
        study.claim("", 0, 0.1)
    with pytest.raises(ValueError, match="nothing to compare"):
        study.claim("", [], [], [])


def test_the_shipped_reports_are_complete_and_small():
    index = (ROOT / "reports" / "README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\]\((\w+)/README\.md\)", index)) == STUDIES
    assert sum(path.stat().st_size for path in ROOT.glob("reports/**/*.*")) < 8_000_000
