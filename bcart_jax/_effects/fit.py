"""From a study to its effect tree."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from bcart_jax._effects.cautions import cautions_of
from bcart_jax._effects.choice import Choice
from bcart_jax._effects.clock import Clock
from bcart_jax._effects.confounding import confounding_of
from bcart_jax._effects.cross_fitting import Floats
from bcart_jax._effects.means import arm_table, leaf_means, overall_effects
from bcart_jax._effects.policy import gains
from bcart_jax._effects.result import Effects, deciding
from bcart_jax._effects.selection import Estimate, Mean, border
from bcart_jax._effects.study import Study, trained
from bcart_jax._fitted import FittedTree
from bcart_jax._fitted.leaf_intervals import LeafValues
from bcart_jax._fitted.tree import together
from bcart_jax._model.leaves.effect import DEPARTURE, ROWS, SCORE, EffectLeaf
from bcart_jax._search.short import ShortTree
from bcart_jax._search.short.competitors import nearest_competitors
from bcart_jax._search.short.conversion import Converted
from bcart_jax._search.short.fit import Trees, describe_trees, search_trees
from bcart_jax._search.short.space import Space, sums_by_leaf

_SHARE_OF_TIME = 0.7  # by which the searches end. The intervals have the rest
_CUT_SHORT = (
    "The fit stopped at the time limit, so it may have adjusted less for the columns, "
    "and its intervals may be wider than they need be. Raise max_time."
)

Leaves = NDArray[np.integer[Any]]


def fit_effects(study: Study, resamples: int, device: str | None, clock: Clock) -> Effects:
    trial, scores, policy = study.trial, study.scores, study.policy
    clock.show("weighing the odds")
    odds, overall = study.odds, overall_effects(trial, scores)
    confounding = None if trial.design.randomised else confounding_of(trial, scores, overall)
    cautions = [study.overlap.caution, *cautions_of(study, confounding)]

    space = study.space(resamples, resamples > 0 or policy is not None)
    clock.close()
    trees = search_trees(space, device, clock.left_until(_SHARE_OF_TIME), clock.verbose)
    choice = Choice(space, odds)

    def shown(fitted: Converted, sample: int, single_leaf: Converted) -> Converted:
        return fitted if choice.is_shown(fitted.tree, sample) else single_leaf

    modal, single_leaf = trees.by_size[trees.found.modal_size - 1], trees.by_size[0]
    best = shown(modal, 0, single_leaf)
    leaves = best.tree.as_ensemble.leaves_of_codes(trees.problem.data.codes)[0]
    estimates = overall[None]
    if best.tree.n_leaves > 1:
        estimates = _after_selection(study, trees, best, leaves, choice, clock)
    clock.show("comparing the resamples")
    resampled = {at: shown(each, at, single_leaf) for at, each in trees.resampled.items()}
    short = describe_trees(space, trees._replace(resampled=resampled), best, _first(estimates))
    if resampled and not clock.is_past(1):
        others = together([each.tree for each in resampled.values()])
        short = replace(short, resampled=others, competitors=nearest_competitors(space, best))

    table = curve = None
    if policy is not None and len(trees.by_fold) == len(space.samples.folds):
        folds = trained(space, trees, choice.is_shown)
        own = scores.effects[:, space.repeats.rows]
        table, curve = gains(policy, own, space.repeats.design, folds)
    can_split = odds.is_any_allowed and study.problem.most_leaves > 1
    return Effects(
        design=trial.design,
        **_of_the_tree(study, short, trees.problem.data.codes, leaves, estimates),
        agreement=_agreement(study, space, best, list(resampled), estimates),
        overall=overall,
        probability_varies=float(expit(choice.log_odds(modal.tree))) if can_split else math.nan,
        policy=policy,
        gains=table,
        gain_curve=curve,
        cautions=[*filter(None, cautions), *[_CUT_SHORT] * clock.has_cut_short],
        unknown=study.overlap.unknown,
        confounding=confounding,
    )


def with_tree(effects: Effects, study: Study, short: ShortTree) -> Effects:
    """With a tree that someone chose after seeing the rows. The held-out gains are not its own."""
    tree, codes = short.tree, short.tree.domain.schema.encode(study.trial.data.X)
    leaves = tree.as_ensemble.leaves_of_codes(codes)[0]
    means = leaf_means(study.trial, study.scores, leaves, tree.n_leaves)
    estimates = np.array([[mean.whatever_the_choice() for mean in own] for own in means])
    estimates = estimates if tree.n_leaves > 1 else effects.overall[None]
    unknown: Any = {"agreement": np.full(tree.n_leaves, np.nan), "gains": None, "gain_curve": None}
    known = _of_the_tree(study, short, codes, leaves, estimates)
    return replace(effects, **known, **unknown, validation=None)


def _of_the_tree(
    study: Study, short: ShortTree, codes: NDArray[np.uint16], leaves: Leaves, estimates: Floats
) -> Any:
    tree = _predicting(short.tree, estimates[..., 0].T)
    by_size, edits = [*short.by_size], short.edits
    # Resamples would understate a split: each adds noise to that which the split has overcome.
    chances = study.odds.chances_of_splits(tree, codes, short.stability.twins)
    short = replace(short, stability=short.stability._replace(shares=chances))
    if edits:
        edits = *edits[:-1], replace(edits[-1], tree=tree)
    else:
        by_size[short.n_leaves - 1] = tree
    rows, outcomes = arm_table(study.trial, leaves, short.tree.n_leaves)
    short = replace(short, by_size=by_size, edits=edits, leaf_values=_first(estimates))
    return {"short": short, "rows": rows, "outcomes": outcomes, "estimates": estimates}


def _first(estimates: Floats) -> LeafValues:
    return LeafValues(np.zeros(len(estimates), np.intp), *estimates[:, 0].T)


def _after_selection(
    study: Study, trees: Trees, best: Converted, leaves: Leaves, choice: Choice, clock: Clock
) -> Floats:
    """`[leaf, treatment, 3]`: each effect and its interval, given that this tree was chosen."""
    drafts, shape = list(trees.found.by_size.values()), (len(best.tree.sums), best.tree.n_leaves)
    stands = not clock.is_past(1) and choice.would_stand(best, drafts, leaves, np.zeros(shape))

    def estimate(leaf: int, treatment: int, mean: Mean) -> Estimate:
        clock.show(f"finding the interval of leaf {leaf + 1} of {best.tree.n_leaves}")
        if not stands or not mean.error or clock.is_past(1):
            return mean.whatever_the_choice()
        step = np.zeros(shape)
        step[:, leaf] = _step(study, leaves == leaf, treatment, mean)

        def is_chosen(errors: float) -> bool:
            return choice.would_stand(best, drafts, leaves, errors * step)

        return mean.estimate(border(is_chosen, -1), border(is_chosen, 1))

    means = leaf_means(study.trial, study.scores, leaves, best.tree.n_leaves)
    return np.array(
        [[estimate(leaf, *each) for each in enumerate(own)] for leaf, own in enumerate(means)]
    )


def _step(study: Study, rows: NDArray[np.bool_], treatment: int, mean: Mean) -> Floats:
    """By statistic: how far it moves in a leaf, as one mean there moves by an error."""
    problem, clusters = study.problem, study.trial.data.design.clusters
    weights = problem.data.weights[rows]
    influence = weights * (study.scores.effects[treatment, rows] - mean.value) / weights.sum()
    if clusters is not None:
        influence = np.bincount(clusters[rows], influence)[clusters[rows]]
    step = np.zeros(len(problem.model.units))
    for at in SCORE, DEPARTURE:
        own = problem.statistics[:, at][rows] * problem.model.units[at]
        own -= np.outer(weights, own.sum(axis=0) / weights.sum())
        step[at] = influence @ own / mean.error / weights.sum()
    return step


def _agreement(
    study: Study, space: Space, best: Converted, resamples: list[int], estimates: Floats
) -> Floats:
    """By leaf: the share of the resamples in which its rows have the same best arm."""
    tree, policy = best.tree, deciding(study.trial.design, study.policy)
    if policy is None or not resamples:
        return np.full(tree.n_leaves, np.nan)
    leaves, values, parameters = best.leaves, estimates[..., 0].T, space.leaf.parameters
    luck, sizes = parameters(tree.sums[:, : tree.n_leaves]) - values, np.ones(tree.n_leaves)

    def best_arms(sample: int) -> NDArray[np.intp]:
        sums = sums_by_leaf(space.repeats.statistics, space.samples[sample], leaves, tree.n_leaves)
        return policy.rule(parameters(sums) - luck, sizes).arms

    return np.mean(space.on_all_cores(best_arms, resamples) == policy.rule(values, sizes).arms, 0)


def _predicting(tree: FittedTree, values: Floats) -> FittedTree:
    """With each leaf's scores moved, so that predictions and exports give these values."""
    leaf, sums = tree.domain.leaf, tree.sums.copy()
    assert isinstance(leaf, EffectLeaf)
    own = sums[:, : tree.n_leaves]
    wanted = own[ROWS] * (values - leaf.mean) / leaf.scale
    own[-1] += (wanted**2 - own[SCORE] ** 2).sum(axis=0) / own[ROWS]
    own[SCORE] = wanted
    return replace(tree, sums=sums)
