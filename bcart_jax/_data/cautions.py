"""Warnings about training data that can be fitted, but probably not as its owner meant."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from bcart_jax._data.spellings import shortest_decimal
from bcart_jax._data.vectors import Level, Vector
from bcart_jax._notices import notify

_FEWEST_NUMBERED_ROWS = 20
_FIRST_ROWS = 1000
_ID_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:id|idx|index|key|no|nr|num|number|row|rownames?)\.?|unnamed: \d+|#)"
    r"|.*[a-z](?:Id|ID|No|Number)|(?i:id[\W_]).*"
)


def warn_of_row_numbers(vector: Vector) -> None:
    """Distinct whole numbers that leave no gap, or whose column is named like an id."""
    values, first = vector.values, vector.values[:_FIRST_ROWS]
    if len(values) < _FEWEST_NUMBERED_ROWS or vector.missing.any():
        return
    if not ((np.abs(first) < 2**64).all() and (first % 1 == 0).all()):
        return
    counts_up = values.dtype.kind in "iu" and int(values.max()) - int(values.min()) < len(values)
    if (counts_up or _ID_NAME.fullmatch(vector.name)) and len(np.unique(values)) == len(values):
        notify(
            f"Column {vector.name!r} seems only to number the rows, like an id, and is used as a "
            "predictor. Unless its order means something, leave it out of X, or use --drop COLUMN."
        )


def warn_of_two_spellings(name: str, levels: Sequence[Level], declared: bool) -> None:
    """Naming a column as categorical vouches for its words, but not for 10 beside 10.0."""
    seen: dict[str, Level] = {}
    for level in levels:
        plain = word = str(level)
        if re.fullmatch(r"-?\d+\.0+", word):
            plain = shortest_decimal(word) or word
        elif not declared:
            plain = unicodedata.normalize("NFKC", word).casefold().strip().rstrip(".\0")
        if (first := seen.setdefault(plain, level)) != level:
            remedy = " If not, --categorical COLUMN (`categorical` in Python) ends this warning."
            notify(
                f"Column {name!r} has the levels {first!a} and {level!a}, which are kept apart. If "
                f"they are one, spell them alike.{remedy * (not declared)}"
            )
            return
