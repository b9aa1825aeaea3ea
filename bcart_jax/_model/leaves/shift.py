"""Numbers beside another model's predictions: each leaf holds how far they lie above those."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from bcart_jax._data import Schema, TrainingData
from bcart_jax._model.leaves.columns import Baseline
from bcart_jax._model.leaves.formula import Formula
from bcart_jax._model.leaves.measures import ratio
from bcart_jax._model.leaves.normal import NormalLeaf
from bcart_jax._model.pytrees import static


class ShiftLeaf(NormalLeaf):
    """A normal leaf for the target less the baseline. The last sum is of the baseline."""

    squares_at = 2

    baseline: Baseline = static()

    @classmethod
    def from_data(cls, settings: Mapping[str, Any], data: TrainingData) -> Self:
        settings = dict(settings)
        baseline = Baseline.choose(settings.pop("baseline"), data.schema)
        errors = dataclasses.replace(data, y=data.y - baseline.read(data.schema, data.X))
        return cls(**vars(NormalLeaf.from_data(settings, errors)), baseline=baseline)

    @property
    def reserved_columns(self) -> tuple[int, ...]:
        return (self.baseline.position,)

    @property
    def baseline_name(self) -> str:
        return self.baseline.name

    @property
    def has_one_value(self) -> bool:
        return True

    @property
    def value_name(self) -> str:
        return "actual less expected"

    def row_statistics(self, data: TrainingData) -> np.ndarray:
        expected = self.baseline.read(data.schema, data.X)
        errors = super().row_statistics(dataclasses.replace(data, y=data.y - expected))
        return np.column_stack([errors, expected])

    def features(self, schema: Schema, X: Any) -> np.ndarray:
        return self.baseline.read(schema, X)[None]

    def baseline_outputs(self, features: Any) -> np.ndarray:
        return features

    def predict(self, parameters: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        return parameters[:1] if features is None else parameters[:1] + features[0]

    def observed_value(
        self, y: np.ndarray, features: Any, weights: np.ndarray
    ) -> tuple[float, np.ndarray]:
        return ratio(y - features[0], weights)

    def node_facts(self, sums: np.ndarray) -> dict[str, np.ndarray]:
        expected = sums[-1] / sums[0]
        return {
            "actual": expected + self.mean + self.scale * sums[1] / sums[0],
            "expected": expected,
        }

    def formula(self, parameters: np.ndarray) -> Formula:
        return Formula("identity", float(parameters[0]), {}, {}, baseline=self.baseline.name)

    def describe(self, parameters: np.ndarray) -> str:
        return str(self.formula(parameters).rounded({}))
