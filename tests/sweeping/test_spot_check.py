"""Saved work is reused only while the user's code still gives the same numbers."""

import importlib
import sys

import pytest

from conjugacy import NormalNormal, sweep

MODEL = NormalNormal(prior_mean=0, prior_sd=1, noise_sd=1)
SAMPLER = """
import numpy as np
import spot_settings

def draw(target, *, chains, draws, seed):
    spot_settings.calls.append(seed)
    scores = np.random.default_rng(seed).standard_normal((chains, draws, 1))
    return target.from_normal(scores + spot_settings.SHIFT)
"""


@pytest.fixture
def settings(tmp_path, monkeypatch, blank_report):
    """A module that the sampler imports, and that its hash cannot see."""
    (tmp_path / "spot_settings.py").write_text("SHIFT = 0.0\ncalls = []\n")
    (tmp_path / "spot_sampler.py").write_text(SAMPLER)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("spot_settings")
    del sys.modules["spot_settings"], sys.modules["spot_sampler"]


def run(out, n=5):
    sampler = "spot_sampler:draw"
    return sweep(MODEL, n=n, theta=0, replications=12, sampler=sampler, out=out, overwrite=True)


def test_unchanged_code_costs_one_task(settings, tmp_path, caplog):
    first = run(tmp_path / "out")
    settings.calls.clear()
    assert run(tmp_path / "out").identical(first)
    assert len(settings.calls) == 4
    assert not caplog.text


def test_an_edited_import_discards_the_samplers_work(settings, tmp_path, caplog):
    first = run(tmp_path / "out")
    settings.SHIFT = 1e-4
    second = run(tmp_path / "out")
    assert not second.identical(first)
    assert second.identical(run(None))
    assert "Discarding the saved work of the sampler spot_sampler:draw" in caplog.text


def test_newer_work_does_not_vouch_for_older_work(settings, tmp_path):
    run(tmp_path / "out", n=9)
    settings.SHIFT = 0.01
    run(tmp_path / "out", n=5)
    assert run(tmp_path / "out", n=[5, 9]).identical(run(None, n=[5, 9]))
