import datetime as dt
from contextlib import nullcontext
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse

from bcart_jax._data import (
    MAX_LEVELS,
    MISSING,
    learn_schema,
    n_rows,
    take_rows,
)
from bcart_jax._data.limits import MAX_SHORT_ROWS
from tests.small_fits import as_saved

pytestmark = pytest.mark.filterwarnings("error")
M = MISSING
DAY = dt.date(2024, 1, 1)
NOON = dt.datetime(2024, 1, 1, 12)
MIXED = {
    "real": [2.5, None, 0.5, 1.5],
    "big": [2**60 + 2, 2**60, None, 2**60 + 1],
    "word": ["b", "a", None, "b"],
    "flag": [True, None, False, True],
    "day": [DAY.replace(day=9), DAY, None, DAY],
    "stamp": [NOON, None, NOON.replace(minute=1), NOON],
    "zoned": [None, *(NOON.replace(hour=h, tzinfo=dt.UTC) for h in (3, 2, 1))],
    "wait": [dt.timedelta(hours=3), dt.timedelta(0), None, dt.timedelta(days=2)],
    "clock": [dt.time(9), dt.time(8, 30), None, dt.time(23)],
    "price": [Decimal("1.10"), Decimal("0.10"), None, Decimal("1.10")],
}
MIXED_CODES = [
    [2, M, 0, 1],
    [2, 0, M, 1],
    [1, 0, M, 1],
    [1, M, 0, 1],
    [1, 0, M, 0],
    [0, M, 1, 0],
    [M, 2, 1, 0],
    [1, 0, M, 2],
    [1, 0, M, 2],
    [1, 0, M, 1],
]
ROWS = [list(row) for row in zip(*MIXED.values(), strict=True)]
LIBRARIES = {
    "lists": lambda: ROWS,
    "objects": lambda: np.array(ROWS, object),
    "pandas": lambda: pd.DataFrame(MIXED | {"big": pd.array(MIXED["big"])}),
    "pandas_arrow": lambda: pa.table(MIXED).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.DataFrame(MIXED),
    "arrow": lambda: pa.table(MIXED),
}


def frame(values):
    return pd.DataFrame({"x": values})


def codes(schema, values):
    return schema.encode(frame(values))[0].tolist()


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_gives_the_same_codes_and_cuts(library):
    X = LIBRARIES[library]()
    schema, reference = learn_schema(X), learn_schema(pa.table(MIXED))
    encoded = schema.encode(X)
    assert encoded.dtype == np.uint16 and encoded.flags.c_contiguous
    assert encoded.tolist() == reference.encode(X).tolist() == MIXED_CODES
    assert [c.cuts for c in schema.columns] == [c.cuts for c in reference.columns]
    assert as_saved(schema) == schema


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_row_is_encoded_alone_as_it_is_among_others(library):
    X = LIBRARIES[library]()
    schema, expected = learn_schema(X), np.array(MIXED_CODES)
    for row in range(n_rows(X)):
        alone = schema.encode(take_rows(X, slice(row, row + 1)))
        assert alone[:, 0].tolist() == expected[:, row].tolist()
    assert (schema.encode(take_rows(X, np.array([3, 0]))) == expected[:, [3, 0]]).all()
    np.testing.assert_array_equal(schema.numeric(X, [0])[:, 0], [2.5, np.nan, 0.5, 1.5])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u8", "f2", "f4", ">f8", "g", "O", "U4"])
def test_any_numpy_dtype_read_only_in_fortran_order(dtype):
    X = np.asfortranarray(np.array([[127, 1], [0, 2], [126, 4]]).astype(dtype))
    X.flags.writeable = False
    schema = learn_schema(X)
    assert schema.names == ("x0", "x1") and not schema.named
    assert [column.cuts for column in schema.columns] == [(63, 126.5), (1.5, 3)]
    assert schema.encode(X).tolist() == [[2, 0, 1], [0, 1, 2]]


def test_masked_values_are_missing():
    X = np.ma.masked_equal([[1], [-99], [3]], -99)
    assert learn_schema(X).encode(X).tolist() == [[0, M, 1]]


def test_new_columns_must_match():
    X = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    schema = learn_schema(X)
    with pytest.raises(ValueError, match="same order"):
        schema.encode(X[["b", "a"]])
    with pytest.raises(ValueError, match="now missing:\n- b"):
        schema.encode(X[["a"]])
    with pytest.raises(ValueError, match=r"X has 1 features, but \w+ is expecting 2"):
        schema.encode([[1]])
    with pytest.raises(ValueError, match=r"'a' held number .* 'oops'"):
        schema.encode([["oops", 1]])
    with pytest.raises(ValueError, match="'a' held number values in training, but now holds date"):
        schema.encode([[DAY, 1]])


def test_unseen_levels_are_missing_with_one_warning():
    schema = learn_schema(frame(["a", "b", "a"]))
    with pytest.warns(UserWarning, match=r"'x'.*'new', 'odd'") as caught:
        assert codes(schema, ["new", "b", "new", "odd"]) == [M, 1, M, M]
    assert len(caught) == 1
    assert codes(schema, pd.Categorical(["b"], ["unused", "b"])) == [1]


@pytest.mark.parametrize("count", [92, MAX_LEVELS])
def test_many_levels(count):
    levels = [f"L{i:04}" for i in range(count)]
    assert codes(learn_schema(frame(levels * 2)), levels) == list(range(count))


def test_an_id_is_left_out():
    X = pd.DataFrame({"id": [f"p{i}" for i in range(2000)], "x": range(0, 4000, 2)})
    with pytest.warns(UserWarning, match="'id' is left out"):
        schema = learn_schema(X)
    assert schema.names == ("id", "x")
    assert (schema.columns[0].n_bins, schema.columns[0].has_missing) == (1, False)
    assert not schema.encode(X)[0].any()


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_an_ordered_categorical_keeps_its_order(library):
    order, values = ["low", "never", "mid", "high"], ["high", "low", None, "mid"]
    X = frame(pd.Categorical(values, order, ordered=True))
    if library == "polars":
        X = pl.DataFrame({"x": pl.Series(values, dtype=pl.Enum(order))})
    schema = learn_schema(pa.table(X) if library == "arrow" else X)
    (column,) = schema.columns
    assert not column.categorical and not column.is_numeric
    assert (column.levels, column.cuts) == (tuple(order), ("low", "mid"))
    assert codes(schema, [*values, "never"]) == [2, 0, M, 1, 1]


def test_a_declared_level_that_training_lacks_takes_the_printed_branch():
    order = ["XS", "S", "M", "L", "XL"]
    X = frame(pd.Categorical(["S", "L"], order, ordered=True))
    assert learn_schema(X).columns[0].cuts == ("S",)
    assert codes(learn_schema(X), order) == [0, 0, 1, 1, 1]
    assert codes(learn_schema(X, cuts={"x": ["M"]}), order) == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("trained", "new"),
    [
        (["10", "20", "other"], ["10.0", "20.00"]),
        (["10", "20"], [10.0, 20.0]),
        (["10.0", "20.0"], ["10", "20"]),
        (["10.0", "20.0"], [10, 20]),
        (["1.50", "2.50"], [1.5, 2.5]),
        ([10, 20], ["1e1", " 20.0"]),
        (["FALSE", "TRUE"], [False, True]),
        ([False, True], ["false", "1.0"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
    ],
)
def test_a_level_is_known_however_a_program_rewrites_it(trained, new):
    assert codes(learn_schema(frame(trained), categorical=["x"]), new) == [0, 1]


def test_one_code_written_in_two_ways_is_pointed_out():
    with pytest.warns(UserWarning, match="'10' and '10.0', which are kept apart"):
        learn_schema(frame(["10", "10.0"]), categorical=["x"])


@pytest.mark.parametrize(
    "labels", [[2023, 2024], [1, 2], [0.5, 1.5], [("a", 1), ("a", 2)], [DAY, DAY.replace(day=2)]]
)
def test_columns_are_named_by_any_labels_but_their_positions(labels):
    X = pd.DataFrame([[1, 2], [3, 4]], columns=labels)
    schema = learn_schema(X, cuts={labels[0]: [2.5], "x1": []} if labels[0] == 2023 else None)
    assert schema.names == tuple(map(str, labels))
    with pytest.raises(ValueError, match="same order"):
        schema.encode(X.iloc[:, ::-1])
    assert not learn_schema(pd.DataFrame(X.to_numpy())).named


@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        ("PassengerId", np.arange(1, 51), "left out"),
        ("customer_id", np.arange(50) * 7.0, "left out"),
        ("Unnamed: 0", np.arange(50) % 30, "left out"),
        ("index", np.arange(50), "left out"),
        ("ticket", np.random.default_rng(0).permutation(50) + 1000, "used as a predictor"),
        ("price_index", np.arange(50) * 7, "used as a predictor"),
        ("store_id", np.arange(50) % 25, None),
        ("paid", np.arange(50) * 7, None),
    ],
)
def test_a_column_that_numbers_the_rows(name, values, said):
    X = pd.DataFrame({name: values, "x": 0})
    with pytest.warns(UserWarning, match=said) if said else nullcontext():
        assert bool(learn_schema(X).columns[0].edges) == (said != "left out")


def test_two_kinds_of_accent_are_one_level():
    joined, apart = "Orl\xe9ans", "Orle\u0301ans"
    with pytest.warns(UserWarning, match="accents in two ways"):
        schema = learn_schema(frame([apart, "Lyon", joined, "Lyon"]))
    assert schema == learn_schema(frame([apart, "Lyon", "Lyon"]))
    assert schema.columns[0].levels == ("Lyon", joined)
    assert codes(schema, [apart, joined]) == [1, 1]


@pytest.mark.parametrize(
    ("words", "cut"),
    [
        (["9:00:00", "11:00:00", "23:00:00"], "10:00:00"),
        (["12:00 AM", "12:00 pm", "1:00PM"], "06:00:00"),
        (["9:00:00", "11:00:00", "125:00:00"], "0 days 10:00:00"),
    ],
)
def test_hours_need_no_leading_zero(words, cut):
    schema = learn_schema(frame(words))
    assert codes(schema, words) == [0, 1, 2] and schema.columns[0].cut_text(0) == cut


@pytest.mark.parametrize("kind", [pa.string_view(), pa.binary_view()])
def test_arrow_views_with_a_null(kind):
    table = pa.table({"x": pa.array(["b", None, "a", "b"], kind)})
    for X in table, table.to_pandas(types_mapper=pd.ArrowDtype):
        assert learn_schema(X).encode(X).tolist() == [[1, M, 0, 1]]
        assert learn_schema(X, weights=[1, 1, 0, 1]).columns[0].levels == ("b",)


def test_unordered_categories_are_sorted_in_every_library():
    values = ["z", "a", None, "z"]
    X = frame(pd.Categorical(values, ["z", "unused", "a"]))
    for table in X, pa.table(X), pl.DataFrame({"x": pl.Series(values, dtype=pl.Categorical)}):
        schema = learn_schema(table)
        assert schema.columns[0].categorical and schema.columns[0].levels == ("a", "z")
        assert schema.encode(table).tolist() == [[1, 0, M, 1]]


def test_cuts_print_in_the_users_terms():
    columns = learn_schema(pl.DataFrame(MIXED)).columns
    assert {c.name: c.cut_text(0) for c in columns if not c.categorical} == {
        "real": "1",
        "big": str(2**60),
        "flag": "False",
        "day": "2024-01-05",
        "stamp": "2024-01-01 12:00:00",
        "zoned": "2024-01-01 01:00:00+00:00",
        "wait": "0 days 01:00:00",
        "clock": "08:45:00",
        "price": "0.6",
    }
    assert [columns[i].cut_json(0) for i in (1, 3, 4)] == [2**60, False, "2024-01-05"]


def test_times_compare_across_units_and_zones():
    days = np.array(["1500-01-01", "2024-01-01", "9999-12-31"], "M8[D]")
    schema = learn_schema(days[:, None])
    assert schema.encode(days[:, None]).tolist() == [[0, 1, 2]]
    assert codes(schema, days[1:2].astype("M8[ns]")) == [1]
    paris = pd.date_range("2024-01-01", periods=3, freq="h", tz="Europe/Paris")
    assert codes(learn_schema(frame(paris)), paris.tz_convert("Asia/Tokyo")) == [0, 1, 2]
    with pytest.raises(ValueError, match="time zone"):
        codes(learn_schema(frame(paris)), paris.tz_localize(None))


def test_constant_and_missing_columns_keep_their_places():
    X = pd.DataFrame({"same": [1, 1], "void": [None, None], "gap": [1, None], "x": [1, 2]})
    schema = learn_schema(X)
    found = [(column.n_bins, column.has_missing) for column in schema.columns]
    assert found == [(1, False), (1, False), (1, True), (2, False)]
    assert schema.encode([[5, "any", 7, None]])[:, 0].tolist() == [0, 0, 0, M]


def test_more_columns_than_rows():
    X = np.arange(200).reshape(2, 100)
    assert learn_schema(X).encode(X).tolist() == [[0, 1]] * 100


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,25", "3"], r"'x'.*row 1 holds '1,5'.*--decimal-comma.*--categorical"),
        ([1.5, 2, "?", 4], r"'x'.*row 3 holds '\?'.*--missing WORD"),
        (["0", "1", "n/a", "1"], r"'x'.*'n/a'.*--missing WORD"),
        (["$1,200.50", "$3.00"], r"'x'.*thousands"),
        (["01/02/2024", "03/02/2024"], r"'x'.*'01/02/2024'.*--date-format"),
    ],
)
def test_disguised_numbers_are_labels_only_on_request(values, message):
    with pytest.raises(ValueError, match=message):
        learn_schema(frame(values))
    (column,) = learn_schema(frame(values), categorical=["x"]).columns
    assert column.levels == tuple(sorted(set(map(str, values))))


def test_numbers_named_as_categorical():
    schema = learn_schema(frame([10, 2, None, 10]), categorical=[0])
    assert schema.columns[0].levels == (2, 10)
    assert codes(schema, [10, 2]) == codes(schema, ["10", "2"]) == [1, 0]
    with pytest.raises(ValueError, match="Did you mean 'x'"):
        learn_schema(frame([1, 2]), categorical=["xx"])


def test_leading_zeros_mark_labels():
    with pytest.warns(UserWarning, match="'007'"):
        assert learn_schema(frame(["007", "7", "7"])).columns[0].levels == ("007", "7")


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (scipy.sparse.eye(3, format="csr"), TypeError, "sparse"),
        (np.eye(2) * 1j, ValueError, "Complex data not supported"),
        (np.arange(3), ValueError, "Reshape your data"),
        ([[1, 2], [3]], ValueError, "rows of one length"),
        (np.empty((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.empty((3, 0)), ValueError, r"0 feature\(s\) \(shape=\(3, 0\)\)"),
        ([[{"a": 1}], [2.0]], TypeError, "argument must be .* string.* number"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "2 columns are named 'a'"),
        (np.broadcast_to(0.0, (MAX_SHORT_ROWS + 1, 1000)), ValueError, "50,000,000"),
        (np.zeros((2, 1001)), ValueError, "1,000 columns"),
        (frame([f"L{i}" for i in range(MAX_LEVELS + 1)] * 2), ValueError, "limit is 1,024"),
    ],
)
def test_unusable_tables_are_refused(X, error, message):
    with pytest.raises(error, match=message):
        learn_schema(X)
