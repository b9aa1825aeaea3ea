"""What the richer leaf models refuse, and the awkward tables that they take."""

import jax
import numpy as np
import pandas as pd
import pytest

from bcart_jax import BayesianCARTRegressor
from bcart_jax._data import prepare
from bcart_jax._model.leaves import row_sets
from bcart_jax._model.problem import in_units, log_likelihood, make_problem
from tests.leaf_problems import CASES, arguments, build, table

FRAME = table()


def test_leaf_models_with_the_same_fields_never_share_a_compiled_program():
    """`jit` looks a program up by the structure of its arguments."""
    counts, amounts = (build(name, dispersion=3.0).model.leaf for name in ("dispersed", "gamma"))
    assert vars(counts).keys() == vars(amounts).keys()
    assert jax.tree.structure(counts) != jax.tree.structure(amounts)
    assert vars(jax.tree.map(lambda number: number, amounts)) == vars(amounts)


@pytest.mark.parametrize(
    ("name", "changes", "columns", "message"),
    [
        ("linear", {"colums": []}, {}, "Did you mean 'columns'"),
        ("linear", {"columns": ["doze"]}, {}, "Did you mean 'dose'"),
        ("linear", {"columns": "dose"}, {}, "must be a list"),
        ("linear", {"columns": ["colour"]}, {}, "'colour' does not hold numbers"),
        ("linear", {}, {"dose": [np.inf, *range(23)]}, "'dose' is not finite in 1 row"),
        ("poisson", {}, {"count": 0.5}, "'count' is not a count in 24 rows"),
        ("poisson", {}, {"years": range(24)}, "'years' is not positive in 1 row"),
        ("poisson", {"exposure": "year"}, {}, "Did you mean 'years'"),
        ("survival", {"event": None}, {}, 'needs .*"event": COLUMN'),
        ("survival", {}, {"died": [1, 2] * 12}, "'died' is not 0 or 1 in 12 rows"),
        ("survival", {}, {"died": ["dead", "alive"] * 12}, "'died' is not 0 or 1"),
        ("survival", {}, {"died": 0}, "No hazard can be estimated"),
        ("survival", {}, {"time": -1.0}, "'time' is not 0 or more"),
        ("survival", {"breaks": [1e9]}, {}, "A break must be .* below"),
        ("survival", {"intervals": 2}, {}, 'either "intervals", or "breaks"'),
        ("logistic", {}, {"cured": ["a", "b", "c"] * 8}, "two classes, not 3. Use categorical"),
        ("logistic", {"exposure": "dose"}, {}, "An exposure is for counts"),
        ("logistic", {"family": "poisson"}, {}, "needs a regression"),
        ("gp", {"columns": []}, {}, "Use normal leaves"),
        ("gp", {"length_scales": 3}, {}, "a length for every regressor"),
        ("gp", {"length_scales": [{"dose": 0}]}, {}, "length of 'dose' must be"),
    ],
)
def test_bad_settings_and_columns_are_named(name, changes, columns, message):
    with pytest.raises(ValueError, match=message):
        build(name, FRAME.assign(**columns), **changes)


@pytest.mark.parametrize(
    ("name", "limit", "instead"), [("gp", 1000, "linear"), ("log-linear", 5000, "poisson")]
)
def test_weights_and_too_many_rows_are_refused_with_another_leaf(name, limit, instead):
    with pytest.raises(ValueError, match=f"no weights. Repeat the rows, or use {instead} leaves"):
        build(name, weights=np.full(24, 2))
    with pytest.raises(ValueError, match=f"at most {limit:,} rows.*use {instead} leaves"):
        build(name, table(limit + 1))


def test_too_many_regressors_and_the_papers_sampler_are_refused():
    X = np.random.default_rng(0).normal(size=(24, 31))
    with pytest.raises(ValueError, match=r'at most 30 regressors, not 31.*"columns"'):
        BayesianCARTRegressor(leaf="linear").fit(X, FRAME["level"])
    with pytest.raises(ValueError, match='Use the sampler "tempered"'):
        BayesianCARTRegressor(leaf="linear", sampler="dms1998").fit(X[:, :2], FRAME["level"])


def halves(problem):
    """The log likelihood of a tree that halves the rows, and its predictions."""
    side = np.arange(problem.data.n_rows) * 2 // problem.data.n_rows
    sums, leaf = problem.statistics.T @ np.eye(2, dtype=int)[side], problem.model.leaf
    with jax.enable_x64():
        score = float(jax.jit(log_likelihood)(problem.model, sums))
    parameters = leaf.parameters(in_units(problem.model, sums))
    return score, leaf.predict(parameters[:, side], problem.features)[-1]


@pytest.mark.parametrize("name", CASES)
def test_the_units_of_no_column_matter(name):
    score, predictions = halves(build(name))
    changed = FRAME.assign(
        dose=1e9 + 1e3 * FRAME["dose"],
        years=1e-9 * FRAME["years"],
        level=1e9 * FRAME["level"],
        time=1e9 * FRAME["time"],
    )
    found = halves(build(name, changed, **{"breaks": [5e8]} if name == "survival" else {}))
    densities = {"level": 24, "time": FRAME["died"].sum()}.get(CASES[name][1], 0)
    assert found[0] + densities * np.log(1e9) == pytest.approx(score, abs=1e-4)
    np.testing.assert_allclose(found[1], predictions * (1e9 if densities else 1), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "value"),
    [("linear", 7.0), ("gp", 7.0), ("poisson", 0), ("log-linear", 0), ("survival", 2.0)],
)
def test_a_constant_target_and_gaps_in_a_regressor_give_finite_fits(name, value):
    frame = FRAME.assign(**{CASES[name][1]: value}, dose=FRAME["dose"].mask(FRAME.index < 5))
    score, predictions = halves(
        build(name, frame, **{"breaks": None} if name == "survival" else {})
    )
    assert np.isfinite(score)
    np.testing.assert_allclose(predictions, value, atol=1 if name == "survival" else 0.2)


def test_default_regressors_are_the_number_columns_that_vary_and_have_no_role():
    X, y, task, leaf = arguments("log-linear", columns=None)
    X = X.assign(same=1.0, empty=np.nan, day=pd.date_range("2020", periods=24))
    assert make_problem(prepare(X, y, task), leaf=leaf).model.leaf.regressors.names == (
        "flag",
        "dose",
    )


def test_an_array_names_its_event_by_position_and_may_later_lack_it():
    X = FRAME[["died", "dose"]].to_numpy(float)
    data = prepare(X, FRAME["time"], "regression")
    schema = make_problem(data, leaf={"kind": "survival", "event": 0}).data.schema
    np.testing.assert_array_equal(schema.encode(X[:, 1:])[1], data.codes[1])


def test_a_set_of_rows_is_scored_once_and_a_full_memo_changes_no_score(monkeypatch):
    leaf, scored = build("logistic", table(70)).model.leaf, []

    def score(members):
        scored.append(len(members))
        return leaf.score(members)

    words = np.random.default_rng(0).integers(1 << 32, size=(600, 3), dtype=np.uint32)
    words[:, 2] %= 64
    first, index = leaf.remembered(score, np.vstack([words, words]))
    leaf.remembered(score, words)
    assert sum(scored) == 600
    np.testing.assert_array_equal(index[:600], index[600:])
    monkeypatch.setattr(row_sets, "_MEMO_BYTES", 1)
    again, index = leaf.remembered(leaf.score, words[::-1])
    np.testing.assert_allclose(again[index], first[::-1], rtol=1e-12)
