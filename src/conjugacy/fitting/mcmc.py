"""MCMC's figures for the groups and their comparisons, and whether they agree with the reference.

Draws have the axes (group, chain, draw).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from conjugacy.fitting.analysis import NoiseDraws, Part, Sampled
from conjugacy.fitting.batches import GROUPS_AT_ONCE, Columns, in_order
from conjugacy.fitting.comparisons import CONTROL_COLUMNS, Comparison
from conjugacy.fitting.notes import McmcDifferenceNotes, McmcNotes
from conjugacy.sampling import agreement
from conjugacy.sampling.diagnostics import Summary, rhat_and_ess
from conjugacy.sampling.fits import Mcmc
from conjugacy_models.checks import Array
from conjugacy_models.likelihood import Data, select
from conjugacy_models.numerics.arrays import batch_slices, items_at_once

_KEPT_GROUPS = 100
_MOST_DRAWS = 20_000_000
"""A comparison needs every group's draws at once."""
_REFERENCE_COLUMNS = ("posterior_mean", "posterior_sd", "lower", "upper")


class McmcCheck(NamedTuple):
    columns: Columns
    notes: McmcNotes


def sample_groups(
    parts: Sequence[Part], data: Data, mcmc: Mcmc, rng: np.random.Generator, prob: float
) -> Sampled:
    """MCMC under each prior in turn. The draws of all the groups are kept, or of the first few."""
    count = data.n.size
    keep = count if count * mcmc.chains * mcmc.draws <= _MOST_DRAWS else _KEPT_GROUPS
    groups = [part.groups for part in parts]
    kept = [own[own < keep] for own in groups]
    each = [
        part.analysis.sample(select(data, part.groups), mcmc, rng, own_kept.size, prob)
        for part, own_kept in zip(parts, kept, strict=True)
    ]
    summaries = zip(*(sampled.summary for sampled in each), strict=True)
    return Sampled(
        summary=Summary(*(in_order(column, groups) for column in summaries)),
        converged=in_order([sampled.converged for sampled in each], groups),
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
    shares[:, ~sampled.converged] = 0
    # Only a closed form can convict the chains. Against quadrature, both sets of figures stay.
    withheld = ~sampled.converged
    for analysis, groups in parts:
        if analysis.has_closed_form and not analysis.unimodal:
            withheld[groups] |= agreement.missed_a_mode(scores[:, groups])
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
        "unconverged": int(np.sum(~sampled.converged)),
        "disagreeing": int(np.sum(shares.max(axis=0) > 1)),
        "largest_gap_in_mcse": float(np.nanmax(np.abs(scores[:, sampled.converged]), initial=0)),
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
        for some in batch_slices(part.groups.size, GROUPS_AT_ONCE):
            groups = part.groups[some]
            posterior = part.analysis.posterior(select(data, groups))
            _, gaps[:, groups] = agreement.gaps(_take(found, groups), posterior, prob)
            is_heavy[groups] = agreement.is_heavy(posterior)
    return _Gaps(gaps, is_heavy)


def mcmc_comparisons(theta: Array, asked: Comparison, exact: Columns, prob: float) -> Columns:
    best = theta.min(axis=0) if asked.lower_is_better else theta.max(axis=0)
    ties = np.sum(theta == best, axis=0)
    parts = []
    for some in batch_slices(len(theta), items_at_once(best.size)):
        wins = (theta[some] == best) / ties
        part = {
            "prob_best": wins.mean(axis=(1, 2)),
            "prob_best_mcse": _mcse_of_rate(wins),
            "expected_loss": np.abs(theta[some] - best).mean(axis=(1, 2)),
        }
        if asked.control is not None:
            part |= _against_control(theta[some], theta[asked.control], prob)
        parts.append(part)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    for name in ("expected_loss", *CONTROL_COLUMNS):
        if name in columns:
            columns[name][np.isnan(exact[name])] = np.nan
    return {f"mcmc_{name}": values for name, values in columns.items()}


def _against_control(theta: Array, control: Array, prob: float) -> Columns:
    levels = [0.5, (1 - prob) / 2, (1 + prob) / 2]
    gap = theta - control
    _, lower, upper = np.quantile(gap, levels, axis=(1, 2))
    with np.errstate(all="ignore"):  # a draw of the control may have rounded to 0
        lift, lift_lower, lift_upper = np.quantile(gap / control, levels, axis=(1, 2))
    return {
        "prob_above_control": np.mean(gap > 0, axis=(1, 2)),
        "difference": gap.mean(axis=(1, 2)),
        "difference_lower": lower,
        "difference_upper": upper,
        "lift": lift,
        "lift_lower": lift_lower,
        "lift_upper": lift_upper,
    }


def mcmc_difference(theta: Array, asked: Comparison, prob: float) -> McmcDifferenceNotes:
    first, second = asked.pair
    found = _against_control(theta[[second]], theta[first], prob)
    is_above = (theta[[second]] > theta[first]).astype(float)
    return {
        "prob_positive": found["prob_above_control"].item(),
        "mcse": _mcse_of_rate(is_above).item(),
        "mean": found["difference"].item(),
        "lower": found["difference_lower"].item(),
        "upper": found["difference_upper"].item(),
    }


def _mcse_of_rate(events: Array) -> Array:
    size = events[0].size
    rate = np.clip(events.mean(axis=(1, 2)), 1 / size, 1 - 1 / size)
    _, ess = rhat_and_ess(events)
    # A series that never changes has no ESS.
    return np.sqrt(rate * (1 - rate) / np.where(np.isnan(ess), size, ess))


def kept_draws(sampled: Sampled, names: list[str]) -> dict[str, xr.Dataset]:
    """ArviZ's groups, for the first of ours."""
    kept = sampled.theta[:_KEPT_GROUPS].copy()
    count, chains, draws = kept.shape
    coords = {"chain": range(chains), "draw": range(draws)}
    groups = {"group": np.array(names[:count], dtype=object)}
    theta = xr.Variable(("chain", "draw", "group"), np.moveaxis(kept, 0, -1))
    others = {name: xr.Variable(("chain", "draw"), each) for name, each in sampled.others.items()}
    if sampled.noise:
        others["sigma"] = theta.copy(data=np.moveaxis(sampled.noise.sigma[:count].copy(), 0, -1))
    return {
        "posterior": xr.Dataset({"theta": theta, **others}, coords | groups),
        "sample_stats": xr.Dataset({"diverging": (("chain", "draw"), sampled.diverging)}, coords),
    }
