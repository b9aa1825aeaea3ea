"""Each move against a listing of every tree.

Chains start from exact draws, so a right move leaves them exact after any number of steps, and
they are independent: a chi-square test applies as it stands.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._native import load_rows
from bcart_jax._sampler.kernels.base import Target
from bcart_jax._sampler.kernels.local_moves import MIX, LocalMoves
from bcart_jax._sampler.kernels.metropolis import accept_or_reject, start_chain
from bcart_jax._sampler.moves import MOVES
from bcart_jax._sampler.moves.rule_proposal import count_rules_in, rule_proposal
from bcart_jax._sampler.moves.surrogate import column_pairs
from bcart_jax._tree.arrays import take, with_padding
from bcart_jax._tree.streams import chain_streams, step_randoms
from scripts.benchmark import trial_moves
from tests import listing
from tests.problems import mixed, tiny, tiny_table

pytestmark = pytest.mark.usefixtures("x64")

BLOCK = 500
RIGHT, WRONG = 1e-3, 1e-9  # bounds on p-values
# These favour large trees, so that every size and depth has weight.
PRIORS = {
    "poisson": {"kind": "poisson", "rate": 40},
    "depth": {"kind": "depth", "alpha": 0.97, "beta": 0.1},
}
ALL_MOVES = np.arange(len(MOVES))


def fingerprint(tree):
    """Tells trees apart, whatever their padding."""
    subsets = tree.rules.subset.sum(-1, dtype="uint32")
    splits = (tree.rules.test * np.uint32(40503) + subsets * np.uint32(2654435761)).astype("uint64")
    splits = splits * np.uint64(0x9E3779B97F4A7C15) + tree.positions
    return ((splits ^ splits >> np.uint64(29)) * (tree.positions * splits)).sum(-1)


@functools.partial(jax.jit, static_argnums=0)
def advance(trial, model, rows, hints, trees, streams, schedule, n_steps, beta, power, tilt):
    """The Hastings factor is raised to `power`, and `tilt` biases it toward half of the trees."""

    def run(tree, stream):
        def step(index, state):
            chain, n_accepted = state
            randoms = step_randoms(stream, index, model.rules.words)
            move = schedule[index % len(schedule)]
            if trial:
                proposal = trial(model, rows, chain, beta, randoms)
            else:
                moves = hints.moves(Target(model, rows), chain) if hints else [*MOVES.values()]
                proposal = jax.lax.switch(move, moves, model.rules, chain.tree, randoms)
            bias = jnp.where(fingerprint(proposal.tree) > fingerprint(chain.tree), tilt, -tilt)
            proposal = proposal._replace(log_hastings=power * proposal.log_hastings + bias)
            chain, info = accept_or_reject(model, rows, chain, proposal, beta, randoms.accept)
            return chain, n_accepted + info.accepted

        return jax.lax.fori_loop(0, n_steps, step, (start_chain(model, rows, tree), 0))

    return jax.vmap(run)(trees, streams)


def run_chains(
    problem, starts, moves, n_steps, beta=1.0, power=1.0, tilt=0.0, hints=None, trial=None
):
    """The last state of each chain, and how many steps it accepted."""
    model, rows = jax.device_put((problem.model, load_rows(problem)))
    streams = chain_streams(0, np.arange(len(starts.n_leaves)), 1)[:, 0]
    settings = np.resize(moves, len(MOVES)), n_steps, beta, power, tilt
    blocks = [
        advance(
            trial,
            model,
            rows,
            hints,
            *take((starts, streams), slice(first, first + BLOCK)),
            *settings,
        )
        for first in range(0, len(streams), BLOCK)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), *blocks)


@functools.cache
def listed(prior, beta):
    problem = tiny(prior=PRIORS[prior])
    trees = listing.all_trees(problem)
    logs = listing.log_priors(problem, trees) + beta * listing.log_likelihoods(problem, trees)
    return problem, trees, listing.probabilities(logs)


def p_value(trees, exact, found):
    """The least of three tests: tree by tree, by shape, and by probability."""
    keys = fingerprint(trees)
    order = np.argsort(keys)
    index = order[np.searchsorted(keys[order], fingerprint(found)).clip(max=len(keys) - 1)]
    np.testing.assert_array_equal(keys[index], fingerprint(found), "A tree is not allowed.")

    def test(groups):
        rare = np.bincount(groups, exact)[groups] * len(index) < 10
        groups = np.unique(np.where(rare, -1, groups), return_inverse=True)[1]
        observed = np.bincount(groups[index], minlength=groups.max() + 1)
        return chisquare(observed, np.bincount(groups, exact) * len(index)).pvalue

    shapes = np.unique(trees.positions, axis=0, return_inverse=True)[1]
    bands = np.log2(exact / exact.min()).astype(int)
    return min(test(np.arange(len(keys))), test(shapes), test(bands))


@functools.cache
def listed_with_hints(all_ordered=False, max_leaves=None):
    """Columns that follow and oppose one another."""
    X, y = tiny_table()
    rng = np.random.default_rng(2)
    X["flag"] = np.digitize(X["dose"].fillna(2) + rng.normal(0, 0.6, 24), [1.5, 2.5])
    X["opposite"] = np.digitize(rng.normal(0, 0.8, 24) - X["flag"], [-1.6, -1, -0.2])
    if all_ordered:
        X = pd.DataFrame({"first": rng.integers(4, size=24), "second": rng.integers(5, size=24)})
        y = y + 0.5 * X.sum(axis=1)
    settings = {"min_samples_leaf": 4, "max_depth": 3, "prior": PRIORS["poisson"]}
    problem = make_problem(prepare(X, y, "regression"), max_leaves=max_leaves, **settings)
    trees = listing.all_trees(problem)
    return problem, trees, listing.probabilities(listing.log_weights(problem, trees))


def lopsided_moves(problem, trees):
    """Their rule proposal is learned from three trees."""
    space, few = problem.model.rules, np.random.default_rng(2).choice(len(trees.n_leaves), 3)
    learned = rule_proposal(space, *count_rules_in(take(trees, few)))
    return LocalMoves(learned, column_pairs(space, problem.data))


def move_exact_draws(move, beta=1.0, informed=False, **breakage):
    is_trial = move in trial_moves.TRIAL_MOVES  # They are slow, and take only ordered columns.
    problem, trees, exact = listed_with_hints(is_trial) if informed else listed("poisson", beta)
    hints = lopsided_moves(problem, trees) if informed else None
    n_chains = 3000 if is_trial else 60_000
    starts = take(trees, np.random.default_rng(1).choice(len(exact), n_chains, p=exact))
    moves, how = [trial_moves.ALL_MOVES.index(move)], {"trial": trial_moves.TRIAL_MOVES.get(move)}
    chains, n_accepted = run_chains(problem, starts, moves, 12, beta, hints=hints, **how | breakage)
    return p_value(trees, exact, chains.tree), n_accepted.mean()


def test_the_listing_tells_its_trees_apart_and_reaches_depth_three():
    _, trees, exact = listed("poisson", 1.0)
    assert len(np.unique(fingerprint(trees))) == len(exact)
    assert exact[trees.positions.max(axis=1) >= 4].sum() > 0.5


@pytest.mark.parametrize("beta", [1.0, 0.3])
@pytest.mark.parametrize("move", MOVES)
@pytest.mark.slow
def test_each_move_leaves_the_posterior_invariant(move, beta):
    p, n_accepted = move_exact_draws(move, beta)
    assert p > RIGHT
    assert n_accepted > 0.5


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.slow
def test_a_biased_hastings_factor_is_caught(move):
    assert move_exact_draws(move, tilt=0.5)[0] < WRONG


@pytest.mark.parametrize(
    ("move", "power"), [("birth_death", 0.9), ("insert_remove", 0.9), ("variable", 0.0)]
)
@pytest.mark.slow
def test_a_weakened_hastings_factor_is_caught(move, power):
    assert move_exact_draws(move, power=power)[0] < WRONG


@pytest.mark.slow
@pytest.mark.parametrize("move", ["birth_death", "variable", "insert_remove", "surrogate"])
def test_each_informed_move_is_right_and_only_with_its_hastings_factor(move):
    p, n_accepted = move_exact_draws(move, informed=True)
    assert p > RIGHT
    assert n_accepted > 0.5
    assert move_exact_draws(move, informed=True, power=0.5)[0] < WRONG


@pytest.mark.parametrize("move", ["birth_death", "insert_remove"])
@pytest.mark.slow
def test_a_tree_at_its_cap_moves_a_split_in_one_step_and_stays_exact(move):
    problem, trees, exact = listed_with_hints(max_leaves=4)
    hints, padding = lopsided_moves(problem, trees), listed_with_hints()[1].padding
    trees = with_padding(trees, padding)
    starts = take(trees, np.random.default_rng(1).choice(len(exact), 30_000, p=exact))

    def moved(n_steps, **breakage):
        moves = [list(MIX).index(move)]
        return run_chains(problem, starts, moves, n_steps, hints=hints, **breakage)[0]

    after = moved(1).tree
    stayed_full = (starts.n_leaves == 4) & (after.n_leaves == 4)
    assert (fingerprint(after) != fingerprint(starts))[stayed_full].mean() > 0.02
    chains = moved(12)
    assert p_value(trees, exact, chains.tree) > RIGHT
    some = take(chains, np.s_[:300])
    np.testing.assert_array_equal(some.rows.sums, listing.leaf_sums(problem, some.tree))
    assert p_value(trees, exact, moved(12, power=0.5).tree) < WRONG


@pytest.mark.slow
@pytest.mark.parametrize("move", trial_moves.TRIAL_MOVES)
def test_the_benchmarks_trial_moves_are_right_too(move):
    p, n_accepted = move_exact_draws(move, informed=True)
    assert p > RIGHT
    assert n_accepted > 0.5
    assert move_exact_draws(move, informed=True, power=0.0)[0] < WRONG


@pytest.mark.slow
@pytest.mark.parametrize("prior", PRIORS)
def test_without_the_likelihood_chains_from_one_leaf_reach_the_prior(prior):
    problem, trees, exact = listed(prior, 0.0)
    stumps = take(trees, np.full(5_000, trees.n_leaves.argmin()))
    chains, _ = run_chains(problem, stumps, ALL_MOVES, 500, beta=0.0)
    assert p_value(trees, exact, chains.tree) > RIGHT


@pytest.fixture(scope="module")
def wandering():
    """A problem with wide subsets, on which the prior presses on both limits."""
    prior = {"kind": "poisson", "rate": 100}
    problem = mixed(120, prior=prior, min_samples_leaf=1, max_depth=6, max_leaves=16)
    return problem, listing.pack(problem, [{}] * 100, padding=16)


@pytest.mark.slow
def test_any_sequence_of_moves_keeps_trees_valid_and_their_scores_right(wandering):
    problem, trees = wandering
    for seed in range(4):
        moves = np.random.default_rng(seed).permutation(ALL_MOVES)
        chains, _ = run_chains(problem, trees, moves, 500 + seed, beta=0.0)
        trees = chains.tree
        listing.assert_valid(problem, trees)
        np.testing.assert_array_equal(chains.rows.sums, listing.leaf_sums(problem, trees))
        np.testing.assert_allclose(chains.log_prior, listing.log_priors(problem, trees))
        np.testing.assert_allclose(chains.log_likelihood, listing.log_likelihoods(problem, trees))
    assert trees.n_leaves.max() == problem.max_leaves
    assert trees.positions.max() >= 2 ** (problem.max_depth - 1)
    assert trees.rules.subset[..., 1].any()


@pytest.mark.slow
def test_no_draw_depends_on_the_padding(wandering):
    problem, stumps = wandering
    narrow, _ = run_chains(problem, stumps, ALL_MOVES, 1_000, beta=0.0)
    wide, _ = run_chains(problem, with_padding(stumps, 64), ALL_MOVES, 1_000, beta=0.0)
    jax.tree.map(np.testing.assert_array_equal, with_padding(narrow.tree, 64), wide.tree)
