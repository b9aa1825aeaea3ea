"""The tables of one tree's leaves and splits, which every estimator with a main tree gives."""

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.leaf_intervals import LeafValues


def leaves_table(tree: FittedTree, found: LeafValues) -> pd.DataFrame:
    leaves, classes = [node for node in tree.nodes if node.is_leaf], tree.domain.classes
    table = {
        "rule": [tree.rule_of(node.id) for node in leaves],
        "rows": [node.rows for node in leaves],
        **({} if classes is None else {"class": classes[found.outputs]}),
        "value": found.values,
        "lower": found.lower,
        "upper": found.upper,
        **({} if found.errors is None else {"observed": found.observed, "error": found.errors}),
    }
    if tree.domain.leaf.baseline_name is not None:
        event = tree.domain.decision.event
        is_other = classes is not None and found.outputs != (1 if event is None else event)
        facts = tree.domain.leaf.node_facts(tree.sums[:, : tree.n_leaves])
        table |= {
            key: np.where(is_other, 1 - facts[key], facts[key]) for key in ("actual", "expected")
        }
    return pd.DataFrame(table, pd.Index([node.id for node in leaves], name="node"))


def splits_table(tree: FittedTree) -> pd.DataFrame:
    """A split's rule is that of its first branch."""
    splits = {
        node.id: (node.column, str(tree.nodes[node.children[0]].condition), node.rows)
        for node in tree.nodes
        if node.children
    }
    index = pd.Index(splits, name="node")
    return pd.DataFrame(list(splits.values()), index, ["column", "rule", "rows"])


def values_given(tree: FittedTree) -> LeafValues:
    """Of a tree whose leaves have one value each. They get no bounds."""
    leaf, event, places = tree.domain.leaf, tree.domain.decision.event, np.arange(tree.n_leaves)
    values = leaf.predict(leaf.parameters(tree.sums[:, places]), None)
    outputs = values.argmax(axis=0)
    if event is not None or len(values) == 2:
        outputs[:] = 1 if event is None else event
    return LeafValues(outputs, values[outputs, places], *np.full((2, tree.n_leaves), np.nan))


def confusion_table(classes: np.ndarray, rows: np.ndarray) -> pd.DataFrame:
    """From `rows[actual, predicted]`, with the classes as text."""
    pairs = pd.MultiIndex.from_product([[*map(str, classes)]] * 2, names=["actual", "predicted"])
    return pd.DataFrame({"rows": rows.ravel().round(6)}, pairs).reset_index()
