"""Which of a model's trees a report or an export shows."""

from numbers import Integral
from typing import Any, NamedTuple

from bcart_jax._fitted import FittedTree
from bcart_jax._model.settings import one_of, whole_number
from bcart_jax._search.short import ShortTree
from bcart_jax._summaries.validation.result import SHORT


class Chosen(NamedTuple):
    tree: FittedTree
    name: str  # as a validation knows it
    short: ShortTree | None = None  # if the tree is the short one


def choose_tree(model: Any, choice: str | int | None) -> Chosen:
    """By default the short tree, unless the model was validated without one."""
    if not hasattr(type(model), "_shown_short"):
        tree = getattr(model, "tree_", None)
        if choice is not None or not isinstance(tree, FittedTree):
            lack = "choice of trees" if isinstance(tree, FittedTree) else "single tree of rules"
            raise ValueError(f"This {type(model).__name__} has no {lack}.")
        return Chosen(tree, "tree")
    if choice is None:
        found = model.validation_
        choice = "short" if found is None or SHORT in found.leaves_by_tree else "modal"
    if not isinstance(choice, Integral) and choice != "short":
        names = ["short", *["modal", "nearest"] * hasattr(model, "posterior_")]
        return Chosen(getattr(model, f"{one_of(choice, names, 'tree')}_tree_"), f"{choice} tree")
    short = model._shown_short
    if choice == "short" or (choice == short.n_leaves and not short.edits):
        return Chosen(short.tree, SHORT, short)
    trees = {tree.n_leaves: tree for tree in short.by_size}
    size = whole_number(choice, "The tree's number of leaves", min(trees), max(trees))
    return Chosen(trees[size], f"best tree of {size} leaves")
