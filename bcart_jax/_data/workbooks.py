"""A sheet of an Excel or OpenDocument workbook, as the text of a table."""

import csv
import datetime as dt
import io
from collections.abc import Collection
from itertools import zip_longest
from pathlib import Path
from typing import Any

import pandas as pd

from bcart_jax._data.header import folded
from bcart_jax._data.numerals import proven_marks
from bcart_jax._errors import listing, suggest
from bcart_jax._notices import notify

_TOP_ROWS = 200


def read_sheet(
    file: Path, sheet: str | None, wanted: Collection[str], decimal: str | None
) -> tuple[str, str | None]:
    """Lines of cells between tabs, to be read as any others are, and their decimal mark."""
    import python_calamine as calamine

    try:
        with file.open("rb") as stream, calamine.load_workbook(stream) as book:
            page = _named(book, sheet) if sheet else _with_the_table(book, wanted)
            rows = page.to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise OSError(f"It is no workbook, or it is damaged or locked: {error}") from error
    # A cell that is merged over several rows stands for each of them.
    for (top, left), (bottom, _) in page.merged_cell_ranges or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    columns = list(zip_longest(*rows, fillvalue=""))
    texts = ([c.strip() for c in column[:_TOP_ROWS] if isinstance(c, str)] for column in columns)
    if not decimal and proven_marks(texts) == {","}:
        decimal = ","
    lines = io.StringIO()
    csv.writer(lines, delimiter="\t", lineterminator="\n").writerows(
        zip(
            *([_written(c, decimal) for c in column] for column in columns if _filled(column)),
            strict=True,
        )
    )
    return lines.getvalue(), decimal


def _named(book: Any, sheet: str) -> Any:
    names = book.sheet_names
    if sheet not in names and sheet.isdecimal() and 1 <= int(sheet) <= len(names):
        sheet = names[int(sheet) - 1]
    if sheet not in names:
        raise ValueError(f"The workbook has no sheet {sheet!r}.{suggest(sheet, names)}")
    return book.get_sheet_by_name(sheet)


def _with_the_table(book: Any, wanted: Collection[str]) -> Any:
    """The only sheet with a table on it or, of several, the only one that has those columns."""
    import python_calamine as calamine

    shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == shown]
    pages = [book.get_sheet_by_name(name) for name in names or book.sheet_names]
    if len(pages) == 1:
        return pages[0]
    tables = [page for page in pages if page.height > 1 and page.width > 1] or pages
    counts = [len(_header(page) & {*map(folded, wanted)}) for page in tables]
    tables = [page for page, count in zip(tables, counts, strict=True) if count == max(counts)]
    if len(tables) > 1:
        raise ValueError(
            f"The workbook has tables on the sheets {listing(page.name for page in tables)}. "
            "Choose one with --sheet NAME."
        )
    notify(f"The table is read from the sheet {tables[0].name!r}. --sheet chooses another.")
    return tables[0]


def _header(page: Any) -> set[str]:
    """The cells of the first row that is mostly filled."""
    rows = page.to_python(nrows=_TOP_ROWS)
    widest = max(map(_filled, rows), default=0)
    first = next((row for row in rows if 2 * _filled(row) > widest), ())
    return {folded(_written(cell, None)) for cell in first}


def _filled(cells: Collection[Any]) -> int:
    return sum(cell != "" for cell in cells)


def _written(cell: Any, decimal: str | None) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return str(pd.Timedelta(cell) if isinstance(cell, dt.timedelta) else cell)
