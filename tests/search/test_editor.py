"""The editor's steps, their prices, and the model that they leave."""

import functools
import re
import sqlite3
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest

from bcart_jax import EffectTree, ShortTreeClassifier, ShortTreeRegressor, load

ROWS = 600


@functools.cache
def table(seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(18, 80, ROWS).round(2),
            "income": np.where(rng.random(ROWS) < 0.1, np.nan, rng.lognormal(10, 0.5, ROWS)),
            "region": rng.choice(["east", "north", "south", "west"], ROWS),
            "visits": rng.poisson(3, ROWS),
            "noise": rng.random(ROWS),
        }
    )
    X["seen"] = X.index % 5 > 0
    X["born"] = (2020 - X["age"] + rng.normal(0, 2, ROWS)).round(1)
    old = X["age"] > 43.7
    mean = 3 * old + np.where(old, 2 * X["region"].isin(["north", "west"]), 2 * (X["visits"] > 3))
    return X, mean + rng.normal(size=ROWS)


def fit(kind=ShortTreeRegressor, y=None, seed=0, rows=None, **settings):
    X, own = table(seed)
    rows = X, own if y is None else y, rows or {}
    model = kind(**{"resamples": 12, "max_leaves": 5, "random_state": 0} | settings)
    model.fit(*rows[:2], **rows[2])
    return model, model.edit(*rows[:2], **rows[2])


@pytest.fixture(scope="module")
def short():
    model = fit()[0]
    assert model.splits_["column"].to_dict() == {0: "age", 1: "visits", 4: "region"}
    return model


@pytest.fixture
def editor(short):
    return short.edit(*table())


def squares(model):
    X, y = table()
    return (y - y.groupby(model.apply(X)).transform("mean")) ** 2


def by_the_text(tree, row):
    """The leaf that a reader of the printed rules would reach."""
    depth = 0
    for node, bars, rule, leaf in re.findall(
        r"(?m)^ *(\d+)\) ((?:\|   )*)(.*?)(: .*|  \[.*|)$", str(tree)
    ):
        if len(bars) == 4 * depth and rule != "every row" and meets(rule, row):
            depth += 1
            if leaf.startswith(":"):
                return int(node)
    return 0


def meets(rule, row):
    name, test, value = rule.removesuffix(" or missing").split(" ", 2)
    if pd.isna(row[name]):
        return rule.endswith((" or missing", " is missing"))
    if test in ("<=", ">"):
        return (row[name] <= float(value)) == (test == "<=")
    return value == "not missing" if test == "is" else row[name] in value.strip("{}").split(", ")


def edit_at_random(editor, rng):
    X, node = table()[0], editor.tree.nodes[rng.integers(len(editor.tree.nodes))]
    column = str(rng.choice(X.columns.drop("seen")))
    value = X[column].dropna().iloc[rng.integers(500)]
    rule = f"{column} {'=' if column == 'region' else rng.choice(['<=', '>'])} {value}"
    by = [None, column, rule, rule, "income is missing"][rng.integers(5)]
    steps = [
        lambda: (editor.split if node.is_leaf else editor.replace)(node.id, by),
        lambda: editor.prune(node.id),
        lambda: editor.forbid(node.column or column, under=node.id),
        editor.round_cuts,
    ]
    return steps[rng.choice(4, p=[0.65, 0.1, 0.15, 0.1])](), node


@pytest.mark.slow
@pytest.mark.parametrize("classifies", [False, True])
def test_random_edits_agree_everywhere_and_can_be_undone(classifies, tmp_path):
    (X, y), rng = table(), np.random.default_rng(classifies)
    y = np.where(y > 3, "high", "low") if classifies else y
    source, editor = fit(ShortTreeClassifier if classifies else ShortTreeRegressor, y)
    history = [editor.tree.to_json()]
    while len(history) <= 12:
        before = editor.tree
        with suppress(ValueError):
            done, node = edit_at_random(editor, rng)
            history.append(editor.tree.to_json())
            if done.action != "round_cuts":
                assert rules_outside(before, node) == rules_outside(editor.tree, node)
        assert editor.tree.to_json() == history[-1]
        if len(history) % 4 == 0:
            assert_agrees_everywhere(editor.model, pd.concat([X, table(1)[0]]))
    editor.model.save(tmp_path / "edited.npz")
    loaded = load(tmp_path / "edited.npz")
    for name in "edits_", "splits_", "leaves_":
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(editor.model, name))
    assert loaded.summary() == editor.model.summary() and loaded.report() == editor.model.report()
    np.testing.assert_array_equal(loaded.predict(X), editor.model.predict(X))
    for each in editor, loaded.edit(X, y):
        for expected in history[-2::-1]:
            assert each.undo().tree.to_json() == expected
        assert each.model.edits_.empty and each.model.tree_.to_sql() == source.tree_.to_sql()
        pd.testing.assert_frame_equal(each.model.leaves_, source.leaves_)
        pd.testing.assert_frame_equal(each.model.splits_, source.splits_)


def rules_outside(tree, node):
    def is_below(position):
        return position > node.position and bin(position).startswith(bin(node.position))

    return {own.position: str(own.condition) for own in tree.nodes if not is_below(own.position)}


def assert_agrees_everywhere(model, X):
    leaves = model.apply(X)
    assert [by_the_text(model.tree_, row) for row in X[::9].to_dict("records")] == [*leaves[::9]]
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("rows", database)
        query = f"SELECT {model.tree_.to_sql(dialect='sqlite')} FROM rows"
        assert pd.read_sql(query, database).iloc[:, 0].tolist() == pytest.approx(model.predict(X))


def test_an_edit_is_priced_against_the_tree_that_the_search_found(short, editor):
    editor.prune(1)
    done, model = editor.split(1, "noise <= 0.5"), editor.model
    change = squares(model) - squares(short)
    assert done.loss_change == pytest.approx(change.sum())
    assert done.error == pytest.approx(change.std() * ROWS**0.5, rel=0.02)
    shared = pd.crosstab(short.apply(table()[0]), model.apply(table()[0])).to_numpy()[:2, :2]
    assert done.rows_moved == shared.sum() - max(shared.trace(), shared[::-1].trace())
    assert (done.stability, done.supported) == (0, False)
    assert model.splits_["edited"].tolist() == [False, True, False]
    assert "do not support the edited split noise <= 0.5" in model.notices_[0]
    assert editor.replace(1, "visits").supported and editor.model.notices_ == []
    assert short.edits_.empty and editor.model.edits_["leaves"].tolist() == [3, 4, 4]
    assert "<img" in editor._repr_html_() and re.search(r"visits <= \S+: .*<-", str(editor))


@pytest.mark.parametrize("node", [0, 2, 4])
def test_competitors_are_what_the_edit_then_gives(short, editor, node):
    found = editor.competitors(node)
    assert sorted(found["column"]) == sorted(table()[0])
    found = found.dropna()
    assert found["loss_change"].is_monotonic_increasing
    for column, rule, loss_change, stability in found.itertuples(index=False):
        for by in column, rule:
            done = (editor.split if node == 2 else editor.replace)(node, by)
            assert (done.loss_change, done.stability) == pytest.approx((loss_change, stability))
            if by == rule and stability:
                assert editor.model.splits_["stability"][node] == stability
            editor.undo()


def test_a_column_that_is_used_below_is_listed_with_no_price(editor):
    editor.replace(1, "seen"), editor.replace(4, "seen")
    assert editor.competitors(0).iloc[-1].isna().tolist() == [False, False, True, False]
    with pytest.raises(ValueError, match="Prune below it first"):
        editor.replace(0, "seen")


def test_a_competitor_is_its_columns_best_rule(short, editor):
    X, y = (each[short.apply(table()[0]) == 2] for each in table())
    ordered = y[X["noise"].sort_values().index]
    sizes = range(5, len(y) - 4)
    best = min(ordered[:n].var(ddof=0) * n + ordered[n:].var(ddof=0) * (len(y) - n) for n in sizes)
    found = editor.competitors(2).set_index("column")["loss_change"]["noise"]
    assert found == pytest.approx(best - y.var(ddof=0) * len(y), rel=0.1)


def test_subtrees_stay_with_their_rows_under_a_column_that_runs_the_other_way(editor):
    assert editor.competitors(0)["column"][:2].tolist() == ["age", "born"]
    assert editor.replace(0, "born").rows_moved < 0.1 * ROWS
    assert editor.model.splits_["column"].tolist() == ["born", "region", "visits"]


def test_a_forbidden_column_is_searched_around_and_stays_out(editor):
    editor.forbid("age")
    assert {*editor.model.splits_["column"]} == {"born", "visits", "region"}
    assert "age" not in {*editor.competitors(1)["column"]}
    editor.prune(0)
    with pytest.raises(ValueError, match="forbids 'age'"):
        editor.split(0, "age <= 40")


def test_rounding_moves_what_is_cheap_and_names_the_rest(editor):
    editor.split(2, "noise <= 0.5")
    done = editor.round_cuts()
    rules = editor.model.splits_.set_index("column")["rule"]
    assert rules["visits"] == "visits <= 3" and float(rules["age"].split()[-1]) in (43.5, 43.7, 44)
    assert re.search(r"Left alone: .*noise <= 0.5 \(it is round", done.description)


def test_edits_that_break_a_rule_are_refused_with_the_reason(editor):
    directed = fit(monotonic_cst={"visits": 1, "noise": -1})[1]
    for step, reason in [
        (lambda: directed.split(2, "noise <= 0.5"), "break a direction.*noise"),
        (lambda: editor.split(2, "age <= 18.1"), "1 row where age <= 18.1.*min_samples_leaf is 5"),
        (lambda: editor.split(2, "age > 70"), "no row on one side"),
        (lambda: editor.split(0), "split already"),
        (lambda: editor.replace(2, "age"), "is a leaf"),
        (lambda: editor.prune(2), "prune node 1"),
        (lambda: editor.prune(7), "no node 7"),
        (lambda: editor.split(2, "agge"), "no column 'agge'.*'age'"),
        (editor.undo, "no edit to undo"),
        (lambda: editor.model.edit(*table(1)), "not the training rows"),
    ]:
        with pytest.raises(ValueError, match=reason):
            step()
    assert editor.model.edits_.empty and directed.model.edits_.empty


def test_edits_of_noise_claim_no_gain():
    editor = fit(y=np.random.default_rng(1).normal(size=ROWS))[1]
    for _ in range(3):
        largest = max((node for node in editor.tree.nodes if node.is_leaf), key=lambda n: n.rows)
        done = editor.split(largest.id)
    assert done.loss_change < 0 and "only new rows can show a gain" in " ".join(str(done).split())
    model = editor.model
    assert (model.leaves_["lower"] < 0.1).all() and (model.leaves_["upper"] > -0.1).all()
    assert "only new ones can show a gain" in model.summary()["trust"]
    page = model.report()
    assert "below that of" not in page and model.edits_["description"][1][:12] in page


def test_replay_finds_each_node_by_its_rows(editor):
    editor.prune(1), editor.split(3, "noise <= 0.5"), editor.forbid("visits", under=1)
    later = fit(seed=1)[1]
    later.replace(0, "born")  # Its subtrees change sides, and so their ids.
    later.replay(editor.model)
    assert later.model.splits_["column"].tolist() == ["born", "region", "noise"]
    later.prune(0)
    with pytest.raises(ValueError, match=r"Step \d cannot be replayed"):
        later.replay(editor.model)
    assert len(later.model.edits_) == 5


def test_the_report_lists_each_splits_competitors(short, editor):
    editor.prune(1), editor.prune(2)
    nearest = editor.competitors(0).query("column != 'age'").iloc[0]
    cells = re.sub(r"(\s*<[^>]*>\s*)+", "|", short.report().partition("What else could stand")[2])
    rule = nearest["rule"].replace("<", "&lt;")
    assert f"|{rule}|0|age &lt;= 43.7|+{nearest['loss_change']:.3g}|" in cells


def test_splits_are_given_by_the_ids_that_the_tables_show(short):
    rules = short.splits_["rule"].to_dict()
    assert str(short.score_tree(rules, *table()).tree) == str(short.tree_)
    pinned, editor = fit(top_splits=rules, max_leaves=4)
    assert pinned.splits_["rule"].to_dict() == rules
    editor.replace(1, "visits <= 2")
    assert editor.model.splits_["stability"].isna().tolist() == [True, False, True]
    with pytest.raises(ValueError, match="only the nodes 0 to 2"):
        short.score_tree({0: "age <= 40", 4: "visits <= 2"}, *table())


def test_an_effect_tree_is_edited_with_wide_intervals_and_no_gain(tmp_path):
    X = table()[0].drop(columns="born").assign(arm=np.arange(ROWS) % 2)
    y = 2.0 * X["arm"] * (X["age"] > 43.7) + np.random.default_rng(3).normal(size=ROWS)
    settings = {"cost": 1, "higher_is_better": True, "resamples": 8, "random_state": 0}
    source = EffectTree(treatment="arm", **settings).fit(X, y)
    editor = source.edit(X, y)
    own = editor.competitors(0).iloc[0]
    assert (own["column"], own["stability"]) == tuple(
        source.splits_.loc[0, ["column", "stability"]]
    )
    with pytest.raises(ValueError, match="min_samples_arm is 10"):
        editor.split(1, "noise <= 0.03")
    assert not editor.split(1, "noise").supported
    editor.round_cuts(), editor.model.save(tmp_path / "edited.npz")
    model = load(tmp_path / "edited.npz")
    leaves = model.leaves_
    assert (leaves["lower"] < [0, 0, 2]).all() and (leaves["upper"] > [0, 0, 2]).all()
    np.testing.assert_allclose(model.predict(X), leaves["value"][model.apply(X)])
    page = model.report()
    assert "was edited" in page and "do not support" in page and "On held-out rows" not in page
    editor = model.edit(X, y)
    editor.undo(), editor.undo()
    pd.testing.assert_frame_equal(editor.model.leaves_, source.leaves_)


RNG = np.random.default_rng(2)
AMOUNTS, HIGH = np.exp(table()[1] / 2), table()[1] > 3
JOBS = {
    "weights": {"rows": {"sample_weight": RNG.uniform(1, 9, ROWS)}, "weight_kind": "sampling"},
    "groups": {"rows": {"groups": RNG.integers(60, size=ROWS), "strata": None}},
    "costs": {"kind": ShortTreeClassifier, "y": HIGH, "costs": {True: 3}, "loss": "error"},
    "classes": {"kind": ShortTreeClassifier, "y": table()[1] // 3, "class_weight": "balanced"},
    "poisson": {"y": RNG.poisson(AMOUNTS), "leaf": "poisson"},
    "gamma": {"y": AMOUNTS, "leaf": "gamma"},
    "lognormal": {"y": AMOUNTS, "leaf": "lognormal"},
    "survival": {"y": AMOUNTS, "leaf": {"kind": "survival", "event": "seen"}},
    "cuts": {"cuts": {"age": [30, 44, 60]}, "resamples": 0},
    "linear": {"leaf": {"kind": "linear", "columns": ["noise"]}, "resamples": 0},
}


@pytest.mark.parametrize("job", [*list(JOBS)[:-1], pytest.param("linear", marks=pytest.mark.slow)])
def test_every_job_can_be_edited(job):
    source, editor = fit(**{"resamples": 5, "max_leaves": 3} | JOBS[job])
    best = editor.competitors(0).iloc[1]
    done = editor.replace(0, best["column"])
    assert done.loss_change == pytest.approx(best["loss_change"]) and done.error > 0
    editor.split(editor.tree.nodes[-1].id, "noise <= 0.55")
    editor.round_cuts(), editor.forbid(best["column"])
    model = editor.model
    assert best["column"] not in {*model.splits_["column"]} and len(model.edits_) == 4
    assert (model.leaves_["lower"] < model.leaves_["upper"]).all()
    assert model.leaves_["rows"].sum() == pytest.approx(source.leaves_["rows"].sum())
    assert "edited" in model.summary()["headline"]
