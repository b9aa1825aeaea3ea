"""What a row must satisfy to take one branch, in the user's terms."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bcart_jax._data import Column
from bcart_jax._tree.rules import Rule, bin_codes, goes_left


@dataclass(frozen=True)
class Condition:
    """The values of one column that take a branch. `str` gives it in words."""

    column: Column
    levels: tuple[Any, ...] | None  # those that can arrive and take it, if the column has levels
    above: int | None  # an ordered column's bounds, as indices of its cuts
    at_most: int | None
    present: bool  # whether any value that is not missing takes it
    missing: bool  # whether missing values arrive and take it
    only_missingness: bool  # whether the split asks no more than "missing or not"

    def __str__(self) -> str:
        name = plain(self.column.name)
        if self.only_missingness or not self.present:
            name = f"({name})" if self.column.terms else name
            return f"{name} is {'not ' * self.present}missing"
        return self._comparison(name) + " or missing" * (self.missing and self.column.has_missing)

    def _comparison(self, name: str) -> str:
        if self.levels is not None and self.column.kind != "ordinal":
            shown = [plain(level) for level in self.levels]
            return (
                f"{name} = {shown[0]}" if len(shown) == 1 else f"{name} in {{{', '.join(shown)}}}"
            )
        above, at_most = (
            None if cut is None else plain(self.column.cut_text(cut))
            for cut in (self.above, self.at_most)
        )
        if at_most is None:
            return f"{name} > {above}"
        return f"{name} <= {at_most}" if above is None else f"{above} < {name} <= {at_most}"

    def after(self, earlier: "Condition") -> "Condition":
        """This and an earlier one on the same column and path, as one."""
        above = max((c.above for c in (self, earlier) if c.above is not None), default=None)
        at_most = min((c.at_most for c in (self, earlier) if c.at_most is not None), default=None)
        only_missingness = self.only_missingness and earlier.only_missingness
        return replace(self, above=above, at_most=at_most, only_missingness=only_missingness)

    def to_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"column": self.column.name, "text": str(self)}
        if self.column.terms:
            found["terms"] = dict(self.column.terms)
        if self.levels is not None:
            found["levels"] = list(self.levels)
        else:
            bounds = {"above": self.above, "at_most": self.at_most}
            found |= {k: self.column.cut_json(v) for k, v in bounds.items() if v is not None}
        return found | {"present": self.present, "missing": self.missing}

    def as_split(self) -> list[Any]:
        """For a left branch: the column, its cut or levels, and any learned side for missing."""
        rule: Any = None if self.at_most is None else self.column.cut_json(self.at_most)
        if self.column.categorical:
            rule = list(self.levels or ())
        side = [f"missing {'left' if self.missing else 'right'}"] * self.column.has_missing
        return [self.column.name, rule, *side]


def all_of(conditions: Iterable[object]) -> str:
    """A path's conditions as one rule."""
    parts = [str(condition) for condition in conditions]
    if len(parts) > 1:
        parts = [f"({part})" if part.endswith(" or missing") else part for part in parts]
    return " and ".join(parts) or "every row"


def bins_going_left(column: Column, rule: Rule) -> np.ndarray:
    """A flag for each bin of the column, and a last one for missing values."""
    return goes_left(rule, bin_codes(column.n_bins))


def condition_of(column: Column, takes: np.ndarray, arrives: np.ndarray) -> Condition:
    """From flags like those of `bins_going_left`: for the branch, and for the path to its split."""
    both = takes & arrives
    bins = np.flatnonzero(takes[:-1])
    present = bool(both[:-1].any())
    above = at_most = levels = None
    if len(bins) and not column.categorical:
        above = int(bins[0]) - 1 if bins[0] > 0 else None
        at_most = int(bins[-1]) if bins[-1] < column.n_bins - 1 else None
    if column.levels:
        level_bins = np.arange(len(column.levels))
        if not column.categorical:
            level_bins = np.searchsorted(column.edges, level_bins)
        levels = tuple(column.levels[level] for level in np.flatnonzero(both[level_bins]))
    only_missingness = not present or np.array_equal(both[:-1], arrives[:-1])
    return Condition(column, levels, above, at_most, present, bool(both[-1]), only_missingness)


def plain(label: Any) -> str:
    """A name or level as it is, or quoted where it would be lost or misread in a rule."""
    text = str(label)
    if text.isprintable() and not re.search(r'^$|^["\s]|\s$|[,{}]| (and|or) ', text):
        return text
    return json.dumps(text, ensure_ascii=not text.isprintable())
