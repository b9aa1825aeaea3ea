"""A user's table, target and weights, checked and ready to sample on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from bcart_jax._data import target
from bcart_jax._data.cautions import warn_of_a_missing_code
from bcart_jax._data.copies import Lines
from bcart_jax._data.decision import Decision
from bcart_jax._data.design import Design
from bcart_jax._data.learning import learn_schema
from bcart_jax._data.limits import check_training_size
from bcart_jax._data.sampling import Sampling, read_design
from bcart_jax._data.schema import Schema
from bcart_jax._data.tables import check_paired, table_shape, take_rows
from bcart_jax._data.weights import read_weights
from bcart_jax._errors import suggest

_TASKS = ("regression", "classification")
_AS_REPEATS = Sampling()


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The rows of positive weight."""

    schema: Schema
    codes: np.ndarray  # uint16[columns, rows]
    weights: np.ndarray  # float64[rows], as the likelihood sees them: they sum to the evidence
    y: np.ndarray  # float64[rows], or int32[rows] indexing `classes`
    classes: np.ndarray | None
    target_name: str
    X: Any  # The user's own table, for leaves that need raw numbers.
    design: Design
    decision: Decision = field(default_factory=Decision)
    row_weight: float = 1.0  # what one of the table's rows weighs on average, if they were scaled

    @cached_property
    def n_rows(self) -> int:
        return len(self.weights)

    @cached_property
    def total_weight(self) -> float:
        # Sorted, so that the order of the rows cannot change the rounding.
        return float(np.sort(self.weights).sum())

    @property
    def repeats(self) -> np.ndarray:
        """What each row is worth as evidence of the population: its weight, without its class's."""
        by_class = self.decision.class_weights
        return self.weights if by_class is None else self.weights / by_class[self.y]

    def with_decision(self, settings: Mapping[str, Any], scaled: bool = True) -> "TrainingData":
        """Under a classifier's `event`, `costs` and `class_weight`.

        Class weights add no evidence, so they are `scaled` to the effective sample size.
        """
        if self.classes is None:
            return self
        decision = Decision.read(settings, self.classes, np.bincount(self.y, self.weights))
        if (by_class := decision.class_weights) is None or not scaled:
            return self.with_same(decision)
        by_class = by_class / by_class.max()
        by_class = by_class * self.design.scale_of(self.weights * by_class[self.y])
        return self.with_same(replace(decision, class_weights=by_class))._with_row_weight()

    def with_same(self, decision: Decision) -> "TrainingData":
        """Under a decision that was read before."""
        if (by_class := decision.class_weights) is None:
            return replace(self, decision=decision)
        weights = read_weights(self.weights * by_class[self.y], self.n_rows)
        return replace(self, weights=weights, decision=decision)

    def _with_row_weight(self) -> "TrainingData":
        if self.weights is self.design.weights:
            return self
        return replace(self, row_weight=self.total_weight / float(self.design.rows.sum()))


def prepare(
    X: Any,
    y: Any,
    task: Literal["regression", "classification"] | str,
    weights: Any = None,
    cuts: Mapping[str, Sequence[Any]] | None = None,
    categorical: Sequence[str | int] | None = None,
    sampling: Sampling = _AS_REPEATS,
) -> TrainingData:
    """Check the inputs, drop rows of weight 0, learn the columns and encode them."""
    if task not in _TASKS:
        raise ValueError(f"Unknown task {task!r}.{suggest(task, _TASKS)}")
    rows, width = table_shape(X)
    check_training_size(rows, width)
    check_paired(X, y=y, sample_weight=weights, groups=sampling.groups, strata=sampling.strata)
    name, values = target.read_target(y, rows)
    weights = read_weights(weights, rows)
    kept = weights > 0
    if not kept.all():
        X = take_rows(X, kept)
    weights = weights[kept]
    are_repeats = rows and sampling.kind_of(weights) != "sampling"
    schema = learn_schema(X, weights if are_repeats else None, cuts, categorical)
    if task == "regression":
        values = target.as_numbers(name, values)
    target.check_usable(name, target.unusable_targets(values) & kept)
    values, classes = values[kept], None
    if task == "classification":
        values, classes = target.as_classes(name, values)
    else:
        warn_of_a_missing_code(name, values)
    codes = schema.encode(X)
    design = read_design(sampling, weights, kept, Lines(X, values, (schema, codes)))
    data = TrainingData(schema, codes, design.effective_weights, values, classes, name, X, design)
    return data._with_row_weight()
