"""Every named sampler against the default suite of exact posteriors. Needs all the extras."""

from conjugacy import Study, summary_table, validate

study = Study("Which samplers get the posterior right?")
SAMPLERS = [
    "batched",
    "pymc-nuts",
    "nutpie",
    "numpyro",
    "blackjax",
    "pymc-hmc",
    "pymc-metropolis",
    "pymc-slice",
    "pymc-demetropolisz",
    "pymc-smc",
    "pymc-advi",
    "emcee",
]

targets = ["normal-small-n"] if study.quick else "default"
result = validate(SAMPLERS, targets=targets, seed=study.seed, progress=print)
verdicts = result["samplers"]["verdict"].to_series()
for verdict, meaning in (
    ("pass", "Shown to be within 0.1 sd on every target"),
    ("inconclusive", "No error found, but too few effective draws to pass"),
    ("fail", "Shown to be wrong on some target"),
):
    if names := verdicts.index[verdicts == verdict].tolist():
        study.answer(f"{meaning}: {', '.join(names)}.")

speeds = summary_table(result).groupby("sampler")["ess_per_second"].median()[verdicts == "pass"]
study.answer(f"Of those that pass, {speeds.idxmax()} gives the most effective draws a second on the median target, compiling included.")
study.section(
    "Verdicts",
    "Each sampler runs at its library's defaults. ADVI is an approximation, so it is expected to fail. DEMetropolisZ builds proposals from its own history, so it is exact only in the limit of a long one.",
)
study.validation(result)
study.write()
