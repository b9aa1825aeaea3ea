"""The problems that the benchmarks fit, by name."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bcart_jax import BayesianCARTClassifier, BayesianCARTRegressor, datasets
from bcart_jax._data import prepare
from bcart_jax._model.problem import Problem, make_problem
from scripts.benchmark import short_tables, tables

Rows = Iterator[dict[str, Any]]  # of a printed table

REFERENCE_FOLDER = Path(__file__).parents[2] / "tests" / "reference"
REFERENCES = sorted(path.name.split(".")[0] for path in REFERENCE_FOLDER.glob("*.model.json"))


class Case(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    task: str
    model: Mapping[str, Any] = {}
    answer: Mapping[str, Any] | None = None

    def estimator(self, **settings: Any) -> Any:
        kind = BayesianCARTRegressor if self.task == "regression" else BayesianCARTClassifier
        return kind(**{"random_state": 0, **self.model, **settings})

    def fit(self, **settings: Any) -> Any:
        return self.estimator(**settings).fit(self.X, self.y)

    def problem(self, **settings: Any) -> Problem:
        model = {**self.model, **settings}
        data = prepare(self.X, self.y, self.task, cuts=model.pop("cuts", None))
        return make_problem(data, **model)


def load(name: str, seed: int = 0) -> Case:
    """A reference problem, a public table, "chessboard", or "friedman_" and a number of rows.

    A public table's name followed by "_500" gives 500 of its rows and at most 13 of its columns.
    """
    if name in REFERENCES:
        return _reference(name)
    rng = np.random.default_rng(seed)
    if name == "chessboard":
        x = rng.random((8, 2000))
        return _simulated(x, np.floor(4 * x[:2]).sum(axis=0) % 2 == 1, "classification")
    if name.startswith("friedman_"):
        x = rng.random((10, int(name.removeprefix("friedman_"))))
        return _simulated(x, rng.normal(friedman(x)), "regression")
    if name.endswith("_500"):
        X, y, task = tables.load(name.removesuffix("_500"))
        X = X.iloc[rng.permutation(len(X))[:500], np.sort(rng.permutation(X.shape[1])[:13])]
        return Case(X, y[X.index], task)
    return Case(*short_tables.load(name))


def friedman(x: np.ndarray) -> np.ndarray:
    """His first function, of `[column, rows]` on the unit cube."""
    return 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


def total_variation(first: Any, second: Any) -> float:
    """Between two mappings or Series of probabilities, whose keys match as text."""
    first, second = (pd.Series(side).rename(str) for side in (first, second))
    return float(first.sub(second, fill_value=0).abs().sum() / 2)


def distance(first: Mapping[str, Any], second: Mapping[str, Any]) -> float:
    """Between two summaries: the larger of the leaf count's and the root column's."""
    return max(total_variation(first[key], second[key]) for key in ("leaves", "root"))


def _simulated(x: np.ndarray, y: np.ndarray, task: str) -> Case:
    return Case(pd.DataFrame(x.T).add_prefix("x"), pd.Series(y, name="y"), task)


def _reference(name: str) -> Case:
    model, answer = (
        json.loads((REFERENCE_FOLDER / f"{name}.{part}.json").read_text())
        for part in ("model", "answer")
    )
    table = datasets.load(Path(answer["data"]).stem)
    task = "classification" if model["leaf"]["kind"] == "categorical" else "regression"
    return Case(table[model.pop("predictors")], table[model.pop("target")], task, model, answer)
