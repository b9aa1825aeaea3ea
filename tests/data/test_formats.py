"""One table in each kind of file."""

import bz2
import gzip
import lzma
import pickle
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from bcart_jax._data import learn_schema
from bcart_jax._data.files import read_table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
TABLE = pd.DataFrame(
    {
        "size": [1.5, 2.25, np.nan, 1.234, 7.0],
        "town": ["Paris", "Lyon", None, "Lyon", "Paris"],
        "n": [1, 2, 3, 2, 20180131],
        "day": pd.to_datetime(["2024-01-31", None, "1955-03-15", "2024-02-01", "2024-02-01"]),
    }
)
CSV = TABLE.to_csv(index=False).encode()


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_book(path, **sheets):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name, table in sheets.items():
            table.to_excel(book, sheet_name=name, index=False)


WRITERS = {
    "t.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV)),
    "t.csv.bz2": lambda path: path.write_bytes(bz2.compress(CSV)),
    "t.csv.xz": lambda path: path.write_bytes(lzma.compress(CSV)),
    "t.zip": lambda path: write_zip(path, {"t.csv": CSV, "README.txt": "", "__MACOSX/._t.csv": ""}),
    "text.xls": lambda path: path.write_bytes(CSV),
    "t.parquet": TABLE.to_parquet,
    "t.xlsx": lambda path: TABLE.to_excel(path, index=False, startrow=2, startcol=5),
    "t.sav": lambda path: pyreadstat.write_sav(TABLE, str(path)),
    "t.zsav": lambda path: pyreadstat.write_sav(TABLE, str(path), compress=True),
    "t.dta": lambda path: TABLE.to_stata(path, write_index=False),
    "new.dta": lambda path: pyreadstat.write_dta(TABLE, str(path)),
    "t.xpt": lambda path: pyreadstat.write_xport(TABLE, str(path)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_same_columns_and_codes(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    schema = learn_schema(TABLE)
    assert learn_schema(read_table(path)) == schema
    assert (schema.encode(read_table(path, schema=schema)) == schema.encode(TABLE)).all()
    if name != "text.xls":
        path.write_bytes(path.read_bytes()[:70])
        with pytest.raises(ValueError, match="Cannot read"):
            read_table(path)


def test_the_sheet_with_the_table_is_found_or_asked_for(tmp_path):
    codebook = pd.DataFrame({"name": list(TABLE), "meaning": "something"})
    write_book(path := tmp_path / "t.xlsx", notes=codebook[["name"]], codes=codebook, data=TABLE)
    with pytest.warns(UserWarning, match="from the sheet 'data'"):
        assert list(read_table(path, wanted=["size"])) == list(TABLE)
    with pytest.raises(ValueError, match=r"'codes', 'data'. Choose one with --sheet"):
        read_table(path)
    assert [read_table(path, sheet=sheet).shape for sheet in ("codes", "3")] == [(4, 2), (5, 4)]
    with pytest.raises(ValueError, match="Did you mean 'data'"):
        read_table(path, sheet="date")


def test_a_cell_merged_over_rows_stands_for_each(tmp_path):
    book = openpyxl.Workbook()
    for row in ["Stores"], ["town", "x", "y"], ["Lyon", 1, 2], [None, 3, 4], [None, 5, 6]:
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    book.active.merge_cells("A3:A4")
    book.save(tmp_path / "t.xlsx")
    with pytest.warns(UserWarning, match="'Stores'"):
        assert read_table(tmp_path / "t.xlsx")["town"].tolist() == ["Lyon", "Lyon", np.nan]


def test_a_zip_file_of_several_tables(tmp_path):
    write_zip(path := tmp_path / "t.zip", {"a.csv": CSV, "b.csv": "x\n1\n"})
    with pytest.raises(ValueError, match=r"'a.csv', 'b.csv'.*--sheet"):
        read_table(path)
    assert list(read_table(path, sheet="b.csv")) == ["x"]


def test_labels_and_declared_gaps(tmp_path):
    codes = {"mood": [3, 1, 9, 2, 1], "sex": [2, 1, 1, 2, 7], "age": [31, 98, 45, 60, 22]}
    pyreadstat.write_sav(
        pd.DataFrame(codes),
        str(path := tmp_path / "t.sav"),
        column_labels={"age": "Age in years"},
        variable_value_labels={
            "mood": {1: "low", 2: "fair", 3: "good", 9: "refused"},
            "sex": {1: "male", 2: "female"},
            "age": {98: "unknown"},
        },
        missing_ranges={"mood": [9]},
        variable_measure={"mood": "ordinal"},
    )
    with pytest.warns(UserWarning, match="'98 = unknown'.*--missing"):
        table = read_table(path)
    schema = learn_schema(table)
    assert [column.kind for column in schema.columns] == ["ordinal", "category", "number"]
    assert schema.columns[0].cuts == ("low", "fair")
    assert table["mood"].tolist() == ["good", "low", np.nan, "fair", "low"]
    assert table["sex"].tolist() == ["female", "male", "male", "female", "7"]
    assert table.attrs["column_labels"] == {"age": "Age in years"}
    assert read_table(path, missing=["98", "male"]).count().tolist() == [4, 3, 4]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"%PDF-1.7\n\xe2\xe3", "a PDF document"),
        (gzip.compress(b"X\n\0\0\0\3"), "an R data file"),
        (pickle.dumps(TABLE), "a Python pickle"),
        (np.random.default_rng(0).bytes(500), "a binary file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("encoding", [None, "latin-1"])
def test_other_binary_files_are_named(tmp_path, content, kind, encoding):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(ValueError, match=f"is {kind}") as caught:
        read_table(tmp_path / "t.csv", encoding=encoding)
    assert "--encoding" not in str(caught.value)
