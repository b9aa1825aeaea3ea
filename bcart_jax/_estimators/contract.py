"""What the estimators take from scikit-learn.

Loading it takes half as long as JAX and pandas together, and `bcart fit` and `bcart predict` need
only `get_params` and `set_params`. So in those commands' own processes, stand-ins take its place.
"""

import inspect
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

from bcart_jax import _process
from bcart_jax._model.settings import whole_number

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "ConvergenceWarning",
    "RegressorMixin",
    "check_is_fitted",
    "seed_from",
]

if TYPE_CHECKING or _process.needs_scikit_learn:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import check_is_fitted
else:

    class BaseEstimator:
        def get_params(self) -> dict[str, Any]:
            return {
                name: getattr(self, name)
                for name in sorted(inspect.signature(type(self)).parameters)
            }

        def set_params(self, **parameters: Any) -> Self:
            vars(self).update(parameters)
            return self

    class ClassifierMixin: ...

    class RegressorMixin: ...

    class ConvergenceWarning(UserWarning): ...

    def check_is_fitted(estimator: Any) -> None:
        """A command fits or loads an estimator before it uses it."""


def seed_from(random_state: Any) -> int:
    """The number itself, or else one that is drawn as scikit-learn's estimators would."""
    if not isinstance(random_state, Integral):
        from sklearn.utils import check_random_state

        random_state = check_random_state(random_state).randint(2**31)
    return whole_number(random_state, "random_state", 0)
