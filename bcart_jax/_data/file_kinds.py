"""What kind of file this is, by its first bytes, and the bytes inside a compressed one."""

import bz2
import gzip
import lzma
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bcart_jax._errors import listing, suggest

PARQUET, WORKBOOK, TEXT = "parquet", "workbook", "text"
_ZIP = b"PK\x03\x04"
_READ = {
    b"PAR1": PARQUET,
    b"\xd0\xcf\x11\xe0": WORKBOOK,
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
    b"HEADER RECORD*******LIB": "xport",
}
_BY_SUFFIX = {f".{kind}": kind for kind in ("dta", "por", "sav", "sas7bdat")}
_BY_SUFFIX |= dict.fromkeys((".parquet", ".parq", ".pq"), PARQUET)
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma}
_NOT_READ = {
    "a PDF document": (b"%PDF",),
    "a picture": (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"),
    "an SQLite database": (b"SQLite format",),
    "an R data file": (b"X\n\0\0", b"RDX2\n", b"RDX3\n"),
    "a Feather file": (b"ARROW1", b"FEA1"),
    "an HDF5 file": (b"\x89HDF",),
    "a NumPy file": (b"\x93NUMPY",),
    "a Python pickle": (b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    "a 7-Zip, RAR or Zstandard archive": (b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd"),
    "an HTML or XML page": (b"<!DOCTYPE", b"<!doctype", b"<html", b"<?xml"),
    "a packed file that is not text": (_ZIP, *_READ),
}
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_HEAD = 4096


def kind_of(file: Path) -> str:
    """`PARQUET`, `WORKBOOK`, pyreadstat's name for a format, or else `TEXT`."""
    if (head := _head(file)).startswith(_ZIP):
        with zipfile.ZipFile(file) as archive:
            parts = {*archive.namelist()}
        return WORKBOOK if parts & {"xl/workbook.xml", "xl/workbook.bin", "content.xml"} else TEXT
    by_suffix = _BY_SUFFIX.get(file.suffix.lower(), TEXT)
    return next((kind for start, kind in _READ.items() if head.startswith(start)), by_suffix)


@contextmanager
def unpacked(file: Path, member: str | None) -> Iterator[Any]:
    """A stream of the bytes of a table in text."""
    if (head := _head(file)).startswith(_ZIP):
        with zipfile.ZipFile(file) as archive, archive.open(_member(archive, member)) as stream:
            yield stream
        return
    opener = next((by.open for start, by in _UNPACKERS.items() if head.startswith(start)), open)
    with opener(file, "rb") as stream:
        yield stream


def check_is_text(stream: Any, encoding: str, path: str) -> None:
    head = stream.read(_HEAD)
    kind = next((name for name, starts in _NOT_READ.items() if head.startswith(starts)), None)
    is_utf_16 = re.match(rb"\xff\xfe|\xfe\xff|\0?([\t-~]\0){8}", head)
    controls = sum(c < " " and c not in "\t\n\r\f\x1b" for c in head.decode(encoding, "replace"))
    if kind or (controls > max(4, len(head) / 20) and not is_utf_16):
        raise ValueError(
            f"{path!r} is {kind or 'a binary file of an unknown kind'}. Unpack it, or save its "
            "table as CSV, Parquet, Excel, SPSS, Stata or SAS."
        )


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD)


def _member(archive: zipfile.ZipFile, wanted: str | None) -> str:
    names = [name for name in archive.namelist() if not name.endswith("/")]
    names = [name for name in names if not Path(name).name.startswith(".")]  # as macOS adds
    if wanted is not None:
        if wanted not in names:
            raise ValueError(f"The zip file holds no {wanted!r}.{suggest(wanted, names)}")
        return wanted
    for suffixes in _TEXT_SUFFIXES[:2], _TEXT_SUFFIXES, "":
        if len(tables := [name for name in names if name.lower().endswith(suffixes)]) == 1:
            return tables[0]
    raise ValueError(f"The zip file holds {listing(names)}. Name its table with --sheet NAME.")
