"""What the short and the Bayesian estimators share: trying a fit on new rows."""

from typing import TYPE_CHECKING, Any

from bcart_jax._data import TrainingData
from bcart_jax._estimators.base import ShownInNotebooks
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._fitted import Domain
from bcart_jax._summaries.validation import Validation

if TYPE_CHECKING:
    from bcart_jax._summaries.validation.judging import Entry


class Validated(ShownInNotebooks):
    validation_: Validation | None = None
    seed_: int

    def validate(self, X: Any, y: Any, sample_weight: Any = None) -> Validation:
        """How well it predicts rows that it has not seen, beside pruned CART and a forest.

        The result is kept as `validation_`, which is saved, and shown in the report.
        """
        check_is_fitted(self)
        return self._validate(self._checked(X), y, sample_weight)

    def _validate(self, X: Any, y: Any, weights: Any, with_short: bool = True) -> Validation:
        # These import the classic methods, which build on the estimators.
        from bcart_jax._summaries.validation.judging import judge
        from bcart_jax._summaries.validation.rows import Rows

        rows = Rows.read(self._domain, X, y, weights)
        self.validation_ = judge(self._entries(with_short), self._training, rows, self.seed_)
        return self.validation_

    def _entries(self, with_short: bool) -> "dict[str, Entry]":
        """The model's ways to predict, with a single tree first."""
        raise NotImplementedError

    @property
    def _training(self) -> TrainingData | None:
        raise NotImplementedError

    @property
    def _domain(self) -> Domain:
        raise NotImplementedError

    @property
    def _validation_summary(self) -> dict[str, Any]:
        return {"validation": self.validation_.summary()} if self.validation_ else {}
