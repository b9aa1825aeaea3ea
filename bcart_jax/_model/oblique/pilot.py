"""The rows and columns on which directions are sought."""

from collections.abc import Collection

import numpy as np

from bcart_jax._data import TrainingData
from bcart_jax._model.oblique.gains import Sample, step_gain

MAX_COMBINED = 16
_MOST_ROWS = 2000
_MOST_CLASSES = 8
_CLIP = 8.0  # Spreads from the median, so that a few wild values do not steer the search.
_LARGEST = 1e100


def pilot_sample(
    data: TrainingData, reserved: Collection[int], rng: np.random.Generator
) -> tuple[Sample, dict[str, np.ndarray], np.ndarray]:
    """The sample; its leading number columns, in full and by name; and their spreads."""
    rows, weights = _canonical_rows(data, rng)
    targets = _targets(data, rows, weights)
    ranks = _ranks(data, rows, targets[0], weights)
    by_gain = np.arange(len(ranks))
    if np.ptp(targets, axis=1).any():
        by_gain = np.argsort(-step_gain(Sample(ranks, targets, weights), ranks), kind="stable")
    positions = [position for position in by_gain.tolist() if position not in reserved]
    values = _number_columns(data, positions)
    scaled, spreads = zip(
        *(_standardise(column[rows], weights) for column in values.values()), strict=True
    )
    names = data.schema.names
    others = [position for position in positions[:MAX_COMBINED] if names[position] not in values]
    return Sample(np.vstack([scaled, ranks[others]]), targets, weights), values, np.array(spreads)


def _canonical_rows(data: TrainingData, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Distinct rows with their total weights, so that order and repeats change nothing."""
    keys = np.unique(data.y, return_inverse=True)[1].astype(np.uint64)
    for position, column in enumerate(data.schema.columns):
        ranks = data.codes[position]
        if column.is_numeric:  # Rows in one bin can differ.
            ranks = np.unique(data.schema.numeric(data.X, [position])[:, 0], return_inverse=True)[1]
        keys = (keys ^ keys >> 29) * np.uint64(0x9E3779B97F4A7C15) + ranks.astype(np.uint64)
    _, rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(inverse, data.weights).round(9) + 1e-12
    kept = rng.permutation(len(rows))[:_MOST_ROWS]
    return rows[kept], weights[kept]


def _targets(data: TrainingData, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    if data.classes is None:
        return _standardise(data.y[rows], weights)[0][None]
    commonest = np.argsort(-np.bincount(data.y[rows], weights), kind="stable")[:_MOST_CLASSES]
    return (data.y[rows] == commonest[:, None]).astype(float)


def _ranks(
    data: TrainingData, rows: np.ndarray, target: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Every column as ordered numbers: a category's levels go by their mean target."""
    ranks = data.codes[:, rows].astype(float)
    for position, column in enumerate(data.schema.columns):
        if column.categorical:
            codes = data.codes[position, rows]
            means = np.bincount(codes, weights * target) / (np.bincount(codes, weights) + 1)
            ranks[position] = means[codes]
    return ranks


def _number_columns(data: TrainingData, positions: list[int]) -> dict[str, np.ndarray]:
    values: dict[str, np.ndarray] = {}
    for position in positions:
        column = data.schema.columns[position]
        if column.is_numeric and column.edges and len(values) < MAX_COMBINED:
            numbers = data.schema.numeric(data.X, [position])[:, 0]
            if 1 / _LARGEST < np.nanmax(np.abs(numbers)) < _LARGEST:
                values[column.name] = numbers
    if len(values) < 2:
        raise ValueError(
            "Oblique splits need two or more columns of finite numbers that vary, and the table "
            f'has {len(values)}. Leave `splits` at "axis".'
        )
    return values


def _standardise(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Scaled about the median, where missing values go too; and the scale."""
    present = ~np.isnan(values)
    if not present.any():
        return np.zeros(len(values)), 1.0
    least, low, median, high, most = np.quantile(
        values[present], [0, 0.1, 0.5, 0.9, 1], weights=weights[present], method="inverted_cdf"
    )
    spread = (high - low or most - least or 2.5) / 2.5  # About a normal's standard deviation.
    return np.nan_to_num((values - median) / spread).clip(-_CLIP, _CLIP), spread
