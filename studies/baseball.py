"""Efron and Morris (1975): predict 18 batters' seasons from their first 45 at-bats."""

import numpy as np
import pandas as pd

from conjugacy import BetaBernoulli, Study, plots, sample_posterior

study = Study("Does shrinkage predict batting averages better?")
HITS = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7])
REST = np.fromstring("346 298 276 222 273 270 263 210 269 230 264 256 303 264 226 285 316 200", sep=" ") / 1000
AT_BATS, STRENGTHS = 45, [1, 3, 10, 30, 100, 200, 300, 1000, 3000]

mle = HITS / AT_BATS
centre = mle.mean()
weight = 1 - (len(mle) - 3) * centre * (1 - centre) / AT_BATS / np.sum((mle - centre) ** 2)
rivals = {"mle": mle, "James–Stein": centre + weight * (mle - centre)}
errors = {name: np.sum((estimate - REST) ** 2) for name, estimate in rivals.items()}

rows = []
for i, strength in enumerate(STRENGTHS):
    model, data = BetaBernoulli.from_strength(centre, strength), {"n": AT_BATS, "successes": HITS}
    exact, fits = (model.posterior(**data).mean(), sample_posterior(model, **data, seed=study.seed + i)["fits"])
    miss, mcse = fits["mean"].values - REST, fits["mcse_mean"].values
    rows.append((strength, np.sum((exact - REST) ** 2), np.sum(miss**2), 2 * np.linalg.norm(miss * mcse), exact, fits["mean"], mcse))
table = pd.DataFrame([row[:4] for row in rows], columns=["strength", "exact", "MCMC", "MCSE"])
best = table.loc[table["exact"].idxmin()]
study.claim(
    "MCMC gives every player's exact posterior mean, at every strength.", *np.array([row[4:] for row in rows]).swapaxes(0, 1), by="MCMC"
)
study.claim("MCMC gives the exact total squared error.", table["exact"], table["MCMC"], table["MCSE"], by="MCMC")

study.answer(
    f"Yes. Against the rest of the season, the total squared error is {errors['mle']:.4f} for the MLE and {errors['James–Stein']:.4f} for James–Stein."
)
study.answer(
    f"A Beta prior centred on the grand mean, {centre:.3f}, beats the MLE at {(table['exact'] < errors['mle']).sum()} of {len(table)} strengths. The best, chosen with hindsight, is {best['strength']:.0f} at-bats, with error {best['exact']:.4f}."
)
study.section(
    "Error against prior strength",
    f"James–Stein puts a weight of {weight:.3f} on each player's own average. The data are from Efron and Morris (1975).",
)
lines = [plots.Line(name, STRENGTHS, np.full(len(table), error)) for name, error in errors.items()]
lines += [
    plots.Line("posterior_mean", STRENGTHS, table["exact"]),
    plots.Points("posterior_mean", STRENGTHS, table["MCMC"], table["MCSE"], "mcmc"),
]
study.figure(
    plots.panels([plots.Panel("", "prior strength, in at-bats", "total squared error", lines, "x")]),
    "Total squared error against the rest of the season, as the prior strengthens.",
)
study.table(table)
_, _, _, _, exact, mcmc, _ = rows[best.name]
study.section("Player by player", f"With the prior worth {best['strength']:.0f} at-bats.")
study.table(
    pd.DataFrame({"hits": HITS, "MLE": mle, "James–Stein": rivals["James–Stein"], "exact": exact, "MCMC": mcmc, "rest of season": REST}), 3
)
study.write()
