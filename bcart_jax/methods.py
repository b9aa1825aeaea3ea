"""The classic searches and ensembles as scikit-learn estimators, and a comparison of methods."""

from bcart_jax._estimators.classic.many_trees import (
    BaggingClassifier,
    BaggingRegressor,
    BoostingClassifier,
    BoostingRegressor,
    ForestClassifier,
    ForestRegressor,
)
from bcart_jax._estimators.classic.one_tree import (
    BumpingClassifier,
    BumpingRegressor,
    CARTClassifier,
    CARTRegressor,
    CHAIDClassifier,
    CHAIDRegressor,
    SearchClassifier,
    SearchRegressor,
)
from bcart_jax._estimators.classic.soft import SoftTreeClassifier, SoftTreeRegressor
from bcart_jax._methods.comparison import compare

__all__ = [
    "BaggingClassifier",
    "BaggingRegressor",
    "BoostingClassifier",
    "BoostingRegressor",
    "BumpingClassifier",
    "BumpingRegressor",
    "CARTClassifier",
    "CARTRegressor",
    "CHAIDClassifier",
    "CHAIDRegressor",
    "ForestClassifier",
    "ForestRegressor",
    "SearchClassifier",
    "SearchRegressor",
    "SoftTreeClassifier",
    "SoftTreeRegressor",
    "compare",
]
