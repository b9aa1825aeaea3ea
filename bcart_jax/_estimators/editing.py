"""The editor of a short tree, as users hold it."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._present.edits import EditAccount
from bcart_jax._search.editing.editor import Editor
from bcart_jax._search.editing.replay import replay
from bcart_jax._search.short.edits import Edit


class TreeEditor:
    """Changes a short tree step by step, and says what each step costs. `edit` makes one.

    A node is named by its id in the tree as it stands, which printing the editor shows. Each step
    returns its account, with the `loss_change`, its `error` and the `rows_moved`, against the tree
    that the search found, and a new split's `stability` and whether it is `supported`. A step that
    would break a direction or a leaf's minimum raises a ValueError, and changes nothing.
    """

    def __init__(self, editor: Editor, finish: Callable[[Editor], Any]) -> None:
        self._editor, self._finish = editor, finish
        self._finished: tuple[list[Edit], Any] | None = None

    @property
    def model(self) -> Any:
        """A fitted model like any other, with `edits_`. The one that was edited stays as it is."""
        if self._finished is None or self._finished[0] != self._editor.edits:
            self._finished = [*self._editor.edits], self._finish(self._editor)
        return self._finished[1]

    @property
    def tree(self) -> FittedTree:
        """As it stands."""
        return self._editor.tree

    def competitors(self, node: int) -> pd.DataFrame:
        """Each column's best rule there: `column`, `rule`, `loss_change` and `stability`.

        The change is what `split` or `replace` would make to the present tree's training loss.
        It is NaN if the column has no rule that suits the splits below, which must be pruned first.
        """
        return self._editor.competitors(node)

    def split(self, node: int, by: str | int | None = None) -> EditAccount:
        """Divide a leaf by a rule such as "age <= 30", a column's best, or the best there is."""
        self._editor.split(node, by)
        return self._account

    def replace(self, node: int, by: str | int | None) -> EditAccount:
        """Give a split another rule, or a column's best. The splits below it stay."""
        self._editor.replace(node, by)
        return self._account

    def prune(self, node: int) -> EditAccount:
        """Merge all the leaves under a node."""
        self._editor.prune(node)
        return self._account

    def forbid(self, column: str | int, under: int = 0) -> EditAccount:
        """Search that subtree again without the column, which later steps may not use there."""
        self._editor.forbid(column, under)
        return self._account

    def round_cuts(self) -> EditAccount:
        """Round each cut as far as the resamples support, at a cost that is within noise."""
        self._editor.round_cuts()
        return self._account

    def undo(self) -> EditAccount:
        """Take back the last step, even one that was saved with the model."""
        self._editor.undo()
        return self._account

    def replay(self, other: Any) -> EditAccount:
        """Make another model's edits here, each at the node that has most of the same rows."""
        if not hasattr(other, "edits_"):
            raise ValueError(f"A {type(other).__name__} has no edits. Give an edited short tree.")
        replay(self._editor, other._fitted)
        return self._account

    @property
    def _account(self) -> EditAccount:
        editor = self._editor
        return EditAccount(editor.tree, next(reversed(editor.edits), None), editor.short.loss_name)

    def __repr__(self) -> str:
        return repr(self._account)

    def _repr_html_(self) -> str:
        return self._account._repr_html_()
