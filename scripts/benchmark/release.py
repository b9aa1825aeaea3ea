"""Seconds to converge and steps a second, beside the last release. It needs the git history."""

import functools
import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from scripts.benchmark import cases, short_tables
from scripts.benchmark.processes import PROGRAMS, run_json
from scripts.gpu.build import build_kernels

_RELEASE = "24587b8"
_ROOT = Path(__file__).parents[2]
_SETTINGS: dict[str, dict[str, Any]] = {
    "ozone": {"steps": 16_384},
    "biopsy": {"steps": 32_768},
    "friedman_10000": {"steps": 8192},
    "Hitters": {"max_time": 600},
    "Boston": {"max_time": 600},
    "Carseats": {"max_time": 600},
    "Computers": {"max_time": 600, "max_leaves": 8},
    "mlc_churn": {"max_time": 600, "max_leaves": 12},
}
NAMES = list(_SETTINGS)


def measure(name: str, short: bool) -> cases.Rows:
    """The two take turns, seed by seed, for a median. Runs of a fixed length get one core."""
    settings = _SETTINGS.get(name, {"max_time": 600})
    case = cases.Case(*short_tables.load(name)) if name == "Computers" else cases.load(name)
    cores, seeds = (1, 5) if "steps" in settings else (2, 3)
    folders = {f"`{_RELEASE}`": _release().name, "Today's": str(_ROOT)}
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps((case.X, case.y, case.task, dict(case.model))))
        command = [sys.executable, PROGRAMS / "run_version.py", file.name, json.dumps(settings)]
        runs = pd.DataFrame(
            {"code": label} | run_json([*command, str(seed)], cores, folder)
            for seed in range(1 if short else seeds)
            for label, folder in folders.items()
        )
    for label, own in runs.groupby("code", sort=False):
        found = own.median(numeric_only=True)
        yield {
            "Table": name,
            "Code": label,
            "Converged": bool(own["converged"].all()),
            "Seconds": found["seconds"],
            "By seed": ", ".join(f"{seconds:.0f}" for seconds in own["seconds"]),
            "Compiling, s": found["compile_seconds"],
            "Million steps": found["steps"] / 1e6,
            "Steps a second": found["steps"] / found["sampling_seconds"],
        }


@functools.cache
def _release() -> tempfile.TemporaryDirectory[str]:
    """Its sources, with a kernel of their own."""
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=_ROOT)
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    build_kernels(Path(folder.name))
    return folder
