"""Learns the tree proposal of the independence move, anew for each segment.

A proposal that was frozen would leave a chain that finds a rare family of trees there for the rest
of the run. Each is fixed while in use, and segments lengthen without bound, so adaptation fades.
"""

from dataclasses import replace

import numpy as np

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.adaptation.graph import has_graph
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_round
from bcart_jax._sampler.kernels.independence import Independence
from bcart_jax._sampler.tree_proposal import learn_tree_proposal

_SPENT_BUDGET = 1 / 16
# With fewer round trips in a round, a group's draws teach too little, unless its trees are small.
_FEWEST_ROUND_TRIPS, SMALL_TREE = 4, 16
_MOST_TREES = 1 << 13


class TreeAdaptation(Adaptation):
    learns = (("independence", "bool", ""),)  # whether the move is on

    def start(self, group: Group) -> Group:
        return with_independence(group, False)

    def adapt(self, group: Group) -> Group:
        if has_graph(group):
            return with_independence(group, False) if self.is_on(group) else group
        if self.is_on(group) or not (ends_round(group.step) and self.is_due(group)):
            return group
        return replace(with_independence(group), warm_up=group.step)  # Earlier draws are noisier.

    def is_due(self, group: Group) -> bool:
        """The problem has proved hard, but the group's ladders do get about."""
        trips = group.last_trips
        return (
            plan.has_proved_hard(self.problem, group.step, group.n_rungs, _SPENT_BUDGET)
            and self.problem.model.rules.words <= plan.MOST_PROPOSED_WORDS
            and (trips >= _FEWEST_ROUND_TRIPS or group.trees.n_leaves[:, 0].max() <= SMALL_TREE)
        )

    def is_on(self, group: Group) -> bool:
        return bool(group.learned["independence"])

    def kernel(self, group: Group) -> Independence:
        """The proposal follows from the group's earlier draws, and is never saved."""
        trees = group.past_draws(_MOST_TREES)
        return Independence(learn_tree_proposal(self.problem, trees, group.seed))


def with_independence(group: Group, is_on: bool = True) -> Group:
    return replace(group, learned={**group.learned, "independence": np.array(is_on)})
