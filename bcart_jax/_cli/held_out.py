"""Rows that a fit does not see: a share of its table, or a file of their own."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import click
import numpy as np
import pandas as pd

from bcart_jax._cli.predictions import matching_columns
from bcart_jax._cli.table_options import TableOptions
from bcart_jax._cli.training_input import BY_ROW, TrainingInput
from bcart_jax._data import Schema, holdout, learn_schema, select_columns, unusable_targets
from bcart_jax._data.periods import read_periods
from bcart_jax._data.retyped import with_one_spelling
from bcart_jax._data.vectors import read_vector
from bcart_jax._data.weights import read_weights, which_rows
from bcart_jax._errors import listing
from bcart_jax._fitted.calibration import can_calibrate
from bcart_jax._notices import notify
from bcart_jax._summaries.validation.rows import read_outcomes

_LATEST_SHARE = 0.2


def hold_out(
    whole: TrainingInput, share: float | None, model: Mapping[str, Any]
) -> tuple[TrainingInput, TrainingInput]:
    """The rows to fit, and the rest. Groups and copies stay whole, and repeats are divided."""
    data = whole.prepared(model)
    design, share = data.design, share or _LATEST_SHARE
    if whole.weights is not None:
        whole = whole.part(read_weights(whole.weights, len(whole.y)) > 0)
    if (times := whole.by_row.get("holdout_latest")) is None:
        held = holdout.at_random(data, share, np.random.default_rng(model["random_state"]))
        noun = "rows" if design.groups is None else "groups"
    else:
        held, noun = holdout.latest(_in_time(times), design.rows, share), "rows"
    taken, total = float(design.rows @ held), float(design.rows.sum())
    if noun == "groups":
        taken, total = len(np.unique(np.asarray(design.groups)[held > 0])), design.n_units
    amount = f"{taken:,.0f} of {total:,.0f} {noun}"
    if taken < 2:
        raise ValueError(f"--holdout {share:g} takes {amount}, and needs at least 2. Raise it.")
    if data.classes is not None and len(lost := np.setdiff1d(data.y, data.y[held < 1])):
        raise ValueError(
            f"The rows that are held out are the only ones of {listing(data.classes[lost])}. Hold "
            "out fewer, or merge that class with another."
        )
    since = "" if times is None else f", the latest by {times.name!r}"
    click.echo(f"Holding out {amount}{since}.", err=True)
    return whole.part(1 - held), whole.part(held)


def _in_time(times: pd.Series) -> np.ndarray:
    with warnings.catch_warnings(action="ignore"):
        (column,) = learn_schema(times.to_frame()).columns
    if column.kind in ("category", "unused", "boolean"):
        raise ValueError(f"--holdout-latest needs dates or numbers, and {column.name!r} has none.")
    vector = column.conform(read_vector(column.name, times))
    if vector.missing.any():
        raise ValueError(
            f"{column.name!r} is missing {which_rows(vector.missing)}, so --holdout-latest cannot "
            "place those rows. Fill it, or drop them."
        )
    return vector.values


def check_periods(test: TrainingInput, name: str) -> None:
    """Before the fit, so that a mistake costs no time."""
    if "periods" not in test.by_row:
        raise ValueError(f"--periods names {name!r}, which is not a column of the new rows.")
    read_periods(test.by_row["periods"], np.ones(len(test.y), bool))


def calibrate(estimator: Any, held: TrainingInput) -> None:
    """The model's intervals and those of its short tree, if they are of a kind that can be."""
    if can_calibrate(estimator._domain):
        with warnings.catch_warnings(action="ignore"):  # Validation warns of these rows.
            for model in filter(None, (estimator, getattr(estimator, "_short_", None))):
                model.calibrate(held.X, held.y, held.weights, **held.labels)


def read_test_for(
    training: TrainingInput, path: str, table: TableOptions, model: Mapping[str, Any], drop: bool
) -> TrainingInput:
    """Before the fit, so that a file that does not suit it costs no time."""
    return read_test(path, table, training.prepared(model), model, drop, training.in_file)


def read_test(
    path: str,
    table: TableOptions,
    fitted: Any,
    named: Mapping[str, Any],
    drop: bool = False,
    in_training: Collection[str] = (),
) -> TrainingInput:
    """`fitted` has the schema, the classes and the target's name.

    The file may lack the columns that are `named` for the weights, the groups and the strata.
    """
    schema: Schema = fitted.schema
    labels = [fitted.target_name] * (fitted.classes is not None and fitted.classes.dtype == object)
    wanted = [fitted.target_name, *filter(None, map(named.get, BY_ROW))]
    table = replace(table, categorical=(*table.categorical, *labels))
    frame = table.read(path, schema, wanted=wanted)
    try:
        y = select_columns(frame, [fitted.target_name]).iloc[:, 0]
        y = with_one_spelling(y, fitted.classes.tolist()) if labels else y
        task = "regression" if fitted.classes is None else "classification"
        X = matching_columns(frame, schema, has_header=True)
        by_row = {key: frame[named[key]] for key in BY_ROW if named.get(key) in frame}
        for key in "weights", "groups", "strata":
            if named.get(key) and key not in by_row:
                others = [name for name in frame if name not in (*in_training, *wanted, *X)]
                _tell_of_lacking(key, named[key], frame[others])
        test = TrainingInput(X, y, by_row, task, [])
        test = test.part(~unusable_targets(y)) if drop else test
        read_outcomes(test.y, fitted.classes, np.ones(len(test.y), bool))
        with warnings.catch_warnings(action="ignore"):
            schema.encode(test.X)
    except ValueError as error:
        raise ValueError(f"In the --test file {path!r}: {error}") from error
    return test


def _tell_of_lacking(role: str, name: str, others: pd.DataFrame) -> None:
    """Beside `others` that training did not have, weights may only have been renamed."""
    numbers = [other for other in others.select_dtypes("number") if (others[other] >= 0).all()]
    if role == "weights" and numbers:
        raise ValueError(
            f"The weights' column {name!r} is lacking. If {listing(numbers)} holds them, rename "
            f"it. If each row counts once, add {name!r} with 1 in every row."
        )
    outcome = {"weights": "counts once", "groups": "stands alone", "strata": "is sampled alike"}
    notify(f"The new rows lack {name!r}, the {role}, so each {outcome[role]}.")
