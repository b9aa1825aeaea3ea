"""The tables that only some jobs have: survival by leaf, and several classes against each other."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.events import LEVEL
from bcart_jax._fitted.survival import read_times, survival_leaf
from bcart_jax._formatting import percent, quantity
from bcart_jax._present.account import Grid
from bcart_jax._present.nodes import figures_of
from bcart_jax._summaries.follow_up import leaf_curves, round_times
from bcart_jax._summaries.tables import confusion_table

Time = Callable[[float], str]
_MOST_TIMES = 8


def survival_table(tree: FittedTree, times: Any = None) -> pd.DataFrame:
    """By leaf and time: the chance of no event, with a 90% band. By default at round times."""
    horizon = survival_leaf(tree.domain.leaf).horizon
    times = round_times(horizon)[1:] if times is None else np.unique(read_times(times))
    if times[-1] > horizon or len(times) > _MOST_TIMES:
        raise ValueError(
            f"Choose at most {_MOST_TIMES} times, and none past {quantity(horizon)}, which is the "
            "longest that any row was followed."
        )
    leaves = [node.id for node in tree.nodes if node.is_leaf]
    index = pd.MultiIndex.from_product([leaves, times], names=["node", "time"])
    curves = leaf_curves(tree, times, LEVEL).reshape(-1, 3)
    return pd.DataFrame(curves, index, ["survival", "lower", "upper"]).reset_index()


def survival(table: pd.DataFrame, time: Time) -> Grid:
    rows = [
        {"Leaf": f"Leaf {node}"}
        | {
            f"At {time(at.time)}": f"{percent(at.survival)} "
            f"({percent(at.lower)} to {percent(at.upper)})"
            for at in own.itertuples()
        }
        for node, own in table.groupby("node")
    ]
    return Grid(rows, "The chance of no event, with 90% intervals that take the tree as given")


def at_risk(tree: FittedTree, follow_up: pd.DataFrame | None) -> pd.DataFrame:
    """By leaf, with a column for each round time. It is empty if the rows are not known."""
    if follow_up is None:
        return pd.DataFrame()
    table = follow_up.pivot(index="node", columns="time", values="at_risk")
    return table[round_times(survival_leaf(tree.domain.leaf).horizon)]


def numbers_at_risk(table: pd.DataFrame, time: Time) -> Grid:
    rows = [
        {"Leaf": f"Leaf {node}"} | {f"At {time(at)}": quantity(n, 3) for at, n in own.items()}
        for node, own in table.iterrows()
    ]
    return Grid(rows, "The numbers at risk: rows still followed, and without the event", True)


def training_confusion(tree: FittedTree) -> pd.DataFrame | None:
    """With several classes: the training rows by `actual` and `predicted` class."""
    counts, classes = figures_of(tree).class_rows, tree.domain.classes
    if counts is None or classes is None:
        return None
    leaves, labels = [node for node in tree.nodes if node.is_leaf], classes.tolist()
    rows = np.zeros((len(labels), len(labels)))
    for node in leaves:
        rows[:, labels.index(node.prediction)] += (
            node.rows * counts[:, node.id] / counts[:, node.id].sum()
        )
    return confusion_table(classes, rows)


def confusion(table: pd.DataFrame | None, title: str) -> Grid:
    """A class that is never predicted has no column."""
    if table is None:
        return Grid([])
    rows, totals = [], table.groupby("predicted")["rows"].sum()
    for actual, own in table.groupby("actual", sort=False):
        counts = own.set_index("predicted")["rows"]
        cells = {f"As {plain(name)}": quantity(n) for name, n in counts.items() if totals[name]}
        found = percent(counts[actual] / counts.sum()) if counts.sum() else ""
        rows.append({"Actual": plain(actual), **cells, "Found": found})
    return Grid(rows, title, is_matrix=True)
