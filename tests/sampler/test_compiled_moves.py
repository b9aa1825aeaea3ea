"""The kernels' sweeps and tree growth make the draws of their definitions in JAX."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pandas as pd
import pytest

from bcart_jax._data import prepare
from bcart_jax._model.problem import in_units, log_likelihood, make_problem
from bcart_jax._native import load_rows
from bcart_jax._sampler.kernels.base import SWEEP, Kernel, Target
from bcart_jax._sampler.kernels.compiled_moves import has_compiled_moves
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.tree_proposal import (
    grow_or_follow,
    grow_or_follow_in_kernel,
    learn_tree_proposal,
)
from bcart_jax._tree.arrays import take, with_padding
from tests.problems import mixed, reference

pytestmark = pytest.mark.usefixtures("x64")

WEIGHTS = np.resize([0.3, 2.6, 1.1], 300)
# Under this prior, trees of noise are large and deep, and outgrow their padding.
LARGE = {"prior": {"kind": "poisson", "rate": 40}, "min_samples_leaf": 1}
DIRECTIONS = {"gapped real": 1, "count": -1}
PROBLEMS = {
    "normal": lambda: mixed(300, **LARGE),
    "variance by leaf": lambda: mixed(300, weights=WEIGHTS, leaf={"variance": "leaf"}, max_depth=3),
    "classes": lambda: mixed(
        300, n_classes=3, leaf={"concentration": 0.7}, prior="depth", max_leaves=7
    ),
    "weighted plug-in": lambda: mixed(300, n_classes=2, weights=WEIGHTS, leaf={"plug_in": True}),
    "correlated columns": lambda: reference("ozone")[0],
    "constraints": lambda: mixed(300, monotonic_cst=DIRECTIONS, top_splits="real <= 0", **LARGE),
}


def with_leaf(kind, is_tied=False, **leaf):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((200, 3)), columns=["a", "b", "extra"])
    y = rng.gamma(2, 1 + X.a + (X.b > 0.5))
    y = np.ceil(y) if is_tied else y
    if kind == "survival":
        X["extra"] = X.extra > 0.3
    task, y = ("classification", y > 3) if kind == "odds" else ("regression", y)
    return make_problem(prepare(X, y, task, WEIGHTS[:200]), leaf={"kind": kind, **leaf})


FAMILIES = {
    "poisson": lambda: with_leaf("poisson", True, exposure="extra"),
    "gamma": lambda: with_leaf("gamma"),
    "tweedie": lambda: with_leaf("tweedie", power=1.4),
    "odds": lambda: with_leaf("odds", baseline="extra"),
    "survival": lambda: with_leaf("survival", event="extra", intervals=3, discrete=False),
    "tied survival": lambda: with_leaf("survival", True, event="extra", intervals=3),
}


def warmed_up(problem, steps=512):
    """A group that has learned its rules, its kernel of local moves, and its chains in a row."""
    runner = Runner(problem, Settings(restarts=16))
    group = runner.adapted(runner.advance_to(runner.start(), steps).groups[0])
    ladders = take(group.ladders, np.nonzero(np.ones_like(group.from_prior)))
    padding = max(16, ladders.trees.n_leaves.max())
    return (
        group,
        runner.kernels(group)[0],
        ladders._replace(trees=with_padding(ladders.trees, padding)),
    )


def swept(steps, kernel, target, ladders, n_sweeps):
    def run(kernel, target, ladders):
        def one(index, state):
            return steps(kernel, target, state, index * SWEEP + index % 2, (index + 1) * SWEEP)

        state = jax.lax.fori_loop(0, n_sweeps, one, kernel.init(target, ladders))
        return state.chains._replace(rows=state.chains.rows.sums), state.lacked_room

    return jax.jit(run)(kernel, target, ladders)


def assert_same(found, expected):
    for ours, theirs in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
        if ours.dtype == np.float64:
            np.testing.assert_allclose(ours, theirs, rtol=1e-11, atol=1e-9)
        else:
            np.testing.assert_array_equal(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_sweeps_make_the_draws_of_the_moves_in_jax(name):
    problem = PROBLEMS[name]()
    _, kernel, ladders = warmed_up(problem)
    target = Target(problem.model, load_rows(problem, back_end="kernel"))
    # In XLA, directions are checked by other code too.
    rows = load_rows(problem, back_end="xla") if problem.is_monotone else target.rows
    expected = swept(Kernel.steps, kernel, target._replace(rows=rows), ladders, 200)
    assert has_compiled_moves(target)
    assert (expected[0].tree.rules.test != ladders.trees.rules.test).any(axis=1).mean() > 0.5
    assert expected[1].any() or name != "normal"
    forms = [target.rows, replace(target.rows, form="grouped", bitsets=())]
    if name == "normal":
        forms += [
            replace(target.rows, instruction_set=i) for i in range(target.rows.instruction_set)
        ]
    for rows in forms:
        found = swept(type(kernel).steps, kernel, target._replace(rows=rows), ladders, 200)
        assert_same(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_has_the_likelihood_of_its_leaf_model(name):
    problem = FAMILIES[name]()
    target = Target(problem.model, load_rows(problem, back_end="kernel"))
    assert has_compiled_moves(target)
    runner = Runner(problem, Settings(restarts=4))
    group = runner.start().groups[0]
    kernel, ladders = runner.kernels(group)[0], take(group.ladders, 0)
    chains, _ = swept(type(kernel).steps, kernel, target, ladders, 100)
    assert chains.tree.n_leaves.min() > 1
    expected = jax.jit(jax.vmap(log_likelihood, (None, 0)))(problem.model, chains.rows)
    np.testing.assert_allclose(chains.log_likelihood, expected, rtol=0, atol=1e-6)
    if name == "poisson":  # The others accept by the same code.
        assert_same(chains, swept(Kernel.steps, kernel, target, ladders, 100)[0])


@pytest.mark.parametrize(
    "leaf", ["normal", "lognormal", "gamma", {"kind": "poisson", "shrink": True}, "categorical"]
)
def test_the_compiled_value_ranks_leaves_as_their_values_do(leaf):
    rng = np.random.default_rng(0)
    y, task = (rng.random(60) < 0.4, "classification") if leaf == "categorical" else (None, None)
    y = 1 + rng.poisson(3, 60) if y is None else y
    data = prepare(rng.random((60, 1)), y, task or "regression", rng.integers(1, 9, 60))
    problem = make_problem(data, leaf=leaf)
    sums = in_units(problem.model, problem.statistics.T @ (rng.random((60, 30)) < 0.2))
    amount, added, base, added_to_base, *_ = problem.model.leaf.compiled_value
    ratios = (sums[amount] + added) / (sums[base] + added_to_base)
    assert (np.diff(problem.model.leaf.parameters(sums)[-1][np.argsort(ratios)]) >= 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["normal", "correlated columns"])
def test_trees_are_grown_and_followed_as_in_jax(name):
    problem = PROBLEMS[name]()
    draws = warmed_up(problem, 2048)[0].recent.sample.draws
    draws = take(draws, np.nonzero(draws.n_leaves))
    proposal = learn_tree_proposal(problem, take(draws, np.s_[::2]))
    grows = np.arange(400) % 4 > 0
    starts = jax.tree.map(np.array, take(draws, np.arange(400) % len(draws.n_leaves)))
    for part in jax.tree.leaves(starts):
        part[grows] = part is starts.n_leaves

    def walked(walk):
        streams = np.arange(400, dtype=np.uint64)
        walk_all = jax.jit(jax.vmap(walk, (None, None, 0, 0, 0)))
        trees, log_chances = walk_all(problem.model.rules, proposal, starts, grows, streams)
        return take(trees, np.isfinite(log_chances)), log_chances

    expected = walked(grow_or_follow)
    assert 300 < len(expected[0].n_leaves) < 400
    best = load_rows(problem)
    for level in range(best.instruction_set + 1):
        rows = replace(best, instruction_set=level)
        assert_same(walked(partial(grow_or_follow_in_kernel, rows)), expected)
