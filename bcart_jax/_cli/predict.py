"""`bcart predict`."""

import sys
from typing import Any

import click

from bcart_jax._cli.flags import COSTS, by_class
from bcart_jax._cli.outputs import check_outputs
from bcart_jax._cli.table_options import TableOptions, table_options


@click.command()
@click.argument("file")
@click.argument("data")
@click.option(
    "--interval",
    type=click.Choice(["calibrated", "credible", "predictive"]),
    help="Add bounds for a new outcome, from out-of-sample errors (calibrated). Or for the "
    "mean or the probabilities (credible), or for a new outcome if the model is true (predictive).",
)
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.9,
    show_default=True,
    help="The interval's probability.",
)
@click.option(
    "--draws",
    type=click.IntRange(min=1),
    metavar="N",
    help="Add posterior draws of the prediction or, with --interval predictive, of a new outcome.",
)
@click.option("--modal-tree", is_flag=True, help="Use the modal tree, not the posterior average.")
@click.option(
    "--missing-strategy",
    metavar="NAME",
    help="What a missing predictor does at a split: learned, surrogate or stop.",
)
@click.option("--costs", metavar="COSTS", callback=by_class, help=COSTS)
@click.option(
    "--time",
    "times",
    type=float,
    multiple=True,
    help="With survival leaves, add the probability of no event by this time. May be repeated.",
)
@table_options
def predict(
    file: str,
    data: str,
    table: TableOptions,
    interval: str | None,
    level: float,
    draws: int | None,
    modal_tree: bool,
    missing_strategy: str | None,
    costs: Any,
    times: tuple[float, ...],
) -> None:
    """Print a saved model's predictions for a table, as CSV.

    FILE comes from `bcart fit --out`. The columns of DATA are matched by name.
    """
    check_outputs({}, {"the model": file, "the input": data})
    from bcart_jax import load
    from bcart_jax._cli.predictions import (
        draw_columns,
        matching_columns,
        prediction_table,
        survival_columns,
    )

    if (interval or times or draws) and modal_tree:
        flag = "An --interval" if interval else "A --time" if times else "--draws"
        raise click.UsageError(f"{flag} is over the whole posterior. Leave out --modal-tree.")
    model = load(file)
    for flag, given, needs in (
        ("--interval", interval, "predict_interval"),
        ("--draws", draws, "predict_draws"),
        ("--modal-tree", modal_tree, "modal_tree_"),
        ("--missing-strategy", missing_strategy, "missing"),
        ("--costs", costs, "classes_"),
        ("--time", times, "predict_survival"),
    ):
        if given and not hasattr(model, needs):
            raise ValueError(f"{flag} does not apply to a {type(model).__name__}. Leave it out.")
    if missing_strategy:
        model.set_params(missing=missing_strategy)
    X = matching_columns(table.read(data, model.schema_), model.schema_, not table.no_header)
    result = prediction_table(model, X, modal_tree, costs, interval, level)
    if times:
        result = result.assign(**survival_columns(model, X, times, level if interval else None))
    if draws:
        kind = "predictive" if interval == "predictive" else "credible"
        result = result.join(draw_columns(model, X, kind, draws))
    result.to_csv(sys.stdout.buffer, index=False, encoding="utf-8", lineterminator="\n")
