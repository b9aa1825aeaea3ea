"""What every estimator shares: reading tables, the scikit-learn contract and saving."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar, cast, dataclass_transform

import numpy as np

from bcart_jax._data import MAX_ROWS, Decision, Sampling, Schema, TrainingData, n_rows, prepare
from bcart_jax._data.decision import read_costs
from bcart_jax._data.design_notices import tell_of_design
from bcart_jax._data.limits import check_training_size
from bcart_jax._data.tables import Table, check_paired
from bcart_jax._estimators.choice import choose_tree
from bcart_jax._estimators.contract import (
    BaseEstimator,
    ClassifierMixin,
    RegressorMixin,
    check_is_fitted,
)
from bcart_jax._estimators.rescue import write_or_rescue
from bcart_jax._fitted import Domain, FittedTree
from bcart_jax._host import refuse_if_forked
from bcart_jax._io.files import replacing
from bcart_jax._notices import collecting
from bcart_jax._present.fit import FitAccount, MethodAccount
from bcart_jax._present.tree import Reading
from bcart_jax._present.wording import ReaderWording, Wording

_Fit = TypeVar("_Fit", bound=Callable[..., Any])


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters(cls: type) -> Any:
    """Give an estimator the `__init__` that scikit-learn expects, from its annotated fields."""
    return dataclass(kw_only=True, eq=False, repr=False)(cls)


def keeps_notices(fit: _Fit) -> _Fit:
    """Whatever `notify` is told during this method is kept, in place of an earlier fit's.

    If it fails, the estimator is left as it was: unfitted, or with the whole of its earlier fit.
    """

    @functools.wraps(fit)
    def fit_and_keep(self: "TreeEstimator", *args: Any, **kwargs: Any) -> Any:
        refuse_if_forked()
        before = dict(vars(self))
        try:
            with collecting() as notices:
                result = fit(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise
        self._notices_ = notices
        return result

    return cast(_Fit, fit_and_keep)


class TreeEstimator(BaseEstimator):
    """Subclasses take the parameters `cuts` and `categorical`, and one of the mixins below."""

    _task: ClassVar[str]
    _most_rows: ClassVar[int] = MAX_ROWS
    cuts: Mapping[Any, Sequence[Any]] | None
    categorical: Sequence[str | int] | None
    _notices_: Sequence[str] = ()
    _labels_: Mapping[str, str] = {}  # what the training file calls its columns
    _reading_of_rows_: Mapping[str, Any] = {}  # the flags that `bcart edit` must repeat

    @keeps_notices
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit an array or a dataframe. A weight counts repeats of its row, and 0 drops the row."""
        data = self._prepare(X, y, sample_weight)
        self._fit(data)
        self._remember_table(data)
        return self

    @property
    def notices_(self) -> list[str]:
        """What the fit warned of. A file keeps them, and every summary and report shows them."""
        check_is_fitted(self)
        return self._account().notices

    def summary(self) -> dict[str, Any]:
        """Plain values: the object that `bcart fit --json` prints."""
        check_is_fitted(self)
        return self._account().summary()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `bcart_jax.load` reads.

        If that fails, the error names a temporary file that holds the model.
        """
        check_is_fitted(self)
        write_or_rescue(path, "model", self)

    def report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        title: str | None = None,
        labels: Mapping[str, str] | None = None,
        units: Mapping[str, str] | None = None,
        formats: Mapping[str, str] | None = None,
        tree: str | int | None = None,
        sections: Sequence[str] | None = None,
        times: Sequence[float] | None = None,
    ) -> str | None:
        """Write one HTML page that needs no network. Without a `path`, return its text.

        `labels`, `units` and `formats` are by column, the target included: "Income", "$", ",.0f".
        `tree` is "short", "modal", "nearest" or a number of leaves. `sections` are some of "tree",
        "leaves", "validation", "stability" and "appendix". Survival is given at `times`.
        """
        from bcart_jax._present.report import as_html  # Slow to import, and rarely needed.

        check_is_fitted(self)
        wording = ReaderWording({**self._labels_, **(labels or {})}, units or {}, formats or {})
        page = as_html(self, self._reading(tree, wording), wording, title, sections, times)
        if path is None:
            return page
        with replacing(path) as file:
            file.write(page.encode(errors="backslashreplace"))
        return None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        return tags

    def _fit(self, data: TrainingData) -> None:
        """Set the fitted attributes. `_io/estimators.py` lists those that are saved."""
        raise NotImplementedError

    def _outputs(self, X: Any) -> np.ndarray:
        """`[rows, outputs]`: the mean, or the class probabilities."""
        raise NotImplementedError

    def _account(self) -> FitAccount:
        """All that is told of the fit. As text, it is what `bcart fit` prints."""
        raise NotImplementedError

    def _describe(self) -> str:
        return str(self._account())

    def _reading(self, choice: str | int | None, wording: Wording) -> Reading | None:
        """Of the tree that a report leads with, if there is one."""
        has_tree = choice is not None or isinstance(getattr(self, "tree_", None), FittedTree)
        return Reading(*choose_tree(self, choice), wording) if has_tree else None

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, strata: Any = None
    ) -> TrainingData:
        check_training_size(n_rows(X), 0, self._most_rows)
        sampling = Sampling(getattr(self, "weight_kind", "repeats"), groups, strata)
        data = prepare(X, y, self._task, sample_weight, self.cuts, self.categorical, sampling)
        tell_of_design(data, getattr(self, "min_samples_leaf", 0))
        return data.with_decision(self.get_params())

    def _remember_table(self, data: TrainingData | Domain) -> None:
        names = _own_names(data.schema)
        self.schema_, self.n_features_in_ = data.schema, len(names)
        self.__dict__.pop("feature_names_in_", None)
        if data.schema.named:
            self.feature_names_in_ = np.array(names, object)
        if data.classes is not None:
            self.classes_ = data.classes

    def _checked(self, X: Any) -> Any:
        """New rows, once it is known that there is a fit to apply to them."""
        check_is_fitted(self)
        table, schema, name = Table(X), self.schema_, type(self).__name__
        if schema.named and not table.named:
            mismatch = f"X does not have valid feature names, but {name} was fitted with"
        elif (
            not schema.named
            and table.named
            and table.names != _own_names(schema)[: table.n_columns]
        ):
            mismatch = f"X has feature names, but {name} was fitted without"
        else:
            return X
        warnings.warn(
            f"{mismatch} feature names. Its columns are matched by position.", stacklevel=3
        )
        return X


class TellsItself(TreeEstimator):
    """A classic method has no result apart from its fitted attributes."""

    def _parts(self) -> list[Any]:
        """A headline, and then whatever else prints."""
        raise NotImplementedError

    def _values(self) -> dict[str, Any]:
        raise NotImplementedError

    def _account(self) -> FitAccount:
        return FitAccount(self._notices_, {"": MethodAccount(self._parts(), self._values)}, {})


class ShownInNotebooks(TreeEstimator):
    """Once fitted, a notebook shows the results above scikit-learn's diagram."""

    def _as_html(self) -> str:
        return self._account()._repr_html_()

    @property
    def _repr_html_(self) -> Callable[[], str]:
        """A property, as in scikit-learn, so that `set_config(display="text")` removes it."""
        diagram = super()._repr_html_
        if not hasattr(self, "schema_"):
            return diagram
        return lambda: self._as_html() + diagram()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        return {"text/plain": repr(self)} | html


class TreeRegressor(RegressorMixin, TreeEstimator):
    _task = "regression"

    def predict(self, X: Any) -> np.ndarray:
        """Each row's mean."""
        return self._outputs(self._checked(X))[:, 0]


class TreeClassifier(ClassifierMixin, TreeEstimator):
    _task = "classification"

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[rows, classes]`, in the order of `classes_`."""
        return self._outputs(self._checked(X))

    def predict(self, X: Any, *, costs: Any = None) -> np.ndarray:
        """Each row's most probable class or, given `costs`, its class of least expected cost.

        `costs[i][j]` is the cost of predicting class `j` when the truth is class `i`, in the order
        of `classes_`. A dataframe is matched by its labels instead, and a dict gives the cost of
        missing each class. By default they are the estimator's own.
        """
        chosen = self._chosen_classes(self.predict_proba(X), costs)
        return self.classes_[chosen]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy."""
        check_paired(X, y=y, sample_weight=sample_weight)
        return super().score(X, y, sample_weight)

    def _chosen_classes(self, probabilities: np.ndarray, costs: Any = None) -> np.ndarray:
        if costs is None:
            return self._decision.choose(probabilities)
        return Decision(costs=read_costs(costs, self.classes_)).choose(probabilities)

    @property
    def _decision(self) -> Decision:
        return Decision()


def _own_names(schema: Schema) -> tuple[str, ...]:
    return tuple(column.name for column in schema.own_columns)
