"""Rows whose outcomes are known, and what each model loses on them."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bcart_jax._data import n_rows, take_rows, target
from bcart_jax._data.decision import class_positions
from bcart_jax._data.weights import read_weights
from bcart_jax._errors import listing
from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._model.leaves.columns import require
from bcart_jax._model.leaves.survival import SurvivalLeaf
from bcart_jax._summaries.losses import log_loss, rmse

Floats = NDArray[np.float64]
_LEAST_LOG_DENSITY = -50.0  # A discrete time that training never saw has no chance at all.


class Rows(NamedTuple):
    X: Any
    y: np.ndarray  # numbers, or indices into the classes
    weights: Floats
    features: np.ndarray | None

    @classmethod
    def read(cls, domain: Domain, X: Any, y: Any, sample_weight: Any) -> Self:
        weights = read_weights(sample_weight, n_rows(X))
        kept = weights > 0
        y = read_outcomes(y, domain.classes, kept)
        if len(y) < 2 or weights.sum() < 2:
            raise ValueError("Judging a model takes at least 2 rows, and a weight counts repeats.")
        if domain.leaf.kind == "lognormal":
            require(y > 0, "On a log scale, the target", "above 0", "Leave out such rows")
        X = X if kept.all() else take_rows(X, kept)
        return cls(X, y, weights[kept], domain.encode(X)[1])

    def mean(self, values: Floats) -> tuple[float, float]:
        """With its standard error."""
        mean = np.average(values, weights=self.weights)
        spread = np.average((values - mean) ** 2, weights=self.weights)
        return float(mean), float(np.sqrt(spread / (self.weights.sum() - 1)))


def read_outcomes(y: Any, classes: np.ndarray | None, kept: NDArray[np.bool_]) -> np.ndarray:
    name, values = target.read_target(y, len(kept))
    values = target.as_numbers(name, values) if classes is None else values
    target.check_usable(name, target.unusable_targets(values) & kept)
    if classes is None:
        return values[kept]
    index, labels = target.as_classes(name, values[kept])
    positions = class_positions(labels, classes)
    if (positions < 0).any():
        raise ValueError(
            f"The new rows hold classes that training lacked: {listing(labels[positions < 0])}. "
            f"The model knows {listing(classes.tolist())}. Correct those rows, or leave them out."
        )
    return positions[index]


def loss_name(domain: Domain) -> str:
    is_rmse = domain.classes is None and not isinstance(domain.leaf, SurvivalLeaf)
    return "RMSE" if is_rmse else "log-loss"


def untilted(domain: Domain, outputs: Floats) -> Floats:
    """Probabilities as they would be without class weights."""
    if (weights := domain.decision.class_weights) is None:
        return outputs
    return outputs / weights / (outputs / weights).sum(axis=1, keepdims=True)


def losses(domain: Domain, outputs: Floats, rows: Rows) -> Floats:
    """A term for each row, whose mean is the RMSE or the log-loss."""
    if domain.classes is None:
        return rmse(outputs[:, 0] - rows.y, rows.weights)
    return log_loss(outputs, rows.y)


def survival_losses(trees: Ensemble, rows: Rows, missing: str, at_root: bool = False) -> Floats:
    """Minus the log of each row's density, or for a censored row its chance of outliving."""
    leaf, sums = trees.domain.leaf, trees.layout.pooled(trees.sums)
    if at_root:
        sums = trees.sums.sum(axis=-1).repeat(trees.layout.width, axis=1)
    assert rows.features is not None
    parts = []
    with np.errstate(all="ignore"):  # No row ends at a node of zeros.
        codes = trees.domain.schema.encode(rows.X)
        for own, found in trees.at_rows(leaf.parameters(sums), codes, missing):
            logs = leaf.log_density(found, rows.features[:, own], rows.y[own])
            parts.append(logsumexp(logs, 0, trees.weights[:, None]))
    return -np.concatenate(parts)[: len(rows.y)].clip(_LEAST_LOG_DENSITY)
