"""Where searches run: on this machine's threads, or wherever `joblib.parallel_config` says."""

import ctypes
import functools
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

import joblib

Item = TypeVar("Item")
Result = TypeVar("Result")

_ROWS_FOR_ALL_CORES = 20_000  # With fewer, NumPy's threads would wait for the interpreter.
_MOST_ROWS_AT_ONCE = 40_000_000  # over all threads, each of which holds arrays as long as the table


@functools.cache
def _cores() -> int:
    return joblib.cpu_count()


def n_threads(n_rows: int) -> int:
    _, n_jobs = joblib.parallel.get_active_backend()  # Preferring threads here would give 1.
    wanted = _cores()
    if n_jobs and not is_remote():
        wanted = n_jobs if n_jobs > 0 else wanted + 1 + n_jobs
    return max(1, min(wanted, _MOST_ROWS_AT_ONCE // max(n_rows, 1)))


def is_remote() -> bool:
    """Whether the user has asked for workers in other processes."""
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    return not getattr(backend, "supports_sharedmem", False)


def on_all_cores(
    work: Callable[[Item], Result], items: Iterable[Item], n_rows: int
) -> list[Result]:
    """For work in NumPy on so many rows."""
    if n_rows < _ROWS_FOR_ALL_CORES:
        return list(map(work, items))
    pool = ThreadPoolExecutor(n_threads(n_rows))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


class Workers:
    """The caller's thread only waits, so Ctrl-C reaches it at once. It then ends every search."""

    def __init__(self, threads: int) -> None:
        self.is_cancelled = ctypes.c_int32(0)
        self._pool = ThreadPoolExecutor(threads)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.is_cancelled.value = 1
        self._pool.shutdown(cancel_futures=True)

    def run(self, tasks: Iterable[Callable[[], Result]]) -> list[Result]:
        return [future.result() for future in [self._pool.submit(task) for task in tasks]]

    def spread(
        self,
        work: Callable[[int, ctypes.c_int32], Result],
        items: Sequence[int],
        on_done: Callable[[], Any],
    ) -> list[Result]:
        """A remote worker gets one task with all its items, and so gets the table once."""
        found: dict[int, Result] = {}
        if is_remote():
            _, n_jobs = joblib.parallel.get_active_backend()
            count = max(1, min(len(items), joblib.effective_n_jobs(n_jobs or -1)))
            parts = [items[first::count] for first in range(count)]
            tasks = (joblib.delayed(_each)(work, part) for part in parts)
            for results in joblib.Parallel(count, batch_size=1)(tasks):
                found |= results
            return [found[item] for item in items]
        futures = [self._pool.submit(work, item, self.is_cancelled) for item in items]
        for item, future in zip(items, futures, strict=True):
            found[item] = future.result()
            on_done()
        return list(found.values())


def _each(work: Callable[[int, ctypes.c_int32], Result], items: Sequence[int]) -> dict[int, Result]:
    return {item: work(item, ctypes.c_int32(0)) for item in items}
