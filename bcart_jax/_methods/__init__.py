"""The classic searches and ensembles, on the same trees as the Bayesian estimators."""

from bcart_jax._methods import boosting, bumping, cart, chaid, forest, search, soft

# The name that `--method` takes, and the regressor and classifier that it stands for.
METHODS = {
    "cart": (cart.CARTRegressor, cart.CARTClassifier),
    "chaid": (chaid.CHAIDRegressor, chaid.CHAIDClassifier),
    "bumping": (bumping.BumpingRegressor, bumping.BumpingClassifier),
    "search": (search.SearchRegressor, search.SearchClassifier),
    "bagging": (forest.BaggingRegressor, forest.BaggingClassifier),
    "forest": (forest.ForestRegressor, forest.ForestClassifier),
    "boosting": (boosting.BoostingRegressor, boosting.BoostingClassifier),
    "soft": (soft.SoftTreeRegressor, soft.SoftTreeClassifier),
}
