"""The classic searches and ensembles as scikit-learn estimators, and a comparison of methods."""

from bcart_jax._methods.boosting import BoostingClassifier, BoostingRegressor
from bcart_jax._methods.bumping import BumpingClassifier, BumpingRegressor
from bcart_jax._methods.cart import CARTClassifier, CARTRegressor
from bcart_jax._methods.chaid import CHAIDClassifier, CHAIDRegressor
from bcart_jax._methods.comparison import compare
from bcart_jax._methods.forest import (
    BaggingClassifier,
    BaggingRegressor,
    ForestClassifier,
    ForestRegressor,
)
from bcart_jax._methods.search import SearchClassifier, SearchRegressor
from bcart_jax._methods.soft import SoftTreeClassifier, SoftTreeRegressor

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
