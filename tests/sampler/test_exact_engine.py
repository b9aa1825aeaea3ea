import collections

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp
from scipy.stats import chisquare

from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.exact import modes, solve
from tests import listing
from tests.problems import reference, tiny, tiny_table

LEAVES = [
    ("regression", {"kind": "normal"}),
    ("regression", {"kind": "normal", "variance": "leaf"}),
    ("regression", {"kind": "normal", "plug_in": True, "shape": 0.01, "rate": 0.01}),
    ("classification", {"kind": "categorical"}),
    ("classification", {"kind": "categorical", "plug_in": True}),
]


def random_problem(seed):
    """Mixed columns, with missing values, weights and limits that bind, all by chance."""
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(8, 20)
    X = pd.DataFrame(
        {
            "level": rng.choice(list("abc"), n_rows),
            "number": rng.integers(rng.integers(1, 5), size=n_rows).astype(float),
            "flag": rng.integers(2, size=n_rows),
        }
    )
    if seed % 3:
        X.loc[rng.random(n_rows) < 0.25, X.columns[seed % 3 - 1]] = None
    task, leaf = LEAVES[seed % len(LEAVES)]
    y = rng.normal(size=n_rows) + rng.choice([0, 1, 30]) * (X["flag"] + (X["level"] == "b"))
    y = y if task == "regression" else np.argsort(np.argsort(y)) * 3 // n_rows
    weights = [None, rng.integers(1, 3, n_rows), rng.uniform(0.5, 1.5, n_rows)][rng.integers(3)]
    prior = {"kind": "poisson", "rate": 5} if seed % 2 else {"kind": "depth", "beta": 0.5}
    return make_problem(
        prepare(X, y, task, weights),
        prior=prior,
        leaf=leaf,
        min_samples_leaf=rng.choice([2, 3]),
        max_depth=rng.choice([1, 2, 3, 30], p=[0.1, 0.3, 0.3, 0.3]),
        max_leaves=rng.choice([3, 4, 5]),
    )


def identity(problem, tree, position=1, rows=None):
    """Equal for trees whose splits use the same columns and divide the rows alike."""
    rows = tuple(range(problem.data.n_rows)) if rows is None else rows
    if position not in tree:
        return rows
    sides = enumerate(listing.divide(problem, rows, tree[position]), 2 * position)
    return tree[position].column, frozenset(identity(problem, tree, *side) for side in sides)


def loss(problem, tree):
    total = 0.0
    for rows in listing.leaf_rows(problem, tree).values():
        y, weights = problem.data.y[list(rows)], problem.data.weights[list(rows)]
        if problem.data.classes is None:
            total += weights @ (y - np.average(y, weights=weights)) ** 2
        else:
            total -= 2 * weights @ np.log(np.bincount(y, weights)[y] / weights.sum())
    return total


def assert_matches_listing(problem):
    answer = solve(problem, seed=0, n_draws=20)
    trees = listing.all_trees(problem)
    listed, logs = listing.unpack(trees), listing.log_weights(problem, trees)
    shares, n_columns = listing.probabilities(logs), len(problem.data.codes)
    roots = [tree[1].column if tree else n_columns for tree in listed]
    assert answer.log_evidence == pytest.approx(logsumexp(logs), abs=1e-7)
    assert answer.leaves == pytest.approx(np.bincount(trees.n_leaves - 1, shares), abs=1e-7)
    assert answer.root == pytest.approx(np.bincount(roots, shares, n_columns + 1), abs=1e-7)

    merged = [collections.defaultdict(list) for _ in answer.leaves]
    least = np.full(len(answer.leaves), np.inf)
    for tree, log in zip(listed, logs, strict=True):
        merged[len(tree)][identity(problem, tree)].append(log)
        least[len(tree)] = min(least[len(tree)], loss(problem, tree))
    for of_size, modal in zip(merged, listing.unpack(answer.modal), strict=True):
        weights = {key: np.logaddexp.reduce(parts) for key, parts in of_size.items()}
        assert weights[identity(problem, modal)] == pytest.approx(max(weights.values()), abs=1e-6)
    best_fit = listing.unpack(answer.best_fit)
    assert [loss(problem, tree) for tree in best_fit] == pytest.approx(least, abs=1e-7)
    for batch in answer.modal, answer.best_fit, answer.draws:
        assert all(tree in listed for tree in listing.unpack(batch))
        repacked = listing.pack(problem, listing.unpack(batch), batch.padding)
        assert np.array_equal(batch.positions, repacked.positions)


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_a_listing_of_all_trees(seed):
    assert_matches_listing(random_problem(seed))


def test_a_dirichlet_prior_of_another_concentration_agrees_with_the_listing():
    data = prepare(*tiny_table("classification"), "classification")
    assert_matches_listing(make_problem(data, leaf={"concentration": 0.2}, max_leaves=3))


@pytest.mark.parametrize("kind", ["poisson", "linear"])
def test_other_leaf_models_agree_with_the_listing(kind):
    X, y = tiny_table()
    data = prepare(X.fillna(4.0), np.round(np.exp(y)), "regression")
    problem = make_problem(data, leaf=kind, min_samples_leaf=4, max_leaves=4)
    trees = listing.all_trees(problem)
    logs, answer = listing.log_weights(problem, trees), solve(problem, 0, 1)
    by_size = np.bincount(trees.n_leaves - 1, listing.probabilities(logs))
    assert answer.log_evidence == pytest.approx(logsumexp(logs), abs=1e-7)
    assert answer.leaves == pytest.approx(by_size, abs=1e-7)


def test_modal_trees_do_not_depend_on_the_first_precisions(monkeypatch):
    problem = make_problem(reference("five_leaf")[0].data, max_leaves=24)
    expected = solve(problem, 0, 1).modal
    monkeypatch.setattr(modes, "LANES", 2)
    found = solve(problem, 0, 1).modal
    weights = [listing.log_likelihoods(problem, trees) for trees in (expected, found)]
    assert weights[1] == pytest.approx(weights[0], abs=1e-6)


@pytest.mark.parametrize(
    ("X", "y", "settings"),
    [
        ([[0], [1], [2]], [0.0, 1.0, 5.0], {}),
        ([[1]] * 12, range(12), {}),
        ([[0], [1]] * 6, range(12), {"max_depth": 0}),
        ([[0], [1]] * 6, range(12), {"max_leaves": 1}),
        ([[0], [1], [2]] * 6, [3.0] * 18, {}),
    ],
    ids=["too few rows", "no rule", "no depth", "one leaf", "constant target"],
)
def test_degenerate_problems(X, y, settings):
    data = prepare(np.array(X), np.array(y, float), "regression")
    assert_matches_listing(make_problem(data, **settings))


def test_weights_far_beyond_the_range_of_a_float():
    """Heavy rows and a binding `max_leaves` set the subtrees e^100,000 apart."""
    x = np.arange(12) // 2
    data = prepare(x[:, None], x**2 + np.arange(12) % 2, "regression", np.full(12, 10_000))
    problem = make_problem(data, max_leaves=4)
    answer, logs = solve(problem, 0, 1), listing.log_weights(problem, listing.all_trees(problem))
    assert answer.log_evidence == pytest.approx(logsumexp(logs), abs=1e-5)


@pytest.mark.parametrize("prior", [{"kind": "poisson", "rate": 4}, "depth"])
def test_draws_follow_the_posterior_rule_by_rule(prior):
    problem, n_draws = tiny(prior=prior, max_leaves=4), 20_000
    trees = listing.all_trees(problem)
    expected = n_draws * listing.probabilities(listing.log_weights(problem, trees))
    drawn = collections.Counter(
        frozenset(tree.items()) for tree in listing.unpack(solve(problem, 1, n_draws).draws)
    )
    counts = np.array([drawn[frozenset(tree.items())] for tree in listing.unpack(trees)])
    cells = np.where(expected >= 10, 1 + np.arange(len(expected)), 0)
    observed, expected = (np.bincount(cells, side)[np.unique(cells)] for side in (counts, expected))
    assert counts.sum() == n_draws
    assert len(observed) > 50
    assert chisquare(observed, expected).pvalue > 1e-3


def test_a_million_rows_are_no_obstacle_if_few_are_distinct():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(1_000_000, 2))
    y = rng.random(len(X)) < np.where(X[:, 1] > 0, 0.6, 0.5)
    answer = solve(make_problem(prepare(X, y, "classification")), 0, 1)
    assert answer.leaves[1] > 0.9
    assert answer.root[1] > 0.9


def many_levels():
    X = pd.DataFrame({"level": (np.arange(5000) % 1000).astype(str)})
    return make_problem(prepare(X, np.arange(5000.0), "regression", categorical=["level"]))


def continuous(n_rows, n_columns):
    X = np.random.default_rng(0).random((n_rows, n_columns))
    return make_problem(prepare(X, X[:, 0], "regression"))


@pytest.mark.parametrize(
    ("problem", "cause"),
    [
        (lambda: reference("biopsy")[0], "different sets of rows"),
        (many_levels, "more than 100,000 rules"),
        (lambda: continuous(100_000, 3), "distinct rows"),
        (lambda: continuous(5000, 2), "different sets of rows"),
    ],
)
def test_a_large_problem_is_refused_with_the_advice_to_sample(problem, cause):
    with pytest.raises(ValueError, match=f"too large.*{cause}.*Sample it instead"):
        solve(problem(), 0, 1)
