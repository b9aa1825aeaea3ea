"""Five-fold loss of the classic methods, over that of scikit-learn's at like settings."""

from typing import Any

from scipy.stats import gmean
from sklearn import ensemble, tree

from bcart_jax._estimators.classic import METHODS
from bcart_jax._tree.arrays import MAX_DEPTH, MAX_LEAVES
from scripts.benchmark import cases, tables

NAMES = ["six"]
LIMITS = {"max_depth": MAX_DEPTH, "max_leaf_nodes": MAX_LEAVES, "n_jobs": -1, "random_state": 0}
_SINGLE_TREES = ("cart", "bumping", "search", "chaid")


def measure(name: str, short: bool) -> cases.Rows:
    rows = []
    for table in tables.GROUPS.get(name, [name]):
        task = tables.load(table)[2]
        cart = tables.cross_validate(tables.pruned_cart(task), table)[0]
        peers = dict.fromkeys(_SINGLE_TREES, cart) | {
            method: tables.cross_validate(tables.one_hot(peer), table)[0]
            for method, peer in _ensembles(task).items()
        }
        rows.append({method: _own_loss(method, task, table) / peers[method] for method in peers})
        yield {"Table": table, **rows[-1]}
    yield {"Table": "Geometric mean"} | {key: gmean([row[key] for row in rows]) for key in rows[0]}


def _own_loss(method: str, task: str, table: str) -> float:
    model = METHODS[method][task == "classification"](random_state=0)
    return tables.cross_validate(model, table)[0]


def _ensembles(task: str) -> dict[str, Any]:
    if task == "regression":
        forest, features = ensemble.RandomForestRegressor, 0.5
        boosting = ensemble.GradientBoostingRegressor(random_state=0)
    else:
        forest, features = ensemble.RandomForestClassifier, "sqrt"
        boosting = ensemble.AdaBoostClassifier(
            tree.DecisionTreeClassifier(max_depth=3),
            n_estimators=100,
            learning_rate=0.1,
            random_state=0,
        )
    return {
        "bagging": forest(200, max_features=None, **LIMITS),
        "forest": forest(200, max_features=features, **LIMITS),
        "boosting": tables.filled(boosting),
    }
