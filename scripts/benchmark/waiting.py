"""Seconds for whole commands in new processes, over those to import JAX and pandas."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from bcart_jax import datasets
from scripts.benchmark.cases import Rows

NAMES = ["kyphosis"]
_BCART = [sys.executable, "-c", "from bcart_jax._cli import run; run()"]
_FIT = [*_BCART, "fit", "example:kyphosis", "--target", "Kyphosis"]
_COMMANDS = {
    "`import jax, pandas`": [sys.executable, "-c", "import jax, pandas"],
    "The README's `bcart fit`, with an empty cache": _FIT,
    "The same again": _FIT,
    "With `--method short`, which compiles nothing": [*_FIT, "--method", "short"],
    "Another table of 100 rows and 3 columns": [*_BCART, "fit", "other.csv", "--target", "class"],
    "`bcart predict` on 1,000 rows": [*_BCART, "predict", "model.npz", "new.csv"],
}


def measure(name: str, short: bool) -> Rows:
    with tempfile.TemporaryDirectory() as folder:
        other = datasets.load("biopsy").sample(100, random_state=0)[["V1", "V4", "V8", "class"]]
        other.to_csv(Path(folder, "other.csv"), index=False)
        new = datasets.load(name).sample(1000, replace=True, random_state=0)
        new.to_csv(Path(folder, "new.csv"), index=False)
        _seconds([*_FIT, "--out", "model.npz"], folder, "first")
        rounds = pd.DataFrame(
            {label: _seconds(command, folder, str(turn)) for label, command in _COMMANDS.items()}
            for turn in range(1 if short else 7)
        )
    for label, seconds in rounds.items():
        ratio = float(np.median(seconds / rounds.iloc[:, 0]))
        yield {"Command": label, "Seconds": float(seconds.median()), "Ratio": ratio}


def _seconds(command: list[str], folder: str, cache: str) -> float:
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    environment["BCART_CACHE_DIR"], started = cache, time.perf_counter()
    subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return time.perf_counter() - started
