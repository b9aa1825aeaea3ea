"""Warnings about training data that can be fitted, but probably not as its owner meant."""

import re
from collections.abc import Sequence

import numpy as np

from bcart_jax._data.retyped import folded_label
from bcart_jax._data.spellings import shortest_decimal
from bcart_jax._data.vectors import Level, Vector
from bcart_jax._notices import notify

_FEWEST_NUMBERED_ROWS = 20
_FIRST_ROWS = 1000
_INDEX_NAME = re.compile(r"Unnamed: 0(?:\.\d+)?|__index_level_0__|\.\.\.1|rownames")
_ID_NAME = re.compile(r"(?i:(?:.*[\W_])?(?:id|idx|row)|id[\W_].*|#|index|level_0)|.*[a-z](?:Id|ID)")
_COUNTER_NAME = re.compile(
    r"(?i:(?:.*[\W_])?(?:index|key|no|nr|num|number|obs)\.?)|.*[a-z](?:No|Number)"
)
_FEWEST_CODED_ROWS, _FEWEST_OTHER_VALUES = 5, 10
_FAR = 3  # times the range of the other values
_USUAL_CODE = re.compile(r"-1|-?9+[789]|-9")


def only_numbers_the_rows(vector: Vector) -> bool:
    """Whole numbers that are named as an index, or are distinct and named like an id.

    Under another name a count may be a time or a dose, so it is only pointed out.
    """
    name, values, first = vector.name, vector.values, vector.values[:_FIRST_ROWS]
    if len(values) < _FEWEST_NUMBERED_ROWS or vector.missing.any():
        return False
    if not ((np.abs(first) < 2**64).all() and (first % 1 == 0).all()):
        return False
    is_id, is_counter = bool(_ID_NAME.fullmatch(name)), bool(_COUNTER_NAME.fullmatch(name))
    if not _INDEX_NAME.fullmatch(name):
        counts_up = values.dtype.kind in "iu" or is_counter
        counts_up = counts_up and float(values.max()) - float(values.min()) < len(values)
        if not (counts_up or is_id or is_counter) or _has_repeats(first) or _has_repeats(values):
            return False
        if not (is_id or (is_counter and counts_up)):
            notify(
                f"Column {name!r} seems only to number the rows, and is used as a predictor. "
                "Unless its order means something, leave it out of X, or use --drop COLUMN."
            )
            return False
    notify(f"Column {name!r} is left out: it only numbers the rows. To use it, rename it.")
    return True


def _has_repeats(values: np.ndarray) -> bool:
    values = np.sort(values)
    return bool((values[1:] == values[:-1]).any())


def warn_of_a_missing_code(name: str, values: np.ndarray) -> None:
    """A much repeated target at either end, far from the others or written as such codes are."""
    for end in {float(values.min()), float(values.max())} - {0}:
        if (count := np.count_nonzero(values == end)) < _FEWEST_CODED_ROWS:
            continue
        if len(np.unique((others := values[values != end])[:_FIRST_ROWS])) < _FEWEST_OTHER_VALUES:
            continue
        low, high = float(others.min()), float(others.max())
        gap, is_usual = max(low - end, end - high), _USUAL_CODE.fullmatch(f"{end:g}")
        if gap > _FAR * (high - low) or (
            is_usual and (end < -1 < 0 <= low or gap > (high - low) / 4)
        ):
            notify(
                f"The target {name!r} is {end:.15g} in {count:,} rows, and from {low:.6g} to "
                f"{high:.6g} in all the others. If that is a code for missing, leave those rows "
                f"out, as --missing={end:.15g} --drop-missing-target does."
            )


def warn_of_two_spellings(name: str, levels: Sequence[Level], declared: bool) -> None:
    """Naming a column as categorical vouches for its words, but not for 10 beside 10.0."""
    seen: dict[str, Level] = {}
    for level in levels:
        plain = word = str(level)
        if re.fullmatch(r"-?\d+\.0+", word):
            plain = shortest_decimal(word) or word
        elif not declared:
            plain = folded_label(word)
        if (first := seen.setdefault(plain, level)) != level:
            remedy = " If not, --categorical COLUMN (`categorical` in Python) ends this warning."
            notify(
                f"Column {name!r} has the levels {first!a} and {level!a}, which are kept apart. If "
                f"they are one, spell them alike.{remedy * (not declared)}"
            )
            return
