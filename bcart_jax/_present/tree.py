"""What is said of any one tree: its leaves, its splits, and how far to rely on it."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.nodes import Node, counted
from bcart_jax._formatting import brief, quantity, rate, to_the_width
from bcart_jax._present.account import Cells, Grid, Share
from bcart_jax._present.trust import Trust, trust_in
from bcart_jax._present.wording import Wording
from bcart_jax._search.short import ShortTree
from bcart_jax._summaries.validation import Validation


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    tree: FittedTree
    name: str = "tree"  # as a validation knows it
    short: ShortTree | None = None  # if the tree is the short one
    wording: Wording = field(default_factory=Wording)
    validation: Validation | None = None

    @property
    def target(self) -> str:
        return self.wording.name(self.tree.domain.target_name)

    @property
    def event(self) -> str:
        return self.wording.event(self.tree)

    @property
    def is_validated(self) -> bool:
        return self.validation is not None and self.name in self.validation.leaves_by_tree

    @property
    def stabilities(self) -> dict[int, float]:
        return self.short.stability_by_node if self.short else {}

    @cached_property
    def trust(self) -> Trust:
        return trust_in(self.tree, self.name, self.short, self.validation)

    def number(self, value: float, width: float) -> str:
        """A share, or else a value in the target's units."""
        return rate(value) if self.tree.domain.classes is not None else self.in_units(value, width)

    def in_units(self, value: float, width: float) -> str:
        return self.wording.number(self.tree.domain.target_name, value, to_the_width(value, width))

    def rule(self, node: int) -> str:
        return self.wording.rule(self.tree, node)

    @cached_property
    def findings(self) -> list[str]:
        tree, root = self.tree, self.tree.nodes[0]
        leaves, found = [node for node in tree.nodes if node.is_leaf], []
        if root.rate is not None:
            found.append(
                f"Over all {counted(root.rows)}, the rate is {rate(root.rate)} {self.event}."
            )
        is_number = tree.domain.classes is None and root.value is not None
        if len(leaves) > 1 and (is_number or root.rate is not None):
            leaves.sort(key=lambda node: node.prediction if is_number else node.rate or 0)
            subject = f"The predicted {self.target}" if is_number else "It"
            for node, end in (leaves[-1], "highest"), (leaves[0], "lowest"):
                value = self.wording.prediction(tree, node) if is_number else rate(node.rate or 0)
                where = f"the {counted(node.rows)} where {self.rule(node.id)}"
                found.append(f"{subject} is {end}, at {value}, in {where}.")
                subject = "It"
        return [*found, *self.settings_in_words]

    @property
    def settings_in_words(self) -> list[str]:
        """What the user chose that a reader of the leaves must know."""
        domain = self.tree.domain
        said = [domain.describe_directions(self.tree.event, self.wording.name), self._costs()]
        if domain.decision.class_weights is not None:
            said.append("Class weights shaped the tree and its labels, but not the rates shown.")
        return list(filter(None, [*said, domain.leaf.note]))

    def _costs(self) -> str:
        classes, costs = self.tree.domain.classes, self.tree.domain.decision.costs
        if classes is None or costs is None:
            return ""
        if len(classes) == 2:
            event = 1 if self.tree.event is None else self.tree.event
            missed = costs[event, 1 - event] - costs[event, event]
            alarm = costs[1 - event, event] - costs[1 - event, 1 - event]
            if min(missed, alarm) > 0:
                label = plain(classes[event])
                return (
                    f"Missing a true {label} costs {quantity(missed)} and a false alarm "
                    f"{quantity(alarm)}, so a leaf predicts {label} where its probability passes "
                    f"{rate(alarm / (alarm + missed))}."
                )
        return "Each leaf predicts the class whose mistakes would cost least."

    @cached_property
    def leaves(self) -> Grid:
        nodes = [node for node in self.tree.nodes if node.is_leaf]
        own = self._event_cells() if self.tree.event is not None else self._value_cells(nodes)
        return Grid(
            [
                {"Rule": self.rule(node.id), "Leaf": str(node.id), "Rows": quantity(node.rows)}
                | cells
                for node, cells in zip(nodes, own, strict=True)
            ]
        )

    def _event_cells(self) -> list[dict[str, str]]:
        table = self.short.leaf_table if self.short else self.tree.leaf_table()
        return [
            {
                "Events": quantity(leaf.events),
                "Rate": rate(leaf.rate),
                "90% interval": self._interval(leaf.lower, leaf.upper),
                "Lift": f"{leaf.lift:.2f}",
                "Predicts": plain(leaf.prediction),
            }
            for leaf in table.itertuples()
        ]

    def _value_cells(self, nodes: list[Node]) -> list[dict[str, str]]:
        cells = [{"Prediction": self.wording.prediction(self.tree, node)} for node in nodes]
        if self.short:
            found = self.short.leaf_values
            for own, *ends, value in zip(
                cells, found.lower, found.upper, found.values, strict=True
            ):
                if not self.tree.domain.leaf.is_constant:
                    own["Mean"] = self.number(value, ends[1] - ends[0])
                own["90% interval"] = self._interval(*ends)
        return cells

    def _interval(self, lower: float, upper: float) -> str:
        ends = () if np.isnan(lower) else (lower, upper)
        return " to ".join(self.number(end, upper - lower) for end in ends)

    def notes_on(self, splits: pd.DataFrame, share: str) -> dict[int, Cells]:
        """By split: that column of the table, where nine in ten like it cut, and its twins."""
        notes: dict[int, Cells] = {}
        for node, split in splits.to_dict("index").items():
            is_answer = self.wording.is_answer(self._first_branch(node))
            ends = [
                self.wording.number(split["column"], end, brief(end))
                if type(end) is float
                else brief(end)
                for end in (split["cut_lower"], split["cut_upper"])
                if not (pd.isna(end) or isinstance(end, bool) or is_answer)
            ]
            notes[node] = {
                share.capitalize(): Share.of(split[share.rstrip("?")]),
                "Likely cut": " to ".join(dict.fromkeys(ends)),
                "Or by": ", ".join(map(self.wording.name, split.get("twins", ()))),
            }
        return notes

    @property
    def stability_notes(self) -> dict[int, Cells]:
        short = self.short
        return self.notes_on(short.splits, "stability") if short and short.resamples else {}

    @property
    def splits(self) -> Grid:
        return Grid(
            [
                {
                    "Split": self.wording.condition(self.tree, self._first_branch(at), alone=True),
                    "Rows": quantity(self.tree.nodes[at].rows),
                    **notes,
                }
                for at, notes in self.stability_notes.items()
            ]
        )

    def _first_branch(self, node: int) -> Node:
        return self.tree.nodes[self.tree.nodes[node].children[0]]
