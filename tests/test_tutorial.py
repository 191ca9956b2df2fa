"""What the tutorial shows beside a `print` is what that line prints."""

import re
from pathlib import Path

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHOWN = re.compile(r"^print\(.*\)  # (?!about )(.+)$", re.MULTILINE)  # MCMC is only "about"


def test_the_tutorial_prints_what_it_shows(capsys):
    names = {}
    blocks = [code for code in BLOCK.findall(TUTORIAL.read_text("utf-8")) if SHOWN.search(code)]
    assert blocks
    for code in blocks:
        exec(code, names)
        assert capsys.readouterr().out.splitlines() == SHOWN.findall(code)
