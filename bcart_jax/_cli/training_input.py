"""From a table file and a `--model` file to the arguments of `fit`."""

import json
import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import click
import numpy as np
import pandas as pd

from bcart_jax._cli.table_options import TableOptions
from bcart_jax._data import (
    MAX_ROWS,
    Sampling,
    TrainingData,
    prepare,
    select_columns,
    unusable_targets,
)
from bcart_jax._data.design import share_of
from bcart_jax._data.tables import COLUMN_LABELS
from bcart_jax._data.weights import read_weights, which_rows
from bcart_jax._errors import listing, suggest
from bcart_jax._model.leaves import LEAF_MODELS
from bcart_jax._model.settings import kind_and_settings, one_of
from bcart_jax._notices import notify

TASKS = ("regression", "classification")
# The keys that describe the table. The others are parameters of the estimator.
BY_ROW = ("weights", "groups", "strata", "holdout_latest", "periods")  # which are no predictors
TABLE_KEYS = ("target", "predictors", "task", *BY_ROW[:3])
_MOST_NUMBERED_CLASSES = 10


@dataclass(frozen=True)
class TrainingInput:
    X: pd.DataFrame
    y: pd.Series
    by_row: dict[str, pd.Series]  # those of `BY_ROW` that were named
    task: str
    categorical: list[str]
    in_file: Collection[str] = ()  # all the file's columns
    column_labels: dict[str, str] = field(default_factory=dict)

    @property
    def weights(self) -> pd.Series | None:
        return self.by_row.get("weights")

    @property
    def labels(self) -> dict[str, pd.Series]:
        """The groups and the strata, as keywords."""
        return {key: self.by_row[key] for key in ("groups", "strata") if key in self.by_row}

    def part(self, shares: np.ndarray) -> Self:
        """That share of each row's weight. A row with none is left out."""
        kept = shares > 0
        by_row = {key: column[kept] for key, column in self.by_row.items()}
        if (shares[kept] < 1).any():
            weights = share_of(read_weights(self.weights, len(kept)), shares)[kept]
            by_row["weights"] = pd.Series(weights, name=by_row["weights"].name)
        return replace(self, X=self.X[kept], y=self.y[kept], by_row=by_row)

    def prepared(self, model: Mapping[str, Any]) -> TrainingData:
        """Before the fit, which gives the warnings itself."""
        sampling = Sampling(model.get("weight_kind", "auto"), **self.labels)
        given = self.task, self.weights, model.get("cuts"), self.categorical or None, sampling
        with warnings.catch_warnings(action="ignore"):
            return prepare(self.X, self.y, *given)


def read_model_file(path: str | None, parameters: Collection[str]) -> dict[str, Any]:
    """The file's keys that are not null, each one a table key or among `parameters`."""
    if path is None:
        return {}
    try:
        model = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"The model file {path!r} is not valid JSON: {error}.") from error
    if not isinstance(model, dict):
        raise ValueError(f'The model file {path!r} must hold one object, as in {{"target": "y"}}.')
    known = [*TABLE_KEYS, *parameters]
    for key in model:
        if key not in known:
            raise ValueError(f"The model file has an unknown key {key!r}.{suggest(key, known)}")
    return {key: value for key, value in model.items() if value is not None}


def read_training_input(
    path: str,
    table: TableOptions,
    model: Mapping[str, Any],
    drop_missing_target: bool = False,
    dropped: Sequence[str] = (),
    most_rows: int = MAX_ROWS,
) -> TrainingInput:
    """Read the columns that `model` names, and print the task."""
    labels = (*table.categorical, *_names(model, "categorical"))
    roles = [key for key in BY_ROW if key in model]
    non_predictors = None if "predictors" in model else 1 + len(roles) + len(set(dropped))
    named = [model.get(key) for key in ("target", "treatment", "propensity", *roles)]
    wanted = [*named, *_names(model, "predictors"), *dropped, *_role_columns(model, ())]
    frame = replace(table, categorical=labels).read(
        path,
        wanted=[name for name in wanted if isinstance(name, str)],
        non_predictors=non_predictors,
        most_rows=most_rows,
    )
    if "target" not in model:
        raise ValueError(
            f"Name the column to predict with --target. The table has {listing(frame.columns)}."
        )
    y = _column(frame, model, "target")
    roles = [key for key in roles if key != "periods" or model[key] in frame]  # --test may have it.
    by_row = {key: _column(frame, model, key) for key in roles}
    others = [name for name in frame if name not in (y.name, *map(model.get, roles))]
    predictors = _names(model, "predictors") if "predictors" in model else others
    select_columns(frame, list(dict.fromkeys(dropped)))  # A misspelt name must not pass unseen.
    predictors = [name for name in predictors if name not in dropped]
    if y.name in predictors:
        raise ValueError(f"The target {y.name!r} cannot be among the predictors. Remove it.")
    for key in "groups", "strata":
        if model.get(key) in predictors:
            raise ValueError(f"The column of {key}, {model[key]!r}, is never split on. Remove it.")
    if not predictors:
        raise ValueError(f"There is no column to predict {y.name!r} from. Add a predictor.")
    extra = [name for name in _role_columns(model, others) if name not in predictors]
    X = select_columns(frame, predictors + extra)

    titles = frame.attrs.get(COLUMN_LABELS, {})
    titles = {name: titles[name] for name in (*X, y.name) if name in titles}
    whole = TrainingInput(X, y, by_row, "", [], list(frame), titles)
    if (unusable := unusable_targets(y)).any():
        problem = f"The target {y.name!r} is missing or infinite {which_rows(unusable)}."
        if unusable.all() or not drop_missing_target:
            remedy = "Choose another" if unusable.all() else "Add --drop-missing-target to go on"
            raise ValueError(f"{problem} {remedy}.")
        notify(f"{problem} Those rows are left out.")
        whole = whole.part(~unusable)

    y, task = whole.y, _choose_task(whole.y, model)
    if task == "classification" and _is_whole(y):
        y = y.astype("int64")  # A gap had made them floats, which would print as 1.0.
    return replace(whole, y=y, task=task, categorical=[name for name in labels if name in X])


def _names(model: Mapping[str, Any], key: str) -> list[str]:
    names = model.get(key, [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"{key!r} in the model file must be a list of column names: {names!r}.")
    return names


def _column(frame: pd.DataFrame, model: Mapping[str, Any], key: str) -> pd.Series:
    if not isinstance(model[key], str):
        raise ValueError(f"{key!r} in the model file must be a column's name: {model[key]!r}.")
    return select_columns(frame, [model[key]]).iloc[:, 0]


def _role_columns(model: Mapping[str, Any], columns: Collection[str]) -> list[str]:
    """Columns that the leaf model or a trial reads, and that need not be listed as predictors."""
    if "treatment" in model:  # Its event may be a label, and no column.
        named = [model.get(key) for key in ("treatment", "propensity", "event")]
        named += named[1].values() if isinstance(named[1], dict) else ()
        return [name for name in columns if name in named]
    _, settings = kind_and_settings(model.get("leaf"), "", "leaf")
    named = [settings.get("exposure"), settings.get("event"), model.get("baseline")]
    return list(dict.fromkeys(name for name in named if isinstance(name, str)))


def _is_whole(y: pd.Series) -> bool:
    return y.dtype.kind in "if" and bool(((y % 1 == 0) & (y.abs() < 2**53)).all())


def _choose_task(y: pd.Series, model: Mapping[str, Any]) -> str:
    if "task" in model:
        return one_of(model["task"], TASKS, "task")
    kind, _ = kind_and_settings(model.get("leaf"), "", "leaf")
    suitable = LEAF_MODELS[one_of(kind, LEAF_MODELS, "leaf kind")].tasks if kind else TASKS
    if len(suitable) == 1:
        click.echo(f"Task: {suitable[0]} of {y.name!r}, for {kind} leaves.", err=True)
        return suitable[0]
    n_values = y.nunique()
    is_quantity = y.dtype.kind in "iuf" and (n_values > _MOST_NUMBERED_CLASSES or not _is_whole(y))
    task, other = TASKS if is_quantity else TASKS[::-1]
    click.echo(
        f"Task: {task} of {y.name!r}, which has {n_values:,} distinct value{'s' * (n_values > 1)}. "
        f"Use --task {other} to change it.",
        err=True,
    )
    return task
