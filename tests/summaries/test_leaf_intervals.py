"""Leaves' intervals and splits' p-values, which allow for the search, the skew and the design."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor
from bcart_jax._search.short.differences import SplitTests
from bcart_jax._search.short.intervals import _share_of_luck

FORCED = {"loss": "posterior", "prior": {"rate": 1e9}, "max_leaves": 3, "random_state": 0}


def columns(rows, rng):
    return pd.DataFrame(rng.integers(30, size=(rows, 3)), columns=list("abc"))


def test_the_one_split_that_a_table_offers_has_the_p_value_of_a_plain_test():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"side": np.arange(400) % 2})
    y, settings = rng.normal(0.25 * X["side"]), {"top_splits": "side <= 0.5", "resamples": 0}
    found = ShortTreeRegressor(**settings).fit(X, y).splits_["p_value"].item()
    assert found == pytest.approx(stats.ttest_ind(y[::2], y[1::2]).pvalue, rel=0.05)
    found = ShortTreeClassifier(**settings).fit(X, y > 0).splits_["p_value"].item()
    table = pd.crosstab(X["side"], y > 0)
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood").pvalue
    assert found == pytest.approx(expected, rel=0.05)


def test_a_split_of_whole_groups_is_tested_as_their_means_are():
    rng, groups = np.random.default_rng(1), np.arange(30).repeat(10)
    X = pd.DataFrame({"side": groups % 2})
    y = (0.6 * (np.arange(30) % 2) + rng.normal(size=30))[groups] + rng.normal(size=300)
    model = ShortTreeRegressor(top_splits="side <= 0.5", resamples=0).fit(X, y, groups=groups)
    means = y.reshape(30, 10).mean(axis=1)
    expected = stats.ttest_ind(means[::2], means[1::2]).pvalue
    assert model.splits_["p_value"].item() == pytest.approx(-np.expm1(-expected), rel=0.25)
    np.testing.assert_allclose(model.leaves_["error"][1], stats.sem(means[::2]), rtol=0.03)


def test_the_share_of_luck_gives_a_truncated_normals_bound():
    scores, threshold = np.array([4.1, 5.0, 5.5, 9.0]), 4.0
    shares = _share_of_luck(SplitTests(0 * scores, scores, np.full(4, threshold)))
    bounds = scores * (1 - shares) - stats.norm.ppf(0.95)
    tails = stats.norm.sf(scores - bounds) / stats.norm.sf(threshold - bounds)
    np.testing.assert_allclose(tails[1:], 0.05, atol=1e-3)
    assert shares[0] == 1


@pytest.mark.slow
def test_leaves_that_were_chosen_from_skewed_noise_are_covered_and_do_not_differ():
    leaves, splits = [], []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        model = ShortTreeRegressor(**FORCED, resamples=0)
        model.fit(columns(150, rng), rng.exponential(size=150))
        leaves.append(model.leaves_), splits.append(model.splits_)
    leaves, splits = pd.concat(leaves), pd.concat(splits)
    assert leaves.eval("lower <= 1 <= upper").mean() > 0.88 and leaves["lower"].min() >= 0
    assert leaves.eval("abs(observed - 1) < 1.645 * error").mean() < 0.7
    assert splits["differs"].mean() < 0.1


def test_a_leaf_with_no_claims_may_still_have_some():
    X = pd.DataFrame({"a": np.arange(400) % 2})
    rng = np.random.default_rng(0)
    y = X["a"] * (rng.random(400) < 0.4) * rng.gamma(2, 500, 400)
    none = ShortTreeRegressor(resamples=0).fit(X, y).leaves_.iloc[0]
    assert none["observed"] == none["lower"] == 0
    assert 2 * 1000 / 200 < none["upper"] < 10 * 1000 / 200  # a few claims of the usual size


def test_fixed_splits_earn_no_gain_and_sizes_have_paired_errors():
    rng = np.random.default_rng(0)
    X, noise = columns(200, rng), rng.normal(size=200)
    splits = ShortTreeRegressor(**FORCED, resamples=0).fit(X, noise).tree_.summary()["splits"]
    fixed = ShortTreeRegressor(top_splits=splits, max_leaves=3, resamples=1).fit(X, noise)
    assert (fixed.sizes_["held_out_loss"] >= fixed.sizes_["held_out_loss"][1]).all()
    assert "only new ones can show a gain" in fixed.summary()["trust"]

    y = rng.standard_t(3, 200) + 1.5 * (X["a"] > 14)
    sizes = ShortTreeRegressor(max_leaves=3, resamples=1, random_state=0).fit(X, y).sizes_
    np.testing.assert_allclose(sizes["behind"], sizes.eval("held_out_loss - held_out_loss.min()"))
    assert 2 * sizes["behind_error"][1] < sizes["behind"][1]
    assert sizes["behind_error"][1] < sizes["error"][1] / 1.5


def test_groups_widen_the_errors_of_sizes_and_of_totals():
    rng, groups = np.random.default_rng(0), np.arange(40).repeat(15)
    X = columns(600, rng)
    y = 5.0 * (X["a"] > 14) + rng.normal(size=40)[groups] + rng.normal(0, 0.3, 600)
    model = ShortTreeRegressor(max_leaves=2, resamples=1, random_state=0)
    apart = model.fit(X, y).sizes_["error"][2]
    assert model.fit(X, y, groups=groups).sizes_["error"][2] > 2 * apart
    residuals = (y - model.predict(X)).groupby(groups).mean()
    assert model.predict_draws(X).mean(axis=1).std() == pytest.approx(residuals.sem(), rel=0.2)
