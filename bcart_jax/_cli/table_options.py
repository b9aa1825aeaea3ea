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

    decimal_comma: bool = False
    encoding: str = "utf-8"
    skip: int = 0
    separator: str | None = None
    no_header: bool = False
    missing: tuple[str, ...] = ()
    keep_na: bool = False
    date_format: str | None = None
    categorical: tuple[str, ...] = ()

    def read(
        self,
        path: str | os.PathLike[str],
        schema: Schema | None = None,
        non_predictors: int | None = None,
    ) -> pd.DataFrame:
        from bcart_jax._data.files import read_table  # Late, so that --help answers at once.

        return read_table(
            path,
            decimal="," if self.decimal_comma else ".",
            encoding=self.encoding,
            skip=self.skip,
            separator=self.separator,
            has_header=not self.no_header,
            missing=self.missing,
            keep_na=self.keep_na,
            date_format=self.date_format,
            text_columns=self.categorical,
            schema=schema,
            non_predictors=non_predictors,
        )


_options = together(
    click.option("--decimal-comma", is_flag=True, help="Numbers are written as 1,5."),
    click.option(
        "--encoding",
        metavar="NAME",
        default="utf-8",
        show_default=True,
        help="The file's text encoding, such as cp1252 or utf-16.",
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
