"""The short tree's search, against the exact engine, a plain recursion and the leaves' JAX code."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.special import betaln, xlogy

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.exact import solve
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.search import Search
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import stack
from tests import leaf_problems
from tests.search.spaces import mixed_table, space_of


@pytest.mark.parametrize(
    ("classes", "settings"),
    [
        (0, {}),
        (0, {"prior": "depth", "max_depth": 3}),
        (0, {"leaf": {"variance": "leaf"}, "max_leaves": 4}),
        (2, {}),
        (3, {"max_depth": 3}),
        (3, {"max_depth": 3, "leaf": {"concentration": 0.2}}),
    ],
)
def test_each_sizes_tree_is_the_exact_engines(classes, settings):
    X, y = mixed_table(70, seed=classes)
    y = pd.qcut(y, classes, labels=False) if classes else y
    settings = {"max_leaves": 6, "max_depth": 4} | settings
    estimator = ShortTreeClassifier if classes else ShortTreeRegressor
    cuts = {"a": np.arange(0.5, 6) / 7, "b": [0.5, 1.5, 2.5]}  # so that both number them alike
    given = {"loss": "posterior", "resamples": 0, "weight_kind": "repeats", "cuts": cuts}
    short = estimator(random_state=0, **given, **settings).fit(X, y)
    problem = make_problem(prepare(X, y, short._task, cuts=cuts), **settings)
    exact = identify(problem, solve(problem, 0, 1).modal)
    found = identify(problem, stack([tree.tree for tree in short.sizes_["tree"]]))
    np.testing.assert_allclose(found.log_weight, exact.log_weight, rtol=1e-9)
    np.testing.assert_allclose(short.sizes_["loss"], found.loss, rtol=1e-7)
    assert short.tree_.n_leaves == exact.log_weight.argmax() + 1 > 2
    assert short.settled_


@pytest.mark.parametrize("seed", range(3))
def test_the_error_loss_gives_the_smallest_tree_of_fewest_errors(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(5, size=(60, 3))
    y = (X[:, 0] + X[:, 1] + rng.integers(3, size=60)) // 4

    @functools.cache
    def fewest(rows, depth):
        own = np.array(rows)
        best = len(own) - np.bincount(y[own]).max(), 1
        for left in (column <= cut for column in X[own].T for cut in range(4) if depth):
            if left.any() and not left.all():
                sides = [fewest(tuple(own[side]), depth - 1) for side in (left, ~left)]
                best = min(best, tuple(np.sum(sides, axis=0)))
        return best

    settings = {"max_depth": 3, "min_samples_leaf": 1, "resamples": 0, "random_state": 0}
    short = ShortTreeClassifier(loss="error", **settings).fit(X, y)
    assert ((short.predict(X) != y).sum(), short.tree_.n_leaves) == fewest(tuple(range(60)), 3)


@pytest.mark.parametrize("rows", [1000, 70_000])
def test_cuts_are_settled_on_the_raw_values(rows):
    x = np.random.default_rng(0).permutation(rows)
    X = pd.DataFrame({"x": x / 8, "when": pd.to_datetime(x * 7919 % rows, unit="h")})
    y = np.where(x <= 613, 0, 1 + (X["when"] > "1970-01-10 05:00"))
    short = ShortTreeClassifier(max_leaves=3, resamples=0, random_state=0).fit(X, y)
    assert short.score(X, y) == 1
    assert short.splits_["rule"][0] == "x <= 76.7"


def test_given_cuts_are_kept():
    X = pd.DataFrame({"x": np.arange(1000.0)})
    short = ShortTreeRegressor(resamples=0, cuts={"x": [100, 600]}).fit(X, X["x"] > 613)
    assert short.splits_["rule"].tolist() == ["x <= 600"]


def weights_by_size(space):
    search = Search(space.table, space.samples[0], every_size=True)
    search.start()
    search.explore(300)
    return np.array([tree.weight for tree in search.by_size])


def tied_times():
    frame = leaf_problems.table(120)
    return leaf_problems.arguments(
        "survival", frame.assign(time=np.ceil(2 * frame["time"])), breaks=None
    )


@pytest.mark.parametrize("name", ["poisson", "dispersed", "gamma", "tweedie", "survival", "tied"])
def test_each_family_of_score_is_its_leaf_models_own(name, monkeypatch):
    frame = leaf_problems.table(120)
    *table, leaf = tied_times() if name == "tied" else leaf_problems.arguments(name, frame)
    space = space_of(*table, leaf=leaf, loss="posterior", max_leaves=3)
    monkeypatch.setattr(type(space.leaf), "search_form", lambda *_: None)
    in_jax = Space.of(space.problem, Ranks.of(space.problem.data), "posterior", 0, False, 0)
    assert in_jax.table.is_scored_in_jax and not space.table.is_scored_in_jax
    np.testing.assert_allclose(weights_by_size(space), weights_by_size(in_jax), atol=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_tree_is_the_best_of_those_whose_splits_are_clear(seed):
    """A naive search of all trees on flags, with the evidence and the score written out anew."""
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(500, 5))
    y = rng.logistic(X @ [2.5, -2, 0, 0, 0] + 3 * X[:, 0] * X[:, 2] - 1) > 0
    model = ShortTreeClassifier(resamples=0, random_state=0, weight_kind="repeats").fit(X, y)
    space = space_of(X, y, "classification", weight_kind="repeats")
    model_of, hurdle, prior = space.problem.model, space.table.hurdles[0], space.leaf.concentration

    def fit(rows):
        counts = np.bincount(y[rows], minlength=2)
        score = betaln(*counts + prior) - betaln(prior, prior)
        return np.array([xlogy(counts, counts / counts.sum()).sum(), score])

    def best(rows):
        """By size: what the splits are worth, and the leaves' sizes."""
        found = {1: (0, [len(rows)])}
        for column in X[rows].T:
            sides = rows[column == 0], rows[column == 1]
            if min(map(len, sides)) < 5:
                continue
            evidence, value = sum(map(fit, sides)) - fit(rows) + [0, model_of.rules.log_prior[0]]
            if (margin := evidence - hurdle) < 0:
                continue
            if (dispersion := (value + hurdle + 2) / (evidence + 2)) > 1:
                value = min(value, margin * max(dispersion, value / 3))
            for left, right in itertools.product(*(best(own).values() for own in sides)):
                own = value + left[0] + right[0], left[1] + right[1]
                found[len(own[1])] = max(found.get(len(own[1]), own), own)
        return found

    by_leaves = model_of.shape.by_leaves
    trees = [(own + by_leaves[k], sizes) for k, (own, sizes) in best(np.arange(500)).items()]
    assert sorted(model.tree_.leaf_sizes) == sorted(max(trees)[1]) and model.tree_.n_leaves > 3
