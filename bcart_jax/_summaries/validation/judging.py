"""From a model's trees and new rows to a `Validation`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bcart_jax._data.periods import Periods
from bcart_jax._fitted import Domain, Ensemble, FittedTree
from bcart_jax._fitted.calibration import Calibration
from bcart_jax._fitted.events import event_name, event_of
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._model.leaves.measures import ratio, rmse
from bcart_jax._summaries.losses import log_loss
from bcart_jax._summaries.tables import confusion_table
from bcart_jax._summaries.validation import groups
from bcart_jax._summaries.validation.periods import by_period
from bcart_jax._summaries.validation.result import BASELINE, BY_MODEL, USERS_MODEL, Validation
from bcart_jax._summaries.validation.rows import (
    Floats,
    Rows,
    bounded,
    density_losses,
    loss_name,
    losses,
    prediction_losses,
    untilted,
)

_LEVELS = 0.5, 0.8, 0.9
_FEW_EVENTS = 20


class Entry(NamedTuple):
    """One way to predict."""

    trees: Ensemble
    missing: str = "learned"
    leaves: LeafValues | None = None  # of a single tree
    calibrations: Sequence[Calibration | None] = ()  # The first that these rows can test is used.
    tree: FittedTree | None = None  # if it is a single tree

    @classmethod
    def of(
        cls, tree: FittedTree, leaves: LeafValues, calibrations: Sequence[Calibration | None] = ()
    ) -> Self:
        return cls(tree.as_ensemble, leaves=leaves, calibrations=calibrations, tree=tree)


def judge(
    entries: Mapping[str, Entry],
    rivals: Mapping[str, Floats],
    rows: Rows,
    notes: Sequence[str],
    periods: Periods | None = None,
) -> Validation:
    """The first entry is a single tree. `rivals` are other models' `[rows, outputs]`."""
    first, lead = next((name, entry.tree) for name, entry in entries.items() if entry.tree)
    domain = lead.domain
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*levels not seen in training")  # Reading them did.
        own = {
            name: untilted(entry.trees.domain, entry.trees.average(rows.X, entry.missing))
            for name, entry in entries.items()
        }
        outputs, event = {**own, **rivals}, lead.event
        if domain.leaf.baseline_name is not None:
            outputs |= _without_a_tree(domain, rows)
            if domain.classes is not None:  # The class of which the baseline is the probability.
                event = 1 if domain.decision.event is None else domain.decision.event
        leaves = {
            name: groups.leaves_on_new_rows(entry.tree, entry.leaves, rows)
            for name, entry in entries.items()
            if entry.tree and entry.leaves
        }
        tables: dict[str, Any] = dict.fromkeys(BY_MODEL)
        if periods and (fitted := entries[first].leaves):
            tables["periods"] = by_period(lead, fitted, rows, periods)
        if domain.classes is None:
            scores = _regression_scores(entries, outputs, rows)
            if not domain.leaf.is_censored:
                tables |= _regression_tables(domain, entries, own, rows)
            if domain.leaf.variance_power and rows.y.any():
                curves = {k: groups.lorenz(domain.leaf, p[:, 0], rows) for k, p in outputs.items()}
                tables["lorenz"] = _by_model(curves, lambda curve: curve[0])
                scores["gini"] = [curves[k][1] if k in curves else 0.0 for k in scores.index]
        else:
            counts = np.bincount(rows.y, rows.weights, len(domain.classes))
            event = event_of(domain, counts) if event is None else event
            scores = _class_scores(domain, event, outputs, rows)
            tables |= _class_tables(event, own, outputs, rows)
            if len(domain.classes) > 2:
                tables["confusion"] = _by_model(own, partial(_confusion, domain, rows))
            notes = [
                *notes,
                *_cautions(domain, event, np.bincount(rows.y, rows.counts, len(counts))),
            ]
    words = None if event is None else event_name(domain, event)
    found = Validation(rows.n_rows, loss_name(domain), words, scores, leaves, **tables, notes=())
    return replace(found, notes=tuple(notes), shift=groups.shift(lead, own[first], rows))


def _without_a_tree(domain: Domain, rows: Rows) -> dict[str, Floats]:
    """What a tree must beat: the user's baseline, or else the new rows' own level."""
    leaf, weights = domain.leaf, rows.weights
    if leaf.baseline_name is not None:
        return {USERS_MODEL: leaf.baseline_outputs(rows.features).T}
    if domain.classes is not None:
        shares = np.bincount(rows.y, weights, len(domain.classes)) / weights.sum()
        return {BASELINE: np.tile(shares, (len(rows.y), 1))}
    exposures = leaf.row_exposures(rows.features)
    level = np.full(len(rows.y), ratio(leaf.modelled(rows.y), weights, exposures)[0])
    return {BASELINE: (leaf.unmodelled(level) * exposures)[:, None]}


def _scores(terms: Mapping[str, Floats], rows: Rows) -> pd.DataFrame:
    """Gains are over the last model. They are taken row by row, which makes their errors small."""
    *_, plainest = terms.values()
    best = min(terms.values(), key=lambda each: rows.weights @ each)
    table = [
        (*rows.mean(own), *rows.mean(plainest - own), *rows.mean(own - best))
        for own in terms.values()
    ]
    names = ["loss", "error", "gain", "gain_error", "behind", "behind_error"]
    return pd.DataFrame(table, pd.Index(terms, name="model"), names)


def _regression_scores(
    entries: Mapping[str, Entry], outputs: Mapping[str, Floats], rows: Rows
) -> pd.DataFrame:
    lead = next(iter(entries.values())).trees
    leaf, outputs = lead.domain.leaf, {**outputs, **_without_a_tree(lead.domain, rows)}
    terms = {
        name: losses(entries[name].trees, own, rows, entries[name].missing)
        if name in entries
        else _rival_losses(lead, own, rows, name == BASELINE)
        for name, own in outputs.items()
    }
    table = _scores({name: own for name, own in terms.items() if own is not None}, rows)
    predicted = [outputs[name][:, 0] for name in table.index]
    if leaf.is_censored:
        judged = partial(
            leaf.score_predictions, rows.y, features=rows.features, weights=rows.weights
        )
        return table.assign(concordance=[judged(own) for own in predicted])
    table["mae"] = [rows.mean(np.abs(own - rows.y))[0] for own in predicted]
    errors = [leaf.modelled(own) - leaf.modelled(rows.y) for own in predicted]
    sizes = np.array([rows.mean(rmse(own, rows.weights))[0] for own in errors])
    if sizes[-1]:
        table["r2"] = 1 - (sizes / sizes[-1]) ** 2
    if leaf.variance_power and table["loss"].iloc[-1]:
        table["d2"] = table["gain"] / table["loss"].iloc[-1]
    return table


def _rival_losses(lead: Ensemble, outputs: Floats, rows: Rows, is_baseline: bool) -> Floats | None:
    """None if the leaf model's measure cannot be had from a bare prediction."""
    leaf, terms = lead.domain.leaf, prediction_losses(lead.domain, outputs, rows)
    if terms is not None:
        return terms
    if is_baseline:
        return density_losses(lead, rows, "learned", at_root=True)
    root = leaf.complete_parameters(lead.sums.sum(axis=-1, keepdims=True))
    if not leaf.is_constant or not np.array_equal(leaf.predict(root, None), root):
        return None
    with np.errstate(all="ignore"):  # The prediction is the only parameter.
        return bounded(-leaf.log_density(outputs.T[:, None], rows.features, rows.y)[0])


def _regression_tables(
    domain: Domain, entries: Mapping[str, Entry], own: Mapping[str, Floats], rows: Rows
) -> dict[str, pd.DataFrame | None]:
    y, mean = rows.y, partial(groups.mean, domain.leaf)
    return {
        "calibration": _by_model(own, lambda p: groups.calibration(p[:, 0], y, rows, mean)),
        "residuals": _by_model(own, lambda p: groups.residuals(p[:, 0], rows)),
        "coverage": _coverage(entries, rows) if domain.leaf.has_quantiles else None,
    }


def _class_scores(
    domain: Domain, event: int | None, outputs: Mapping[str, Floats], rows: Rows
) -> pd.DataFrame:
    decision, n_classes = domain.decision, next(iter(outputs.values())).shape[1]
    shares = np.bincount(rows.y, rows.weights, n_classes) / rows.weights.sum()
    outputs = {**outputs, **_without_a_tree(domain, rows)}
    table = _scores({name: log_loss(own, rows.y) for name, own in outputs.items()}, rows)
    if event is not None and 0 < shares[event] < 1:
        table["auc"] = [
            roc_auc_score(rows.y == event, own[:, event], sample_weight=rows.weights)
            for own in outputs.values()
        ]
    labels = [_labels(domain, own) for own in outputs.values()]
    table["misclassified"] = [rows.mean((own != rows.y) * 1.0)[0] for own in labels]
    if decision.costs is not None:
        table["cost"] = [rows.mean(decision.costs[rows.y, own])[0] for own in labels]
    return table


def _labels(domain: Domain, outputs: Floats) -> np.ndarray:
    tilt = domain.decision.class_weights
    return domain.decision.choose(outputs * (1 if tilt is None else tilt))


def _confusion(domain: Domain, rows: Rows, outputs: Floats) -> pd.DataFrame:
    assert domain.classes is not None
    size, weights = len(domain.classes), rows.weights * (rows.n_rows / rows.weights.sum())
    cells = np.bincount(rows.y * size + _labels(domain, outputs), weights, size**2)
    return confusion_table(domain.classes, cells)


def _class_tables(
    event: int | None, own: Mapping[str, Floats], outputs: Mapping[str, Floats], rows: Rows
) -> dict[str, pd.DataFrame | None]:
    """Without an event, calibration is that of each row's likeliest class."""
    y, bands = rows.y, partial(groups.calibration, rows=rows, estimate=groups.share)
    if event is None:
        return {"calibration": _by_model(own, lambda p: bands(p.max(1), p.argmax(1) == y))}
    hits = y == event
    tables = {"calibration": _by_model(own, lambda p: bands(p[:, event], hits))}
    if hits.any():
        tables["lift"] = _by_model(outputs, lambda p: groups.lift(p[:, event], hits, rows.weights))
    return tables


def _cautions(domain: Domain, event: int | None, counts: np.ndarray) -> list[str]:
    found = []
    if event is not None and counts[event] < _FEW_EVENTS:
        found.append(f"Only {counts[event]:g} of the new rows have the event, so this is rough.")
    if domain.decision.class_weights is not None:
        found.append("The class weights choose the labels, and are taken out of the probabilities.")
    return found


def _coverage(entries: Mapping[str, Entry], rows: Rows) -> pd.DataFrame:
    table = []
    for name, entry in entries.items():
        trees, bounds = entry.trees, {}
        usable = (
            own
            for own in filter(None, entry.calibrations)
            if own.missing == entry.missing and not own.has_seen(trees, rows.X, rows.y, rows.design)
        )
        if own := next(usable, None):
            for level in filter(own.reaches, _LEVELS):
                bounds["calibrated", level] = own.interval(trees, rows.X, level)
        for level in _LEVELS:
            ends = trees.interval(rows.X, level, "predictive", entry.missing)
            bounds["predictive", level] = ends[:, 0]
        for (kind, level), ends in bounds.items():
            lower, upper = ends.T
            covered = groups.share((lower <= rows.y) & (rows.y <= upper), rows)
            table.append((name, kind, level, *covered, rows.mean(upper - lower)[0]))
    names = ["model", "kind", "level", "covered", "lower", "upper", "width"]
    return pd.DataFrame(table, columns=names)


def _by_model(outputs: Mapping[str, Any], table: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    parts = pd.concat({name: table(own) for name, own in outputs.items()}, names=["model"])
    return parts.reset_index("model").reset_index(drop=True)
