"""Printed rules and exports say what `predict` does."""

import datetime as dt
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import replace
from xml.etree import ElementTree

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.grown import cut, problem_of, random_splits, subset, tree_of

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")

AWKWARD = ["<b>", 'a"b', "$x$", "=1+1", "it's", "back\\N", "&lt;", "a, b", "');--"]
SIZES = pd.CategoricalDtype(["small", "medium", "large", "huge"], ordered=True)
DAY = pd.Timestamp("2024-02-25")


def awkward_table(rng, n_rows, is_new):
    """Training takes the even steps, so new rows fall on the cuts too, and hold unseen levels."""

    def steps():
        return rng.integers(9, size=n_rows) if is_new else 2 * rng.integers(5, size=n_rows)

    extremes = [-np.inf, -1e308, 0, 5e-10, 1e-9, 0.1 + 0.2, 1e308, 1.5e308, np.inf]
    X = pd.DataFrame(
        {
            "<b>": steps() / 10,
            "$x$": (steps() / 10).astype(np.float32),
            "=1+1": pd.array(2**60 + steps(), "Int64"),
            "select": np.array(extremes)[steps()],
            'a"b': rng.choice(AWKWARD + ["unseen"] * is_new, n_rows),
            "it's": pd.Categorical(steps()),
            "size": pd.Series(rng.choice(SIZES.categories, n_rows), dtype=SIZES),
            "flag": pd.array(steps() > 3, "boolean"),
            "day": DAY + pd.to_timedelta(steps(), "D"),
            "instant": DAY + pd.to_timedelta(steps() * 250, "us"),
            "zoned": (DAY + pd.to_timedelta(steps(), "h")).tz_localize("Asia/Tokyo"),
            "clock": [dt.time(hour) for hour in steps()],
        }
    )
    for name in X.columns if is_new else X.columns[::2]:
        X[name] = X[name].mask(rng.random(n_rows) < 0.15)
    return X


def in_duckdb(X, expression):
    # Unlike a pandas frame, these arrays keep NaN apart from null.
    arrays = {name: pa.array(X[name], from_pandas=X[name].dtype.kind != "f") for name in X}
    with duckdb.connect() as database:
        database.register("new_rows", pa.table(arrays))
        return [value for (value,) in database.sql(f"SELECT {expression} FROM new_rows").fetchall()]


def in_sqlite(X, expression):
    with closing(sqlite3.connect(":memory:")) as database:
        # SQLite has no float32: such values are stored as they print.
        as_printed = {
            name: X[name].astype(str).astype(float) for name in X.select_dtypes("float32")
        }
        X.assign(**as_printed).to_sql("new_rows", database, index=False)
        return [value for (value,) in database.execute(f"SELECT {expression} FROM new_rows")]


DATABASES = pytest.mark.parametrize(
    ("run", "dialect"), [(in_duckdb, "standard"), (in_sqlite, "sqlite")]
)


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    return awkward_table(rng, 200, is_new=False), awkward_table(rng, 600, is_new=True)


@DATABASES
def test_sql_gives_the_prediction_on_every_row(tables, run, dialect):
    (X, new), rng = tables, np.random.default_rng(1)
    problem = problem_of(X, rng.normal(size=len(X)))
    for n_leaves in (1, 2, *[25] * 12):
        tree = tree_of(problem, random_splits(problem, n_leaves, rng))
        found = run(new, tree.to_sql(dialect=dialect))
        np.testing.assert_allclose(found, tree.predict(new), rtol=1e-15)


@DATABASES
@pytest.mark.parametrize("labels", [AWKWARD, [3, 70], [False, True]])
def test_sql_gives_classes_and_probabilities(tables, run, dialect, labels):
    (X, new), rng = tables, np.random.default_rng(2)
    problem = problem_of(X, rng.choice(labels, len(X)), "classification")
    tree = tree_of(problem, random_splits(problem, 20, rng))
    assert run(new, tree.to_sql(dialect=dialect)) == tree.predict(new).tolist()
    first = run(new, tree.to_sql(probability_of=min(labels), dialect=dialect))
    np.testing.assert_allclose(first, tree.predict_proba(new)[:, 0], rtol=1e-15)
    with pytest.raises(ValueError, match="no class 'other'"):
        tree.to_sql(probability_of="other")


def test_sql_compares_durations_where_the_database_has_them():
    X = pd.DataFrame({"wait": pd.to_timedelta([0, 20, 40, 60, 80, None], "h")})
    tree = tree_of(problem_of(X[::2], [1.0, 2.0, 3.0]), {1: cut(0, 0), 3: cut(0, 1, True)})
    assert in_duckdb(X, tree.to_sql()) == tree.predict(X).tolist()
    with pytest.raises(ValueError, match="SQLite has no type"):
        tree.to_sql(dialect="sqlite")


def test_sql_for_the_deepest_tree_does_not_nest():
    X = pd.DataFrame({"x": np.arange(31.0)})
    tree = tree_of(problem_of(X, X["x"]), {2**depth: cut(0, 29 - depth) for depth in range(30)})
    assert tree.to_sql().count("CASE") == 1
    np.testing.assert_allclose(in_sqlite(X, tree.to_sql()), tree.predict(X), rtol=1e-15)


def test_json_can_be_followed_to_the_same_nodes(tables):
    X, new = (table[["<b>", 'a"b', "it's", "size", "flag", "day"]] for table in tables)
    rng = np.random.default_rng(3)
    problem = problem_of(X, rng.normal(size=len(X)))
    tree = tree_of(problem, random_splits(problem, 40, rng))

    def takes(condition, value):
        name = condition["column"]
        if pd.isna(value) or ("levels" in condition and value not in set(X[name].dropna())):
            return condition["missing"]
        if "levels" in condition:
            return value in condition["levels"]
        read = pd.Timestamp if name == "day" else float
        too_low = "above" in condition and value <= read(condition["above"])
        too_high = "at_most" in condition and value > read(condition["at_most"])
        return condition["present"] and not too_low and not too_high

    def follow(node, row):
        for child in node["children"]:
            if takes(child["condition"], row[child["condition"]["column"]]):
                return follow(child, row)
        return node["id"], node["prediction"]

    root = json.loads(tree.to_json())["root"]
    found = [follow(root, row) for row in new.to_dict("records")]
    assert found == list(zip(tree.apply(new), tree.predict(new), strict=True))


def conditions(tree):
    return [str(node.condition) for node in tree.nodes[1:]]


def test_rules_print_in_the_users_terms():
    X = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-01", "2024-01-03"]).repeat(4),
            "size": pd.Series(["small", "large"] * 4, dtype=SIZES),
            "flag": [False, False, True, True] * 2,
        }
    )
    problem = problem_of(X, list("aabbbbbb"), "classification")
    assert str(tree_of(problem, {1: cut(0, 0), 2: cut(2, 0), 3: cut(1, 0)})).splitlines() == [
        "0) every row  [8 rows, 25.0% a]",
        "1) day <= 2024-01-02  [4 rows, 50.0% a]",
        "2) |   flag = False: a (0.75)  [2 rows, 100.0% a]",
        "3) |   flag = True: b (0.75)  [2 rows, 0.0% a]",
        "4) day > 2024-01-02  [4 rows, 0.0% a]",
        "5) |   size <= small: b (0.75)  [2 rows, 0.0% a]",
        "6) |   size > small: b (0.75)  [2 rows, 0.0% a]",
    ]
    assert str(tree_of(problem, {})) == "0) every row: b (0.70)  [8 rows, 25.0% a]"


def test_a_subset_lists_only_levels_that_can_arrive_and_quotes_the_ambiguous():
    problem = problem_of(pd.DataFrame({"c": ["a", "b, c", "d", "e\nf"] * 2}), np.arange(8.0))
    tree = tree_of(problem, {1: subset(0, [0, 1]), 3: subset(0, [0, 2])})
    assert conditions(tree) == ['c in {a, "b, c"}', 'c in {d, "e\\nf"}', "c = d", 'c = "e\\nf"']


def test_missing_values_are_shown_where_they_can_arrive():
    X = pd.DataFrame({"x": [1, 2, 3, None] * 2, "c": ["a", None, "b", "b"] * 2})
    problem = problem_of(X, np.arange(8.0))
    tree = tree_of(problem, {1: cut(0, 0, True), 2: cut(0, 2), 3: cut(0, 1, True)})
    assert conditions(tree) == [
        *("x <= 1.5 or missing", "x is not missing", "x is missing"),
        *("x > 1.5", "x <= 2.5", "x > 2.5"),
    ]
    assert conditions(tree_of(problem, {1: subset(1, [0, 1])})) == [
        "c is not missing",
        "c is missing",
    ]
    assert conditions(tree_of(problem, {1: subset(1, [0])})) == ["c = a", "c = b or missing"]


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_leaves_print_enough_digits_to_differ(scale, shift):
    X = np.arange(4.0)[:, None]
    tree = tree_of(problem_of(X, X[:, 0] * scale + shift), {1: cut(0, 1)})
    printed = [float(node.label) for node in tree.nodes[1:]]
    np.testing.assert_allclose(printed, tree.predict(X[[0, 3]]), rtol=0, atol=scale / 1000)


def test_merged_splits_show_as_one_multiway_split():
    X = pd.DataFrame({"x": [1, 3, 5, 7, None]})
    splits = {1: cut(0, 1), 2: cut(0, 0), 3: cut(0, 2), 7: cut(0, 3)}
    tree = replace(tree_of(problem_of(X, np.arange(5.0)), splits), merged=(2, 3, 7))
    assert conditions(tree) == ["x <= 2", "2 < x <= 4", "4 < x <= 6", "x > 6", "x is missing"]
    assert (tree.depth, tree.nodes[0].children) == (1, (1, 2, 3, 4, 5))
    assert tree.apply(X).tolist() == [1, 2, 3, 4, 5]
    assert tree.decision_path(X).sum(axis=0).tolist() == [[5, 1, 1, 1, 1, 1]]
    assert len(json.loads(tree.to_json())["root"]["children"]) == 5
    assert re.findall(r"(\d) -> ", tree.to_dot()) == ["0"] * 5
    assert in_duckdb(X, tree.to_sql()) == tree.predict(X).tolist()


@pytest.fixture
def awkward_tree():
    X = pd.DataFrame({'<b> "\\N &amp;': AWKWARD * 2})
    return tree_of(problem_of(X, AWKWARD * 2, "classification"), {1: subset(0, [0, 2, 4, 6])})


def test_dot_escapes_what_graphviz_would_read(awkward_tree):
    assert r'0 [label="<b> \"\\N &amp;amp;\n18 rows"];' in awkward_tree.to_dot()


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_draws_names_and_levels_as_they_are(awkward_tree):
    svg = subprocess.check_output(["dot", "-Tsvg"], input=awkward_tree.to_dot(), text=True)
    drawn = {text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")}
    assert {*conditions(awkward_tree), awkward_tree.nodes[0].column} <= drawn
