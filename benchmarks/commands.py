"""Wall time and peak memory of every command, from an empty cache and then again.

Names given as arguments choose the rows that contain them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SMALL = "sweep --model beta-bernoulli --n 5,20 --strength 2,10 --theta 0.1,0.5"
SCALING = "sweep --model normal-normal --n 5,20,50,100,500 --strength 4 --theta 0.5 --replications"
PER_FIT = (
    "sweep --model beta-bernoulli --n 5,20 --strength 4 --theta 0.3 --replications 32 --sampler "
    "pymc-nuts --workers"
)
BETA = "--model beta-bernoulli --alpha 2 --beta 5"
COUNTS = "--successes k --trials n"
GRID = ",".join(str(i / 20) for i in range(1, 20))

COMMANDS = {  # and whether to run it a second time
    "help": ("--help", True),
    "sweep, default grid (96,000 fits)": ("sweep", False),
    "sweep, small (6,000 fits)": (SMALL, True),
    "sweep, exact only, 2,000 cells": (
        "sweep --model beta-bernoulli --n 1,2,5,10,20,50,100,200,500,1000 --strength "
        f"1,2,3,5,10,20,30,50,100,200 --theta {GRID} --exact-only",
        False,
    ),
    "sweep, robust prior (3,000 fits)": (
        "sweep --model beta-bernoulli --n 5,20 --strength 50 --theta 0.3,0.6 --robust-weight 0.2",
        True,
    ),
    "sweep, 100,000 fits": (f"{SCALING} 10000", False),
    "sweep, 1,000,000 fits": (f"{SCALING} 100000", False),
    "sweep, pymc-nuts, 1 worker (128 fits)": (f"{PER_FIT} 1", False),
    "sweep, pymc-nuts, 2 workers (128 fits)": (f"{PER_FIT} 2", False),
    "fit, small, exact only": (f"fit small.csv {BETA} --column won --by group --exact-only", True),
    "fit, small": (f"fit small.csv {BETA} --column won --by group", True),
    "fit, 10 million 0/1 rows": (f"fit large.csv {BETA} --column won --by group", False),
    "fit, 10 million real rows": (
        "fit large.csv --model normal-normal --column y --prior-mean 0 --prior-sd 9 --noise-sd 1",
        False,
    ),
    "fit, 10,000 groups": (f"fit groups.csv {BETA} --successes k --trials n", False),
    "fit, 50 groups, learned prior": (
        "fit few.csv --model beta-bernoulli --successes k --trials n --learn-prior",
        True,
    ),
    "fit, 10,000 groups, learned prior": (
        "fit groups.csv --model beta-bernoulli --successes k --trials n --learn-prior",
        False,
    ),
    "fit, 3 arms and a control, exact only": (
        f"fit arms.csv {BETA} {COUNTS} --control 1 --exact-only",
        True,
    ),
    "fit, 1,000 arms and a control, exact only": (
        f"fit thousand.csv {BETA} {COUNTS} --control 1 --exact-only",
        False,
    ),
    "fit, 1,000 arms and a control": (f"fit thousand.csv {BETA} {COUNTS} --control 1", False),
    "fit, 1,000 arms and a control, learned prior, exact only": (
        f"fit thousand.csv --model beta-bernoulli {COUNTS} --control 1 --learn-prior --exact-only",
        False,
    ),
    "fit, 200,000 arms and a control, exact only": (
        f"fit most.csv {BETA} {COUNTS} --control 1 --exact-only",
        False,
    ),
    "check, 4,000 draws": (f"check draws.csv {BETA} --n 20 --successes 6", True),
    "check, 4 million draws": (f"check many.csv {BETA} --n 20 --successes 6", False),
    "validate, a NumPy sampler": ("validate exact:sampler", True),
    "validate, batched": ("validate batched", True),
    "validate, pymc-nuts": ("validate pymc-nuts", False),
}
RATIOS = [
    ("sweep, 1,000,000 fits", "sweep, 100,000 fits"),
    ("sweep, pymc-nuts, 1 worker (128 fits)", "sweep, pymc-nuts, 2 workers (128 fits)"),
]

# In a process of its own, since a child's peak memory starts from its parent's.
WRITE_INPUTS = """
import numpy as np, pyarrow as pa, pyarrow.csv
rng = np.random.default_rng(0)
def write(name, **columns):
    pyarrow.csv.write_csv(pa.table(columns), name, pyarrow.csv.WriteOptions(quoting_style="none"))
for name, size in (("small", 200), ("large", 10**7)):
    group = pa.array(["control", "variant"]).take(rng.integers(2, size=size))
    won, y = rng.binomial(1, 0.3, size), rng.normal(size=size).round(6)
    write(f"{name}.csv", id=np.arange(size), group=group, won=won, y=y)
for name, size in (("few", 50), ("groups", 10_000)):
    n = rng.integers(5, 300, size)
    write(f"{name}.csv", k=rng.binomial(n, rng.beta(4, 9, size)), n=n)
for name, size in (("draws", 4000), ("many", 4 * 10**6)):
    write(f"{name}.csv", chain=np.arange(size) * 4 // size, theta=rng.beta(8, 19, size))
for name, size in (("arms", 3), ("thousand", 1000), ("most", 200_000)):
    n = rng.integers(5, 300, size)
    write(f"{name}.csv", k=rng.binomial(n, rng.beta(4, 9, size)), n=n)
open("exact.py", "w").write('''import numpy as np
def sampler(target, *, chains, draws, seed):
    return target.from_normal(np.random.default_rng(seed).normal(size=(chains, draws, target.dim)))
''')
"""


def timed(arguments, folder):
    shutil.rmtree(folder / "out", ignore_errors=True)
    command = [
        sys.executable,
        "-m",
        "conjugacy",
        *arguments.split(),
        *["--out", "out"] * (arguments != "--help"),
    ]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    started = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        errors = process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
    assert status == 0, errors.decode()
    return time.perf_counter() - started, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )


def main():
    chosen = [name for name in COMMANDS if any(part in name for part in sys.argv[1:] or [""])]
    with tempfile.TemporaryDirectory() as name:
        folder, seconds = Path(name), {}
        subprocess.run([sys.executable, "-c", WRITE_INPUTS], cwd=folder, check=True)
        print(
            "| Command, with its report | First run, s | Second run, s | Peak MB "
            "|\n|---|--:|--:|--:|"
        )
        for label in chosen:
            arguments, twice = COMMANDS[label]
            shutil.rmtree(folder / "cache", ignore_errors=True)
            seconds[label], memory = timed(arguments, folder)
            again = f"{timed(arguments, folder)[0]:.1f}" if twice else ""
            print(f"| {label} | {seconds[label]:.1f} | {again} | {memory:,.0f} |", flush=True)
    for first, second in RATIOS:
        if first in seconds and second in seconds:
            print(f"\n{first} ÷ {second}: {seconds[first] / seconds[second]:.2f}")


if __name__ == "__main__":
    main()
