"""What stands beside a table's data and is none of it: totals, notes, and the rows' numbers."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from bcart_jax._data.numerals import read_numeral
from bcart_jax._notices import notify

_SUMMARY = re.compile(
    r"(?i)(?:(?:grand|sub|overall|column)[ -]?)?(?:totals?|sum|average|mean|median|count)"
    r"(?: ?\(.*\))?[:*]?|total[e]?|totaal|summe|gesamt|gesamtergebnis|\u5408\u8ba1|\u5408\u8a08"
)
_NOTE = re.compile(r"(?i)(?:sources?|notes?):|[*\u00a9]|# |```|\(\d+ rows?\b")
_MOST_FOOT_LINES = 20
_FEWEST_SUMMED, _GLANCE = 8, 1000
_ROUNDING, _ROUNDING_OF_A_MEAN = 1e-3, 1e-2


def without_loose_notes(block: str, separator: str) -> str:
    """Less the last lines of text, if they are prose and not cells."""
    for _ in range(_MOST_FOOT_LINES):
        above, _, last = block.rstrip().rpartition("\n")
        is_prose = " " in last and not {separator, '"'} & {*last}
        if not above or not (is_prose or (_NOTE.match(last) and separator not in last)):
            break
        notify(f"A note below the table is left out: {last[:80]!r}.")
        block = above + "\n"
    return block


def without_foot(columns: list[pa.Array], levels: Collection[object]) -> list[pa.Array]:
    """Less the last rows, if they are notes or are labelled as totals. `levels` are no labels."""
    rows = len(columns[0])
    while rows > 1 and len(columns) > 1:
        cells = [column[rows - 1].as_py() for column in columns]
        words = [cell for cell in cells if cell not in ("", "-", "NA") and not _is_number(cell)]
        if len({*words}) != 1 or (word := words[0]) in levels:
            break
        if compute.is_in(pa.scalar(word), columns[cells.index(word)][: rows - 1]).as_py():
            break
        if _SUMMARY.fullmatch(word):
            notify(f"The last line, {word!r}, is left out: it sums up the others.")
        elif _NOTE.match(word) and not any(cells[1:]):
            notify(f"A note below the table is left out: {word[:80]!r}.")
        else:
            break
        rows -= 1
    return [column[:rows] for column in columns]


def without_sums(frame: pd.DataFrame) -> pd.DataFrame:
    """Less a last or a first row that holds the others' sums or, if labelled so, their means."""
    for name, at, others in ("last", -1, slice(-1)), ("first", 0, slice(1, None)):
        if len(frame) > _FEWEST_SUMMED and _sums_up(frame.iloc[at], rest := frame.iloc[others]):
            notify(f"The {name} line is left out: it sums up the others.")
            frame = rest
    return frame


def _sums_up(row: pd.Series, others: pd.DataFrame) -> bool:
    """A third of its numbers must."""
    is_labelled = any(
        (word == "All" or _SUMMARY.fullmatch(word)) and not (others[name] == word).any()
        for name, word in row.items()
        if isinstance(word, str)
    )
    found = [
        _is_sum(float(row[name]), column, is_labelled)
        for name, column in others.items()
        if column.dtype.kind in "iuf" and pd.notna(row[name])
    ]
    return any(found) and 3 * sum(found) >= len(found)


def _is_sum(value: float, others: pd.Series, may_be_mean: bool) -> bool:
    if not may_be_mean and (others.iloc[:_GLANCE].astype(float).abs() > abs(value)).any():
        return False  # without a pass over a long table
    others = others.astype(float)
    if not 0 < abs(value) < np.inf or (sizes := others.abs()).gt(0).sum() < _FEWEST_SUMMED:
        return False
    if may_be_mean and abs(others.mean() / value - 1) < _ROUNDING_OF_A_MEAN:
        return True
    return sizes.max() < abs(value) and abs(others.sum() / value - 1) < _ROUNDING


def _is_number(cell: str) -> bool:
    return any(read_numeral(cell, mark) for mark in ".,")
