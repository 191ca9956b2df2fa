"""The scaffolding of a study script: its flags, its claims and its page."""

import argparse
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from conjugacy.reporting import claims, validation_report
from conjugacy.reporting.figures.panels import Panel, panels
from conjugacy.reporting.numbers import plural
from conjugacy.reporting.page import (
    HTML_FILE,
    MARKDOWN_FILE,
    Block,
    Bullets,
    Code,
    Formula,
    Heading,
    Links,
    Page,
    Picture,
    Table,
    Text,
)
from conjugacy.reporting.streams import spell_out_missing_symbols
from conjugacy.storage.folder import Folder, open_folder
from conjugacy.storage.results import library_versions


class Study:
    """Collects a page, and writes it as HTML and as Markdown.

    It reads `--out`, `--quick`, `--seed` and `--overwrite` from the command line, or from `args`.
    """

    def __init__(self, question: str, args: Sequence[str] | None = None) -> None:
        spell_out_missing_symbols()
        self.question = question
        self._script = Path(sys.argv[0])
        self._parser = parser = argparse.ArgumentParser(description=question)
        parser.add_argument(
            "--out",
            type=Path,
            default=Path("conjugacy-studies", self._script.stem),
            help="the folder to write",
        )
        parser.add_argument("--quick", action="store_true", help="fewer replications")
        parser.add_argument("--seed", type=int, default=1)
        parser.add_argument(
            "--overwrite", action="store_true", help="replace files that this study did not write"
        )
        options = parser.parse_args(args)
        self.out: Path = options.out
        self.quick: bool = options.quick
        self.seed: int = options.seed
        self.overwrite: bool = options.overwrite
        self._answers: list[str] = []
        self._blocks: list[Block] = []
        self._claims: list[claims.Claim] = []
        self._in_folder(lambda folder: folder.claim([question], [HTML_FILE, MARKDOWN_FILE]))

    def _in_folder(self, action: Callable[[Folder], object]) -> None:
        try:
            with open_folder(self.out, self.overwrite) as folder:
                action(folder)
        except (ValueError, OSError) as error:
            self._parser.exit(2, f"error: {error}\n")

    def answer(self, sentence: str) -> None:
        """Add a sentence to the answer at the top of the page."""
        self._answers.append(sentence)

    def section(self, heading: str, text: str = "", formula: str = "") -> None:
        """Start a section, with any plain text and any formula in TeX."""
        self._blocks.append(Heading(heading))
        if text:
            self._blocks.append(Text(text))
        if formula:
            self._blocks.append(Formula(formula))

    def figure(self, figure: Figure | Sequence[Panel], alt: str, columns: int = 2) -> None:
        """Add any Matplotlib figure, or a list of `plots.Panel`s to draw."""
        drawn = figure if isinstance(figure, Figure) else panels(figure, columns)
        self._blocks.append(Picture.of(drawn, alt))

    def table(self, table: pd.DataFrame, digits: int = 4) -> None:
        self._blocks.append(Table.of(table, digits))

    def links(self, pages: Sequence[tuple[str, str, str]]) -> None:
        """Link to other studies: each one's folder, its name and a line about it."""
        self._blocks.append(Links(pages))

    def validation(self, result: xr.DataTree) -> None:
        """Add the verdicts and tables of `validate`, with figures for what did not pass."""
        self._blocks += [
            Bullets(validation_report.findings(result)),
            *validation_report.validation_blocks(result, pictures=False),
        ]

    def claim(
        self,
        statement: str,
        exact: Any,
        estimate: Any,
        mcse: Any = None,
        *,
        by: str = "simulation",
        holds: Any = True,
    ) -> None:
        """Set exact values against estimates. `holds` is any further condition on the exact ones.

        `estimate` is values with their `mcse`; or rows of a sweep's summary; or, without `mcse`,
        replications along its last axis, which are averaged.
        """
        if isinstance(estimate, pd.DataFrame):
            by = " and ".join(
                "MCMC" if method == "mcmc" else "simulation"
                for method in estimate["method"].unique()
            )
            estimate, mcse = estimate["value"], estimate["mcse"]
        elif mcse is None:
            estimate, mcse = (
                np.mean(estimate, axis=-1),
                np.std(estimate, axis=-1, ddof=1) / np.shape(estimate)[-1] ** 0.5,
            )
        arrays = [
            array.ravel()
            for array in np.broadcast_arrays(
                *(np.asarray(a, dtype=float) for a in (exact, estimate, mcse))
            )
        ]
        if not arrays[0].size:
            raise ValueError(f"the claim {statement!r} has nothing to compare")
        self._claims.append(
            claims.Claim(statement, arrays[0], arrays[1], arrays[2], by, bool(np.all(holds)))
        )

    @property
    def agrees(self) -> bool:
        return all(claims.verdicts(self._claims))

    def page(self) -> Page:
        answers, blocks = list(self._answers), list(self._blocks)
        if self._claims:
            agreed = sum(claims.verdicts(self._claims))
            answers.append(
                f"{agreed} of {plural(len(self._claims), 'claim')} checked below agree with "
                "simulation or MCMC."
            )
            rule = (
                "A claim agrees if its exact values bear it out, and every estimate is within "
                f"{claims.critical_score(self._claims):.2f} "
                "Monte Carlo standard errors (MCSE) of its exact value. That limit allows for "
                f"{plural(claims.comparisons(self._claims), 'comparison')}, "
                "so that chance alone fails this page about once in "
                f"{1 / claims.FALSE_ALARM:,.0f} runs. Each row shows its worst comparison."
            )
            blocks += [
                Heading("The claims, checked"),
                Text(rule),
                Table.of(claims.claims_table(self._claims)),
            ]
        script = Path(self._script.resolve().parent.name, self._script.name).as_posix()
        command = f"python {script} --seed {self.seed}"
        if self.quick:
            command += " --quick"
        versions = ", ".join(
            f"{name} {library_versions()[name]}" for name in ("conjugacy", "pymc", "arviz", "numpy")
        )
        ending: list[Block] = [
            Heading("To reproduce this"),
            Code(command),
            Text(f"Made with {versions}."),
        ]
        return Page(self.question, [Bullets(answers, answer=True), *blocks, *ending])

    def write(self) -> None:
        """Write the page and print its answer. Exits with status 1 if a claim disagrees."""
        page = self.page()
        self._in_folder(lambda folder: folder.write([self.question], page.files(markdown=True)))
        print(f"{page!r}\nReport: {self.out / HTML_FILE}")
        if not self.agrees:
            raise SystemExit(1)
