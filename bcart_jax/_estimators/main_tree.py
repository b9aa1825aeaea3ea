"""What every estimator with a main tree of rules offers."""

from typing import Any

import numpy as np
import pandas as pd
import scipy
from numpy.typing import NDArray

from bcart_jax._estimators.base import TreeEstimator
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._summaries.tables import leaves_table, splits_table, values_given


class WithMainTree(TreeEstimator):
    """Subclasses have a `tree_`. They add columns to its tables where they know more."""

    tree_: Any

    @property
    def leaves_(self) -> pd.DataFrame:
        """By node: the rule, the rows and the value."""
        check_is_fitted(self)
        table = leaves_table(self.tree_, values_given(self.tree_))
        return table.drop(columns=["lower", "upper"])

    @property
    def splits_(self) -> pd.DataFrame:
        """By node: the column, the rule and the rows."""
        check_is_fitted(self)
        return splits_table(self.tree_)

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Each row's leaf, as an index into `tree_.nodes` and `leaves_`."""
        X = self._checked(X)
        return self.tree_.apply(X, getattr(self, "missing", "learned"))

    def decision_path(self, X: Any) -> "scipy.sparse.csr_matrix":
        """`[rows, nodes]`, with a 1 at each node of `tree_` that a row passes through."""
        X = self._checked(X)
        return self.tree_.decision_path(X, getattr(self, "missing", "learned"))
