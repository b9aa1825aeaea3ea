"""Numbers as spreadsheets and accountants write them: 1.234,5 or ($20.75) or 12%."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bcart_jax._data.text import CURRENCY, NUMBER

_MONEY = rf"(?:[A-Z]{{0,2}}{CURRENCY}|USD|EUR|GBP|CHF)"
_UNIT = r"%|\u00b0?[^\W\d_]{1,12}[23]?(?:/[^\W\d_]{1,4}[23]?)?"
_FEW_LABELS = 12  # Fewer whole numbers, such as "36 months", "(1)" or "2-", may be labels.


class Numeral(NamedTuple):
    plain: str
    currency: str
    unit: str
    is_odd_negative: bool


@functools.cache
def _pattern(mark: str) -> re.Pattern[str]:
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if mark == "." else ""
    groups = rf"[1-9][0-9]{{0,2}}(?:[{'.,'.replace(mark, '')}'\u2019 ][0-9]{{3}})+{lakhs}"
    return re.compile(
        rf"(?P<sign>[+-])?(?P<before>{_MONEY})? ?(?P<open>\()?(?P<inside>{_MONEY})?(?P<minus>-)?"
        rf"(?=[{mark}]?[0-9])(?P<whole>{groups}|[0-9]*)(?P<fraction>[{mark}][0-9]*)?"
        rf"(?P<power>[eE][+-]?[0-9]+)?(?P<last>-)? ?(?:(?P<after>{_MONEY})|(?P<unit>{_UNIT}))?"
        r"(?(open)\))"
    )


def read_numeral(word: str, mark: str) -> Numeral | None:
    word = re.sub("[\u2212\u2013]", "-", unicodedata.normalize("NFKC", word))
    if not (found := _pattern(mark).fullmatch(word)):
        is_named = re.fullmatch(NUMBER, word) and word[-1].isalpha()  # inf or nan
        return Numeral(word, "", "", False) if is_named else None
    part = found.groupdict("")
    if len(signs := part["sign"] + part["open"] + part["minus"] + part["last"]) > 1:
        return None
    digits = re.sub(r"\D", "", part["whole"]) + part["fraction"].replace(",", ".") + part["power"]
    currency = part["before"] + part["inside"] + part["after"]
    plain = "-" * (signs not in ("", "+")) + digits
    return Numeral(plain, currency, part["unit"], bool(part["open"] or part["last"]))


def plain_numbers(words: Sequence[str], mark: str | None, is_quantity: bool) -> list[str] | None:
    """Distinct words as plain numbers, if they share one unit. With no mark, a comma is unclear."""
    numerals = []
    for word in words:
        if (not mark and "," in word) or not (numeral := read_numeral(word, mark or ".")):
            return None
        numerals.append(numeral)
    plain, units = [each.plain for each in numerals], {each.unit for each in numerals}
    if len(units) > 1 or len({each.currency for each in numerals} - {""}) > 1:
        return None
    may_be_labels = units - {"", "%"} or any(each.is_odd_negative for each in numerals)
    if may_be_labels and not (is_quantity or len(words) > _FEW_LABELS or "." in "".join(plain)):
        return None
    return [f"{float(word) / 100:.15g}" for word in plain] if units == {"%"} else plain


def proven_marks(columns: Iterable[Iterable[str]]) -> set[str]:
    """The decimal marks that some number can only have, in columns that are mostly numbers."""
    marks = set()
    for column in columns:
        words = set(column) - {""}
        if any("," in word or "." in word for word in words):
            suited = [[mark for mark in ".," if read_numeral(word, mark)] for word in words]
            if 2 * sum(map(bool, suited)) >= len(words):
                marks |= {each[0] for each in suited if len(each) == 1}
    return marks
