"""One search of one sample, which `cpp/search/short/search.h` makes and documents."""

import ctypes
import hashlib
import itertools
import math
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bcart_jax._native.library import call, load_library
from bcart_jax._search.short import layout
from bcart_jax._search.short.card import Card
from bcart_jax._search.short.drafts import Draft
from bcart_jax._search.short.jax_scores import SCORE, JaxScores, array_at
from bcart_jax._search.short.samples import Floats
from bcart_jax._search.short.table import SearchTable

MOST_LEAVES = 32
NEGLIGIBLE = 1e-4  # of what the best tree gains over a single leaf
_STOPPED, _OUT_OF_MEMORY = 1, 2
_MODAL, _EVERY_SIZE, _RUNNERS_UP, _TIDIED = range(4)
_ROWS_FOR_DENSE_SCANS = 4096  # With more, a resample's cuts are placed well enough without them.


class Stopped(Exception):
    """The time is up, or the fit was cancelled. The search keeps what it has found."""


class Limits(NamedTuple):
    deadline: float = math.inf  # by `time.time`, which other machines share
    is_cancelled: ctypes.c_int32 = ctypes.c_int32(0)


class Search:
    """With `every_size` it works on all sizes, and otherwise on those near the modal one."""

    def __init__(
        self,
        table: SearchTable,
        counts: NDArray[Any],
        seed: Sequence[int] = (0,),
        every_size: bool = False,
        limits: Limits | None = None,
        card: Card | None = None,
    ) -> None:
        self.limits, self._card = limits or Limits(), card
        self._seed, self._n_scouts = seed, itertools.count(1)
        self._errors: list[BaseException] = []
        self._most_words = MOST_LEAVES * MOST_LEAVES * (4 + table.fields["words"])
        sample = table.sample(counts)
        callbacks, score = card.admit(sample) if card else {}, None
        if table.is_scored_in_jax:
            in_jax = JaxScores(table.leaf, table.slopes, len(table.fields["exact"].sums.at))
            score = SCORE(_guarded(in_jax, self._errors))
            callbacks["score"] = ctypes.cast(score, ctypes.c_void_p)
        settings = layout.Settings(
            seed=int.from_bytes(hashlib.blake2b(b"%d," * len(seed) % tuple(seed)).digest()[:7]),
            every_size=every_size,
            scans_densely=every_size or table.n_rows <= _ROWS_FOR_DENSE_SCANS,
            negligible=NEGLIGIBLE * (0.1 if every_size else 1) * table.is_long,
            is_cancelled=ctypes.addressof(self.limits.is_cancelled),
        )
        self._held, self._handle = (table, sample, score, self.limits), ctypes.c_void_p()
        structures = table.native, sample, layout.Callbacks(**callbacks), settings
        self._check(call("bcart_short_open", *structures, ctypes.byref(self._handle)))
        weakref.finalize(self, load_library().bcart_short_close, self._handle)

    def scout(self, n_rows: int, every_size: bool) -> "Search":
        """A new search of some of the sample's rows, which are others each time."""
        table, sample, seed = *self._held[:2], (*self._seed, next(self._n_scouts))
        start = np.random.default_rng(seed).integers(table.n_rows - n_rows + 1)
        counts = array_at(sample.counts, (table.n_rows,), np.int32)[start : start + n_rows]
        part = table.part(slice(start, start + n_rows))
        return Search(part, counts * sample.grain, seed, every_size, self.limits)

    def start(self, always: bool = False, tree: Draft | None = None) -> None:
        self._call("start", always, tree and tree.code)

    def explore(self, jobs: int) -> None:
        self._call("explore", False, jobs)

    def rest(self) -> None:
        """Frees the sums that it remembers, which take much memory on a long table."""
        self._call("rest", True)

    def adopt(self, trees: Sequence[Draft], polished: int, always: bool = False) -> None:
        self._call("adopt", always, *_packed(trees), polished)

    def keeps(self, tree: Draft, others: Sequence[Draft]) -> bool:
        """Whether a tree is still the modal one, beside those others and a search near them."""
        keeps = np.zeros(1, np.int64)
        self._call("keeps", True, *_packed([tree, *others]), keeps)
        return bool(keeps[0])

    @property
    def modal(self) -> Draft | None:
        """None if the splits that the user fixed leave a leaf of this sample short of rows."""
        return next(iter(self._trees(_MODAL)), None)

    @property
    def by_size(self) -> list[Draft]:
        return self._trees(_EVERY_SIZE)

    @property
    def runners_up(self) -> list[Draft]:
        return self._trees(_RUNNERS_UP)

    def tidied(self, trees: Sequence[Draft]) -> list[Draft]:
        """With the rules that a tree shows, of all those that divide the sample's rows alike."""
        found = self._trees(_TIDIED, trees)
        return [old._replace(code=new.code) for old, new in zip(trees, found, strict=True)]

    def _trees(self, wanted: int, given: Sequence[Draft] = ()) -> list[Draft]:
        described = np.zeros(MOST_LEAVES, layout.DESCRIPTION)
        packed, found, start = np.empty(self._most_words, np.int32), [], 0
        self._call("trees", True, wanted, *_packed(given), described, packed)
        for n_leaves, n_words, *rest in described[: np.count_nonzero(described["f0"])].tolist():
            found.append(Draft(packed[start : start + n_words].tobytes(), n_leaves, *rest))
            start += n_words
        return found

    def _call(self, name: str, always: bool, *arguments: Any) -> None:
        seconds = ctypes.c_double(math.inf if always else self.limits.deadline - time.time())
        with self._card.busy() if self._card else nullcontext():
            status = call(f"bcart_short_{name}", self._handle, seconds, *arguments)
        self._check(status)

    def _check(self, status: int) -> None:
        if self._errors:
            raise self._errors.pop()
        if status == _OUT_OF_MEMORY:
            raise MemoryError("The short tree's search ran out of memory. Lower max_leaves.")
        if status == _STOPPED:
            raise Stopped


def route(
    table: SearchTable, tree: Draft, gaps: NDArray[np.uint32] | None = None
) -> NDArray[np.uint8]:
    """Each distinct row's leaf, counted from the left. `gaps` are as in `host_passes.h`."""
    leaves = np.empty(table.n_rows, np.uint8)
    call("bcart_short_route", table.native, tree.code, leaves, gaps)
    return leaves


def add_up(
    weights: Floats,
    counts: Floats | None,
    groups: NDArray[np.uint8],
    others: NDArray[np.uint8] | None = None,
) -> Floats:
    """`[group, other group]`: the sums of `weights * counts`, for up to 32 groups of each kind."""
    cells = np.zeros((MOST_LEAVES, 1 if others is None else MOST_LEAVES))
    floats = (None if own is None else np.ascontiguousarray(own, "f8") for own in (weights, counts))
    arguments = len(weights), *floats, groups, others, cells.shape[1], cells
    call("bcart_short_add_up", *arguments)
    return cells


def _packed(trees: Sequence[Draft]) -> tuple[bytes, int]:
    return b"".join(tree.code for tree in trees), len(trees)


def _guarded(function: Callable[..., None], errors: list[BaseException]) -> Callable[..., int]:
    """No exception can pass through C++, so the search stops, and its caller raises it."""

    def guarded(*arguments: Any) -> int:
        try:
            function(*arguments)
        except BaseException as error:
            errors.append(error)
            return _STOPPED
        return 0

    return guarded
