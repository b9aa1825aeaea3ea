"""One tree's nodes in the user's terms, numbered depth first as scikit-learn numbers them."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bcart_jax._fitted.conditions import Condition, bins_going_left, condition_of, plain
from bcart_jax._fitted.domain import Domain
from bcart_jax._fitted.events import class_rows, event_name, event_of
from bcart_jax._formatting import probability, quantity, rate
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._tree.rules import Rule

_DIGITS = 4


@dataclass(frozen=True)
class Node:
    id: int  # its index in `FittedTree.nodes`, and what `apply` returns
    position: int  # the root is 1, and the children of i are 2i and 2i + 1
    depth: int
    parent: int | None
    children: tuple[int, ...]
    condition: Condition | None  # what brings a row here from the parent
    column: str | None  # the column on which it splits
    rows: float  # of training
    value: tuple[float, ...] | None  # the mean or class probabilities, if leaves are constant
    prediction: Any  # the mean, or the likeliest or cheapest class, if leaves are constant
    formula: Formula | None  # the prediction of a leaf model that is not constant, if it has one
    label: str  # the prediction in words
    events: float | None = None  # the training rows of the event, if the tree has one
    event_name: str = ""
    rate: float | None = None  # the event's share of those rows, by any weights but the classes'

    @property
    def is_leaf(self) -> bool:
        return not self.children

    @property
    def tally(self) -> str:
        """Its rows and the event's rate, in words."""
        share = "" if self.rate is None else f", {rate(self.rate)} {self.event_name}"
        return counted(self.rows) + share


def path_to(nodes: Sequence[Node], node: int) -> list[Condition]:
    """What brings a row there from the root, with each column once."""
    condition, parent = nodes[node].condition, nodes[node].parent
    if condition is None or parent is None:
        return []
    path = {earlier.column.name: earlier for earlier in path_to(nodes, parent)}
    name = condition.column.name
    return list((path | {name: condition.after(path.get(name, condition))}).values())


def list_nodes(
    domain: Domain,
    splits: Mapping[int, Rule],
    merged: Collection[int],
    sums: Mapping[int, np.ndarray],
    rows_by_class: np.ndarray,
) -> list[Node]:
    """From the rules and the sums under every node, by position, and its rows, in that order."""
    columns = domain.schema.columns
    table = np.column_stack(list(sums.values()))
    predictions = dict(zip(sums, _predictions(domain, table), strict=True))
    tallies = dict(
        zip(sums, _tallies(domain, table, rows_by_class, list(sums).index(1)), strict=True)
    )
    nodes: list[Node] = []

    def branches(position: int, takes: Any = True) -> Iterator[tuple[int, np.ndarray]]:
        left = bins_going_left(columns[splits[position].column], splits[position])
        for child, side in ((2 * position, left), (2 * position + 1, ~left)):
            if child in merged:
                yield from branches(child, takes & side)
            else:
                yield child, takes & side

    def visit(
        position: int, parent: Node | None, condition: Condition | None, path: dict[int, np.ndarray]
    ) -> int:
        depth, above = (0, None) if parent is None else (parent.depth + 1, parent.id)
        rows, *of_event = tallies[position]
        place = len(nodes), position, depth, above, (), condition, None
        node = Node(*place, rows, *predictions[position], *of_event)
        nodes.append(node)
        if position in splits:
            index = int(splits[position].column)
            column = columns[index]
            arrives = path.get(index, np.ones(column.n_bins + 1, bool))
            children = tuple(
                visit(child, node, condition_of(column, to, arrives), path | {index: to & arrives})
                for child, to in branches(position)
            )
            nodes[node.id] = replace(node, children=children, column=column.name)
        return node.id

    visit(1, None, None, {})
    return nodes


def _tallies(domain: Domain, sums: np.ndarray, by_class: np.ndarray, root: int) -> list[Any]:
    """For each of `sums[statistic, node]`: the rows, and any event's rows, name and rate."""
    rows, counts = by_class.sum(axis=0).tolist(), class_rows(domain, sums)
    if counts is None or (event := event_of(domain, counts[:, root])) is None:
        return [(own,) for own in rows]
    names, totals = [event_name(domain, event)] * len(rows), counts.sum(axis=0)
    rates = counts[event] / np.where(totals > 0, totals, 1)
    return [*zip(rows, by_class[event].tolist(), names, rates.tolist(), strict=True)]


def _predictions(domain: Domain, sums: np.ndarray) -> Iterator[tuple[Any, Any, Any, str]]:
    """The value, prediction, formula and label for each of `sums[statistic, node]`."""
    leaf, classes = domain.leaf, domain.classes
    parameters = leaf.parameters(sums)
    if not leaf.is_constant:
        for own in parameters.T:
            yield None, None, leaf.formula(own), leaf.describe(own) or f"a {leaf.kind} model"
        return
    values = leaf.predict(parameters, None).T
    digits = _digits(values[:, 0])
    for value, own in zip(values.tolist(), parameters.T, strict=True):
        if classes is None:
            prediction, label = value[0], _number(value[0], digits)
        else:
            chosen = domain.decision.choose(np.array(value))
            prediction = classes.tolist()[chosen]
            label = f"{plain(classes[chosen])} ({probability(value[chosen])})"
        yield tuple(value), prediction, None, leaf.describe(own) or label


def _digits(values: np.ndarray) -> int:
    """Enough to tell the nodes apart, however large the part that they share."""
    size = float(np.abs(values).max())
    spread = float(np.ptp(values / size)) if size else 0.0
    return min(15, _DIGITS + max(0, round(-math.log10(spread)))) if spread > 0 else _DIGITS + 2


def _number(value: float, digits: int) -> str:
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:.{digits}g}"


def whole_if_possible(rows: float) -> int | float:
    return round(rows) if abs(rows - round(rows)) < 1e-6 <= rows or rows == 0 else float(rows)


def counted(rows: float) -> str:
    count = whole_if_possible(rows)
    shown = f"{count:,}" if isinstance(count, int) else quantity(count)
    return f"{shown} row{'s' * (count != 1)}"
