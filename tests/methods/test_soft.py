"""Soft trees: they recover a known mixture, and print, save and refuse as they should."""

import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression

from bcart_jax import load
from bcart_jax._cli import main
from bcart_jax._data import prepare
from bcart_jax._methods.soft.design import Design
from bcart_jax.methods import SoftTreeClassifier, SoftTreeRegressor
from tests.small_fits import steps_table

ONE_GATE = {"shape": "full", "max_depth": 1, "restarts": 4, "steps": 1500, "random_state": 0}


def mixture_table(rows, seed):
    """One slanted gate over two planes, with a level's effect and a gap's."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "year": rng.uniform(1990, 2020, rows),
            "dose": rng.uniform(0, 0.01, rows),
            "site": rng.choice(["east", "north", "west"], rows),
            "idle": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows)),
        }
    )
    share = expit(0.6 * (X["year"] - 2005) - 1200 * (X["dose"] - 0.005))
    truth = share * (50 + 1000 * X["dose"]) + (1 - share) * (30 + 5 * (X["site"] == "west"))
    truth += 4 * X["idle"].isna()
    return X, truth + rng.normal(size=rows), truth


@pytest.fixture(scope="module")
def model():
    return SoftTreeRegressor(**ONE_GATE).fit(*mixture_table(400, 0)[:2])


@pytest.mark.slow
def test_a_known_mixture_is_recovered_in_the_users_units(model):
    X, _, truth = mixture_table(1000, 1)
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.35
    slopes = model.tree_.summary()["gates"]["1"]["slopes"]
    assert [abs(slopes["year"]), abs(slopes["dose"])] == pytest.approx([0.6, 1200], rel=0.1)
    assert "[site = west]" in str(model.tree_)
    assert "[idle is missing]" in str(model.tree_)


def test_the_summary_holds_all_that_is_needed_to_predict(model):
    X, summary = mixture_table(50, 1)[0], json.loads(json.dumps(model.summary()))
    X.loc[:5, ["dose", "site"]] = np.nan
    values = pd.get_dummies(X["site"], dtype=float).mask(X["site"].isna())
    values = values.rename(columns="[site = {}]".format).join(X.drop(columns="site"))
    values = values.assign(**{"[idle is missing]": X["idle"].isna()}).fillna(summary["if_missing"])

    def linear(terms):
        return terms["intercept"] + sum(b * values[name] for name, b in terms["slopes"].items())

    share = expit(linear(summary["gates"]["1"]))
    left, right = (linear(summary["experts"][position]["outputs"]["y"]) for position in "23")
    np.testing.assert_allclose(model.predict(X), share * left + (1 - share) * right, rtol=1e-9)
    assert model.leaves_["rows"].sum() == pytest.approx(model.splits_["rows"][1])
    assert all(
        text in str(model.tree_) for text in [*model.leaves_["formula"], *model.splits_["rule"]]
    )


def test_the_target_may_be_shifted_and_scaled(model):
    X, y, _ = mixture_table(400, 0)
    moved = SoftTreeRegressor(**ONE_GATE).fit(X, 1e9 + 1e3 * y)
    np.testing.assert_allclose((moved.predict(X) - 1e9) / 1e3, model.predict(X), atol=0.2)


def test_a_constant_target_gives_one_leaf():
    X = mixture_table(400, 0)[0]
    fitted = SoftTreeRegressor(**ONE_GATE).fit(X, np.full(400, 7.0))
    assert fitted.tree_.n_leaves == 1
    np.testing.assert_array_equal(fitted.predict(X), 7)


def test_ordered_columns_without_units_become_steps_and_idle_columns_nothing():
    X = pd.DataFrame(
        {
            "flag": [True, False, True],
            "size": pd.Categorical(["S", "M", "L"], ["S", "M", "L"], ordered=True),
            "day": pd.to_datetime(["2020-01-01", "2020-01-03", None]),
            "constant": 1.0,
            "empty": np.nan,
        }
    )
    design = Design.learn(prepare(X, [1.0, 2.0, 3.0], "regression"))
    names = ["flag = True", "size > S", "size > M", "day is missing", "day > 2020-01-02"]
    assert [feature.name for feature in design.features] == [f"[{name}]" for name in names]
    assert np.sign(design.read(X)[-1]).tolist() == [-1, 1, 0]


@pytest.mark.slow
def test_one_leaf_on_batches_of_weighted_rows_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y, weights = 4 * X[:, 0] ** 3 + X[:, 1], np.where(X[:, 0] > 0.6, 8.0, 0.5)
    fitted = SoftTreeRegressor(**ONE_GATE | {"max_depth": 0}).fit(X, y, weights)
    expected = LinearRegression().fit(X, y, weights).predict(X)
    np.testing.assert_allclose(fitted.predict(X), expected, atol=0.05)


@pytest.mark.slow
def test_class_probabilities_approach_the_truth_and_survive_saving(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    share = expit(6 * (X[:, :1] + X[:, 1:2]))
    truth = share * softmax(X[:, 2:] * [0, 3, -3], 1) + (1 - share) * softmax([3, 0, 0])
    y = np.array(["a", "b", "c"])[(truth.cumsum(1) < rng.random((1000, 1))).sum(1)]
    fitted = SoftTreeClassifier(**ONE_GATE).fit(X, y)
    assert np.abs(fitted.predict_proba(X) - truth).mean() < 0.03
    assert "log odds of c to a = " in str(fitted.tree_)
    fitted.save(tmp_path / "soft.npz")
    loaded = load(tmp_path / "soft.npz")
    np.testing.assert_array_equal(loaded.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.slow
def test_the_command_line_fits_on_the_modal_shape_and_predicts(tmp_path):
    X, y = steps_table()
    table, saved = str(tmp_path / "table.csv"), str(tmp_path / "soft.npz")
    X.assign(y=y).to_csv(table, index=False)
    flags = ["--target", "y", "--method", "soft", "--restarts", "4", "--out", saved]
    printed = CliRunner().invoke(main, ["fit", table, *flags], catch_exceptions=False).stdout
    intercept, slope = re.search(r"logistic\((\S+) ([+-] \S+) \* x", printed).groups()
    assert -float(intercept) / float(slope.replace(" ", "")) == pytest.approx(29.5, abs=1)
    predicted = CliRunner().invoke(main, ["predict", saved, table], catch_exceptions=False).stdout
    assert np.std(pd.read_csv(io.StringIO(predicted))["prediction"] - y) < 0.6


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"leaf": "gp"}, "linear leaves.*Bayesian tree"),
        ({"shape": "ful"}, "Did you mean 'full'"),
        ({"shape": "full", "max_depth": 7}, "from 0 to 6"),
        ({"max_leaves": 65}, "from 1 to 64"),
        ({"steps": 0}, "steps must be"),
    ],
)
def test_unsupported_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        SoftTreeRegressor(**settings).fit(*steps_table())


def test_infinite_values_are_refused_by_name(model):
    with pytest.raises(ValueError, match="'dose' has infinite values"):
        model.predict(mixture_table(5, 0)[0].assign(dose=np.inf))
