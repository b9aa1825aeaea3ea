import json

import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from bcart_jax._cli import main
from bcart_jax.methods import CARTClassifier, compare

KYPHOSIS = ["compare", "example:kyphosis", "--target", "Kyphosis", "--folds", "2"]


def line(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 1))
    return X, X[:, 0] + rng.normal(size=n_rows)


def test_losses_and_errors_are_those_of_the_held_out_rows():
    X, y = line(2000)
    table = compare({"mean": DummyRegressor(), "line": LinearRegression()}, X, y)
    folds = PredefinedSplit(np.argsort(np.random.default_rng(0).permutation(2000)) % 5)
    residuals = cross_val_predict(LinearRegression(), X, y, cv=folds) - y
    assert table.loc["line", "loss"] == pytest.approx(np.sqrt(np.mean(residuals**2)))
    # The RMSE of n normal errors has a standard error of sigma / sqrt(2 n).
    assert table["error"].tolist() == pytest.approx(np.sqrt([2 / 4000, 1 / 4000]), rel=0.1)
    assert table["behind"].tolist() == pytest.approx(table["loss"] - table["loss"].min())
    assert table.loc["line", "behind_error"] == 0 < table.loc["mean", "behind_error"]


def test_a_row_without_weight_takes_no_part():
    X, y = line(100)
    weights = np.r_[np.arange(1.5, 91), np.zeros(10)]
    y[-1] = np.nan
    first, second = (
        compare({"line": LinearRegression()}, X[:rows], y[:rows], weights[:rows])
        for rows in (100, 90)
    )
    assert first["loss"].item() == pytest.approx(second["loss"].item())


def test_a_class_that_training_lacks_gets_the_least_probability():
    X, y = np.zeros((20, 1)), ["usual"] * 19 + ["rare"]
    table = compare({"shares": DummyClassifier(), "cart": CARTClassifier()}, X, y, folds=20)
    expected = -(np.log(1e-3) + 19 * np.log(18 / 19)) / 20
    assert table["loss"].tolist() == pytest.approx([expected] * 2)
    assert table["misclassified"].tolist() == [0.05] * 2


def test_the_command_sets_the_posterior_beside_other_methods(tmp_path):
    settings = {"max_depth": 2, "boosting": {"n_estimators": 5, "max_depth": 1}}
    (tmp_path / "m.json").write_text(json.dumps(settings))
    flags = ["--sampler", "exact", "--methods", "cart,boosting", "--model", tmp_path / "m.json"]
    result = CliRunner().invoke(main, [*KYPHOSIS, *flags, "--json", "--plot", tmp_path / "p.svg"])
    found = json.loads(result.stdout)
    rows = found["methods"]
    assert (found["loss"], found["folds"]) == ("log-loss", 2)
    assert list(rows) == ["bayesian average", "bayesian modal tree", "cart", "boosting"]
    assert rows["boosting"]["leaves"] == 2 and 1 < rows["bayesian average"]["leaves"] < 4
    assert all(0.3 < row["loss"] < 1.5 and row["seconds"] > 0 for row in rows.values())
    assert "6/6" in result.stderr
    assert "bayesian modal tree" in (tmp_path / "p.svg").read_text()

    text = CliRunner().invoke(main, [*KYPHOSIS, "--no-bayesian", "--methods", "cart"]).stdout
    assert f"{rows['cart']['loss']:.3f}"[:-1] in text and "bayesian" not in text


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--methods", "forrest"], "Did you mean 'forest'"),
        (["--folds", "82"], "folds, for a table of 81 rows, must be"),
        (["--plot", "picture.txt"], "--plot takes a new file that ends in .png"),
        (["--no-bayesian", "--methods", ""], "Name at least one"),
    ],
)
def test_bad_flags_are_refused_before_any_fit(flags, message):
    result = CliRunner().invoke(main, [*KYPHOSIS, *flags])
    assert result.exit_code == 1 and message in result.stderr
