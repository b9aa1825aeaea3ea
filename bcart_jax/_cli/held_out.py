"""Rows that a fit does not see: a share of its table, or a file of their own."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import click
import numpy as np
import pandas as pd

from bcart_jax._cli.predictions import matching_columns
from bcart_jax._cli.table_options import TableOptions
from bcart_jax._cli.training_input import TrainingInput
from bcart_jax._data import Schema, prepare, select_columns, unusable_targets
from bcart_jax._fitted.calibration import can_calibrate
from bcart_jax._summaries.validation.rows import read_outcomes


def hold_out(whole: TrainingInput, share: float, seed: int) -> tuple[TrainingInput, TrainingInput]:
    """The rows to fit, and the rest. Each class gives its share, and keeps at least one row."""
    order = np.random.default_rng(seed).permutation(len(whole.y))
    strata = pd.factorize(whole.y)[0] if whole.task == "classification" else np.zeros(len(order))
    is_held = np.zeros(len(order), bool)
    for _, rows in pd.Series(order).groupby(strata[order]):
        is_held[rows[: min(len(rows) - 1, round(share * len(rows)))]] = True
    if is_held.sum() < 2:
        raise ValueError(
            f"--holdout {share:g} takes {is_held.sum()} of {len(order):,} rows, and needs at least "
            "2. Raise it."
        )
    click.echo(f"Holding out {is_held.sum():,} of {len(order):,} rows.", err=True)
    return _rows_of(whole, ~is_held), _rows_of(whole, is_held)


def calibrate(estimator: Any, held: TrainingInput) -> None:
    """The model's intervals and those of its short tree, if they are of a kind that can be."""
    if can_calibrate(estimator._domain):
        with warnings.catch_warnings(action="ignore"):  # Validation warns of these rows.
            for model in filter(None, (estimator, getattr(estimator, "_short_", None))):
                model.calibrate(held.X, held.y, held.weights)


def read_test_for(
    training: TrainingInput, path: str, table: TableOptions, model: Mapping[str, Any], drop: bool
) -> TrainingInput:
    """Before the fit, so that a file that does not suit it costs no time."""
    with warnings.catch_warnings(action="ignore"):  # The fit gives these itself.
        given = training.task, training.weights, model.get("cuts"), training.categorical or None
        data = prepare(training.X, training.y, *given)
    return read_test(path, table, data, model.get("weights"), drop)


def read_test(
    path: str, table: TableOptions, fitted: Any, weights: str | None, drop_missing: bool = False
) -> TrainingInput:
    """`fitted` has the schema, the classes and the target's name. Weights may be absent."""
    schema: Schema = fitted.schema
    labels = [fitted.target_name] * (fitted.classes is not None and fitted.classes.dtype == object)
    frame = replace(table, categorical=(*table.categorical, *labels)).read(path, schema)
    try:
        y = select_columns(frame, [fitted.target_name]).iloc[:, 0]
        task = "regression" if fitted.classes is None else "classification"
        X = matching_columns(frame, schema, has_header=True)
        test = TrainingInput(X, y, frame.get(weights), task, [])
        test = _rows_of(test, ~unusable_targets(y)) if drop_missing else test
        read_outcomes(test.y, fitted.classes, np.ones(len(test.y), bool))
        with warnings.catch_warnings(action="ignore"):
            schema.encode(test.X)
    except ValueError as error:
        raise ValueError(f"In the --test file {path!r}: {error}") from error
    return test


def _rows_of(whole: TrainingInput, rows: np.ndarray) -> TrainingInput:
    weights = None if whole.weights is None else whole.weights[rows]
    return replace(whole, X=whole.X[rows], y=whole.y[rows], weights=weights)
