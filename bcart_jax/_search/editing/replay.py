"""One tree's edits, made again on another tree and its table."""

import warnings

import numpy as np

from bcart_jax._data import select_columns
from bcart_jax._fitted import FittedTree
from bcart_jax._model.given_splits import rows_by_node
from bcart_jax._search.editing.editor import Editor
from bcart_jax._search.short.edits import Edit
from bcart_jax._search.short.result import ShortTree
from bcart_jax._tree.arrays import to_splits


def replay(editor: Editor, other: ShortTree) -> None:
    """All of the steps, or none."""
    if not other.edits:
        raise ValueError("That model has no edits to replay. Give an edited one.")
    kept, before = len(editor.edits), other.found
    for step, edit in enumerate(other.edits, 1):
        try:
            _repeat(editor, edit, before)
        except ValueError as error:
            del editor.edits[kept:]
            raise ValueError(
                f"Step {step} cannot be replayed, so none was. It was: {edit.description} {error}"
            ) from error
        before = edit.tree


def _repeat(editor: Editor, edit: Edit, before: FittedTree) -> None:
    if edit.node is None:
        return editor.round_cuts()
    node = _like(editor, before, edit.node)
    if edit.action == "forbid":
        return editor.forbid(edit.by, node)
    is_leaf = editor.tree.nodes[node].is_leaf
    if edit.action == "prune":
        return None if is_leaf else editor.prune(node)
    # This search may have made a split that the other left to the user, or the reverse.
    return editor.split(node, edit.by) if is_leaf else editor.replace(node, edit.by)


def _like(editor: Editor, before: FittedTree, node: int) -> int:
    """The node that shares most rows with that one of the other tree, where ids may differ."""
    bench, schema = editor.bench, before.domain.schema
    with warnings.catch_warnings(action="ignore"):  # of levels that the other table lacked
        X = (
            select_columns(bench.X, [c.name for c in schema.own_columns])
            if schema.named
            else bench.X
        )
        theirs = rows_by_node(to_splits(before.tree), schema.encode(X))[before.nodes[node].position]
    weights, held = bench.problem.data.weights, np.zeros(bench.problem.data.n_rows)
    held[theirs], rows = weights[theirs], bench.rows_at(editor.tree)
    # Each must hold most of the other's rows.
    shares = [
        held[rows[own.position]].sum() / max(weights[rows[own.position]].sum(), held.sum())
        for own in editor.tree.nodes
    ]
    if max(shares) <= 0.5:
        raise ValueError(
            f"This tree has no node like that one, where {before.rule_of(node)}. Make the steps "
            "one by one."
        )
    return int(np.argmax(shares))
