"""The short tree's estimators, and what they say about how far the tree holds."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from bcart_jax import ShortTreeClassifier, ShortTreeRegressor, load, plots
from bcart_jax._cli import main
from bcart_jax._present.posterior import rivals_of
from tests.small_fits import SHORT_FLAGS, assert_same_objects, regressor, steps_table, unconverged

pytestmark = unconverged


def planted(rows, seed=0):
    """`charge` is a twin of `minutes`. y rises with it, with a missing `age`, and a little in b."""
    rng = np.random.default_rng(seed)
    minutes, gap = rng.uniform(0, 100, rows), rng.random(rows) < 0.3
    X = pd.DataFrame({"minutes": minutes, "charge": (-0.17 * minutes).round(2)})
    X["age"] = np.where(gap, np.nan, rng.integers(20, 60, rows))
    X["group"] = rng.choice(["a", "b", "c"], rows)
    mean = np.where(minutes > 60, 4.0, np.where(gap, 2.0, 0.3 * (X["group"] == "b")))
    return X, mean + rng.normal(size=rows), mean


@pytest.fixture(scope="module")
def short():
    return ShortTreeRegressor(max_leaves=5, random_state=0).fit(*planted(600)[:2])


@parametrize_with_checks(
    [kind(max_leaves=4, resamples=2) for kind in (ShortTreeRegressor, ShortTreeClassifier)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_true_splits_are_stable_and_twins_count_as_one(short):
    splits = short.splits_.set_index("column")
    root = short.splits_.loc[0]
    assert {root["column"], *root["twins"]} == {"minutes", "charge"}
    assert root["stability"] == 1
    cut = 60 if root["column"] == "minutes" else -10.2
    assert root["cut_lower"] <= root["cut_upper"] == pytest.approx(cut, rel=0.01)
    missing = splits.loc["age"]
    assert missing["rule"] == "age is not missing" and missing["stability"] > 0.95
    assert missing[["cut_lower", "cut_upper"]].isna().all() and missing["twins"] == ()


def test_the_tables_describe_the_tree(short):
    X, y, _ = planted(600)
    leaves, sizes = short.leaves_, short.sizes_
    np.testing.assert_allclose(leaves["value"][short.apply(X)], short.predict(X))
    assert leaves["rows"].to_dict() == pd.Series(short.apply(X)).value_counts().to_dict()
    assert [tree.n_leaves for tree in sizes["tree"]] == sizes.index.tolist() == [1, 2, 3, 4, 5]
    assert sizes["loss"][1] == pytest.approx(len(y) * y.var())
    assert sizes["loss"].is_monotonic_decreasing and (sizes["held_out_loss"] > sizes["loss"]).all()
    # The noise has a variance of 1, so its squares have a standard deviation of root 2.
    assert sizes["error"][3] == pytest.approx(np.sqrt(2 * len(y)), rel=0.25)
    assert abs(sizes["held_out_loss"][3] - len(y)) < 3 * sizes["error"][3]


def test_rivals_differ_and_only_their_new_splits_are_marked(short):
    rivals = short.rivals_
    assert rivals["share"].is_monotonic_decreasing and 0 < rivals["share"].sum() < 1
    assert rivals["difference"].str.contains("adds").any()
    assert not rivals["difference"].str.contains("is not missing").any()
    first, second = plots.rivals(short, 2)
    marks = [sum(box.get_linewidth() > 1 for box in ax.patches) for ax in (first, second)]
    added = [len(rival.added) for rival in short._result_.rivals]
    assert marks == [0, added[0]] and max(added) > 0
    assert "100%" in [text.get_text() for text in plots.tree(short).texts]


def test_noise_has_no_stable_split():
    """The fewest errors always take splits, where the default would make none to judge."""
    for seed in range(2):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(150, 6)), rng.integers(2, size=150)
        found = ShortTreeClassifier(loss="error", resamples=30, random_state=0, max_leaves=4)
        stability = found.fit(X, y).splits_["stability"]
        assert len(stability) == 3 and stability.max() < 0.7


def test_splits_on_one_column_come_in_one_order():
    x = np.arange(200.0)[:, None]
    found = ShortTreeRegressor(resamples=10, random_state=0).fit(
        x, np.digitize(x[:, 0], [9, 90, 190])
    )
    assert found.splits_["rule"].tolist() == ["x0 <= 89.5", "x0 <= 8.5", "x0 <= 189.5"]


def test_weights_are_repeats_and_the_order_of_the_rows_is_nothing():
    X, y, _ = planted(80)
    weights = np.random.default_rng(0).integers(4, size=len(y))
    rows = np.random.default_rng(1).permutation(np.arange(len(y)).repeat(weights))
    settings = {"max_leaves": 4, "resamples": 10, "random_state": 0}
    weighted = ShortTreeClassifier(**settings).fit(X, y > 2, weights)
    repeated = ShortTreeClassifier(**settings).fit(X.iloc[rows], y[rows] > 2)
    assert weighted.summary()["short_tree"] == repeated.summary()["short_tree"]


def test_a_saved_model_is_whole(short, tmp_path):
    short.save(tmp_path / "short.npz")
    loaded = load(tmp_path / "short.npz")
    assert_same_objects(*([each.splits_, each.leaves_, each.summary()] for each in (loaded, short)))


@pytest.mark.parametrize("kind", ["linear", "poisson", "survival", "glm", "gp"])
def test_every_leaf_model_finds_its_split(kind):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"side": np.arange(100) % 2, "x": rng.integers(1, 9, 100), "seen": 1})
    sign = 2 * X["side"] - 1
    y, settings = {
        "linear": (sign * (X["x"] - 4.5) + rng.normal(size=100), {"columns": ["x"]}),
        "gp": (sign * np.sin(X["x"]) + rng.normal(0, 0.1, 100), {"columns": ["x"]}),
        "glm": (rng.poisson(np.exp(2 + sign * (X["x"] - 4.5) / 3)), {"columns": ["x"]}),
        "poisson": (rng.poisson(X["x"] * (2 + sign)), {"exposure": "x"}),
        "survival": (rng.exponential(4.0**sign), {"event": "seen", "intervals": 1}),
    }[kind]
    leaf = {"kind": kind, **settings} | ({"family": "poisson"} if kind == "glm" else {})
    found = ShortTreeRegressor(max_leaves=2, leaf=leaf, resamples=6, random_state=0).fit(X, y)
    assert found.splits_[["column", "stability"]].values.tolist() == [["side", 1]]
    assert found.leaves_.eval("lower < value < upper").all()
    loss, held_out = found.sizes_["loss"], found.sizes_["held_out_loss"]
    assert held_out[2] < held_out[1] == pytest.approx(loss[1], rel=0.3)


def test_a_time_limit_leaves_a_tree_and_a_warning():
    with pytest.warns(ConvergenceWarning, match="stopped at the time limit"):
        found = ShortTreeRegressor(max_time=1e-9).fit(*planted(600)[:2])
    assert found.tree_.n_leaves >= 3 and found.splits_["stability"].isna().all()
    assert "time limit" in found._describe() and "time limit" in found._repr_html_()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_leaves": 33}, "from 1 to 32"),
        ({"resamples": -1}, "resamples must be"),
        ({"loss": "eror"}, "Unknown loss"),
        ({"loss": "error", "leaf": "glm"}, "needs categorical leaves"),
        ({"device": "tpu"}, "Unknown device"),
    ],
)
def test_bad_settings_are_refused(settings, words):
    X, y = steps_table()
    with pytest.raises(ValueError, match=words):
        ShortTreeClassifier(**settings).fit(X, y > 5)


def test_a_bayesian_model_gives_the_same_short_tree_and_rivals_that_differ():
    X, y = steps_table()
    model = regressor().fit(X, y)
    direct = ShortTreeRegressor(max_leaves=5, resamples=10, random_state=0).fit(X, y)
    assert model.short_tree(5, resamples=10).summary() == direct.summary()
    assert model._repr_html_().index("Short tree") < model._repr_html_().index("posterior")
    rivals = rivals_of(model.posterior_, 5)
    assert rivals and all(change.moved > 0.02 for _, change in rivals)
    assert max(tree.probability for tree, _ in rivals) <= model.modal_tree_.probability


def test_twins_share_their_support_in_the_posterior():
    X, y = steps_table()
    support = regressor().fit(X.assign(noise=-X["x"]), y).posterior_.split_support()
    on_x = support[support["column"] != "group"]
    assert on_x["support"].min() > 0.95


def test_the_command_line_leads_with_the_short_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = steps_table()
    X.assign(y=y, leak=y).to_csv("table.csv", index=False)

    def fit(*flags):
        common = ["fit", "table.csv", "--target", "y", "--resamples", "10", "--max-leaves", "4"]
        return CliRunner().invoke(main, [*common, *flags], catch_exceptions=False)

    both = fit(*SHORT_FLAGS, "--drop", "leak", "--out", "fit.npz")
    assert both.stdout.startswith("Short tree for y: 4 leaves, settled")
    assert "under the model" in both.stdout and "Raise" not in both.output
    kept = [flag for name in X for flag in ("--predictor", name)]
    alone = json.loads(fit("--method", "short", "--json", *kept).stdout)
    assert alone["short_tree"] == load("fit.npz").summary()["short_tree"]
    assert alone["short_tree"]["splits"][0]["stability"] == 1
    shallow = fit("--method", "short", "--json", "--max-depth", "1", "--min-samples-leaf", "30")
    assert json.loads(shallow.stdout)["short_tree"]["tree"]["leaf_sizes"] == [30, 30]
    assert "leak" in fit("--drop", "leek").stderr
