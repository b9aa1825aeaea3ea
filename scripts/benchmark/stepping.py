"""Drives a run in ways that a fit does not."""

from dataclasses import replace

from bcart_jax._model.problem import Problem
from bcart_jax._posterior import Posterior, fit_posterior
from bcart_jax._sampling import Run, Settings
from bcart_jax._sampling.engine import Engine
from bcart_jax._sampling.sampler import advance


def advance_to(problem: Problem, engine: Engine, run: Run, step: int) -> Run:
    while run.step < step:
        run = advance(problem, engine, run, step - run.step)
    return run


def fit_with_early_leaps(problem: Problem, settings: Settings, first_step: int = 512) -> Posterior:
    """Problems with exact answers are too easy to start leaping by themselves."""
    warm = fit_posterior(problem, replace(settings, steps=first_step)).run
    return fit_posterior(problem, settings, resume=replace(warm, leaps=True))
