"""Time the refusal past each limit under a 2 GB cap, and measure predicting 1,000,000 rows.

python scripts/check_limits.py
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from bcart_jax import datasets
from bcart_jax._data.limits import MAX_ROWS, MAX_SHORT_ROWS

CAP = 2 * 10**9
MOST_SECONDS = 5
KYPHOSIS = "fit example:kyphosis --target Kyphosis"
TABLES = {
    "predictors": {f"x{i}": [1, 2] for i in range(1001)} | {"y": 0.5},
    "columns in a file": {f"x{i}": [1, 2] for i in range(2000)} | {"y": 0.5},
    "levels": {"x": [f"level {i}" for i in range(1025)] * 2, "y": 0.5},
    "classes": {"x": 1, "y": [f"class {i}" for i in range(1025)]},
}
MODELS = {
    "max_depth": {"max_depth": 31},
    "max_leaves": {"max_leaves": 1025},
    "given cuts": {"cuts": {"Age": list(range(65_001))}},
    "restarts": {"restarts": 65_537},
}


def bcart(line: str, cap: int = resource.RLIM_INFINITY) -> tuple[int, float, float, str]:
    """The exit code, CPU seconds, peak megabytes and last message."""
    with subprocess.Popen(
        [Path(sys.executable).with_name("bcart"), *line.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (cap, cap)),
    ) as process:
        message = process.stderr.read().strip().rpartition("\n")[2] if process.stderr else ""
        _, status, usage = os.wait4(process.pid, 0)
    seconds = usage.ru_utime + usage.ru_stime
    return os.waitstatus_to_exitcode(status), seconds, usage.ru_maxrss / 1000, message


def refused(name: str, line: str) -> bool:
    code, seconds, megabytes, message = bcart(line, CAP)
    print(f"{name}: {seconds:.1f} CPU s, {megabytes:.0f} MB. {message}", flush=True)
    return (
        code == 1
        and re.search("limit|whole number", message) is not None
        and seconds <= MOST_SECONDS
    )


def predicts_a_million_rows() -> bool:
    datasets.load("kyphosis").sample(1_000_000, replace=True).to_csv("many.csv", index=False)
    bcart(f"{KYPHOSIS} --steps 4096 --out model.npz")
    code, seconds, megabytes, message = bcart("predict model.npz many.csv")
    print(f"predicting 1,000,000 rows: {seconds:.1f} CPU s, {megabytes:.0f} MB. {message}")
    return code == 0 and megabytes < CAP / 1e6


def main() -> bool:
    passed = []
    for name, columns in TABLES.items():
        pd.DataFrame(columns).to_csv("table.csv", index=False)
        passed.append(refused(name, "fit table.csv --target y"))
    for name, rows, flag in (
        ("the posterior", MAX_ROWS, "--no-short-tree"),
        ("any fit", MAX_SHORT_ROWS, ""),
    ):
        Path("table.csv").write_text("x,y\n" + "1,0.5\n" * (rows + 1))
        passed.append(refused(f"rows for {name}", f"fit table.csv --target y {flag}"))
    for name, model in MODELS.items():
        Path("model.json").write_text(json.dumps(model))
        passed.append(refused(name, f"{KYPHOSIS} --model model.json"))
    return predicts_a_million_rows() and all(passed)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(0 if main() else "A limit was not met.")
