"""A trial made ready for the search."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bcart_jax._data.learning import cut_positions
from bcart_jax._effects.chances import Overlap, with_chances
from bcart_jax._effects.choice import among_splits
from bcart_jax._effects.clock import Clock
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.evidence import Odds, Splits
from bcart_jax._effects.policy import Policy, Trained, gains_by_row, read_policy
from bcart_jax._effects.problem import effect_problem, for_gain
from bcart_jax._effects.scores import Scores, score_rows
from bcart_jax._effects.trial import Trial
from bcart_jax._fitted import FittedTree
from bcart_jax._model.leaves.effect import ROWS
from bcart_jax._model.problem import Problem, read_max_depth
from bcart_jax._model.settings import whole_number
from bcart_jax._search.short import Ranks
from bcart_jax._search.short.fit import Trees, search_trees
from bcart_jax._search.short.space import Space

_EFFORT = 0.2  # Few splits stand out of an effect's noise, and restarts that disagree still go on.
_MOST_PILOTS = 4
_WORTH_ANOTHER = 0.8  # the most that a pilot may leave of the noise
_SHARE_OF_TIME = 0.4  # after which no further pilot is begun
_CLEAR_LEAD = 1.0  # in standard errors


@dataclass(frozen=True, eq=False)
class Study:
    overlap: Overlap
    scores: Scores
    policy: Policy | None
    problem: Problem
    ranks: Ranks
    seed: int

    @classmethod
    def of(cls, trial: Trial, settings: dict[str, Any], seed: int, clock: Clock) -> Self:
        """`settings` are the estimator's parameters."""
        least = whole_number(settings["min_samples_arm"], "min_samples_arm", 2)
        depth = read_max_depth(settings["max_depth"])
        policy = read_policy(trial.design, trial.data.target_name, settings)
        overlap = with_chances(trial, least, seed, clock)
        trial, names = overlap.trial, trial.data.schema.names
        fixed = cut_positions(settings["cuts"], names)

        def scored(pilot: Floats | None) -> tuple[Scores, Problem]:
            scores = score_rows(trial, np.random.default_rng([seed, 2]), clock, pilot)
            limits = least, depth, int(settings["max_leaves"])
            return scores, effect_problem(trial, scores, fixed, *limits)

        (scores, problem), before = scored(None), math.inf
        ranks = Ranks.of(replace(problem.data, X=trial.data.X), fixed)
        study = cls(overlap, scores, policy, problem, ranks, seed)
        # Steps that dwarf the noise would hide smaller ones, so they are taken out first.
        for _ in range(_MOST_PILOTS):
            is_needed = scores.effect_dominates and scores.noise <= _WORTH_ANOTHER * before
            if not is_needed or clock.is_past(_SHARE_OF_TIME):
                break
            before = scores.noise
            scores, problem = scored(study._pilot_effects(settings["device"], clock))
            study = replace(study, scores=scores, problem=problem)
        return study._for_the_best_rule(settings["device"], clock)

    @property
    def trial(self) -> Trial:
        return self.overlap.trial

    @cached_property
    def odds(self) -> Odds:
        trial, scores, rng = self.trial, self.scores, np.random.default_rng([self.seed, 3])
        splits, members = (
            Splits(self.problem.data, rng),
            np.equal.outer(range(trial.n_arms), trial.arm),
        )
        least = int(self.problem.min_samples_leaf) // trial.n_arms
        return Odds(splits, scores.information, scores.departure, rng, members, least)

    @property
    def loss(self) -> str:
        """The likelihood alone cannot judge a split between groups, or one made for its gain."""
        is_grouped = self.trial.data.design.clusters is not None
        return "robust" if is_grouped or self.seeks_gain else "posterior"

    @property
    def seeks_gain(self) -> bool:
        return self.problem.model.leaf.payments is not None  # type: ignore[attr-defined]

    def space(self, resamples: int, with_folds: bool, must_split: bool = True) -> Space:
        problem = self.problem
        problem = among_splits(problem) if must_split and self.loss == "posterior" else problem
        space = Space.of(problem, self.ranks, self.loss, resamples, with_folds, self.seed)
        if self.seeks_gain:  # A split that only opened the way to others would cash in on noise.
            fields = space.table.fields | {"opening_cost": math.inf}
            space = replace(space, table=replace(space.table, fields=fields))
        return replace(space, effort=_EFFORT)

    def _for_the_best_rule(self, device: str | None, clock: Clock) -> Self:
        """The search is for the gain if, on folds of their own, that finds better rules.

        The likelihood places the cut at a step more exactly. The gain finds where a slope crosses
        the cost, and spends few leaves on the splits that change a decision.
        """
        if self.policy is None or clock.is_past(_SHARE_OF_TIME):
            return self
        clock.show("comparing ways to find a rule")
        seeking, values = (
            replace(self, problem=for_gain(self.problem, self.policy, self.scores)),
            [],
        )
        for study in self, seeking:
            space = replace(study, seed=self.seed + 1).space(0, True, must_split=False)
            trees = search_trees(space, device, clock.left_until(_SHARE_OF_TIME))
            if len(trees.by_fold) < len(space.samples.folds):
                return self
            benefits = self.policy.net_benefit(self.scores.effects[:, space.repeats.rows])
            values.append(gains_by_row(self.policy, benefits, trained(space, trees)))
        lead, error = space.repeats.design.mean(values[1] - values[0])
        return seeking if lead > _CLEAR_LEAD * error else self

    def _pilot_effects(self, device: str | None, clock: Clock) -> Floats:
        """Each row's mean scores in its leaf of the modal tree."""
        trees = search_trees(self.space(0, False, False), device, clock.left_until(_SHARE_OF_TIME))
        tree = trees.by_size[trees.found.modal_size - 1].tree
        leaves = tree.as_ensemble.leaves_of_codes(trees.problem.data.codes)[0]
        return tree.domain.leaf.parameters(tree.sums)[:, leaves]


def trained(
    space: Space, trees: Trees, is_shown: Callable[[FittedTree, int], bool] | None = None
) -> Iterator[Trained]:
    """Each fold's modal tree, or its single leaf, with the distinct rows that it did not see."""
    for sample, by_size in trees.by_fold.items():
        fitted = by_size[min(trees.found.fold_sizes[sample], len(by_size))]
        fitted = by_size[1] if is_shown and not is_shown(fitted.tree, sample) else fitted
        sums = fitted.tree.sums[:, : fitted.tree.n_leaves]
        parts = 1 - space.samples[sample] / space.samples[0]
        rows = np.flatnonzero(parts)
        yield Trained(
            space.leaf.parameters(sums), sums[ROWS], rows, fitted.leaves[rows], parts[rows]
        )
