"""Wording that error messages share."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 12


def suggest(name: object, options: Iterable[object]) -> str:
    """A sentence, with a leading space, that offers the nearest option or else lists them."""
    names = [str(option) for option in options]
    by_folded = {option.casefold(): option for option in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return f" Did you mean {by_folded[nearest[0]]!r}?"
    return f" The options are {listing(names)}." if names else ""


def listing(items: Iterable[object]) -> str:
    """The first few items, quoted, and a count of the rest."""
    shown = [repr(item) for item in items]
    rest = len(shown) - _MOST_LISTED
    return ", ".join(shown[:_MOST_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")
