"""Write the sample files of today's format that the tests open, and their expected predictions.

    python scripts/make_saved_models.py [NAME ...]

Files that exist are kept, because they stand for the files that users have. Run it after adding a
kind of model, or a version of the format.
"""

import json
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax import (
    BayesianCARTClassifier,
    BayesianCARTRegressor,
    EffectTree,
    ShortTreeClassifier,
    ShortTreeRegressor,
    datasets,
)
from bcart_jax._estimators.classic import METHODS
from bcart_jax._io.files import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "tests" / "saved_models"
SMALL = {"restarts": 1, "steps": 256, "n_estimators": 3, "max_depth": 2, "random_state": 0}
REGRESSIONS: dict[str, dict[str, Any]] = {
    "normal": {},
    "restarts": {"sampler": "restarts"},
    "dms1998": {"sampler": "dms1998"},
    "exact": {"sampler": "exact", "max_depth": 1},
    "oblique": {"splits": "oblique"},
    "linear": {"leaf": "linear"},
    "gp": {"leaf": {"kind": "gp", "columns": ["Start"]}},
    "poisson": {"leaf": {"kind": "poisson", "exposure": "Age"}},
    "survival": {"leaf": {"kind": "survival", "event": "even"}},
}
SHORT = {"short": (ShortTreeRegressor, ShortTreeClassifier)}
CLASSIFICATIONS: dict[str, dict[str, Any]] = {"categorical": {}, "glm": {"leaf": "glm"}}
CHECKPOINTS: dict[str, dict[str, Any]] = {
    "short": {"prior": "depth", "max_depth": 4, "restarts": 8, "steps": 1000, "random_state": 3},
    "long": {},
    "long_oblique": {"splits": "oblique"},
}


def small(estimator: Any, **params: Any) -> Any:
    budget = {name: value for name, value in SMALL.items() if name in estimator().get_params()}
    return estimator(**budget | params)


def estimators() -> Iterator[tuple[str, Any]]:
    for name, params in REGRESSIONS.items():
        yield name, small(BayesianCARTRegressor, **params)
    for name, params in CLASSIFICATIONS.items():
        yield name, small(BayesianCARTClassifier, **params)
    for name, (regressor, classifier) in (METHODS | SHORT).items():
        yield f"{name}_regressor", small(regressor)
        yield f"{name}_classifier", small(classifier)
    for kind in "gamma", "tweedie":
        yield f"short_{kind}", small(ShortTreeRegressor, leaf={"kind": kind, "exposure": "Age"})
    yield "short_baseline", small(ShortTreeRegressor, baseline="Start")
    yield "short_edited", small(ShortTreeClassifier)
    yield "effect", small(EffectTree, treatment="even", cost=0.5, resamples=5)


def checkpoint_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The long one has more distinct values than a column has cuts."""
    if name == "short":
        X = datasets.load("kyphosis")
        return X, X.pop("Kyphosis")
    row = np.arange(1500)
    X = pd.DataFrame({"a": (row * 37 % 1499) ** 2, "b": row * 611 % 1493, "c": row % 3 == 0})
    return X, (X["a"] > 1000 * X["b"]).rename("y")


def write_models(folder: Path, wanted: list[str]) -> None:
    X = datasets.load("kyphosis")
    counts, labels = X.pop("Number"), X.pop("Kyphosis")
    X["even"], X["ward"] = X["Age"] % 2 == 0, np.resize(np.array(["a", "b", None]), len(X))
    rows: pd.DataFrame = X.head(6)
    rows.to_csv(FOLDER / "rows.csv", index=False)
    for name, estimator in estimators():
        if is_due(folder / f"{name}.npz", wanted):
            estimator.fit(X, labels if hasattr(estimator, "predict_proba") else counts)
            if name == "short_edited":
                editor = estimator.edit(X, labels)
                editor.replace(0, "Age <= 60")
                estimator = editor.model
            outputs = getattr(estimator, "predict_proba", estimator.predict)(rows)
            (folder / f"{name}.json").write_text(json.dumps(outputs.tolist()) + "\n")
            estimator.save(folder / f"{name}.npz")


def write_checkpoints(folder: Path, wanted: list[str]) -> None:
    for name, params in CHECKPOINTS.items():
        if is_due(path := folder / f"{name}.checkpoint", wanted):
            small(BayesianCARTClassifier, checkpoint=path, **params).fit(*checkpoint_table(name))


def is_due(path: Path, wanted: list[str]) -> bool:
    due = not path.exists() and (not wanted or path.stem in wanted)
    if due:
        print(path.name, flush=True)
    return due


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    (current := FOLDER / f"format_{FORMAT_VERSION}").mkdir(exist_ok=True)
    write_models(current, sys.argv[1:])
    write_checkpoints(current, sys.argv[1:])
