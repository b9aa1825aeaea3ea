"""Where the outcome departs from the predictions of a model that the user already has."""

import numpy as np

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.events import event_name
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._fitted.nodes import Node, counted
from bcart_jax._present.nodes import figures_of
from bcart_jax._present.wording import Wording


def departures(tree: FittedTree) -> np.ndarray:
    """By node: above 0 where the outcome lies above the baseline, and the more so the further."""
    figures = figures_of(tree)
    if figures.values is None:
        return figures.facts["actual"] - figures.facts["expected"]
    return figures.values - bool(tree.domain.leaf.variance_power)


def is_clear(tree: FittedTree, found: LeafValues) -> np.ndarray:
    """By leaf: whether its interval rules out the baseline."""
    leaves = [node.id for node in tree.nodes if node.is_leaf]
    neutral: float | np.ndarray = float(bool(tree.domain.leaf.variance_power))
    if tree.domain.classes is not None:
        neutral = figures_of(tree).facts["expected"][leaves]
    return (found.lower > neutral) | (found.upper < neutral)


def no_segment(tree: FittedTree, found: LeafValues | None, wording: Wording) -> str:
    """For a tree of one leaf."""
    target, name = (wording.name(each) for each in _names(tree))
    if found is not None and is_clear(tree, found)[0]:
        return (
            f"No segment stands out: {target} departs from the baseline {name} alike throughout, "
            f"with {_against(tree, tree.nodes[0], wording)}"
        )
    return f"No segment was found in which {target} departs from the baseline {name} beyond chance"


def findings(tree: FittedTree, found: LeafValues | None, wording: Wording) -> list[str]:
    """The whole table, and the leaves that lie furthest above and below the baseline."""
    target, name = (wording.name(each) for each in _names(tree))
    root, gaps = tree.nodes[0], departures(tree)
    if tree.domain.classes is not None:
        event = tree.domain.decision.event
        target = event_name(tree.domain, 1 if event is None else event, target)
    said = [f"Over all {counted(root.rows)}, {target} has {_against(tree, root, wording)}."]
    leaves = [node for node in tree.nodes[1:] if node.is_leaf]
    if leaves and found is not None and not np.isnan(found.lower).any():
        leaves = [node for node, clear in zip(leaves, is_clear(tree, found), strict=True) if clear]
    for sign, errs in (1, "falls short"), (-1, "overshoots"):
        if own := [node for node in leaves if sign * gaps[node.id] > 0]:
            worst = max(own, key=lambda node: abs(gaps[node.id]))
            said.append(
                f"The baseline {name} {errs}{' most' * (len(own) > 1)} in the "
                f"{counted(worst.rows)} where {wording.rule(tree, worst.id)}, with "
                f"{_against(tree, worst, wording)}."
            )
    return said


def _names(tree: FittedTree) -> tuple[str, str]:
    return tree.domain.target_name, str(tree.domain.leaf.baseline_name)


def _against(tree: FittedTree, node: Node, wording: Wording) -> str:
    facts, domain = wording.facts(tree, node), tree.domain
    kind = "a total" if domain.leaf.variance_power else "a mean"
    kind = kind if domain.classes is None else "a rate"
    return f"{kind} of {facts['actual']} against {facts['expected']} expected"
