"""Leaf models. Importing a subclass of `LeafModel` registers its kind."""

from typing import Any

from bcart_jax._data import TrainingData
from bcart_jax._model.leaves import gamma, glm, gp, linear, lognormal, poisson, survival, tweedie  # noqa: F401
from bcart_jax._model.leaves.base import LEAF_MODELS, LeafModel
from bcart_jax._model.leaves.categorical import CategoricalLeaf
from bcart_jax._model.leaves.normal import NormalLeaf
from bcart_jax._model.leaves.odds import OddsLeaf
from bcart_jax._model.leaves.rates import RateLeaf
from bcart_jax._model.leaves.shift import ShiftLeaf
from bcart_jax._model.settings import kind_and_settings, one_of

__all__ = ["LEAF_MODELS", "CategoricalLeaf", "LeafModel", "NormalLeaf", "make_leaf"]
_WITH_BASELINE: dict[Any, type[LeafModel]] = {NormalLeaf: ShiftLeaf, CategoricalLeaf: OddsLeaf}


def make_leaf(leaf: Any, data: TrainingData, baseline: Any = None) -> LeafModel:
    """The leaf model for the user's `leaf` and `baseline` settings."""
    task = "regression" if data.classes is None else "classification"
    default = "normal" if task == "regression" else "categorical"
    kind, settings = kind_and_settings(leaf, default, "leaf")
    model = LEAF_MODELS[one_of(kind, LEAF_MODELS, "leaf kind")]
    if task not in model.tasks:
        suitable = [name for name, other in LEAF_MODELS.items() if task in other.tasks]
        raise ValueError(f"{kind} leaves do not suit {task}. Use one of {suitable}.")
    if baseline is None:
        return model.from_data(settings, data)
    model = _WITH_BASELINE.get(model, model)
    if not issubclass(model, RateLeaf | ShiftLeaf | OddsLeaf):
        raise ValueError(
            f"{kind} leaves take no baseline. Leave `leaf` unset or, for counts and amounts, use "
            "poisson, gamma or tweedie leaves."
        )
    return model.from_data(settings | {"baseline": baseline}, data)
