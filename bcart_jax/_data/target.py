"""The target as numbers or class indices, and class labels to and from JSON."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data import text
from bcart_jax._data.spellings import with_one_accent
from bcart_jax._data.vectors import LABELLED, as_level, narwhals, read_vector
from bcart_jax._data.weights import which_rows
from bcart_jax._notices import notify

_FEW_CLASSES = 20


def read_target(y: Any, rows: int) -> tuple[str, np.ndarray]:
    """The target's name, and its values as a 1-D array."""
    if y is None:
        raise ValueError("The fit requires y to be passed, but the target y is None.")
    name = getattr(y, "name", None)
    is_plain = isinstance(y, np.ndarray) or (isinstance(y, pd.Series) and not y.hasnans)
    series = y if is_plain else narwhals().from_native(y, series_only=True, pass_through=True)
    if isinstance(y, np.ma.MaskedArray):
        values = np.where(y.mask, np.array(None), y.data)
    elif not is_plain and isinstance(series, narwhals().Series) and series.null_count():
        values = np.array(series.to_list(), object)
    else:
        values = np.asarray(y, object if isinstance(y, list | tuple) else None)
    if values.ndim == 2 and values.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning  # Slow to import, and rarely needed.

        notify(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            DataConversionWarning,
        )
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y should be a 1d array, but has shape {values.shape}. Fit one target.")
    if len(values) != rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {rows} rows and {len(values)} values."
        )
    return name if isinstance(name, str) and name else "y", values


def unusable_targets(y: Any) -> np.ndarray:
    """Which values of a target are missing or infinite."""
    values = np.asarray(y)
    bad = np.array(pd.isna(values))
    if values.dtype.kind in "fO":
        present = values[~bad]
        bad[~bad] = (present == np.inf) | (present == -np.inf)
    return bad


def check_usable(name: str, bad: np.ndarray) -> None:
    if bad.any():
        raise ValueError(
            f"The target {name!r} is missing (NaN) or infinite {which_rows(bad)}. Drop those rows "
            "or fill them in."
        )


def as_numbers(name: str, values: np.ndarray) -> np.ndarray:
    vector = read_vector(name, values)
    if vector.kind in LABELLED:
        parsed = text.parse_numbers(vector)
        if parsed is None:
            raise ValueError(
                f"A regression needs numbers in the target {name!r}, but "
                f"{text.number_problem(vector)} If its values are labels, fit a classification."
            )
        vector = parsed
    if vector.kind not in ("number", "boolean"):
        raise ValueError(f"The target {name!r} holds {vector.kind} values. Convert it to numbers.")
    return np.where(vector.missing, np.nan, vector.values.astype(np.float64))


def as_classes(name: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's class index, and the sorted labels."""
    vector = read_vector(name, values)
    if vector.kind == "number" and (vector.values % 1 != 0).any():
        raise ValueError(
            f"Unknown label type: continuous. The target {name!r} holds fractions. Fit a "
            "regression, or give the labels as text."
        )
    index, classes = pd.factorize(values)
    if vector.kind == "text" and len({*(joined := with_one_accent(classes))}) < len(classes):
        notify(f"The target {name!r} stores accents in two ways, which are read as one.")
        merged, classes = pd.factorize(np.array(joined, classes.dtype))
        index = merged[index]
    if vector.kind == "text" and (problem := text.disguise(vector)):
        if len(classes) > _FEW_CLASSES:
            raise ValueError(problem)
        notify(f"{problem} Its values are taken as classes.")
    if vector.kind in ("number", "boolean") and classes.dtype == object:
        classes = pd.Series(classes).infer_objects().to_numpy()
    try:
        order = np.argsort(classes)
    except TypeError as error:
        raise ValueError(
            f"Unknown label type: the target {name!r} mixes types. Make every label text."
        ) from error
    dtype = classes.dtype if values.dtype == object else values.dtype
    return np.argsort(order).astype(np.int32)[index], classes[order].astype(dtype)


def labels_to_json(classes: np.ndarray) -> dict[str, Any]:
    """Labels with their dtype. Objects other than text, numbers and booleans are kept as text."""
    values = classes.astype(np.int64) if classes.dtype.kind in "Mm" else classes
    dtype = "T" if classes.dtype.kind == "T" else classes.dtype.str
    if classes.dtype.kind == "S":
        return {"dtype": dtype, "values": [label.decode("latin-1") for label in classes]}
    return {"dtype": dtype, "values": [as_level(label) for label in values.tolist()]}


def labels_from_json(saved: Mapping[str, Any]) -> np.ndarray:
    dtype, values = np.dtype(saved["dtype"]), saved["values"]
    if dtype.kind == "S":
        values = [label.encode("latin-1") for label in values]
    return np.array(values, dtype)
