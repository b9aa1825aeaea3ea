"""A default run does not go on for nothing, and a time limit holds for the whole fit."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.posterior import fit_posterior, futility
from bcart_jax._sampler.run import Settings, stopping
from bcart_jax._sampler.run.runner import Runner
from tests.problems import reference

BUDGET = 1 << 22


@pytest.fixture(scope="module")
def chessboard():
    """Its 25 sharp squares trap every chain."""
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(1200, 2))
    y = rng.normal(size=(5, 5))[X[:, 0], X[:, 1]] + rng.normal(0, 0.01, len(X))
    return make_problem(prepare(X, y, "regression"))


@pytest.fixture
def small_budget(monkeypatch):
    monkeypatch.setattr(plan, "_usual_budget", lambda problem: BUDGET)


@pytest.mark.slow
def test_a_hopeless_run_stops_early_and_fits_as_well_as_a_full_one(chessboard, small_budget):
    early = fit_posterior(chessboard, Settings(restarts=8))
    assert early.effort.stopped_by == "futility" and not early.verdict.converged
    assert early.effort.steps < BUDGET / 4
    steps = BUDGET // early.run.n_chains
    full = fit_posterior(chessboard, Settings(steps=steps), resume=early.run)
    assert full.effort.stopped_by == "steps" and not full.verdict.converged
    gap = early.draws.log_likelihood.mean() - full.draws.log_likelihood.mean()
    assert gap > -0.01 * chessboard.data.n_rows  # 2% of the squared error


def test_trees_that_are_still_growing_show_a_gain(chessboard, small_budget):
    runner = Runner(chessboard, Settings(restarts=8))
    start = runner.start()
    stumps = np.ones_like(start.groups[0].trees.n_leaves)
    groups = [
        replace(own, trees=jax.tree.map(np.zeros_like, own.trees)._replace(n_leaves=stumps))
        for own in start.groups
    ]
    assert futility.gain(chessboard, runner.advance_to(replace(start, groups=groups), 256)) > 0.1


def test_a_run_whose_chains_get_about_is_never_futile():
    runner = Runner(reference("ozone")[0], Settings(restarts=8))
    assert not futility.is_futile(runner.problem, runner.advance_to(runner.start(), 2048), 1.0, 1.0)


@pytest.mark.parametrize(("before", "left"), [(0, 9.8), (3, 6.8), (11, 3), (100, 3)])
def test_the_limit_counts_what_came_before_and_keeps_time_for_pooling(before, left, monkeypatch):
    monkeypatch.setattr(stopping, "time", SimpleNamespace(perf_counter=lambda: before + 1))
    runs = [SimpleNamespace(step=8 * turn, sampling_seconds=50 + turn) for turn in (0, 1)]
    clock = stopping._Clock(None, Settings(max_time=12, started=0.0))
    clock.next_chunk(*runs)
    assert clock.left == pytest.approx(left)
