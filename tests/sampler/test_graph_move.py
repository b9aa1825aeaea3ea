"""The graph holds the trees that its parts make, and its move is exact however few those are."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

from bcart_jax._data import prepare
from bcart_jax._io.runs import learned_by
from bcart_jax._model.problem import make_problem
from bcart_jax._native import load_rows
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler.adaptation.graph import GraphAdaptation, has_graph
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.kernels import graph_move
from bcart_jax._sampler.kernels.base import Ladders, Target
from bcart_jax._sampler.kernels.graph_move import Explorer, Graph, GraphMove, Pace, Splits
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._tree.arrays import take
from bcart_jax._tree.rules import Rule
from bcart_jax._tree.streams import chain_streams
from scripts.benchmark.cases import distance
from scripts.benchmark.stepping import with_graphs
from tests import listing
from tests.problems import reference, tiny
from tests.sampler.test_moves import PRIORS, RIGHT, WRONG, fingerprint, lopsided_moves, p_value
from tests.sampler.test_verdict import with_round_trips

pytestmark = [pytest.mark.usefixtures("x64"), pytest.mark.slow]


def with_close_rules():
    """Many of its rules differ in a row or two, so its sets of rows have kin."""
    rng = np.random.default_rng(0)
    dose = rng.permutation(np.resize([1, 2, 3, 4, 5, 6, 7, np.nan], 16))
    X = pd.DataFrame({"dose": dose, "colour": rng.permutation(np.resize([*"abcabd"], 16))})
    data = prepare(X, rng.normal(dose > 3), "regression")
    return make_problem(data, min_samples_leaf=2, max_depth=2)


PROBLEMS = {
    "close rules": with_close_rules,
    "shared variance": lambda: tiny(prior=PRIORS["poisson"]),
    "classes": lambda: tiny("classification", prior=PRIORS["depth"]),
}


@functools.cache
def listed(name):
    problem = PROBLEMS[name]()
    trees = listing.all_trees(problem)
    explorer = Explorer(Target(problem.model, load_rows(problem)), lopsided_moves(problem, trees))
    return problem, explorer, trees, listing.probabilities(listing.log_weights(problem, trees))


def graph_of(explorer, trees, steps=0):
    blank = Graph(Splits.blank(0, explorer.target.model.rules.words))
    return explorer.explore(blank, trees, np.ones(len(trees.n_leaves)), 0, steps).graph


def count_splits(graph):
    return len(graph.splits.positions)


@jax.jit
def _move(kernel, target, ladders):
    return kernel.step(target, kernel.init(target, ladders), np.int64(0)).chains.tree


def moved(explorer, graph, starts, jumps, steps=0, beta=1.0):
    count = len(starts.n_leaves)
    pace = Pace(*np.int32([jumps, steps, steps]), np.array([0.2, 0.75]))
    kernel = GraphMove(explorer.moves, explorer.choices(graph), pace)
    streams, ones = chain_streams(0, np.arange(count), 1)[:, 0], np.ones(count, np.int32)
    ladders = Ladders(starts, ones < 0, beta * ones, streams, ones)
    return jax.device_get(_move(kernel, explorer.target, ladders))


def exact_draws(trees, exact, count=40_000):
    return take(trees, np.random.default_rng(1).choice(len(exact), count, p=exact))


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("steps", [0, 4])
def test_a_graph_of_a_few_trees_leaves_exact_draws_exact(name, steps):
    _, explorer, trees, exact = listed(name)
    starts = exact_draws(trees, exact)
    after = moved(explorer, graph_of(explorer, take(starts, np.s_[:12])), starts, 3, steps)
    assert (fingerprint(after) != fingerprint(starts)).mean() > 0.2
    assert p_value(trees, exact, after) > RIGHT


def test_warm_chains_stay_exact_at_their_own_beta():
    problem, explorer, trees, _ = listed("shared variance")
    logs = listing.log_priors(problem, trees) + 0.4 * listing.log_likelihoods(problem, trees)
    starts = exact_draws(trees, exact := listing.probabilities(logs))
    after = moved(explorer, graph_of(explorer, take(starts, np.s_[:12])), starts, 3, 16, 0.4)
    assert (fingerprint(after) != fingerprint(starts)).mean() > 0.2
    assert p_value(trees, exact, after) > RIGHT


@pytest.mark.parametrize("name", ["shared variance", "classes"])
def test_jumps_alone_reach_the_exact_answer_from_one_tree_in_a_whole_graph(name):
    _, explorer, trees, exact = listed(name)
    graph, starts = graph_of(explorer, trees, 100_000), take(trees, np.zeros(40_000, int))
    assert p_value(trees, exact, moved(explorer, graph, starts, 20)) > RIGHT


def test_kin_give_trees_with_splits_that_the_graph_lacks():
    _, explorer, trees, exact = listed("close rules")
    few = exact_draws(trees, exact, 12)
    graph = graph_of(explorer, few)
    after = moved(explorer, graph, take(few, np.arange(4000) % 12), 3)
    grown = explorer.explore(graph, after, np.ones(4000), 0, 0).graph
    assert count_splits(grown) > 1.2 * count_splits(graph)


def test_choices_that_misstate_their_chances_are_caught(monkeypatch):
    _, explorer, trees, exact = listed("shared variance")
    honest = Explorer.choices

    def overstating(*arguments):
        """The root's first choice then takes draws that the later ones claim."""
        choices, stride = honest(*arguments), 5 + 2 * explorer.target.model.rules.words
        choices[3 * stride] += 1 << 29
        return choices

    monkeypatch.setattr(Explorer, "choices", overstating)
    after = moved(explorer, graph_of(explorer, trees), exact_draws(trees, exact), 3)
    assert p_value(trees, exact, after) < WRONG


def test_exploring_finds_the_splits_of_most_trees_and_a_list_keeps_them():
    _, explorer, trees, _ = listed("shared variance")
    stump = take(trees, np.flatnonzero(trees.n_leaves == 1))
    found, whole = graph_of(explorer, stump, 100_000), graph_of(explorer, trees)
    assert 0.8 * count_splits(whole) < count_splits(found) <= count_splits(whole)
    assert count_splits(explorer.explore(found, stump, np.ones(1), 0, 0).graph) == count_splits(
        found
    )


def test_a_full_table_keeps_the_likeliest_splits_and_stays_exact(monkeypatch):
    _, explorer, trees, exact = listed("shared variance")
    monkeypatch.setattr(graph_move, "_TABLE_WORDS", 28 * 40)
    starts, graph = exact_draws(trees, exact), graph_of(explorer, trees)
    assert 30 <= count_splits(graph) <= 40
    after = moved(explorer, graph, starts, 3)
    assert (fingerprint(after) != fingerprint(starts)).mean() > 0.2
    assert p_value(trees, exact, after) > RIGHT


def test_a_damaged_list_gives_only_allowed_trees():
    _, explorer, trees, exact = listed("shared variance")
    words = np.random.default_rng(0).integers(2**32, size=(3, 5000), dtype=np.uint32)
    rules, visits = Rule(words[1] & 0xF_0003, words[2, :, None] >> 28), words[2].view(np.float32)
    graph = Graph(Splits(words[0] >> words[1] % 32, rules, visits), 0.0, 1e9, np.nan)
    assert p_value(trees, exact, moved(explorer, graph, exact_draws(trees, exact), 2)) > RIGHT


@functools.cache
def early_start():
    runner = Runner(reference("ozone")[0], Settings(restarts=16))
    return runner, with_graphs(runner, runner.advance_to(runner.start(), 2048))


def test_a_run_with_the_move_converges_to_the_exact_answer():
    (runner, run), answer = early_start(), reference("ozone")[1]
    posterior = fit_posterior(runner.problem, replace(runner.settings, steps=12_288), resume=run)
    assert all(map(has_graph, posterior.run.groups))
    assert posterior.verdict.converged
    assert distance(ToldPosterior.of(posterior).summary(), answer) < posterior.verdict.bound
    assert posterior.log_evidence == pytest.approx(answer["log_evidence"], abs=0.1)


def test_a_run_that_stops_within_a_segment_goes_on_with_the_same_draws():
    runner, run = early_start()
    whole, half = runner.advance_to(run, 3200), runner.advance_to(run, 2700)
    resumed = Runner(runner.problem, runner.settings).advance_to(half, 3200)
    np.testing.assert_array_equal(fingerprint(resumed.kept.draws), fingerprint(whole.kept.draws))


def test_files_hold_all_of_a_graph_or_none():
    def keys(held):
        return {key.name for key in learned_by("tempered", held).keys}

    assert keys(["graph_tests"]) - keys([]) == {key for key, *_ in GraphAdaptation.learns}


def test_the_move_starts_only_where_it_can_help_and_ends_off_the_kernel(monkeypatch):
    runner, run = early_start()
    problem, group = runner.problem, run.groups[0]
    assert not has_graph(GraphAdaptation(problem).adapt(group))
    adaptation = GraphAdaptation(problem, is_on_cpp=True)
    assert not adaptation.is_due(group)
    monkeypatch.setattr(plan, "has_proved_hard", lambda *arguments: True)
    assert adaptation.is_due(group)
    assert not GraphAdaptation(problem).is_due(group)
    assert not adaptation.is_due(replace(group, betas=group.betas.clip(0.01)))
    twenty = group.trees._replace(n_leaves=group.trees.n_leaves * 0 + 20)
    large = replace(adaptation.start(group), trees=twenty)
    roomy = GraphAdaptation(replace(problem, max_leaves=22, min_count=1), is_on_cpp=True)
    assert roomy.is_due(with_round_trips(large, 0))
    monkeypatch.setattr(plan, "has_proved_hard", lambda *arguments: arguments[-1] < 0.5)
    assert roomy.is_due(large)
    assert not roomy.is_due(with_round_trips(large, 0))
    largest = int(group.trees.n_leaves[:, 0].max())
    assert not GraphAdaptation(replace(problem, max_leaves=largest), is_on_cpp=True).is_due(group)
