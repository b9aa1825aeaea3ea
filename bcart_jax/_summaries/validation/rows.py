"""Rows whose outcomes are known, and what each model loses on them."""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from bcart_jax._data import Design, Sampling, n_rows, take_rows, target
from bcart_jax._data.copies import Lines
from bcart_jax._data.decision import class_positions
from bcart_jax._data.design import Variance
from bcart_jax._data.sampling import read_design
from bcart_jax._data.tables import check_paired
from bcart_jax._data.weights import read_weights
from bcart_jax._errors import listing
from bcart_jax._fitted import Domain, Ensemble
from bcart_jax._summaries.losses import log_loss

Floats = NDArray[np.float64]
_MOST_SURPRISE = 50.0  # in log density, below that of the typical row
_AUTO = Sampling("auto")


class Rows(NamedTuple):
    X: Any
    y: np.ndarray  # numbers, or indices into the classes
    weights: Floats  # which sum to the effective sample size
    features: np.ndarray | None
    design: Design  # of all the rows
    part: NDArray[np.bool_] | None = None  # which of those these are

    @classmethod
    def read(
        cls, domain: Domain, X: Any, y: Any, sample_weight: Any, sampling: Sampling = _AUTO
    ) -> Self:
        """Unless `sampling` names a kind, the weights are of the same kind as in training."""
        labels = {"groups": sampling.groups, "strata": sampling.strata}
        check_paired(X, y=y, sample_weight=sample_weight, **labels)
        weights = read_weights(sample_weight, n_rows(X))
        kept = weights > 0
        y = read_outcomes(y, domain.classes, kept)
        domain.leaf.check_outcomes(y, "The target")
        X = X if kept.all() else take_rows(X, kept)
        codes, features = domain.encode(X)
        if sampling.weight_kind == "auto" and domain.weighting.kind == "sampling":
            sampling = sampling._replace(weight_kind="sampling")
        sampling = sampling._replace(are_counts=domain.weighting.kind == "repeats")
        with warnings.catch_warnings(action="ignore"):  # Encoding the rows gave these.
            design = read_design(sampling, weights[kept], kept, Lines(X, y, (domain.schema, codes)))
        if len(y) < 2 or design.degrees < 1:
            units = "rows" if design.groups is None else "groups"
            raise ValueError(
                f"Judging a model takes at least 2 {units}, and these count as {design.n_units:g}."
            )
        return cls(X, y, design.effective_weights, features, design)

    @property
    def counts(self) -> Floats:
        """How many of the table's rows each is."""
        return self.design.rows if self.part is None else self.design.rows[self.part]

    @property
    def n_rows(self) -> float:
        return float(self.counts.sum())

    def among(self, chosen: NDArray[np.bool_]) -> Self:
        """Some of all the rows, without their table."""
        features = None if self.features is None else self.features[..., chosen]
        return type(self)(None, self.y[chosen], self.weights[chosen], features, self.design, chosen)

    def mean(self, values: Floats) -> tuple[float, float]:
        """Over all the rows, with its standard error."""
        return self.design.mean(values)

    def variance(self, influence: Floats) -> Variance:
        """Of an estimate that a unit of each row's weight changes by so much."""
        if self.part is None:
            return self.design.variance(self.weights * influence)
        scores = np.zeros(len(self.part))
        scores[self.part] = self.weights * influence
        value, degrees = (each[1] for each in self.design.variance(scores, self.part.view("u1")))
        # The estimate used up a degree of freedom of this part's own, and not just of the whole.
        return Variance(value * (1 + 1 / degrees) / (1 + 1 / self.design.degrees), degrees)

    @property
    def n_units(self) -> float:
        """The independent draws among them."""
        design, part = self.design, slice(None) if self.part is None else self.part
        if design.groups is None:
            return float(design.counts[part].sum())
        return float(np.count_nonzero(np.bincount(design.groups[part])))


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
