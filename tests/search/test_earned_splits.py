"""The default rule: a split must earn its place against its own sampling variance."""

import numpy as np
import pandas as pd
import pytest

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax.datasets import load
from scripts.benchmark.short_splits import NOISES, simulated

QUICK = {"resamples": 0, "random_state": 0, "max_leaves": 4}


def leaves_of_noise(name, loss, trials):
    noise = NOISES[name]
    kind = ShortTreeRegressor if noise.task == "regression" else ShortTreeClassifier
    model = kind(leaf=noise.leaf, loss=loss, **QUICK)
    return np.array([model.fit(*simulated(name, seed, 0)).tree_.n_leaves for seed in range(trials)])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["mostly zero", "overdispersed counts", "wild values", "rare events"]
)
def test_noise_is_seldom_split(name):
    # At a rate of 5%, four or more in 20 have a chance of 0.016.
    assert (leaves_of_noise(name, "robust", 20) > 1).sum() <= 3


def test_the_plain_modal_tree_does_split_skewed_noise():
    assert (leaves_of_noise("mostly zero", "posterior", 8) > 1).sum() >= 4


def test_an_outlier_neither_makes_a_split_nor_hides_one():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((1500, 3)), columns=list("abc"))
    y = 2 * (X["a"] > 0.5) + rng.normal(size=1500)
    y[X["b"].idxmax()] = 150
    assert ShortTreeRegressor(**QUICK).fit(X, y).splits_["column"].tolist() == ["a"]
    assert "b" in set(ShortTreeRegressor(loss="posterior", **QUICK).fit(X, y).splits_["column"])


@pytest.mark.parametrize("rows", [400, 50_000])
def test_a_split_may_only_open_the_way(rows):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.random((rows, 5)), columns=list("abcde"))
    y = 1.5 * ((X["d"] > 0.5) ^ (X["b"] > 0.5)) + rng.standard_t(4, rows)
    found = ShortTreeRegressor(resamples=0, random_state=0).fit(X, y)
    assert found.tree_.n_leaves == 4 and set(found.splits_["column"]) == {"b", "d"}


@pytest.mark.slow
def test_an_odd_group_is_not_set_aside_above_true_splits():
    false = 0
    for seed in range(15):
        rng = np.random.default_rng(seed)
        groups, X = rng.integers(30, size=1200), rng.normal(size=(1200, 4))
        X[:, 2:] = rng.normal(size=(30, 2))[groups]
        y = (X[:, :2] > 0).sum(axis=1) + rng.normal(size=1200) + 0.5 * rng.normal(size=30)[groups]
        found = ShortTreeRegressor(resamples=0, random_state=0).fit(X, y, groups=groups)
        assert {"x0", "x1"} <= set(found.splits_["column"])
        false += len(set(found.splits_["column"])) > 2
    assert false <= 3


def test_clear_splits_are_those_of_the_modal_tree():
    X = load("five_leaf")
    y = X.pop("y")
    trees = [
        ShortTreeRegressor(loss=loss, resamples=0, random_state=0).fit(X, y).tree_
        for loss in ("robust", "posterior")
    ]
    assert trees[0].n_leaves == 5 and sorted(trees[0].leaf_sizes) == sorted(trees[1].leaf_sizes)


@pytest.mark.parametrize("as_levels", [False, True])
def test_a_split_does_not_borrow_the_next_ones_difference(as_levels):
    extra = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        groups = rng.integers(72, size=900)
        x = groups % 6 if as_levels else groups
        y = 3 * (x > x.max() / 2) + rng.normal(size=900) + 0.7 * rng.normal(size=72)[groups]
        model = ShortTreeRegressor(categorical=[0] if as_levels else None, **QUICK)
        extra += model.fit(x[:, None], y, groups=groups).tree_.n_leaves != 2
    assert extra <= 2


def test_a_narrow_band_is_found():
    rng = np.random.default_rng(0)
    X = rng.random((600, 3))
    y = 1.5 * (abs(X[:, 0] - 0.5) < 0.04) + rng.normal(size=600)
    assert ShortTreeRegressor(**QUICK).fit(X, y).splits_["column"].tolist() == ["x0", "x0"]
