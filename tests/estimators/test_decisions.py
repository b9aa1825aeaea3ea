"""The event, costs and class weights: in trees, predictions, exports and files."""

import json

import duckdb
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from scipy import stats
from sklearn.base import clone

from bcart_jax import ShortTreeClassifier, load
from bcart_jax._data import prepare
from bcart_jax._model.problem import make_problem
from bcart_jax._present.plots.tree_drawing import leaf_colours
from tests.grown import cut, random_splits, tree_of
from tests.small_fits import classifier, kyphosis, unconverged

pytestmark = unconverged


def loans(rows=600, seed=0):
    """2% go bad, but 12% past a debt of 5, and 35% of those if they rent."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"debt": rng.integers(10, size=rows), "rents": rng.integers(2, size=rows)})
    chance = np.where(X["debt"] > 5, np.where(X["rents"], 0.35, 0.12), 0.02)
    return X, pd.Series(np.where(rng.random(rows) < chance, "bad", "good"), name="loan")


def short(**settings):
    return ShortTreeClassifier(**{"max_leaves": 3, "resamples": 0, "random_state": 0} | settings)


def given_tree(X, y, splits, **settings):
    data = prepare(X, y, "classification").with_decision(settings)
    return tree_of(make_problem(data, leaf=settings.get("leaf")), splits)


X, y = loans()
TRUE_SPLITS = {1: cut(0, 5), 3: cut(1, 0)}


def test_every_node_shows_the_rarer_class_on_one_colour_scale():
    tree = given_tree(X, y, TRUE_SPLITS)
    paths = tree.decision_path(X).toarray().astype(bool)
    rates = [(y[rows] == "bad").mean() for rows in paths.T]
    assert {node.prediction for node in tree.nodes} == {"good"}
    assert [node.rate for node in tree.nodes] == pytest.approx(rates)
    for rate, line in zip(rates, str(tree).splitlines(), strict=True):
        assert f"{rate:.1%} bad" in line and f"{rate:.1%} bad" in tree.to_dot()
    exported = json.loads(tree.to_json())
    assert (exported["event"], exported["root"]["rate"]) == ("bad", rates[0])
    darkness = [-sum(to_rgb(colour)) for colour in leaf_colours(tree)]
    assert np.argsort(darkness).tolist() == np.argsort(rates).tolist()
    assert given_tree(X, y, TRUE_SPLITS, event="good").nodes[0].rate == pytest.approx(1 - rates[0])


@pytest.mark.parametrize(
    ("labels", "event", "words"),
    [((1, 0), None, "loan"), (("no", "yes"), None, "loan = no"), ((7, 3), "7", "loan = 7")],
)
def test_a_label_that_says_little_is_shown_with_the_targets_name(labels, event, words):
    tree = given_tree(X, y.map(dict(zip(("bad", "good"), labels, strict=True))), {}, event=event)
    assert str(tree).endswith(f"% {words}]")


def test_the_leaf_table_counts_the_rows_whatever_the_class_weights():
    for settings in {}, {"class_weight": "balanced"}:
        tree = given_tree(X, y, TRUE_SPLITS, leaf={"concentration": 0.5}, **settings)
        table, groups = tree.leaf_table(), (y == "bad").groupby(tree.apply(X))
        assert table["rule"].tolist()[1] == "debt > 5.5 and rents <= 0.5"
        counted = np.column_stack([groups.size(), groups.sum(), groups.mean()])
        np.testing.assert_allclose(table[["rows", "events", "rate"]], counted)
        np.testing.assert_allclose(table["lift"], groups.mean() / (y == "bad").mean())
        jeffreys = stats.beta(groups.sum() + 0.5, groups.size() - groups.sum() + 0.5)
        np.testing.assert_allclose(table[["lower", "upper"]].T, jeffreys.interval(0.9))
        assert tree.leaf_sizes == groups.size().tolist()


def test_a_rule_names_each_column_once_and_picks_out_its_leafs_rows():
    rng = np.random.default_rng(0)
    gapped = X.mask(rng.random(X.shape) < 0.2)
    problem = make_problem(prepare(gapped, y, "classification"))
    for _ in range(10):
        tree = tree_of(problem, random_splits(problem, 9, rng))
        for node, rule in tree.leaf_table()["rule"].items():
            parts = [part.strip("()") for part in rule.split(" and ")]
            holds = np.ones(len(X), bool)
            for part in parts:
                name = "debt" if "debt" in part else "rents"
                test = part.replace("is not missing", f"== {name}").replace(
                    "is missing", f"!= {name}"
                )
                holds &= gapped.eval(test.replace("or missing", f"or {name} != {name}"))
            assert len(parts) <= 2 and (holds == (tree.apply(gapped) == node)).all()


def test_more_classes_have_an_event_only_if_it_is_named():
    three = y.mask(X["debt"] == 0, "early")
    with pytest.raises(ValueError, match="Name the class"):
        given_tree(X, three, TRUE_SPLITS).leaf_table()
    table = short(event="early", resamples=5).fit(X, three).leaf_table()
    assert table["events"].sum() == (three == "early").sum()
    assert ((table["lower"] <= table["rate"]) & (table["rate"] <= table["upper"])).all()


@pytest.mark.parametrize(
    "costs",
    [
        {"bad": 10},
        [[0, 10], [1, 0]],
        pd.DataFrame({"good": [0, 10], "bad": [1, 0]}, ["good", "bad"]),
    ],
)
def test_costs_decide_the_labels_in_predict_and_in_every_export(costs, tmp_path):
    short(costs=costs).fit(X, y).save(tmp_path / "model")
    model = load(tmp_path / "model")
    tree, expected = model.tree_, np.where(model.predict_proba(X)[:, 0] > 1 / 11, "bad", "good")
    leaves = tree.apply(X)
    assert 0 < (expected == "bad").mean() < 1 and set(model.predict(X, costs={})) == {"good"}
    assert (model.predict(X) == expected).all() and (tree.predict(X) == expected).all()
    assert (duckdb.sql(f"SELECT {tree.to_sql()} AS y FROM X").df()["y"] == expected).all()
    assert (model.leaf_table()["prediction"][leaves] == expected).all()
    assert ": bad (" in str(tree) and 'label="bad (' in tree.to_dot()
    assert '"prediction": "bad"' in tree.to_json()
    assert '"prediction": "bad"' not in tree.with_costs(None).to_json()


def test_the_error_loss_finds_the_tree_of_least_cost():
    def cost(labels):
        return np.where(y == "bad", 7.3, 1)[labels != y].sum()

    splits = [cut(0, at) for at in range(9)] + [cut(1, 0)]
    listed = [{1: a, side: b} for a in splits for b in splits for side in (2, 3)]
    problem = make_problem(prepare(X, y, "classification").with_decision({"costs": {"bad": 7.3}}))
    trees = [tree_of(problem, each) for each in listed]
    least = min(cost(tree.predict(X)) for tree in trees if min(tree.leaf_sizes) >= 5)
    model = short(loss="error", costs={"bad": 7.3}).fit(X, y)
    assert cost(model.predict(X)) == pytest.approx(least) == model.sizes_["loss"].min()
    assert least < cost(short(loss="error").fit(X, y).predict(X))


def test_a_class_weight_is_a_sample_weight_that_does_not_count_as_repeats():
    by_class = short(class_weight={"bad": 9}, resamples=20).fit(X, y)
    by_row = short(resamples=20, weight_kind="sampling").fit(X, y, np.where(y == "bad", 9, 1))
    np.testing.assert_allclose(by_class.predict_proba(X), by_row.predict_proba(X), rtol=1e-3)
    table = by_class.leaf_table()
    assert table["events"].sum() == (y == "bad").sum()
    binomial = 2 * 1.645 * np.sqrt(table["rate"] * (1 - table["rate"]) / table["rows"])
    assert ((table["upper"] - table["lower"]) / binomial).between(0.8, 1.8).all()


@pytest.mark.slow
def test_a_bayesian_model_hands_them_to_its_trees_its_file_and_its_resumed_run(tmp_path):
    X, y = kyphosis()
    settings = {"event": "absent", "costs": {"present": 9}, "class_weight": {"present": 2}}
    classifier(**settings).fit(X, y).save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    resumed = classifier(steps=2048).fit(X, y, resume=tmp_path / "model")
    assert clone(loaded).get_params().items() >= settings.items()
    for model in loaded, resumed, loaded.short_tree(3, resamples=0):
        assert model.leaf_table()["events"].sum() == (y == "absent").sum()
        assert ((model.predict(X) == "present") == (model.predict_proba(X)[:, 1] > 0.1)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"event": "Bda"}, "event names 'Bda', which is no class"),
        ({"costs": [1, 2]}, "2 x 2 table"),
        ({"costs": {"bad": -1}}, "a number above 0 for 'bad'"),
        ({"class_weight": {"baad": 2}}, "Did you mean 'bad'"),
        ({"class_weight": "even"}, 'must be "balanced"'),
        ({"leaf": {"concentration": 0}}, "concentration must be"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        short(**settings).fit(X, y)
