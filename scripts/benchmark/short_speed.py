"""Seconds for a default short tree, beside release 0.1.0's. It needs the git history.

RELEASE_FOLDER may name a checkout of that release with its kernel, which spares building one.
"""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

from scripts.benchmark import cases
from scripts.benchmark.processes import PROGRAMS, run_json
from scripts.benchmark.short_tables import load
from scripts.gpu.build import CHECKOUT, build_kernels

NAMES = ["tables", "leaves", "32 leaves", "a million", "twenty million"]
_TABLES = "Carseats", "Boston", "OJ", "ames", "credit_data", "mlc_churn", "HI", "CPS1988"
_RELEASE = "f38c843"
Fit = tuple[tuple[Any, Any], str, dict[str, Any]]


def measure(name: str, short: bool) -> cases.Rows:
    if name == "tables":
        yield from _tables(_TABLES[:3] if short else _TABLES)
    elif name == "leaves":
        yield from _leaves()
    elif name == "32 leaves":
        for table in ["HI", "BudgetFood"][: 1 if short else 2]:
            yield {"Table": table} | _beside_release(_fit(table, max_leaves=32))
    elif name == "a million":
        shape = 100_000 if short else 1_000_000, 10
        peer = find_spec("lightgbm") and _run([(shape, "LightGBM", {})], 2)["fits"][0]["seconds"]
        yield _beside_release((shape, "regression", {})) | {"LightGBM's": peer}
    else:
        for n_rows in 2_000_000, 20_000_000:
            found = _run([((n_rows, 20), "regression", {"resamples": 10} if short else {})], 2)
            yield {"Rows": n_rows, **found["fits"][0], "Peak GB": found["gigabytes"]}


def _tables(names: tuple[str, ...]) -> cases.Rows:
    """Each process first fits the first table, and that time is its compiling and first use."""
    fits, plain = ([_fit(name, **own) for name in names] for own in ({}, {"loss": "posterior"}))
    runs = (fits, 1, False), (fits, 1, True), (plain, 1, False), (fits, 2, False)
    own, old, modal, both = (_run([each[0], *each], *how)["fits"] for each, *how in runs)
    seconds = np.array([[fit["seconds"] for fit in run] for run in (own, old, modal, both)])
    ratios = np.array([seconds[1] / seconds[0], seconds[0] / seconds[2], seconds[0] / seconds[3]])
    headings = "Times as fast", 'Over `loss="posterior"`', "Two cores, times one"
    for at, name in enumerate([f"{names[0]}, as a process's first fit", *names]):
        yield {
            "Table": name,
            "Seconds": own[at]["seconds"],
            "Release's": old[at]["seconds"],
            **dict(zip(headings, ratios[:, at].tolist(), strict=True)),
            "Settled": own[at]["settled"],
            "Modal tree's loss over the release's": f"{modal[at]['loss'] / old[at]['loss']:.4f}",
        }
    yield {"Table": "Geometric mean"} | dict(zip(headings, gmean(ratios[:, 1:], 1), strict=True))


def _leaves() -> cases.Rows:
    """Simulated counts and times, on the same columns as normal leaves of the same outcome."""
    X, y, task = load("Computers")
    rng, mean = np.random.default_rng(0), (y / y.mean()).to_numpy() ** 2
    times, ends = rng.exponential(5 * mean), rng.exponential(15, len(y))
    with_events, survival = X.assign(seen=times < ends), {"kind": "survival", "event": "seen"}
    outcomes = {
        "poisson": (X, rng.poisson(2 * mean), "poisson"),
        "survival": (with_events, np.minimum(times, ends), survival),
        "survival, with tied times": (with_events, np.ceil(np.minimum(times, ends)), survival),
    }
    for name, (own, outcome, leaf) in outcomes.items():
        fits = [((own, outcome), task, {"leaf": leaf})] * 2 + [((X, outcome), task, {})]
        first, again, normal = (fit["seconds"] for fit in _run(fits, 1)["fits"])
        yield {"Leaves": name, "First fit": first, "Seconds": again, "Over normal": again / normal}


def _beside_release(fit: Fit) -> dict[str, Any]:
    own, old = (_run([fit], 2, is_release)["fits"][0] for is_release in (False, True))
    return {
        "Seconds": own["seconds"],
        "Release's": old["seconds"],
        "Times as fast": old["seconds"] / own["seconds"],
        "Settled": own["settled"],
        "Release settled": old["settled"],
        "Loss over the release's": f"{own['loss'] / old['loss']:.4f}",
    }


def _fit(name: str, **settings: Any) -> Fit:
    X, y, task = load(name)
    return (X, y), task, settings


def _run(fits: list[Fit], cores: int, is_release: bool = False) -> dict[str, Any]:
    folder = (os.environ.get("RELEASE_FOLDER") or _release().name) if is_release else str(CHECKOUT)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(fits))
        return run_json([sys.executable, PROGRAMS / "run_short_tree.py", file.name], cores, folder)


@functools.cache
def _release() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory()
    archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=CHECKOUT)
    subprocess.run(["tar", "-x", "-C", folder.name], input=archive, check=True)
    build_kernels(Path(folder.name))
    return folder
