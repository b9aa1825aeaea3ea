"""Counts, amounts and baselines, from the table to a file and a query."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.special import expit, logit, logsumexp

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor, load
from bcart_jax._cli import main
from bcart_jax._model.leaves import gamma_law
from scripts.benchmark import jobs

QUICK = {"resamples": 0, "random_state": 0}


def portfolio(name, seed=0):
    X = jobs.table(rng := np.random.default_rng(seed))
    kind, _, draw = jobs.AMOUNTS[name]
    return X, draw(rng, np.where(X["a"] > 0.7, 3.0, 1.0), X["years"].to_numpy()), kind


@pytest.mark.parametrize("name", ["Negative binomial counts", "Gamma costs", "Lognormal losses"])
def test_the_total_is_kept_and_draws_have_the_datas_spread(name):
    X, y, kind = portfolio(name)
    model = jobs.short_tree(kind).fit(X, y)
    assert model.splits_["column"].iloc[0] == "a"
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=1e-3)
    draws = model.predict_draws(X, "predictive", 100)
    assert draws.std() == pytest.approx(y.std(), rel=0.15)
    assert np.mean(draws == 0) == pytest.approx(np.mean(y == 0), abs=0.08)


def test_tabled_gamma_quantiles_have_their_chances():
    rng = np.random.default_rng(0)
    shape, chance = np.exp(rng.uniform(-4, 16, 10_000)), rng.random(10_000)
    found = gamma_law.quantile(chance, shape, 1 / shape)
    np.testing.assert_allclose(stats.gamma.cdf(found, shape), chance, atol=3e-4)


def test_the_lorenz_curve_and_gini_are_those_of_the_new_rows():
    X, y, kind = portfolio("Poisson counts")
    model = jobs.short_tree(kind, max_leaves=2).fit(X, y)
    X, y, _ = (each[:400] for each in portfolio("Poisson counts", 1))
    found, low = model.validate(X, y), model.apply(X) == model.leaves_["value"].idxmin()
    across, up = X["years"][low].sum() / X["years"].sum(), y[low].sum() / y.sum()
    assert found.scores["gini"].tolist() == pytest.approx([across - up, 0])
    expected = np.interp(found.lorenz["share"], [0, across, 1], [0, up, 1])
    np.testing.assert_allclose(found.lorenz["captured"], expected)


def test_sampling_weights_leave_a_nodes_totals_those_of_its_rows():
    X, y, kind = portfolio("Poisson counts")
    weights = np.random.default_rng(1).choice([0.5, 4.5], len(y))
    root = jobs.short_tree(kind).fit(X, y, weights).summary()["short_tree"]["nodes"][0]
    assert root["total"] == pytest.approx(np.average(y, weights=weights) * len(y), rel=1e-3)


def beside_a_model(job, off):
    """The baseline is right, but for the rows where c > 0.8."""
    X = jobs.table(rng := np.random.default_rng(0))
    signal, wrong = 2 * X["a"] - 1, off * (X["c"] > 0.8)
    if job == "classes":  # The event is the first class.
        y = np.where(rng.random(len(X)) < expit(signal + 1.5 * wrong), "bad", "good")
        model = ShortTreeClassifier(baseline="model", event="bad", **QUICK)
        return model, X.assign(model=expit(signal)), y
    model = ShortTreeRegressor(baseline="model", **QUICK)
    if job == "counts":
        y = rng.poisson(np.exp(signal + wrong))
        return model.set_params(leaf="poisson"), X.assign(model=np.exp(signal)), y
    return model, X.assign(model=signal), signal + wrong + rng.normal(size=len(X))


every_job = pytest.mark.parametrize("job", ["numbers", "counts", "classes"])


@every_job
def test_a_right_baseline_has_no_segment_and_the_first_line_says_so(job):
    model, X, y = beside_a_model(job, 0)
    assert model.fit(X, y).summary()["headline"].startswith("No segment")


@every_job
def test_a_wrong_segment_is_corrected_in_a_file_and_a_query(job, tmp_path):
    model, X, y = beside_a_model(job, 1)
    model.fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.splits_["column"].tolist() == ["c"]
    is_classes, leaves = job == "classes", model.apply(X)
    corrected = model.predict_proba(X)[:, 0] if is_classes else model.predict(X)
    rows = pd.DataFrame({"actual": y == "bad" if is_classes else y, "expected": X["model"]})
    by_leaf = rows.assign(corrected=corrected).groupby(leaves)
    by_leaf = by_leaf.sum() if job == "counts" else by_leaf.mean()
    np.testing.assert_allclose(model.leaves_[[*rows]], by_leaf[[*rows]], rtol=1e-4)
    np.testing.assert_allclose(by_leaf["corrected"], by_leaf["actual"], atol=0.005, rtol=1e-3)
    scored = duckdb.from_df(X).query("new", model.tree_.to_query("new")).df()
    np.testing.assert_allclose(scored["probability_bad" if is_classes else "prediction"], corrected)


def test_the_evidence_for_odds_is_near_its_integral(x64):
    model, X, y = beside_a_model("classes", 0.4)
    tree = model.fit(X, y).sizes_["tree"][2]
    leaf, shifts = tree.domain.leaf, np.linspace(-4, 4, 801)[:, None]
    terms = (np.where(y == "bad", -1, 1) * (leaf.shift + at - logit(X["model"])) for at in shifts)
    logs = np.log(expit(np.array(list(terms))))
    logs -= logs[400]
    prior = stats.norm.logpdf(shifts[:, 0]) + np.log(0.01)
    exact = [logsumexp(logs[:, tree.apply(X) == at].sum(axis=1) + prior) for at in (1, 2)]
    np.testing.assert_allclose(leaf.terms(tree.sums[:, :2])[0], exact, rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"baseline": "modle"}, "Did you mean 'model'"),
        ({"baseline": "region"}, "holds labels"),
        ({"leaf": "poisson"}, "is not a count"),
        ({"leaf": "linear"}, "take no baseline"),
    ],
)
def test_a_baseline_that_cannot_serve_is_named(settings, message):
    model, X, y = beside_a_model("numbers", 0)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(X, y)


def test_flags_choose_the_leaf_and_name_its_columns(tmp_path):
    X, y, _ = portfolio("Tweedie losses")
    X.assign(loss=y, month=np.arange(len(y)) % 3).to_csv(tmp_path / "t.csv", index=False)
    words = ["fit", str(tmp_path / "t.csv"), "--target", "loss", "--method", "short", "--json"]
    words += ["--resamples", "0", "--exposure", "years"]
    flags = "--leaf", "tweedie", "--power", "1.3", "--holdout", "0.1", "--periods", "month"
    result = CliRunner().invoke(main, [*words, *flags, "--out", str(tmp_path / "model")])
    assert result.exit_code == 0, result.stderr
    assert {row["period"] for row in json.loads(result.stdout)["validation"]["periods"]} == {*"012"}
    model = load(tmp_path / "model")
    assert model.leaf == {"kind": "tweedie", "exposure": "years", "power": 1.3}
    assert "month" not in model.feature_names_in_
    assert "gamma or tweedie" in CliRunner().invoke(main, words).stderr
