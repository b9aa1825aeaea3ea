"""Which of a file's first lines is its header, and the columns' names."""

import re
import unicodedata
from collections.abc import Collection, Sequence

from bcart_jax._data import text
from bcart_jax._data.date_forms import DATE_LIKE
from bcart_jax._data.numerals import read_numeral
from bcart_jax._data.tables import check_distinct_names
from bcart_jax._errors import listing
from bcart_jax._notices import notify

Line = tuple[str, ...]
_UNIT = re.compile(rf".*(?:[^\W\d_]|[%\u00b0]|{text.CURRENCY}).*")


def numbered_names(width: int) -> list[str]:
    return [f"column{position + 1}" for position in range(width)]


def find_header(lines: Sequence[Line], width: int, gaps: Collection[str]) -> tuple[Line, int]:
    """The header among lines that are not blank, and the place of the first line of data."""
    first, below = lines[0], [line for line in lines[1:] if len(line) == width]
    if len(first) == width - 1 and len(below) == len(lines) - 1:
        if not any(line[-1] for line in below):  # Only the lines of data end in a separator.
            return (*first, ""), 1
        if width > 2 and [line[0] for line in below] == [str(i + 1) for i in range(len(below))]:
            return ("", *first), 1  # as R's write.table numbers its rows
    place = next((at for at, line in enumerate(lines) if not _is_title(line, width)), 0)
    header, below = lines[place], [line for line in lines[place + 1 :] if len(line) == width]
    title = " ".join(filter(None, first))[:80]
    if place or _is_title(header, width):
        signs = _signs_of_data(header, below)
        are_short = all(2 * sum(map(bool, line)) <= width for line in lines[:place])
        if not place or (2 * sum(signs) >= len(signs) if are_short else any(signs)):
            raise ValueError(
                f"The first line, {title!r}, names only some of the {width} columns. Give every "
                "line the same number of fields, or use --skip N to pass over a title."
            )
        notify(f"What stands above the header is left out, from {title!r} on.")
    return header, place + 1 + _has_units(header, below, gaps, place)


def column_names(header: Line, below: Sequence[Line]) -> list[str]:
    names = [
        name or stand_in for name, stand_in in zip(header, numbered_names(len(header)), strict=True)
    ]
    if 2 * sum(signs := _signs_of_data(header, below)) >= len(signs):
        problem = (
            f"The column names look like data: {listing(filter(None, header))}. If the file has no "
            "header line, use --no-header, or its first row is lost."
        )
        if len(set(names)) < len(names):
            raise ValueError(problem)
        notify(problem)
    check_distinct_names(names)
    return names


def as_wanted(names: Sequence[str], wanted: Collection[str]) -> list[str]:
    """A name that is lacking goes to the one spare column that has it in another case or form."""
    names = list(names)
    for name in sorted({*wanted} - {*names}):
        alike = [own for own in names if own not in wanted and folded(own) == folded(name)]
        if len(alike) == 1:
            notify(f"Column {alike[0]!r} is read as {name!r}.")
            names[names.index(alike[0])] = name
    return names


def folded(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def _is_title(line: Line, width: int) -> bool:
    filled = sum(map(bool, line))
    is_sparse = width > 2 and (filled == 1 or (2 * filled <= width and not line[-1]))
    return is_sparse or len(line) != width or (width == 2 and " " in line[0] and not line[1])


def _signs_of_data(header: Line, below: Sequence[Line]) -> list[bool]:
    """For each name, whether it is a number, a date, or a word that recurs in its own column."""
    if [name for name in header if name][:3] == ["0", "1", "2"]:  # as pandas names an array's
        return [False]
    return [
        bool(re.fullmatch(text.NUMBER, name) or DATE_LIKE.fullmatch(name))
        or any(line[position] == name for line in below)
        for position, name in enumerate(header)
        if name
    ]


def _has_units(header: Line, below: Sequence[Line], gaps: Collection[str], place: int) -> bool:
    """Whether the next line has words above every column of numbers. Other names are refused."""
    if len(below) < 3 or any(re.fullmatch(text.NUMBER, cell) for cell in below[0]):
        return False
    over_numbers, over_others = list[str](), list[str]()
    for cell, *column in zip(*below, strict=True):
        words = {*column} - {"", *gaps}
        if _is_number(cell) or cell in words:
            return False
        is_numbers = words and all(map(_is_number, words))
        (over_numbers if is_numbers else over_others).append("" if cell in gaps else cell)
    if not any(map(_UNIT.fullmatch, over_numbers)):
        return False
    shown = listing(filter(None, below[0]))
    are_names = "" not in below[0][1:] and len({*below[0]}) == len(header)
    are_bracketed = all(re.fullmatch(r"-?|[(\[].*[)\]]", cell) for cell in below[0])
    if are_bracketed or not (are_names or {*over_others} - {"", "-"}):
        notify(f"The line below the header is left out, as one of units: {shown}.")
        return True
    if len(over_numbers) > 1 or are_names:
        raise ValueError(
            f"The line below the header holds words where the others hold numbers: {shown}. If "
            "those are the columns' names, use --skip N to pass over the lines above them, as in "
            f"--skip {place + 1}. If they mark gaps, use --missing WORD. Otherwise remove the line."
        )
    return False


def _is_number(word: str) -> bool:
    return bool(read_numeral(word, ".") or read_numeral(word, ","))
