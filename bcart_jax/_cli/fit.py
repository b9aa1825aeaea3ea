"""`bcart fit`."""

import json
from dataclasses import replace
from typing import Any

import click

from bcart_jax._cli.constraint_options import constraint_options
from bcart_jax._cli.decision_options import decision_options
from bcart_jax._cli.effect_options import effect_options
from bcart_jax._cli.fit_settings import (
    BAYESIAN,
    EFFECT,
    SHORT,
    configured,
    estimators_for,
    most_rows_for,
    settings_for,
    short_tree_for,
    within_short_limit,
)
from bcart_jax._cli.fitting_options import run_options, target_options
from bcart_jax._cli.leaf_options import leaf_options
from bcart_jax._cli.outputs import check_outputs
from bcart_jax._cli.table_options import TableOptions, table_options
from bcart_jax._notices import collecting, note


@click.command()
@click.argument("data")
@target_options
@click.option("--model", "model_file", metavar="MODEL.json", help="Columns, priors and limits.")
@click.option(
    "--method",
    metavar="NAME",
    default=BAYESIAN,
    help="short for the short tree alone, or another method, such as cart.",
)
@click.option("--no-short-tree", is_flag=True, help="Give the posterior alone.")
@click.option(
    "--predictor",
    "predictors",
    multiple=True,
    metavar="COLUMN",
    help="Use only the columns named so. Repeatable.",
)
@click.option("--drop", multiple=True, metavar="COLUMN", help="Leave a column out. Repeatable.")
@click.option(
    "--max-leaves",
    type=int,
    metavar="N",
    help="The most leaves of any tree. The short tree has up to 8, or N if that is 32 or less.",
)
@click.option("--max-depth", type=int, metavar="N", help="The most splits above a leaf.")
@click.option(
    "--min-samples-leaf",
    type=float,
    metavar="N",
    help="The fewest rows in a leaf: 5. Below 1, a share of the rows.",
)
@click.option(
    "--loss",
    type=click.Choice(["robust", "posterior", "error"]),
    help="What the short tree is chosen by. By default, robust.",
)
@click.option("--resamples", type=int, metavar="N", help="For the short tree's stability: 100.")
@leaf_options
@decision_options
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="FRACTION",
    help="Keep this share of the rows out of the fit, to validate and to calibrate intervals.",
)
@click.option(
    "--holdout-latest",
    metavar="COLUMN",
    help="Keep out the latest rows by this date or number: a fifth, or --holdout's share.",
)
@click.option("--test", "test_file", metavar="FILE", help="Validate on this table of new rows.")
@click.option(
    "--periods",
    metavar="COLUMN",
    help="Show each leaf by this column of the new rows, such as a month, and what has moved.",
)
@constraint_options
@click.option("--score-tree", metavar="TREE.json", help="Score your splits beside the short tree.")
@effect_options
@run_options
@click.option("--checkpoint", metavar="FILE", help="Keep the run here, and continue it if found.")
@click.option(
    "--resume",
    metavar="FILE",
    help="Continue a checkpoint or a saved model's run, with its settings.",
)
@click.option("--out", metavar="FILE", help="Save the fitted model.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object in place of text.")
@click.option("--quiet", is_flag=True, help="Show no progress bar.")
@table_options
def fit(
    data: str,
    table: TableOptions,
    model_file: str | None,
    drop_missing_target: bool,
    method: str,
    no_short_tree: bool,
    drop: tuple[str, ...],
    holdout: float | None,
    holdout_latest: str | None,
    test_file: str | None,
    periods: str | None,
    score_tree: str | None,
    resume: str | None,
    out: str | None,
    as_json: bool,
    quiet: bool,
    **flags: Any,
) -> None:
    """Find a short tree and how far its splits hold, and summarise the posterior over trees.

    DATA is a CSV, Parquet, Excel, SPSS, Stata or SAS file, or one of example:kyphosis,
    example:ozone, example:five_leaf, example:biopsy and example:colon. A flag overrides the same
    key in the model file.
    """
    from bcart_jax._cli.both_trees import fit_both
    from bcart_jax._cli.held_out import calibrate, check_periods, hold_out, read_test_for
    from bcart_jax._cli.own_tree import read_tree
    from bcart_jax._cli.training_input import read_training_input
    from bcart_jax._data import MAX_ROWS
    from bcart_jax._estimators import resuming
    from bcart_jax._estimators.bayesian import NO_MODEL_OF_GROUPS
    from bcart_jax._io.files import check_writable

    # A run may be continued in its own file. `--checkpoint` replaces nothing but a checkpoint.
    outputs = {"--checkpoint": flags["checkpoint"], "--out": out}
    inputs = {"the input": data, "the model file": model_file, "--test": test_file}
    check_outputs(outputs, inputs | {"--score-tree": score_tree})
    check_outputs({}, {"the run": resume, "the checkpoint": flags["checkpoint"]})
    if method == BAYESIAN and flags["treatment"] is not None:
        method = EFFECT
    estimators_for(method)  # An unknown name is the first thing to mend.
    adds_short = method == BAYESIAN and not no_short_tree
    if no_short_tree and method != BAYESIAN:
        raise ValueError(f"--no-short-tree does not apply to --method {method}.")
    if (holdout or holdout_latest or test_file) and method not in (BAYESIAN, SHORT, EFFECT):
        raise ValueError(f"Held-out rows do not apply to --method {method}. Use `bcart compare`.")
    if periods and method == EFFECT:
        raise ValueError("--periods does not apply to an effect tree. Leave it out.")
    if periods and not (holdout or holdout_latest or test_file):
        raise ValueError("--periods is of new rows. Add --test, --holdout-latest or --holdout.")
    if score_tree and not (adds_short or method == SHORT):
        raise ValueError("--score-tree compares with the short tree, and this fit has none.")
    model = settings_for(method, model_file, flags, adds_short, resume is not None)
    needs_posterior = no_short_tree or resume is not None or "checkpoint" in model
    if method == BAYESIAN and "groups" in model and needs_posterior:
        raise ValueError(
            f"{NO_MODEL_OF_GROUPS} With --groups, leave out --no-short-tree, --checkpoint and "
            "--resume."
        )
    of_new_rows = {"holdout_latest": holdout_latest, "periods": periods}
    model |= {key: name for key, name in of_new_rows.items() if name}
    if out is not None:
        check_writable(out)
    earlier = None if resume is None else resuming.read_checkpoint(resume, flags["checkpoint"])
    if earlier:
        model = resuming.known_parameters(earlier) | resuming.known_columns(earlier) | model
    if method == EFFECT:
        model["task"] = "regression"  # It tells numbers from labels itself.
    with collecting() as of_the_file:
        most_rows = most_rows_for(method, model, needs_posterior)
        training = read_training_input(data, table, model, drop_missing_target, drop, most_rows)
        if method == BAYESIAN and ("groups" in model or len(training.y) > MAX_ROWS):
            too_long = f"The posterior takes up to {MAX_ROWS:,} rows."
            reason = NO_MODEL_OF_GROUPS if "groups" in model else too_long
            note(f"{reason} So this fit gives the short tree alone.")
            method, model = SHORT, within_short_limit(model)

    model.setdefault("random_state", 0)
    for name in "event", "costs", "class_weight":
        if name in model and training.task == "regression" and method != EFFECT:
            raise ValueError(f"--{name.replace('_', '-')} needs classes, and this is a regression.")
    if method == EFFECT and training.y.dtype.kind not in "iuf":
        training = replace(training, task="classification")  # Held-out rows are read as labels.
    held_out = None
    if holdout or holdout_latest:
        training, held_out = hold_out(training, holdout, model)
    test = held_out
    if test_file:
        with collecting() as of_the_test:
            test = read_test_for(training, test_file, table, model, drop_missing_target)
        of_the_file += [f"In the --test file: {each}" for each in of_the_test]
    if test and periods:
        check_periods(test, periods)
    model["categorical"] = training.categorical or None
    model["verbose"] = not quiet
    own_tree, scored = score_tree and read_tree(score_tree, training, model), None
    estimator = configured(method, training.task, model)
    if method == BAYESIAN:
        short = short_tree_for(training.task, model) if adds_short else None
        fit_both(estimator, short, training, earlier, shows_short=not as_json)
    else:
        estimator.fit(training.X, training.y, training.weights, **training.labels)
    estimator._notices_ = [*of_the_file, *estimator._notices_]
    estimator._labels_ = training.column_labels
    reading = {key: model.get(key) for key in ("weights", "groups", "strata", "holdout_latest")}
    reading |= {"holdout": holdout, "drop_missing_target": drop_missing_target}
    estimator._reading_of_rows_ = {key: value for key, value in reading.items() if value}
    try:
        try:
            if method == EFFECT and test:
                estimator.validate(test.X, test.y, test.weights, **test.labels)
            elif method != BAYESIAN or estimator.posterior_.effort.stopped_by != "interrupt":
                if held_out:
                    calibrate(estimator, held_out)
                if score_tree:
                    scored = estimator.score_tree(
                        own_tree, training.X, training.y, training.weights
                    )
                if test:
                    with_short = getattr(estimator, "_short_", None) is not None
                    labels = test.labels | {"periods": test.by_row.get("periods")}
                    estimator._validate(test.X, test.y, test.weights, with_short, **labels)
        finally:
            if out is not None:
                estimator.save(out)
    finally:  # A full disk must not lose the result too.
        click.echo(_result(estimator, scored, as_json))


def _result(estimator: Any, scored: Any, as_json: bool) -> str:
    account = estimator._account()
    if scored:
        account = replace(account, results={**account.results, "scored_tree": scored})
    if as_json:
        return json.dumps(account.summary())
    return str(replace(account, shown=["short_tree"] * hasattr(estimator, "posterior_")))
