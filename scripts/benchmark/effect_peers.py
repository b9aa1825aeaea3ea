"""partykit's and econml's trees on simulated trials.

ECONML_PYTHON names an interpreter that has econml. BENCHMARK_CACHE names a folder that keeps
the peers' answers from one run to the next.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

from scripts.benchmark.effect_trials import Trial
from scripts.benchmark.processes import PROGRAMS, has_r_package, succeeds

_PYTHON = os.environ.get("ECONML_PYTHON", sys.executable)
_COMMANDS = {
    "lmtree": ["Rscript", PROGRAMS / "run_lmtree.R", "plain"],
    "lmtree, adjusted": ["Rscript", PROGRAMS / "run_lmtree.R", "adjusted"],
    "econml": [_PYTHON, PROGRAMS / "run_econml.py"],
    "policy tree": [_PYTHON, PROGRAMS / "run_policy_tree.py"],
}


def installed() -> list[str]:
    has_econml = succeeds(_PYTHON, "-c", "import econml")
    return ["lmtree", "lmtree, adjusted"] * has_r_package("partykit") + ["econml"] * has_econml


def answers(peer: str, trials: list[Trial]) -> list[dict[str, Any]]:
    """For each trial, the `root` column, or "" for one leaf, and each row's `effects`."""
    return _run(peer, [_filled(trial.X).assign(y=trial.y).to_csv(index=False) for trial in trials])


def policies(trials: list[Trial], cost: float, depths: list[int]) -> list[Any]:
    """For each trial, the arm that econml's `DRPolicyTree` gives each row of the population."""
    tables = []
    for trial, depth in zip(trials, depths, strict=True):
        X, net = trial.X.drop(columns="arm"), trial.y - cost * (trial.X["arm"] > 0)
        table = _filled(pd.concat([X, trial.population], ignore_index=True))
        tables.append(table.assign(arm=trial.X["arm"], y=net, depth=depth).to_csv(index=False))
    return _run("policy tree", tables) if succeeds(_PYTHON, "-c", "import econml") else []


def _filled(X: pd.DataFrame) -> pd.DataFrame:
    """Neither peer splits on missing values."""
    return X.fillna(X.median(numeric_only=True)).fillna(X.mode().iloc[0])


@joblib.Memory(os.environ.get("BENCHMARK_CACHE"), verbose=0).cache
def _run(peer: str, tables: list[str]) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.csv") for index in range(len(tables))]
        for file, table in zip(files, tables, strict=True):
            file.write_text(table)
        printed = subprocess.run([*_COMMANDS[peer], *files], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in printed.stdout.splitlines()]
