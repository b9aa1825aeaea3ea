"""Other samplers, each with one tree and the depth prior (0.95, 2).

A peer's program takes a CSV file whose last column is the target, then its chains, draws and
thinning. Its burn-in is as long as the rest. It prints `seconds`, `compile_seconds` and
`leaves[chain][draw]` as JSON.

dbarts needs `Rscript`. bartz and stochtree run in the Python that PEER_PYTHON names, or this one.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from scripts.benchmark.cases import Case
from scripts.benchmark.processes import PROGRAMS, has_r_package, run_json, succeeds

PEERS = ("dbarts", "bartz", "stochtree")
PRIOR = {"kind": "depth", "alpha": 0.95, "beta": 2.0}
_PYTHON = os.environ.get("PEER_PYTHON", sys.executable)
_DRAWS = 100


def is_installed(peer: str) -> bool:
    return has_r_package(peer) if peer == "dbarts" else succeeds(_PYTHON, "-c", f"import {peer}")


def run(peer: str, case: Case, chains: int, steps: int, *more: int) -> dict[str, Any]:
    """On one core, with about so many steps in each chain."""
    thinning = max(1, steps // (2 * _DRAWS))
    runner, suffix = ("Rscript", "R") if peer == "dbarts" else (_PYTHON, "py")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        np.savetxt(path, np.column_stack([case.X, case.y]), delimiter=",")
        program = PROGRAMS / f"run_{peer}.{suffix}"
        found = run_json([runner, program, path, chains, _DRAWS, thinning, *more], cores=1)
    return found | {"steps": chains * 2 * _DRAWS * thinning}
