"""Runs chunks until the run converges, or meets its steps, time or budget."""

import time
from collections.abc import Callable
from typing import NamedTuple, Protocol

from bcart_jax._native.devices import as_on_first_host
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.groups.rounds import ends_segment, segment_end
from bcart_jax._sampler.kernels.base import SWEEP
from bcart_jax._sampler.run.engine import Engine
from bcart_jax._sampler.run.run import Run
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.run.settings import Settings

_CHUNK_SECONDS = 0.5
_CHUNKS_PER_LONG_RUN = 40
_WORTHWHILE_STEPS = 512  # A chunk starts by sorting every chain's rows into its leaves.
_XLA_SLOWDOWN = 4  # on a CPU, at the least
_POOLING_SHARE, _POOLING_SECONDS = 0.1, 5.0  # kept back from a time limit, the lesser of them
_LEAST_SAMPLING = 1 / 3  # of a time limit, however long the start and the compiler take


class Look(Protocol):
    """At a run that has spent some share of its budget."""

    def awaited(self, budget_spent: float) -> str:
        """What it still waits for. With nothing, it stops."""

    def is_futile(self, budget_spent: float) -> bool: ...


class Progress(NamedTuple):
    steps: int  # of all chains
    budget: int
    run: Run
    awaited: str  # as of the last look; empty in a run of a given length


def run_to_stop(
    runner: Runner,
    run: Run,
    look_at: Callable[[Run], Look],
    on_progress: Callable[[Progress], None] | None = None,
) -> tuple[Run, str]:
    """The run at its end, and what stopped it. The clock decides only where chunks end."""
    settings, engine = runner.settings, runner.engine
    budget = plan.default_budget(runner.problem, engine.platform)
    if (engine.platform, engine.back_end) == ("cpu", "XLA"):
        budget //= _XLA_SLOWDOWN
    clock, chunk_steps = _Clock(engine, settings), SWEEP
    waiting = "" if settings.steps else "the first draws"
    try:
        while True:
            look = look_at(run) if settings.steps is None and ends_segment(run.step) else None
            waiting = look.awaited(run.all_steps / budget) if look else waiting
            if stop := _reason_to_stop(runner, run, waiting, budget, clock):
                return run, stop
            if look and settings.max_time is None and look.is_futile(run.all_steps / budget):
                return run, "futility"
            before = run
            steps = min(chunk_steps, settings.steps - run.step) if settings.steps else chunk_steps
            run = runner.advance(run, steps)
            chunk_steps = clock.next_chunk(before, run)
            if on_progress is not None:
                expected = _expected(runner, run, budget, clock)
                on_progress(Progress(run.all_steps, expected, run, waiting))
    except KeyboardInterrupt:
        return run, "interrupt"


class _Clock:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._limit, self._sampled = engine, settings.max_time, 0.0
        self._started = settings.started
        self.left = self._limit or float("inf")

    def compiling(self) -> float:
        return as_on_first_host(self._engine.compile_seconds)

    def next_chunk(self, before: Run, after: Run) -> int:
        """Steps that take a moment, or a small part of a long run, and fit in the time left."""
        spent = time.perf_counter() - self._started
        took = after.sampling_seconds - before.sampling_seconds
        self._sampled += took
        if limit := self._limit:
            left = limit - spent - min(_POOLING_SHARE * limit, _POOLING_SECONDS)
            self.left = as_on_first_host(max(left, _LEAST_SAMPLING * limit - self._sampled))
        speed = (after.step - before.step) / took
        worthwhile = min(_WORTHWHILE_STEPS / speed, 10 * _CHUNK_SECONDS)
        seconds = min(self.left, max(_CHUNK_SECONDS, worthwhile, spent / _CHUNKS_PER_LONG_RUN))
        return SWEEP * max(1, int(as_on_first_host(speed * seconds) / SWEEP))


def _reason_to_stop(
    runner: Runner, run: Run, waiting: str, budget: int, clock: _Clock
) -> str | None:
    settings = runner.settings
    if settings.steps is not None:
        if run.step >= settings.steps:
            return "steps"
    elif not waiting:
        return "converged"
    elif (
        settings.max_time is None and ends_segment(run.step) and _would_overrun(runner, run, budget)
    ):
        return "budget"
    # Neither adapting nor a new kernel's compiling is worth starting if it would overrun.
    is_late = clock.left <= as_on_first_host(runner.seconds_to_adapt(run)) or (
        clock.left <= clock.compiling() and runner.adds_a_kernel(run)
    )
    return "time" if is_late else None


def _would_overrun(runner: Runner, run: Run, budget: int) -> bool:
    """Runs stop between segments: at the end that is nearest to the budget.

    Races are of no use unless it has room for them twice.
    """
    next_segment = (segment_end(run.step) - run.step) * runner.steps_of_all(run)
    return run.all_steps + max(next_segment / 2, 2 * runner.steps_to_adapt(run)) >= budget


def _expected(runner: Runner, run: Run, budget: int, clock: _Clock) -> int:
    """The steps of all chains at which the run will stop, unless it converges first."""
    settings = runner.settings
    if settings.steps is not None:
        return run.all_steps + (settings.steps - run.step) * runner.steps_of_all(run)
    if settings.max_time is not None:
        return int(run.all_steps * (1 + max(clock.left, 0) / run.sampling_seconds))
    return max(budget, run.all_steps)
