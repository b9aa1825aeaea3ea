"""From a model's trees and new rows to a `Validation`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from bcart_jax._data import Decision, TrainingData
from bcart_jax._fitted import Domain, Ensemble, FittedTree
from bcart_jax._fitted.calibration import Calibration
from bcart_jax._fitted.events import event_name, event_of
from bcart_jax._methods import METHODS
from bcart_jax._model.leaves.poisson import PoissonLeaf
from bcart_jax._model.leaves.survival import SurvivalLeaf
from bcart_jax._model.problem import Problem
from bcart_jax._present.validation import BASELINE, CART, FOREST
from bcart_jax._search.short.intervals import LeafValues
from bcart_jax._summaries.validation import groups
from bcart_jax._summaries.validation.result import Validation
from bcart_jax._summaries.validation.rows import (
    Floats,
    Rows,
    loss_name,
    losses,
    survival_losses,
    untilted,
)

_LEVELS = 0.5, 0.8, 0.9
_FEW_EVENTS = 20


class Entry(NamedTuple):
    """One way to predict."""

    trees: Ensemble
    missing: str = "learned"
    leaves: LeafValues | None = None  # of a single tree
    calibration: Calibration | None = None


def with_training_values(tree: FittedTree, problem: Problem) -> Entry:
    """For a tree that has no resamples: each leaf's value in its rows, with a plain interval."""
    data, outputs = problem.data, np.zeros(tree.n_leaves, np.intp)
    places = tree.as_ensemble.leaves_of_codes(data.codes)[0]
    if data.classes is not None:
        likeliest = tree.domain.leaf.parameters(tree.sums[:, : tree.n_leaves]).argmax(axis=0)
        event = event_of(tree.domain, np.bincount(data.y, data.repeats))
        outputs = likeliest if event is None else outputs + event
    rows = Rows(None, data.y, data.repeats, problem.features)
    _, *values = groups.leaf_estimates(tree.domain, places, outputs, rows)
    return Entry(tree.as_ensemble, leaves=LeafValues(outputs, *values))


def judge(
    entries: Mapping[str, Entry], training: TrainingData | None, rows: Rows, seed: int
) -> Validation:
    """The first entry is a single tree. Pruned CART and a forest are fitted to `training`."""
    lead = next(iter(entries.values())).trees
    domain, notes, peers = lead.domain, [], {}
    if domain.leaf.reserved_columns:
        notes.append("CART and a forest are left out: they take no censoring and no exposure.")
    elif training is None:
        notes.append("CART and a forest are left out: a saved short tree keeps no rows for them.")
    else:
        peers = _peers(training, seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*levels not seen in training")  # Reading them did.
        outputs = {
            name: untilted(entry.trees.domain, entry.trees.average(rows.X, entry.missing))
            for name, entry in {**entries, **peers}.items()
        }
        leaves = {
            name: groups.leaves_on_new_rows(entry.trees.tree(0), entry.leaves, rows)
            for name, entry in entries.items()
            if entry.leaves
        }
        own = {name: outputs[name] for name in entries}
        tables = dict.fromkeys(("calibration", "lift", "residuals", "coverage"))
        event = lead.tree(0).event
        if isinstance(domain.leaf, SurvivalLeaf):
            scores = _survival_scores(entries, outputs, rows)
        elif domain.classes is None:
            scores = _regression_scores(domain, outputs, rows)
            tables |= _regression_tables(domain, entries, own, rows)
        else:
            counts = np.bincount(rows.y, rows.weights, len(domain.classes))
            event = event_of(domain, counts) if event is None else event
            scores = _class_scores(domain, event, outputs, rows)
            tables |= _class_tables(event, own, outputs, rows)
            notes += _cautions(domain, event, counts)
    words = None if event is None else event_name(domain, event)
    total = float(rows.weights.sum())
    return Validation(total, loss_name(domain), words, scores, leaves, **tables, notes=tuple(notes))


def _peers(data: TrainingData, seed: int) -> dict[str, Entry]:
    """On the table's own columns, with no constraints and no class weights."""
    columns = tuple(replace(column, direction=0) for column in data.schema.own_columns)
    data = replace(
        data,
        schema=replace(data.schema, columns=columns),
        codes=data.codes[: len(columns)],
        weights=data.repeats if data.decision.class_weights is None else data.repeats.round(9),
        decision=Decision(),
    )
    classifies = data.classes is not None
    cart, forest = (METHODS[name][classifies](random_state=seed) for name in ("cart", "forest"))
    if classifies:  # Pure leaves would give poor probabilities.
        cart.set_params(laplace=True)
        forest.set_params(min_samples_leaf=5)
    for peer in cart, forest:
        peer._fit(data)
    return {CART: Entry(cart._ensemble), FOREST: Entry(forest._ensemble)}


def _scores(terms: Mapping[str, Floats], rows: Rows) -> pd.DataFrame:
    """Differences are taken row by row, so their errors are far below those of the losses."""
    best = min(terms.values(), key=lambda each: rows.weights @ each)
    table = [
        (*rows.mean(own), *rows.mean(terms[BASELINE] - own), *rows.mean(own - best))
        for own in terms.values()
    ]
    names = ["loss", "error", "gain", "gain_error", "behind", "behind_error"]
    return pd.DataFrame(table, pd.Index(terms, name="model"), names)


def _survival_scores(
    entries: Mapping[str, Entry], outputs: Mapping[str, Floats], rows: Rows
) -> pd.DataFrame:
    terms = {name: survival_losses(e.trees, rows, e.missing) for name, e in entries.items()}
    lead = next(iter(entries.values())).trees
    terms[BASELINE] = survival_losses(lead, rows, "learned", at_root=True)
    concordance = [
        lead.domain.leaf.score_predictions(rows.y, own[:, 0], rows.features, rows.weights)
        for own in outputs.values()
    ]
    return _scores(terms, rows).assign(concordance=[*concordance, 0.5])


def _regression_scores(domain: Domain, outputs: Mapping[str, Floats], rows: Rows) -> pd.DataFrame:
    sizes = np.ones(len(rows.y))
    if isinstance(domain.leaf, PoissonLeaf) and rows.features is not None:
        sizes = rows.features[0]
    outputs = {**outputs, BASELINE: groups.mean(rows.y, rows.weights, sizes)[0] * sizes[:, None]}
    table = _scores({name: losses(domain, own, rows) for name, own in outputs.items()}, rows)
    errors = [rows.mean(np.abs(own[:, 0] - rows.y))[0] for own in outputs.values()]
    table["mae"], spread = errors, table["loss"][BASELINE]
    return table.assign(r2=1 - (table["loss"] / spread) ** 2) if spread else table


def _regression_tables(
    domain: Domain, entries: Mapping[str, Entry], own: Mapping[str, Floats], rows: Rows
) -> dict[str, pd.DataFrame | None]:
    y, weights, mean = rows.y, rows.weights, groups.mean_for(domain)
    return {
        "calibration": _by_model(own, lambda p: groups.calibration(p[:, 0], y, weights, mean)),
        "residuals": _by_model(own, lambda p: groups.residuals(p[:, 0], y, weights)),
        "coverage": _coverage(entries, rows),
    }


def _class_scores(
    domain: Domain, event: int | None, outputs: Mapping[str, Floats], rows: Rows
) -> pd.DataFrame:
    decision, n_classes = domain.decision, next(iter(outputs.values())).shape[1]
    shares = np.bincount(rows.y, rows.weights, n_classes) / rows.weights.sum()
    outputs = {**outputs, BASELINE: np.tile(shares, (len(rows.y), 1))}
    table = _scores({name: losses(domain, own, rows) for name, own in outputs.items()}, rows)
    if event is not None and 0 < shares[event] < 1:
        table["auc"] = [
            roc_auc_score(rows.y == event, own[:, event], sample_weight=rows.weights)
            for own in outputs.values()
        ]
    tilt = 1 if decision.class_weights is None else decision.class_weights
    labels = [decision.choose(own * tilt) for own in outputs.values()]
    table["misclassified"] = [rows.mean((own != rows.y) * 1.0)[0] for own in labels]
    if decision.costs is not None:
        table["cost"] = [rows.mean(decision.costs[rows.y, own])[0] for own in labels]
    return table


def _class_tables(
    event: int | None, own: Mapping[str, Floats], outputs: Mapping[str, Floats], rows: Rows
) -> dict[str, pd.DataFrame | None]:
    """Without an event, calibration is that of each row's likeliest class."""
    y, bands = rows.y, partial(groups.calibration, weights=rows.weights, estimate=groups.share)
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
        trees, own = entry.trees, entry.calibration
        bounds = {
            ("predictive", level): trees.interval(rows.X, level, "predictive", entry.missing)[:, 0]
            for level in _LEVELS
        }
        if own and own.missing == entry.missing and not own.has_seen(trees, *rows[:3]):
            for level in filter(own.reaches, _LEVELS):
                bounds["calibrated", level] = own.interval(trees, rows.X, level)
        for (kind, level), ends in bounds.items():
            lower, upper = ends.T
            covered = groups.share((lower <= rows.y) & (rows.y <= upper), rows.weights)
            table.append((name, kind, level, *covered, rows.mean(upper - lower)[0]))
    names = ["model", "kind", "level", "covered", "lower", "upper", "width"]
    return pd.DataFrame(table, columns=names)


def _by_model(
    outputs: Mapping[str, Floats], table: Callable[[Floats], pd.DataFrame]
) -> pd.DataFrame:
    parts = pd.concat({name: table(own) for name, own in outputs.items()}, names=["model"])
    return parts.reset_index("model").reset_index(drop=True)
