"""Averages, intervals and paths, against plain routing and closed forms."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from bcart_jax import datasets
from tests.grown import (
    cut,
    ensemble_of,
    position_reached,
    problem_of,
    random_splits,
    subset,
    tree_of,
)
from tests.listing import leaf_rows
from tests.problems import mixed, reference

STEPS = pd.DataFrame({"x": np.repeat([0.0, 1.0, 2.0], [8, 12, 20])})
NOISE = np.random.default_rng(0).normal(size=40)


@pytest.mark.parametrize("n_classes", [0, 3])
def test_the_average_is_the_weighted_sum_of_each_rows_leaves(n_classes):
    problem, rng = mixed(330, n_classes=n_classes), np.random.default_rng(1)
    listed = [random_splits(problem, size, rng) for size in (1, 2, 5, 16, 17, 300)]
    listed, weights = [*listed, listed[2]], rng.random(7)
    y, leaf = problem.data.y, problem.model.leaf
    expected = np.zeros((330, n_classes or 1))
    for splits, weight in zip(listed, weights, strict=True):
        for rows in map(list, leaf_rows(problem, splits).values()):
            if n_classes:
                value = (np.bincount(y[rows], minlength=3) + 1) / (len(rows) + 3)
            else:
                value = (y[rows].sum() + leaf.mean / 3) / (len(rows) + 1 / 3)
            expected[rows] += weight * value
    found = ensemble_of(problem, listed, weights).average_of_codes(problem.data.codes, None)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_leaves_are_counted_from_the_left():
    problem, rng = mixed(330), np.random.default_rng(2)
    listed = [random_splits(problem, size, rng) for size in (1, 3, 33, 260)]
    found = ensemble_of(problem, listed).leaves_of_codes(problem.data.codes)
    for splits, leaves in zip(listed, found, strict=True):
        order = list(leaf_rows(problem, splits))
        assert [order[leaf] for leaf in leaves] == [
            position_reached(splits, row) for row in problem.data.codes.T
        ]


def test_a_tree_of_the_greatest_depth_routes_both_ways():
    X = np.arange(31.0)[:, None]
    problem = problem_of(X, X[:, 0])
    rightwards = {2 ** (depth + 1) - 1: cut(0, depth) for depth in range(30)}
    leftwards = {2**depth: cut(0, 29 - depth) for depth in range(30)}
    ensemble = ensemble_of(problem, [rightwards, leftwards])
    assert ensemble.leaves_of_codes(problem.data.codes).tolist() == [list(range(31))] * 2
    assert ensemble.tree(0).depth == 30


def test_a_rows_results_do_not_depend_on_the_other_rows():
    table, rng = datasets.load("ozone"), np.random.default_rng(3)
    X = table[["radiation", "temperature", "wind"]]
    problem = problem_of(X, table["ozone"])
    ensemble = ensemble_of(problem, [random_splits(problem, 6, rng) for _ in range(40)])
    many = X.iloc[np.arange(1500) % len(X)]
    for result in (ensemble.average, lambda rows: ensemble.interval(rows, 0.8, "predictive")):
        together = result(many)
        for row in (0, 700, 1499):
            np.testing.assert_array_equal(result(many.iloc[[row]])[0], together[row])


@pytest.mark.slow
def test_memory_does_not_grow_with_draws_times_rows():
    rng = np.random.default_rng(4)
    X = rng.random((100_000, 2))
    problem = problem_of(X[:60], X[:60, 0])
    ensemble = ensemble_of(problem, [random_splits(problem, 4, rng) for _ in range(500)])
    tracemalloc.start()
    ensemble.average(X)
    ensemble.interval(X[:20_000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # Either table of draws by rows would take over 300 MB.


@pytest.mark.parametrize("kind", ["credible", "predictive"])
def test_normal_intervals_are_those_of_students_t(kind):
    y = STEPS["x"].to_numpy() + NOISE
    problem = problem_of(STEPS, y, leaf={"mean": 0.0, "shrinkage": 1.0, "shape": 2.0, "rate": 3.0})
    sizes, totals = np.array([8, 32]), np.array([y[:8].sum(), y[8:].sum()])
    variance = (3 + (y @ y - (totals**2 / (sizes + 1)).sum()) / 2) / (2 + 20)
    scale = np.sqrt(variance * (1 / (sizes + 1) + (kind == "predictive")))
    found = ensemble_of(problem, [{1: cut(0, 0)}]).interval(STEPS.iloc[[0, -1]], 0.8, kind)
    levels = stats.t.cdf(found[:, 0].T, 44, totals / (sizes + 1), scale).T
    np.testing.assert_allclose(levels, [[0.1, 0.9]] * 2, atol=3 * np.sqrt(0.1 * 0.9 / 2000))


def test_class_intervals_are_those_of_the_weighted_mixture_of_betas():
    y = np.arange(40) < 10
    ensemble = ensemble_of(problem_of(STEPS, y, "classification"), [{}, {1: cut(0, 0)}], [0.3, 0.7])
    bounds = ensemble.interval(STEPS[:1], 0.8)[0, 1]
    levels = 0.3 * stats.beta.cdf(bounds, 11, 31) + 0.7 * stats.beta.cdf(bounds, 9, 1)
    np.testing.assert_allclose(levels, [0.1, 0.9], atol=3 * np.sqrt(0.1 * 0.9 / 2000))
    with pytest.raises(ValueError, match="ask for a credible one"):
        ensemble.interval(STEPS, kind="predictive")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 90}, "below 1"),
        ({"kind": "prediction"}, "Did you mean 'predictive'"),
        ({"missing": "surogate"}, "Did you mean 'surrogate'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        ensemble_of(problem_of(STEPS, NOISE), [{}]).interval(STEPS, **options)


def test_apply_and_decision_path_number_nodes_as_scikit_learn_does():
    X = np.random.default_rng(5).integers(8, size=(200, 2)).astype(float)
    y = np.sin(X).sum(axis=1)
    peer = DecisionTreeRegressor(max_depth=4, min_samples_leaf=12, random_state=0).fit(X, y)
    positions, splits = {0: 1}, {}
    for node in np.flatnonzero(peer.tree_.feature >= 0):
        at = positions[node]
        splits[at] = cut(int(peer.tree_.feature[node]), int(peer.tree_.threshold[node]))
        positions[peer.tree_.children_left[node]] = 2 * at
        positions[peer.tree_.children_right[node]] = 2 * at + 1
    tree = tree_of(problem_of(X, y), splits)
    np.testing.assert_array_equal(tree.apply(X), peer.apply(X))
    assert (tree.decision_path(X) != peer.decision_path(X)).nnz == 0
    assert (tree.n_leaves, tree.depth) == (peer.get_n_leaves(), peer.get_depth())


def test_a_summary_has_the_form_and_values_of_the_reference_answers():
    problem, answer = reference("five_leaf")
    tree = tree_of(problem, {1: subset(1, [0, 1]), 2: cut(0, 4), 3: cut(0, 2), 7: cut(0, 6)})
    expected = {k: v for k, v in answer["modal_tree_by_leaves"]["5"].items() if k != "probability"}
    assert tree.summary() == expected | {"rss": pytest.approx(expected["rss"], abs=1e-3)}

    problem, answer = reference("kyphosis")
    age, _, start = (column.edges for column in problem.data.schema.columns)
    found = tree_of(problem, {1: cut(2, start.index(12.5)), 2: cut(0, age.index(29))}).summary()
    expected = answer["modal_tree_by_leaves"]["3"]
    assert found["misclassified"] == expected["misclassified"]
    assert found["deviance"] == pytest.approx(expected["deviance"], abs=1e-3)
