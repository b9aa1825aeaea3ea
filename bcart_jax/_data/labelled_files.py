"""SPSS, Stata and SAS files, with their labels of values and of columns."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bcart_jax._data.cells import CellFormat
from bcart_jax._data.header import as_wanted
from bcart_jax._data.limits import check_file_width, check_training_size
from bcart_jax._data.missing_codes import without_codes
from bcart_jax._data.tables import COLUMN_LABELS
from bcart_jax._data.vectors import as_level
from bcart_jax._errors import listing
from bcart_jax._notices import notify


def read_labelled(
    file: Path,
    kind: str,
    encoding: str | None,
    cells: CellFormat,
    wanted: frozenset[str],
    most_rows: int | None,
) -> pd.DataFrame:
    """The library makes the codes that the file declares missing into gaps."""
    import pyreadstat

    read, options = getattr(pyreadstat, f"read_{kind}"), {"encoding": encoding} if encoding else {}
    try:
        _, facts = read(str(file), metadataonly=True, **options)
        check_file_width(facts.number_columns)
        if most_rows:
            check_training_size(facts.number_rows or 0, 0, most_rows)
        table, facts = read(str(file), **options)
        labels = dict(facts.variable_value_labels)
        for catalog in file.with_suffix(".sas7bcat"), file.with_name("formats.sas7bcat"):
            if kind == "sas7bdat" and catalog.is_file() and not labels:
                formats = pyreadstat.read_sas7bcat(str(catalog), encoding)[1].value_labels
                labels = {c: formats[f] for c, f in facts.variable_to_label.items() if f in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        remedy = " Name it with --encoding, as in cp1252." * ("encoding" in str(error))
        raise OSError(f"It is damaged, or is no {kind} file: {error}.{remedy}") from error
    columns, titles = {}, {}
    for own, name in zip(table, as_wanted(list(table), wanted), strict=True):
        column = table.pop(own)
        if facts.readstat_variable_types.get(own) == "float":
            column = column.astype(np.float32)
        elif facts.readstat_variable_types.get(own) == "string":
            column = column.str.strip().mask(lambda words: words == "")
        elif facts.readstat_variable_types.get(own, "").startswith("int"):
            column = column.infer_objects()
        column = without_codes(column, cells.missing)
        if own in labels and name not in cells.quantities:
            is_ordered = facts.variable_measure.get(own) == "ordinal"
            column = _with_levels(name, column, labels[own], is_ordered, name in cells.labels)
        columns[name] = column
        if (title := (facts.column_names_to_labels.get(own) or "").strip()) not in ("", own):
            titles[name] = title
    frame = pd.DataFrame(columns, copy=False)
    frame.attrs[COLUMN_LABELS] = titles
    return frame


def _with_levels(
    name: str, column: pd.Series, labels: Mapping[Any, str], is_ordered: bool, are_levels: bool
) -> pd.Series:
    """Unless most of its values have no label: it is then a quantity."""
    seen = set(column.dropna().unique().tolist())
    labelled = sorted(seen & labels.keys())
    if 2 * len(labelled) < len(seen) and not are_levels and column.dtype.kind in "iuf":
        if labelled:
            notify(
                f"Column {name!r} is read as numbers, since only some have labels: "
                f"{listing(f'{as_level(code)} = {labels[code]}' for code in labelled)}. For any "
                "that marks a gap, use --missing CODE."
            )
        return column
    codes = sorted(
        seen | labels.keys() if is_ordered else seen, key=lambda c: (isinstance(c, str), c)
    )
    levels = {code: labels.get(code, "").strip() or str(as_level(code)) for code in codes}
    kind = pd.CategoricalDtype(list(dict.fromkeys(levels.values())), ordered=is_ordered)
    return column.map(levels).astype(kind)
