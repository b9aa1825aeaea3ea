"""A model that keeps no rows keeps no value that it does not need, and is written in one step."""

import json
import os
import re

import numpy as np
import pandas as pd
import pytest

from bcart_jax import EffectTree, ShortTreeRegressor, load
from bcart_jax._io.files import replacing
from bcart_jax.methods import CARTRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "x": RNG.normal(size=600),
        "patient": [f"Name{number}" for number in RNG.integers(0, 200, 600)],
        "ward": RNG.choice(["east", "west", "north"], 600),
        "seen": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 900, 600), "D"),
        "pay": RNG.lognormal(10, size=600),
    }
)
Y = 5 * (X["x"] > 0) + 3 * (X["ward"] == "west") + RNG.normal(size=600)
NAMED = pd.DataFrame({"x": X["x"] > 0, "patient": X["patient"]})


def saved(model, path):
    model.save(path := path / "model.npz")
    return load(path), np.load(path)["bcart_jax"].tobytes().decode()


@pytest.fixture(scope="module")
def short():
    return ShortTreeRegressor(resamples=10, random_state=0).fit(NAMED, Y)


def test_names_that_only_larger_trees_split_on_are_withheld(short, tmp_path):
    larger = next(size for size, tree in short.sizes_["tree"].items() if "Name" in str(tree))
    loaded, text = saved(short, tmp_path)
    assert not re.search(r"Name\d", text)
    assert (loaded.predict(NAMED) == short.predict(NAMED)).all()
    assert loaded.tree_.to_sql() == short.tree_.to_sql()
    pd.testing.assert_frame_equal(loaded.splits_, short.splits_)
    for use in lambda tree: tree.predict(NAMED), lambda tree: tree.to_sql():
        with pytest.raises(ValueError, match="'patient', whose levels the file left out"):
            use(loaded.sizes_["tree"][larger])
    own = {1: "patient in {Name1, Name2, Name3, Name4, Name5, Name6, Name7}", 3: "x = true"}
    scores = (model.score_tree(own, NAMED, Y).comparison for model in (loaded, short))
    pd.testing.assert_frame_equal(*scores)


def test_only_the_cuts_that_are_shown_are_kept(tmp_path):
    table = X.drop(columns="patient")
    model = ShortTreeRegressor(resamples=10, random_state=0).fit(table, Y)
    loaded, _ = saved(model, tmp_path)
    assert json.dumps(loaded.summary()) == json.dumps(model.summary())
    for ours, theirs in zip(loaded.sizes_["tree"], model.sizes_["tree"], strict=True):
        assert (ours.apply(table) == theirs.apply(table)).all()
    assert sum(len(column.edges) for column in loaded.schema_.columns) < 60


@pytest.mark.slow
def test_effect_trees_and_classic_methods_withhold_too(tmp_path):
    trial = X.assign(arm=np.arange(600) % 2)
    for model, table, y in (
        (EffectTree(treatment="arm", resamples=0, random_state=0), trial, Y * trial["arm"]),
        (CARTRegressor(random_state=0), X, Y),
    ):
        loaded, text = saved(model.fit(table, y), tmp_path)
        assert "patient" not in str(model.tree_) and not re.search(r"Name\d", text)
        assert (loaded.predict(table) == model.predict(table)).all()


def test_a_failed_report_leaves_the_earlier_one(short, tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "report.html").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"Cannot write '.*report.html': No space"):
        short.report(path, sections=["leaves"])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_private_file_stays_private(tmp_path):
    (path := tmp_path / "file").touch(0o600)
    with replacing(path) as file:
        file.write(b"new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
