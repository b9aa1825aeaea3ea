"""Delimited text to typed columns.

DuckDB finds the dialect and splits the cells. Its own type guesses would turn `T` into true,
`0x1F` into 31 and 01/02/2024 into one of two dates, so a column is converted here, and only when
every cell of it is plain.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import duckdb
import numpy as np
import pandas as pd

from bcart_jax._data import text
from bcart_jax._data.date_forms import read_dates
from bcart_jax._data.header import column_names, numbered_names
from bcart_jax._data.limits import MAX_SHORT_ROWS, check_file_width, check_training_size
from bcart_jax._data.tables import HOW_READ
from bcart_jax._notices import notify

_TOP_LINES = 200
_BATCH_COLUMNS = 64
_SPACE = r"^[\s\x{a0}\x{200b}\x{feff}]+|[\s\x{a0}\x{200b}\x{feff}]+$"


@dataclass(frozen=True)
class CellFormat:
    """How cells are written."""

    decimal: str
    missing: tuple[str, ...]
    date_format: str | None
    labels: frozenset[str]
    keep_na: bool  # whether NA is a label, in columns that are not otherwise numbers or dates
    na_is_a_level: frozenset[str]  # the columns in which a model knows it as one

    def __post_init__(self) -> None:
        if self.decimal not in (".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")


@dataclass(frozen=True)
class Layout:
    """How lines are written. With no separator, DuckDB finds it."""

    skip: int
    separator: str | None
    has_header: bool


def read_delimited(
    database: duckdb.DuckDBPyConnection,
    pattern: str,
    layout: Layout,
    cells: CellFormat,
    training: bool,
    non_predictors: int | None,
) -> pd.DataFrame:
    separator = layout.separator or _separator(database, pattern, layout.skip)
    lines = database.sql(f"FROM read_csv({_arguments(pattern, layout.skip, separator)})")
    check_file_width(len(lines.columns))
    if non_predictors is not None:
        check_training_size(0, len(lines.columns) - non_predictors)
    trimmed = lines.select(f"coalesce(regexp_replace(COLUMNS(*), '{_SPACE}', '', 'g'), '')")
    fields = [f"#{position + 1}" for position in range(len(lines.columns))]
    filled = trimmed.filter(f"concat({', '.join(fields)}) <> ''")
    (filled.limit(MAX_SHORT_ROWS + 2) if training else filled).create("lines")
    table = database.table("lines")
    if training:
        check_training_size(len(table) - layout.has_header, 0)
    top = table.limit(_TOP_LINES).fetchall()
    if not top:
        return pd.DataFrame()
    header = top[0] if layout.has_header else tuple(numbered_names(len(fields)))
    if len(header) == 1 and header[0] not in cells.labels:
        _check_single_column([line for (line,) in top], layout.separator)
    if training:
        _warn_of_a_total(table.limit(1, len(table) - 1).fetchall()[0])
    names, columns = column_names(header, top[1:] if layout.has_header else []), {}
    for position, values in enumerate(_read_columns(database, names, cells, layout.has_header)):
        name = names[position]
        if header[position] or values.notna().any():
            columns[name] = values
            if training and not header[position]:
                notify(
                    f"Column {position + 1} has no name, and is read as {name!r}. If it only "
                    "numbers the rows, save the file without it."
                )
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs[HOW_READ] = (
        f" The file was split at the separator {separator!r}, which --separator changes."
    )
    return frame


def _arguments(pattern: str, skip: int, separator: str | None) -> str:
    # `skip` is always given: left to guess, DuckDB drops every line above one that is too long.
    return (
        f"{duckdb.ConstantExpression(pattern)}, header = false, skip = {skip:d}, "
        "all_varchar = true, quote = '\"', escape = '\"', comment = '', hive_partitioning = false"
        + (f", delim = {duckdb.ConstantExpression(separator)}" if separator else "")
    )


def _separator(database: duckdb.DuckDBPyConnection, pattern: str, skip: int) -> str:
    """DuckDB's choice. But names and numbers often hold commas, so a comma is its last resort."""

    def sniffed(separator: str | None) -> tuple[str, int]:
        query = (
            f"SELECT Delimiter, len(Columns) FROM sniff_csv({_arguments(pattern, skip, separator)})"
        )
        return database.execute(query).fetchall()[0]

    found, _ = sniffed(None)
    if found == ",":
        first = (
            database.sql(f"FROM read_csv({_arguments(pattern, skip, found)})").limit(1).fetchall()
        )
        for rival in "\t;|":
            with suppress(duckdb.InvalidInputException):  # It does not suit every line.
                if (
                    first
                    and any(rival in (cell or "") for cell in first[0])
                    and sniffed(rival)[1] > 1
                ):
                    return rival
    return found


def _check_single_column(lines: list[str], separator: str | None) -> None:
    """DuckDB falls back to one column when no separator gives every line the same width."""
    for line in lines:
        if re.search(r"[,;\t|]", line) and not re.fullmatch(text.NUMBER, line.replace(",", ".")):
            cause = f"at the separator {separator!r}" if separator else "whatever the separator"
            raise ValueError(
                f"The file reads as one column, {lines[0][:80]!r}, {cause}. Give every line the "
                "same number of fields: remove any notes below the table, and use --skip N for a "
                "title above the header. --separator names the character between fields."
            )


def _warn_of_a_total(last_line: tuple[str, ...]) -> None:
    first = next(cell for cell in last_line if cell)
    if re.fullmatch(r"(grand )?(totals?|sum|average|mean):?", first, re.IGNORECASE):
        notify(
            f"The last line starts with {first!r}, and is read as data. If it sums up the other "
            "lines, remove it."
        )


def _read_columns(
    database: duckdb.DuckDBPyConnection, names: list[str], cells: CellFormat, has_header: bool
) -> Iterator[pd.Series]:
    """In batches: a query for each column is slow, and one for all doubles the memory."""
    gaps = ", ".join(str(duckdb.ConstantExpression(word)) for word in ("", *cells.missing))
    for start in range(0, len(names), _BATCH_COLUMNS):
        places = range(start + 1, min(start + _BATCH_COLUMNS, len(names)) + 1)
        batch = {f"c{i}": names[i - 1] for i in places}
        fields = (f"CASE WHEN #{i} NOT IN ({gaps}) THEN #{i} END AS c{i}" for i in places)
        source = f"(SELECT {', '.join(fields)} FROM lines WHERE rowid >= {has_header:d})"
        without_na = f"(SELECT nullif(COLUMNS(*), 'NA') FROM {source})"
        types = _number_types(database, without_na, batch, cells)
        casts = (
            f"CAST(nullif({_plain(key, cells)}, 'NA') AS {types[key]}) AS {key}"
            if key in types
            else key
            for key in batch
        )
        found = database.execute(f"SELECT {', '.join(casts)} FROM {source}").df()
        for key, name in batch.items():
            yield found[key] if key in types else _dates_or_text(found[key], name, cells)


def _plain(field: str, cells: CellFormat) -> str:
    return field if cells.decimal == "." else f"replace({field}, ',', '.')"


def _number_types(
    database: duckdb.DuckDBPyConnection, source: str, names: dict[str, str], cells: CellFormat
) -> dict[str, str]:
    """The SQL type of each field whose every cell is a plain number, or missing."""
    types = {key: "DOUBLE" for key, name in names.items() if name not in cells.labels}
    facts = database.execute(
        f"SELECT field, bool_and(regexp_full_match({_plain('cell', cells)}, '{text.NUMBER}')), "
        f"bool_and(regexp_full_match(cell, '{text.INTEGER}')), "
        f"bool_or(regexp_full_match(cell, '{text.ZERO_PADDED}')), "
        "min(cell) FILTER (contains(cell, '.')), bool_or(TRY_CAST(cell AS BIGINT) IS NULL) "
        f"FROM (UNPIVOT {source} ON COLUMNS(*) INTO NAME field VALUE cell) "
        "GROUP BY ALL ORDER BY ALL"
    )
    for key, numbers, integers, padded, dotted, too_long in facts.fetchall():
        if key in types and numbers and dotted and cells.decimal == ",":
            raise ValueError(
                f"Column {names[key]!r} holds {dotted!r}, which is ambiguous with --decimal-comma. "
                "Save the file with one decimal mark and no thousands separators."
            )
        # Codes such as 007 stay text, as do integers past 64 bits, which a float would merge.
        if not numbers or (integers and (padded or too_long)):
            types.pop(key, None)
        elif integers and key in types:
            types[key] = "BIGINT"
    return types


def _dates_or_text(written: pd.Series, name: str, cells: CellFormat) -> pd.Series:
    values = written.mask(written == "NA")
    labels = written if cells.keep_na or name in cells.na_is_a_level else values
    if name in cells.labels:
        return labels.astype("category")
    index, distinct = values.factorize()
    words = distinct.tolist()
    parsed = read_dates(words, cells.date_format) if cells.date_format else None
    if parsed is None:
        parsed = text.plain_times(words)
    if parsed is None:
        return labels
    return parsed.iloc[np.maximum(index, 0)].reset_index(drop=True).mask(index < 0)
