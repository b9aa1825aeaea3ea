"""Whether rows that are offered as new are some of the training rows."""

import math
import warnings

import numpy as np
import pandas as pd

from bcart_jax._data import TrainingData
from bcart_jax._data.copies import binned_keys
from bcart_jax._fitted import FittedTree
from bcart_jax._notices import notify
from bcart_jax._summaries.validation.rows import Rows

_ROWS_A_BIN = 8
_LEAST_SHARE = 0.05


def check_new_rows(tree: FittedTree, training: TrainingData | None, rows: Rows) -> float:
    """Warn of what would flatter the model, and give the share of the rows that it has seen.

    Without `training`, that share can only be told if it is all of them.
    """
    with warnings.catch_warnings(action="ignore"):  # Reading the rows gave these.
        seen = float(_give_its_sums(tree, rows))
        seen = seen if seen or training is None else _matching_share(training, rows)
    if seen:
        notify(
            f"{'All' if seen > 0.995 else f'About {seen:.0%}'} of these rows seem to be training "
            "rows, on which the model is bound to look better than it is. Use rows that it has "
            "not seen."
        )
    if tree.domain.weighting.has_groups and rows.design.groups is None:
        notify(
            "The training rows came in groups, and these were given none, so the errors on them "
            "may be too small. Give their groups too."
        )
    return seen


def _give_its_sums(tree: FittedTree, rows: Rows) -> bool:
    domain = tree.domain
    # Two halves of a table may well have the same count of each class.
    says_little = domain.classes is not None and tree.n_leaves == 1
    if says_little or not math.isclose(rows.n_rows, tree.nodes[0].rows, rel_tol=1e-6):
        return False
    codes, tilt = domain.schema.encode(rows.X), domain.decision.class_weights
    places, weights = tree.as_ensemble.leaves_of_codes(codes)[0], rows.weights
    statistics = np.ones((len(weights), 1))
    if domain.leaf.has_one_value:
        target = rows.y, domain.classes, domain.target_name
        data = TrainingData(domain.schema, codes, weights, *target, rows.X, rows.design)
        statistics = np.hstack([statistics, domain.leaf.row_statistics(data)])
    elif tree.n_leaves < 3:
        return False
    weights = weights if tilt is None else weights * tilt[rows.y]
    sums = np.array([np.bincount(places, weights * own, tree.n_leaves) for own in statistics.T])
    fitted = tree.sums[: len(sums), : tree.n_leaves]
    return np.allclose(sums / sums[0].sum(), fitted / fitted[0].sum(), 1e-6, 1e-8)


def _matching_share(training: TrainingData, rows: Rows) -> float:
    """New rows match old ones by chance as often as the old ones match each other."""
    columns = training.schema.own_columns
    # A bin that was made for a single training row would match no other, and many new ones.
    most = max(2, training.n_rows // _ROWS_A_BIN)
    widths = np.array([[1 if c.categorical else -(-c.n_bins // most)] for c in columns], np.uint16)
    old, new = (
        pd.Index(binned_keys(codes[: len(columns)] // widths, y))
        for codes, y in ((training.codes, training.y), (training.schema.encode(rows.X), rows.y))
    )
    if training.design.copies is not None:
        old = old[~pd.Index(training.design.copies).duplicated()]
    repeated = old.duplicated(keep=False)
    if training.design.copies is None:
        repeated |= training.design.counts > 1
    chance, matching = float(repeated.mean()), float(new.isin(old).mean())
    allowed = 1.25 * chance + 4 * math.sqrt(chance * (1 / len(new) + 2 / len(old)))
    if matching < allowed + max(_LEAST_SHARE, 3 / len(new)):
        return 0.0
    return (matching - chance) / (1 - chance)
