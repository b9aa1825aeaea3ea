"""Five-fold RMSE or log-loss at 8 leaves: the short tree, the modal tree and scikit-learn's."""

from typing import Any

import numpy as np
from scipy import stats
from sklearn.base import clone
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from bcart_jax._model.leaves.measures import rmse
from bcart_jax._summaries import losses
from scripts.benchmark import cases, tables
from scripts.benchmark.short_tables import load, short_tree

NAMES = [
    *("concrete", "Boston", "Carseats", "College", "Wage", "Computers"),
    *("OJ", "hpc_data", "credit_data", "mlc_churn"),
]


def measure(name: str, short: bool) -> cases.Rows:
    X, y, task = load(name)
    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    greedy = tables.one_hot(kind(max_leaf_nodes=8, min_samples_leaf=5, random_state=0))
    folds, ones = tables.folds(len(y)), np.ones(len(y))
    held = y.iloc[np.concatenate([rows for _, rows in folds])].to_numpy()

    def row_losses(model: Any) -> np.ndarray:
        fitted = [clone(model).fit(X.iloc[train], y.iloc[train]) for train, _ in folds]
        pairs = zip(fitted, folds, strict=True)
        outputs = np.concatenate([tables.outputs_of(m, X.iloc[at], task) for m, (_, at) in pairs])
        if task == "regression":
            return rmse(held - outputs, ones)
        return losses.log_loss(outputs, np.unique(held, return_inverse=True)[1])

    own, theirs = row_losses(short_tree(task, resamples=0)), row_losses(greedy)
    modal = row_losses(short_tree(task, resamples=0, loss="posterior"))
    yield {
        "Table": name,
        "Short tree": own.mean(),
        "Greedy": theirs.mean(),
        "Ratio": own.mean() / theirs.mean(),
        "Error of the ratio": stats.sem(own - theirs) / theirs.mean(),
        'Over `loss="posterior"`': f"{own.mean() / modal.mean():.4f}",
    }
