"""Learns the rule proposal of the local moves from each round of warm-up, and then freezes it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bcart_jax._sampler.adaptation.base import Adaptation
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.groups.rounds import ends_round
from bcart_jax._sampler.kernels.local_moves import LocalMoves
from bcart_jax._sampler.moves.rule_proposal import count_rules_in, rule_proposal
from bcart_jax._sampler.moves.surrogate import ColumnPairs, column_pairs
from bcart_jax._tree.arrays import Tree, take
from bcart_jax._tree.rules import Rule


class RuleAdaptation(Adaptation):
    learns = (
        ("rule_tests", "uint32", "rule"),
        ("rule_subsets", "uint32", "rule word"),
        ("rule_counts", "int64", "rule"),
    )

    def start(self, group: Group) -> Group:
        return self._learn(group, take(group.trees, np.s_[:0]))

    def adapt(self, group: Group) -> Group:
        if group.settled or not ends_round(group.step):
            return group
        return self._learn(group, group.recent.sample.draws)

    def kernel(self, group: Group) -> LocalMoves:
        tests, subsets, counts = (group.learned[key] for key, *_ in self.learns)
        counted, moves = self._made.get(group.seed, (None, None))
        if moves is None or counted is not counts:
            learned = rule_proposal(self.problem.model.rules, Rule(tests, subsets), counts)
            moves = LocalMoves(learned, self._pairs)
            self._made[group.seed] = counts, moves
        return moves

    def _learn(self, group: Group, trees: Tree) -> Group:
        rules, counts = count_rules_in(trees)
        learned = {"rule_tests": rules.test, "rule_subsets": rules.subset, "rule_counts": counts}
        return replace(group, learned={**group.learned, **learned})

    @cached_property
    def _made(self) -> dict[int, tuple[np.ndarray, LocalMoves]]:
        """Each group's last kernel, which serves until it learns again."""
        return {}

    @cached_property
    def _pairs(self) -> ColumnPairs:
        """These follow from the predictors alone."""
        return column_pairs(self.problem.model.rules, self.problem.data)
