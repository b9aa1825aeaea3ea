"""`bcart edit`."""

import json

import pytest
from click.testing import CliRunner

from bcart_jax import load
from bcart_jax._cli import main
from tests.search.test_editor import table


def bcart(*words, fails=False):
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.stderr
    return result.stderr if fails else result.stdout


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["old.csv", "new.csv"]):
        X, y = table(seed)
        X.assign(y=y, school=X.index % 90).to_csv(name, index=False)
    design = "--groups", "school", "--holdout", "0.2", "--resamples", "6", "--max-leaves", "4"
    bcart("fit", "old.csv", "--target", "y", "--method", "short", *design, "--out", "fit.npz")


@pytest.mark.slow
def test_steps_are_made_in_order_on_the_rows_of_the_fit_and_replayed_on_others():
    steps = "--split", "6: noise <= 0.5", "--prune", "1", "--competitors", "1", "--split", "1"
    text = bcart("edit", "fit.npz", "old.csv", *steps, "--undo", "--out", "edited.npz")
    edited = load("edited.npz")
    assert edited.edits_["action"].tolist() == ["split", "prune"] and edited.validation_
    assert "What could stand at node 1" in text and "do not support" in text
    replay = "edit", "fit.npz", "new.csv", "--replay", "edited.npz", "--json"
    found = json.loads(bcart(*replay))["short_tree"]
    assert [split["column"] for split in found["splits"]] == ["age", "region", "noise"]
    assert [edit["action"] for edit in found["edits"]] == ["split", "prune"]


def test_mistakes_are_named():
    for words, message in [
        (["new.csv"], "not the training rows"),
        (["old.csv", "--out", "fit.npz"], "would overwrite the model"),
        (["old.csv", "--replace", "age"], '"3: age"'),
        (["old.csv", "--prune", "2"], "--prune: Node 2 is a leaf"),
        (["old.csv", "--replay", "fit.npz"], "no edits to replay"),
    ]:
        assert message in bcart("edit", "fit.npz", *words, fails=True)
