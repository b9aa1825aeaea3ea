"""A file's column names, and signs that its first line is not a header."""

import re
from collections.abc import Sequence

from bcart_jax._data import text
from bcart_jax._data.date_forms import DATE_LIKE
from bcart_jax._data.tables import check_distinct_names
from bcart_jax._errors import listing
from bcart_jax._notices import notify

Line = tuple[str, ...]


def numbered_names(width: int) -> list[str]:
    return [f"column{position + 1}" for position in range(width)]


def column_names(header: Line, below: Sequence[Line]) -> list[str]:
    given = [name for name in header if name]
    if len(header) > 2 and (len(given) == 1 or (2 * len(given) <= len(header) and not header[-1])):
        raise ValueError(
            f"The first line, {given[0]!r}, is mostly empty, like a title. Use --skip N to pass "
            "over the lines above the header, or remove the empty columns."
        )
    names = [
        name or stand_in for name, stand_in in zip(header, numbered_names(len(header)), strict=True)
    ]
    if _looks_like_data(header, below):
        problem = (
            f"The column names look like data: {listing(given)}. If the file has no header line, "
            "use --no-header, or its first row is lost."
        )
        if len(set(names)) < len(names):
            raise ValueError(problem)
        notify(problem)
    check_distinct_names(names)
    return names


def _looks_like_data(header: Line, below: Sequence[Line]) -> bool:
    """Whether half of its cells are numbers, dates, or words that recur in their own columns."""
    if [name for name in header if name][:3] == ["0", "1", "2"]:  # as pandas names an array's
        return False
    signs = [
        bool(re.fullmatch(text.NUMBER, name) or DATE_LIKE.fullmatch(name))
        or any(line[position] == name for line in below)
        for position, name in enumerate(header)
        if name
    ]
    return 2 * sum(signs) >= len(signs)
