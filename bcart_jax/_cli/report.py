"""`bcart report`."""

from typing import Any

import click

from bcart_jax._cli.flags import by_column, tree_name
from bcart_jax._cli.outputs import check_outputs


@click.command()
@click.argument("file")
@click.option(
    "--out", metavar="FILE", default="report.html", show_default=True, help="The page to write."
)
@click.option("--title", metavar="TEXT", help="The page's heading.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="COLUMN=TEXT",
    callback=by_column,
    help="What to call a column, or the target. Repeatable.",
)
@click.option(
    "--unit",
    "units",
    multiple=True,
    metavar="COLUMN=UNIT",
    callback=by_column,
    help="As in income=$ or age=years. Repeatable.",
)
@click.option(
    "--format",
    "formats",
    multiple=True,
    metavar="COLUMN=FORMAT",
    callback=by_column,
    help="As in income=,.0f or share=.1%. Repeatable.",
)
@click.option(
    "--tree",
    metavar="NAME",
    callback=tree_name,
    help="The tree to lead with: short (default), modal, nearest, or a number of leaves.",
)
@click.option(
    "--sections",
    metavar="NAMES",
    help="Some of tree,leaves,validation,stability,appendix. By default, all.",
)
@click.option(
    "--time",
    "times",
    type=float,
    multiple=True,
    help="With survival leaves, give each leaf's chance of no event by this time. Repeatable.",
)
def report(file: str, out: str, sections: str | None, **options: Any) -> None:
    """Write a saved model as one HTML page that needs no network.

    FILE comes from `bcart fit --out`.
    """
    from bcart_jax import load
    from bcart_jax._io.files import check_writable

    check_outputs({"--out": out}, {"the model": file})
    check_writable(out)
    names = sections and [name.strip() for name in sections.split(",")]
    load(file).report(out, sections=names, **options)
    click.echo(f"Wrote {out}", err=True)
