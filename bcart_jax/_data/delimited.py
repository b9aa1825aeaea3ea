"""Delimited text, split into cells a block at a time, so that a long file is never held whole."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import accumulate, chain, islice
from typing import TextIO

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from bcart_jax._data import margins, text
from bcart_jax._data.header import Line, find_header, numbered_names
from bcart_jax._data.limits import check_file_width, check_training_size

_BLOCK = 1 << 22  # characters
_LONG_FILE = 1 << 25  # bytes
_TOP_LINES, _TOP_CELLS, _FEWEST_TOP_LINES = 200, 10_000, 20
_HEAD, _LONGEST_CELL = 1 << 19, 1 << 22
_RIVALS = "\t;|,"  # Names and numbers often hold commas, so a comma is the last resort.
_NO_SEPARATOR = "\x1f"
_SPACES = " \t\n\r\f\v\xa0\u200b\ufeff"
_QUOTED = r'"[^"]*(?:""[^"]*)*"'
_EXCEL_SEPARATOR = re.compile('"?sep=(.)"?[,;\t ]*\n', re.IGNORECASE)
_STARTS_A_CELL = np.array([bytes([byte]).isalnum() or byte in b"-." for byte in range(256)])
_SPACED_CELL = re.compile(r'(?:"[^"]*"|\S)+')


@dataclass(frozen=True)
class Layout:
    """How lines are written. With no separator, it is found."""

    skip: int
    separator: str | None
    has_header: bool


class Delimited:
    """`header` and `top` are the names and the first lines of data. A blank file has neither."""

    def __init__(
        self,
        opened: Callable[[], AbstractContextManager[TextIO]],
        layout: Layout,
        gaps: Collection[str],
        labels: Collection[str],
    ) -> None:
        self._opened, self._skip, self._spaced_width = opened, layout.skip, 0
        given = layout.separator
        with opened() as stream:
            if stated := _EXCEL_SEPARATOR.fullmatch(stream.readline().removeprefix("\ufeff")):
                self._skip, given = max(layout.skip, 1), given or stated[1]
        self.separator = given or ""
        start = next(self._texts(), "")
        self.separator = given or _separator(start)
        top = _top(start, self.separator)
        self.header: Line = ()
        self.top: list[Line] = []
        if not top:
            return
        lines, ends = [line for line, _ in top], [0, *(end for _, end in top)]
        width, first = _usual_width(lines)[0], 0
        check_file_width(width)
        self.header = tuple(numbered_names(width))
        if width == 1 and lines[0][0] not in labels:
            _check_single_column([line[0] for line in lines], given)
        if layout.has_header:
            self.header, first = find_header(lines, width, gaps)
        self.top, self._start = [line for line in lines[first:] if len(line) == width], ends[first]

    @property
    def how_split(self) -> str:
        at = "no separator" if len(self.header) == 1 else f"the separator {self.separator!r}"
        return f" The file was split at {at}, which --separator changes."

    def check_length(self, n_bytes: int, most_rows: int) -> None:
        """If the file looks too long, count its lines, which is far quicker than reading them."""
        texts = self._texts()
        first = next(texts, "")[self._start :] if self.header and n_bytes > _LONG_FILE else ""
        if first.count("\n") * n_bytes > most_rows * len(first) * 0.9:
            for rows in accumulate(map(_sure_rows, chain([first], texts))):
                check_training_size(rows, 0, most_rows)

    def blocks(self) -> Iterator[tuple[list[pa.Array], bool]]:
        """The trimmed cells by column, without blank lines, and whether the block is the last."""
        texts = self._texts()
        block = next(texts)
        line, block = 1 + self._skip + block.count("\n", 0, self._start), block[self._start :]
        for following in texts:
            yield self._split(block, line), False
            line, block = line + block.count("\n"), following
        if len(self.header) > 1:
            block = margins.without_loose_notes(block, self.separator)
        yield self._split(block, line), True

    def _texts(self) -> Iterator[str]:
        """Blocks of whole lines, that do not end inside quotes."""
        with self._opened() as stream:
            for _ in islice(stream, self._skip):
                pass
            while block := stream.read(_BLOCK):
                parts, room = [block.removeprefix("\ufeff"), stream.readline()], _LONGEST_CELL
                quotes = sum(part.count('"') for part in parts)
                while quotes % 2 and room > 0 and (line := stream.readline()):
                    parts.append(line)
                    quotes, room = quotes + line.count('"'), room - len(line)
                block = "".join(parts)
                block += "" if block.endswith("\n") else "\n"
                yield self._single_spaced(block) if self.separator == " " else block

    def _single_spaced(self, block: str) -> str:
        """A run of spaces or tabs is one separator, except in a line that needs empty cells."""
        lines = block.split("\n")
        for place, line in enumerate(lines):
            cells = _SPACED_CELL.findall(line)
            self._spaced_width = self._spaced_width or len(cells)
            if not 0 < len(cells) < self._spaced_width:
                lines[place] = " ".join(cells)
        return "\n".join(lines)

    def _split(self, block: str, first_line: int) -> list[pa.Array]:
        names, separator = numbered_names(len(self.header)), self.separator
        if not separator.isascii():  # Arrow splits at one byte.
            block, separator = block.replace(separator, _NO_SEPARATOR), _NO_SEPARATOR
        whole = pa.scalar(block or "\n")
        if '"' in block:
            end, pad = _ends(separator)
            # Arrow would let a quote that is never closed swallow the lines below it.
            cell = f'{pad}{_QUOTED}{pad}|{pad}(?:"[^"{end}]*"|[^" {end}])[^{end}]*|{pad}'
            if not compute.match_substring_regex(whole, f"^(?:(?:{cell})[{end}])*$").as_py():
                raise self._fault(block, first_line)
            if ' "' in block:  # Arrow knows a quote only as a cell's first character.
                padded = f"(^|[{end}]){pad}({_QUOTED})"
                whole = compute.replace_substring_regex(whole, padded, r"\1\2")

        def skip_if_blank(row: csv.InvalidRow) -> str:
            return "error" if row.text.strip(f'{_SPACES}{separator}"') else "skip"

        data = whole.as_buffer()
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(use_threads=False, block_size=data.size + 1, column_names=names),
                csv.ParseOptions(
                    delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
                ),
                csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.string())
                ),
            )
        except pa.ArrowInvalid as error:
            raise self._fault(block, first_line) from error
        columns = [column.combine_chunks() for column in table.columns]
        if any(space in block for space in _SPACES.replace(separator, "").replace("\n", "")):
            columns = [compute.utf8_trim(column, _SPACES) for column in columns]
        is_blank = True
        for column in columns:
            is_blank = compute.and_(is_blank, compute.equal(column, ""))
            if not is_blank.true_count:  # type: ignore[attr-defined]
                return columns
        return [column.filter(compute.invert(is_blank)) for column in columns]

    def _fault(self, block: str, first_line: int) -> ValueError:
        width, start, problem = len(self.header), 0, "is not well formed"
        for line, end in _lines(block, self.separator, keeps_quotes=True):
            if any(cell.startswith('"') and cell.count('"') % 2 for cell in line):
                problem = "opens a quote that is not closed"
                break
            if len(line) != width and any(cell.strip('"') for cell in line):
                problem = f"has {len(line)} field{'s' * (len(line) > 1)}, and not {width}"
                break
            start = end
        number, shown = first_line + block.count("\n", 0, start), block[start:].split("\n", 1)[0]
        return ValueError(
            f"Line {number:,} {problem}: {shown[:200]!r}. Every line must have the same number of "
            f"fields, with quotes around any that holds the separator {self.separator!r}. Use "
            "--skip N for lines above the header, or --separator for another separator."
        )


def _ends(separator: str) -> tuple[str, str]:
    """Patterns for the characters that end a cell, and for the spaces around its quotes."""
    return re.escape(separator) + r"\n", "" if separator == " " else " *"


def _lines(block: str, separator: str, keeps_quotes: bool = False) -> Iterator[tuple[Line, int]]:
    """Each line's cells, however many, and the place of its end."""
    (end, pad), cells = _ends(separator), []
    for found in re.finditer(f"{pad}(?:({_QUOTED}){pad}|([^{end}]*))([{end}])", block):
        quoted, cell, last = found.groups()
        if quoted:
            cell = quoted if keeps_quotes else quoted[1:-1].replace('""', '"')
        cells.append(cell.strip(_SPACES))
        if last == "\n":
            yield tuple(cells), found.end()
            cells = []


def _sure_rows(block: str) -> int:
    """The lines that start outside quotes, with a letter, a digit, a sign or a quoted one."""
    data = np.frombuffer(f"\n{block}\n".encode(), np.uint8)
    starts = np.flatnonzero(data[:-2] == ord("\n")) + 1
    if '"' in block:
        starts = starts[np.searchsorted(np.flatnonzero(data == ord('"')), starts) % 2 == 0]
        starts += data[starts] == ord('"')
    return int(np.count_nonzero(_STARTS_A_CELL[data[starts]]))


def _top(block: str, separator: str) -> list[tuple[Line, int]]:
    """The first lines that are not blank."""
    top, cells = [], 0
    for line, end in _lines(block, separator):
        top += [(line, end)] * any(line)
        cells += len(line) * any(line)
        if len(top) >= (_FEWEST_TOP_LINES if cells > _TOP_CELLS else _TOP_LINES):
            break
    return top


def _usual_width(lines: list[Line]) -> tuple[int, int]:
    """The number of fields in the lines that hold most of the cells, and a count of those lines."""
    counts = Counter(map(len, lines))
    return max(counts.items(), key=lambda pair: (pair[0] * pair[1], pair[1]), default=(1, 0))


def _separator(block: str) -> str:
    """The one that gives the most lines the same width."""
    head, suited = re.sub(_QUOTED, "quoted", block[:_HEAD]), dict[str, int]()
    if re.fullmatch(rf"[^{_RIVALS}\n]+\n(?:\s*[+-]?[0-9]+(?:,[0-9]+)?\n)*\s*[0-9,+-]*", head):
        return _NO_SEPARATOR  # one column, with decimal commas
    for rival in _RIVALS:
        if rival in head:
            width, count = _usual_width([line for line, _ in _top(head, rival)])
            suited |= {rival: count} if width > 1 else {}
    return max(suited, key=suited.__getitem__, default=_NO_SEPARATOR)


def _check_single_column(lines: list[str], separator: str | None) -> None:
    for line in lines:
        if re.search(f"[{_RIVALS}]", line) and not re.fullmatch(
            text.NUMBER, line.replace(",", ".")
        ):
            cause = f"at the separator {separator!r}" if separator else "whatever the separator"
            raise ValueError(
                f"The file reads as one column, {lines[0][:80]!r}, {cause}. Give every line the "
                "same number of fields. --separator names the character between them."
            )
