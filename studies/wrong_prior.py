"""Where a prior helps and where it hurts, and what a wrong one does to risk and coverage."""

import numpy as np

from conjugacy import BetaBernoulli, NormalNormal, Study, plots, summary_table, sweep

study = Study("What happens when the prior is wrong?")
CASES = {
    "Normal–Normal": (NormalNormal(prior_mean=0.3, prior_sd=0.1, noise_sd=0.45), {"noise_sd": 0.45}),
    "Beta–Bernoulli": (BetaBernoulli(alpha=6, beta=14), {}),
}
N, THETAS = 20, np.linspace(0.002, 0.8, 800)
run = {"n": N, "replications": 1000 if study.quick else 10_000, "seed": study.seed, "exact_only": True}
fixed, drawn = [], []

for name, (model, noise) in CASES.items():
    ((low, high),) = model.beats_mle(n=N)
    rows = summary_table(sweep(model, theta=[0.1, low, 0.3, high, 0.6], **run)).query("method == 'simulated' and protocol == 'fixed'")
    ends = rows.query("measure == 'mse' and estimator == 'posterior_mean' and theta in [@low, @high]")
    study.claim(
        f"{name}: the posterior mean beats the MLE only near the prior mean; at {low:.3f} and {high:.3f} they tie.",
        model.risk("mle", n=N, theta=[low, high]).mse,
        ends,
    )
    risk = [plots.Line(e, THETAS, model.risk(e, n=N, theta=THETAS).mse) for e in ("mle", "posterior_mean")]
    cover = [plots.Level(0.95), plots.Line("posterior_mean", THETAS, model.coverage(n=N, theta=THETAS))]
    for measure, label, lines in (("mse", "risk (MSE)", risk), ("coverage", "coverage", cover)):
        points = plots.layers(rows.query("measure == @measure and estimator in ['mle', 'posterior_mean']"), "theta", "estimator")
        fixed.append(plots.Panel(name, "true θ", label, lines + points))
    study.answer(
        f"{name}, with a prior worth {model.strength:.0f} observations centred on 0.3 and n = {N}: it helps only for θ from {low:.2f} to {high:.2f}. At θ = 0.6 the 95% interval covers {float(model.coverage(n=N, theta=0.6)):.0%} of the time."
    )

    for kind, mean, strength in (("misplaced", 0.55, 20), ("overconfident", 0.3, 4)):
        truth = model.from_strength(mean, strength, **noise)
        rows = summary_table(sweep(model, strength=[1, 4, 10, 20, 50, 200], theta=0.3, truth=truth, **run))
        rows = rows.query("protocol == 'prior' and measure in ['mse', 'coverage'] and estimator in ['mle', 'posterior_mean']")
        exact, simulated = (rows[rows["method"] == method] for method in ("exact", "simulated"))
        study.claim(f"{name}: the exact risk and coverage hold when the prior is {kind}.", exact["value"], simulated)
        for measure, label in (("mse", "risk (MSE)"), ("coverage", "coverage")):
            drawn.append(
                plots.Panel(
                    f"{name}, {kind}",
                    "assumed strength m",
                    label,
                    plots.layers(rows[rows["measure"] == measure], "strength", "estimator"),
                    "x",
                )
            )

study.section(
    "At a fixed θ",
    "For Normal data the prior helps within the range below. For counts, coverage jumps each time θ crosses the end of a possible interval.",
    r"(\theta-\mu)^2 < \sigma^2/n + 2\tau^2",
)
study.figure(fixed, "Risk and coverage against the true θ. The binomial's coverage is a saw-tooth.")
study.section(
    "With θ drawn from another prior",
    "The misplaced prior expects 0.3 when θ is centred on 0.55. The overconfident one has the right centre, but θ varies as a strength of 4 would imply.",
)
study.figure(drawn, "Risk and coverage as a wrong prior strengthens. An overconfident prior does best at the true strength, 4.", columns=4)
study.write()
