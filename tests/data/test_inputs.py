"""Awkward tables, from `fit` to the predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.small_fits import (
    assert_same_draws,
    classifier,
    kyphosis,
    regressor,
    steps_table,
    unconverged,
)

pytestmark = unconverged
X, y = steps_table()
HIGH = (X["x"] >= 30).to_numpy()


@pytest.fixture(scope="module")
def model():
    return regressor().fit(X, y)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_every_dataframe_library_gives_the_same_fit(model, convert):
    other = regressor().fit(convert(X), convert(y.to_frame())["y"])
    assert_same_draws(model, other)
    np.testing.assert_array_equal(other.predict(convert(X)), model.predict(X))
    assert list(other.feature_names_in_) == list(X)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float32])
def test_any_numpy_dtype_gives_the_fit_of_the_dataframe(dtype):
    table, labels = kyphosis()
    array = np.asfortranarray(table, dtype)
    array.flags.writeable = False
    from_array, from_table = classifier().fit(array, labels), classifier().fit(table, labels)
    assert_same_draws(from_array, from_table)
    np.testing.assert_array_equal(from_array.predict_proba(array), from_table.predict_proba(table))


def test_columns_must_match_those_of_training(model):
    with pytest.raises(ValueError, match="must be in the same order"):
        model.predict(X[["group", "x", "noise"]])
    with pytest.raises(ValueError, match="now missing:\n- group"):
        model.predict(X[["x", "noise"]])
    with pytest.warns(UserWarning, match="matched by position"):
        np.testing.assert_array_equal(model.predict(X.to_numpy()), model.predict(X))


def test_a_prediction_does_not_depend_on_the_other_rows(model):
    for rows in [7], np.flatnonzero(X["group"] == "c"):
        for predict in model.predict, model.predict_interval, model.apply:
            np.testing.assert_array_equal(predict(X.iloc[rows]), predict(X)[rows])


def test_an_unseen_level_is_predicted_as_missing(model):
    with pytest.warns(UserWarning, match="'group'.*'z'") as caught:
        unseen = model.predict(X.assign(group="z"))
    assert len(caught) == 1
    np.testing.assert_array_equal(unseen, model.predict(X.assign(group=None)))


@pytest.mark.slow
def test_levels_past_every_word_boundary_are_told_apart():
    level = np.arange(2000) % 1000
    table = pd.DataFrame({"town": [f"t{number:03}" for number in level]})
    odd = level % 2 == 1
    fitted = regressor(max_leaves=2, restarts=1, sampler="restarts", steps=100_000)
    fitted.set_params(weight_kind="repeats")  # Each row stands twice, and is no copy.
    right = (fitted.fit(table, 1.0 * odd).modal_tree_.predict(table) > 0.5) == odd
    assert right.reshape(-1, 100).mean(axis=1).min() > 0.9


def test_unusable_columns_keep_their_places_and_are_never_split_on():
    ids = [f"row {row}" for row in range(len(X))]
    table = pd.DataFrame({"id": ids, "constant": 1, "empty": np.nan, "group": X["group"]})
    with pytest.warns(UserWarning, match="'id' is left out"):
        fitted = regressor().fit(table, y - 10 * HIGH)
    assert fitted.feature_importances_.tolist() == [0, 0, 0, pytest.approx(1)]
    assert fitted.posterior_.inclusion["probability"].tolist() == pytest.approx([0, 0, 0, 1])


@pytest.mark.parametrize(
    ("low", "high", "printed"),
    [
        (0.0, 1e-9, "x <= 5e-10"),
        (20180131, 20180132, "x <= 20180131.5"),
        (2**62, 2**62 + 1, f"x <= {2**62}"),
        (1e308, 1.5e308, "x <= 1.25e+308"),
        (1.0, np.inf, "x <= 1"),
        (False, True, "False"),
        (np.datetime64(10**18, "ns"), np.datetime64(10**18 + 1, "ns"), "x <= 2001-09-09"),
        (np.datetime64("2024-01-30"), np.datetime64("2024-02-01"), "x <= 2024-01-31"),
        (1.0, np.nan, "x is missing"),
    ],
)
def test_two_close_or_extreme_values_are_separated(low, high, printed):
    table = X.assign(x=np.where(HIGH, high, low))
    fitted = regressor().fit(table, y)
    assert printed in str(fitted.modal_tree_)
    assert np.abs(fitted.predict(table) - y).max() < 2


def test_an_ordered_categorical_is_cut_in_its_own_order():
    sizes = ["small", "medium", "large", "huge"]
    table = X.assign(x=pd.cut(X["x"], 4, labels=sizes))
    assert ["x", "medium"] in regressor().fit(table, y).modal_tree_.summary()["splits"].values()


def test_a_value_equal_to_a_printed_cut_goes_left(model):
    assert "x <= 29.5" in str(model.modal_tree_)
    rows = X.iloc[[0, 0, 0]].assign(x=[0, 29.5, np.nextafter(29.5, 30)])
    for found in model.apply(rows), model.modal_tree_.predict(rows), model.predict(rows).round():
        assert found[0] == found[1] != found[2]
    assert model.decision_path(rows).toarray()[[0, 1, 2], model.apply(rows)].all()


def test_each_missing_strategy_routes_a_gap_that_training_never_had():
    table = X.assign(noise=-X["x"].mask(X["x"] % 10 == 5, 59 - X["x"])).iloc[10:]
    fitted = regressor().fit(table, y.iloc[10:])
    row = table.iloc[[2]].assign(x=np.nan)  # The group a, on the smaller and lower side.
    expected = {"learned": 10, "surrogate": 0, "stop": y.iloc[10:].mean()}
    for missing, value in expected.items():
        tree = fitted.set_params(missing=missing).modal_tree_
        assert tree.predict(row, missing) == pytest.approx(value, abs=0.7)
        assert fitted.predict(row) == pytest.approx(value, abs=1.5)


@pytest.mark.slow
def test_more_columns_than_rows():
    table = np.random.default_rng(0).normal(size=(20, 48))
    target = 10.0 * (table[:, 41] > np.median(table[:, 41]))
    fitted = regressor(sampler="exact", max_depth=2).fit(table, target)
    assert fitted.modal_tree_.summary()["splits"]["1"][0] == "x41"


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_the_targets_units_do_not_matter(model, scale, shift):
    other = regressor().fit(X, y * scale + shift)
    assert other.modal_tree_.summary()["splits"] == model.modal_tree_.summary()["splits"]
    assert other.modal_tree_.probability == pytest.approx(model.modal_tree_.probability, abs=0.05)
    np.testing.assert_allclose((other.predict(X) - shift) / scale, model.predict(X), atol=0.05)


@pytest.mark.parametrize("value", [0.0, 7.5])
def test_a_constant_target_gives_one_leaf(value):
    fitted = regressor().fit(X, np.full(len(X), value))
    assert fitted.modal_tree_.n_leaves == 1
    np.testing.assert_allclose(fitted.predict(X), value)
    np.testing.assert_allclose(fitted.predict_interval(X, kind="predictive"), value, atol=1e-6)


def test_one_class_gives_one_leaf():
    table, _ = kyphosis()
    fitted = classifier(sampler="exact", max_depth=2).fit(table, ["only"] * len(table))
    assert fitted.modal_tree_.n_leaves == 1
    assert set(fitted.predict(table)) == {"only"}
    np.testing.assert_allclose(fitted.predict_proba(table), 1)


def test_too_few_rows_for_a_split_give_one_leaf():
    fitted = regressor().fit(X[:9], y[:9])
    assert fitted.modal_tree_.n_leaves == 1
    np.testing.assert_allclose(fitted.predict(X), y[:9].mean())


def test_one_huge_target_gives_a_finite_fit_and_a_warning():
    with pytest.warns(UserWarning, match="cannot be resolved"):
        fitted = regressor().fit(X, y.mask(y.index == 3, 1e7))
    assert np.isfinite(fitted.predict_interval(X)).all()


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [-3, 40]])
def test_labels_come_back_as_given(labels):
    table, _ = kyphosis()
    target = np.where(table["Start"] > 12, *labels)
    fitted = classifier().fit(table, target)
    np.testing.assert_array_equal(fitted.predict(table), target, strict=True)
    assert (fitted.classes_[fitted.predict_proba(table).argmax(axis=1)] == target).all()


@pytest.mark.slow
def test_26_classes_and_one_with_a_single_row():
    index = np.r_[np.arange(125) // 5, 25]
    table, target = index[:, None], np.array(list("abcdefghijklmnopqrstuvwxyz"))[index]
    probabilities = classifier().fit(table, target).predict_proba(table)
    assert probabilities.shape == (126, 26)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (probabilities[np.arange(126), index] > 1 / 26)[:-1].all()


def test_a_weight_of_two_gives_the_draws_of_a_repeated_row_in_any_order():
    rng = np.random.default_rng(1)
    weights = rng.integers(3, size=len(X))
    rows = rng.permutation(np.repeat(np.arange(len(X)), weights))
    weighted = regressor().fit(X, y, weights)
    repeated = regressor().fit(X.iloc[rows], y.iloc[rows])
    assert_same_draws(weighted, repeated)
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), rtol=1e-12)


def test_a_row_split_into_fractions_gives_the_same_draws(model):
    rows = np.tile(np.arange(len(X)), 2)
    weights = np.repeat([0.25, 0.75], len(X))
    repeats = regressor(weight_kind="repeats")
    assert_same_draws(repeats.fit(X.iloc[rows], y.iloc[rows], weights), model)


@pytest.mark.parametrize("change", [np.exp, np.cbrt, lambda x: 1e12 + x * 1e3])
def test_an_increasing_change_of_a_column_changes_no_draw(model, change):
    table = X.assign(x=change(X["x"]), noise=change(X["noise"]))
    other = regressor().fit(table, y)
    assert_same_draws(other, model)
    np.testing.assert_array_equal(other.predict(table), model.predict(X))


@pytest.mark.parametrize("budget", [{"restarts": 1}, {"steps": 1}])
def test_one_restart_or_one_draw_cannot_be_judged(budget):
    with pytest.warns(UserWarning, match="cannot be judged"):
        fitted = regressor(**budget).fit(X, y)
    assert not fitted.converged_
    assert np.isfinite(fitted.predict(X)).all()


@pytest.mark.parametrize("limit", [{"max_leaves": 3}, {"max_depth": 1}])
def test_a_limit_that_binds_is_named(limit):
    with pytest.warns(UserWarning, match=next(iter(limit))):
        regressor(**limit).fit(X, y)
