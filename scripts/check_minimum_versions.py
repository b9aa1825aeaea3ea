"""Run the quick tests with every dependency at the oldest version that pyproject.toml allows.

    python -m scripts.check_minimum_versions [PYTEST ARGUMENT ...]

Use the oldest supported Python, for which those versions have wheels. It needs a package index.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from scripts.check_packaging import CHECKOUT, new_environment, run


def minimum_versions() -> list[str]:
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *project["optional-dependencies"]["arviz"]]
    if loose := [each for each in declared if not re.fullmatch(r"[\w-]+>=[\d.]+", each)]:
        sys.exit(f"These have no plain minimum: {', '.join(loose)}")
    return [each.replace(">=", "==") for each in declared]


def main(arguments: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "oldest")
        commands, pins = new_environment(sys.executable, folder), minimum_versions()
        print("Installing", *pins, flush=True)
        options = "--no-compile", "-Ccmake.define.NVCC=OFF"
        run(commands / "pip", "install", *options, f"{CHECKOUT}[dev]", *pins, folder=folder)
        tests = [commands / "pytest", "-m", "not slow", *(arguments or ["-n", "auto"])]
        return subprocess.run(tests, cwd=CHECKOUT).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
