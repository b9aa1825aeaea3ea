"""Learns the tree proposal of the independence move, anew for each segment.

A proposal that was frozen would leave a chain that finds a rare family of trees there for the rest
of the run. Each is fixed while in use, and segments lengthen without bound, so adaptation fades.
"""

from dataclasses import replace

import numpy as np

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_round, segment_end
from bcart_jax._sampler.kernels.independence import Independence
from bcart_jax._sampler.tree_proposal import learn_tree_proposal
from bcart_jax._tree.arrays import concatenate, take

# Easy problems converge before both of these, and the move would only slow them. The easiest get
# many restarts, and a group of those must wait longer.
_EARLIEST_STEP, _STEPS_PER_RESTART = 1 << 13, 256
_SPENT_BUDGET = 1 / 16
# With fewer round trips in a round, a group's draws teach too little, unless its trees are small.
_FEWEST_ROUND_TRIPS, SMALL_TREE = 4, 16
_MOST_SUBSET_WORDS = 2  # 64 levels. The proposal reads every level at every node.
_MOST_TREES = 1 << 13


class TreeAdaptation(Adaptation):
    learns = (("independence", "bool", ""),)  # whether the move is on

    def start(self, group: Group) -> Group:
        return with_independence(group, False)

    def adapt(self, group: Group) -> Group:
        if self.is_on(group) or not (ends_round(group.step) and self.is_due(group)):
            return group
        return replace(with_independence(group), warm_up=group.step)  # Earlier draws are noisier.

    def is_due(self, group: Group) -> bool:
        """The problem has proved hard, but the group's ladders do get about."""
        spent = group.step * group.n_rungs / plan.default_steps_per_restart(self.problem)
        last_round = [part.sample for part in group.segments if 2 * part.end > group.step]
        restarts = plan.default_restarts(self.problem, "cpu")
        trips = sum(part.round_trips.sum() for part in last_round)
        return (
            group.step >= max(_EARLIEST_STEP, _STEPS_PER_RESTART * restarts)
            and spent >= _SPENT_BUDGET
            and self.problem.model.rules.words <= _MOST_SUBSET_WORDS
            and (trips >= _FEWEST_ROUND_TRIPS or group.trees.n_leaves[:, 0].max() <= SMALL_TREE)
        )

    def is_on(self, group: Group) -> bool:
        return bool(group.learned["independence"])

    def kernel(self, group: Group) -> Independence:
        """The proposal follows from the group's earlier draws, and is never saved."""
        end = segment_end(group.step)
        # These are finished, and none is forgotten before `end`.
        past = [part for part in group.segments if segment_end(part.start) < end < 4 * part.end]
        draws = concatenate([part.sample.draws for part in past], axis=1)
        chosen = np.arange(0, draws.n_leaves.size, -(-draws.n_leaves.size // _MOST_TREES))
        trees = take(draws, np.unravel_index(chosen, draws.n_leaves.shape))
        return Independence(learn_tree_proposal(self.problem, trees, group.seed))


def with_independence(group: Group, is_on: bool = True) -> Group:
    return replace(group, learned={**group.learned, "independence": np.array(is_on)})
