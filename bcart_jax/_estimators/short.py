"""The two estimators of a short tree."""

import copy
import functools
import time
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data import Sampling, TrainingData, prepare
from bcart_jax._data.design_notices import tell_of_hidden_groups
from bcart_jax._data.learning import cut_positions
from bcart_jax._data.limits import MAX_SHORT_ROWS
from bcart_jax._estimators import decisions
from bcart_jax._estimators.base import ShownInNotebooks, keeps_notices, parameters
from bcart_jax._estimators.contract import ConvergenceWarning, check_is_fitted, seed_from
from bcart_jax._estimators.editing import TreeEditor
from bcart_jax._estimators.main_tree import WithMainTree
from bcart_jax._estimators.uncertainty import CalibratedRegressor, Uncertain
from bcart_jax._estimators.validating import Validated
from bcart_jax._fitted import Domain, Ensemble, FittedTree
from bcart_jax._fitted.calibration import Calibration
from bcart_jax._fitted.draws import Draws
from bcart_jax._fitted.leaf_intervals import Bounds
from bcart_jax._model.problem import PROBLEM_SETTINGS, Problem, make_problem, with_max_leaves
from bcart_jax._model.settings import number, one_of, whole_number
from bcart_jax._present.fit import FitAccount
from bcart_jax._present.scored import ToldScore
from bcart_jax._search.editing.bench import Bench
from bcart_jax._search.editing.editor import Editor
from bcart_jax._search.short import (
    LOSSES,
    MOST_LEAVES,
    Ranks,
    ShortTree,
    default_resamples,
    fit_short_tree,
)
from bcart_jax._search.short.edits import edits_table
from bcart_jax._search.short.scoring import score_tree
from bcart_jax._search.short.space import Space
from bcart_jax._summaries.columns import importance
from bcart_jax._summaries.validation.result import SHORT

_MOST_RESAMPLES = 1000
_REFERENCE = """

    Parameters
    ----------
    max_leaves : int
        From 1 to 32. The tree has fewer if the data support fewer.
    resamples : int, optional
        Bootstrap resamples, for the stability: by default 100, or 25 for leaf models that are slow
        to score. 0 leaves out those, and the cross-validation too.
    loss : {"robust", "posterior", "error"}
        With "robust", a split must earn its place against its own sampling variance, whatever the
        noise. "posterior" gives the plain modal tree, which trusts the leaves' likelihood.
    max_time : float, optional
        Seconds for the whole fit. The searches stop in time to summarise what they found.
    verbose : bool
        Show the progress of a fit that takes over two seconds.
    prior, leaf, splits, min_samples_leaf, max_depth, cuts, categorical, monotonic_cst, top_splits,
    baseline, weight_kind, device, random_state
        As for the Bayesian estimators.

    Attributes
    ----------
    tree_ : the tree, which prints as rules, predicts and exports
    splits_, leaves_, sizes_, rivals_ : tables of how far it holds
    edits_ : a table of the steps that `edit` made
    settled_ : bool
    validation_ : what `validate` last found, or None
    seed_ : the `random_state` that repeats the fit
    """


def check_resamples(resamples: Any) -> None:
    if resamples is not None:
        whole_number(resamples, "resamples", 0, _MOST_RESAMPLES)


@parameters
class ShortTreeInterface(ShownInNotebooks, WithMainTree):
    """The settings and results of anything that is found as a short tree is."""

    _most_rows = MAX_SHORT_ROWS

    max_leaves: int = 8
    max_depth: int | None = 30
    resamples: int | None = None
    cuts: Mapping[Any, Sequence[Any]] | None = None
    categorical: Sequence[str | int] | None = None
    weight_kind: str = "auto"
    max_time: float | None = None
    device: str | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    @property
    def tree_(self) -> FittedTree:
        return self._fitted.tree

    @property
    def splits_(self) -> pd.DataFrame:
        """By node: the rule, its stability, likely cuts and twins, and whether its sides differ."""
        return self._fitted.splits.copy()

    @property
    def leaves_(self) -> pd.DataFrame:
        """By node: the rule, the rows, and the value with its 90% interval."""
        return self._fitted.leaves.copy()

    @property
    def sizes_(self) -> pd.DataFrame:
        """By leaf count: the best tree, its loss, the held-out loss, and how far that is behind."""
        table = self._fitted.sizes.copy()
        table.insert(0, "tree", self._fitted.by_size)
        return table

    @property
    def rivals_(self) -> pd.DataFrame:
        """Other trees that resamples chose, with their shares and how each differs."""
        rows = [(tree, share, change) for tree, share, _, change in self._fitted.rivals]
        index = pd.Index(np.arange(len(rows)) + 1, name="rival")
        return pd.DataFrame(rows, index, ["tree", "share", "difference"]).astype({"share": float})

    @property
    def edits_(self) -> pd.DataFrame:
        """By step: what an editor changed, and its cost against the tree that the search found."""
        return edits_table(self._fitted.edits)

    @property
    def settled_(self) -> bool:
        """Whether searches that shared nothing reached this tree's score."""
        return self._fitted.settled

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the fall in deviance or RSS."""
        return importance(self.tree_.as_ensemble, level=0.9)["importance"].to_numpy(copy=True)

    def _check_settings(self) -> None:
        whole_number(self.max_leaves, "The short tree's max_leaves", 1, MOST_LEAVES)
        check_resamples(self.resamples)
        if self.max_time is not None:
            number(self.max_time, "max_time", above=0)
        if self.device is not None:
            one_of(self.device, ("cpu", "gpu"), "device")

    def _finish(self, seed: int) -> Self:
        self.seed_ = seed
        self._remember_table(self._fitted.tree.domain)
        return self

    def _warn(self) -> Self:
        for message in self._fitted.warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    @property
    def _fitted(self) -> ShortTree:
        raise NotImplementedError

    def _outputs(self, X: Any) -> NDArray[np.float64]:
        return self.tree_.as_ensemble.average(X)


@parameters
class ShortTreeEstimator(ShortTreeInterface, Validated, Uncertain):
    min_samples_leaf: float = 5
    prior: str | Mapping[str, Any] = "poisson"
    leaf: str | Mapping[str, Any] | None = None
    baseline: str | int | None = None
    splits: str = "axis"
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None
    top_splits: Mapping[Any, Any] | Sequence[Any] | None = None
    loss: str = "robust"

    # With metadata routing, groups that a splitter gets reach the fit too.
    __metadata_request__fit: ClassVar = {"groups": True}

    @keeps_notices
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, strata: Any = None
    ) -> Self:
        """Search for the tree. `weight_kind` says what a weight means, and 0 drops its row.

        Rows with one label in `groups`, such as a school's pupils, are not taken as independent.
        `strata` label the parts of the population that were sampled apart.
        """
        started = time.monotonic()
        space = self._read(X, y, sample_weight, groups, strata)
        return self._search(space, time.monotonic() - started)._warn()

    def _read(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, strata: Any = None
    ) -> Space:
        self._check_settings()
        data = self._prepare(X, y, sample_weight, groups, strata)
        tell_of_hidden_groups(data)
        return self._space(self._problem(data), data.X)

    def _problem(self, data: TrainingData) -> Problem:
        return make_problem(data, **{name: getattr(self, name) for name in PROBLEM_SETTINGS})

    def _ranks(self, problem: Problem, X: Any) -> Ranks:
        names = tuple(own.name for own in problem.data.schema.own_columns)
        cut = () if X is None else cut_positions(self.cuts, names)
        return Ranks.of(replace(problem.data, X=X), cut)

    def edit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, strata: Any = None
    ) -> TreeEditor:
        """An editor, which changes the tree and prices each change. Give what `fit` was given."""
        short, source = self._fitted, copy.copy(self)
        with warnings.catch_warnings(action="ignore"):  # The fit gave these.
            data = self._prepare(X, y, sample_weight, groups, strata)
            problem, drawn = self._problem(data), (short.resamples, False, self.seed_)
            space = Space.of(problem, self._ranks(problem, data.X), self.loss, *drawn)
            editor = Editor(Bench(space, data.X, short), short)
        return TreeEditor(editor, source._edited)

    def _edited(self, editor: Editor) -> Self:
        """What was learnt from new rows was of another tree, and is dropped."""
        model = copy.copy(self)
        if tuple(editor.edits) == self._fitted.edits:
            return model
        model._result_, model._rows = editor.result(), editor.bench.problem.data
        model._calibration_ = model.validation_ = None
        return model._finish(self.seed_)

    def score_tree(self, tree: Any, X: Any, y: Any, sample_weight: Any = None) -> ToldScore:
        """A tree's loss and stability on the training rows, beside those of the short tree.

        `tree` is a mapping like `top_splits`, a fitted scikit-learn tree, or one of this package's.
        """
        domain, (kind, row_weight, _) = self._domain, self._domain.weighting
        kind = "auto" if kind != "sampling" and row_weight != 1 else kind or "repeats"
        given = self._task, sample_weight, self.cuts, self.categorical, Sampling(kind)
        with warnings.catch_warnings(action="ignore"):  # The fit gave these.
            data = prepare(X, y, *given).with_same(domain.decision)
            return ToldScore.of(score_tree(self._fitted, tree, data))

    def _fit_binned(self, problem: Problem) -> Self:
        """From the problem of a Bayesian model, which lacks the raw values."""
        self._check_settings()
        capped = with_max_leaves(problem, self.max_leaves)
        return self._search(self._space(capped, None))._warn()

    def _space(self, problem: Problem, X: Any) -> Space:
        loss = one_of(self.loss, LOSSES, "loss")
        if loss == "error" and problem.model.leaf.class_counts(problem.statistics[:1].T) is None:
            raise ValueError(
                'loss="error" needs categorical leaves. Leave `leaf` and `baseline` unset.'
            )
        resamples = default_resamples(problem) if self.resamples is None else int(self.resamples)
        seed = seed_from(self.random_state)
        return Space.of(problem, self._ranks(problem, X), loss, resamples, resamples > 0, seed)

    def _search(self, space: Space, seconds_reading: float = 0.0) -> Self:
        """Summarising the trees takes about as long as reading the table did."""
        left = self.max_time and self.max_time - 2 * seconds_reading
        self._result_, self._rows = fit_short_tree(space, self.device, left, self.verbose)
        self._calibration_ = self.validation_ = None
        return self._finish(space.samples.seed)

    @property
    def _fitted(self) -> ShortTree:
        check_is_fitted(self)
        return self._result_

    @property
    def _domain(self) -> Domain:
        return self.tree_.domain

    @property
    def _shown_short(self) -> ShortTree:
        return self._fitted

    @property
    def _training(self) -> TrainingData | None:
        """The binned rows, which a file does not keep."""
        return getattr(self, "_rows", None)

    @property
    def _ensemble(self) -> Ensemble:
        return self.tree_.as_ensemble

    def _draws(self, count: int | None = None) -> Draws:
        bounds = self.tree_.bounds or Bounds.of_ends(self._domain, self._fitted.leaf_values)
        adjust = functools.partial(bounds.adjusted, self._domain) if bounds else None
        return Draws.of(self._ensemble, count, adjust)

    @property
    def _own_calibration(self) -> Calibration | None:
        return self._fitted.calibration

    @property
    def _outcome_range(self) -> Any:
        return self._fitted.outcome_range

    def _training_errors(self) -> NDArray[np.float64]:
        """A file that lacks them gets one width for all rows."""
        errors = self._fitted.errors
        return np.ones((2, 1, self.tree_.n_leaves)) if errors is None else errors

    def _entries(self, with_short: bool) -> dict[str, Any]:
        from bcart_jax._summaries.validation.judging import Entry

        leaves = self._fitted.shown_values
        return {SHORT: Entry.of(self.tree_, leaves, (self._calibration_, self._own_calibration))}

    def _account(self) -> FitAccount:
        results, trust = self._results(self._result_)
        return FitAccount(self._notices_, results, {"method": "short", **trust})


class ShortTreeRegressor(CalibratedRegressor, ShortTreeEstimator):
    __doc__ = f"The best regression tree of a few leaves, and how far its splits hold.{_REFERENCE}"


@parameters
class ShortTreeClassifier(ShortTreeEstimator, decisions.DecidingClassifier):
    __doc__ = f"""The best classification tree of a few leaves, and how far its splits hold.

    With `loss="error"` it is the tree whose mistakes cost least.{_REFERENCE}"""
    __doc__ = decisions.with_parameters(__doc__)

    def leaf_table(self) -> pd.DataFrame:
        """By leaf: the rule, rows, events, rate with its 90% interval, lift and predicted class."""
        return self._fitted.leaf_table.copy()
