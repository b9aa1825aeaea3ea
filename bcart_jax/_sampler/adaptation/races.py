"""What a group knows from its full races, and when they take the place of its ladders.

Where trees are large, a ladder can run for hours and never reach the heaviest ones. It then spends
most of the steps, and its round trips vouch for nothing. A race also starts from nothing, so one
that arrives at the group's trees by itself is a fresh start as a round trip is.
"""

from dataclasses import replace

import numpy as np

from bcart_jax._sampler.adaptation.ladder import on_ladder
from bcart_jax._sampler.groups.group import Group
from bcart_jax._tree.arrays import Tree, take

LEARNS = (("raced_totals", "float64", "race"), ("ladder_total", "float64", ""))
NO_RACES = {"raced_totals": np.zeros(0), "ladder_total": np.array(np.inf)}
FEWEST = 3  # before anything is concluded from what they did not find
# In log weight. A short walk from a race's trees finds only a part of their family.
_BLIND, _NEW_FAMILY, _ARRIVED = 5.0, 1.0, 3.0


def count(group: Group) -> int:
    return len(group.learned.get("raced_totals", ()))


def after(group: Group, total: float | None, earlier_total: float, from_graph: Tree) -> Group:
    """With what a full race found, if one ran, and the graph's weight before it.

    The ladders go once the graph far outweighs all that they had seen before the first race.
    """
    if total is not None:
        learned = {"raced_totals": np.append(group.learned["raced_totals"], total)}
        if not count(group):
            learned["ladder_total"] = np.array(group.segments[-1].log_stones_by_rung.sum())
        group = replace(group, learned={**group.learned, **learned})
    has_ladders = group.n_rungs > 1
    bar = group.learned["ladder_total"] + _BLIND if has_ladders else earlier_total + _NEW_FAMILY
    if not group.learned["graph_log_total"] > bar:
        return group
    # A chain can take very long to leave a light family, so all start anew, and their draws go.
    trees = take(from_graph, np.arange(group.restarts)[:, None])
    return replace(on_ladder(group, np.ones(1)), trees=trees, settled=False, segments=())


def arrivals(group: Group) -> np.ndarray | None:
    """Whether each race found the graph's heavy trees. None unless races stand for the ladders."""
    if group.n_rungs > 1 or "raced_totals" not in group.learned:
        return None
    return group.learned["raced_totals"] > group.learned["graph_log_total"] - _ARRIVED
