"""The words for a tree's nodes: as it prints them, or for a reader who does not know the table."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bcart_jax._data import Column, spellings, text
from bcart_jax._errors import suggest
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._fitted.conditions import Condition, all_of, plain
from bcart_jax._fitted.events import event_name
from bcart_jax._fitted.nodes import Node, counted, path_to
from bcart_jax._formatting import percent, quantity, rate
from bcart_jax._present.nodes import figures_of

_FORMAT = re.compile(r"(?P<sign>\+?)(?P<commas>,?)(?:\.(?P<digits>\d{1,2}))?(?P<kind>[dfeg%]?)")
_CURRENCIES = "$€£¥₹₩"
_LONGEST_LIST = 3  # of levels, on the longer side of a split
_LONGEST_TEXT = 60  # of a list that is written out in a rule
_MOST_DIGITS = 18
_SHARES_TO_A_LINE = 28  # letters
_MOST_SHARES = 12  # in a node's box. Its table has them all.


class Wording:
    """In the table's own terms."""

    def name(self, name: str) -> str:
        return plain(name)

    def number(self, name: str, value: float, usual: str, exact: bool = False) -> str:
        return usual

    def condition(self, tree: FittedTree, node: Node, alone: bool = False) -> str:
        return str(node.condition)

    def is_answer(self, node: Node) -> bool:
        return False

    def rule(self, tree: FittedTree, node: int) -> str:
        return tree.rule_of(node)

    def prediction(self, tree: FittedTree, node: Node) -> str:
        return node.label

    def event(self, tree: FittedTree) -> str:
        return tree.nodes[0].event_name

    def value(self, tree: FittedTree, value: float, usual: str) -> str:
        """On the scale of the leaves' values."""
        return usual

    def figure(self, tree: FittedTree, node: Node, value: float) -> str:
        """The node's value. A label that is a number has the digits that tell the nodes apart."""
        is_bare = re.fullmatch(text.NUMBER, node.label)
        shown = quantity(float(node.label), 15) if is_bare else quantity(value, 3)
        return self.value(tree, value, shown)

    def facts(self, tree: FittedTree, node: Node) -> dict[str, str]:
        """What the leaf model tallies in it, by name."""
        target, found = tree.domain.target_name, {}
        for name, values in figures_of(tree).facts.items():
            value = values[node.id]
            shown = quantity(value, 4) if tree.domain.classes is None else rate(value)
            if name in ("total", "actual", "expected") and tree.domain.classes is None:
                shown = self.number(target, value, shown)
            found[f"total {self.name(target)}" if name == "total" else name] = shown
        return found

    def class_shares(self, tree: FittedTree, node: Node) -> dict[str, float]:
        """By class in words, if there are more than two."""
        counts, classes = figures_of(tree).class_rows, tree.domain.classes
        if counts is None or classes is None:
            return {}
        shares = counts[:, node.id] / counts[:, node.id].sum()
        return dict(zip(map(plain, classes), shares.tolist(), strict=True))

    def node(self, tree: FittedTree, node: Node) -> list[str]:
        """What leads to it, its value if it has one, and any notes."""
        rule = self.condition(tree, node) if node.condition else f"all {counted(node.rows)}"
        notes = [f"node {node.id}" + f", {counted(node.rows)}" * bool(node.condition)]
        figures = figures_of(tree)
        notes += (f"{name} {shown}" for name, shown in self.facts(tree, node).items())
        notes += _in_lines(self.class_shares(tree, node))
        if figures.ratios is not None and node.condition:
            notes.append(f"{figures.ratios[node.id]:.2f} times the whole")
        if node.rate is not None:
            label = [f"predicts {plain(node.prediction)}"] * node.is_leaf
            return [rule, f"{rate(node.rate)} {self.event(tree)}", *notes, *label]
        has_value = node.is_leaf or tree.domain.leaf.has_one_value or tree.domain.leaf.baseline_name
        return [rule, self.prediction(tree, node) if has_value else "", *notes]


@dataclass(frozen=True)
class ReaderWording(Wording):
    """Each mapping is by the name of a column or of the target."""

    labels: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    formats: Mapping[str, str] = field(default_factory=dict)
    # By the column and its levels in words: the number of each long list that has been shown.
    groups: dict[tuple[str, str], int] = field(default_factory=dict, init=False)

    def check(self, domain: Domain) -> None:
        names = [*domain.schema.names, domain.target_name]
        for setting in "labels", "units", "formats":
            given = getattr(self, setting)
            if not isinstance(given, Mapping) or not all(
                isinstance(value, str) for value in given.values()
            ):
                raise ValueError(f"{setting} must map the names of columns to text: {given!r}.")
            for name in given:
                if name not in names:
                    raise ValueError(f"{setting} names no column: {name!r}.{suggest(name, names)}")
        for name, form in self.formats.items():
            if not _FORMAT.fullmatch(form):
                raise ValueError(
                    f'The format of {name!r} must be like ",.0f", ".2f" or ".1%", not {form!r}. A '
                    "sign such as $ is a unit."
                )

    def name(self, name: str) -> str:
        return self.labels.get(name, name)

    def number(self, name: str, value: float, usual: str, exact: bool = False) -> str:
        """In that column's format and unit. A cut is `exact`: it gets the digits that it needs."""
        shown = usual
        if found := _FORMAT.fullmatch(self.formats.get(name, "none")):
            kind = {"d": "f", "": "g" if found["digits"] else "f"}.get(found["kind"], found["kind"])
            sign, commas = found["sign"], found["commas"]
            for digits in range(int(found["digits"] or 0), _MOST_DIGITS):
                shown = f"{value:{sign}z{commas}.{digits}{kind}}"
                read = float(shown.replace(",", "").replace("%", "e-2"))
                if not exact or read == value:
                    break
            else:
                shown = usual
        return self._with_unit(name, shown)

    def _with_unit(self, name: str, shown: str) -> str:
        unit = self.units.get(name, "")
        if unit and unit[-1] in _CURRENCIES:
            return f"-{unit}{shown[1:]}" if shown[0] == "-" else unit + shown
        return f"{shown}{' ' * (unit not in ('', '%'))}{unit}".replace("%%", "%")

    def condition(self, tree: FittedTree, node: Node, alone: bool = False) -> str:
        """If it stands `alone`, without the other branch, the shorter list of levels is given."""
        assert node.condition is not None and node.parent is not None
        branches = [tree.nodes[child].condition for child in tree.nodes[node.parent].children]
        others = [each for each in branches if each and each is not node.condition]
        longest = max(reversed(branches), key=lambda each: len((each and each.levels) or ()))
        if node.condition is not longest or len(longest.levels or ()) <= _LONGEST_LIST:
            return self._in_words(node.condition, "")
        return self._in_words(*((others[0], "") if alone else (node.condition, "all others")))

    def is_answer(self, node: Node) -> bool:
        """Whether its condition reads as yes or no."""
        return node.condition is not None and _yes_or_no(node.condition) is not None

    def rule(self, tree: FittedTree, node: int) -> str:
        """The whole path. It stands alone, so a long list of levels says which it lacks."""
        parts = []
        for condition in path_to(tree.nodes, node):
            own = condition.levels or ()
            column, rest = condition.column, ""
            others = [level for level in column.levels if level not in own]
            is_long = len(own) > max(_LONGEST_LIST, len(others)) or self._is_group(column, others)
            if column.categorical and others and is_long and not self._is_group(column, own):
                rest = f"all but {self._listed(column, others)}"
            parts.append(self._in_words(condition, rest))
        return all_of(parts)

    def prediction(self, tree: FittedTree, node: Node) -> str:
        figures, name = figures_of(tree), tree.domain.leaf.value_name
        if figures.values is None:
            return (
                node.label if figures.class_rows is None else f"predicts {plain(node.prediction)}"
            )
        return f"{name}: " * (name != "mean") + self.figure(tree, node, figures.values[node.id])

    def value(self, tree: FittedTree, value: float, usual: str) -> str:
        """A rate has the target's unit but not its size, and a ratio has neither."""
        leaf, name = tree.domain.leaf, tree.domain.target_name
        if leaf.variance_power and not leaf.is_constant:
            return usual if leaf.baseline_name else self._with_unit(name, usual)
        return self.number(name, value, usual)

    def event(self, tree: FittedTree) -> str:
        if tree.event is None:
            return ""
        return event_name(tree.domain, tree.event, self.labels.get(tree.domain.target_name))

    def _in_words(self, condition: Condition, rest: str) -> str:
        column, name = condition.column, self.name(condition.column.name)
        if condition.only_missingness or not condition.present:
            return f"{name} is {'not ' * condition.present}missing"
        if (answer := _yes_or_no(condition)) is not None:
            words = f"{name}: {answer}"
        elif column.categorical:
            words = f"{name}: {rest or self._listed(column, condition.levels or ())}"
        else:
            above, at_most = (self._cut(column, c) for c in (condition.above, condition.at_most))
            words = f"{above} < {name}" if above and at_most else name
            words += f" ≤ {at_most}" if at_most else f" > {above}"
        return words + " or missing" * (condition.missing and column.has_missing)

    def _listed(self, column: Column, levels: Sequence[Any]) -> str:
        """A long list gets a number, and the page gives it once."""
        words = ", ".join(map(plain, levels))
        if len(words) <= _LONGEST_TEXT or len(levels) <= _LONGEST_LIST:
            return words if len(levels) == 1 else f"{{{words}}}"
        return f"group {self.groups.setdefault((column.name, words), len(self.groups) + 1)}"

    def _is_group(self, column: Column, levels: Sequence[Any]) -> bool:
        return (column.name, ", ".join(map(plain, levels))) in self.groups

    def _cut(self, column: Column, cut: int | None) -> str:
        if cut is None:
            return ""
        if column.is_numeric:
            return self.number(column.name, column.edges[cut], column.cut_text(cut), exact=True)
        return plain(column.cut_text(cut))


def _in_lines(shares: Mapping[str, float]) -> list[str]:
    """Several short ones share a line."""
    largest = sorted(shares, key=shares.__getitem__)[-_MOST_SHARES:]
    items = [f"{name} {percent(share)}" for name, share in shares.items() if name in largest]
    lines: list[str] = []
    for item in items + [f"and {len(shares) - len(items)} more"] * (len(items) < len(shares)):
        if lines and len(lines[-1]) + len(item) < _SHARES_TO_A_LINE:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return lines


def _yes_or_no(condition: Condition) -> str | None:
    column, levels = condition.column, condition.levels
    if column.zero_or_one:
        cut = condition.at_most if condition.above is None else condition.above
        is_between = cut is not None and 0 <= column.edges[cut] < 1
        return ("no" if condition.above is None else "yes") if is_between else None
    words: Any = [str(level) for level in column.levels]
    if levels and len(levels) == 1 and (words == ["0", "1"] or spellings.are_booleans(words)):
        return "yes" if text.as_boolean(levels[0]) else "no"
    return None
