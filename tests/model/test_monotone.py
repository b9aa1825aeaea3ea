"""Constrained trees against a listing of all trees, and against rows that no table held."""

import functools
import itertools
import warnings

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor, load
from bcart_jax._data import MISSING, prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._native import load_rows
from bcart_jax._native.library import library_for
from bcart_jax._native.monotone import is_monotone
from bcart_jax._sampler.diagnostics.evidence import allowed_mass, stepping_stones
from bcart_jax._sampler.kernels import independence
from bcart_jax._sampler.kernels.base import Target
from bcart_jax._sampler.posterior.identity import identify
from bcart_jax._sampler.run import Settings
from bcart_jax._sampler.run.runner import Runner
from bcart_jax._sampler.tree_proposal import learn_tree_proposal
from bcart_jax._tree.arrays import stack, take, to_splits
from bcart_jax._tree.regions import order_of, splits_of
from bcart_jax._tree.streams import chain_streams
from tests import listing
from tests.small_fits import classifier, regressor, unconverged

pytestmark = unconverged
DIRECTIONS = {"dose": 1, "age": -1}
LIMITS = {"min_samples_leaf": 3, "max_depth": 3, "max_leaves": 4}


def table(rows, seed=3, values=3):
    """The data go against both directions in places. Two columns have gaps."""
    rng = np.random.default_rng(seed)
    dose, age = rng.integers(values, size=(2, rows)) / (values - 1)
    colour = rng.choice(["blue", "green", "red"], rows)
    y = np.sin(4 * dose) + np.where(colour == "red", age, -2 * age) + (colour == "blue") * dose
    X = pd.DataFrame({"dose": dose, "age": age, "colour": colour})
    X["dose"] = X["dose"].mask(rng.random(rows) < 0.2)
    if rows > 100:
        X["colour"] = X["colour"].mask(rng.random(rows) < 0.1)
        X["shop"] = rng.choice(list("pqrs"), rows)
        y += (X["shop"] < "r") * 5 * dose
    return X, y + rng.normal(0, 0.6 if rows > 100 else 1.3, rows)


@functools.cache
def listed():
    """All trees of a tiny table, and whether each is monotone: by trying every possible row."""
    X, y = table(30)
    free = make_problem(prepare(X, y, "regression"), **LIMITS)
    problem = make_problem(prepare(X, y, "regression"), monotonic_cst=DIRECTIONS, **LIMITS)
    trees, leaf = listing.all_trees(free), free.model.leaf
    rows = list(itertools.product([0, 1, 2, MISSING], range(3), range(3)))

    def holds(tree):
        means = {
            at: (y[list(own)].sum() + leaf.shrinkage * leaf.mean) / (len(own) + leaf.shrinkage)
            for at, own in listing.leaf_rows(free, tree).items()
        }

        def predict(row, at=1):
            while at in tree:
                at = 2 * at + (not tree[at].sends_left(row[tree[at].column]))
            return means[at]

        grid = np.reshape([predict(row) for row in rows], (4, 3, 3))
        return (np.diff(grid[:3], axis=0) >= 0).all() and (np.diff(grid, axis=1) <= 0).all()

    allowed = np.array([holds(tree) for tree in listing.unpack(trees)])
    return problem, trees, allowed, listing.log_weights(free, trees)


def test_every_form_of_the_check_agrees_with_trying_all_rows(x64):
    problem, trees, allowed, _ = listed()
    assert 0.02 < allowed.mean() < 0.5
    sums, model = listing.leaf_sums(problem, trees), jax.device_put(problem.model)
    library_for("cpu")
    for on_kernel in False, True:
        check = functools.partial(is_monotone, model, wanted=np.True_, on_kernel=on_kernel)
        np.testing.assert_array_equal(jax.jit(jax.vmap(check))(trees, sums), allowed)
    order = order_of([1, -1, 0], [3, 3, 3], [True, False, False])
    for index in range(0, len(allowed), 7):
        values = problem.model.leaf.parameters(sums[index] * problem.model.units[:, None])[0]
        splits = splits_of(to_splits(take(trees, index)), [3, 3, 3])
        assert any(order.violations(splits, values)) != allowed[index]


@pytest.mark.slow
@pytest.mark.parametrize("top", [None, "colour in {green, red}"])
def test_the_sampler_draws_the_listed_posterior(top):
    _, trees, allowed, log_weights = listed()
    if top:
        roots = [tree.get(1) for tree in listing.unpack(trees)]
        allowed = allowed & [root == listing.Split(2, 0, False, 1) for root in roots]
    log_weights = np.where(allowed, log_weights, -np.inf)
    exact = listing.probabilities(log_weights)
    constraints = {"monotonic_cst": DIRECTIONS, "top_splits": top}
    found = regressor(steps=8000, **constraints, **LIMITS).fit(*table(30)).posterior_

    by_size = np.bincount(trees.n_leaves, exact)[found.leaves.index]
    assert (abs(found.leaves["probability"] - by_size) <= 4 * found.leaves["error"] + 1e-3).all()
    runner = Runner(found.problem, Settings(restarts=8))
    evidence = stepping_stones(found.run).times(allowed_mass(runner, found.run))
    assert abs(evidence.value - logsumexp(log_weights)) < 4 * evidence.error < 0.5
    keys = identify(found.problem, take(trees, allowed)).tree_key
    assert np.isin(found.draws.tree_key, keys).all()
    for tree in found.top_trees[:3]:
        same = keys == identify(found.problem, stack([tree.tree])).tree_key
        assert abs(tree.probability - exact[allowed][same].sum()) < 4 * tree.error + 1e-3
        assert tree.log_weight == pytest.approx(logsumexp(log_weights[allowed][same]), abs=0.15)


def test_the_independence_move_keeps_the_constrained_posterior_at_every_beta(x64):
    problem, trees, allowed, log_weights = listed()
    rng, betas, count = np.random.default_rng(0), np.array([1, 0.4, 0]), 3000
    fits = listing.log_likelihoods(problem, trees)
    exact = [
        listing.probabilities(np.where(allowed, log_weights + (beta - 1) * fits, -np.inf))
        for beta in betas
    ]
    before = take(trees, np.column_stack([rng.choice(len(each), count, p=each) for each in exact]))
    proposal = learn_tree_proposal(problem, take(trees, rng.choice(len(allowed), 40)))
    move = jax.jit(jax.vmap(independence.resample, (None, None, 0, None, 0)))
    keys = chain_streams(0, np.arange(count), 1)[:, 0]
    after, members = move(Target(problem.model, load_rows(problem)), proposal, before, betas, keys)
    assert (members > 2).mean() > 0.2 and np.isfinite(after.log_prior).all()
    for sizes, own in zip(after.tree.n_leaves.T, exact, strict=True):
        expected = np.bincount(trees.n_leaves, own) * count
        assert (abs(np.bincount(sizes, minlength=5) - expected) <= 4 * np.sqrt(expected) + 1).all()


def test_each_sizes_short_tree_is_the_best_listed():
    _, trees, allowed, _ = listed()
    short = ShortTreeRegressor(monotonic_cst=DIRECTIONS, resamples=0, random_state=0, **LIMITS)
    sizes = short.fit(*table(30)).sizes_["tree"]
    free = make_problem(prepare(*table(30), "regression"), **LIMITS)
    weights = identify(free, trees).log_weight
    best = [weights[allowed & (trees.n_leaves == size)].max() for size in sizes.index]
    np.testing.assert_allclose(identify(free, stack([t.tree for t in sizes])).log_weight, best)
    assert len(best) == 4 and best[-1] < weights[trees.n_leaves == 4].max() - 0.1


@functools.cache
def predictors():
    """Everything that predicts, from a regression and from two classes."""
    X, y = table(120, values=40)
    found, shared = [], {"monotonic_cst": DIRECTIONS, "min_samples_leaf": 2, "random_state": 0}
    short = ShortTreeRegressor(max_leaves=12, resamples=8, loss="posterior", **shared).fit(X, y)
    two = ShortTreeClassifier(loss="error", resamples=0, **shared).fit(X, y > y.median())
    model = regressor(max_leaves=16, **shared).fit(X, y)
    trees = [*short.sizes_["tree"], *short.rivals_["tree"], *model.posterior_.top_trees[:5]]
    found += [each.predict for each in (short, model, model.modal_tree_, model.nearest_tree_)]
    found += [tree.predict for tree in (*trees, model.short_tree(resamples=0))]
    return [*found, lambda X: two.predict_proba(X)[:, 1]]


@pytest.mark.slow
@settings(max_examples=6, phases=[Phase.generate])
@given(st.integers(0, 2**32), st.sampled_from(list(DIRECTIONS)))
@pytest.mark.filterwarnings("ignore:Column .* has levels not seen")
def test_no_row_breaks_a_direction(seed, column):
    rng, rows = np.random.default_rng(seed), 3000
    X = pd.DataFrame(rng.uniform(-0.1, 1.1, (rows, 2)), columns=["dose", "age"]).assign(
        colour=rng.choice(["blue", "green", "red", "unseen"], rows),
        shop=rng.choice(list("pqrsz"), rows),
    )
    low = X.mask(rng.random(X.shape) < 0.2).assign(**{column: X[column]})
    both = pd.concat([low, low.assign(**{column: X[column] + rng.exponential(0.2, rows)})])
    changes = [np.diff(predict(both).reshape(2, -1), axis=0) for predict in predictors()]
    assert all((DIRECTIONS[column] * change >= 0).all() for change in changes)
    assert changes[0].any() and changes[1].any()


def test_a_named_event_is_what_rises_and_a_file_keeps_the_constraints(tmp_path):
    X = pd.DataFrame({"debt": np.arange(60.0), "region": np.resize(["north", "south"], 60)})
    y = np.where(X["debt"] > 40, "bad", "good")
    shared = {"resamples": 0, "top_splits": "region = south", "random_state": 0}
    opposed = ShortTreeClassifier(monotonic_cst=[1, 0], event="good", **shared).fit(X, y)
    assert opposed.tree_.n_leaves == 2
    short = ShortTreeClassifier(monotonic_cst={"debt": 1}, event="bad", **shared).fit(X, y)
    short.save(tmp_path / "short.npz")
    loaded = load(tmp_path / "short.npz")
    assert loaded.score(X, y) == 1 and loaded.get_params() == short.get_params()
    assert "the rate of bad never falls with a rise in debt" in loaded._describe()
    with pytest.raises(ValueError, match="could break monotonic_cst"):
        loaded.tree_.predict(X, missing="stop")


def test_a_run_goes_on_only_under_its_own_constraints(tmp_path):
    constraints = {"monotonic_cst": DIRECTIONS, "top_splits": {1: "age > 0.6"}, **LIMITS}
    regressor(**constraints).fit(*table(30)).save(path := tmp_path / "model.npz")
    longer = regressor(steps=2100).fit(*table(30), resume=path)
    for model in (longer, load(path).run_longer(2100)):
        assert str(model.modal_tree_).startswith("1) age <= 0.6")
        assert str(model.short_tree(resamples=0).tree_).startswith("1) age <= 0.6")
    for other in ({"monotonic_cst": {"dose": 1}}, {"top_splits": "colour = red"}):
        with pytest.raises(ValueError, match="other monotonic_cst or top_splits"):
            regressor(**other).fit(*table(30), resume=path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"monotonic_cst": {"does": 1}}, "no predictor.*dose"),
        ({"monotonic_cst": {"dose": 2}}, "1 .never falls."),
        ({"monotonic_cst": [1, 0]}, "each of the 3 columns"),
        ({"monotonic_cst": {"colour": 1}}, "no order"),
        ({"monotonic_cst": DIRECTIONS, "leaf": "linear"}, "linear leaves cannot"),
        ({"monotonic_cst": DIRECTIONS, "splits": "oblique"}, "Oblique splits cannot"),
        ({"monotonic_cst": DIRECTIONS, "sampler": "exact"}, "'exact' cannot"),
        ({"monotonic_cst": DIRECTIONS, "missing": "surrogate"}, "could break"),
        ({"monotonic_cst": {"age": 1}, "top_splits": "age <= 0.2"}, "breaks monotonic_cst"),
        ({"top_splits": "age <= 0.2", "sampler": "dms1998"}, "'dms1998' cannot"),
        ({"top_splits": "age <= 7"}, "leaves 0 rows"),
        ({"top_splits": "age < 0.2"}, "is no split"),
        ({"top_splits": "colour = pink"}, "no level 'pink'"),
        ({"top_splits": {2: "age <= 0.2"}}, "none above it"),
        ({"top_splits": "age <= 0.2", "max_leaves": 1}, "Raise max_leaves"),
    ],
)
def test_what_cannot_be_honoured_is_refused(given, message):
    with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="ignore"):
        regressor(**given).fit(*table(30))


def test_three_classes_are_refused():
    with pytest.raises(ValueError, match="two classes"):
        classifier(monotonic_cst=DIRECTIONS).fit(table(30)[0], np.arange(30) % 3)
