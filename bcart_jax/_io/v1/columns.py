"""A table's columns as format 1 had them, since its runs can go on with no others.

They were named only by text, cut at plain quantiles, and had just the ordered levels of training.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bcart_jax._data import Column, Schema, TrainingData, learn_schema
from bcart_jax._data.combinations import rounded_sum
from bcart_jax._data.cuts import learn_edges
from bcart_jax._data.schema import column_position
from bcart_jax._data.tables import Table
from bcart_jax._data.vectors import Vector
from bcart_jax._model.oblique import with_combinations

_MOST_CUTS = 255


def with_old_columns(data: TrainingData, parameters: Mapping[str, Any]) -> TrainingData:
    X, cuts = data.X, parameters["cuts"]
    if hasattr(X, "set_axis") and not any(isinstance(label, str) for label in X.columns):
        X = X.set_axis(range(X.shape[1]), axis=1)
    schema, table = learn_schema(X, data.weights, cuts, parameters["categorical"]), Table(X)
    given = {column_position(key, schema.names) for key in cuts or ()}
    columns = list(schema.columns)
    for position, column in enumerate(columns):
        if column.kind in ("category", "unused"):
            continue
        vector = table.vector(position, column.name)
        if column.kind == "ordinal":
            seen = np.unique(column.conform(vector).present())
            levels, edges = [column.levels[i] for i in seen], np.searchsorted(seen, column.edges)
            column = replace(column, levels=tuple(levels), edges=tuple(edges.tolist()))
        if position not in given:
            column = _cut_at_quantiles(column, column.conform(vector), data.weights)
        columns[position] = column
    return _encoded(data, replace(schema, columns=tuple(columns)))


def with_old_combinations(data: TrainingData, reserved: Collection[int]) -> TrainingData:
    own, schema = data.schema, with_combinations(data, reserved).schema
    added = schema.columns[len(own.columns) :]
    names = {name for column in added for name, _ in column.terms}
    values = {name: own.numeric(data.X, [own.names.index(name)])[:, 0] for name in names}
    recut = [_cut_at_quantiles(c, rounded_sum(c.terms, values), data.weights) for c in added]
    return _encoded(data, replace(schema, columns=(*own.columns, *recut)))


def _encoded(data: TrainingData, schema: Schema) -> TrainingData:
    return replace(data, schema=schema, codes=schema.encode(data.X))


def _cut_at_quantiles(column: Column, vector: Vector, weights: np.ndarray) -> Column:
    distinct, which = np.unique(vector.present(), return_inverse=True)
    gaps = np.arange(len(distinct) - 1)
    if len(gaps) > _MOST_CUTS:
        below = np.bincount(which, weights[~vector.missing]).cumsum()
        shares = below[:-1] / below[-1]
        borders = np.round((shares[1:] + shares[:-1]) / 2, 9)
        gaps = np.unique(np.searchsorted(borders, np.arange(1, _MOST_CUTS + 1) / (_MOST_CUTS + 1)))
    pairs = (replace(vector, values=distinct[i : i + 2], missing=np.zeros(2, bool)) for i in gaps)
    return replace(column, edges=tuple(learn_edges(pair, None)[0] for pair in pairs))
