"""Runs jobs in processes of their own: all compile at once, and then each is timed alone."""

import math
import multiprocessing
import time
import traceback
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any

Result = dict[str, Any]
# A job that is timed yields once it is ready, and returns when it has had the machine to itself.
Job = Callable[[], Result | Generator[None, None, Result]]

_PATIENCE = 0.7  # of the time. Whatever is ready by then is timed, though others still run.


def run_together(jobs: Sequence[Job], seconds: float, a_turn: float = 90) -> Iterator[Result]:
    """Each job's result as it comes. One that dies or overruns is named, and costs no other."""
    context, started = multiprocessing.get_context("spawn"), time.monotonic()
    running = {}
    for job in jobs:
        line, far_end = context.Pipe()
        process = context.Process(target=_work, args=(job, far_end))
        process.start()
        far_end.close()
        running[line] = job, process

    def ended(line: Connection, fault: str) -> Result:
        job, process = running.pop(line)
        process.kill()
        process.join()
        return {"passed": False, "job": repr(job), "error": fault.format(process.exitcode)}

    ready: list[Connection] = []
    timed, turn_ends = None, math.inf
    try:
        while running and (now := time.monotonic() - started) < seconds:
            ready = [line for line in ready if line in running]
            may_time = len(ready) == len(running) or now > _PATIENCE * seconds
            if timed not in running and ready and may_time and not ready[0].poll():
                timed, turn_ends = ready.pop(0), now + a_turn
                timed.send("go")
            elif timed in running and now > turn_ends:
                yield ended(timed, "It overran its turn.")
            for line in wait(list(running), timeout=0.1):
                try:
                    result = line.recv()
                except (EOFError, ConnectionError):
                    yield ended(line, "Its process died, with the code {}.")
                    continue
                if result is None:
                    ready.append(line)
                else:
                    ended(line, "")
                    yield result
        for line in list(running):
            yield ended(line, "It did not end in time.")
    finally:
        for _, process in running.values():
            process.kill()


def run_here(job: Job, await_turn: Callable[[], Any] = lambda: None) -> Result:
    started = job()
    if not isinstance(started, Generator):
        return started
    try:
        while True:
            next(started)
            await_turn()
    except StopIteration as stop:
        return stop.value


def _work(job: Job, line: Connection) -> None:
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "The CUDA kernel")  # A kernel that steps aside has failed.
    try:
        result = run_here(job, lambda: (line.send(None), line.recv()))
    except Exception:
        result = {"passed": False, "job": repr(job), "error": traceback.format_exc(limit=-4)}
    line.send(result)
