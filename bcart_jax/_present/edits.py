"""The account of an edit, and the record of them all."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.nodes import counted
from bcart_jax._formatting import leaves_in_words, percent, quantity, to_the_width
from bcart_jax._present.account import Account, Cells, Grid, Part, Rules, Share, render
from bcart_jax._search.short.edits import Edit, edits_table
from bcart_jax._search.short.result import ShortTree

NO_GAIN = (
    "Whoever edits a tree has seen its rows, and so is a search too: only new rows can show a gain."
)
_NAMES = {"rss": "sum of squared errors", "misclassified": "weight misclassified"}


@dataclass(frozen=True, repr=False)
class EditAccount(Account):
    """A tree after its last edit, whose columns in `edits_` are attributes too."""

    tree: FittedTree
    edit: Edit | None
    loss_name: str

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("edit"), name)

    @property
    def headline(self) -> str:
        found = f"The tree that the search found, with {leaves_in_words(self.tree.n_leaves)}"
        return self.edit.description if self.edit else found

    @property
    def notices(self) -> list[str]:
        unsupported = "The data do not support the new split: its sides differ no more than chance."
        return [unsupported] * bool(self.edit and self.edit.supported is False)

    def _parts(self) -> Iterable[Part]:
        if edit := self.edit:
            stability = f" The new split's stability is {percent(edit.stability)}."
            yield _cost_in_words(edit, self.loss_name) + stability * (edit.stability >= 0)
            yield NO_GAIN * (edit.loss_change < 0)
        notes = {
            node.id: {"Rule of node": str(node.id)} for node in self.tree.nodes if node.children
        }
        yield Rules(self.tree, notes, marked=edit.changed if edit else ())

    def _values(self) -> dict[str, Any]:
        edits = edits_table([self.edit] if self.edit else []).to_dict("records")
        return {**next(iter(edits), {}), "tree": self.tree.summary()}

    def _repr_html_(self) -> str:
        from bcart_jax._present.plots.pictures import tree_picture  # Slow to import.

        picture = tree_picture(self.tree, marked=self.edit.changed if self.edit else ())
        return render("notebook.html", told=self._told(), picture=picture)


def _cost_in_words(edit: Edit, loss_name: str) -> str:
    name, change = _NAMES.get(loss_name, loss_name), edit.loss_change
    size = f"{_with_error(abs(change), edit.error)} {'higher' if change > 0 else 'lower'}"
    rows = f"{counted(round(edit.rows_moved, 1))} change{'s' * (edit.rows_moved == 1)} leaf"
    return (
        f"Against the tree that the search found, the {name} on the training rows is "
        f"{size if change else 'the same'}, and {rows}."
    )


def notices(short: ShortTree) -> list[str]:
    if not short.edits:
        return []
    rules = short.splits.query("edited and not differs")["rule"]
    return [
        f"The data do not support the edited split {rule}, at node {node}: its sides differ no "
        "more than chance."
        for node, rule in rules.items()
    ]


def record(edits: Sequence[Edit]) -> Grid:
    rows = [
        {
            "Edit": f"{step}. {edit.description}",
            "Leaves": str(edit.tree.n_leaves),
            "Change in training loss": _with_error(edit.loss_change, edit.error, "+"),
            "Rows moved": quantity(round(edit.rows_moved, 1)),
            "Stability": "" if math.isnan(edit.stability) else Share.of(edit.stability),
            "Supported": {None: "", True: "yes", False: "no"}[edit.supported],
        }
        for step, edit in enumerate(edits, 1)
    ]
    return Grid(rows, "The edits, each against the tree that the search found")


def competitors(table: pd.DataFrame, title: str) -> Grid:
    """From an editor's table, or from a fit's, which has each one's node and no stability."""
    rows: list[Cells] = [
        {
            "Instead": each["rule"],
            "At node": str(each.get("node", "")),
            "In place of": each.get("own", ""),
            "Change in training loss": _change(each["loss_change"]),
            "Stability": Share.of(each["stability"]) if each.get("stability", -1) >= 0 else "",
        }
        for each in table.to_dict("records")
    ]
    return Grid(rows, title)


def _change(loss: float) -> str:
    return "prune below first" if math.isnan(loss) else "+" * (loss > 0) + quantity(loss, 3)


def _with_error(value: float, error: float, plus: str = "") -> str:
    shown = plus * (value > 0) + to_the_width(value, error)
    return f"{shown} +/- {to_the_width(error, error)}" if error else shown
