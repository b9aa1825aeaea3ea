import gzip
import subprocess
import sys
from decimal import Decimal

import click
import pandas as pd
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import parquet

from bcart_jax import datasets
from bcart_jax._cli.predictions import matching_columns
from bcart_jax._cli.table_options import table_options
from bcart_jax._data import MISSING, learn_schema, select_columns
from bcart_jax._data.files import read_table

pytestmark = pytest.mark.filterwarnings("error")
CLEAN = "size,town,n\n1.5,Orléans,1\n2.25,Lyon,2\n,Lyon,3\n"
EXPECTED = pd.DataFrame(
    {"size": [1.5, 2.25, None], "town": ["Orléans", "Lyon", "Lyon"], "n": [1, 2, 3]}
)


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
    pd.testing.assert_frame_equal(read_table(save(content), **options), EXPECTED)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("Survey\n\n" + CLEAN, {}, "'Survey'.*--skip"),
        (CLEAN, {"encoding": "utf-9"}, "Unknown encoding"),
        ("Survey,,\n" + CLEAN, {}, "'Survey'.*--skip"),
        (CLEAN.encode("latin-1"), {}, "--encoding"),
        (CLEAN.encode("utf-16"), {}, "--encoding"),
        (CLEAN.replace(",", ";").replace(".", ","), {}, "'size'.*'1,5'.*--decimal-comma"),
        ("a;b\n1.234;1\n2,5;2\n", {"decimal": ","}, "'a' holds '1.234'"),
        (CLEAN.replace("\n,", "\nnone,"), {}, "'size'.*'none'.*--missing"),
        (CLEAN + "1,Lyon\n2,Lyon,4\n", {}, "number of fields"),
        (CLEAN + "1,Lyon,4,5\n", {}, "number of fields"),
        ("a,a\n1,2\n", {}, "2 columns are named 'a'"),
        ("4,4,a\n1,2,a\n", {}, "no header line, use --no-header"),
        (CLEAN, {"separator": "::"}, "one character"),
        (CLEAN, {"separator": ";"}, "one column.*separator ';'"),
        (CLEAN.replace(",", " "), {"text_columns": ["town"]}, "separator ',', which --separator"),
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


@pytest.mark.parametrize("spelling", ["LYON", "Lyon.", "Lyon\0", "Orle\u0301ans"])
def test_two_spellings_of_a_level_are_pointed_out(save, spelling):
    table = read_table(save(f"{CLEAN}3,{spelling},4\n"))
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


def test_parquet_decimals_are_numbers_and_views_are_text(tmp_path):
    columns = {"price": [Decimal("0.30"), None], "word": pa.array(["a", None], pa.string_view())}
    parquet.write_table(pa.table(columns), tmp_path / "table.parquet")
    expected = pd.DataFrame({"price": [0.3, None], "word": ["a", None]})
    pd.testing.assert_frame_equal(read_table(tmp_path / "table.parquet"), expected)


def test_a_line_of_totals_is_pointed_out(save):
    with pytest.warns(UserWarning, match="last line starts with 'Total'"):
        assert len(read_table(save(CLEAN + ",Total,6\n"))) == 4


def test_each_column_of_a_wide_file_keeps_its_own_type(save):
    kinds = [1, 2], [0.5, None], ["a", "b"]
    table = pd.DataFrame({f"x{i}": kinds[i % 3] for i in range(130)})
    pd.testing.assert_frame_equal(read_table(save(table.to_csv(index=False))), table)


def test_a_gzipped_file(save):
    path = save(gzip.compress(CLEAN.encode()), "table.csv.gz")
    pd.testing.assert_frame_equal(read_table(path), EXPECTED)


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
