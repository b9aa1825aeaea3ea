"""A Parquet file as the dataframe that was saved."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from bcart_jax._data import text
from bcart_jax._data.limits import check_file_width, check_training_size
from bcart_jax._data.tables import check_distinct_names
from bcart_jax._data.vectors import without_views
from bcart_jax._errors import listing
from bcart_jax._notices import notify


def read_parquet(path: Path, most_rows: int | None) -> pd.DataFrame:
    """The row labels that pandas saved stay the index, so they are no predictor."""
    # Spark's times would wrap round after the year 2262, were they read as nanoseconds.
    with parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        names, saved = file.schema_arrow.names, file.schema_arrow.pandas_metadata or {}
        check_file_width(len(names))
        check_distinct_names(names)
        if most_rows:
            check_training_size(file.metadata.num_rows, 0, most_rows)
        columns = {name: _as_series(file.read([name])[name]) for name in names}
    frame = pd.DataFrame(columns, copy=False)
    for column in saved.get("columns", ()):
        name = column.get("field_name")
        # Arrow restores categoricals of text only.
        if column["pandas_type"] == "categorical" and name in frame:
            ordered = column["metadata"]["ordered"]
            frame[name] = pd.Categorical(frame[name], ordered=ordered)
    index = [name for name in saved.get("index_columns", ()) if name in names]
    if most_rows and (named := [name for name in index if not name.startswith("__index_level_")]):
        notify(
            f"The file's index, {listing(named)}, is no predictor unless the model file's "
            '"predictors" lists it.'
        )
    return frame.set_index(index) if index else frame


def _as_series(column: pa.ChunkedArray) -> pd.Series:
    """Integers with gaps stay exact, where floats would merge the large ones."""
    if pa.types.is_integer(column.type) and column.null_count:
        masked = pd.api.types.pandas_dtype(str(column.type).capitalize().replace("Ui", "UI"))
        return column.to_pandas(types_mapper={column.type: masked}.get)
    if pa.types.is_decimal(column.type):  # Through text, which gives the nearest float.
        column = column.cast(pa.string()).cast(pa.float64())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        words = column.dictionary_encode()  # A long column of labels is held as codes.
        if len(words) and not text.may_be_values(words.chunk(0).dictionary[:1000].to_pylist()):
            return words.to_pandas()
    return without_views(column).to_pandas(date_as_object=False)
