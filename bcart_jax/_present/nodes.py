"""The figures that a tree's nodes show, as its leaf model gives them."""

import functools
from typing import NamedTuple

import numpy as np

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.events import class_rows


class NodeFigures(NamedTuple):
    """Each is by node."""

    values: np.ndarray | None  # of a regression whose leaves have one each
    facts: dict[str, np.ndarray]  # such as the exposure and the events
    ratios: np.ndarray | None  # of a count's or an amount's value to that of the whole
    class_rows: np.ndarray | None  # [class, node], if there are more than two


@functools.lru_cache(maxsize=4)
def figures_of(tree: FittedTree) -> NodeFigures:
    leaf, nodes = tree.domain.leaf, tree.nodes
    sums = np.zeros((len(tree.sums), len(nodes)))
    sums[:, [node.id for node in nodes if node.is_leaf]] = tree.sums[:, : tree.n_leaves]
    for node in nodes[:0:-1]:
        sums[:, node.parent] += sums[:, node.id]
    values = ratios = None
    if tree.domain.classes is None and leaf.has_one_value:
        values = leaf.predict(leaf.parameters(sums), None)[0]
        if leaf.variance_power and not leaf.baseline_name and values[0]:
            ratios = values / values[0]
    counts = class_rows(tree.domain, sums)
    several = counts if counts is not None and len(counts) > 2 else None
    # Sampling weights and copies are scaled in the sums, and a total should be that of the rows.
    facts = leaf.node_facts(sums / tree.domain.weighting.row_weight)
    return NodeFigures(values, facts, ratios, several)
