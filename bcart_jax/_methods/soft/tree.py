"""A fitted soft tree: it predicts, and prints in the user's units."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from bcart_jax._data import n_rows, take_rows
from bcart_jax._fitted.conditions import plain
from bcart_jax._fitted.nodes import counted
from bcart_jax._methods.soft.design import Design
from bcart_jax._methods.soft.training import FeatureRows, Fit
from bcart_jax._model.leaves.formula import Formula

_BLOCK_CELLS = 1 << 22
_IDLE_ROWS = 0.01


class Expert(NamedTuple):
    coefficients: np.ndarray  # [output, 1 + feature]: the mean, or log odds against the first class
    rows: float  # of training, each counted by the share of it that arrives


class Gate(NamedTuple):
    coefficients: np.ndarray  # [1 + feature]: the log odds of going left
    left: "Gate | Expert"
    right: "Gate | Expert"

    @property
    def rows(self) -> float:
        return self.left.rows + self.right.rows


def link_nodes(fit: Fit, rows: FeatureRows, position: int = 1) -> Gate | Expert:
    """The subtree at a position, less any gate that shuts a side off or parts equal experts."""
    if position in fit.experts:
        return Expert(fit.experts[position], float(rows.weights.sum()))
    share = expit(fit.gates[position].astype(rows.features.dtype) @ rows.features)
    sides = {2 * position: rows.weights * share, 2 * position + 1: rows.weights * (1 - share)}
    lesser = min(sides, key=lambda child: sides[child].sum())
    if sides[lesser].sum() < _IDLE_ROWS:
        return link_nodes(fit, rows, lesser ^ 1)
    left, right = (link_nodes(fit, rows._replace(weights=w), child) for child, w in sides.items())
    are_experts = isinstance(left, Expert) and isinstance(right, Expert)
    if are_experts and np.array_equal(left.coefficients, right.coefficients):
        return Expert(left.coefficients, float(rows.weights.sum()))
    return Gate(fit.gates[position], left, right)


@dataclass(frozen=True, eq=False, repr=False)
class SoftTree:
    """Each row takes both branches of a gate, in shares, and its leaves' outputs are averaged."""

    design: Design
    root: Gate | Expert
    classes: np.ndarray | None
    target_name: str

    @property
    def n_leaves(self) -> int:
        return sum(isinstance(node, Expert) for node, _, _ in _walk(self.root))

    def outputs(self, X: Any) -> np.ndarray:
        """`[rows, outputs]`: the mean, or the class probabilities."""
        size = _BLOCK_CELLS // (1 + len(self.design.schema.columns) + len(self.design.features))
        starts = range(0, n_rows(X) or 1, size)
        blocks = (self.design.read(take_rows(X, slice(at, at + size))) for at in starts)
        return np.concatenate([self._blend(self.root, features).T for features in blocks])

    def summary(self) -> dict[str, Any]:
        """The gates and the leaves by heap position, with every digit, as plain values."""
        gates, leaves = {}, {}
        for node, position, _ in _walk(self.root):
            if isinstance(node, Gate):
                gates[str(position)] = self._terms(node.coefficients)
            else:
                outputs = zip(
                    self._output_names(), map(self._terms, node.coefficients), strict=True
                )
                leaves[str(position)] = {"rows": node.rows, "outputs": dict(outputs)}
        means = {feature.name: feature.centre for feature in self.design.features}
        return {"gates": gates, "experts": leaves, "if_missing": means}

    def table(self, of_gates: bool) -> pd.DataFrame:
        nodes = {at: own for own, at, _ in _walk(self.root) if isinstance(own, Gate) == of_gates}
        columns = {
            "rule" if of_gates else "formula": [self._text(node) for node in nodes.values()],
            "rows": [node.rows for node in nodes.values()],
        }
        return pd.DataFrame(columns, pd.Index(nodes, name="node"))

    def __repr__(self) -> str:
        lines = []
        for node, position, indent in _walk(self.root):
            text = self._text(node)
            if isinstance(node, Expert):
                text += f"  [{counted(round(node.rows, 1))}]"
            side = "" if position == 1 else ("left: ", "right: ")[position % 2]
            lines.append("|   " * indent + side + text)
        return "\n".join(lines)

    def _blend(self, node: Gate | Expert, features: np.ndarray) -> np.ndarray:
        scores = node.coefficients @ features
        if isinstance(node, Gate):
            left, right = self._blend(node.left, features), self._blend(node.right, features)
            return expit(scores) * left + expit(-scores) * right
        return scores if self.classes is None else softmax(np.pad(scores, ((1, 0), (0, 0))), axis=0)

    def _output_names(self) -> list[str]:
        if self.classes is None:
            return [plain(self.target_name)]
        first, *others = map(plain, self.classes)
        return [f"log odds of {label} to {first}" for label in others]

    def _text(self, node: Gate | Expert) -> str:
        if isinstance(node, Gate):
            return f"go left with weight {self._formula(node.coefficients, 'logit')}"
        outputs = zip(self._output_names(), node.coefficients, strict=True)
        texts = [f"{name} = {self._formula(row, 'identity')}" for name, row in outputs]
        return "; ".join(texts) or "the only class"

    def _formula(self, coefficients: np.ndarray, link: Any) -> Formula:
        centres = {feature.name: feature.centre for feature in self.design.features}
        scales = {feature.name: feature.scale for feature in self.design.features}
        return Formula(link, *self.design.in_units(coefficients), centres).rounded(scales)

    def _terms(self, coefficients: np.ndarray) -> dict[str, Any]:
        return dict(zip(("intercept", "slopes"), self.design.in_units(coefficients), strict=True))


def _walk(
    node: Gate | Expert, position: int = 1, depth: int = 0
) -> Iterator[tuple[Gate | Expert, int, int]]:
    yield node, position, depth
    if isinstance(node, Gate):
        yield from _walk(node.left, 2 * position, depth + 1)
        yield from _walk(node.right, 2 * position + 1, depth + 1)
