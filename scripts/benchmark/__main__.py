"""Print the tables of docs/benchmarks.md: python -m scripts.benchmark [SECTION ...]"""

import importlib
import warnings
from typing import Any

import click
from sklearn.exceptions import ConvergenceWarning

# Each is a module with `NAMES`, and a `measure(name, short)` that yields the table's rows.
SECTIONS = (
    *("speed", "growth", "precision", "waiting", "convergence", "overhead", "honesty", "moves"),
    *("accuracy", "priors", "leaves", "leaf_peers", "splits", "classic", "forest_speed"),
    *("wide", "short_classes", "short_numbers", "short_honesty", "short_new_rows", "short_speed"),
    *("many_chains", "futility", "short_splits"),
    *("amounts", "jobs"),
    *(
        "editing",
        "monotone",
        "coverage",
        "draws",
        "effects",
        "effect_studies",
        "validation",
        "designs",
        "surveys",
    ),
    *("leaf_coverage", "new_outcomes"),
)


@click.command(help=__doc__)
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option("--only", multiple=True, metavar="NAME", help="A problem to run. Repeatable.")
@click.option("--short", is_flag=True, help="Fewer steps and seeds.")
def main(sections: tuple[str, ...], only: tuple[str, ...], short: bool) -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", ".*levels not seen in training")
    for section in sections or SECTIONS:
        module = importlib.import_module(f"scripts.benchmark.{section}")
        click.echo(f"\n{module.__doc__}")
        columns: list[str] = []
        for name in only or module.NAMES:
            for row in module.measure(name, short):
                if list(row) != columns:
                    columns = list(row)
                    click.echo(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
                click.echo(f"| {' | '.join(map(cell, row.values()))} |")


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{float(f'{value:.3g}'):,.12g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


if __name__ == "__main__":
    main()
