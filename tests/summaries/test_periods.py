"""Each leaf by period, and which have moved."""

import numpy as np
import pandas as pd
import pytest

from bcart_jax import ShortTreeRegressor, load, plots
from bcart_jax._data.periods import read_periods
from scripts.benchmark import jobs


def months(seed, rows=1200):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.integers(2, size=rows), "month": np.arange(rows) % 4 + 1})
    return X, 5.0 * X["x"] + rng.normal(size=rows)


def test_a_moved_value_and_a_moved_share_are_told_apart_and_saved(tmp_path):
    X, y = months(0)
    ShortTreeRegressor(resamples=0, random_state=0).fit(X[["x"]], y).save(tmp_path / "model")
    model, (X, y) = load(tmp_path / "model"), months(1)
    y += (X["month"] == 4) & (X["x"] == 1)
    kept = (X["month"] != 2) | (X["x"] == 0) | (X.index < 300)
    table = model.validate(X[kept], y[kept], periods="month").periods.set_index(["period", "node"])
    assert table.query("value_moved").index.tolist() == [("4", 2)]
    assert table.query("share_moved").index.tolist() == [("2", 1), ("2", 2)]
    np.testing.assert_allclose(table["value"], y[kept].groupby([X["month"], X["x"]]).mean())
    model.save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert "The first change is in 2" in " ".join(str(model.validation_).split())
    assert "the value moved in 1 leaf, first in 4" in model.summary()["trust"]
    assert len(plots.periods(model)) == 2


@pytest.mark.slow
def test_alarms_are_rare_for_every_job_and_a_change_is_seen():
    table = pd.DataFrame(jobs.periods(1))
    assert table.filter(like="Alarms").mean(axis=None) <= 0.2
    assert table["A change is seen"].mean() >= 0.6


def test_a_briefly_followed_period_has_the_mean_time_that_its_events_imply():
    def lives(seed, followed):
        life = np.random.default_rng(seed).exponential(1, 3000)
        return pd.DataFrame({"x": 0.0, "died": life < followed}), np.minimum(life, followed)

    leaf, late = {"kind": "survival", "event": "died"}, np.arange(3000) % 2
    X, y = lives(0, 4)
    X["x"] = late
    model = ShortTreeRegressor(leaf=leaf, max_leaves=1, resamples=0).fit(X, y)
    table = model.validate(*lives(1, np.where(late, 0.5, 4)), periods=late).periods
    np.testing.assert_allclose(table["value"], 1 - np.exp(-4), rtol=0.12)
    assert not table["value_moved"].any()


@pytest.mark.parametrize(
    ("given", "names"),
    [
        ([2021.0, 2020.0], ["2020", "2021"]),
        (["Jan", "Feb"], ["Jan", "Feb"]),
        (["Q1 2021", "Q4 2020"], ["Q4 2020", "Q1 2021"]),
        (["week 10", "week 9"], ["week 9", "week 10"]),
        (pd.date_range("2020-01-01", "2021-12-31")[::3], ["2020-01", "2020-02"]),
    ],
)
def test_periods_come_in_their_order(given, names):
    assert read_periods(given, np.ones(len(given), bool)).names[:2] == names


def test_a_missing_period_is_named():
    with pytest.raises(ValueError, match="periods is missing"):
        read_periods([1, None], np.ones(2, bool))
