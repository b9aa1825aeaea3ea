"""How one sample is searched. Its search depends on nothing else, wherever it runs."""

import ctypes
import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from bcart_jax._model.top_splits import prefixes
from bcart_jax._search.short.card import Card
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.samples import Samples
from bcart_jax._search.short.search import Limits, Search, Stopped
from bcart_jax._search.short.table import SearchTable

# A round's effort is counted in jobs, for each leaf of about the modal size.
RESTART_JOBS, _FOLD_JOBS, _LEAST_JOBS, _RESAMPLE_JOBS = 128, 96, 24, 16
_POLISHED, _POLISHED_AT_END = 3, 16
# With more leaves, restarts leave the smaller trees to the pooled search.
_MOST_FOR_EVERY_SIZE = 16
_SCOUTED_ROWS, _SCOUTED_SHARE = 12_000, 0.02
# Under resampling, two trees' weights drift apart by about the root of half their gain.
_REACH = 2.0


@dataclass(frozen=True)
class Plan:
    most_shared: ClassVar[int] = 48

    table: SearchTable
    samples: Samples
    effort: float
    deadline: float
    card: Card | None
    shared: Sequence[Draft] = ()  # good trees of the table, for the resamples to try

    def open(self, sample: int, restart: int, is_cancelled: ctypes.c_int32) -> Search:
        seed, limits = (self.samples.seed, 1, sample, restart), Limits(self.deadline, is_cancelled)
        every_size = self._finishes_every_size(sample, restart)
        return Search(self.table, self.samples.compact(sample), seed, every_size, limits, self.card)

    def explore(self, search: Search, jobs_per_leaf: int) -> None:
        search.explore(self._jobs(search, jobs_per_leaf))

    def to_share(self, best: Draft, restarts: Sequence[Search]) -> list[Draft]:
        """The trees that a resample could put first, the best first. One restart pools the rest."""
        gain = best.weight - min((tree.weight for tree in restarts[0].by_size), default=0)
        least = best.weight - _REACH * math.sqrt(max(gain, 0) + 4)
        trees = [tree for own in restarts for tree in (*own.by_size, *own.runners_up)]
        close = sorted((t for t in trees if t.weight >= least), key=lambda tree: -tree.weight)
        return _distinct([best, *close])[: self.most_shared]

    def learn_from(self, search: Search, resampled: Sequence[Draft]) -> None:
        search.adopt(resampled, _POLISHED_AT_END)

    def __call__(self, sample: int, is_cancelled: ctypes.c_int32) -> tuple[int, list[Draft]] | None:
        """The modal size and the trees of a resample or a fold, unless it was cut short."""
        if time.time() > self.deadline:
            return None
        with suppress(Stopped):
            search, is_fold = self.open(sample, 0, is_cancelled), sample in self.samples.folds
            if is_fold:
                # It learns nothing from other samples, which hold the rows that it is judged on.
                search.start()
                self.explore(search, _FOLD_JOBS)
            else:
                self._search_resample(search)
            if (modal := search.modal) is None:
                return 0, []
            return modal.n_leaves, search.tidied(self.every_size(search) if is_fold else [modal])
        return None

    def every_size(self, search: Search) -> list[Draft]:
        """Up to the first size that has none. Parts of the fixed top stand in for the smallest."""
        trees = [Draft.of(splits) for splits in prefixes(self.table.columns.top)[:-1]]
        for tree in search.by_size:
            if tree.n_leaves == len(trees) + 1:
                trees.append(tree)
        return trees

    @property
    def _is_hard(self) -> bool:
        return self.table.fields["most_leaves"] > _MOST_FOR_EVERY_SIZE

    def _finishes_every_size(self, sample: int, restart: int) -> bool:
        return sample not in self.samples.resamples and not (restart and self._is_hard)

    def _jobs(self, search: Search, jobs_per_leaf: int) -> int:
        modal, table = search.modal, self.table
        leaves = min(table.fields["most_leaves"], modal.n_leaves + 2 if modal else 0)
        cost = table.leaf.step_cost if table.is_scored_in_jax else 1
        per_leaf = min(jobs_per_leaf, max(_LEAST_JOBS, jobs_per_leaf * self.effort))
        return math.ceil(per_leaf * leaves / math.sqrt(cost))

    def _search_resample(self, search: Search) -> None:
        """Polishing the table's trees first would favour them, and overstate their stability."""
        search.start()
        search.adopt(self.shared, 0)
        self.explore(search, _RESAMPLE_JOBS)


class LongPlan(Plan):
    """Trials are made on parts of the rows, and only their best trees meet them all."""

    most_shared = 6

    def explore(self, search: Search, jobs_per_leaf: int) -> None:
        scouted = max(_SCOUTED_ROWS, int(_SCOUTED_SHARE * self.table.n_rows))
        if jobs := self._jobs(search, jobs_per_leaf):
            scout = search.scout(scouted, not self._is_hard)
            scout.start()
            scout.explore(jobs)
            search.adopt([*scout.by_size, *scout.runners_up], _POLISHED)
        search.explore(jobs * _SCOUTED_ROWS // self.table.n_rows)

    def learn_from(self, search: Search, resampled: Sequence[Draft]) -> None:
        search.adopt(_distinct(resampled), _POLISHED)

    def _finishes_every_size(self, sample: int, restart: int) -> bool:
        return not sample and not restart

    def _search_resample(self, search: Search) -> None:
        search.start(tree=self.shared[0])
        search.adopt(self.shared, min(len(self.shared) - 1, 2))
        search.explore(0)


def _distinct(trees: Sequence[Draft]) -> list[Draft]:
    """The first tree of each outline."""
    outlines = [tree.outline for tree in trees]
    return [trees[outlines.index(outline)] for outline in dict.fromkeys(outlines)]
