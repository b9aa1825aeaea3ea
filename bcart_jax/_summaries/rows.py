"""Summaries at the rows of a table: shared leaves, and partial dependence."""

from typing import Any

import numpy as np
import pandas as pd
import scipy

from bcart_jax._data import Column, n_rows, take_rows, times
from bcart_jax._data.tables import Table
from bcart_jax._data.vectors import narwhals
from bcart_jax._errors import suggest
from bcart_jax._fitted import Ensemble
from bcart_jax._fitted.ensemble import equal_tails
from bcart_jax._model.settings import whole_number

MAX_PAIRED_ROWS = 3000
_AVERAGED_ROWS = 1000


def same_leaf(ensemble: Ensemble, X: Any) -> pd.DataFrame:
    if n_rows(X) > MAX_PAIRED_ROWS:
        raise ValueError(
            f"same_leaf gives a value for every pair of rows, and takes at most "
            f"{MAX_PAIRED_ROWS:,} rows, not {n_rows(X):,}. Pass a sample."
        )
    leaves = ensemble.leaves_of_codes(ensemble.domain.schema.encode(X))
    distance = scipy.spatial.distance
    apart = distance.squareform(
        distance.pdist(np.ascontiguousarray(leaves.T, float), "hamming", w=ensemble.weights)
    )
    labels = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(1 - apart, labels, labels)


def partial_dependence(
    ensemble: Ensemble, X: Any, name: str | int, level: float, points: int
) -> pd.DataFrame:
    domain = ensemble.domain
    position = column_position(domain.schema.own_columns, name)
    column = domain.schema.columns[position]
    domain.schema.encode(take_rows(X, slice(1)))  # refuses a table of other columns
    if domain.schema.named and column.name in (names := Table(X).names):
        position = names.index(column.name)  # X may lack an optional column
    sources, values = value_grid(column, X, position, whole_number(points, "points", 2, 1024))
    rows = np.random.default_rng(0).permutation(n_rows(X))[:_AVERAGED_ROWS]
    varied = with_column_from(X, np.tile(rows, len(sources)), position, sources.repeat(len(rows)))
    codes, features = domain.encode(varied)
    mean = ensemble.average_of_codes(codes, features).reshape(len(sources), len(rows), -1).mean(1)

    draws, start = ensemble.resampled(), 0
    parameters = draws.draw_parameters(np.random.default_rng(0))
    # The extra point takes the rows that pad the last chunk.
    totals = np.zeros((len(sources) + 1, mean.shape[1], len(draws)))
    for chunk in draws.evaluate(domain.leaf.predict, parameters, codes, features):
        point = ((start + np.arange(chunk.shape[-1])) // len(rows)).clip(max=len(sources))
        present, firsts = np.unique(point, return_index=True)
        totals[present] += np.add.reduceat(chunk, firsts, axis=-1).transpose(2, 0, 1)
        start += len(point)
    lower, upper = equal_tails(totals[:-1] / len(rows), level).reshape(-1, 2).T

    index = pd.Index(values, name=column.name).repeat(mean.shape[1])
    classes = {} if domain.classes is None else {"class": np.tile(domain.classes, len(sources))}
    return pd.DataFrame(classes | {"mean": mean.ravel(), "lower": lower, "upper": upper}, index)


def column_position(columns: tuple[Column, ...], name: str | int) -> int:
    names = [column.name for column in columns]
    if isinstance(name, int | np.integer) and 0 <= name < len(names):
        return int(name)
    if name not in names:
        raise ValueError(f"There is no column {name!r}.{suggest(name, names)}")
    return names.index(name)


def value_grid(column: Column, X: Any, position: int, points: int) -> tuple[np.ndarray, list[Any]]:
    """Every level, or evenly ranked distinct values: a row of X that holds each, and the value."""
    vector = Table(X).vector(position, column.name)
    if column.kind != "unused" and not vector.missing.all():
        vector = column.conform(vector)
    if column.kind == "unused" or vector.missing.all():
        raise ValueError(f"Column {column.name!r} has no values to vary. Choose another.")
    distinct, firsts = np.unique(vector.present(), return_index=True)
    size = len(distinct) if column.levels else min(points, len(distinct))
    chosen = np.linspace(0, len(distinct) - 1, size).round().astype(int)
    values = distinct[chosen].tolist()
    if column.levels:
        values = [column.levels[index] for index in values]
    elif column.kind in times.KINDS:
        values = [times.value(column.kind, tick * vector.tick, column.timezone) for tick in values]
    return np.flatnonzero(~vector.missing)[firsts[chosen]], values


def with_column_from(X: Any, rows: np.ndarray, position: int, sources: np.ndarray) -> Any:
    """Rows of X, but with one column taken from other rows, so that every type is kept."""
    if isinstance(X, list | tuple):
        X = np.array(X, object)
    table, other = take_rows(X, rows), take_rows(X, sources)
    if isinstance(table, np.ndarray):
        table[:, position] = other[:, position]
        return table
    if isinstance(table, pd.DataFrame):
        table.isetitem(position, other.iloc[:, position].array)
        return table
    nw = narwhals()
    return nw.from_native(table).with_columns(nw.from_native(other)[:, position]).to_native()
