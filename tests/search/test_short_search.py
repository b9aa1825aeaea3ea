"""The short tree's search, against the exact engine, a plain recursion and its other back end."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from bcart_jax._search.short.jobs import run_together
from bcart_jax._search.short.kernel import Kernel, kernel_suits
from bcart_jax._search.short.xla import Xla

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.exact import solve
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._search.short.ranks import Ranks
from bcart_jax._search.short.samples import Repeats
from bcart_jax._search.short.search import Search
from bcart_jax._search.short.space import Space
from bcart_jax._tree.arrays import stack


def mixed_table(rows, seed, values=7):
    """Unequal numbers of cuts, levels, missing values, and an effect that no first split shows."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(values, size=rows) / values, rng.integers(4, size=rows)
    level, gap = rng.choice(list("pqrs"), rows), rng.random(rows) < 0.2
    X = pd.DataFrame({"a": np.where(gap, np.nan, a), "b": b, "level": level})
    y = 2.0 * ((a > 0.5) ^ (b > 1)) + (level == "q") + gap + rng.normal(0, 0.6, rows)
    return X, y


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
    short = estimator(resamples=0, random_state=0, **settings).fit(X, y)
    problem = make_problem(prepare(X, y, short._task), **settings)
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
    assert short.splits_["rule"][0] == "x <= 76.6875"


def test_given_cuts_are_kept():
    X = pd.DataFrame({"x": np.arange(1000.0)})
    short = ShortTreeRegressor(resamples=0, cuts={"x": [100, 600]}).fit(X, X["x"] > 613)
    assert short.splits_["rule"].tolist() == ["x <= 600"]


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_the_kernel_and_xla_answer_every_job_alike(task):
    X, y = mixed_table(380, seed=0, values=5000)
    y = y if task == "regression" else pd.qcut(y, 3, labels=False)
    data = prepare(X, y, task, np.random.default_rng(0).choice([0.7, 1, 2.5], len(y)))
    problem, ranks = make_problem(data, max_leaves=8), Ranks.of(data)
    repeats = Repeats.of(problem, ranks)
    resample = repeats.resample(np.random.default_rng(0))
    space = Space(problem, ranks, repeats, resample[None], by_error=task == "classification")
    if not kernel_suits(space):
        pytest.skip("needs the C++ kernel")
    kernel, xla, zoomed = Kernel(space), Xla(space, jax.devices("cpu")[0]), []

    class Both:
        def evaluate(self, jobs):
            found = kernel.evaluate(jobs)
            for job, own, other in zip(jobs, found, xla.evaluate(jobs), strict=True):
                steps = int.from_bytes(job[12:16], "little")
                n_splits = (len(job) - 28 - 20 * steps) // 20
                own, other = (np.reshape(t[: 8 * n_splits + 4], (-1, 4)) for t in (own, other))
                np.testing.assert_allclose(own[:, :2], other[:, :2], 1e-8, 1e-8)
                allowed = (own[:, 2] != 0) & np.isfinite(own[:, 0]).all()
                np.testing.assert_allclose(own[allowed, 2], other[allowed, 2], 1e-8)
            return found

        def refit(self, jobs):
            found = kernel.refit(jobs)
            gains = [[each.gain for each in answers] for answers in (found, xla.refit(jobs))]
            np.testing.assert_allclose(*gains, 1e-7, 1e-6)
            zoomed.extend(job[20] for job in jobs)
            return found

    searches = [Search(space, 0, seed, True, lambda: False) for seed in range(3)]
    run_together(Both(), [search.start(always=True) for search in searches])
    run_together(Both(), [search.explore(40) for search in searches])
    assert space.shifts.any() and set(zoomed) == {0, 1, 255}
