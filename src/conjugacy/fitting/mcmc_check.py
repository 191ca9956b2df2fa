"""The groups' MCMC figures, and whether they agree with the reference ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from conjugacy.fitting.analysis import NoiseDraws, Part, Sampled
from conjugacy.fitting.batches import Columns, in_order, select, slices
from conjugacy.fitting.notes import McmcNotes
from conjugacy.sampling import agreement, heavy_tails
from conjugacy.sampling.convergence import Mcmc
from conjugacy.sampling.diagnostics import Summary
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data

_REFERENCE_COLUMNS = ("posterior_mean", "posterior_sd", "lower", "upper")


class McmcCheck(NamedTuple):
    columns: Columns
    notes: McmcNotes


def sample_groups(
    parts: Sequence[Part], data: Data, mcmc: Mcmc, rng: np.random.Generator, keep: int, prob: float
) -> Sampled:
    """MCMC under each prior in turn. The draws of the first `keep` groups are kept."""
    groups = [part.groups for part in parts]
    kept = [own[own < keep] for own in groups]
    each = [
        part.analysis.sample(select(data, part.groups), mcmc, rng, own_kept.size, prob)
        for part, own_kept in zip(parts, kept, strict=True)
    ]
    summaries = zip(*(sampled.summary for sampled in each), strict=True)
    return Sampled(
        summary=Summary(*(in_order(column, groups) for column in summaries)),
        r_hat=in_order([sampled.r_hat for sampled in each], groups),
        divergences=sum(sampled.divergences for sampled in each),
        theta=in_order([sampled.theta for sampled in each], kept),
        diverging=np.any([sampled.diverging for sampled in each], axis=0),
        others=each[0].others,
        noise=_noise_in_order([sampled.noise for sampled in each if sampled.noise], groups, kept),
    )


def _noise_in_order(
    each: Sequence[NoiseDraws], groups: Sequence[Array], kept: Sequence[Array]
) -> NoiseDraws | None:
    if not each:
        return None
    return NoiseDraws(
        median=in_order([noise.median for noise in each], groups),
        lower=in_order([noise.lower for noise in each], groups),
        upper=in_order([noise.upper for noise in each], groups),
        sigma=in_order([noise.sigma for noise in each], kept),
    )


def check_mcmc(
    parts: Sequence[Part],
    data: Data,
    sampled: Sampled,
    exact: Columns,
    names: list[str],
    prob: float,
) -> McmcCheck:
    found = sampled.summary
    scores, is_heavy = _gaps_in_mcse(parts, data, found, prob)
    mean_gap = scores[0].copy()
    scores[:2, is_heavy] = 0  # the stand-ins for the moments only repeat the interval's ends
    shares = agreement.share_of_limit(scores, agreement.limit_for(len(names)))
    shares[:, ~found.converged] = 0
    # Only a closed form can convict the chains. Against quadrature, both sets of figures stay.
    withheld = ~found.converged
    for analysis, groups in parts:
        if analysis.reference == "closed form":
            withheld[groups] = agreement.failed(
                _take(found, groups), scores[:, groups], analysis.unimodal
            )
    estimates = {
        "mcmc_mean": found.mean,
        "mcmc_mcse": exact["posterior_sd"] / np.sqrt(found.ess_mean),
        "mcmc_sd": found.sd,
        "mcmc_lower": found.lower,
        "mcmc_upper": found.upper,
        "mcmc_gap_in_mcse": mean_gap,
    }
    if noise := sampled.noise:
        estimates["mcmc_noise_sd"] = noise.median
        estimates["mcmc_noise_sd_lower"] = noise.lower
        estimates["mcmc_noise_sd_upper"] = noise.upper
    columns = {name: np.where(withheld, np.nan, values) for name, values in estimates.items()}

    quantity, group = np.unravel_index(shares.argmax(), shares.shape)
    notes: McmcNotes = {
        "unconverged": int(np.sum(~found.converged)),
        "disagreeing": int(np.sum(shares.max(axis=0) > 1)),
        "largest_gap_in_mcse": float(np.nanmax(np.abs(scores[:, found.converged]), initial=0)),
        "worst": {
            "group": names[group],
            "quantity": agreement.QUANTITIES[quantity],
            "mcmc": float(getattr(found, agreement.QUANTITIES[quantity])[group]),
            "reference": float(exact[_REFERENCE_COLUMNS[quantity]][group]),
        },
    }
    if is_heavy.any():
        notes["heavy_tails"] = True
    return McmcCheck(columns | {"r_hat": sampled.r_hat, "ess": found.ess}, notes)


def _take(found: Summary, groups: Array) -> Summary:
    return Summary(*(column[groups] for column in found))


class _Gaps(NamedTuple):
    in_mcse: Array
    is_heavy: Array


def _gaps_in_mcse(parts: Sequence[Part], data: Data, found: Summary, prob: float) -> _Gaps:
    is_heavy = np.empty(data.n.size, dtype=bool)
    gaps = np.empty((len(agreement.QUANTITIES), data.n.size))
    for part in parts:
        for some in slices(part.groups.size):
            groups = part.groups[some]
            posterior = part.analysis.posterior(select(data, groups))
            _, gaps[:, groups] = heavy_tails.gaps(_take(found, groups), posterior, prob)
            is_heavy[groups] = heavy_tails.is_heavy(posterior)
    return _Gaps(gaps, is_heavy)
