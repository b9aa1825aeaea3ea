"""Runs the searches: restarts on the table until they agree, then one on each resample and fold."""

import collections
import functools
import math
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from bcart_jax._native.devices import find_devices, host_threads, local_device
from bcart_jax._search.short.cuda_check import passes_on
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.graph import Scored, rounding
from bcart_jax._search.short.jobs import BackEnd, Task, run_together
from bcart_jax._search.short.kernel import Kernel, kernel_suits
from bcart_jax._search.short.search import Search
from bcart_jax._search.short.space import Space
from bcart_jax._search.short.xla import Xla

RESTARTS = 4
# A round's effort is counted in jobs, for each leaf of about the modal size.
_RESTART_JOBS, _FOLD_JOBS, _RESAMPLE_JOBS = 128, 96, 8
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 10
_ROUNDS_FOR_ERROR = 4  # times as many, since the error has wide plateaus
_FEW_ROWS = range(200, 2_000)  # where one row is much of the error, and a round is cheap
_NEGLIGIBLE = 1e-4  # of what the best tree gains over a single leaf
_SHARED_TREES, _POLISHED = 16, 3
_SHARE_OF_TIME = 0.4  # that the restarts may take first, if there are resamples
ROWS_FOR_THREADS = 2_000  # with fewer, the threads would wait for the interpreter
_ROWS_FOR_ONE_AT_A_TIME = 20_000


class Found(NamedTuple):
    """Samples that the time limit left unsearched are left out."""

    by_size: dict[int, Draft]
    modal_size: int
    agreeing: int  # how many of the restarts reached the modal tree's score on their own
    resamples: dict[int, Draft]  # by sample: its modal tree
    folds: dict[int, dict[int, Draft]]  # by sample, and then by size
    is_cut_short: bool
    back_end: str


def search_all(
    space: Space, n_resamples: int, seed: int, device: str | None, max_time: float | None
) -> Found:
    """The space's samples are the table, the resamples, and then the folds."""
    runner = _Runner(space, seed, device)
    started, limit = time.monotonic(), math.inf if max_time is None else max_time
    runner.deadline = started + limit * (_SHARE_OF_TIME if n_resamples else 1)
    pooled, *restarts = runner.start([0] * (1 + RESTARTS), every_size=True, least=2)
    patience = _ROUNDS_FOR_ERROR if space.by_error else 1
    if space.by_error and len(space.repeats.rows) in _FEW_ROWS:
        patience *= 2

    def one_round(everyone: bool) -> None:
        """No restart learns from another. Those at the best score so far may rest."""
        behind = [search for search in restarts if not _agree(search, pooled)]
        runner.explore(restarts if everyone else behind, _RESTART_JOBS, pooled)
        trees = [found.tree for search in restarts for found in search.best.values()]
        runner.run([pooled], lambda search: search.adopt(trees, 0, always=True))

    def agreeing() -> int:
        return sum(_agree(search, pooled) for search in restarts)

    for _ in range(_LEAST_ROUNDS * patience):
        one_round(everyone=True)
    runner.deadline = started + limit
    resamples = runner.start(range(1, 1 + n_resamples), every_size=False)
    for _ in range(2):
        runner.explore(resamples, _RESAMPLE_JOBS, pooled)
        shared = _commonest([search.modal for search in (pooled, *resamples)])
        runner.run(resamples, functools.partial(Search.adopt, trees=shared, polished=_POLISHED))
    chosen = {search.sample: search.modal.tree for search in resamples}
    del resamples
    # The folds learn nothing from other samples, which hold the rows that they are judged on.
    folds = runner.start(range(1 + n_resamples, len(space.samples)), every_size=True)
    runner.explore(folds, _FOLD_JOBS, pooled)

    runner.run([pooled], lambda search: search.adopt(chosen.values(), _SHARED_TREES))
    runner.explore([pooled], _RESTART_JOBS, pooled)
    for done in range(_LEAST_ROUNDS * patience, _MOST_ROUNDS * patience):
        # Two restarts can share a poor tree by chance, so at first more are asked for.
        is_early = done < _MOST_ROUNDS * patience // 2
        if agreeing() >= 2 + is_early * (1 + space.by_error) or runner.was_late:
            break
        one_round(everyone=False)
    return Found(
        _trees(pooled),
        pooled.modal.tree.n_leaves,
        agreeing(),
        chosen,
        {search.sample: _trees(search) for search in folds},
        runner.was_late,
        runner.back_end.name,
    )


def back_end_for(space: Space, device: str | None) -> BackEnd:
    own = local_device(device)
    if own.platform == "cpu" and kernel_suits(space):
        return Kernel(space)
    return Xla(space, own, passes_on(own))


class _Runner:
    def __init__(self, space: Space, seed: int, device: str | None) -> None:
        devices, self.back_end = find_devices(device), back_end_for(space, device)
        n_rows = len(space.repeats.rows)
        self.threads = host_threads(devices) if n_rows >= ROWS_FOR_THREADS else 1
        # Long jobs gain nothing from a batch, and a time limit then leaves whole searches.
        is_long = devices[0].platform == "cpu" and n_rows >= _ROWS_FOR_ONE_AT_A_TIME
        self.batch = 1 if is_long else 128
        self.space, self.seeds = space, np.random.default_rng([seed, 1])
        self.deadline, self.was_late = math.inf, False

    def is_late(self) -> bool:
        is_late = time.monotonic() > self.deadline
        self.was_late |= is_late
        return is_late

    def explore(self, searches: Sequence[Search], jobs_per_leaf: int, guide: Search) -> None:
        problem = self.space.problem
        jobs_per_leaf = max(_RESAMPLE_JOBS, round(jobs_per_leaf * self.space.effort))
        leaves = min(problem.most_leaves, guide.modal.tree.n_leaves + 2)
        jobs = math.ceil(jobs_per_leaf * leaves / math.sqrt(problem.model.leaf.step_cost))
        self.run(searches, lambda search: search.explore(jobs))

    def start(self, samples: Iterable[int], every_size: bool, least: int = 0) -> list[Search]:
        """Searches that each have a first tree: `least` of them, and all that there is time for."""
        searches = [
            Search(self.space, sample, int(self.seeds.integers(2**63)), every_size, self.is_late)
            for sample in samples
        ]
        self.run(searches, lambda s: s.start(always=s in searches[:least]))
        return [search for search in searches if search.best]

    def run(self, searches: Sequence[Search], task: Callable[[Search], Task[None]]) -> None:
        size = max(1, min(self.batch, len(searches) // self.threads))
        batches = [searches[start : start + size] for start in range(0, len(searches), size)]

        def run_batch(batch: Sequence[Search]) -> None:
            run_together(self.back_end, [task(search) for search in batch])

        if self.threads == 1:
            list(map(run_batch, batches))
            return
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                list(pool.map(run_batch, batches))
            except BaseException:
                self.deadline = -math.inf  # so that Ctrl-C need not wait for the other threads
                raise


def _trees(search: Search) -> dict[int, Draft]:
    """Up to the first size that has none. Parts of the fixed top stand in for the smallest."""
    trees = dict(enumerate(search.space.constraints.smaller, 1))
    while found := search.best.get(len(trees) + 1):
        trees[len(trees) + 1] = found.tree
    return trees


def _agree(one: Search, best: Search) -> bool:
    """On long tables, cuts a few rows apart give scores that differ by next to nothing."""
    own, top = one.modal, best.modal
    if one.space.by_error:
        return own.gain == top.gain or abs(own.gain - top.gain) <= 100 * rounding(top.gain)
    allowed = 100 * rounding(top.value)
    if own.tree.outline() == top.tree.outline():
        allowed += _NEGLIGIBLE * (top.value - best.best[min(best.best)].value)
    return own.value == top.value or top.value - own.value <= allowed


def _commonest(modal_trees: Sequence[Scored]) -> list[Draft]:
    """One tree for each of the outlines that most searches ended on."""
    outlines = [found.tree.outline() for found in modal_trees]
    common = collections.Counter(outlines).most_common(_SHARED_TREES)
    return [modal_trees[outlines.index(outline)].tree for outline, _ in common]
