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
_FEWEST_SUMMED = 8
_ROUNDING = 1e-3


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
    """Less the last row, if it holds the sums of a third of its numbers, whatever its label."""
    sums = []
    for _, column in frame.items() if len(frame) > _FEWEST_SUMMED else ():
        if column.dtype.kind in "iuf" and pd.notna(last := column.iloc[-1]):
            above = column.iloc[:-1]
            sums.append(
                above.count() >= _FEWEST_SUMMED
                and max(float(above.max()), -float(above.min())) < abs(float(last)) < np.inf
                and above.count() - (above == 0).sum() >= _FEWEST_SUMMED
                and abs(above.astype(float).sum() / last - 1) < _ROUNDING
            )
    if not any(sums) or 3 * sum(sums) < len(sums):
        return frame
    notify("The last line is left out: it holds the sums of the others.")
    return frame.iloc[:-1]


def _is_number(cell: str) -> bool:
    return any(read_numeral(cell, mark) for mark in ".,")
