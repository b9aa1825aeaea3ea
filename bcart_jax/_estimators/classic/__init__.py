"""The classic searches and ensembles as scikit-learn estimators."""

from bcart_jax._estimators.classic import many_trees, one_tree, soft

# The name that `--method` takes, and the regressor and classifier that it stands for.
METHODS = {
    "cart": (one_tree.CARTRegressor, one_tree.CARTClassifier),
    "chaid": (one_tree.CHAIDRegressor, one_tree.CHAIDClassifier),
    "bumping": (one_tree.BumpingRegressor, one_tree.BumpingClassifier),
    "search": (one_tree.SearchRegressor, one_tree.SearchClassifier),
    "bagging": (many_trees.BaggingRegressor, many_trees.BaggingClassifier),
    "forest": (many_trees.ForestRegressor, many_trees.ForestClassifier),
    "boosting": (many_trees.BoostingRegressor, many_trees.BoostingClassifier),
    "soft": (soft.SoftTreeRegressor, soft.SoftTreeClassifier),
}
