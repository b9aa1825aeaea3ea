"""Oblique rules: the dictionary, its prior, the sampler on it, and the rules as users see them."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from bcart_jax import load
from bcart_jax._data import MISSING, prepare
from bcart_jax._model.oblique import MAX_COMBINATIONS
from bcart_jax._model.problem import make_problem
from bcart_jax._sampler.posterior import fit_posterior
from bcart_jax._sampler.run import Settings
from tests import listing
from tests.small_fits import as_saved, regressor, unconverged

pytestmark = unconverged


def oblique(X, y, weights=None, task="regression", **settings):
    return make_problem(prepare(X, y, task, weights), splits="oblique", **settings)


def combinations(problem):
    return [column for column in problem.data.schema.columns if column.terms]


def uniform_table(rows, columns):
    return pd.DataFrame(np.random.default_rng(0).random((rows, columns))).add_prefix("x")


def noise(rows, deviation=0.2):
    return np.random.default_rng(1).normal(0, deviation, rows)


def slanted_table(rows, seed):
    """Unlike units, a name that needs quoting, gaps, and a column that cannot be combined."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "grams": rng.integers(2000, 5000, rows).astype(float),
            'bill "a-b"': rng.uniform(3, 6, rows).round(2),
            "island": rng.choice(["north", "south"], rows),
        }
    )
    X["grams"] = X["grams"].mask(rng.random(rows) < 0.05)
    return X, 2.0 * (X["grams"] > 800 * X['bill "a-b"'])


@pytest.fixture(scope="module")
def model():
    X, truth = slanted_table(120, 0)
    return regressor(splits="oblique").fit(X, truth + noise(len(X)))


@pytest.mark.parametrize("sampler", ["tempered", "exact"])
def test_the_sampler_matches_a_listing_of_all_trees(sampler):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.resize(np.indices((3, 3)).reshape(2, -1).T, (27, 2)), columns=["a", "b"])
    y = 1.6 * (X["a"] + X["b"] > 2) + rng.normal(size=27)
    X.loc[[4, 9], "b"] = np.nan
    problem = oblique(X, y, min_samples_leaf=4, max_leaves=3, prior={"kind": "poisson", "rate": 3})
    assert [len(column.terms) for column in problem.data.schema.columns] == [0, 0, 2, 2]
    trees = listing.all_trees(problem)
    # The listing gives each column 1/4, and a pair should have a quarter of a plain one's share.
    log_factors = np.log(4 * np.array([0.4, 0.4, 0.1, 0.1]))[trees.rules.column]
    logs = listing.log_weights(problem, trees) + (log_factors * (trees.positions > 0)).sum(-1)

    def kinds(trees):
        """Which column stands at each of the first three positions."""
        return ((1 + trees.rules.column) * np.array([0, 1, 5, 25])[trees.positions]).sum(-1)

    exact = np.bincount(kinds(trees), listing.probabilities(logs), 125)
    posterior = fit_posterior(problem, Settings(sampler, restarts=32, steps=8000))
    found = kinds(posterior.draws.trees).ravel()
    error = np.sqrt(2 * exact * (1 - exact) / len(found))  # Allows for correlated draws.
    assert exact[np.arange(125) % 5 > 2].sum() > 0.3  # Oblique roots matter here.
    assert (np.abs(np.bincount(found, minlength=125) / len(found) - exact) <= 4 * error).all()
    assert posterior.log_evidence == pytest.approx(np.logaddexp.reduce(logs), abs=0.1)


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_a_sparse_direction_is_found_among_idle_columns(task):
    X, direction = uniform_table(400, 30), pd.Series({"x3": 1, "x11": -0.8, "x20": 0.6, "x27": 1})
    y = X[direction.index] @ direction > 0.9
    problem = oblique(X, y + noise(400) if task == "regression" else y, task=task)
    found = [pd.Series(dict(column.terms)) for column in combinations(problem)]
    assert min(terms.sub(direction, fill_value=0).abs().max() for terms in found) < 0.08
    assert len(found) <= MAX_COMBINATIONS


def test_noise_gets_only_the_fixed_sums_and_differences():
    assert len(combinations(oblique(uniform_table(400, 6), noise(400)))) == 12


def test_the_prior_is_proper_and_favours_few_terms():
    X = uniform_table(300, 5)
    problem = oblique(X, X.sum(axis=1) + noise(300))
    columns = problem.data.schema.columns
    masses = np.exp(problem.model.rules.log_prior[: len(columns)]) * [len(c.edges) for c in columns]
    by_terms = pd.Series(masses).groupby([len(column.terms) for column in columns])
    assert masses.sum() == pytest.approx(1)
    assert by_terms.sum()[0] >= 0.5
    assert len(by_terms) > 2
    assert (by_terms.min().to_numpy()[:-1] > by_terms.max().to_numpy()[1:]).all()


def test_the_dictionary_ignores_the_order_of_rows_and_counts_weights_as_repeats():
    X, truth = slanted_table(150, 0)
    y, rng = truth + noise(150), np.random.default_rng(2)
    weights = rng.integers(3, size=150)
    repeated = rng.permutation(np.repeat(np.arange(150), weights))
    expected = combinations(oblique(X, y, weights))
    assert len(expected) > 2
    assert combinations(oblique(X.iloc[repeated], y.iloc[repeated])) == expected


def test_new_rows_are_encoded_like_training_rows_with_any_gap_missing():
    X, truth = slanted_table(150, 0)
    data = oblique(X, truth).data
    schema = as_saved(data.schema)
    np.testing.assert_array_equal(schema.encode(X), data.codes)
    assert ((data.codes[3:] == MISSING) == X["grams"].isna().to_numpy()).all()


def test_no_cut_parts_sums_that_differ_only_by_rounding():
    X = pd.DataFrame(np.indices((10, 10)).reshape(2, -1).T / 10, columns=["a", "b"])
    total = combinations(oblique(X, noise(100)))[0]
    assert total.name == "a + b"
    assert total.edges == pytest.approx(np.arange(0.05, 1.8, 0.1))


@pytest.mark.parametrize("second", [list("ab") * 20, 1.0, [np.inf, 1.0, 2.0, 3.0] * 10])
def test_a_table_with_nothing_to_combine_is_refused(second):
    with pytest.raises(ValueError, match=r'two or more columns.*has 1.*"axis"'):
        oblique(uniform_table(40, 1).assign(second=second), noise(40))


def test_an_exposure_is_in_no_rule():
    X = uniform_table(200, 3)
    y = np.random.default_rng(0).poisson(20 * X["x2"] * (1 + X["x0"]))
    problem = oblique(X, y, leaf={"kind": "poisson", "exposure": "x2"})
    assert {name for column in combinations(problem) for name, _ in column.terms} == {"x0", "x1"}


@pytest.mark.slow
def test_a_slanted_edge_takes_one_rule_and_is_reported_on_the_tables_own_columns(model):
    X, truth = slanted_table(2000, 1)
    assert np.mean((model.predict(X) - truth) ** 2) < 0.06
    assert str(model.modal_tree_).startswith("1) grams - ")
    assert list(model.posterior_.inclusion.index) == list(model.feature_names_in_) == list(X)
    assert model.posterior_.root["probability"].iloc[:2].sum() > 0.9
    assert model.feature_importances_ == pytest.approx([0.5, 0.5, 0], abs=0.1)


def test_the_printed_rule_predict_and_sql_send_every_row_the_same_way(model):
    tree = model.modal_tree_
    rule = tree.nodes[1].condition.to_json()
    X = slanted_table(500, 1)[0]
    # These rows lie on the cut, or within rounding of it.
    X.loc[:200, "grams"] = rule["at_most"] - rule["terms"]['bill "a-b"'] * X['bill "a-b"']
    printed = str(tree).removeprefix("1) ").partition(":")[0].removesuffix(" or missing")
    left = X.eval(printed, engine="python") | (X["grams"].isna() & rule["missing"])
    np.testing.assert_array_equal(tree.decision_path(X)[:, 1].toarray().ravel(), left)

    query = f"SELECT {tree.to_sql()} FROM X"
    np.testing.assert_allclose(np.ravel(duckdb.sql(query).fetchall()), tree.predict(X))
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("X", database)
        np.testing.assert_allclose(np.ravel(database.execute(query).fetchall()), tree.predict(X))


def test_a_saved_model_predicts_the_same(model, tmp_path):
    X = slanted_table(50, 1)[0]
    model.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(load(tmp_path / "model.npz").predict(X), model.predict(X))
