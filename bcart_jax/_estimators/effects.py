"""The estimator of an effect tree."""

import contextlib
import copy
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._effects.clock import Clock
from bcart_jax._effects.confounding import Confounding
from bcart_jax._effects.editing import EffectBench
from bcart_jax._effects.fit import fit_effects, with_tree
from bcart_jax._effects.policy import required_direction
from bcart_jax._effects.replication import replicate, settings_to_repeat
from bcart_jax._effects.result import Effects
from bcart_jax._effects.rules import EffectRules
from bcart_jax._effects.selection import Estimate
from bcart_jax._effects.study import Study
from bcart_jax._effects.trial import read_trial
from bcart_jax._estimators.base import keeps_notices, parameters
from bcart_jax._estimators.contract import check_is_fitted, seed_from
from bcart_jax._estimators.editing import TreeEditor
from bcart_jax._estimators.short import ShortTreeInterface
from bcart_jax._notices import notify
from bcart_jax._present.effects import EffectAccount, ToldReplication
from bcart_jax._present.fit import FitAccount
from bcart_jax._present.wording import Wording
from bcart_jax._search.editing.editor import Editor
from bcart_jax._search.short import ShortTree, default_resamples


@parameters
class EffectTree(ShortTreeInterface):
    """The subgroups in which a treatment's effect differs, and the odds that there are any.

    Parameters
    ----------
    treatment : str or int
        The column of X that holds each row's arm. There may be 2 to 8 arms.
    control : optional
        The control arm. It is needed unless one arm is 0, false, or named like "placebo" or "none".
    randomised : bool
        If false, each row's chances are estimated, and the columns must hold every confounder.
    propensity : str, int or dict, optional
        A column of X with each row's known chance of being treated, or one by treatment.
    event : optional
        If y has two labels, the one whose risk is compared: by default the second. If y holds
        times, the column of X that is 1 where the event was seen, and 0 where it is censored.
    horizon : float, optional
        The time up to which mean survival is compared. By default, a tenth of each arm is still
        followed then.
    cost : float or dict, optional
        Of treating one row, in the outcome's units, or one by arm. With a cost or a budget, the
        search is for the tree whose rule gains most, `leaves_` has `treat`, and there are `gains_`.
    budget : float, optional
        The largest share of the rows that may be treated.
    higher_is_better : bool, optional
        Whether treatment is meant to raise the outcome. To say whom to treat, it is needed for a
        yes-or-no outcome, and for one with a name such as "pain" or "cost".
    min_samples_arm : int
        The fewest rows of each arm in a leaf.
    max_leaves, max_depth, resamples, cuts, categorical, weight_kind, max_time, device,
    random_state, verbose
        As for the short tree. Intervals need no resamples.

    Attributes
    ----------
    tree_ : the tree, whose predictions and exports are effects
    splits_, leaves_, sizes_, rivals_, settled_, seed_ : as for the short tree
    effect_ : the overall effect's `value`, `lower` and `upper`
    probability_varies_ : that the effect varies at all
    gains_, gain_curve_ : what treating by the tree gains on held-out rows
    overlap_, balance_, sensitivity_ : how far to rely on a study that was not randomised
    design_ : the arms, the event and the horizon that were used
    validation_ : what `validate` last found, or None
    """

    treatment: str | int | None = None
    control: Any = None
    randomised: bool = True
    propensity: str | int | Mapping[Any, str | int] | None = None
    event: Any = None
    horizon: float | None = None
    cost: float | Mapping[Any, float] | None = None
    budget: float | None = None
    higher_is_better: bool | None = None
    min_samples_arm: int = 10

    __metadata_request__fit: ClassVar = {"groups": True}

    @keeps_notices
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, strata: Any = None
    ) -> Self:
        """`y` is the outcome. The weights, `groups` and `strata` are as for the short tree.

        The rows of a group may have had different arms, or have been randomised together.
        """
        self._check_settings()
        seed = seed_from(self.random_state)
        with contextlib.closing(Clock(self.max_time, self.verbose)) as clock:
            study = self._study(X, y, sample_weight, groups, strata, seed, clock)
            resamples = (
                default_resamples(study.problem) if self.resamples is None else self.resamples
            )
            self._effects_ = fit_effects(study, int(resamples), self.device, clock)
        for message in self._effects_.cautions:
            notify(message)
        return self._finish(seed)._warn()

    def _study(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        strata: Any,
        seed: int,
        clock: Clock | None = None,
    ) -> Study:
        trial = read_trial(X, y, sample_weight, self.get_params(), groups, strata)
        return Study.of(trial, self.get_params(), seed, clock or Clock())

    def edit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, strata: Any = None
    ) -> TreeEditor:
        """An editor, which changes the tree and prices each change. Give what `fit` was given."""
        source, short = copy.copy(self), self._fitted
        with warnings.catch_warnings(action="ignore"):  # The fit gave these.
            study = self._study(X, y, sample_weight, groups, strata, self.seed_)

        def finish(editor: Editor) -> "EffectTree":
            model = copy.copy(source)
            if tuple(editor.edits) == short.edits:
                return model
            if editor.edits:
                model._effects_ = with_tree(source._effects, study, editor.result())
            else:  # An edited model keeps neither the search's own intervals nor its gains.
                model._effects_ = fit_effects(study, short.resamples, model.device, Clock())
            return model._finish(model.seed_)

        return TreeEditor(Editor(EffectBench(study, short), short), finish)

    def predict_effect(self, X: Any) -> NDArray[np.float64]:
        """The effect in each row's leaf, or a column for each of several `design_["treated"]`.

        It is NaN for rows that had almost no chance of some arm. X may lack the treatment,
        propensity and event columns.
        """
        return self.tree_.predict(self._checked(X))

    predict = predict_effect

    def predict_arm(self, X: Any) -> NDArray[Any]:
        """The label of the arm that each row should get. It is the control if no effect is known.

        If a budget covers only a share of one leaf, that share of its rows in X is drawn by lot.
        """
        effects, places = self._effects, self.tree_.places(self._checked(X))
        required_direction(effects.design, self.tree_.domain.target_name)
        assert effects.rule is not None
        best, shares = effects.rule
        arms = np.append(best * (shares == 1), 0)[places]
        for leaf in np.flatnonzero(shares % 1):
            rows = np.random.default_rng([self.seed_, 6]).permutation(
                np.flatnonzero(places == leaf)
            )
            arms[rows[: int(shares[leaf] * len(rows))]] = best[leaf]
        return pd.Series(effects.labels).infer_objects().to_numpy()[arms]

    def validate(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, strata: Any = None
    ) -> ToldReplication:
        """Each leaf's effects, and the rule's gain, in rows of a trial that the tree has not seen.

        The result is kept as `validation_`, which is saved, and shown in the report.
        """
        settings = self.get_params() | settings_to_repeat(self._effects)
        trial = read_trial(self._checked(X), y, sample_weight, settings, groups, strata)
        found = replicate(self._effects, trial, self.seed_)
        self._effects_ = replace(self._effects, validation=found)
        return ToldReplication(EffectAccount(self._effects, Wording()), found)

    @property
    def tree_(self) -> EffectRules:  # type: ignore[override]
        return self._effects.tree

    @property
    def leaves_(self) -> pd.DataFrame:
        """By node: the rule, each arm's rows and outcome, the effects, and the best arm."""
        return self._effects.leaves.copy()

    @property
    def effect_(self) -> Estimate | pd.DataFrame:
        """The mean effect over all rows, with its 90% interval, or a table of them by arm."""
        return self._effects.told(self._effects.overall.copy())

    @property
    def probability_varies_(self) -> float:
        """From even odds before the data. The tree has subgroups only if it is 0.75 or more."""
        return self._effects.probability_varies

    @property
    def gains_(self) -> pd.DataFrame:
        """A row's mean gain from treating by the tree, over treating all and none: 90%."""
        return self._held_out(self._effects.gains)

    @property
    def gain_curve_(self) -> pd.DataFrame:
        """By budget: a row's mean gain over treating none, and the gain of treating `by_lot`."""
        return self._held_out(self._effects.gain_curve)

    @property
    def overlap_(self) -> pd.DataFrame:
        """By arm: its rows, what they are worth once weighted, and quantiles of its chance."""
        return self._confounding.overlap.copy()

    @property
    def balance_(self) -> pd.DataFrame:
        """By column: how far the arms differ `before` and `after` weighting, in deviations."""
        return self._confounding.balance.copy()

    @property
    def sensitivity_(self) -> pd.DataFrame:
        """By arm: the hidden confounding that would bring its `effect`, or its `interval`, to 0."""
        index = pd.Index(self._effects.design.treated, name="arm")
        return pd.DataFrame(self._confounding.strengths, index, ["effect", "interval"], copy=True)

    @property
    def validation_(self) -> ToldReplication | None:
        return EffectAccount(self._effects, Wording()).replication

    @property
    def design_(self) -> dict[str, Any]:
        """The `treatment`, its `control` and `treated` arms, and the other settings as used."""
        return EffectAccount(self._effects, Wording()).design_values

    def _held_out(self, table: pd.DataFrame | None) -> pd.DataFrame:
        if self._effects.policy is None:
            raise AttributeError("Gains need a cost or a budget. Set cost, even to 0, and fit.")
        if table is None:
            raise AttributeError("This fit has no held-out gains. Fit again, with time enough.")
        return table.copy()

    @property
    def _confounding(self) -> Confounding:
        if self._effects.confounding is None:
            raise AttributeError("Only a fit with randomised=False has this.")
        return self._effects.confounding

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    @property
    def _effects(self) -> Effects:
        check_is_fitted(self)
        return self._effects_

    @property
    def _fitted(self) -> ShortTree:
        return self._effects.short

    def _account(self) -> FitAccount:
        account = EffectAccount(self._effects_, Wording())
        results: dict[str, Any] = {"effect_tree": account}
        results |= {"validation": found} if (found := account.replication) else {}
        return FitAccount(self._notices_, results, {"method": "effect"})

    def _reading(self, choice: str | int | None, wording: Wording) -> EffectAccount:
        if choice is not None:
            raise ValueError("An EffectTree has no choice of trees. Leave out tree.")
        return EffectAccount(self._effects, wording)
