"""Which tree is shown: the best of two leaves or more, if the odds of any subgroup suffice."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.evidence import LEAST_ODDS, Odds, log_ratio
from bcart_jax._fitted import FittedTree
from bcart_jax._model.leaves.effect import DEPARTURE, INFORMATION, ROWS
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.search import Search
from bcart_jax._search.short.space import Space

_HANDICAP = 100.0  # in log weight, which puts a single leaf behind the best of any other size


def among_splits(problem: Problem) -> Problem:
    """The problem whose modal tree has two leaves or more, if any such tree is allowed."""
    by_leaves = np.array(problem.model.shape.by_leaves)
    by_leaves[1] -= _HANDICAP
    shape = problem.model.shape._replace(by_leaves=by_leaves)
    return replace(problem, model=problem.model._replace(shape=shape))


class Choice:
    def __init__(self, space: Space, odds: Odds) -> None:
        self._space, self._odds = space, odds
        self._needed = math.log(LEAST_ODDS) + odds.discount

    def log_odds(self, tree: FittedTree) -> float:
        """That the effect varies: by the sum over splits, or by the best tree alone."""
        return max(self._odds.log_odds(), self.log_odds_of(tree)) - self._odds.discount

    def log_odds_of(self, tree: FittedTree, sums: Floats | None = None) -> float:
        """Of one tree against a single leaf, from its own sums or from others."""
        model, size = self._space.problem.model, tree.n_leaves
        if size == 1:
            return -math.inf
        columns, sums = tree.tree.rules.column[: size - 1], tree.sums if sums is None else sums
        sums = sums[:, :size] / self._odds.design_effects[columns].max()
        prior = model.shape.by_leaves[size] + model.rules.log_prior[columns].sum()
        return float(prior + log_ratio(sums[INFORMATION].T, sums[DEPARTURE].T).sum())

    def is_shown(self, tree: FittedTree, sample: int) -> bool:
        if tree.n_leaves == 1 or self.log_odds_of(tree) >= self._needed:
            return tree.n_leaves > 1
        if not sample:
            return self._odds.log_odds() >= self._needed
        counts = np.zeros(self._space.problem.data.n_rows)
        counts[self._space.repeats.rows] = self._space.samples[sample]
        return self._odds.log_odds_in(counts) >= self._needed

    def would_stand(
        self,
        fitted: Converted,
        drafts: Sequence[Draft],
        leaves: NDArray[np.integer],
        shifts: Floats,
    ) -> bool:
        """Whether the tree is still chosen if its rows' statistics move by `[statistic, leaf]`.

        `drafts` are its rivals, and `leaves` holds each training row's leaf.
        """
        space, sums = self._space, fitted.tree.sums[:, : fitted.tree.n_leaves]
        sums = sums + shifts * sums[ROWS]
        # The overall effects move too.
        common = (sums[DEPARTURE].sum(axis=1) / sums[INFORMATION].sum(axis=1))[:, None]
        sums[DEPARTURE] -= common * sums[INFORMATION]
        if self.log_odds_of(fitted.tree, sums) < self._needed:
            moved = shifts[DEPARTURE][:, leaves] * space.problem.data.weights
            if self._odds.log_odds(moved) < self._needed:
                return False
        statistics = shifts[:, fitted.leaves] * space.repeats.weights + space.repeats.statistics
        statistics[DEPARTURE] -= common * statistics[INFORMATION]
        search = Search(space.with_statistics(statistics).table, space.samples[0])
        return search.keeps(fitted.draft, drafts)
