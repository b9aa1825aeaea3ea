"""Takes the searches' sums on a GPU, in the CUDA kernel (`cpp/native/cuda/short_passes.h`).

Each search runs on its own thread. When all of them wait for sums, their jobs go in one batch.
"""

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from bcart_jax._native import cuda, library
from bcart_jax._native.calls import call_in_place
from bcart_jax._native.devices import local_device
from bcart_jax._search.short.jax_scores import array_at
from bcart_jax._search.short.table import SearchTable
from bcart_jax._tree.padding import power_of_two

_ROWS_FOR_A_CARD = 100_000  # With fewer, the processor has its answer before a round trip ends.
_MOST_SEARCHES, _SAMPLE_CELLS = 128, 1 << 29
_SPARE_SLOTS = 8  # for the restarts, which outlive their threads' tasks
_HEAD, _RULE_HEAD = 5, 3  # the words before a job's rule, and before a rule's subset
_LOW, _HIGH, _SEEN = slice(0, 2), slice(2, 4), 4  # among a rule's notes, which all start at 0
_SIZE, _POINTER = ctypes.c_int64, ctypes.c_void_p
_DIVIDE = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _SIZE, _SIZE, _POINTER, _POINTER)
_HISTOGRAMS = ctypes.CFUNCTYPE(ctypes.c_int, _POINTER, _SIZE, _SIZE, _POINTER, _SIZE)


class CardRows(NamedTuple):
    codes: Array  # [column, row]
    n_codes: Array
    categorical: Array
    samples: Array  # [slot, row]: the counts of each open search
    statistics: Array  # [row, statistic]


class _Request(NamedTuple):
    jobs: NDArray[np.int32]
    room: int  # for each job's bins; 0 to divide
    answer: Future[list[NDArray[Any]]]


def card_for(table: SearchTable, device: str | None) -> "Card | None":
    if device == "cpu" or (device is None and table.n_rows < _ROWS_FOR_A_CARD):
        return None
    own = local_device(device)
    return Card(table, own) if own.platform == "gpu" and library.library_for("gpu") else None


class Card:
    def __init__(self, table: SearchTable, device: Any) -> None:
        self.n_searches = max(1, min(_MOST_SEARCHES, _SAMPLE_CELLS // table.n_rows))
        self.is_wrong, self.round_trips = False, 0
        self._free = list(range(self.n_searches + _SPARE_SLOTS))
        self._n_codes, fields = table.columns.fields["n_codes"], table.columns.fields
        self._rule_words, self._width = _RULE_HEAD + table.fields["words"], table.fields["n_binned"]
        with jax.enable_x64(), jax.default_device(device):
            self.rows = CardRows(
                jnp.asarray(table.columns.codes).astype(jnp.int32),
                jnp.asarray(self._n_codes),
                jnp.asarray(fields["categorical"]),
                jnp.zeros((len(self._free), table.n_rows), jnp.int32),
                jnp.asarray(table.fields["statistics"]),
            )
        self._device, self._lock, self._n_busy = device, threading.RLock(), 0
        self._waiting: list[_Request] = []

    def callbacks(self, sample: Any) -> dict[str, tuple[Any, Callable[..., None]]]:
        """For a search of a `layout.Sample`, which holds a slot for as long as it lives."""
        counts = array_at(sample.counts, self.rows.samples.shape[1:], np.int32)
        with self._lock, jax.default_device(self._device):
            slot = self._free.pop()
            self.rows = self.rows._replace(samples=_with_sample(self.rows.samples, slot, counts))
        weakref.finalize(sample, self._free.append, slot)

        def ask(address: int, n_jobs: int, stride: int, room: int) -> list[NDArray[Any]]:
            jobs = array_at(address, (n_jobs, stride), np.int32)
            jobs[:, 0], request = slot, _Request(jobs, room, Future())
            with self._lock:
                self._waiting.append(request)
                self._send_if_all_wait()
            return request.answer.result()

        def divide(jobs: int, n_jobs: int, stride: int, sums: int, notes: int) -> None:
            found, noted = ask(jobs, n_jobs, stride, 0)
            missing = self._n_codes[array_at(jobs, (n_jobs, stride), np.int32)[:, _HEAD, None]]
            n_seen = np.bitwise_count(noted[:, _SEEN:].view(np.uint32)).sum(axis=1, keepdims=True)
            noted = np.hstack([missing - noted[:, _LOW], noted[:, _HIGH] - 1, n_seen])
            array_at(sums, found.shape, np.int64)[:] = found
            array_at(notes, noted.shape, np.int32)[:] = noted

        def histograms(jobs: int, n_jobs: int, stride: int, cells: int, room: int) -> None:
            found = ask(jobs, n_jobs, stride, room)[0][:, :room]
            array_at(cells, found.shape, np.int64)[:] = found

        return {"divide": (_DIVIDE, divide), "histograms": (_HISTOGRAMS, histograms)}

    @contextmanager
    def busy(self) -> Iterator[None]:
        """While a search may ask for sums, batches wait for it."""
        with self._lock:
            self._n_busy += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_busy -= 1
                self._send_if_all_wait()

    def _send_if_all_wait(self) -> None:
        if len(self._waiting) < max(self._n_busy, 1):
            return
        waiting, self._waiting, self.round_trips = self._waiting, [], self.round_trips + 1
        batches: dict[int, list[_Request]] = {}
        for request in waiting:  # Each size is a program to compile.
            room = request.room and max(512, power_of_two(request.room))
            batches.setdefault(room, []).append(request)
        try:
            sent = [self._send(batch, room) for room, batch in batches.items()]
            for batch, results in zip(batches.values(), jax.device_get(sent), strict=True):
                ends = np.cumsum([len(request.jobs) for request in batch])
                for request, end in zip(batch, ends, strict=True):
                    request.answer.set_result(
                        [own[end - len(request.jobs) : end] for own in results]
                    )
        except Exception as error:
            for request in waiting:
                if not request.answer.done():
                    request.answer.set_exception(error)

    def _send(self, batch: list[_Request], room: int) -> list[Array]:
        n_jobs = sum(len(request.jobs) for request in batch)
        stride = max(request.jobs.shape[1] for request in batch)
        packed, start = np.full((_power_of_four(n_jobs), _power_of_four(stride)), -1, np.int32), 0
        for jobs, _, _ in batch:
            packed[start : start + len(jobs), : jobs.shape[1]] = jobs
            start += len(jobs)
        with jax.enable_x64(), jax.default_device(self._device):
            return answer(self.rows, packed, self._rule_words, room, self._width)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def answer(rows: CardRows, jobs: Array, rule_words: int, room: int, width: int) -> list[Array]:
    """With `room` for bins, the jobs' histograms. Otherwise their sides' sums, and their notes."""
    name, zeros = "bcart_cuda_histogram", [jnp.zeros((len(jobs), room, width), jnp.int64)]
    if not room:
        sums = jnp.zeros((len(jobs), 2, rows.statistics.shape[1]), jnp.int64)
        notes = jnp.zeros((len(jobs), _SEEN + max(1, rule_words - _RULE_HEAD)), jnp.int32)
        name, zeros = "bcart_cuda_divide", [sums, notes]
    threads, n_parts = map(np.int32, cuda.launch_shape(rows.codes.shape[1], len(jobs)))
    shape = {"threads": threads, "n_parts": n_parts, "rule_words": np.int32(rule_words)}
    return call_in_place(name, [*rows, jobs, *zeros], len(zeros), (), **shape)


@functools.partial(jax.jit, donate_argnums=0)
def _with_sample(samples: Array, slot: int, counts: Array) -> Array:
    return samples.at[slot].set(counts)


def _power_of_four(least: int) -> int:
    return max(64, 4 ** -(-(least - 1).bit_length() // 2))
