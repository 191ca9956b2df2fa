"""Which samplers get the posterior right?

A conjugate model's posterior is known exactly, so it can serve as a test for a sampler. We run each
sampler on a suite of such targets, and compare its draws with the exact answer. Then we give the
fast gradient samplers a harder suite. The full list of samplers needs all of the package's extras,
and takes many minutes.
"""

from conjugacy import Study, summary_table, validate

# Settings. Change any of them, and the report follows.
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
TARGETS = "default"  # the name of a suite, or a list of targets' names
TOLERANCE = 0.1  # the largest error that passes, in posterior standard deviations
BUDGET = 3_000_000  # the most draws for one sampler on one suite
HARD_SAMPLERS = ["batched", "nutpie", "numpyro", "blackjax"]
HARD_TARGETS = "hard"
QUICK_SAMPLERS = ["batched", "blackjax"]
QUICK_TARGETS = ["normal-small-n"]

MEANINGS = {
    "fail": "Shown to be wrong on some target",
    "inconclusive": "No error found, but the budget gave too few effective draws to pass",
    "pass": f"Shown to be within {TOLERANCE:g} sd on every target",
}
HARD_MEANINGS = {"fail": "Shown to be wrong on", "inconclusive": "Undecided on"}
NOTES = {
    "pymc-advi": "ADVI is an approximation, so it is not expected to pass on every target.",
    "pymc-demetropolisz": (
        "DEMetropolisZ builds proposals from its own history, so it is exact only in the limit of "
        "a long one."
    ),
}


def samplers_with(verdict, result):
    verdicts = result["samplers"]["verdict"].to_series()
    return list(verdicts.index[verdicts == verdict])


def fastest(samplers, result):
    """The one with the most effective draws a second on its median target."""
    speeds = summary_table(result).groupby("sampler")["ess_per_second"].median()
    return speeds[samplers].idxmax()


def answer(study, result):
    for verdict, meaning in MEANINGS.items():
        names = samplers_with(verdict, result)
        if names:
            study.answer(f"{meaning}: {', '.join(names)}.")

    passed = samplers_with("pass", result)
    if len(passed) > 1:
        study.answer(
            f"Of those that pass, {fastest(passed, result)} gives the most effective draws a "
            "second on the median target, compiling included."
        )


def answer_for_hard_targets(study, result):
    table = summary_table(result)
    for verdict, meaning in HARD_MEANINGS.items():
        rows = table[table["verdict"] == verdict]
        for target, names in rows.groupby("target", sort=False)["sampler"]:
            study.answer(f"{meaning} the hard target {target}: {', '.join(names)}.")

    passed = samplers_with("pass", result)
    if passed:
        study.answer(f"Pass every hard target: {', '.join(passed)}.")


def run(study, samplers, targets):
    return validate(
        samplers,
        targets=targets,
        tolerance=TOLERANCE,
        budget=BUDGET,
        seed=study.seed,
        progress=print,
    )


def show_verdicts(study, samplers, result):
    notes = [note for name, note in NOTES.items() if name in samplers]
    study.section("Verdicts", " ".join(["Each sampler runs at its library's defaults.", *notes]))
    study.validation(result)


def try_hard_targets(study):
    study.setting("Samplers on the hard targets", HARD_SAMPLERS)
    study.setting("Hard targets", HARD_TARGETS)
    result = run(study, HARD_SAMPLERS, HARD_TARGETS)
    study.section(
        "Hard targets",
        "A failure here marks a limit of the method, and need not be a bug. A funnel narrows until "
        "a sampler's steps are too long for it, and chains that start in one mode may never find "
        "another.",
    )
    study.validation(result)
    answer_for_hard_targets(study, result)


def main():
    study = Study("Which samplers get the posterior right?")
    samplers = QUICK_SAMPLERS if study.quick else SAMPLERS
    targets = QUICK_TARGETS if study.quick else TARGETS
    study.setting("Samplers", samplers)
    study.setting("Targets", targets)
    study.setting("Tolerance, in posterior sd", TOLERANCE)
    study.setting("Budget of draws", BUDGET)
    study.symbols("sd", "ESS", target="a model and data whose posterior is known exactly")

    result = run(study, samplers, targets)
    show_verdicts(study, samplers, result)
    answer(study, result)
    if not study.quick:
        try_hard_targets(study)
    study.write()


if __name__ == "__main__":
    main()
