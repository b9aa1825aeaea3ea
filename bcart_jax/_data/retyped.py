"""One label as people retype it in a file: east, East and EAST, or with a curled apostrophe."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection

import pandas as pd

from bcart_jax._data.limits import MAX_LEVELS
from bcart_jax._notices import notify

_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013\u2014\xa0", "''\"\"---- ")
_WIDE = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_FEWEST_LETTERS = 3  # With fewer different ones, case may carry meaning, as in AA and Aa.


def _as_typed(label: str) -> str:
    return unicodedata.normalize("NFC", label).translate(_STRAIGHT | _WIDE).rstrip("\0")


def folded_label(label: str) -> str:
    """The same for labels that may be one."""
    return unicodedata.normalize("NFKC", _as_typed(label)).casefold().strip().rstrip(".")


def _are_plainly_one(labels: Collection[str]) -> bool:
    if len(typed := {*map(_as_typed, labels)}) == 1:
        return True
    words = {label.removesuffix(".") for label in typed}
    lower = min(words).lower()
    is_word = len({*re.findall(r"[^\W\d_]", lower)}) >= _FEWEST_LETTERS or lower == "no"
    return is_word and words <= {lower, lower.upper(), lower.title(), lower.capitalize()}


def with_one_spelling(column: pd.Series, levels: Collection[object] = ()) -> pd.Series:
    """Such labels in the spelling of a model's `levels`, or else in their commonest."""
    is_text = pd.api.types.infer_dtype(column) in ("string", "categorical")
    if not is_text or len(counts := column.value_counts()) > 2 * MAX_LEVELS:
        return column
    alike = defaultdict(list)
    for label in dict.fromkeys([*levels, *counts.index]):
        if isinstance(label, str):
            alike[folded_label(label)].append(label)
    usual = {
        other: first
        for first, *others in alike.values()
        if others and _are_plainly_one([first, *others])
        for other in others
        if other not in levels
    }
    if not usual:
        return column
    other, first = next(iter(usual.items()))
    more = f", and {len(usual) - 1:,} more likewise" * (len(usual) > 1)
    notify(f"In column {column.name!r}, {other!a} is read as {first!a}{more}.")
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column.replace(usual)
    kept = dict.fromkeys(usual.get(label, label) for label in column.cat.categories)
    kind = pd.CategoricalDtype(list(kept), column.cat.ordered)
    return column.astype(object).replace(usual).astype(kind)
