"""From a saved model and a table file back to the arguments of its fit."""

from typing import Any

import click

from bcart_jax._cli.held_out import hold_out, read_test_for
from bcart_jax._cli.table_options import TableOptions
from bcart_jax._cli.training_input import TrainingInput, read_training_input
from bcart_jax._estimators.editing import TreeEditor
from bcart_jax._search.short.given_trees import OtherRows


def short_tree_of(model: Any) -> Any:
    if hasattr(model, "posterior_"):
        short = model._short_ or model._quick_short
        short._labels_, short._reading_of_rows_ = model._labels_, model._reading_of_rows_
        return short
    if not hasattr(model, "edit"):
        raise ValueError(f"A {type(model).__name__} cannot be edited. Fit with --method short.")
    return model


def read_as_fitted(
    short: Any, path: str, table: TableOptions, test_file: str | None
) -> tuple[TrainingInput, TrainingInput | None, TrainingInput | None]:
    """The rows to fit, any that were held out, and those to validate on."""
    domain, reading = short.tree_.domain, short._reading_of_rows_
    names = [column.name for column in domain.schema.own_columns]
    model = {name: value for name, value in short.get_params().items() if value is not None}
    model |= reading | {
        "task": "regression" if domain.classes is None else "classification",
        "target": domain.target_name,
        "predictors": names,
        "categorical": [
            key if isinstance(key, str) else names[key] for key in short.categorical or ()
        ],
        "random_state": short.seed_,
    }
    drops, held_out = reading.get("drop_missing_target", False), None
    training = read_training_input(path, table, model, drops, (), short._most_rows)
    if reading.keys() & {"holdout", "holdout_latest"}:
        training, held_out = hold_out(training, reading.get("holdout"), model)
    test = read_test_for(training, test_file, table, model, drops) if test_file else held_out
    return training, held_out, test


def open_editor(short: Any, training: TrainingInput, may_fit: bool) -> TreeEditor:
    rows = training.X, training.y, training.weights
    try:
        return short.edit(*rows, **training.labels)
    except OtherRows as error:
        if not may_fit:
            raise OtherRows(f"{error} To make its edits on a new table, use --replay.") from error
    click.echo("This is a new table, so the model is fitted to it first.", err=True)
    return short.fit(*rows, **training.labels).edit(*rows, **training.labels)
