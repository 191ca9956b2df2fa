"""ArviZ's view of a result's kept draws."""

import xarray as xr

from conjugacy.reporting.blocks import Block, Heading, Picture, Table
from conjugacy.reporting.figures import chains


def chains_section(result: xr.DataTree, prob: float) -> list[Block]:
    blocks: list[Block] = [
        Heading("ArviZ's summary and plots", 3),
        Table.of(chains.arviz_summary(chains.shown_draws(result, most=20), prob)),
        Picture.of(
            chains.plot_trace(result),
            "Trace plots, one colour a chain. Chains that mix well overlap and show no trend.",
        ),
    ]
    if chains.can_be_ranked(result):
        alt = (
            "Rank plots, one colour a chain. Chains that agree stay near zero; ArviZ marks "
            "stretches that it finds suspect."
        )
        blocks.append(Picture.of(chains.plot_rank(result), alt))
    return blocks
