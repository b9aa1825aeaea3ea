"""Drives a run without a fit around it, to look at it on the way."""

from bcart_jax._model.problem import Problem
from bcart_jax._sampling import Run
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.sampler import advance


def advance_to(problem: Problem, engine: Engine, run: Run, step: int) -> Run:
    while run.step < step:
        run = advance(problem, engine, run, step - run.step)
    return run
