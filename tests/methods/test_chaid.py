import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bcart_jax._methods.merging import merge_levels
from bcart_jax._methods.significance import chi_square_test, f_test, log_groupings
from bcart_jax.methods import CHAIDClassifier, CHAIDRegressor


def table(n_rows=600):
    """Three groups of sites, and then three steps in the dose, of which missing is the top."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"site": rng.choice(list("abcdef"), n_rows)})
    X["dose"] = pd.Series(rng.integers(6, size=n_rows)).mask(rng.random(n_rows) < 0.2)
    X["noise"] = rng.normal(size=n_rows)
    by_site = X["site"].map(dict(zip("abcdef", [0, 4, 8, 0, 4, 8], strict=True)))
    return X, (by_site + (X["dose"] // 3).fillna(2) + rng.normal(0, 0.3, n_rows)).to_numpy()


def branches(tree, node):
    return [str(tree.nodes[child].condition) for child in tree.nodes[node].children]


@pytest.mark.parametrize("classifies", [False, True])
def test_every_splits_test_is_scipys(classifies):
    X, y = table()
    y = y + np.random.default_rng(1).normal(0, 3, len(y))
    y = np.digitize(y, [3, 7]) if classifies else y
    model = (CHAIDClassifier if classifies else CHAIDRegressor)(alpha=0.5).fit(X, y)
    passes = model.decision_path(X).toarray().astype(bool)
    assert len(model.tests_) >= 4
    for node, test in model.tests_.iterrows():
        groups = [y[passes[:, child]] for child in model.tree_.nodes[node].children]
        if classifies:
            counts = np.array([np.bincount(group, minlength=3) for group in groups])
            expected = stats.chi2_contingency(counts[:, counts.any(axis=0)], correction=False)
        else:
            expected = stats.f_oneway(*groups)
        assert test["statistic"] == pytest.approx(expected.statistic)
        assert test["p_value"] == pytest.approx(expected.pvalue, rel=1e-6, abs=0)
        assert test["p_value"] <= test["adjusted_p_value"] <= 0.5
        assert min(map(len, groups)) >= 5


def test_p_values_go_on_falling_where_they_underflow():
    rows = np.arange(400.0, 3000.0)[:, None, None]
    by_class = chi_square_test(rows * np.array([[1, 0.8, 0.2], [1, 0.2, 0.8]])).log_p
    by_mean = f_test(rows * np.array([[1, -0.6, 1], [1, 0.6, 1]])).log_p
    for log_p in (by_class, by_mean):
        assert log_p[0] > -600 and log_p[-1] < -1000
        assert np.abs(np.diff(log_p, 2)).max() < 0.01


@pytest.mark.parametrize(("ordered", "floating"), [(False, False), (True, False), (True, True)])
def test_the_multiplier_counts_the_groupings(ordered, floating):
    for n_groups in range(2, 6):
        found = set()
        for labels in itertools.product(range(n_groups), repeat=5):
            runs = [label for label, _ in itertools.groupby(labels[: 5 - floating])]
            if len(set(labels)) == n_groups and (not ordered or len(runs) == len(set(runs))):
                found.add(tuple(pd.factorize(np.array(labels))[0]))
        assert math.exp(log_groupings(5, n_groups, ordered, floating)) == pytest.approx(len(found))


def test_ordered_levels_merge_only_with_neighbours_or_missing():
    shares = np.array([0.1, 0.11, 0.9, 0.1, 0.5, 0.1])
    sums = np.tile(200 * np.c_[np.ones(6), shares, 1 - shares], (2, 1, 1))
    alpha = np.log([0.05, 0.05])
    groups, _ = merge_levels(chi_square_test, sums, np.array([True, False]), alpha, 5, 10)
    assert groups.tolist() == [[0, 0, 2, 3, 4, 0], [0, 0, 2, 0, 4, 0]]


def test_a_multiway_split_is_shown_as_one():
    X, y = table()
    model = CHAIDRegressor(alpha=1e-4, alpha_merge=1e-3).fit(X, y)
    tree = model.tree_
    assert branches(tree, 0) == ["site in {a, d}", "site in {b, e}", "site in {c, f}"]
    assert branches(tree, 1) == ["dose <= 2.5", "dose > 2.5", "dose is missing"]
    assert (tree.n_leaves, tree.depth) == (9, 2)
    np.testing.assert_allclose(
        model.predict(X), pd.Series(y).groupby(model.apply(X)).transform("mean")
    )


def test_one_child_for_each_level_and_the_limits():
    X, y = table()
    tree = CHAIDRegressor(merge_levels=False, max_depth=1).fit(X, y).tree_
    assert branches(tree, 0) == [f"site = {level}" for level in "abcdef"]
    assert [CHAIDRegressor(max_leaves=k).fit(X, y).tree_.n_leaves for k in (1, 2, 4)] == [1, 2, 4]


def test_the_gain_ratio_prefers_fewer_children():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"fine": rng.choice(list("abcdefgh"), 4000), "weak": rng.integers(2, size=4000)}
    )
    X["coarse"] = X["fine"] > "d"
    chance = 0.1 + 0.5 * X["coarse"] + 0.15 * X["fine"].isin(list("aceg")) + 0.1 * X["weak"]
    y = rng.random(4000) < chance
    for criterion, column in (("significance", "fine"), ("gain_ratio", "coarse")):
        model = CHAIDClassifier(criterion=criterion, merge_levels=False, max_depth=1).fit(X, y)
        assert model.tests_["column"].tolist() == [column]
