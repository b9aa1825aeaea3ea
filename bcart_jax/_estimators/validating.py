"""What the short and the Bayesian estimators share: trying a fit on new rows."""

import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bcart_jax._data import MAX_ROWS, Decision, Sampling, TrainingData, n_rows
from bcart_jax._data.periods import read_periods
from bcart_jax._data.tables import Table
from bcart_jax._data.weights import read_weights
from bcart_jax._errors import suggest
from bcart_jax._estimators.base import ShownInNotebooks
from bcart_jax._estimators.choice import choose_tree
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._fitted import Domain
from bcart_jax._notices import collecting
from bcart_jax._present.account import Account
from bcart_jax._present.short import ShortAccount
from bcart_jax._present.tree import Reading
from bcart_jax._present.validation import ToldValidation
from bcart_jax._present.wording import Wording
from bcart_jax._search.short import ShortTree
from bcart_jax._summaries.validation.overlap import check_new_rows
from bcart_jax._summaries.validation.result import CART, FOREST
from bcart_jax._summaries.validation.rows import Rows

if TYPE_CHECKING:
    from bcart_jax._summaries.validation.judging import Entry


class Validated(ShownInNotebooks):
    validation_: ToldValidation | None = None
    seed_: int
    tree_: Any
    weight_kind: str

    def validate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        strata: Any = None,
        periods: Any = None,
    ) -> ToldValidation:
        """How well it predicts rows that it has not seen, beside pruned CART and a forest.

        The weights, `groups` and `strata` are of these rows, and mean what they do in `fit`.
        `periods` has a label or a date for each row, or names such a column of X. The result then
        has each leaf by period, and says which have moved.

        The result is kept as `validation_`, which is saved, and shown in the report.
        """
        check_is_fitted(self)
        if isinstance(periods, str):
            X, periods = _take_column(X, periods, self._domain.schema.names)
        labels = {"groups": groups, "strata": strata, "periods": periods}
        return self._validate(self._checked(X), y, sample_weight, **labels)

    def _validate(
        self,
        X: Any,
        y: Any,
        weights: Any,
        with_short: bool = True,
        periods: Any = None,
        **labels: Any,
    ) -> ToldValidation:
        from bcart_jax._summaries.validation.judging import judge  # Slow to import.

        with collecting() as cautions:
            rows = Rows.read(self._domain, X, y, weights, Sampling(self.weight_kind, **labels))
            seen = check_new_rows(self.tree_, self._training, rows)
        if periods is not None:
            periods = read_periods(periods, read_weights(weights, n_rows(X)) > 0)
        rivals, notes = self._rivals(rows)
        found = judge(self._entries(with_short), rivals, rows, notes, periods)
        self.validation_ = ToldValidation.of(
            replace(found, cautions=tuple(cautions), seen_share=seen)
        )
        return self.validation_

    def _rivals(self, rows: Rows) -> tuple[dict[str, np.ndarray], list[str]]:
        """What pruned CART and a forest predict, or else why they are left out.

        They see the table's own columns, with no constraints and no class weights.
        """
        from bcart_jax._estimators.classic import METHODS

        data, leaf = self._training, self._domain.leaf
        if leaf.baseline_name is not None:
            return {}, []
        if leaf.reserved_columns:
            return {}, ["CART and a forest are left out: they take no censoring and no exposure."]
        if data is None:
            return {}, [
                "CART and a forest are left out: a saved short tree keeps no rows for them."
            ]
        if data.n_rows > MAX_ROWS:
            return {}, [f"CART and a forest are left out: they take up to {MAX_ROWS:,} rows."]
        columns = tuple(replace(column, direction=0) for column in data.schema.own_columns)
        data = replace(
            data,
            schema=replace(data.schema, columns=columns),
            codes=data.codes[: len(columns)],
            y=leaf.modelled(data.y),
            weights=data.repeats if data.decision.class_weights is None else data.repeats.round(9),
            decision=Decision(),
            row_weight=data.design.row_weight,
        )
        classifies, found = data.classes is not None, {}
        for name, method, settings in (
            (CART, "cart", {"laplace": True}),  # Pure leaves would give poor probabilities.
            (FOREST, "forest", {"min_samples_leaf": 5}),
        ):
            rival = METHODS[method][classifies](
                random_state=self.seed_, **settings if classifies else {}
            )
            rival._fit(data)
            with warnings.catch_warnings(action="ignore"):  # Reading the rows gave these.
                found[name] = leaf.unmodelled(rival._outputs(rows.X))
        return found, []

    def _entries(self, with_short: bool) -> "dict[str, Entry]":
        """The model's ways to predict, with a single tree first."""
        raise NotImplementedError

    @property
    def _training(self) -> TrainingData | None:
        raise NotImplementedError

    @property
    def _domain(self) -> Domain:
        raise NotImplementedError

    def _reading(self, choice: str | int | None, wording: Wording) -> Reading:
        tree, name, short = choose_tree(self, choice)
        found = self.validation_ and self.validation_._about(name)
        return (ShortAccount if short else Reading)(tree, name, short, wording, found)

    def _results(self, short: ShortTree | None) -> tuple[dict[str, Account], dict[str, str]]:
        """Those of a short tree and of a validation, and how far they say to trust the tree."""
        results = {"short_tree": short and ShortAccount.of(short), "validation": self.validation_}
        trust = {"trust": self._reading("short", Wording()).trust.sentence} if short else {}
        return {key: result for key, result in results.items() if result}, trust


def _take_column(X: Any, name: str, predictors: tuple[str, ...]) -> tuple[Any, Any]:
    """The table, without that column unless the model reads it, and the column."""
    names = Table(X).names
    if name not in names:
        raise ValueError(f"periods names {name!r}, which is no column of X.{suggest(name, names)}")
    if name in predictors:
        return X, X[name]
    return X.drop(columns=name) if isinstance(X, pd.DataFrame) else X.drop(name), X[name]
