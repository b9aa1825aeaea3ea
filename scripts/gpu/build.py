"""Builds the kernels into this checkout, as an install would, but with no package index."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import bcart_jax

CHECKOUT = Path(__file__).resolve().parents[2]


def build_kernels(checkout: Path = CHECKOUT) -> str:
    """Returns what the compilers printed."""
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "Python_EXECUTABLE": sys.executable,
        "SKBUILD_PROJECT_VERSION": bcart_jax.__version__,
    }
    with tempfile.TemporaryDirectory() as folder:
        _cmake("-S", checkout, "-B", folder, *(f"-D{k}={v}" for k, v in settings.items()))
        printed = _cmake("--build", folder, "--parallel")
        _cmake("--install", folder, "--prefix", checkout)
        return printed + "".join(log.read_text() for log in Path(folder).glob("*.log"))


def spilled_bytes(printed: str) -> list[int]:
    """For each CUDA kernel and kind of card."""
    return [int(size) for size in re.findall(r"(\d+) bytes spill stores", printed)]


def _cmake(*arguments: str | Path) -> str:
    done = subprocess.run(["cmake", *arguments], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"The kernels did not build.\n{done.stdout}{done.stderr}")
    return done.stdout + done.stderr
