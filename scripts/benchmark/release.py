"""Seconds to converge and steps a second, beside the last release. It needs the git history."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from scripts.benchmark import cases
from scripts.benchmark.processes import run_json

_RELEASE = "24587b8"
_ROOT = Path(__file__).parents[2]
_SETTINGS: dict[str, dict[str, Any]] = {
    "ozone": {"steps": 16_384},
    "friedman_1000": {"steps": 32_768},
    "Hitters": {"max_time": 600},
    "Boston": {"max_time": 600},
    "mlc_churn": {"max_time": 600, "max_leaves": 12},
}
NAMES = list(_SETTINGS)
# An editable install would import today's package in the release's folder too.
_PROGRAM = """import runpy, sys
sys.meta_path[:] = [each for each in sys.meta_path if "ScikitBuild" not in type(each).__name__]
runpy.run_module("scripts.benchmark.programs.run_bcart")"""


def measure(name: str, short: bool) -> cases.Rows:
    settings = _SETTINGS.get(name, {"max_time": 600})
    command = [sys.executable, "-c", _PROGRAM, name, json.dumps(settings)]
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        runs = {f"`{_RELEASE}`": run_json(command, 2, folder)}
    runs["Today's"] = run_json(command, 2, str(_ROOT))
    for label, found in runs.items():
        yield {
            "Table": name,
            "Code": label,
            "Converged": found["converged"],
            "Seconds": found["seconds"] + found["compile_seconds"],
            "Compiling, s": found["compile_seconds"],
            "Million steps": found["steps"] / 1e6,
            "Steps a second": found["steps"] / found["sampling_seconds"],
        }
