"""Read a local CSV, TSV or Parquet file into a dataframe."""

import codecs
import glob
import gzip
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd

from bcart_jax._data.delimited import CellFormat, read_delimited
from bcart_jax._data.example_files import example_path
from bcart_jax._data.limits import MAX_ROWS, check_file_width, check_training_size
from bcart_jax._data.schema import Schema
from bcart_jax._data.tables import select_columns
from bcart_jax._errors import suggest

_ENCODING = "Name the encoding, as in --encoding cp1252 or --encoding utf-16."
_MOST_TRAINING_LINES = 3 * MAX_ROWS  # Room for blank lines, and for line breaks in cells.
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
    missing: Sequence[str] = (),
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
    labels = set(text_columns)
    for column in schema.columns if schema else ():
        if any(isinstance(level, str) for level in column.levels):
            labels.add(column.name)
    cells = CellFormat(decimal, tuple(missing), date_format, frozenset(labels))
    try:
        with duckdb.connect(config=dict(_OFFLINE)) as database:
            # In Jupyter without ipywidgets there is no bar, and DuckDB refuses the setting.
            with suppress(duckdb.InvalidInputException):
                database.execute("SET enable_progress_bar = false")
            if file.suffix.lower() in (".parquet", ".parq", ".pq"):
                frame = _read_parquet(database, _pattern(file), training=schema is None)
            else:
                with _plain_text(file, encoding, training=schema is None) as source:
                    frame = read_delimited(
                        database, _pattern(source), skip, cells, schema is None, non_predictors
                    )
    except (duckdb.Error, UnicodeError, OSError, EOFError) as error:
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


def _pattern(file: Path) -> str:
    """DuckDB takes a pattern, and a file may well be named data[1].csv."""
    return glob.escape(str(file))


@contextmanager
def _plain_text(file: Path, encoding: str, training: bool) -> Iterator[Path]:
    """A copy in UTF-8, with one kind of line end and empty blank lines, as DuckDB needs."""
    try:
        codecs.lookup(encoding)
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}. {_ENCODING}") from error
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.csv")
        with opener(file, "rt", encoding=encoding) as text, copy.open("w", encoding="utf-8") as out:
            lines = islice(text, _MOST_TRAINING_LINES if training else None)
            out.writelines("\n" if line.isspace() else line for line in lines)
            if text.readline():
                check_training_size(_MOST_TRAINING_LINES, 0)
        yield copy


def _read_parquet(
    database: duckdb.DuckDBPyConnection, pattern: str, training: bool
) -> pd.DataFrame:
    rows = database.read_parquet(pattern, hive_partitioning=False)
    check_file_width(len(rows.columns))
    if training:
        check_training_size(len(rows), 0)
    # pandas saves a filtered frame's row labels under this name; they are no predictor.
    return rows.df().drop(columns="__index_level_0__", errors="ignore")


def _explain(error: Exception) -> str:
    message = str(error)
    if isinstance(error, UnicodeError):
        return f"Its text is in another encoding. {_ENCODING}"
    lines = [line for line in message.splitlines() if line.strip()]
    if "sniffing" in message or "CSV Error" in message:
        detail = "" if "sniffing" in message else " ".join(line[:200] for line in lines[:3]) + " "
        return (
            f"{detail}Every line must have the same number of fields, with quotes closed. Use "
            "--skip N for lines above the header, and --encoding if it is not UTF-8."
        )
    return lines[0]
