"""Does shrinkage predict batting averages better?

Efron and Morris (1975) took baseball players' first at-bats of a season, and predicted each one's
batting average over the rest of it. The obvious prediction is the player's own average so far. We
compare that with predictions that are pulled towards the average of all the players.
"""

import numpy as np
import pandas as pd

from conjugacy import BetaBernoulli, Study, plots, sample_posterior

# Settings. Change any of them, and the report follows.
AT_BATS = 45
HITS = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7])
REST_OF_SEASON = np.array([
    0.346, 0.298, 0.276, 0.222, 0.273, 0.270, 0.263, 0.210, 0.269,
    0.230, 0.264, 0.256, 0.303, 0.264, 0.226, 0.285, 0.316, 0.200,
])  # fmt: skip
STRENGTHS = [1, 3, 10, 30, 100, 200, 300, 1000, 3000]  # how many at-bats each prior is worth

MLE = HITS / AT_BATS
GRAND_MEAN = MLE.mean()


def total_squared_error(predictions):
    """The sum over players, who are on the last axis."""
    return np.sum((predictions - REST_OF_SEASON) ** 2, axis=-1)


def james_stein_weight():
    """The weight on a player's own average. It is low if luck explains most of the spread."""
    luck_variance = GRAND_MEAN * (1 - GRAND_MEAN) / AT_BATS
    spread = np.sum((MLE - GRAND_MEAN) ** 2)
    return max(0, 1 - (len(HITS) - 3) * luck_variance / spread)


def james_stein():
    return GRAND_MEAN + james_stein_weight() * (MLE - GRAND_MEAN)


def posterior_means(seed):
    """Exact means, MCMC means and their MCSE: a row for each strength, a column for each player."""
    exact = []
    found = []
    mcse = []
    for i, strength in enumerate(STRENGTHS):
        model = BetaBernoulli.from_strength(GRAND_MEAN, strength)
        exact.append(model.posterior(n=AT_BATS, successes=HITS).mean())
        fits = sample_posterior(model, n=AT_BATS, successes=HITS, seed=seed + i)["fits"]
        found.append(fits["mean"].values)
        mcse.append(fits["mcse_mean"].values)
    return np.array(exact), np.array(found), np.array(mcse)


def error_table(exact, found, mcse):
    """The total squared error at each strength."""
    # A small change d in a prediction changes its squared error by 2 × miss × d.
    misses = found - REST_OF_SEASON
    mcse_of_total = np.sqrt(np.sum((2 * misses * mcse) ** 2, axis=1))
    return pd.DataFrame(
        {
            "strength": STRENGTHS,
            "exact": total_squared_error(exact),
            "MCMC": total_squared_error(found),
            "MCSE": mcse_of_total,
        }
    )


def show_errors(study, errors):
    study.section(
        "Error against prior strength",
        f"James–Stein puts a weight of {james_stein_weight():.3f} on each player's own average, "
        "and the rest on the grand mean. The example is from Efron and Morris (1975).",
    )
    flat = np.ones(len(STRENGTHS))
    layers = [
        plots.Line("mle", STRENGTHS, flat * total_squared_error(MLE)),
        plots.Line("James–Stein", STRENGTHS, flat * total_squared_error(james_stein())),
        plots.Line("posterior_mean", STRENGTHS, errors["exact"]),
        plots.Points("posterior_mean", STRENGTHS, errors["MCMC"], errors["MCSE"], "mcmc"),
    ]
    panel = plots.Panel("", "prior strength, in at-bats", "total squared error", layers, log="x")
    caption = "Total squared error against the rest of the season, as the prior strengthens."
    study.figure([panel], caption)
    study.table(errors)


def show_players(study, strength, exact, found):
    study.section(
        "Player by player",
        f"The exact and MCMC columns are posterior means, with a prior worth {strength:g} at-bats.",
    )
    players = {
        f"hits in {AT_BATS}": HITS,
        "MLE": MLE,
        "James–Stein": james_stein(),
        "exact": exact,
        "MCMC": found,
        "rest of season": REST_OF_SEASON,
    }
    study.table(pd.DataFrame(players), digits=3)


def answer(study, errors, best):
    mle_error = total_squared_error(MLE)
    james_stein_error = total_squared_error(james_stein())
    verdict = "Yes" if james_stein_error < mle_error else "No"
    study.answer(
        f"{verdict}. Predicting the rest of the season from {len(HITS)} players' first {AT_BATS} "
        f"at-bats, the total squared error is {mle_error:.4f} for the MLE and "
        f"{james_stein_error:.4f} for James–Stein."
    )
    wins = np.sum(errors["exact"] < mle_error)
    study.answer(
        f"A Beta prior centred on the grand mean, {GRAND_MEAN:.3f}, beats the MLE at {wins} of "
        f"{len(STRENGTHS)} strengths. The best, chosen with hindsight, is {STRENGTHS[best]:g} "
        f"at-bats, with error {errors['exact'][best]:.4f}."
    )


def main():
    study = Study("Does shrinkage predict batting averages better?")
    study.setting("Players", len(HITS))
    study.setting("At-bats seen for each player", AT_BATS)
    study.setting("Mean of each Beta prior, the grand mean of all players", GRAND_MEAN)
    study.setting("Strengths of the priors, in at-bats", STRENGTHS)
    study.symbols(
        MLE="the maximum likelihood estimate, which is a player's hits divided by his at-bats",
        strength="the number of at-bats that a prior is worth",
    )
    study.symbols("MCMC", "MCSE")

    exact, found, mcse = posterior_means(study.seed)
    statement = "MCMC gives every player's exact posterior mean, at every strength."
    study.claim(statement, exact, found, mcse, by="MCMC")

    errors = error_table(exact, found, mcse)
    statement = "MCMC gives the exact total squared error."
    study.claim(statement, errors["exact"], errors["MCMC"], errors["MCSE"], by="MCMC")

    best = errors["exact"].idxmin()
    show_errors(study, errors)
    show_players(study, STRENGTHS[best], exact[best], found[best])
    answer(study, errors, best)
    study.write()


if __name__ == "__main__":
    main()
