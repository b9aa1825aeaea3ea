from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._search.greedy import cart_sequence, random_trees, starts
from bcart_jax._search.greedy.grower import grow_one, make_grower, target_scale, whole_sample
from bcart_jax._search.greedy.pruning import critical_costs, split_strengths
from bcart_jax._tree.arrays import take, with_padding
from tests import listing, problems
from tests.search import plain_grower


def assert_same_trees(first, second):
    padding = max(first.padding, second.padding)
    jax.tree.map(
        np.testing.assert_array_equal, *(with_padding(t, padding) for t in (first, second))
    )


def same_partition(first, second):
    return np.array_equal(pd.factorize(first)[0], pd.factorize(second)[0])


def test_kyphosis_deviances_are_the_papers():
    trees = {tree.n_leaves: tree for tree in cart_sequence(problems.reference("kyphosis_1998")[0])}
    printed = {4: 53.11, 6: 47.88, 8: 43.94, 9: 42.44, 10: 41.24}
    assert {size: round(trees[size].loss, 2) for size in printed} == printed
    assert [trees[size].summary()["misclassified"] for size in printed] == [14, 11, 11, 11, 10]


def test_ozone_sums_of_squares_are_the_known_ones():
    trees = {tree.n_leaves: tree for tree in cart_sequence(problems.reference("ozone_1998")[0])}
    known = {6: 20.54, 7: 19.92, 10: 18.24, 12: 17.44, 14: 17.06}
    assert {size: round(trees[size].loss, 2) for size in known} == known


@pytest.mark.parametrize("criterion", ["rss", "gini", "deviance"])
@pytest.mark.parametrize("limits", [{}, {"max_leaves": 9}, {"max_depth": 3}])
def test_partition_and_pruning_are_scikit_learns(criterion, limits):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(250, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=250)
    # Unequal weights rule out ties. The least is 1, so both libraries allow a leaf of one row.
    weights = rng.uniform(1, 2, 250)
    if criterion == "rss":
        task, peer, unit = "regression", DecisionTreeRegressor(), 1
    else:
        y, task = np.digitize(y, [-1, 1]), "classification"
        peer = DecisionTreeClassifier(criterion="gini" if criterion == "gini" else "entropy")
        unit = 1 if criterion == "gini" else 2 * np.log(2)
    peer.set_params(
        min_weight_fraction_leaf=10 / weights.sum(),
        max_leaf_nodes=limits.get("max_leaves"),
        max_depth=limits.get("max_depth"),
    )
    problem = make_problem(prepare(X, y, task, weights), min_samples_leaf=10, **limits)
    grown = grow_one(make_grower(problem, criterion), whole_sample(problem))
    assert same_partition(grown.leaves, peer.fit(X, y, weights).apply(X))

    alphas = peer.cost_complexity_pruning_path(X, y, weights).ccp_alphas
    costs = critical_costs(split_strengths(grown)) * target_scale(problem) ** 2
    np.testing.assert_allclose(costs / (unit * weights.sum()), alphas, rtol=1e-5)
    for tree, alpha in zip(cart_sequence(problem, criterion), alphas[::-1], strict=True):
        peer.set_params(ccp_alpha=alpha * (1 + 1e-9)).fit(X, y, weights)
        assert same_partition(tree.apply(X), peer.apply(X))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_the_root_is_the_best_of_all_rules(n_classes):
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"level": rng.choice(list("abcde"), 60), "dose": rng.integers(6, size=60)})
        X = X.mask(rng.random(X.shape) < 0.2)
        y = rng.integers(2, size=60) if n_classes else rng.normal(size=60)
        data = prepare(X, y, "classification" if n_classes else "regression")
        problem = make_problem(data, leaf={"plug_in": True}, min_samples_leaf=1, max_depth=1)
        grown = grow_one(make_grower(problem), whole_sample(problem))
        with jax.enable_x64():
            best = listing.log_likelihoods(problem, listing.all_trees(problem)).max()
            found = listing.log_likelihoods(problem, take(grown.tree, None))[0]
        assert found == pytest.approx(best)


@pytest.mark.slow
@pytest.mark.parametrize(("n_classes", "criterion"), [(0, "rss"), (10, "deviance")])
def test_the_kernel_grows_the_trees_of_xla(n_classes, criterion, monkeypatch, x64):
    problem = problems.mixed(300, n_classes=n_classes, min_samples_leaf=2, max_leaves=60)
    for seed, (max_features, spread) in enumerate([(None, 0), (None, 0), (2, 0), (None, 0.5)]):
        grower = replace(make_grower(problem, criterion, max_features), spread=np.float64(spread))
        draws = np.random.default_rng(seed).poisson(1, 300)
        sample = whole_sample(problem)._replace(
            weights=draws * 0.3, counts=draws.clip(max=1), stream=np.uint64(seed)
        )
        compiled = grow_one(grower, sample)
        with monkeypatch.context() as patch:
            patch.setattr("bcart_jax._search.greedy.grower._grow", jax.jit(plain_grower.grow))
            defined = grow_one(grower, sample)
        assert compiled.tree.n_leaves > 30
        assert_same_trees(compiled.tree, defined.tree)
        np.testing.assert_array_equal(compiled.leaves, defined.leaves)
        np.testing.assert_allclose(compiled.gains, defined.gains)


def signal_table(n_rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(30, size=n_rows) for name in ("a", "b", "noise")})
    X["level"] = rng.choice(list("pqrs"), n_rows)
    X["b"] = X["b"].mask(rng.random(n_rows) < 0.1)
    signal = 1.0 * (X["a"] > 14) + (X["b"] > 14) + X["level"].isin(["q", "s"])
    return X, signal.to_numpy() + rng.normal(0, 0.3, n_rows)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_starting_trees_are_allowed_dispersed_and_stop_at_the_signal(task):
    X, y = signal_table(1000)
    problem = make_problem(prepare(X, y if task == "regression" else y > 1.5, task))
    trees = random_trees(problem, 12, seed=0)
    listing.assert_valid(problem, trees)
    assert set(trees.rules.column[trees.positions == 1]) == {0, 1, 3}
    assert trees.n_leaves.min() >= 6 and trees.n_leaves.max() <= 9
    assert_same_trees(random_trees(problem, 3, seed=0), take(trees, slice(3)))

    tight = make_problem(problem.data, min_samples_leaf=200, max_depth=2, max_leaves=3)
    listing.assert_valid(tight, random_trees(tight, 4, seed=0))


@pytest.mark.parametrize("most_cells", [starts._MOST_CELLS, 2000])
def test_starting_trees_ignore_row_order_and_repeats(most_cells, monkeypatch):
    monkeypatch.setattr(starts, "_MOST_CELLS", most_cells)
    X, y = signal_table(1000)
    rng = np.random.default_rng(1)
    weights = rng.integers(1, 4, 1000)
    rows = rng.permutation(np.repeat(np.arange(1000), weights))
    weighted = make_problem(prepare(X, y, "regression", weights))
    repeated = make_problem(prepare(X.iloc[rows], y[rows], "regression"))
    trees = random_trees(weighted, 4, seed=5)
    assert_same_trees(trees, random_trees(repeated, 4, seed=5))
    listing.assert_valid(weighted, trees)


def test_a_constant_target_starts_from_one_leaf():
    problem = make_problem(prepare(signal_table(1000)[0], np.full(1000, 0.1), "regression"))
    assert random_trees(problem, 2, seed=0).n_leaves.tolist() == [1, 1]


@pytest.mark.parametrize("noise", ["normal", "unequal", "counts", "classes"])
def test_starting_trees_do_not_fit_the_noise_of_a_wide_table(noise):
    rng = np.random.default_rng(0)
    X = rng.integers(64, size=(1500, 200))
    mean = 1.0 + 2 * (X[:, 0] > 30) + 2 * (X[:, 1] > 30)
    y = {
        "normal": rng.normal(mean),
        "unequal": rng.normal(mean, np.where(X[:, 0] > 30, 3, 0.3)),
        "counts": rng.poisson(mean),
        "classes": rng.normal(mean) > 3,
    }[noise]
    problem = make_problem(prepare(X, y, "classification" if y.dtype == bool else "regression"))
    assert set(random_trees(problem, 4, seed=0).n_leaves.tolist()) <= {4, 5}
