"""Takes the searches' sums on a GPU, in the CUDA kernel (`cpp/native/cuda/short_passes.h`).

`cpp/search/short/card.h` gathers their jobs, and calls back here once for each round trip.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from bcart_jax._native import cuda, library
from bcart_jax._native.calls import call_in_place
from bcart_jax._native.devices import local_device
from bcart_jax._search.short import layout
from bcart_jax._search.short.jax_scores import array_at
from bcart_jax._search.short.table import SearchTable
from bcart_jax._search.short.workers import n_threads

_ROWS_PER_CORE = 50_000  # With fewer, the processor is done before the round trips alone would be.
_MOST_SEARCHES, _SAMPLE_CELLS = 128, 1 << 29
_SPARE_SLOTS = 8  # for the restarts, which outlive their threads' tasks
_RULE_HEAD, _NOTES_HEAD = 3, 4  # the words before a rule's subset, and before the levels it meets
_SEND = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(layout.Batch), ctypes.c_int64)


class CardError(Exception):
    """The card gave a wrong answer, or none."""


class CardRows(NamedTuple):
    codes: Array  # [column, row]
    n_codes: Array
    categorical: Array
    samples: Array  # [slot, row]: the counts of each open search
    statistics: Array  # [row, statistic]


def card_for(table: SearchTable, device: str | None) -> "Card | None":
    is_short = table.n_rows < _ROWS_PER_CORE * n_threads(table.n_rows)
    if device == "cpu" or (device is None and is_short):
        return None
    own = local_device(device)
    return Card(table, own) if own.platform == "gpu" and library.library_for("gpu") else None


class Card:
    def __init__(self, table: SearchTable, device: Any) -> None:
        self.n_searches = max(1, min(_MOST_SEARCHES, _SAMPLE_CELLS // table.n_rows))
        self._free = list(range(self.n_searches + _SPARE_SLOTS))
        self._words, self._width = table.fields["words"], table.fields["n_binned"]
        self._device, self._lock = device, threading.Lock()
        self._fault = "its sums differ from the processor's"
        with self._on_the_card():
            self.rows = CardRows(
                jnp.asarray(table.columns.codes).astype(jnp.int32),
                jnp.asarray(table.columns.fields["n_codes"], jnp.int32),
                jnp.asarray(table.columns.fields["categorical"]),
                jnp.zeros((len(self._free), table.n_rows), jnp.int32),
                jnp.asarray(table.fields["statistics"]),
            )
        card = weakref.proxy(self)  # With no cycle, its memory is freed as soon as the fit ends.
        self._callback = _SEND(lambda batches, count: card._send(batches[:count]))
        self._library, self._handle = library.load_library(), ctypes.c_void_p()
        self._library.bcart_card_open(self._callback, ctypes.byref(self._handle))
        weakref.finalize(self, self._library.bcart_card_close, self._handle)

    def admit(self, sample: Any) -> dict[str, Any]:
        """Fields of `layout.Callbacks`, for a `layout.Sample`. It has a slot while it lives."""
        counts = array_at(sample.counts, self.rows.samples.shape[1:], np.int32)
        with self._on_the_card():
            slot = self._free.pop()
            samples = _with_sample(self.rows.samples, slot, counts).block_until_ready()
            self.rows = self.rows._replace(samples=samples)
        weakref.finalize(sample, self._free.append, slot)
        return {"card": self._handle, "slot": slot}

    @contextmanager
    def busy(self) -> Iterator[None]:
        """While a search may ask for sums, round trips wait for it."""
        self._library.bcart_card_add_busy(self._handle, 1)
        try:
            yield
        finally:
            has_failed = self._library.bcart_card_add_busy(self._handle, -1)
        if has_failed:
            raise CardError(self._fault)

    @contextmanager
    def _on_the_card(self) -> Iterator[None]:
        try:
            with self._lock, jax.enable_x64(), jax.default_device(self._device):
                yield
        except jax.errors.JaxRuntimeError as error:
            raise CardError(error) from error

    def _send(self, batches: list[Any]) -> bool:
        """Whether it failed, since no exception can pass through C++."""
        try:
            with self._on_the_card():
                sent = [self._answer(batch) for batch in batches]
                self._results = [list(map(np.asarray, results)) for results in sent]
            for batch, (cells, *notes) in zip(batches, self._results, strict=True):
                batch.cells, batch.job_cells = cells.ctypes.data, cells.size // len(cells)
                for own in notes:
                    batch.notes, batch.job_notes = own.ctypes.data, own.shape[1]
        except BaseException as error:
            self._fault = str(error)
            return True
        return False

    def _answer(self, batch: Any) -> list[Array]:
        jobs = array_at(batch.words, (batch.n_jobs, batch.stride), np.int32)
        return answer(self.rows, jobs, self._words, batch.room, self._width)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def answer(rows: CardRows, jobs: Array, words: int, room: int, width: int) -> list[Array]:
    """With `room` for bins, the jobs' histograms. Otherwise their sides' sums, and their notes."""
    name, zeros = "bcart_cuda_histogram", [jnp.zeros((len(jobs), room, width), jnp.int64)]
    if not room:
        sums = jnp.zeros((len(jobs), 2, rows.statistics.shape[1]), jnp.int64)
        notes = jnp.zeros((len(jobs), _NOTES_HEAD + max(1, words)), jnp.int32)
        name, zeros = "bcart_cuda_divide", [sums, notes]
    threads, n_parts = map(np.int32, cuda.launch_shape(rows.codes.shape[1], len(jobs)))
    shape = {"threads": threads, "n_parts": n_parts, "rule_words": np.int32(_RULE_HEAD + words)}
    return call_in_place(name, [*rows, jobs, *zeros], len(zeros), (), **shape)


@functools.partial(jax.jit, donate_argnums=0)
def _with_sample(samples: Array, slot: int, counts: Array) -> Array:
    return samples.at[slot].set(counts)
