"""What was learnt about one column: how its values become codes, and its cuts become values."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bcart_jax._data import text, times
from bcart_jax._data.cuts import Edge, count_edges_below
from bcart_jax._data.limits import MISSING
from bcart_jax._data.spellings import find_levels
from bcart_jax._data.vectors import LABELLED, Level, Vector
from bcart_jax._errors import listing
from bcart_jax._notices import notify

Terms = tuple[tuple[str, float], ...]  # (a column's name, its coefficient)

_PARSERS = {
    "number": text.parse_numbers,
    "datetime": text.parse_times,
    "time": text.parse_times,
    "duration": text.parse_durations,
}


@dataclass(frozen=True)
class Column:
    """One predictor.

    `kind` is number, datetime, duration, time, boolean or ordinal (all ordered), category, or
    unused (all missing, or an id: every code is 0). `edges` holds the cuts as exact numbers: the
    value, its nanoseconds, or the index in `levels` of the last level that goes left.
    The kind combination is no column of the user's, but the sum of its `terms`.
    """

    name: str
    kind: str
    has_missing: bool = False
    edges: tuple[Edge, ...] = ()
    levels: tuple[Level, ...] = ()
    timezone: str | None = None
    terms: Terms = ()
    direction: int = 0  # 1 if a tree's last output never falls with it, and -1 if it never rises
    zero_or_one: bool = field(default=False, compare=False)  # the only numbers that training saw
    is_withheld: bool = False  # by a file, which has only stand-ins for its levels

    @property
    def categorical(self) -> bool:
        return self.kind == "category"

    @property
    def is_numeric(self) -> bool:
        return self.kind == "number"

    @property
    def n_bins(self) -> int:
        return len(self.levels) if self.categorical else len(self.edges) + 1

    @property
    def cuts(self) -> tuple[Any, ...]:
        return tuple(map(self.cut_value, range(len(self.edges))))

    def cut_value(self, cut: int) -> Any:
        """The value `v` for which `x <= v` exactly when `code <= cut`."""
        edge = self.edges[cut]
        if self.kind in times.KINDS:
            return times.value(self.kind, int(edge), self.timezone)
        return self.levels[int(edge)] if self.levels else edge

    def cut_text(self, cut: int) -> str:
        if self.kind in times.KINDS:
            return times.text(self.kind, int(self.edges[cut]), self.timezone)
        shown = str(self.cut_value(cut))
        return shown.removesuffix(".0") if self.is_numeric or self.terms else shown

    def cut_json(self, cut: int) -> Level:
        """A number, a level, or the text of a time."""
        if self.kind in times.KINDS or self.edges[cut] == -math.inf:
            return self.cut_text(cut)
        return self.cut_value(cut)

    def check_can_split(self) -> None:
        if self.is_withheld:
            raise ValueError(
                f"This tree splits on {self.name!r}, whose levels the file left out, since the "
                "model's own tree does not need them. Fit again, and use it without saving it."
            )

    def encode(self, vector: Vector) -> np.ndarray:
        if self.kind == "unused" or self.is_withheld or vector.missing.all():
            return np.full(len(vector.values), 0 if self.kind == "unused" else MISSING, np.uint16)
        vector = vector if self.terms else self.conform(vector)
        codes = vector.values if self.categorical else count_edges_below(self.edges, vector)
        codes = codes.astype(np.uint16, copy=self.categorical)
        codes[vector.missing] = MISSING
        return codes

    def conform(self, vector: Vector) -> Vector:
        """New values in this column's kind; labels become indices into `levels`."""
        if self.levels:
            return self._level_indices(vector.labelled())
        if vector.kind in LABELLED:
            vector = self._parse(vector)
        if vector.missing.all():
            return vector
        if vector.kind != self.kind and (vector.kind, self.kind) != ("boolean", "number"):
            raise ValueError(
                f"Column {self.name!r} held {self.kind} values in training, but now holds "
                f"{vector.kind} values. Convert it."
            )
        if (vector.timezone is None) != (self.timezone is None):
            raise ValueError(
                f"Column {self.name!r} had {'a' if self.timezone else 'no'} time zone in "
                "training, and new values must match. Convert them, as with tz_localize."
            )
        return vector

    def _parse(self, vector: Vector) -> Vector:
        parsed = _PARSERS[self.kind](vector)
        if parsed is None:
            problem = text.number_problem if self.is_numeric else text.date_problem
            raise ValueError(
                f"Column {self.name!r} held {self.kind} values in training, but {problem(vector)}"
            )
        return parsed

    def _level_indices(self, vector: Vector) -> Vector:
        index = np.array(find_levels(self.levels, vector.labels), np.int32)[vector.values]
        unseen = (index < 0) & ~vector.missing
        if unseen.any():
            labels = listing(vector.labels[i] for i in np.unique(vector.values[unseen]))
            notify(
                f"Column {self.name!r} has levels not seen in training, which are treated as "
                f"missing: {labels}."
            )
        return replace(vector, values=index, missing=vector.missing | unseen, tick=1)
