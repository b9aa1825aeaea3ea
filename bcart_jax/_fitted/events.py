"""The event, whose rate every node of a tree of classes shows, and the table of its leaves."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from bcart_jax._data.vectors import as_level
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.domain import Domain
from bcart_jax._model.leaves import CategoricalLeaf

if TYPE_CHECKING:
    from bcart_jax._fitted.tree import FittedTree

LEVEL = 0.9
_YES, _NO = ("1", "true", "yes", "y"), ("0", "false", "no", "n")


def class_rows(domain: Domain, sums: np.ndarray) -> np.ndarray | None:
    """`[class, node]`: what the rows are worth as evidence, without any class weights."""
    counts, weights = domain.leaf.class_counts(sums), domain.decision.class_weights
    if counts is None or weights is None:
        return counts
    return nearly_whole(counts / weights[:, None])


def nearly_whole(counts: np.ndarray) -> np.ndarray:
    """Sums of fractional weights hold about eight digits."""
    return np.where(
        np.isclose(counts, counts.round(), 0, 1e-7 * counts.max()), counts.round(), counts
    )


def event_of(domain: Domain, totals: Sequence[float] | np.ndarray) -> int | None:
    """The class that the user named, or else the rarer of two, by each one's rows."""
    if domain.decision.event is not None or len(totals) != 2:
        return domain.decision.event
    return int(totals[1] <= totals[0])


def event_name(domain: Domain, event: int, target: str | None = None) -> str:
    """Words that can follow a rate: "bad", or for a label such as "yes", the target's name."""
    assert domain.classes is not None
    label, target = as_level(domain.classes[event]), target or plain(domain.target_name)
    if str(label).lower() in _YES and target != "y":
        return target
    says_little = not isinstance(label, str) or label.lower() in _YES + _NO
    return f"{target} = {label}" if says_little else plain(label)


def leaf_table(tree: "FittedTree", bounds: Any = None) -> pd.DataFrame:
    """`bounds` is `[2, leaf]`. By default they are credible intervals, given the tree."""
    leaf, leaves = tree.domain.leaf, [node for node in tree.nodes if node.is_leaf]
    if not isinstance(leaf, CategoricalLeaf):
        raise ValueError(f"A table of events needs categorical leaves, and these are {leaf.kind}.")
    if tree.event is None:
        raise ValueError("Name the class whose rate you want: fit with event=CLASS, or --event.")
    rows, events, rates = np.array([(node.rows, node.events, node.rate) for node in leaves]).T
    if bounds is None:
        counts = np.asarray(class_rows(tree.domain, tree.sums[:, : tree.n_leaves]))
        own = counts[tree.event]
        others = counts.sum(axis=0) - own + (leaf.n_classes - 1) * leaf.concentration
        tails = np.array([[0.5 - LEVEL / 2], [0.5 + LEVEL / 2]])
        bounds = betaincinv(own + leaf.concentration, others, tails)
    table = {
        "rule": [tree.rule_of(node.id) for node in leaves],
        "rows": rows,
        "events": events,
        "rate": rates,
        "lower": np.minimum(bounds[0], rates),
        "upper": np.maximum(bounds[1], rates),
        "lift": rates / tree.nodes[0].rate,
        "prediction": [node.prediction for node in leaves],
    }
    return pd.DataFrame(table, pd.Index([node.id for node in leaves], name="node"))
