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
from sklearn.utils.validation import has_fit_parameter
from tqdm import tqdm

from bcart_jax._data import Design, Sampling, n_rows, take_rows, target
from bcart_jax._data.copies import Lines
from bcart_jax._data.design import share_of
from bcart_jax._data.sampling import read_design
from bcart_jax._data.tables import check_paired
from bcart_jax._data.weights import read_weights
from bcart_jax._model.leaves.measures import rmse
from bcart_jax._model.settings import whole_number
from bcart_jax._summaries.losses import log_loss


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
    weight_kind: str = "auto",
    groups: Any = None,
    strata: Any = None,
    folds: int = 5,
    random_state: int = 0,
    verbose: bool = False,
) -> pd.DataFrame:
    """Cross-validate the named estimators, ours or any of scikit-learn's kind, on the same folds.

    A Bayesian estimator gives two rows: its posterior average and its modal tree. `loss` is the
    held-out RMSE or log-loss, and `behind` its distance from the best. Each has a standard error
    over the rows, or the groups. `leaves` is the mean size of a tree, and `seconds` the mean time
    of a fit. No group, and no set of copied rows, is in more than one fold. A short tree's own
    fit gets the groups and strata too.
    """
    classifies = _classifies(estimators)
    check_paired(X, y=y, sample_weight=sample_weight, groups=groups, strata=strata)
    weights = read_weights(sample_weight, n_rows(X))
    name, y = target.read_target(y, len(weights))
    y = y if classifies else target.as_numbers(name, y)
    target.check_usable(name, target.unusable_targets(y) & (weights > 0))
    kept = np.flatnonzero(weights)
    truth, classes = target.as_classes(name, y[kept]) if classifies else (y[kept], None)
    sampling = Sampling(weight_kind, groups, strata)
    design = read_design(sampling, weights[kept], weights > 0, Lines(take_rows(X, kept), truth))
    units = f"{design.n_units:,.0f} {'rows' if groups is None else 'groups'}"
    whole_number(folds, f"folds, for a table of {units},", 2, int(design.draws.sum()))
    rng = np.random.default_rng(whole_number(random_state, "random_state", 0))
    held_out = [shares for shares in design.folds(folds, rng) if shares.any()]
    # Methods that know only repeats would take a survey's weights for as many rows.
    weights = design.effective_weights if design.kind == "sampling" else design.weights
    labels = {
        name: own for name in ("groups", "strata") if (own := getattr(design, name)) is not None
    }

    records: dict[str, _Record] = defaultdict(_Record)
    unconverged: dict[str, int] = defaultdict(int)
    fits = list(itertools.product(held_out, estimators))
    with warnings.catch_warnings(), tqdm(fits, unit="fit", disable=not verbose) as bar:
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", ".*levels not seen in training")
        for shares, method in bar:
            bar.set_description(method)
            test, train = kept[shares > 0], kept[shares < 1]
            left = share_of(weights, 1 - shares)[shares < 1]
            options = {} if sample_weight is None else {"sample_weight": left}
            model = clone(estimators[method])
            if getattr(model, "weight_kind", None) == "auto":
                model.set_params(weight_kind=weight_kind)
            if has_fit_parameter(model, "groups") and _wants_groups(model):
                options |= {name: own[shares < 1] for name, own in labels.items()}
            start = time.perf_counter()
            model.fit(take_rows(X, train), y[train], **options)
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
    fold, rows = np.nonzero(held_out)
    return _table(
        records, truth[rows], design.take(rows, np.array(held_out)[fold, rows]), classifies
    )


def _classifies(estimators: Mapping[str, Any]) -> bool:
    if not isinstance(estimators, Mapping) or not estimators:
        raise ValueError(
            'estimators must map names to estimators, as in {"cart": CARTRegressor()}.'
        )
    kinds = set(map(is_classifier, estimators.values()))
    if len(kinds) > 1:
        raise ValueError("The estimators must be all regressors or all classifiers.")
    return kinds.pop()


def _wants_groups(model: Any) -> bool:
    """The Bayesian estimators take the argument only to refuse it."""
    return bool(model.get_metadata_routing().consumes("fit", ["groups"]))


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
    records: Mapping[str, _Record], y: np.ndarray, design: Design, classifies: bool
) -> pd.DataFrame:
    weights = design.weights
    outputs = [np.concatenate(record.outputs) for record in records.values()]
    terms = [log_loss(each, y) if classifies else rmse(each - y, weights) for each in outputs]
    best = min(terms, key=lambda each: weights @ each)
    table = pd.DataFrame(
        [(*design.mean(each), *design.mean(each - best)) for each in terms],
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
