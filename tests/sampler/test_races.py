"""A race finds the heavy trees from nothing, and a run that relies on races is judged by them."""

import ctypes
import functools
import time
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logsumexp

from bcart_jax import BayesianCARTRegressor, load
from bcart_jax._data import prepare
from bcart_jax._host import cancellation, on_threads
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.adaptation import graph, races
from bcart_jax._sampler.adaptation.graph import GraphAdaptation, has_graph
from bcart_jax._sampler.diagnostics.verdict import judge
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.run.starts import smallest_trees
from scripts.benchmark import cases
from scripts.benchmark.stepping import each_group, with_races
from tests import listing
from tests.problems import fit_posterior, reference, tiny, tiny_table
from tests.sampler.test_moves import PRIORS, fingerprint

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.slow]


def explore(problem, steps, race_steps):
    """From the tree of one leaf."""
    runner = Runner(problem, Settings(restarts=4))
    group, adaptation = runner.start().groups[0], GraphAdaptation(problem, is_on_cpp=True)
    starts = smallest_trees(problem, (1,), 32), np.ones(1)
    explorer, blank = adaptation._explorer(group), adaptation._graph(group)
    return explorer.explore(blank, *starts, 0, steps, race_steps, 4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: tiny(prior=PRIORS["poisson"]),
        lambda: tiny(weights=np.linspace(0.5, 2, 24), leaf={"kind": "normal", "variance": "leaf"}),
        lambda: tiny("classification", prior=PRIORS["depth"]),
    ],
)
def test_a_graph_of_a_races_trees_has_about_the_weight_of_all(make):
    problem = make()
    evidence = logsumexp(listing.log_weights(problem, listing.all_trees(problem)))
    found = explore(problem, 40_000, 20_000)
    assert -0.5 < found.raced_log_total - evidence < 1.5  # Among so few rows, kin are loose.
    listing.assert_valid(problem, found.trees)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_race_finds_a_chessboard_of_levels_and_gaps_that_walks_miss(task):
    rng = np.random.default_rng(0)
    X = cases.load("chessboard").X[:800]
    y = (np.floor(4 * X["x0"]) + np.floor(4 * X["x1"])) % 2
    levels = np.array([*"afcgbhde"])[np.floor(8 * X["x0"]).astype(int)]
    X = X.assign(x0=levels, x1=X["x1"].mask(X["x1"] > 0.75))
    y = rng.normal(y, 0.3) if task == "regression" else y
    problem = make_problem(prepare(X, y, task))
    walked, raced = explore(problem, 4000, 0), explore(problem, 4000, 400_000)
    assert raced.graph.log_total > walked.graph.log_total + 200
    assert 5.5 < raced.graph.leaves < 7  # Two sets of levels by three bands, as the gaps join one.


@functools.cache
def raced_run(steps=2560):
    runner = Runner(reference("ozone")[0], Settings(restarts=16))
    run = with_races(runner, runner.advance_to(runner.start(), 1024))
    return runner, runner.advance_to(run, steps)


def test_a_run_with_races_and_no_ladders_converges_to_the_exact_answer():
    (runner, run), answer = raced_run(), reference("ozone")[1]
    posterior = fit_posterior(runner.problem, replace(runner.settings, steps=6144), resume=run)
    assert posterior.effort.rungs == 1
    assert posterior.verdict.converged
    assert cases.distance(posterior.summary(), answer) < posterior.verdict.bound


@pytest.mark.parametrize(
    ("change", "reason"),
    [(lambda totals: totals[:2], "has made 2 searches"), (lambda totals: totals - 9, "Only 0")],
)
def test_groups_that_agree_still_need_many_races_that_reach_their_trees(change, reason):
    runner, run = raced_run()

    def changed(group):
        totals = change(group.learned["raced_totals"])
        return replace(group, learned={**group.learned, "raced_totals": totals})

    verdict = judge(runner.problem.data.schema, each_group(run, changed))
    assert not verdict.converged
    assert reason in verdict.reasons[0]
    assert "tempered" not in str(verdict)


def with_first_group_lighter(run, key, by):
    first, *others = run.groups
    learned = {**first.learned, key: first.learned[key] - by}
    return replace(run, groups=(replace(first, learned=learned), *others))


def test_a_heavier_family_in_one_group_ends_the_warm_up_of_all():
    runner, run = raced_run()
    assert runner.advance_to(run, 2800).kept.draw_steps.min() < run.step
    lighter = with_first_group_lighter(run, "graph_log_total", 2)
    assert runner.advance_to(lighter, 2800).kept.draw_steps.min() > run.step


def test_ladders_stay_unless_they_miss_most_of_the_weight(monkeypatch):
    runner = Runner(reference("ozone")[0], Settings(restarts=16))
    warm = runner.advance_to(runner.start(), 2048)
    monkeypatch.setattr(plan, "has_proved_hard", lambda *arguments: True)
    assert not any(map(races.count, runner.advance_to(warm, 2560).groups))  # Its trees are small.
    monkeypatch.setattr(graph, "_FEW_LEAVES", 1)
    raced = runner.advance_to(warm, 2560)
    assert all(own.n_rungs > 1 and len(own.learned["raced_totals"]) for own in raced.groups)
    raced = runner.advance_to(raced, 4096)
    assert {races.count(own) for own in raced.groups} == {races.FEWEST}
    mixed = runner.advance_to(with_first_group_lighter(raced, "ladder_total", 20), 4608)
    assert [own.n_rungs > 1 for own in mixed.groups] == [False, True, True, True]
    assert judge(runner.problem.data.schema, mixed).round_trips > 0


def test_another_back_end_gets_its_ladders_back():
    runner, run = raced_run()
    group = GraphAdaptation(runner.problem).adapt(run.groups[0])
    assert not has_graph(group)
    assert group.betas[-1] == 0


def test_a_saved_run_of_races_goes_on_with_the_same_draws(monkeypatch, tmp_path):
    monkeypatch.setattr(plan, "has_proved_hard", lambda problem, step, *rest: step >= 512)
    monkeypatch.setattr(races, "_BLIND", -np.inf)
    monkeypatch.setattr(graph, "_FEW_LEAVES", 1)
    whole, half = (
        BayesianCARTRegressor(steps=steps, restarts=4, random_state=0).fit(*tiny_table())
        for steps in (900, 700)
    )
    half.save(tmp_path / "half.bcart")
    resumed = load(tmp_path / "half.bcart").run_longer(900)
    assert resumed.posterior_.effort.rungs == 1
    draws = (model.posterior_.run.kept.draws for model in (resumed, whole))
    np.testing.assert_array_equal(*map(fingerprint, draws))


def test_races_that_would_pass_the_time_limit_or_the_budget_are_not_begun(monkeypatch):
    runner, run = raced_run()
    monkeypatch.setattr(GraphAdaptation, "_efforts", lambda *arguments: (0, 10**12))
    monkeypatch.setattr(races, "FEWEST", 100)
    for limit, stop in (60, "time"), (None, "budget"):
        settings = Settings(restarts=16, max_time=limit)
        assert fit_posterior(runner.problem, settings, resume=run).effort.stopped_by == stop


def test_a_failure_on_one_thread_cancels_the_others():
    def work(fails):
        if fails:
            raise ValueError("gave up")
        flag: ctypes.c_int32 = cancellation()
        while not flag.value:
            time.sleep(0.001)

    with pytest.raises(ValueError, match="gave up"):
        on_threads(work, [True, False], 2)
