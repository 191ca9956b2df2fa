"""Run every study in this folder, each into its own subfolder of --out, and write an index."""

import re
import subprocess
import sys
from pathlib import Path

from conjugacy import Study

# In the order in which a newcomer might read them.
STUDIES = [
    "posterior",
    "shrinkage",
    "bias_variance",
    "bayes_risk",
    "wrong_prior",
    "robust_priors",
    "borrowing",
    "peeking",
    "intervals",
    "mcmc_cost",
    "placenta_previa",
    "baseball",
    "ridge",
    "meta_analysis",
    "samplers",
    "calibration",
]

# A study prints its question, and then its answer as a list.
QUESTION_AND_ANSWER = re.compile(r"^(?P<question>.+\?)\n- (?P<answer>.+)", re.MULTILINE)


def run_study(name, index):
    """Run one script with the flags that this one was given."""
    script = Path(__file__).with_name(f"{name}.py")
    command = [sys.executable, script, "--out", index.out / name, "--seed", str(index.seed)]
    command += ["--index", index.question]
    if index.quick:
        command.append("--quick")
    if index.overwrite:
        command.append("--overwrite")
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)


def main():
    index = Study("Studies of priors, estimators and samplers")
    pages = []
    failed = []
    for name in STUDIES:
        run = run_study(name, index)
        if run.returncode == 0:
            print(f"{name}: done", flush=True)
        else:
            print(f"{name}: FAILED", flush=True)
            failed.append(name)
        printed = QUESTION_AND_ANSWER.search(run.stdout)
        if printed:
            pages.append((name, printed["question"], printed["answer"]))

    index.answer(
        "Each study answers one question, and checks exact values against simulation or MCMC."
    )
    if failed:
        index.answer(f"These studies failed: {', '.join(failed)}.")
    index.links(pages)
    index.write()
    if failed:
        sys.exit(1)


if __name__ == "__main__":
    main()
