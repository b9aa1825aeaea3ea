"""What each informed move is worth. Every mix goes on from the same warmed-up ladders."""

from dataclasses import replace

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._moves.favourites import favourites_of
from bcart_jax._posterior.verdict import judge
from bcart_jax._sampling import Run, Settings
from bcart_jax._sampling.chunk import StepFunction, scheduled_step
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.starts import start_run
from bcart_jax._sampling.tuning import MIX, schedule_for
from bcart_jax._tree.arrays import take
from scripts.benchmark import cases
from scripts.benchmark.stepping import advance_to
from scripts.benchmark.trial_moves import ALL_MOVES, TRIAL_MOVES, trial_step

NAMES = ["Hitters"]
_TRIAL_SHARE = 1 / 16


def measure(name: str, short: bool) -> cases.Rows:
    problem, steps = cases.load(name).problem(), 2**15 if short else 2**17
    warm = _go_on(problem, start_run(problem, Settings(), "cpu"), steps, scheduled_step)
    warm = replace(warm, settled=True, tuned_at=steps, all_steps=0, sampling_seconds=0.0)
    no_favourites = favourites_of(problem.model.rules, take(warm.trees, np.s_[:0]))
    no_kindred = schedule_for(MIX | {"kindred": 0})
    starts = {
        "The nine blind moves": replace(warm, favourites=no_favourites, schedule=no_kindred),
        "With favourites": replace(warm, schedule=no_kindred),
        "With kindred": replace(warm, favourites=no_favourites),
        "With both": warm,
        "With both, and leaps": replace(warm, leaps=True),
    }
    trials = {
        f"With both, and {move}": replace(
            warm, schedule=schedule_for(MIX | {move: _TRIAL_SHARE * sum(MIX.values())}, ALL_MOVES)
        )
        for move in TRIAL_MOVES
    }
    for label, start in (starts | trials).items():
        run = _go_on(problem, start, steps, trial_step if label in trials else scheduled_step)
        verdict = judge(problem.data.schema, run)
        draws = float(np.sqrt(verdict.ess["leaf count"] * verdict.ess["root column"]))
        yield {
            "Table": name,
            "Moves": label,
            "Seconds": run.sampling_seconds,
            "Round trips": verdict.round_trips,
            "Effective draws": draws,
            "Draws a second": draws / run.sampling_seconds,
        }


def _go_on(problem: Problem, run: Run, steps: int, step_function: StepFunction) -> Run:
    return advance_to(problem, Engine(problem, Settings(), step_function), run, run.step + steps)
