"""Bayesian classification and regression trees: the posterior over trees, in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bcart_jax._cache import cache_programs
    from bcart_jax._estimators.bayesian import BayesianCARTClassifier, BayesianCARTRegressor
    from bcart_jax._estimators.effects import EffectTree
    from bcart_jax._estimators.short import ShortTreeClassifier, ShortTreeRegressor
    from bcart_jax._io.files import load

__all__ = [
    "BayesianCARTClassifier",
    "BayesianCARTRegressor",
    "EffectTree",
    "ShortTreeClassifier",
    "ShortTreeRegressor",
    "__version__",
    "cache_programs",
    "load",
]
__version__ = "0.1.0"

# Imported on first use, so that the command line starts without JAX or scikit-learn.
_HOMES = {
    "BayesianCARTClassifier": "_estimators.bayesian",
    "BayesianCARTRegressor": "_estimators.bayesian",
    "EffectTree": "_estimators.effects",
    "ShortTreeClassifier": "_estimators.short",
    "ShortTreeRegressor": "_estimators.short",
    "cache_programs": "_cache",
    "load": "_io.files",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
