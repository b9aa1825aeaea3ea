import json
import string

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from bcart_jax._data import labels_from_json, labels_to_json, prepare

pytestmark = pytest.mark.filterwarnings("error")


def rows(count):
    return np.arange(count)[:, None]


@pytest.mark.parametrize(
    "y",
    [
        np.array(["yes", "no", "yes"]),
        np.array([b"b", b"a", b"b"]),
        np.array([True, False, True]),
        np.int8([70, -3, 70]),
        np.array([2.0, 1.0, 2.0]),
        np.array(["2024-02-01", "2024-01-01"], "M8[D]"),
        list(string.ascii_lowercase[::-1]),
        ["only", "only"],
        [10, 2, 10],
        pd.Series(["007", "7", "=1+1", "<b>"], dtype="category"),
        pd.Series([5, 1, 5], dtype="Int64"),
        pl.Series(["b", "a"]),
        pa.chunked_array([["b"], ["a"]]),
    ],
)
def test_labels_come_back_as_given(y):
    data = prepare(rows(len(y)), y, "classification")
    assert data.y.dtype == np.int32
    assert data.classes.tolist() == sorted(set(np.asarray(y).tolist()))
    assert data.classes[data.y].tolist() == np.asarray(y).tolist()
    restored = labels_from_json(json.loads(json.dumps(labels_to_json(data.classes))))
    assert restored.dtype == data.classes.dtype and restored.tolist() == data.classes.tolist()


def test_a_regression_target_keeps_its_name_and_precision():
    y = pd.Series([1e9 + 1e-6, 1e9], name="price")
    data = prepare(rows(2), y, "regression")
    assert (data.target_name, data.y.tolist(), data.classes) == ("price", y.tolist(), None)


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize("bad", [None, np.nan, np.inf, pd.NA])
def test_a_missing_target_gives_the_count_and_the_first_row(task, bad):
    with pytest.raises(ValueError, match=r"in 2 rows, first in data row 3 \(index 2\)"):
        prepare(rows(4), [1, 2, bad, bad], task, weights=[0, 1, 1, 1])


def test_rows_of_weight_zero_leave_no_trace():
    X = pd.DataFrame({"x": [1, None, 3, 2], "c": ["a", "gone", "a", "gone"]})
    data = prepare(X, ["u", None, "v", "w"], "classification", weights=[1.5, 0, 2, 0])
    assert (data.n_rows, data.total_weight, data.classes.tolist()) == (2, 3.5, ["u", "v"])
    x, c = data.schema.columns
    assert (x.cuts, x.has_missing, c.levels) == ((2,), False, ("a",))
    assert data.schema.numeric(data.X, [0]).tolist() == [[1], [3]]


@pytest.mark.parametrize(
    ("y", "task", "weights", "message"),
    [
        (None, "regression", None, "requires y to be passed"),
        ([1, 2, 3], "regression", None, "2 rows and 3 values"),
        ([[1, 2], [3, 4]], "regression", None, "1d array"),
        (["1,5", "2"], "regression", None, "'1,5'.*--decimal-comma"),
        ([0.5, 1.5], "classification", None, "Unknown label type: continuous"),
        (["a", 1], "classification", None, "mixes types"),
        ([1, 2], "regresion", None, "Did you mean 'regression'"),
        ([1, 2], "regression", [1, -1], "negative.*index 1"),
        ([1, 2], "regression", [1, np.nan], "missing.*index 1"),
        ([1, 2], "regression", [0, 0], "weight is zero"),
        ([1, 2], "regression", [1], "one weight a row"),
    ],
)
def test_unusable_targets_and_weights(y, task, weights, message):
    with pytest.raises(ValueError, match=message):
        prepare(rows(2), y, task, weights)


def test_a_numeric_target_with_a_stray_word_is_not_taken_as_classes():
    with pytest.raises(ValueError, match=r"'\?'.*--missing"):
        prepare(rows(31), [*map(str, range(30)), "?"], "classification")
