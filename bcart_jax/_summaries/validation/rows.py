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
from bcart_jax._summaries.losses import log_loss

Floats = NDArray[np.float64]
_MOST_SURPRISE = 50.0  # in log density, below that of the typical row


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
        domain.leaf.check_outcomes(y, "The target")
        X = X if kept.all() else take_rows(X, kept)
        return cls(X, y, weights[kept], domain.encode(X)[1])

    def among(self, chosen: NDArray[np.bool_]) -> Self:
        """Some of the rows, without their table."""
        features = None if self.features is None else self.features[..., chosen]
        return self._replace(
            X=None, y=self.y[chosen], weights=self.weights[chosen], features=features
        )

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
    return domain.leaf.measure_name if domain.classes is None else "log-loss"


def untilted(domain: Domain, outputs: Floats) -> Floats:
    """Probabilities as they would be without class weights."""
    if (weights := domain.decision.class_weights) is None:
        return outputs
    return outputs / weights / (outputs / weights).sum(axis=1, keepdims=True)


def losses(trees: Ensemble, outputs: Floats, rows: Rows, missing: str = "learned") -> Floats:
    """A term for each row, whose mean is the loss of those trees, which predict `outputs`."""
    terms = prediction_losses(trees.domain, outputs, rows)
    return density_losses(trees, rows, missing) if terms is None else terms


def prediction_losses(domain: Domain, outputs: Floats, rows: Rows) -> Floats | None:
    """None where it takes more than a prediction to judge a model."""
    if domain.classes is not None:
        return log_loss(outputs, rows.y)
    return domain.leaf.measure_predictions(rows.y, outputs[:, 0], rows.features, rows.weights)


def density_losses(trees: Ensemble, rows: Rows, missing: str, at_root: bool = False) -> Floats:
    """Minus the log of each row's density, or for a censored row its chance of outliving."""
    leaf, layout, parts = trees.domain.leaf, trees.layout, []
    with np.errstate(all="ignore"):  # No row ends at a node of zeros.
        if at_root:
            table = leaf.complete_parameters(trees.sums.sum(axis=-1, keepdims=True))
            table = table[..., 0].repeat(layout.width, axis=1)
        elif missing == "stop":
            table = leaf.complete_parameters(layout.pooled(trees.sums)[..., None])[..., 0]
        else:
            table = layout.at_leaves(leaf.complete_parameters(trees.sums))
        for own, found in trees.at_rows(table, trees.domain.schema.encode(rows.X), missing):
            features = None if rows.features is None else rows.features[..., own]
            logs = leaf.log_density(found, features, rows.y[own])
            parts.append(logsumexp(logs, 0, trees.weights[:, None]))
    return bounded(-np.concatenate(parts)[: len(rows.y)])


def bounded(log_losses: Floats) -> Floats:
    """Some outcomes have no chance at all, such as a discrete time that training never saw."""
    finite = log_losses[np.isfinite(log_losses)]
    return np.fmin(log_losses, (np.median(finite) if len(finite) else 0) + _MOST_SURPRISE)
