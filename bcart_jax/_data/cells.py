"""Cells of text to typed columns.

A library's own guesses would turn `T` into true, `0x1F` into 31 and 01/02/2024 into one of two
dates, so a column is converted here, and only when every cell of it can mean only one thing.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bcart_jax._data import margins, numerals, text
from bcart_jax._data.date_forms import read_dates, with_centuries
from bcart_jax._data.delimited import Delimited
from bcart_jax._data.limits import check_training_size
from bcart_jax._data.spellings import shortest_decimal
from bcart_jax._errors import listing
from bcart_jax._notices import notify

# Among numbers or dates these can only be gaps, as databases, SAS and spreadsheets write them.
GAP_WORDS = (
    *("NA", "N/A", "n/a", "#N/A", "NULL", "null", "\\N", ".", "<NA>", "NaT"),
    *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
_ISO_MOMENT = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]{1,6})?)?$"
_POINT_OF_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")
_SAMPLE = 1000


@dataclass(frozen=True)
class CellFormat:
    """How cells are written, and what a model knows of their columns."""

    decimal: str | None
    missing: tuple[str, ...]
    date_format: str | None
    labels: frozenset[str]
    keep_na: bool  # whether NA is a label, in columns that are not otherwise numbers or dates
    levels: Mapping[str, Collection[object]]
    quantities: frozenset[str]
    middle_years: Mapping[str, int]  # of the columns of dates


def read_columns(
    source: Delimited, names: list[str], cells: CellFormat, most_rows: int | None
) -> dict[str, pd.Series]:
    """Plain numbers and dates are kept as such at once, and any other text once for each word."""
    cells = replace(cells, decimal=cells.decimal or _decimal_mark(source, names, cells))
    plain = {name: _PlainColumn(cells) for name in names if name not in cells.labels}
    words: dict[str, list[pa.Array]] = {name: [] for name in names if name not in plain}
    late, rows = list[str](), 0
    for block in _blocks(source, names, cells):
        for name, column in block.items():
            if name in plain and not plain[name].add(column):
                del plain[name]
                if rows:
                    late.append(name)
                else:
                    words[name] = []
            if name in words:
                words[name].append(column.dictionary_encode())
        rows += len(block[names[0]])
        if most_rows:
            check_training_size(rows, 0, most_rows)
    for block in _blocks(source, names, cells) if late else ():
        for name in late:
            words.setdefault(name, []).append(block[name].dictionary_encode())
    return {
        name: plain.pop(name).series(name)
        if name in plain
        else _from_words(name, words.pop(name), cells)
        for name in names
    }


def _blocks(
    source: Delimited, names: list[str], cells: CellFormat
) -> Iterator[dict[str, pa.Array]]:
    for block, is_last in source.blocks():
        if is_last:
            block = margins.without_foot(block, set().union(*cells.levels.values()))
        yield dict(zip(names, block, strict=True))


def _decimal_mark(source: Delimited, names: list[str], cells: CellFormat) -> str | None:
    """The mark that the first lines prove. Between commas, "1,5" may be a list of answers."""
    top = dict(zip(names, zip(*source.top, strict=True), strict=False))
    top = {name: column for name, column in top.items() if name not in cells.labels}
    marks = numerals.proven_marks(top.values())
    if marks == {","} and source.separator != ",":
        notify("Numbers are read with a decimal comma.")
        return ","
    for name, column in top.items() if source.separator == ";" and not marks else ():
        if word := next(filter(_POINT_OF_THOUSANDS.fullmatch, column), None):
            raise ValueError(
                f"Column {name!r} holds {word!r}, whose point may mark decimals or thousands. Use "
                "--decimal-point or --decimal-comma."
            )
    return "." if marks == {"."} else None


class _PlainColumn:
    """Numbers or ISO dates, in one array that grows in place, of the smallest exact type."""

    def __init__(self, cells: CellFormat) -> None:
        self._cells, self._gaps = cells, pa.array(["", *cells.missing, *GAP_WORDS])
        self._values, self._rows, self._gap_words = np.empty(0, np.int8), 0, set[str]()

    def add(self, words: pa.Array) -> bool:
        """False if they are of any other kind."""
        if (is_gap := compute.is_in(words, self._gaps)).true_count:
            self._gap_words.update(words.filter(is_gap).unique().to_pylist())
            words = compute.if_else(is_gap, None, words)
        start, self._rows = self._rows, self._rows + len(words)
        if words.null_count == len(words):
            return True  # The next values, or the end, fill these rows.
        values = self._numbers(words)
        values = self._moments(words) if values is None else values
        if values is None:
            return False
        if not len(self._values):
            self._values = np.empty(0, values.dtype)
        if (values.dtype.kind == "M") != (self._values.dtype.kind == "M"):
            return False
        self._pad(start)
        self._values = self._values.astype(np.result_type(self._values, values), copy=False)
        self._values.resize(self._rows, refcheck=False)
        self._values[start:] = values
        return True

    def series(self, name: str) -> pd.Series:
        self._pad(self._rows)
        _tell_of_gaps(name, self._gap_words, self._cells)
        return pd.Series(self._values, copy=False)

    def _pad(self, rows: int) -> None:
        if rows > len(self._values):
            gap = np.datetime64("NaT", "us") if self._values.dtype.kind == "M" else np.nan
            self._values = np.append(self._values, np.full(rows - len(self._values), gap))

    def _numbers(self, words: pa.Array) -> np.ndarray | None:
        if self._cells.decimal == ",":
            if compute.match_substring(words, ".").true_count:
                return None
            words = compute.replace_substring(words, ",", ".")
        try:
            words[:10].cast(pa.float64())  # A cast is slow to fail.
            values = words.cast(pa.float64()).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None
        if (np.floor(values) < values).any():
            return values
        largest = np.abs(values[np.isfinite(values)]).max(initial=0)
        is_padded = compute.and_(
            compute.starts_with(words, "0"), compute.greater(compute.binary_length(words), 1)
        )
        if largest >= 2**53 or compute.ascii_is_decimal(words.filter(is_padded)).true_count:
            return None
        is_whole = np.isfinite(values).all()
        return values.astype(np.min_scalar_type(-int(largest) - 1)) if is_whole else values

    def _moments(self, words: pa.Array) -> np.ndarray | None:
        if self._cells.date_format or compute.match_substring_regex(words, _ISO_MOMENT).false_count:
            return None
        try:
            return words.cast(pa.timestamp("us")).to_numpy(zero_copy_only=False)
        except pa.ArrowInvalid:
            return None


def _from_words(name: str, chunks: list[pa.Array], cells: CellFormat) -> pd.Series:
    whole = pa.chunked_array(chunks).unify_dictionaries()
    index = np.concatenate([chunk.indices.to_numpy() for chunk in whole.chunks])
    words = whole.chunk(0).dictionary.to_pandas()
    is_gap = words.isin(["", *cells.missing]).to_numpy(copy=True)
    if codes := {*map(shortest_decimal, cells.missing)} - {None}:
        is_gap |= words.map(shortest_decimal).isin(codes).to_numpy()

    def by_row(values: pd.Series, known: np.ndarray) -> pd.Series:
        places = np.where(known, np.cumsum(known) - 1, -1)[index]
        return pd.Series(values.array.take(places, allow_fill=True), copy=False)

    is_value = ~is_gap & ~words.isin(GAP_WORDS).to_numpy()
    sample = words[is_value].iloc[:_SAMPLE].tolist()
    are_labels = name in cells.labels or not text.may_be_values(sample)
    if not are_labels and (values := _values(name, words[is_value].tolist(), cells)) is not None:
        _tell_of_gaps(name, words[~is_value].tolist(), cells)
        return by_row(values, is_value)
    if not (cells.keep_na or "NA" in cells.levels.get(name, ())):
        is_gap |= (words == "NA").to_numpy()
    # Text that may stand for values stays text, so that the fit judges it.
    return by_row(words[~is_gap].astype("category") if are_labels else words[~is_gap], ~is_gap)


def _values(name: str, words: list[str], cells: CellFormat) -> pd.Series | None:
    """Distinct words as numbers or times."""
    if cells.date_format and (dates := read_dates(words, cells.date_format)) is not None:
        if "%y" not in cells.date_format:
            return dates
        dates = with_centuries(dates, cells.middle_years.get(name))
        if name not in cells.middle_years:
            notify(
                f"Column {name!r} gives no centuries, so its years are read as "
                f"{dates.min().year} to {dates.max().year}."
            )
        return dates
    plain = numerals.plain_numbers(words, cells.decimal, name in cells.quantities)
    if plain is None:
        _check_one_mark(name, words, cells)
        return text.plain_times(words)
    pairs = zip(words, plain, strict=True)
    if odd := next(
        (p for p in pairs if p[0].lstrip("+").replace(cells.decimal or ".", ".") != p[1]), None
    ):
        notify(f"Column {name!r} is read as numbers: {odd[0]!r} is {odd[1]}.")
    if not text.all_match(text.INTEGER, plain):
        return pd.Series([float(word) for word in plain], dtype=float)
    # Codes such as 007 stay text, as do integers past 64 bits, which a float would merge.
    integers = [int(word) for word in plain]
    is_code = any(map(re.compile(text.ZERO_PADDED).fullmatch, plain))
    if is_code or max(map(abs, integers), default=0) >= 2**63:
        return None
    return pd.Series(integers, dtype="Int64")


def _check_one_mark(name: str, words: list[str], cells: CellFormat) -> None:
    if cells.decimal == ",":
        dotted = [word for word in words if not numerals.read_numeral(word, ",")]
        if dotted and text.all_match(text.NUMBER, dotted):
            raise ValueError(
                f"Column {name!r} holds {dotted[0]!r}, but the file has decimal commas. Save it "
                f"with one decimal mark. {text.AS_LABELS}"
            )


def _tell_of_gaps(name: str, words: Collection[str], cells: CellFormat) -> None:
    if others := sorted({*words} & {*GAP_WORDS} - {"NA", *cells.missing}):
        notify(f"In column {name!r}, {listing(others)} is read as missing.")
