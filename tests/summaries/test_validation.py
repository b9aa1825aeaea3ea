"""Validation on new rows, against scikit-learn's measures, and the flags that ask for it."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from sklearn import metrics

from bcart_jax import ShortTreeRegressor, load, plots
from bcart_jax._cli import main
from bcart_jax._model.leaves.measures import restricted_mean
from tests.estimators.test_decisions import loans, short
from tests.shown_fits import sampled, table
from tests.small_fits import unconverged

pytestmark = unconverged
NEW_X, NEW_Y = loans(2000, seed=1)


@pytest.fixture(scope="module")
def model():
    fitted = short(resamples=10, costs={"bad": 10}).fit(*loans())
    fitted.validate(NEW_X, NEW_Y)
    return fitted


def test_the_scores_are_scikit_learns(model):
    scores, risk, bad = model.validation_.scores, model.predict_proba(NEW_X)[:, 0], NEW_Y == "bad"
    assert scores.index.tolist() == ["short tree", "pruned CART", "forest", "no predictors"]
    own, wrong = scores.loc["short tree"], model.predict(NEW_X) != NEW_Y
    terms = -np.log(np.where(bad, risk, 1 - risk))
    assert own["loss"] == pytest.approx(metrics.log_loss(bad, risk))
    assert own["error"] == pytest.approx(stats.sem(terms))
    assert own["auc"] == pytest.approx(metrics.roc_auc_score(bad, risk))
    assert own["cost"] == pytest.approx((wrong * np.where(bad, 10, 1)).mean())
    assert (scores["gain"] > 0).tolist() == [True, True, True, False]


def test_each_leaf_and_each_band_has_its_rate_on_the_new_rows(model):
    found, bad = model.validation_, NEW_Y == "bad"
    by_leaf = bad.groupby(model.apply(NEW_X))
    np.testing.assert_allclose(found.leaves[["new_rows", "new"]], by_leaf.agg(["size", "mean"]))
    np.testing.assert_allclose(found.leaves["fitted"], model.leaf_table()["rate"])
    wilson = stats.binomtest(by_leaf.sum().iloc[0], by_leaf.size().iloc[0])
    assert found.leaves[["new_lower", "new_upper"]].iloc[0].tolist() == pytest.approx(
        wilson.proportion_ci(0.9, "wilson")
    )
    by_risk = bad.groupby(model.predict_proba(NEW_X)[:, 0]).mean()
    np.testing.assert_allclose(found.calibration[["predicted", "observed"]], by_risk.reset_index())
    assert found.lift["lift"].iloc[0] == pytest.approx(by_risk.iloc[-1] / bad.mean())


def test_outcomes_that_have_changed_are_noticed():
    X, y = loans(3000)
    model = short(resamples=10).fit(X, y)
    same = model.validate(NEW_X, NEW_Y)
    assert same.leaves["agrees"].mean() > 0.6 and "This tree holds up" in model.report()
    shuffled = model.validate(NEW_X, np.random.default_rng(0).permutation(NEW_Y))
    assert shuffled.leaves["agrees"].mean() < 0.4 and "Do not rely" in model.report()


def test_a_weight_counts_repeats_and_class_weights_leave_the_probabilities():
    model, weights = short(class_weight="balanced").fit(*loans()), np.arange(2000) % 3
    weighted = model.validate(NEW_X, NEW_Y, weights)
    repeated = model.validate(NEW_X.loc[NEW_X.index.repeat(weights)], NEW_Y.repeat(weights))
    for name in "scores", "leaves", "calibration", "lift":
        pd.testing.assert_frame_equal(getattr(weighted, name), getattr(repeated, name))
    bands = weighted.calibration
    assert (bands["predicted"] - bands["observed"]).abs().max() < 0.1


def test_a_file_keeps_it_and_a_new_fit_drops_it(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert str(loaded.validation_) == str(model.validation_) and loaded.report() == model.report()
    assert json.dumps(loaded.summary(), allow_nan=False) == json.dumps(model.summary())
    assert "keeps no rows" in str(loaded.validate(NEW_X, NEW_Y))
    assert loaded.set_params(resamples=0).fit(*loans()).validation_ is None


def test_a_bayesian_regression_gets_its_average_its_residuals_and_its_coverage(tmp_path):
    sampled().save(tmp_path / "model")
    model, (X, y) = load(tmp_path / "model"), table(90)
    found, errors = model.validate(X, y), y - model.predict(X)
    assert found.scores.index[:4].tolist() == [
        "short tree",
        "modal tree",
        "nearest tree",
        "average",
    ]
    expected = [np.sqrt((errors**2).mean()), errors.abs().mean(), model.score(X, y)]
    assert found.scores.loc["average", ["loss", "mae", "r2"]].tolist() == pytest.approx(expected)
    bands = found.residuals.query("model == 'average'")
    assert np.average(bands["mean"], weights=bands["rows"]) == pytest.approx(errors.mean())
    for row in found.coverage.query("model == 'average'").itertuples():
        lower, upper = model.predict_interval(X, row.level, row.kind).T
        assert row.covered == pytest.approx(y.between(lower, upper).mean())
    assert [ax.get_ylabel() for ax in plots.validation(model)][1] == "Observed less predicted"


def test_the_mean_time_allows_for_censoring():
    rng = np.random.default_rng(0)
    covered = []
    for times, ends in rng.exponential([[1.0], [2.0]], (400, 2, 200)):
        seen = (times <= ends) * 1.0
        value, influence = restricted_mean(np.minimum(times, ends), seen, np.ones(200), 2)
        covered.append(abs(value - (1 - np.exp(-2))) <= 1.645 * np.linalg.norm(influence))
    assert np.mean(covered) == pytest.approx(0.9, abs=3 * 0.015)


def test_bad_rows_are_refused(model):
    with pytest.raises(ValueError, match="classes that training lacked: 'late'"):
        model.validate(NEW_X, NEW_Y.replace("bad", "late"))
    with pytest.raises(ValueError, match="at least 2 rows"):
        model.validate(NEW_X[:1], NEW_Y[:1])
    with pytest.raises(ValueError, match="not fitted"):
        ShortTreeRegressor().validate(NEW_X, NEW_Y)


@pytest.fixture
def bcart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = loans()
    X.assign(loan=y).to_csv("loans.csv", index=False)
    NEW_X.assign(loan=NEW_Y, other=1).iloc[:, ::-1].to_csv("new.csv", index=False)
    fit = "fit loans.csv --target loan --method short --max-leaves 3 --resamples 10 "
    return lambda flags: CliRunner().invoke(main, fit + flags, catch_exceptions=False)


def test_the_flags_give_what_python_gives(model, bcart):
    found = json.loads(bcart("--test new.csv --costs bad=10 --json").stdout)
    assert found == json.loads(json.dumps(model.summary()))
    assert found["short_tree"]["event"] == "bad" and found["short_tree"]["leaf_table"][0]["lift"]


def test_held_out_rows_are_not_fitted_and_have_their_share_of_each_class(bcart):
    flags = "--event good --class-weight bad=2 --concentration 0.5"
    text = bcart(f"--holdout 0.25 {flags} --out fit.npz").stdout
    fitted, good = load("fit.npz"), (loans()[1] == "good").sum()
    leaves = fitted.validation_.leaves
    assert fitted.tree_.domain.leaf.concentration == 0.5
    assert "Validation on 150 new rows" in text and leaves["rows"].sum() == 450
    assert leaves["new"] @ leaves["new_rows"] == pytest.approx(good / 4, abs=0.5)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--test example:ozone", "In the --test file 'example:ozone': The table has no column"),
        ("--test new.csv --out new.csv", "would overwrite"),
        ("--holdout 0.001", "needs at least 2"),
        ("--holdout 0.2 --method cart", "bcart compare"),
        ("--costs bad:3", "pairs such as bad=5"),
        ("--target debt --task regression --event 3", "--event needs classes"),
    ],
)
def test_a_mistake_is_named_before_the_fit(flags, message, bcart, monkeypatch):
    monkeypatch.setattr("bcart_jax._estimators.short.ShortTreeEstimator.fit", None)
    result = bcart(flags)
    assert result.exit_code == 1 and message in result.stderr
