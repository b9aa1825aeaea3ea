"""The estimator of an effect tree."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bcart_jax._data.learning import cut_positions
from bcart_jax._data.tables import check_paired
from bcart_jax._effects.fit import fit_effects, pilot_effects
from bcart_jax._effects.policy import Policy
from bcart_jax._effects.problem import effect_problem
from bcart_jax._effects.result import Effects
from bcart_jax._effects.scores import score_rows
from bcart_jax._effects.selection import Estimate
from bcart_jax._effects.trial import read_trial
from bcart_jax._estimators.base import keeps_notices, parameters
from bcart_jax._estimators.contract import check_is_fitted
from bcart_jax._estimators.short import ShortTreeInterface
from bcart_jax._model.problem import read_max_depth
from bcart_jax._model.settings import flag, number, whole_number
from bcart_jax._notices import notify
from bcart_jax._present.effects import EffectAccount
from bcart_jax._present.fit import FitAccount
from bcart_jax._present.wording import Wording
from bcart_jax._search.short import Ranks, ShortTree, default_resamples

_MOST_PILOTS = 4
_WORTH_ANOTHER = 0.8  # the most that a pilot may leave of the noise


@parameters
class EffectTree(ShortTreeInterface):
    """The subgroups in which a treatment's effect differs, and the odds that there are any.

    The treatment is assumed to be randomised.

    Parameters
    ----------
    treatment : str or int
        The column of X that holds each row's arm. There must be two arms.
    control : optional
        The control arm. By default it is one named like "control" or "placebo", or else the first.
    propensity : str or int, optional
        A column of X with each row's known chance of being treated. By default all had the same.
    event : optional
        If y has two labels, the one whose risk is compared: by default the second. If y holds
        times, the column of X that is 1 where the event was seen, and 0 where it is censored.
    horizon : float, optional
        The time up to which mean survival is compared. By default, a tenth of each arm is still
        followed then.
    cost : float, optional
        Of treating one row, in the outcome's units. It adds `treat` to `leaves_`, and `gains_`.
    higher_is_better : bool
        Whether treatment is meant to raise the outcome. Only `cost` uses it.
    min_samples_arm : int
        The fewest rows of each arm in a leaf.
    max_leaves, max_depth, resamples, cuts, categorical, max_time, device, random_state
        As for the short tree. Intervals need no resamples.

    Attributes
    ----------
    tree_ : the tree, whose predictions and exports are effects
    splits_, leaves_, sizes_, rivals_, settled_, seed_ : as for the short tree
    effect_ : the overall effect's `value`, `lower` and `upper`
    probability_varies_ : that the effect varies at all
    gains_ : what treating by the tree gains on held-out rows
    design_ : the arms, the event and the horizon that were used
    """

    treatment: str | int | None = None
    control: Any = None
    propensity: str | int | None = None
    event: Any = None
    horizon: float | None = None
    cost: float | None = None
    higher_is_better: bool = True
    min_samples_arm: int = 10

    @keeps_notices
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` is the outcome. A weight is a whole number of repeats of its row."""
        self._check_settings()
        least = whole_number(self.min_samples_arm, "min_samples_arm", 2)
        depth = read_max_depth(self.max_depth)
        higher, seed = flag(self.higher_is_better, "higher_is_better"), self._seed()
        policy = None if self.cost is None else Policy(number(self.cost, "cost"), higher)
        check_paired(X, y=y, sample_weight=sample_weight)
        trial = read_trial(X, y, sample_weight, self.get_params())
        given = cut_positions(self.cuts, trial.data.schema.names)
        limits = least, depth, int(self.max_leaves)
        scores, before = score_rows(trial, np.random.default_rng([seed, 2])), math.inf
        problem = effect_problem(trial, scores, given, *limits)
        ranks = Ranks.of(replace(problem.data, X=trial.data.X), given)
        # Steps that dwarf the noise would hide smaller ones, so they are taken out first.
        for _ in range(_MOST_PILOTS):
            if not scores.effect_dominates or scores.noise > _WORTH_ANOTHER * before:
                break
            pilot, before = pilot_effects(problem, ranks, seed, self.device), scores.noise
            scores = score_rows(trial, np.random.default_rng([seed, 2]), pilot)
            problem = effect_problem(trial, scores, given, *limits)
        self._effects_ = fit_effects(
            trial,
            scores,
            problem,
            ranks,
            policy,
            resamples=default_resamples(problem) if self.resamples is None else int(self.resamples),
            seed=seed,
            device=self.device,
            max_time=self.max_time,
            verbose=self.verbose,
        )
        for message in self._effects_.cautions:
            notify(message)
        return self._finish(seed)._warn()

    def predict_effect(self, X: Any) -> NDArray[np.float64]:
        """The effect in each row's leaf. X may lack the treatment, propensity and event columns."""
        return self._outputs(self._checked(X))[:, 0]

    predict = predict_effect

    @property
    def leaves_(self) -> pd.DataFrame:
        """By node: the rule, each arm's rows and outcome, and the effect with its 90% interval."""
        return self._effects.leaves.copy()

    @property
    def effect_(self) -> Estimate:
        """The mean effect over all rows, with its 90% interval."""
        return self._effects.overall

    @property
    def probability_varies_(self) -> float:
        """From even odds before the data. The tree has subgroups if it is 0.75 or more."""
        return self._effects.probability_varies

    @property
    def gains_(self) -> pd.DataFrame:
        """A row's mean gain from treating by the tree, over treating all and none: 90%."""
        if self._effects.gains is None:
            raise AttributeError("gains_ needs the treatment's cost. Set cost, even to 0, and fit.")
        return self._effects.gains.copy()

    @property
    def design_(self) -> dict[str, Any]:
        """The `treatment`, its `control` and `treated` arms, `event`, `horizon`, `propensity`."""
        return self._effects.design._asdict()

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
        results = {"effect_tree": EffectAccount(self._effects_, Wording())}
        return FitAccount(self._notices_, results, {"method": "effect"})

    def _reading(self, choice: str | int | None, wording: Wording) -> EffectAccount:
        if choice is not None:
            raise ValueError("An EffectTree has no choice of trees. Leave out tree.")
        return EffectAccount(self._effects, wording)
