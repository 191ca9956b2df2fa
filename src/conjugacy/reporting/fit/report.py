"""The page for a fit to a user's data."""

import xarray as xr

from conjugacy.reporting.chains_section import chains_section
from conjugacy.reporting.figures import fit as figures
from conjugacy.reporting.fit.findings import findings, group_table
from conjugacy.reporting.page import Block, Bullets, Heading, Page, Picture, Table, Text
from conjugacy.reporting.provenance import provenance
from conjugacy.storage.results import settings_of

_MOST_ROWS = 100


def _sensitivity_caption(is_learned: bool, groups: int) -> str:
    which = ", for the groups that the prior moves most" if groups > 3 else ""
    if is_learned:
        return (
            f"The estimate and interval if the prior were fixed at each strength{which}. The "
            "learned prior averages over the strengths that its lines span, and gives the table's "
            "figures."
        )
    return (
        "The estimate and interval under conjugate priors with the same centre and other "
        f"strengths{which}. The point and its line are the table's figures."
    )


def fit_page(result: xr.DataTree) -> Page:
    settings, count = settings_of(result), result["summary"].sizes["group"]
    blocks: list[Block] = [Bullets(findings(result), answer=True), Heading("Estimates")]
    if count > 1:
        some = f" These are {figures.MOST_ROWS} of the {count:,} groups, evenly spaced by rank." * (
            count > figures.MOST_ROWS
        )
        blocks.append(
            Picture.of(
                figures.plot_estimates(result),
                f"Each group's posterior mean and interval, beside its MLE.{some}",
            )
        )
    if count > 2:
        blocks.append(
            Picture.of(
                figures.plot_pooling(result),
                "Shrinkage: each line joins a group's MLE to its posterior mean.",
            )
        )
    if count > _MOST_ROWS:
        blocks.append(
            Text(f"The first {_MOST_ROWS} of {count:,} groups. summary.csv has them all.")
        )
    first = " for the first groups" * (count > result["densities"].sizes["plotted"])
    blocks += [
        Table.of(group_table(result, _MOST_ROWS), digits=3),
        Picture.of(
            figures.plot_densities(result),
            f"The exact posterior density{first}, with any given prior and MCMC draws.",
        ),
        Heading("Does the prior matter?"),
        Picture.of(
            figures.plot_sensitivity(result), _sensitivity_caption(settings["learn_prior"], count)
        ),
    ]
    if count <= 2:
        across = result["sensitivity"].to_dataset().to_dataframe().reset_index()
        blocks.append(Table.of(across.rename(columns={"posterior_mean": "posterior mean"})))
    if "posterior" in result:
        blocks += [Heading("MCMC"), *chains_section(result, settings["prob"])]
    return Page(
        f"{settings['source']}: a {settings['family']} analysis", [*blocks, *provenance(result)]
    )
