"""Runs jobs in processes of their own: all compile at once, and then each is timed alone."""

import contextlib
import multiprocessing
import os
import queue
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

Result = dict[str, Any]
# A job that is timed yields once it is ready, and returns when it has had the machine to itself.
Job = Callable[[], Result | Generator[None, None, Result]]


def run_together(jobs: Sequence[Job], seconds: float) -> Iterator[Result]:
    """Each job's result as it comes. Those that are not done in time are stopped."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    context, deadline = multiprocessing.get_context("spawn"), time.monotonic() + seconds
    shared = context.Barrier(len(jobs)), context.Lock(), context.Queue()
    # Whatever is ready by then is timed, though others still run.
    patience = 0.7 * seconds
    processes = [context.Process(target=_work, args=(job, patience, *shared)) for job in jobs]
    for process in processes:
        process.start()
    try:
        for done in range(len(jobs)):
            try:
                yield shared[-1].get(timeout=max(0, deadline - time.monotonic()))
            except queue.Empty:
                yield {"passed": False, "error": f"{len(jobs) - done} jobs did not end in time"}
                break
    finally:
        for process in processes:
            process.kill()


def run_here(job: Job) -> Result:
    started = job()
    return _finished(started) if isinstance(started, Generator) else started


def _finished(job: Generator[None, None, Result]) -> Result:
    while True:
        try:
            next(job)
        except StopIteration as stop:
            return stop.value


def _work(job: Job, patience: float, all_ready: Any, machine: Any, results: Any) -> None:
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "The CUDA kernel")  # A kernel that steps aside has failed.
    deadline = time.monotonic() + patience

    def wait_for_the_others() -> None:
        with contextlib.suppress(threading.BrokenBarrierError):
            all_ready.wait(max(0, deadline - time.monotonic()))

    has_waited = False
    try:
        result = job()
        if isinstance(result, Generator):
            next(result)
            has_waited = True
            wait_for_the_others()
            with machine:
                result = _finished(result)
    except Exception:
        result = {"passed": False, "job": repr(job), "error": traceback.format_exc(limit=-4)}
    results.put(result)
    if not has_waited:
        wait_for_the_others()
