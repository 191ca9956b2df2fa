"""Why is the posterior mean the best estimator on average?

Suppose that θ really is drawn from the prior. An estimator's mean squared error, averaged over both
θ and the data, is then its Bayes risk. We try every weighted average of the MLE and the prior mean,
and find that the best weight is the one that the posterior mean uses.
"""

import numpy as np
from scipy import stats

from conjugacy import BetaBernoulli, NormalNormal, Study, plots

# Settings. Change any of them, and the report follows.
NORMAL = NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1)
BETA = BetaBernoulli(alpha=2, beta=5)
N = 10
REPLICATIONS = 100_000
QUICK_REPLICATIONS = 5000

MODELS = {"Normal–Normal": NORMAL, "Beta–Bernoulli": BETA}


def bayes_risk(model, estimator):
    """Without a `theta`, `risk` averages over the prior."""
    return model.risk(estimator, n=N).mse.item()


def risk_terms(model, weight):
    """The two parts of the risk of (1 − weight) × MLE + weight × prior mean."""
    noise = (1 - weight) ** 2 * bayes_risk(model, "mle")
    squared_bias = weight**2 * model.prior.var()
    return noise, squared_bias


def check_best_weight(study, name, model, theta, data):
    """Compare the risk of each weight with simulation, and return a panel that shows both."""
    weights = np.linspace(0, 1, 101)
    noise, squared_bias = risk_terms(model, weights)
    risk = noise + squared_bias
    shrinkage = model.shrinkage(N)
    risk_at_shrinkage = sum(risk_terms(model, shrinkage))

    tried = weights[::10]
    mle = model.estimate("mle", **data)
    estimates = np.array([(1 - weight) * mle + weight * model.prior.mean() for weight in tried])
    squared_errors = (estimates - theta) ** 2
    study.claim(
        f"{name}: over all fixed weights on the prior mean, the risk is least at λ.",
        risk[::10],
        squared_errors,
        holds=risk_at_shrinkage <= risk * (1 + 1e-9),  # with room for rounding
    )

    layers = [
        plots.Line("risk", weights, risk),
        plots.Line("E[variance given θ]", weights, noise),
        plots.Line("Var[bias given θ]", weights, squared_bias),
        plots.Points("risk", tried, squared_errors.mean(axis=1), stats.sem(squared_errors, axis=1)),
    ]
    title = f"{name}: λ = {shrinkage:.2f}"
    return plots.Panel(title, "weight w on the prior mean", "mean squared error", layers)


def check_two_terms(study, name, model, theta, data):
    """Each error is the bias at its own θ, plus noise from the data."""
    error = model.estimate("posterior_mean", **data) - theta
    bias = model.shrinkage(N) * (model.prior.mean() - theta)
    noise = error - bias

    noise_term, bias_term = risk_terms(model, model.shrinkage(N))
    study.claim(
        f"{name}: the error's variance is E[variance given θ] + Var[bias given θ].",
        [noise_term, bias_term, noise_term + bias_term],
        [noise**2, bias**2, error**2],
    )


def check_rivals(study, name, model, theta, data):
    estimators = ["posterior_mean", "mle", "map", "posterior_median"]
    risks = np.array([bayes_risk(model, estimator) for estimator in estimators])
    squared_errors = [(model.estimate(estimator, **data) - theta) ** 2 for estimator in estimators]
    study.claim(
        f"{name}: neither the MLE, the MAP nor the posterior median has a lower Bayes risk.",
        risks,
        squared_errors,
        holds=bayes_risk(model, "posterior_mean") <= risks * (1 + 1e-9),
    )


def show_weights(study, replications, rng):
    panels = []
    for name, model in MODELS.items():
        theta = model.prior.rvs(replications, rng)
        data = model.simulate(n=N, theta=theta, seed=rng)
        panels.append(check_best_weight(study, name, model, theta, data))
        check_two_terms(study, name, model, theta, data)
        check_rivals(study, name, model, theta, data)

    study.section(
        "Risk against the weight",
        "The first term is sampling noise, E[variance given θ]. The second is the price of leaning "
        "on the prior, Var[bias given θ].",
        r"\mathrm{risk}(w) = (1-w)^2\,\mathrm{risk(MLE)} + w^2\,\mathrm{Var}(\theta)",
    )
    caption = "Sampling noise falls and the bias term rises with w. Their sum is least at λ."
    study.figure(panels, caption)


def show_minimax_prior(study, replications, rng):
    """One Beta prior gives the same risk at every θ."""
    shape = np.sqrt(N) / 2
    minimax = BetaBernoulli(alpha=shape, beta=shape)
    flat_risk = 1 / (4 * (1 + np.sqrt(N)) ** 2)

    grid = np.linspace(0, 1, 101)
    tried = grid[10::20]
    theta = np.repeat(tried[:, None], replications, axis=1)  # a row for each true value
    data = minimax.simulate(n=N, theta=theta, seed=rng)
    squared_errors = (minimax.estimate("posterior_mean", **data) - theta) ** 2
    statement = "With α = β = √n/2, the posterior mean has the same MSE at every θ."
    study.claim(statement, flat_risk, squared_errors)

    study.section(
        "The minimax prior",
        "A posterior mean whose risk is constant has the lowest possible worst case. For Bernoulli "
        f"data with n = {N}, the prior is {minimax.prior_name} and the risk is {flat_risk:.3g}.",
        r"\alpha = \beta = \sqrt{n}/2 \quad \Rightarrow \quad "
        r"\mathrm{MSE} = \frac{1}{4(1+\sqrt{n})^2}",
    )
    simulated = squared_errors.mean(axis=1)
    layers = [
        plots.Line("mle", grid, minimax.risk("mle", n=N, theta=grid).mse),
        plots.Line("posterior_mean", grid, minimax.risk("posterior_mean", n=N, theta=grid).mse),
        plots.Points("posterior_mean", tried, simulated, stats.sem(squared_errors, axis=1)),
    ]
    panel = plots.Panel("", "true θ", "mean squared error", layers)
    study.figure([panel], "Under the minimax prior the risk is flat, and below the MLE's worst.")


def answer(study):
    study.answer(
        "More weight on the prior mean cuts sampling noise but adds bias that varies with θ. The "
        "sum is least at the weight λ, which the posterior mean uses."
    )
    for name, model in MODELS.items():
        ratio = bayes_risk(model, "posterior_mean") / bayes_risk(model, "mle")
        study.answer(
            f"{name}, n = {N}: λ = {model.shrinkage(N):.3f}, and the posterior mean's risk is "
            f"{ratio:.3f} = 1 − λ times the MLE's."
        )


def main():
    study = Study("Why is the posterior mean the best estimator on average?")
    replications = QUICK_REPLICATIONS if study.quick else REPLICATIONS
    for name, model in MODELS.items():
        study.setting(name, model)
    study.setting("Sample size n", N)
    study.setting("Simulated data sets for each point", replications)
    study.symbols("θ", "n", "m", "λ", "MLE", "MAP", "bias", "MSE", "Bayes risk", "MCSE")
    study.symbols(w="an estimator's weight on the prior mean", E="a mean", Var="a variance")

    rng = np.random.default_rng(study.seed)
    show_weights(study, replications, rng)
    show_minimax_prior(study, replications, rng)
    answer(study)
    study.write()


if __name__ == "__main__":
    main()
