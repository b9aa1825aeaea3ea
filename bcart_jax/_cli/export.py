"""`bcart export`."""

from typing import Any

import click

from bcart_jax._cli.flags import COSTS, by_class, tree_name
from bcart_jax._cli.outputs import check_outputs
from bcart_jax._cli.table_options import TableOptions, table_options

_FORMS = "sql", "json", "dot", "text", "leaves", "intervals"


@click.command()
@click.argument("file")
@click.option(
    "--format",
    "form",
    type=click.Choice(_FORMS),
    default="sql",
    show_default=True,
    help="leaves is the table of the event's rates, and intervals that of each leaf's value or "
    "coefficients, as CSV.",
)
@click.option(
    "--tree",
    metavar="NAME",
    callback=tree_name,
    help="short (default), modal, nearest, a number of leaves, or average.",
)
@click.option("--trees", "n_trees", type=int, metavar="N", help="Thin the average to so many: 20.")
@click.option("--test", metavar="FILE", help="New rows on which to measure what thinning costs.")
@click.option("--costs", metavar="COSTS", callback=by_class, help=COSTS)
@click.option(
    "--dialect",
    metavar="NAME",
    help="standard (default), sqlite, postgres, mysql, sqlserver, bigquery or snowflake.",
)
@click.option(
    "--table", "source", metavar="NAME", help="The table that the query scores: new_rows."
)
@click.option(
    "--keep", multiple=True, metavar="COLUMN", help="Select these of its columns. Repeatable."
)
@click.option(
    "--time",
    "times",
    type=float,
    multiple=True,
    help="With survival leaves, add the probability of no event by this time. Repeatable.",
)
@table_options
def export(
    file: str,
    table: TableOptions,
    form: str,
    tree: str | int | None,
    n_trees: int | None,
    test: str | None,
    costs: Any,
    source: str | None,
    **query: Any,
) -> None:
    """Print a saved model's tree as a SQL query, or in another form.

    FILE comes from `bcart fit --out`. The query gives the prediction, and for one tree the leaf's
    id and rule as a reason.
    """
    check_outputs({}, {"the model": file, "--test": test})
    query = {name: value for name, value in query.items() if value}
    if form != "sql" and (query or source):
        raise click.UsageError("--dialect, --table, --keep and --time need --format sql.")
    is_average = tree == "average" or (tree is None and n_trees is not None)
    if not is_average and (test or n_trees is not None):
        raise click.UsageError("--trees and --test need --tree average.")
    if is_average and form not in ("sql", "json"):
        raise click.UsageError("The average exports as sql or json.")
    from bcart_jax import load
    from bcart_jax._estimators.choice import choose_tree

    model, short = load(file), None
    if is_average:
        shown = _thinned(model, n_trees, test, table)
        click.echo(shown, err=True)
    else:
        shown, _, short = choose_tree(model, tree)
    shown = shown if costs is None else shown.with_costs(costs)
    if form == "sql":
        click.echo(f"{shown.to_query(source or 'new_rows', **query)};")
    elif form == "leaves":
        click.echo(_leaves(model, shown, short), nl=False)
    elif form == "intervals":
        click.echo(_intervals(shown), nl=False)
    else:
        click.echo(getattr(shown, f"to_{form}")())


def _thinned(model: Any, n_trees: int | None, path: str | None, table: TableOptions) -> Any:
    from bcart_jax._cli.held_out import read_test

    if not hasattr(model, "thinned_average"):
        raise ValueError(f"A {type(model).__name__} has no posterior average. Leave out --tree.")
    options: dict[str, Any] = {} if n_trees is None else {"n_trees": n_trees}
    if path:
        test = read_test(path, table, model._domain, model._settings_)
        options |= {"X": test.X, "y": test.y, "sample_weight": test.weights}
    return model.thinned_average(**options)


def _intervals(tree: Any) -> str:
    from bcart_jax._cli.predictions import as_cell

    return tree.intervals().rename(as_cell, level="term").to_csv(lineterminator="\n")


def _leaves(model: Any, tree: Any, short: Any) -> str:
    from bcart_jax._cli.predictions import as_cell

    if hasattr(model, "predict_effect"):
        table = model.leaves_
    elif short and tree.event is None:
        table = short.leaves.copy()
    else:
        table = tree.leaf_table()
        table.update(short.leaf_table[["lower", "upper"]] if short else {})
    for name in {"rule", "class", "prediction", "best_arm"} & set(table):
        table[name] = table[name].map(as_cell)
    return table.to_csv(lineterminator="\n")
