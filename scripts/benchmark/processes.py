"""Programs that run apart, on chosen cores, so that their time and memory are their own. Linux."""

import functools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

PROGRAMS = Path(__file__).parent / "programs"


def run_json(command: list[Any], cores: int, folder: str | None = None) -> dict[str, Any]:
    """The object on the last line of its output, with its `wall_seconds` and peak `gigabytes`."""
    chosen = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    uncached = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    started = time.perf_counter()
    with subprocess.Popen(
        ["taskset", "-c", chosen, *map(str, command)],
        stdout=subprocess.PIPE,
        env=uncached,
        cwd=folder,
    ) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {command}")
    measured = {"wall_seconds": time.perf_counter() - started, "gigabytes": usage.ru_maxrss / 1e6}
    return json.loads(printed.splitlines()[-1]) | measured


def own_fits(name: str, cores: int, *settings: dict[str, Any]) -> dict[str, Any]:
    """Fits a case with each of the settings in one new process, and reports on the last."""
    command = [sys.executable, "-m", "scripts.benchmark.programs.run_bcart"]
    return run_json([*command, name, *map(json.dumps, settings)], cores)


@functools.cache
def succeeds(*command: str) -> bool:
    found = shutil.which(command[0]) is not None
    return found and subprocess.run(command, capture_output=True).returncode == 0


def has_r_package(name: str) -> bool:
    return succeeds("Rscript", "-e", f"library({name})")
