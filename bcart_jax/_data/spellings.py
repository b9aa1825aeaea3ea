"""The ways in which programs write one level: 10 and 10.0, True and true, and their accents."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from bcart_jax._data import text
from bcart_jax._data.vectors import Level

_DECIMAL = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def shortest_decimal(level: Level) -> str | None:
    """A plain decimal less the zeros that end its fraction. Leading zeros tell codes apart."""
    word = str(level)
    if not _DECIMAL.fullmatch(word):
        return None
    return word.rstrip("0").rstrip(".") if "." in word else word


def decimal_levels(levels: Sequence[Level]) -> dict[str, Level]:
    """The levels that are decimals, by their shortest form, unless two have the same."""
    forms = [shortest_decimal(level) for level in levels]
    counts = Counter(forms)
    pairs = zip(forms, levels, strict=True)
    return {form: level for form, level in pairs if form and counts[form] == 1}


def are_booleans(levels: Sequence[Level]) -> bool:
    """Whether the levels are false and true, as booleans or in one spelling each."""
    words = [str(level).lower() for level in levels]
    return set(words) <= {"false", "true"} and len(set(words)) == len(words)


def are_numbers(levels: Sequence[Level]) -> bool:
    return not any(isinstance(level, str | bool) for level in levels)


def accent_forms(level: str) -> list[str]:
    """With its accents joined to their letters, and apart from them as macOS stores them."""
    return [unicodedata.normalize("NFC", level), unicodedata.normalize("NFD", level)]


def in_every_form(chosen: Sequence[Level], levels: Sequence[Level]) -> list[str]:
    """As text, with accents either way, but for a form that is another of the `levels`."""
    others = {*levels} - {*chosen}
    forms = (form for level in map(str, chosen) for form in (level, *accent_forms(level)))
    return [form for form in dict.fromkeys(forms) if form not in others]


def with_one_accent(labels: Sequence[Level]) -> list[Level]:
    """Each label with joined accents. One in neither usual form stays, unless it has a twin."""
    joined = list(map(_joined, labels))
    counts = Counter(joined)
    return [
        form if form == label or counts[form] > 1 or label in accent_forms(str(label)) else label
        for label, form in zip(labels, joined, strict=True)
    ]


def _joined(label: Level) -> Level:
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


def find_levels(levels: Sequence[Level], labels: Sequence[Level]) -> list[int]:
    """Each label's index among the levels, or -1."""
    if are_booleans(levels):
        levels, labels = list(map(text.as_boolean, levels)), list(map(text.as_boolean, labels))
    elif are_numbers(levels):
        labels = list(map(text.as_number, labels))
    # A file gives the level 7 as "7", and a frame may give the level "7" as 7.
    known: dict[Level | None, int] = {str(level): i for i, level in enumerate(levels)}
    known |= {level: i for i, level in enumerate(levels)}
    known = {form: known[level] for form, level in decimal_levels(levels).items()} | known
    known = {_joined(level): i for i, level in enumerate(levels)} | known
    forms = (lambda label: label), str, shortest_decimal, _joined
    return [
        next((known[key] for form in forms if (key := form(label)) in known), -1)
        for label in labels
    ]
