import datetime as dt
import subprocess
import sys
from decimal import Decimal

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet

from bcart_jax import datasets
from bcart_jax._cli.predictions import matching_columns
from bcart_jax._cli.table_options import table_options
from bcart_jax._data import MISSING, delimited, learn_schema, select_columns
from bcart_jax._data.files import read_table

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = "size,town,n\n1.5,Orléans,1\n2.25,Lyon,2\n,Lyon,3\n"
EXPECTED = pd.DataFrame(
    {"size": [1.5, 2.25, None], "town": ["Orléans", "Lyon", "Lyon"], "n": [1, 2, 3]}
)


def assert_same(found, expected):
    def values(table):
        return [(name, [None if pd.isna(v) else v for v in table[name]]) for name in table]

    assert values(found) == values(expected)


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CLEAN, {}),
        ("\n\n" + CLEAN, {}),
        (CLEAN.replace(",", ";"), {}),
        (CLEAN.replace(",", ", ").replace("Lyon", '"Lyon" '), {}),
        (CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1), {}),
        (CLEAN.replace(",", "\xa7"), {"separator": "\xa7"}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", ", "), {}),
        ("\ufeff" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n"), {}),
        (CLEAN.replace("\n", "\r\n", 2), {}),
        (CLEAN.replace("\n", "\n\n"), {}),
        (CLEAN.replace("\n", "\n  \n"), {}),
        (CLEAN.replace("\n", "\n,,\n"), {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace("\n,", "\nNA,"), {}),
        (CLEAN.replace("\n,", "\n?,"), {"missing": ["?"]}),
        (CLEAN.replace("\n,", "\ndon't know,"), {"missing": ["don't know"]}),
        ("Survey,,\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace(",", ";").replace(".", ","), {"decimal": ","}),
        ("sep=;\r\n" + CLEAN.replace(",", ";"), {}),
        ("\ufeffsep=,\n" + CLEAN, {"skip": 1}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        (CLEAN.replace(",", "\t"), {"separator": "tab"}),
        (CLEAN.replace(",", " "), {"separator": " "}),
        (
            CLEAN.replace("\n,", "\nNA,").replace(",", "  \t ").replace("\n", "\n "),
            {"separator": "space"},
        ),
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_files_as_people_save_them(save, content, options):
    assert_same(read_table(save(content), **options), EXPECTED)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Survey\n\n" + CLEAN, "above the header is left out, from 'Survey'"),
        ("Survey,,\n" + CLEAN, "'Survey'"),
        ("# Survey, 2024\n# By: us\n" + CLEAN, "'# Survey 2024'"),
        ("```csv\n" + CLEAN + "```\n", "left out"),
        (CLEAN.replace("n\n", "n\n(cm),,[kg]\n", 1), "one of units"),
        (CLEAN.replace("n\n", "n\n$,,-\n", 1), "one of units"),
        (CLEAN + "3.75,Total,6\n", "'Total', is left out"),
        (CLEAN + "Grand total:,,6\nMean,,2\n\nSource: a survey,,\n", "left out"),
        (CLEAN + "\n(3 rows affected)\n", "note below the table"),
        (EXPECTED.to_csv(), "no name, and numbers the rows"),
        (EXPECTED.set_axis([7, 0, 7]).to_csv(), "no name, and numbers the rows"),
        (EXPECTED.set_axis([1, 2, 3]).to_csv()[1:], "no name, and numbers the rows"),
        (CLEAN.replace(",", ";").replace(".", ","), "decimal comma"),
        (CLEAN.replace("\n,", "\nn/a,"), "'n/a' is read as missing"),
        (CLEAN.replace("\n,", "\n#DIV/0!,"), "is read as missing"),
        (CLEAN.replace("size", "Size"), "'Size' is read as 'size'"),
    ],
)
def test_what_is_plain_is_read_and_said(save, content, said):
    with pytest.warns(UserWarning, match=said):
        assert_same(read_table(save(content), wanted=["size"]), EXPECTED)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12,34,567", "7"], [1234.5, 1234567, 7]),
        (["1.234,5", "1\xa0500", "2.000"], [1234.5, 1500, 2000]),
        (["$1,200.50", "($3.00)", "-$4"], [1200.5, -3, -4]),
        (["\u22122.5", "3.5-", "\uff11\uff12"], [-2.5, -3.5, 12]),
        (["12.3%", "7 %", "100%"], [0.123, 0.07, 1]),
        (["1.5 kg", "2 kg", "3kg"], [1.5, 2, 3]),
    ],
)
def test_dressed_numbers(save, cells, numbers):
    with pytest.warns(UserWarning, match="'x' is read as numbers|decimal comma"):
        table = read_table(save("x;y\n" + "".join(f"{cell};1\n" for cell in cells)))
    assert table["x"].tolist() == numbers


@pytest.mark.parametrize(
    "cells", [["36 months", "60 months"], ["2", "2-"], ["1.5 kg", "2 lb"], ["$1.5", "\xa32"]]
)
def test_labels_and_mixed_units_are_not_made_numbers(save, cells):
    assert read_table(save("x,y\n{},1\n{},1\n".format(*cells)))["x"].tolist() == cells


@pytest.mark.parametrize("label", ["", "Alle"])
def test_a_line_of_sums_needs_no_known_label(save, label):
    lines = "kind,x,y\n" + "".join(f"{'ab'[i % 2]},{i},{i / 3:.2f}\n" for i in range(12))
    with pytest.warns(UserWarning, match="sums up the others"):
        assert len(read_table(save(f"{lines}{label},66,22.0\n"))) == 12
    assert len(read_table(save(f"{lines}{label},67,5\n"))) == 13


def test_a_level_named_total_is_data(save):
    schema = learn_schema(read_table(save("hip,x\ntotal,1\npartial,2\ntotal,3\n")))
    assert len(read_table(save("hip,x\npartial,2\ntotal,3\n"), schema=schema)) == 2


@pytest.mark.parametrize("name", ["table.csv", "table.parquet"])
def test_a_missing_code_matches_by_value(tmp_path, name):
    table = pd.DataFrame(
        {
            "x": np.float32([-999, 2.5, -99.9]),
            "big": [-999, 2**60 + 1, -999],
            "word": ["-999.0", "a", "?"],
            "day": pd.to_datetime(["1900-01-01", "2024-01-01 10:00", None], format="ISO8601"),
        }
    )
    getattr(table, f"to_{name[6:]}")(tmp_path / name, index=False)
    found = read_table(tmp_path / name, missing=["-999", "-99.90", "?", "1900-01-01"])
    assert found.count().tolist() == [1] * 4
    assert found.iloc[1].tolist() == table.iloc[1].tolist()


@pytest.mark.parametrize("years", [(1940, 1989), (1925, 2005), (1995, 2024), (2020, 2055)])
def test_years_of_two_digits_keep_their_order(save, years):
    days = pd.Series([pd.Timestamp(year, 3, 15) for year in range(years[0], years[1] + 1)])
    lines, form = ["day", *days.dt.strftime("%d-%b-%y")], {"date_format": "%d-%b-%y"}
    with pytest.warns(UserWarning, match="years are read as {} to {}".format(*years)):
        table = read_table(save("\n".join(lines)), **form)
    assert table["day"].tolist() == days.tolist()
    for row in 0, len(days) - 1:  # A new row alone takes its century from the training rows.
        alone = read_table(save(f"day\n{lines[row + 1]}"), schema=learn_schema(table), **form)
        assert alone["day"].tolist() == [days[row]]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y-%m-%d %H:%M"])
def test_an_open_end_is_the_latest_date(save, form):
    days = [dt.datetime(9999, 12, 31), dt.datetime(2020, 1, 13)]
    table = read_table(save("day\n" + "\n".join(day.strftime(form) for day in days)))
    for X in table, pd.DataFrame({"day": days}, dtype=object):
        assert learn_schema(table).encode(X).tolist() == [[1, 0]]


def test_far_dates_from_spark(tmp_path):
    table = pa.table({"end": [dt.datetime(9999, 12, 31), dt.datetime(2020, 1, 1)]})
    path = tmp_path / "table.parquet"
    parquet.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_table(path)["end"].dt.year.tolist() == [9999, 2020]


def test_a_file_of_many_blocks(save, monkeypatch):
    """Each column changes its kind after the first block."""
    rows = range(300)
    table = pd.DataFrame(
        {
            "grows": [i**4 if i < 290 else 0.5 for i in rows],
            "late": [i if 100 < i < 200 else None for i in rows],
            "code": [str(i) if i < 250 else "007" for i in rows],
            "day": pd.date_range("2024-01-01", periods=300).where(np.arange(300) // 100 == 1),
            "note": [f'line\n"{i % 7}", more' for i in rows],
        }
    )
    path = save(table.to_csv(index=False, float_format="%.12g") + "Total,1,2,,\n")
    monkeypatch.setattr(delimited, "_BLOCK", 700)
    with pytest.warns(UserWarning, match="'Total'"):
        assert_same(read_table(path), table)
    with pytest.raises(ValueError, match="limit of 100 "):
        read_table(path, most_rows=100)
    with pytest.raises(ValueError, match="Line 602 has 2 fields"):
        read_table(save(table.to_csv(index=False) + "1,2\n"))


def test_a_long_file_is_held_as_numbers_and_codes(save):
    table = read_table(save("small,word\n" + "17,a long label\n3,another\n" * 5000))
    assert table.memory_usage(deep=True).sum() < 2.1 * len(table)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2,3\n4,5,6\n", {}, "'a b', names only some of the 3 columns.*--skip"),
        ("X1,X2\nlimit,age\n1,2\n3,4\n", {}, "'limit', 'age'.*--skip 1"),
        ('a,b\n1,"5 inch\n2,x\n3,"6 inch\n', {}, "Line 2 opens a quote"),
        ('a,b\n1,x\n2,"5 inch\n3,x\n', {}, "Line 3 opens a quote"),
        ('a,b\n"1,234",1\n"2,500",2\n', {}, "'1,234'.*--decimal-comma.*--decimal-point"),
        ("a;b\n1.234;1\n2.500;2\n", {}, "'1.234'.*--decimal-point or --decimal-comma"),
        ('a,b\n"1,2",1\n"2,3",2\n', {}, "'1,2'.*--decimal-comma.*--categorical"),
        (CLEAN, {"encoding": "utf-9"}, "Unknown encoding"),
        (CLEAN.encode("latin-1"), {}, "--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        ("a;b\n1.23;1\n2,5;2\n", {"decimal": ","}, "'a' holds '1.23'"),
        ("a;b\n1,5;1\nlost;2\n2,5;2\n3,5;2\n", {"decimal": ","}, "'lost'.*--missing"),
        (CLEAN.replace("\n,", "\nnone,"), {}, "'size'.*'none'.*--missing"),
        (CLEAN + "1,Lyon\n2,Lyon,4\n", {}, "number of fields"),
        (CLEAN + "1,Lyon,4,5\n", {}, "number of fields"),
        ("a,a\n1,2\n", {}, "2 columns are named 'a'"),
        ("4,4,a\n1,2,a\n", {}, "no header line, use --no-header"),
        (CLEAN, {"separator": "::"}, "one character"),
        (CLEAN, {"separator": ";"}, "one column.*separator ';'"),
        (CLEAN.replace(",", " "), {"text_columns": ["town"]}, "no separator, which --separator"),
        ("d\n03/04/2021\n05/04/2021\n", {}, '"%d/%m/%Y" or --date-format "%m/%d/%Y"'),
        ("d\n25-Mar-99 10:00\n26-Mar-99 11:30\n", {}, 'form: --date-format "%d-%b-%y %H:%M" '),
        ("d\n2021/03/04\n2021/02/30\n2021/03/05\n", {}, "row 2 holds '2021/02/30'"),
        ("a,b\n", {}, "no rows"),
        ("", {}, "no rows"),
        (CLEAN, {"text_columns": ["twon"]}, "Did you mean 'town'"),
    ],
)
def test_ambiguous_files_name_the_cause(save, content, options, message):
    with pytest.raises(ValueError, match=message):
        learn_schema(read_table(save(content), **options))


@pytest.mark.parametrize("spelling", ["LYON", "Lyon.", "\uff2cyon"])
def test_two_spellings_of_a_level_are_one_in_a_file_and_pointed_out_in_a_frame(save, spelling):
    path = save(f"{CLEAN}3,{spelling},4\n")
    with pytest.warns(UserWarning, match="is read as 'Lyon'"):
        assert read_table(path)["town"].iloc[-1] == "Lyon"
    table = read_table(path, text_columns=["town"])
    with pytest.warns(UserWarning, match="'town' has the levels .* kept apart"):
        learn_schema(table)
    assert spelling in learn_schema(table, categorical=["town"]).columns[1].levels


@pytest.mark.parametrize("separator", ";\t|")
@pytest.mark.parametrize(
    ("lines", "decimal"),
    [(["mass, kg|size, cm|y", "1,5|2,5|1"], ","), (["city, state, land|y", "a, b, c|1"], ".")],
)
def test_commas_in_names_and_cells_are_no_separator(save, separator, lines, decimal):
    content = "\n".join([*lines, lines[1]]).replace("|", separator)
    assert list(read_table(save(content), decimal=decimal)) == lines[0].split("|")


def test_a_quoted_semicolon_is_no_separator(save):
    assert list(read_table(save('"a;b",c\n"1;2",3\n'))) == ["a;b", "c"]


def test_a_file_with_no_header(save):
    path = save("no,30-39,left,3\nno,40-49,right,2\nyes,30-39,left,1\n")
    with pytest.warns(UserWarning, match="--no-header"):
        read_table(path)
    table = read_table(path, has_header=False)
    assert table.to_dict("list")["column4"] == [3, 2, 1]
    schema = learn_schema(table.drop(columns="column1"))
    new = read_table(save("40-49,left,1\n"), has_header=False, schema=schema)
    assert schema.encode(matching_columns(new, schema, False)).tolist() == [[1], [0], [0]]


def test_na_can_be_a_level(save):
    path = save("land,x,day\nNA,1,NA\nDE,NA,2024-01-01\nNA,2,2024-01-02\n,2,2024-01-02\n")
    assert read_table(path)["land"].count() == 1
    schema = learn_schema(read_table(path, keep_na=True))
    assert [column.kind for column in schema.columns] == ["category", "number", "datetime"]
    assert schema.encode(read_table(path, schema=schema))[0].tolist() == [1, 0, 1, MISSING]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y/%m/%d", "%Y.%m.%d %H:%M", "%d %b %Y", "%d-%b-%Y", "%d%b%Y", "%B %d, %Y"),
        *("%d %B %Y %H:%M:%S.%f", "%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y %I:%M:%S %p"),
    ],
)
def test_dates_that_can_mean_only_one_thing_need_no_flag(save, form):
    days = pd.Series(pd.to_datetime(["2021-05-04", "2021-03-25", "2021-12-01"]))
    table = days.dt.strftime(form).to_frame("day")
    assert read_table(save(table.assign(n=1).to_csv(index=False)))["day"].tolist() == days.tolist()
    assert learn_schema(table) == learn_schema(days.to_frame("day"))


@pytest.mark.parametrize(
    "words",
    [["4 Sept 2021", "Fri, 5th March 2021 10:00"], ["2021/9/4", "2021/03/05 10:00"]],
)
def test_dates_that_explain_themselves_may_differ_in_form(save, words):
    found = read_table(save(pd.DataFrame({"day": words, "n": 1}).to_csv(index=False)))["day"]
    assert found.tolist() == [pd.Timestamp("2021-09-04"), pd.Timestamp("2021-03-05 10:00")]


def test_parquet_keeps_what_pandas_saved(tmp_path):
    table = pd.DataFrame(
        {
            "size": pd.Categorical(["S", "L", None], ["S", "M", "L"], ordered=True),
            "store": pd.Categorical([30, None, 10]),
            "grade": pd.Categorical([3, 1, 2], ordered=True),
            "wait": pd.to_timedelta([1, None, 3], "h"),
            "zoned": pd.date_range("2024-01-01", periods=3, tz="Asia/Tokyo"),
        },
        index=[7, 3, 5],
    )
    path = tmp_path / "table.parquet"
    table.to_parquet(path)
    assert learn_schema(read_table(path)) == learn_schema(table)
    table.rename_axis("patient").to_parquet(path)
    with pytest.warns(UserWarning, match="index, 'patient', is no predictor"):
        found = read_table(path)
    assert list(found) == list(table)
    assert select_columns(found, ["patient"])["patient"].tolist() == [7, 3, 5]


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="It cannot write views.")
def test_parquet_decimals_are_numbers_and_views_are_text(tmp_path):
    columns = {"price": [Decimal("0.30"), None], "word": pa.array(["a", None], pa.string_view())}
    parquet.write_table(pa.table(columns), tmp_path / "table.parquet")
    expected = pd.DataFrame({"price": [0.3, None], "word": ["a", None]})
    assert_same(read_table(tmp_path / "table.parquet"), expected)


def test_each_column_of_a_wide_file_keeps_its_own_type(save):
    kinds = [1, 2], [0.5, None], ["a", "b"]
    table = pd.DataFrame({f"x{i}": kinds[i % 3] for i in range(130)})
    assert_same(read_table(save(table.to_csv(index=False))), table)


def test_labels_are_not_reinterpreted(save):
    path = save('<b>,"a""b",$x$,=1+1,hex\nyes,T,007,01/02/2024,0x1F\nno,F,12,02/02/2024,0x20\n')
    table = read_table(path)
    assert list(table) == ["<b>", 'a"b', "$x$", "=1+1", "hex"]
    assert table.iloc[0].tolist() == ["yes", "T", "007", "01/02/2024", "0x1F"]
    assert read_table(path, date_format="%d/%m/%Y").iloc[0, 3] == pd.Timestamp("2024-02-01")


def test_the_last_row_counts_for_types(save):
    table = read_table(save("x,y\n" + "1,a\n" * 30_000 + '1.5,"b,c"\n'))
    assert table.iloc[-1].tolist() == [1.5, "b,c"]


def test_csv_and_parquet_keep_values_exact(save, tmp_path):
    table = pd.DataFrame(
        {
            "big": pd.array([2**60 + 1, None, 2**60]),
            "stamp": pd.to_datetime([1700000000 * 10**9 + 1, 1700000000 * 10**9, None]),
            "zoned": pd.date_range("2024-01-01", periods=3, tz="UTC"),
            "flag": [True, False, True],
        }
    )
    schema = learn_schema(table)
    table.to_parquet(tmp_path / "table.parquet")
    for path in save(table.to_csv(index=False)), tmp_path / "table.parquet":
        assert (learn_schema(read_table(path)).encode(table) == schema.encode(table)).all()
        assert (schema.encode(read_table(path, schema=schema)) == schema.encode(table)).all()


def test_one_new_row_is_read_with_the_training_types(save):
    schema = learn_schema(read_table(save("code,x,y\n1.0,1,1\nA,2,2\nA,3,3\nB,4,4\n")))
    new = read_table(save("y,extra,x,code\n2,?,,1.0\n"), schema=schema)
    assert schema.encode(select_columns(new, schema.names))[:, 0].tolist() == [0, MISSING, 1]
    with pytest.raises(ValueError, match=r"no column 'cod'\. Did you mean 'code'"):
        select_columns(new, ["cod"])


def test_a_path_is_one_local_file(save, tmp_path):
    save("a\n1\n", "data1.csv")
    assert read_table(save("a\n2\n", "data[1].csv"))["a"].tolist() == [2]
    for path in tmp_path / "*.csv", tmp_path:
        with pytest.raises(ValueError, match="not a file"):
            read_table(path)
    with pytest.raises(ValueError, match="Cannot read"):
        read_table(save("not Parquet at all", "broken.parquet"))


def test_the_flags_reach_the_reader(save):
    @click.command()
    @click.argument("path")
    @table_options
    def show(path, table):
        click.echo(table.read(path).to_csv(index=False, lineterminator="|"), nl=False)

    path = save("title\nx;zip;day\n1,5;1.0;01/02/2024\n?;2;02/02/2024\n")
    flags = "--decimal-comma --skip 1 --missing ? --categorical zip --date-format %d/%m/%Y"
    result = CliRunner().invoke(show, [str(path), *flags.split()])
    assert result.output == "x,zip,day|1.5,1.0,2024-02-01|,2,2024-02-02|"


def test_examples():
    shapes = {name: datasets.load(name).shape for name in ("kyphosis", "ozone", "biopsy")}
    assert shapes == {"kyphosis": (81, 4), "ozone": (111, 5), "biopsy": (683, 10)}
    assert read_table("example:five_leaf").iloc[0].tolist() == [9, "D", 5.580746901248699]
    with pytest.raises(ValueError, match="Did you mean 'ozone'"):
        datasets.load("ozon")


def test_the_data_layer_does_not_import_jax():
    code = "import sys, bcart_jax._data; print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
