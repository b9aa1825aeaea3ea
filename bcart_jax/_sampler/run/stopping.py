"""Runs chunks until the run converges, or meets its steps, time or budget."""

import time
from collections.abc import Callable
from typing import NamedTuple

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

# What a run that has spent this share of its budget still waits for. With nothing, it stops.
StoppingRule = Callable[[Run, float], str]


class Progress(NamedTuple):
    steps: int  # of all chains
    budget: int
    run: Run
    awaited: str  # as of the last look; empty in a run of a given length


def run_to_stop(
    runner: Runner,
    run: Run,
    awaited: StoppingRule,
    on_progress: Callable[[Progress], None] | None = None,
) -> tuple[Run, str]:
    """The run at its end, and what stopped it. The clock decides only where chunks end."""
    settings, engine = runner.settings, runner.engine
    budget = plan.default_budget(runner.problem, engine.platform)
    if (engine.platform, engine.back_end) == ("cpu", "XLA"):
        budget //= _XLA_SLOWDOWN
    clock, chunk_steps = _Clock(engine, settings.max_time), SWEEP
    waiting = "" if settings.steps else "the first draws"
    try:
        while True:
            if settings.steps is None and ends_segment(run.step):
                waiting = awaited(run, run.all_steps / budget)
            if stop := _reason_to_stop(runner, run, waiting, budget, clock):
                return run, stop
            before = run
            steps = min(chunk_steps, settings.steps - run.step) if settings.steps else chunk_steps
            run = runner.advance(run, steps)
            chunk_steps = clock.next_chunk(before, run)
            if on_progress is not None:
                expected = _expected(settings, run, budget, clock)
                on_progress(Progress(run.all_steps, expected, run, waiting))
    except KeyboardInterrupt:
        return run, "interrupt"


class _Clock:
    def __init__(self, engine: Engine, limit: float | None) -> None:
        self._engine, self._limit, self._started = engine, limit, time.perf_counter()
        self.left = limit or float("inf")

    def compiling(self) -> float:
        return as_on_first_host(self._engine.compile_seconds)

    def next_chunk(self, before: Run, after: Run) -> int:
        """Steps that take a moment, or a small part of a long run, and fit in the time left."""
        spent = time.perf_counter() - self._started
        if self._limit is not None:
            # However slow the compiler, half of the time is left for sampling.
            excused = max(0.0, self._engine.compile_seconds - self._limit / 2)
            self.left = as_on_first_host(self._limit - spent + excused)
        speed = (after.step - before.step) / (after.sampling_seconds - before.sampling_seconds)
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
    elif settings.max_time is None and ends_segment(run.step) and _would_overrun(run, budget):
        return "budget"
    # A new kernel compiles the loop anew, which is not worth starting if it would overrun.
    is_late = clock.left <= 0 or (clock.left <= clock.compiling() and runner.adds_a_kernel(run))
    return "time" if is_late else None


def _would_overrun(run: Run, budget: int) -> bool:
    """Runs stop between segments: at the end that is nearest to the budget."""
    next_segment = (segment_end(run.step) - run.step) * run.n_chains
    return run.all_steps + next_segment / 2 >= budget


def _expected(settings: Settings, run: Run, budget: int, clock: _Clock) -> int:
    """The steps of all chains at which the run will stop, unless it converges first."""
    if settings.steps is not None:
        return run.all_steps + (settings.steps - run.step) * run.n_chains
    if settings.max_time is not None:
        return int(run.all_steps * (1 + max(clock.left, 0) / run.sampling_seconds))
    return max(budget, run.all_steps)
