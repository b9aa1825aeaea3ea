"""Runs chunks until the run converges, or meets its steps, time or budget."""

import time
from collections.abc import Callable
from typing import NamedTuple

from bcart_jax._model.problem import Problem
from bcart_jax._posterior.evidence import stepping_stones
from bcart_jax._posterior.verdict import MOST_ERROR, errors_of, judge
from bcart_jax._sampling import Run, Settings, plan
from bcart_jax._sampling.chunk import SWEEP
from bcart_jax._sampling.devices import as_on_first_host
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.lessons import starts_to_leap
from bcart_jax._sampling.run import ends_segment, segment_end
from bcart_jax._sampling.sampler import advance

_CHUNK_SECONDS = 0.5
_CHUNKS_PER_LONG_RUN = 40
_WORTHWHILE_STEPS = 512  # A chunk starts by sorting every chain's rows into its leaves.
_CHEAP_SHARE = 0.3  # of the budget
_EVIDENCE_ERROR = 0.02  # Worth waiting for, within ...
_EVIDENCE_BUDGET = 0.15  # ... this share of the budget.
_XLA_SLOWDOWN = 4  # on a CPU, at the least


class Progress(NamedTuple):
    steps: int  # of all chains
    budget: int
    run: Run


def run_to_stop(
    problem: Problem,
    settings: Settings,
    engine: Engine,
    run: Run,
    on_progress: Callable[[Progress], None] | None,
) -> tuple[Run, str]:
    """The run at its end, and what stopped it. The clock decides only where chunks end."""
    budget = plan.default_budget(problem, engine.platform)
    if (engine.platform, engine.back_end) == ("cpu", "XLA"):
        budget //= _XLA_SLOWDOWN
    clock, chunk_steps = _Clock(engine, settings.max_time), SWEEP
    try:
        while not (stop := _reason_to_stop(problem, settings, run, budget, clock)):
            before = run
            steps = min(chunk_steps, settings.steps - run.step) if settings.steps else chunk_steps
            run = advance(problem, engine, run, steps)
            chunk_steps = clock.next_chunk(before, run)
            if on_progress is not None:
                on_progress(Progress(run.all_steps, _expected(settings, run, budget, clock), run))
    except KeyboardInterrupt:
        return run, "interrupt"
    return run, stop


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
    problem: Problem, settings: Settings, run: Run, budget: int, clock: _Clock
) -> str | None:
    if settings.steps is not None:
        if run.step >= settings.steps:
            return "steps"
    elif ends_segment(run.step) and _has_converged(problem, run, run.all_steps / budget):
        return "converged"
    elif settings.max_time is None and ends_segment(run.step) and _would_overrun(run, budget):
        return "budget"
    # The first leap compiles the loop anew, which is not worth starting if it would overrun.
    needed = clock.compiling() if starts_to_leap(problem, run) else 0
    return "time" if clock.left <= needed else None


def _would_overrun(run: Run, budget: int) -> bool:
    """Runs stop between segments: at the end that is nearest to the budget."""
    next_segment = (segment_end(run.step) - run.step) * run.restarts * run.n_rungs
    return run.all_steps + next_segment / 2 >= budget


def _has_converged(problem: Problem, run: Run, budget_spent: float) -> bool:
    """While steps are cheap it aims at half the verdict's error, which is only an average."""
    aim = MOST_ERROR * min(1.0, (1 + budget_spent / _CHEAP_SHARE) / 2)
    schema = problem.data.schema
    if run.kept is None or max(errors_of(schema, run.kept)) > aim:
        return False
    stones = stepping_stones(run)
    if stones is not None and stones[1] > _EVIDENCE_ERROR and budget_spent < _EVIDENCE_BUDGET:
        return False
    return judge(schema, run).converged


def _expected(settings: Settings, run: Run, budget: int, clock: _Clock) -> int:
    """The steps of all chains at which the run will stop, unless it converges first."""
    if settings.steps is not None:
        return run.all_steps + (settings.steps - run.step) * run.restarts * run.n_rungs
    if settings.max_time is not None:
        return int(run.all_steps * (1 + max(clock.left, 0) / run.sampling_seconds))
    return max(budget, run.all_steps)
