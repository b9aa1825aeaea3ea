"""Install the last commit in every supported way, and run the main job outside the checkout.

    python scripts/check_packaging.py [PYTHON ...]

Each Python (by default, this one) gets a new environment with the newest dependencies that it can
install. A run takes several minutes for each. It needs Linux, git, a C++ compiler and an index.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]
NO_COMPILER = {"CC": "no-such-compiler", "CXX": "no-such-compiler"}
FIT = "fit example:kyphosis --target Kyphosis --restarts 8 --steps 4096 --out model.npz --json"
VERSIONS = (
    "import jax, platform; print(f'Python {platform.python_version()}, jax {jax.__version__}')"
)


def run(*command: str | Path, folder: Path, **environment: str) -> str:
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"Failed: {' '.join(map(str, command))}\n{done.stdout}{done.stderr}")
    return done.stdout


def new_environment(python: str, folder: Path) -> Path:
    """The folder of its commands."""
    folder.mkdir()
    run(python, "-m", "venv", "venv", folder=folder)
    return folder / "venv" / "bin"


def build(folder: Path) -> tuple[Path, Path]:
    """The sdist, and the wheel built from it."""
    python = new_environment(sys.executable, folder) / "python"
    run("git", "clone", CHECKOUT, "source", folder=folder)
    run(python, "-m", "pip", "install", "build", folder=folder)
    run(python, "-m", "build", "source", "--outdir", ".", folder=folder)
    return next(folder.glob("*.tar.gz")), next(folder.glob("*.whl"))


def portable(wheel: Path) -> Path:
    """The wheel as auditwheel leaves it: tagged with the oldest Linux that it runs on."""
    folder, commands = wheel.parent, wheel.parent / "venv" / "bin"
    run(commands / "pip", "install", "auditwheel", "patchelf", folder=folder)
    path = f"{commands}{os.pathsep}{os.environ['PATH']}"
    run(commands / "auditwheel", "repair", wheel, folder=folder, PATH=path)
    repaired = next(folder.glob("wheelhouse/*manylinux*.whl"))
    kernels = [name for name in zipfile.ZipFile(repaired).namelist() if name.endswith(".so")]
    print(f"{repaired.name} holds {', '.join(kernels)}", flush=True)
    if len(kernels) < 1 + bool(shutil.which("nvcc")):
        sys.exit("A kernel is missing.")
    return repaired


def check(commands: Path, source: str | Path, environment: dict[str, str]) -> str:
    """Install, fit and predict. Returns the back end that ran."""
    folder, pip, bcart = commands.parents[1], commands / "pip", commands / "bcart"
    run(pip, "uninstall", "--yes", "bcart-jax", folder=folder)
    run(pip, "install", "--no-compile", "--no-cache-dir", source, folder=folder, **environment)
    summary = json.loads(run(bcart, *FIT.split(), folder=folder))
    lines = run(bcart, "predict", "model.npz", "example:kyphosis", folder=folder).splitlines()
    if max(summary["root"], key=summary["root"].get) != "Start" or len(lines) != 82:
        sys.exit(f"Wrong result from {source}: root {summary['root']}, {len(lines)} lines.")
    return summary["back_end"]


def main(pythons: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        sdist, wheel = build(Path(scratch, "build"))
        git = f"git+{CHECKOUT.as_uri()}"
        cases: list[tuple[str, str | Path, dict[str, str]]] = [
            ("wheel, no compiler", wheel, NO_COMPILER),
            ("portable wheel, no compiler", portable(wheel), NO_COMPILER),
            ("sdist", sdist, {}),
            ("sdist, no compiler", sdist, NO_COMPILER),
            ("git URL", git, {}),
            ("git URL, no compiler", git, NO_COMPILER),
        ]
        fastest = ""  # Every build must choose the instructions that the first does.
        for number, python in enumerate(pythons):
            commands = new_environment(python, Path(scratch, str(number)))
            for name, source, environment in cases:
                back_end = check(commands, source, environment)
                fastest = fastest or back_end
                versions = run(commands / "python", "-c", VERSIONS, folder=commands).strip()
                print(f"{versions}, {name}: ran on {back_end}", flush=True)
                if back_end != fastest or not back_end.startswith("C++"):
                    sys.exit("That is the wrong back end.")


if __name__ == "__main__":
    main(sys.argv[1:] or [sys.executable])
