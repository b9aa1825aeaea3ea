"""Read a local file of any kind that holds a table into a dataframe."""

import codecs
import glob
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa

from bcart_jax._data import file_kinds, times
from bcart_jax._data.cells import GAP_WORDS, CellFormat, read_columns
from bcart_jax._data.delimited import Delimited, Layout
from bcart_jax._data.example_files import example_path
from bcart_jax._data.header import as_wanted, column_names
from bcart_jax._data.labelled_files import read_labelled
from bcart_jax._data.limits import MAX_SHORT_ROWS, check_training_size
from bcart_jax._data.margins import without_sums
from bcart_jax._data.missing_codes import without_codes
from bcart_jax._data.parquet import read_parquet
from bcart_jax._data.retyped import with_one_spelling
from bcart_jax._data.schema import Schema
from bcart_jax._data.tables import HOW_READ, select_columns
from bcart_jax._data.workbooks import read_sheet
from bcart_jax._errors import suggest
from bcart_jax._notices import notify

_ENCODING = "Name the encoding, as in --encoding cp1252 or --encoding utf-16."
_NAMED_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
_DAMAGE = pa.ArrowException, OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError


def read_table(
    path: str | os.PathLike[str],
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    skip: int = 0,
    separator: str | None = None,
    sheet: str | None = None,
    has_header: bool = True,
    missing: Sequence[str] = (),
    keep_na: bool = False,
    date_format: str | None = None,
    text_columns: Sequence[str] = (),
    schema: Schema | None = None,
    wanted: Sequence[str] = (),
    non_predictors: int | None = None,
    most_rows: int = MAX_SHORT_ROWS,
) -> pd.DataFrame:
    """Read a file, or `example:NAME`. The caller will ask for the `wanted` columns.

    With a `schema` the table is new data: its label columns stay labels, whatever they look
    like, and it may have any number of rows. If all columns but `non_predictors` will be
    predictors, too many are refused before any is read.
    """
    file, shown = _local_file(os.fspath(path)), os.fspath(path)
    columns, limit = (schema.own_columns, None) if schema else ((), most_rows)
    labels = {c.name for c in columns if any(isinstance(level, str) for level in c.levels)}
    cells = CellFormat(
        decimal,
        tuple(missing),
        date_format,
        labels=frozenset({*labels, *text_columns}),
        keep_na=keep_na,
        levels={column.name: column.levels for column in columns},
        quantities=frozenset(column.name for column in columns if column.is_numeric),
        middle_years={
            column.name: times.value("datetime", int(column.edges[0] + column.edges[-1]) // 2).year
            for column in columns
            if column.kind == "datetime" and column.edges
        },
    )
    names = frozenset({*wanted, *text_columns, *(column.name for column in columns)})
    layout = Layout(skip, _one_character(separator), has_header)
    try:
        kind = file_kinds.kind_of(file)
        if kind == file_kinds.PARQUET:
            frame = read_parquet(file, limit)
            frame.columns = as_wanted(list(frame), names)
        elif kind == file_kinds.WORKBOOK:
            lines, decimal = read_sheet(file, sheet, names, decimal)
            opened, layout = partial(io.StringIO, lines), replace(layout, separator="\t")
            source = Delimited(opened, layout, (*missing, *GAP_WORDS), cells.labels)
            frame = _read_text(
                source, replace(cells, decimal=decimal), names, limit, non_predictors
            )
        elif kind == file_kinds.TEXT:
            encoding = _known_encoding(encoding or "utf-8")
            with file_kinds.unpacked(file, sheet) as stream:
                file_kinds.check_is_text(stream, encoding, shown)
            decoded = partial(_decoded, file, sheet, encoding)
            source = Delimited(decoded, layout, (*missing, *GAP_WORDS), cells.labels)
            if limit:
                source.check_length(file.stat().st_size, limit)
            frame = _read_text(source, cells, names, limit, non_predictors)
            frame.attrs[HOW_READ] = source.how_split
        else:
            frame = read_labelled(file, kind, encoding, cells, names, limit)
    except UnicodeError as error:
        raise ValueError(
            f"Cannot read {shown!r}. Its text is in another encoding. {_ENCODING}"
        ) from error
    except _DAMAGE as error:
        raise ValueError(f"Cannot read {shown!r}. {error}".strip().splitlines()[0]) from error
    if frame.empty:
        raise ValueError(f"{shown!r} has no rows of data below a header.")
    for name in frame if missing else ():
        frame[name] = without_codes(frame[name], missing)
    for name in [name for name in frame if name not in text_columns or cells.levels.get(name)]:
        column = frame[name]
        if (respelt := with_one_spelling(column, cells.levels.get(name, ()))) is not column:
            frame[name] = respelt
    if schema is None:
        select_columns(frame, text_columns)
    return without_sums(frame)


def _read_text(
    source: Delimited,
    cells: CellFormat,
    wanted: frozenset[str],
    most_rows: int | None,
    non_predictors: int | None,
) -> pd.DataFrame:
    if not source.header:
        return pd.DataFrame()
    if non_predictors is not None:
        check_training_size(0, sum(map(bool, source.header)) - non_predictors)
    names = as_wanted(column_names(source.header, source.top), wanted)
    columns = read_columns(source, names, cells, most_rows)
    for position, name in enumerate(names):
        if source.header[position] or name in wanted:
            continue
        if columns[name].isna().all():
            del columns[name]
        elif position == 0 and _is_whole(columns[name].iloc[:-1]):  # A total has no number.
            del columns[name]
            if most_rows:
                notify("The first column is left out: it has no name, and numbers the rows.")
        elif most_rows:
            notify(f"Column {position + 1} has no name, and is read as {name!r}.")
    return pd.DataFrame(columns, copy=False)


def _is_whole(column: pd.Series) -> bool:
    return column.dtype.kind in "if" and not column.hasnans and bool((column % 1 == 0).all())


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
    return file


def _one_character(separator: str | None) -> str | None:
    separator = separator and _NAMED_SEPARATORS.get(separator, separator)
    if separator is None or (len(separator) == 1 and separator not in '"\r\n'):
        return separator
    raise ValueError(
        f"--separator takes one character, or comma, semicolon, tab or space, not {separator!r}."
    )


def _known_encoding(encoding: str) -> str:
    try:
        return codecs.lookup(encoding).name
    except LookupError as error:
        raise ValueError(f"Unknown encoding {encoding!r}. {_ENCODING}") from error


@contextmanager
def _decoded(file: Path, member: str | None, encoding: str) -> Iterator[TextIO]:
    with file_kinds.unpacked(file, member) as stream:
        yield io.TextIOWrapper(stream, encoding)
