"""A result is told once, as an account, which is rendered as text, as plain values and as HTML."""

import functools
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.exports import text_lines
from bcart_jax._fitted.nodes import counted
from bcart_jax._formatting import for_json, leaves_in_words, percent, quantity, rate, wrapped
from bcart_jax._notices import labelled

if TYPE_CHECKING:
    import jinja2

Cells = Mapping[str, str]  # by heading
Number = Callable[[float, float], str]  # from a value, and the size of its uncertainty
_WIDEST_LABEL = 40


class Headline(str):
    """What a result comes to."""


class Notice(str):
    """What the user must know before trusting it."""


class Share(str):
    """A percentage, which a page draws as a bar too."""

    share: float

    @classmethod
    def of(cls, share: float, words: str = "") -> Self:
        cell = cls(words or percent(share))
        cell.share = share
        return cell


@dataclass(frozen=True)
class Grid:
    """A table in words. Its first column names the rows."""

    rows: Sequence[Cells]
    title: str = ""
    is_matrix: bool = False  # whose columns must stay in line, even on a phone

    @property
    def headings(self) -> list[str]:
        """Of the columns that hold anything."""
        every = dict.fromkeys(heading for row in self.rows for heading in row)
        return [heading for heading in every if any(row.get(heading) for row in self.rows)]

    def __bool__(self) -> bool:
        return bool(self.headings)

    def __str__(self) -> str:
        first, *others = self.headings
        is_wide = max(len(row[first]) for row in self.rows) > _WIDEST_LABEL
        return self.aligned([*others, first] if is_wide else [first, *others])

    def aligned(self, headings: Sequence[str]) -> str:
        columns = [[name, *(row.get(name, "") for row in self.rows)] for name in headings]
        padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
        lines = ("  ".join(("", *row)).rstrip() for row in zip(*padded, strict=True))
        return "\n".join(filter(None, [wrapped(self.title), *lines]))


@dataclass(frozen=True)
class Rules:
    """A tree, a branch to a line. The notes on a split stand beside its first branch."""

    tree: FittedTree
    notes: Mapping[int, Cells] = field(default_factory=dict)
    title: str = ""
    marked: Collection[int] = ()  # nodes

    @property
    def beside(self) -> dict[int, Cells]:
        return {self.tree.nodes[at].children[0]: cells for at, cells in self.notes.items()}

    @property
    def headings(self) -> list[str]:
        return Grid(list(self.notes.values())).headings

    def __str__(self) -> str:
        lines, beside = text_lines(self.tree.nodes), self.beside
        for at in {next(iter(self.tree.nodes[at].children), at) for at in self.marked}:
            lines[at] += "  <-"
        if not self.headings:
            rules = textwrap.indent("\n".join(lines.values()), "  ")
            return "\n".join(filter(None, [wrapped(self.title), rules]))
        rows = [{"": line, **beside.get(at, {})} for at, line in lines.items()]
        return Grid(rows, self.title).aligned(["", *self.headings])


Part = str | Grid | Rules


class Account:
    """A subclass gives a `headline`, any `notices`, its `_parts` to read and its `_values`."""

    @property
    def headline(self) -> str:
        raise NotImplementedError

    @property
    def notices(self) -> list[str]:
        return []

    def _parts(self) -> Iterable[Part | None]:
        """Paragraphs, tables and trees. Empty ones are left out."""
        raise NotImplementedError

    def _values(self) -> dict[str, Any]:
        raise NotImplementedError

    def _told(self) -> list[Part]:
        headline, notices = self.headline, self.notices
        is_said = any(notice.startswith(headline) for notice in notices)
        opening = [*[Headline(headline)] * (not is_said), *map(Notice, notices)]
        return [*opening, *filter(None, self._parts())]

    def summary(self) -> dict[str, Any]:
        """Plain values, as `bcart fit --json` prints them."""
        return for_json({"headline": self.headline, "notices": self.notices, **self._values()})

    def __repr__(self) -> str:
        return "\n\n".join(map(_as_text, self._told()))

    def _repr_html_(self) -> str:
        return render("notebook.html", told=self._told())

    @classmethod
    def of(cls, result: Any) -> Self:
        """For a subclass of a result's own class: that result, now able to tell of itself."""
        return cls(**{each.name: getattr(result, each.name) for each in fields(result)})


def _as_text(part: Part) -> str:
    if isinstance(part, Notice):
        return labelled(part)
    return wrapped(part) if type(part) is str else str(part)


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(values)


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "percent": percent,
        "leaves": leaves_in_words,
        "rate": rate,
        "rows": counted,
        "quantity": quantity,
        "whole": "{:,.0f}".format,
        "kind": lambda part: type(part).__name__,
    }
    return templates
