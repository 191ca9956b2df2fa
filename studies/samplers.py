"""Which samplers get the posterior right?

A conjugate model's posterior is known exactly, so it can serve as a test for a sampler. We run each
sampler on a suite of such targets, and compare its draws with the exact answer. The fast gradient
samplers also get a harder suite. The full list of samplers needs all of the package's extras,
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


def failures(result):
    """Each sampler that failed, with its first reason."""
    messages = result["samplers"]["message"].to_series()
    for name in samplers_with("fail", result):
        first, *others = messages[name].removeprefix("fail: ").splitlines()
        yield name, first + (f", with {len(others)} more findings below" if others else "")


def answer_with_failures(study, results):
    wrong = [
        f"on {suite}: {', '.join(names)}"
        for suite, result in results.items()
        if (names := samplers_with("fail", result))
    ]
    if wrong:
        study.answer(f"Shown to be wrong {'; and '.join(wrong)}.", failed=True)
    for suite, result in results.items():
        for name, reason in failures(result):
            study.answer(f"{name} fails {suite}: {reason}.", failed=True)


def answer_with_the_rest(study, suite, result, all_samplers):
    meanings = {
        "inconclusive": "No error found, but the budget gave too few effective draws to pass",
        "pass": f"Shown to be within {TOLERANCE:g} sd on every target",
    }
    groups = {meaning: samplers_with(verdict, result) for verdict, meaning in meanings.items()}
    tried = result["samplers"]["name"].values
    groups["Not run on it"] = [name for name in all_samplers if name not in tried]
    sentences = [f"{meaning}: {', '.join(names)}." for meaning, names in groups.items() if names]

    passed = samplers_with("pass", result)
    if not passed:
        sentences.insert(0, "No sampler that was run on it passes.")
    if len(passed) > 1:
        sentences.append(
            f"Of those that pass, {fastest(passed, result)} gives the most effective draws a "
            "second on the median target, compiling included."
        )
    study.answer(f"{title(suite)}. {' '.join(sentences)}")


def name_of(targets):
    """What the page calls a suite, or a list of targets."""
    if isinstance(targets, str) and targets in ("default", "hard"):
        return f"the {targets} suite"
    names = [targets] if isinstance(targets, str) else targets
    return f"the suite of {', '.join(names)}"


def title(suite):
    return suite[0].upper() + suite[1:]


def run(study, samplers, targets):
    return validate(
        samplers,
        targets=targets,
        tolerance=TOLERANCE,
        budget=BUDGET,
        seed=study.seed,
        progress=print,
    )


def show_hard_targets(study, result):
    study.setting("Samplers on the hard targets", HARD_SAMPLERS)
    study.setting("Hard targets", HARD_TARGETS)
    text = (
        "A failure here marks a limit of the method, and need not be a bug. A funnel narrows until "
        "a sampler's steps are too long for it, and chains that start in one mode may never find "
        "another."
    )
    if "eight-schools-centred" in result["summary"]["target"]:
        text += " In the eight schools, τ is the sd of the schools' effects."
    if left_out := [name for name in SAMPLERS if name not in HARD_SAMPLERS]:
        text += f" Not run on this suite: {', '.join(left_out)}."
    study.section(title(name_of(HARD_TARGETS)), text)
    study.validation(result)


def show_verdicts(study, suite, samplers, result):
    notes = [note for name, note in NOTES.items() if name in samplers]
    study.section(title(suite), " ".join(["Each sampler runs at its library's defaults.", *notes]))
    study.validation(result)


def main():
    study = Study("Which samplers get the posterior right?")
    samplers = QUICK_SAMPLERS if study.quick else SAMPLERS
    targets = QUICK_TARGETS if study.quick else TARGETS
    study.setting("Samplers", samplers)
    study.setting("Targets", targets)
    study.setting("Tolerance, in posterior sd", TOLERANCE)
    study.setting("Budget of draws", BUDGET)
    study.symbols("sd", "ESS", target="a model and data whose posterior is known exactly")

    # It runs first, so that every sampler's times include all of its compiling.
    ordinary = run(study, samplers, targets)
    results = {}
    if not study.quick:  # shown first, since a sampler may pass the other targets and fail these
        hard = run(study, HARD_SAMPLERS, HARD_TARGETS)
        results[name_of(HARD_TARGETS)] = hard
        show_hard_targets(study, hard)
    results[name_of(targets)] = ordinary
    show_verdicts(study, name_of(targets), samplers, ordinary)

    answer_with_failures(study, results)
    for suite, result in results.items():
        answer_with_the_rest(study, suite, result, samplers)
    study.write()


if __name__ == "__main__":
    main()
