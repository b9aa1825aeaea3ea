"""The tree proposal grows trees with the chances that it states, and its move is exact."""

import functools
from dataclasses import replace

import jax
import numpy as np
import pytest
from scipy.stats import chi2_contingency, chisquare

from bcart_jax._native import kernel, load_rows
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._sampler.adaptation.trees import TreeAdaptation
from bcart_jax._sampler.groups import plan
from bcart_jax._sampler.kernels import independence
from bcart_jax._sampler.kernels.base import Ladders, Target
from bcart_jax._sampler.moves.rule_proposal import propose_rule
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.starts import smallest_trees
from bcart_jax._sampler.tree_proposal import (
    grow_or_follow,
    grow_or_follow_in_kernel,
    learn_tree_proposal,
    learning,
)
from bcart_jax._sampler.tree_proposal.row_sample import sample_rows, sent_left
from bcart_jax._tree.arrays import take
from bcart_jax._tree.rules import goes_left
from bcart_jax._tree.streams import chain_streams, step_randoms
from scripts.benchmark.cases import distance
from scripts.benchmark.stepping import fit_with_early_independence
from tests import listing
from tests.problems import mixed, reference
from tests.sampler.test_moves import RIGHT, WRONG, fingerprint, listed_with_hints, p_value
from tests.sampler.test_verdict import with_round_trips

BETAS = np.array([1.0, 0.6, 0.3])
walk_all = jax.jit(jax.vmap(grow_or_follow, (None, None, 0, None, 0)))


def streams(count, seed=0):
    return chain_streams(seed, np.arange(count), 1)[:, 0]


def grown(problem, proposal, count):
    starts = smallest_trees(problem, (count,), 16)
    return jax.device_get(walk_all(problem.model.rules, proposal, starts, True, streams(count)))


def log_chances(problem, proposal, trees):
    keys = streams(len(trees.n_leaves))
    return np.asarray(walk_all(problem.model.rules, proposal, trees, False, keys)[1])


def lopsided_proposal(most_leaves=5):
    """From a few trees that are nothing like the posterior's, some of them many times."""
    problem, trees, _ = listed_with_hints()
    rng = np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(trees.n_leaves <= most_leaves), 12)
    return learn_tree_proposal(problem, take(trees, chosen.repeat(rng.integers(1, 9, 12))))


@pytest.mark.slow
@pytest.mark.parametrize("cramped", [False, True])
def test_trees_grow_with_the_chances_that_the_proposal_gives_them(cramped, monkeypatch, x64):
    if cramped:
        sizes = {"_CONTEXT_SLOTS": 16, "_FAMILY_SLOTS": 32, "_ENTRY_WORDS": 240, "_CHANCES": 24}
        for name, size in sizes.items():
            monkeypatch.setattr(learning, name, size)
    (problem, listed, _), proposal, count = listed_with_hints(), lopsided_proposal(), 60_000
    expected = count * np.exp(log_chances(problem, proposal, listed))
    trees, logs = grown(problem, proposal, count)
    keys, counts = np.unique(fingerprint(trees)[logs > -np.inf], return_counts=True)
    found = dict(zip(keys.tolist(), counts, strict=True))
    observed = np.array([found.get(key, 0) for key in fingerprint(listed).tolist()])

    # Rare trees are tested together, and so are those that are not allowed.
    groups = np.unique(np.arange(len(expected)) * (expected >= 10), return_inverse=True)[1]
    observed, expected = (np.bincount(groups, each) for each in (observed, expected))
    assert len(observed) > 50
    assert chisquare(*([*each, count - each.sum()] for each in (observed, expected))).pvalue > RIGHT


def test_growing_and_following_agree_on_wide_subsets_and_missing_values(x64):
    problem = mixed(120, min_samples_leaf=1)
    stumps = smallest_trees(problem, (1,), 16)
    blind = learn_tree_proposal(problem, stumps)._replace(most_leaves=np.int32(8))
    trees, _ = grown(problem, blind._replace(contexts=0 * blind.contexts), 500)
    proposal = learn_tree_proposal(problem, take(trees, np.arange(1500) % 500))
    fresh, logs = grown(problem, proposal, 500)
    whole = logs > -np.inf
    assert (fresh.n_leaves[whole] > 3).sum() > 20
    np.testing.assert_allclose(log_chances(problem, proposal, fresh)[whole], logs[whole])


@pytest.mark.slow
def test_sampled_rows_go_where_the_tables_rows_do(x64):
    problem = mixed(120)
    space = problem.model.rules
    randoms = jax.vmap(step_randoms, (0, None, None))(streams(300), np.int64(0), space.words)
    rules = jax.vmap(propose_rule, (None, 0))(jax.device_put(space), randoms)
    left = jax.vmap(sent_left, (None, 0))(jax.device_put(sample_rows(problem.data, 0)), rules)
    expected = jax.vmap(goes_left)(rules, problem.data.codes[rules.column])
    np.testing.assert_array_equal(np.bitwise_count(left).sum(axis=1), expected.sum(axis=1))


@functools.cache
def exact_by_rung():
    problem, trees, _ = listed_with_hints()
    priors, fits = listing.log_priors(problem, trees), listing.log_likelihoods(problem, trees)
    return [listing.probabilities(priors + beta * fits) for beta in BETAS]


def resample_exact_draws(count=8000, back_end="auto"):
    """`[ladder, rung]` trees, before and after two moves."""
    (problem, listed, _), rng = listed_with_hints(), np.random.default_rng(1)
    draws = [rng.choice(len(exact), count, p=exact) for exact in exact_by_rung()]
    trees = before = take(listed, np.column_stack(draws))
    target = Target(problem.model, load_rows(problem, "cpu", back_end))
    shared = jax.device_put((target, lopsided_proposal()))
    resample_all = jax.jit(
        jax.vmap(lambda trees, key: independence.resample(*shared, trees, BETAS, key)[0].tree)
    )
    for turn in range(2):
        trees = jax.device_get(resample_all(trees, streams(count, turn)))
    return before, trees


def p_values(trees):
    listed = listed_with_hints()[1]
    by_rung = enumerate(exact_by_rung())
    return [p_value(listed, exact, take(trees, np.s_[:, rung])) for rung, exact in by_rung]


@pytest.mark.slow
def test_the_move_leaves_each_rung_exact_and_the_rungs_independent(x64):
    before, after = resample_exact_draws()
    assert min(p_values(after)) > RIGHT
    moved, too_large = fingerprint(before) != fingerprint(after), before.n_leaves > 5
    assert moved.mean(axis=0).min() > 0.2
    assert too_large.any()
    assert not moved[too_large].any()
    sizes = after.n_leaves.clip(3, 5) - 3
    assert chi2_contingency(np.bincount(sizes @ [9, 3, 1]).reshape(3, 3, 3)).pvalue > RIGHT


@pytest.mark.slow
def test_a_move_that_misstates_the_proposals_chances_is_caught(monkeypatch, x64):
    def misstating(*arguments):
        tree, log_chance = grow_or_follow_in_kernel(*arguments)
        return tree, 0.7 * log_chance

    monkeypatch.setattr(independence, "grow_or_follow_in_kernel", misstating)
    assert p_values(resample_exact_draws()[1])[0] < WRONG


@pytest.mark.slow
def test_every_form_of_the_row_pass_moves_alike(monkeypatch, x64):
    by_bitsets = fingerprint(resample_exact_draws(50)[1])
    np.testing.assert_array_equal(fingerprint(resample_exact_draws(50, "xla")[1]), by_bitsets)
    monkeypatch.setattr(kernel, "bitsets_suit", lambda *sizes: False)
    np.testing.assert_array_equal(fingerprint(resample_exact_draws(50)[1]), by_bitsets)


@functools.cache
def early_fit():
    return fit_with_early_independence(reference("ozone")[0], Settings(restarts=16), 4096)


@pytest.mark.slow
def test_a_run_with_the_move_converges_to_the_exact_answer():
    posterior, answer = early_fit(), reference("ozone")[1]
    assert posterior.verdict.converged
    assert distance(ToldPosterior.of(posterior).summary(), answer) < posterior.verdict.bound
    assert posterior.log_evidence == pytest.approx(answer["log_evidence"], abs=0.1)


def test_only_a_tree_that_came_from_the_prior_keeps_that_mark(x64):
    (problem, listed, exact), count = listed_with_hints(), 64
    trees = take(listed, np.random.default_rng(0).choice(len(exact), count, p=exact))
    marked, betas = np.arange(count) % 4 == 1, np.resize([1.0, 0.6, 0.2, 0.0], count)
    ladders = Ladders(trees, marked, betas, streams(count), np.full(count, 4, np.int32))

    @jax.jit
    def move(kernel, target, ladders):
        return kernel.step(target, kernel.init(target, ladders), np.int64(0))

    kernel = independence.Independence(lopsided_proposal())
    after = jax.device_get(move(kernel, Target(problem.model, load_rows(problem)), ladders))
    is_that_tree = fingerprint(after.chains.tree) == fingerprint(trees)[marked].repeat(4)
    assert is_that_tree[after.from_prior].all()
    assert 0 < after.from_prior.sum() < marked.sum()


def test_the_move_starts_only_in_a_long_run_whose_trees_are_small_or_get_about(monkeypatch):
    problem = reference("ozone")[0]
    group = replace(early_fit().run.groups[0], step=2**15, learned={"independence": False})
    group = replace(group, segments=(group.segments[-1]._replace(end=2**15),))

    def starts(problem, group):
        return TreeAdaptation(problem).adapt(group).learned["independence"]

    monkeypatch.setattr(plan, "default_steps_per_restart", lambda problem: 10**9)
    assert not starts(problem, group)
    monkeypatch.setattr(plan, "default_steps_per_restart", lambda problem: 1)
    assert starts(problem, group)
    assert starts(mixed(120), group)  # 60 levels
    assert not starts(mixed(200), group)  # 70 levels
    stuck = with_round_trips(group, 1)
    assert starts(problem, stuck)
    large = stuck.trees._replace(n_leaves=stuck.trees.n_leaves + 16)
    assert not starts(problem, replace(stuck, trees=large))
    assert not starts(problem, replace(group, step=2**12))
