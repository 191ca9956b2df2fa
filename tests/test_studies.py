import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from conjugacy import BetaBernoulli, Study

ROOT = Path(__file__).parents[1]
# The sampler comparison takes minutes; tests/validation runs each sampler.
STUDIES = sorted({path.stem for path in ROOT.glob("studies/*.py")} - {"run_all", "samplers"})


@pytest.fixture
def run_study(tmp_path, monkeypatch):
    def run(name):
        script = str(ROOT / "studies" / f"{name}.py")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [script, "--quick", "--out", "out"])
        runpy.run_path(script, run_name="__main__")
        return (tmp_path / "out" / "README.md").read_text(encoding="utf-8")

    return run


@pytest.mark.parametrize("name", STUDIES)
def test_every_claim_agrees(name, run_study, tmp_path):
    page = run_study(name)
    assert "| agrees |" in page
    assert "DISAGREES" not in page
    pictures = re.findall(r"\]\((figure-\d+\.png)\)", page)
    assert sorted(pictures) == sorted(path.name for path in tmp_path.glob("out/*.png"))
    if name == "baseball":  # as computed from Efron and Morris's table
        assert "0.0753 for the MLE and 0.0213 for James–Stein" in page


def test_a_wrong_formula_fails_a_study(run_study, monkeypatch, tmp_path):
    monkeypatch.setattr(
        BetaBernoulli, "shrinkage", lambda self, n: self.strength / (self.strength + n + 1)
    )
    with pytest.raises(SystemExit, match="1"):
        run_study("shrinkage")
    rows = (tmp_path / "out" / "README.md").read_text(encoding="utf-8").splitlines()
    assert {row[2:8] for row in rows if "DISAGREES" in row} == {"Beta–B"}


def test_verdicts_allow_for_the_number_of_comparisons(tmp_path):
    def verdict(estimate, **options):
        study = Study("?", ["--out", str(tmp_path)])
        study.claim("", 0, estimate, 1, **options)
        return study.agrees

    assert not verdict(3.5)
    assert verdict(np.r_[3.5, np.zeros(99)])
    assert not verdict(np.nan)
    assert not verdict(0, holds=[True, False])


def test_the_shipped_reports_are_complete_and_small():
    index = (ROOT / "reports" / "README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\]\((\w+)/README\.md\)", index)) == sorted([*STUDIES, "samplers"])
    assert sum(path.stat().st_size for path in ROOT.glob("reports/**/*.*")) < 5_000_000
