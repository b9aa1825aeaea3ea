"""`bcart report`."""

from pathlib import Path

import click

from bcart_jax._cli.outputs import check_outputs


@click.command()
@click.argument("file")
@click.option(
    "--out", metavar="FILE", default="report.html", show_default=True, help="The page to write."
)
def report(file: str, out: str) -> None:
    """Write a saved model as one HTML page that needs no network.

    FILE comes from `bcart fit --out`.
    """
    from bcart_jax import load
    from bcart_jax._io.files import check_writable
    from bcart_jax._views.report import as_html

    page = Path(out).expanduser()
    check_outputs({"--out": out}, {"the model": file})
    check_writable(page)
    page.write_text(as_html(load(file)), encoding="utf-8", errors="backslashreplace")
    click.echo(f"Wrote {out}", err=True)
