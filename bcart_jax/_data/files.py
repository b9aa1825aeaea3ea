"""Read a local CSV, TSV or Parquet file into a dataframe."""

import codecs
import glob
import gzip
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from bcart_jax._data.delimited import CellFormat, Layout, read_delimited
from bcart_jax._data.example_files import example_path
from bcart_jax._data.limits import MAX_SHORT_ROWS, check_training_size
from bcart_jax._data.parquet import read_parquet
from bcart_jax._data.schema import Schema
from bcart_jax._data.tables import select_columns
from bcart_jax._errors import suggest

_ENCODING = "Name the encoding, as in --encoding cp1252 or --encoding utf-16."
_MOST_TRAINING_LINES = 3 * MAX_SHORT_ROWS  # Room for blank lines, and for line breaks in cells.
_NAMED_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_EXCEL_SEPARATOR = re.compile('\ufeff?"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_SPACED_CELL = re.compile(r'(?:"[^"]*"|\S)+')
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
}


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str = ".",
    encoding: str = "utf-8",
    skip: int = 0,
    separator: str | None = None,
    has_header: bool = True,
    missing: Sequence[str] = (),
    keep_na: bool = False,
    date_format: str | None = None,
    text_columns: Sequence[str] = (),
    schema: Schema | None = None,
    non_predictors: int | None = None,
) -> pd.DataFrame:
    """Read a file, or `example:NAME`.

    With a `schema` the table is new data: its label columns stay labels, whatever they look
    like, and it may have any number of rows. Without one, the limit for training applies. If all
    columns but `non_predictors` will be predictors, too many are refused before any is read.
    """
    file = _local_file(os.fspath(path))
    columns, training = schema.columns if schema else (), schema is None
    labels = {c.name for c in columns if any(isinstance(level, str) for level in c.levels)}
    with_na = frozenset(column.name for column in columns if "NA" in column.levels)
    cells = CellFormat(
        decimal, tuple(missing), date_format, frozenset({*labels, *text_columns}), keep_na, with_na
    )
    layout = Layout(skip, _one_character(separator), has_header)
    try:
        if file.suffix.lower() in (".parquet", ".parq", ".pq"):
            frame = read_parquet(file, training)
        else:
            with _database() as database, _plain_text(file, encoding, layout, training) as plain:
                frame = read_delimited(database, *plain, cells, training, non_predictors)
    except (duckdb.Error, pa.ArrowException, UnicodeError, OSError, EOFError) as error:
        raise ValueError(f"Cannot read {os.fspath(path)!r}. {_explain(error)}") from error
    if frame.empty:
        raise ValueError(f"{os.fspath(path)!r} has no rows of data below a header.")
    if schema is None:
        select_columns(frame, text_columns)
    return frame


def _local_file(path: str) -> Path:
    if path.startswith("example:"):
        return example_path(path.removeprefix("example:"))
    file = Path(path).expanduser().absolute()
    if not file.is_file():
        beside = [other.name for other in file.parent.glob(f"*{glob.escape(file.suffix)}")]
        raise ValueError(
            f"{path!r} is not a file on this computer; URLs, patterns, folders and pipes are not "
            f"read.{'' if file.exists() else suggest(file.name, beside)}"
        )
    if file.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise ValueError(f"{path!r} is a spreadsheet. Save the sheet as CSV.")
    return file


def _one_character(separator: str | None) -> str | None:
    if separator is None or len(separator := _NAMED_SEPARATORS.get(separator, separator)) == 1:
        return separator
    raise ValueError(
        f"--separator takes one character, or comma, semicolon, tab or space, not {separator!r}."
    )


@contextmanager
def _database() -> Iterator[duckdb.DuckDBPyConnection]:
    with duckdb.connect(config=dict(_OFFLINE)) as database:
        # In Jupyter without ipywidgets there is no bar, and DuckDB refuses the setting.
        with suppress(duckdb.InvalidInputException):
            database.execute("SET enable_progress_bar = false")
        yield database


@contextmanager
def _plain_text(
    file: Path, encoding: str, layout: Layout, training: bool
) -> Iterator[tuple[str, Layout]]:
    """A copy in UTF-8, with one kind of line end and empty blank lines, as DuckDB needs.

    It comes as a pattern, with its layout: that given, and what Excel's line `sep=;` says.
    """
    try:
        codecs.lookup(encoding)
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}. {_ENCODING}") from error
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        with opener(file, "rt", encoding=encoding) as text, copy.open("w", encoding="utf-8") as out:
            first = text.readline()
            if stated := _EXCEL_SEPARATOR.fullmatch(first):
                separator = layout.separator or stated[1]
                layout = replace(layout, skip=max(layout.skip, 1), separator=separator)
            lines = chain([first], islice(text, _MOST_TRAINING_LINES if training else None))
            out.writelines(islice(lines, layout.skip))
            rest = ("\n" if line.isspace() else line for line in lines)
            out.writelines(_single_spaced(rest) if layout.separator == " " else rest)
            if text.readline():
                check_training_size(_MOST_TRAINING_LINES, 0)
        yield glob.escape(str(copy)), layout


def _single_spaced(lines: Iterable[str]) -> Iterator[str]:
    """A run of spaces or tabs is one separator, except in a line that needs empty cells."""
    width = 0
    for line in lines:
        cells = _SPACED_CELL.findall(line.removeprefix("\ufeff"))
        width = width or len(cells)
        yield line if len(cells) < width else " ".join(cells) + "\n"


def _explain(error: Exception) -> str:
    message = str(error)
    if isinstance(error, UnicodeError):
        return f"Its text is in another encoding. {_ENCODING}"
    lines = [line for line in message.splitlines() if line.strip()]
    if "sniffing" in message or "CSV Error" in message:
        detail = "" if "sniffing" in message else " ".join(line[:200] for line in lines[:3]) + " "
        return (
            f"{detail}Every line must have the same number of fields, with quotes closed. Use "
            "--skip N for lines above the header, --separator for the character between fields, "
            "and --encoding if it is not UTF-8."
        )
    return lines[0]
