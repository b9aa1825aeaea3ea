"""What is said of any one tree: its leaves, its splits, and how far to rely on it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._fitted.nodes import Node, counted
from bcart_jax._formatting import brief, outwards, percent, quantity, rate, to_the_width
from bcart_jax._present import baseline, jobs
from bcart_jax._present.account import Cells, Grid, Share
from bcart_jax._present.nodes import figures_of
from bcart_jax._present.trust import Trust, trust_in
from bcart_jax._present.wording import Wording
from bcart_jax._search.short import ShortTree
from bcart_jax._summaries.validation import Validation

_MOST_CLASS_COLUMNS = 3
_LEAST_P_VALUE = 0.001
NEW_ROWS = "9 in 10 new rows"


@dataclass(frozen=True, eq=False, repr=False)
class Reading:
    tree: FittedTree
    name: str = "tree"  # as a validation knows it
    short: ShortTree | None = None  # if the tree is the short one
    wording: Wording = field(default_factory=Wording)
    validation: Validation | None = None
    times: Any = None  # at which to give survival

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
        return trust_in(self.tree, self.name, self.short, self.validation, self.no_segment)

    @property
    def _leaf_values(self) -> LeafValues | None:
        return self.short.leaf_values if self.short else None

    @property
    def no_segment(self) -> str:
        """Empty unless a baseline was given, and the tree found nowhere that it errs."""
        if self.tree.domain.leaf.baseline_name is None or self.tree.n_leaves > 1:
            return ""
        return baseline.no_segment(self.tree, self._leaf_values, self.wording)

    def number(self, value: float, width: float) -> str:
        """A share, or else a leaf's value."""
        if self.tree.domain.classes is not None:
            return rate(value)
        return self.wording.value(self.tree, value, to_the_width(value, width))

    def in_units(self, value: float, width: float) -> str:
        return self.wording.number(self.tree.domain.target_name, value, to_the_width(value, width))

    def time(self, value: float) -> str:
        return self.wording.number(self.tree.domain.target_name, value, quantity(value), exact=True)

    def rule(self, node: int) -> str:
        return self.wording.rule(self.tree, node)

    @cached_property
    def findings(self) -> list[str]:
        return [*self._range(), *self._of_the_job(), *self.settings_in_words]

    def _range(self) -> list[str]:
        """The value in the whole table, and in the highest and the lowest leaf."""
        tree, values = self.tree, figures_of(self.tree).values
        if tree.domain.leaf.baseline_name is not None:
            return baseline.findings(tree, self._leaf_values, self.wording)
        if tree.event is not None:
            values = np.array([node.rate for node in tree.nodes])
            subject, shown = f"rate of {self.event}", list(map(rate, values))
        elif values is not None:
            name = tree.domain.leaf.value_name
            subject = f"{name} {self.target}" if name.endswith("mean") else name
            subject += f" of {self.target}" * (name == "rate")
            shown = [self.wording.figure(tree, node, values[node.id]) for node in tree.nodes]
        else:
            return []
        found = [f"Over all {counted(tree.nodes[0].rows)}, the {subject} is {shown[0]}."]
        leaves = sorted((node for node in tree.nodes if node.is_leaf), key=lambda n: values[n.id])
        for node, end in [(leaves[-1], "highest"), (leaves[0], "lowest")] * (len(leaves) > 1):
            where = f"the {counted(node.rows)} where {self.rule(node.id)}"
            found.append(f"It is {end}, at {shown[node.id]}, in {where}.")
        return found

    def _of_the_job(self) -> list[str]:
        tree, leaf = self.tree, self.tree.domain.leaf
        if leaf.is_censored:
            return [
                f"A mean is counted up to {self.time(leaf.value_range[1])}, the longest that any "
                "row was followed. Time after that is unknown, so the whole mean may be far longer."
            ]
        if leaf.variance_power and tree.n_leaves > 1 and not (self.short and self.short.edits):
            whole = replace(tree, sums=tree.sums.sum(axis=1, keepdims=True)).loss
            return [
                f"The deviance of these rows is {quantity(tree.loss, 4)}, against "
                f"{quantity(whole, 4)} with no split: {rate(1 - tree.loss / (whole or 1))} less."
            ]
        if figures_of(tree).class_rows is not None:
            shares = self.wording.class_shares(tree, tree.nodes[0])
            chosen = {plain(node.prediction) for node in tree.nodes if node.is_leaf}
            lost = [f"{k} ({percent(v)} of the rows)" for k, v in shares.items() if k not in chosen]
            return [f"No leaf predicts {', '.join(lost)}."] * bool(lost)
        return []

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
                | {
                    _heading(name): shown
                    for name, shown in self.wording.facts(self.tree, node).items()
                }
                | cells
                | self._class_cells(node)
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
        leaf, figures, cells = self.tree.domain.leaf, figures_of(self.tree), []
        for place, node in enumerate(nodes):
            own = {"Prediction": node.label}
            if figures.values is not None:
                shown = self.wording.figure(self.tree, node, figures.values[node.id])
                own = {_heading(leaf.value_name): shown}
            elif node.value is not None:
                classes: Any = self.tree.domain.classes
                likeliest = int(np.argmax(node.value))
                chance = rate(node.value[likeliest])
                if classes[likeliest] != node.prediction:  # It costs less.
                    chance += f" for {plain(classes[likeliest])}"
                own = {"Predicts": plain(node.prediction), "Probability": chance}
            if self.short:
                _, value, lower, upper = (each[place] for each in self.short.leaf_values[:4])
                if not leaf.has_one_value and not figures.facts:
                    own["Mean"] = self.number(value, upper - lower)
                of = " of actual" * (not leaf.has_one_value and bool(figures.facts))
                own[f"90% interval{of}"] = self._interval(lower, upper)
                if (new := self.short.new_outcomes) is not None:
                    ends = (self.in_units(end, np.ptp(new[place])) for end in new[place])
                    own[NEW_ROWS] = " to ".join(ends)
            if figures.ratios is not None:
                own["Times the whole"] = f"{figures.ratios[node.id]:.2f}"
            cells.append(own)
        return cells

    def _class_cells(self, node: Node) -> dict[str, str]:
        shares = self.wording.class_shares(self.tree, node)
        if len(shares) > _MOST_CLASS_COLUMNS:
            return {"Shares": ", ".join(f"{k} {percent(v)}" for k, v in shares.items())}
        return {f"Share of {name}": percent(share) for name, share in shares.items()}

    @property
    def job_tables(self) -> list[Grid]:
        """Those that only survival, or several classes, have."""
        if self.tree.domain.leaf.is_censored:
            at_risk = jobs.at_risk(self.tree, self.short and self.short.follow_up)
            chances = jobs.survival(jobs.survival_table(self.tree, self.times), self.time)
            return [chances, jobs.numbers_at_risk(at_risk, self.time)]
        confusion = jobs.training_confusion(self.tree)
        return [jobs.confusion(confusion, "Each class of the training rows, as it is predicted")]

    def job_values(self) -> dict[str, Any]:
        """By node, what the boxes show, and then the numbers of `job_tables`."""
        tree, figures = self.tree, figures_of(self.tree)
        columns = {"value": figures.values, **figures.facts, "ratio": figures.ratios}
        nodes = pd.DataFrame({"rows": [node.rows for node in tree.nodes]}).rename_axis("node")
        nodes = nodes.assign(**{name: own for name, own in columns.items() if own is not None})
        tables = {"nodes": nodes.reset_index(), "confusion": jobs.training_confusion(tree)}
        if figures.class_rows is not None:
            shares = figures.class_rows / figures.class_rows.sum(axis=0)
            tables["nodes"]["shares"] = shares.T.tolist()
        if tree.domain.leaf.is_censored:
            tables["survival"] = jobs.survival_table(tree, self.times)
            if self.short and self.short.follow_up is not None:
                at_risk = self.short.follow_up[["node", "time", "at_risk"]]
                tables["survival"] = tables["survival"].merge(at_risk, how="left")
        return {name: own.to_dict("records") for name, own in tables.items() if own is not None}

    @property
    def about_intervals(self) -> str:
        """Under the table of leaves."""
        if not any(heading.startswith("90% interval") for heading in self.leaves.headings):
            return ""
        said = "A search picks leaves whose rows happen to stand out. "
        if not (self.short or self.tree.bounds):
            return said + "These intervals do not allow for that."
        said += "A leaf's 90% interval allows for the tree's having been chosen on these rows"
        said += ", and takes the fixed splits as chosen so too" * bool(
            self.short and self.short.n_fixed
        )
        if NEW_ROWS in self.leaves.headings:
            said += ". The range for new rows is calibrated by cross-validation, over all leaves"
        return said + "."

    def _interval(self, lower: float, upper: float) -> str:
        ends = () if np.isnan(lower) else (lower, upper)
        return " to ".join(self.number(end, upper - lower) for end in ends)

    def notes_on(self, splits: pd.DataFrame, share: str) -> dict[int, Cells]:
        """By split: that column of the table, where nine in ten like it cut, and its twins."""
        notes: dict[int, Cells] = {}
        has_shares = self.short is None or self.short.resamples or self.stabilities
        for node, split in splits.to_dict("index").items():
            is_answer = self.wording.is_answer(self._first_branch(node))
            cuts = split["cut_lower"], split["cut_upper"]
            if all(type(end) in (int, float) for end in cuts):
                cuts = outwards(*cuts)
            ends = [
                self.wording.number(split["column"], end, brief(end))
                if type(end) is float
                else brief(end)
                for end in cuts
                if not (pd.isna(end) or isinstance(end, bool) or is_answer)
            ]
            notes[node] = {
                share.capitalize(): Share.of(split[share.rstrip("?")]) if has_shares else "",
                "Sides differ": _differs(split),
                "Edited": "yes" * bool(split.get("edited")),
                "Likely cut": " to ".join(dict.fromkeys(ends)),
                "Or by": ", ".join(map(self.wording.name, split.get("twins", ()))),
            }
        return notes

    @property
    def stability_notes(self) -> dict[int, Cells]:
        short = self.short
        is_known = short and (short.resamples or short.edits or self.stabilities)
        return self.notes_on(short.splits, "stability") if short and is_known else {}

    @property
    def splits(self) -> Grid:
        return Grid(
            [
                {
                    "Split": self.wording.condition(self.tree, self._first_branch(at), alone=True),
                    "Node": str(at),
                    "Rows": quantity(self.tree.nodes[at].rows),
                    **notes,
                }
                for at, notes in self.stability_notes.items()
            ]
        )

    def _first_branch(self, node: int) -> Node:
        return self.tree.nodes[self.tree.nodes[node].children[0]]


def _differs(split: dict[Any, Any]) -> str:
    if "p_value" not in split:
        return ""
    if split["p_value"] < _LEAST_P_VALUE:
        return "yes"
    return f"{'yes' if split['differs'] else 'not shown'} (p {split['p_value']:.2g})"


def _heading(name: str) -> str:
    return name[0].upper() + name[1:]
