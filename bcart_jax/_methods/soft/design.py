"""A table as the standardised numbers that gates and experts are linear in."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bcart_jax._data import Column, Schema, TrainingData
from bcart_jax._fitted.conditions import condition_of, plain
from bcart_jax._model.leaves.normal import mean_and_spread

MAX_FEATURES = 2048
MAX_CELLS = 1 << 27
_MOST_STEPS = 15  # of a column that has order but no unit


@dataclass(frozen=True, eq=False)
class Feature:
    """A number column, or else an indicator of some of a column's bins."""

    name: str
    position: int
    flags: np.ndarray | None  # float[bins + 1]: the value in each bin, and last where missing
    centre: float = 0.0
    scale: float = 1.0

    def raw(self, schema: Schema, X: Any, codes: np.ndarray) -> np.ndarray:
        if self.flags is not None:
            return self.flags.take(codes[self.position], mode="clip")
        values = schema.numeric(X, [self.position])[:, 0]
        if np.isinf(values).any():
            raise ValueError(
                f"Column {self.name!r} has infinite values, which a soft tree cannot weigh. Make "
                "them missing, or fit a Bayesian tree."
            )
        return values


@dataclass(frozen=True, eq=False)
class Design:
    schema: Schema
    features: tuple[Feature, ...]

    @classmethod
    def learn(cls, data: TrainingData) -> Self:
        schema = data.schema
        wanted = [f for at, column in enumerate(schema.columns) for f in _features(at, column)]
        if len(wanted) > MAX_FEATURES or len(wanted) * data.n_rows > MAX_CELLS:
            raise ValueError(
                f"The table has {data.n_rows:,} rows of {len(wanted):,} numbers and levels. A soft "
                f"tree takes {MAX_FEATURES:,} of those, and {MAX_CELLS:,} cells. Choose fewer "
                "columns, merge rare levels, or fit a Bayesian tree."
            )
        features = []
        for feature in wanted:
            values = feature.raw(schema, data.X, data.codes)
            present = ~np.isnan(values)
            centre, scale = mean_and_spread(values[present], data.weights[present])
            scale = scale if feature.flags is None else 0.5  # A rare level gets no more pull.
            features.append(Feature(feature.name, feature.position, feature.flags, centre, scale))
        return cls(schema, tuple(features))

    def read(self, X: Any, dtype: Any = np.float64) -> np.ndarray:
        """`[1 + feature, rows]`, with ones first. A missing value stands at the training mean."""
        codes = self.schema.encode(X)
        matrix = np.ones((1 + len(self.features), codes.shape[1]), dtype)
        for row, feature in zip(matrix[1:], self.features, strict=True):
            values = feature.raw(self.schema, X, codes)
            row[:] = np.nan_to_num(values / feature.scale - feature.centre / feature.scale)
        return matrix

    def in_units(self, coefficients: np.ndarray) -> tuple[float, dict[str, float]]:
        """An intercept, and the slopes that are not zero, on the user's own scales."""
        intercept, slopes = float(coefficients[0]), {}
        for feature, coefficient in zip(self.features, coefficients[1:].tolist(), strict=True):
            if coefficient:
                slopes[feature.name] = coefficient / feature.scale
                intercept -= coefficient * (feature.centre / feature.scale)
        return intercept, slopes


def _features(position: int, column: Column) -> list[Feature]:
    bins = np.arange(column.n_bins + 1)
    chosen = [bins == column.n_bins] * column.has_missing
    if column.categorical:
        chosen += [bins == level for level in range(column.n_bins == 2, column.n_bins)]
    elif column.edges and not column.is_numeric:
        parts = np.array_split(np.arange(len(column.edges)), min(len(column.edges), _MOST_STEPS))
        chosen += [(bins > part[len(part) // 2]) & (bins < column.n_bins) for part in parts]
    features = [Feature(plain(column.name), position, None)] * (
        column.is_numeric and column.n_bins > 1
    )
    for takes in chosen:
        name = f"[{condition_of(column, takes, np.ones_like(takes))}]"
        features.append(Feature(name, position, np.append(takes[:-1], takes[-1] or np.nan)))
    return features
