"""From a trial to its effect tree."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

from bcart_jax._effects.choice import Choice, among_splits
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.evidence import Splits
from bcart_jax._effects.policy import Policy, held_out_gains
from bcart_jax._effects.result import Effects
from bcart_jax._effects.scores import Scores
from bcart_jax._effects.selection import Estimate, Mean, border, large_square
from bcart_jax._effects.trial import Trial
from bcart_jax._fitted import FittedTree
from bcart_jax._model.leaves.effect import ROWS, SCORE, EffectLeaf
from bcart_jax._model.problem import Problem
from bcart_jax._search.short import Ranks
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.fit import describe_trees, search_trees
from bcart_jax._search.short.intervals import LeafValues
from bcart_jax._search.short.space import Space

_EFFORT = 0.2  # Few splits stand out of an effect's noise, and restarts that disagree still go on.
_WARNING_ODDS = 200.0  # which chance reaches once in so many trials, at most


def pilot_effects(problem: Problem, ranks: Ranks, seed: int, device: str | None) -> Floats:
    """Each row's mean score in its leaf of the modal tree."""
    space = replace(Space.of(problem, ranks, "posterior", 0, False, seed), effort=_EFFORT)
    trees = search_trees(space, device, None)
    tree = trees.by_size[trees.found.modal_size - 1].tree
    leaves = tree.as_ensemble.leaves_of_codes(trees.problem.data.codes)[0]
    return space.leaf.parameters(tree.sums)[0, leaves]


def fit_effects(
    trial: Trial,
    scores: Scores,
    problem: Problem,
    ranks: Ranks,
    policy: Policy | None,
    *,
    resamples: int,
    seed: int,
    device: str | None,
    max_time: float | None,
    verbose: bool,
) -> Effects:
    with_folds = resamples > 0 or policy is not None
    space = Space.of(among_splits(problem), ranks, "posterior", resamples, with_folds, seed)
    space = replace(space, effort=_EFFORT)
    trees = search_trees(space, device, max_time, verbose)
    rng = np.random.default_rng([seed, 3])
    splits = Splits(problem, rng)
    choice = Choice(space, splits, rng)

    def shown(fitted: Converted, sample: int, single_leaf: Converted) -> Converted:
        return fitted if choice.is_shown(fitted, sample) else single_leaf

    modal, single_leaf = trees.by_size[trees.found.modal_size - 1], trees.by_size[0]
    best = shown(modal, 0, single_leaf)
    leaves = best.tree.as_ensemble.leaves_of_codes(trees.problem.data.codes)[0]
    drafts = list(trees.found.by_size.values())
    large = large_square(scores.effect)

    def estimate(leaf: int) -> Estimate:
        rows = leaves == leaf
        mean = Mean.of(scores.effect[rows], trial.is_treated[rows], large)
        if best.tree.n_leaves == 1 or not mean.error:
            return mean.estimate()
        # Each row's departure moves with the leaf's mean as their covariance has it.
        together = (scores.effect[rows] - mean.value) @ scores.departure[rows]
        step = together / rows.sum() ** 2 / mean.error * (np.arange(best.tree.n_leaves) == leaf)

        def is_chosen(errors: float) -> bool:
            return choice.would_stand(best, drafts, leaves, errors * step)

        if trees.found.is_cut_short and not is_chosen(0):
            return mean.whatever_the_choice()
        return mean.estimate(border(is_chosen, -1), border(is_chosen, 1))

    values, lower, upper = np.array([estimate(leaf) for leaf in range(best.tree.n_leaves)]).T
    resampled = {at: shown(each, at, single_leaf) for at, each in trees.resampled.items()}
    short = describe_trees(
        space,
        trees._replace(resampled=resampled),
        best,
        LeafValues(np.zeros(len(values), np.intp), values, lower, upper),
    )
    short.by_size[short.n_leaves - 1] = _predicting(best.tree, values)

    gains = None
    if policy is not None:
        folds = {}
        for at, by_size in trees.by_fold.items():
            own = max(by_size.values(), key=functools.partial(choice.log_odds_of, sample=at))
            folds[at] = shown(own, at, by_size[1])
        gains = held_out_gains(space, policy, folds)
    can_split = modal.tree.n_leaves > 1
    return Effects(
        design=trial.design,
        short=short,
        arms=_arms(trial, leaves, short.leaves.index),
        overall=Mean.of(scores.effect, trial.is_treated, large).estimate(),
        probability_varies=float(expit(choice.log_odds(modal, 0))) if can_split else math.nan,
        policy=policy,
        gains=gains,
        cautions=_cautions(trial, splits),
    )


def _predicting(tree: FittedTree, values: Floats) -> FittedTree:
    """With each leaf's scores moved, so that predictions and exports give these values."""
    leaf, sums = tree.domain.leaf, tree.sums.copy()
    assert isinstance(leaf, EffectLeaf)
    own = sums[:, : len(values)]
    wanted = own[ROWS] * (values - leaf.mean) / leaf.scale
    own[-1] += (wanted**2 - own[SCORE] ** 2) / own[ROWS]
    own[SCORE] = wanted
    return replace(tree, sums=sums)


def _arms(trial: Trial, leaves: np.ndarray, nodes: Sequence[int]) -> pd.DataFrame:
    """Each arm's rows and mean outcome, weighted where the chance of treatment differs."""
    table: dict[str, np.ndarray] = {}
    for arm, rows, chance in (
        ("control", ~trial.is_treated, 1 - trial.propensity),
        ("treated", trial.is_treated, trial.propensity),
    ):
        total, weight = (np.bincount(leaves, rows * each / chance) for each in (trial.outcome, 1))
        table[f"{arm}_rows"] = np.bincount(leaves[rows]).astype(np.int64)
        table[f"{arm}_outcome"] = total / weight
    return pd.DataFrame(table, nodes)


def _cautions(trial: Trial, splits: Splits) -> list[str]:
    """Signs that the trial is not what the method assumes."""
    names, chance, found = trial.data.schema.names, trial.propensity, []
    errors, variances = trial.is_treated - chance, chance * (1 - chance)
    if (column := splits.column_that_predicts(errors, variances, _WARNING_ODDS)) is not None:
        beyond = f", beyond {trial.design.propensity!r}" * (trial.design.propensity is not None)
        found.append(
            f"Column {names[column]!r} predicts the treatment{beyond}, so the treatment does not "
            "look randomised, and these effects may be biased. Leave out any column that was "
            "measured after treatment. If the chance of treatment differed by design, name a "
            "propensity column that holds it."
        )
    if trial.censoring is not None and trial.censoring.seen.any():
        seen, expected = trial.censoring
        column = splits.column_that_predicts(seen - expected, expected, _WARNING_ODDS)
        if column is not None:
            found.append(
                f"Column {names[column]!r} predicts censoring, which is assumed to depend on the "
                "arm alone, so these effects may be biased. An earlier horizon lessens that."
            )
    return found
