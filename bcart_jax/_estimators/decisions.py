"""What the short and the Bayesian classifier share: the event, costs and class weights."""

from collections.abc import Mapping
from typing import Any

from bcart_jax._data import Decision
from bcart_jax._estimators.base import TreeClassifier, parameters
from bcart_jax._fitted import Domain

_PARAMETERS = """\
    event : a class, optional
        The class whose rate every node shows. With two classes, by default the rarer.
    costs : matrix, dataframe or dict, optional
        `costs[i][j]` is the cost of predicting `j` when the truth is `i`. A dict gives the cost of
        missing each class. They decide the labels, in `predict` and in every export.
    class_weight : "balanced" or dict, optional
        Multiplies `sample_weight`, as in scikit-learn, and so tilts the probabilities too.
"""


def with_parameters(docstring: str) -> str:
    return docstring.replace("\n    Attributes\n", f"{_PARAMETERS}\n    Attributes\n")


@parameters
class DecidingClassifier(TreeClassifier):
    event: Any = None
    costs: Any = None
    class_weight: str | Mapping[Any, float] | None = None

    @property
    def _domain(self) -> Domain:
        raise NotImplementedError

    @property
    def _decision(self) -> Decision:
        return self._domain.decision
