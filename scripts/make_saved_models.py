"""Write the sample model files that the tests open, and their expected predictions.

    python scripts/make_saved_models.py

Files that exist are kept, because they stand for the files that users have. Run it after adding a
kind of model.
"""

import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor, datasets
from bcart_jax._methods import METHODS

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
CLASSIFICATIONS: dict[str, dict[str, Any]] = {"categorical": {}, "glm": {"leaf": "glm"}}


def small(estimator: Any, **params: Any) -> Any:
    budget = {name: value for name, value in SMALL.items() if name in estimator().get_params()}
    return estimator(**budget | params)


def estimators() -> Iterator[tuple[str, Any]]:
    for name, params in REGRESSIONS.items():
        yield name, small(BayesianCARTRegressor, **params)
    for name, params in CLASSIFICATIONS.items():
        yield name, small(BayesianCARTClassifier, **params)
    for name, (regressor, classifier) in METHODS.items():
        yield f"{name}_regressor", small(regressor)
        yield f"{name}_classifier", small(classifier)


def main() -> None:
    X = datasets.load("kyphosis")
    counts, labels = X.pop("Number"), X.pop("Kyphosis")
    X["even"], X["ward"] = X["Age"] % 2 == 0, np.resize(np.array(["a", "b", None]), len(X))
    rows: pd.DataFrame = X.head(6)
    FOLDER.mkdir(exist_ok=True)
    rows.to_csv(FOLDER / "rows.csv", index=False)
    for name, estimator in estimators():
        if not (FOLDER / f"{name}.npz").exists():
            estimator.fit(X, labels if hasattr(estimator, "predict_proba") else counts)
            outputs = getattr(estimator, "predict_proba", estimator.predict)(rows)
            (FOLDER / f"{name}.json").write_text(json.dumps(outputs.tolist()) + "\n")
            estimator.save(FOLDER / f"{name}.npz")
            print(name, flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
