"""The grammar grows trees with the chances that it states, and leaps keep the posterior exact."""

import functools
from dataclasses import replace

import jax
import listing
import numpy as np
import pytest
from problems import mixed, reference
from scipy.stats import chi2_contingency, chisquare
from test_moves import RIGHT, WRONG, fingerprint, listed_with_hints, p_value

from bcart_jax._grammar import grow_or_follow, learn_grammar, learning
from bcart_jax._grammar.landmarks import landmarks_of, sent_left
from bcart_jax._moves.favourites import propose_rule
from bcart_jax._moves.streams import chain_streams, step_randoms
from bcart_jax._posterior import fit_posterior
from bcart_jax._posterior.verdict import judge
from bcart_jax._rows import kernel, load_rows
from bcart_jax._sampling import Settings, leap, plan
from bcart_jax._sampling.lessons import starts_to_leap
from bcart_jax._sampling.starts import one_leaf_trees
from bcart_jax._tree.arrays import take
from bcart_jax._tree.rules import goes_left
from scripts.benchmark.cases import distance
from scripts.benchmark.stepping import fit_with_early_leaps

BETAS = np.array([1.0, 0.6, 0.2])
walk_all = jax.jit(jax.vmap(grow_or_follow, (None, None, 0, None, 0)))


def streams(count, seed=0):
    return chain_streams(seed, np.arange(count), 1)[:, 0]


def grown(problem, grammar, count):
    starts = one_leaf_trees(problem, (count,), 16)
    return jax.device_get(walk_all(problem.model.rules, grammar, starts, True, streams(count)))


def log_chances(problem, grammar, trees):
    keys = streams(len(trees.n_leaves))
    return np.asarray(walk_all(problem.model.rules, grammar, trees, False, keys)[1])


def lopsided_grammar(most_leaves=5):
    """From a few trees that are nothing like the posterior's, some of them many times."""
    problem, trees, _ = listed_with_hints()
    rng = np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(trees.n_leaves <= most_leaves), 12)
    return learn_grammar(problem, take(trees, chosen.repeat(rng.integers(1, 9, 12))))


@pytest.mark.parametrize("cramped", [False, True])
def test_trees_grow_with_the_chances_that_the_grammar_gives_them(cramped, monkeypatch, x64):
    if cramped:
        sizes = {"_CONTEXT_SLOTS": 16, "_FAMILY_SLOTS": 32, "_TICKET_WORDS": 240, "_CHANCES": 24}
        for name, size in sizes.items():
            monkeypatch.setattr(learning, name, size)
    (problem, listed, _), grammar, count = listed_with_hints(), lopsided_grammar(), 60_000
    expected = count * np.exp(log_chances(problem, grammar, listed))
    trees, logs = grown(problem, grammar, count)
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
    stumps = one_leaf_trees(problem, (1,), 16)
    blind = learn_grammar(problem, stumps)._replace(most_leaves=np.int32(8))
    trees, _ = grown(problem, blind._replace(contexts=0 * blind.contexts), 500)
    grammar = learn_grammar(problem, take(trees, np.arange(1500) % 500))
    fresh, logs = grown(problem, grammar, 500)
    whole = logs > -np.inf
    assert (fresh.n_leaves[whole] > 3).sum() > 20
    np.testing.assert_allclose(log_chances(problem, grammar, fresh)[whole], logs[whole])


def test_landmarks_go_where_the_tables_rows_do(x64):
    problem = mixed(120)
    space = problem.model.rules
    randoms = jax.vmap(step_randoms, (0, None, None))(streams(300), np.int64(0), space.words)
    rules = jax.vmap(propose_rule, (None, 0))(jax.device_put(space), randoms)
    left = jax.vmap(sent_left, (None, 0))(jax.device_put(landmarks_of(problem.data)), rules)
    expected = jax.vmap(goes_left)(rules, problem.data.codes[rules.column])
    np.testing.assert_array_equal(np.bitwise_count(left).sum(axis=1), expected.sum(axis=1))


@functools.cache
def exact_by_rung():
    problem, trees, _ = listed_with_hints()
    priors, fits = listing.log_priors(problem, trees), listing.log_likelihoods(problem, trees)
    return [listing.probabilities(priors + beta * fits) for beta in BETAS]


def leap_from_exact_draws(count=8000, back_end="auto"):
    """`[ladder, rung]` trees, before and after two leaps."""
    (problem, listed, _), rng = listed_with_hints(), np.random.default_rng(1)
    draws = [rng.choice(len(exact), count, p=exact) for exact in exact_by_rung()]
    trees = before = take(listed, np.column_stack(draws))
    shared = jax.device_put(
        (problem.model, load_rows(problem, "cpu", back_end), lopsided_grammar())
    )
    leap_all = jax.jit(jax.vmap(lambda *own: leap.leap(*shared, own[0], BETAS, own[1]).tree))
    for turn in range(2):
        trees = jax.device_get(leap_all(trees, streams(count, turn)))
    return before, trees


def p_values(trees):
    listed = listed_with_hints()[1]
    by_rung = enumerate(exact_by_rung())
    return [p_value(listed, exact, take(trees, np.s_[:, rung])) for rung, exact in by_rung]


def test_leaps_leave_each_rung_exact_and_the_rungs_independent(x64):
    before, after = leap_from_exact_draws()
    assert min(p_values(after)) > RIGHT
    moved, too_large = fingerprint(before) != fingerprint(after), before.n_leaves > 5
    assert moved.mean(axis=0).min() > 0.2
    assert too_large.any()
    assert not moved[too_large].any()
    sizes = after.n_leaves.clip(3, 5) - 3
    assert chi2_contingency(np.bincount(sizes @ [9, 3, 1]).reshape(3, 3, 3)).pvalue > RIGHT


def test_a_leap_that_misstates_the_grammars_chances_is_caught(monkeypatch, x64):
    def misstating(*arguments):
        tree, log_chance = grow_or_follow(*arguments)
        return tree, 0.7 * log_chance

    monkeypatch.setattr(leap, "grow_or_follow", misstating)
    assert p_values(leap_from_exact_draws()[1])[0] < WRONG


def test_every_form_of_the_row_pass_leaps_alike(monkeypatch, x64):
    by_bitsets = fingerprint(leap_from_exact_draws(50)[1])
    np.testing.assert_array_equal(fingerprint(leap_from_exact_draws(50, "xla")[1]), by_bitsets)
    monkeypatch.setattr(kernel, "bitsets_suit", lambda *sizes: False)
    np.testing.assert_array_equal(fingerprint(leap_from_exact_draws(50)[1]), by_bitsets)


@functools.cache
def leaping_fit():
    return fit_with_early_leaps(reference("ozone")[0], Settings(restarts=16), 4096)


def test_a_run_that_leaps_converges_to_the_exact_answer():
    posterior, answer = leaping_fit(), reference("ozone")[1]
    assert posterior.verdict.converged
    error = max(posterior.verdict.leaves_error, posterior.verdict.root_error)
    assert distance(posterior.summary(), answer) < 3 * error
    assert posterior.log_evidence == pytest.approx(answer["log_evidence"], abs=0.1)


def with_round_trips(run, each):
    """In each segment, all by the first ladder."""
    trips = each * (np.arange(run.restarts) == 0)
    return replace(run, segments=tuple(part._replace(round_trips=trips) for part in run.segments))


def test_restarts_that_share_a_grammar_need_more_round_trips():
    schema, run = reference("ozone")[0].data.schema, leaping_fit().run
    run = with_round_trips(run, 99 // len(run.kept_segments))
    assert "they need 100." in str(judge(schema, run))
    assert judge(schema, replace(run, leaps=False)).converged


def test_leaps_start_only_in_a_long_run_whose_ladders_get_about():
    problem = reference("ozone")[0]
    run = fit_posterior(problem, Settings(restarts=4, steps=2**15)).run
    hard = replace(run, all_steps=plan.default_budget(problem))
    assert starts_to_leap(problem, hard)
    assert not starts_to_leap(problem, run)
    assert starts_to_leap(mixed(120), replace(hard, all_steps=10**10))  # 60 levels
    assert not starts_to_leap(mixed(200), replace(hard, all_steps=10**10))  # 70 levels
    assert not starts_to_leap(problem, with_round_trips(hard, 7))
    assert not starts_to_leap(problem, replace(hard, step=2**14))
    assert fit_posterior(problem, Settings(steps=2**15 + 256), resume=hard).run.leaps
