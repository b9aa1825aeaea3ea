"""Draws, the intervals of single trees, conformal intervals, the log scale and users' own trees."""

import functools
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn.tree import DecisionTreeRegressor

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor, load
from bcart_jax._cli import main
from bcart_jax._data import prepare
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._model.problem import in_units, log_likelihood, make_problem
from bcart_jax._tree.arrays import from_splits
from tests.small_fits import classifier, kyphosis, regressor, steps_table, unconverged

pytestmark = unconverged


def prices(rows, seed=0):
    """No tree made these, and their skewed noise grows with their size."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.random(rows), "age": rng.random(rows)})
    X["town"] = rng.choice(list("abc"), rows)
    logs = 5 + 3 * X["area"] - X["age"] + 0.4 * (X["town"] == "b") + rng.normal(0, 0.3, rows)
    return X, np.exp(logs).rename("price")


@functools.cache
def short_fit(leaf=None):
    settings = {"leaf": leaf, "max_leaves": 5, "resamples": 12, "random_state": 0}
    return ShortTreeRegressor(**settings).fit(*prices(120))


@functools.cache
def bayesian_fit():
    return regressor().fit(*steps_table())


def test_draws_agree_with_the_predictions_and_pair_up():
    model, (X, y) = bayesian_fit(), steps_table()
    draws = model.predict_draws(X)
    np.testing.assert_allclose(draws.mean(axis=0), model.predict(X), atol=0.05)
    bounds = np.quantile(draws, [0.05, 0.95], axis=0).T
    np.testing.assert_allclose(bounds, model.predict_interval(X), atol=0.02)
    np.testing.assert_array_equal(model.predict_draws(X[7:9]), draws[:, 7:9])
    contrast = model.predict_draws(X.assign(group="b")) - model.predict_draws(X.assign(group="a"))
    assert np.quantile(contrast.mean(axis=1), 0.005) < 4 < np.quantile(contrast.mean(axis=1), 0.995)
    noise = model.predict_draws(X, "predictive") - draws
    assert noise.sum(axis=1).var() == pytest.approx(len(y) * noise.var(), rel=0.15)


def test_draws_of_classes_are_probabilities():
    X, y = kyphosis()
    for model in classifier(), ShortTreeClassifier(resamples=8, random_state=0):
        draws = model.fit(X, y).predict_draws(X, draws=300)
        assert draws.shape == (300, 81, 2) and draws.min() >= 0
        np.testing.assert_allclose(draws.sum(axis=-1), 1)
    with pytest.raises(ValueError, match="no calibrated interval"):
        model.predict_interval(X, kind="calibrated")


def test_a_short_trees_draws_have_its_leaves_intervals():
    short, (X, _) = short_fit(), prices(120)
    expected = short.leaves_.loc[short.apply(X), ["lower", "upper"]]
    np.testing.assert_allclose(short.predict_interval(X), expected, rtol=0.01)


@pytest.mark.parametrize("task", ["regressor", "classifier"])
def test_the_draws_of_a_file_of_format_2_keep_its_intervals(task):
    folder = Path(__file__).parents[1] / "saved_models"
    short, rows = load(folder / f"format_2/short_{task}.npz"), pd.read_csv(folder / "rows.csv")
    X = rows[short.feature_names_in_]
    expected = short.leaves_.loc[short.apply(X), ["lower", "upper"]]
    found = short.predict_interval(X).reshape(len(X), -1, 2)
    shown = short._fitted.leaf_values.outputs[short.leaves_.index.get_indexer(expected.index)]
    np.testing.assert_allclose(found[np.arange(len(X)), shown], expected, atol=0.005)


def test_a_linear_leafs_intervals_are_those_of_least_squares():
    X, y = prices(400)
    leaf = {"kind": "linear", "columns": ["area"]}
    problem = make_problem(prepare(X, np.log(y), "regression"), leaf=leaf)
    sums = np.pad(
        in_units(problem.model, problem.statistics.sum(axis=0))[:, None], ((0, 0), (0, 15))
    )
    found = FittedTree(Domain.of(problem), from_splits({}, 16, 1), sums).intervals(0.8).loc[0]
    line, reach = stats.linregress(X["area"], np.log(y)), stats.norm.ppf(0.9) * np.array([0, -1, 1])
    np.testing.assert_allclose(found.loc["area"], line.slope + reach * line.stderr, atol=0.01)
    expected = line.intercept + reach * line.intercept_stderr
    np.testing.assert_allclose(found.loc["intercept"], expected, atol=0.01)


def test_a_lone_leafs_class_interval_is_wilsons_and_without_its_rows_a_beta_posteriors():
    X, y = kyphosis()
    tree = ShortTreeClassifier(max_leaves=1, resamples=0).fit(X, y).tree_
    for level in 0.5, 0.9:
        expected = stats.binomtest(17, 81).proportion_ci(level, "wilson")
        np.testing.assert_allclose(tree.intervals(level).loc[0, "present"][1:], expected, atol=1e-3)
    plain, expected = replace(tree, bounds=None).intervals(), stats.beta.ppf([0.05, 0.95], 18, 65)
    np.testing.assert_allclose(plain.loc[0, "present"][1:], expected, atol=0.005)


@pytest.mark.parametrize("leaf", [None, "lognormal"])
def test_calibrated_intervals_cover_exactly_on_average(leaf):
    """Each of 20 rows, calibrated by the other 19, so that no Monte Carlo error enters."""
    short, (X, y), covered = short_fit(leaf), prices(20, seed=1), []
    for row in range(20):
        short.calibrate(X.drop(index=row), y.drop(index=row))
        bounds = [short.predict_interval(X[row : row + 1], p, "calibrated")[0] for p in (0.5, 0.9)]
        covered.append([lower <= y[row] <= upper for lower, upper in bounds])
    assert np.sum(covered, axis=0).tolist() == [10, 18]
    with pytest.raises(ValueError, match="needs 99 held-out rows"):
        short.predict_interval(X, 0.99, "calibrated")


@pytest.mark.slow
def test_calibrated_intervals_need_no_held_out_rows(tmp_path):
    """The two errors of a coverage, from 400 rows and from 2,000 new ones, come to 0.027."""
    (X, y), (new, outcomes) = prices(400), prices(2000, seed=1)
    for model in regressor(), ShortTreeRegressor(resamples=1, random_state=0):
        model.fit(X, y).save(tmp_path / "model.npz")
        for level in 0.5, 0.9:
            lower, upper = load(tmp_path / "model.npz").predict_interval(new, level, "calibrated").T
            assert outcomes.between(lower, upper).mean() == pytest.approx(level, abs=0.06)
            assert lower.min() >= 0
    shown = model._fitted.new_outcomes[model.leaves_.index.get_indexer(model.apply(new))]
    np.testing.assert_allclose(shown, np.column_stack([lower, upper]))
    with pytest.raises(ValueError, match="made no cross-validation"):
        model.set_params(resamples=0).fit(X, y).predict_interval(X, kind="calibrated")


def test_widths_follow_the_noise_and_beat_one_width():
    short, (X, y) = short_fit(), prices(4000, seed=2)
    widths = np.diff(short.calibrate(X, y).predict_interval(X, kind="calibrated"))[:, 0]
    assert widths.mean() < 2 * np.quantile(abs(y - short.predict(X)), 0.9)
    assert widths[X["area"] > 0.8].mean() > 1.2 * widths[X["area"] < 0.2].mean()


def test_a_calibration_is_saved_counts_repeats_and_lapses_with_its_trees(tmp_path):
    bayesian_fit().save(path := tmp_path / "model.npz")
    model, (X, y) = load(path), steps_table(40)
    weights, repeated = np.resize([2, 0, 1], 40), np.repeat(X.index, np.resize([2, 0, 1], 40))
    bounds = model.calibrate(X.loc[repeated], y[repeated]).predict_interval(X, 0.8, "calibrated")
    model.calibrate(X, y, weights).save(path)
    np.testing.assert_allclose(load(path).predict_interval(X, 0.8, "calibrated"), bounds)
    with pytest.raises(ValueError, match="calibrated with missing='learned'"):
        load(path).set_params(missing="stop").predict_interval(X, kind="calibrated")
    assert model.run_longer(2100)._calibration_ is None


@pytest.mark.slow
def test_a_log_scale_is_the_model_of_the_logs_in_the_users_units(x64):
    (X, y), short = prices(120), short_fit("lognormal")
    of_logs = ShortTreeRegressor(**short.get_params() | {"leaf": None}).fit(X, np.log(y))
    np.testing.assert_allclose(short.predict(X), np.exp(of_logs.predict(X)))
    np.testing.assert_allclose(short.sizes_["loss"], of_logs.sizes_["loss"])
    assert (short.leaves_["lower"] > 50).all() and "geometric mean" in short._describe()
    fits = []
    for target, leaf in (y, "lognormal"), (np.log(y), None):
        problem = make_problem(prepare(X, target, "regression"), leaf=leaf)
        fits.append(log_likelihood(problem.model, problem.statistics.sum(axis=0)[:, None]))
    assert fits[0] == pytest.approx(fits[1] - np.log(y).sum())
    with pytest.raises(ValueError, match="not above 0"):
        ShortTreeRegressor(leaf="lognormal").fit(X, y - y.min())


def test_scoring_our_own_tree_gives_its_own_figures(tmp_path):
    short_fit().save(tmp_path / "short.npz")
    short = load(tmp_path / "short.npz")
    scored = short.score_tree(short.tree_, *prices(120))
    pd.testing.assert_frame_equal(scored.splits, short.splits_[list(scored.splits)])
    np.testing.assert_allclose(*scored.comparison.to_numpy(float))
    with pytest.raises(ValueError, match="not the training rows"):
        short.score_tree(short.tree_, *prices(120, seed=1))


def test_scikit_learns_tree_keeps_its_leaves_and_its_loss():
    X, y = prices(120)
    theirs = DecisionTreeRegressor(max_leaf_nodes=4).fit(X[["age", "area"]], y)
    scored = short_fit().score_tree(theirs, X, y)
    new = prices(500, seed=3)[0]
    assert (
        pd.Series(scored.tree.apply(new)).groupby(theirs.apply(new[["age", "area"]])).std().max()
        == 0
    )
    loss = ((y - theirs.predict(X[["age", "area"]])) ** 2).sum()
    assert scored.comparison["loss"]["yours"] == pytest.approx(loss)
    weak = short_fit().score_tree({1: "town = c", 3: "area > 0.7"}, X, y)
    assert weak.splits["stability"].iloc[0] < 0.2 < scored.splits["stability"].iloc[0]


def test_the_command_line_constrains_calibrates_scores_and_draws(tmp_path, monkeypatch):
    def bcart(line, *more):
        result = CliRunner().invoke(main, [*line.split(), *more], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        return result.stdout

    monkeypatch.chdir(tmp_path)
    pd.concat(prices(160), axis=1).to_csv("prices.csv", index=False)
    (tmp_path / "mine.json").write_text('{"1": "age <= 0.5"}')
    flags = "--increasing area --decreasing age --log-target --holdout 0.25 --score-tree mine.json"
    fit = f"fit prices.csv --target price --method short --resamples 5 --json --out m.npz {flags}"
    summary = json.loads(bcart(fit, "--top-split", "town = b"))
    assert summary["short_tree"]["tree"]["splits"]["1"] == ["town", ["a", "c"]]
    assert summary["scored_tree"]["comparison"][0]["monotone"]
    assert load("m.npz").monotonic_cst == {"area": 1, "age": -1}
    table = pd.read_csv(
        io.StringIO(bcart("predict m.npz prices.csv --interval calibrated --draws 2"))
    )
    assert list(table) == ["prediction", "lower", "upper", "draw_1", "draw_2"]
    np.testing.assert_allclose(table["lower"] * table["upper"], table["prediction"] ** 2)
