"""Which tree is shown: the modal one of two leaves or more, if the odds of any subgroup suffice."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.evidence import LEAST_ODDS, Splits, log_odds_of
from bcart_jax._model.leaves.effect import DEPARTURE, INFORMATION
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.search import Search
from bcart_jax._search.short.space import Space, sums_by_leaf

_HANDICAP = 100.0  # in log weight, which puts a single leaf behind the best of any other size


def among_splits(problem: Problem) -> Problem:
    """The problem whose modal tree has two leaves or more, if any such tree is allowed."""
    by_leaves = np.array(problem.model.shape.by_leaves)
    by_leaves[1] -= _HANDICAP
    shape = problem.model.shape._replace(by_leaves=by_leaves)
    return replace(problem, model=problem.model._replace(shape=shape))


class Choice:
    def __init__(self, space: Space, splits: Splits, rng: np.random.Generator) -> None:
        self._space, self._splits = space, splits
        # Where chance reaches higher odds than the model expects, all odds are marked down.
        self._discount = splits.needed_log_odds(rng) - math.log(LEAST_ODDS)
        self._statistics = space.repeats.statistics

    def log_odds(self, fitted: Converted, sample: int) -> float:
        """That the effect varies in a sample: by the sum over splits, or by its best tree alone."""
        counts = np.zeros(self._space.problem.data.n_rows)
        counts[self._space.repeats.rows] = self._space.samples[sample]
        own = self.log_odds_of(fitted, sample)
        return max(self._splits.log_odds(counts), own) - self._discount

    def log_odds_of(self, fitted: Converted, sample: int) -> float:
        return log_odds_of(self._space.problem, fitted.tree, self._sums(fitted, sample))

    def is_shown(self, fitted: Converted, sample: int) -> bool:
        return fitted.tree.n_leaves > 1 and self.log_odds(fitted, sample) >= math.log(LEAST_ODDS)

    def would_stand(
        self,
        fitted: Converted,
        drafts: Sequence[Draft],
        leaves: NDArray[np.integer],
        shifts: Floats,
    ) -> bool:
        """Whether the tree is still chosen if each of its leaves' rows departs by so much more.

        `drafts` are its rivals, and `leaves` holds each training row's leaf.
        """
        space, sums = self._space, self._sums(fitted, 0)
        common = shifts @ sums[0] / sums[INFORMATION].sum()  # The overall effect moves too.
        sums[DEPARTURE] += shifts * sums[0] - common * sums[INFORMATION]
        needed = math.log(LEAST_ODDS) + self._discount
        if (
            log_odds_of(space.problem, fitted.tree, sums) < needed
            and self._splits.log_odds_after(shifts[leaves]) < needed
        ):
            return False
        moved = shifts[fitted.leaves] - common * self._statistics[INFORMATION]
        statistics = self._statistics.copy()
        statistics[DEPARTURE] += moved
        search = Search(space.with_statistics(statistics).table, space.samples[0])
        return search.keeps(fitted.draft, drafts)

    def _sums(self, fitted: Converted, sample: int) -> Floats:
        counts = self._space.samples[sample]
        return sums_by_leaf(self._statistics, counts, fitted.leaves, fitted.tree.n_leaves)
