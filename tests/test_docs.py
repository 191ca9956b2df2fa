"""Every `python` and `sh` example runs, in the order of its page, and prints the `output` block
that follows it. Every link leads somewhere.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
GUIDE = sorted(ROOT.glob("docs/guide/*.md"))
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text(encoding="utf-8")


def prose_of(page):
    return BLOCK.sub("", text_of(page))


def examples(text):
    # The set-up is what runs these tests.
    return [
        (kind, code)
        for kind, code in BLOCK.findall(text)
        if kind in ("python", "sh", "output") and "uv run pytest" not in code
    ]


def run_in_shell(code):
    script = code.replace("pip install uv && ", "").replace("uv run ", "")
    done = subprocess.run(["bash", "-ec", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert "Warning" not in done.stderr
    return done.stdout


def shows(output, printed):
    """Whether the block is all that was printed, apart from spacing and the gaps marked by …"""
    pieces = [re.escape(" ".join(piece.split())) for piece in output.split("…")]
    return re.fullmatch(".*".join(pieces), " ".join(printed.split())) is not None


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(README, marks=pytest.mark.slow),  # it runs the whole default sweep
        *(page for page in MANUAL if examples(text_of(page))),
    ],
    ids=name_of,
)
def test_examples_print_what_they_show(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    names, printed = {}, ""
    for kind, code in examples(text_of(page)):
        if kind == "python":
            exec(code, names)
            printed = capsys.readouterr().out
        elif kind == "sh":
            printed = run_in_shell(code)
        else:
            assert shows(code, printed), f"The page shows:\n{code}\nIt printed:\n{printed}"


@pytest.mark.parametrize("page", GUIDE, ids=name_of)
def test_a_guide_opens_with_an_example_and_its_output(page):
    opening = text_of(page).partition("\n## ")[0]
    kinds = [kind for kind, _ in examples(opening)]
    assert kinds[:2] in (["python", "output"], ["sh", "output"])


@pytest.mark.parametrize("page", [README, ROOT / "CHANGELOG.md", *MANUAL], ids=name_of)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose_of(page)):
        if target.startswith("https://"):
            continue
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            assert anchor in anchors(path), f"{target}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page for page in MANUAL if f"({name_of(page)})" not in text_of(README)] == []


def test_help_and_exact_answers_load_nothing_heavy():
    script = """import sys, conjugacy
from conjugacy.cli.main import make_parser
make_parser().format_help()
assert not {"pandas", "scipy.special"} & set(sys.modules)
conjugacy.BetaBernoulli(alpha=2, beta=5).risk("map", n=5, theta=0.3)
print(sorted({"pymc", "jax", "arviz", "matplotlib"} & set(sys.modules)))"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
