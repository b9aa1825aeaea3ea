"""`bcart fit` and `bcart predict`."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bcart_jax import load
from bcart_jax._cli import main
from scripts.benchmark.cases import REFERENCE_FOLDER
from tests.small_fits import SHORT_FLAGS, assert_same_draws, kyphosis, regressor, steps_table

X, y = steps_table()
TABLE = X.assign(y=y)


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", index=False)


def bcart(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.stderr
    return result


def fit(*arguments, data="table.csv", model=None, fails=False):
    if model is not None:
        with open("model.json", "w") as file:
            json.dump(model, file)
        arguments += "--model", "model.json"
    return bcart(
        "fit", data, *SHORT_FLAGS, "--no-short-tree", "--out", "fit.npz", *arguments, fails=fails
    )


def predict(table, *arguments):
    table.to_csv("new.csv", index=False)
    printed = bcart("predict", "fit.npz", "new.csv", *arguments).stdout
    return pd.read_csv(io.StringIO(printed))


def test_help_imports_nothing_slow():
    script = (
        "import sys; from bcart_jax._cli import main\n"
        "for words in [], ['fit'], ['predict']: main([*words, '--help'], standalone_mode=False)\n"
        "assert not {'jax', 'numpy', 'pandas', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.slow
def test_json_is_one_object_with_the_keys_of_a_reference_answer():
    model = REFERENCE_FOLDER / "kyphosis.model.json"
    result = bcart("fit", "example:kyphosis", "--model", model, "--json", *SHORT_FLAGS[:-1])
    summary = json.loads(result.stdout, parse_constant=pytest.fail)
    keys = "leaves root modal_tree_by_leaves best_fit_by_leaves modal_tree converged"
    assert {*keys.split(), "device", "restarts", "rungs", "steps", "seconds"} <= set(summary)
    assert summary["modal_tree"]["splits"] == {"1": ["Start", 12.5]}
    assert ("log_evidence" in summary) == summary["converged"]
    assert summary["restarts"] == 8
    assert "Sampling: 100%" in result.stderr
    assert "Warning: " in result.stderr


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["table.csv", "semicolons.csv", "table.parquet"])
def test_a_file_gives_the_fit_of_the_dataframe(name):
    TABLE.to_csv("semicolons.csv", sep=";", index=False, encoding="utf-8-sig")
    TABLE.to_parquet("table.parquet")
    assert "x <= 29.5" in fit("--target", "y", data=name).stdout
    assert_same_draws(load("fit.npz"), regressor().fit(X, y))


def test_flags_override_the_model_file():
    model = {"target": "x", "predictors": ["noise", "group"], "max_depth": 1, "steps": 7}
    fit("--target", "y", "--seed", 3, model=model)
    fitted = load("fit.npz")
    assert list(fitted.feature_names_in_) == ["noise", "group"]
    assert (fitted.max_depth, fitted.steps, fitted.seed_) == (1, 2000, 3)


def test_a_column_of_weights_is_no_predictor():
    TABLE.assign(n=np.resize([1, 2], len(X))).to_csv("table.csv", index=False)
    fit("--target", "y", "--weights", "n")
    fitted = load("fit.npz")
    assert (fitted.n_features_in_, sum(fitted.modal_tree_.leaf_sizes)) == (3, 90)


@pytest.mark.slow
def test_the_task_is_printed_with_the_flag_that_changes_it():
    table, labels = kyphosis()
    table.assign(y=(labels == "present") * 1).to_csv("table.csv", index=False)
    notice = fit("--target", "y").stderr
    assert "Task: classification" in notice
    assert "--task regression" in notice
    assert list(predict(table)) == ["prediction", "probability_0", "probability_1"]
    fit("--target", "y", "--task", "regression")
    assert list(predict(table)) == ["prediction"]


def test_rows_without_a_target_are_dropped_on_request():
    TABLE.assign(y=y.mask(y.index == 4).mask(y.index == 9, np.inf)).to_csv("table.csv", index=False)
    refusal = fit("--target", "y", fails=True).stderr
    assert "in 2 rows, first in data row 5" in refusal
    assert "--drop-missing-target" in refusal
    fit("--target", "y", "--drop-missing-target")
    assert sum(load("fit.npz").modal_tree_.leaf_sizes) == len(X) - 2


@pytest.mark.parametrize(
    ("arguments", "model", "message"),
    [
        ([], None, "--target. The table has 'x', 'group', 'noise', 'y'"),
        (["--target", "grup"], None, "Did you mean 'group'"),
        ([], {"target": "y", "predictors": ["nose"]}, "Did you mean 'noise'"),
        ([], {"target": "y", "predictors": ["x", "y"]}, "cannot be among the predictors"),
        ([], {"target": "y", "predictors": "x"}, "must be a list"),
        ([], {"target": "y", "max_dept": 3}, "Did you mean 'max_depth'"),
        ([], {"target": "y", "leaf": {"kind": "normal", "shap": 1}}, "Did you mean 'shape'"),
        ([], ["y"], "must hold one object"),
        (["--model", "table.csv"], None, "not valid JSON"),
        (["--model", "absent.json"], None, "No such file or directory: 'absent.json'"),
        (["--target", "y", "--method", "cort"], None, "Did you mean 'cart'"),
        (["--target", "y", "--method", "cart"], None, "does not apply to --method cart"),
        (["--target", "y", "--out", "absent/fit.npz"], None, "Cannot write 'absent/fit.npz'"),
        (["--target", "y", "--out", "table.csv"], None, "would overwrite"),
        (["--target", "y", "--checkpoint", "."], None, "it is a folder"),
        (["--target", "y", "--resume", "table.csv"], None, "not a bcart_jax file"),
    ],
)
def test_a_mistake_gets_one_message_before_any_sampling(arguments, model, message, monkeypatch):
    monkeypatch.setattr("bcart_jax._estimators.bayesian.fit_posterior", None)
    result = fit(*arguments, model=model, fails=True)
    assert message in result.stderr.splitlines()[-1]
    assert not result.stdout


@pytest.mark.slow
def test_predict_matches_columns_by_name():
    fit("--target", "y")
    fitted, gapped = load("fit.npz"), X.assign(x=np.nan)
    found = predict(TABLE[["y", "noise", "group", "x"]], "--interval", "predictive", "--level", 0.5)
    expected = np.c_[fitted.predict(X), fitted.predict_interval(X, 0.5, "predictive")]
    np.testing.assert_allclose(found[["prediction", "lower", "upper"]], expected)
    found = predict(gapped, "--modal-tree", "--missing-strategy", "stop")
    np.testing.assert_allclose(found["prediction"], fitted.modal_tree_.predict(gapped, "stop"))
    X[["x", "noise"]].to_csv("new.csv", index=False)
    assert "no column 'group'" in bcart("predict", "fit.npz", "new.csv", fails=True).stderr


def test_predicted_labels_stay_text_in_a_spreadsheet():
    table, labels = kyphosis()
    table.assign(y=labels.map({"absent": "=1+1", "present": 'a"b'})).to_csv("t.csv", index=False)
    fit("--target", "y", data="t.csv")
    found = predict(table, "--costs", "[[0,1],[5,0]]", "--interval", "credible")
    expected = np.where(found['probability_a"b'] > 1 / 6, 'a"b', "'=1+1")
    np.testing.assert_array_equal(found["prediction"], expected)
    assert found["probability_=1+1"].between(found["lower_=1+1"], found["upper_=1+1"]).all()


@pytest.mark.slow
def test_an_exposure_scales_the_prediction_and_is_never_split_on():
    years = np.resize([1, 2, 5, 10], len(X))
    X.assign(years=years, y=years * np.where(X["x"] < 30, 2, 8)).to_csv("table.csv", index=False)
    leaf = {"kind": "poisson", "exposure": "years"}
    fit("--sampler", "exact", model={"target": "y", "predictors": ["x"], "leaf": leaf})
    assert load("fit.npz").feature_importances_.tolist() == pytest.approx([1, 0])
    found = predict(pd.DataFrame({"x": [10, 10, 50], "years": [1, 100, 1]}))
    np.testing.assert_allclose(found["prediction"], [2, 200, 8], rtol=0.1)


@pytest.mark.slow
def test_an_event_column_is_needed_only_in_training():
    times = np.where(X["x"] < 30, 1, 20) * np.resize([0.5, 1, 1.5], len(X))
    X.assign(died=X.index % 4 > 0, y=times).to_csv("table.csv", index=False)
    leaf = {"kind": "survival", "event": "died"}
    fit("--sampler", "exact", model={"target": "y", "predictors": ["x"], "leaf": leaf})
    assert load("fit.npz").feature_importances_.tolist() == pytest.approx([1, 0])
    early, late = predict(pd.DataFrame({"x": [10, 50]}))["prediction"]
    assert 3 * early < late


@pytest.mark.slow
@pytest.mark.parametrize("earlier", ["fit.npz", "run.npz"])
def test_a_saved_model_or_a_checkpoint_is_run_longer(earlier):
    fit("--target", "y")
    unbroken = load("fit.npz")
    fit("--target", "y", "--steps", 700, "--checkpoint", "run.npz")
    fit("--target", "y", "--resume", earlier)
    assert_same_draws(load("fit.npz"), unbroken)
    assert "seed 0" in fit("--target", "y", "--resume", earlier, "--seed", 1, fails=True).stderr


@pytest.mark.slow
@pytest.mark.parametrize("earlier", ["fit.npz", "run.npz"])
def test_resume_needs_no_flag_of_the_first_run(earlier):
    X.assign(y=y, w=np.resize([1, 2], len(X)), spare=0).to_csv("table.csv", index=False)
    model = {"target": "y", "weights": "w", "predictors": list(X), "prior": "depth"}
    fit("--seed", 5, model=model)
    unbroken = load("fit.npz")
    fit("--seed", 5, "--steps", 700, "--checkpoint", "run.npz", model=model)
    fit("--resume", earlier)
    assert_same_draws(load("fit.npz"), unbroken)
    refused = fit("--resume", earlier, model={"prior": "poisson"}, fails=True)
    assert "other prior" in refused.stderr
