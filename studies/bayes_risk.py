"""Risk when θ is drawn from the prior: its two terms, its minimum, and the minimax prior."""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots

study = Study("Why is the posterior mean the best estimator on average?")
MODELS = {"Normal–Normal": NormalNormal(prior_mean=0, prior_sd=0.5, noise_sd=1), "Beta–Bernoulli": BetaBernoulli(alpha=2, beta=5)}
N, SIZE, rng = 10, 5000 if study.quick else 100_000, np.random.default_rng(study.seed)
weights, panels = np.linspace(0, 1, 101), []

study.answer(
    "More weight on the prior mean cuts sampling noise but adds bias that varies with θ. The sum is least at the weight λ, which the posterior mean uses."
)
for name, model in MODELS.items():
    theta, centre, best = model.prior.rvs(SIZE, rng), model.prior.mean(), model.shrinkage(N)
    data = model.simulate(n=N, theta=theta, seed=rng)
    mle, error = model.estimate("mle", **data), model.estimate("posterior_mean", **data) - theta
    noise, spread = (float(model.risk("mle", n=N).mse) * (1 - weights) ** 2, model.prior.var() * weights**2)
    squares = (mle + weights[::10, None] * (centre - mle) - theta) ** 2
    study.claim(
        f"{name}: over all fixed weights on the prior mean, the risk is least at λ.",
        (noise + spread)[::10],
        squares,
        holds=abs(weights[np.argmin(noise + spread)] - best) <= 0.005,
    )
    terms, bias = (model.variance_terms("posterior_mean", n=N).to_dataarray().values, best * (centre - theta))
    study.claim(
        f"{name}: the error's variance is E[variance given θ] + Var[bias given θ].",
        [*terms, terms.sum()],
        np.array([error - bias, bias, error]) ** 2,
    )
    risks = {estimator: float(model.risk(estimator, n=N).mse) for estimator in ("posterior_mean", "mle", "map", "posterior_median")}
    study.claim(
        f"{name}: no other estimator has a lower Bayes risk.",
        list(risks.values()),
        [(model.estimate(e, **data) - theta) ** 2 for e in risks],
        holds=risks["posterior_mean"] == min(risks.values()),
    )
    study.answer(
        f"{name}, n = {N}: λ = {best:.3f}, and the posterior mean's risk is {risks['posterior_mean'] / risks['mle']:.3f} = 1 − λ times the MLE's."
    )
    curves = {"risk": noise + spread, "E[variance given θ]": noise, "Var[bias given θ]": spread}
    layers = [
        *(plots.Line(label, weights, y) for label, y in curves.items()),
        plots.Points("risk", weights[::10], squares.mean(axis=1), squares.std(axis=1) / SIZE**0.5),
    ]
    panels.append(plots.Panel(f"{name}: λ = {best:.2f}", "weight w on the prior mean", "mean squared error", layers))
study.section("Risk against the weight", formula=r"\mathrm{risk}(w) = (1-w)^2\,\mathrm{risk(MLE)} + w^2\,\mathrm{Var}(\theta)")
study.figure(panels, "Sampling noise falls and the bias term rises with the weight. Their sum is least at λ.")

minimax, thetas = BetaBernoulli(alpha=N**0.5 / 2, beta=N**0.5 / 2), np.linspace(0, 1, 101)
some = np.repeat(thetas[10::20, None], SIZE, axis=1)
squares = (minimax.estimate("posterior_mean", **minimax.simulate(n=N, theta=some, seed=rng)) - some) ** 2
study.claim("With α = β = √n/2, the posterior mean has the same MSE at every θ.", 1 / (4 * (1 + N**0.5) ** 2), squares)
study.section(
    "The minimax prior",
    "A Bayes estimator whose risk is constant has the lowest possible worst case.",
    r"\alpha = \beta = \sqrt{n}/2 \quad \Rightarrow \quad \mathrm{MSE} = \frac{1}{4(1+\sqrt{n})^2}",
)
layers = [plots.Line(e, thetas, minimax.risk(e, n=N, theta=thetas).mse) for e in ("mle", "posterior_mean")]
layers.append(plots.Points("posterior_mean", some[:, 0], squares.mean(axis=1), squares.std(axis=1) / SIZE**0.5))
study.figure(
    plots.panels([plots.Panel("", "true θ", "mean squared error", layers)]),
    "Under the minimax prior the risk is flat, and below the MLE's worst.",
)
study.write()
