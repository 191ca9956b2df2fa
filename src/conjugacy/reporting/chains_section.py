"""ArviZ's view of a result's kept draws."""

import xarray as xr

from conjugacy.reporting.blocks import Block, Heading, Picture, Table, Text
from conjugacy.reporting.figures import chains
from conjugacy.reporting.numbers import some_of

_MOST_ROWS = 20
_KEPT = "unknowns whose draws were kept"


def chains_section(result: xr.DataTree, prob: float) -> list[Block]:
    kept = len(chains.shown_draws(result, most=None))
    tabled = chains.shown_draws(result, _MOST_ROWS)
    counted = some_of(len(chains.shown_draws(result)), kept, _KEPT, "results.nc")
    blocks: list[Block] = [Heading("ArviZ's summary and plots", 3)]
    if left_out := some_of(len(tabled), kept, _KEPT, "results.nc"):
        blocks.append(Text(f"A row for each unknown.{left_out}"))
    blocks += [
        Table.of(chains.arviz_summary(tabled, prob)),
        Picture.of(
            chains.plot_trace(result),
            "Trace plots, one colour a chain. Chains that mix well overlap and show no trend."
            + counted,
        ),
    ]
    if chains.can_be_ranked(result):
        alt = (
            "Rank plots, one colour a chain. Chains that agree stay near zero; ArviZ marks "
            f"stretches that it finds suspect.{counted}"
        )
        blocks.append(Picture.of(chains.plot_rank(result), alt))
    return blocks
