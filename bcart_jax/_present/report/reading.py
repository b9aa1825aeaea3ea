"""What the report says of the tree that it leads with."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.nodes import counted
from bcart_jax._formatting import rate
from bcart_jax._present import validation as description
from bcart_jax._present.markup import brief
from bcart_jax._present.short import to_the_width
from bcart_jax._present.validation import Table
from bcart_jax._present.wording import ReaderWording
from bcart_jax._search.short import ShortTree
from bcart_jax._summaries.validation import Validation

_FIRM = 0.7  # a split's stability
_CLEARLY = 2  # standard errors
_AS_GOOD = 0.9  # of the best method's gain


@dataclass(frozen=True, eq=False)
class Reading:
    tree: FittedTree
    name: str  # as the validation knows it
    wording: ReaderWording
    short: ShortTree | None = None  # if the tree is the short one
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

    def number(self, value: float, width: float) -> str:
        """A share, or else a value in the target's units."""
        return rate(value) if self.tree.domain.classes is not None else self.in_units(value, width)

    def in_units(self, value: float, width: float) -> str:
        return self.wording.number(self.tree.domain.target_name, value, to_the_width(value, width))

    @cached_property
    def trust(self) -> tuple[bool, str]:
        """Whether the tree is known to predict, and one sentence on how far to rely on it."""
        if self.tree.n_leaves == 1:
            return False, "This tree has no split: it treats every row alike."
        shares = list(self.stabilities.values())
        firm = sum(share >= _FIRM for share in shares)
        splits = "its splits were not tested by resampling"
        if shares:
            count = (
                f"{firm or 'none'} of its {len(shares)} splits came back in at least {_FIRM:.0%}"
            )
            count = count if len(shares) > 1 else f"its one split came back in {shares[0]:.0%}"
            splits = f"{count} of resamples of the rows"
            if len(shares) < self.tree.n_leaves - 1:  # The user fixed the others.
                splits = splits.replace(" split", " free split", 1)
        if not self.is_validated:
            return False, self._untried(splits)
        assert self.validation is not None
        scores = self.validation.scores
        own, rows = scores.loc[self.name], description.new_rows(self.validation)
        if not own["gain"] > _CLEARLY * own["gain_error"]:
            return False, (
                f"Do not rely on this tree yet: on {rows} it did not predict clearly better than "
                "ignoring every column."
            )
        explained = scores["r2" if "r2" in scores else "gain"]
        share = explained[self.name] / explained.max()
        result = "predicted clearly better than ignoring every column"
        if share < _AS_GOOD:
            result = f"explained {share:.0%} as much as the best method tried"
        elif description.FOREST in scores.index:
            result = "predicted about as well as any method tried"
        advice = "This tree holds up"
        if not shares or firm < len(shares):
            advice = "Trust this tree's predictions more than its exact splits"
        elif share < _AS_GOOD:
            advice = "This tree holds up as a summary"
        return True, f"{advice}: on {rows} it {result}, and {splits}."

    def _untried(self, splits: str) -> str:
        held_out = self.short.sizes["held_out_loss"] if self.short else pd.Series()
        gain = 1 - held_out.get(self.tree.n_leaves, math.nan) / (held_out.get(1) or math.nan)
        if math.isnan(gain):
            return f"Treat this tree as a first draft: it was not tried on new rows, and {splits}."
        if gain <= 0:
            return (
                "Do not rely on this tree: in cross-validation it predicted no better than "
                "ignoring every column."
            )
        return (
            "Try this tree on new rows before relying on it: in cross-validation its loss was "
            f"{rate(gain)} below that of ignoring every column, and {splits}."
        )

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
                where = f"the {counted(node.rows)} where {self.wording.rule(tree, node.id)}"
                found.append(f"{subject} is {end}, at {value}, in {where}.")
                subject = "It"
        directions = tree.domain.describe_directions(tree.event, self.wording.name)
        return [*found, *filter(None, [directions]), *self._decision()]

    def _decision(self) -> list[str]:
        classes, decision = self.tree.domain.classes, self.tree.domain.decision
        found, costs = [], decision.costs
        if classes is not None and costs is not None:
            found.append("Each leaf predicts the class whose mistakes would cost least.")
        if classes is not None and costs is not None and len(classes) == 2:
            event = 1 if self.tree.event is None else self.tree.event
            missed = costs[event, 1 - event] - costs[event, event]
            alarm = costs[1 - event, event] - costs[1 - event, 1 - event]
            if min(missed, alarm) > 0:
                label = plain(classes[event])
                found[-1] = (
                    f"Missing a true {label} costs {missed:,g} and a false alarm {alarm:,g}, so a "
                    f"leaf predicts {label} where its probability passes "
                    f"{rate(alarm / (alarm + missed))}."
                )
        if decision.class_weights is not None:
            found.append("Class weights shaped the tree and its labels, but not the rates shown.")
        return found

    @cached_property
    def leaves(self) -> Table:
        tree, nodes = self.tree, [node for node in self.tree.nodes if node.is_leaf]
        table = {
            "Rule": [self.wording.rule(tree, node.id) for node in nodes],
            "Leaf": [str(node.id) for node in nodes],
            "Rows": [counted(node.rows).split()[0] for node in nodes],
        }
        bounds = np.full((2, len(nodes)), np.nan)
        if tree.event is not None:
            own = self.short.leaf_table if self.short else tree.leaf_table()
            table["Events"] = [counted(events).split()[0] for events in own["events"]]
            table["Rate"] = list(map(rate, own["rate"]))
            bounds = own[["lower", "upper"]].to_numpy().T
        elif self.short:
            bounds = np.array([self.short.leaf_values.lower, self.short.leaf_values.upper])
            if not tree.domain.leaf.is_constant:
                widths = (bounds[1] - bounds[0]).tolist()
                table["Mean"] = list(map(self.number, self.short.leaf_values.values, widths))
        if tree.event is None:
            labels = {"Prediction": [self.wording.prediction(tree, node) for node in nodes]}
            table = dict([*table.items()][:3]) | labels | table
        if not np.isnan(bounds).any():
            table["90% interval"] = [
                " to ".join(self.number(end, upper - lower) for end in (lower, upper))
                for lower, upper in bounds.T
            ]
        if tree.event is not None:
            table["Lift"] = [f"{lift:.2f}" for lift in own["lift"]]
            table["Predicts"] = [plain(node.prediction) for node in nodes]
        return [tuple(table), *zip(*table.values(), strict=True)]

    @property
    def new_leaves(self) -> Table:
        assert self.validation is not None
        heading, *rows = description.leaves(self.validation, self.name, self.number)
        nodes = self.validation.leaves_by_tree[self.name].index
        rules = (self.wording.rule(self.tree, node) for node in nodes)
        return [heading, *((rule, *row[1:]) for rule, row in zip(rules, rows, strict=True))]

    @property
    def splits(self) -> Table:
        assert self.short is not None
        table: Table = [("Split", "Rows", "Stability", "Likely cut", "Or by")]
        for node, split in self.short.splits.to_dict("index").items():
            first, name = self.tree.nodes[self.tree.nodes[node].children[0]], split["column"]
            ends = [
                self.wording.number(name, end, brief(end)) if type(end) is float else brief(end)
                for end in (split["cut_lower"], split["cut_upper"])
                if not pd.isna(end) and not self.wording.is_answer(first)
            ]
            table.append(
                (
                    self.wording.condition(self.tree, first, alone=True),
                    counted(split["rows"]).split()[0],
                    "fixed" if math.isnan(split["stability"]) else f"{split['stability']:.0%}",
                    " to ".join(dict.fromkeys(ends)),
                    ", ".join(map(self.wording.name, split["twins"])),
                )
            )
        return table
