"""Every `python` and `sh` example runs, in the order of its page. Every link leads somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def examples(page):
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    # The set-up is what runs these tests.
    return [
        (kind, code)
        for kind, code in blocks
        if kind in ("python", "sh", "output") and "uv run pytest" not in code
    ]


SLOW_PAGES = ("README.md", "sweeps.md", "fit.md", "validation.md")


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(
            page, id=page.name, marks=[pytest.mark.slow] if page.name in SLOW_PAGES else []
        )
        for page in PAGES
        if examples(page)
    ],
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names, printed = {}, ""
    for kind, code in examples(page):
        if kind == "python":
            exec(code, names)
        elif kind == "sh":
            script = code.replace("pip install uv && ", "").replace("uv run ", "")
            done = subprocess.run(["bash", "-ec", script], capture_output=True, encoding="utf-8")
            assert done.returncode == 0, done.stderr
            assert "Warning" not in done.stderr
            printed = " ".join(done.stdout.split())
        else:
            for quoted in code.split("…"):
                assert " ".join(quoted.split()) in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", prose):
        if target.startswith("https://"):
            continue
        path = page.parent / target
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_help_and_exact_answers_load_nothing_heavy():
    script = """import sys, conjugacy
from conjugacy.cli.parser import make_parser
make_parser().format_help()
assert not {"pandas", "scipy.special"} & set(sys.modules)
conjugacy.BetaBernoulli(alpha=2, beta=5).risk("map", n=5, theta=0.3)
print(sorted({"pymc", "jax", "arviz", "matplotlib"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
