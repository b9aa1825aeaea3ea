"""The two Bayesian estimators."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bcart_jax._data import Sampling, TrainingData, n_rows, prepare
from bcart_jax._data.design_notices import tell_of_design, tell_of_hidden_groups
from bcart_jax._data.limits import check_training_size
from bcart_jax._data.sampling import WEIGHT_KINDS
from bcart_jax._estimators import decisions, resuming
from bcart_jax._estimators.base import keeps_notices, parameters
from bcart_jax._estimators.contract import ConvergenceWarning, check_is_fitted, seed_from
from bcart_jax._estimators.interrupts import after_interrupt, interrupted
from bcart_jax._estimators.main_tree import WithMainTree
from bcart_jax._estimators.short import ShortTreeClassifier, ShortTreeEstimator, ShortTreeRegressor
from bcart_jax._estimators.uncertainty import CalibratedRegressor, Uncertain
from bcart_jax._estimators.validating import Validated
from bcart_jax._estimators.watching import watch
from bcart_jax._fitted import MISSING_STRATEGIES, Domain, Ensemble, FittedTree
from bcart_jax._fitted.calibration import Calibration, can_calibrate, training_errors
from bcart_jax._fitted.leaf_intervals import outcome_range
from bcart_jax._fitted.routing import check_strategy
from bcart_jax._io.checkpoints import Checkpoint
from bcart_jax._io.files import PathLike, check_writable
from bcart_jax._model.problem import Problem
from bcart_jax._model.settings import one_of, whole_number, with_defaults
from bcart_jax._present.fit import FitAccount
from bcart_jax._present.posterior import ToldPosterior
from bcart_jax._present.scored import ToldScore
from bcart_jax._sampler.posterior import Posterior, fit_posterior
from bcart_jax._sampler.run import Run, Settings
from bcart_jax._search.short import ShortTree
from bcart_jax._search.short.intervals import Findings, Inference
from bcart_jax._summaries.support import support_table
from bcart_jax._summaries.tables import leaves_table
from bcart_jax._summaries.validation.result import AVERAGE

if TYPE_CHECKING:
    from bcart_jax._summaries.validation.thinning import ThinnedAverage

NO_MODEL_OF_GROUPS = (
    "The posterior takes the rows as independent, so with groups its probabilities would be far "
    "too sure."
)
_SECONDS_TO_SHOW = 20
_REFERENCE = """

    Parameters
    ----------
    prior : "poisson", "depth" or a dict such as {"kind": "poisson", "rate": 10}
        The prior on a tree's shape.
    leaf : a name, or a dict with "kind" and that kind's settings
        By default "normal" for a regression and "categorical" for classes.
    baseline : a column's name or position, optional
        Another model's predictions of the target, or of the `event`'s probability. The leaves then
        hold how far the outcome departs from them, and `predict` gives them corrected.
    splits : "axis" or "oblique"
    min_samples_leaf : float
        The fewest rows in a leaf or, if below 1, their share of all the rows. Unlike
        scikit-learn's, it counts weights that are repeats.
    max_depth, max_leaves : int
        `max_leaves` defaults to the lesser of 1,024 and rows / `min_samples_leaf`.
    cuts : dict, optional
        The cuts allowed on each named column. By default, up to 255 from the data.
    categorical : list, optional
        Names or positions of columns that hold labels, though they look like numbers or dates.
    monotonic_cst : dict or list, optional
        By column: 1 if the prediction may never fall as it rises, -1 if it may never rise, or 0.
        For two classes, that is the probability of the `event`. With 0 and 1, it is by default 1.
    top_splits : dict, optional
        Splits that every tree has, by position, as in {1: "age <= 30", 3: "region = north"}.
    weight_kind : "auto", "repeats" or "sampling"
        Whether a weight counts observations of its row, or those in a population that it stands
        for. "auto" goes by the weights and the rows. Only "repeats" takes copied rows as evidence.
    sampler : "tempered", "restarts", "exact" or "dms1998"
    restarts : int, optional
        Runs to pool, in four independent groups. By default, chosen for the table and the device.
    steps : int, optional
        One chain's proposals, warm-up included. By default, until converged or out of budget.
    max_time : float, optional
        Seconds for the whole fit. Sampling stops in time to summarise the draws so far.
    device : "cpu" or "gpu", optional
    back_end : "auto", "kernel" or "xla"
    missing : "learned", "surrogate" or "stop"
        What a missing predictor does at prediction. It may be changed after fitting.
    checkpoint : path, optional
        A file that keeps the run as it goes. If the file exists, `fit` continues from it.
    verbose : bool
        Show a progress bar on standard error.
    random_state : int or RandomState, optional

    Attributes
    ----------
    posterior_ : the pooled summaries, draws and diagnostics; printing it gives a report
    tree_, leaves_, splits_ : the modal tree, and its tables
    modal_tree_, nearest_tree_ : single trees, which print as rules, predict and export
    converged_ : bool
    validation_ : what `validate` last found, or None
    seed_ : the `random_state` that repeats the fit
    """


class _Sampled(Validated, Uncertain, WithMainTree):
    """What a fit sets, apart from the parameters."""

    posterior_: ToldPosterior
    _settings_: dict[str, Any]
    _short_: ShortTreeEstimator | None = None  # as `bcart fit` or `validate` found it


@parameters
class _BayesianCART(_Sampled):
    prior: str | Mapping[str, Any] = "poisson"
    leaf: str | Mapping[str, Any] | None = None
    baseline: str | int | None = None
    splits: str = "axis"
    min_samples_leaf: float = 5
    max_depth: int | None = 30
    max_leaves: int | None = None
    cuts: Mapping[Any, Sequence[Any]] | None = None
    categorical: Sequence[str | int] | None = None
    monotonic_cst: Mapping[Any, int] | Sequence[int] | None = None
    top_splits: Mapping[Any, Any] | Sequence[Any] | None = None
    weight_kind: str = "auto"
    sampler: str = "tempered"
    restarts: int | None = None
    steps: int | None = None
    max_time: float | None = None
    device: str | None = None
    back_end: str = "auto"
    missing: str = "learned"
    checkpoint: PathLike | None = None
    verbose: bool = False
    random_state: int | np.random.RandomState | None = None

    # With metadata routing, groups are for the splitter alone.
    __metadata_request__fit: ClassVar = {"groups": False}

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        strata: Any = None,
        resume: PathLike | None = None,
    ) -> Self:
        """Sample the posterior. `weight_kind` says what a weight means, and 0 drops its row.

        `groups` are refused, and `strata` serve only the short tree and `validate`.
        `resume` is a checkpoint or a saved model, of the same data, whose run goes on. It supplies
        the seed, the sampler and the model's settings, where they are left at their defaults.
        """
        if groups is not None:
            short = self._short_class.__name__
            raise ValueError(f"{NO_MODEL_OF_GROUPS} Fit a {short}, which allows for them.")
        earlier = resuming.read_checkpoint(resume, self.checkpoint)
        inherited = resuming.known_parameters(earlier) if earlier and resume is not None else {}
        unset = {name: value for name, value in inherited.items() if self._is_default(name)}
        return self._fit_after(earlier, X, y, sample_weight, strata=strata, **unset)._warn()

    @keeps_notices
    def _fit_after(
        self,
        earlier: Checkpoint | None,
        X: Any,
        y: Any,
        weights: Any,
        once_checked: Callable[[], None] = lambda: None,
        strata: Any = None,
        **overrides: Any,
    ) -> Self:
        check_training_size(n_rows(X), 0, self._most_rows)
        given = _DEFAULTS | self.get_params() | overrides
        seed = self._choose_seed(earlier)
        settings = self._settings(given["sampler"], seed, self.steps, self.max_time)
        kind = one_of(given["weight_kind"], WEIGHT_KINDS, "weight_kind")
        if earlier and earlier.settings["weight_kind"] is None and kind != "sampling":
            given["weight_kind"] = None  # That run took every weight at its face value.
        sampling = Sampling(given["weight_kind"] or "repeats", None, strata)
        data = prepare(X, y, self._task, weights, given["cuts"], given["categorical"], sampling)
        data = data.with_decision(given, scaled=given["weight_kind"] is not None)
        problem = resuming.problem_for(data, given, earlier)
        check_strategy(self.missing, problem.data.schema.columns)
        tell_of_design(data, problem.min_samples_leaf)
        tell_of_hidden_groups(data)
        kept = resuming.settings_to_keep(problem, given, weights)
        self._sample(problem, kept, settings, earlier.run if earlier else None, once_checked)
        self._remember_table(problem.data)
        for stale in "_short_", "_quick_short":
            self.__dict__.pop(stale, None)
        return self

    def run_longer(self, steps: int | None = None, *, max_time: float | None = None) -> Self:
        """Go on from the last draw until each chain has made `steps`: by default, twice as many.

        The draws are those of one unbroken run of that length.
        """
        check_is_fitted(self)
        run = resuming.run_of(self)
        resuming.read_checkpoint(None, self.checkpoint)  # Any other file there is refused.
        done = run.step
        steps = 2 * done if steps is None else steps
        whole_number(steps, f"steps, which includes the {done:,} made so far,", done + 1)
        sampler = run.sampler if self._is_default("sampler") else self.sampler
        settings = self._settings(sampler, self.seed_, steps, max_time)
        self._sample(self.posterior_.problem, self._settings_, settings, run)
        return self._warn()

    def short_tree(self, max_leaves: int = 8, **settings: Any) -> ShortTreeEstimator:
        """A fitted `ShortTreeClassifier` or `ShortTreeRegressor`, of the same rows and model.

        `settings` may be `loss`, `resamples`, `max_time`, `device` and `random_state`. A model
        keeps its rows in bins, so the cuts are among its own, unless `bcart fit` found the tree.
        """
        problem = self._posterior.problem
        if self._short_ and not settings and self._short_.max_leaves == max_leaves:
            return self._short_
        short = self._short_class
        free = {"device": self.device, "random_state": self.seed_}
        free |= dict.fromkeys({"loss", "resamples", "max_time"} & short().get_params().keys())
        given = {
            k: v for k, v in with_defaults(settings, free, "short_tree").items() if v is not None
        }
        known = short().get_params().keys() - {"max_leaves"}
        kept = {name: value for name, value in self._settings_.items() if name in known}
        kept["weight_kind"] = kept["weight_kind"] or "repeats"
        found = short(max_leaves=max_leaves, **kept, **given)._fit_binned(problem)
        found._notices_ = self._notices_
        return found

    def thinned_average(
        self, n_trees: int = 20, X: Any = None, y: Any = None, sample_weight: Any = None
    ) -> "ThinnedAverage":
        """At most so many weighted trees that predict most like the average, and that export.

        Printing the result says what that costs: on new rows, if `X` and `y` are given.
        """
        from bcart_jax._summaries.validation.rows import Rows
        from bcart_jax._summaries.validation.thinning import MOST_TREES, thin

        posterior, n_trees = self._posterior, whole_number(n_trees, "n_trees", 1, MOST_TREES)
        if (X is None) != (y is None):
            raise ValueError("To measure the cost on new rows, give both X and y.")
        rows, sampling = None, Sampling(self.weight_kind)
        if X is not None:
            rows = Rows.read(self._domain, self._checked(X), y, sample_weight, sampling)
        return thin(posterior.ensemble, posterior.problem, n_trees, rows)

    @property
    def converged_(self) -> bool:
        """Whether the groups of restarts agree. `posterior_.verdict` gives the reasons."""
        return bool(self._posterior.verdict.converged)

    @property
    def modal_tree_(self) -> FittedTree:
        """The most probable tree."""
        return self._with_surrogates_if_chosen(self._findings["modal"].tree)

    tree_ = modal_tree_

    @property
    def leaves_(self) -> pd.DataFrame:
        """By node of `tree_`: the rule, the rows, and the value with its 90% interval."""
        return leaves_table(*self._findings["modal"][:2])

    @property
    def splits_(self) -> pd.DataFrame:
        """By node of `tree_`: the rule, its support, where nine in ten draws cut, and its twins."""
        posterior = self._posterior
        table = support_table(posterior.problem, posterior.ensemble, posterior.modal_tree, 0.9)
        return table.drop(columns=["position", "exact", "cut_median"])

    @property
    def nearest_tree_(self) -> FittedTree:
        """The tree whose predictions are nearest to the posterior average."""
        return self._with_surrogates_if_chosen(self._findings["nearest"].tree)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the fall in deviance or RSS, averaged over the posterior."""
        return self._posterior.importance()["importance"].to_numpy(copy=True)

    def score_tree(self, tree: Any, X: Any, y: Any, sample_weight: Any = None) -> ToldScore:
        """A tree's loss and stability on the training rows, beside those of the short tree.

        `tree` is a mapping like `top_splits`, a fitted scikit-learn tree, or one of this package's.
        """
        check_is_fitted(self)
        return (self._short_ or self._quick_short).score_tree(tree, X, y, sample_weight)

    def _outputs(self, X: Any) -> np.ndarray:
        return self._ensemble.average(X, self.missing)

    def _account(self, short: ShortTreeEstimator | None = None) -> FitAccount:
        short, said = short or self._short_, list(self._notices_)
        if self.posterior_.effort.stopped_by == "interrupt":
            said.append(interrupted(resuming.run_of(self).step))
        results, trust = self._results(short and short._result_)
        return FitAccount(said, results | {"": self.posterior_}, trust)

    @property
    def _training(self) -> TrainingData:
        return self.posterior_.problem.data

    def _training_errors(self) -> np.ndarray:
        return training_errors(self._posterior.ensemble, self._posterior.problem)

    @cached_property
    def _findings(self) -> dict[str, Findings]:
        """Of the single trees, whose leaves were chosen on these rows as any search's are."""
        posterior, inference = self._posterior, Inference.of(self._posterior.problem)
        trees = {"modal": posterior.modal_tree, "nearest": posterior.nearest_tree}
        return {name: inference(tree) for name, tree in trees.items()}

    @property
    def _own_calibration(self) -> Calibration | None:
        kept = self.__dict__.get("_left_out")
        if can_calibrate(self._domain) and (kept is None or kept.missing != self.missing):
            kept = Calibration.of_posterior(self._ensemble, self._posterior.problem, self.missing)
            self._left_out = kept
        return kept

    @property
    def _outcome_range(self) -> Any:
        return outcome_range(self._training.y)

    def _entries(self, with_short: bool) -> dict[str, Any]:
        from bcart_jax._summaries.validation.judging import Entry

        entries = {}
        if with_short:  # It is kept, so that a later report shows the tree that was judged.
            self._short_ = self._short_ or self._quick_short
            entries = self._short_._entries(with_short)
        for name, (tree, values, _) in self._findings.items():
            entries[f"{name} tree"] = Entry.of(tree, values)
        calibrations = self._calibration_, self._own_calibration
        average = Entry(self._ensemble, self.missing, calibrations=calibrations)
        return entries | {AVERAGE: average}

    @property
    def _shown_short(self) -> ShortTree:
        """What a report or a notebook leads with."""
        return (self._short_ or self._quick_short)._result_

    @property
    def _short_class(self) -> type[ShortTreeEstimator]:
        return ShortTreeRegressor if self._task == "regression" else ShortTreeClassifier

    @cached_property
    def _quick_short(self) -> ShortTreeEstimator:
        problem = self.posterior_.problem
        leaves = max(problem.fewest_leaves, min(ShortTreeRegressor.max_leaves, problem.max_leaves))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The page itself says so.
            # On a CPU, since the model may come from a machine with other devices.
            return self.short_tree(leaves, max_time=_SECONDS_TO_SHOW, device="cpu")

    def _as_html(self) -> str:
        return self._account(self._short_ or self._quick_short)._repr_html_()

    def _is_default(self, name: str) -> bool:
        value = getattr(self, name, None)
        return isinstance(value, str | int | float | None) and value == _DEFAULTS[name]

    def _choose_seed(self, earlier: Checkpoint | None) -> int:
        if earlier and not isinstance(self.random_state, Integral):
            return earlier.run.seed
        return seed_from(self.random_state)

    def _settings(
        self, sampler: str, seed: int, steps: int | None, max_time: float | None
    ) -> Settings:
        one_of(self.missing, MISSING_STRATEGIES, "missing strategy")
        if self.checkpoint is not None:
            check_writable(self.checkpoint)
        return Settings(sampler, self.restarts, steps, max_time, self.device, seed, self.back_end)

    def _sample(
        self,
        problem: Problem,
        kept: dict[str, Any],
        settings: Settings,
        run: Run | None,
        once_checked: Callable[[], None] = lambda: None,
    ) -> None:
        run = resuming.checked_run(run, settings) if run else None
        once_checked()
        verbose = self.verbose and settings.sampler != "exact"
        with watch(problem, kept, self.checkpoint, verbose) as watcher:
            posterior = fit_posterior(problem, settings, resume=run, on_progress=watcher.update)
            watcher.keep(posterior.run, is_last=True)
        self.posterior_ = ToldPosterior.of(posterior)
        self.seed_, self._settings_ = settings.seed, kept
        derived = "_surrogate_ensemble", "_findings", "_left_out"
        for stale in *derived, "validation_", "_calibration_":
            self.__dict__.pop(stale, None)

    def _warn(self) -> Self:
        if self.posterior_.effort.stopped_by == "interrupt":
            after_interrupt(resuming.run_of(self).step)
        for message in self.posterior_.warnings:
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return self

    @property
    def _posterior(self) -> Posterior:
        check_is_fitted(self)
        return self.posterior_

    @property
    def _domain(self) -> Domain:
        return self._posterior.domain

    @property
    def _ensemble(self) -> Ensemble:
        return self._surrogate_ensemble if self.missing == "surrogate" else self._posterior.ensemble

    @cached_property
    def _surrogate_ensemble(self) -> Ensemble:
        return self._posterior.ensemble.with_surrogates(self.posterior_.problem.data)

    def _with_surrogates_if_chosen(self, tree: FittedTree) -> FittedTree:
        data = self.posterior_.problem.data
        return tree.with_surrogates(data) if self.missing == "surrogate" else tree


class BayesianCARTRegressor(CalibratedRegressor, _BayesianCART):
    __doc__ = f"The posterior over regression trees. It predicts by their average.{_REFERENCE}"


@parameters
class BayesianCARTClassifier(_BayesianCART, decisions.DecidingClassifier):
    __doc__ = decisions.with_parameters(
        f"The posterior over classification trees. It predicts by their average.{_REFERENCE}"
    )

    def leaf_table(self) -> pd.DataFrame:
        """That of `modal_tree_`: by leaf, the event's rate with its interval, and its lift."""
        return self.modal_tree_.leaf_table()


_DEFAULTS = BayesianCARTClassifier().get_params()
