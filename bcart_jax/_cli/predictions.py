"""The table that `bcart predict` prints."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import Schema, select_columns
from bcart_jax._data.text import NUMBER


def matching_columns(frame: pd.DataFrame, schema: Schema, has_header: bool) -> pd.DataFrame:
    """The training columns, in their order. One that the model ignores may be absent."""
    names = [column.name for column in schema.own_columns]
    by_position = not (schema.named and has_header) and set(frame.columns) != set(names)
    if by_position and frame.shape[1] == len(names):
        return frame.set_axis(names, axis="columns")
    ignored = [c.name for c in schema.columns if c.kind == "unused" or c.name in schema.optional]
    return select_columns(frame.reindex(columns=frame.columns.union(ignored)), names)


def prediction_table(
    model: Any,
    X: pd.DataFrame,
    modal_tree: bool,
    costs: Any,
    interval: str | None,
    level: float,
) -> pd.DataFrame:
    if hasattr(model, "predict_effect"):
        table = model.tree_.table(X)
        if "chosen_arm" in table:
            table["chosen_arm"] = table["chosen_arm"].map(as_cell, "ignore")
        return table
    options = {"missing": model.missing} if modal_tree else {}
    source = model.modal_tree_ if modal_tree else model
    if hasattr(model, "classes_"):
        probabilities = source.predict_proba(X, **options)
        labels = np.array([as_cell(label) for label in model.classes_], object)
        columns = {"prediction": labels[model._chosen_classes(probabilities, costs)]}
        suffixes = [f"_{label}" for label in model.classes_]
        for suffix, values in zip(suffixes, probabilities.T, strict=True):
            columns[f"probability{suffix}"] = values
    else:
        columns, suffixes = {"prediction": source.predict(X, **options)}, [""]
    if interval:
        bounds = model.predict_interval(X, level=level, kind=interval).reshape(len(X), -1, 2)
        for output, suffix in enumerate(suffixes):
            columns[f"lower{suffix}"], columns[f"upper{suffix}"] = bounds[:, output].T
    return pd.DataFrame(columns, copy=False)


def draw_columns(model: Any, X: pd.DataFrame, kind: str, count: int) -> pd.DataFrame:
    suffixes = [f"_{label}" for label in model.classes_] if hasattr(model, "classes_") else [""]
    names = [f"draw_{draw + 1}{suffix}" for draw in range(count) for suffix in suffixes]
    draws = model.predict_draws(X, kind, count).swapaxes(0, 1)
    return pd.DataFrame(draws.reshape(len(X), len(names)), columns=names)


def survival_columns(
    model: Any, X: pd.DataFrame, times: tuple[float, ...], level: float | None
) -> dict[str, np.ndarray]:
    curves = {"survival": model.predict_survival(X, times)}
    if level is not None:
        band = model.predict_survival_band(X, times, level)
        curves |= {"survival_lower": band[..., 0], "survival_upper": band[..., 1]}
    return {
        f"{name}_{time:.15g}": values[:, index]
        for index, time in enumerate(times)
        for name, values in curves.items()
    }


def as_cell(label: object) -> str:
    """A spreadsheet would run text that starts like a formula; an apostrophe keeps it text."""
    text = str(label)
    is_formula = re.match(r"\s*[=+\-@]", text) and not re.fullmatch(NUMBER, text)
    return f"'{text}" if is_formula else text
