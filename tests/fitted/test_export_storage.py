"""Every export against `predict`, for each kind of column and each way of storing it."""

import datetime as dt
import json
import re
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.grown import cut, problem_of, random_splits, tree_of

pytestmark = pytest.mark.filterwarnings("ignore:.*(not seen in training|kept apart)")

STEPS = np.arange(21)  # Training holds the even ones, so new rows fall on the cuts too.
DAY = pd.Timestamp("2024-02-28")
SIZES = [f"size {20 - step}" for step in STEPS]


def neighbours(value, dtype):
    return (
        (np.array(value, dtype).view(f"i{np.dtype(dtype).itemsize}") + STEPS)
        .astype(f"i{np.dtype(dtype).itemsize}")
        .view(dtype)
    )


def written(form):
    return lambda values: values.map(form, na_action="ignore").astype("str").where(values.notna())


def as_type(dtype):
    return lambda values: values.astype(dtype)


TEXT, ISO = written(str), written(lambda value: value.isoformat())
NUMBERS = [as_type("float64"), as_type("float32"), TEXT]
CODES = [as_type("Int64"), as_type("float64"), TEXT, written(lambda v: f"{float(v):.2f}")]
TRUTHS = [TEXT, written(lambda v: str(v).upper()), written(lambda v: str(v).lower())]
# The values of a column in training, and the other ways to store them.
KINDS = {
    "tenths": (STEPS / 10, NUMBERS),
    "tiny": (STEPS / 1e10, NUMBERS),
    "float32 tenths": (np.float32(STEPS / 10), NUMBERS),
    "float32 neighbours": (neighbours(0.1, "f4"), NUMBERS),
    "float32 integers": (neighbours(2**24 + 2, "f4"), NUMBERS),
    "float64 neighbours": (neighbours(0.1, "f8"), NUMBERS),
    "large integers": (pd.array(2**60 + 100 * STEPS), NUMBERS),
    "booleans": (pd.array(STEPS > 9), [*TRUTHS, as_type("Int8"), as_type("float64")]),
    "words for booleans": (pd.Categorical((STEPS > 9).astype(str)), TRUTHS),
    "number codes": (pd.Categorical(10 * STEPS), CODES),
    "large codes": (pd.Categorical(2**60 + STEPS), [TEXT]),
    "text codes": (pd.Categorical((10 * STEPS).astype(str)), [written(lambda v: f"{v}.0")]),
    "mixed codes": (pd.Categorical([f"{s // 2}{('', '.0', 'b')[s % 3]}" for s in STEPS]), []),
    "words": (pd.Categorical([f"{'aA'[s % 4 // 2]}{s // 4}{'x' * (s % 2)}" for s in STEPS]), []),
    "ordered": (pd.Categorical(SIZES, SIZES, ordered=True), [TEXT]),
    "days": (DAY + pd.to_timedelta(STEPS, "D"), [TEXT, ISO, written(lambda v: str(v.date()))]),
    "hours": (DAY + pd.to_timedelta(STEPS, "h"), [ISO, written(lambda v: v.isoformat()[:16])]),
    "nanoseconds": (DAY + pd.to_timedelta(300 * STEPS, "ns"), [TEXT, ISO]),
    "zoned": (
        (DAY + pd.to_timedelta(100 * STEPS - 900, "us")).tz_localize("Asia/Tokyo"),
        [ISO, written(lambda v: v.tz_convert("UTC").isoformat().replace("+00:00", "Z"))],
    ),
    "clock": ([dt.time(step, 30) for step in STEPS], [TEXT, written(lambda v: str(v)[:5])]),
    "durations": (pd.to_timedelta(STEPS * 40_000_000_001, "us"), [TEXT]),
    "negative durations": (pd.to_timedelta(5 * STEPS - 50, "h"), []),
}


def in_duckdb(stored, expression):
    return [value for (value,) in duckdb.from_arrow(pa.table(stored)).select(expression).fetchall()]


def in_sqlite(stored, expression, declared=""):
    cells = [(None if pd.isna(v) else v,) for v in stored["x"].astype(object).tolist()]
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE stored ({stored.columns[0]} {declared})")
        database.executemany("INSERT INTO stored VALUES (?)", cells)
        return [value for (value,) in database.execute(f"SELECT {expression} FROM stored")]


def trees_and_rows(kind):
    values, rng = pd.Series(KINDS[kind][0]), np.random.default_rng(0)
    new = values.astype(values.dtype).reindex([*STEPS, -1]).reset_index(drop=True)
    for rows in [*STEPS[::2], 0], [*STEPS[::2], 0, len(STEPS)]:
        problem = problem_of(new.iloc[rows].to_frame("x"), rng.normal(size=len(rows)))
        most = len(np.unique(problem.data.codes))
        for n_leaves in min(4, most), most:
            yield tree_of(problem, random_splits(problem, n_leaves, rng)), new


@pytest.mark.parametrize("kind", KINDS)
def test_sql_equals_predict_on_the_table_as_stored(kind):
    for tree, new in trees_and_rows(kind):
        for store in lambda values: values, *KINDS[kind][1]:
            stored = store(new).to_frame("x")
            assert in_duckdb(stored, tree.to_sql()) == tree.predict(stored).tolist()
            if "durations" in kind or (
                (stored["x"].dtype.kind == "M" or kind == "clock") and (stored["x"].dtype != "str")
            ):
                continue  # SQLite has no such type.
            widened = stored.astype("float64") if stored["x"].dtype == "float32" else stored
            found = in_sqlite(widened, tree.to_sql(dialect="sqlite"), "COLLATE NOCASE")
            assert found == tree.predict(widened).tolist()


def takes(condition, value, tree):
    """What a reader of the JSON would do with one value."""
    column = tree.domain.schema.columns[0]
    if isinstance(value, str) and value not in column.levels:
        value = next(
            (v for v in (value.removesuffix(".0"), f"{value}.0") if v in column.levels), None
        )
    if pd.isna(value) or ("levels" in condition and value not in column.levels):
        return condition["missing"]
    if "levels" in condition:
        return value in condition["levels"]
    if isinstance(value, np.float32):
        value = min(float(value), float(str(value)))
    read = {"datetime": pd.Timestamp, "duration": pd.Timedelta, "time": dt.time.fromisoformat}
    above, at_most = (
        read.get(column.kind, lambda cut: cut)(condition[key]) if key in condition else None
        for key in ("above", "at_most")
    )
    inside = (above is None or value > above) and (at_most is None or value <= at_most)
    return condition["present"] and inside


@pytest.mark.parametrize("kind", KINDS)
def test_json_leads_to_the_prediction_and_text_and_dot_give_its_conditions(kind):
    def follow(node, value):
        taken = [child for child in node["children"] if takes(child["condition"], value, tree)]
        return follow(*taken, value) if node["children"] else node["prediction"]

    def conditions(node):
        for child in node["children"]:
            yield child["condition"]
            yield from conditions(child)

    for tree, new in trees_and_rows(kind):
        root = json.loads(tree.to_json())["root"]
        values = list(new.to_numpy()) if new.dtype == "float32" else new.astype(object).tolist()
        assert [follow(root, v) for v in values] == tree.predict(new.to_frame("x")).tolist()
        texts = [condition["text"] for condition in conditions(root)]
        lines = [line.partition(") ")[2] for line in str(tree).splitlines()]
        assert [line.lstrip("| ").split(": ")[0] for line in lines] == texts
        assert re.findall(r'-> \d+ \[label="(.*)"\]', tree.to_dot()) == texts
        for condition in conditions(root):
            if bound := re.fullmatch(r"x (<=|>) (.*?)(?: or missing)?", condition["text"]):
                key = "at_most" if bound[1] == "<=" else "above"
                assert "levels" in condition or bound[2] == str(condition[key]).removesuffix(".0")


@pytest.mark.parametrize(
    ("kind", "value"),
    [("tenths", "n/a"), ("days", "4 Mar 2024"), ("days", 1709), ("zoned", "2024-02-28 01:00+0900")],
)
def test_sqlite_fails_on_a_value_that_it_would_misread(kind, value):
    tree, _ = next(trees_and_rows(kind))
    with pytest.raises(sqlite3.OperationalError, match="column x needs"):
        in_sqlite(pd.DataFrame({"x": [value]}), tree.to_sql(dialect="sqlite"))


def test_sqlite_reads_a_blank_as_missing_and_fails_on_an_absent_column():
    tree, _ = next(trees_and_rows("tenths"))
    blank = pd.DataFrame({"x": ["", "0.1", "2"]})
    assert in_sqlite(blank, tree.to_sql(dialect="sqlite"), "TEXT") == tree.predict(blank).tolist()
    with pytest.raises(sqlite3.OperationalError, match="no such column: x"):
        in_sqlite(blank.assign(other=1)[["other", "x"]], tree.to_sql(dialect="sqlite"))


def test_names_that_differ_only_in_case_are_refused():
    problem = problem_of(pd.DataFrame({"x": [1, 2], "X": [2, 1], "z": [1, 2]}), [1.0, 2.0])
    with pytest.raises(ValueError, match="'X' and 'x' apart"):
        tree_of(problem, {1: cut(1, 0)}).to_sql()
    assert '"z"' in tree_of(problem, {1: cut(2, 0)}).to_sql()


def test_an_interval_is_written_as_the_standard_says():
    problem = problem_of(pd.DataFrame({"x": pd.to_timedelta([1, 2], "s")}), [1.0, 2.0])
    assert "<= INTERVAL '1' SECOND" in tree_of(problem, {1: cut(0, 0)}).to_sql()
