"""Tree identity and pooled probabilities, against a listing of all trees."""

import jax
import numpy as np
import pandas as pd
import pytest

from bcart_jax._sampler.diagnostics.shares import column_use
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.posterior.census import census
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._sampler.run import Settings
from bcart_jax._tree.arrays import take
from tests import listing
from tests.problems import mixed, tiny, tiny_table


@pytest.fixture(scope="module")
def listed():
    """Every tree, labelled by its splits as unordered pairs of row sets."""
    problem = tiny()
    trees = listing.all_trees(problem)

    def splits(tree, position, rows):
        if position not in tree:
            return frozenset()
        left, right = listing.divide(problem, rows, tree[position])
        split = tree[position][0], frozenset([left, right])
        return splits(tree, 2 * position, left) | splits(tree, 2 * position + 1, right) | {split}

    plain = listing.unpack(trees)
    table = pd.DataFrame(
        {
            "tree": [splits(tree, 1, tuple(range(problem.data.n_rows))) for tree in plain],
            "partition": [frozenset(listing.leaf_rows(problem, tree).values()) for tree in plain],
            "weight": np.exp(listing.log_weights(problem, trees)),
        }
    )
    return problem, trees, table


@pytest.mark.parametrize("grouping", ["tree", "partition"])
def test_keys_are_equal_just_when_trees_are_the_same(listed, grouping):
    problem, trees, table = listed
    keys = getattr(identify(problem, trees), f"{grouping}_key")
    assert table[grouping].nunique() < len(table)
    np.testing.assert_array_equal(pd.factorize(keys)[0], pd.factorize(table[grouping])[0])


def test_a_trees_weight_adds_up_its_equivalent_rules(listed):
    problem, trees, table = listed
    expected = table["weight"].groupby(pd.factorize(table["tree"])[0]).transform("sum")
    np.testing.assert_allclose(identify(problem, trees).log_weight, np.log(expected))


@pytest.mark.slow
def test_a_trees_census_does_not_depend_on_the_tree_before_it():
    problem = mixed(300)
    draws = fit_posterior(problem, Settings(restarts=4, steps=256)).draws.trees
    trees = take(draws, np.nonzero(draws.n_leaves))
    table = problem.model.rules, problem.data.codes, problem.statistics
    together = census(*table, trees)
    for index in range(len(trees.n_leaves)):
        alone = census(*table, take(trees, [index]))
        jax.tree.map(np.testing.assert_array_equal, take(together, [index]), alone)


def test_the_tree_shown_divides_the_rows_as_the_tree_drawn(listed):
    problem, trees, _ = listed
    found = identify(problem, trees)
    for tidied in (found.shown, found.drawn):
        np.testing.assert_array_equal(identify(problem, tidied).tree_key, found.tree_key)


@pytest.mark.slow
@pytest.mark.parametrize("back_end", ["auto", "xla"])
def test_pooled_probabilities_match_the_listing(listed, back_end):
    problem, trees, table = listed
    posterior = fit_posterior(
        problem, Settings(restarts=128 if back_end == "auto" else 32, steps=2048, back_end=back_end)
    )
    exact = table["weight"] / table["weight"].sum()

    def assert_near(found, expected, error):
        assert np.all(np.abs(np.subtract(found, expected)) < 4.5 * np.array(error) + 1e-4)

    leaves, inclusion, top = posterior.leaves, posterior.inclusion, posterior.top_trees
    assert_near(
        leaves["probability"], np.bincount(trees.n_leaves, exact)[leaves.index], leaves["error"]
    )
    assert_near(
        inclusion["probability"], exact @ column_use(problem.data.schema, trees), inclusion["error"]
    )
    ranked = exact.groupby(pd.factorize(table["tree"])[0]).sum().nlargest(len(top))
    assert_near([tree.probability for tree in top], ranked, [tree.error for tree in top])
    assert_near(posterior.log_evidence, np.log(table["weight"].sum()), posterior.log_evidence_error)
    assert len(posterior.restart_modal_trees) == posterior.effort.restarts == top[0].restarts


def test_the_nearest_tree_is_the_draw_closest_to_the_average(listed):
    posterior = fit_posterior(listed[0], Settings(steps=256))
    X = tiny_table()[0]
    average = posterior.ensemble.average(X)[:, 0]

    def distance(tree):
        return ((tree.predict(X) - average) ** 2).sum()

    some = [posterior.ensemble.tree(index) for index in range(0, len(posterior.ensemble), 8)]
    assert distance(posterior.nearest_tree) <= min(map(distance, some)) + 1e-6
