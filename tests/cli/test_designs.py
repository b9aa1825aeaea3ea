"""Weights, groups, strata and held-out rows on the command line."""

import json

import numpy as np
import pandas as pd
import pytest

from bcart_jax import load
from bcart_jax._cli.held_out import hold_out
from bcart_jax._cli.training_input import TrainingInput
from tests.cli.test_cli import bcart
from tests.estimators.test_sampling_designs import LABELS, WEIGHTS, X, y

DAYS = pd.date_range("2024-01-01", periods=100).strftime("%Y-%m-%d").repeat(8)[::-1]
TABLE = X.assign(y=y, w=WEIGHTS.round(), school=LABELS["groups"], region=LABELS["strata"], day=DAYS)
FIT = "fit table.csv --target y --max-leaves 2 --resamples 5 --out fit.npz"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


@pytest.mark.slow
def test_groups_give_the_short_tree_alone_and_are_held_out_whole():
    flags = "--weights w --weight-kind sampling --groups school --strata region --drop day"
    result = bcart(*f"{FIT} {flags} --holdout 0.25 --json".split())
    summary = json.loads(result.stdout)
    assert "Holding out 10 of 40 groups" in result.stderr
    assert (summary["method"], summary["validation"]["rows"]) == ("short", 200)
    assert "So this fit gives the short tree alone" in summary["notices"][0]
    assert "30 groups in 5 strata" in summary["notices"][2]
    assert list(load("fit.npz").feature_names_in_) == ["a", "b"]


@pytest.mark.slow
def test_the_latest_rows_are_held_out():
    result = bcart(*f"{FIT} --method short --holdout-latest day".split())
    assert "Holding out 160 of 800 rows, the latest by 'day'" in result.stderr
    model = load("fit.npz")
    assert "day" not in model.feature_names_in_
    leaves = model.validation_.leaves
    assert leaves["new"] @ leaves["new_rows"] / 160 == pytest.approx(y[:160].mean())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--weights w", "--weight-kind sampling"),
        ("--groups school --no-short-tree", "leave out --no-short-tree"),
        ("--groups school --method cart", "--groups does not apply to --method cart"),
        ("--groups school --predictor school", "never split on"),
        ("--groups scool", "Did you mean 'school'"),
    ],
)
def test_flags_that_cannot_be_followed_are_refused(flags, message):
    assert message in bcart("fit", "table.csv", "--target", "y", *flags.split(), fails=True).stderr


def held(table, weights=None):
    by_row = {} if weights is None else {"weights": table[weights]}
    whole = TrainingInput(table[["a", "b"]], table["y"], by_row, "classification", [])
    return hold_out(whole, 0.25, {"random_state": 0})


def test_a_table_of_counts_is_held_out_as_its_expanded_rows_are():
    expanded = (TABLE[["a", "b", "y"]] > 0.5).astype(int)
    counts = expanded.value_counts().reset_index(name="n")
    for of_counts, of_rows in zip(held(counts, "n"), held(expanded), strict=True):
        lines = of_counts.X.assign(y=of_counts.y).itertuples(index=False, name=None)
        found = dict(zip(lines, of_counts.weights, strict=True))
        assert found == of_rows.X.assign(y=of_rows.y).value_counts().to_dict()
    assert sum(found.values()) == 200


def test_copies_are_never_on_both_sides():
    table = X.assign(y=y > 3).iloc[np.arange(800).repeat(np.where(y > 3, 10, 1))]
    fitted, rest = held(table.reset_index(drop=True))
    assert not set(fitted.X["a"]) & set(rest.X["a"])
    assert rest.X["a"].nunique() == 200
