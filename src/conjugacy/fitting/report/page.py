"""The page for a fit to a user's data."""

import xarray as xr

from conjugacy.fitting.report import figures as figures
from conjugacy.fitting.report.comparisons import comparison_table
from conjugacy.fitting.report.figures import kept_draws
from conjugacy.fitting.report.findings import group_table, opening
from conjugacy.fitting.report.influence import best_under_flat_prior, prior_matters
from conjugacy.fitting.report.record import FitRecord
from conjugacy.fitting.report.unknown_sd import noise_table
from conjugacy.pages import pictures
from conjugacy.pages.blocks import Block, Heading, Table, Text
from conjugacy.pages.chains import chains_section
from conjugacy.pages.page import Page
from conjugacy.pages.provenance import provenance

_MOST_ROWS = 100


def make_page(result: xr.DataTree) -> Page:
    fit = FitRecord(result)
    blocks: list[Block] = [
        *opening(fit),
        *_estimates_section(fit),
        *_noise_section(fit),
        *_comparisons_section(fit),
        *_sensitivity_section(fit),
    ]
    if "posterior" in result:
        blocks += [Heading("MCMC"), *chains_section(kept_draws(result), fit.prob)]
    title = f"{fit.settings['source']}: a {fit.settings['family']} analysis"
    return Page(title, [*blocks, *provenance(result)])


def _estimates_section(fit: FitRecord) -> list[Block]:
    count = len(fit.table)
    blocks: list[Block] = [Heading("Estimates")]
    if count > 1:
        caption = f"Each group's posterior mean and interval, beside its {fit.mle_name}."
        if fit.control is not None:
            caption += f" The control, {fit.name(fit.control)}, is in bold."
        if count > figures.MOST_ROWS:
            caption += (
                f" These are {figures.MOST_ROWS} of the {count:,} groups: those that the "
                "findings name, and others evenly spaced by rank. The other "
                f"{count - figures.MOST_ROWS:,} are in summary.csv."
            )
        if fit.population is not None:
            caption += (
                " The last two rows of this forest plot are the medians and intervals for the "
                "population's mean, or pooled effect, and for a new group's θ."
            )
        blocks.append(pictures.picture(figures.plot_estimates(fit.result), caption))
    if count > 2:
        caption = (
            f"Shrinkage: each line joins a group's {fit.mle_name} to its posterior mean. Groups "
            "are named where there is room, those that move most first."
        )
        if fit.table["mle"].count() > figures.MOST_POOLING_LINES:
            caption += f" These are {figures.MOST_POOLING_LINES} of the {count:,} groups."
        blocks.append(pictures.picture(figures.plot_pooling(fit.result), caption))
    if count > _MOST_ROWS:
        blocks.append(
            Text(f"The first {_MOST_ROWS} of {count:,} groups. summary.csv has them all.")
        )
    blocks.append(Table.of(group_table(fit.result, _MOST_ROWS), digits=3))

    which = " for the first groups" if count > fit.result["densities"].sizes["plotted"] else ""
    caption = f"The exact posterior density{which}, with the likelihood, any given prior "
    caption += "and any MCMC draws."
    blocks.append(pictures.picture(figures.plot_densities(fit.result), caption))
    return blocks


def _noise_section(fit: FitRecord) -> list[Block]:
    if "noise_sd" not in fit.table:
        return []
    text = (
        "The posterior median and interval of σ, the sd of one observation about θ. The model "
        "takes the observations to be Normal, and the interval for σ relies on that even with "
        "many data: heavy tails or outliers make it too narrow."
    )
    return [Heading("The noise"), Text(text), Table.of(noise_table(fit, _MOST_ROWS))]


def _comparisons_section(fit: FitRecord) -> list[Block]:
    if "prob_best" not in fit.table:
        return []
    best = fit.best_word
    text = (
        f"P(best) is the probability that a group has the {best} θ. Its expected loss is the "
        f"average distance of its θ from the {best}."
    )
    if fit.control is not None:
        text += (
            f" The control is {fit.name(fit.control)}. The difference is a group's θ less the "
            "control's, and the lift is that difference divided by the control's θ. Their "
            "intervals are in brackets."
        )
    if len(fit.table) > _MOST_ROWS:
        text += f" These are the {_MOST_ROWS} groups likeliest to be the best."
    return [Heading("Comparisons"), Text(text), Table.of(comparison_table(fit, _MOST_ROWS))]


def _sensitivity_section(fit: FitRecord) -> list[Block]:
    if fit.is_improper:
        return []
    count = len(fit.table)
    which = ", for the groups that the prior moves most" if count > 3 else ""
    if fit.settings["learn_prior"]:
        caption = (
            f"The estimate and interval if the prior were fixed at each strength{which}. The "
            "learned prior averages over the strengths that its lines span, and gives the table's "
            "figures."
        )
    else:
        caption = (
            "The estimate and interval under conjugate priors with the same centre and other "
            f"strengths{which}. The point and its line are the table's figures."
        )
    blocks: list[Block] = [
        Heading("Does the prior matter?"),
        Text(" ".join([*prior_matters(fit), *best_under_flat_prior(fit)])),
        pictures.picture(figures.plot_sensitivity(fit.result), caption),
    ]
    if count <= 2:
        across = fit.result["sensitivity"].to_dataset().to_dataframe().reset_index()
        blocks.append(Table.of(across.rename(columns={"posterior_mean": "posterior mean"})))
    return blocks
