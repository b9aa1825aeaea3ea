"""What the commands make of analysts' files."""

import json

import duckdb
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

from bcart_jax import ShortTreeRegressor, _data
from bcart_jax._cli import main
from bcart_jax._data import delimited
from bcart_jax._data.files import read_table
from bcart_jax._estimators.base import TreeEstimator

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": RNG.integers(20, 70, 200), "town": RNG.choice(["Lyon", "Nice"], 200)})
TABLE["y"] = (2 * (TABLE["age"] > 40) + 3 * (TABLE["town"] == "Nice") + RNG.normal(size=200)).round(
    2
)
SHORT = "--target y --method short --resamples 0"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)


def bcart(line, status=0):
    result = CliRunner().invoke(main, line, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr if status else result.stdout


def fitted(line):
    return json.loads(bcart(f"fit {line} --json"))


@pytest.mark.slow
def test_each_format_gives_the_same_tree_and_labels_reach_the_report():
    codes = TABLE.assign(town=TABLE["town"].map({"Lyon": 1, "Nice": 2}))
    labels = {"variable_value_labels": {"town": {1: "Lyon", 2: "Nice"}}}
    pyreadstat.write_sav(codes, "t.sav", column_labels={"age": "Age at entry"}, **labels)
    pyreadstat.write_dta(codes, "t.dta", **labels)
    pyreadstat.write_xport(TABLE, "t.xpt")
    TABLE.to_csv("t.zip")
    TABLE.to_parquet("t.parquet")
    with pd.ExcelWriter("t.xlsx") as book:
        TABLE.describe().T.to_excel(book, sheet_name="summary")
        TABLE.to_excel(book, sheet_name="data", index=False)
    expected = fitted(f"t.csv {SHORT}")["short_tree"]["tree"]
    assert len(expected["splits"]) == 3
    for kind in "zip", "parquet", "xlsx", "xpt", "dta", "sav":
        assert fitted(f"t.{kind} {SHORT} --out m.npz")["short_tree"]["tree"] == expected
    bcart("report m.npz --sections leaves")
    with open("report.html", encoding="utf-8") as page:
        assert "Age at entry" in page.read()


def test_a_retyped_label_is_one_level_and_a_code_keeps_its_case():
    typed = ["O'Hara", "O\u2019Hara", "O'Hara", "east", "East.", "\uff45\uff41\uff53\uff54", "east"]
    codes = ["AA", "Aa", "aa", "AaBbCc", "aabbcc", "AABBCC", "AA"]
    pd.DataFrame({"typed": typed, "code": codes}).to_csv("t.csv", index=False)
    with pytest.warns(UserWarning, match="In column 'typed', .* and 2 more likewise"):
        table = read_table("t.csv")
    assert table.to_numpy().T.tolist() == [["O'Hara"] * 3 + ["east"] * 4, codes]
    assert read_table("t.csv", text_columns=["typed"])["typed"].tolist() == typed
    schema = _data.learn_schema(pd.DataFrame({"typed": ["EAST", "EAST", "west"]}))
    with pytest.warns(UserWarning, match="is read as"):
        assert read_table("t.csv", schema=schema)["typed"][3:].tolist() == ["EAST"] * 4


def test_sql_finds_a_level_with_its_accents_stored_either_way():
    X = pd.DataFrame({"town": ["Lyon", "Lyon", "Orle\u0301ans"] * 20})
    tree = ShortTreeRegressor(resamples=0).fit(X, 9.0 * (X["town"] != "Lyon")).tree_
    new = pd.DataFrame({"town": ["Lyon", "Orle\u0301ans", "Orl\xe9ans"]})
    found = duckdb.sql(tree.to_query("new")).df()["prediction"]
    assert found.tolist() == tree.predict(new).tolist() and found[0] < found[1] == found[2]


def test_a_test_file_without_the_weights_is_told_of_or_refused():
    TABLE[:100].assign(n=[1, 2] * 50).to_csv("t.csv", index=False)
    TABLE[100:].to_csv("plain.csv", index=False)
    TABLE[100:].assign(count=2).to_csv("renamed.csv", index=False)
    line = f"t.csv {SHORT} --weights n --test"
    assert any("lack 'n', the weights" in each for each in fitted(f"{line} plain.csv")["notices"])
    assert "If 'count' holds them" in bcart(f"fit {line} renamed.csv", 1)


def test_json_does_not_call_a_tree_settled_that_was_cut_short():
    short = fitted("t.csv --target y --method short --max-time 1e-9")["short_tree"]
    assert (short["cut_short"], short["settled"]) == (True, False)


def test_a_table_too_long_for_the_posterior_gets_the_short_tree_alone(monkeypatch):
    monkeypatch.setattr(_data, "MAX_ROWS", 100)
    monkeypatch.setattr(TreeEstimator, "_most_rows", 100)
    found = fitted("t.csv --target y --resamples 0")
    assert found["method"] == "short" and "short tree alone" in found["notices"][0]
    for flags in "--no-short-tree", "--steps 100", "--method cart":
        assert "--method short" in bcart(f"fit t.csv --target y {flags}", 1)


def test_a_long_file_is_refused_from_a_count_of_its_lines(monkeypatch):
    monkeypatch.setattr(delimited, "_LONG_FILE", 0)
    with open("t.csv", "w") as file:
        file.write("x,note\n" + '1,"two\nlines"\n\n' * 100)
    assert len(read_table("t.csv", most_rows=100)) == 100
    monkeypatch.delattr(delimited.Delimited, "blocks")
    with pytest.raises(ValueError, match="limit of 99 "):
        read_table("t.csv", most_rows=99)


@pytest.mark.parametrize(
    "content",
    [
        f"{TABLE.to_csv()},{TABLE['age'].sum()},,{TABLE['y'].sum()}\n",
        f"{TABLE.to_csv(index=False)}{TABLE['age'].mean():.1f},All,{TABLE['y'].mean():.2f}\n",
        TABLE.to_csv(index=False).replace("\n", f"\n,Both,{TABLE['y'].sum()}\n", 1),
    ],
    ids=["sums below an index", "means", "sums on top"],
)
def test_a_line_that_sums_up_the_others_is_left_out(content):
    with open("t.csv", "w") as file:
        file.write(content)
    with pytest.warns(UserWarning, match="left out"):
        assert read_table("t.csv").to_numpy().tolist() == TABLE.to_numpy().tolist()


def test_hours_and_the_index_of_a_filtered_table():
    hours = {"half": ["9am", "1 PM", "12am"] * 9, "whole": ["9:00", "24:00", "0:30"] * 9}
    X = pd.DataFrame(hours, np.arange(27) * 2).reset_index()
    with pytest.warns(UserWarning, match="'index' is left out"):
        assert _data.learn_schema(X).encode(X[:3]).tolist() == [[0, 0, 0], [1, 2, 0], [1, 2, 0]]
