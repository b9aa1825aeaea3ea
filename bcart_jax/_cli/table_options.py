"""The flags that say how to read a table, shared by every command that reads one."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from bcart_jax._cli.flags import Command, together

if TYPE_CHECKING:
    import pandas as pd

    from bcart_jax._data import Schema


@dataclass(frozen=True)
class TableOptions:
    """The values of those flags."""

    decimal_comma: bool | None = None
    encoding: str | None = None
    sheet: str | None = None
    skip: int = 0
    separator: str | None = None
    no_header: bool = False
    missing: tuple[str, ...] = ()
    keep_na: bool = False
    date_format: str | None = None
    categorical: tuple[str, ...] = ()

    def read(
        self, path: str | os.PathLike[str], schema: Schema | None = None, **needs: Any
    ) -> pd.DataFrame:
        """`needs` are those of `read_table`: the wanted columns, and the limits."""
        from bcart_jax._data.files import read_table  # Late, so that --help answers at once.

        return read_table(
            path,
            decimal={True: ",", False: ".", None: None}[self.decimal_comma],
            sheet=self.sheet,
            encoding=self.encoding,
            skip=self.skip,
            separator=self.separator,
            has_header=not self.no_header,
            missing=self.missing,
            keep_na=self.keep_na,
            date_format=self.date_format,
            text_columns=self.categorical,
            schema=schema,
            **needs,
        )


_options = together(
    click.option(
        "--sheet", metavar="NAME", help="A workbook's sheet, by name or number, or a zipped file."
    ),
    click.option(
        "--decimal-comma/--decimal-point",
        default=None,
        help="Numbers are written as 1.234,5 or as 1,234.5. By default the file shows which.",
    ),
    click.option(
        "--encoding",
        metavar="NAME",
        help="The file's text encoding, if not UTF-8: cp1252 or utf-16, say.",
    ),
    click.option(
        "--skip", type=click.IntRange(min=0), default=0, metavar="N", help="Lines above the header."
    ),
    click.option(
        "--separator",
        metavar="CHARACTER",
        help="What stands between cells, as ';', tab or space. By default it is detected.",
    ),
    click.option(
        "--no-header",
        is_flag=True,
        help="The first line is data. Columns are column1, column2, ...",
    ),
    click.option(
        "--missing",
        multiple=True,
        metavar="WORD",
        help="A cell that means missing, besides NA and an empty one. Repeatable.",
    ),
    click.option(
        "--keep-na", is_flag=True, help="In a column of labels, NA is a label and not missing."
    ),
    click.option("--date-format", metavar="FORMAT", help="How dates are written, as %d/%m/%Y."),
    click.option(
        "--categorical",
        multiple=True,
        metavar="COLUMN",
        help="A column of labels, even if they look like numbers or dates. Repeatable.",
    ),
)


def table_options(command: Command) -> Command:
    """Add the flags to a command, which receives them as one argument, `table`."""

    @functools.wraps(command)
    def with_table(*args: Any, **kwargs: Any) -> Any:
        values = {field.name: kwargs.pop(field.name) for field in fields(TableOptions)}
        return command(*args, table=TableOptions(**values), **kwargs)

    return _options(with_table)
