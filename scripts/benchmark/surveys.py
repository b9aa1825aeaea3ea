"""Fixed leaves on real surveys: values and plain standard errors, against R's `survey`."""

import io
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scripts.benchmark import cases
from scripts.benchmark.processes import PROGRAMS, has_r_package
from scripts.benchmark.short_tables import short_tree


class Survey(NamedTuple):
    source: str  # R's name for the file that holds it
    target: str
    task: str
    columns: dict[str, str]  # of the weights, the groups and the strata
    splits: dict[int, str]


_SCHOOLS = {1: "meals <= 50", 2: "ell <= 10", 3: "stype = E"}
SURVEYS = {
    "nhanes": Survey(
        "nhanes",
        "HI_CHOL",
        "classification",
        {"weights": "WTMEC2YR", "groups": "SDMVPSU", "strata": "SDMVSTRA"},
        {1: "RIAGENDR <= 1", 2: "race <= 2", 3: "race <= 1", 7: 'agecat = "(59,Inf]"'},
    ),
    "apiclus1": Survey("api", "api00", "regression", {"weights": "pw", "groups": "dnum"}, _SCHOOLS),
    "apiclus2": Survey("api", "api00", "regression", {"weights": "pw", "groups": "dnum"}, _SCHOOLS),
    "apistrat": Survey(
        "api", "api00", "regression", {"weights": "pw", "strata": "stype"}, _SCHOOLS
    ),
}
NAMES = list(SURVEYS)


def measure(name: str, short: bool) -> cases.Rows:
    if not has_r_package("survey"):
        yield {"Survey": name, "Skipped": "R's survey is not installed"}
        return
    source, target, task, columns, splits = SURVEYS[name]
    program = f"data({source}, package = 'survey'); write.csv({name}, row.names = FALSE)"
    table = _from_r("-e", program).dropna(subset=target)
    X, y = table[list({rule.split()[0]: 0 for rule in splits.values()})], table[target]
    labels = {role: table[column] for role, column in columns.items()}
    weights = labels.pop("weights")
    settings = {"top_splits": splits, "max_leaves": len(splits) + 1, "weight_kind": "sampling"}
    with warnings.catch_warnings(action="ignore"):
        model = short_tree(task, resamples=0, **settings).fit(X, y, weights, **labels)
    design = {"weights": weights, "groups": np.arange(len(y)), "strata": 1} | labels
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        pd.DataFrame({"y": y, "leaf": model.apply(X), **design}).to_csv(path)
        theirs = _from_r(PROGRAMS / "run_survey.R", path).set_index("leaf")
    ours = model.leaves_
    yield {
        "Survey": name,
        "Rows": len(y),
        "Design": ", ".join(columns),
        "Leaves": len(ours),
        "Values differ by": float((ours["observed"] / theirs["y"] - 1).abs().max()),
        "Errors differ by": float((ours["error"] / theirs["se"] - 1).abs().max()),
    }


def _from_r(*arguments: Any) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(subprocess.check_output(["Rscript", *arguments])))
