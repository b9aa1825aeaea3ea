"""Cross-validation of several estimators on the same folds."""

import itertools
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from tqdm import tqdm

from bcart_jax._data import n_rows, take_rows, target
from bcart_jax._data.weights import read_weights
from bcart_jax._model.leaves.measures import rmse
from bcart_jax._model.settings import whole_number
from bcart_jax._summaries.losses import log_loss, mean_and_error


@dataclass
class _Record:
    """One predictor, with an entry for each fold."""

    outputs: list[np.ndarray] = field(default_factory=list)
    leaves: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    folds: int = 5,
    random_state: int = 0,
    verbose: bool = False,
) -> pd.DataFrame:
    """Cross-validate the named estimators, ours or any of scikit-learn's kind, on the same folds.

    A Bayesian estimator gives two rows: its posterior average and its modal tree. `loss` is the
    held-out RMSE or log-loss, and `behind` its distance from the best. Each has a standard error
    over the rows. `leaves` is the mean size of a tree, and `seconds` the mean time of a fit.
    """
    classifies = _classifies(estimators)
    weights = read_weights(sample_weight, n_rows(X))
    name, y = target.read_target(y, len(weights))
    y = y if classifies else target.as_numbers(name, y)
    target.check_usable(name, target.unusable_targets(y) & (weights > 0))
    held_out = _folds(np.flatnonzero(weights), folds, random_state)
    rows = np.concatenate(held_out)
    truth, classes = target.as_classes(name, y[rows]) if classifies else (y[rows], None)

    records: dict[str, _Record] = defaultdict(_Record)
    unconverged: dict[str, int] = defaultdict(int)
    fits = list(itertools.product(held_out, estimators))
    with warnings.catch_warnings(), tqdm(fits, unit="fit", disable=not verbose) as bar:
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", ".*levels not seen in training")
        for test, method in bar:
            bar.set_description(method)
            train = np.setdiff1d(rows, test)
            options = {} if sample_weight is None else {"sample_weight": weights[train]}
            start = time.perf_counter()
            model = clone(estimators[method]).fit(take_rows(X, train), y[train], **options)
            seconds = time.perf_counter() - start
            unconverged[method] += hasattr(model, "posterior_") and not model.converged_
            for label, predictor, leaves in _predictors(method, model):
                records[label].outputs.append(
                    _outputs(model, predictor, take_rows(X, test), classes)
                )
                records[label].leaves.append(leaves)
                records[label].seconds.append(seconds)
    for method, count in unconverged.items():
        if count:
            warnings.warn(
                f"The sampler of {method!r} did not converge in {count} of {folds} folds. Its loss "
                "is that of a run of this length, and a longer one may do better.",
                ConvergenceWarning,
                stacklevel=2,
            )
    return _table(records, truth, weights[rows], classifies)


def _classifies(estimators: Mapping[str, Any]) -> bool:
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError(
            'estimators must map names to estimators, as in {"cart": CARTRegressor()}.'
        )
    kinds = set(map(is_classifier, estimators.values()))
    if len(kinds) > 1:
        raise ValueError("The estimators must be all regressors or all classifiers.")
    return kinds.pop()


def _folds(rows: np.ndarray, n_folds: int, seed: int) -> list[np.ndarray]:
    whole_number(n_folds, f"folds, for a table of {len(rows):,} rows,", 2, len(rows))
    shuffled = np.random.default_rng(whole_number(seed, "random_state", 0)).permutation(rows)
    return [np.sort(shuffled[fold::n_folds]) for fold in range(n_folds)]


def _predictors(name: str, model: Any) -> Iterator[tuple[str, Any, float]]:
    """Each way to predict from a fitted model, and the mean leaves of its trees."""
    if hasattr(model, "posterior_"):
        sizes = model.posterior_.leaves["probability"]
        yield f"{name} average", model, sizes @ sizes.index
        yield f"{name} modal tree", model.modal_tree_, model.modal_tree_.n_leaves
    elif hasattr(model, "ensemble_"):
        yield name, model, model.ensemble_.trees.n_leaves.mean()
    else:
        yield name, model, getattr(getattr(model, "tree_", None), "n_leaves", np.nan)


def _outputs(model: Any, predictor: Any, X: Any, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        return predictor.predict(X)
    # A fold's training rows may lack a class.
    return predictor.predict_proba(X) @ (model.classes_[:, None] == classes)


def _table(
    records: Mapping[str, _Record], y: np.ndarray, weights: np.ndarray, classifies: bool
) -> pd.DataFrame:
    outputs = [np.concatenate(record.outputs) for record in records.values()]
    terms = [log_loss(each, y) if classifies else rmse(each - y, weights) for each in outputs]
    best = min(terms, key=lambda each: weights @ each)
    table = pd.DataFrame(
        [(*mean_and_error(each, weights), *mean_and_error(each - best, weights)) for each in terms],
        pd.Index(records, name="method"),
        ["loss", "error", "behind", "behind_error"],
    )
    if classifies:
        table["misclassified"] = [
            np.average(p.argmax(axis=1) != y, weights=weights) for p in outputs
        ]
    table["leaves"] = [np.mean(record.leaves) for record in records.values()]
    table["seconds"] = [np.mean(record.seconds) for record in records.values()]
    return table


def loss_name(table: pd.DataFrame) -> str:
    return "log-loss" if "misclassified" in table else "RMSE"
