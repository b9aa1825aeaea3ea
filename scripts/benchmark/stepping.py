"""Drives a run in ways that a fit does not."""

from collections.abc import Callable
from dataclasses import replace
from unittest import mock

import numpy as np

from bcart_jax._model.problem import Problem
from bcart_jax._sampler.adaptation import SAMPLERS, Sampler
from bcart_jax._sampler.adaptation.graph import GraphAdaptation
from bcart_jax._sampler.adaptation.ladder import on_ladder
from bcart_jax._sampler.adaptation.rules import RuleAdaptation
from bcart_jax._sampler.adaptation.trees import with_independence
from bcart_jax._sampler.groups.group import Group
from bcart_jax._sampler.kernels.local_moves import LocalMoves, schedule_for
from bcart_jax._sampler.posterior import Posterior, fit_posterior
from bcart_jax._sampler.run import Run, Settings
from bcart_jax._sampler.run.runner import Runner


def each_group(run: Run, change: Callable[[Group], Group]) -> Run:
    return replace(run, groups=tuple(map(change, run.groups)))


def with_graphs(runner: Runner, run: Run) -> Run:
    """Starts the graph move at the end of a segment, however easy the problem."""
    return each_group(run, GraphAdaptation(runner.problem, is_on_cpp=True).explored)


def with_races(runner: Runner, run: Run) -> Run:
    """As `with_graphs`, as if the next race found far heavier trees than the ladders had."""

    def alone(group: Group) -> Group:
        learned = {**group.learned, "graph_log_total": np.array(-np.inf)}
        return on_ladder(replace(group, learned=learned), np.ones(1))

    return each_group(with_graphs(runner, run), alone)


def fit_with_early_independence(
    problem: Problem, settings: Settings, first_step: int = 512
) -> Posterior:
    """Problems with exact answers are too easy to start the independence move by themselves."""
    runner = Runner(problem, settings)
    warm = runner.advance_to(runner.start(), first_step)
    return fit_posterior(problem, settings, resume=each_group(warm, with_independence))


class _PapersMoves(RuleAdaptation):
    def kernel(self, group: Group) -> LocalMoves:
        schedule = schedule_for({"birth_death": 2, "variable": 1, "rule": 1})
        return replace(super().kernel(group), learned=None, schedule=schedule)


def fit_with_the_papers_moves(problem: Problem, steps: int) -> Posterior:
    """Plain chains of four moves, which keep the root that they first grow."""
    with mock.patch.dict(SAMPLERS, four_moves=Sampler((_PapersMoves,))):
        return fit_posterior(problem, Settings("four_moves", steps=steps))
