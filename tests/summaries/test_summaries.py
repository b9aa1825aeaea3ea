"""The summaries across restarts: on chosen trees, and on a fit against a listing of all trees."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.posterior.restarts import agreement
from bcart_jax._sampler.run import Settings
from bcart_jax._summaries.columns import importance, interactions
from bcart_jax._summaries.rows import partial_dependence
from bcart_jax._summaries.support import support_table
from tests import listing
from tests.grown import cut, ensemble_of, problem_of, subset, tree_of
from tests.problems import tiny, tiny_table

GRID = pd.DataFrame(
    [(x, z, c) for x in range(6) for z in range(2) for c in "ab"], columns=["x", "z", "c"]
)
PROBLEM = problem_of(GRID, 4.0 * (GRID["x"] > 2) + 2 * GRID["z"], leaf={"plug_in": True})
TRUE = {1: cut(0, 2), 2: cut(1, 0), 3: cut(1, 0)}


def test_a_split_is_supported_wherever_it_stands_and_exact_only_on_the_same_rows():
    tree = {1: cut(0, 2), 3: cut(1, 0)}
    draws = [
        tree,
        {1: cut(0, 3), 3: cut(1, 0)},  # another cut, which changes the rows below it
        {1: cut(1, 0)},  # the second split, at the root
        {1: cut(0, 4), 2: cut(0, 1)},  # only the lower cut parts most of the two sides
        {},
    ]
    found = support_table(PROBLEM, ensemble_of(PROBLEM, draws), tree_of(PROBLEM, tree), level=0.9)
    assert found.index.tolist() == [0, 2]
    assert found.to_numpy().tolist() == [
        [1, "x", "x <= 2.5", 24, 0.6, 0.2, 1.5, 2.5, 3.5, ()],
        [3, "z", "z <= 0.5", 12, 0.6, 0.2, 0.5, 0.5, 0.5, ()],
    ]


def test_support_ignores_which_side_is_left_and_a_subset_has_no_cut():
    draws = ensemble_of(PROBLEM, [{1: subset(2, [1])}, {}])
    found = support_table(PROBLEM, draws, tree_of(PROBLEM, {1: subset(2, [0])}), 0.9)
    assert found.loc[0, ["support", "exact", "cut_median"]].tolist() == [0.5, 0.5, None]
    assert support_table(PROBLEM, draws, tree_of(PROBLEM, {}), 0.9).empty


def test_importance_is_the_share_of_the_fall_in_rss():
    found = importance(ensemble_of(PROBLEM, [TRUE, {1: cut(0, 2)}]), level=0.9)
    # Over 24 rows, x explains 96 in both trees, and z 24 in the first.
    expected = {
        "importance": [96 / 108, 12 / 108, 0],
        "lower": [96 / 108, 0, 0],
        "upper": [96 / 108, 24 / 108, 0],
        "inclusion": [1, 0.5, 0],
        "splits": [1, 1, 0],
    }
    np.testing.assert_allclose(found[list(expected)].T, list(expected.values()), atol=1e-9)
    assert not importance(ensemble_of(PROBLEM, [{}]), 0.9).to_numpy().any()


def test_columns_interact_only_on_one_path():
    side_by_side = {1: cut(0, 2), 2: cut(1, 0), 3: subset(2, [0])}
    in_line = {1: cut(1, 0), 2: cut(0, 2), 5: subset(2, [0])}
    found = interactions(ensemble_of(PROBLEM, [side_by_side, {}, in_line], [0.5, 0.3, 0.2]))
    np.testing.assert_allclose(found, [[0.7, 0.7, 0.7], [0.7, 0.7, 0.2], [0.7, 0.2, 0.7]])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, pd.DataFrame.to_numpy])
def test_partial_dependence_averages_over_the_other_columns(convert):
    ensemble, X = ensemble_of(PROBLEM, [TRUE, {1: cut(0, 2)}]), GRID.iloc[3:]
    found = partial_dependence(ensemble, convert(X), "x", 0.9, 50)
    steps, share = 4.0 * (np.arange(6) > 2), X["z"].mean()
    assert found.index.tolist() == list(range(6))
    np.testing.assert_allclose(found["mean"], steps + share + 0.5)
    np.testing.assert_allclose(found[["lower", "upper"]].T, [steps + 1, steps + 2 * share])


def test_partial_dependence_is_by_date_level_and_class():
    days = pd.date_range("2024-01-01", periods=6)
    X = GRID.assign(x=days[GRID["x"]])
    problem = problem_of(X, np.where(GRID["x"] > 2, "yes", "no"), "classification")
    ensemble = ensemble_of(problem, [{1: cut(0, 2)}])
    by_day = partial_dependence(ensemble, X, "x", 0.9, 2)
    assert by_day.index.tolist() == list(days[[0, 0, 5, 5]])
    assert by_day["class"].tolist() == ["no", "yes"] * 2
    np.testing.assert_allclose(by_day["mean"], np.array([13, 1, 1, 13]) / 14)
    assert by_day["lower"].iloc[0] == pytest.approx(0.05 ** (1 / 13), abs=0.015)  # Beta(13, 1)
    assert partial_dependence(ensemble, X, 2, 0.9, 2).index.tolist() == list("aabb")
    with pytest.raises(ValueError, match="Did you mean 'x'"):
        partial_dependence(ensemble, X, "X", 0.9, 2)


@pytest.fixture(scope="module")
def posterior():
    return fit_posterior(tiny(), Settings(restarts=16, steps=8192))


@pytest.fixture(scope="module")
def exact_partitions(posterior):
    trees = listing.all_trees(posterior.problem)
    chances = listing.probabilities(listing.log_weights(posterior.problem, trees))
    found = Counter()
    for splits, chance in zip(listing.unpack(trees), chances, strict=True):
        found[frozenset(listing.leaf_rows(posterior.problem, splits).values())] += chance
    return found


@pytest.mark.slow
def test_partitions_have_their_exact_probabilities(posterior, exact_partitions):
    X, found = tiny_table()[0], posterior.partitions(top=8)
    for row in found.itertuples():
        groups = X.groupby(row.tree.apply(X)).indices.values()
        exact = exact_partitions[frozenset(tuple(rows) for rows in groups)]
        assert row.probability == pytest.approx(exact, abs=4 * row.error)
        assert row.leaves == len(groups)
    assert found["probability"].is_monotonic_decreasing
    assert found["trees"].max() > 1


def test_rows_share_a_leaf_with_their_exact_probability(posterior, exact_partitions):
    exact = np.zeros((24, 24))
    for partition, chance in exact_partitions.items():
        for rows in partition:
            exact[np.ix_(rows, rows)] += chance
    X = tiny_table()[0].rename(index="row {}".format)
    found = posterior.same_leaf(X)
    np.testing.assert_allclose(found, exact, atol=5 * 0.5 / np.sqrt(len(posterior.ensemble)))
    assert found.index.equals(X.index)
    with pytest.raises(ValueError, match="at most 3,000 rows"):
        posterior.same_leaf(np.zeros((3001, 3)))


def test_agreement_groups_restarts_by_tree_whichever_side_is_left(posterior):
    problem = posterior.problem
    splits = [{1: cut(0, 0)}, {1: subset(1, [0])}, {1: subset(1, [1, 2])}, {1: subset(1, [0])}]
    found = agreement(problem, [tree_of(problem, each) for each in splits])
    assert found[["restarts", "share", "which"]].to_numpy().tolist() == [
        [3, 0.75, (1, 2, 3)],
        [1, 0.25, (0,)],
    ]
    best = posterior.agreement().iloc[0]
    assert (best["restarts"], str(best["tree"])) == (16, str(posterior.modal_tree))
