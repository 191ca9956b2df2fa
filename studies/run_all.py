"""Run every study in this folder, each into its own subfolder of --out, and write an index."""

import re
import subprocess
import sys
from pathlib import Path

from conjugacy import Study

index = Study("Studies of priors, estimators and samplers")
flags = ["--seed", str(index.seed), *["--quick"] * index.quick, *["--overwrite"] * index.overwrite]
ORDER = "posterior shrinkage bias_variance bayes_risk wrong_prior robust_priors mcmc_cost placenta_previa baseball samplers"

pages, failed = [], []
for name in ORDER.split():
    command = [sys.executable, Path(__file__).with_name(f"{name}.py"), "--out", index.out / name, *flags]
    run = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    print(f"{name}: {'FAILED' if run.returncode else 'done'}", flush=True)
    failed += [name] * bool(run.returncode)
    if found := re.search(r"^(.+\?)\n- (.+)", run.stdout, re.MULTILINE):
        pages.append((name, *found.groups()))

index.answer("Each study answers one question, and checks exact values against simulation or MCMC.")
index.links(pages)
index.write()
sys.exit(f"These studies failed: {', '.join(failed)}" if failed else 0)
