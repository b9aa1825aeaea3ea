"""What a tree's arrays mean."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from bcart_jax._data import Decision, Design, Schema, TrainingData
from bcart_jax._model.leaves import LeafModel
from bcart_jax._model.problem import Problem


class Weighting(NamedTuple):
    """What is kept of the training rows' design."""

    kind: str | None = None  # of the weights, if there were any
    row_weight: float = 1.0  # what one row added to the sums on average, without its class's weight
    has_groups: bool = False

    @classmethod
    def of(cls, design: Design) -> "Weighting":
        kind = None if design.kind == "repeats" and (design.weights == 1).all() else design.kind
        return cls(kind, design.row_weight, design.groups is not None)


@dataclass(frozen=True, eq=False)
class Domain:
    schema: Schema
    leaf: LeafModel
    classes: np.ndarray | None
    target_name: str
    decision: Decision = field(default_factory=Decision)
    weighting: Weighting = field(default_factory=Weighting)
    # Sums of sampling weights do not say how many rows a leaf has. No file keeps this.
    sample: TrainingData | None = None

    @classmethod
    def of(cls, problem: Problem) -> "Domain":
        data = problem.data
        target, weighting = (data.classes, data.target_name), Weighting.of(data.design)
        sample = data if weighting.kind == "sampling" else None
        return cls(data.schema, problem.model.leaf, *target, data.decision, weighting, sample)

    @property
    def directions_in_words(self) -> str:
        """Empty if no column has a direction."""
        return self.describe_directions(self.decision.event)

    def describe_directions(self, event: int | None, called: Callable[[str], str] = str) -> str:
        """Of that class's rate, with each column's name as it is `called`."""
        subject, sign = f"predicted {called(self.target_name)}", -1 if event == 0 else 1
        if self.classes is not None:
            subject = f"rate of {self.classes[0 if sign < 0 else -1]}"
        parts = [
            f"never {verb} with a rise in {' or '.join(names)}"
            for verb, wanted in (("falls", sign), ("rises", -sign))
            if (names := [called(c.name) for c in self.schema.columns if c.direction == wanted])
        ]
        return f"By constraint, the {subject} {', and '.join(parts)}." if parts else ""

    def encode(self, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
        """A table's codes, and what the leaves need of it."""
        return self.schema.encode(X), self.leaf.features(self.schema, X)
