"""Runs the searches: restarts on the table until they agree, and one on each resample and fold."""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from tqdm import tqdm

from bcart_jax._notices import notify
from bcart_jax._search.short.card import Card, CardError, card_for
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.plans import RESTART_JOBS, LongPlan, Plan
from bcart_jax._search.short.search import NEGLIGIBLE, Search, Stopped
from bcart_jax._search.short.space import Space
from bcart_jax._search.short.workers import Workers, is_remote, n_threads

RESTARTS = 4
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 10
# Restarts go on for longer where scans are cheap, above all on the wide plateaus of the error.
_MOST_PATIENCE, _CELLS_FOR_PATIENCE = 2, 400
_ROUNDS_FOR_ERROR, _MOST_PATIENCE_FOR_ERROR, _CELLS_FOR_ERROR = 40, 8, 30_000
_SHARE_OF_TIME = 0.4  # that the restarts may take first, if there are resamples
_RESAMPLES_BEFORE_FOLDS = 10  # so that a time limit leaves some of each
_SECONDS_BEFORE_PROGRESS = 2.0


class Found(NamedTuple):
    """Tidied trees. Samples whose search the time limit cut short are left out."""

    by_size: dict[int, Draft]
    modal_size: int
    agreeing: int  # how many of the restarts reached the modal tree's score on their own
    resamples: dict[int, Draft]  # by sample: its modal tree
    folds: dict[int, dict[int, Draft]]  # by sample, and then by size
    fold_sizes: dict[int, int]  # by sample: that of its modal tree
    is_cut_short: bool
    back_end: str


def search_all(space: Space, device: str | None, max_time: float | None, verbose: bool) -> Found:
    started, limit = time.time(), math.inf if max_time is None else max_time
    try:
        if card := card_for(space.table, device):
            return _search_on(card, space, started, limit, verbose)
    except CardError as error:
        notify(f"The CUDA kernel failed on this card ({error}), so the processor found the tree.")
    return _search_on(None, space, started, limit, verbose)


def _search_on(
    card: Card | None, space: Space, started: float, limit: float, verbose: bool
) -> Found:
    samples = space.samples
    kind = LongPlan if space.table.is_long else Plan
    plan = kind(space.table, samples, space.effort, started + limit, card)
    first = replace(plan, deadline=started + limit * (_SHARE_OF_TIME if samples.resamples else 1))
    least_rounds, most_rounds = _rounds(space)
    resamples = list(samples.resamples)
    others = [*resamples[:_RESAMPLES_BEFORE_FOLDS], *samples.folds]
    others += resamples[_RESAMPLES_BEFORE_FOLDS:]

    threads = card.n_searches if card else n_threads(space.table.n_rows)
    with Workers(threads) as workers, _progress(verbose, others) as advance:
        restarts = _Restarts(space, first, workers)
        restarts.begin(least_rounds)
        advance()
        # Resamples are offered the table's tree, and would seldom find one that came later.
        restarts.settle(most_rounds, until=plan.deadline)
        plan = replace(plan, shared=restarts.to_share, card=None if is_remote() else card)
        results = workers.spread(plan, others, advance)
        found = {at: own for at, own in zip(others, results, strict=True) if own and own[1]}
        chosen = {at: found[at][1][0] for at in resamples if at in found}
        restarts.end(list(chosen.values()), most_rounds)
        [by_size] = workers.run([restarts.tidied])
    folds = [at for at in samples.folds if at in found]
    return Found(
        {tree.n_leaves: tree for tree in by_size},
        min(restarts.modal.n_leaves, len(by_size)),
        restarts.agreeing,
        chosen,
        {at: {tree.n_leaves: tree for tree in found[at][1]} for at in folds},
        {at: found[at][0] for at in folds},
        restarts.was_late or None in results,
        "CUDA kernel" if card else "C++ kernel",
    )


def _rounds(space: Space) -> tuple[int, int]:
    """The fewest and the most that a restart makes."""
    table = space.table
    cells = table.columns.fields["n_bins"].sum() * table.fields["n_binned"] + table.n_rows / 8
    if space.by_error:
        patience = min(round(_CELLS_FOR_ERROR / cells), _MOST_PATIENCE_FOR_ERROR)
        return _LEAST_ROUNDS * max(patience, 1), _ROUNDS_FOR_ERROR
    patience = min(round(_CELLS_FOR_PATIENCE / cells), _MOST_PATIENCE)
    return _LEAST_ROUNDS * (1 if table.is_scored_in_jax else max(patience, 1)), _MOST_ROUNDS


class _Restarts:
    """No restart learns from another. One more search pools what they all find."""

    def __init__(self, space: Space, plan: Plan, workers: Workers) -> None:
        self._space, self._plan, self._workers, self.was_late = space, plan, workers, False
        self._pooled, *self._searches = workers.run(
            functools.partial(plan.open, 0, restart, workers.is_cancelled)
            for restart in range(1 + RESTARTS)
        )

    @property
    def modal(self) -> Draft:
        return self._pooled.modal or Draft.of(self._plan.table.columns.top)

    @property
    def agreeing(self) -> int:
        return sum(map(self._agrees, self._searches))

    def begin(self, rounds: int) -> None:
        def begin(search: Search) -> None:
            search.start()
            for _ in range(rounds):
                self._plan.explore(search, RESTART_JOBS)

        restarts = (functools.partial(self._in_time, begin, search) for search in self._searches)
        self._workers.run([functools.partial(self._pooled.start, always=True), *restarts])
        self._rounds = rounds
        self._pool()

    def settle(self, most_rounds: int, until: float) -> None:
        """If time runs out, it may go on later, `until` then."""
        was_late = self.was_late
        self._agree(most_rounds)
        self.was_late = was_late
        for search in (self._pooled, *self._searches):
            search.limits = search.limits._replace(deadline=until)

    def end(self, resampled: list[Draft], most_rounds: int) -> None:
        def polish(search: Search) -> None:
            self._plan.learn_from(search, resampled)
            self._plan.explore(search, RESTART_JOBS)

        self._run(polish, [self._pooled])
        self._agree(most_rounds)

    def _agree(self, most_rounds: int) -> None:
        while self._rounds < most_rounds:
            # Two restarts can share a poor tree by chance, so at first more are asked for.
            wanted = 2 + (self._rounds < most_rounds // 2) * (1 + self._space.by_error)
            if self.agreeing >= wanted or self.was_late:
                break
            behind = [search for search in self._searches if not self._agrees(search)]
            self._run(lambda search: self._plan.explore(search, RESTART_JOBS), behind)
            self._pool()
            self._rounds += 1

    @property
    def to_share(self) -> list[Draft]:
        return self._plan.to_share(self.modal, [self._pooled, *self._searches])

    def tidied(self) -> list[Draft]:
        return self._pooled.tidied(self._plan.every_size(self._pooled) or [self.modal])

    def _pool(self) -> None:
        def pool(pooled: Search) -> None:
            pooled.adopt([tree for own in self._searches for tree in own.by_size], 0, always=True)
            pooled.explore(0)

        self._run(pool, [self._pooled])

    def _run(self, work: Callable[[Search], None], searches: Sequence[Search]) -> None:
        self._workers.run(functools.partial(self._in_time, work, search) for search in searches)

    def _in_time(self, work: Callable[[Search], None], search: Search) -> None:
        try:
            work(search)
        except Stopped:
            self.was_late = True
        if self._plan.table.is_long:
            search.rest()

    def _agrees(self, search: Search) -> bool:
        """On long tables, cuts a few rows apart give scores that differ by next to nothing."""
        own, best = search.modal, self.modal
        if own is None:
            return False
        if self._space.by_error:
            return abs(own.gain - best.gain) <= _rounding(best.gain)
        allowed = _rounding(best.weight)
        if own.outline == best.outline:
            allowed += NEGLIGIBLE * (best.weight - self._pooled.by_size[0].weight)
        return own.weight == best.weight or best.weight - own.weight <= allowed


def _rounding(value: float) -> float:
    return 1e-6 + 1e-10 * abs(value)


@contextmanager
def _progress(verbose: bool, samples: Sequence[int]) -> Iterator[Callable[[], Any]]:
    if not verbose:
        yield lambda: None
        return
    words = "Short tree: {n} of {total} samples searched in {elapsed}"
    with tqdm(
        total=1 + len(samples), bar_format=words, delay=_SECONDS_BEFORE_PROGRESS, leave=False
    ) as bar:
        yield bar.update
