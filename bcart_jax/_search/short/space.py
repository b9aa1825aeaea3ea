"""What is searched: a problem's distinct rows, and the samples of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Problem
from bcart_jax._search.short.columns import Columns
from bcart_jax._search.short.jax_scores import slopes_at
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Floats, Repeats, Samples
from bcart_jax._search.short.search import Search, add_up, route
from bcart_jax._search.short.table import SearchTable
from bcart_jax._search.short.workers import Item, Result, on_all_cores

LOSSES = "robust", "posterior", "error"
_MOST_LINEARISATIONS, _JOBS_TO_LINEARISE = 6, 64


@dataclass(frozen=True, eq=False)
class Space:
    problem: Problem
    ranks: Ranks
    repeats: Repeats
    samples: Samples
    loss: str
    table: SearchTable
    effort: float = 1.0  # scales a round of the longer searches

    @classmethod
    def of(
        cls, problem: Problem, ranks: Ranks, loss: str, resamples: int, with_folds: bool, seed: int
    ) -> Self:
        leaf, repeats = problem.model.leaf, Repeats.of(problem, ranks)
        y = problem.data.y
        classes = None if problem.data.classes is None else y.astype(np.uint16)[repeats.rows]
        samples = Samples(
            repeats.design, resamples, with_folds, seed, leaf.takes_rows_once, classes
        )
        # Unless the caller holds them, this frees the ranks of all the rows.
        ranks = ranks.of_distinct(repeats.rows, repeats.places)
        columns = Columns.of(problem, ranks, _bin_bits(leaf, repeats))
        table = SearchTable.of(problem, ranks, repeats, columns, loss)
        return cls(problem, ranks, repeats, samples, loss, _linearised(table, repeats))

    def with_statistics(self, statistics: Floats) -> Self:
        """The same rows and samples, with other outcomes."""
        repeats = replace(self.repeats, statistics=statistics)
        table = SearchTable.of(self.problem, self.ranks, repeats, self.table.columns, self.loss)
        return replace(self, repeats=repeats, table=table)

    @property
    def leaf(self) -> LeafModel:
        return self.problem.model.leaf

    @property
    def by_error(self) -> bool:
        return self.loss == "error"

    def on_all_cores(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """For work on all the rows."""
        return on_all_cores(work, items, self.table.n_rows)


def sums_by_leaf(
    statistics: Floats, counts: Floats, leaves: NDArray[np.uint8], n_leaves: int
) -> Floats:
    """`[statistic, leaf]`, from the `[statistic, row]` of one repeat."""
    return np.array([add_up(row, counts, leaves)[:n_leaves, 0] for row in statistics])


def _bin_bits(leaf: LeafModel, repeats: Repeats) -> int:
    """Leaves that are slow to score try few cuts at once, and zoom more often."""
    if leaf.search_form(repeats.statistics[:, :1]) is None:
        return 6 if leaf.step_cost < 100 else 4
    return 8 if len(repeats.statistics) <= 64 else 6


def _linearised(table: SearchTable, repeats: Repeats) -> SearchTable:
    """A likelihood that is not a sum over leaves is taken as linear near the modal tree."""
    leaf = table.leaf
    is_a_sum = type(leaf).log_likelihood is LeafModel.log_likelihood
    if not table.is_scored_in_jax or leaf.shared_precision is not None or is_a_sum:
        return table
    sums = (repeats.statistics @ repeats.counts)[:, None]
    for _ in range(_MOST_LINEARISATIONS):
        if (slopes := slopes_at(leaf, sums)) == table.slopes:
            break
        table = replace(table, slopes=slopes)
        search = Search(table, repeats.counts)
        search.start()
        search.explore(_JOBS_TO_LINEARISE)
        if tree := search.modal:
            sums = sums_by_leaf(
                repeats.statistics, repeats.counts, route(table, tree), tree.n_leaves
            )
    return table
