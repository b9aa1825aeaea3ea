"""The columns of a table that a leaf model reads: regressors, and those named for a role."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, Self

import jax
import numpy as np

from bcart_jax._data import Schema, TrainingData, n_rows
from bcart_jax._data.schema import column_position
from bcart_jax._errors import suggest
from bcart_jax._model.leaves.base import require
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.leaves.normal import mean_and_spread
from bcart_jax._model.pytrees import static


def find_column(schema: Schema, key: Any, setting: str) -> int:
    """The position of a column that a setting names, or gives by position."""
    position = column_position(key, schema.names)
    if position is None:
        raise ValueError(
            f"The leaf's {setting} names {key!r}, which is not a column of the predictors' table."
            f"{suggest(key, schema.names)}"
        )
    return position


@jax.tree_util.register_static
@dataclass(frozen=True)
class Exposure:
    """The column that multiplies a rate into a mean. With none, every row has 1."""

    positions: tuple[int, ...]
    name: str | None

    @classmethod
    def choose(cls, key: Any, schema: Schema, role: str = "exposure") -> Self:
        if key is None:
            return cls((), None)
        position = _number_column(schema, key, role)
        return cls((position,), schema.names[position])

    def read(self, schema: Schema, X: Any, role: str = "exposure") -> np.ndarray:
        if self.name is None:
            return np.ones(n_rows(X))
        values = schema.numeric(X, self.positions)[:, 0]
        usable = np.isfinite(values) & (values >= 0)
        require(usable, f"The {role} {self.name!r}", "a number of 0 or more", "Fill it in")
        return values

    def with_rate(self, data: TrainingData, role: str = "exposure") -> tuple[np.ndarray, float]:
        """The training rows' exposures, and their overall rate."""
        values = self.read(data.schema, data.X, role)
        require(values > 0, f"The {role} {self.name!r}", "positive", "Drop such rows")
        # With no outcome at all, half of one keeps the prior proper.
        return values, float((data.weights @ data.y or 0.5) / (data.weights @ values))


@jax.tree_util.register_static
@dataclass(frozen=True)
class Baseline:
    """The column that holds another model's predictions."""

    position: int
    name: str

    @classmethod
    def choose(cls, key: Any, schema: Schema) -> Self:
        position = _number_column(schema, key, "baseline")
        return cls(position, schema.names[position])

    def read(self, schema: Schema, X: Any) -> np.ndarray:
        values = schema.numeric(X, [self.position])[:, 0]
        require(np.isfinite(values), f"The baseline {self.name!r}", "a number", "Fill it in")
        return values


def _number_column(schema: Schema, key: Any, role: str) -> int:
    if not isinstance(key, str | Integral):
        raise ValueError(f"The {role} must be the name of a column. Add its values to X as one.")
    position = column_position(key, schema.names)
    if position is None:
        raise ValueError(
            f"The {role} {key!r} is not a column of the predictors' table."
            f"{suggest(str(key), schema.names)}"
        )
    if schema.columns[position].categorical:
        raise ValueError(f"The {role} {schema.names[position]!r} holds labels. Make it numbers.")
    return position


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Regressors:
    """Number columns, standardised. A missing value stands at its column's training mean."""

    centres: np.ndarray
    scales: np.ndarray
    positions: tuple[int, ...] = static()
    names: tuple[str, ...] = static()

    @classmethod
    def choose(
        cls, columns: Any, data: TrainingData, most: int, reserved: Collection[int] = ()
    ) -> Self:
        """The named columns; by default, every number column that varies and is not reserved."""
        schema = data.schema
        if columns is None:
            numeric = [i for i, column in enumerate(schema.columns) if column.is_numeric]
            positions = [i for i in numeric if i not in reserved]
        else:
            positions = _named(schema, columns)
        values = _finite(schema, data.X, positions)
        if columns is None:
            varies = np.nanmin(values, axis=0) < np.nanmax(values, axis=0)
            positions, values = np.compress(varies, positions).tolist(), values[:, varies]
        if len(positions) > most:
            raise ValueError(
                f"This leaf takes at most {most} regressors, not {len(positions):,}. Choose some "
                'with its "columns" setting: the tree can still split on the others.'
            )
        moments = [mean_and_spread(x[~np.isnan(x)], data.weights[~np.isnan(x)]) for x in values.T]
        centres, scales = np.reshape(moments, (-1, 2)).T
        return cls(centres, scales, tuple(positions), tuple(schema.names[i] for i in positions))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def scale_by_name(self) -> dict[str, float]:
        return dict(zip(self.names, self.scales.tolist(), strict=True))

    def read(self, schema: Schema, X: Any) -> np.ndarray:
        """`[regressor, rows]`."""
        values = _finite(schema, X, self.positions)
        # Divided first, so that values near the largest float do not overflow.
        return np.nan_to_num(values / self.scales - self.centres / self.scales).T

    def formula(
        self,
        coefficients: np.ndarray,
        link: Literal["identity", "log", "logit"] = "identity",
        exposure: str | None = None,
    ) -> Formula:
        """From an intercept and slopes on the standardised columns."""
        slopes = coefficients[1:] / self.scales
        return Formula(
            link,
            float(coefficients[0] - slopes @ self.centres),
            dict(zip(self.names, slopes.tolist(), strict=True)),
            dict(zip(self.names, self.centres.tolist(), strict=True)),
            exposure,
        )


def linear_predictor(coefficients: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    """`[..., rows]`, from an intercept and slopes `[1 + regressor, ..., rows]`."""
    return sum((b * x for b, x in zip(coefficients[1:], regressors, strict=True)), coefficients[0])


def _named(schema: Schema, columns: Any) -> list[int]:
    if isinstance(columns, str) or not np.iterable(columns):
        raise ValueError(f'The leaf\'s "columns" must be a list of names, not {columns!r}.')
    positions = list(dict.fromkeys(find_column(schema, key, '"columns"') for key in columns))
    for position in positions:
        if not schema.columns[position].is_numeric:
            raise ValueError(
                f"Column {schema.names[position]!r} does not hold numbers, so it cannot be a "
                'regressor. Leave it out of the leaf\'s "columns": the tree can still split on it.'
            )
    return positions


def _finite(schema: Schema, X: Any, positions: Sequence[int]) -> np.ndarray:
    values = schema.numeric(X, positions)
    for position, column in zip(positions, values.T, strict=True):
        remedy = 'Make such values missing, or leave it out of the leaf\'s "columns"'
        require(~np.isinf(column), f"The regressor {schema.names[position]!r}", "finite", remedy)
    return values
